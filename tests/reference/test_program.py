"""The judge of real launches, on snapshots that are made by hand from NumPy arrays."""

import numpy as np
import pytest

from warpmill.reference.inputs.candidates import candidate_of
from warpmill.reference.language.module import Module
from warpmill.reference.program.faults import Judge
from warpmill.reference.program.snapshot import Header, Overwritten, Place, Snapshot, kept_indices, shrunk
from warpmill.reference.program.views import corner, laid_out

pytestmark = pytest.mark.fast
TYPES = {"x": "float", "y": "float", "w": "float", "n": "int", "v": "wp.vec2"}


def floats(count):
    return np.linspace(0.5, 2.0, count, dtype=np.float32)


def ints(*values):
    return np.array(values, np.int32)


def launch_of(body, threads, grads="", most=1 << 20, **arrays):
    params = ", ".join(f"{name}: wp.array[{TYPES[name]}]" for name in arrays)
    lines = "".join(f"    {line}\n" for line in ("i = wp.tid()", *body.split("; ")))
    headers, args = {}, {}
    for name, data in arrays.items():
        address, shape = data.ctypes.data, data.shape[:1]
        headers[name] = Header(address, (name in grads) * (address + 1), shape, data.strides[:1], data[:1].nbytes or 4)
        args[name] = data[kept_indices(shape, shrunk(shape, most))[0]]
    snapshot = Snapshot(place=Place("sim.py", 7), dim=(threads,), on_tape=bool(grads), headers=headers, args=args)
    return Module(f"import warp as wp\n@wp.kernel\ndef kernel({params}):\n{lines}"), snapshot


def judge(*args, **more):
    return Judge(*launch_of(*args, **more), label=lambda place: f"{place.file}:{place.line}")


X, PAIRS, LARGE = floats(8), floats(8).reshape(4, 2), floats(200_000)


@pytest.mark.parametrize(
    ("body", "threads", "given", "said", "of_gradient"),
    [
        (
            "y[i] = x[i + 1]",
            8,
            {"x": X, "y": floats(8)},
            "reads `x` out of bounds (launch at sim.py:7, thread 7",
            False,
        ),
        ("y[i - 9] = x[i]", 8, {"x": X, "y": floats(8)}, "writes `y` out of bounds", False),
        ("y[i] = x[0]", 1, {"x": floats(0), "y": floats(1)}, "reads `x` out of bounds", False),
        ("y[i + 1] = x[i]", 200_000, {"x": LARGE, "y": LARGE.copy(), "most": 64}, "thread 199999 uses", False),
        ("y[wp.atomic_add(n, 0, 1)] = x[i]", 4, {"x": X, "n": ints(0), "y": floats(3)}, "writes `y` out of", False),
        ("y[n[i]] = x[i]", 3, {"x": X, "n": ints(0, 1, 0), "y": floats(2)}, "different values to one cell", False),
        ("y[n[i]] = x[i]", 3, {"x": X, "n": ints(0, 1, 0), "y": floats(2), "grads": "xy"}, "different values", True),
        ("y[0] = y[0] + x[i]", 4, {"x": X, "y": floats(1)}, "a cell of `y` that another reads", False),
        ("y[0] = wp.max(y[0], x[i])", 4, {"x": X, "y": floats(1)}, "threads race", False),
        ("y[i] = x[i]", 7, {"x": X[:7], "y": X[1:]}, "`x` and `y` share memory, and threads race", False),
        ("y[i] = v[i][0]", 4, {"v": PAIRS, "y": PAIRS.ravel()}, "`v` and `y` share memory, and threads race", False),
        ("y[i] = wp.exp(x[i])", 8, {"x": X, "y": X, "grads": "xy"}, "destroys what the gradient needs", True),
    ],
)
def test_a_faulty_launch_is_reported(body, threads, given, said, of_gradient):
    (fault,) = judge(body, threads, **given).own_faults()
    assert said in str(fault) and fault.of_gradient == of_gradient


@pytest.mark.parametrize(
    ("body", "threads", "given"),
    [
        ("wp.atomic_add(y, 0, x[i])", 8, {"x": X, "y": floats(1)}),
        ("y[i] = wp.atomic_max(w, 0, x[i])", 8, {"x": X, "w": floats(1), "y": floats(8)}),
        ("y[wp.atomic_add(n, 0, 1)] = x[i]", 4, {"x": X, "n": ints(0), "y": floats(4)}),
        ("if n[0] == 0: n[0] = 1", 8, {"n": ints(0)}),
        ("y[n[i]] = float(n[i])", 3, {"n": ints(1, 0, 1), "y": floats(2), "grads": "y"}),
        ("v[i // 2][i % 2] = x[i] + 1.0", 8, {"x": X, "v": PAIRS}),
        ("y[i] = x[i] * x[i]", 4, {"x": X[::2], "y": X[1::2], "grads": "xy"}),
        ("y[i] = x[i] * w[7 - i]", 8, {"x": X, "w": X, "y": floats(8), "grads": "xwy"}),
        ("y[i] = wp.exp(x[i])", 8, {"x": X, "y": X}),
        ("y[i] = 2.0 * x[i]", 8, {"x": X, "y": X, "grads": "xy"}),
        ("y[i] = x[i - 8]", 8, {"x": X, "y": floats(8)}),
        # The indices that were not copied must not be taken for zeros.
        ("y[n[i] - 1000] = x[i]", 99, {"x": LARGE, "n": ints(*range(1000, 1099)), "y": floats(99), "most": 16}),
    ],
)
def test_a_harmless_launch_is_not_reported(body, threads, given):
    assert judge(body, threads, **given).own_faults() == []


@pytest.mark.parametrize(
    ("body", "grads", "array", "is_harmed"),
    [
        ("y[i] = x[i] * x[i]", "xy", "x", True),
        ("y[i] = wp.sqrt(x[i])", "xy", "x", True),
        ("y[i] = w[i] * x[i]", "xy", "w", True),
        ("y[i] = w[i] * x[i]", "xwy", "x", True),
        ("y[i] = x[n[i]]", "xy", "n", True),
        ("y[i] = w[i] * x[i]", "xy", "x", False),
        ("y[i] = 3.0 * x[i] + wp.sin(w[i])", "xwy", "x", False),
        ("y[i] += wp.exp(x[i])", "xy", "y", False),
        ("y[i] = x[i] * x[i]", "x", "x", False),
    ],
)
def test_an_overwrite_is_reported_only_if_the_gradient_needs_the_values(body, grads, array, is_harmed):
    arrays = {"x": floats(4), "w": floats(4), "n": ints(0, 1, 2, 3), "y": floats(4)}
    later = Overwritten({array: 0 * arrays[array]}, np.zeros(4, int), [("a copy", Place("sim.py", 9))])
    faults = judge(body, 4, grads, **arrays).later_faults({array: later})
    assert [(f.place, f.example) for f in faults] == [("sim.py:7", "overwritten by a copy at sim.py:9")] * is_harmed


def test_a_test_case_keeps_the_views_and_the_shared_memory_of_its_launch():
    module, real = launch_of("y[i] = x[i + 1] + w[i]", 3, x=X[:4], w=floats(6)[::2], y=X[1:4])
    launch = laid_out(module, corner(module, real), real.headers, with_aliases=True)
    assert (launch.strides, launch.aliases["y"]) == ({"w": (8,)}, ("x", 1, (3,), (1,)))
    result = candidate_of(module, launch).memory.buffers["x"].data[0]
    assert result == pytest.approx([X[0], *(X[1:4] + floats(6)[::2])])
