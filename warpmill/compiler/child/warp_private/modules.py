"""Warp's modules and kernels: generating their code, and forgetting them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import warp as wp
from warp._src import build, codegen, context

from warpmill.compiler.protocol import Links
from warpmill.records.targets import Target


class NativeSnippetError(BaseException):
    """No Exception, which Warp would wrap in its own."""


@contextmanager
def _without_native_compilers(links: list[Links]) -> Iterator[None]:
    def skip(*_: object, ltoirs: Sequence[bytes] = (), fatbins: Sequence[bytes] = (), **__: object) -> None:
        links.append((tuple(ltoirs), tuple(fatbins)))

    originals = build.build_cpu, build.build_cuda
    build.build_cpu = build.build_cuda = skip
    try:
        yield
    finally:
        build.build_cpu, build.build_cuda = originals


@contextmanager
def without_native_snippets() -> Iterator[None]:
    def refuse(*_: object, **__: object) -> None:
        raise NativeSnippetError

    original, codegen.codegen_snippet = codegen.codegen_snippet, refuse
    try:
        yield
    finally:
        codegen.codegen_snippet = original


def block_dim_of(kernel: Any, target: Target) -> int:
    """Code for tiles depends on the size of a block, and no launch may have a larger one than the kernel's bounds."""
    bounds = kernel.options.get("launch_bounds") or target.block_dim
    return min(target.block_dim, bounds if isinstance(bounds, int) else bounds[0])


def generate_into_cache(kernel: Any, target: Target, arch: int) -> tuple[Path, Links]:
    """Have Warp build the kernel's module as usual, up to the native compiler. Gives the module's cache folder."""
    module, block_dim = kernel.module, block_dim_of(kernel, target)
    module.get_module_hash(block_dim)
    options, links = module.resolved_options[block_dim], list[Links]()
    with _without_native_compilers(links):
        if target.for_gpu:
            module._compile(output_arch=arch, use_ptx=True, options=options)
        else:
            module._compile(wp.get_device("cpu"), options=options)
    return Path(wp.config.kernel_cache_dir, module.get_module_identifier(block_dim)), links[0]


@contextmanager
def forgetting_modules() -> Iterator[None]:
    """Warp keeps every module for good, and a library's module keeps each one that used it."""
    known = set(context.user_modules)
    try:
        yield
    finally:
        for name in set(context.user_modules) - known:
            module = context.user_modules.pop(name)
            for used in module.references:
                used.dependents.discard(module)


@contextmanager
def apart_from_earlier_modules() -> Iterator[None]:
    """A module that is loaded again would keep the options of the first time, and its kernels would count twice."""
    earlier = dict(context.user_modules)
    context.user_modules.clear()
    try:
        yield
    finally:
        imported = {name: module for name, module in context.user_modules.items() if name in sys.modules}
        context.user_modules.clear()
        context.user_modules.update(imported | earlier)


def live_kernels() -> list[Any]:
    """Every kernel that still exists, those that a factory made or a later one of the same name hid included."""
    return [kernel for module in list(context.user_modules.values()) for kernel in module._get_live_kernels()]


def generate_alone(kernel: Any, block_dim: int) -> tuple[str, set[Any]]:
    """The C++ that a live kernel gives without the rest of its module, and the Python functions of its helpers."""
    options = kernel.module.resolve_options(wp.config, block_dim=block_dim) | {"output_arch": None}
    builder = context.ModuleBuilder(kernel.module, options, context.ModuleHasher([kernel], options), target="cpu")
    return builder.codegen("cpu"), {function.func for function in builder.functions}
