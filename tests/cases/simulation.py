"""A program for `capture`. It ends as its first argument says: with a status, or by `crash`."""

import os
import sys
from typing import Any

import numpy as np
import warp as wp

# What Warp says of each module has a time in it.
wp.config.log_level = wp.LOG_WARNING


@wp.struct
class Body:
    mass: wp.float16
    pose: wp.transform
    forces: wp.array[wp.vec3]


@wp.struct
class Spring:
    ends: wp.vec2i
    stiffness: float


def make_scale(factor):
    @wp.kernel(module="unique")
    def scale(x: wp.array[float], y: wp.array[float]):
        i = wp.tid()
        y[i] = x[i] * factor

    return scale


@wp.kernel
def square(x: wp.array[Any], y: wp.array[Any]):
    i = wp.tid()
    y[i] = x[i] * x[i]


@wp.kernel
def power(x: wp.array[float], n: int, y: wp.array[float]):
    i = wp.tid()
    product = float(1.0)
    for _k in range(n):
        product = product * x[i]
    y[i] = product


@wp.kernel
def pull(body: Body, springs: wp.array[Spring], weights: wp.array2d[float], out: wp.array[wp.vec3]):
    i = wp.tid()
    force = body.forces[springs[i].ends[1]] * springs[i].stiffness / float(body.mass)
    if weights:
        force *= weights[i, 0]
    out[i] = wp.transform_vector(body.pose, force)


@wp.kernel
def diffuse(u: wp.array2d[float], n: int, v: wp.array2d[float]):
    i, j = wp.tid()
    v[i, j] = u[(i + n - 1) % n, j] - 2.0 * u[i, j] + u[i, (j + n - 1) % n]


@wp.kernel
def gather(x: wp.array[float], picks: wp.array[int], y: wp.array[float]):
    i = wp.tid()
    y[i] = x[picks[i]]


@wp.kernel
def drift(speeds: wp.array[float], places: wp.array[float]):
    i = wp.tid()
    wp.atomic_add(places, i, wp.sin(speeds[i]))


@wp.kernel
def never_launched(x: wp.array[float]):
    x[wp.tid()] = 1.0


def main(ending):
    x, y = wp.array([0.75, 1.25, 1.5], dtype=float), wp.full(3, np.nan, dtype=float)
    for factor in (2.0, 3.0, 2.0):
        wp.launch(make_scale(factor), 3, [x, y])
    wp.launch(square, 3, [wp.array(x.numpy(), dtype=wp.float64), wp.zeros(3, dtype=wp.float64)])
    bases, powers = (wp.array(x.numpy(), dtype=float, requires_grad=True) for _ in range(2))
    command = wp.launch(power, 3, [bases, 0, powers], record_cmd=True)
    command.set_param_by_name("n", 4)
    command.launch()

    body, springs = Body(), [Spring(), Spring()]
    body.mass, body.pose = 2.0, wp.transform_identity()
    body.forces = wp.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], dtype=wp.vec3)
    for n, spring in enumerate(springs):
        spring.ends, spring.stiffness = wp.vec2i(n, 1 - n), 10.0 + n
    wp.launch(pull, 2, [body, wp.array(springs, dtype=Spring), None, wp.zeros(2, dtype=wp.vec3)])

    field = np.random.default_rng(0).random((300, 300), np.float32)
    wp.launch(diffuse, (300, 300), [field, 300, wp.zeros((300, 300))])
    wp.launch(gather, 3, [field.ravel(), wp.array([89_999, 5, 70_000], dtype=int), wp.zeros(3)])

    speeds = wp.zeros(3)
    for _ in range(2):
        wp.launch(drift, 3, [speeds, y])
        speeds.assign(x)
    print(y.numpy(), sys.stdin.read(), flush=True)
    if ending == "crash":
        os.abort()
    sys.exit(int(ending))


if __name__ == "__main__":
    with wp.ScopedDevice(os.environ.get("SIMULATION_DEVICE", "cpu")):
        main(sys.argv[1])
