"""Calling a type: casts, and building vectors, matrices, quaternions, transforms and structs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin, tensor_type
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Group, Numeric, fixed_shape, numeric, whole_number, zeros
from warpmill.reference.machine.types import (
    FLOAT,
    Array,
    DType,
    Struct,
    Tensor,
    UnsupportedError,
    working_dtype,
)
from warpmill.reference.machine.values import Record, Static, Value, join

_IDENTITY_ROTATION = np.array([[0.0, 0.0, 0.0, 1.0]])


def cast(lanes: Lanes, dtype: DType, value: Numeric) -> Numeric:
    type_, data = value.type._replace(dtype=dtype), value.data
    if value.literal is not None and dtype.kind == "f":
        # A constant is rounded in an exact run too: it is part of the function that is differentiated.
        return Numeric(type_, np.array([value.literal], dtype).astype(np.float64))
    if value.literal is not None and dtype.itemsize == 8 and not value.type.is_float:
        return Numeric(type_, np.array([int(value.literal) % 2**64], np.uint64).astype(dtype))
    if value.type.is_float and dtype.kind in "iu":
        limits, whole = np.iinfo(dtype), np.trunc(data)
        fits = (whole >= limits.min) & (whole <= limits.max)
        lanes.fault("a float too large for its integer type", ~fits)
        if value.literal is None:
            lanes.edge(value.type, data - np.rint(data), np.abs(data))
        data = np.where(fits, whole, 0)
    return lanes.result(type_, data, value)


def construct(lanes: Lanes, type_: Tensor | Struct, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    if isinstance(type_, Struct):
        given = dict(zip((name for name, _ in type_.fields), args, strict=False))
        return Record(
            type_,
            {**{name: zeros(part) for name, part in type_.fields if not isinstance(part, Array)}, **given, **keywords},
        )
    if type_.kind == "transform" and set(keywords) <= {"p", "q"}:
        args = [*args, *(keywords[key] for key in "pq" if key in keywords)]
    elif keywords:
        raise UnsupportedError(f"the keyword {next(iter(keywords))} in a constructor")
    parts = [cast(lanes, type_.dtype, numeric(arg)) for arg in args]
    size = math.prod(type_.shape)
    if type_.kind == "transform" and [part.type.kind for part in parts] in ([], ["vec"]):
        return Numeric(type_, join([parts[0].data if parts else np.zeros((1, 3)), _IDENTITY_ROTATION]))
    if not parts:
        return zeros(type_)
    if type_.kind == "mat" and any(part.type.kind == "vec" for part in parts):
        raise UnsupportedError("a matrix built from vectors by its constructor")
    flat = join([part.data.reshape(len(part.data), -1) for part in parts])
    if flat.shape[1] == 1:
        flat = np.repeat(flat, size, axis=1)
    if flat.shape[1] != size:
        raise UnsupportedError(f"a {type_.kind} of {size} built from {flat.shape[1]} numbers")
    return Numeric(type_, flat.reshape(len(flat), *type_.shape).astype(working_dtype(type_), copy=False))


@builtin("identity")
def _identity(call: Call, n: Numeric, dtype: Static | None = None) -> Numeric:
    size, scalar = whole_number(n), tensor_type(dtype, FLOAT)
    return Numeric(Tensor("mat", scalar.dtype, (size, size)), np.eye(size, dtype=working_dtype(scalar))[None])


@builtin("quat_identity", "transform_identity")
def _no_rotation(call: Call, dtype: Static | None = None) -> Numeric:
    scalar = tensor_type(dtype, FLOAT).dtype
    type_ = Tensor("quat", scalar, (4,)) if call.name == "quat_identity" else Tensor("transform", scalar, (7,))
    return Numeric(type_, np.eye(type_.shape[0])[-1:])


@builtin("vector")
def _vector(call: Call, *args: Numeric, length: Numeric | None = None, dtype: Static | None = None) -> Value:
    scalar = tensor_type(dtype, args[0].type if args else FLOAT).dtype
    return construct(call.lanes, Tensor("vec", scalar, fixed_shape(length) if length else (len(args),)), args, {})


@builtin("matrix")
def _matrix(call: Call, *args: Numeric, shape: Group, dtype: Static | None = None) -> Value:
    scalar = tensor_type(dtype, args[0].type if args else FLOAT).dtype
    return construct(call.lanes, Tensor("mat", scalar, fixed_shape(shape)), args, {})
