"""The oracle: a kernel's test case, and the verdicts on a launch of it. Only here is a row given `passed`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import groupby

from warpmill.checking.marshal import Marshal
from warpmill.compiler.launch import LaunchResult
from warpmill.records.results import Check
from warpmill.records.states import Verdict
from warpmill.reference.case import Case, from_json, to_json
from warpmill.reference.compare import backward_mismatch, forward_mismatch
from warpmill.reference.inputs.case_builder import build_case
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError


class Oracle:
    """A kernel's test case, ready to launch and to compare with the launch's results."""

    def __init__(self, module: Module, text: str) -> None:
        self.text = text
        # Read back from its text even when it is new, so that the case that runs is the case that is stored.
        self.case: Case = from_json(module, text)
        self.marshal = Marshal(module, self.case)

    def judge(self, result: LaunchResult, check: Check) -> Check:
        """Compare a launch's results with the test case, and return the check with its verdicts filled in."""
        case, forward, backward = self.case, Verdict.PASSED, check.backward_check
        notes = []
        if mismatch := forward_mismatch(case, self.marshal.arrays(result)):
            forward = Verdict.MISMATCH
        elif result.backward is not None and (mismatch := backward_mismatch(case, self.marshal.grads(result))):
            backward = Verdict.MISMATCH
            if case.overwritten:
                notes.append(f"the kernel overwrites what it read of {', '.join(case.overwritten)}")
        elif case.note and backward is not Verdict.NO_BACKWARD:
            notes.append(f"backward: {case.note}")
        elif result.backward is not None:
            backward = Verdict.PASSED
        if case.unreached:
            notes.append(f"not reached: {'line' if len(case.unreached) == 1 else 'lines'} {_ranges(case.unreached)}")
        return replace(
            check,
            forward_check=forward,
            backward_check=backward,
            detail="; ".join(map(str, filter(None, (mismatch, *notes)))) or None,
            mismatch=asdict(mismatch) if mismatch else None,
            coverage=case.coverage,
            test_case=self.text,
        )


def _ranges(lines: Sequence[int]) -> str:
    """Write sorted line numbers as ranges, such as "3-5, 9"."""
    runs = ([line for _, line in run] for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def why_not_judged(error: Exception) -> str:
    """Describe the reference's error. It is given arbitrary Python, so even a crash only leaves a kernel unchecked."""
    tripped = f"code that it cannot follow ({type(error).__name__}: {error})"
    return f"the reference cannot judge it: {error if isinstance(error, UnsupportedError) else tripped}"


def oracle_for(
    source: str, stored_case: str | None = None, salt: str = "", captured: str | None = None
) -> Oracle | str:
    """Build the kernel's test case, or return why it cannot be tested."""
    try:
        module = Module(source)
        return Oracle(module, stored_case or to_json(module, build_case(module, source, salt, captured)))
    except Exception as error:
        return why_not_judged(error)
