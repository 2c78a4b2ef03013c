"""The parts of a repro script that only some test cases need."""

import json
import subprocess
import sys

import pytest

from tests.support.commands import environment
from tests.support.kernels import kernel_source
from warpmill.dataset.repro import repro_script

SOURCE = kernel_source(
    "x: wp.array[float], pairs: wp.array[Pair], bag: Bag",
    "pairs[i] = Pair(i, wp.vec2(x[i], 1.0))",
    "bag.twice[i] = 2.0 * x[i]",
    before="@wp.struct\nclass Pair:\n    id: int\n    at: wp.vec2\n\n"
    "@wp.struct\nclass Bag:\n    twice: wp.array[float]",
    decorator="@wp.kernel(launch_bounds=(2, 1), cluster_dim=2)",
)


def pairs(*ids, xs=(1.0, 2.0, 3.0)):
    return [{"id": n, "at": [xs[n], 1.0]} for n in ids]


def case_with(ids=(0, 1, 2), twice=(2.0, 4.0, 6.0), xs=(1.0, 2.0, 3.0), grads=(2.0, 2.0, 2.0), **keys):
    return {
        "dim": [3],
        "args": {"x": [1.0, 2.0, 3.0], "pairs": pairs(0, 0, 0), "bag": {"twice": [0.0] * 3}},
        "expected": {"pairs": pairs(*ids, xs=xs), "bag": {"twice": list(twice)}},
        "output_grads": {"bag": {"twice": [1.0] * 3}},
        "expected_grads": {"x": list(grads)},
        "rtol": 1e-6,
        "atol": 1e-3,
    } | keys


def atols(twice=(1e-3,) * 3, at=1e-3, x=(1e-3,) * 3):
    return {"expected": {"bag": {"twice": twice}, "pairs": [{"at": [at, 0]}] * 3}, "expected_grads": {"x": x}}


def script(case, device=None):
    row = {"test_case": json.dumps(case), "forward_check": "passed", "backward_check": "passed", "device": device}
    return repro_script(SOURCE, [row])


TOGETHER, APART = [["pairs", "bag.twice"]], [["pairs"], ["bag.twice"]]
# Each with the number of arrays that differ.
CASES = [
    (case_with(), 0),
    (case_with(twice=(2.0, 4.0, 6.5)), 1),
    (case_with(twice=(2.0, 4.0, 6.5), atols=atols(twice=(0, 0, 1))), 0),
    (case_with(twice=(2.0, 4.0001, 6.5), atols=atols(twice=(0, 0, 1))), 1),
    (case_with(xs=(1.5, 2.0, 3.0), atols=atols(at=1)), 0),
    (case_with(xs=(1.5, 2.0, 3.0), atols=atols()), 1),
    (case_with(grads=(2.0, 2.5, 2.0), atols=atols(x=(0, 1, 0))), 0),
    (case_with(grads=(2.0, 2.5, 2.0), atols=atols(x=(1, 0, 1))), 1),
    (case_with(ids=(2, 0, 1), twice=(6.0, 2.0, 4.0)), 3),
    (case_with(ids=(2, 0, 1), twice=(6.0, 2.0, 4.0), unordered=TOGETHER), 0),
    (case_with(ids=(1, 0, 2), unordered=APART), 0),
    (case_with(ids=(1, 0, 2), unordered=TOGETHER), 2),
    (case_with(twice=(2.0, 2.0, 6.0), unordered=APART), 1),
    # The first row that fits is not always the one to take.
    (case_with(twice=(3.0, 2.0, 6.0), unordered=APART, atols=atols(twice=(1.5, 0, 0))), 0),
]
# One script, with every part, judges all the cases, so that Warp compiles once.
DRIVER = """
import json, sys, repeat
print([repeat.repeat_check(repeat.probe, case, "cpu") for case in json.load(sys.stdin)])
"""


def test_a_script_counts_the_arrays_that_differ(tmp_path):
    (tmp_path / "repeat.py").write_text(script(case_with(atols=atols(), unordered=TOGETHER)))
    cases = json.dumps([{"atols": {}, "unordered": []} | case for case, _ in CASES])
    done = subprocess.run(
        [sys.executable, "-c", DRIVER],
        input=cases,
        cwd=tmp_path,
        env=environment(WARP_CACHE_PATH=tmp_path),
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines()[-1:] == [str([wrong for _, wrong in CASES])], done.stderr


@pytest.mark.fast
def test_a_script_has_only_the_parts_that_its_case_needs():
    assert not any(word in script(case_with()) for word in ("geometry", 'atols"', "unordered", "reset"))


@pytest.mark.fast
def test_results_for_blocks_of_one_thread_are_repeated_on_the_cpu():
    assert '"cuda"' in script(case_with(), "H100")
    assert '"cuda"' not in script(case_with(single_thread_blocks=True), "H100")


def test_a_kernel_and_its_helpers_may_have_any_of_the_scripts_names(tmp_path):
    taken = "".join(f"{name} = wp.constant(1)\n" for name in ("main", "repeat_check", "np", "json", "len", "print"))
    source = SOURCE.replace("def probe(", "def case(").replace("@wp.struct", f"{taken}@wp.struct", 1)
    row = {"test_case": json.dumps(case_with()), "forward_check": "passed", "backward_check": "passed", "device": None}
    (tmp_path / "repeat.py").write_text(repro_script(source, [row]))
    command, env = [sys.executable, "repeat.py"], environment(WARP_CACHE_PATH=tmp_path)
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, "x.grad" in done.stdout) == (0, True), done.stderr
