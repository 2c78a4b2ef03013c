"""Preparing an answer in standalone code: matching its parameters by name, and joining it to the given code."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from warpmill.checking.standalone.marshal import Bound, PlainMarshal, bound
from warpmill.compiler.launch import Launch
from warpmill.compiler.standalone import Standalone
from warpmill.records.targets import CUDA, target_named
from warpmill.scoring.questions import Question
from warpmill.scoring.replies.repeats import joined
from warpmill.scoring.trials import Trial
from warpmill.standalone.signature import function_name, read_signature


def _bound(question: Question, trial: Trial, code: str, direction: str) -> Bound:
    """Find the code's kernel for this direction, and match its parameters with the trial's arguments."""
    signature = read_signature(code, function_name(question.kernel_name, direction), question.given)
    return bound(signature, trial.module, trial.case, target_named(question.target), direction == "backward")


def _bound_answer(question: Question, trial: Trial, code: str) -> Bound:
    """Bind the answer, for the kind of grid that its prompt promised."""
    function, bindings = _bound(question, trial, code, question.direction)
    promised = _bound(question, trial, question.truth or "", question.direction).function
    if promised.per_block:
        block_dim = function.block_dim or promised.block_dim
    else:
        block_dim = min(function.block_dim or promised.block_dim or CUDA.block_dim, CUDA.block_dim)
    return Bound(replace(function, block_dim=block_dim, per_block=promised.per_block), bindings)


def _launch(trial: Trial, kernels: dict[str, Bound]) -> Launch:
    assert isinstance(trial.marshal, PlainMarshal)
    arguments = {direction: trial.marshal.arguments(kernel.bindings) for direction, kernel in kernels.items()}
    return replace(trial.launch, params=arguments["forward"], adjoints=arguments.get("backward"))


def programs_of(question: Question, code: str, trials: Sequence[Trial]) -> Iterator[tuple[Standalone, list[Launch]]]:
    """Yield the ways to compile the answer, the likeliest first. Raise SignatureError if it cannot be launched.

    A gradient runs after the row's own forward kernel.
    """
    is_gradient = question.direction == "backward"
    kernels = {"forward": _bound(question, trials[0], question.given, "forward")} if is_gradient else {}
    kernels[question.direction] = _bound_answer(question, trials[0], code)
    functions = {direction: kernel.function for direction, kernel in kernels.items()}
    launches = [_launch(trial, kernels) for trial in trials]
    given, answer, redefines = joined(question.given, code, functions["forward"].name)
    yield Standalone(parts={"given": given, "answer": answer}, functions=functions), launches
    if redefines and not is_gradient:
        # The prelude's functions may not compile with the answer's own types, so try the answer alone too.
        yield Standalone(parts={"answer": code}, functions=functions), launches
