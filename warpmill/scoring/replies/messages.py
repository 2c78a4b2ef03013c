"""Getting a reply's text out of the shapes in which servers and trainers give it: parts, messages and whole responses.

The APIs differ mostly in their fields' names, so one walk reads them all, from JSON or from a client's objects.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from itertools import groupby

# The fields that hold what was said, from a whole response down to one part. The first that is not empty is read.
_HOLDERS = (
    *("response", "choices", "candidates", "outputs", "output", "messages", "message"),
    *("content", "parts", "text", "generated_text", "summary"),
)
# These hold several samples. An answer is one, so the first is read.
_SAMPLES = ("choices", "candidates", "outputs")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoningContent", "reasoningText")
# These are matched against a message's `role` and a part's `type`.
_REASONING = re.compile(r"reasoning|thinking|thought")
_TOOL = re.compile(r"tool|function|call|result|ipython|observation|environment")
_ASKER = re.compile(r"user|human|system|developer")
# A whole response nests about eight deep.
_MAX_DEPTH = 16


class _Part(Enum):
    ANSWER = auto()
    REASONING = auto()
    # What the user said, which ends the reply before it. A tool's result inside a user's message does not count.
    QUESTION = auto()
    # The end of a message, or a tool's turn. The parts of one message may split a line, but two messages never do.
    BREAK = auto()


def _without_numpy(value: object) -> object:
    """Turn a NumPy array, which is how pandas gives a list, into a list."""
    return value.tolist() if hasattr(value, "tolist") else value


def _field(holder: object, name: str) -> object:
    return _without_numpy(holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None))


def _first_filled(holder: object, names: tuple[str, ...]) -> object:
    for name in names:
        if value := _field(holder, name):
            return value[0] if name in _SAMPLES and isinstance(value, list | tuple) else value
    return None


def _parts(value: object, part: _Part, depth: int) -> Iterator[tuple[_Part, str]]:
    """Yield the texts in order. Each is of the kind `part`, unless what holds it says otherwise."""
    if isinstance(value, str):
        yield part, value
    elif value is None or depth > _MAX_DEPTH:
        return
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item, part, depth + 1)
    else:
        yield from _parts_of_object(value, part, depth + 1)


def _parts_of_object(holder: object, part: _Part, depth: int) -> Iterator[tuple[_Part, str]]:
    role, type_ = (_field(holder, name) for name in ("role", "type"))
    label = " ".join(word.lower() for word in (role, type_) if isinstance(word, str))
    if _TOOL.search(label):
        yield _Part.BREAK, ""
        return
    if _ASKER.search(label):
        part = _Part.QUESTION
    elif part is _Part.ANSWER and (_REASONING.search(label) or _is_marked_as_thought(holder)):
        part = _Part.REASONING
    yield from _parts(_first_filled(holder, _REASONING_FIELDS), _Part.REASONING, depth)
    yield from _parts(_first_filled(holder, _HOLDERS), part, depth)
    if role:
        # Even an empty message of the model's is a reply.
        if part is _Part.ANSWER:
            yield part, ""
        yield _Part.BREAK, ""


def _is_marked_as_thought(holder: object) -> bool:
    """Tell whether it is one of Gemini's thoughts, or on the channel in which gpt-oss reasons."""
    return _field(holder, "thought") is True or _field(holder, "channel") == "analysis"


def _last_reply(parts: Iterable[tuple[_Part, str]]) -> list[tuple[_Part, str]]:
    reply, asked_again = list[tuple[_Part, str]](), False
    for part, text in parts:
        if part is _Part.QUESTION:
            asked_again = True
        elif asked_again and part is not _Part.BREAK:
            reply, asked_again = [(part, text)], False
        else:
            reply.append((part, text))
    return reply


def _joined(reply: list[tuple[_Part, str]], wanted: _Part) -> str:
    runs = groupby(reply, lambda each: each[0])
    return "\n\n".join(filter(None, ("".join(text for _, text in run) for part, run in runs if part is wanted)))


def text_of(completion: object) -> str:
    """Return the text of a completion, or of a chat's last reply. What holds no text gives an empty string.

    A reply is all that the model said since the user last did, without what it sent to tools or got from them. Its
    reasoning is left out. If there is nothing else, the reasoning is returned as a `<think>` that was never closed.
    """
    reply = _last_reply(_parts(_without_numpy(completion), _Part.ANSWER, 0))
    text, reasoning = _joined(reply, _Part.ANSWER), _joined(reply, _Part.REASONING)
    if reasoning.strip() and not text.strip():
        text = f"<think>\n{reasoning}"
    # Half of a surrogate pair, which a cut-off generation can leave, cannot be written to a file.
    return text.encode(errors="replace").decode()
