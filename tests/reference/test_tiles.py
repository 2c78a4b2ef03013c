"""Tiles in the reference, held to Warp itself."""

import pytest

from tests.support.kernels import checked, kernel_source, verdict
from tests.support.warps import before
from warpmill.checking.oracle import oracle_for

PARAMS = "x: wp.array3d[float], y: wp.array3d[float], out: wp.array3d[float]"
LOADS = ("a = wp.tile_load(x[i], shape=(2, 3))", "b = wp.tile_load(y[i], shape=(2, 3))")
HELPERS = {
    "add_into": "(total: wp.tile[float, 2, 3], part: wp.tile[float, 2, 3]):\n    total += part",
    "add_to_copy": "(t: wp.tile[float, 2, 3]):\n    mine = t\n    mine += t\n    return mine",
    "doubled": "(t: wp.tile[float, 2, 3]):\n    t = t * 2.0\n    return t",
    "itself": "(t: wp.tile[float, 2, 3]):\n    return t",
    "grown": "(t: wp.tile[float, 2, 3], n: int):\n    for k in range(n):\n        t = t * 2.0\n    return t",
    "bent": "(u: float, v: float, k: float):\n    if u > v:\n        return u * k\n    return wp.sin(v)",
    "paired": "(u: float):\n    return wp.vec2(u, u * u)",
    "mean": "(u: float, v: float):\n    return 0.5 * (u + v)",
}
# Symmetric, and positive definite unless the rows are parallel.
SPD = "s = wp.tile_matmul(a, wp.tile_transpose(a))"


def tiled(*body, params=PARAMS, loads=LOADS, backward=True):
    """A kernel that stores the tile which its last line gives."""
    used = [f"@wp.func\ndef {name}{rest}\n" for name, rest in HELPERS.items() if name in "".join(body)]
    lines = (*loads, *body[:-1], f"wp.tile_store(out[i], {body[-1]})")
    return kernel_source(params, *lines, before="\n".join(used), decorator=f"@wp.kernel(enable_backward={backward})")


def forward(*body, **options):
    return tiled(*body, backward=False, **options)


