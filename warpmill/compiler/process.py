"""The parent's side of the compiler process: starts it, sends it requests, and decides whose fault a failure is."""

import fcntl
import os
import shutil
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from warpmill.compiler import cards, protocol
from warpmill.compiler.protocol import Aborted, Answer, Build, Fault, Item, MachineError, Request, Stage, Trouble
from warpmill.compiler.sandbox import access, replies
from warpmill.compiler.sandbox.entry import SCRATCH_LIMIT_MB
from warpmill.system.processes import Child
from warpmill.system.scratch import HEADER_FOLDER, WORK_FOLDER, Scratch, remove_tree, scratch_for_compiler
from warpmill.system.settings import Settings

# Warp and Clang keep a little of every kernel, so the process is replaced once it has grown by this much.
_MAX_GROWTH_MB = 400
_MIN_FREE_MB = 200
_START_SECONDS, _EXIT_SECONDS = 120, 30
# The time limit of an unoptimized launch, which should take milliseconds. A slower one is tried again optimized.
_PROVISIONAL_SECONDS = 4.0
# Standalone code is never optimized, so its limit is final.
_STANDALONE_SECONDS = 20.0
_MAX_MESSAGE = 2000


def visible_card(gpu: int | None) -> str:
    """Return the CUDA_VISIBLE_DEVICES that leaves a process just this one of the cards that we can see."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if gpu is None else visible.split(",")[gpu] if visible else str(gpu)


def warp_environment(folder: Path, visible: str | None) -> dict[str, str]:
    """Return the variables that limit a child's Warp to its folder, one thread and `visible` cards. None means all."""
    variables = {"TMPDIR": str(folder), "CUDA_CACHE_DISABLE": "1", "OPENBLAS_NUM_THREADS": "1"}
    if order := os.environ.get("CUDA_DEVICE_ORDER"):
        variables["CUDA_DEVICE_ORDER"] = order
    return variables if visible is None else variables | {"CUDA_VISIBLE_DEVICES": visible}


