"""The trials of a question: the launches that its answers are run on, each with its expected results."""

from contextlib import suppress
from dataclasses import dataclass

from warpmill.checking.launches.in_use import with_gradients_in_use
from warpmill.checking.marshal import Marshal
from warpmill.checking.oracle import why_not_judged
from warpmill.compiler.launch import Launch, LaunchResult
from warpmill.records.targets import target_named
from warpmill.reference.case import Case, from_json
from warpmill.reference.compare import Mismatch, backward_mismatch, forward_mismatch
from warpmill.reference.inputs.candidates import candidate_of
from warpmill.reference.inputs.case_builder import build_case, seeded
from warpmill.reference.inputs.fresh import large_case, wide_case
from warpmill.reference.language.module import MAX_WORK, Module
from warpmill.reference.machine.types import UnsupportedError
from warpmill.scoring.questions import Question
from warpmill.system.bounded import OverLimitError, within_memory_limit


@dataclass(frozen=True, kw_only=True)
class Trial:
    # Names the trial in a reason, as in "on fresh inputs, ...".
    label: str
    case: Case
    marshal: Marshal
    launch: Launch

    def difference(self, buffers: list[bytes]) -> Mismatch | str | None:
        """Say how the buffers that a launch left differ from the expected ones, or return None if they agree."""
        if list(map(len, buffers)) != list(map(len, self.launch.buffers)):
            return "its results have the wrong size"
        result = LaunchResult(forward=buffers, backward=buffers)
        if self.launch.forward:
            return forward_mismatch(self.case, self.marshal.arrays(result))
        for buffer in range(len(buffers) // 2):
            if buffers[buffer] != self.launch.buffers[buffer]:
                return f"the backward pass changes {self.marshal.name_of(buffer)}, and should change only gradients"
        return backward_mismatch(self.case, self.marshal.grads(result))


def _cases(question: Question, module: Module, seed: int) -> list[tuple[str, Case | None]]:
    random = seeded(f"{seed} {question.source}")
    stored = from_json(module, question.test_case) if question.test_case else None
    # A row with a wrong gradient shows the launch that found it, which need not be the ordinary one.
    if stored is None or stored.kind:
        stored = build_case(module, question.source)
    cases = [("the stored inputs", stored), ("fresh inputs", wide_case(module, random))]
    cases.append(("large fresh inputs", large_case(module, stored, random)))
    if question.direction == "backward" and stored.expected_grads:
        module.work_left = MAX_WORK
        with suppress(UnsupportedError):
            in_use = with_gradients_in_use(stored, candidate_of(module, stored), random)
            cases.append(("gradients that already hold values", in_use))
    return cases


def trials_for(question: Question, seed: int) -> list[Trial] | str:
    """Build the question's trials, or return why it cannot be tested. The seed decides the fresh inputs."""
    if question.mismatched:
        return "Warp's own code is wrong for this kernel"
    backward, for_gpu = question.direction == "backward", target_named(question.target).for_gpu
    try:
        module = Module(question.source)
        # Gradients are most of a case's cost.
        module.has_backward &= backward
        cases = within_memory_limit(_cases, question, module, seed)
    except OverLimitError as error:
        return str(error)
    except Exception as error:
        return why_not_judged(error)
    trials, why = [], "it has no gradients to compare"
    for label, case in cases:
        if case is None:
            continue
        if for_gpu and case.single_thread_blocks:
            why = "its results are known only for blocks of one thread"
        elif not case.expected:
            why = "it changes no array"
        elif for_gpu and (case.only_in_order or (backward and case.in_order)):
            why = "its results are known only for threads that run one after another"
        elif backward and (case.note or not case.expected_grads):
            why = case.note or why
        else:
            marshal = Marshal(module, case)
            launch = marshal.backward_launch(for_gpu) if backward else marshal.launch(for_gpu, backward=False)
            trials.append(Trial(label=label, case=case, marshal=marshal, launch=launch))
    return trials or why
