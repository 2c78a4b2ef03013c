"""The zygote: a warm process that forks a child for each step with an answer, and holds the child to its limits.

The zygote only passes a socket on. The child enters the sandbox, and then it alone reads the answer from that socket
and writes the reports. So nothing of one answer is in memory for the next to find.
"""

import os
import pickle
import signal
import socket
import sys
from contextlib import closing
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path

# NumPy would import this in every child, at its first `np.unique`.
import numpy.ma  # noqa: F401

from warpmill.compiler.child import card
from warpmill.compiler.child.server import start_gpu, start_warp
from warpmill.compiler.child.toolchain import Toolchain
from warpmill.compiler.child.warp_private.binaries import NVRTC_HEADER_FOLDERS
from warpmill.compiler.sandbox.entry import SCRATCH_LIMIT_MB, enter_sandbox, limit_resources, load_sandbox
from warpmill.scoring.canary import canary_step
from warpmill.scoring.child.steps import take
from warpmill.scoring.protocol import TIMED_OUT, Limits, Report, Step, Toolset
from warpmill.system.processes import Child
from warpmill.system.scratch import remove_tree
from warpmill.system.usage import memory_mb

_MAX_DIAGNOSTIC_CHARACTERS = 8000


def _precompile_headers(toolset: Toolset, toolchain: Toolchain) -> None:
    """Compile a sound kernel, so that every child inherits the precompiled headers and loaded compilers."""

    def take_here(step: Step) -> Report:
        report = Report()
        list(take(step, toolchain, report))
        return report

    take_here(canary_step(toolset, (), take_here))


def _confine(limits: Limits, folder: Path, on_gpu: bool) -> None:
    # A CUDA context reserves far more address space than it uses.
    limit_resources(None if on_gpu else (memory_mb(os.getpid()).reserved + limits.memory_mb) << 20)
    # A context does not survive a fork, so it is made here, where a failure is still blamed on the machine.
    start = partial(start_gpu, folder) if on_gpu else None
    if limits.sandboxed:
        enter_sandbox([folder], hidden=limits.unreadable, start_gpu=start)
    elif start:
        start()


def _take_step(
    control: Connection, channel: socket.socket, toolchain: Toolchain, limits: Limits, on_gpu: bool, _: Connection
) -> None:
    """In the child: enter the sandbox, read one step from the channel, and send a report after each part of it."""
    control.close()
    report, log = Report(), toolchain.folder / "log"

    def send() -> None:
        channel.sendall(report.model_dump_json().encode() + b"\n")

    with log.open("w") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    try:
        _confine(limits, toolchain.folder, on_gpu)
        report.started, report.free_mb = True, card.free_mb() if on_gpu else 0
        send()
        for _part in take(pickle.load(channel.makefile("rb")), toolchain, report):
            send()
    except BaseException as error:
        with log.open(errors="replace") as text:
            message = f"{str(error) or type(error).__name__}\n{text.read(_MAX_DIAGNOSTIC_CHARACTERS)}"
        report.error = message.encode(errors="replace").decode()
        report.trouble = card.trouble_of(error) if on_gpu and report.started else None
        send()
        # End without cleaning up: freeing a launch's memory would wait for a kernel that hangs.
        os._exit(0)


def _supervise(child: Child, seconds: float, limit_mb: int, folder: Path) -> str:
    """Wait for the child to end. Return the limit that it passed, how it died, or "" if it ended by itself."""
    # Its connection is never read: it only shows when the child has ended.
    with closing(child):
        excess = child.watch(seconds, limit_mb, (folder, SCRATCH_LIMIT_MB))
    if excess:
        return TIMED_OUT if excess.is_timeout else f"it {excess.message}"
    code = child.exit_code() or 0
    return f"it crashed: {signal.strsignal(-code)}" if code < 0 else ""


def _header_change_times(toolchain: Toolchain) -> dict[Path, int]:
    """List the precompiled headers with their times of change, which no process can forge."""
    tops = [
        top for pattern in (*NVRTC_HEADER_FOLDERS, toolchain.header_dir.name) for top in toolchain.folder.glob(pattern)
    ]
    return {path: path.lstat().st_ctime_ns for top in tops for path in (top, *top.rglob("*"))}


def main(descriptor: str, folder: str, on_gpu: str) -> None:
    """Serve the runner. A request is a toolset to prepare, or a step's time limit followed by the step's socket."""
    control = Connection(int(descriptor))
    toolchain = Toolchain(folder=Path(folder), header_dir=Path(folder, "headers"), in_process=True)
    toolchain.header_dir.mkdir()
    limits: Limits = control.recv()
    if limits.sandboxed:
        load_sandbox(limits.unreadable)
    if on_gpu != "True":
        start_warp(toolchain.folder)
    # It ends with an EOFError when the runner is gone.
    while True:
        request = control.recv()
        if isinstance(request, Toolset):
            _precompile_headers(request, toolchain)
            control.send_bytes(b"")
            continue
        headers = _header_change_times(toolchain)
        with socket.socket(fileno=recv_handle(control)) as channel:
            child = Child.fork(partial(_take_step, control, channel, toolchain, limits, on_gpu == "True"))
        ending = _supervise(child, request, limits.memory_mb, toolchain.folder)
        for path in set(toolchain.folder.iterdir()) - headers.keys():
            remove_tree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        # "+" says that all is well. "-" asks for a new sandbox, since the answer touched what the next would inherit.
        control.send_bytes((b"+" if _header_change_times(toolchain) == headers else b"-") + ending.encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
