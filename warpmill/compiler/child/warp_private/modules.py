"""Generates the code of Warp's modules and kernels, and removes them from Warp's registry afterwards."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import warp as wp
from warp._src import build, context

from warpmill.compiler.child.warp_private.differences import RELEASE
from warpmill.compiler.protocol import Links
from warpmill.records.targets import Target


@contextmanager
def replaced(module: object, name: str, replacement: object) -> Iterator[None]:
    original = getattr(module, name)
    setattr(module, name, replacement)
    try:
        yield
    finally:
        setattr(module, name, original)


def block_dim_of(kernel: Any, target: Target) -> int:
    """Return the block size to generate tile code for: the target's, or the kernel's launch bounds if smaller."""
    bounds = kernel.options.get("launch_bounds") or target.block_dim
    return min(target.block_dim, bounds if isinstance(bounds, int) else bounds[0])


def generate_into_cache(kernel: Any, target: Target, arch: int) -> tuple[Path, Links]:
    """Have Warp build the kernel's module, short of compiling it. Return its cache folder and the code it links."""
    module, block_dim = kernel.module, block_dim_of(kernel, target)
    module.get_module_hash(block_dim)
    options, links = module.resolved_options[block_dim], list[Links]()

    def record_links(*_: object, ltoirs: Sequence[bytes] = (), fatbins: Sequence[bytes] = (), **__: object) -> None:
        links.append((tuple(ltoirs), tuple(fatbins)))

    with replaced(build, "build_cpu", record_links), replaced(build, "build_cuda", record_links):
        if target.for_gpu:
            # On a card without clusters Warp ignores `cluster_dim`. Given only such a card's architecture, it refuses.
            with replaced(context, "_cluster_dim_target_status", lambda *_: "ignored"):
                module._compile(output_arch=arch, use_ptx=True, options=options)
        else:
            module._compile(wp.get_device("cpu"), options=options)
    return Path(wp.config.kernel_cache_dir, module.get_module_identifier(block_dim)), links[0]


@contextmanager
def forgetting_modules() -> Iterator[None]:
    """Forget the modules that are made inside the block. Warp, and each library that they use, would keep them."""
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
    """Hide the earlier modules. One that is loaded again would keep its old options, and list its kernels twice."""
    earlier = dict(context.user_modules)
    context.user_modules.clear()
    try:
        yield
    finally:
        imported = {name: module for name, module in context.user_modules.items() if name in sys.modules}
        context.user_modules.clear()
        context.user_modules.update(imported | earlier)


def live_kernels() -> list[Any]:
    """List every kernel that still exists, even one that a factory made or that a later one of its name hides."""
    return [kernel for module in list(context.user_modules.values()) for kernel in module._get_live_kernels()]


def generate_alone(kernel: Any, block_dim: int) -> tuple[str, set[Any]]:
    """Return a live kernel's C++ without the rest of its module, and the Python functions of its helpers."""
    options = kernel.module.resolve_options(wp.config, block_dim=block_dim) | {"output_arch": None}
    target = {"target": "cpu"} if RELEASE >= (1, 19) else {}
    builder = context.ModuleBuilder(kernel.module, options, context.ModuleHasher([kernel], options), **target)
    return builder.codegen("cpu"), {function.func for function in builder.functions}
