"""Each builtin and operator of the reference against real Warp, on edge values and on seeded ones."""

import itertools
import re

import numpy as np
import pytest

from tests.support.kernels import kernel_source
from warpmill.checking.marshal import Marshal
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.protocol import Build, Fault, Generate
from warpmill.kernels.generate.policies.catalogue import CATALOGUE
from warpmill.reference.builtins.pure import BUILTINS
from warpmill.reference.case import Case
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.targets import CPU, NATIVE

TYPES = {
    **dict.fromkeys("abc", "float"),
    **dict.fromkeys("de", "wp.float64"),
    **dict.fromkeys("gh", "wp.float16"),
    **dict.fromkeys("mn", "int"),
    **dict.fromkeys("yz", "wp.uint32"),
    **dict.fromkeys("uv", "wp.vec3"),
    **dict.fromkeys("AB", "wp.mat33"),
    **dict.fromkeys("qr", "wp.quat"),
    **dict.fromkeys("XY", "wp.transform"),
    **dict.fromkeys("st", "wp.spatial_vector"),
    "M": "wp.mat44",
    "k": "wp.int8",
    "L": "wp.int64",
}
UNARY = "sin cos tan sinh cosh tanh exp log log2 log10 sqrt cbrt abs floor ceil trunc rint round frac sign step nonzero"
# By the type of their results.
EXPRESSIONS = {
    "float": [
        *(f"wp.{name}(a)" for name in f"{UNARY} degrees radians acos asin atan".split()),
        *(f"a {operator} b" for operator in ("+", "-", "*", "/", "//", "%", "**")),
        *(f"wp.{name}(a, b)" for name in ("atan2", "min", "max", "pow", "mod")),
        *(f"wp.{name}(a, b, c)" for name in ("clamp", "lerp")),
        *(f"wp.{name}(u)" for name in ("length", "length_sq", "norm_l2", "min", "max")),
        *["wp.smoothstep(-1.0, 1.5, a)", "wp.dot(u, v)", "wp.ddot(A, B)", "wp.determinant(A)", "wp.trace(A)"],
        *["wp.spatial_dot(s, t)", "float(m)", "u.z + q.w", "A[1, 2] + A[2][0]", "u[-1]", "a if m > n else b"],
        "wp.where(a > 0.0 and not b >= c or m == 0, a, b)",
        "wp.randf(state) + 2.0 * wp.randf(state, -1.0, 3.0)",
    ],
    "wp.float64": ["d * e + wp.float64(0.1)", "wp.float64(a) / d", "wp.sin(d)"],
    "wp.float16": ["g * h + g", "wp.float16(a)"],
    "int": [
        *(f"m {operator} (n | 1)" for operator in ("+", "-", "*", "/", "//", "%", "&", "|", "^")),
        *[
            "m >> 2",
            "(m & 15) << 3",
            "~m",
            "-m",
            "wp.abs(m)",
            "wp.sign(m)",
            "wp.clamp(m, -2, 3)",
            "int(a)",
            "int(y)",
            "int(m > n)",
        ],
        "wp.randi(state) % 1000 + wp.randi(state, -3, 9)",
    ],
    "wp.uint32": [
        "y * z + y",
        "y - z",
        "y >> wp.uint32(31)",
        "wp.uint32(m)",
        "wp.argmin(u)",
        "wp.argmax(u)",
        "wp.randu(state)",
    ],
    "wp.int8": ["k * k + k", "wp.int8(m * 100)"],
    "wp.int64": ["L * wp.int64(3000000000)", "L // wp.int64(-3)"],
    "bool": ["wp.isfinite(a / b)", "wp.isnan(wp.sqrt(a))", "wp.isinf(a / b)", "wp.isfinite(u / a)", "a < b < c"],
    "wp.vec3": [
        *(f"wp.{name}(u, v)" for name in ("cross", "cw_mul", "cw_div", "min", "max")),
        *[
            "wp.normalize(u)",
            "wp.abs(u)",
            "wp.lerp(u, v, a)",
            "u * a - v / b",
            "a * -u",
            "A * u",
            "u * A",
            "wp.get_diag(A)",
            "A[1]",
        ],
        *[
            "wp.quat_rotate(q, u)",
            "wp.quat_rotate_inv(q, u)",
            "wp.spatial_top(s)",
            "wp.spatial_bottom(s)",
            "wp.vec3(a)",
        ],
        *(f"wp.transform_{name}({by}, u)" for name in ("point", "vector") for by in "XM"),
        "wp.transform_get_translation(X) + X.p",
    ],
    "wp.mat33": [
        *[
            "wp.outer(u, v)",
            "wp.skew(u)",
            "wp.transpose(A)",
            "wp.inverse(A)",
            "wp.diag(u)",
            "A * B",
            "A @ B",
            "wp.quat_to_matrix(q)",
        ],
        *["wp.matrix_from_rows(u, v, u)", "wp.matrix_from_cols(u, v, v)", "wp.identity(n=3, dtype=float) * a"],
    ],
    "wp.quat": [
        *["q * r", "wp.quat_inverse(q)", "wp.normalize(q)", "wp.quat_from_axis_angle(u, a)", "wp.quat_rpy(a, b, c)"],
        *["wp.transform_get_rotation(X)", "wp.quat(u, a)", "wp.quat_identity() * q"],
    ],
    "wp.transform": ["X * Y", "wp.transform_multiply(X, Y)", "wp.transform_inverse(X)", "wp.transform(u, q)"],
    "wp.spatial_vector": ["wp.spatial_cross(s, t)", "wp.spatial_cross_dual(s, t)", "wp.spatial_vector(u, v)"],
}
CASES = [(result, text) for result, texts in EXPRESSIONS.items() for text in texts]
EDGES = {
    "f": (0.0, 1.0, -1.0, 0.5, -0.5, 2.5, -1.5),
    "i": (0, 1, -1, 7, -7, 100, -128),
    "u": (0, 1, 2, 255, 2**31, 2**32 - 1, 9),
}
THREADS = 80


