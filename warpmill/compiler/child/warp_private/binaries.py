"""Calls Warp's own compilers and loaders directly, without its modules and its cache."""

import ctypes
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import warp as wp
from warp._src import build, codegen, context

from warpmill.compiler.child.warp_private.differences import HAS_BLOCKS_ON_HOST
from warpmill.compiler.child.warp_private.fibers import link_fibers
from warpmill.compiler.protocol import Links
from warpmill.records.targets import Target

HEADER_FOLDER = Path(wp.__file__).with_name("native")
# The level at which Warp optimizes CUDA unless it is told otherwise.
DEFAULT_CUDA_LEVEL = 3
# The folders, among the temporary files, in which NVRTC keeps its precompiled header: CUDA 13's own, and the one that
# Warp makes for CUDA 12.
NVRTC_HEADER_FOLDERS = ("__nvrtc*", "wp_pch_*")
_handles = itertools.count()


@cache
def header_names() -> frozenset[str]:
    return frozenset(path.name for path in HEADER_FOLDER.glob("*.h"))


def module_header(target: Target, block_dim: int) -> str:
    header = codegen.cuda_module_header if target.for_gpu else codegen.cpu_module_header
    # NVRTC precompiles all that precedes the first declaration, and can reuse it only while that stays the same.
    return str(header.format(block_dim=block_dim) + codegen.codegen_cast_macros) + "\nnamespace warpmill {}\n"


def compile_cpp(source: Path, output: Path, flags: str, level: int, block_dim: int, header_dir: Path | None) -> None:
    """Compile with Warp's Clang. With `header_dir`, Warp precompiles its header there, after any in `flags`."""
    build.build_cpu(
        str(output),
        str(source),
        extra_flags=flags,
        optimization_level=level,
        use_precompiled_headers=header_dir is not None,
        pch_dir=header_dir and str(header_dir),
        block_dim=block_dim,
        enable_tiles_in_stack_memory=context.machine_architecture() == "aarch64",
    )


def in_place_of_warps_header(header: Path) -> str:
    """Return the flags with which `compile_cpp` precompiles this header, and not Warp's."""
    header.with_name("builtin.h").write_text(f'#undef WP_TILE_BLOCK_DIM\n#include "{header}"\n')
    return f" -iquote {header.parent}"


def compile_cuda(source: Path, output: Path, arch: int, level: int | None, links: Links, precompile: bool) -> None:
    """Compile with Warp's NVRTC to PTX or CUBIN, by the output's suffix. No `level` is an unoptimized debug build."""
    build.build_cuda(
        str(source),
        arch,
        str(output),
        pch_dir=context.runtime.get_nvrtc_pch_dir(),
        config="debug" if level is None else "release",
        optimization_level=DEFAULT_CUDA_LEVEL if level is None else level,
        ltoirs=links[0],
        fatbins=links[1],
        use_precompiled_headers=precompile,
    )


@contextmanager
def loaded_on_host(binary: Path) -> Iterator[Callable[[str], Any]]:
    """Load an object file, and yield a function that looks up its entry points by name."""
    llvm, handle = context.runtime.llvm, f"warpmill_{next(_handles)}".encode()
    if llvm.wp_load_obj(bytes(binary), handle, wp.config.legacy_cpu_linker):
        raise RuntimeError("the compiled code could not be loaded")

    # Each search takes a millisecond.
    @cache
    def lookup(name: str) -> Any:
        address = llvm.wp_lookup(handle, name.encode())
        if not address:
            raise RuntimeError("the compiled code could not be linked")
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)

    try:
        if not HAS_BLOCKS_ON_HOST:
            link_fibers(lookup)
        yield lookup
    finally:
        llvm.wp_unload_obj(handle)
