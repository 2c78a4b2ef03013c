"""Kernels that do not stand alone as written: generic ones, those on jets, and tiles for one size of block."""

import re

import pytest

from tests.ingest.unimportable import collect_from
from tests.support.kernels import checked, verdict
from tests.support.warps import before, needs_warp

KERNELS = """
from typing import Any
import warp as wp

@wp.kernel
def scale(x: wp.array[Any], factor: Any, y: wp.array[wp.Float]):
    y[wp.tid()] = x[wp.tid()] * factor

@wp.kernel
def only_double(x: wp.array[Any]):
    x[wp.tid()] *= wp.float64(2.0)

@wp.kernel
def gather(ids: wp.array[Any], points: wp.array[Any], out: wp.array[wp.float32]):
    row = wp.int32(ids[wp.tid()])
    out[wp.tid()] = wp.length(points[row])

@wp.kernel
def open_length(x: wp.array[wp.types.vector(Any, wp.Float)], out: wp.array[wp.float16]):
    out[wp.tid()] = x[wp.tid()][0]

@wp.kernel
def wants_a_struct(body: Any, out: wp.array[float]):
    out[0] = body.mass
"""
JETS = """
OTHER = wp.JetSpace(2)
J = wp.JetSpace(wp.vec2)
Dual, second = J.scalar, wp.JetSpace2(1, wp.float64).seed

@wp.func
def square(a: Dual):
    return a * a

@wp.kernel(enable_backward=False)
def gradient(x: wp.array[wp.vec2], out: wp.array[J.grad_type_scalar]):
    p = J.seed(x[wp.tid()])
    out[wp.tid()] = (square(p[0]) + wp.sin(p[1])).grad

@wp.kernel(enable_backward=False)
def curvature(x: wp.array[wp.float64]):
    x[wp.tid()] = wp.exp(second(x[wp.tid()])).hess[0, 0]
"""
TILED = """
@wp.kernel(enable_backward=False)
def blocks_of_{0}(x: wp.array[float]):
    wp.tile_store(x, wp.tile(float(wp.tid())) + wp.tile_load(x, shape={0}))
"""


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    path = tmp_path_factory.mktemp("choices") / "kernels.py"
    path.write_text(KERNELS + ("" if before("1.20") else JETS) + "".join(map(TILED.format, (48, 256, 512))))
    return collect_from(path)


def sources(collected, name):
    return [entry.kernel.source for entry in collected.entries if entry.kernel.name == name]


def said(lines, name):
    [line] = (line for line in lines if re.search(rf" {name}\b", line))
    return line


def test_a_generic_kernel_gets_the_float_types_that_it_admits(collected, compiler):
    types = {
        "scale": "float16; float32; float64",
        "only_double": "float64",
        "gather": "int32 with vec3f",
        "open_length": "vec3h",
    }
    for name, chosen in types.items():
        assert said(collected.notes, name).endswith(f"generic with no declared overload: {chosen}")
        assert len(sources(collected, name)) == len(chosen.split(";"))
    assert {verdict(row) for row in checked(compiler, sources(collected, "scale"))} == {("passed", "passed")}
    assert "Warp refuses the types tried" in said(collected.skipped, "wants_a_struct")
    assert not collected.rejected


@needs_warp("1.20", "jets")
def test_a_kernel_on_jets_makes_its_own_space_and_its_ir_is_the_same_in_any_process(collected, compiler):
    [gradient], [curvature] = sources(collected, "gradient"), sources(collected, "curvature")
    assert "J = wp.JetSpace(wp.vec2)\n" in gradient and "p = J.seed(" in gradient and "a: J.scalar" in gradient
    assert "J = wp.JetSpace2(1, dtype=wp.float64)\n" in curvature
    rows = checked(compiler, [curvature, gradient])
    assert [re.findall(r"= (jet_seed\w+)", row.ir_forward) for row in rows] == [["jet_seed_0"]] * 2


def test_tiles_get_the_size_of_block_that_they_need(collected, compiler):
    [bounded], [usual] = sources(collected, "blocks_of_48"), sources(collected, "blocks_of_256")
    assert "launch_bounds=48" in bounded and "launch_bounds" not in usual
    assert said(collected.notes, "blocks_of_48").startswith("chose blocks of 48 threads for kernels.py:")
    assert said(collected.skipped, "blocks_of_512").endswith("blocks of 512 threads, and at most 256 are supported")
    [row] = checked(compiler, [bounded], target="cuda", check="compile")
    assert "__launch_bounds__(48)" in row.ir_forward
