"""Warp's pure builtins. A new one is one entry: the kind of its result, and a function of per-lane arrays."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from warpmill.reference.builtins import algebra as g
from warpmill.reference.builtins.operators import near_tie
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import BOOL, UINT, Data, Kind, Tensor
from warpmill.reference.machine.values import join, spread, stack


def _round_half_away(x: Data) -> Data:
    return np.asarray(np.copysign(np.floor(np.abs(x) + 0.5), x))


def _smoothstep(low: Data, high: Data, x: Data) -> Data:
    t = np.clip((x - low) / (high - low), 0.0, 1.0)
    return np.asarray(t * t * (3 - 2 * t))


def _every(test: Callable[[Data], Data], wanted: bool) -> Callable[[Data], Data]:
    return lambda x: (test(x) == wanted).reshape(len(x), -1).all(axis=1) == wanted


# `same` is the first argument's kind. Every result has the first argument's scalar type, but for `bool` and `index`.
Result = Kind | Literal["same", "bool", "index"]
_BY_NUMPY = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "log2", "log10", "sqrt", "cbrt", "abs")
_ROUNDING = ("floor", "ceil", "trunc", "rint")

BUILTINS: dict[str, tuple[Result, Callable[..., Data]]] = {
    **{name: ("same", getattr(np, name)) for name in (*_BY_NUMPY, *_ROUNDING, "degrees", "radians")},
    "acos": ("same", lambda x: np.arccos(np.clip(x, -1, 1))),
    "asin": ("same", lambda x: np.arcsin(np.clip(x, -1, 1))),
    "atan": ("same", np.arctan),
    "atan2": ("same", np.arctan2),
    "round": ("same", _round_half_away),
    "frac": ("same", lambda x: x - np.trunc(x)),
    "sign": ("same", lambda x: np.where(x < 0, -1, 1)),
    "step": ("same", lambda x: np.where(x < 0, 1, 0)),
    "nonzero": ("same", lambda x: np.where(x != 0, 1, 0)),
    "min": ("same", np.minimum),
    "max": ("same", np.maximum),
    "clamp": ("same", lambda x, low, high: np.minimum(np.maximum(x, low), high)),
    "lerp": ("same", lambda a, b, t: a * (1 - spread(t, a)) + b * spread(t, a)),
    "smoothstep": ("same", _smoothstep),
    "isfinite": ("bool", _every(np.isfinite, True)),
    "isnan": ("bool", _every(np.isnan, False)),
    "isinf": ("bool", _every(np.isinf, False)),
    "dot": ("scalar", g.dot),
    "ddot": ("scalar", g.dot),
    "length": ("scalar", g.length),
    "length_sq": ("scalar", lambda a: g.dot(a, a)),
    "norm_l2": ("scalar", g.length),
    "normalize": ("same", g.normalize),
    "cross": ("vec", g.cross),
    "cw_mul": ("same", np.multiply),
    "cw_div": ("same", np.divide),
    "argmin": ("index", lambda v: v.argmin(axis=1)),
    "argmax": ("index", lambda v: v.argmax(axis=1)),
    "outer": ("mat", lambda a, b: a[:, :, None] * b[:, None, :]),
    "skew": ("mat", g.skew),
    "transpose": ("mat", lambda m: m.swapaxes(1, 2)),
    "inverse": ("mat", g.inverse),
    "determinant": ("scalar", np.linalg.det),
    "trace": ("scalar", lambda m: np.trace(m, axis1=1, axis2=2)),
    "diag": ("mat", lambda v: v[:, :, None] * np.eye(v.shape[1], dtype=v.dtype)),
    "get_diag": ("vec", lambda m: np.diagonal(m, axis1=1, axis2=2)),
    "matrix_from_rows": ("mat", stack),
    "matrix_from_cols": ("mat", lambda *columns: stack(*columns).swapaxes(1, 2)),
    "quat_inverse": ("quat", g.quat_inverse),
    "quat_rotate": ("vec", g.quat_rotate),
    "quat_rotate_inv": ("vec", lambda q, v: g.quat_rotate(g.quat_inverse(q), v)),
    "quat_from_axis_angle": ("quat", g.quat_from_axis_angle),
    "quat_rpy": ("quat", g.quat_rpy),
    "quat_to_matrix": ("mat", g.quat_to_matrix),
    "transform_get_translation": ("vec", lambda t: t[:, :3]),
    "transform_get_rotation": ("quat", lambda t: t[:, 3:]),
    "transform_point": ("vec", g.transform_point),
    "transform_vector": ("vec", lambda t, v: g.quat_rotate(t[:, 3:], v)),
    "transform_multiply": ("transform", g.transform_multiply),
    "transform_inverse": ("transform", g.transform_inverse),
    "spatial_top": ("vec", lambda s: s[:, :3]),
    "spatial_bottom": ("vec", lambda s: s[:, 3:]),
    "spatial_dot": ("scalar", g.dot),
    "spatial_cross": ("vec", g.spatial_cross),
    "spatial_cross_dual": ("vec", g.spatial_cross_dual),
}

# Overloads that mean something else, by name and the first argument's kind and the number of arguments.
_OVERLOADS: dict[tuple[str, Kind, int], tuple[Result, Callable[..., Data]]] = {
    ("min", "vec", 1): ("scalar", lambda v: v.min(axis=1)),
    ("max", "vec", 1): ("scalar", lambda v: v.max(axis=1)),
    ("normalize", "quat", 1): ("quat", lambda q: np.where(g.length(q)[:, None] > 0, g.normalize(q), [0, 0, 0, 1])),
    ("transform_point", "mat", 2): ("vec", lambda m, p: (m[:, :3] * join([p, np.ones((1, 1))])[:, None]).sum(axis=2)),
    ("transform_vector", "mat", 2): ("vec", lambda m, v: (m[:, :3, :3] * v[:, None]).sum(axis=2)),
}

# The distance to where a function jumps, bends or has no derivative.
_EDGES: dict[str, Callable[..., Data]] = {
    **dict.fromkeys(("floor", "ceil", "trunc", "frac"), lambda x: (x - np.rint(x)) / np.maximum(1, np.abs(x))),
    **dict.fromkeys(("round", "rint"), lambda x: (x - np.floor(x) - 0.5) / np.maximum(1, np.abs(x))),
    **dict.fromkeys(("abs", "sign", "step", "nonzero"), lambda x: 10 * x),
    **dict.fromkeys(("length", "normalize", "norm_l2"), lambda v: g.length(v) / 10),
    **dict.fromkeys(("acos", "asin"), lambda x: (np.abs(x) - 1) / 10),
    "inverse": lambda m: np.linalg.det(m) / 100,
    "atan2": lambda y, x: np.hypot(np.maximum(x, 0), y),
}


@builtin(*BUILTINS)
def _pure(call: Call, *args: Numeric) -> Numeric:
    lanes, name, place = call.lanes, call.name, call.site
    kind, function = _OVERLOADS.get((name, args[0].type.kind, len(args))) or BUILTINS[name]
    first, operands = args[0].type, [arg.data for arg in args]
    data = function(*operands)
    if not lanes.exact:
        if name in _EDGES and first.is_float:
            lanes.edge(first, _EDGES[name](*operands))
        if name in ("min", "max", "clamp") and len(args) > 1:
            for position, arg in enumerate(args):
                lanes.reach((place, position), (data == arg.data).reshape(len(data), -1).any(axis=1))
                if position:
                    near_tie(lanes, args[0], arg, (place, position))
    if kind in ("bool", "index"):
        return lanes.result(BOOL if kind == "bool" else UINT, data)
    return lanes.result(Tensor(first.kind if kind == "same" else kind, first.dtype, data.shape[1:]), data, *args)
