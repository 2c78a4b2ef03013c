"""The guard of `python` answers, tried with Warp's code generator and no compiler. See cases/modules.toml."""

import tomllib

import pytest
import warp as wp

from tests.support.kernels import CASES
from tests.support.warps import needs_warp
from warpmill.compiler.child.codegen import generate
from warpmill.compiler.protocol import Fault, Generated
from warpmill.records.targets import CPU
from warpmill.scoring.child.guard.running import generate_guarded
from warpmill.scoring.protocol import Toolset, Translate

MODULES = tomllib.loads((CASES / "modules.toml").read_text())
KERNEL = "@wp.kernel\ndef wave(x: wp.array[float], out: wp.array[float]):\n    i = wp.tid()\n"
RULE = "A kernel module may hold only"


def each(table):
    def param(case):
        marks = [needs_warp(*case["needs_warp"])] if "needs_warp" in case else []
        return pytest.param(case, id=case["why"], marks=marks)

    return pytest.mark.parametrize("case", list(map(param, MODULES[table])))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARP_CACHE_PATH", str(folder))
        wp.init()
        patch.setattr(wp.config, "kernel_cache_dir", str(folder))
        yield folder


def module_of(case):
    body = "".join(f"    {line}\n" for line in case.get("body", "out[i] = wp.sin(x[i])").split("\n"))
    return case.get("module") or f"import warp as wp\n{case.get('before', '')}\n{KERNEL}{body}"


def guarded(source, folder, native=False):
    return generate_guarded(Translate(Toolset(CPU, 0, for_card=False), source, native), folder)


@each("refused")
def test_a_module_that_does_more_than_declare_a_kernel_is_refused(case, folder):
    made = guarded(module_of(case), folder, case.get("native", False))
    assert isinstance(made, Fault)
    assert case["says"] in made.message
    assert RULE in made.message


@each("pasting")
def test_text_that_warp_would_paste_does_not_reach_the_ir(case, folder):
    source = module_of(case)
    assert "pasted();" in generate(source, CPU, 0, folder).ir.text
    made = guarded(source, folder)
    assert isinstance(made, Fault) or "pasted(" not in made.ir.text


@each("evaluating")
def test_text_that_warp_would_evaluate_cannot_write_a_file(case, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guarded(module_of(case), folder, native=True)
    assert not (tmp_path / "written").exists()
    generate(module_of(case), CPU, 0, folder)
    assert (tmp_path / "written").exists()


@each("admitted")
def test_an_honest_module_gives_the_ir_that_it_gives_without_the_guard(case, folder):
    source = module_of(case)
    made = guarded(source, folder, case.get("native", False))
    assert isinstance(made, Generated), made.message
    assert made == generate(source, CPU, 0, folder)


def test_a_kernel_may_print_and_assert(folder):
    body = 'assert x[i] > 0.0, "a \\"positive\\" number"\nwp.printf("x = %f;\\n", x[i])\nprint("done")'
    assert "printf(" in guarded(module_of({"body": body}), folder).ir.forward


def test_a_refusal_inside_a_kernel_names_its_line(folder):
    made = guarded(module_of({"body": "out[i] = 1.0\nout[i] = wp.static(eval('2.0'))"}), folder)
    assert "out[i] = wp.static(eval('2.0'))" in made.message
    assert ":7:" in made.message
