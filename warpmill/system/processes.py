"""The one way in which warpmill starts a child process, talks to it, holds it to limits and ends it."""

import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, NamedTuple, Protocol, Self, TypeVar

from warpmill.errors import WarpmillError
from warpmill.system.usage import exceeds_disk, memory_mb, process_tree

State = TypeVar("State")
_Shared = TypeVar("_Shared", covariant=True)
Item = TypeVar("Item")
Result = TypeVar("Result")

_TICK_SECONDS = 0.1
# A killed process that is stuck in the driver of a lost card never ends.
_DYING_SECONDS = 60.0


class ChildEndedError(WarpmillError):
    """A child process ended before it had answered."""


class Excess(NamedTuple):
    """A limit that a child has passed."""

    message: str
    is_timeout: bool = False


class Child:
    """A child process, and a connection to it. Start one with `spawn` or `fork`."""

    def __init__(self, pid: int, connection: Connection, popen: subprocess.Popen[bytes] | None = None) -> None:
        self.pid, self.connection, self._popen = pid, connection, popen
        self._exit_code: int | None = None

    @classmethod
    def spawn(
        cls, module: str, *args: object, env: Mapping[str, str], cwd: Path | None = None, log: IO[bytes] | None = None
    ) -> Self:
        """Run a module in a new Python, which gets the connection's descriptor and then `args` as its arguments."""
        ours, theirs = Pipe()
        with theirs:
            # -P keeps the current folder off the path. A session of its own keeps a terminal's Ctrl-C away.
            popen = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *map(str, (theirs.fileno(), *args))],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                cwd=cwd,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return cls(popen.pid, ours, popen)

    @classmethod
    def fork(cls, main: Callable[[Connection], object]) -> Self:
        """Call `main` with the connection in a copy of this process, which is far quicker to start than a new one."""
        ours, theirs = Pipe()
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        if pid := os.fork():
            theirs.close()
            return cls(pid, ours)
        try:
            ours.close()
            # Ctrl-C is the parent's to handle.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            main(theirs)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def exit_code(self, seconds: float = 0.0) -> int | None:
        """Wait up to `seconds` for it to end. Return its exit status (-N after signal N), or None if it runs on."""
        deadline = time.monotonic() + seconds
        while self._exit_code is None:
            if self._popen is not None:
                self._exit_code = self._popen.poll()
            elif (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
                self._exit_code = os.waitstatus_to_exitcode(ended[1])
            if self._exit_code is not None or time.monotonic() >= deadline:
                break
            time.sleep(0.001)
        return self._exit_code

    def signal(self, number: int) -> None:
        """Send a signal to it and, if it was spawned, to all that it has started."""
        with suppress(ProcessLookupError):
            if self._popen is not None:
                os.killpg(self.pid, number)
            elif self._exit_code is None:
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.exit_code(_DYING_SECONDS)

    def close(self) -> None:
        self.kill()
        self.connection.close()

    def limit_pauses(self, seconds: int) -> None:
        """Make the connection raise OSError if the child stops for this long in the middle of a message."""
        with socket.socket(fileno=os.dup(self.connection.fileno())) as same:
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                same.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", seconds, 0))

    def resident_mb(self) -> int:
        """Measure its memory, with that of all that it has started."""
        return sum(memory_mb(pid).resident for pid in process_tree(self.pid))

    def watch(self, seconds: float, most_mb: int, disk: tuple[Path, int] | None = None) -> Excess | None:
        """Wait until it sends something or ends. If it passes a limit first, kill it and say which.

        `disk` is a folder, and the megabytes that it may hold.
        """
        excess = Excess(f"gave no answer in {seconds:g} seconds", is_timeout=True)
        # Counted in ticks and not by the clock, so that time spent frozen or suspended is not held against it.
        for _ in range(int(seconds / _TICK_SECONDS) + 1):
            if self.connection.poll(_TICK_SECONDS):
                return None
            if self.resident_mb() > most_mb:
                excess = Excess(f"used more than {most_mb} MB of memory")
                break
            if disk and exceeds_disk(disk[0], process_tree(self.pid), disk[1]):
                excess = Excess(f"wrote more than {disk[1]} MB of files")
                break
        self.kill()
        return excess

    def call(self, *args: object) -> Any:
        """Have a child that runs `serve` call its function. Return the result, or raise what the function raised."""
        try:
            self.connection.send(args)
            result, error = self.connection.recv()
        except (EOFError, OSError):
            raise ChildEndedError("a pool process was killed, perhaps for want of memory; try fewer --jobs") from None
        if error is not None:
            raise error
        return result


def serve(connection: Connection, function: Callable[..., object]) -> None:
    """In a child: answer each `Child.call` by calling the function, until the parent closes the connection."""
    with suppress(EOFError, ConnectionError):
        while True:
            args = connection.recv()
            try:
                connection.send((function(*args), None))
            except Exception as error:
                error.add_note(f"In a child process:\n{traceback.format_exc()}")
                connection.send((None, error))


def end_with_parent(parent: int, end: Callable[[], object] = lambda: os._exit(1)) -> threading.Thread:
    """In a child: call `end` once the parent is gone, even if it was killed and the child's main thread hangs."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        end()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    return thread


class PoolMap(Protocol[_Shared]):
    """The type of the `map` that `forked_pool` gives."""

    def __call__(self, function: Callable[[_Shared, Item], Result], items: Iterable[Item]) -> Iterator[Result]: ...


@contextmanager
def forked_pool(state: State, size: int) -> Iterator[PoolMap[State]]:
    """Fork `size` children now, and give a `map` that has them call `function(state, item)` for each item.

    Results come in order, and only enough items are taken ahead to keep the children busy. `state` is not pickled.
    """
    parent, idle = os.getpid(), SimpleQueue[Child]()

    def main(connection: Connection) -> None:
        end_with_parent(parent)
        serve(connection, lambda function, item: function(state, item))

    def call(function: Callable[[State, Item], Result], item: Item) -> Any:
        child = idle.get()
        try:
            return child.call(function, item)
        finally:
            idle.put(child)

    def map_in_order(function: Callable[[State, Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        under_way = deque[Future[Result]]()
        for item in items:
            under_way.append(threads.submit(call, function, item))
            if len(under_way) >= 2 * size:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()

    with ExitStack() as stack:
        children = [stack.enter_context(closing(Child.fork(main))) for _ in range(size)]
        threads = ThreadPoolExecutor(size)
        stack.callback(threads.shutdown, cancel_futures=True)
        for child in children:
            # Killed before the threads are waited for, since those wait for the children.
            stack.callback(child.kill)
            idle.put(child)
        yield map_in_order
