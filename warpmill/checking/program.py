"""Turns a kernel's check into that of its captured program, which has faults of its own and may want no gradient."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from warpmill.records.program import PROGRAM_ROLE, ProgramFault, Usage
from warpmill.records.results import Check
from warpmill.records.states import CheckLevel, Verdict


def as_in_program(check: Check) -> Check:
    """Return the check with the verdicts that the program's use of the kernel deserves."""
    if check.launch is None or check.level is not CheckLevel.RUN:
        return check
    usage, case = Usage.of(check.launch), json.loads(check.test_case or "{}")
    if check.backward_check is Verdict.MISMATCH and not _wants_gradient(usage, case):
        detail = f"backward: the program wants no gradient here, and would get a wrong one: {check.detail}"
        check = replace(check, backward_check=Verdict.NOT_RUN, detail=detail)
    elif check.backward_check is Verdict.MISMATCH and "aliases" in case and not usage.faults:
        # The overlap may be the cause. If it is not, the check of the next capture finds the mismatch again.
        detail = f"{check.detail}; memory is shared by {_names(case['aliases'])} (launch at {usage.place})"
        check = _of_program(replace(check, detail=detail))
    elif check.backward_check is Verdict.PASSED and "without_grad" in case and not usage.faults:
        note = f"the program wants no gradient for {_names(case['without_grad'])}, so none was checked"
        check = replace(check, detail="; ".join(filter(None, (note, check.detail))))
    return _with_faults(check, usage.faults) if usage.faults else check


def _names(paths: Iterable[str]) -> str:
    return ", ".join(f"`{path}`" for path in paths)


def _wants_gradient(usage: Usage, case: Mapping[str, Any]) -> bool:
    # A case keeps every gradient if none flows between the arrays that have one.
    has_no_path = bool(usage.without_grad) and "without_grad" not in case
    # Off a tape, an update in place is a step such as an optimizer's, which nobody differentiates.
    is_a_step = not usage.on_tape and "overwritten" in case
    return usage.wants_gradient and not has_no_path and not is_a_step


def _of_program(check: Check) -> Check:
    return replace(check, mismatch={**(check.mismatch or {}), "role": PROGRAM_ROLE})


def _with_faults(check: Check, faults: tuple[ProgramFault, ...]) -> Check:
    if not all(fault.of_gradient for fault in faults):
        backward = Verdict.NO_BACKWARD if check.backward_check is Verdict.NO_BACKWARD else Verdict.NOT_RUN
        check = replace(check, forward_check=Verdict.MISMATCH, backward_check=backward)
    elif check.forward_check is not Verdict.MISMATCH:
        check = replace(check, backward_check=Verdict.MISMATCH)
    return replace(
        _of_program(check),
        decisive=True,
        detail="; ".join(filter(None, (*map(str, faults), check.detail))),
        # A kernel that has no valid inputs has no test case, and the faults themselves are the verdict's evidence.
        test_case=check.test_case or Usage(faults=faults).added_to(None),
    )
