"""What was ingested into the databases in tests/released. Each name says how the release judged it."""

import warp as wp


@wp.kernel
def passed_rightly(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    # Größe, not only ASCII.
    out[i] = wp.sin(x[i]) * x[i]


@wp.kernel
def passed_wrongly(x: wp.array[float], gain: wp.array[float]):
    i = wp.tid()
    x[i] *= gain[i]


@wp.kernel
def mismatched_rightly(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = wp.frac(x[i])


@wp.kernel
def mismatched_wrongly(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    pose = wp.transform()
    out[i] = x[i] * (2.0 + pose[6])


@wp.kernel
def not_run_rightly(x: wp.array[float], out: wp.array[float]):
    out[0] = x[wp.tid()]


@wp.func_native("return undeclared;")
def broken(a: float) -> float: ...


@wp.kernel
def failed_rightly(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = broken(x[i])


@wp.func
def whole_above(limit: float):
    k = int(0)
    while k < 8:
        if float(k) > limit:
            return k
        k += 1
    return 8


@wp.kernel
def failed_wrongly(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = x[i] * float(whole_above(x[i]))
