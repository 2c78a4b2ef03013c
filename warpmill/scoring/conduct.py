"""What a trace can hold against an answer whose numbers are right.

The dataset's own answer is the measure: a race or a busy thread that it has too is part of the kernel.
"""

from collections.abc import Callable

from warpmill.scoring.protocol import SHARED_MEMORY, Trace
from warpmill.scoring.trials import Trial

# How many times its share a thread may do, and the fewest threads that can tell.
_MOST_SHARES, _FEWEST_THREADS = 16, 8
# Gives the trace of the dataset's own answer, which is run only if there is something to excuse.
OwnTrace = Callable[[], Trace | None]


def race(trial: Trial, trace: Trace, own: OwnTrace) -> str | None:
    if not trace.races or (excuse := own()) is None:
        return None
    for buffer in sorted(set(trace.races) - set(excuse.races), reverse=True):
        where = "shared memory" if buffer == SHARED_MEMORY else trial.marshal.name_of(buffer)
        return f"its threads race on {where}: one stores where another loads or stores, without an atomic or a barrier"
    return None


def serial_work(trial: Trial, trace: Trace, own: OwnTrace) -> str | None:
    threads = trial.launch.threads
    if threads < _FEWEST_THREADS:
        return None
    factor = min(_MOST_SHARES, threads / 2)
    # Threads may each do all the work, too.
    suspect = trace.busiest > factor * trace.accesses / threads or trace.busiest >= threads
    if not suspect or (excuse := own()) is None or trace.busiest <= factor * max(1, excuse.busiest):
        return None
    return (
        f"it is not parallel: one of {threads:,} threads loads and stores {trace.busiest:,} words, "
        f"where the kernel's busiest needs {excuse.busiest:,}"
    )
