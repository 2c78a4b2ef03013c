"""The scheduler: choose which jobs fill the free places in each queue.

Jobs of the highest priority take turns, a chunk each. An eighth of the places goes to the others, longest waiting
first, so that none starves.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby, islice

from warpmill.models.database import Database
from warpmill.models.jobs import Job
from warpmill.models.queueing import Sweep, Ticket, Waiting, sweeping
from warpmill.models.workers import Worker
from warpmill.records.targets import Queue
from warpmill.records.versions import Versions

# Messages kept waiting on a queue. More would not feed the workers better, and would make a new job wait longer.
_PLACES_PER_PROCESS, _LEAST_PLACES = 2, 8
# One place in so many is reserved for the jobs below the highest priority.
_PLACES_FOR_ONE_RESERVED = 8


def take_turns(waiting: Sequence[Waiting], places: int) -> list[Job]:
    """Give the places to the jobs in rounds, one to each job that still has a chunk."""
    rounds = (job for turn in range(places) for job, chunks in waiting if turn < chunks)
    return list(islice(rounds, places))


def fill_places(by_priority: Sequence[Waiting], reserved: Sequence[Job], free: int) -> list[Job]:
    """Return the job for each free place: higher priorities first, and last the jobs that have a reserved place."""
    order: list[Job] = []
    for _, equals in groupby(by_priority, lambda each: each.job.priority):
        rest = [Waiting(job, chunks - reserved.count(job)) for job, chunks in equals]
        order += take_turns(rest, free - len(reserved) - len(order))
    return [*order, *reserved]


def _places(workers: Sequence[Worker], queue: Queue) -> int:
    return max(_LEAST_PLACES, _PLACES_PER_PROCESS * sum(worker.slots for worker in workers if worker.serves(queue)))


def low_queues(workers: Sequence[Worker], lengths: Mapping[Queue, int]) -> list[Queue]:
    """List the queues that are at most half full. Half a queue still has a message for each process."""
    return [queue for queue, length in lengths.items() if 2 * length <= _places(workers, queue)]


def _choose(sweep: Sweep, queue: Queue, length: int) -> list[Job]:
    """Return the job for each free place of a queue that holds `length` messages."""
    serving = [worker for worker in sweep.workers if worker.serves(queue)]
    places = _places(sweep.workers, queue)
    # A chunk that every worker would leave to others is not published.
    sandbox = not serving or any(worker.sandbox for worker in serving)
    free = places - length
    if not (waiting := sweep.waiting(queue, sandbox, free)):
        return []
    top = waiting[0].job.priority
    owed = max(0, min(free, places // _PLACES_FOR_ONE_RESERVED - sweep.count_queued_below(queue, top)))
    return fill_places(waiting, take_turns(sweep.waiting(queue, sandbox, owed, below=top), owed), free)


def plan(
    database: Database, versions: Versions, queue_lengths: Callable[[], dict[Queue, int]], wait: bool = False
) -> list[Ticket]:
    """Take back lost work, and mark the chunks to publish as queued.

    If another process is sweeping, this does nothing, unless it is told to `wait` for its turn.
    """
    with sweeping(database, versions, wait) as sweep:
        if sweep is None:
            return []
        tickets = []
        for queue, length in queue_lengths().items():
            sweep.reopen_lost(queue, length)
            tickets += sweep.mark_queued(queue, _choose(sweep, queue, length))
        return tickets
