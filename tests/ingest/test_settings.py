"""Warp's settings go with the kernels whose IR they change, and with no others."""

import subprocess
import sys

import pytest

from tests.support.commands import environment
from tests.support.kernels import CASES, checked, kernel_source, verdict
from warpmill.compiler.process import CompilerProcess
from warpmill.ingest.requests import Lift, SourceFile
from warpmill.system.settings import Settings

OVERWRITES = "wp.config.enable_vector_component_overwrites = True"
PARAMS = "x: wp.array[float], out: wp.array[float]"
WRITES_TWICE = ("v = wp.vec2(x[i], 1.0)", "v[0] = v[0] * x[i]", "out[i] = wp.length_sq(v)")
MULTIPLIES = ("t = wp.tile_load(x[i], shape=(2, 2))", "wp.tile_store(x[i], wp.tile_matmul(t, t))")


def test_a_setting_ends_with_its_source(compiler):
    plain = kernel_source(PARAMS, *WRITES_TWICE)
    with_it, after = checked(compiler, [(CASES / "checks" / "overwrites.py").read_text(), plain])
    assert (verdict(with_it), verdict(after)) == (("passed", "passed"), ("passed", "mismatch"))


def test_a_lifted_source_has_the_settings_that_its_own_file_makes_and_its_ir_needs(tmp_path):
    others = (
        "wp.config.enable_mathdx_gemm = False\nwp.config.mode = 'debug'\nwp.config.enable_wide_array_access = False"
    )
    files = {
        "setup": f"import warp as wp\n{OVERWRITES}\n{others}\n",
        "needs": kernel_source(PARAMS, *WRITES_TWICE, before="from . import setup"),
        "apart": kernel_source(PARAMS, *WRITES_TWICE),
        "product": kernel_source("x: wp.array3d[float]", *MULTIPLIES, before="from . import setup, apart"),
        "ordered": kernel_source(
            PARAMS, "wp.atomic_add(out, 0, x[i])", before="wp.config.deterministic = wp.DeterministicMode.RUN_TO_RUN"
        ),
    }
    package = tmp_path / "package"
    package.mkdir()
    for name, text in {"__init__": "", **files}.items():
        (package / f"{name}.py").write_text(text)
    with CompilerProcess(Settings()) as compiler:

        def lifted(name):
            file = SourceFile(path=str(package / f"{name}.py"), root=str(tmp_path), module=f"package.{name}")
            [[kernel]], _ = compiler.ask(Lift(), [file])
            return kernel

        needs, apart, product, ordered = map(lifted, ("needs", "apart", "product", "ordered"))
    assert "wp.config" not in apart.source
    assert needs.source == apart.source.replace("as wp\n", f"as wp\n\n{OVERWRITES}\n", 1)
    assert [line for line in product.source.splitlines() if "config" in line] == [
        "wp.config.enable_mathdx_gemm = False"
    ]
    assert "deterministic" in ordered.reason


TABLES = """
import warp as wp

@wp.func
def twice(a: float):
    return 2.0 * a

STEPS = {"double": twice, "sine": wp.sin}

@wp.func
def first(a: float):
    return wp.static(STEPS["double"])(a)

ALL = [first, twice]

def body(x: wp.array[float]):
    for n in range(3):
        x[n] = wp.static(ALL[0])(x[n])

made = wp.Kernel(body, options={"max_unroll": 2})
"""


@pytest.mark.fast
def test_tables_of_helpers_are_lifted_and_options_that_warp_ignores_are_not(tmp_path, compiler):
    (tmp_path / "tables.py").write_text(TABLES)
    file = SourceFile(path=str(tmp_path / "tables.py"), root=str(tmp_path), module="tables")
    [[kernel]], _ = compiler.ask(Lift(), [file])
    assert not kernel.reason
    assert "max_unroll" not in kernel.source
    assert kernel.source.index("def twice") < kernel.source.index("STEPS =") < kernel.source.index("def body")


CALLER = """
import warp as wp
from kernels import probe
from warpmill import extract_ir

defaults = dict(vars(wp.config))
plain = extract_ir(probe, "cuda")
wp.config.enable_vector_component_overwrites = True
wp.config.default_grid_stride = False
changed = extract_ir(probe, "cuda")
assert "assign_copy" in changed.forward and "assign_copy" not in plain.forward
assert "gridDim.x" in plain.forward and "for (" not in changed.forward
vars(wp.config).update(defaults)
assert extract_ir(probe, "cuda") == plain

from warpmill.ingest.child.lifting.settings import DEFAULTS
assert DEFAULTS == {name: defaults[name] for name in DEFAULTS}
"""


def test_extract_ir_follows_the_callers_settings(tmp_path):
    (tmp_path / "kernels.py").write_text(kernel_source(PARAMS, *WRITES_TWICE))
    (tmp_path / "caller.py").write_text(CALLER)
    done = subprocess.run(
        [sys.executable, "caller.py"], cwd=tmp_path, env=environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
