"""A scorer among a trainer's processes."""

import multiprocessing
import os
import pickle
from contextlib import closing

import pytest

from tests.support.commands import processes_marked, read_rows
from warpmill import Scorer
from warpmill.compiler.protocol import Gpu
from warpmill.errors import WarpmillError
from warpmill.scoring import scorer as scoring
from warpmill.system.settings import Settings


def children():
    """This process's pool processes. Other tests' servers are its children too, and come and go."""
    found = processes_marked("PATH=").items()
    return {pid for pid, (command, parent) in found if parent == os.getpid() and "scoring.pool" in command}


def test_a_scorer_survives_pickling_and_a_fork(sandbox, asked, monkeypatch):
    monkeypatch.setenv("WARPMILL_DATABASE_URL", "postgresql://user:hunter2@127.0.0.1/unused")
    # This kernel has no gradient, so a pool process answers without a compiler.
    row = next(row for row in read_rows(asked) if row["kernel_name"] == "any_negative")
    columns = ["code"], [row["id"]], [row["target"]], ["gradient"]
    with Scorer(asked, jobs=1, device=False) as scorer:
        pickled = pickle.dumps(scorer.reward)
    assert b"hunter2" not in pickled
    with pytest.raises(WarpmillError, match="closed"):
        scorer.reward(*columns)

    before = children()
    with pickle.loads(pickled).__self__ as copy:
        assert children() == before
        assert [pickle.loads(pickled)(*columns) for _ in range(2)] == [[None], [None]]
        (pool_process,) = children() - before

        def in_a_fork():
            with copy:
                assert copy.reward(*columns) == [None]
                assert len(children()) == 1

        fork = multiprocessing.get_context("fork").Process(target=in_a_fork)
        fork.start()
        fork.join()
        assert fork.exitcode == 0
        assert copy.reward(*columns) == [None]
        assert children() - before == {pool_process}
    assert children() == before


@pytest.mark.fast
@pytest.mark.parametrize(
    ("rank", "ranks", "jobs", "taken"),
    [
        ("", "", None, ("first", 16)),
        ("3", "4", None, ("second", 4)),
        ("2", "32", None, ("first", 1)),
        ("1", "2", 3, ("second", 3)),
    ],
)
def test_torchruns_ranks_share_the_cards_and_the_cores(monkeypatch, rank, ranks, jobs, taken):
    monkeypatch.setenv("LOCAL_RANK", rank)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    monkeypatch.setattr(scoring, "cores", lambda: 16)
    cards = {0: Gpu(name="first", arch=90), 2: Gpu(name="second", arch=90)}
    monkeypatch.setattr(scoring, "choose_gpus", lambda *_, **__: cards)
    with closing(scoring.open_pool(Settings(), jobs=jobs, sandbox=False, fleet=False, device=True)) as pool:
        assert (pool.device, len(pool._slots)) == taken
