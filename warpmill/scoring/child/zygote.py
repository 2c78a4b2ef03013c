"""A warm process that is handed a socket for each step with an answer, and forks a child to serve it.

The child enters the sandbox, and it alone reads the answer and writes the reports. So nothing of one answer is in
memory for the next to find.
"""

import os
import pickle
import select
import signal
import socket
import sys
import time
from functools import partial
from pathlib import Path

from warpmill.compiler.child.server import start_gpu, start_warp
from warpmill.compiler.child.toolchain import Toolchain
from warpmill.compiler.isolation import CANARY
from warpmill.compiler.sandbox.entry import SCRATCH_LIMIT_MB, enter_sandbox, limit_resources, load_sandbox
from warpmill.scoring.child.steps import take
from warpmill.scoring.protocol import Limits, Report, RunOnHost, Toolset, Translate
from warpmill.system.scratch import remove_tree
from warpmill.system.usage import exceeds_disk, memory_mb

_MOST_DIAGNOSTICS = 8000


def _prepare(toolset: Toolset, toolchain: Toolchain) -> None:
    """Compile a sound kernel, so that every child inherits the precompiled headers."""
    report = Report()
    list(take(Translate(toolset=toolset, source=CANARY, allows_native=False), toolchain, report))
    assert report.translation is not None
    kernel, function = report.translation
    list(take(RunOnHost(toolset=toolset, kernel=kernel, function=function, launches=()), toolchain, report))


def _confine(limits: Limits, folder: Path, on_gpu: bool) -> None:
    # A CUDA context reserves far more address space than it uses.
    limit_resources(None if on_gpu else (memory_mb(os.getpid()).reserved + limits.memory_mb) << 20)
    # A context does not survive a fork, so it is made here, while a failure is still the machine's.
    start = partial(start_gpu, folder) if on_gpu else None
    if limits.sandboxed:
        enter_sandbox([folder], hidden=limits.hidden, start_gpu=start)
    elif start:
        start()


def _serve(channel: socket.socket, toolchain: Toolchain, on_gpu: bool, limits: Limits) -> None:
    report, log = Report(), toolchain.folder / "log"

    def send() -> None:
        channel.sendall(report.model_dump_json().encode() + b"\n")

    with log.open("w") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    try:
        step = pickle.load(channel.makefile("rb"))
        _confine(limits, toolchain.folder, on_gpu)
        report.started = True
        send()
        for _ in take(step, toolchain, report):
            send()
    except BaseException as error:
        with log.open(errors="replace") as text:
            message = f"{str(error) or type(error).__name__}\n{text.read(_MOST_DIAGNOSTICS)}"
        report.error = message.encode(errors="replace").decode()
        send()


def _supervise(child: int, handle: int, seconds: float, limit_mb: int, folder: Path) -> str:
    """Why the child had to be stopped, or how it died; empty if it ended by itself.

    `handle` is a pipe that the child holds open. Conda's Python has no `pidfd_open`.
    """
    deadline, why = time.monotonic() + seconds, ""
    while not why and not select.select([handle], [], [], 0.05)[0]:
        if time.monotonic() > deadline:
            why = "timeout"
        elif memory_mb(child).resident > limit_mb:
            why = f"it used more than {limit_mb} MB of memory"
        elif exceeds_disk(folder, [child], SCRATCH_LIMIT_MB):
            why = f"it wrote more than {SCRATCH_LIMIT_MB} MB of files"
    os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.close(handle)
    return why or (f"it crashed: {signal.strsignal(-code)}" if code < 0 else "")


def _fingerprint(toolchain: Toolchain) -> dict[Path, int]:
    """Of the precompiled headers. No process can set a file's time of change."""
    tops = [*toolchain.folder.glob("__nvrtc*"), *toolchain.folder.glob(toolchain.header_dir.name)]
    return {path: path.lstat().st_ctime_ns for top in tops for path in (top, *top.rglob("*"))}


def _sweep(folder: Path, kept: dict[Path, int]) -> None:
    for path in set(folder.iterdir()) - kept.keys():
        remove_tree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def main(descriptor: str, folder: str, on_gpu: str) -> None:
    control = socket.socket(fileno=int(descriptor))
    toolchain = Toolchain(folder=Path(folder), header_dir=Path(folder, "headers"), in_process=True)
    toolchain.header_dir.mkdir()
    limits: Limits = pickle.loads(control.recv(1 << 16))
    if limits.sandboxed:
        load_sandbox(limits.hidden)
    if on_gpu != "True":
        start_warp(toolchain.folder)
    while True:
        message, channels, *_ = socket.recv_fds(control, 4096, 1)
        if not message:
            return
        if not channels:
            _prepare(pickle.loads(message), toolchain)
            control.send(b"+")
            continue
        kept = _fingerprint(toolchain)
        handle, held = os.pipe()
        child = os.fork()
        if child == 0:
            try:
                control.close()
                _serve(socket.socket(fileno=channels[0]), toolchain, on_gpu == "True", limits)
            finally:
                os._exit(0)
        os.close(channels[0])
        os.close(held)
        ending = _supervise(child, handle, float(message), limits.memory_mb, toolchain.folder)
        _sweep(toolchain.folder, kept)
        # If the answer touched what the next would inherit, this sandbox is spent.
        control.send((b"+" if _fingerprint(toolchain) == kept else b"-") + ending.encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
