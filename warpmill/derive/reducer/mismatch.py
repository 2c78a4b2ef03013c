"""Reduce a stored mismatch: run the search, with the real checks deciding which candidates still have it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from warpmill.checking.checker import check_kernels
from warpmill.compiler.devices import usable_gpus
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.sandbox.entry import WITHOUT_SANDBOX, require_sandbox
from warpmill.derive.reducer.search import BUDGET, Shrunk, line_count, shrink
from warpmill.errors import WarpmillError
from warpmill.models.rows import Row
from warpmill.records.fingerprint import describe
from warpmill.records.results import Check, CheckRequest
from warpmill.records.states import Verdict
from warpmill.records.targets import target_named
from warpmill.system.settings import Settings

_CHECKS_BETWEEN_NOTES = 50


@dataclass(frozen=True, kw_only=True)
class ReducedMismatch:
    source: str
    # The check of that source, with its mismatch and the test case that shows it.
    check: Check
    # How many candidates were checked.
    checked: int


def _is_finite(check: Check) -> bool:
    return (check.mismatch or {}).get("got") not in ("nan", "inf", "-inf")


def _overwrites(check: Check) -> bool:
    return bool(json.loads(check.test_case or "{}").get("overwritten"))


def _kind_of_launch(check: Check) -> object:
    return json.loads(check.test_case or "{}").get("kind")


def _is_like(found: Check, original: Check) -> bool:
    """Say whether a candidate has the original's fault on the same kind of launch, and no new NaN or overwrite."""
    return (
        (found.forward_check, found.backward_check) == (original.forward_check, original.backward_check)
        and _kind_of_launch(found) == _kind_of_launch(original)
        and _is_finite(found) == _is_finite(original)
        and (_overwrites(original) or not _overwrites(found))
    )


def _checks(sources: Sequence[str], request: CheckRequest, compiler: CompilerProcess) -> dict[str, Check]:
    kernels = {kernel.id: kernel for kernel in map(describe, sources)}
    results = check_kernels(list(kernels.values()), request, compiler)
    return {kernels[check.kernel_id].source: check for check in results.checks}


def reduce_mismatch(
    source: str,
    request: CheckRequest,
    compiler: CompilerProcess,
    *,
    is_forward: bool = False,
    note: Callable[[str], None] = lambda _: None,
) -> ReducedMismatch | None:
    """Reduce a kernel. Return None if newly chosen inputs show no mismatch in the given direction."""
    # A stored mismatch may come from a check with --optimize.
    for tried in (request, replace(request, optimize=True)):
        original = _checks([source], tried, compiler).get(source)
        if original and (original.forward_check if is_forward else original.backward_check) is Verdict.MISMATCH:
            break
    else:
        return None
    alike, last_reported = {source: original}, Shrunk(source=source, checked=0)

    def holds(sources: Sequence[str]) -> list[bool]:
        found = _checks(sources, tried, compiler)
        alike.update((each, check) for each, check in found.items() if _is_like(check, alike[source]))
        return [each in alike for each in sources]

    def report(now: Shrunk) -> None:
        nonlocal last_reported
        is_shorter = line_count(now.source) < line_count(last_reported.source)
        if is_shorter or now.checked >= last_reported.checked + _CHECKS_BETWEEN_NOTES:
            note(f"{line_count(now.source):,} lines after {now.checked} checks")
            last_reported = now

    reduction = shrink(source, holds, report)
    return ReducedMismatch(source=reduction.source, check=alike[reduction.source], checked=reduction.checked)


def reduce_rows(
    source: str, rows: Sequence[Row], settings: Settings, sandboxed: bool, note: Callable[[str], None]
) -> tuple[str, list[Row]]:
    """Return the reduced source and its check, or the whole kernel and its row if the mismatch does not recur."""
    wrong = [row for row in rows if Verdict.MISMATCH in (row["forward_check"], row["backward_check"])]
    if not wrong:
        raise WarpmillError("this kernel has no mismatch to reduce; `warpmill failures` lists those that have one")
    if sandboxed:
        require_sandbox(WITHOUT_SANDBOX)
    # The CPU's checks are the quickest.
    row = min(wrong, key=lambda row: target_named(row["target"]).for_gpu)
    gpu = next(iter(usable_gpus(settings)), None) if row["device"] else None
    at_an_edge = "edges" in json.loads(row["test_case"] or "{}")
    request = CheckRequest(target=target_named(row["target"]), has_gpu=gpu is not None, thorough=at_an_edge)
    is_forward = row["forward_check"] == Verdict.MISMATCH
    fault = f"wrong {'result' if is_forward else 'gradient'} on {row['target']}"
    note(f"reducing {line_count(source):,} lines with a {fault}, in at most {BUDGET} checks")
    with CompilerProcess(settings, gpu, sandboxed=sandboxed) as compiler:
        reduced = reduce_mismatch(source, request, compiler, is_forward=is_forward, note=note)
    if reduced is None:
        where = f"newly chosen inputs{', without a GPU,' if row['device'] and gpu is None else ''}"
        note(f"{where} do not show the {fault}, so the script has the whole kernel and its stored test case")
        return source, [row]
    spent = ", which is the whole budget" if reduced.checked >= BUDGET else ""
    note(f"reduced {line_count(source):,} lines to {line_count(reduced.source):,} in {reduced.checked} checks{spent}")
    note(str(reduced.check.detail))
    return reduced.source, [vars(reduced.check)]
