"""The runner: it takes an answer through translation, the compilers and its launches, each step in a sandbox."""

import math
import pickle
import socket
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from multiprocessing.reduction import send_handle
from pathlib import Path

from pydantic import ValidationError

from warpmill.compiler.ir import Ir, interfaces, needs_whole_blocks
from warpmill.compiler.launch import Launch
from warpmill.compiler.process import visible_card, warp_environment
from warpmill.compiler.protocol import Generated, Gpu, MachineError
from warpmill.compiler.sandbox import access
from warpmill.compiler.standalone import Standalone
from warpmill.records.targets import DEFAULT_ARCH, target_named
from warpmill.scoring.protocol import (
    SANDBOX_LOST,
    Limits,
    Report,
    RunOnCard,
    RunOnHost,
    RunStandalone,
    Step,
    Toolset,
    Translate,
)
from warpmill.scoring.questions import Question
from warpmill.system.processes import Child
from warpmill.system.scratch import scratch_for_compiler

_MAX_REPORT_BYTES = 128 << 20
_START_SECONDS = 180
# Rows do not say how much shared memory their tiles take. Every card grants this much.
_SHARED_MEMORY_BYTES = 48 << 10


class Runner:
    """Runs answers, one at a time. With a card, CUDA's results come from the card, and only its trace from the host."""

    def __init__(self, limits: Limits, gpu: tuple[int, Gpu] | None) -> None:
        self._host = _Sandbox(limits)
        self._card = _Sandbox(limits, gpu[0]) if gpu else None
        self._arch = gpu[1].arch if gpu else DEFAULT_ARCH

    def close(self) -> None:
        self._host.close()
        if self._card:
            self._card.close()

    def emulates(self, question: Question) -> bool:
        """Tell whether the question's answers are CUDA that has to run on the host."""
        return target_named(question.target).for_gpu and self._card is None

    def run(self, question: Question, code: str, launches: Sequence[Launch], seconds: float) -> Report:
        """Compile the code and run its launches. Report how far it came, without judging the results."""
        target = target_named(question.target)
        toolset = Toolset(target, self._arch, for_card=target.for_gpu and self._card is not None)
        self._host.prepare(toolset)
        started = time.monotonic()
        wanted = interfaces(question.ir)[question.direction]
        functions = {question.direction: wanted}
        shared = _SHARED_MEMORY_BYTES if needs_whole_blocks(code) else 0
        kernel = Generated(ir=Ir("", code, None), shared_memory=(shared, shared))
        if question.in_python:
            allows_native = "func_native" in question.source
            translated = self._host.take(Translate(toolset, code, allows_native), seconds)
            if translated.translation is None:
                return Report(error=translated.error, ending=translated.ending)
            kernel, functions = translated.translation
            if all(launch.forward for launch in launches):
                kernel = replace(kernel, ir=replace(kernel.ir, backward=None))
                functions = {"forward": functions["forward"]}
        fitting, unfit = tuple(launch for launch in launches if launch.direction in functions), ""
        if functions[question.direction].argument_types != wanted.argument_types:
            fitting, unfit = (), "its arguments or the rank of its launch are not the original's"
        elif len(fitting) < len(launches):
            unfit = "it has no backward pass, and the original has one"
        step = RunOnHost(toolset, kernel, functions, fitting, is_generated=question.in_python)
        report = self._host.take(step, max(1.0, seconds - (time.monotonic() - started)))
        if report.cubin and fitting:
            report = self._repeat_on_card(step, report, seconds)
        report.unfit = unfit if len(report.runs) == len(fitting) else ""
        return report

    def run_standalone(
        self, question: Question, text: Standalone, launches: Sequence[Launch], seconds: float
    ) -> Report:
        """Do the same for standalone code. Launches whose threads must run in order stay on the host."""
        target = target_named(question.target)
        for_card = target.for_gpu and self._card is not None and not any(launch.in_order for launch in launches)
        step = RunStandalone(Toolset(target, self._arch, for_card, standalone=True), text, tuple(launches))
        report = self._host.take(step, seconds)
        return self._repeat_on_card(step, report, seconds) if report.cubin else report

    def _repeat_on_card(self, step: RunOnHost | RunStandalone, on_host: Report, seconds: float) -> Report:
        assert self._card is not None
        if any(run.trace and run.trace.deadlocked and not run.trace.doubtful for run in on_host.runs):
            return on_host
        report = self._card.take(RunOnCard(step, on_host.cubin), seconds)
        for run, traced in zip(report.runs, on_host.runs, strict=False):
            run.trace = traced.trace
        report.compiled = True
        return report


class _Sandbox:
    """Our side of a zygote (child/zygote.py). It starts when first needed, and again whenever an answer spoils it."""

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
        advice = "" if self._gpu is None else "; --no-device runs CUDA on the host"
        return MachineError(f"{what} {said}".strip() + advice)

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
        if not data.startswith(b'{"started":true') and report.ending != "timeout":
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
