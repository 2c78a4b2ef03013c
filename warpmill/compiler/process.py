"""The parent's side of the compiler process: starting it, asking it, and killing it when it hangs or grows."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

from warpmill.compiler.protocol import (
    Aborted,
    Answer,
    Build,
    Compile,
    Describe,
    Fault,
    Item,
    MachineError,
    Platform,
    Request,
    Run,
    Stage,
)
from warpmill.compiler.scratch import Scratch, scratch_for_compiler
from warpmill.compiler.usage import children, memory_mb
from warpmill.settings import Settings

# Warp and Clang keep a little of every kernel, so the process is replaced once it has grown by this much.
_MAX_GROWTH_MB = 400
_MIN_FREE_MB = 200
_START_TIMEOUT = 120.0
# For a launch that will be tried again optimized. The reference has interpreted it, so it should take milliseconds.
_PROVISIONAL_SECONDS = 4.0
_TICK = 0.25
_MAX_MESSAGE = 2000


def visible_card(gpu: int | None) -> str:
    """The CUDA_VISIBLE_DEVICES that leaves a process just this card, of those that we can see."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if gpu is None else visible.split(",")[gpu] if visible else str(gpu)


class CompilerProcess:
    """`gpu` is the card that the process may use, counted as CUDA counts; without one it sees no GPU."""

    def __init__(self, settings: Settings, gpu: int | None = None, every_gpu: bool = False) -> None:
        self.settings, self.gpu, self._every_gpu = settings, gpu, every_gpu
        self._scratch: Scratch | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def platform(self) -> Platform:
        self._start()
        return self._platform

    def _environment(self) -> dict[str, str]:
        private = {"TMPDIR": str(self._folder), "CUDA_CACHE_DISABLE": "1", "OPENBLAS_NUM_THREADS": "1"}
        if not self._every_gpu:
            private["CUDA_VISIBLE_DEVICES"] = visible_card(self.gpu)
        return {key: value for key, value in os.environ.items() if not key.startswith("WARPMILL_")} | private

    def _start(self) -> None:
        if self._process is not None and self._process.poll() is None:
            return
        self.stop()
        try:
            if self._scratch is None or not self._scratch.path.exists():
                self._scratch = scratch_for_compiler(self.settings.scratch_dir)
            self._folder = self._scratch.path / "child"
            self._folder.mkdir()
            ours, theirs = socket.socketpair()
            args = (theirs.fileno(), os.getpid(), self._scratch.path, self._folder)
            with theirs, (self._folder / "log").open("ab") as log:
                # -P keeps the current folder off the path. A session of its own keeps a terminal's Ctrl-C away.
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "warpmill.compiler.child.server", *map(str, args)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self._environment(),
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
        except OSError as error:
            raise MachineError(f"cannot start the compiler process in {self.settings.scratch_dir}: {error}") from None
        self._connection = Connection(ours.detach())
        answers, fault = self._exchange(Describe(), [None], _START_TIMEOUT)
        if fault is not None:
            raise MachineError(f"Warp did not start: {fault.message}")
        self._platform: Platform = answers[0]
        if self.gpu is not None and not self._platform.gpus:
            self.stop()
            raise MachineError(f"GPU {self.gpu} can no longer be used; check `nvidia-smi`")
        self._started_mb = self._resident_mb()

    def stop(self) -> None:
        """The next request starts a new process."""
        if self._process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
            self._connection.close()
        if self._scratch is not None:
            shutil.rmtree(self._scratch.path / "child", ignore_errors=True)

    def close(self) -> None:
        self.stop()
        if self._scratch is not None:
            self._scratch.close()
            self._scratch = None

    def check_disk(self) -> None:
        folder = self.settings.scratch_dir
        if folder.exists() and shutil.disk_usage(folder).free < _MIN_FREE_MB << 20:
            raise MachineError(f"under {_MIN_FREE_MB} MB are free in {folder}; free some, or set WARPMILL_SCRATCH_DIR")

    def ask(self, request: Request[Item, Answer], items: Sequence[Item]) -> tuple[list[Answer], Fault | None]:
        """The answers, in order, up to the first item that could not be answered; and then why not."""
        if isinstance(request, Build) and request.backend.on_gpu:
            return self._build_for_gpu(request, items)
        self.check_disk()
        if self._process is not None and self._resident_mb() > self._started_mb + _MAX_GROWTH_MB:
            self.stop()
        self._start()
        try:
            return self._exchange(request, items, self.settings.kernel_timeout)
        except BaseException:
            self.stop()
            raise

    def _build_for_gpu(self, build: Build, items: Sequence[Any]) -> tuple[list[Any], Fault | None]:
        """A context takes much of a card's memory, so only a process that lives for one module's launches has one."""
        binaries, fault = self.ask(Compile(build=build), [[kernel for kernel, _ in items]])
        if fault is not None:
            return [], fault
        with CompilerProcess(self.settings, self.gpu) as launcher:
            return launcher.ask(Run(backend=build.backend, binary=binaries[0]), items)

    def _exchange(
        self, request: Request[Item, Answer], items: Sequence[Item], timeout: float
    ) -> tuple[list[Answer], Fault | None]:
        answers: list[Answer] = []
        stage = request.first_stage
        try:
            os.truncate(self._folder / "log", 0)
            self._connection.send((request, items))
            while len(answers) < len(items):
                hasty = stage is Stage.RUN and isinstance(request, Build) and not request.optimize
                answer = (
                    self._limit_reached(min(timeout, _PROVISIONAL_SECONDS) if hasty else timeout)
                    or self._connection.recv()
                )
                if isinstance(answer, Aborted):
                    return answers, self._aborted(stage, answer)
                if isinstance(answer, Stage):
                    stage = answer
                else:
                    answers.append(answer)
        except (EOFError, ConnectionError):
            return answers, self._died(stage)
        except OSError as error:
            raise MachineError(f"the scratch folder cannot be used: {error}") from None
        return answers, None

    def _limit_reached(self, timeout: float) -> Aborted | None:
        # Counted in ticks and not by the clock, so that time spent frozen or suspended is not held against a kernel.
        for _ in range(int(timeout / _TICK) + 1):
            if self._connection.poll(_TICK):
                return None
            if self._resident_mb() > self.settings.memory_limit_mb:
                self._kill()
                return Aborted(message=f"used more than {self.settings.memory_limit_mb} MB of memory", machine=False)
        self._kill()
        return Aborted(message=f"gave no answer in {timeout:g} seconds", machine=False)

    def _kill(self) -> None:
        assert self._process is not None
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _resident_mb(self) -> int:
        """With that of a compiler which it has started."""
        assert self._process is not None
        return sum(memory_mb(pid).resident for pid in (self._process.pid, *children(self._process.pid)))

    def _diagnostics(self) -> str:
        with suppress(OSError), (self._folder / "log").open(errors="replace") as log:
            lines = [line for line in log.read(1 << 16).splitlines() if "NVIDIA CUDA driver" not in line]
            return "\n".join(lines).replace(f"{self._folder}/", "").strip()[:_MAX_MESSAGE]
        return ""

    def _aborted(self, stage: Stage, answer: Aborted) -> Fault:
        message = f"{answer.message}\n{self._diagnostics()}".strip()
        if answer.machine:
            raise MachineError(message)
        if stage is Stage.RUN:
            # A CUDA context is unusable after a fault, and a stray write on the host may have hit anything.
            self.stop()
        return Fault(stage=stage, message=message)

    def _died(self, stage: Stage) -> Fault:
        assert self._process is not None
        code, diagnostics = self._process.wait(), self._diagnostics()
        self.stop()
        if -code in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            raise MachineError(f"the compiler process was killed by {signal.Signals(-code).name}")
        ending = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        return Fault(stage=stage, message=f"{ending}\n{diagnostics}".strip())
