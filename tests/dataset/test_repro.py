"""The parts of a repro script that only some test cases need."""

import json
import subprocess
import sys

import pytest

from tests.support.commands import environment
from tests.support.kernels import kernel_source
from tests.support.warps import needs_warp
from warpmill.checking.oracle import oracle_for
from warpmill.dataset.repro import repro_script
from warpmill.reference.case import to_json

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


EVERYTHING = kernel_source(
    "fog: wp.uint64, image: wp.Texture2D, images: wp.array[wp.Texture2D], parts: wp.array[Part], "
    "bag: Bag, bias: wp.array[float], x: wp.array[float], out: wp.array2d[Pair]",
    "seen = wp.texture_sample(image, parts[i].at, dtype=float) + wp.texture_sample(parts[i].ramp, x[i], dtype=float)",
    "seen += wp.volume_sample_f(fog, wp.volume_world_to_index(fog, wp.vec3(x[i])), wp.Volume.LINEAR)",
    "seen += wp.texture_sample(images[i], 0.7, 1.2, dtype=wp.vec2)[1]",
    "if bag.scale:",
    "    seen *= bag.scale[i]",
    "if bias:",
    "    seen += bias[i]",
    "out[i, 1] = Pair(i, parts[i].at * seen * parts[i].gains[i])",
    before="@wp.struct\nclass Part:\n    at: wp.vec2\n    ramp: wp.Texture1D\n    gains: wp.array[float]\n\n"
    "@wp.struct\nclass Pair:\n    id: int\n    at: wp.vec2\n\n"
    "@wp.struct\nclass Bag:\n    scale: wp.array[float]",
)
# For each case: how many arrays differ, and how the kernel was given its last four arguments.
SPY = """
import json, sys, warp as wp
wp.config.optimization_level = 0
import repeat
launch, seen = wp.launch, []

def spy(kernel, dim, inputs, **options):
    if kernel is repeat.probe:
        scale, bias, x, out = inputs[4].scale, *inputs[5:]
        facts = {"none": bias is None and not scale.size, "strided": not out.is_contiguous, "no grad": x.grad is None}
        facts["aliased"] = scale.ptr == x.ptr + 4 * (len(x) - 1) and scale.strides == (-4,)
        seen.append([fact for fact, holds in facts.items() if holds])
    launch(kernel, dim=dim, inputs=inputs, **options)

wp.launch = spy
print(json.dumps([[repeat.repeat_check(repeat.probe, case, "cpu"), seen[-1]] for case in json.load(sys.stdin)]))
"""


def captured_like(ordinary, args, **keys):
    launch = {"dim": ordinary["dim"], "args": ordinary["args"] | args, **keys}
    case = json.loads(oracle_for(EVERYTHING, captured=json.dumps(launch)).stored.test_case)
    assert case["captured"] and case["expected_grads"]
    return case


@needs_warp("1.19", "the gradient of a texture")
def test_a_script_repeats_every_kind_of_launch(tmp_path):
    oracle = oracle_for(EVERYTHING)
    ordinary, in_use, strided, absent, *_, edges = (json.loads(to_json(oracle.module, case)) for case in oracle.cases)
    length = len(ordinary["args"]["x"])
    aliases = {
        "x": {"storage": "x", "offset": 0, "shape": [length], "strides": [1]},
        "bag.scale": {"storage": "x", "offset": length - 1, "shape": [length], "strides": [-1]},
    }
    aliased = captured_like(ordinary, {"bag": {"scale": []}}, aliases=aliases)
    frozen = captured_like(ordinary, {}, without_grad=["x"])
    forgetful = in_use | {"output_grads": ordinary["output_grads"]}
    cases = [ordinary, in_use, strided, absent, edges, aliased, frozen, forgetful]
    unset = {"strides": {}, "aliases": {}, "without_grad": [], "where": "", "edges": []}
    every_key = {key: value for case in cases for key, value in case.items()}
    row = {"test_case": json.dumps(every_key), "forward_check": "passed", "backward_check": "passed", "device": None}
    (tmp_path / "repeat.py").write_text(repro_script(EVERYTHING, [row]))
    done = subprocess.run(
        [sys.executable, "-c", SPY],
        input=json.dumps([unset | case for case in cases]),
        cwd=tmp_path,
        env=environment(WARP_CACHE_PATH=tmp_path),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    facts = [[], [], ["strided"], ["none"], [], ["aliased"], ["no grad"]]
    assert json.loads(done.stdout.splitlines()[-1]) == [*([0, each] for each in facts), [5, []]], done.stdout
    assert "In this launch, `bag.scale` and `bias` are None." in done.stdout
    assert f", {next(edge for thread in edges['edges'] for edge in thread)}." in done.stdout
