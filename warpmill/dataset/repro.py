"""Writes a script that repeats a row's check with Warp and NumPy alone."""

import builtins
import json
import symtable
from collections.abc import Container, Mapping, Sequence
from typing import Any

from warpmill.dataset.templates import template
from warpmill.errors import WarpmillError
from warpmill.records.fingerprint import describe
from warpmill.records.program import PROGRAM_FAULT, has_arguments
from warpmill.records.states import Verdict
from warpmill.reference.case import UNCHECKED


def _unused(name: str, taken: Container[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def repro_script(source: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """Write the script for one of a kernel's rows: the one with a mismatch, if there is one."""
    ran = [row for row in rows if has_arguments(row["test_case"])]
    if not ran:
        reasons = [row["detail"] for row in rows if row["detail"]]
        why = f": {reasons[0]}" if reasons else ""
        raise WarpmillError(f"this kernel was never run, so there is nothing to repeat{why}")
    row = max(ran, key=lambda row: Verdict.MISMATCH in (row["forward_check"], row["backward_check"]))
    case = json.loads(row["test_case"])
    keys = {key for key, value in case.items() if value}
    # The script shares one module with the kernel, whose names may be any of ours or of Python's.
    names = symtable.symtable(source, "kernel", "exec").get_symbols()
    taken = {name.get_name() for name in names if name.is_assigned() or name.is_imported()}
    script = template("repro.py.jinja").render(
        source=source.rstrip(),
        kernel=describe(source).name,
        repeat_check=_unused("repeat_check", taken),
        main=_unused("main", taken),
        hidden=sorted(taken & vars(builtins).keys()),
        case=row["test_case"],
        keys=keys,
        has_inner_arrays=any("." in name for name in case["args"]),
        unchecked=UNCHECKED,
        warp_version=row.get("warp_version"),
        is_bounded="launch_bounds" in source,
        is_clustered="cluster_dim" in source,
        device="cpu" if row["device"] is None else "cuda",
    )
    return _with_program_fault(script, row["detail"]) if (row.get("detail") or "").startswith(PROGRAM_FAULT) else script


def _with_program_fault(script: str, detail: str) -> str:
    """Make the script say first that the row's fault is its program's, which one launch need not show."""
    lines = (
        f"This row is a mismatch through {detail}.",
        "This script repeats only the kernel's own check, on one valid launch, and so may find nothing wrong.",
        "To see the program's fault again, run the program under `warpmill capture`.",
    )
    start, guard, call = script.rpartition('if __name__ == "__main__":\n')
    prints = "".join(f"    builtins.print({line!r})\n" for line in lines)
    return f"{start}{guard}    import builtins\n\n{prints}{call}"