def source_of(result, text):
    names = [name for name in TYPES if re.search(rf"(?<![\w.]){name}\b(?!=)", text)]
    params = "".join(f"{name}_in: wp.array[{TYPES[name]}], " for name in names)
    loads = [f"{name} = {name}_in[i]" for name in names]
    return kernel_source(f"{params}out: wp.array[{result}]", *loads, "state = wp.rand_init(-5, i)", f"out[i] = {text}")


def arguments(module):
    """The first two inputs meet in every pair of edge values."""
    random, args = np.random.RandomState(0), {}
    for position, leaf in enumerate(module.leaves):
        data = (random.uniform(-3, 3, (THREADS, *leaf.type.shape)) * (1 if leaf.type.is_float else 9)).astype(float)
        data = (np.abs(data) if leaf.type.dtype.kind in "ub" else data).astype(leaf.type.dtype)
        if leaf.type.shape:
            data[position] = 0
        elif edges := EDGES.get(leaf.type.dtype.kind):
            data[:49] = [pair[position % 2] for pair in itertools.product(edges, repeat=2)]
        args[leaf.path] = data
    return args


@pytest.fixture(scope="module")
def results(compiler):
    sources = [source_of(*case) for case in CASES]
    modules = [Module(source) for source in sources]
    inputs = [arguments(module) for module in modules]
    marshals = [Marshal(module, Case((THREADS,), args, {}, 0, 0)) for module, args in zip(modules, inputs, strict=True)]
    made = answer_each(compiler, Generate(target=CPU), sources)
    assert [(case, answer) for case, answer in zip(CASES, made, strict=True) if isinstance(answer, Fault)] == []
    outcomes = answer_each(
        compiler, Build(backend=NATIVE), [(g, m.launch(False)) for g, m in zip(made, marshals, strict=True)]
    )
    return {
        case: (marshal.arrays(outcome)["out"], run(module, (THREADS,), {k: v[None] for k, v in args.items()}))
        for case, marshal, outcome, module, args in zip(CASES, marshals, outcomes, modules, inputs, strict=True)
    }


def test_the_reference_agrees_with_warp(results):
    for case, (warp, memory) in results.items():
        ours = memory.buffers["out"].data[0]
        if warp.dtype.kind == "f":
            tolerance = {2: 2e-3, 4: 1e-4, 8: 1e-12}[warp.dtype.itemsize]
            np.testing.assert_allclose(ours, warp, rtol=tolerance, atol=tolerance, err_msg=case[1])
        else:
            np.testing.assert_array_equal(ours, warp, err_msg=case[1])


def test_every_builtin_is_compared():
    compared = {name for _, text in CASES for name in re.findall(r"wp\.(\w+)", text)}
    assert set(BUILTINS) <= compared
    assert {op.text[3:] for op in CATALOGUE if op.form == "call"} <= {*BUILTINS, "mul", "pow"}
