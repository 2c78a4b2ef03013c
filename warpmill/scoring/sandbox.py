"""Our side of a sandbox: sending it one step with an answer, and reading the report with suspicion."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from pydantic import ValidationError

from warpmill.compiler.process import visible_card, warp_environment
from warpmill.compiler.protocol import MachineError
from warpmill.compiler.sandbox import access
from warpmill.scoring.protocol import SANDBOX_LOST, Limits, Report, RunOnCard, Step, Toolset
from warpmill.system.scratch import scratch_for_compiler

_MAX_REPORT_BYTES = 128 << 20
_START_SECONDS = 180.0


def _last_report(data: bytes) -> Report:
    """Each line holds all that went before. The process may have died within one."""
    for line in reversed(data.splitlines()[-3:]):
        with suppress(ValidationError):
            return Report.model_validate_json(line)
    return Report()


class Sandbox:
    """It starts when it is first needed, and again whenever an answer has spoilt it."""

    def __init__(self, limits: Limits, gpu: int | None = None) -> None:
        self._limits, self._gpu = limits, gpu
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = ExitStack()
        self._prepared: set[Toolset] = set()

    def _start(self) -> None:
        scratch = self._resources.enter_context(closing(scratch_for_compiler(self._limits.scratch_dir)))
        folder = Path(tempfile.mkdtemp(dir=scratch.path))
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control = self._resources.enter_context(ours)
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        ours.send(pickle.dumps(self._limits))
        args = (theirs.fileno(), folder, self._gpu is not None)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "warpmill.scoring.child.zygote", *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=access.environment(folder) | warp_environment(folder, visible_card(self._gpu)),
                cwd=folder,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def close(self) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
        self._prepared.clear()
        self._resources.close()

    def _broken(self, what: str) -> MachineError:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines() or [""]
        # A compiler's first error, or the end of a traceback.
        said = next((line for line in lines if "error:" in line), lines[-1])[:500]
        self.close()
        advice = "" if self._gpu is None else "; --no-device runs CUDA on the host"
        return MachineError(f"{what} {said}".strip() + advice)

    def prepare(self, toolset: Toolset | None) -> None:
        """The first time, this takes seconds, which are not an answer's to pay."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._start()
        if toolset is None or toolset in self._prepared:
            return
        self._control.settimeout(_START_SECONDS)
        with suppress(OSError):
            self._control.send(pickle.dumps(toolset))
            if self._control.recv(1):
                self._prepared.add(toolset)
                return
        raise self._broken("even a sound kernel fails in the sandbox:")

    def take(self, step: Step, seconds: float) -> Report:
        self.prepare(None if isinstance(step, RunOnCard) else step.toolset)
        data, status = bytearray(), b""
        ours, theirs = socket.socketpair()
        with ours, theirs, suppress(OSError):
            # The sandbox keeps the time. This is for an answer that has stopped it from doing so.
            for end in (ours, self._control):
                end.settimeout(seconds + 10)
            socket.send_fds(self._control, [str(seconds).encode()], [theirs.fileno()])
            theirs.close()
            ours.sendall(pickle.dumps(step))
            while len(data) < _MAX_REPORT_BYTES and (received := ours.recv(1 << 20)):
                data += received
            ours.close()
            status = self._control.recv(256)
        report = _last_report(bytes(data))
        report.ending = status[1:].decode() if status else SANDBOX_LOST
        # Only the first line is beyond an answer's reach.
        if not data.startswith(b'{"started":true') and report.ending != "timeout":
            raise self._broken(f"the sandbox could not take an answer: {report.error.strip() or report.ending}")
        if not status.startswith(b"+"):
            self.close()
        return report
