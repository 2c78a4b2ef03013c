"""The rules for how an answer's threads share their work, which are checked on the trace of its loads and stores.

No answer is blamed for a race or a busy thread that the dataset's own answer has too.
"""

from warpmill.compiler.launch import SHARED_MEMORY, Trace
from warpmill.scoring.trials import Trial

# A thread may do this many times its share of the work. A launch with fewer threads than the second is not checked.
_MOST_SHARES, _FEWEST_THREADS = 16, 8


def race(trial: Trial, trace: Trace, own: Trace) -> str | None:
    if not (races := set(trace.races) - set(own.races)):
        return None
    buffer = max(races)
    where = "shared memory" if buffer == SHARED_MEMORY else trial.marshal.name_of(buffer)
    return f"its threads race on {where}: one stores where another loads or stores, without an atomic or a barrier"


def serial_work(trial: Trial, trace: Trace, own: Trace) -> str | None:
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
