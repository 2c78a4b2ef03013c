"""The compiler process's main loop: answers its parent's requests until the parent is gone."""

import gc
import math
import os
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import warp as wp

from warpmill.compiler.child import card, standalone
from warpmill.compiler.child.codegen import generate
from warpmill.compiler.child.launchers import bundle, loaded
from warpmill.compiler.child.toolchain import Toolchain, zig_programs
from warpmill.compiler.child.warp_private.shortcuts import take_shortcuts
from warpmill.compiler.protocol import (
    Aborted,
    Build,
    Compile,
    Describe,
    Generate,
    Platform,
    Request,
    Run,
    Stage,
    ToRun,
)
from warpmill.compiler.sandbox import replies
from warpmill.compiler.sandbox.entry import enter_sandbox, limit_resources
from warpmill.system.processes import end_with_parent
from warpmill.system.scratch import HEADER_FOLDER, WORK_FOLDER


def start_warp(folder: Path) -> None:
    wp.config.kernel_cache_dir = str(folder / "cache")
    wp.config.log_level = wp.LOG_WARNING
    wp.init()
    take_shortcuts()
    # Warp's builtins are a great many objects that never die, and would be walked at every full collection.
    gc.freeze()
    gc.set_threshold(20_000)


def start_gpu(folder: Path) -> None:
    """Start Warp, and make a CUDA context on the one card that this process sees."""
    start_warp(folder)
    card.make_context()


def _start_launcher(folder: Path) -> None:
    """Start on the card, or else print the reason, which the parent quotes, and exit."""
    try:
        start_gpu(folder)
    except RuntimeError as error:
        sys.exit(str(error))


def _platform() -> Platform:
    def dotted(version: Sequence[int] | None) -> str | None:
        return ".".join(map(str, version)) if version and any(version) else None

    toolkit, driver = dotted(wp.get_cuda_toolkit_version()), dotted(wp.get_cuda_driver_version())
    return Platform(
        warp=wp.__version__,
        nvrtc=toolkit,
        driver=driver,
        archs=tuple(wp.get_cuda_supported_archs()),
        gpus=card.visible_cards(),
        driver_fault=card.why_no_cards() if os.environ.get("CUDA_VISIBLE_DEVICES") != "" else None,
        free_mb=card.free_mb(),
    )


def _compile(toolchain: Toolchain, build: Build, kernels: Sequence[Any]) -> Path:
    if build.standalone:
        return toolchain.compile(standalone.bundle(kernels, build.backend), build)
    unit = bundle([kernel.ir for kernel in kernels], build.backend)
    return toolchain.compile(unit, build, kernels[0].links)


def _run(build: Build, binary: Path, items: Sequence[Any], seconds: float = math.inf) -> Iterator[object]:
    """Run each item's launches. `seconds` limits one on a card; on the host the parent watches the time."""
    backend, kernels = build.backend, [kernel for kernel, _ in items]
    assert backend.launcher is not None
    runner = (
        standalone.loaded(binary, backend, kernels, seconds) if build.standalone else loaded(binary, backend, seconds)
    )
    with runner as run:
        for position, (kernel, launches) in enumerate(items):
            yield [run(position, kernel, launch) for launch in launches]


def _build(toolchain: Toolchain, build: Build, items: Sequence[ToRun]) -> Iterator[object]:
    binary = _compile(toolchain, build, [kernel for kernel, _ in items])
    if any(launches for _, launches in items):
        yield Stage.RUN
        yield from _run(build, binary, items)
    else:
        yield from ([] for _ in items)


def _answers(toolchain: Toolchain, request: Request[Any, Any], items: Sequence[Any]) -> Iterator[object]:
    match request:
        case Generate(target=target, arch=arch, other_target=other):
            return (generate(source, target, arch, toolchain.folder, other_target=other) for source in items)
        case Build():
            return _build(toolchain, request, items)
        case Compile(build=build):
            return (_compile(toolchain, build, kernels).read_bytes() for kernels in items)
        case Run(build=build, binary=binary, seconds=seconds):
            path = toolchain.folder / f"module{build.backend.suffix}"
            path.write_bytes(binary)
            return _run(build, path, items, seconds)
        case Describe():
            return iter([_platform()])
    # Imported only now, since most processes never get such a request.
    answers: Iterator[object] = import_module(request.answered_by).answer(request, items, toolchain.folder)
    return answers


def _clean_up_and_end(scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _serve(connection: Connection, toolchain: Toolchain, sandboxed: bool) -> None:
    def send(reply: object) -> None:
        connection.send_bytes(replies.encode(request, reply)) if sandboxed else connection.send(reply)

    with suppress(EOFError, OSError):
        while True:
            request, items = connection.recv()
            try:
                for answer in _answers(toolchain, request, items):
                    send(answer)
            except Exception as error:
                blames_machine = isinstance(error, OSError | MemoryError)
                trouble = card.trouble_of(error) if isinstance(request, Run) else None
                send(Aborted(message=str(error) or type(error).__name__, machine=blames_machine, trouble=trouble))


def main(descriptor: str, parent: str, scratch: str, sandboxed: str, launches: str) -> None:
    connection = Connection(int(descriptor))
    toolchain = Toolchain(folder=Path(scratch, WORK_FOLDER), header_dir=Path(scratch, HEADER_FOLDER))
    if sandboxed == "True":
        limit_resources()
        if launches == "True":
            enter_sandbox([toolchain.folder], start_gpu=lambda: _start_launcher(toolchain.folder))
        else:
            enter_sandbox([toolchain.folder, toolchain.header_dir], programs=zig_programs())
            start_warp(toolchain.folder)
        _serve(connection, toolchain, sandboxed=True)
        return
    watchdog = end_with_parent(int(parent), lambda: _clean_up_and_end(Path(scratch)))
    (_start_launcher if launches == "True" else start_warp)(toolchain.folder)
    _serve(connection, toolchain, sandboxed=False)
    watchdog.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
