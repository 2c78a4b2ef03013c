"""Converts a test case to the arguments of a standalone kernel, which takes plain pointers and lengths by name."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from warpmill.checking.marshal import Marshal, field_offset, struct_layout
from warpmill.compiler.launch import Launch, Param
from warpmill.compiler.standalone import Function, Parameter, Requirement
from warpmill.records.targets import Target
from warpmill.reference.case import Case
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import Array, Struct, Tensor, Type, UnsupportedError
from warpmill.standalone.signature import Binding, Role, Signature, SignatureError, bind

_LENGTH = Requirement("length", "i", 4, 4, "an integer")
_INTEGER, _ADDRESS = struct.Struct("q"), struct.Struct("Q")


class Bound(NamedTuple):
    """A kernel, and what a launch passes for each of its parameters."""

    function: Function
    bindings: tuple[Binding, ...]


@lru_cache(maxsize=1024)
def plain_layout(type_: Type) -> np.dtype[Any]:
    """Lay out a value as C does. In a struct, an array is a pointer and then all of its lengths."""
    if isinstance(type_, Tensor):
        return np.dtype((type_.dtype, type_.shape))
    if isinstance(type_, Array):
        return np.dtype("u8")
    fields: list[tuple[str, np.dtype[Any]]] = []
    for name, field in type_.fields:
        fields.append((name, plain_layout(field)))
        if isinstance(field, Array):
            fields.append((f"{name} shape", np.dtype(("i4", (field.rank,)))))
    return struct_layout(fields)


@lru_cache(maxsize=1024)
def _requirement(type_: Type) -> Requirement:
    cell = type_.cell if isinstance(type_, Array) else type_
    size = plain_layout(cell).itemsize
    if isinstance(cell, Struct):
        value = Requirement("value", "s", size, size, f"the struct {cell.name}, of {size} bytes")
    else:
        # C has no 16-bit float, so one is a struct or its bits.
        kind = "f" if cell.is_float and cell.dtype.itemsize > 2 else "i"
        words = f"a struct of {math.prod(cell.shape)} {cell.dtype.name}" if cell.shape else cell.dtype.name
        value = Requirement("value", kind, cell.dtype.itemsize, size, words)
    return value if cell is type_ else value._replace(form="pointer", description=f"a pointer to {value.description}")


def bound(signature: Signature, module: Module, case: Case, target: Target, backward: bool) -> Bound:
    """Bind a signature's parameters for launches like this case's. Raise SignatureError if that cannot be done."""
    if signature.is_global != target.for_gpu:
        raise SignatureError(f"`{signature.name}` must {'not ' * signature.is_global}be `__global__`")
    bindings = tuple(bind(each.name, module.params, len(case.dim), backward) for each in signature.parameters)
    needs = (
        _LENGTH if each.role in (Role.LENGTH, Role.DIM) else _requirement(module.params[each.argument])
        for each in bindings
    )
    function = Function(
        name=signature.name,
        parameters=tuple(Parameter(*each, need) for each, need in zip(signature.parameters, needs, strict=True)),
        block_dim=signature.launch_bounds,
        per_block=bool(case.block_dim and signature.launch_bounds),
    )
    return Bound(function, bindings)


class PlainMarshal(Marshal):
    """Lays out a test case with contiguous cells, whatever its strides. Raises UnsupportedError if it cannot."""

    def __init__(self, module: Module, case: Case) -> None:
        if module.inner_arrays or case.geometry:
            raise UnsupportedError("plain pointers cannot pass geometry, or arrays inside an array's cells")
        super().__init__(module, replace(case, strides={}) if case.strides else case)
        for path, alias in case.aliases.items():
            wanted = (math.prod(alias.shape[axis + 1 :]) for axis in range(len(alias.shape)))
            axes = zip(alias.shape, alias.strides, wanted, strict=True)
            if 0 not in alias.shape and any(length > 1 and stride != step for length, stride, step in axes):
                raise UnsupportedError(
                    f"`{path}` is a strided view of shared memory, which a plain pointer cannot pass"
                )

    def _shape(self, path: str) -> tuple[int, ...]:
        alias = self._case.aliases.get(path)
        return alias.shape if alias else self._arrays[path].shape

    def _value(self, path: str, type_: Type, is_gradient: bool) -> Param:
        """Lay out an argument or one of its fields. In a gradient, all but the arrays are zero."""
        if isinstance(type_, Array):
            placement, buffer = self._view(path)
            if 0 in placement.shape:
                return Param(_ADDRESS.pack(0), ())
            return Param(_ADDRESS.pack(placement.start), ((0, buffer + len(self._arrays) * is_gradient),))
        layout = plain_layout(type_)
        if isinstance(type_, Tensor):
            return Param(bytes(layout.itemsize) if is_gradient else self._case.args[path].tobytes(), ())
        data, pointers = bytearray(layout.itemsize), list[tuple[int, int]]()
        for name, field in type_.fields:
            own, start = self._value(f"{path}.{name}", field, is_gradient), field_offset(layout, name)
            # An array's lengths come right after its pointer.
            lengths = np.array(self._shape(f"{path}.{name}"), np.int32).tobytes() if isinstance(field, Array) else b""
            data[start : start + len(own.data + lengths)] = own.data + lengths
            pointers += [(start + offset, buffer) for offset, buffer in own.pointers]
        return Param(bytes(data), tuple(pointers))

    def _argument(self, binding: Binding) -> Param:
        role, name, axis = binding
        if role in (Role.LENGTH, Role.DIM):
            return Param(_INTEGER.pack((self._shape(name) if name else self._case.dim)[axis]), ())
        value = self._value(name, self._module.params[name], is_gradient=role is Role.GRADIENT)
        # In C++ even a struct without fields has a byte.
        return value if value.data else Param(bytes(1), ())

    def arguments(self, bindings: Sequence[Binding]) -> tuple[Param, ...]:
        return tuple(map(self._argument, bindings))

    def plain_launch(self, forward: Sequence[Binding], backward: Sequence[Binding] | None) -> Launch:
        """Build the launch of a forward kernel, and then of a backward one if the case has gradients to compare."""
        case = self._case
        return Launch(
            params=self.arguments(forward),
            adjoints=self.arguments(backward) if backward is not None and case.expected_grads else None,
            repeats_params=False,
            buffers=self._buffers(),
            reset=(),
            threads=math.prod(case.dim),
            in_order=case.in_order,
        )
