"""Whose fault a failure on a card is, and taking turns on one. The cards are stand-ins."""

import json
import math
import shutil
import struct
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.cards import (
    BUSY,
    ECC_ERROR,
    GREEDY,
    HANGS,
    LIES,
    OUT_OF_MEMORY,
    STANDALONE,
    UNKNOWN_ERROR,
    kernel_in_blocks_of,
)
from tests.support.commands import environment
from tests.support.kernels import checked
from tests.support.standalone import check_texts
from tests.support.warps import before
from warpmill.checking import checker
from warpmill.checking.oracle import oracle_for
from warpmill.checking.standalone import running
from warpmill.compiler import cards
from warpmill.compiler.canary import CANARY, canary_launch, is_right, standalone_canary
from warpmill.compiler.cards import CardError, turn_on
from warpmill.compiler.devices import choose_gpus
from warpmill.compiler.isolation import answer_each, pass_canary
from warpmill.compiler.launch import LaunchResult
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Build, Fault, Generate, Gpu, MachineError, Stage
from warpmill.errors import WarpmillError
from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import CUDA, CUDA_ON_HOST, GPU, PTX, Compiler
from warpmill.system.settings import Settings

ON_CARD = Build(backend=GPU)
NAMED = r"GPU 0 \(Stand-in 0\) cannot be used: .*{}.*--no-device"


@pytest.fixture(scope="module")
def on_card(installed_driver, tmp_path_factory):
    installed_driver.set(0)
    with CompilerProcess(Settings(scratch_dir=tmp_path_factory.mktemp("scratch")), 0) as compiler:
        assert compiler.card.name == "Stand-in 0"
        # After a canary has failed it would start afresh, which takes seconds and shows nothing here.
        compiler.close = lambda: None
        yield compiler
        del compiler.close


def item(compiler, block_size):
    (made,) = answer_each(compiler, Generate(target=CUDA), [kernel_in_blocks_of(block_size)])
    return made, [canary_launch(standalone=False)]


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"allocate": OUT_OF_MEMORY}, "out of memory"),
        ({"launch": UNKNOWN_ERROR}, "even a sound kernel fails on it"),
        ({"version": 11080}, r"driver 12\.0 or higher") if before("1.18") else ({"version": 12040}, r"too old.*\+cu12"),
    ],
    ids=["full", "lost", "old"],
)
def test_a_cards_fault_is_no_failure_of_a_kernel(on_card, driver, state, reason):
    driver.set(0, **state)
    with pytest.raises(CardError, match=NAMED.format(reason)):
        checked(on_card, [CANARY], "cuda")


@pytest.mark.parametrize(
    ("state", "reason"),
    [({"context": BUSY}, "busy"), ({"launch": OUT_OF_MEMORY}, "even a sound kernel.*out of memory")],
    ids=["busy", "full"],
)
def test_a_cards_fault_is_no_failure_of_standalone_code(on_card, driver, monkeypatch, state, reason):
    monkeypatch.setattr(running, "backends_for", lambda *_: (GPU,))
    cases, code = oracle_for(CANARY).stored, StandaloneCode(prelude="", forward=STANDALONE, backward=None)
    driver.set(0, **state)
    with pytest.raises(CardError, match=NAMED.format(reason)):
        check_texts(on_card, CUDA, [(CANARY, cases, code)])


@pytest.mark.parametrize(
    ("block_size", "state", "reason"),
    [(GREEDY, {"free_mb": 300}, "only 300 MB"), (256, {"launch": ECC_ERROR}, "CUDA error 214")],
    ids=["nearly full", "damaged"],
)
def test_some_errors_are_the_cards_though_a_sound_kernel_might_pass(on_card, driver, block_size, state, reason):
    driver.set(0, **state)
    with pytest.raises(CardError, match=NAMED.format(reason)):
        on_card.ask(ON_CARD, [item(on_card, block_size)], alone=True)


