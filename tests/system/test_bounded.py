"""A function that runs under a memory limit."""

import mmap
import os
import resource
import signal
from contextlib import closing

import numpy as np
import pytest

from warpmill.system.bounded import BoundedProcess, OverLimitError, within_memory_limit

pytestmark = pytest.mark.fast


@pytest.fixture
def process():
    with closing(BoundedProcess(lambda function, *args: function(*args), 256)) as process:
        yield process


def one_array(megabytes):
    return np.empty(megabytes << 20, np.uint8).size


def small_objects():
    chain = None
    while True:
        chain = [chain, bytes(400)]


def killed_unless(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def keep(megabytes, kept=[]):  # noqa: B006
    # Not by malloc, which might find that much free among what the fork inherited.
    kept.append(mmap.mmap(-1, megabytes << 20))


@pytest.mark.parametrize("call", [(one_array, 200), (small_objects,), (bytes, 9 << 20), (os._exit, 1)])
def test_work_past_the_limit_is_refused_and_the_next_call_is_served(process, call):
    before = resource.getrlimit(resource.RLIMIT_AS)
    with pytest.raises(OverLimitError, match=r"256 MB of memory \(WARPMILL_MEMORY_LIMIT_MB\)"):
        process.call(*call)
    assert process.call(one_array, 80) == 80 << 20
    assert resource.getrlimit(resource.RLIMIT_AS) == before


def test_one_process_serves_many_calls_until_it_has_grown(process):
    first = process.call(os.getpid)
    assert process.call(os.getpid) == first != os.getpid()
    process.call(keep, 80)
    assert process.call(one_array, 80)
    with pytest.raises(ProcessLookupError):
        os.kill(first, 0)


def test_a_call_whose_process_is_killed_is_made_again(process, tmp_path):
    assert process.call(killed_unless, tmp_path / "marker") == "survived"


def test_the_functions_own_errors_reach_the_caller(process):
    with pytest.raises(ZeroDivisionError):
        process.call(divmod, 1, 0)


def test_a_single_call_takes_its_limit_from_the_environment(monkeypatch):
    monkeypatch.setenv("WARPMILL_MEMORY_LIMIT_MB", "1024")
    assert within_memory_limit(one_array, 600) == 600 << 20
    monkeypatch.setenv("WARPMILL_MEMORY_LIMIT_MB", "512")
    with pytest.raises(OverLimitError, match="512 MB"):
        within_memory_limit(one_array, 600)
