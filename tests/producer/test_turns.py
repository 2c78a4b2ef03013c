"""The scheduler's choices, without a database."""

from types import SimpleNamespace

import pytest

from warpmill.models.queueing import Waiting
from warpmill.producer.scheduler import fill_places, take_turns

pytestmark = pytest.mark.fast


def waiting(name, chunks, priority=0):
    return Waiting(SimpleNamespace(name=name, priority=priority), chunks)


def names(jobs):
    return "".join(job.name for job in jobs)


@pytest.mark.parametrize(("places", "order"), [(0, ""), (2, "ab"), (6, "abcaca"), (99, "abcacaa")])
def test_jobs_take_turns_until_their_chunks_or_the_places_run_out(places, order):
    assert names(take_turns([waiting("a", 4), waiting("b", 1), waiting("c", 2)], places)) == order


def test_a_lower_priority_gets_only_what_the_higher_cannot_fill():
    jobs = [waiting("a", 2, priority=5), waiting("b", 1, priority=5), waiting("c", 9), waiting("d", 9, priority=-1)]
    assert [names(fill_places(jobs, [], free)) for free in (2, 5)] == ["ab", "abacc"]


def test_a_reserved_place_comes_last_and_counts_among_its_jobs_chunks():
    high, low = waiting("a", 9, priority=1), waiting("b", 2)
    assert names(fill_places([high, low], [low.job], 4)) == "aaab"
    assert names(fill_places([high._replace(chunks=1), low], [low.job], 8)) == "abb"