def test_a_card_that_miscalculates_fails_the_canary(on_card, driver):
    driver.set(0, miscalculates=1)
    with pytest.raises(CardError, match="its results are wrong"):
        pass_canary(on_card, replace(ON_CARD, standalone=True))


def test_a_kernel_that_crashes_a_sound_card_is_blamed_whatever_it_prints(on_card, driver):
    (fault,) = answer_each(on_card, ON_CARD, [item(on_card, LIES)])
    assert (fault.stage, fault.over_limit) == (Stage.RUN, False)
    assert fault.message.startswith("Warp CUDA error 700")
    assert "busy" in fault.message


def test_a_card_that_is_lost_after_the_canary_blames_no_kernel():
    inputs = canary_launch(standalone=True).buffers[0]
    outputs = b"".join(struct.pack("f", math.sin(x) * x) for (x,) in struct.iter_unpack("f", inputs))
    right = LaunchResult(forward=[inputs, outputs], backward=None)

    class Losing:
        """Its launches fail, but for the second, which is the canary's."""

        gpu, card, launches = 0, Gpu(name="Stand-in 0", arch=90), 0
        check_disk = close = staticmethod(lambda: None)

        def ask(self, request, items, alone=False):
            self.launches += 1
            return ([[right]], None) if self.launches == 2 else ([], Fault(stage=Stage.RUN, message="error 719"))

    with pytest.raises(CardError, match=NAMED.format("error 719")):
        answer_each(Losing(), replace(ON_CARD, standalone=True), [(standalone_canary(CUDA), ())])


def test_a_launch_that_hangs_is_ended_by_its_own_limit(on_card, driver, monkeypatch):
    monkeypatch.setattr(cards, "LAUNCH_SECONDS", 0.05)
    answers, fault = on_card.ask(ON_CARD, [item(on_card, 256), item(on_card, HANGS)])
    assert is_right(answers[0][0].forward)
    assert (fault.stage, fault.message) == (Stage.RUN, "a launch did not end in 0.05 seconds")


def test_a_kernel_that_outgrows_a_card_with_room_is_left_unchecked(on_card, driver, monkeypatch):
    def without_canary(compiler, request, items):
        answers, fault = compiler.ask(request, items)
        return answers or [fault]

    monkeypatch.setattr(checker, "answer_each", without_canary)
    (row,) = checked(on_card, [kernel_in_blocks_of(GREEDY)], "cuda", optimize=True)
    assert (row.forward_check, row.level, row.decisive) == ("not_run", "compile", False)
    assert "out of memory" in row.detail


def test_the_canarys_launch_is_right_for_both_its_texts_when_they_really_run(compiler):
    (made,) = answer_each(compiler, Generate(target=CUDA), [CANARY])
    for canary, standalone in ((made, False), (standalone_canary(CUDA), True)):
        build, launch = Build(backend=CUDA_ON_HOST, standalone=standalone), canary_launch(standalone)
        ((result,),) = answer_each(compiler, build, [(canary, [launch])])
        assert is_right(result.forward)
        assert not is_right(launch.buffers)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("exclusive", "first_alone", "second_alone", "waits"),
    [(False, False, False, False), (True, False, False, True), (False, True, False, True), (False, False, True, True)],
)
def test_processes_share_a_card_or_take_turns(tmp_path, monkeypatch, exclusive, first_alone, second_alone, waits):
    monkeypatch.setattr(cards, "_WAIT_SECONDS", 0.03)
    card, turns = Gpu(name="any", arch=90, uuid="GPU-1", is_exclusive=exclusive), []

    def take(card):
        with suppress(MachineError), turn_on(card, tmp_path, second_alone):
            turns.append(card.uuid)

    with turn_on(card, tmp_path, first_alone):
        take(card)
        take(replace(card, uuid="GPU-2"))
    take(card)
    assert turns == ["GPU-1"] * (not waits) + ["GPU-2", "GPU-1"]


