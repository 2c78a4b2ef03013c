"""Our side of a sandbox: sending it one answer, and reading the reply with suspicion."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from warpmill.compiler import bubblewrap
from warpmill.compiler.process import visible_card
from warpmill.compiler.protocol import Attempt, MachineError

_MAX_REPLY_BYTES = 32 << 20
_START_SECONDS = 120.0


@dataclass(frozen=True, kw_only=True)
class Limits:
    sandboxed: bool
    seconds: float
    memory_mb: int
    # Holds Clang's precompiled header.
    header_dir: Path
    dataset: Path


@dataclass(kw_only=True)
class Reply:
    started: bool = False
    compiled: bool = False
    # The buffers after each launch.
    results: list[list[bytes]] = field(default_factory=list)
    error: str = ""
    # `timeout`, or how the process died.
    ending: str = ""


def _parse(data: bytes, ending: str) -> Reply:
    reply = Reply(ending=ending)
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        for message in map(json.loads, data.splitlines()):
            reply.started |= "started" in message
            reply.compiled |= "compiled" in message
            reply.error = str(message.get("error", reply.error))
            if "buffers" in message:
                reply.results.append([bytes.fromhex(buffer) for buffer in message["buffers"]])
    return reply


class Sandbox:
    def __init__(self, limits: Limits, gpu: int | None) -> None:
        self._limits, self._gpu = limits, gpu
        self._process: subprocess.Popen[bytes] | None = None

    def _start(self) -> None:
        limits, folder, prefix = self._limits, bubblewrap.SCRATCH, []
        if limits.sandboxed:
            prefix = bubblewrap.wrapper(limits.header_dir.glob("*/"), [limits.dataset], self._gpu is not None)
        else:
            folder = tempfile.mkdtemp(dir=limits.header_dir)
        environment = {
            "HOME": folder,
            "TMPDIR": folder,
            "PYTHONPATH": bubblewrap.import_roots(),
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
            "OPENBLAS_NUM_THREADS": "1",
            "CUDA_CACHE_DISABLE": "1",
            "CUDA_VISIBLE_DEVICES": visible_card(self._gpu),
        }
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        args = (theirs.fileno(), folder, limits.header_dir, self._gpu is not None, limits.seconds, limits.memory_mb)
        with theirs, tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [*prefix, sys.executable, "-BP", "-m", "warpmill.compiler.child.sandboxed", *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={name: value for name, value in environment.items() if value or name.startswith("CUDA")},
                cwd=limits.header_dir,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            theirs.close()
            self._control.settimeout(_START_SECONDS)
            with suppress(OSError):
                if self._control.recv(16) == b"ready":
                    return
            self.close()
            log.seek(0)
            raise MachineError(f"the sandbox did not start: {log.read().decode(errors='replace').strip()[-500:]}")

    def close(self) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._control.close()
            self._process = None

    def run(self, attempt: Attempt) -> Reply:
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._start()
        data, status = bytearray(), b""
        ours, theirs = socket.socketpair()
        with ours, theirs, suppress(OSError):
            # The sandbox keeps the time. This is for an answer that has stopped it from doing so.
            for end in (ours, self._control):
                end.settimeout(self._limits.seconds + 10)
            socket.send_fds(self._control, [b"answer"], [theirs.fileno()])
            theirs.close()
            ours.sendall(pickle.dumps(attempt))
            while len(data) < _MAX_REPLY_BYTES and (received := ours.recv(1 << 20)):
                data += received
            ours.close()
            status = self._control.recv(256)
        if not status.startswith(b"+"):
            self.close()
        reply = _parse(bytes(data), status[1:].decode() if status else "it brought down the sandbox")
        if not reply.started:
            why = reply.error.strip() or reply.ending or "its process ended at once"
            advice = "" if self._gpu is None else "; --no-device runs CUDA on the host"
            raise MachineError(f"the sandbox could not take an answer: {why}{advice}")
        return reply
