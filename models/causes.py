"""Grouping failures by what caused them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from warpmill.models.problems import Finding, Problem
from warpmill.system.text import headline

_EXAMPLES = 5
_MISMATCHES: dict[str, str] = {
    Finding.FORWARD_MISMATCH: "the results differ from the reference's",
    Finding.BACKWARD_MISMATCH: "the gradients differ from finite differences",
}


@dataclass(kw_only=True)
class Group:
    stage: str
    cause: str
    count: int = 0
    examples: list[str] = field(default_factory=list)


def group_by_cause(problems: Iterable[Problem]) -> list[Group]:
    """Largest first, each with a few examples."""
    groups: dict[tuple[str, str], Group] = {}
    for problem in problems:
        cause = _MISMATCHES.get(problem.stage) or headline(problem.message)
        # Names and numbers differ from kernel to kernel where the cause does not.
        general = re.sub(r"'[^']*'|\"[^\"]*\"|`[^`]*`|\b\d+\b", "_", cause)
        group = groups.setdefault((problem.stage, general), Group(stage=problem.stage, cause=cause))
        group.count += problem.kernels
        if problem.kernel_id is not None and len(group.examples) < _EXAMPLES:
            origin = "" if problem.origin is None else f" ({problem.origin})"
            values = f": {problem.message}" if problem.stage in _MISMATCHES else ""
            group.examples.append(f"{problem.kernel_id} {problem.target} {problem.kernel_name}{origin}{values}")
    return sorted(groups.values(), key=lambda group: -group.count)
