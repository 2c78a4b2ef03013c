"""Converts a test case to the bytes that a compiled kernel takes, and a launch's results back to arrays."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from warpmill.compiler.launch import Launch, LaunchResult, Param
from warpmill.records.warp_releases import texture_option_words
from warpmill.reference.case import Arrays, Case
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import TEXTURE_RANKS, Array, Data, Indexed, Struct, Tensor, Type, leaves

# Warp's array_t.
_ARRAY = np.dtype(
    [("data", "u8"), ("grad", "u8"), ("shape", "i4", 4), ("strides", "i4", 4), ("ndim", "u2"), ("flags", "u2")],
    align=True,
)
_INDEXED_ARRAY = np.dtype([("data", _ARRAY), ("indices", "u8", 4), ("shape", "i4", 4)], align=True)


def struct_layout(fields: list[tuple[str, np.dtype[Any]]]) -> np.dtype[Any]:
    """Lay out fields as C++ does, where a struct without any still takes a byte."""
    return np.dtype(fields, align=True) if fields else np.dtype({"names": [], "formats": [], "itemsize": 1})


@lru_cache(maxsize=1024)
def _layout(type_: Type) -> np.dtype[Any]:
    if isinstance(type_, Tensor) and type_.kind in TEXTURE_RANKS:
        # The launch fills in the sizes and the options when it replaces the handle.
        sizes, options = (TEXTURE_RANKS[type_.kind],), (texture_option_words(),)
        return np.dtype([("handle", "u8"), ("sizes", "i4", sizes), ("options", "u4", options)], align=True)
    if isinstance(type_, Tensor):
        return np.dtype((type_.dtype, type_.shape))
    if isinstance(type_, Indexed):
        return _INDEXED_ARRAY
    if isinstance(type_, Struct):
        return struct_layout([(name, _layout(field)) for name, field in type_.fields])
    return _ARRAY


def cell_size(type_: Array) -> int:
    return _layout(type_.cell).itemsize


@lru_cache(maxsize=1024)
def _struct_bytes(layout: np.dtype[Any], *values: object) -> bytes:
    """Pack a struct's fields, with zeros between them so that the same launch always has the same bytes."""
    packed = bytearray(layout.itemsize)
    for name, value in zip(layout.names or (), values, strict=True):
        np.ndarray((), layout, packed)[name] = value
    return bytes(packed)


def field_offset(struct: np.dtype[Any], field: str) -> int:
    assert struct.fields is not None
    return int(struct.fields[field][1])


def _part(cells: Data, array: str, path: str) -> Data:
    """Select the struct field of an array's cells that a dotted path names."""
    for name in path.split(".")[array.count(".") + 1 :]:
        cells = cells[name]
    # The only leaf with fields is a texture.
    return cells["handle"] if cells.dtype.names else cells


def _handles_in(type_: Type, start: int = 0) -> list[int]:
    """List the offsets of a value's uint64 numbers, which are the only ones that may be handles."""
    layout = _layout(type_)
    if isinstance(type_, Struct):
        return [at for name, field in type_.fields for at in _handles_in(field, start + field_offset(layout, name))]
    is_wide = isinstance(type_, Tensor) and type_.dtype == np.uint64
    return list(range(start, start + 8 * math.prod(layout.shape), 8)) if is_wide else []


def _arrays_in(path: str, type_: Type, start: int = 0) -> list[tuple[str, int]]:
    """List the path and offset of each array among a cell's fields."""
    if isinstance(type_, Struct):
        parts = ((f"{path}.{name}", field, start + field_offset(_layout(type_), name)) for name, field in type_.fields)
        return [found for part in parts for found in _arrays_in(*part)]
    return [(path, start)] if isinstance(type_, Array) else []


