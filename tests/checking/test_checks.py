import dataclasses

import pytest

from tests.support.kernels import case_sources, checked, generated, kernel_source, verdict
from tests.support.mutants import KINDS, UNJUDGED, mutants
from tests.support.warps import WARP, before, needs_warp
from warpmill.checking.oracle import oracle_for
from warpmill.compiler.canary import CANARY
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.protocol import Build, Fault, Generate
from warpmill.records.targets import ARCHS, ARCHS_AFTER_13_0, CPU, CUDA, NATIVE, PTX

# How many seeded faults are caught, of how many, in the IR of the oldest and the newest Warp.
CAUGHT = {"1.17.0": (183, 185), "1.20.1": (188, 193)}


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_adjoints_are_judged_as_their_names_say(compiler, target):
    sources = case_sources("adjoints.py")
    samples = dict(zip(sources, checked(compiler, sources.values(), target), strict=True))
    wanted = {name: ("passed", "passed" if name.startswith("right") else "mismatch") for name in sources}
    assert {name: verdict(sample) for name, sample in samples.items()} == wanted
    assert {sample.backend for sample in samples.values()} == {"cpu" if target == "cpu" else "cuda-on-host"}
    assert "is 0.0, expected" in samples["wrong_frac"].detail


def test_a_gradient_that_rounding_swamps_is_neither_passed_nor_called_wrong(compiler):
    source = kernel_source(
        "x: wp.array[float], y: wp.array[float]",
        "y[i] = 9.0e4 + wp.sin(x[i]) * 3.1e4 - 3.1e4 * wp.sin(x[i]) + x[i] * 0.7",
    )
    (swamped,) = checked(compiler, [source])
    assert verdict(swamped) == ("passed", "not_run")


def test_seeded_faults_in_the_ir_are_caught(compiler):
    # Short kernels keep this fast. They hide fewer faults than the default mix, which benchmarks.mutation measures.
    found = list(mutants(compiler, generated(60, size="small:2,medium")))
    assert {mutant.kind for mutant in found if mutant.caught} == set(KINDS)
    if WARP not in CAUGHT:
        pytest.skip(f"the faults were not counted on the IR of Warp {WARP}")
    assert (sum(mutant.caught for mutant in found), len(found)) == CAUGHT[WARP]


def with_more(made, extra):
    return dataclasses.replace(made, ir=dataclasses.replace(made.ir, forward=f"{made.ir.forward[:-2]}{extra}\n}}\n"))


def tampered(compiler, extra):
    made = with_more(answer_each(compiler, Generate(target=CPU), [CANARY])[0], extra)
    check = oracle_for(CANARY)
    return check, answer_each(compiler, Build(backend=NATIVE), [(made, check.launches(False))])[0]


def test_a_write_to_an_input_is_a_mismatch(compiler):
    check, outcome = tampered(compiler, "var_x.data[var_0] += 1e-6f;")
    assert check.judge(outcome, UNJUDGED).detail.startswith("read-only x[")


def test_a_write_past_an_array_is_a_failure(compiler):
    assert tampered(compiler, "var_y.data[var_y.shape[0]] = 1.0f;")[1] == Fault(
        stage="run", message="the kernel wrote outside its arrays"
    )


STRAYS_AT_ZERO = """
@wp.func
def square(x: wp.array[float], i: int):
    return x[i] * x[i]

@wp.func_grad(square)
def adj_square(x: wp.array[float], i: int, g: float):
    wp.adjoint[x][i] += 2.0 * x[i] * g
    if x[i] == 0.0:
        wp.adjoint[x][x.shape[0]] = g
"""


def test_an_adjoint_that_strays_only_at_an_edge_is_a_wrong_gradient_and_keeps_its_row(compiler):
    source = kernel_source("x: wp.array[float], y: wp.array[float]", "y[i] = square(x, i)", before=STRAYS_AT_ZERO)
    (row,) = checked(compiler, [source])
    assert verdict(row) == ("passed", "mismatch")
    assert row.detail.startswith("where `x` is 0") and row.detail.endswith("fails: the kernel wrote outside its arrays")


@pytest.mark.parametrize(("level", "backend"), [("none", None), ("compile", "ptx")])
def test_a_weaker_check_claims_nothing_more(compiler, level, backend):
    (sample,) = checked(compiler, [CANARY], "cuda", level)
    assert (sample.level, sample.backend, sample.decisive, sample.test_case) == (level, backend, False, None)
    assert verdict(sample) == ("not_run", "not_run")


