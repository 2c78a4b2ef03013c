"""A kernel's test case, and what a launch of it shows. The only place that writes `passed`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from warpmill.checking.marshal import Marshal
from warpmill.compiler.launch import LaunchResult
from warpmill.records.states import Verdict
from warpmill.reference.case import Case, from_json, to_json
from warpmill.reference.compare import Mismatch, backward_mismatch, forward_mismatch
from warpmill.reference.inputs.case_builder import build_case
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    forward: Verdict = Verdict.NOT_RUN
    backward: Verdict = Verdict.NOT_RUN
    mismatch: Mismatch | None = None
    # Why a direction was not run.
    reason: str | None = None


class Oracle:
    def __init__(self, module: Module, text: str) -> None:
        self.text = text
        # Read back from its text even when it is new, so that the case that runs is the case that is stored.
        self.case: Case = from_json(module, text)
        self.marshal = Marshal(module, self.case)

    def judge(self, result: LaunchResult) -> Verdicts:
        if mismatch := forward_mismatch(self.case, self.marshal.arrays(result)):
            return Verdicts(forward=Verdict.MISMATCH, mismatch=mismatch)
        if result.backward is not None and (mismatch := backward_mismatch(self.case, self.marshal.grads(result))):
            return Verdicts(forward=Verdict.PASSED, backward=Verdict.MISMATCH, mismatch=mismatch)
        if result.backward is None or self.case.note:
            return Verdicts(forward=Verdict.PASSED, reason=self.case.note and f"backward: {self.case.note}")
        return Verdicts(forward=Verdict.PASSED, backward=Verdict.PASSED)

    def remarks(self, verdicts: Verdicts) -> list[str]:
        """What a reader of these verdicts should know of the test case."""
        case, found = self.case, []
        if verdicts.backward is Verdict.MISMATCH and case.overwritten:
            found.append(f"the kernel overwrites what it read of {', '.join(case.overwritten)}")
        if case.unreached:
            found.append(f"not reached: {'line' if len(case.unreached) == 1 else 'lines'} {_ranges(case.unreached)}")
        return found


def _ranges(lines: Sequence[int]) -> str:
    runs = ([line for _, line in run] for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def why_not_judged(error: Exception) -> str:
    """Any Python can reach the reference. What it trips over is unchecked, like what it declines."""
    tripped = f"code that it cannot follow ({type(error).__name__}: {error})"
    return f"the reference cannot judge it: {error if isinstance(error, UnsupportedError) else tripped}"


def oracle_for(
    source: str, stored_case: str | None = None, salt: str = "", captured: str | None = None
) -> Oracle | str:
    """Or the reason why there can be none."""
    try:
        module = Module(source)
        return Oracle(module, stored_case or to_json(module, build_case(module, source, salt, captured)))
    except Exception as error:
        return why_not_judged(error)
