"""Merge variables that can share one name: the successive versions of a variable, and a copy with its original."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from warpmill.standalone.passes.liveness import liveness_of
from warpmill.standalone.tree.nodes import Block, Statement, Variable, walk
from warpmill.standalone.tree.rewriting import renamed, without_idle_copies
from warpmill.standalone.tree.statements import Assign, For


def _family(variable: Variable) -> Variable:
    return variable.version_of or variable


def _copied(statement: Statement) -> Variable | None:
    is_copy = isinstance(statement, Assign) and statement.defined and isinstance(statement.value, Variable)
    return next(iter(statement.reads)) if is_copy else None


def _pairs(statement: Statement) -> Iterator[tuple[Variable, Variable]]:
    """Yield each variable that a statement sets, after one that it is made from and might replace."""
    mentioned = [node for node in statement.inner_nodes if isinstance(node, Variable)] if statement.writes else []
    copied = _copied(statement)
    for new in (variable for variable in mentioned if variable in statement.writes):
        for old in mentioned:
            if old is not new and (_family(old) is _family(new) or old is copied):
                yield old, new


def merge_versions(body: Block, params: tuple[Variable, ...], fixed: frozenset[Variable]) -> Block:
    """Merge them wherever the older value is not needed beside the newer. `fixed` must not be assigned to."""
    simple = [statement for statement in walk(body) if not statement.blocks]
    fixed |= {statement.counter for statement in walk(body) if isinstance(statement, For)}
    pairs = [pair for statement in simple for pair in _pairs(statement) if fixed.isdisjoint(pair)]
    if not pairs:
        return body
    # Versions of one variable come first, so that a mere copy does not keep them apart.
    pairs.sort(key=lambda pair: _family(pair[0]) is not _family(pair[1]))
    candidates, live_after = {variable for pair in pairs for variable in pair}, liveness_of(body, params).after
    conflicts: dict[Variable, set[Variable]] = defaultdict(set, {param: set(params) for param in params})
    for statement in simple:
        for written in statement.writes & candidates:
            others = (live_after[statement] | statement.writes) & candidates
            for other in others - {written, _copied(statement)}:
                conflicts[written].add(other)
                conflicts[other].add(written)
    assignments = Counter(_family(variable) for statement in simple for variable in statement.writes)

    def changes(variable: Variable) -> bool:
        return variable in params or assignments[_family(variable)] > 1

    groups: dict[Variable, list[Variable]] = {}
    for old, new in pairs:
        first, second = groups.setdefault(old, [old]), groups.setdefault(new, [new])
        # A name should not come to mean two things.
        is_alike = len({_family(each) for each in (*first, *second) if changes(each)}) <= 1
        if first is not second and is_alike and all(conflicts[member].isdisjoint(second) for member in first):
            first += second
            groups.update(dict.fromkeys(second, first))
    leaders = {
        member: min(group, key=lambda each: (each not in params, not changes(each), each.is_temporary))
        for member, group in groups.items()
    }
    return without_idle_copies(renamed(body, leaders))
