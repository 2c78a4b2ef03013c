"""Gives a launch that was cut down to a test case the strides and the shared memory that the real one had."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from warpmill.reference.case import Arrays, Launch
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import Alias, Data, Leaf
from warpmill.reference.program.snapshot import Header, Shape, Snapshot, ends, overlapping

# A view whose cells lie further apart, in bytes and in cells of shared memory, is packed more closely.
_WIDEST_VIEW, _MOST_SHARED_CELLS = 1 << 18, 8192


def corner(module: Module, snapshot: Snapshot) -> Launch:
    """Return the launch with separate, contiguous arrays. Of one that was not copied whole, only the start is left."""
    args = dict(snapshot.args)
    for leaf in (leaf for leaf in module.leaves if leaf.rank):
        lengths = zip(snapshot.headers[leaf.array].shape, args[leaf.path].shape, strict=False)
        args[leaf.path] = args[leaf.path][*(slice(len(ends(*pair)[0])) for pair in lengths)]
    return Launch(dim=snapshot.dim, args=args)


def _contiguous(shape: Shape, width: int) -> Shape:
    return tuple(width * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _packed(header: Header) -> Shape:
    """Return strides with the same order and signs, which leave a gap of one cell."""
    strides, step = list(header.strides), 2 * header.width
    for axis in np.argsort(np.abs(header.strides)).tolist():
        strides[axis], step = step if header.strides[axis] >= 0 else -step, step * header.shape[axis]
    return tuple(strides)


def _cells(header: Header) -> Data:
    return header.addresses([np.arange(length) for length in header.shape])


def _has_repeats(headers: Sequence[Header]) -> bool:
    cells = np.concatenate([_cells(header).ravel() for header in headers])
    return len(np.unique(cells)) < len(cells)


def _shared(headers: dict[str, Header], leaves: Mapping[str, list[Leaf]], args: Arrays) -> Launch | None:
    """Put arrays that share cells into the first of them. Return None if a test case cannot express their overlap."""
    storage, first = next(iter(headers.items()))
    if len({(header.address, header.strides) for header in headers.values()}) == 1 and not _has_repeats([first]):
        whole = tuple(np.max([header.shape for header in headers.values()], axis=0).tolist())
        headers = {path: header._replace(strides=_contiguous(whole, first.width)) for path, header in headers.items()}
    low, high = min(each.span[0] for each in headers.values()), max(each.span[1] for each in headers.values())
    forms = {
        # The gradients must overlap just as the values do.
        (header.grad and header.grad - header.address, *((leaf.path[len(path) :], leaf.type) for leaf in leaves[path]))
        for path, header in headers.items()
    }
    steps = [step for header in headers.values() for step in (header.address - low, *header.strides)]
    count = (high - low) // first.width
    if len(forms) > 1 or any(step % first.width for step in steps) or count > _MOST_SHARED_CELLS:
        return None
    shared, aliases = {}, {}
    for position, own in enumerate(leaves[storage]):
        cells = np.zeros((count, *own.type.shape), args[own.path].dtype)
        for path, header in headers.items():
            leaf = leaves[path][position]
            cells[(_cells(header) - low) // first.width] = args[leaf.path]
            shared[leaf.path] = np.zeros((0,) * leaf.rank + leaf.type.shape, cells.dtype)
        shared[own.path] = cells.reshape(count, *(1,) * (own.rank - 1), *own.type.shape)
    for path, header in headers.items():
        strides = tuple(stride // first.width for stride in header.strides)
        aliases[path] = Alias(storage, (header.address - low) // first.width, header.shape, strides)
    return Launch(dim=(), args=shared, aliases=aliases)


def laid_out(module: Module, launch: Launch, real: Mapping[str, Header], with_aliases: bool) -> Launch:
    """Lay out a launch's arrays, which are corners of the real ones, as those were."""
    leaves = {path: [leaf for leaf in module.leaves if leaf.array == path] for path in real}
    headers = {
        path: header._replace(shape=data.shape[: len(header.shape)])
        for path, header in real.items()
        if leaves[path] and (data := launch.args[leaves[path][0].path]).size
    }
    args, strides, aliases = dict(launch.args), {}, dict[str, Alias]()
    for group in overlapping(headers) if with_aliases else ():
        own = {path: header for path, header in headers.items() if path in group}
        if _has_repeats(list(own.values())) and (shared := _shared(own, leaves, args)):
            args, aliases = args | shared.args, {**aliases, **shared.aliases}
    for path, header in headers.items():
        is_view = header.strides != _contiguous(real[path].shape, header.width)
        if is_view and path not in aliases and not _has_repeats([header]):
            strides[path] = header.strides if header.span[1] - header.span[0] <= _WIDEST_VIEW else _packed(header)
    return replace(launch, args=args, strides=strides, aliases=aliases)
