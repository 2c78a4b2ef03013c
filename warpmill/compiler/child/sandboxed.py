"""The process inside the sandbox. For each answer it is handed a socket, and forks a child to serve it.

The child alone reads the answer and writes the results, so nothing of one answer is in memory for the next to find.
Replies are JSON lines, since nothing from in here may be unpickled.
"""

import json
import os
import pickle
import select
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import warp as wp

from warpmill.compiler.child.bundle import bundle
from warpmill.compiler.child.codegen import generate
from warpmill.compiler.child.confinement import confine, forbid_inspection
from warpmill.compiler.child.launchers import RECIPES
from warpmill.compiler.child.server import start_warp
from warpmill.compiler.child.toolchain import Toolchain
from warpmill.compiler.ir import Ir, interfaces
from warpmill.compiler.protocol import Attempt, Build, Fault, Generated
from warpmill.compiler.usage import memory_mb
from warpmill.targets import PTX


def _try(attempt: Attempt, toolchain: Toolchain, on_gpu: bool, reply: Callable[..., None]) -> None:
    kernel, function = Generated(ir=Ir("", attempt.code, None), shared_memory=attempt.shared_memory), attempt.interface
    if attempt.is_python:
        made = generate(attempt.code, attempt.target, attempt.arch, toolchain.folder)
        if isinstance(made, Fault):
            raise ValueError(made.message)
        kernel, function = made, interfaces(made.ir)["forward"]
    for backend in attempt.target.backends(on_gpu):
        code = bundle([(kernel.ir.text, [function])], backend)
        binary = toolchain.compile(code, Build(backend=backend, arch=attempt.arch), kernel.links)
        reply(compiled=True)
        if not attempt.launches:
            return
    if function.argument_types != attempt.interface.argument_types:
        raise ValueError("its arguments or the rank of its launch are not the original's")
    assert backend.launcher is not None
    with RECIPES[backend.launcher].load(binary) as run:
        for launch in attempt.launches:
            outcome = run(0, kernel, launch)
            reply(buffers=[buffer.hex() for buffer in outcome.backward or outcome.forward])


def _serve(channel: socket.socket, toolchain: Toolchain, on_gpu: bool, limit_mb: int) -> None:
    def reply(**fields: Any) -> None:
        channel.sendall(json.dumps(fields).encode() + b"\n")

    log = toolchain.folder / "log"
    with log.open("w") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    try:
        attempt = pickle.load(channel.makefile("rb"))
        if on_gpu:
            # A CUDA context does not survive a fork, so it is made here, while a failure is still the machine's.
            start_warp(toolchain.folder)
            wp.zeros(1, device="cuda:0").numpy()
        # That context reserves far more address space than it uses.
        confine(None if on_gpu else (memory_mb(os.getpid()).reserved + limit_mb) << 20)
        reply(started=True)
        _try(attempt, toolchain, on_gpu, reply)
    except BaseException as error:
        with log.open(errors="replace") as text:
            reply(error=f"{str(error) or type(error).__name__}\n{text.read(4000)}")


def _supervise(child: int, seconds: float, limit_mb: int) -> str:
    """Why the child had to be stopped, or how it died; empty if it ended by itself."""
    deadline, why, handle = time.monotonic() + seconds, "", os.pidfd_open(child)
    while not why and not select.select([handle], [], [], 0.05)[0]:
        if time.monotonic() > deadline:
            why = "timeout"
        elif memory_mb(child).resident > limit_mb:
            why = f"it used more than {limit_mb} MB of memory"
    os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.close(handle)
    return why or (f"it crashed: {signal.strsignal(-code)}" if code < 0 else "")


def _fingerprint(folder: Path) -> dict[Path, int]:
    """Of NVRTC's precompiled header. No process can set a file's time of change."""
    return {path: path.lstat().st_ctime_ns for top in folder.glob("__nvrtc*") for path in (top, *top.rglob("*"))}


def main(descriptor: str, folder: str, header_dir: str, on_gpu: str, seconds: str, limit_mb: str) -> None:
    control, toolchain = (
        socket.socket(fileno=int(descriptor)),
        Toolchain(folder=Path(folder), header_dir=Path(header_dir)),
    )
    forbid_inspection()
    if on_gpu != "True":
        start_warp(toolchain.folder)
        # So that every child inherits NVRTC's precompiled header.
        toolchain.compile(bundle([], PTX), Build(backend=PTX))
    kept = _fingerprint(toolchain.folder)
    control.send(b"ready")
    while channels := socket.recv_fds(control, 16, 1)[1]:
        child = os.fork()
        if child == 0:
            try:
                control.close()
                _serve(socket.socket(fileno=channels[0]), toolchain, on_gpu == "True", int(limit_mb))
            finally:
                os._exit(0)
        os.close(channels[0])
        ending = _supervise(child, float(seconds), int(limit_mb))
        for path in set(toolchain.folder.iterdir()) - kept.keys():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        # If the answer touched what the next would inherit, this sandbox is spent.
        control.send((b"+" if _fingerprint(toolchain.folder) == kept else b"-") + ending.encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
