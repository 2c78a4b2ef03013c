"""The trials of a question: the launches that its answers are run on, each with its expected results."""

from contextlib import suppress
from dataclasses import dataclass, replace

from warpmill.checking.launches.in_use import with_gradients_in_use
from warpmill.checking.launches.plan import EDGES, GRADIENTS_IN_USE
from warpmill.checking.marshal import Marshal
from warpmill.checking.oracle import other_cases_of, why_not_judged
from warpmill.checking.standalone.marshal import PlainMarshal
from warpmill.compiler.launch import Launch, LaunchResult
from warpmill.records.targets import target_named
from warpmill.reference.case import Case, from_json
from warpmill.reference.compare import Mismatch, backward_mismatch, forward_mismatch
from warpmill.reference.inputs.candidates import candidate_of
from warpmill.reference.inputs.case_builder import build_case, seeded
from warpmill.reference.inputs.fresh import large_case, wide_case
from warpmill.reference.language.module import MAX_WORK, Module
from warpmill.reference.machine.types import UnsupportedError
from warpmill.scoring.protocol import Run
from warpmill.scoring.questions import Question
from warpmill.system.bounded import OverLimitError, within_memory_limit

_GRADIENTS_IN_USE = "gradients that already hold values"


@dataclass(frozen=True, kw_only=True)
class Trial:
    # Names the trial in a reason, as in "on fresh inputs, ...".
    label: str
    module: Module
    case: Case
    marshal: Marshal
    # For standalone code it has no arguments yet, since each answer asks for its own.
    launch: Launch

    @property
    def threads(self) -> int:
        """How many threads share the work on a GPU. A standalone launch counts a tile kernel's blocks."""
        return self.launch.threads * (1 if self.launch.repeats_params else self.case.block_dim or 1)

    def difference(self, run: Run) -> Mismatch | str | None:
        """Say how the buffers that a launch left differ from the expected ones, or return None if they agree."""
        buffers = run.buffers
        if list(map(len, buffers)) != list(map(len, self.launch.buffers)):
            return "its results have the wrong size"
        result = LaunchResult(forward=buffers, backward=buffers)
        if self.launch.adjoints is None:
            return forward_mismatch(self.case, self.marshal.arrays(result))
        if changed := self.marshal.changed_array(run.before or self.launch.buffers, buffers):
            return f"the backward pass changes {changed}, and should change only gradients"
        return backward_mismatch(self.case, self.marshal.grads(result))


def _cases(question: Question, module: Module, seed: int) -> list[tuple[str, Case | None]]:
    random, backward = seeded(f"{seed} {question.source}"), question.direction == "backward"
    # Gradients are most of a case's cost. But without them, the row's launches would not be the same again.
    module.has_backward &= backward or question.is_standalone
    stored = from_json(module, question.test_case) if question.test_case else None
    # A row with a wrong gradient shows the launch that found it, which need not be the ordinary one.
    if stored is None or stored.kind:
        stored = build_case(module, question.source)
    cases: list[tuple[str, Case | None]] = [("the stored inputs", stored)]
    if question.is_standalone:
        others = other_cases_of(module, question.source, stored, question.thorough)
        cases += [(_label(case), case) for case in others if backward or case.kind != GRADIENTS_IN_USE]
        module.has_backward &= backward
    cases += [("fresh inputs", wide_case(module, random)), ("large fresh inputs", large_case(module, stored, random))]
    if question.task == "backward" and stored.expected_grads:
        module.work_left = MAX_WORK
        with suppress(UnsupportedError):
            in_use = with_gradients_in_use(stored, candidate_of(module, stored), random)
            cases.append((_GRADIENTS_IN_USE, in_use))
    return cases


def _label(case: Case) -> str:
    """Name one of the row's other launches. Its strides are left out, since standalone code has none."""
    if case.kind == GRADIENTS_IN_USE:
        return _GRADIENTS_IN_USE
    if case.kind == EDGES:
        return "inputs at edges"
    return "arrays that are longer than the launch" if case.strides else f"inputs where {case.where}"


def _launch(question: Question, module: Module, case: Case, position: int) -> tuple[Marshal, Launch]:
    backward, for_gpu = question.direction == "backward", target_named(question.target).for_gpu
    if not question.is_standalone:
        marshal = Marshal(module, case)
        return marshal, marshal.backward_launch(for_gpu) if backward else marshal.launch(for_gpu, backward=False)
    plain, in_order = PlainMarshal(module, case), _needs_order(case, backward)
    launch = plain.plain_launch((), () if backward else None)
    return plain, replace(launch, in_order=in_order, backwards=position % 2 == 1 and not in_order)


def _needs_order(case: Case, backward: bool) -> bool:
    return case.only_in_order or (backward and case.in_order)


def trials_for(question: Question, seed: int) -> list[Trial] | str:
    """Build the question's trials, or return why it cannot be tested. The seed decides the fresh inputs."""
    if question.mismatched:
        return "Warp's own code is wrong for this kernel"
    backward, for_gpu = question.direction == "backward", target_named(question.target).for_gpu
    try:
        module = Module(question.source)
        cases = within_memory_limit(_cases, question, module, seed)
    except OverLimitError as error:
        return str(error)
    except Exception as error:
        return why_not_judged(error)
    trials, why = list[Trial](), "it has no gradients to compare"
    for label, case in cases:
        if case is None:
            continue
        if for_gpu and case.single_thread_blocks:
            why = "its results are known only for blocks of one thread"
        elif not case.expected:
            why = "it changes no array"
        elif for_gpu and _needs_order(case, backward) and not question.is_standalone:
            why = "its results are known only for threads that run one after another"
        elif backward and ((case.note and not case.kind) or not case.expected_grads):
            why = case.note or why
        else:
            try:
                marshal, launch = _launch(question, module, case, len(trials))
            except UnsupportedError as error:
                why = str(error)
            else:
                trials.append(Trial(label=label, module=module, case=case, marshal=marshal, launch=launch))
    return trials or why
