"""Getting an answer for every item of a batch, when any one of them may bring down the whole batch."""

from collections.abc import Sequence
from typing import Any

from warpmill.worker.child import Child
from warpmill.worker.protocol import Build, Fault, Generate, Generated, MachineError

CANARY = """import warp as wp


@wp.kernel
def canary(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.sin(x[i]) * x[i]
"""


def answer_each(child: Child, request: Any, items: Sequence[Any]) -> list[Any]:
    """An answer or a Fault for each item, in order."""
    if not items:
        return []
    answers, fault = child.ask(request, items)
    if fault is None:
        if any(isinstance(answer, Fault) for answer in answers):
            pass_canary(child, request)
        return answers
    if len(items) == 1:
        return [_second_opinion(child, request, items)]
    rest = items[len(answers) :]
    # While a module compiles any of its kernels may be to blame. Otherwise it is the one whose turn it was.
    split = max(1, len(rest) // 2) if fault.stage == "compile" else 1
    return answers + answer_each(child, request, rest[:split]) + answer_each(child, request, rest[split:])


def _second_opinion(child: Child, request: Any, items: Sequence[Any]) -> Any:
    """A kernel is blamed only if it fails again, alone, right after a sound kernel went through."""
    pass_canary(child, request)
    answers, fault = child.ask(request, items)
    if fault is not None:
        child.check_disk()
    return fault or answers[0]


def pass_canary(child: Child, request: Any) -> None:
    building = isinstance(request, Build)
    target = "cpu" if (request.backend if building else request.target) == "cpu" else "cuda"
    answers, fault = child.ask(Generate(target, request.arch), [CANARY])
    if building and fault is None and isinstance(answers[0], Generated):
        answers, fault = child.ask(request, [(answers[0], None)])
    failure = fault or answers[0]
    if isinstance(failure, Fault):
        # Start afresh next time, in case it is our own files that are damaged.
        child.close()
        raise MachineError(f"even a sound kernel fails here, at {failure.stage}: {failure.message}")
