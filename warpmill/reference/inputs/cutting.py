"""Cut a real program's captured launches down to the size of a test case, and choose the one that covers the most."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from warpmill.reference.case import Arrays, Launch, launch_from_json, launch_to_json
from warpmill.reference.inputs.candidates import Candidate, candidate_of
from warpmill.reference.inputs.case_builder import best_case, seeded
from warpmill.reference.language.module import MAX_WORK, Module
from warpmill.reference.machine.types import UnsupportedError

MAX_NUMBERS = 20_000
# The limits on threads, or on blocks, to try in turn. The first leaves a small launch whole.
_THREADS, _BLOCKS = (256, 16), (16, 2)
# A launch with at most this many numbers keeps its untouched cells, so that a stray write is detected.
_MAX_UNTRIMMED = 4096


class Offer(NamedTuple):
    """A recorded launch, with separate and contiguous arrays, that may become the test case."""

    launch: Launch
    # Gives the launch, once it is cut down, the layout of the real one.
    laid_out: Callable[[Launch], Launch]
    # An offer of a lower rank is preferred, whatever it covers.
    rank: int


def chosen_launch(module: Module, source: str, offers: Sequence[Offer]) -> tuple[int, str]:
    """Return the best offer's position, and its launch as JSON. Raise UnsupportedError if none makes a test case."""
    candidates, reasons = {}, []
    for position, offer in enumerate(offers):
        try:
            candidates[position] = candidate = _cut(module, offer.launch)
        except UnsupportedError as error:
            reasons.append(str(error))
            continue
        real = offer.laid_out(candidate.launch)
        if real.strides or real.aliases:
            module.work_left = MAX_WORK / 4
            # Arrays that race where they overlap are checked as separate copies.
            with suppress(UnsupportedError):
                candidates[position] = _stored(module, real)
    if not candidates:
        raise UnsupportedError(reasons[0])
    module.work_left = MAX_WORK
    order = sorted(candidates, key=lambda position: (offers[position].rank, len(candidates[position].unreached)))
    case = best_case(module, [candidates[position] for position in order], seeded(source))
    text = launch_to_json(module, case)
    return next(position for position in order if launch_to_json(module, candidates[position].launch) == text), text


def _cut(module: Module, launch: Launch) -> Candidate:
    reasons = []
    for smaller in _smaller(module, launch):
        module.work_left = MAX_WORK / 4
        try:
            return _trimmed(module, smaller)
        except UnsupportedError as error:
            reasons.append(error)
    raise reasons[0]


def _smaller(module: Module, launch: Launch) -> Iterator[Launch]:
    """Yield the launch with fewer threads, and then with the lengths and counts that matched its size cut too."""
    for dim in dict.fromkeys(_corner(launch.dim, most) for most in (_BLOCKS if module.uses_tiles else _THREADS)):
        yield replace(launch, dim=dim)
        if lengths := {old: new for old, new in zip(launch.dim, dim, strict=True) if old != new}:
            yield replace(launch, dim=dim, args=_with_lengths(module, launch.args, lengths))


def _corner(dim: tuple[int, ...], most: int) -> tuple[int, ...]:
    side = max(side for side in range(1, most + 1) if math.prod(min(side, length) for length in dim) <= most)
    return tuple(min(side, length) for length in dim)


def _with_lengths(module: Module, args: Arrays, lengths: dict[int, int]) -> Arrays:
    cut = {}
    for leaf in module.leaves:
        data = args[leaf.path]
        if leaf.rank:
            data = data[tuple(slice(lengths.get(length)) for length in data.shape[: leaf.rank])]
        elif data.dtype.kind in "iu":
            data = np.select([data == old for old in lengths], list(lengths.values()), data).astype(data.dtype)
        cut[leaf.path] = data
    return cut


def _numbers(args: Arrays) -> int:
    return sum(data.size for data in args.values())


def _trimmed(module: Module, launch: Launch) -> Candidate:
    """Replace NaNs that the kernel never reads, and cut large arrays down to the cells that it touches."""
    args, buffers = dict(launch.args), candidate_of(module, launch).memory.buffers
    ends: dict[str, list[int]] = {}
    for leaf in (leaf for leaf in module.leaves if leaf.rank and args[leaf.path].size):
        data, buffer = args[leaf.path], buffers[leaf.path]
        shape = data.shape[: leaf.rank]
        touched = np.unravel_index(buffer.accesses(buffer.log)[0], shape)
        own = [int(indices.max(initial=0)) + 1 for indices in touched]
        ends[leaf.array] = list(map(max, own, ends.get(leaf.array, own)))
        # What `wp.empty` left in an output may be anything, and JSON has no NaN.
        if np.isnan(data).any():
            if np.isnan(data[buffer.read_before_writing.reshape(shape)]).any():
                raise UnsupportedError(f"it reads a NaN from {leaf.array}")
            args[leaf.path] = np.where(np.isnan(data), 0, data)
    if any(np.isnan(data).any() for data in args.values()):
        raise UnsupportedError("one of its arguments is a NaN")
    if _numbers(args) > _MAX_UNTRIMMED:
        trimmed = {leaf.path: args[leaf.path][tuple(map(slice, ends.get(leaf.array, ())))] for leaf in module.leaves}
        # A kernel that reads an array's length may fail on the trimmed arrays.
        with suppress(UnsupportedError):
            return _stored(module, launch.with_args(trimmed))
    return _stored(module, launch.with_args(args))


def _stored(module: Module, launch: Launch) -> Candidate:
    """Check the launch as it will be after being stored as JSON and read back."""
    if _numbers(launch.args) > MAX_NUMBERS:
        raise UnsupportedError(f"its arguments cannot be cut down to {MAX_NUMBERS:,} numbers")
    return candidate_of(module, launch_from_json(module, launch_to_json(module, launch)))
