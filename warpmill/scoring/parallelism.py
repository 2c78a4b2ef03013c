"""The rules for how an answer's threads share their work, which are checked on the trace of its loads and stores.

`own` is the trace of the dataset's own answer. A race or a busy thread that it also has is not held against a model.
"""

from warpmill.compiler.launch import SHARED_MEMORY, Trace
from warpmill.scoring.trials import Trial

# A thread may do this many times its even share of the work.
_MOST_SHARES = 16
# The work of a launch with fewer threads is not checked.
_FEWEST_THREADS = 8


def race(trial: Trial, trace: Trace, own: Trace) -> str | None:
    """Say where the threads race, or return None if they do not."""
    if not (races := set(trace.races) - set(own.races)):
        return None
    buffer = max(races)
    where = "shared memory" if buffer == SHARED_MEMORY else trial.marshal.name_of(buffer)
    return f"its threads race on {where}: one stores where another loads or stores, without an atomic or a barrier"


def serial_work(trial: Trial, trace: Trace, own: Trace) -> str | None:
    """Say that one thread does too much of the work, or return None if it is spread well enough."""
    threads = trial.threads
    factor = min(_MOST_SHARES, threads / 2)
    # The second test catches a launch in which every thread does all the work.
    is_uneven = trace.busiest > factor * trace.accesses / threads or trace.busiest >= threads
    if threads < _FEWEST_THREADS or not is_uneven or trace.busiest <= factor * max(1, own.busiest):
        return None
    return (
        f"it is not parallel: one of {threads:,} threads loads and stores {trace.busiest:,} words, "
        f"where the kernel's busiest needs {own.busiest:,}"
    )
