"""Warp's random numbers, and the noise that is built on them: Perlin's gradient noise and Bridson's curl of it.

The generator is the PCG hash of Jarzynski and Olano, "Hash Functions for GPU Rendering" (2020).
"""

import itertools
from collections.abc import Callable

import numpy as np

from warpmill.reference.builtins.formulas import Precision, formula
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.numeric import Numeric, rounded
from warpmill.reference.machine.per_lane import stack
from warpmill.reference.machine.types import FLOAT, INT, UINT, Data, Tensor

# From this mean on, Warp draws Poisson numbers by a rejection method whose tests are all near their edges.
_LARGE_MEAN = 10.0
_AXIS_PRIMES = np.array([73856093, 19349663, 53471161, 10000019], np.uint32)
# The offsets that seed the second and third potentials of a curl in three dimensions.
_POTENTIAL_OFFSETS = np.array([[10019689], [13112221]])
_MAX_OCTAVES = 12
# Added to a draw before its logarithm is taken, since the draw may be zero.
_LEAST_DRAW = np.float32(5.96e-8)
# The error of Perlin's blend, in epsilons. It is large because the terms of its polynomial reach 15.
_BLEND_ERROR = 8.0


def _pcg(state: Data) -> Data:
    stepped = state.astype(np.uint32) * np.uint32(747796405) + np.uint32(2891336453)
    mixed = ((stepped >> ((stepped >> 28) + 4)) ^ stepped) * np.uint32(277803737)
    return np.asarray((mixed >> 22) ^ mixed)


def _seeded(seed: Data, offset: Data) -> Data:
    return _pcg(seed.astype(np.uint32) + _pcg(offset))


def _fractions(state: Data, count: int) -> tuple[list[Data], Data]:
    """Return `count` draws from [0, 1), and the state after them."""
    drawn = []
    for _ in range(count):
        state = _pcg(state)
        drawn.append((state >> 8) / 2.0**24)
    return drawn, state


@builtin("rand_init")
def _first_state(call: Call, seed: Numeric, offset: Numeric | None = None) -> Numeric:
    return Numeric(UINT, _pcg(seed.data) if offset is None else _seeded(seed.data, offset.data))


@builtin("randf")
def _draw_float(call: Call, state: Numeric, /, low: Numeric | None = None, high: Numeric | None = None) -> Numeric:
    (data,), after = _fractions(state.data, 1)
    call.update(0, Numeric(UINT, after))
    if low is not None and high is not None:
        data = low.data + Precision(call.lanes, FLOAT).relative_noise((high.data - low.data) * data)
    return rounded(call.lanes, FLOAT, data)


@builtin("randn")
def _draw_normal(call: Call, state: Numeric, /) -> Numeric:
    """Apply the transform of Box and Muller.

    C++ leaves the order of its two draws open. Clang and NVRTC both draw the radius first, at every optimization level.
    """
    (area, turn), after = _fractions(state.data, 2)
    call.update(0, Numeric(UINT, after))
    radius = np.sqrt(-2 * np.log((area.astype(np.float32) + _LEAST_DRAW).astype(np.float64)))
    # An angle of up to a full turn is rounded before its cosine is taken.
    cosine = Precision(call.lanes, FLOAT).absolute_noise(np.cos(2 * np.pi * turn), 4.0)
    return rounded(call.lanes, FLOAT, radius * cosine)


@builtin("randi", "randu")
def _draw_integer(call: Call, state: Numeric, /, low: Numeric | None = None, high: Numeric | None = None) -> Numeric:
    data = _pcg(state.data)
    call.update(0, Numeric(UINT, data))
    if low is not None and high is not None:
        start, end = low.data.astype(np.uint32), high.data.astype(np.uint32)
        call.lanes.fault("an empty range of random integers", start == end)
        data = data % np.maximum(end - start, 1) + start
    return rounded(call.lanes, INT if call.name == "randi" else UINT, data)


def _ring(turn: Data) -> Data:
    return stack(np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn))


def _cap(depth: Data, turn: Data) -> Data:
    """Return the point of the unit sphere that lies `depth` below its top."""
    return stack(*(_ring(turn).T * np.sqrt(depth * (2 - depth))), 1 - depth)


# Each shape's number of draws, and its point as a function of them in the order in which they are drawn.
_SHAPES: dict[str, tuple[int, Callable[..., Data]]] = {
    "sample_triangle": (2, lambda area, side: stack(1 - np.sqrt(area), side * np.sqrt(area))),
    "sample_unit_ring": (1, _ring),
    "sample_unit_disk": (2, lambda area, turn: np.sqrt(area)[:, None] * _ring(turn)),
    "sample_unit_sphere_surface": (2, lambda depth, turn: _cap(2 * depth, turn)),
    "sample_unit_sphere": (3, lambda depth, turn, volume: np.cbrt(volume)[:, None] * _cap(2 * depth, turn)),
    "sample_unit_hemisphere_surface": (2, _cap),
    "sample_unit_hemisphere": (3, lambda depth, turn, volume: np.cbrt(volume)[:, None] * _cap(depth, turn)),
    "sample_unit_square": (2, lambda *draws: stack(*draws) - 0.5),
    "sample_unit_cube": (3, lambda *draws: stack(*draws) - 0.5),
}


