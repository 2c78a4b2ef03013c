"""Merge the successive versions of a variable again, wherever the older value is not needed beside the newer."""

from collections import defaultdict

from warpmill.standalone.passes.liveness import liveness_of
from warpmill.standalone.tree.nodes import Block, Statement, Variable, walk
from warpmill.standalone.tree.rewriting import map_statements, renamed
from warpmill.standalone.tree.statements import Assign


def _family(variable: Variable) -> Variable:
    return variable.version_of or variable


def merge_versions(body: Block, params: tuple[Variable, ...], fixed: frozenset[Variable]) -> Block:
    """`fixed` are the variables that must not be assigned to."""
    simple = [statement for statement in walk(body) if not statement.blocks]
    pairs = [
        (old, new)
        for statement in simple
        for new in sorted(statement.writes, key=lambda variable: variable.name)
        for old in dict.fromkeys(node for part in statement.expressions for node in part.nodes)
        if isinstance(old, Variable) and old is not new and _family(old) is _family(new) and old not in fixed
    ]
    if not pairs:
        return body
    live_after = liveness_of(body, params).after
    conflicts: dict[Variable, set[Variable]] = defaultdict(set)
    for statement in simple:
        copied = statement.value if isinstance(statement, Assign) and statement.defined else None
        for written in statement.writes:
            for other in live_after[statement]:
                if other is not written and other is not copied and _family(other) is _family(written):
                    conflicts[written].add(other)
                    conflicts[other].add(written)
    groups: dict[Variable, list[Variable]] = {}
    for old, new in pairs:
        first, second = groups.setdefault(old, [old]), groups.setdefault(new, [new])
        if first is not second and all(conflicts[member].isdisjoint(second) for member in first):
            first += second
            groups.update(dict.fromkeys(second, first))
    leaders = {member: next((each for each in group if each in params), group[0]) for member, group in groups.items()}

    def without_idle_copy(statement: Statement) -> list[Statement]:
        return [] if isinstance(statement, Assign) and statement.defined is statement.value else [statement]

    return map_statements(renamed(body, leaders), without_idle_copy)
