"""The launch whose gradients already hold values, as they do for every launch of a tape but the last."""

from dataclasses import replace

import numpy as np

from warpmill.reference.case import UNCHECKED, Case
from warpmill.reference.inputs.candidates import Candidate
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.machine.types import Data


def with_gradients_in_use(ordinary: Case, base: Candidate, random: Random) -> Case:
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
    for path in (path for path in ordinary.output_grads if path not in grads):
        stored, added, bounded = (_touched(base, path, kinds) for kinds in (("store",), ("add",), ("min", "max")))
        cleared = stored & (ordinary.expected[path] != ordinary.args[path])
        # A store may be to another component only. The bound that a minimum starts from needs no gradient.
        unknown = (stored & ~cleared) | (stored & added & bool(base.memory.buffers[path].type.shape)) | bounded
        grads[path] = np.where(cleared, 0, start[path]).astype(start[path].dtype)
        atols[path] = np.where(unknown, UNCHECKED, 0.0)
    return replace(
        ordinary,
        output_grads=start,
        expected_grads=grads,
        atols={**ordinary.atols, "expected_grads": atols},
        where="gradients already hold values, as in a tape of several launches",
    )


def _touched(base: Candidate, path: str, kinds: tuple[str, ...]) -> Data:
    """Mark the numbers of an array whose cells had these kinds of access."""
    marked = np.zeros(base.args[path].shape, bool)
    marked.reshape(-1, *base.memory.buffers[path].type.shape)[base.touches(path, kinds)[0]] = True
    return marked
