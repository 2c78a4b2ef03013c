"""The parent's side of the compiler process: starting it, asking it, and killing it when it hangs or grows."""

import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from warpmill.compiler.protocol import (
    Aborted,
    Answer,
    Build,
    Compile,
    Describe,
    Fault,
    Gpu,
    Item,
    MachineError,
    Platform,
    Request,
    Run,
    Stage,
)
from warpmill.compiler.sandbox import access, replies
from warpmill.compiler.sandbox.entry import SCRATCH_LIMIT_MB
from warpmill.system.scratch import HEADER_FOLDER, WORK_FOLDER, Scratch, remove_tree, scratch_for_compiler
from warpmill.system.settings import Settings
from warpmill.system.usage import exceeds_disk, memory_mb, process_tree

# Warp and Clang keep a little of every kernel, so the process is replaced once it has grown by this much.
_MAX_GROWTH_MB = 400
_MIN_FREE_MB = 200
_START_TIMEOUT = 120.0
# For a process to end once its connection has closed.
_EXIT_SECONDS = 30.0
# For a launch that will be tried again optimized. The reference has interpreted it, so it should take milliseconds.
_PROVISIONAL_SECONDS = 4.0
_TICK = 0.25
_MAX_MESSAGE = 2000


def visible_card(gpu: int | None) -> str:
    """The CUDA_VISIBLE_DEVICES that leaves a process just this card, of those that we can see."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if gpu is None else visible.split(",")[gpu] if visible else str(gpu)


def warp_environment(folder: Path, cards: str | None) -> dict[str, str]:
    """The variables that keep a child's Warp to its own folder, one thread and these cards; None means every card."""
    variables = {"TMPDIR": str(folder), "CUDA_CACHE_DISABLE": "1", "OPENBLAS_NUM_THREADS": "1"}
    if order := os.environ.get("CUDA_DEVICE_ORDER"):
        variables["CUDA_DEVICE_ORDER"] = order
    return variables if cards is None else variables | {"CUDA_VISIBLE_DEVICES": cards}


