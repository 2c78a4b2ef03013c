import json
import subprocess
import sys

import numpy as np
import pytest

from tests.support.kernels import checked, generated, kernel_source, verdict
from warpmill.reference.case import from_json, to_json
from warpmill.reference.compare import forward_mismatch
from warpmill.reference.inputs.case_builder import build_case
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError

XY = "x: wp.array[float], y: wp.array[float]"


def designed(source):
    return build_case(Module(source), source)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (["y[0] = x[i]"], "race"),
        (["y[i] = x[i]", "x[(i + 1) % 4] = 1.0"], "race"),
        (["wp.atomic_add(y, 0, x[i])", "x[i] = y[0]"], "race"),
        (["x[i] = wp.atomic_add(y, 0, 1.0)"], "race"),
        (["y[i] = x[i - 5000]"], "before the start"),
        (["y[i] = x[i + 5000]"], "past the end"),
        (["y[i] = wp.log(-wp.abs(x[i]))"], "not finite"),
        (["y[i] = 0.0", "if x[i] * x[i] < -1.0:", "    y[i] = 1.0"], "differ from zeros"),
        (["y[i] = x[i] + wp.atan2(0.0, wp.dot(wp.vec2(x[i] - x[i]), wp.vec2(-1.0)))"], "sign of a zero"),
        (["y[i] = float(wp.cos(wp.float64(x[i] * x[i]) + wp.float64(1.0e9)))"], "angle so large"),
        (["y[i] = y[i]"], "changes an array"),
        (["y[i] = wp.volume_lookup_f(wp.uint64(1), i, i, i)"], "a volume that is none"),
        (["y[i] = float(2147483647 + (i + 1))"], "overflow"),
        (["while x[i] * x[i] >= 0.0:", "    y[i] = 1.0"], "loop of more than"),
        (["if i > 0:", "    a = x[i]", "y[i] = a"], "before it is assigned"),
        (["y[i] = (wp.sin(x[i]) + 1.0e6) - 1.0e6"], "rounding"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_its_reason(body, reason):
    with pytest.raises(UnsupportedError, match=reason):
        designed(kernel_source(f"{XY}, n: wp.array[int]", *body))


@pytest.mark.parametrize(
    "body",
    [
        ["y[i] = x[i] * float(wp.atomic_add(n, 0, 1))"],
        # In step, threads come to the counter one at a time, so only another interleaving shows it.
        ["for k in range(12):", "    if k + i == 11:", "        y[i] = float(wp.atomic_add(n, 0, 1) * i)"],
    ],
)
def test_results_that_depend_on_the_order_of_threads_hold_only_in_order(body):
    case = designed(kernel_source(f"{XY}, n: wp.array[int]", *body))
    tickets = case.args["n"][0] + np.arange(case.dim[0])
    factors = case.args["x"] if len(body) == 1 else np.arange(case.dim[0])
    assert case.only_in_order and np.allclose(case.expected["y"], tickets * factors)


@pytest.mark.parametrize(
    "body",
    [
        ["if x and not (not y):", "    y[i] = x[i] * 2.0"],
        ["if i >= 0 or small(x[i]):", "    y[i] = x[i] * 2.0"],
        ["y[i] = x[i] * 2.0 if i >= 0 else float(small(x[i]))"],
        ["y[i] = x[i] * 2.0", "while small(0.0):", "    break"],
    ],
)
def test_arrays_are_true_and_a_helper_that_no_thread_reaches_is_not_run(compiler, body):
    helper = "@wp.func\ndef small(a: float):\n    if a < 1.0:\n        return True\n    return False"
    assert verdict(checked(compiler, [kernel_source(XY, *body, before=helper)])[0]) == ("passed", "passed")


def test_a_constant_is_computed_as_python_does(compiler):
    constants = "PAGE = wp.int64(1 << 31)\nMASK = wp.constant(wp.int64((1 << 40) - 1))"
    source = kernel_source("n: wp.array[wp.int64]", "n[i] = (n[i] + PAGE) & MASK", before=constants)
    assert checked(compiler, [source])[0].forward_check == "passed"


def test_the_work_on_one_kernel_is_bounded(monkeypatch):
    monkeypatch.setattr("warpmill.reference.language.module.MAX_WORK", 5_000)
    with pytest.raises(UnsupportedError, match="too long"):
        designed(kernel_source(XY, "for a in range(200):", "    for b in range(200):", "        y[i] += x[i]"))
    assert designed(kernel_source(XY, "for a in range(2):", "    y[i] += x[i]")).coverage == 1


def test_an_unsupported_kernel_is_stored_as_compiled_and_not_run(compiler):
    (sample,) = checked(compiler, [kernel_source(XY, "y[0] = x[i]")])
    assert (verdict(sample), sample.level, sample.decisive, sample.test_case) == (
        ("not_run", "not_run"),
        "run",
        True,
        None,
    )
    assert "race" in sample.detail


def test_arrays_grow_to_fit_and_rare_branches_are_reached():
    body = ["if x[3 * i + 2] > 1.8:", "    if x[3 * i] < -1.5:", "        y[i] = x[3 * i + 1]"]
    found = designed(kernel_source(XY, *body))
    assert found.coverage == 1
    assert len(found.args["x"]) == 3 * found.dim[0]


def test_lines_that_no_input_reaches_are_named_and_a_constant_conditions_are_not(compiler):
    body = [
        "y[i] = x[i]",
        "if x[i] * x[i] < -1.0:",
        "    y[i] = 1.0",
        "    x[i] = 2.0",
        "if wp.static(1 > 2):",
        "    y[i] = 3.0",
    ]
    source = kernel_source(XY, *body)
    (sample,) = checked(compiler, [source])
    line = source.splitlines().index("        y[i] = 1.0") + 1
    assert (verdict(sample), sample.detail) == (("passed", "passed"), f"not reached: lines {line}-{line + 1}")
    # Four of six statements, and the missing `else`.
    assert sample.coverage == pytest.approx(5 / 7)


def test_slots_may_come_in_any_order_but_a_slot_keeps_its_values_together():
    params = f"{XY}, count: wp.array[int], source: wp.array[int]"
    case = designed(kernel_source(params, "slot = wp.atomic_add(count, 0, 1)", "y[slot] = x[i]", "source[slot] = i"))
    right = case.args | case.expected
    turned = {path: right[path][::-1] for path in ("y", "source")}
    assert forward_mismatch(case, right | turned) is None
    assert forward_mismatch(case, right | {"y": turned["y"]}) is not None


def test_a_helper_in_which_some_inputs_get_stuck_does_not_end_the_search():
    helper = "@wp.func\ndef settle(a: int):\n    while a != 1000:\n        a = a\n    return 2.0\n"
    body = ("y[i] = x[i]", "if n[i] == 3:", "    y[i] = x[i] * settle(n[i])")
    case = designed(kernel_source(f"{XY}, n: wp.array[int]", *body).replace("@wp.kernel", f"{helper}@wp.kernel"))
    assert 3 not in case.args["n"][: case.dim[0]] and (case.expected["y"] == case.args["x"]).all()


@pytest.mark.parametrize("spelling", ["wp.array[float, 2]", "wp.array[float, Literal[2]]", "wp.array2d(dtype=float)"])
def test_an_arrays_rank_is_read_from_each_spelling(spelling):
    assert designed(kernel_source(f"x: {spelling}, y: wp.array[float]", "y[i] = x[i, 1]")).args["x"].ndim == 2


def test_expected_gradients_are_the_true_ones():
    case = designed(kernel_source(XY, "y[i] = wp.sin(x[i]) * x[i]"))
    x = case.args["x"].astype(float)
    np.testing.assert_allclose(
        case.expected_grads["x"], case.output_grads["y"] * (np.cos(x) * x + np.sin(x)), atol=1e-6
    )


NESTED = """
@wp.struct
class Cell:
    on: bool
    weight: wp.float64
    shift: wp.vec3

@wp.struct
class Model:
    tag: wp.int8
    cells: wp.array[Cell]
    scale: float

@wp.func
def changed(v: wp.vec3):
    v[0] = 9.0
    return v[0]
"""


def test_copies_structs_and_four_dimensions_behave_as_in_warp(compiler):
    plain = "@wp.kernel(enable_backward=False)"
    copies = ["v = p[i]", "w = v", "w[1] = 5.0", "p[i] = v * changed(v) + w"]
    fields = ["c = m.cells[i]", "if c.on:", "    y[i] = c.shift[1] * m.scale * float(c.weight) + float(m.tag)"]
    grid = kernel_source("a: wp.array4d[float], b: wp.array4d[float]", "b[i, j, k, w] = a[w, k, j, i] * 2.0")
    sources = [
        kernel_source("p: wp.array[wp.vec3]", *copies, before=NESTED, decorator=plain),
        kernel_source("m: Model, y: wp.array[float]", *fields, before=NESTED),
        grid.replace("i = wp.tid()", "i, j, k, w = wp.tid()"),
        kernel_source(
            "x: wp.array[int], y: wp.array[int]", "y[i] = wp.atomic_cas(x, i, 1, 7) + wp.atomic_exch(x, i, 3)"
        ),
    ]
    expected = [("passed", "no_backward"), ("passed", "passed"), ("passed", "passed"), ("passed", "not_run")]
    assert list(map(verdict, checked(compiler, sources))) == expected


def test_a_case_survives_its_json_and_is_the_same_each_time():
    for kernel in generated(40):
        module = Module(kernel.source)
        case = build_case(module, kernel.source)
        text = to_json(module, case)
        assert text == to_json(module, designed(kernel.source)) == to_json(module, from_json(module, text))
        assert json.loads(text).keys() >= {"dim", "args", "expected", "output_grads", "expected_grads", "rtol", "atol"}
        for path, data in from_json(module, text).args.items():
            np.testing.assert_array_equal(data, case.args[path])


def test_the_reference_loads_neither_warp_nor_the_generator():
    script = "import sys, warpmill.reference.inputs.case_builder; "
    script += " print([m for m in sys.modules if m == 'warp' or m.startswith('warpmill.generate')])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
