"""Tile kernels that use every family of builtins. One whose name starts with `lanes_` depends on the block's size."""

import warp as wp

M = 3
N = 5
WIDE = 300
STEPS = 2
UNLIMITED = wp.constant(wp.inf)


@wp.func
def squash(x: float) -> float:
    return x / (1.0 + wp.abs(x))


@wp.func
def normalized(row: wp.tile[float, N]):
    """Divide a row by its length."""
    squares = wp.tile_map(wp.mul, row, row)
    length = wp.tile_map(wp.sqrt, wp.tile_sum(squares))
    row = wp.tile_map(wp.div, row, wp.tile_broadcast(length, shape=(N,)))
    return row  # noqa: RET504  (assigning to a parameter is what is tested)


@wp.func
def copy_row(source: wp.array[float], target: wp.array[float]):
    wp.tile_store(target, wp.tile_load(source, shape=N))


@wp.kernel
def product(a: wp.array2d[float], b: wp.array2d[float], c: wp.array2d[float]):
    i, j = wp.tid()
    total = wp.tile_zeros(shape=(M, N), dtype=float)
    for step in range(STEPS):
        left = wp.tile_load(a, shape=(M, M), offset=(i * M, step * M))
        right = wp.tile_load(b, shape=(M, N), offset=(step * M, j * N))
        wp.tile_matmul(left, right, total)
    wp.tile_store(c, total, offset=(i * M, j * N))


@wp.kernel
def chain(x: wp.array2d[float], gain: float, y: wp.array2d[float]):
    i = wp.tid()
    row = wp.tile_load(x[i], shape=N)
    # Keep it within (-1, 1).
    squashed = wp.tile_map(squash, row * gain)
    wp.tile_store(y[i], squashed + row)


@wp.kernel
def wide_reductions(x: wp.array2d[float], sums: wp.array[float], lowest: wp.array[int]):
    i = wp.tid()
    row = wp.tile_load(x[i], shape=WIDE)
    wp.tile_store(sums, wp.tile_sum(row), offset=i)
    wp.tile_store(lowest, wp.tile_argmin(wp.tile_view(row, offset=(2,), shape=(N,))), offset=i)


@wp.kernel
def helpers(x: wp.array2d[float], y: wp.array2d[float], z: wp.array2d[float], peak: wp.array[float]):
    i = wp.tid()
    row = wp.tile_load(x[i], shape=N)
    wp.tile_store(y[i], normalized(row) - row)
    copy_row(x[i], z[i])
    wp.tile_atomic_add(peak, wp.tile_map(wp.min, wp.tile_max(row), UNLIMITED))


@wp.kernel
def scans(x: wp.array2d[float], before: wp.array2d[float], record: wp.array2d[float]):
    i = wp.tid()
    row = wp.tile_load(x[i], shape=N)
    wp.tile_store(before[i], wp.tile_scan_exclusive(row))
    wp.tile_store(record[i], wp.tile_scan_max_inclusive(row))


@wp.kernel
def ranks(x: wp.array2d[float], table: wp.array[wp.vec3], gathered: wp.array2d[wp.vec3]):
    i = wp.tid()
    keys = wp.tile_load(x[i], shape=N, storage="shared")
    order = wp.tile_arange(N, dtype=int, storage="shared")
    wp.tile_sort(keys, order)
    points = wp.tile_load_indexed(table, order, shape=(N,))
    wp.tile_store(gathered[i], points[order])


@wp.kernel
def solves(a: wp.array3d[float], b: wp.array2d[float], x: wp.array2d[float], y: wp.array3d[float]):
    i = wp.tid()
    rows = wp.tile_load(a[i], shape=(M, N))
    system = wp.tile_diag_add(wp.tile_matmul(rows, wp.tile_transpose(rows)), wp.tile_ones(shape=M, dtype=float))
    wp.tile_store(y[i], wp.tile_lower_solve(wp.tile_cholesky(system), rows))
    wp.tile_cholesky_inplace(system, fill_mode="upper")
    wp.tile_store(x[i], wp.tile_cholesky_solve(system, wp.tile_load(b[i], shape=M), fill_mode="upper"))


@wp.kernel
def views(x: wp.array3d[float], flags: wp.array[int], y: wp.array3d[float], sums: wp.array2d[float]):
    i = wp.tid()
    square = wp.tile_load(x[i], shape=(M, M), storage="shared")
    original = square
    square += wp.tile_transpose(square)
    for r in range(M):
        row = wp.tile_view(square, offset=(r, 0), shape=(1, M))
        wp.tile_assign(row, row * float(r + 1))
    if flags[i] > 0:
        original = wp.tile_matmul(original, original)
    wp.tile_store(y[i], square - original)
    wp.tile_store(sums[i], wp.tile_sum(square, axis=0))


@wp.kernel
def transposed_in_place(x: wp.array3d[float]):
    i = wp.tid()
    wp.tile_store(x[i], wp.tile_transpose(wp.tile_load(x[i], shape=(M, M))))


@wp.kernel
def lanes_sum(x: wp.array2d[float], sums: wp.array[float], bins: wp.array[int]):
    i, lane = wp.tid()
    partial = float(0.0)
    for k in range(lane, x.shape[1], wp.block_dim()):
        partial += x[i, k]
    total = wp.tile_sum(wp.tile(partial))[0]
    counts = wp.tile_zeros(shape=M, dtype=int, storage="shared")
    wp.tile_scatter_add(counts, lane % M, 1, partial > 0.0)
    wp.tile_atomic_add(bins, counts)
    if lane == 0:
        sums[i] = total
