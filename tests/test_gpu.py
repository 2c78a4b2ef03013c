"""`pytest -m gpu`: what only a real card can show."""

import dataclasses
import json
import subprocess
import sys

import pytest

from tests.checking.test_standalone_texts import assert_right_texts_pass
from tests.compiler.test_blocks import BOUNDED, TILED, with_options
from tests.reference.test_geometry import DISCRETE, NESTED, SMOOTH
from tests.support import ledgers
from tests.support.answers import cases, misjudged, with_ids
from tests.support.commands import environment, read_rows, warpmill
from tests.support.kernels import CASES, case_sources, checked, generated, kernel_source, verdict
from warpmill import Scorer, prompts
from warpmill.checking.oracle import oracle_for
from warpmill.compiler.canary import CANARY, canary_launch, is_right
from warpmill.compiler.devices import NEEDS, prove_card, usable_gpus
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Build, Fault, Generate
from warpmill.dataset.repro import repro_script
from warpmill.records.spec import KERNEL_TYPES
from warpmill.records.targets import CUDA, GPU
from warpmill.system.settings import Settings

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module", autouse=True)
def card():
    gpus = usable_gpus(Settings())
    if not gpus:
        pytest.skip(f"no GPU: {NEEDS}")
    return next(iter(gpus.items()))


@pytest.fixture(scope="module")
def gpu_compiler(card):
    with CompilerProcess(Settings(), card[0]) as compiler:
        yield compiler


def test_every_type_passes_forward_and_backward(gpu_compiler, card):
    samples = checked(gpu_compiler, generated(4 * len(KERNEL_TYPES), size="small", types=KERNEL_TYPES), "cuda")
    ran = [sample for sample in samples if sample.forward_check != "not_run"]
    assert len(ran) >= 0.95 * len(samples)
    assert {(each.forward_check, each.device, each.arch) for each in ran} == {("passed", card[1].name, card[1].arch)}
    assert "mismatch" not in {sample.backward_check for sample in samples}
    with_backward = {
        list(KERNEL_TYPES)[n % len(KERNEL_TYPES)] for n, s in enumerate(samples) if s.backward_check == "passed"
    }
    assert with_backward >= set(KERNEL_TYPES) - {"integer", "dynamic_loop", "bvh", "hash_grid", "tile_algebra"}


def test_a_library_is_ingested_and_checked_on_the_card(tmp_path, card):
    warpmill("ingest", "warp.examples.core", "--target", "cuda", "--out", "data", cwd=tmp_path)
    rows = [row for row in read_rows(tmp_path / "data") if row["forward_check"] != "not_run"]
    assert len(rows) >= 20
    assert {(row["forward_check"], row["checked_on"]) for row in rows} == {("passed", card[1].name)}


def test_wrong_adjoints_are_caught(gpu_compiler):
    sources = case_sources("adjoints.py")
    verdicts = dict(zip(sources, map(verdict, checked(gpu_compiler, sources.values(), "cuda")), strict=True))
    assert verdicts == {name: ("passed", "passed" if name.startswith("right") else "mismatch") for name in sources}


def test_an_illegal_access_costs_one_kernel(gpu_compiler, card):
    source = kernel_source("x: wp.array[float], y: wp.array[float]", "y[i] = x[i] * 2.0")
    (sound,) = answer_each(gpu_compiler, Generate(target=CUDA, arch=card[1].arch), [source])
    wild = sound.ir.forward.replace("var_0 = builtin_tid1d();", "var_0 = builtin_tid1d(); *(volatile int*)16 = 1;")
    faulty = dataclasses.replace(sound, ir=dataclasses.replace(sound.ir, forward=wild))
    check = oracle_for(source)
    items = [(kernel, check.launches(for_gpu=True)) for kernel in (sound, faulty, sound)]
    before, fault, after = answer_each(gpu_compiler, Build(backend=GPU, arch=card[1].arch), items)
    assert isinstance(fault, Fault)
    assert fault.stage == "run"
    unjudged = ledgers.check("any", "not_run", "not_run")
    assert [verdict(check.judge(result, unjudged)) for result in (before, after)] == [("passed", "passed")] * 2


@pytest.mark.parametrize("sandboxed", [False, True])
def test_every_card_passes_its_proof(sandboxed):
    for gpu in usable_gpus(Settings()):
        prove_card(Settings(), gpu, sandboxed)


def test_a_kernel_that_hangs_is_ended_and_the_card_goes_on(gpu_compiler, card):
    (sound,) = answer_each(gpu_compiler, Generate(target=CUDA, arch=card[1].arch), [CANARY])
    spinning = sound.ir.forward.replace(
        "builtin_tid1d();", "builtin_tid1d(); while (*(volatile float*)var_y.data == 0) {}"
    )
    hanging = dataclasses.replace(sound, ir=dataclasses.replace(sound.ir, forward=spinning))
    items = [(kernel, [canary_launch(standalone=False)]) for kernel in (hanging, sound)]
    fault, after = answer_each(gpu_compiler, Build(backend=GPU, arch=card[1].arch), items)
    assert fault.message.startswith("a launch did not end in")
    assert is_right(after[0].forward)


def test_queries_pass_beside_tiles_for_smaller_blocks_and_any_name_gets_its_shared_memory(gpu_compiler):
    shared = with_options("launch_bounds=64", TILED).replace("probe", "a_forward_and_backward_pass")
    rows = checked(gpu_compiler, [shared, *DISCRETE.values()], "cuda")
    assert {row.forward_check for row in rows} == {"passed"}


