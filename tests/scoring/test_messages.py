"""The shapes in which servers and trainers give a completion."""

from types import SimpleNamespace

import numpy as np
import pytest

from warpmill.scoring.predictions import prediction_of
from warpmill.scoring.replies.code import extract_code

pytestmark = pytest.mark.fast

CODE = "import warp as wp\n\n\n@wp.kernel\ndef twice(x: wp.array[float]):\n    x[wp.tid()] *= 2.0\n"
RIGHT, DRAFT = (f"```python\n{code}```" for code in (CODE, CODE.replace("2.0", "3.0")))
CALL = {"id": "1", "type": "function", "function": {"name": "run", "arguments": DRAFT}}


def said(content, role="assistant", **fields):
    return {"role": role, "content": content, **fields}


def part(text, type_="text"):
    return {"type": type_, "text": text}


# Where it can, the draft comes last, since the last kernel is the one that counts.
SHAPES = {
    "bare parts": [part("Here:"), part(RIGHT)],
    "parts that split a line": [part(RIGHT[:40]), part(RIGHT[40:])],
    "strings": ["Here:\n", RIGHT],
    "one part": part(RIGHT),
    "one message": said(RIGHT),
    "a message without a role": [{"content": RIGHT}],
    "parts in a message": [said([part(RIGHT), {"type": "image_url", "image_url": {"url": "x"}}])],
    "Arrow's nulls": [said([{"type": None, "text": RIGHT, "thinking": None}], reasoning_content=None, name=None)],
    "NumPy's lists": np.array([said(np.array([part("So:\n"), part(RIGHT)]))]),
    **{field: [said(RIGHT, **{field: DRAFT})] for field in ("reasoning_content", "reasoning", "thinking")},
    "Anthropic": said(
        [part(RIGHT), {"type": "thinking", "thinking": DRAFT}, {"type": "redacted_thinking", "data": "x"}],
        type="message",
    ),
    "Mistral": [said([part(RIGHT), {"type": "thinking", "thinking": [part(DRAFT)]}])],
    "Gemini": {
        "candidates": [{"content": {"role": "model", "parts": [{"text": RIGHT}, {"text": DRAFT, "thought": True}]}}]
    },
    "Bedrock": {"output": {"message": said([{"text": RIGHT}, {"reasoningContent": {"reasoningText": part(DRAFT)}}])}},
    "Ollama": {"message": said(RIGHT, thinking=DRAFT), "done": True},
    "Ollama's generate": {"response": RIGHT, "thinking": DRAFT},
    "gpt-oss": [said(RIGHT, channel="final"), said(DRAFT, channel="analysis")],
    "a chat response": {"choices": [{"message": said(RIGHT)}, {"message": said(DRAFT)}]},
    "a plain response": {"choices": [{"text": RIGHT}]},
    "a client's objects": SimpleNamespace(choices=[SimpleNamespace(message=SimpleNamespace(**said(RIGHT)))]),
    "Responses": {
        "reasoning": {"effort": "high", "summary": "auto"},
        "text": {"format": {"type": "text"}},
        "output": [
            said([part(RIGHT, "output_text")], type="message"),
            {"type": "reasoning", "summary": [part(DRAFT, "summary_text")], "content": []},
            {"type": "function_call", "arguments": DRAFT},
            {"type": "function_call_output", "output": DRAFT},
        ],
    },
    "a pipeline of transformers": [{"generated_text": [said(DRAFT, "user"), said(RIGHT)]}],
    "a tool's turn": [said(DRAFT, tool_calls=[CALL]), said("wrong", "tool"), said(RIGHT)],
    "code before a tool's turn": [said(RIGHT, tool_calls=[CALL]), said(DRAFT, "tool"), said("It works.")],
    "Anthropic's tool": [
        said([part(RIGHT), {"type": "tool_use", "input": {"code": DRAFT}}]),
        said([{"type": "tool_result", "content": DRAFT}], "user"),
        said("It works."),
    ],
    "a second attempt": [said(DRAFT), said("No.", "user"), said(RIGHT), said(DRAFT, "user")],
    "only reasoning": [said(None, reasoning_content=f"{DRAFT}\nNo, rather:\n{RIGHT}\nNow let me ch")],
    "only a thinking part": [{"type": "thinking", "thinking": RIGHT}, part("\n")],
}
NO_CODE = {
    "reasoning beside a refusal": [said("I cannot.", reasoning_content=RIGHT)],
    "an empty second attempt": [said(RIGHT), said("Again.", "user"), said(None)],
    "the user's code": [said(RIGHT, "system"), said([part(RIGHT)], "user")],
    "a tool's code": [said(None, tool_calls=[CALL]), said(RIGHT, "tool")],
    "wrong types": [said(7, role=[], type={}), {"choices": 3}, b"x", np.zeros(2), {"text": {"text": None}}],
}


def code_in(completion):
    prediction = prediction_of({"id": "a", "target": "cpu", "task": "python", "completion": completion}, 1)
    return extract_code(prediction.completion, is_python=True)


@pytest.mark.parametrize("name", SHAPES)
def test_the_answer_is_found_in_every_shape(name):
    assert code_in(SHAPES[name]) == CODE


@pytest.mark.parametrize("name", NO_CODE)
def test_what_the_model_did_not_answer_is_no_answer(name):
    assert code_in(NO_CODE[name]) == ""


def test_endless_nesting_is_no_answer():
    endless = said(None)
    endless["content"] = [endless]
    assert code_in(endless) == ""
