"""Turns a kernel's check into that of its captured program, which has faults of its own and may want no gradient."""

import json
from dataclasses import replace

from warpmill.records.program import PROGRAM_ROLE, ProgramFault, Usage
from warpmill.records.results import Check
from warpmill.records.states import CheckLevel, Verdict


def _names(paths: tuple[str, ...]) -> str:
    return ", ".join(f"`{path}`" for path in paths)


def as_in_program(check: Check) -> Check:
    """Return the check with the verdicts that the program's use of the kernel deserves."""
    if check.launch is None or check.level is not CheckLevel.RUN:
        return check
    usage, notes = Usage.of(check.launch), [check.detail]
    faults = usage.faults
    if check.backward_check is Verdict.MISMATCH and not usage.wants_gradient:
        notes = [f"backward: the program wants no gradient here, and would get a wrong one: {check.detail}"]
        check = replace(check, backward_check=Verdict.NOT_RUN)
    elif check.backward_check is Verdict.MISMATCH and not faults:
        if shared := tuple(json.loads(check.test_case or "{}").get("aliases", ())):
            faults = (ProgramFault(True, f"the gradient is wrong with shared memory in {_names(shared)}", usage.place),)
    elif check.backward_check is Verdict.PASSED and usage.without_grad and not faults:
        notes.append(f"the program wants no gradient for {_names(usage.without_grad)}, so none was checked")
    check = replace(check, detail="; ".join(filter(None, (*map(str, faults), *notes))) or None)
    if not faults:
        return check
    if not all(fault.of_gradient for fault in faults):
        backward = Verdict.NO_BACKWARD if check.backward_check is Verdict.NO_BACKWARD else Verdict.NOT_RUN
        check = replace(check, forward_check=Verdict.MISMATCH, backward_check=backward)
    elif check.forward_check is not Verdict.MISMATCH:
        check = replace(check, backward_check=Verdict.MISMATCH)
    # A kernel that has no valid inputs has no test case, and the faults themselves are the verdict's evidence.
    evidence = check.test_case or Usage(faults=faults).added_to(None)
    return replace(check, decisive=True, test_case=evidence, mismatch={**(check.mismatch or {}), "role": PROGRAM_ROLE})