WITH_GRADIENTS = {
    "operators": tiled("a -= b * 2.0", "a += -b", "(a * b - 3.0 * a) / 2.0"),
    "map": tiled("wp.tile_map(wp.length, wp.tile_map(paired, wp.tile_map(bent, a, b, a - b)))"),
    "views": tiled("wp.tile_reshape(a, (3, -1)) + wp.tile_transpose(b) + wp.tile_broadcast(a[1, :2], (3, 2))"),
    "assign": tiled("wp.tile_assign(a, wp.tile_view(b, (0, i % 2), (1, 2)), offset=(1, 1))", "a"),
    "sums": tiled("wp.tile_broadcast(wp.tile_sum(a, axis=0), (2, 3)) * wp.tile_broadcast(wp.tile_dot(a, b), (2, 3))"),
    "matmul": tiled(
        "c = wp.tile_matmul(a, wp.tile_transpose(a), alpha=0.5)", "wp.tile_matmul(c, a, b, 2.0, -1.0)", "b"
    ),
    "cholesky": tiled("wp.tile_lower_solve(wp.tile_cholesky(s), b)", loads=(*LOADS, SPD)),
    "threads": tiled(
        "v = wp.untile(wp.tile(wp.vec2(a[0, 1], wp.tile_extract(b, 1, 2))) * 2.0)",
        "wp.tile(v * float(wp.block_dim() + 1))",
    ),
    "fourier": tiled(
        "c = wp.tile_load(x[i], shape=(2, 4))",
        "wp.tile_fft(c)",
        "c",
        params="x: wp.array3d[wp.vec2], out: wp.array3d[wp.vec2]",
        loads=(),
    ),
}
FORWARD = {
    "by_reference": forward("add_into(a, b)", "c = doubled(a)", "a + c"),
    "copies": forward("row = a[0]", "c = a", "c += b", "d = add_to_copy(a)", "kept = row", "kept += b[1]", "a * c + d"),
    "view_sees_store": forward("t = wp.tile_transpose(a)", "a += b", "t[2, 0] = 7.0", "a[1, -1] *= 3.0", "t"),
    "returned": forward("c = itself(a)", "c += b", "a * c"),
    "shift": forward("a[:, 1:] = a[:, :-1]", "a[0] = b[1, ::-1]", "a"),
    "store_in_branch": forward("if x[i, 0, 0] > 0.0:", "    a += b", "else:", "    b = b * 2.0", "a - b"),
    "uneven_loop": forward("for k in range(i):", "    row = b[k]", "    a[k] = row * 2.0", "    b = b * 1.5", "a + b"),
    "scatter": forward(
        "wp.tile_scatter_add(a, 0, i, 2.5, x[i, 0, 0] > 0.0)",
        "wp.tile_scatter_masked(a, 1, i + 1, 4.0, i < 2)",
        "a[0, 0] += 1.0",
        "a + wp.tile_from_thread((2, 3), y[i, 0, 0], 0)",
    ),
    "indexed": forward(
        "rows = wp.tile_arange(1, -2, -1, dtype=int)",
        "c = wp.tile_load_indexed(x[i], rows, (2, 3), axis=1)",
        "wp.tile_store_indexed(out[i], rows, b, offset=(2, 1), axis=1)",
        "wp.tile_atomic_add_indexed(out[i], rows, c, offset=(4, 0), axis=1)",
        "c + b[:, rows]",
    ),
    "map_with_a_number": forward("wp.tile_map(bent, a, b, 1.5)"),
    "diagonal": forward("wp.tile_diag_add(a[:, 1:], b[0, :2])"),
    "stack": forward(
        "s = wp.tile_stack(capacity=2, dtype=float)",
        "for k in range(3):",
        "    a[0, k] = float(wp.tile_stack_push(s, b[0, k], k >= i))",
        "for k in range(2):",
        "    value, slot = wp.tile_stack_pop(s)",
        "    a[1, k] = value + float(slot + 4 * wp.tile_stack_count(s))",
        "wp.tile_stack_push(s, 1.0, True)",
        "wp.tile_stack_clear(s)",
        "a * float(1 + wp.tile_stack_count(s))",
    ),
    "view_in_loop": forward(
        "for k in range(i):", "    c = wp.tile_reshape(b, (2, 3))", "    c += a", "    a += c", "a * b"
    ),
    **{
        start: forward(
            f"query = wp.{start}(body, p[i], p[i] + wp.vec3(1.0))",
            "total = int(0)",
            "while wp.tile_query_valid(query):",
            f"    total += 1 << (wp.untile(wp.{step}(query)) + 1)",
            "wp.tile_full((1, 1), float(total))",
            params="body: wp.uint64, p: wp.array[wp.vec3], out: wp.array3d[float]",
            loads=(),
        )
        for start, step in (
            ("tile_bvh_query_aabb", "tile_bvh_query_next"),
            ("tile_bvh_query_ray", "tile_bvh_query_next"),
            ("tile_mesh_query_aabb", "tile_mesh_query_aabb_next"),
        )
    },
    "old_values": forward("wp.tile_atomic_add(x[i], b)"),
    "scans": forward(
        "c = wp.tile_scan_inclusive(a) * wp.tile_scan_exclusive(b)",
        "c + wp.tile_scan_max_inclusive(a) * wp.tile_scan_min_inclusive(b)",
    ),
    "extremes": forward(
        "k = wp.tile_astype(wp.tile_argmin(a) * 8 + wp.tile_argmax(b), float)",
        "wp.tile_reshape(k + wp.tile_max(a) * wp.tile_min(b) + wp.tile_reduce(wp.mul, a), (1, 1))",
    ),
    "reduce_axis": forward("wp.tile_reshape(wp.tile_reduce(wp.max, a, axis=1), (2, 1))"),
    "sort": forward("wp.tile_sort(a, b)", "wp.tile_axpy(3.0, b, a)", "a"),
    "squeeze": forward("wp.tile_squeeze(wp.tile_reshape(a, (1, 2, 1, 3))) * float(len(b))"),
    "solves": forward(
        SPD,
        "u = wp.tile_cholesky(s, fill_mode='upper')",
        "wp.tile_upper_solve(u, a) + wp.tile_cholesky_solve(u, b, fill_mode='upper')",
    ),
    "solves_in_place": forward(
        SPD,
        "wp.tile_cholesky_inplace(s, zero_opposite=False)",
        "wp.tile_lower_solve_inplace(s, a)",
        "wp.tile_upper_solve_inplace(wp.tile_transpose(s), a)",
        "wp.tile_cholesky_solve_inplace(s, b[:, 1])",
        "wp.tile_matmul(s, a + b)",
    ),
    "empty": forward(
        "c = wp.tile_empty((2, 2), dtype=float)", "wp.tile_matmul(a, wp.tile_transpose(b), c, beta=0.0)", "c"
    ),
    "vectors": forward(
        "c = wp.tile_load(x[i], shape=(2, 3))",
        "wp.tile_ifft(c)",
        "d = c + wp.tile_ones((2, 3), dtype=wp.vec2d)",
        "d[0, 1][1] = d[1, 2, 0]",
        "d[1, 0] = wp.tile_sum(d)[0]",
        "d * wp.tile_full((2, 3), 0.1, dtype=wp.float64)",
        params="x: wp.array3d[wp.vec2d], out: wp.array3d[wp.vec2d]",
        loads=(),
    ),
}


