"""The tasks that a model can be given on a row: each one's prompt, and its right answer."""

from warpmill.prompts.signatures import signature
from warpmill.prompts.tasks import IR_TASKS, STANDALONE_TASKS, TASKS, answer, forward_prelude, task_named
from warpmill.prompts.writing import WORDINGS, prompt

__all__ = [
    "IR_TASKS",
    "STANDALONE_TASKS",
    "TASKS",
    "WORDINGS",
    "answer",
    "forward_prelude",
    "prompt",
    "signature",
    "task_named",
]
