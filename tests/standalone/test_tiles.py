"""Tile kernels become block-level CUDA that has exactly the barriers it needs, and plain loops for the CPU."""

import re
from dataclasses import replace
from functools import cache

import pytest

from tests.standalone.kernels import sources_in, translated
from tests.support.kernels import kernel_source
from tests.support.standalone import check_texts
from warpmill.checking.oracle import oracle_for
from warpmill.checking.standalone.judge import TextCheck
from warpmill.records.targets import CPU, CUDA
from warpmill.standalone.errors import UntranslatableError

SOURCES = sources_in("tiles.py")
FOR_ANY_BLOCK = [name for name in SOURCES if not name.startswith("lanes_")]
ROWS = "x: wp.array2d[float], y: wp.array2d[float]"
BARRIER = "__syncthreads();"


@cache
def cases_of(name):
    return oracle_for(SOURCES[name]).stored


def code_of(name, target="cuda"):
    return translated(SOURCES[name], target).code


def without_each_barrier(name):
    code = code_of(name)
    for found in re.finditer(re.escape(BARRIER), code.forward):
        yield replace(code, forward=code.forward[: found.start()] + code.forward[found.end() :])


def test_every_kernel_passes_on_the_cpu(compiler):
    kernels = [(SOURCES[name], cases_of(name), code_of(name, "cpu")) for name in SOURCES]
    verdicts = dict(zip(SOURCES, check_texts(compiler, CPU, kernels), strict=True))
    assert verdicts == dict.fromkeys(SOURCES, TextCheck(forward=True))


def test_every_kernel_passes_as_cuda_and_fails_without_any_one_of_its_barriers(compiler):
    right = [(name, code_of(name)) for name in FOR_ANY_BLOCK]
    wrong = [
        (name, code)
        for name in ("product", "ranks", "transposed_in_place", "scans")
        for code in without_each_barrier(name)
    ]
    verdicts = check_texts(compiler, CUDA, [(SOURCES[name], cases_of(name), code) for name, code in right + wrong])
    assert dict(zip(FOR_ANY_BLOCK, verdicts, strict=False)) == dict.fromkeys(FOR_ANY_BLOCK, TextCheck(forward=True))
    assert len(wrong) >= 6
    for (_, code), verdict in zip(wrong, verdicts[len(right) :], strict=True):
        assert not verdict.forward, code.forward
        assert "compile" not in verdict.failure


def test_a_tiled_product_stages_its_operands_in_shared_memory():
    translation = translated(SOURCES["product"])
    text = translation.code.forward
    assert "__launch_bounds__(32) product(" in text
    assert "__shared__ float right[M * N];" in text
    assert "sum += left[row * M + k] * right[k * N + col];" in text
    assert text.count(BARRIER) == 2
    assert (translation.code.backward, translation.no_backward) == (None, "tile kernels get no backward pass")


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_an_elementwise_chain_is_one_loop_without_arrays(target):
    text = code_of("chain", target).forward
    assert text.count("for (int idx") == 1
    assert re.search(r"// Keep it within \(-1, 1\).\s+float squashed = squash\(row \* gain\);", text)
    assert "[N]" not in text
    assert BARRIER not in text


def test_a_small_tile_is_reduced_by_shuffles_and_a_large_one_by_a_tree():
    small, large = code_of("helpers").forward, code_of("wide_reductions").forward
    assert "__shfl_xor_sync" in small
    assert "__launch_bounds__(256)" in large
    assert "stride /= 2" in large
    assert "__shfl" not in large


def test_the_cpu_text_has_nothing_of_cuda():
    assert not [name for name in SOURCES if re.search(r"__\w+|threadIdx|blockDim", code_of(name, "cpu").text)]


LOADED = "t = wp.tile_load(x[i], shape=4)"
REFUSED = {
    "size of its block": SOURCES["lanes_sum"],
    "size of its block, and": kernel_source(ROWS, LOADED, "wp.atomic_add(y, i, 0, t[0])"),
    "more than 48 KB": kernel_source(
        ROWS, "t = wp.tile_load(x, shape=(128, 128))", "wp.tile_store(y, wp.tile_transpose(t))"
    ),
    "one tile or another": kernel_source(
        ROWS,
        LOADED,
        "half = wp.tile_view(t, offset=(0,), shape=(2,))",
        "if i > 0:",
        "    half = wp.tile_view(t, offset=(2,), shape=(2,))",
        "wp.tile_store(y[i], half)",
    ),
    "a swap of tiles": kernel_source(ROWS, LOADED, "u = t * 2.0", "t, u = u, t", "wp.tile_store(y[i], t)"),
    "a Fourier transform": kernel_source(
        "x: wp.array2d[wp.vec2]", "t = wp.tile_load(x, shape=(1, 8))", "wp.tile_fft(t)", "wp.tile_store(x, t)"
    ),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_has_no_block_level_form_is_refused_with_its_reason(reason):
    with pytest.raises(UntranslatableError, match=reason):
        translated(REFUSED[reason])