class CompilerProcess:
    """Warp and the compilers, in a child process that starts when it is first needed.

    `gpu` is the card that it may use, counted as CUDA counts; without one it sees no GPU. If it is `sandboxed`, it gets
    none of our environment, files or network, and its replies are not trusted.
    """

    def __init__(
        self, settings: Settings, gpu: int | None = None, every_gpu: bool = False, sandboxed: bool = False
    ) -> None:
        self.settings, self.gpu, self.sandboxed, self._every_gpu = settings, gpu, sandboxed, every_gpu
        # A process that runs kernels' Python never sees the card, and so can hold no context. See `_seeing_card`.
        self._visible_gpu: int | None = None
        self._launches = False
        self._scratch: Scratch | None = None
        self._child: Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def platform(self) -> protocol.Platform:
        self._start()
        return self._platform

    @cached_property
    def card(self) -> protocol.Gpu:
        """The name and architecture of its GPU."""
        assert self.gpu is not None
        try:
            with self._seeing_card(launches=False) as seeing:
                found = seeing.platform
        except MachineError as error:
            raise cards.card_error(self.gpu, None, str(error)) from None
        if not found.gpus:
            raise cards.card_error(self.gpu, None, found.driver_fault or "CUDA no longer finds it")
        return found.gpus[0]

    def _seeing_card(self, launches: bool) -> "CompilerProcess":
        """Make a process that sees the card. If it `launches` what this one has compiled, it starts with a context."""
        seeing = CompilerProcess(self.settings, sandboxed=self.sandboxed and launches)
        seeing._visible_gpu, seeing._launches = self.gpu, launches
        return seeing

    def _spawn(self) -> Child:
        if self._scratch is None or not self._scratch.path.exists():
            self._scratch = scratch_for_compiler(self.settings.scratch_dir)
        folder = self._folder = self._scratch.path / WORK_FOLDER
        folder.mkdir()
        (self._scratch.path / HEADER_FOLDER).mkdir(exist_ok=True)
        # The log has no name, so that the child cannot put another file in its place.
        self._log = tempfile.TemporaryFile(dir=self._scratch.path)  # noqa: SIM115
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("WARPMILL_")}
        env = access.environment(folder) if self.sandboxed else inherited
        env |= warp_environment(folder, None if self._every_gpu else visible_card(self._visible_gpu))
        args = (os.getpid(), self._scratch.path, self.sandboxed, self._launches)
        cwd = folder if self.sandboxed else None
        child = Child.spawn("warpmill.compiler.child.server", *args, env=env, cwd=cwd, log=self._log)
        child.limit_pauses(_START_SECONDS)
        return child

    def _start(self) -> Child:
        """Return the running process, which may be a new one."""
        if self._child is not None and self._child.exit_code() is None:
            return self._child
        self.stop()
        try:
            child = self._child = self._spawn()
        except OSError as error:
            raise MachineError(f"cannot start the compiler process in {self.settings.scratch_dir}: {error}") from None
        answers, fault = self._exchange(child, protocol.Describe(), [None], _START_SECONDS)
        if fault is not None:
            raise MachineError(f"Warp did not start: {fault.message}")
        self._platform: protocol.Platform = answers[0]
        self._started_mb = child.resident_mb()
        return child

    def stop(self) -> None:
        """End the process. The next request starts a new one, with the same precompiled headers."""
        if self._child is not None:
            self._child.close()
            self._log.close()
            self._child = None
        if self._scratch is not None:
            remove_tree(self._scratch.path / WORK_FOLDER)

    def close(self) -> None:
        """End the process and remove all its files."""
        self.stop()
        if self._scratch is not None:
            self._scratch.close()
            self._scratch = None

    def check_disk(self) -> None:
        folder = self.settings.scratch_dir
        if folder.exists() and shutil.disk_usage(folder).free < _MIN_FREE_MB << 20:
            raise MachineError(f"under {_MIN_FREE_MB} MB are free in {folder}; free some, or set WARPMILL_SCRATCH_DIR")

    def ask(
        self, request: Request[Item, Answer], items: Sequence[Item], alone: bool = False
    ) -> tuple[list[Answer], Fault | None]:
        """Return the answers up to the first item that could not be answered, and the fault that stopped that one.

        With `alone`, launches on a card wait until no other process of ours is using it.
        """
        if isinstance(request, Build) and request.backend.on_gpu:
            return self._build_for_gpu(request, items, alone)
        self.check_disk()
        if self._child is not None and self._child.resident_mb() > self._started_mb + _MAX_GROWTH_MB:
            self.stop()
        child = self._start()
        child.signal(signal.SIGCONT)
        try:
            return self._exchange(child, request, items, self.settings.kernel_timeout)
        except BaseException:
            self.stop()
            raise
        finally:
            if self.sandboxed and self._child is not None:
                # Pause it, because nobody watches its limits between requests.
                child.signal(signal.SIGSTOP)

    def _build_for_gpu(self, build: Build, items: Sequence[Any], alone: bool) -> tuple[list[Any], Fault | None]:
        """Compile here, and launch in a short-lived process, because a CUDA context takes much of a card's memory."""
        binaries, fault = self.ask(protocol.Compile(build=build), [[kernel for kernel, _ in items]])
        if fault is not None:
            return [], fault
        run, card = protocol.Run(build=build, binary=binaries[0], seconds=cards.LAUNCH_SECONDS), self.card
        if not alone:
            # It may be our own other processes that leave no room on the card.
            with suppress(MachineError):
                return self._launch(run, items, alone=False)
        try:
            return self._launch(run, items, alone=True)
        except MachineError as error:
            assert self.gpu is not None
            raise cards.card_error(self.gpu, card, str(error)) from None

    def _launch(self, run: protocol.Run, items: Sequence[Any], alone: bool) -> tuple[list[Any], Fault | None]:
        with cards.turn_on(self.card, self.settings.scratch_dir, alone), self._seeing_card(launches=True) as launcher:
            free_mb = launcher.platform.free_mb
            answers, fault = launcher.ask(run, items)
        if fault is not None:
            cards.blame_card(fault.trouble, fault.message, free_mb)
        return answers, fault

    def _exchange(
        self, child: Child, request: Request[Item, Answer], items: Sequence[Item], timeout: float
    ) -> tuple[list[Answer], Fault | None]:
        """Send the request and collect its answers. `timeout` applies to each reply."""
        answers: list[Answer] = []
        stage = request.first_stage
        try:
            self._log.truncate(0)
            child.connection.send((request, items))
            while len(answers) < len(items):
                seconds = timeout
                if stage is Stage.RUN and isinstance(request, Build) and not request.optimize:
                    seconds = min(timeout, _STANDALONE_SECONDS if request.standalone else _PROVISIONAL_SECONDS)
                reply = self._receive(child, request, stage, seconds)
                if isinstance(reply, Aborted):
                    return answers, self._fault_of_abort(stage, reply)
                if isinstance(reply, Stage):
                    stage = reply
                else:
                    answers.append(reply)
        except (EOFError, ConnectionError):
            return answers, self._fault_of_death(child, stage)
        except OSError as error:
            raise MachineError(f"the scratch folder cannot be used: {error}") from None
        return answers, None

    def _receive(self, child: Child, request: Request[Item, Answer], stage: Stage, seconds: float) -> Any:
        """Wait for the next reply. If the process exceeds a limit on time, memory or disk, return Aborted."""
        disk = (self._folder.parent, SCRATCH_LIMIT_MB) if self.sandboxed else None
        if excess := child.watch(seconds, self.settings.memory_limit_mb, disk):
            return Aborted(message=excess.message, machine=False, over_limit=not excess.is_timeout)
        if not self.sandboxed:
            return child.connection.recv()
        reply = replies.receive(request, child.connection)
        # Repeating the stage is refused, because each reply restarts the time limit.
        if reply is replies.MALFORMED or reply is stage:
            child.kill()
            return Aborted(message="gave a malformed reply", machine=False)
        # Untrusted code can raise any error. Only the canary or a card's driver can show that the machine is at fault.
        return replace(reply, machine=False) if isinstance(reply, Aborted) else reply

    def _with_diagnostics(self, message: str) -> str:
        """Add what the process has printed during this request."""
        text = os.pread(self._log.fileno(), 1 << 16, 0).decode(errors="replace")
        lines = [line for line in text.splitlines() if "NVIDIA CUDA driver" not in line]
        printed = "\n".join(lines).replace(f"{self._folder}/", "").strip()[:_MAX_MESSAGE]
        return f"{message}\n{printed}".strip()

    def _fault_of_abort(self, stage: Stage, reply: Aborted) -> Fault:
        message = self._with_diagnostics(reply.message)
        if reply.machine:
            raise MachineError(message)
        if stage is Stage.RUN:
            # A CUDA context is unusable after a fault, and a stray write on the host may have hit anything.
            self.stop()
        over_limit = reply.over_limit or reply.trouble is Trouble.NO_ROOM
        return Fault(stage=stage, message=message, over_limit=over_limit, trouble=reply.trouble)

    def _fault_of_death(self, child: Child, stage: Stage) -> Fault:
        code = child.exit_code(_EXIT_SECONDS)
        if code is None:
            ending = "closed its connection"
        else:
            ending = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        message = self._with_diagnostics(ending)
        self.stop()
        if code is not None and -code in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            raise MachineError(f"the compiler process was killed by {signal.Signals(-code).name}")
        return Fault(stage=stage, message=message)
