"""Linear algebra on tiles: products, Cholesky factors, triangular solves and Fourier transforms."""

# ruff: noqa: N803  (parameters are named as Warp names them)
import numpy as np

from warpmill.reference.builtins.registry import Call, builtin, plain_builtin
from warpmill.reference.builtins.tiles.elementwise import each_cell
from warpmill.reference.builtins.tiles.value import Tile, new_tile
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric, rounded, whole_number
from warpmill.reference.machine.types import Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import Static

# A pivot below this share of its diagonal entry has lost too many digits.
_LEAST_PIVOT = 1e-3
# This many multiplications cost NumPy about as much as one number of any other tile operation.
_PRODUCTS_A_NUMBER = 8


def _step(lanes: Lanes, cell: Tensor, data: Data) -> Data:
    return rounded(lanes, cell, lanes.jittered(cell, data)).data


def _product(call: Call, cell: Tensor, a: Tile, b: Tile, alpha: Numeric | None, precision: Static | None) -> Data:
    lanes = call.lanes
    if a.cell.shape or b.cell.shape:
        raise UnsupportedError("a matrix product of tiles of vectors")
    # A GPU would keep only ten bits of each operand.
    lanes.single_thread_blocks |= precision is not None and precision.meaning != "default"
    for _ in range(a.shape[1] // _PRODUCTS_A_NUMBER):
        lanes.spend(a.shape[0] * b.shape[1])
    x, y = (lanes.jittered(cell, rounded(lanes, cell, tile.read()).data) for tile in (a, b))
    product = x @ y
    return product if alpha is None else _scaled(lanes, cell, alpha, product)


def _scaled(lanes: Lanes, cell: Tensor, factor: Numeric, data: Data) -> Data:
    return np.asarray(rounded(lanes, cell, factor.data).data[:, None, None] * lanes.jittered(cell, data))


@builtin("tile_matmul")
def _matmul(call: Call, a: Tile, b: Tile, alpha: Numeric | None = None, precision: Static | None = None) -> Tile:
    return new_tile(call.lanes, a.cell, _step(call.lanes, a.cell, _product(call, a.cell, a, b, alpha, precision)))


@builtin("tile_matmul")
def _matmul_into(
    call: Call,
    a: Tile,
    b: Tile,
    out: Tile,
    alpha: Numeric | None = None,
    beta: Numeric | None = None,
    precision: Static | None = None,
) -> None:
    lanes, cell = call.lanes, out.cell
    if out.overlaps(a) or out.overlaps(b):
        lanes.fault("a matrix product into one of its operands", lanes.active)
    total = _product(call, cell, a, b, alpha, precision)
    if beta is None:
        total = total + lanes.jittered(cell, out.read())
    elif beta.literal != 0:
        total = total + _scaled(lanes, cell, beta, out.read())
    out.write(_step(lanes, cell, total))


@builtin("tile_diag_add")
def _diag_add(call: Call, a: Tile, d: Tile) -> Tile:
    data, diagonal = a.read(), np.arange(d.size)
    operands = (a.cell, data[:, diagonal, diagonal]), (d.cell, d.flat())
    _, sums = each_cell(call.lanes, plain_builtin(call, "add"), *operands)
    data = np.broadcast_to(data, (max(len(data), len(sums)), *data.shape[1:])).copy()
    data[:, diagonal, diagonal] = sums
    return new_tile(call.lanes, a.cell, data, a.row_major)


def _is_upper(fill_mode: Static | None) -> bool:
    return fill_mode is not None and fill_mode.meaning == "upper"


def _triangle(tile: Tile, upper: bool) -> Data:
    """Read one triangle of a matrix. The other is not read, and may hold anything."""
    lower = np.tri(tile.shape[0], dtype=bool)
    needed = lower.T if upper else lower
    return np.where(needed, tile.read(needed), 0.0)


def _result_tile(call: Call, tile: Tile, data: Data) -> Tile | None:
    """Write the result into the tile for an `_inplace` builtin, or else return it as a new tile."""
    if not call.name.endswith("_inplace"):
        return new_tile(call.lanes, tile.cell, data, tile.row_major)
    call.lanes.without_gradient = f"wp.{call.name} is not differentiable"
    tile.write(data)
    return None


def _lower_factor(lanes: Lanes, cell: Tensor, matrix: Data) -> Data:
    factor = np.zeros(matrix.shape)
    for j in range(matrix.shape[1]):
        lanes.spend(matrix[0].size // _PRODUCTS_A_NUMBER)
        known = lanes.jittered(cell, factor[:, j:]) @ factor[:, j, :, None]
        column = lanes.jittered(cell, matrix[:, j:, j]) - known[:, :, 0]
        positive = column[:, :1] > _LEAST_PIVOT * np.abs(matrix[:, j, j, None])
        lanes.fault("a matrix that is not positive definite", ~positive)
        factor[:, j:, j] = _step(lanes, cell, column / np.sqrt(np.where(positive, column[:, :1], 1.0)))
    return factor


@builtin("tile_cholesky", "tile_cholesky_inplace")
def _cholesky(
    call: Call, A: Tile, fill_mode: Static | None = None, zero_opposite: Numeric | None = None
) -> Tile | None:
    upper = _is_upper(fill_mode)
    matrix = _triangle(A, upper)
    factor = _lower_factor(call.lanes, A.cell, matrix.swapaxes(1, 2) if upper else matrix)
    factor = factor.swapaxes(1, 2) if upper else factor
    if zero_opposite and not whole_number(zero_opposite):
        factor = factor + (A.read() - matrix)
    return _result_tile(call, A, factor)


def _substituted(lanes: Lanes, cell: Tensor, matrix: Data, right: Data, upper: bool) -> Data:
    """Solve a triangular system for a matrix of right-hand sides."""
    size = matrix.shape[1]
    solution = np.zeros((max(len(matrix), len(right)), *right.shape[1:]))
    for row in reversed(range(size)) if upper else range(size):
        lanes.spend(right[0].size // _PRODUCTS_A_NUMBER)
        pivot = matrix[:, row, row, None]
        lanes.fault("a triangular matrix that is singular", pivot == 0)
        known = lanes.jittered(cell, matrix[:, row, None]) @ solution
        solution[:, row] = _step(lanes, cell, (lanes.jittered(cell, right[:, row]) - known[:, 0]) / pivot)
    return solution


def _solve(call: Call, factor: Tile, right: Tile, *systems: tuple[Data, bool]) -> Tile | None:
    if call.name.endswith("_inplace") and right.overlaps(factor):
        call.lanes.fault("a solve into its own matrix", call.lanes.active)
    data = right.read()
    data = data.reshape(*data.shape[:2], -1)
    for matrix, upper in systems:
        data = _substituted(call.lanes, right.cell, matrix, data, upper)
    return _result_tile(call, right, data.reshape(len(data), *right.shape))


@builtin("tile_lower_solve", "tile_lower_solve_inplace")
def _lower_solve(call: Call, L: Tile, y: Tile) -> Tile | None:
    return _solve(call, L, y, (_triangle(L, upper=False), False))


@builtin("tile_upper_solve", "tile_upper_solve_inplace")
def _upper_solve(call: Call, U: Tile, z: Tile) -> Tile | None:
    return _solve(call, U, z, (_triangle(U, upper=True), True))


@builtin("tile_cholesky_solve", "tile_cholesky_solve_inplace")
def _cholesky_solve(call: Call, L: Tile, y: Tile, fill_mode: Static | None = None) -> Tile | None:
    factor = _triangle(L, _is_upper(fill_mode))
    lower = factor.swapaxes(1, 2) if _is_upper(fill_mode) else factor
    return _solve(call, L, y, (lower, False), (lower.swapaxes(1, 2), True))


@builtin("tile_fft", "tile_ifft")
def _fourier(call: Call, inout: Tile) -> None:
    """Transform along the last axis. Neither direction divides by the length."""
    lanes, data = call.lanes, inout.read()
    # Each pass of butterflies rounds.
    for _ in range(inout.shape[-1].bit_length()):
        data = lanes.jittered(inout.cell, data)
    signal = data[..., 0] + 1j * data[..., 1]
    spectrum = np.fft.fft(signal) if call.name == "tile_fft" else np.fft.ifft(signal, norm="forward")
    inout.write(_step(lanes, inout.cell, np.stack([spectrum.real, spectrum.imag], axis=-1)))
