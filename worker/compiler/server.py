"""The compile process: answers its parent's requests, one answer an item, until the parent is gone."""

import gc
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import warp as wp

from warpmill.worker.compiler import warp_private
from warpmill.worker.compiler.bundle import bundle
from warpmill.worker.compiler.codegen import generate
from warpmill.worker.compiler.discovery import lift_file
from warpmill.worker.compiler.launch import gpu_runner, host_runner
from warpmill.worker.compiler.toolchain import Toolchain
from warpmill.worker.interface import interfaces
from warpmill.worker.protocol import Aborted, Build, Describe, Generate, Generated, Gpu, Launch, Lift, Platform, Stage


def start_warp(folder: Path) -> None:
    wp.config.kernel_cache_dir = str(folder / "cache")
    wp.config.log_level = wp.LOG_WARNING
    wp.init()
    warp_private.remember_lookups()
    # Warp's builtins are a great many objects that never die, and would be walked at every full collection.
    gc.freeze()
    gc.set_threshold(20_000)


def _platform() -> Platform:
    def dotted(version: Sequence[int] | None) -> str | None:
        return ".".join(map(str, version)) if version and any(version) else None

    gpus = tuple(Gpu(device.name, device.arch) for device in wp.get_cuda_devices())
    toolkit, driver = dotted(wp.get_cuda_toolkit_version()), dotted(wp.get_cuda_driver_version())
    return Platform(wp.__version__, toolkit, driver, tuple(wp.get_cuda_supported_archs()), gpus)


def _build(toolchain: Toolchain, request: Build, items: Sequence[tuple[Generated, Launch | None]]) -> Iterator[Any]:
    code = bundle([(kernel.ir.text, interfaces(kernel.ir).values()) for kernel, _ in items], request.backend)
    binary = toolchain.compile(code, request.backend, request.arch, items[0][0].links)
    if request.backend != "gpu" and all(launch is None for _, launch in items):
        yield from [None] * len(items)
        return
    yield Stage("run")
    with (gpu_runner if request.backend == "gpu" else host_runner)(binary) as run:
        for position, (kernel, launch) in enumerate(items):
            yield launch and run(position, kernel, launch)


def _answers(toolchain: Toolchain, request: Any, items: Sequence[Any]) -> Iterator[Any]:
    match request:
        case Generate(target, arch):
            return (generate(source, target, arch, toolchain.folder) for source in items)
        case Build():
            return _build(toolchain, request, items)
        case Lift():
            return (answer for file in items for answer in lift_file(file, toolchain.folder))
        case Describe():
            return iter([_platform()])
    raise TypeError(f"unknown request {request!r}")


def _die_with_parent(parent: int, scratch: Path) -> None:
    """In a thread, so that it works while the main one hangs in a compiler."""
    while os.getppid() == parent:
        time.sleep(0.2)
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def main(descriptor: str, parent: str, scratch: str, folder: str, optimize: str) -> None:
    watchdog = threading.Thread(target=_die_with_parent, args=(int(parent), Path(scratch)), daemon=True)
    watchdog.start()
    connection = Connection(int(descriptor))
    toolchain = Toolchain(Path(folder), Path(scratch), optimize == "True")
    start_warp(toolchain.folder)
    try:
        while True:
            request, items = connection.recv()
            try:
                for answer in _answers(toolchain, request, items):
                    connection.send(answer)
            except Exception as error:
                connection.send(Aborted(str(error), machine=isinstance(error, OSError | MemoryError)))
    except (EOFError, OSError):
        watchdog.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
