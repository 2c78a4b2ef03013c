import dataclasses

import pytest

from tests.support.kernels import case_sources, generated, kernel_source, proven, verdict
from tests.support.mutants import KINDS, mutants
from warpmill.kernels.selection import ARCHS
from warpmill.settings import Settings
from warpmill.worker.checking import prepare
from warpmill.worker.child import Child
from warpmill.worker.isolation import CANARY, answer_each
from warpmill.worker.protocol import Build, Generate


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_adjoints_are_judged_as_their_names_say(child, target):
    sources = case_sources("adjoints.py")
    samples = dict(zip(sources, proven(child, sources.values(), target), strict=True))
    wanted = {name: ("passed", "passed" if name.startswith("right") else "mismatch") for name in sources}
    assert {name: verdict(sample) for name, sample in samples.items()} == wanted
    assert {sample.checked_on for sample in samples.values()} == {"cpu" if target == "cpu" else "cuda-on-host"}
    assert "is 0.0, expected" in samples["wrong_frac"].detail


def test_a_gradient_that_rounding_swamps_is_neither_passed_nor_called_wrong(child):
    cancelling = "(wp.sin(x[i]) * 3.1e5 - 3.1e5 * wp.sin(x[i]))"
    sources = [
        kernel_source("x: wp.array[float], y: wp.array[float]", f"y[i] = {cancelling} + {term} * 0.7")
        for term in ("x[i]", "wp.frac(x[i]) * 9.0")
    ]
    swamped, wrong = proven(child, sources)
    assert (verdict(swamped), verdict(wrong)) == (("passed", "not_run"), ("passed", "mismatch"))
    assert "rounding swamps" in swamped.detail


def test_seeded_faults_in_the_ir_are_caught(child):
    found = list(mutants(child, generated(60)))
    assert len(found) >= 200
    assert {mutant.kind for mutant in found if mutant.caught} == set(KINDS)
    assert sum(mutant.caught for mutant in found) >= 0.95 * len(found)


def tampered(child, extra):
    (made,) = answer_each(child, Generate("cpu", 90), [CANARY])
    made = dataclasses.replace(made, ir=dataclasses.replace(made.ir, forward=f"{made.ir.forward[:-2]}{extra}\n}}\n"))
    check = prepare(CANARY)
    return check, answer_each(child, Build("cpu", 90), [(made, check.marshal.launch(False))])[0]


def test_a_write_to_an_input_is_a_mismatch(child):
    check, outcome = tampered(child, "var_x.data[var_0] += 1e-6f;")
    assert check.judge(outcome).detail.startswith("read-only x[")


def test_a_write_past_an_array_is_a_failure(child):
    assert tampered(child, "var_y.data[var_y.shape[0]] = 1.0f;")[1] == ("run", "the kernel wrote outside its arrays")


@pytest.mark.parametrize(("check", "compiled"), [("none", False), ("compile", True)])
def test_a_weaker_check_claims_nothing_more(child, check, compiled):
    (sample,) = proven(child, [CANARY], "cuda", check)
    assert (sample.compiled, verdict(sample), sample.checked_on, sample.test_case) == (
        compiled,
        ("not_run", "not_run"),
        None,
        None,
    )


def test_tiles_are_not_run_on_the_host(child):
    kernel = generated(1, first=19)[0]
    assert proven(child, [kernel], "cpu")[0].forward_check == "passed"
    (sample,) = proven(child, [kernel], "cuda")
    assert (sample.compiled, sample.forward_check) == (True, "not_run")


def test_a_kernel_of_bfloat16_compiles_without_the_precompiled_header(child):
    assert proven(child, [kernel_source("x: wp.array[wp.bfloat16]", "x[i] = x[i] * x[i]")], check="compile")[0].compiled


def test_checks_at_warps_default_level_give_the_same_rows(child):
    with Child(Settings(optimize=True)) as optimizing:
        assert proven(optimizing, generated(4)) == proven(child, generated(4))


def test_the_listed_architectures_are_nvrtcs(child):
    assert child.platform.archs == ARCHS
