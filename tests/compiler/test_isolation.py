import os
import signal
import threading

import pytest

from tests.support.commands import processes_marked, wait_until
from tests.support.kernels import checked, generated, kernel_source
from warpmill.compiler import process as process_module
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Build, MachineError
from warpmill.records.results import Failure
from warpmill.records.targets import NATIVE
from warpmill.system.scratch import Scratch
from warpmill.system.settings import Settings

X = "x: wp.array[float]"


def native(snippet):
    return kernel_source(
        X, "x[i] = raw(x[i])", before=f'@wp.func_native("""{snippet}""")\ndef raw(a: float) -> float: ...'
    )


BAD = [
    (kernel_source(X, "x[i] = wp.vec3(1.0)"), "codegen", "must be of the same type"),
    (native("return nonsense;"), "compile", "nonsense"),
    (native("\n#pragma clang __debug crash\nreturn a;"), "compile", "crashed with SIG"),
    (kernel_source(X, "pass", before="import ctypes\nctypes.string_at(0)"), "codegen", "crashed with SIGSEGV"),
    (kernel_source(X, "pass", before="import time\ntime.sleep(600)"), "codegen", "no answer in"),
    (kernel_source(X, "pass", before="import time\nheap = b'x' * 2**30\ntime.sleep(60)"), "codegen", "memory"),
]


def test_bad_kernels_are_recorded_and_their_neighbours_stored(tmp_path):
    good = generated(len(BAD) + 1, size="small")
    mixed = [good[0], *(item for (source, *_), kernel in zip(BAD, good[1:], strict=True) for item in (source, kernel))]
    with CompilerProcess(Settings(scratch_dir=tmp_path, kernel_timeout=10, memory_limit_mb=900)) as compiler:
        results = checked(compiler, mixed)
    assert [result.forward_check for result in results[::2]] == ["passed"] * len(good)
    for (_, stage, message), result in zip(BAD, results[1::2], strict=True):
        assert (type(result), result.stage) == (Failure, stage)
        assert message in result.message
    assert list(tmp_path.iterdir()) == []


def test_code_that_only_warps_own_compiler_takes_is_judged_by_it(compiler):
    picky = native("\n#ifndef __OPTIMIZE__\n#error refused\n#endif\nreturn a;")
    plain, rescued = checked(compiler, [kernel_source(X, "x[i] = 1.0"), picky], check="compile")
    assert (plain.compiler, plain.optimized) == (Build(backend=NATIVE).compiler, False)
    assert (rescued.compiler, rescued.optimized) == ("Warp's Clang", True)


def test_a_kill_from_outside_is_the_machines_fault(tmp_path):
    def kill():
        wait_until((tmp_path / "begun").exists)
        for pid in processes_marked(f"TMPDIR={tmp_path}"):
            os.kill(pid, signal.SIGKILL)

    waiting = kernel_source(X, "pass", before=f"import time\nopen({str(tmp_path / 'begun')!r}, 'w')\ntime.sleep(60)")
    threading.Thread(target=kill).start()
    with CompilerProcess(Settings(scratch_dir=tmp_path)) as compiler, pytest.raises(MachineError, match="SIGKILL"):
        checked(compiler, [waiting])


def test_a_broken_compiler_is_not_held_against_kernels(tmp_path):
    with CompilerProcess(Settings(scratch_dir=tmp_path)) as compiler:
        checked(compiler, generated(1))
        for header in tmp_path.glob("*/headers/*/*.pch"):
            header.write_bytes(b"damaged")
        with pytest.raises(MachineError, match="even a sound kernel"):
            checked(compiler, generated(2))
        assert [sample.forward_check for sample in checked(compiler, generated(2, first=1))] == ["passed", "passed"]


def test_a_broken_code_generator_is_not_held_against_kernels(tmp_path):
    breaking = kernel_source(X, "pass", before="wp.kernel = None")
    with CompilerProcess(Settings(scratch_dir=tmp_path)) as compiler:
        with pytest.raises(MachineError, match="even a sound kernel"):
            checked(compiler, [breaking, *generated(2)], check="none")
        assert [result.level for result in checked(compiler, generated(2), check="none")] == ["none", "none"]


def test_the_folder_stays_bounded_and_a_grown_process_is_replaced(tmp_path, monkeypatch):
    with CompilerProcess(Settings(scratch_dir=tmp_path)) as compiler:
        checked(compiler, generated(2))
        files, first = sorted(tmp_path.rglob("*")), processes_marked(f"TMPDIR={tmp_path}")
        checked(compiler, generated(20))
        assert sorted(tmp_path.rglob("*")) == files
        monkeypatch.setattr(process_module, "_MAX_GROWTH_MB", -1000)
        checked(compiler, generated(1), check="none")
        assert not first.keys() & processes_marked(f"TMPDIR={tmp_path}").keys()


@pytest.mark.fast
def test_only_abandoned_scratch_folders_are_removed(tmp_path):
    live, abandoned = Scratch(tmp_path), tmp_path / "warpmill-scratch-old"
    abandoned.mkdir()
    (abandoned / "lock").touch()
    other = Scratch(tmp_path)
    assert sorted(tmp_path.iterdir()) == sorted([live.path, other.path])
