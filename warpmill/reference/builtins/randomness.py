"""Warp's random numbers: the PCG hash of Jarzynski and Olano, "Hash Functions for GPU Rendering" (2020)."""

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import FLOAT, INT, UINT, Data


def _pcg(state: Data) -> Data:
    stepped = state.astype(np.uint32) * np.uint32(747796405) + np.uint32(2891336453)
    mixed = ((stepped >> ((stepped >> 28) + 4)) ^ stepped) * np.uint32(277803737)
    return np.asarray((mixed >> 22) ^ mixed)


@builtin("rand_init")
def _first_state(call: Call, seed: Numeric, offset: Numeric | None = None) -> Numeric:
    start = seed.data.astype(np.uint32)
    return Numeric(UINT, _pcg(start if offset is None else start + _pcg(offset.data)))


# `randn` is missing on purpose: the order of its two draws is up to the C++ compiler.
@builtin("randf", "randi", "randu")
def _draw(call: Call, state: Numeric, *limits: Numeric) -> Numeric:
    lanes, name, bits = call.lanes, call.name, _pcg(state.data)
    call.update(0, Numeric(UINT, bits))
    if name == "randf":
        fraction = (bits >> 8) / 2.0**24
        data = limits[0].data + (limits[1].data - limits[0].data) * fraction if limits else fraction
        return lanes.result(FLOAT, data)
    data = bits
    if limits:
        low, high = (limit.data.astype(np.uint32) for limit in limits)
        lanes.fault("an empty range of random integers", low == high)
        data = bits % np.maximum(high - low, 1) + low
    return lanes.result(INT if name == "randi" else UINT, data)