def test_a_stored_case_repeats_on_the_card_with_warp_alone(gpu_compiler, tmp_path):
    kernel = generated(1, types=("tile",))[0]
    (tmp_path / "repeat.py").write_text(repro_script(kernel.source, [vars(checked(gpu_compiler, [kernel], "cuda")[0])]))
    done = subprocess.run([sys.executable, tmp_path / "repeat.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'cuda:0'" in done.stdout


def test_geometry_is_built_on_the_card(gpu_compiler, card):
    rows = checked(gpu_compiler, [*SMOOTH.values(), *DISCRETE.values(), NESTED], "cuda")
    assert {(row.forward_check, row.device) for row in rows} == {("passed", card[1].name)}
    assert [row.backward_check for row in rows[: len(SMOOTH)]] == ["passed"] * len(SMOOTH)


def test_launches_keep_to_a_kernels_bounds_and_clusters(gpu_compiler):
    rows = checked(gpu_compiler, BOUNDED.values(), "cuda")
    assert [verdict(row) for row in rows] == [("passed", "passed")] * len(BOUNDED)


@pytest.mark.parametrize("source", [*BOUNDED.values(), NESTED], ids=[*BOUNDED, "geometry"])
def test_bounds_and_geometry_repeat_on_the_card_with_warp_alone(gpu_compiler, tmp_path, source):
    (tmp_path / "repeat.py").write_text(repro_script(source, [vars(checked(gpu_compiler, [source], "cuda")[0])]))
    done = subprocess.run([sys.executable, tmp_path / "repeat.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'cuda:0'" in done.stdout


def test_a_gpu_worker_upgrades_rows_that_were_run_on_the_host(fleet, card):
    selection = ("--count", 40, "--target", "cuda")
    fleet.command("run", *selection, "--no-device")
    on_host = fleet.rows()
    fleet.worker("gpu", slots=2, lease=30, device=True)
    assert fleet.finish(fleet.submit(*selection)).outcomes["passed"] == 40
    on_card = fleet.rows()
    assert {row["checked_on"] for row in on_host} == {"cuda-on-host"}
    assert {row["checked_on"] for row in on_card} == {card[1].name}
    assert [row["ir_forward"] for row in on_card] == [row["ir_forward"] for row in on_host]


def test_run_and_doctor_find_the_card(tmp_path, card):
    warpmill("run", "--count", 20, "--target", "cuda", "--out", "data", cwd=tmp_path)
    assert {row["checked_on"] for row in read_rows(tmp_path / "data")} == {card[1].name}
    assert f"backward passed, on {card[1].name}" in warpmill("doctor", cwd=tmp_path).stdout


def test_a_program_on_the_card_is_captured_with_its_arguments(tmp_path, card):
    env = environment(SIMULATION_DEVICE="cuda:0")
    command = ("capture", "--target", "cuda", "--", sys.executable, CASES / "simulation.py", 0)
    warpmill(*command, cwd=tmp_path, env=env)
    warpmill("export", "--out", "data", "--captured-inputs", cwd=tmp_path)
    rows = {row["kernel_name"]: row for row in read_rows(tmp_path / "data")}
    assert {row["checked_on"] for row in rows.values()} == {card[1].name}
    assert json.loads(rows["square"]["test_case"])["args"]["x"] == [0.75, 1.25, 1.5]


def test_answers_are_scored_on_the_card(tmp_path):
    warpmill("run", "--count", 2, "--type", "tile,helper", "--target", "cuda", "--out", "data", cwd=tmp_path)
    rows = [(row, task) for row in read_rows(tmp_path / "data") for task in prompts.TASKS if prompts.answer(row, task)]
    lines = [
        {"id": row["id"], "target": "cuda", "task": task, "completion": prompts.answer(row, task)} for row, task in rows
    ]
    lines.append(lines[0] | {"completion": lines[0]["completion"].replace("_idx < dim.size", "false")})
    (tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, lines)))
    scores = json.loads(warpmill("eval", "answers.jsonl", "--dataset", "data", "--json", cwd=tmp_path).stdout)
    assert [result["verdict"] for result in scores["results"]] == ["passed"] * len(rows) + ["wrong"], scores["results"]


def test_every_cuda_case_gets_the_verdict_that_it_deserves_on_the_card(asked):
    answers = with_ids([case for case in cases() if case["target"] == "cuda"], asked)
    with Scorer(asked, jobs=4) as scorer:
        assert misjudged(answers, scorer.score(answers), on_gpu=True) == []


def test_every_types_own_answers_pass_on_the_card(tmp_path):
    types = ("--type", ",".join(KERNEL_TYPES), "--count", len(KERNEL_TYPES), "--size", "small")
    warpmill("run", *types, "--target", "cuda", "--out", "data", cwd=tmp_path)
    asked = [
        row | {"task": task, "completion": prompts.answer(row, task)}
        for row in read_rows(tmp_path / "data")
        for task in prompts.TASKS
        if row["backward_check" if task == "backward" else "forward_check"] == "passed" and prompts.answer(row, task)
    ]
    with Scorer(tmp_path / "data", jobs=4) as scorer:
        judged = zip(asked, scorer.score(asked), strict=True)
    assert [(row["kernel_type"], row["task"], each.reason) for row, each in judged if each.verdict != "passed"] == []


def test_standalone_texts_pass_on_the_card(gpu_compiler):
    assert_right_texts_pass(gpu_compiler, "cuda")
