"""Our side of a sandbox for answers: starting its zygote, sending it steps, and reading their reports."""

import math
import pickle
import socket
import tempfile
from contextlib import ExitStack, closing, suppress
from multiprocessing.reduction import send_handle
from pathlib import Path

from pydantic import ValidationError

from warpmill.compiler.process import visible_card, warp_environment
from warpmill.compiler.protocol import MachineError
from warpmill.compiler.sandbox import access
from warpmill.scoring.protocol import SANDBOX_LOST, TIMED_OUT, Limits, Report, RunOnCard, Step, Toolset
from warpmill.system.processes import Child
from warpmill.system.scratch import scratch_for_compiler

_MAX_REPORT_BYTES = 128 << 20
_START_SECONDS = 180


class Sandbox:
    """Controls a zygote: the warm process that forks a confined child for each step (child/zygote.py).

    The zygote is started when it is first needed, and again if an answer has killed it or changed its files.
    """

    def __init__(self, limits: Limits, gpu: int | None = None) -> None:
        self._limits, self._gpu = limits, gpu
        self._zygote: Child | None = None
        self._resources = ExitStack()
        self._prepared: set[Toolset] = set()

    def close(self) -> None:
        self._zygote = None
        self._prepared.clear()
        self._resources.close()

    def _start(self) -> Child:
        self.close()
        scratch = self._resources.enter_context(closing(scratch_for_compiler(self._limits.scratch_dir)))
        folder = Path(tempfile.mkdtemp(dir=scratch.path))
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        env = access.environment(folder) | warp_environment(folder, visible_card(self._gpu))
        args = (folder, self._gpu is not None)
        zygote = Child.spawn("warpmill.scoring.child.zygote", *args, env=env, cwd=folder, log=self._log)
        self._resources.callback(zygote.close)
        # If it has died already, its first request reports why.
        with suppress(ConnectionError):
            zygote.connection.send(self._limits)
        return zygote

    def _broken(self, what: str) -> MachineError:
        """Close the sandbox, and make an error that quotes a compiler's first error or the end of a traceback."""
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines() or [""]
        said = next((line for line in lines if "error:" in line), lines[-1])[:500]
        self.close()
        return MachineError(f"{what} {said}".strip())

    def prepare(self, toolset: Toolset | None) -> Child:
        """Start the zygote and precompile the toolset's headers. It takes seconds, which no answer should pay for."""
        if self._zygote is None or self._zygote.exit_code() is not None:
            self._zygote = self._start()
        zygote = self._zygote
        if toolset is not None and toolset not in self._prepared:
            zygote.limit_pauses(_START_SECONDS)
            try:
                zygote.connection.send(toolset)
                zygote.connection.recv_bytes(0)
            except (EOFError, OSError):
                raise self._broken("even a sound kernel fails in the sandbox:") from None
            self._prepared.add(toolset)
        return zygote

    def take(self, step: Step, seconds: float) -> Report:
        """Have a new confined process take the step, over a socket of its own that the zygote never reads."""
        zygote = self.prepare(None if isinstance(step, RunOnCard) else step.toolset)
        # The zygote enforces the time limit. This longer one is for an answer that has stopped it from doing so.
        patience = math.ceil(2 * seconds) + 10
        zygote.limit_pauses(patience)
        data, status = bytearray(), b""
        ours, theirs = socket.socketpair()
        with ours, theirs, suppress(EOFError, OSError):
            ours.settimeout(patience)
            zygote.connection.send(seconds)
            send_handle(zygote.connection, theirs.fileno(), zygote.pid)
            theirs.close()
            # A process that ends without reading its step breaks the socket, but may still have said why.
            with suppress(ConnectionError):
                ours.sendall(pickle.dumps(step))
            with suppress(ConnectionError):
                while len(data) < _MAX_REPORT_BYTES and (received := ours.recv(1 << 20)):
                    data += received
            ours.close()
            status = zygote.connection.recv_bytes(256)
        report = _last_report(bytes(data))
        report.ending = status[1:].decode() if status else SANDBOX_LOST
        # The first line is sent before the answer is read, so it is the only one that an answer cannot forge.
        has_started = data.startswith(b'{"started":true')
        if not has_started and (report.ending != TIMED_OUT or self._gpu is not None):
            raise self._broken(f"the sandbox could not take an answer: {report.error.strip() or report.ending}")
        if not status.startswith(b"+"):
            self.close()
        return report


def _last_report(data: bytes) -> Report:
    """Parse the last whole line. Each line repeats the earlier ones, and the process may have died in mid-line."""
    for line in reversed(data.splitlines()[-3:]):
        with suppress(ValidationError):
            return Report.model_validate_json(line)
    return Report()
