"""Keep in a variable what a thread needs only within one iteration, and drop the tiles that nothing reads."""

from dataclasses import replace

from warpmill.standalone.tiles.loops import is_spread, is_tile_storage
from warpmill.standalone.tree.nodes import (
    Block,
    Cell,
    Expr,
    Statement,
    Variable,
    nodes_of,
    reads_of,
    variables_of,
    walk,
)
from warpmill.standalone.tree.rewriting import map_expressions, map_statements, renamed, rewritten
from warpmill.standalone.tree.statements import Assign, Evaluate, For, If, code_of
from warpmill.standalone.tree.types import Buffer


def _stays_in_an_iteration(tile: Variable, block: Block) -> bool:
    """Tell whether every loop that uses a tile first assigns the iteration's own cell, and touches no other."""
    for statement in (each for each in block if tile in each.variables):
        if is_spread(statement):
            own = Cell(tile.type.cell, (tile, statement.counter))  # type: ignore[union-attr]
            first = next((each for each in statement.body if tile in each.variables), None)
            is_set = isinstance(first, Assign) and first.target == own and not first.operator
            cells = {node for node in nodes_of([statement]) if isinstance(node, Cell) and node.args[0] is tile}
            if not (is_set and isinstance(first, Assign) and tile not in first.value.variables and cells == {own}):
                return False
        elif any(tile in each.variables for each in statement.expressions) or not all(_stays_in_an_iteration(tile, inner) for inner in statement.blocks):
            return False
    return True


def _tiles_of(body: Block) -> list[Variable]:
    return list(
        dict.fromkeys(node for node in nodes_of(body) if isinstance(node, Variable) and is_tile_storage(node.type))
    )


def in_registers(body: Block) -> Block:
    """Replace each tile that needs no array by a variable of its name."""
    variables: dict[Expr, Expr] = {}
    for tile in _tiles_of(body):
        if isinstance(tile.type, Buffer) and _stays_in_an_iteration(tile, body):
            variables[tile] = Variable(tile.type.cell, name=tile.name, is_temporary=tile.is_temporary)

    def changed(node: Expr) -> Expr:
        return variables.get(node.args[0], node) if isinstance(node, Cell) else node

    return map_statements(map_expressions(body, lambda value: rewritten(value, changed)), _without_last_copies)


def _without_last_copies(statement: Statement) -> list[Statement]:
    """Compute a value in the author's variable, rather than in a temporary that is then copied to it."""
    if not is_spread(statement):
        return [statement]
    body = statement.body
    for position, copy in enumerate(body):
        if isinstance(copy, Assign) and (named := copy.defined) and isinstance(source := copy.value, Variable):
            before, after = body[:position], body[position + 1 :]
            is_local = any(isinstance(each, Assign) and each.defined is source for each in before)
            if (
                source.is_temporary
                and is_local
                and named not in variables_of(before)
                and source not in variables_of(after)
            ):
                return _without_last_copies(replace(statement, body=(*renamed(before, {source: named}), *after)))
    return [statement]


def without_unread_tiles(body: Block) -> Block:
    """Drop the stores to tiles that nothing reads, such as the old values of an atomic addition."""
    read = reads_of(Evaluate(value) for each in walk(body) for value in _operands(each))

    def kept(statement: Statement) -> list[Statement]:
        match statement:
            case Assign(Cell(args=(Variable() as tile, _)), value) if is_tile_storage(tile.type) and tile not in read:
                return [Evaluate(value)] if value.has_effects else []
            case For() | If() if not any(map(code_of, statement.blocks)):
                return [statement] if any(each.has_effects for each in statement.expressions) else []
        return [statement]

    return map_statements(body, kept)


def _operands(statement: Statement) -> tuple[Expr, ...]:
    if isinstance(statement, Assign) and isinstance(statement.target, Cell):
        return statement.target.args[1], statement.value
    return statement.expressions