def test_a_reference_that_runs_out_of_work_calls_nothing_wrong(compiler, monkeypatch):
    source = case_sources("adjoints.py")["right_unrolled_product"]
    found = set()
    for work in range(1, 120, 4):
        monkeypatch.setattr("warpmill.reference.language.module.MAX_WORK", work)
        if isinstance(oracle := oracle_for(source), str) or oracle.case.note:
            found.add(verdict(checked(compiler, [source])[0]))
    assert found == {("not_run", "not_run"), ("passed", "not_run")}


@needs_warp("1.18", "blocks of threads on the host")
def test_cuda_tiles_run_on_the_host_with_a_blocks_threads_together(compiler):
    params = "x: wp.array2d[float], y: wp.array2d[float]"
    summed = kernel_source(params, "wp.tile_store(y[i], wp.tile_sum(wp.tile_load(x[i], shape=4)))")
    sized = kernel_source(params, "wp.tile_store(y[i], wp.tile_load(x[i], shape=4) * float(wp.block_dim()))")
    ran, unfit = checked(compiler, [summed, sized], "cuda")
    assert (verdict(ran), ran.backend) == (("passed", "passed"), "cuda-on-host")
    assert (unfit.decisive, unfit.forward_check) == (False, "not_run")


def test_cuda_tiles_are_left_to_a_gpu_only_where_warp_has_no_blocks_on_the_host(compiler):
    params = "x: wp.array2d[float], y: wp.array2d[float]"
    (row,) = checked(compiler, [kernel_source(params, "wp.tile_store(y[i], wp.tile_load(x[i], shape=4))")], "cuda")
    wanted = ("not_run", False, True) if before("1.18") else ("passed", True, False)
    assert (row.forward_check, row.decisive, "its tiles take a GPU" in (row.detail or "")) == wanted


def test_an_integer_division_that_does_not_floor_is_a_mismatch(compiler):
    """Warp 1.17 documents `//` as floor division, but truncates."""
    (row,) = checked(compiler, [kernel_source("n: wp.array[int], out: wp.array[int]", "out[i] = n[i] // 3")])
    assert row.forward_check == ("mismatch" if before("1.18") else "passed")


def test_a_kernel_of_bfloat16_compiles_without_the_precompiled_header(compiler):
    assert (
        checked(compiler, [kernel_source("x: wp.array[wp.bfloat16]", "x[i] = x[i] * x[i]")], check="compile")[0].backend
        == "cpu"
    )


@pytest.mark.parametrize(("target", "compilers"), [("cpu", "Warp's Clang"), ("cuda", "Warp's NVRTC and Warp's Clang")])
def test_checks_at_warps_default_level_give_the_same_rows(compiler, target, compilers):
    kernels = generated(3, size="small")
    optimized, plain = (checked(compiler, kernels, target, optimize=optimize) for optimize in (True, False))
    assert [vars(row) for row in optimized] == [vars(row) | {"optimized": True, "compiler": compilers} for row in plain]
    assert all(("NVIDIA's NVRTC" in row.compiler) == (target == "cuda") for row in plain)


@pytest.mark.parametrize(
    ("extra", "complaint"),
    [
        ("int late = nothing;", '"nothing" is undefined'),
        ('asm("mov.u32 %0, 1;" : "=r"(var_x.data));', "asm operand type size"),
        ("}\n__global__ void big(wp::vec_t<9000, float> v) { v[0] = 1.0f;", "overflowed"),
    ],
)
def test_both_nvrtcs_refuse_the_same_code(compiler, extra, complaint):
    (made,) = answer_each(compiler, Generate(target=CUDA), [CANARY])
    for optimize in (False, True):
        _, fault = compiler.ask(Build(backend=PTX, optimize=optimize), [(with_more(made, extra), ())])
        assert complaint in fault.message


@needs_warp("1.18", "a build on CUDA 13")
def test_the_oldest_and_the_newest_architectures_are_compiled_for(compiler):
    (made,) = answer_each(compiler, Generate(target=CUDA), [CANARY])
    for arch in {*ARCHS_AFTER_13_0, ARCHS[0], 88, ARCHS[-1]}:
        assert compiler.ask(Build(backend=PTX, arch=arch), [(made, ())]) == ([[]], None)


@needs_warp("1.18", "a build on CUDA 13")
def test_the_listed_architectures_are_nvrtcs(compiler):
    assert compiler.platform.archs == ARCHS
