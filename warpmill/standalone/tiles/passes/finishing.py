"""Turn a function that was read with tiles into block-level CUDA, or into plain loops for the CPU."""

import math
from dataclasses import replace

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.passes.inlining import inline_temporaries
from warpmill.standalone.passes.liveness import without_dead_code
from warpmill.standalone.tiles.loops import ZERO, is_for_first_thread, is_spread, is_tile_storage
from warpmill.standalone.tiles.passes.barriers import stored_once, with_barriers
from warpmill.standalone.tiles.passes.fusion import fused
from warpmill.standalone.tiles.passes.registers import in_registers, without_constant_tiles, without_unread_tiles
from warpmill.standalone.tree.building import binary, counting
from warpmill.standalone.tree.nodes import Block, Expr, Function, Operation, Statement, Variable, nodes_of, variables_of
from warpmill.standalone.tree.rewriting import map_expressions, map_statements, renamed, replaced
from warpmill.standalone.tree.statements import Assign, For, If
from warpmill.standalone.tree.types import INT, Buffer, Struct, Tensor, Type, members
from warpmill.standalone.writing.launch import THREAD

# CUDA's limit on static shared memory, and what the CPU's stack can safely take.
_MOST_SHARED_KB, _MOST_LOCAL_KB = 48, 512
_WIDEST_ALIGNMENT = 8


def _bytes(type_: Type) -> int:
    """Return the size of a type, or a little more."""
    if isinstance(type_, Tensor):
        return type_.dtype.itemsize * math.prod(type_.shape)
    if isinstance(type_, Struct):
        return sum(-(-_bytes(member) // _WIDEST_ALIGNMENT) * _WIDEST_ALIGNMENT for _, member in members(type_))
    return type_.size * _bytes(type_.cell) if isinstance(type_, Buffer) else _WIDEST_ALIGNMENT


def _refuse_large_tiles(body: Block, most_kb: int, memory: str) -> None:
    sizes = (_bytes(each.type) for each in variables_of(body) if is_tile_storage(each.type))
    if sum(-(-size // _WIDEST_ALIGNMENT) * _WIDEST_ALIGNMENT for size in sizes) > most_kb * 1024:
        raise UntranslatableError(f"its tiles need more than {most_kb} KB of {memory}")


def _simplified(function: Function) -> Block:
    body = in_registers(fused(without_unread_tiles(without_constant_tiles(function.body))))
    body = without_dead_code(body, function.params, lambda variable: variable.is_temporary)
    return inline_temporaries(body, function.params)


def _coordinates(loop: For) -> dict[Expr, Variable]:
    """Name the row and the column that a loop over a matrix's cells works out from its counter."""
    found = (node for node in nodes_of(loop.body) if isinstance(node, Operation) and node.operator in ("/", "%"))
    own = dict.fromkeys(node for node in found if node.args[0] is loop.counter and not node.args[1].variables)
    ordered = sorted(own, key=lambda node: node.operator != "/")
    return {node: Variable(INT, name="row" if node.operator == "/" else "col") for node in ordered}


def _with_names(body: Block, names: dict[Expr, Variable]) -> Block:
    for value, variable in names.items():
        body = map_expressions(body, lambda whole: replaced(whole, value, variable))  # noqa: B023
    return body


def _with_coordinates(statement: Statement) -> list[Statement]:
    if not is_spread(statement):
        return [statement]
    names = _coordinates(statement)
    start = (Assign(variable, value) for value, variable in names.items())
    return [replace(statement, body=(*start, *_with_names(statement.body, names)))]


def _with_one_test(statement: Statement) -> list[Statement]:
    """Join the test for the first thread with a bounds check inside it."""
    match statement:
        case If(body=(If(test=test, body=body, orelse=orelse),)) if is_for_first_thread(statement) and not orelse:
            return [If(binary("&&", statement.test, test), body)]
    return [statement]


def for_a_block(kernel: Function, may_have_lanes: bool) -> Block:
    body = _simplified(kernel)
    body = stored_once(body, body, may_have_lanes)
    _refuse_large_tiles(body, _MOST_SHARED_KB, "static shared memory")
    body = map_statements(map_statements(with_barriers(body), _with_coordinates), _with_one_test)
    tiles = ((each, each.type) for each in variables_of(body))
    shared = {
        tile: replace(tile, type=replace(type_, is_shared=True)) for tile, type_ in tiles if is_tile_storage(type_)
    }
    return renamed(body, shared)


def _in_one_thread(statement: Statement) -> list[Statement]:
    if is_for_first_thread(statement):
        return list(statement.body)
    if not is_spread(statement):
        return [statement]
    start, stop = ZERO if statement.start == THREAD else statement.start.args[0], statement.test.args[1]
    names = _coordinates(statement)
    if isinstance(stop, Operation) and stop.operator == "*" and {node.args[1] for node in names} == {stop.args[1]}:
        (rows, columns), row, column = stop.args, Variable(INT, name="row"), Variable(INT, name="col")
        body = _with_names(statement.body, {node: row if own.name == "row" else column for node, own in names.items()})
        body = renamed(body, {statement.counter: binary("+", binary("*", row, columns), column)})
        return [counting(row, ZERO, rows, (counting(column, ZERO, columns, body),))]
    return [counting(statement.counter, start, stop, _with_coordinates(statement)[0].blocks[0])]


def for_one_thread(function: Function) -> Block:
    body = _simplified(function)
    _refuse_large_tiles(body, _MOST_LOCAL_KB, "stack")
    return map_statements(body, _in_one_thread)
