"""The oracle: a kernel's test cases, and the verdicts on their launches. Only here is a row given `passed`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from warpmill.checking.coverage import coverage_of, describe_missed
from warpmill.checking.expectations import failed_expectation
from warpmill.checking.launches.packing import pack, unpack
from warpmill.checking.launches.plan import KINDS, other_cases
from warpmill.checking.marshal import Marshal
from warpmill.compiler.launch import Launch, LaunchResult
from warpmill.records.program import Usage, has_arguments
from warpmill.records.results import Check, StoredCases
from warpmill.records.states import Verdict
from warpmill.reference.case import Case, from_json, to_json
from warpmill.reference.compare import Mismatch, backward_mismatch, forward_mismatch
from warpmill.reference.inputs.candidates import candidate_of, run_again
from warpmill.reference.inputs.case_builder import best_case, build_case, seeded
from warpmill.reference.language.module import MAX_WORK, Module
from warpmill.reference.machine.types import UnsupportedError

_MOST_EDGES_NAMED = 3
# Warp's backward pass runs each helper again, stores and atomics included. The gradients can be right all the same.
_CHANGES_AN_ARRAY = "Warp's backward pass also changes the array"


class Oracle:
    """A kernel's test cases, ready to launch and to compare with the launches' results. The ordinary one is first."""

    def __init__(self, module: Module, stored: StoredCases) -> None:
        # Read back from their texts even when they are new, so that the cases that run are the cases that are stored.
        self.module, self.stored, self._shown = module, stored, from_json(module, stored.test_case)
        self.cases = sorted([self._shown, *unpack(stored.other_cases)], key=lambda case: KINDS.index(case.kind))
        self.marshals = [Marshal(module, case) for case in self.cases]

    @property
    def case(self) -> Case:
        return self.cases[0]

    def launches(self, for_gpu: bool, backward: bool = True) -> list[Launch]:
        return [marshal.launch(for_gpu, backward) for marshal in self.marshals]

    def _mismatches(self, results: Sequence[LaunchResult]) -> Iterator[tuple[int, Mismatch | None]]:
        """Compare every launch's results, and then their gradients. Yield each with the position of its launch."""
        launches = list(enumerate(zip(self.cases, self.marshals, results, strict=True)))
        for position, (case, marshal, result) in launches:
            if result.fault and not result.forward:
                yield position, Mismatch.of_fault("output", result.fault)
            yield position, forward_mismatch(case, marshal.arrays(result))
            yield position, failed_expectation(result.output, case.rtol)
        for position, (case, marshal, result) in launches:
            if result.fault:
                yield position, Mismatch.of_fault("gradient", result.fault)
            if result.backward is not None:
                yield position, backward_mismatch(case, marshal.grads(result))

    def judge(self, results: Sequence[LaunchResult], check: Check) -> Check:
        """Compare the launches' results with the test cases, and return the check with its verdicts filled in.

        The check's test case is the launch that showed a mismatch, or else the ordinary one.
        """
        shown, mismatch = next((found for found in self._mismatches(results) if found[1]), (0, None))
        case, forward, backward = self.cases[shown], Verdict.PASSED, check.backward_check
        notes = []
        if mismatch:
            where = circumstances(self.module, case, mismatch)
            notes.append(f"where {where}: {mismatch}" if where else str(mismatch))
        if mismatch and mismatch.role != "gradient":
            forward = Verdict.MISMATCH
        elif mismatch:
            backward = Verdict.MISMATCH
            if case.overwritten and not case.kind:
                notes.append(f"the kernel overwrites what it read of {', '.join(case.overwritten)}")
        elif case.note and backward is not Verdict.NO_BACKWARD:
            notes.append(f"backward: {case.note}")
        elif results[0].backward is not None:
            backward = Verdict.PASSED
            launched = (pair for pair in zip(self.marshals, results, strict=True) if pair[1].backward)
            changed = (marshal.changed_array(result.forward, result.backward or ()) for marshal, result in launched)
            if name := next(filter(None, changed), None):
                notes.append(f"{_CHANGES_AN_ARRAY} `{name}`")
        elif case.in_order and backward is not Verdict.NO_BACKWARD:
            notes.append("backward: on a GPU its results land in slots that vary")
        if missed := describe_missed(self.cases):
            notes.append(missed)
        return replace(
            check,
            forward_check=forward,
            backward_check=backward,
            detail="; ".join(notes) or None,
            mismatch=asdict(mismatch) if mismatch else None,
            coverage=coverage_of(self.module, self.cases),
            **self._showing(case)._asdict(),
        )

    def _showing(self, case: Case) -> StoredCases:
        if case is self._shown:
            return self.stored
        return StoredCases(to_json(self.module, case), pack([other for other in self.cases if other is not case]))


