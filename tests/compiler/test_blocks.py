"""The blocks that a kernel is built for and launched in, as far as that shows without a GPU."""

import struct

import pytest

from tests.support.kernels import checked, kernel_source
from warpmill.checking.oracle import oracle_for
from warpmill.compiler.child.launchers import bundle
from warpmill.compiler.ir import block_dim
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.launch import Grid
from warpmill.compiler.protocol import Build, Compile, Generate
from warpmill.records.targets import CUDA, GPU

PARAMS = "x: wp.array[float], y: wp.array[float]"


def with_options(options, *body):
    return kernel_source(PARAMS, *body or ["y[i] = wp.sin(x[i])"], decorator=f"@wp.kernel({options})")


TILED = "wp.tile_store(y, wp.tile_sum(wp.tile_load(x, shape=1, offset=i)), offset=i)"
BOUNDED = {
    "small": with_options("launch_bounds=8"),
    "pair": with_options("launch_bounds=(128, 2), grid_stride=False"),
    "large": with_options("launch_bounds=1024"),
    "cluster": with_options("launch_bounds=64, cluster_dim=2"),
    "tiled": with_options("launch_bounds=64", TILED),
}


@pytest.fixture(scope="module")
def codes(compiler):
    made = answer_each(compiler, Generate(target=CUDA), list(BOUNDED.values()))
    return {name: kernel.ir.text for name, kernel in zip(BOUNDED, made, strict=True)}


def test_the_grid_keeps_to_bounds_and_has_whole_clusters(codes):
    grids = {name: Grid.of(code, 130) for name, code in codes.items()}
    assert {name: (grid.blocks, grid.block_dim) for name, grid in grids.items()} == {
        "small": (17, 8),
        "pair": (2, 128),
        "large": (1, 256),
        "cluster": (4, 64),
        "tiled": (3, 64),
    }


@pytest.mark.parametrize(("name", "sharing"), [("tiled", 64), ("small", 1)])
def test_a_tiled_launch_keeps_one_block_for_each_coordinate(codes, name, sharing):
    oracle = oracle_for(BOUNDED[name])
    launch = oracle.launches(for_gpu=True)[0].in_blocks_of(block_dim(codes[name]))
    (coordinates,) = oracle.case.dim
    assert launch.threads == coordinates * sharing
    assert struct.unpack("IQQ", launch.params[0].data) == (coordinates, launch.threads, sharing)


def test_tiles_are_generated_and_compiled_for_the_block_that_they_get(compiler):
    body = "wp.tile_store(y, wp.tile(2.0 * x[i]))"
    sources = [with_options(f"enable_backward=False{bound}", body) for bound in (", launch_bounds=64", "")]
    small, usual = checked(compiler, sources, "cuda", "compile")
    assert "tile_shape_t<64>" in small.ir_forward
    assert "tile_shape_t<256>" in usual.ir_forward


@pytest.mark.parametrize(
    "body",
    [
        "query = wp.bvh_query_aabb(wp.uint64(1), wp.vec3(x[i]), wp.vec3(y[i]))",
        "query = wp.mesh_query_aabb(wp.uint64(1), wp.vec3(x[i]), wp.vec3(y[i]))",
        "y[i] = float(wp.block_dim())",
    ],
    ids=["bvh", "mesh", "block_dim"],
)
def test_code_that_assumes_its_block_size_is_never_compiled_for_a_neighbours(compiler, body):
    sources = [with_options("enable_backward=False", body), BOUNDED["tiled"], BOUNDED["small"]]
    usual, tiled, plain = (made.ir for made in answer_each(compiler, Generate(target=CUDA), sources))
    assert [bundle(irs, GPU).block_dim for irs in ([usual, plain], [tiled, plain])] == [256, 64]
    with pytest.raises(ValueError, match="different sizes"):
        bundle([usual, tiled], GPU)


def test_a_card_without_clusters_takes_a_kernel_that_asks_for_them(compiler, codes):
    (made,) = answer_each(compiler, Generate(target=CUDA, arch=80), [BOUNDED["cluster"]])
    assert made.ir.text == codes["cluster"]
    assert compiler.ask(Compile(build=Build(backend=GPU, arch=80)), [[made]])[1] is None


def test_shared_memory_does_not_depend_on_the_kernels_name(compiler):
    source = with_options("launch_bounds=64", 'wp.tile_store(y, wp.tile_load(x, shape=64, storage="shared"))')
    sources = [source.replace("probe", name) for name in ("probe", "a_forward_pass", "a_backward_pass")]
    usual, *others = (made.shared_memory for made in answer_each(compiler, Generate(target=CUDA), sources))
    assert all(usual)
    assert others == [usual, usual]
