"""Sample a field that has a value at each point of an integer lattice, as volumes and textures do."""

import itertools
from collections.abc import Callable

import numpy as np

from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.per_lane import spread
from warpmill.reference.machine.types import FLOAT, Data

# Takes points by lane, corner and axis, and returns the values there by lane, corner and component.
Field = Callable[[Data], Data]
# Beyond this a coordinate may not fit an int32.
_FAR = 1e9
# A kernel may take hundreds of samples, so a branch's usual margin would reject most launches. This share of it is
# still tens of rounding errors.
_NEAR_A_BORDER = 0.1


def in_box(points: Data, shape: tuple[int, ...]) -> Data:
    return np.asarray(((points >= 0) & (points < shape)).all(axis=-1))


def dense_field(boxes: Data, which: Data, outside: Data, first: int = 0) -> Field:
    """Return the field of each lane's box of values, which starts at `first` on each axis, with `outside` round it."""

    def field(points: Data) -> Data:
        points, shape = points - first, boxes.shape[1 : 1 + points.shape[-1]]
        found = boxes[which[:, None], *np.moveaxis(np.clip(points, 0, np.array(shape) - 1), -1, 0)]
        return np.where(spread(in_box(points, shape), found), found, outside[which, None])

    return field


def _within_reach(lanes: Lanes, position: Data) -> Data:
    is_near = np.abs(position) < _FAR
    lanes.fault("a position too far out for a volume or a texture", ~is_near)
    return np.where(is_near, position, 0.0)


def _keep_off_borders(lanes: Lanes, position: Data, gap: Data, matters: Data) -> None:
    """Record a fault where rounding could take a position into another cell, in the lanes where that matters."""
    scale = _NEAR_A_BORDER * (1 + np.abs(position))
    lanes.edge(FLOAT, np.where(matters[:, None], gap, np.inf), scale)


def closest(lanes: Lanes, field: Field, position: Data, is_near: Callable[[Data], Data]) -> Data:
    """Return the value at the closest point. Halves are rounded away from zero."""
    position = _within_reach(lanes, position)
    _keep_off_borders(lanes, position, position - np.floor(position) - 0.5, is_near(position))
    return field(np.trunc(position + np.copysign(0.5, position)).astype(np.int64)[:, None])[:, 0]


class Cell:
    """The cell of the lattice that holds each lane's position, with the values at its corners."""

    def __init__(self, lanes: Lanes, field: Field, position: Data, is_near: Callable[[Data], Data]) -> None:
        position = _within_reach(lanes, position)
        _keep_off_borders(lanes, position, position - np.rint(position), is_near(position))
        low, rank = np.floor(position), position.shape[1]
        values = field(low.astype(np.int64)[:, None] + np.array(list(itertools.product((0, 1), repeat=rank))))
        # Warp sums a rounded product for each corner, so even a constant field has slopes of that size.
        self._corners = lanes.jittered(FLOAT, values.astype(float)).reshape(len(low), *(2,) * rank, *values.shape[2:])
        self._fractions = lanes.jittered(FLOAT, position - low)

    def _blended(self, slope_axis: int | None) -> Data:
        values = self._corners
        for axis, fraction in enumerate(self._fractions.T):
            rise = values[:, 1] - values[:, 0]
            values = rise if axis == slope_axis else values[:, 0] + spread(fraction, rise) * rise
        return values

    def value(self) -> Data:
        return self._blended(None)

    def gradient(self) -> Data:
        """Return the value's slopes, with the direction as the last axis."""
        return np.stack([self._blended(axis) for axis in range(self._fractions.shape[1])], axis=-1)