def changes_an_array(detail: str | None) -> bool:
    """Tell from a check's detail whether the backward pass changed more than gradients."""
    return _CHANGES_AN_ARRAY in (detail or "")


def circumstances(module: Module, case: Case, mismatch: Mismatch) -> str | None:
    """Say what is special about the launch that showed a mismatch, or about the threads that touch the wrong cell."""
    if not case.edges:
        return case.where
    threads = run_again(module, case).buffers[mismatch.array].lanes_at(mismatch.index) if mismatch.array else []
    own = [words for thread in threads for words in case.edges[thread]]
    edges = list(dict.fromkeys(own or (words for thread in case.edges for words in thread)))
    rest = f", or at {len(edges) - _MOST_EDGES_NAMED} other edges" if len(edges) > _MOST_EDGES_NAMED else ""
    return ", or ".join(edges[:_MOST_EDGES_NAMED]) + rest


def why_not_judged(error: Exception) -> str:
    """Describe the reference's error. It is given arbitrary Python, so even a crash only leaves a kernel unchecked."""
    tripped = f"code that it cannot follow ({type(error).__name__}: {error})"
    return f"the reference cannot judge it: {error if isinstance(error, UnsupportedError) else tripped}"


def _without_gradients(module: Module, source: str, case: Case, arrays: tuple[str, ...]) -> Case:
    """Build a case again, so that these arrays have no gradient. If that leaves none to check, keep them all."""
    # Arrays that share memory share their gradient too.
    wanted = {alias.storage for path, alias in case.aliases.items() if path not in arrays}
    arrays = tuple(path for path in arrays if path not in case.aliases or case.aliases[path].storage not in wanted)
    if not arrays:
        return case
    module.work_left = MAX_WORK
    with suppress(UnsupportedError):
        candidate = candidate_of(module, replace(case.with_args(case.args), without_grad=arrays))
        if (fewer := best_case(module, [candidate], seeded(source))).expected_grads:
            return replace(fewer, captured=case.captured)
    return case


def other_cases_of(
    module: Module, source: str, ordinary: Case, thorough: bool, salt: str = "", edge_gradients: bool = True
) -> list[Case]:
    """Build a check's other test cases. They follow from the ordinary one, so a scorer can build them again."""
    return other_cases(module, ordinary, seeded(f"other launches {salt}{source}"), thorough, edge_gradients)


def oracle_for(
    source: str, stored: StoredCases | None = None, salt: str = "", captured: str | None = None, thorough: bool = False
) -> Oracle | str:
    """Build the kernel's test cases, or return why it cannot be tested."""
    try:
        module = Module(source)
        if stored and has_arguments(stored.test_case):
            return Oracle(module, stored)
        ordinary = build_case(module, source, salt, captured if has_arguments(captured) else None)
        ordinary = _without_gradients(module, source, ordinary, Usage.of(captured).without_grad)
        others = other_cases_of(module, source, ordinary, thorough, salt)
        return Oracle(module, StoredCases(to_json(module, ordinary), pack(others)))
    except MemoryError:
        # That depends on the machine's limit, so it is no verdict on the kernel.
        raise
    except Exception as error:
        return why_not_judged(error)


def ordinary_case(source: str, salt: str = "", without_grad: tuple[str, ...] = ()) -> str | None:
    """Build only the kernel's ordinary test case, as JSON. Return None if it cannot be tested."""
    try:
        module = Module(source)
        return to_json(module, _without_gradients(module, source, build_case(module, source, salt), without_grad))
    except MemoryError:
        raise
    except Exception:
        return None
