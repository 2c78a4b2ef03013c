"""What the pipeline keeps of a translation, when a translator that is made up for each test goes right or wrong."""

from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.cases.standalone_texts import PULL, PULL_CODE
from tests.support.kernels import kernel_source
from tests.support.standalone import code_for
from warpmill.checking.oracle import oracle_for
from warpmill.checking.oracles import Oracles
from warpmill.checking.standalone import step
from warpmill.records.fingerprint import describe
from warpmill.records.results import Basis, CheckRequest, Results
from warpmill.records.targets import CPU
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.translate import PLAIN

RIGHT = code_for(PULL_CODE, "cpu")
WORDY = code_for(PULL_CODE, "cpu", ("0.5f", "(0.5f)"))
WRONG = code_for(PULL_CODE, "cpu", ("0.5f", "0.6f"))
WRONG_GRADIENT = code_for(PULL_CODE, "cpu", ("new_ * d_energy", "d_energy"))
BROKEN_GRADIENT = code_for(PULL_CODE, "cpu", ("new_ * d_energy", "unknown"))
DOUBT = "it overwrites `x`"


def made(code, doubt=None):
    return SimpleNamespace(code=code, no_backward=None, doubt=doubt)


def only_forward(backward, **_):
    if backward:
        raise KeyError("d_x")
    return made(replace(RIGHT, backward=None))


def refuse(**_):
    raise UntranslatableError("it uses a mesh")


def spin(**_):
    while True:
        pass


# Each with the code that is kept, whether its gradient is, the start of its detail, and whether it counts as failed.
TRANSLATORS = {
    "right": (lambda caution, **_: made(WORDY if caution != PLAIN else RIGHT), RIGHT, True, None, False),
    "careful": (lambda caution, **_: made(WORDY if caution != PLAIN else WRONG), WORDY, True, None, False),
    "careful_gradient": (
        lambda caution, **_: made(WORDY if caution != PLAIN else WRONG_GRADIENT),
        WORDY,
        True,
        None,
        False,
    ),
    "wrong": (lambda **_: made(WRONG, DOUBT), None, False, "forward: it is wrong: energy[", True),
    "worse": (
        lambda caution, **_: made(WRONG if caution != PLAIN else WRONG_GRADIENT),
        RIGHT,
        False,
        "backward: it is wr",
        True,
    ),
    "doubted": (lambda **_: made(WRONG_GRADIENT, DOUBT), RIGHT, False, f"backward: {DOUBT}", False),
    "broken": (
        lambda **_: made(BROKEN_GRADIENT, DOUBT),
        RIGHT,
        False,
        "backward: it does not compile for cpu: u",
        True,
    ),
    "raises": (only_forward, RIGHT, False, "backward: the translator fails: KeyError", True),
    "spins": (spin, None, False, "forward: the translator fails: TimeoutError", True),
    "refuses": (refuse, None, False, "it uses a mesh", False),
}


@pytest.fixture(scope="module")
def results(compiler):
    translators = {name: translator for name, (translator, *_) in TRANSLATORS.items()}
    translators["swells"] = lambda **_: bytearray(2**34)
    kernels = {name: describe(f'"""{name}"""\n{PULL}') for name in translators}
    basis, results = Basis(cases=oracle_for(PULL).stored, backward_check="mismatch", on_gpu=False), Results()
    with pytest.MonkeyPatch.context() as patch, closing(Oracles(1024)) as oracles:
        patch.setattr(step, "translate", lambda module, _, **how: translators[module.tree.body[0].value.value](**how))
        patch.setattr(step, "_TRANSLATOR_SECONDS", 0.1)
        bases = {kernel.id: basis for kernel in kernels.values()}
        step.add_standalone(list(kernels.values()), bases, CheckRequest(target=CPU), compiler, oracles, results)
    return {
        name: each for name, kernel in kernels.items() for each in results.standalone if each.kernel_id == kernel.id
    }


@pytest.mark.parametrize("name", TRANSLATORS)
def test_only_what_ran_and_passed_is_kept(results, name):
    result, (_, code, has_gradient, detail, failed) = results[name], TRANSLATORS[name]
    assert result.code == (code if has_gradient or code is None else replace(code, backward=None))
    assert (result.detail and result.detail[: len(detail or "?")], result.failed) == (detail, failed)


def test_the_memory_limit_leaves_no_result(results):
    assert results.keys() == TRANSLATORS.keys()


def test_an_edge_at_which_warp_is_wrong_too_is_no_fault_of_the_translator(compiler):
    source = kernel_source("x: wp.array[float], y: wp.array[float]", "y[i] = 0.0 if x[i] == 0.0 else wp.sin(x[i])")
    kernel, found = describe(source), {}
    for verdict in ("mismatch", "passed"):
        basis, results = Basis(cases=oracle_for(source).stored, backward_check=verdict, on_gpu=False), Results()
        with closing(Oracles(1024)) as oracles:
            step.add_standalone([kernel], {kernel.id: basis}, CheckRequest(target=CPU), compiler, oracles, results)
        (result,) = results.standalone
        found[verdict] = (result.code.backward, result.failed, result.detail[:35])
    assert found == {
        "mismatch": (None, False, "backward: at an edge the chain rule"),
        "passed": (None, True, "backward: it is wrong: where `x` is"),
    }
