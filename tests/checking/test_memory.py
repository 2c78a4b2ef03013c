"""The reference's use of memory, and what becomes of a kernel that needs too much."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

from tests.support.kernels import checked, kernel_source, verdict
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module

PARAMS = "x: wp.array[float], y: wp.array[float]"
PLAIN = kernel_source(PARAMS, "y[i] = x[i] * 3.0")
# Each of the search's 480 lanes has 3 MB of its own.
GREEDY = kernel_source(
    PARAMS,
    "held = wp.zeros(1000, dtype=Block)",
    "y[i] = x[i] + held[i][0, 0]",
    before="Block = wp.types.matrix((20, 20), float)",
)
# Every thread loads the same large tile, and reads two of its cells.
STENCIL = kernel_source(
    "image: wp.array2d[float], out: wp.array[float]",
    "patch = wp.tile_load(image, shape=(24, 48))",
    "edge = patch[i % 24, i % 47] * patch[i % 24, i % 47 + 1]",
    "if i >= 200:",
    "    edge = -edge",
    "out[i] = edge",
)


def with_peak_mb(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1] >> 20
    finally:
        tracemalloc.stop()


def test_a_kernel_past_the_limit_is_left_to_a_later_check_and_its_neighbours_are_judged(compiler, monkeypatch):
    monkeypatch.setattr(compiler.settings, "memory_limit_mb", 1024)
    # The first one's oracle is lost with the process that the second one ends.
    before, greedy, after = checked(compiler, [PLAIN, GREEDY, STENCIL])
    assert verdict(before) == verdict(after) == ("passed", "passed")
    assert after.coverage == 1
    assert (verdict(greedy), greedy.level, greedy.decisive) == (("not_run", "not_run"), "compile", False)
    assert greedy.detail == "the reference needs more than 1024 MB of memory (WARPMILL_MEMORY_LIMIT_MB)"


@pytest.mark.fast
def test_a_tile_is_not_copied_for_each_lane_that_reads_a_cell():
    image = np.random.RandomState(0).rand(20, 24, 48).astype(np.float32)
    args = {"image": image, "out": np.zeros((20, 200), np.float32)}
    memory, peak = with_peak_mb(lambda: run(Module(STENCIL), (200,), args))
    i = np.arange(200)
    assert (memory.buffers["out"].data == image[:, i % 24, i % 47] * image[:, i % 24, i % 47 + 1]).all()
    # A copy for each lane would take 35 MB.
    assert peak < 5


@pytest.mark.fast
def test_a_loaded_tile_keeps_its_values_when_the_array_is_overwritten():
    lines = "t = wp.tile_load(x, shape=64)", "x[5] = -1.0", "y[0] = t[5]", "y[1] = wp.tile_sum(t)[0]"
    args = {"x": np.arange(64, dtype=np.float32)[None], "y": np.zeros((1, 2), np.float32)}
    assert run(Module(kernel_source(PARAMS, *lines)), (1,), args).buffers["y"].data.tolist() == [[5, 2016]]


@pytest.mark.fast
def test_a_loop_over_the_same_cells_does_not_lengthen_the_log_or_hide_a_race():
    loop = "for k in range(150):", "    s += x[i] * x[i] * x[i] * x[i]"
    source = kernel_source(PARAMS, "s = x[(i + 1) % 4000]", *loop, "x[i] = s")
    args = dict.fromkeys("xy", np.zeros((1, 4000), np.float32))
    memory, peak = with_peak_mb(lambda: run(Module(source), (4000,), args))
    assert memory.lanes.faults["threads that race for a cell"].all()
    # The whole log would take 37 MB.
    assert peak < 20


@pytest.mark.fast
def test_a_run_is_freed_without_a_garbage_collection():
    gc.disable()
    try:
        memory = weakref.ref(run(Module(PLAIN), (3,), dict.fromkeys("xy", np.ones((1, 3), np.float32))))
        assert memory() is None
    finally:
        gc.enable()
