"""Loads a binary on a GPU and launches its kernels, through Warp's native library."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from warp._src import build, context

from warpmill.compiler.launch import Grid

_FIRST_ARCH_WITH_CLUSTERS = 90


@contextmanager
def loaded_on_gpu(binary: Path, device: Any) -> Iterator[Callable[[str, Any, Grid, int], None]]:
    """Load a binary on the GPU, and yield a function that launches a kernel by name and waits for it."""
    core, module = context.runtime.core, build.load_cuda(str(binary), device)
    if module is None:
        raise RuntimeError(f"the module could not be loaded: {context.runtime.get_error_string()}")

    def launch(name: str, params: Any, grid: Grid, shared_bytes: int) -> None:
        kernel = core.wp_cuda_get_kernel(device.context, module, name.encode())
        core.wp_cuda_configure_kernel_shared_memory(kernel, shared_bytes)
        if grid.cluster_dim > 1 and device.arch >= _FIRST_ARCH_WITH_CLUSTERS:
            core.wp_cuda_set_kernel_cluster_attrs(kernel, grid.cluster_dim, 1, 1)
        shape = (grid.blocks * grid.block_dim, 0, grid.block_dim, int(grid.has_stride), grid.cluster_dim, shared_bytes)
        refused = core.wp_cuda_launch_kernel(device.context, kernel, *shape, params, device.stream.cuda_stream, None)
        if refused or core.wp_cuda_context_check(device.context):
            raise RuntimeError(context.runtime.get_error_string())

    try:
        yield launch
    finally:
        core.wp_cuda_unload_module(device.context, module)
