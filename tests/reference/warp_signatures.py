"""Warp's table of builtins, with each generic overload instantiated. Run as a program, so that tests need no Warp.

It reads the names of builtins as JSON, and writes for each a list with the instances of each of its overloads.
"""

import itertools
import json
import sys
from typing import Any

import warp as wp
from warp._src import context, types  # noqa: TID251

FLOATS = (wp.float32, wp.float64, wp.float16)
INTS = (wp.int32, wp.uint32, wp.int64, wp.uint64, wp.int16, wp.uint16, wp.int8, wp.uint8)
KINDS = {"vec_t": "vec", "mat_t": "mat", "quat_t": "quat", "transform_t": "transform"}
ADMITTED = {types.Float: FLOATS, types.Int: INTS, types.Scalar: FLOATS + INTS}
# The rows and columns of a matrix. A vector has as many components as there are rows.
SIZES = ((3, 3), (2, 2), (4, 4), (5, 5), (2, 3))


def described(type_):
    """Raises KeyError for what is no number, vector or matrix."""
    type_ = types.type_to_warp(type_)
    scalar = getattr(type_, "_wp_scalar_type_", type_)
    if scalar not in (*FLOATS, *INTS, wp.bool):
        raise KeyError(type_)
    if scalar is type_:
        return "scalar", scalar.__name__, ()
    return KINDS[type_._wp_generic_type_str_], scalar.__name__, tuple(type_._shape_)


def concrete(type_, dtype, sizes):
    if type_ is Any:
        return types.vector(sizes[0], wp.float32)
    scalar = getattr(type_, "_wp_scalar_type_", type_)
    if scalar not in ADMITTED:
        return types.type_to_warp(type_)
    if dtype not in ADMITTED[scalar]:
        raise KeyError(dtype)
    if scalar is type_:
        return dtype
    shape = tuple(fixed or free for fixed, free in zip(type_._shape_, sizes, strict=False))
    return {
        "vec": lambda: types.vector(shape[0], dtype),
        "mat": lambda: types.matrix(shape, dtype),
        "quat": lambda: types.quaternion(dtype),
        "transform": lambda: types.transformation(dtype),
    }[KINDS[type_._wp_generic_type_str_]]()


def result_types(function, overload, params):
    if not overload.is_builtin():
        chosen = function.get_overload(list(params.values()), {})
        chosen.build(None)
        return [variable.type for variable in chosen.adj.return_var]
    result = overload.value_func(params, dict.fromkeys(params))
    return [] if result is None else result if isinstance(result, list | tuple) else [result]


def instances(function, overload):
    if overload.variadic:
        return []
    found = {}
    # A type is no value to draw, so the overload is called without its `dtype`.
    declared = {name: type_ for name, type_ in overload.input_types.items() if name != "dtype"}
    for dtype, sizes in itertools.product(FLOATS + INTS, SIZES):
        try:
            params = {name: concrete(type_, dtype, sizes) for name, type_ in declared.items()}
            key = tuple((name, described(type_)) for name, type_ in params.items())
            if key not in found:
                found[key] = [described(type_) for type_ in result_types(function, overload, params)]
        except (KeyError, RuntimeError, TypeError, ValueError):
            # Warp refuses these types, or the overload takes arrays or tiles.
            continue
    # Warp cannot match keywords to a generic function that is written in Python.
    keywords = overload.is_builtin() or Any not in declared.values()
    return [{"params": params, "results": results, "keywords": keywords} for params, results in found.items()]


def overloads(function):
    if function.is_builtin():
        # Warp lists some instances of a generic overload beside it.
        return [overload for overload in function.overloads if overload.generic] or function.overloads
    return [*function.user_overloads.values(), *function.user_templates.values()]


if __name__ == "__main__":
    functions = {name: context.builtin_functions.get(name) or getattr(wp, name) for name in json.load(sys.stdin)}
    json.dump(
        {name: [instances(f, overload) for overload in overloads(f)] for name, f in functions.items()}, sys.stdout
    )