# The cases that an older Warp cannot do, each with the first release that can.
FIRST_RELEASES = {
    # They leave out the `dtype` of `tile_full`.
    **dict.fromkeys(("tile_bvh_query_aabb", "tile_bvh_query_ray", "tile_mesh_query_aabb"), "1.18"),
    # The adjoint of a builtin that needs its own result does not compile in `tile_map`.
    "map": "1.19",
    # Its gradient is wrong.
    "sums": "1.19",
    # It has the option `zero_opposite`.
    "solves_in_place": "1.20",
}


def test_tile_builtins_agree_with_warp(compiler):
    expected = dict.fromkeys(WITH_GRADIENTS, ("passed", "passed")) | dict.fromkeys(FORWARD, ("passed", "no_backward"))
    sources = {
        name: text for name, text in (WITH_GRADIENTS | FORWARD).items() if not before(FIRST_RELEASES.get(name, "0"))
    }
    found = dict(zip(sources, checked(compiler, sources.values()), strict=True))
    assert {name: row for name, row in found.items() if not hasattr(row, "forward_check")} == {}
    assert {name: row.detail for name, row in found.items() if verdict(row) != expected[name]} == {}


def test_a_gradient_that_warp_drops_is_wrong_unless_warp_says_so(compiler):
    silent = tiled("wp.tile_diag_add(wp.tile_matmul(a, wp.tile_transpose(a)), b[0, :2])")
    documented = tiled(SPD, "wp.tile_cholesky_inplace(s)", "s")
    wrong, declined = checked(compiler, [silent, documented])
    assert verdict(wrong) == ("passed", "mismatch")
    assert verdict(declined) == ("passed", "not_run")
    assert "not differentiable" in declined.detail


@pytest.mark.parametrize(
    ("name", "depends"), [("operators", False), ("matmul", False), ("threads", True), ("scatter", True)]
)
def test_a_case_says_whether_it_holds_only_in_blocks_of_one_thread(name, depends):
    assert oracle_for((WITH_GRADIENTS | FORWARD)[name], None).case.single_thread_blocks == depends


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (("wp.tile_reshape(wp.tile_reduce(wp.sub, a), (1, 1))",), "depends on its order"),
        (("wp.tile_reshape(wp.tile_reduce(mean, a[:, :2]), (1, 1))",), "depends on its order"),
        (("wp.tile_reshape(wp.tile_transpose(a), (1, 6))",), "transposed"),
        (("c = wp.tile_broadcast(a[0], (2, 3))", "c += b", "a"), "broadcast"),
        (("c = wp.tile_empty((2, 3), dtype=float)", "c[0] = a[0]", "c"), "before it is set"),
        (("wp.tile_view(a, (1, i), (1, 2))",), "outside a tile"),
        (("wp.tile_load(x[i], shape=(2, 3), offset=(0, -1))",), "before its array"),
        (("wp.tile_sort(wp.tile_ones((2, 3), dtype=float), b)", "b"), "not stable"),
        (("c = a[:, :2]", "wp.tile_matmul(c, b, a)", "a"), "into one of its operands"),
        (("wp.tile_cholesky(wp.tile_ones((2, 2), dtype=float))",), "positive definite"),
        (("wp.tile_store_indexed(y[i], wp.tile_zeros(2, dtype=int), a)", "a"), "one cell twice"),
        (("row = a[0]", "if i > 0:", "    row = a[1]", "row += b[0]", "a"), "assigned again"),
        (("t = wp.tile_transpose(a)", "for k in range(x.shape[0]):", "    a = a * 2.0", "t"), "assigned again"),
        (("c = grown(a, x.shape[0])", "a + c"), "assigned again"),
    ],
)
def test_what_warp_leaves_open_is_declined(body, reason):
    assert reason in oracle_for(forward(*body), None)
