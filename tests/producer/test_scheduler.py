"""Many jobs on one queue."""

from collections import Counter, deque
from itertools import islice

import pytest
from sqlalchemy import event

from tests.support.ledgers import complete, copy_job, execute, job_spec
from warpmill.models import jobs, ledger
from warpmill.models.queueing import may_need_sweep
from warpmill.models.status import fleet_status
from warpmill.models.workers import Worker, heartbeat
from warpmill.producer import scheduler
from warpmill.records.targets import CPU, QUEUES, Queue
from warpmill.records.versions import installed_versions


def submit(database, count, seed=0, priority=None):
    return jobs.open_job(database, job_spec(count, seed, targets=("cpu",)), None, priority).id


def served(database):
    """The job of each chunk that a worker takes, with a sweep before each."""
    queue = deque()
    while True:
        queue.extend(scheduler.plan(database, installed_versions(), lambda: {Queue(CPU): len(queue)}))
        ticket = queue.popleft()
        assert ledger.claim(database, ticket.chunk, CPU, installed_versions(), "tester", 600)
        yield ticket.job


def test_every_job_gets_a_turn_however_many_huge_ones_came_first(database):
    huge, turns = [submit(database, 10**9, seed) for seed in range(9)], served(database)
    assert list(islice(turns, 18)) == huge * 2
    small = submit(database, 1)
    assert small in islice(turns, 18)


def test_a_higher_priority_goes_first_and_starves_nobody(database):
    low, usual, *urgent = (submit(database, 10**9, seed, priority) for seed, priority in enumerate((-1, None, 5, 5)))
    order = list(islice(served(database), 32))
    assert order[:4] == urgent * 2
    assert Counter(order) == {urgent[0]: 14, urgent[1]: 14, usual: 2, low: 2}


def test_places_that_the_highest_priority_cannot_fill_go_to_the_next(database):
    low, middle, top = submit(database, 10**9), submit(database, 10**9, 1, 1), submit(database, 1, 0, 2)
    assert list(islice(served(database), 8)) == [top, *[middle] * 6, low]


def test_submitting_again_changes_only_a_priority_that_is_given(database):
    assert {submit(database, 5, priority=priority) for priority in (1, 7, None)} == {1}
    assert fleet_status(database).jobs[0].job.priority == 7


def is_due(database, length):
    """Whether a sweep is due while the queue `cpu` holds so many messages, and the others none."""
    return may_need_sweep(database, scheduler.low_queues([], dict.fromkeys(QUEUES, 0) | {Queue(CPU): length}))


def test_a_sweep_is_due_once_a_queue_with_work_left_is_half_empty(database):
    jobs.open_job(database, job_spec(10**9), processes=1)
    assert not is_due(database, 0)
    job = submit(database, 10**9)
    assert [is_due(database, length) for length in (0, 4, 5, 8)] == [True, True, False, False]
    jobs.cancel(database, job)
    assert not is_due(database, 0)
    jobs.retry(database, job)
    assert is_due(database, 0)


def test_a_jobs_last_chunk_is_cause_for_a_sweep_unless_a_worker_holds_it(database):
    submit(database, 1)

    def publish_and_claim(lease):
        (ticket,) = scheduler.plan(database, installed_versions(), lambda: {Queue(CPU): 0})
        # As if its message were lost.
        assert is_due(database, 0)
        return ledger.claim(database, ticket.chunk, CPU, installed_versions(), "tester", lease)

    held = publish_and_claim(lease=600)
    assert not is_due(database, 0)
    ledger.release(database, held)
    assert is_due(database, 0)
    publish_and_claim(lease=-1)
    assert is_due(database, 8)


@pytest.mark.parametrize(("slots", "size"), [(None, 16), (1, 64), (4, 32), (500, 16)])
def test_a_fleet_of_few_processes_gets_chunks_as_large_as_a_local_run(database, slots, size):
    if slots:
        worker = Worker(name="w", target="cpu", slots=slots, device=None, versions=installed_versions(), queues=())
        heartbeat(database, worker)
    assert jobs.open_job(database, job_spec(192), None).chunk_size == size


def test_status_takes_as_many_queries_for_a_thousand_jobs_as_for_one(database):
    def queries():
        statements = []
        event.listen(database._engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
        return len(fleet_status(database).jobs), len(statements)

    submit(database, 100)
    (_, few), _ = queries(), copy_job(database, 1, 999)
    assert queries() == (1000, few)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_sweep_reads_nothing_of_jobs_that_are_over(database):
    cancelled = submit(database, 10**9)
    next(served(database))
    jobs.cancel(database, cancelled)
    execute(database, "UPDATE chunks SET state = 'pending'")
    done = complete(database, job_spec(1, targets=("cpu",), size="small")).id
    for job in (cancelled, done):
        copy_job(database, job, 2000)
    submit(database, 10**9, 1)
    execute(database, "ANALYZE")
    read = []

    def count_reads(connection):
        query = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
        read.append(connection.connection.execute(query).fetchone()[0])

    # A new connection, since one keeps the counts of its earlier transactions for a while.
    database.close()
    event.listen(database._engine, "commit", count_reads)
    assert len(scheduler.plan(database, installed_versions(), lambda: {Queue(CPU): 0})) == 8
    database.close()
    assert not is_due(database, 8)
    assert 0 < min(read) <= max(read) < 200
