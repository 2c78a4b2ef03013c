"""Join the steps in which a gradient gets its value, where one statement says the same."""

from warpmill.standalone.passes.inlining import is_trivial
from warpmill.standalone.tree.building import binary, is_zero, negative
from warpmill.standalone.tree.nodes import Block, Statement, root_variable
from warpmill.standalone.tree.rewriting import map_blocks, substituted
from warpmill.standalone.tree.statements import Assign, Return


def _joined(first: Assign, second: Statement, are_neighbours: bool) -> Statement | None:
    """Return one statement for an assignment and the next use of its variable, to stand in the place of that use."""
    root = root_variable(first.target)
    match second:
        case Assign(target, value, "+" | "-" as sign) if target == first.target and root not in value.reads:
            if is_zero(first.value):
                return Assign(target, value if sign == "+" else negative(value))
            return Assign(target, binary(sign, first.value, value)) if are_neighbours else None
        case Assign(target, value, "") if are_neighbours and target is first.defined and is_trivial(first.value):
            return None if value.has_effects else Assign(target, substituted(value, {first.defined: first.value}))
        case Return(value) if are_neighbours and value is first.defined:
            return Return(first.value)
    return None


def join_accumulations(block: Block) -> Block:
    rest: list[Statement] = []
    for statement in reversed(block):
        rest.insert(0, map_blocks(statement, join_accumulations))
        while isinstance(first := rest[0], Assign) and not first.operator and not first.value.has_effects:
            root = root_variable(first.target)
            # A statement that changes an index of the target ends the search too.
            involved = (
                n
                for n, each in enumerate(rest)
                if n and (root in each.variables or each.blocks or first.target.reads & each.writes)
            )
            position = next(involved, None)
            joined = root and position and _joined(first, rest[position], are_neighbours=position == 1)
            if not (joined and position):
                break
            rest[position] = joined
            del rest[0]
            if position > 1:
                break
    return tuple(rest)
