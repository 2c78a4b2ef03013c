import pytest

from tests.support.commands import warpmill
from tests.support.kernels import kernel_source
from warpmill.derive.reducer.search import BUDGET, shrink

PARAMS = "x: wp.array[float], g: wp.array[float], n: int, y: wp.array[float], z: wp.array[float]"
FOLD = "@wp.func\ndef fold(value: float, gain: float):\n    return wp.frac(value * gain) + wp.sin(value)\n"
BURIED = kernel_source(
    PARAMS,
    "# The mean of some gains.",
    "total = float(0.0)",
    "for k in range(n):",
    "    gain = wp.tanh(g[k])",
    "    total += gain",
    "z[i] = total + x[i]",
    "if x[i] > -1.0:",
    "    y[i] = 2.0 * fold(x[i], 1.5) - total",
    "else:",
    "    y[i] = wp.cos(x[i])",
    before=FOLD,
)


@pytest.mark.fast
def test_a_reduction_keeps_only_what_the_predicate_needs():
    reduced = shrink(BURIED, lambda sources: ["wp.tanh" in source for source in sources])
    assert reduced.source.count("\n    ") == 2 and "wp.tanh" in reduced.source and "fold" not in reduced.source
    assert 0 < reduced.checked < BUDGET


@pytest.mark.fast
def test_a_source_that_nothing_can_be_taken_from_is_returned_as_it_was():
    assert shrink(BURIED, lambda sources: [False] * len(sources)).source == BURIED


@pytest.mark.fast
def test_no_step_lets_a_loops_last_value_out_which_would_be_a_wrong_gradient_of_its_own():
    offered = []
    shrink(BURIED, lambda sources: offered.extend(sources) or [False] * len(sources))
    in_loop = [source for source in offered if "for k in" in source]
    assert len(in_loop) > 10
    assert not any("= gain\n" in source.replace("+= gain", "") or "        total = " in source for source in in_loop)


@pytest.mark.fast
def test_what_a_custom_gradient_is_of_stays_whole_since_a_change_would_make_that_gradient_wrong():
    inner = "@wp.func\ndef inner(v: float):\n    return v * v + v\n"
    outer = "@wp.func\ndef outer(v: float):\n    return inner(v)\n"
    gradient = "@wp.func_grad(outer)\ndef adj(v: float, g: float):\n    wp.adjoint[v] += g * (2.0 * v + 1.0)\n"
    source = kernel_source(PARAMS, "y[i] = outer(x[i]) + g[i]", before=inner + outer + gradient)
    reduced = shrink(source, lambda sources: ["func_grad" in each for each in sources]).source
    assert inner in reduced and "g[i]" not in reduced


def test_show_prints_a_script_with_the_few_lines_that_cause_a_wrong_gradient(tmp_path):
    (tmp_path / "library.py").write_text(BURIED)
    found = warpmill("ingest", "library.py", "--target", "cpu", "--jobs", 1, cwd=tmp_path).stdout
    kernel_id = found.partition("; id ")[2][:12]
    shown = warpmill("show", kernel_id, "--repro", "--reduce", cwd=tmp_path)
    assert "reduced 17 lines to 5" in shown.stderr and "x.grad[0] is 0.0" in shown.stderr
    assert "    i = wp.tid()\n    y[i] = wp.frac(x[i])\n" in shown.stdout and "fold" not in shown.stdout
    assert "give --repro too" in warpmill("show", kernel_id, "--reduce", cwd=tmp_path, status=2).stderr
