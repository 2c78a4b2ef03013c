"""Perlin's gradient noise, and Bridson's curl of it, on Warp's lattice of random slopes."""

import itertools

import numpy as np

from warpmill.reference.builtins.formulas import formula
from warpmill.reference.builtins.precision import Precision
from warpmill.reference.builtins.randomness import fractions, seeded
from warpmill.reference.machine.types import Data
from warpmill.reference.machine.values import stack

_AXIS_PRIMES = np.array([73856093, 19349663, 53471161, 10000019], np.uint32)
# What takes a state to the next of the three potentials of a curl in space.
_POTENTIAL_OFFSETS = np.array([[10019689], [13112221]])
_MAX_OCTAVES = 12
# Units in the last place of 1 by which the blend errs, since the terms of its polynomial reach 15.
_BLEND_ERROR = 8.0


def _slopes(state: Data, nodes: Data) -> Data:
    """At lattice nodes, given by lane, corner and axis: unit vectors, or in one dimension numbers in [-1, 1)."""
    rank = nodes.shape[2]
    keys = nodes.astype(np.uint32) * _AXIS_PRIMES[:rank]
    hashed = np.bitwise_xor.reduce(keys[:, :, :-1], axis=2) ^ (keys[:, :, -1] + state[:, None])
    slopes = np.stack(fractions(hashed, rank)[0], axis=2) - 0.5
    return np.asarray(2 * slopes if rank == 1 else slopes / np.linalg.norm(slopes, axis=2, keepdims=True))


def _cell(precision: Precision, state: Data, point: Data, periods: Data | None = None) -> tuple[Data, Data, Data]:
    """For each corner of the point's cell: its slope, the point as seen from it, and which corner it is."""
    far = ~(np.abs(point) < 2.0**30)
    precision.lanes.fault("a float too large for its integer type", far)
    corners = np.array(list(itertools.product((0, 1), repeat=point.shape[1])))
    low = np.floor(np.where(far, 0.0, point)).astype(np.int64)[:, None]
    nodes = low + corners
    if periods is not None:
        # C's remainder, so that the noise jumps at some negative nodes.
        nodes = np.fmod(np.fmod(low, periods[:, None]) + corners, periods[:, None])
    return _slopes(state, nodes), point[:, None] - low - corners, corners


def _weights(offsets: Data) -> Data:
    t = 1 - np.abs(offsets)
    return np.asarray(t**3 * (10 - 15 * t + 6 * t * t))


def _noise(precision: Precision, state: Data, position: Data, periods: Data | None = None) -> Data:
    point = position.reshape(len(position), -1)
    slopes, offsets, _ = _cell(precision, state, point, periods)
    value = ((slopes * offsets).sum(axis=2) * _weights(offsets).prod(axis=2)).sum(axis=1)
    return precision.tilted(precision.blurred(value, _BLEND_ERROR), point, 2 * _BLEND_ERROR)


def _periodic_noise(precision: Precision, state: Data, position: Data, *periods: Data) -> Data:
    lengths = stack(*periods)
    precision.lanes.fault("an integer division by zero", lengths == 0)
    precision.edge(position - np.rint(position), np.maximum(1.0, np.abs(position)))
    return _noise(precision, state, position, np.where(lengths == 0, 1, lengths))


def _gradient(precision: Precision, state: Data, point: Data) -> Data:
    slopes, offsets, corners = _cell(precision, state, point)
    weights, heights = _weights(offsets), (slopes * offsets).sum(axis=2)
    rates = 30 * (offsets * (1 - np.abs(offsets))) ** 2 * (2 * corners - 1)
    others = np.stack([np.delete(weights, axis, axis=2).prod(axis=2) for axis in range(point.shape[1])], axis=2)
    gradient = ((slopes * weights + heights[:, :, None] * rates) * others).sum(axis=1)
    return precision.tilted(precision.blurred(gradient, 2 * _BLEND_ERROR), point, 8 * _BLEND_ERROR)


def _curl(precision: Precision, state: Data, point: Data, octaves: Data, lacunarity: Data, gain: Data) -> Data:
    precision.lanes.fault(f"noise of more than {_MAX_OCTAVES} octaves", octaves > _MAX_OCTAVES)
    planar = point.shape[1] == 2
    total = np.zeros((1, 2 if planar else 3))
    for octave in range(min(int(octaves.max()), _MAX_OCTAVES)):
        wanted = (octave < octaves)[:, None]
        scaled = np.where(wanted, precision.rough(point * lacunarity[:, None] ** octave), 0.0)
        a = _gradient(precision, state, scaled)
        if planar:
            curl = stack(-a[:, 1], a[:, 0])
        else:
            b = _gradient(precision, state := seeded(state, _POTENTIAL_OFFSETS[0]), scaled)
            c = _gradient(precision, state := seeded(state, _POTENTIAL_OFFSETS[1]), scaled)
            curl = stack(c[:, 1] - b[:, 2], a[:, 2] - c[:, 0], b[:, 0] - a[:, 1])
        total = total + np.where(wanted, gain[:, None] ** octave * curl, 0.0)
    return total


for _rank, _point in enumerate(("x", "xy", "xyz", "xyzt"), 1):
    _periods = " ".join(f"p{axis}" for axis in _point)
    formula("noise", f"state {_point}", "scalar", steps="one", lead=1)(_noise)
    formula("pnoise", f"state {_point} {_periods}", "scalar", steps="one", lead=1)(_periodic_noise)
    if _rank > 1:
        formula("curlnoise", f"state {_point} octaves=1 lacunarity=2.0 gain=0.5", "vec", lead=1)(_curl)
