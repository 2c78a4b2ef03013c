"""Join the steps in which a gradient gets its value, where one statement says the same."""

from warpmill.standalone.passes.inlining import is_trivial, spoils
from warpmill.standalone.tree.building import binary, is_zero, negative, zero
from warpmill.standalone.tree.nodes import Block, Construct, Expr, Item, Literal, Statement, root_variable
from warpmill.standalone.tree.rewriting import map_blocks, substituted
from warpmill.standalone.tree.statements import Assign, Return
from warpmill.standalone.tree.types import Tensor

_LONGEST_WRITTEN_OUT = 6


def _with_component(whole: Construct, index: int, value: Expr) -> Expr | None:
    """Put a value into a written-out vector, where that has a zero."""
    type_ = whole.type
    if not (isinstance(type_, Tensor) and type_.kind in ("vec", "quat") and type_.shape[0] <= _LONGEST_WRITTEN_OUT):
        return None
    parts = list(whole.args) or [zero(type_.scalar)] * type_.shape[0]
    parts[index], old = value, parts[index]
    return Construct(type_, tuple(parts)) if is_zero(old) else None


def _joined(first: Assign, second: Statement, between: list[Statement]) -> Statement | None:
    """Return one statement for an assignment and the next use of its variable, to stand in the place of that use."""
    root, are_neighbours = root_variable(first.target), not between
    match second:
        case Assign(Item(args=(whole, Literal(value=index))), value, "+" | "-" as sign) if whole is first.defined:
            can_wait = root not in value.reads and not any(spoils(each, first.value) for each in between)
            if can_wait and isinstance(first.value, Construct):
                vector = _with_component(first.value, int(index), value if sign == "+" else negative(value))
                return Assign(whole, vector) if vector else None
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
    done, rest = list[Statement](), [map_blocks(statement, join_accumulations) for statement in block]
    while rest:
        first = rest.pop(0)
        root = root_variable(first.target) if isinstance(first, Assign) and not first.operator else None
        if root and isinstance(first, Assign) and not first.value.has_effects:
            # The search also ends at a branch, which may leave the block, and where an index of the target changes.
            ends = (root in each.variables or bool(each.blocks or first.target.reads & each.writes) for each in rest)
            position = next((n for n, is_end in enumerate(ends) if is_end), None)
            if position is not None and (joined := _joined(first, rest[position], rest[:position])):
                rest[position] = joined
                continue
        done.append(first)
    return tuple(done)
