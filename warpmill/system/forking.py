"""Pools of forked processes, which end with the one that started them."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from warpmill.errors import WarpmillError

State = TypeVar("State")
Item = TypeVar("Item")
Result = TypeVar("Result")

# In a pool process: what it was forked with.
_inherited: Any = None


def follow(parent: int) -> None:
    """In a pool process: leave Ctrl-C to the parent, and end with it even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def _start(parent: int, state: object) -> None:
    global _inherited
    _inherited = state
    follow(parent)


def _call(function: Callable[[Any, Item], Result], item: Item) -> Result:
    return function(_inherited, item)


class Pool(Generic[State]):
    def __init__(self, executor: ProcessPoolExecutor, size: int) -> None:
        self._executor, self._size = executor, size

    def map(self, function: Callable[[State, Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """In order. Unlike an executor's own, it takes only as many items ahead as keep the processes busy."""
        under_way = deque[Future[Result]]()
        for item in items:
            under_way.append(self._executor.submit(_call, function, item))
            if len(under_way) >= 2 * self._size:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()


@contextmanager
def forked_pool(state: State, size: int) -> Iterator[Pool[State]]:
    """All its processes are forked here, so that none inherits what is opened later. `state` need not be picklable."""
    executor = ProcessPoolExecutor(size, multiprocessing.get_context("fork"), _start, (os.getpid(), state))
    try:
        executor.submit(int).result()
        yield Pool(executor, size)
    except BrokenExecutor:
        raise WarpmillError("a pool process was killed, perhaps for want of memory; try fewer --jobs") from None
    finally:
        executor.shutdown(cancel_futures=True)
