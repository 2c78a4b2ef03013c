"""Finds the kernel to blame when a batch fails, so that the other kernels still get their answers."""

from collections.abc import Sequence

from warpmill.compiler.canary import CANARY, canary_launch, is_right, standalone_canary
from warpmill.compiler.cards import card_error
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Answer, Build, Fault, Generate, Generated, Item, MachineError, Request, Stage
from warpmill.compiler.standalone import Standalone


def answer_each(
    compiler: CompilerProcess, request: Request[Item, Answer], items: Sequence[Item]
) -> Sequence[Answer | Fault]:
    """Return an answer or a Fault for each item, in order. A batch that fails is split and tried again."""
    if not items:
        return []
    answers, fault = compiler.ask(request, items)
    if fault is None:
        if any(isinstance(answer, Fault) for answer in answers):
            pass_canary(compiler, request)
        return answers
    if len(items) == 1:
        return [_retry_alone(compiler, request, items)]
    rest = items[len(answers) :]
    # Any kernel of a module may fail its compilation, so bisect. At other stages the first unanswered one failed.
    split = max(1, len(rest) // 2) if fault.stage is Stage.COMPILE else 1
    return [*answers, *answer_each(compiler, request, rest[:split]), *answer_each(compiler, request, rest[split:])]


def _retry_alone(compiler: CompilerProcess, request: Request[Item, Answer], items: Sequence[Item]) -> Answer | Fault:
    """Try one item again. It is blamed only if it fails again, right after the canary has passed."""
    pass_canary(compiler, request)
    answers, fault = compiler.ask(request, items, alone=True)
    if fault is not None:
        compiler.check_disk()
        if fault.stage is Stage.RUN and isinstance(request, Build) and request.backend.on_gpu:
            # The card may have been lost since the canary passed.
            pass_canary(compiler, request)
    return fault or answers[0]


def pass_canary(compiler: CompilerProcess, request: Request[Item, Answer]) -> None:
    """Send the canary through the same request, and raise MachineError if it fails. On a card it is launched too."""
    assert isinstance(request, Generate | Build)
    answer: Generated | Standalone | Fault
    if isinstance(request, Build) and request.standalone:
        answer = standalone_canary(request.target)
    else:
        made, fault = compiler.ask(Generate(target=request.target, arch=request.arch), [CANARY])
        answer = fault or made[0]
    if isinstance(request, Build) and not isinstance(answer, Fault):
        answer = _build_canary(compiler, request, answer) or answer
    if isinstance(answer, Fault):
        # Start afresh next time, in case it is our own files that are damaged.
        compiler.close()
        if answer.stage is Stage.RUN and compiler.gpu is not None:
            raise card_error(compiler.gpu, compiler.card, f"even a sound kernel fails on it: {answer.message}")
        raise MachineError(f"even a sound kernel fails here, at {answer.stage}: {answer.message}")


def _build_canary(compiler: CompilerProcess, build: Build, canary: Generated | Standalone) -> Fault | None:
    launches = [canary_launch(build.standalone)] if build.backend.on_gpu else []
    results, fault = compiler.ask(build, [(canary, launches)], alone=True)
    if fault is None and launches and not any(is_right(result.forward) for result in results[0]):
        return Fault(stage=Stage.RUN, message="its results are wrong")
    return fault
