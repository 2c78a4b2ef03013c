"""Each builtin and operator of the reference against real Warp, on edge values and on seeded ones."""

import random
import re

import numpy as np
import pytest

from tests.reference.differential import (
    LACKING,
    Probe,
    claimed_builtins,
    compare,
    expected,
    warp_overloads,
    with_constant,
)
from tests.support.warps import before
from warpmill.generate.policies.operations import OPERATIONS
from warpmill.reference.machine.types import NAMED_TYPES

VARIABLES = {
    **dict.fromkeys("abc", "float"),
    **dict.fromkeys("de", "float64"),
    **dict.fromkeys("gh", "float16"),
    **dict.fromkeys("mn", "int"),
    **dict.fromkeys("yz", "uint32"),
    **dict.fromkeys("uv", "vec3"),
    **dict.fromkeys("UV", "vec3d"),
    **dict.fromkeys("AB", "mat33"),
    **dict.fromkeys("qr", "quat"),
    **dict.fromkeys("XY", "transform"),
    "Q": "quatd",
    "k": "int8",
    "L": "int64",
}
# What Warp's table does not spell out: Python's syntax, literals, types as arguments, and any number of arguments.
EXPRESSIONS = {
    "float": [
        *(f"a {operator} b" for operator in ("+", "-", "*", "/", "//", "%", "**")),
        *["float(m)", "float(d)", "float(g)", "float(L)", "wp.float32(a > b)", "wp.float32(a=m)", "float(16777217)"],
        *["u.z + q.w", "A[1, 2] + A[2][0]", "u[-1]", "a if m > n else b", "wp.cast(y, wp.float32)"],
        *["wp.where(a > 0.0 and not b >= c or m == 0, a, b)", "wp.copysign(a, -0.0)", "wp.norm_huber(u)"],
    ],
    "float64": ["d * e + wp.float64(0.1)", "wp.float64(a)", "wp.float64(-3000000001)", "wp.float64(wp.float32(0.1))"],
    "float16": ["g * h + g", "wp.float16(a)", "wp.float16(d)", "wp.float16(m)", "wp.float16(0.1)"],
    "int": [
        *(f"m {operator} n" for operator in ("+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>")),
        *["~m", "-m", "int(a)", "int(g)", "int(y)", "int(L)", "int(m > n)", "int(16777217.0)", "int(0.999999999)"],
        "wp.cast(a, wp.int32)",
    ],
    "uint32": ["y * z + y", "y - z", "wp.uint32(m)", "wp.uint32(a)", "wp.uint32(4000000000)", "wp.cast(m, wp.uint32)"],
    "int8": ["k * k + k", "wp.int8(m * 100)", "wp.int8(a)"],
    "int64": [
        *["L * wp.int64(3000000000)", "L // wp.int64(-3)", "wp.int64(y)", "wp.int64(d)"],
        *["wp.int64(3000000001.0)", "wp.int64(-16777217.9)"],
    ],
    "uint64": ["wp.uint64(m)", "wp.uint64(-1)", "wp.uint64(10000000001.0)", "wp.uint64(18446744073709551615)"],
    "bool": [
        *["a < b < c", "wp.bool(m)", "wp.bool(a)", "wp.unot(m)", "wp.unot(a > b)", "u == v"],
        *(f"wp.{name}({given})" for name in ("isnan", "isinf", "isfinite") for given in ("wp.nan", "wp.vec2(wp.nan)")),
    ],
    "vec3": [
        *["u * a - v / b", "a * -u", "A * u", "u * A", "A[1]", "X.p", "wp.vec3()", "wp.vec3(a)", "wp.vec3(U)"],
        *["wp.vec3(a, 1, 3000000000)", "wp.vector(a, b, c)", "wp.vector(a, length=3)", "wp.vector(U, dtype=float)"],
        *["wp.curlnoise(y, u)", "wp.curlnoise(y, u, gain=a)", "wp.curlnoise(y, u, wp.uint32(3))"],
    ],
    "vec3d": ["wp.vec3d(u)", "wp.vec3d(0.1, d, 2)", "wp.vector(U)", "wp.vector(length=3, dtype=wp.float64)"],
    "vec3h": ["wp.vec3h(u)", "wp.vec3h(0.1)"],
    "vec3i": ["wp.vec3i(u)", "wp.vec3i(m, 2, -3)", "wp.vec3i(16777217.0)"],
    "mat33": [
        *["A * B", "A @ B", "wp.mat33(a)", "wp.matrix(A)", "wp.matrix(a, shape=(3, 3))"],
        *["wp.matrix_from_rows(u, v, u)", "wp.matrix_from_cols(u, v, v)", "wp.identity(n=3, dtype=float) * a"],
    ],
    "mat33d": ["wp.mat33d(A)", "wp.matrix(A, dtype=wp.float64)", "wp.matrix(shape=(3, 3), dtype=wp.float64)"],
    "mat22": ["wp.mat22(a, b, 1.0, c)", "wp.matrix(a, b, c, a, shape=(2, 2))"],
    "quat": ["q * r", "wp.quat()", "wp.quat(u, a)", "wp.quat(Q)", "wp.quat(w=a, x=b, y=c, z=1.0)", "wp.quaternion()"],
    "quatd": ["wp.quatd(q)", "wp.quaternion(q, dtype=wp.float64)", "wp.quaternion(0.1, d, e, 1.0, dtype=wp.float64)"],
    "transform": [
        *["X * Y", "wp.transform()", "wp.transform(a)", "wp.transform(u)", "wp.transform(u, q)", "wp.transform(X)"],
        *["wp.transform(q=q, p=u)", "wp.transform(u, q=q)", "wp.transform(p=u)", "wp.transformation()"],
        "wp.transform(a, b, c, 0.0, 0.0, 1.0, a)",
    ],
    "transformd": ["wp.transformation(U, Q, dtype=wp.float64)", "wp.transform_identity(dtype=wp.float64)"],
    "spatial_vector": [
        *["wp.spatial_vector()", "wp.spatial_vector(u, v)", "wp.spatial_vector(v=u, w=v)"],
        *["wp.spatial_vector(u, v, dtype=wp.float32)", "wp.spatial_vector(a, b, c, 1.0, a, b)"],
    ],
    "spatial_vectord": ["wp.spatial_vectord(d)", "wp.spatial_vectord(d, e, 0.1, 1.0, d, e)"],
}  # fmt: skip
# The only overloads that the reference turns down.
DECLINED = "a matrix decomposition in float16"


