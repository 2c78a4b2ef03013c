"""The trials of a question: the launches that its answers are run on, each with its expected results."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from warpmill.checking.coverage import describe_missed
from warpmill.checking.launches.plan import EDGES, GRADIENTS_IN_USE, cases_for_answers
from warpmill.checking.marshal import Marshal
from warpmill.checking.oracle import other_cases_of, why_not_judged
from warpmill.checking.standalone.marshal import PlainMarshal
from warpmill.compiler.launch import Launch, LaunchResult
from warpmill.records.targets import target_named
from warpmill.reference.case import Arrays, Case, from_json
from warpmill.reference.compare import Mismatch, backward_mismatch, forward_mismatch
from warpmill.reference.inputs.candidates import candidate_of
from warpmill.reference.inputs.case_builder import build_case, seeded
from warpmill.reference.inputs.fresh import large_case, wide_case
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError
from warpmill.scoring.other_warps import why_not_with_this_warp
from warpmill.scoring.protocol import Run
from warpmill.scoring.questions import Question
from warpmill.system.bounded import OverLimitError, within_memory_limit

CHANGES_AN_ARRAY = "the backward pass changes"


@dataclass(frozen=True, kw_only=True, eq=False)
class Trial:
    """One launch of a forward kernel, or of a backward one."""

    # Names the trial in a reason, as in "on fresh inputs, ...".
    label: str
    module: Module
    case: Case
    marshal: Marshal
    # For standalone code it has no arguments yet, since each answer asks for its own.
    launch: Launch

    @property
    def is_backward(self) -> bool:
        return self.launch.adjoints is not None

    @property
    def threads(self) -> int:
        """How many threads share the work on a GPU. A standalone launch counts a tile kernel's blocks."""
        return self.launch.threads * (1 if self.launch.repeats_params else self.case.block_dim or 1)

    @cached_property
    def start(self) -> Arrays:
        """The arrays that are compared, or their gradients, as they are before the launch."""
        return self._compared(list(self.launch.buffers))

    def _compared(self, buffers: list[bytes]) -> Arrays:
        result = LaunchResult(forward=buffers, backward=buffers)
        return self.marshal.grads(result) if self.is_backward else self.marshal.arrays(result)

    def results(self, run: Run) -> Arrays | None:
        """Return those arrays or gradients as a launch left them, or None if its buffers have the wrong sizes."""
        fits = list(map(len, run.buffers)) == list(map(len, self.launch.buffers))
        return self._compared(run.buffers) if fits else None

    def difference(self, run: Run) -> Mismatch | str | None:
        """Say how the buffers that a launch left differ from the expected ones, or return None if they agree."""
        if (results := self.results(run)) is None:
            return "its results have the wrong size"
        if not self.is_backward:
            return forward_mismatch(self.case, results)
        changed = self.marshal.changed_array(run.before or self.launch.buffers, run.buffers)
        arrays = self.marshal.arrays(LaunchResult(forward=run.buffers, backward=None))
        # Warp's backward pass repeats a helper's stores, whose results differ from the reference's by rounding.
        if changed and (run.before or forward_mismatch(self.case, arrays)):
            return f"{CHANGES_AN_ARRAY} {changed}, and should change only gradients"
        return backward_mismatch(self.case, results)


class Trials(NamedTuple):
    """All the trials of a question."""

    each: list[Trial]
    # Why there are none.
    why_none: str = ""
    # The parts of the kernel that no trial reaches, in words. An answer could be wrong there and still match.
    missed: str = ""


def _cases(question: Question, module: Module, seed: int) -> list[tuple[str, Case]]:
    """Build the row's launches again, and add those that only an answer faces."""
    source, with_gradients = question.source, "backward" in question.directions
    stored = from_json(module, question.test_case) if question.test_case else None
    # A row with a wrong gradient shows the launch that found it, which need not be the ordinary one.
    if stored is None or stored.kind:
        stored = build_case(module, source)
    # An export from before 0.2.0 does not say which sides of its conditions a launch takes.
    stored = replace(stored, untaken=candidate_of(module, stored).untaken)
    others = other_cases_of(module, source, stored, question.thorough, edge_gradients=with_gradients)
    # Gradients are most of a case's cost, so they are left out unless the question needs them.
    module.has_backward &= with_gradients
    ordinary = stored if with_gradients else replace(stored, expected_grads={})
    others += cases_for_answers(module, [ordinary, *others], seeded(source))
    random = seeded(f"{seed} {source}")
    fresh = {"fresh inputs": wide_case(module, random), "large fresh inputs": large_case(module, stored, random)}
    return [
        ("the stored inputs", stored),
        *((_label(case, question), case) for case in others),
        *((label, case) for label, case in fresh.items() if case),
    ]


