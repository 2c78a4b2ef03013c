"""Constructors: casts, and building vectors, matrices, quaternions, transforms and structs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin, tensor_type
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Group, Numeric, fixed_shape, numeric, rounded, whole_number, zeros
from warpmill.reference.machine.per_lane import join
from warpmill.reference.machine.types import (
    FLOAT,
    Array,
    DType,
    Kind,
    Struct,
    Tensor,
    UnsupportedError,
    is_float,
    working_dtype,
)
from warpmill.reference.machine.values import Record, Static, Value

_IDENTITY_ROTATION = np.array([[0.0, 0.0, 0.0, 1.0]])
# The names of the parameters in each form of a constructor. Of the vectors, only a spatial one has any.
_PARAMS: dict[Kind, list[tuple[str, ...]]] = {
    "scalar": [("a",)],
    "vec": [("w", "v"), ("wx", "wy", "wz", "vx", "vy", "vz")],
    "quat": [("x", "y", "z", "w"), ("ijk", "real"), ("quat",)],
    "transform": [("p", "q")],
}


def cast(lanes: Lanes, dtype: DType, value: Numeric) -> Numeric:
    """Convert a value to another dtype. A literal is first a float32 or an int32, unless it is cast to 64 bits."""
    if value.literal is not None and dtype.itemsize == 8:
        return _literal(lanes, dtype, value.literal)
    type_, data = Tensor(value.type.kind, dtype, value.type.shape), value.data
    if value.literal is not None and is_float(dtype):
        return _literal(lanes, dtype, float(data[0]))
    if value.type.is_float and dtype.kind in "iu":
        limits, whole = np.iinfo(dtype), np.trunc(data)
        fits = (whole >= limits.min) & (whole < limits.max + 1.0)
        lanes.fault("a float too large for its integer type", ~fits)
        if value.literal is None:
            lanes.edge(value.type, data - np.rint(data), np.abs(data))
        data = np.where(fits, whole, 0)
    return rounded(lanes, type_, data, value)


def _literal(lanes: Lanes, dtype: DType, number: float) -> Numeric:
    type_ = Tensor("scalar", dtype)
    if is_float(dtype) or dtype.kind == "b":
        # A constant is rounded in an exact run too: it is part of the function that is differentiated.
        return Numeric(type_, np.array([number], dtype).astype(working_dtype(type_)))
    if isinstance(number, float) and not np.iinfo(dtype).min - 1 < number < np.iinfo(dtype).max + 1:
        lanes.fault("a float too large for its integer type", lanes.everyone)
        number = 0
    return Numeric(type_, np.array([int(number) % 2**64], np.uint64).astype(dtype))


def _component(lanes: Lanes, dtype: DType, value: Numeric) -> Numeric:
    """Convert an argument of a vector's constructor, where every literal goes straight to the vector's dtype."""
    return cast(lanes, dtype, value) if value.literal is None else _literal(lanes, dtype, value.literal)


def _positional(type_: Tensor, args: Sequence[Value], keywords: Mapping[str, Value]) -> list[Numeric]:
    """Put a constructor's arguments in order. `length` and `shape` are ignored, since they only repeat the type."""
    if not keywords:
        return list(map(numeric, args))
    named = {name: value for name, value in keywords.items() if name not in ("dtype", "length", "shape")}
    for params in _PARAMS.get(type_.kind, ()) if named else [()]:
        rest = params[len(args) :][: len(named)]
        if named.keys() == set(rest):
            return [numeric(value) for value in (*args, *(named[name] for name in rest))]
    raise UnsupportedError(f"the keyword {next(iter(named))} in a constructor")


