"""Operators on tiles, and functions mapped over their cells."""

from functools import partial

from warpmill.reference.builtins.constructors import cast
from warpmill.reference.builtins.registry import Call, builtin, tensor_type
from warpmill.reference.builtins.tiles.cellwise import Operation, each_cell, plain_builtin
from warpmill.reference.builtins.tiles.value import Tile, new_tile
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import UnsupportedError
from warpmill.reference.machine.values import Static

_ACCUMULATING = ("add", "sub", "bit_and", "bit_or", "bit_xor")


def mapped(call: Call, operation: Operation, *operands: Tile | Numeric) -> Tile:
    """An operand that is no tile goes with every cell."""
    shape, *others = (operand.shape for operand in operands if isinstance(operand, Tile))
    if any(other != shape for other in others):
        raise UnsupportedError("an operation on tiles of different shapes")
    columns = [(x.cell, x.flat()) if isinstance(x, Tile) else (x.type, x.data[:, None]) for x in operands]
    cell, data = each_cell(call.lanes, operation, *columns)
    return new_tile(call.lanes, cell, data.reshape(len(data), *shape, *cell.shape))


@builtin("tile_map")
def _map(call: Call, op: Static, a: Tile, b: Tile | Numeric | None = None, *args: Tile | Numeric) -> Tile:
    return mapped(call, partial(call.apply, op), a, *([b] if b else []), *args)


def _operate(call: Call, a: Tile | Numeric, b: Tile | Numeric) -> Tile:
    if call.name in ("mul", "div") and all((x.cell if isinstance(x, Tile) else x.type).shape for x in (a, b)):
        raise UnsupportedError(f"wp.{call.name} of two tiles of vectors or matrices")
    return mapped(call, plain_builtin(call, call.name), a, b)


@builtin(*_ACCUMULATING, "mul", "div")
def _tile_first(call: Call, a: Tile, b: Tile | Numeric) -> Tile:
    return _operate(call, a, b)


@builtin("mul", "div")
def _tile_second(call: Call, a: Numeric, b: Tile) -> Tile:
    return _operate(call, a, b)


@builtin("neg")
def _negate(call: Call, x: Tile) -> Tile:
    return new_tile(call.lanes, x.cell, -x.read())


@builtin(*(f"{name}_inplace" for name in _ACCUMULATING))
def _accumulate(call: Call, a: Tile, b: Tile) -> None:
    a.write(mapped(call, plain_builtin(call, call.name.removesuffix("_inplace")), a, b).flat())


@builtin("tile_axpy")
def _axpy(call: Call, alpha: Numeric, src: Tile, dest: Tile) -> None:
    if src is not dest and src.overlaps(dest):
        raise UnsupportedError("wp.tile_axpy of tiles that overlap")
    dest.write(
        mapped(call, plain_builtin(call, "add"), dest, mapped(call, plain_builtin(call, "mul"), src, alpha)).flat()
    )


@builtin("tile_astype")
def _astype(call: Call, t: Tile, dtype: Static) -> Tile:
    cell = tensor_type(dtype, t.cell)
    return new_tile(call.lanes, cell, cast(call.lanes, cell.dtype, Numeric(t.cell, t.read())).data)
