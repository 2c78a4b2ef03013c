"""A program for `capture` whose kernels are right, but which uses them wrongly unless it is given an argument."""

import sys

import warp as wp

wp.config.log_level = wp.LOG_WARNING


@wp.func
def weighted(a: float, weight: float):
    return wp.sin(a) * weight


@wp.func_grad(weighted)
def weighted_by_a_constant(a: float, weight: float, gradient: float):
    wp.adjoint[a] += wp.cos(a) * weight * gradient


@wp.kernel
def weigh(x: wp.array[float], weights: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = weighted(x[i], weights[i])


@wp.kernel
def squash(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.tanh(x[i])


@wp.kernel
def fraction(x: wp.array[float]):
    i = wp.tid()
    x[i] = wp.frac(x[i])


@wp.kernel
def advance(step: int, path: wp.array[float]):
    path[step + 1] = 0.5 * path[step]


def main(is_mended):
    x, y = (wp.array([0.4375, 1.25, 1.5], dtype=float, requires_grad=True) for _ in range(2))
    with wp.Tape():
        wp.launch(weigh, 3, [x, wp.ones(3), y])  # needs x
        (y if is_mended else x).zero_()  # loses x
    plain = wp.array([1.75, 2.25, 3.5, 4.125], dtype=float)
    wp.launch(fraction, 4, [plain])
    for start in (2, 2 if is_mended else 1):
        command = wp.launch(squash, 2, [plain[:2], plain[start : start + 2]], record_cmd=True)
        command.launch()  # overlaps
    path = wp.ones(101)[:100]
    for step in range(99 if is_mended else 100):
        wp.launch(advance, 1, [step, path])  # overruns


if __name__ == "__main__":
    with wp.ScopedDevice("cpu"):
        main(is_mended=bool(sys.argv[1:]))
