"""Which cells of tiles and arrays a statement touches, and when two statements may not run side by side."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from warpmill.standalone.tiles.loops import is_for_first_thread, is_spread, is_tile_storage
from warpmill.standalone.tree.nodes import Atomic, Block, Cell, Statement, nodes_of
from warpmill.standalone.tree.storage import Storage, accesses_in
from warpmill.standalone.tree.types import Buffer
from warpmill.standalone.writing.launch import THREAD

# Who touches a cell, where that is known: the thread whose turn its number is, or the first thread.
OWNER, FIRST, ATOMICALLY = "its owner", "the first thread", "an atomic"


class Access(NamedTuple):
    storage: Storage
    is_write: bool
    by: Hashable | None = None


Accesses = frozenset[Access]


def _by_whom(statement: Statement, storage: Storage) -> Hashable | None:
    if is_for_first_thread(statement):
        return FIRST
    if not is_spread(statement):
        return None
    nodes = list(nodes_of([statement]))
    cells = [node for node in nodes if isinstance(node, Cell) and node.args[0] is storage.variable]
    if is_tile_storage(storage.variable.type):
        return OWNER if statement.start == THREAD and all(each.args[1] is statement.counter for each in cells) else None
    places = [node.args[0] for node in nodes if isinstance(node, Atomic)]
    return ATOMICALLY if cells and all(any(each is place for place in places) for each in cells) else None


def accesses(statement: Statement, function: Block) -> Accesses:
    """List what a statement touches of the memory that a block's threads share."""
    found = accesses_in((statement,), function)

    def listed(storages: Iterable[Storage], is_write: bool) -> Iterator[Access]:
        for storage in storages:
            if is_tile_storage(storage.variable.type) or not isinstance(storage.variable.type, Buffer):
                yield Access(storage, is_write, _by_whom(statement, storage))

    return frozenset((*listed(found.read, False), *listed(found.written, True)))


def clashes(earlier: Accesses, later: Accesses) -> set[Storage]:
    """Return the storage of which one thread may write a cell that another touches."""
    return {
        a.storage
        for a in earlier
        for b in later
        if a.storage == b.storage and (a.is_write or b.is_write) and (a.by is None or a.by != b.by)
    }