class CompilerProcess:
    """Warp and the compilers, in a child process that starts when it is first needed.

    `gpu` is the card that it may use, counted as CUDA counts; without one it sees no GPU. If it is `sandboxed`, it gets
    none of our environment, files or network, and nothing that it says is trusted.
    """

    def __init__(
        self, settings: Settings, gpu: int | None = None, every_gpu: bool = False, sandboxed: bool = False
    ) -> None:
        self.settings, self.gpu, self.sandboxed, self._every_gpu = settings, gpu, sandboxed, every_gpu
        # A sandbox that runs untrusted Python is kept from the card. Only a launcher gets it.
        self._visible_gpu = None if sandboxed else gpu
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

    @cached_property
    def card(self) -> Gpu:
        """The name and architecture of its GPU."""
        with self._launcher() if self.sandboxed else nullcontext(self) as seeing:
            return seeing.platform.gpus[0]

    def _launcher(self) -> "CompilerProcess":
        """A process that has the card, and only launches what this one has compiled."""
        launcher = CompilerProcess(self.settings, self.gpu, sandboxed=self.sandboxed)
        launcher._visible_gpu = self.gpu
        return launcher

    def _environment(self, folder: Path) -> dict[str, str]:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("WARPMILL_")}
        own = warp_environment(folder, None if self._every_gpu else visible_card(self._visible_gpu))
        return (access.environment(folder) if self.sandboxed else inherited) | own

    def _spawn(self) -> None:
        if self._scratch is None or not self._scratch.path.exists():
            self._scratch = scratch_for_compiler(self.settings.scratch_dir)
        self._folder = self._scratch.path / WORK_FOLDER
        self._folder.mkdir()
        (self._scratch.path / HEADER_FOLDER).mkdir(exist_ok=True)
        # It has no name, so that the child cannot put another file in its place.
        self._log = tempfile.TemporaryFile("a+b", dir=self._scratch.path)  # noqa: SIM115
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            args = (theirs.fileno(), os.getpid(), self._scratch.path, self.sandboxed)
            # -P keeps the current folder off the path. A session of its own keeps a terminal's Ctrl-C away.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "warpmill.compiler.child.server", *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=self._environment(self._folder),
                cwd=self._folder if self.sandboxed else None,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            # For a child that stops in the middle of a message.
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                ours.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", int(_START_TIMEOUT), 0))
            self._connection = Connection(ours.detach())

    def _start(self) -> None:
        if self._process is not None and self._process.poll() is None:
            return
        self.stop()
        try:
            self._spawn()
        except OSError as error:
            raise MachineError(f"cannot start the compiler process in {self.settings.scratch_dir}: {error}") from None
        answers, fault = self._exchange(Describe(), [None], _START_TIMEOUT)
        if fault is not None:
            raise MachineError(f"Warp did not start: {fault.message}")
        self._platform: Platform = answers[0]
        if self._visible_gpu is not None and not self._platform.gpus:
            self.stop()
            raise MachineError(f"GPU {self.gpu} can no longer be used; check `nvidia-smi`")
        self._started_mb = self._resident_mb()

    def _signal(self, number: int) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def stop(self) -> None:
        """The next request starts a new process."""
        if self._process is not None:
            self._kill()
            self._process = None
            self._connection.close()
            self._log.close()
        if self._scratch is not None:
            remove_tree(self._scratch.path / WORK_FOLDER)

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
        self._signal(signal.SIGCONT)
        try:
            return self._exchange(request, items, self.settings.kernel_timeout)
        except BaseException:
            self.stop()
            raise
        finally:
            if self.sandboxed:
                # Nobody watches its limits between requests.
                self._signal(signal.SIGSTOP)

    def _build_for_gpu(self, build: Build, items: Sequence[Any]) -> tuple[list[Any], Fault | None]:
        """A context takes much of a card's memory, so only a process that lives for one module's launches has one."""
        binaries, fault = self.ask(Compile(build=build), [[kernel for kernel, _ in items]])
        if fault is not None:
            return [], fault
        with self._launcher() as launcher:
            return launcher.ask(Run(backend=build.backend, binary=binaries[0]), items)

    def _exchange(
        self, request: Request[Item, Answer], items: Sequence[Item], timeout: float
    ) -> tuple[list[Answer], Fault | None]:
        answers: list[Answer] = []
        stage = request.first_stage
        try:
            self._log.truncate(0)
            self._connection.send((request, items))
            while len(answers) < len(items):
                hasty = stage is Stage.RUN and isinstance(request, Build) and not request.optimize
                seconds = min(timeout, _PROVISIONAL_SECONDS) if hasty else timeout
                answer = self._limit_reached(seconds) or self._receive(request, stage)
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

    def _receive(self, request: Request[Item, Answer], stage: Stage) -> Any:
        if not self.sandboxed:
            return self._connection.recv()
        try:
            reply = replies.decode(request, self._connection.recv_bytes(replies.MAX_REPLY_BYTES))
        except ConnectionError:
            raise
        except (ValueError, OSError):
            reply = stage
        # To name the stage again would restart the time limit.
        if reply is stage:
            self._kill()
            return Aborted(message="gave a malformed reply", machine=False)
        # Untrusted code can raise any error. Whether the machine is at fault is for a sound kernel to show.
        return replace(reply, machine=False) if isinstance(reply, Aborted) else reply

    def _limit_reached(self, timeout: float) -> Aborted | None:
        # Counted in ticks and not by the clock, so that time spent frozen or suspended is not held against a kernel.
        for _ in range(int(timeout / _TICK) + 1):
            if self._connection.poll(_TICK):
                return None
            if excess := self._excess():
                self._kill()
                return Aborted(message=excess, machine=False)
        self._kill()
        return Aborted(message=f"gave no answer in {timeout:g} seconds", machine=False)

    def _excess(self) -> str | None:
        """Say which limit on memory or disk the process has passed, if any."""
        assert self._process is not None
        if self._resident_mb() > self.settings.memory_limit_mb:
            return f"used more than {self.settings.memory_limit_mb} MB of memory"
        if self.sandboxed and exceeds_disk(self._folder.parent, process_tree(self._process.pid), SCRATCH_LIMIT_MB):
            return f"wrote more than {SCRATCH_LIMIT_MB} MB of files"
        return None

    def _kill(self) -> None:
        assert self._process is not None
        self._signal(signal.SIGKILL)
        self._process.wait()

    def _resident_mb(self) -> int:
        """With that of a compiler which it has started."""
        assert self._process is not None
        return sum(memory_mb(pid).resident for pid in process_tree(self._process.pid))

    def _diagnostics(self) -> str:
        text = os.pread(self._log.fileno(), 1 << 16, 0).decode(errors="replace")
        lines = [line for line in text.splitlines() if "NVIDIA CUDA driver" not in line]
        return "\n".join(lines).replace(f"{self._folder}/", "").strip()[:_MAX_MESSAGE]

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
        try:
            code, diagnostics = self._process.wait(_EXIT_SECONDS), self._diagnostics()
        except subprocess.TimeoutExpired:
            self.stop()
            return Fault(stage=stage, message="closed its connection")
        self.stop()
        if -code in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            raise MachineError(f"the compiler process was killed by {signal.Signals(-code).name}")
        ending = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        return Fault(stage=stage, message=f"{ending}\n{diagnostics}".strip())
