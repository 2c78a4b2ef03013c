"""Warp's random numbers: the PCG hash of Jarzynski and Olano, "Hash Functions for GPU Rendering" (2020)."""

from collections.abc import Sequence

import numpy as np

from warpmill.reference.lanes import Lanes
from warpmill.reference.types import FLOAT, INT, UINT, Data
from warpmill.reference.values import Value

# `randn` is missing on purpose: the order of its two draws is up to the C++ compiler.
DRAWS = ("randf", "randi", "randu")


def _pcg(state: Data) -> Data:
    stepped = state.astype(np.uint32) * np.uint32(747796405) + np.uint32(2891336453)
    mixed = ((stepped >> ((stepped >> 28) + 4)) ^ stepped) * np.uint32(277803737)
    return np.asarray((mixed >> 22) ^ mixed)


def first_state(seed: Value, offset: Value | None = None) -> Value:
    start = seed.data.astype(np.uint32)
    return Value(UINT, _pcg(start if offset is None else start + _pcg(offset.data)))


def draw(lanes: Lanes, name: str, state: Value, limits: Sequence[Value]) -> tuple[Value, Value]:
    """The next state, and the number drawn."""
    bits = _pcg(state.data)
    if name == "randf":
        fraction = (bits >> 8) / 2.0**24
        data = limits[0].data + (limits[1].data - limits[0].data) * fraction if limits else fraction
        return Value(UINT, bits), lanes.result(FLOAT, data)
    data = bits
    if limits:
        low, high = (limit.data.astype(np.uint32) for limit in limits)
        lanes.fault("an empty range of random integers", low == high)
        data = bits % np.maximum(high - low, 1) + low
    return Value(UINT, bits), lanes.result(INT if name == "randi" else UINT, data)