class _Placement(NamedTuple):
    """Where an array's cells lie in its buffer, in bytes."""

    type: Array
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int
    size: int

    @classmethod
    def of(cls, type_: Array, shape: tuple[int, ...], strides: tuple[int, ...] | None) -> "_Placement":
        width = cell_size(type_)
        strides = strides or tuple(width * math.prod(shape[axis + 1 :]) for axis in range(type_.rank))
        spans = [stride * (length - 1) for stride, length in zip(strides, shape, strict=True)]
        if 0 in shape:
            return cls(type_, shape, strides, 0, 0)
        return cls(type_, shape, strides, -sum(min(0, span) for span in spans), sum(map(abs, spans)) + width)

    def cells(self, buffer: bytes | bytearray) -> Data:
        return np.ndarray(self.shape, _layout(self.type.cell), buffer, self.start, self.strides)

    def offsets(self) -> list[int]:
        indices = np.indices(self.shape).reshape(len(self.shape), -1)
        return list((self.start + np.array(self.strides) @ indices).tolist())


class Marshal:
    """Lays out one test case in buffers. Buffer n holds the nth array, and buffer n + len(arrays) its gradient."""

    def __init__(self, module: Module, case: Case) -> None:
        self._module, self._case = module, case
        self._arrays: dict[str, _Placement] = {}
        for name, type_ in (module.params | module.inner_arrays).items():
            self._find_arrays(name, type_)

    def _find_arrays(self, path: str, type_: Type) -> None:
        if isinstance(type_, Array):
            shape = self._case.args[next(leaves(path, type_)).path].shape[: type_.rank]
            self._arrays[path] = _Placement.of(type_, shape, self._case.strides.get(path))
        elif isinstance(type_, Struct):
            for name, field in type_.fields:
                self._find_arrays(f"{path}.{name}", field)

    def _buffer(self, path: str, values: Arrays, with_arrays: bool = True) -> bytes:
        placement = self._arrays[path]
        buffer = bytearray(placement.size)
        for leaf in leaves(path, placement.type):
            if leaf.path in values:
                _part(placement.cells(buffer), path, leaf.path)[...] = values[leaf.path]
        for field, at in _arrays_in(path, placement.type.cell) if with_arrays else ():
            header, _ = self._header(field, adjoint=False)
            for cell in placement.offsets():
                buffer[cell + at : cell + at + len(header)] = header
        return bytes(buffer)

    def _pointers(self) -> dict[int, tuple[tuple[int, int], ...]]:
        """Map each buffer whose cells hold arrays to the offset and buffer of each of its pointers."""
        found = {}
        for buffer, (path, placement) in enumerate(self._arrays.items()):
            fields = _arrays_in(path, placement.type.cell)
            if own := [(at + n, to) for field, at in fields for n, to in self._header(field, adjoint=False)[1]]:
                found[buffer] = tuple((cell + at, to) for cell in placement.offsets() for at, to in own)
        return found

    def _view(self, path: str) -> tuple[_Placement, int]:
        """Return where an array lies, and in which buffer. That is another array's if it is an alias."""
        placement, storage = self._arrays[path], path
        if alias := self._case.aliases.get(path):
            width, storage = cell_size(placement.type), alias.storage
            strides = tuple(width * stride for stride in alias.strides)
            placement = placement._replace(shape=alias.shape, strides=strides, start=width * alias.offset)
        return placement, list(self._arrays).index(storage)

    def _buffers(self) -> tuple[bytes, ...]:
        values = (self._buffer(path, self._case.args) for path in self._arrays)
        return *values, *(self._buffer(path, self._case.output_grads, with_arrays=False) for path in self._arrays)

    def _header(self, path: str, adjoint: bool) -> tuple[bytes, list[tuple[int, int]]]:
        """Return an array's `array_t`, and the offset and buffer of each pointer in it."""
        placement, values = self._view(path)
        gradient = None if path in self._case.without_grad else values + len(self._arrays)
        # As under wp.Tape: the adjoint is the gradient array, which the array itself also points to.
        buffers = (None, None) if 0 in placement.shape else (gradient, None) if adjoint else (values, gradient)
        starts = (0 if buffer is None else placement.start for buffer in buffers)
        padding = (0,) * (4 - placement.type.rank)
        shape, strides = placement.shape + padding, placement.strides + padding
        header = _struct_bytes(_ARRAY, *starts, shape, strides, placement.type.rank, 0)
        return header, [(8 * n, buffer) for n, buffer in enumerate(buffers) if buffer is not None]

    def _param(self, name: str, type_: Type, adjoint: bool) -> Param:
        data, pointers = bytearray(_layout(type_).itemsize), list[tuple[int, int]]()

        def fill(path: str, part: Type, offset: int) -> None:
            layout = _layout(part)
            if isinstance(part, Indexed):
                fill(f"{path}.data", part.fields[0][1], offset)
                pointers.append((offset + field_offset(layout, "indices"), list(self._arrays).index(f"{path}.indices")))
                lengths = self._arrays[f"{path}.indices"].shape + self._arrays[f"{path}.data"].shape[1:]
                np.frombuffer(data, np.int32, len(lengths), offset + field_offset(layout, "shape"))[:] = lengths
            elif isinstance(part, Struct):
                for field, field_type in part.fields:
                    fill(f"{path}.{field}", field_type, offset + field_offset(layout, field))
            elif isinstance(part, Array):
                data[offset : offset + layout.itemsize], own = self._header(path, adjoint)
                pointers.extend((offset + at, buffer) for at, buffer in own)
            elif not adjoint:
                data[offset : offset + layout.itemsize] = self._case.args[path].tobytes().ljust(layout.itemsize, b"\0")

        fill(name, type_, 0)
        return Param(bytes(data), tuple(pointers), tuple(_handles_in(type_)) if self._case.geometry else ())

    def _handles(self) -> dict[int, tuple[int, ...]]:
        """Map each buffer that may hold handles to their offsets."""
        found = {}
        for buffer, placement in enumerate(self._arrays.values()):
            if offsets := _handles_in(placement.type.cell):
                found[buffer] = tuple(cell + at for cell in placement.offsets() for at in offsets)
        return found

    def launch(self, for_gpu: bool, backward: bool = True) -> Launch:
        case, params = self._case, self._module.params.items()
        # On the CPU a block is one thread. On a GPU all the threads of a block share one coordinate.
        block = case.block_dim if for_gpu and case.block_dim else 1
        threads = math.prod(case.dim) * block
        layout = np.dtype([("shape", "u4", (len(case.dim),)), ("size", "u8"), ("coord_mult", "u8")], align=True)
        bounds = Param(_struct_bytes(layout, case.dim, threads, block), ())
        adjoints = (self._param(name, type_, adjoint=True) for name, type_ in params)
        return Launch(
            params=(bounds, *(self._param(name, type_, adjoint=False) for name, type_ in params)),
            adjoints=tuple(adjoints) if backward and case.expected_grads else None,
            buffers=self._buffers(),
            reset=tuple(n for n, path in enumerate(self._arrays) if path in case.reset),
            threads=threads,
            in_order=case.in_order,
            keeps_output=case.tests_itself,
            pointers=self._pointers(),
            geometry={int(handle): body for handle, body in case.geometry.items()},
            handles=self._handles() if case.geometry else {},
        )

    def backward_launch(self, for_gpu: bool) -> Launch:
        """Build a launch of the backward kernel alone. The test case supplies the forward kernel's results."""
        case = self._case
        after = {**case.args, **case.expected}
        buffers = [self._buffer(path, case.args if path in case.reset else after) for path in self._arrays]
        whole = self.launch(for_gpu)
        return replace(whole, buffers=(*buffers, *whole.buffers[len(buffers) :]), forward=False)

    def name_of(self, buffer: int) -> str:
        is_gradient, position = divmod(buffer, len(self._arrays))
        return list(self._arrays)[position] + ".grad" * is_gradient

    def _unpacked(self, buffers: list[bytes]) -> Arrays:
        arrays: Arrays = {}
        for (path, placement), buffer in zip(self._arrays.items(), buffers, strict=True):
            cells = placement.cells(buffer)
            arrays |= {leaf.path: _part(cells, path, leaf.path) for leaf in leaves(path, placement.type)}
        return arrays

    def arrays(self, result: LaunchResult) -> Arrays:
        return self._unpacked(result.forward[: len(self._arrays)])

    def changed_array(self, before: Sequence[bytes], after: Sequence[bytes]) -> str | None:
        """Name an array, other than a gradient, whose buffer differs."""
        return next((path for path, old, new in zip(self._arrays, before, after, strict=False) if old != new), None)

    def grads(self, result: LaunchResult) -> Arrays:
        return self._unpacked((result.backward or [])[len(self._arrays) :])
