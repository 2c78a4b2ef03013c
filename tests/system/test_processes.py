import os
import signal
import time

import pytest

from warpmill.errors import UsageError
from warpmill.system.processes import Child, ChildEndedError, forked_pool

pytestmark = pytest.mark.fast


def scaled(factor, item):
    if item == "bad":
        raise UsageError("bad item")
    if item == "fatal":
        os.kill(os.getpid(), signal.SIGKILL)
    # The first item is the last to finish.
    time.sleep(0.05 * (item == 0))
    return factor() * item


def test_a_pool_keeps_the_order_and_passes_on_errors_and_deaths():
    with forked_pool(lambda: 3, 2) as map_:
        assert list(map_(scaled, range(9))) == [3 * n for n in range(9)]
        with pytest.raises(UsageError, match="bad item"):
            list(map_(scaled, [1, "bad"]))
        with pytest.raises(ChildEndedError):
            list(map_(scaled, ["fatal"]))


def test_a_child_is_killed_for_the_first_limit_that_it_passes(tmp_path):
    def swell(_):
        heap = b"x" * (300 << 20)
        time.sleep(len(heap))

    def write(_):
        (tmp_path / "file").write_bytes(b"x" * (3 << 20))
        time.sleep(600)

    idle = Child.fork(lambda _: time.sleep(600))
    limit = idle.resident_mb() + 200
    assert idle.watch(0.1, limit) == ("gave no answer in 0.1 seconds", True)
    assert Child.fork(swell).watch(600, limit) == (f"used more than {limit} MB of memory", False)
    assert Child.fork(write).watch(600, limit, (tmp_path, 2)) == ("wrote more than 2 MB of files", False)
    assert idle.exit_code() == -signal.SIGKILL