@builtin(*_SHAPES)
def _sample(call: Call, state: Numeric, /) -> Numeric:
    count, point = _SHAPES[call.name]
    draws, after = _fractions(state.data, count)
    call.update(0, Numeric(UINT, after))
    # An angle of up to a full turn is rounded before its sine is taken.
    data = Precision(call.lanes, FLOAT).absolute_noise(point(*draws), 4.0)
    return rounded(call.lanes, Tensor("vec", FLOAT.dtype, data.shape[1:]), data)


@builtin("poisson")
def _poisson(call: Call, state: Numeric, /, lam: Numeric) -> Numeric:
    """Knuth's method: count the draws before their product falls to exp(-lam)."""
    call.lanes.fault("a Poisson mean of 10 or more", lam.data >= _LARGE_MEAN)
    bits, limit = np.broadcast_arrays(state.data, np.exp(-lam.data))
    going = np.broadcast_to((lam.data != 0) & (lam.data < _LARGE_MEAN), bits.shape)
    product, count = np.ones(len(bits)), np.zeros(len(bits), np.uint32)
    while going.any():
        (fraction,), after = _fractions(bits, 1)
        bits, product = np.where(going, after, bits), product * fraction
        Precision(call.lanes, FLOAT).edge_or_tie(product - limit, limit, among=going)
        going = going & (product > limit)
        count += going
    call.update(0, Numeric(UINT, bits))
    return Numeric(UINT, count)


def _slopes(state: Data, nodes: Data) -> Data:
    """Return the slopes at nodes given by lane, corner and axis: unit vectors, or in 1D numbers in [-1, 1)."""
    rank = nodes.shape[2]
    keys = nodes.astype(np.uint32) * _AXIS_PRIMES[:rank]
    hashed = np.bitwise_xor.reduce(keys[:, :, :-1], axis=2) ^ (keys[:, :, -1] + state[:, None])
    slopes = np.stack(_fractions(hashed, rank)[0], axis=2) - 0.5
    return np.asarray(2 * slopes if rank == 1 else slopes / np.linalg.norm(slopes, axis=2, keepdims=True))


def _cell(precision: Precision, state: Data, point: Data, periods: Data | None = None) -> tuple[Data, Data, Data]:
    """For each corner of the point's cell, return its slope, the point's offset from it, and its position."""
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
    return precision.slope_noise(precision.absolute_noise(value, _BLEND_ERROR), point, 2 * _BLEND_ERROR)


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
    return precision.slope_noise(precision.absolute_noise(gradient, 2 * _BLEND_ERROR), point, 8 * _BLEND_ERROR)


def _curl(precision: Precision, state: Data, point: Data, octaves: Data, lacunarity: Data, gain: Data) -> Data:
    precision.lanes.fault(f"noise of more than {_MAX_OCTAVES} octaves", octaves > _MAX_OCTAVES)
    planar = point.shape[1] == 2
    total = np.zeros((1, 2 if planar else 3))
    for octave in range(min(int(octaves.max()), _MAX_OCTAVES)):
        wanted = (octave < octaves)[:, None]
        scaled = np.where(wanted, precision.relative_noise(point * lacunarity[:, None] ** octave), 0.0)
        a = _gradient(precision, state, scaled)
        if planar:
            curl = stack(-a[:, 1], a[:, 0])
        else:
            b = _gradient(precision, state := _seeded(state, _POTENTIAL_OFFSETS[0]), scaled)
            c = _gradient(precision, state := _seeded(state, _POTENTIAL_OFFSETS[1]), scaled)
            curl = stack(c[:, 1] - b[:, 2], a[:, 2] - c[:, 0], b[:, 0] - a[:, 1])
        total = total + np.where(wanted, gain[:, None] ** octave * curl, 0.0)
    return total


for _rank, _point in enumerate(("x", "xy", "xyz", "xyzt"), 1):
    _periods = " ".join(f"p{axis}" for axis in _point)
    formula("noise", f"state {_point}", "scalar", steps="one", lead=1)(_noise)
    formula("pnoise", f"state {_point} {_periods}", "scalar", steps="one", lead=1)(_periodic_noise)
    if _rank > 1:
        formula("curlnoise", f"state {_point} octaves=1 lacunarity=2.0 gain=0.5", "vec", lead=1)(_curl)
