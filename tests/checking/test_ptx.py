"""`--ptx`, against what Warp itself compiles and what NVIDIA's assembler reports."""

import ctypes
import re
import subprocess
import sys

import pytest

from tests.support.commands import environment, read_rows, warpmill
from warpmill.compiler.child.ptx import register_counts
from warpmill.compiler.child.toolchain import _nvrtc

SOUND = """import warp as wp


@wp.kernel
def damp(x: wp.array[wp.vec3], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.exp(-wp.length(x[i]))
"""
# Warp generates its IR, which no compiler accepts.
UNSOUND = """import warp as wp


@wp.func_native("return no_such_name;")
def unknown() -> float: ...


@wp.kernel
def broken(y: wp.array[float]):
    y[wp.tid()] = unknown()
"""
BY_WARP = """import warp as wp, sound
wp.config.kernel_cache_dir = "cache"
wp.compile_aot_module(sound, arch=80, use_ptx=True, module_dir="by_warp")
"""
TWO_KERNELS = b"""
extern "C" __global__ void light(float* x) { x[0] = 1; }
extern "C" __global__ void heavy(float* x) {
    float kept[40];
    for (int i = 0; i < 40; ++i) kept[i] = ((volatile float*)x)[i];
    for (int i = 0; i < 40; ++i) ((volatile float*)x)[i] = kept[39 - i];
}
"""


def instructions(ptx):
    """List a text's instructions, without the hashes that Warp puts into names."""
    return [re.sub(r"_[0-9a-f]{8}(?=_cuda)", "", line) for line in ptx.splitlines() if line.startswith("\t")]


def test_rows_get_the_ptx_that_warp_makes_and_a_recheck_adds_what_is_missing(tmp_path):
    (tmp_path / "sound.py").write_text(SOUND)
    (tmp_path / "unsound.py").write_text(UNSOUND)

    def run(*args):
        return warpmill(*args, "--jobs", 1, "--no-device", cwd=tmp_path).stdout

    def exported():
        warpmill("export", "--out", "rows", "--overwrite", cwd=tmp_path)
        return {(row["kernel_name"], row["target"]): row for row in read_rows(tmp_path / "rows")}

    said = run("ingest", "sound.py", "unsound.py", "--check", "none", "--ptx")
    assert "1 with PTX; none could be made for 1" in said
    assert re.search(r"1 x no PTX: .*no_such_name", warpmill("failures", cwd=tmp_path).stdout)
    rows = exported()
    first = rows.pop(("damp", "cuda"))
    assert len(rows) == 3 and all(row["ptx"] is row["registers"] is None for row in rows.values())
    assert ".target sm_90" in first["ptx"] and 8 <= first["registers"] <= 64
    assert re.findall(r"\.entry (\w+)", first["ptx"]) == ["damp_cuda_kernel_forward", "damp_cuda_kernel_backward"]

    # A job without the option takes nothing away, and one for another architecture replaces the PTX.
    run("ingest", "sound.py", "--target", "cuda")
    assert exported()["damp", "cuda"]["ptx"] == first["ptx"]
    again = ("recheck", "--job", 2, "--target", "cuda", "--ptx", "--arch", 80)
    assert "1 with PTX" in run(*again)
    assert "0 kernel-targets" in run(*again)
    subprocess.run([sys.executable, "-c", BY_WARP], cwd=tmp_path, env=environment(), check=True, capture_output=True)
    (by_warp,) = (tmp_path / "by_warp").glob("*.ptx")
    assert instructions(exported()["damp", "cuda"]["ptx"]) == instructions(by_warp.read_text())


def test_ptx_needs_the_target_cuda(tmp_path):
    done = warpmill("run", "--count", 1, "--target", "cpu", "--ptx", cwd=tmp_path, status=2)
    assert "--target must include cuda" in done.stderr


@pytest.mark.parametrize("arch", [75, 120])
def test_the_registers_read_from_a_cubin_are_those_that_the_assembler_reports(arch, tmp_path):
    nvrtc, program, size = _nvrtc(), ctypes.c_void_p(), ctypes.c_size_t()
    flags = (ctypes.c_char_p * 2)(f"--gpu-architecture=sm_{arch}".encode(), b"--ptxas-options=-v")
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), TWO_KERNELS, b"two.cu", 0, None, None)
    assert nvrtc.nvrtcCompileProgram(program, len(flags), flags) == 0

    def output(what):
        nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        nvrtc[f"nvrtcGet{what}"](program, data := ctypes.create_string_buffer(size.value))
        return data.raw

    (tmp_path / "two.cubin").write_bytes(output("CUBIN"))
    reported = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", output("ProgramLog").decode(), re.DOTALL)
    counts = register_counts(tmp_path / "two.cubin")
    assert counts == {name: int(count) for name, count in reported}
    assert counts["light"] < 40 < counts["heavy"]
