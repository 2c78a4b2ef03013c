"""Gradients by central differences of exact runs."""

from collections.abc import Mapping

import numpy as np

from warpmill.reference.inputs.sampling import Random
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.lanes import Mode
from warpmill.reference.machine.types import Data

# About the cube root of float64's precision, which balances truncation against rounding.
STEP = 2.0**-19
_MAX_LANES = 8192


class KinkError(Exception):
    """The slopes on the two sides of some input differ, so there is no gradient to expect."""


def gradients(
    module: Module,
    dim: tuple[int, ...],
    args: Mapping[str, Data],
    output_grads: Mapping[str, Data],
    varied: Mapping[str, Data],
    noise: Random | None = None,
) -> dict[str, Data]:
    """Of the sum of `output_grads` times the outputs, by each number that `varied` marks in an argument."""
    places = [(path, int(position)) for path, marks in varied.items() for position in np.flatnonzero(marks)]
    grads = {path: np.zeros(args[path].shape) for path in varied}
    batch = max(1, _MAX_LANES // (2 * int(np.prod(dim))))
    for start in range(0, len(places), batch):
        some = places[start : start + batch]
        count = 2 * len(some) + 1
        trials = {path: np.broadcast_to(data, (count, *data.shape)) for path, data in args.items()}
        trials |= {path: trials[path].astype(np.float64, order="C") for path in varied}
        for n, (path, position) in enumerate(some):
            trials[path].reshape(count, -1)[2 * n + 1 : 2 * n + 3, position] += (STEP, -STEP)
        buffers = run(module, dim, trials, Mode(exact=True, noise=noise)).buffers
        change = np.zeros(count)
        for path, weights in output_grads.items():
            outputs = buffers[path].data.reshape(count, -1)
            change += ((outputs - outputs[0]) * weights.ravel()).sum(axis=1)
        above, below = change[1::2] / STEP, -change[2::2] / STEP
        if noise is None and not np.all(np.abs(above - below) <= 1e-3 * (1 + np.abs(above) + np.abs(below))):
            raise KinkError
        for (path, position), slope in zip(some, (above + below) / 2, strict=True):
            grads[path].flat[position] = slope
    return grads