def _label(case: Case, question: Question) -> str:
    """Name one of the row's other launches."""
    if case.kind == GRADIENTS_IN_USE:
        return "gradients that already hold values"
    if case.kind == EDGES:
        # `where` may name a line of the Python, which not every prompt shows.
        return f"inputs where {case.where}" if case.where and question.shows_python else "inputs at edges"
    if case.strides and question.is_standalone:
        return "arrays that are longer than the launch"
    return f"inputs where {case.where}"


def with_other_gradients_unchanged(module: Module, case: Case) -> Case:
    """Also expect that the arrays which the kernel leaves alone get no gradient."""
    known = {*case.expected_grads, *case.output_grads, *case.expected}
    floats = (leaf for leaf in module.leaves if leaf.rank and leaf.type.is_float and leaf.path not in known)
    zeros = {leaf.path: np.zeros_like(case.args[leaf.path]) for leaf in floats if not module.has_custom_gradients}
    atols = case.atols["expected_grads"] | {path: np.zeros(data.shape) for path, data in zeros.items()}
    return replace(case, expected_grads=case.expected_grads | zeros, atols={**case.atols, "expected_grads": atols})


def _needs_order(case: Case, backward: bool) -> bool:
    """Tell whether the expected results hold only if the threads run one after another."""
    return case.only_in_order or (backward and case.in_order)


def _trial(question: Question, module: Module, label: str, case: Case, backward: bool, position: int) -> Trial:
    """Lay out a case for one direction. Raise UnsupportedError if it cannot test that."""
    for_gpu, in_order = target_named(question.target).for_gpu, _needs_order(case, backward)
    if for_gpu and case.single_thread_blocks:
        raise UnsupportedError("its results are known only for blocks of one thread")
    if not (case.expected or case.kind):
        raise UnsupportedError("it changes no array")
    if for_gpu and in_order and not question.is_standalone:
        raise UnsupportedError("its results are known only for threads that run one after another")
    if backward and ((case.note and not case.kind) or not case.expected_grads):
        raise UnsupportedError(case.note or "it has no gradients to compare")
    case = with_other_gradients_unchanged(module, case) if backward else case
    if question.is_standalone:
        plain = PlainMarshal(module, case)
        launch = plain.plain_launch((), () if backward else None)
        launch = replace(launch, in_order=in_order, backwards=position % 2 == 1 and not in_order)
        return Trial(label=label, module=module, case=case, marshal=plain, launch=launch)
    marshal = Marshal(module, case)
    launch = marshal.backward_launch(for_gpu) if backward else marshal.launch(for_gpu, backward=False)
    return Trial(label=label, module=module, case=case, marshal=marshal, launch=launch)


def _by_direction(question: Question, cases: list[tuple[str, Case]]) -> Iterator[tuple[str, Case, bool]]:
    """Yield each case once for each of the question's directions, with True if that is backward."""
    for backward in (direction == "backward" for direction in question.directions):
        yield from ((label, case, backward) for label, case in cases if backward or case.kind != GRADIENTS_IN_USE)


def trials_for(question: Question, seed: int) -> Trials:
    """Build the question's trials. The seed decides the fresh inputs."""
    if question.mismatched:
        return Trials([], "Warp's own code is wrong for this kernel")
    if reason := why_not_with_this_warp(question.task, question.warp_version):
        return Trials([], reason)
    try:
        module = Module(question.source)
        cases = within_memory_limit(_cases, question, module, seed)
    except OverLimitError as error:
        return Trials([], str(error))
    except Exception as error:
        return Trials([], why_not_judged(error))
    trials, reasons = list[Trial](), list[str]()
    for label, case, backward in _by_direction(question, cases):
        try:
            trials.append(_trial(question, module, label, case, backward, len(trials)))
        except UnsupportedError as error:
            reasons.append(str(error))
    if not trials:
        return Trials([], reasons[0])
    return Trials(trials, missed=describe_missed([case for _, case in cases]))
