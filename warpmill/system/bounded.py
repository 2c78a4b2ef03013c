"""Running a function under a memory limit, whatever it is that takes the memory.

The operating system enforces such a limit only on a whole process. So the function runs in a fork, where a refused
allocation can harm no other thread, and whose end gives all of its memory back.
"""

import gc
import os
import pickle
import resource
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from warpmill.errors import WarpmillError
from warpmill.system.processes import Child, ChildEndedError, end_with_parent, serve
from warpmill.system.settings import load_settings
from warpmill.system.usage import memory_mb

Result = TypeVar("Result")

# The part of the limit that is set aside for Python and its libraries. It is a fixed amount, and not what the caller
# has loaded, so that the work gets the same room in every process.
_INHERITED_MB = 160
# A process that has grown by this much is replaced, so that one call cannot take the next one's room.
_MAX_GROWTH_MB = 48
# A result may take at most the limit divided by this, since the caller keeps the results of a whole chunk.
_RESULTS_IN_THE_LIMIT = 32


class OverLimitError(WarpmillError):
    """The work did not fit in the memory limit. It may under a higher one."""


class BoundedProcess:
    """Calls one function in a fork of this process. The fork is made when it is needed, and serves many calls.

    Arguments and results are pickled. What the function keeps between calls may be lost at any time.
    """

    def __init__(self, function: Callable[..., object], limit_mb: int) -> None:
        self._function, self._limit_mb = function, limit_mb
        self._child: Child | None = None
        self._started_mb = 0

    def call(self, *args: object) -> Any:
        """Return the function's result, or raise what it raised. Raise OverLimitError if it needs too much memory."""
        limit = f"{self._limit_mb} MB of memory (WARPMILL_MEMORY_LIMIT_MB)"
        # A process that dies gets a second try: a library may have aborted on a failed allocation, but the process may
        # also have been killed through no fault of its own.
        for _ in range(2):
            child = self._start()
            try:
                return pickle.loads(child.call(*args))
            except MemoryError:
                self.close()
                raise OverLimitError(f"the reference needs more than {limit}") from None
            except ChildEndedError:
                self.close()
            finally:
                if self._child is not None and memory_mb(child.pid).reserved > self._started_mb + _MAX_GROWTH_MB:
                    self.close()
        raise OverLimitError(f"the reference's process ended twice, perhaps for want of more than {limit}")

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = None

    def _start(self) -> Child:
        if self._child is None:
            try:
                self._child = Child.fork(partial(self._serve, os.getpid()))
                self._started_mb = self._child.connection.recv()
            except (OSError, EOFError) as error:
                self.close()
                raise OverLimitError(
                    f"the reference's process did not start: {str(error) or 'it was killed'}"
                ) from None
        return self._child

    def _serve(self, parent: int, connection: Connection) -> None:
        # Collecting the parent's garbage would copy its pages, and could close its files and connections.
        gc.freeze()
        end_with_parent(parent)
        reserved = memory_mb(os.getpid()).reserved
        limit, (soft, hard) = (reserved + self._limit_mb - _INHERITED_MB) << 20, resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (limit if soft == resource.RLIM_INFINITY else min(limit, soft), hard))
        connection.send(reserved)
        with suppress(MemoryError):
            serve(connection, self._pickled_result)

    def _pickled_result(self, *args: object) -> bytes:
        try:
            result = pickle.dumps(self._function(*args))
        except MemoryError as error:
            # Reporting the error takes memory too, and the frames still hold all of it.
            traceback.clear_frames(error.__traceback__)
            gc.collect()
            raise MemoryError from None
        if len(result) > (self._limit_mb << 20) // _RESULTS_IN_THE_LIMIT:
            raise MemoryError
        return result


def within_memory_limit(function: Callable[..., Result], *args: object) -> Result:
    """Call a function once, under WARPMILL_MEMORY_LIMIT_MB. Raise OverLimitError if it needs more."""
    with closing(BoundedProcess(partial(function, *args), load_settings().memory_limit_mb)) as process:
        result: Result = process.call()
        return result
