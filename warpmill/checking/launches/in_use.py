"""The launch whose gradients already hold values, as they do for every launch of a tape but the last."""

from dataclasses import replace

import numpy as np

from warpmill.reference.case import UNCHECKED, Arrays, Case
from warpmill.reference.inputs.candidates import Candidate, repeated, run_like
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.language.module import Module
from warpmill.reference.machine.lanes import Mode, spread
from warpmill.reference.machine.types import Data

# A power of two, so that adding it to an output's starting value loses no digit.
_SHIFT = 2.0**-10


def with_gradients_in_use(module: Module, ordinary: Case, base: Candidate, random: Random) -> Case:
    """Return the ordinary case with values in its inputs' gradients, and with its outputs' gradients expected too.

    An adjoint must add to the gradient of what was read. It must clear the gradient of what was overwritten, since an
    earlier launch that wrote there had no effect, and keep the gradient of what was added to or left alone.
    """
    start, grads = dict(ordinary.output_grads), dict(ordinary.expected_grads)
    atols = dict(ordinary.atols["expected_grads"])
    for path, new in ordinary.expected_grads.items():
        if path not in ordinary.output_grads:
            # Of the sign and size of the new gradient, so that neither is lost in the sum.
            held = np.where(new == 0, 1, new) * np.round(random.uniform(0.5, 1.0, new.shape), 2)
            start[path] = np.where(np.isfinite(2 * new), held, 0).astype(new.dtype)
            grads[path] = new + start[path]
    outputs = [path for path in ordinary.output_grads if path not in grads]
    for path, share in _shares_kept(module, ordinary, outputs).items():
        grads[path] = np.where(share == 1, start[path], 0).astype(start[path].dtype)
        is_plain = np.isin(share, (0, 1)) & ~spread(_under_min_or_max(base, path), share)
        atols[path] = np.where(is_plain, 0.0, UNCHECKED)
    return replace(
        ordinary,
        output_grads=start,
        expected_grads=grads,
        atols={**ordinary.atols, "expected_grads": atols},
        where="gradients already hold values, as in a tape of several launches",
    )


def _shares_kept(module: Module, case: Case, outputs: list[str]) -> Arrays:
    """Return how much of each output's starting value is in its result: 0 if it was overwritten, and else 1."""
    if not outputs:
        return {}
    trials = repeated(case.args, 2)
    trials |= {path: np.stack([case.args[path], case.args[path].astype(float) + _SHIFT]) for path in outputs}
    buffers = run_like(module, case, trials, Mode(exact=True)).buffers
    return {path: np.round(np.diff(buffers[path].data, axis=0)[0] / _SHIFT, 2) for path in outputs}


def _under_min_or_max(base: Candidate, path: str) -> Data:
    """Mark the cells of `atomic_min` and `atomic_max`. These start from a bound, whose gradient nobody wants."""
    buffer = base.memory.buffers[path]
    marked = np.zeros(base.args[path].shape[: base.args[path].ndim - len(buffer.type.shape)], bool)
    marked.flat[base.touches(path, ("min", "max"))[0]] = True
    return marked
