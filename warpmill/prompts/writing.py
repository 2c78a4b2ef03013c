"""Writing a prompt: the question in one of its wordings, the code that it is about, the rules and the signature."""

from typing import NamedTuple

from warpmill.errors import UsageError
from warpmill.prompts.rules import rules_for
from warpmill.prompts.signatures import signature
from warpmill.prompts.tasks import STANDALONE_TASKS, Row, answer
from warpmill.records.targets import target_named


class _Wording(NamedTuple):
    to_ir: str
    to_python: str
    # What stands between the question's code and the signature.
    before_signature: str
    to_standalone: str
    to_gradient: str


# These may be changed: the benchmark's frozen sets store their own prompts.
_WORDINGS = (
    _Wording(
        "Write the {task} {language} function that {warp} generates for this kernel, "
        "after the structs and helpers that it needs.",
        "Write the Python module for which {warp} generates this forward {language} code.",
        "{rules} Start from this signature, and keep any definitions above it:",
        "Write this {warp} kernel as plain {language}, without Warp.",
        "Write the backward pass of this {language} kernel.",
    ),
    _Wording(
        "Write the {task} {language} function of this {warp} kernel, after the structs and helpers that it needs. "
        "Warp's headers are included already.",
        "Write a Python module with one {warp} kernel that computes what this forward {language} code does.",
        "{rules} It must have this signature, and repeat any definitions above it:",
        "Port the {warp} kernel below to {language} that needs no Warp header and computes the same.",
        "Differentiate the {language} kernel below in reverse mode, and write the result as a kernel of its own.",
    ),
    _Wording(
        "Translate the {task} pass of the kernel below from {warp} to {language}. "
        "You may use Warp's native `wp::` library; define every other struct and helper first.",
        "Translate the {language} below back to {warp}: a whole Python module, with its imports and one kernel.",
        "{rules} Keep to the signature below, and copy what comes before it.",
        "Translate this Python from {warp} to standalone {language}, as a person would have written it.",
        "Here is a forward kernel in {language}. Write by hand the kernel that computes its gradients.",
    ),
    _Wording(
        "I have a kernel for {warp} and need its {task} pass in {language}, with any structs and helpers, "
        "to compile after Warp's own headers.",
        "I have the {language} that {warp} made of a kernel, and have lost the source. "
        "Can you give me a Python module that does the same?",
        "{rules} My launcher expects all of this in your code:",
        "I have a kernel for {warp} and want to drop that dependency. Can you rewrite it in plain {language}?",
        "I need to backpropagate through this {language} kernel of mine. Can you write its backward kernel?",
    ),
)
WORDINGS = range(len(_WORDINGS))


def _code_block(code: str, is_python: bool) -> str:
    return f"```{'python' if is_python else 'cpp'}\n{code}```\n"


def _question(row: Row, task: str, words: _Wording) -> str:
    by_task = {"python": words.to_python, "standalone": words.to_standalone, "gradient": words.to_gradient}
    return by_task.get(task, words.to_ir).format(
        task=task, language=target_named(row["target"]).language, warp=f"NVIDIA Warp {row['warp_version']}"
    )


def _given_code(row: Row, task: str) -> list[str]:
    """List the paragraphs that show the code which the question is about."""
    if task == "python":
        return [_code_block(str(answer(row, "forward")), False)]
    prelude = (row["standalone_prelude"] or "") if task in STANDALONE_TASKS else ""
    if task == "gradient":
        return [_code_block("\n".join(filter(None, (prelude, row["standalone_forward"]))), False)]
    library = ["Your code is compiled after this, so do not repeat it:\n", _code_block(prelude, False)]
    return [_code_block(row["python_source"], True), *(library if prelude.strip() else ())]


def prompt(row: Row, task: str, wording: int = 0) -> str:
    """Write the prompt for a task on a row. In every wording it holds all that an answer needs to pass.

    It ends in exactly one newline: tokenizers split two differently once an answer follows, which shifts the loss mask.
    """
    if wording not in WORDINGS:
        raise UsageError(f"unknown wording {wording!r:.40}; choose from 0 to {WORDINGS[-1]}")
    words, start = _WORDINGS[wording], signature(row, task)
    demand = words.before_signature.format(rules=rules_for(row, task))
    parts = [f"{_question(row, task, words)}\n", *_given_code(row, task), f"{demand}\n"]
    return "\n".join([*parts, _code_block(start, task == "python")])