def test_a_launch_on_an_exclusive_card_waits_for_its_turn(on_card, driver, monkeypatch):
    driver.set(0, exclusive=1)
    (card,) = choose_gpus(on_card.settings, None, required=True).values()
    monkeypatch.setattr(on_card, "card", card)
    monkeypatch.setattr(cards, "_WAIT_SECONDS", 0.03)
    with turn_on(card, on_card.settings.scratch_dir, alone=False), pytest.raises(CardError, match="has held it"):
        on_card.ask(ON_CARD, [item(on_card, 256)])


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"version": 11080}, r"GPU 0 \(Stand-in 0\) is too old: it supports CUDA 11\.8.*\+cu12"),
        ({"init": UNKNOWN_ERROR}, "driver does not start: CUDA error 999"),
    ],
    ids=["old", "lost"],
)
def test_a_bad_driver_is_not_taken_for_a_machine_without_cards(driver, state, reason):
    driver.set(0, **state)
    with pytest.raises(WarpmillError, match=f"{reason}.*--no-device"):
        choose_gpus(Settings(), None, required=False)


@pytest.mark.fast
def test_warps_build_for_cuda_12_is_the_same_version_and_compiles_for_its_older_cards_itself(tmp_path):
    (record := tmp_path / "warp_lang-1.20.0+cu12.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: warp-lang\nVersion: 1.20.0+cu12\n")
    script = "from warpmill.records.versions import installed_versions; print(installed_versions().warp)"
    assert subprocess.check_output([sys.executable, "-c", script], env=environment(PYTHONPATH=tmp_path)) == b"1.20.0\n"
    compilers = [Build(backend=PTX, arch=arch).compiler for arch in (61, 70, 101, 75)]
    assert compilers == [Compiler.NVRTC] * 3 + [Compiler.NVIDIA_NVRTC]


READ_IN_SANDBOX = """
import ctypes, json, os, sys
from warpmill.compiler.sandbox.entry import enter_sandbox

def can_read(path):
    try:
        return bool(open(path))
    except PermissionError:
        return False

enter_sandbox([], start_gpu=lambda: ctypes.CDLL("libcuda.so.1"))
print(json.dumps([can_read(path) for path in sys.argv[1:]]))
"""


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap stands in for containers here")
@pytest.mark.parametrize(
    ("place", "found_by"),
    [
        ("/usr/local/cuda-13.0/compat", "cache"),
        ("/run/nvidia/driver/usr/lib64", "link"),
        ("/usr/local/nvidia/lib64", "variable"),
        ("/usr/lib/wsl/lib", "cache"),
    ],
    ids=["toolkit", "operator", "gke", "wsl"],
)
def test_the_sandbox_sees_the_drivers_libraries_where_they_are_put(sandbox, built_driver, tmp_path, place, found_by):
    """In a root of its own, which has this machine's folders but for those that lead to the place."""
    mounts, parent = [], Path("/")
    for part in Path(place).parts[1:]:
        others = [entry for entry in parent.glob("*") if entry.name != part and entry.exists()]
        for entry in others:
            mounts += ["--symlink", entry.readlink(), entry] if entry.is_symlink() else ["--dev-bind", entry, entry]
        parent /= part
    files = [f"{place}/libcuda.so.1", f"{place}/libnvidia-ptxjitcompiler.so.1", tmp_path / "secret"]
    mounts += ["--ro-bind", built_driver, files[0], "--ro-bind", built_driver, files[1]]
    files[2].touch()
    (tmp_path / "libcuda.so.1").symlink_to(files[0])
    container = ["bwrap", "--die-with-parent", *mounts, "--tmpfs", "/var/cache"]
    if found_by == "cache":
        subprocess.run([*container, "/sbin/ldconfig", "-X", "-C", tmp_path / "cache", place], check=True)
        container += ["--ro-bind", tmp_path / "cache", "/etc/ld.so.cache"]
    env = environment(LD_LIBRARY_PATH={"link": tmp_path, "variable": place, "cache": ""}[found_by], PYTHONPATH="")
    printed = subprocess.check_output([*container, sys.executable, "-c", READ_IN_SANDBOX, *files], env=env)
    assert json.loads(printed) == [True, True, False]