def construct(lanes: Lanes, type_: Tensor | Struct, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    if isinstance(type_, Struct):
        given = dict(zip((name for name, _ in type_.fields), args, strict=False))
        unset = {name: zeros(part) for name, part in type_.fields if not isinstance(part, Array)}
        return Record(type_, {**unset, **given, **keywords})
    values = _positional(type_, args, keywords)
    if isinstance(dtype := keywords.get("dtype"), Static) and tensor_type(dtype, FLOAT).dtype != type_.dtype:
        raise UnsupportedError("a dtype that differs from its constructor's")
    if not values:
        return zeros(type_)
    if not type_.shape and len(values) == 1 and not values[0].type.shape:
        return cast(lanes, type_.dtype, values[0])
    parts = [_component(lanes, type_.dtype, value) for value in values]
    kinds, size = [part.type.kind for part in parts], math.prod(type_.shape)
    if type_.kind == "transform" and kinds == ["vec"]:
        return Numeric(type_, join([parts[0].data, _IDENTITY_ROTATION]))
    if type_.kind == "mat" and "vec" in kinds:
        raise UnsupportedError("a matrix built from vectors by its constructor")
    flat = join([part.data.reshape(len(part.data), -1) for part in parts])
    if flat.shape[1] == 1:
        flat = flat.repeat(size, axis=1)
    if flat.shape[1] != size:
        raise UnsupportedError(f"a {type_.kind} of {size} built from {flat.shape[1]} numbers")
    return Numeric(type_, flat.reshape(len(flat), *type_.shape))


@builtin("identity")
def _identity(call: Call, n: Numeric, dtype: Static | None = None) -> Numeric:
    size, scalar = whole_number(n), tensor_type(dtype, FLOAT)
    return Numeric(Tensor("mat", scalar.dtype, (size, size)), np.eye(size, dtype=working_dtype(scalar))[None])


@builtin("quat_identity", "transform_identity")
def _no_rotation(call: Call, dtype: Static | None = None) -> Numeric:
    scalar = tensor_type(dtype, FLOAT).dtype
    type_ = Tensor("quat", scalar, (4,)) if call.name == "quat_identity" else Tensor("transform", scalar, (7,))
    return Numeric(type_, np.eye(type_.shape[0])[-1:])


def _scalar_type(dtype: Static | None, values: Sequence[Numeric]) -> DType:
    return tensor_type(dtype, values[0].type if values else FLOAT).dtype


@builtin("vector")
def _vector(call: Call, *args: Numeric, length: Numeric | None = None, dtype: Static | None = None) -> Value:
    shape = fixed_shape(length) if length else (sum(math.prod(arg.type.shape) for arg in args),)
    return construct(call.lanes, Tensor("vec", _scalar_type(dtype, args), shape), args, {})


@builtin("matrix")
def _matrix(call: Call, *args: Numeric, shape: Group | None = None, dtype: Static | None = None) -> Value:
    if shape is None and [arg.type.kind for arg in args] != ["mat"]:
        raise UnsupportedError("a matrix of no given shape")
    sizes = args[0].type.shape if shape is None else fixed_shape(shape)
    return construct(call.lanes, Tensor("mat", _scalar_type(dtype, args), sizes), args, {})


@builtin("quaternion", "transformation")
def _rotation(call: Call, *args: Numeric, dtype: Static | None = None, **parts: Numeric) -> Value:
    scalar = _scalar_type(dtype, [*args, *parts.values()])
    type_ = Tensor("quat", scalar, (4,)) if call.name == "quaternion" else Tensor("transform", scalar, (7,))
    return construct(call.lanes, type_, args, parts)


@builtin("cast")
def _reinterpret(call: Call, a: Numeric, dtype: Static) -> Numeric:
    lanes, wanted = call.lanes, tensor_type(dtype, FLOAT)
    if a.type.shape or wanted.shape or wanted.dtype.itemsize != a.type.dtype.itemsize or wanted.dtype.kind == "b":
        raise UnsupportedError(f"wp.cast from {a.kind} of {a.type.dtype} to a {wanted.kind} of {wanted.dtype}")
    if a.type.is_float:
        # Noisy runs show whether a narrower float's last bits are reliable. They cannot do that for a float64.
        if a.type.dtype.itemsize == 8:
            raise UnsupportedError("the bits of a float64")
        lanes.without_gradient = "wp.cast of a float"
    return rounded(lanes, wanted, a.data.astype(a.type.dtype).view(wanted.dtype))
