"""Getting an answer for every item of a batch, when any one of them may bring down the whole batch."""

from collections.abc import Sequence

from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Answer, Build, Fault, Generate, Generated, Item, MachineError, Request, Stage

CANARY = """import warp as wp


@wp.kernel
def canary(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.sin(x[i]) * x[i]
"""


def answer_each(
    compiler: CompilerProcess, request: Request[Item, Answer], items: Sequence[Item]
) -> Sequence[Answer | Fault]:
    """An answer or a Fault for each item, in order."""
    if not items:
        return []
    answers, fault = compiler.ask(request, items)
    if fault is None:
        if any(isinstance(answer, Fault) for answer in answers):
            pass_canary(compiler, request)
        return answers
    if len(items) == 1:
        return [_second_opinion(compiler, request, items)]
    rest = items[len(answers) :]
    # While a module compiles any of its kernels may be to blame. Otherwise it is the one whose turn it was.
    split = max(1, len(rest) // 2) if fault.stage is Stage.COMPILE else 1
    return [*answers, *answer_each(compiler, request, rest[:split]), *answer_each(compiler, request, rest[split:])]


def _second_opinion(compiler: CompilerProcess, request: Request[Item, Answer], items: Sequence[Item]) -> Answer | Fault:
    """A kernel is blamed only if it fails again, alone, right after a sound kernel went through."""
    pass_canary(compiler, request)
    answers, fault = compiler.ask(request, items)
    if fault is not None:
        compiler.check_disk()
    return fault or answers[0]


def pass_canary(compiler: CompilerProcess, request: Request[Item, Answer]) -> None:
    assert isinstance(request, Generate | Build)
    made, fault = compiler.ask(Generate(target=request.target, arch=request.arch), [CANARY])
    outcome = fault or made[0]
    if isinstance(request, Build) and isinstance(outcome, Generated):
        outcome = compiler.ask(request, [(outcome, None)])[1] or outcome
    if isinstance(outcome, Fault):
        # Start afresh next time, in case it is our own files that are damaged.
        compiler.close()
        raise MachineError(f"even a sound kernel fails here, at {outcome.stage}: {outcome.message}")