def written_probe(result, text):
    pattern = rf"(?<![\w.])[{''.join(VARIABLES)}]\b(?!=)"
    names = list(dict.fromkeys(re.findall(pattern, text)))
    call = re.sub(pattern, lambda match: f"{{{names.index(match[0])}}}", text)
    return Probe(
        f"{{{len(names)}}} = {call}", tuple(NAMED_TYPES[VARIABLES[name]] for name in names), (NAMED_TYPES[result],)
    )


def table_probes():
    """Each overload in its commonest type, with keywords, and in a seeded other type or shape."""
    chooser = random.Random(0)
    for overloads in warp_overloads(claimed_builtins()).values():
        for instances in overloads:
            yield instances[0][-1]
            if instances[1:]:
                yield chooser.choice(instances[1:])[0]


@pytest.fixture(scope="module")
def comparisons(compiler):
    written = [written_probe(result, text) for result, texts in EXPRESSIONS.items() for text in texts]
    return compare(compiler, list(dict.fromkeys([*written, *table_probes()])))


def floors_integers(probe):
    """Whether it is a floor division of signed integers, which Warp 1.17 gets wrong."""
    return bool(re.search(r"//|wp\.floordiv", probe.text)) and probe.inputs[0].dtype.kind == "i"


def test_the_reference_agrees_with_warp(comparisons):
    compared = [each for each in comparisons if not (before("1.18") and floors_integers(each.probe))]
    assert [f"{comparison.probe}: {comparison.difference}" for comparison in compared if comparison.difference] == []


def test_every_overload_is_compared_on_many_values(comparisons):
    seldom = [comparison for comparison in comparisons if comparison.compared < 10 and comparison.declined != DECLINED]
    assert [f"{comparison.probe}: {comparison.declined or comparison.compared}" for comparison in seldom] == []


def test_a_constant_argument_gives_what_a_variable_one_does(comparisons):
    chooser, probes = random.Random(0), {}
    for comparison in comparisons:
        if comparison.compared and len(comparison.probe.inputs) > 1 and "wp." in comparison.probe.text:
            probes.setdefault(re.search(r"wp\.\w+", comparison.probe.text)[0], comparison.probe)
    with np.errstate(all="ignore"):
        for probe in probes.values():
            fit, results = expected(probe, seed=0)
            thread = np.flatnonzero(fit)[-1]
            _, others = expected(with_constant(probe, chooser.randrange(len(probe.inputs)), thread), seed=0)
            for n, (data, _) in results.items():
                np.testing.assert_allclose(others[n][0][thread], data[thread], rtol=1e-6, err_msg=str(probe))


def test_every_builtin_is_compared(comparisons):
    compared = {
        name
        for comparison in comparisons
        if comparison.compared
        for name in re.findall(r"wp\.(\w+)", comparison.probe.text)
    }
    assert set(claimed_builtins()) - compared == set()
    assert {name for name, operation in OPERATIONS.items() if not operation.syntax} - LACKING <= compared
