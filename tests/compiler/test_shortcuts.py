"""The shortcuts in Warp's code generator. A version joins PROVEN_VERSIONS once these tests pass on it."""

import json
import subprocess
import sys

import pytest

from tests.support.kernels import generated
from tests.support.warps import WARP
from warpmill.compiler.canary import CANARY
from warpmill.records.spec import KERNEL_TYPES

# Generates each source for both targets, first with unmodified Warp and then with the shortcuts.
WITHOUT_AND_WITH = """
import json, pathlib, sys
from dataclasses import replace
import warp as wp
from warpmill.compiler.child.codegen import generate
from warpmill.compiler.child.warp_private import shortcuts
from warpmill.records.targets import TARGETS

wp.config.kernel_cache_dir, wp.config.log_level = "cache", wp.LOG_WARNING
wp.init()
sources, shortcuts.PROVEN_VERSIONS = json.load(sys.stdin), sys.argv[1:]

def made():
    return [repr(generate(source, target, 90, pathlib.Path.cwd())) for source in sources for target in TARGETS]

def made_together(first, second):
    found = [generate(source, first, 90, pathlib.Path.cwd(), other_target=second) for source in sources]
    return [[repr(replace(each, for_other_target=None)), repr(each.for_other_target)] for each in found]

def patched_parts():
    return [*vars(wp._src.codegen.Adjoint).values(), *vars(wp._src.codegen).values()]

plain, parts = made(), patched_parts()
shortcuts.take_shortcuts()
is_patched = list(map(id, parts)) != list(map(id, patched_parts()))
together = [made_together(*TARGETS), made_together(*TARGETS[::-1])]
pathlib.Path("made.json").write_text(json.dumps([is_patched, plain, *together]))
"""


def without_and_with(sources, proven, folder):
    command = [sys.executable, "-c", WITHOUT_AND_WITH, proven]
    done = subprocess.run(command, input=json.dumps(sources), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "made.json").read_text())


def test_the_shortcuts_change_nothing_in_any_type_of_kernel(tmp_path):
    # Generating tile algebra for CUDA takes seconds, most of them in NVIDIA's library.
    types = [name for name in KERNEL_TYPES if name != "tile_algebra"]
    sources = [generated(1, first=seed, size="medium", types=(name,))[0].source for seed, name in enumerate(types)]
    is_patched, plain, cpu_first, cuda_first = without_and_with(sources, WARP, tmp_path)
    assert is_patched
    assert [each[:10] for each in plain] == ["Generated("] * 2 * len(types)
    for source, cpu, cuda, *together in zip(sources, plain[::2], plain[1::2], cpu_first, cuda_first, strict=True):
        shares_types = "wp.tile" not in source
        assert together == [[cpu, cuda if shares_types else "None"], [cuda, cpu if shares_types else "None"]]


@pytest.mark.fast
def test_no_shortcut_is_taken_on_another_version(tmp_path):
    is_patched, (cpu, cuda), *together = without_and_with([CANARY], "1.0.0", tmp_path)
    assert (is_patched, together) == (False, [[[cpu, "None"]], [[cuda, "None"]]])
