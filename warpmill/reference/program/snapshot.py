"""What the recorder copies of a real launch: where its arrays lie in memory, and what they hold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from warpmill.reference.machine.types import Data

Shape = tuple[int, ...]


class Header(NamedTuple):
    """Where an array lies. Addresses, strides and the width of a cell are in bytes."""

    address: int
    # The address of its gradient, or zero if it has none.
    grad: int
    shape: Shape
    strides: Shape
    width: int

    @property
    def span(self) -> tuple[int, int]:
        """The address of its first byte, and the one after its last."""
        if 0 in self.shape:
            return 0, 0
        steps = [stride * (length - 1) for stride, length in zip(self.strides, self.shape, strict=True)]
        low = self.address + sum(step for step in steps if step < 0)
        return low, low + sum(map(abs, steps)) + self.width

    def addresses(self, indices: Sequence[Data]) -> Data:
        """Return the address of each cell in the grid that these indices span, one list for each axis."""
        steps = (index * stride for index, stride in zip(np.ix_(*indices), self.strides, strict=True))
        return np.asarray(self.address + sum(steps))


def overlapping(headers: Mapping[str, Header]) -> list[list[str]]:
    """Group the arrays whose spans overlap. Those of a group may still share no cell, as two columns do not."""
    groups, end = list[list[str]](), 0
    for (low, high), path in sorted((header.span, path) for path, header in headers.items()):
        if low >= end:
            groups.append([])
        groups[-1].append(path)
        end = max(end, high)
    return groups


def shrunk(shape: Shape, most: int) -> Shape:
    """Halve the longest axis until the shape has at most this many cells."""
    lengths = list(shape)
    while math.prod(lengths) > max(1, most):
        lengths[lengths.index(max(lengths))] //= 2
    return tuple(lengths)


def ends(length: int, kept: int) -> tuple[range, range]:
    """Return the indices that are kept of an axis: half of them from its start, and half from its end."""
    first = length if kept == length else kept - kept // 2
    return range(first), range(length - kept + first, length)


def kept_indices(shape: Shape, kept: Shape) -> list[Data]:
    pairs = (ends(length, count) for length, count in zip(shape, kept, strict=False))
    return [np.concatenate([np.arange(part.start, part.stop) for part in pair]) for pair in pairs]


class Place(NamedTuple):
    """A line of the program."""

    file: str
    line: int


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A launch just before it ran. Arrays and their leaves are named by dotted paths, as in a test case."""

    place: Place
    dim: Shape
    # Whether a lane of the reference can stand for a block: it is one thread, or all its threads share their indices.
    whole_blocks: bool = True
    block_dim: int = 1
    on_tape: bool = False
    headers: Mapping[str, Header]
    # The values. Of a large array, only both `ends` of its axes.
    args: Mapping[str, Data] = field(default_factory=dict)
    # For each field of an array of structs, how many bytes into a cell it lies.
    offsets: Mapping[str, int] = field(default_factory=dict)
    # Why there are no values, if there are none.
    unread: str | None = None

    @property
    def with_grad(self) -> set[str]:
        return {path for path, header in self.headers.items() if header.grad}

    @property
    def is_differentiated(self) -> bool:
        return self.on_tape and bool(self.with_grad)


class Overwritten(NamedTuple):
    """The cells of an array that changed between a launch and its adjoint."""

    # What the array's leaves hold for the adjoint.
    values: Mapping[str, Data]
    # For each cell, the position in `writers` of what changed it last, or -1 if it is as the launch left it.
    writer_of: Data
    # What each did, such as "a copy", and where if that is known.
    writers: Sequence[tuple[str, Place | None]]
