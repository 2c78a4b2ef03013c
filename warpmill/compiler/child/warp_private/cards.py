"""Loads a binary on a GPU and launches its kernels, through Warp's native library.

These calls are the same from Warp 1.17 to 1.20.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from warp._src import build, context

from warpmill.compiler.launch import Grid

_FIRST_ARCH_WITH_CLUSTERS = 90
_NOT_READY = 600
_POLL_SECONDS = 0.0002
_CODE = re.compile(r"Warp CUDA error (\d+)")


class HungError(RuntimeError):
    """A launch has passed its time limit. It still runs, until this process ends."""


def last_error() -> str:
    """Return what Warp last noted about a failed call. Unlike the process's output, no kernel can write to it."""
    return str(context.runtime.get_error_string())


def last_error_code() -> int | None:
    match = _CODE.match(last_error())
    return int(match[1]) if match else None


def synchronize(device: Any) -> None:
    """Wait for the card, and raise RuntimeError if any of its work has failed."""
    if context.runtime.core.wp_cuda_context_check(device.context):
        raise RuntimeError(last_error())


def _wait(device: Any, seconds: float) -> None:
    """Wait for a launch, which CUDA itself would do for ever."""
    deadline, is_late = time.monotonic() + seconds, False
    # The card is asked once more after the deadline, in case it was this process that stood still.
    while (status := context.runtime.core.wp_cuda_stream_query(device.stream.cuda_stream)) == _NOT_READY:
        if is_late:
            raise HungError(f"a launch did not end in {seconds:g} seconds")
        is_late = time.monotonic() > deadline
        time.sleep(_POLL_SECONDS)
    if status:
        raise RuntimeError(last_error())
    synchronize(device)


@contextmanager
def loaded_on_gpu(binary: Path, device: Any, seconds: float) -> Iterator[Callable[[str, Any, Grid, int], None]]:
    """Load a binary on the GPU, and yield a function that launches a kernel by name and waits `seconds` for it."""
    core, module = context.runtime.core, build.load_cuda(str(binary), device)
    if module is None:
        raise RuntimeError(f"the module could not be loaded: {last_error()}")

    def launch(name: str, params: Any, grid: Grid, shared_bytes: int) -> None:
        kernel = core.wp_cuda_get_kernel(device.context, module, name.encode())
        if kernel is None:
            raise RuntimeError(f"the kernel could not be loaded: {last_error()}")
        # As in Warp, a card that refuses one of these two is left to refuse the launch.
        core.wp_cuda_configure_kernel_shared_memory(kernel, shared_bytes)
        if grid.cluster_dim > 1 and device.arch >= _FIRST_ARCH_WITH_CLUSTERS:
            core.wp_cuda_set_kernel_cluster_attrs(kernel, grid.cluster_dim, 1, 1)
        shape = (grid.blocks * grid.block_dim, 0, grid.block_dim, int(grid.has_stride), grid.cluster_dim, shared_bytes)
        if core.wp_cuda_launch_kernel(device.context, kernel, *shape, params, device.stream.cuda_stream, None):
            raise RuntimeError(last_error())
        _wait(device, seconds)

    yield launch
    # Not after a failure: it would wait for a kernel that hangs, and the process is ended anyway.
    core.wp_cuda_unload_module(device.context, module)
