"""Builtins with branches, iterations or cancelling terms, through whole checks."""

import pytest

from tests.support.kernels import checked, kernel_source, verdict
from tests.support.warps import before

RIGHT = [
    ("wp.mat33", "u, s, v = wp.svd3(a[i])", "out[i] = u + v + wp.diag(s)"),
    ("wp.mat33", "q = wp.mat33()", "r = wp.mat33()", "wp.qr3(a[i], q, r)", "out[i] = q + r"),
    ("wp.mat33", "q, d = wp.eig3(a[i] + wp.transpose(a[i]))", "out[i] = q + wp.diag(d)"),
    ("wp.mat33", "out[i] = wp.inverse(0.001 * a[i])"),
    (
        "wp.quat",
        "turned = wp.quat_from_matrix(wp.quat_to_matrix(b[i])) * wp.quat(0.1, 0.5, -0.3, 0.8)",
        "out[i] = wp.quat_slerp(a[i], turned, 0.3)",
    ),
    ("wp.vec3", "out[i] = wp.curlnoise(wp.uint32(3), a[i], wp.uint32(2)) * wp.noise(wp.uint32(5), b[i])"),
    ("wp.vec3", "out[i] = wp.closest_point_edge_edge(a[i], b[i], wp.vec3(), wp.vec3(1.0, -1.0, 0.5), 1.0e-6)"),
]
WRONG = [
    # Between equal rotations the slopes are 0.7 and 0.3, but the adjoint gives 1 and 0.
    ("wp.quat", "out[i] = wp.quat_slerp(a[i], wp.quat_from_matrix(wp.quat_to_matrix(b[i])), 0.3)"),
    ("wp.transform", "x = a[i]", "wp.transform_set_rotation(x, b[i].q)", "out[i] = x"),
    ("wp.vec2", "out[i] = wp.curlnoise(wp.uint32(3), a[i], wp.uint32(2), gain=b[i].x)"),
]
# Before 1.20 its adjoint clamps the gap between the singular values, and so is wrong for a tiny matrix.
(WRONG if before("1.20") else RIGHT).append(("wp.mat22", "u, s, v = wp.svd2(a[i])", "out[i] = u + v + wp.diag(s)"))
# Warp's adjoint holds among symmetric matrices, which a change to one entry leaves.
UNJUDGED = [("wp.mat33", "q, d = wp.eig3(a[i])", "out[i] = wp.diag(d)")]


def test_two_results_into_one_variable_are_not_judged(compiler):
    body = ("m = wp.mat33()", "s = wp.vec3()", "wp.svd3(a[i], m, s, m)", "out[i] = m")
    (row,) = checked(compiler, [kernel_source("a: wp.array[wp.mat33], out: wp.array[wp.mat33]", *body)])
    assert verdict(row) == ("not_run", "not_run")
    assert "one variable twice" in row.detail


@pytest.mark.parametrize(("kernels", "backward"), [(RIGHT, "passed"), (WRONG, "mismatch"), (UNJUDGED, "not_run")])
def test_gradients_get_their_true_verdicts(compiler, kernels, backward):
    sources = [
        kernel_source(", ".join(f"{name}: wp.array[{cell}]" for name in ("a", "b", "out")), *body)
        for cell, *body in kernels
    ]
    for kernel, row in zip(kernels, checked(compiler, sources), strict=True):
        assert verdict(row) == ("passed", backward), (kernel, row.detail)
