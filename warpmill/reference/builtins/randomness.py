"""Warp's random numbers: the PCG hash of Jarzynski and Olano, "Hash Functions for GPU Rendering" (2020)."""

from collections.abc import Callable

import numpy as np

from warpmill.reference.builtins.precision import Precision
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import FLOAT, INT, UINT, Data, Tensor
from warpmill.reference.machine.values import stack

# From this mean on, Warp draws Poisson numbers by a rejection method whose tests are all near their edges.
_LARGE_MEAN = 10.0


def _pcg(state: Data) -> Data:
    stepped = state.astype(np.uint32) * np.uint32(747796405) + np.uint32(2891336453)
    mixed = ((stepped >> ((stepped >> 28) + 4)) ^ stepped) * np.uint32(277803737)
    return np.asarray((mixed >> 22) ^ mixed)


def seeded(seed: Data, offset: Data) -> Data:
    return _pcg(seed.astype(np.uint32) + _pcg(offset))


def fractions(state: Data, count: int) -> tuple[list[Data], Data]:
    """So many draws from [0, 1), and the state after them."""
    drawn = []
    for _ in range(count):
        state = _pcg(state)
        drawn.append((state >> 8) / 2.0**24)
    return drawn, state


@builtin("rand_init")
def _first_state(call: Call, seed: Numeric, offset: Numeric | None = None) -> Numeric:
    return Numeric(UINT, _pcg(seed.data) if offset is None else seeded(seed.data, offset.data))


# `randn` is missing on purpose: the order of its two draws is up to the C++ compiler.
@builtin("randf")
def _draw_float(call: Call, state: Numeric, /, low: Numeric | None = None, high: Numeric | None = None) -> Numeric:
    (data,), after = fractions(state.data, 1)
    call.update(0, Numeric(UINT, after))
    if low is not None and high is not None:
        data = low.data + Precision(call.lanes, FLOAT).rough((high.data - low.data) * data)
    return call.lanes.result(FLOAT, data)


@builtin("randi", "randu")
def _draw_integer(call: Call, state: Numeric, /, low: Numeric | None = None, high: Numeric | None = None) -> Numeric:
    data = _pcg(state.data)
    call.update(0, Numeric(UINT, data))
    if low is not None and high is not None:
        start, end = low.data.astype(np.uint32), high.data.astype(np.uint32)
        call.lanes.fault("an empty range of random integers", start == end)
        data = data % np.maximum(end - start, 1) + start
    return call.lanes.result(INT if call.name == "randi" else UINT, data)


def _ring(turn: Data) -> Data:
    return stack(np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn))


def _cap(depth: Data, turn: Data) -> Data:
    """The point of the unit sphere that lies `depth` below its top."""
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
    draws, after = fractions(state.data, count)
    call.update(0, Numeric(UINT, after))
    # An angle of up to a full turn is rounded before its sine is taken.
    data = Precision(call.lanes, FLOAT).blurred(point(*draws), 4.0)
    return call.lanes.result(Tensor("vec", FLOAT.dtype, data.shape[1:]), data)


@builtin("poisson")
def _poisson(call: Call, state: Numeric, /, lam: Numeric) -> Numeric:
    """Knuth's method: count the draws before their product falls to exp(-lam)."""
    call.lanes.fault("a Poisson mean of 10 or more", lam.data >= _LARGE_MEAN)
    bits, limit = np.broadcast_arrays(state.data, np.exp(-lam.data))
    going = np.broadcast_to((lam.data != 0) & (lam.data < _LARGE_MEAN), bits.shape)
    product, count = np.ones(len(bits)), np.zeros(len(bits), np.uint32)
    while going.any():
        (fraction,), after = fractions(bits, 1)
        bits, product = np.where(going, after, bits), product * fraction
        Precision(call.lanes, FLOAT).clear_of(product - limit, limit, among=going)
        going = going & (product > limit)
        count += going
    call.update(0, Numeric(UINT, bits))
    return Numeric(UINT, count)
