import math
from typing import Any

import warp as w
from warp import sin as sine

from library import shared
from library.shared import Body, Kind
from library.shared import scale as times

OPTIONS = {"damped": True}


@w.func
def scale(a: float):
    return a * 5.0


@w.func
def cube(a: float):
    return a * a * a


@w.func_grad(cube)
def cube_gradient(a: float, adj_result: float):
    w.adjoint[a] += 3.0 * a * a * adj_result


@w.kernel
def aliases(bodies: w.array(dtype=Body), kinds: w.array[int], out: w.array[w.vec3]):
    i = w.tid()
    # Free bodies only.
    if kinds[i] == Kind.FREE:
        out[i] = times(bodies[i].spin) + shared.GRAVITY * times(sine(bodies[i].mass * math.pi)) * scale(1.0)


@w.kernel(enable_backward=False, launch_bounds=128)
def options(x: w.array[shared.vec5], out: w.array[float]):
    i = w.tid()
    out[i] = w.dot(x[i], shared.vec5(1.5))


@w.kernel
def custom_gradient(x: w.array[float], out: w.array[float]):
    i = w.tid()
    out[i] = cube(x[i])


@w.kernel
def static(x: w.array[float], out: w.array[float]):
    i = w.tid()
    total = float(0.0)
    for k in range(w.static(1 + 2)):
        total += x[i] * w.static(k * 0.5)
    out[i] = total * w.static(math.sqrt(4.0))


@w.kernel
def attributes(x: w.array[float], out: w.array[w.float64]):
    i = w.tid()
    out[i] = w.float64(shared.soften(x[i]) + shared.soften.plainly(w.max(x[i], shared.FLOOR))) * w.float64(math.pi)


@w.kernel
def generic(x: w.array[Any], factor: Any):
    i = w.tid()
    x[i] = x[i] * factor


w.overload(generic, [w.array[float], float])
w.overload(generic, [w.array[w.float64], w.float64])


@w.kernel
def generic_without_overloads(x: w.array[Any]):
    x[w.tid()] = x[0]


def make_shift(amount):
    @w.kernel
    def shift(x: w.array[float], out: w.array[float]):
        i = w.tid()
        if w.static(OPTIONS["damped"]):
            out[i] = x[i] + amount

    return shift


shift_up, shift_down = make_shift(1.0), make_shift(-1.0)


def never_used_factory():
    @w.kernel
    def unmade(x: w.array[float]):
        x[0] = 1.0

    return unmade
