"""The program that was captured into the databases in tests/released. Its numbers stand for private data."""

import warp as wp


@wp.kernel
def blend(x: wp.array[float], share: float, out: wp.array[float]):
    i = wp.tid()
    out[i] = share * x[i] + (1.0 - share) * wp.cos(x[i])


@wp.kernel
def fractions(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = x[i] * wp.frac(x[i])


private = wp.array([1.640625, 2.578125, 3.921875], dtype=float, device="cpu")
wp.launch(blend, 3, [private, 0.296875, wp.zeros(3, device="cpu")], device="cpu")
wp.launch(fractions, 3, [private, wp.zeros(3, device="cpu")], device="cpu")
