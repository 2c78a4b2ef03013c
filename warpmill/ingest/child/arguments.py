"""Reads a launch's arguments inside the captured program: where its arrays lie, and what they and the rest hold."""

import ctypes
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import warp as wp
from numpy.typing import NDArray

from warpmill.compiler.child.warp_private.annotations import array_header, array_kind, is_struct
from warpmill.compiler.child.warp_private.launches import SeenLaunch
from warpmill.errors import WarpmillError
from warpmill.reference.machine.types import load_bfloat16
from warpmill.reference.program.snapshot import Header, Snapshot, ends, shrunk

# Of a larger array, only both ends of its longest axes are copied.
_MAX_BYTES = 4 << 20


class _Part(NamedTuple):
    """An argument, or a field of a struct that is one."""

    path: str
    type: Any
    # The argument's position, and how many bytes into it this part lies.
    position: int
    offset: int


def _parts(part: _Part) -> Iterator[_Part]:
    if not is_struct(part.type):
        yield part
        return
    for name, field in part.type.vars.items():
        offset = part.offset + getattr(part.type.ctype, name).offset
        yield from _parts(_Part(f"{part.path}.{name}", field.type, part.position, offset))


def _width(cell: Any) -> int:
    return ctypes.sizeof(cell.ctype) if is_struct(cell) else int(wp.types.type_size_in_bytes(cell))


@lru_cache(maxsize=4096)
def _header_of(data: bytes, rank: int, width: int) -> Header:
    """Read Warp's `array_t`. An array that is None, or has no cells, gets no address."""
    found = array_header(data)
    shape, strides = tuple(found.shape[:rank]), tuple(found.strides[:rank])
    if found.data and 0 not in shape:
        return Header(found.data, found.grad, shape, strides, width)
    return Header(0, 0, shape if 0 in shape else (0,) * rank, strides, width)


class Parameters:
    """A kernel's parameters, worked out once since every launch is looked at."""

    def __init__(self, kernel: Any) -> None:
        parts = [each for n, arg in enumerate(kernel.adj.args) for each in _parts(_Part(arg.label, arg.type, n, 0))]
        self._arrays = [(part, _width(part.type.dtype)) for part in parts if array_kind(part.type) == "array"]
        self._others = [part for part in parts if array_kind(part.type) != "array"]
        self._holders = sorted({part.position for part, _ in self._arrays})
        self._integers = [part for part in self._others if part.type in (wp.int32, wp.int64)]

    def headers(self, launch: SeenLaunch) -> dict[str, Header]:
        data = {position: launch.packed(position) for position in self._holders}
        return {
            part.path: _header_of(data[part.position][part.offset :], part.type.ndim, width)
            for part, width in self._arrays
        }

    def integers(self, launch: SeenLaunch) -> tuple[bytes, ...]:
        """Return the integers that are passed by value, which are often indices and lengths."""
        return tuple(launch.packed(part.position)[part.offset :][: _width(part.type)] for part in self._integers)

    def live_arrays(self, launch: SeenLaunch) -> Iterator[tuple[str, Any]]:
        """Yield those of the launch's arrays that are Warp's own objects, with their paths."""
        for part, _ in self._arrays:
            value = launch.arguments[part.position]
            for name in part.path.split(".")[1:]:
                value = getattr(value, name)
            if isinstance(value, wp.array) and value.size:
                yield part.path, value

    def with_values(self, snapshot: Snapshot, launch: SeenLaunch) -> Snapshot:
        """Add the arguments' values to a snapshot, or the reason why they cannot be copied."""
        args, offsets = {}, {}
        try:
            # An array of another type, which Warp is about to refuse, must not be read as this one.
            data = [launch.packed(position, checked=True) for position in range(len(launch.arguments))]
            for part in self._others:
                args[part.path] = _value(part, data[part.position][part.offset :])
            for part, _ in self._arrays:
                cells = copy_cells(snapshot.headers[part.path], part.type.dtype, launch.device)
                for path, offset, leaf in fields(part.path, cells):
                    args[path], offsets[path] = leaf, offset
        except Exception as error:
            return replace(snapshot, unread=str(error))
        return replace(snapshot, args=args, offsets=offsets, unread=None)


def _value(part: _Part, data: bytes) -> NDArray[Any]:
    if array_kind(part.type) is not None or not wp.types.type_is_value(part.type):
        raise WarpmillError(f"{part.path} is of a type whose values are not captured")
    shape, scalar = getattr(part.type, "_shape_", ()), getattr(part.type, "_wp_scalar_type_", part.type)
    return np.frombuffer(
        data, load_bfloat16() if scalar is wp.bfloat16 else wp.dtype_to_numpy(scalar), math.prod(shape)
    ).reshape(shape)


def copy_cells(header: Header, cell: Any, device: Any) -> NDArray[Any]:
    """Wait for the device, and copy an array, or both ends of a large one."""
    kept = shrunk(header.shape, _MAX_BYTES // header.width)

    def block(ranges: Sequence[range]) -> NDArray[Any]:
        if (axis := len(ranges)) < len(kept):
            parts = [block([*ranges, part]) for part in ends(header.shape[axis], kept[axis]) if part]
            return np.concatenate(parts, axis, dtype=parts[0].dtype) if parts[1:] else parts[0]
        start = header.address + sum(part.start * stride for part, stride in zip(ranges, header.strides, strict=True))
        view = wp.array(ptr=start, dtype=cell, shape=tuple(map(len, ranges)), strides=header.strides, device=device)
        return np.array(view.numpy(), order="C")

    if not header.address:
        return np.asarray(wp.empty(header.shape, dtype=cell, device="cpu").numpy())
    wp.synchronize_device(device)
    return block([])


def fields(path: str, cells: NDArray[Any], offset: int = 0) -> Iterator[tuple[str, int, NDArray[Any]]]:
    """Yield an array's leaves, each with its path and its offset in a cell. A struct's fields are leaves."""
    if cells.dtype.fields is None:
        yield path, offset, cells
        return
    for name, (_, start, *_) in cells.dtype.fields.items():
        yield from fields(f"{path}.{name}", cells[name], offset + start)


def size_of(arrays: Mapping[str, NDArray[Any]]) -> int:
    return sum(data.nbytes for data in arrays.values())
