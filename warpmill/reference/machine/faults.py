"""Leave out the faults that cannot do harm in some part of a kernel."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from warpmill.reference.machine.lanes import Lanes


@contextmanager
def ignoring(lanes: Lanes, causes: Collection[str]) -> Iterator[None]:
    """Discard the faults of these kinds that are recorded inside a `with` block."""
    earlier = {cause: lanes.faults[cause] for cause in causes if cause in lanes.faults}
    try:
        yield
    finally:
        for cause in causes:
            lanes.faults.pop(cause, None)
        lanes.faults.update(earlier)
