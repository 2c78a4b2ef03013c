"""Keep in a variable what a thread needs only within one iteration, and drop the tiles that nothing reads."""

from collections import defaultdict
from dataclasses import replace

from warpmill.standalone.tiles.loops import is_spread, is_tile_storage
from warpmill.standalone.tree.building import cell
from warpmill.standalone.tree.nodes import (
    Block,
    Cell,
    Expr,
    Statement,
    Variable,
    nodes_of,
    reads_of,
    root_variable,
    variables_of,
    walk,
)
from warpmill.standalone.tree.rewriting import map_nodes, map_statements, renamed
from warpmill.standalone.tree.statements import Assign, Evaluate, For, If, code_of
from warpmill.standalone.tree.types import Buffer


def _is_own_cell_set_first(tile: Variable, loop: For) -> bool:
    own, first = cell(tile, loop.counter), next((each for each in loop.body if tile in each.variables), None)
    if not isinstance(first, Assign) or first.target != own or first.operator or tile in first.value.variables:
        return False
    return all(node == own for node in nodes_of([loop]) if isinstance(node, Cell) and node.args[0] is tile)


def _stays_in_an_iteration(tile: Variable, block: Block) -> bool:
    """Tell whether every loop that uses a tile first assigns the iteration's own cell, and touches no other."""

    def keeps_it(statement: Statement) -> bool:
        if is_spread(statement):
            return _is_own_cell_set_first(tile, statement)
        is_used_outside = any(tile in each.variables for each in statement.expressions)
        return not is_used_outside and all(_stays_in_an_iteration(tile, inner) for inner in statement.blocks)

    return all(keeps_it(each) for each in block if tile in each.variables)


def without_constant_tiles(body: Block) -> Block:
    """Write the constant itself wherever a nameless tile that only ever holds it is read."""
    stored: dict[Expr, list[Assign]] = defaultdict(list)
    for statement in walk(body):
        if isinstance(statement, Assign) and (tile := root_variable(statement.target)) and is_tile_storage(tile.type):
            stored[tile].append(statement)
    constants: dict[Expr, Expr] = {
        tile: first.value
        for tile, (first, *others) in stored.items()
        if isinstance(tile, Variable) and tile.is_temporary and isinstance(first.target, Cell)
        if not (others or first.operator or first.value.variables)
    }

    def changed(node: Expr) -> Expr:
        return constants.get(node.args[0], node) if isinstance(node, Cell) else node

    fills = {stored[tile][0] for tile in constants}
    body = map_statements(body, lambda each: [] if each in fills else [each])
    return map_nodes(body, changed)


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

    return map_statements(map_nodes(body, changed), _without_last_copies)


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
