"""Reducing a kernel to the few lines that cause its mismatch."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from warpmill.checking.checker import check_kernels
from warpmill.compiler.process import CompilerProcess
from warpmill.kernels.edit.reduce import BUDGET, Reduction, reduce
from warpmill.kernels.fingerprint import describe
from warpmill.models.records import Check, CheckRequest
from warpmill.models.states import Verdict


@dataclass(frozen=True, kw_only=True)
class Reduced:
    source: str
    # Of that source, with its mismatch and the test case that shows it.
    check: Check
    checked: int


def _is_finite(check: Check) -> bool:
    return (check.mismatch or {}).get("got") not in ("nan", "inf", "-inf")


def _overwrites(check: Check) -> bool:
    return bool(json.loads(check.test_case or "{}").get("overwritten"))


def _is_like(found: Check, original: Check) -> bool:
    """A blunt step easily makes a fault of its own: the root of a zero, or a store over what was read."""
    return (
        (found.forward_check, found.backward_check) == (original.forward_check, original.backward_check)
        and _is_finite(found) == _is_finite(original)
        and (_overwrites(original) or not _overwrites(found))
    )


def _checks(sources: Sequence[str], request: CheckRequest, compiler: CompilerProcess) -> dict[str, Check]:
    kernels = {kernel.id: kernel for kernel in map(describe, sources)}
    results = check_kernels(list(kernels.values()), request, compiler)
    return {kernels[check.kernel_id].source: check for check in results.checks}


def reduce_mismatch(
    source: str,
    is_forward: bool,
    request: CheckRequest,
    compiler: CompilerProcess,
    report: Callable[[Reduction], None] = lambda _: None,
    budget: int = BUDGET,
) -> Reduced | None:
    """None if inputs that are searched for now do not show a mismatch in that direction."""
    # A stored mismatch may come from a check with --optimize.
    for tried in (request, replace(request, optimize=True)):
        original = _checks([source], tried, compiler).get(source)
        if original and (original.forward_check if is_forward else original.backward_check) is Verdict.MISMATCH:
            break
    else:
        return None
    alike = {source: original}

    def holds(sources: Sequence[str]) -> list[bool]:
        found = _checks(sources, tried, compiler)
        alike.update((each, check) for each, check in found.items() if _is_like(check, alike[source]))
        return [each in alike for each in sources]

    reduction = reduce(source, holds, budget, report)
    return Reduced(source=reduction.source, check=alike[reduction.source], checked=reduction.checked)
