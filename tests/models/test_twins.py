"""A job's two chunks of the same kernels run one after the other, and the first leaves its work for the second."""

from dataclasses import replace

from tests.support.ledgers import claim, execute, job_spec, result_for
from warpmill.models import jobs, ledger, twins
from warpmill.models.deletion import delete_job
from warpmill.producer import scheduler
from warpmill.records.targets import CPU, CUDA, Queue
from warpmill.records.versions import installed_versions


def place(held):
    return held.target.name, held.positions.start // held.job.chunk_size


def finish(database, held, handover=None):
    assert ledger.finish(database, held, replace(result_for(held), handover=handover))


def twin_of(database, held):
    return twins.twin_of(database, held.job, held.target, held.positions.start)


def test_twins_run_together_only_when_the_job_has_no_other_work(database):
    job = jobs.open_job(database, job_spec(48, size="small"), processes=2)
    first, second = claim(database, job), claim(database, job)
    assert [place(first), place(second)] == [("cpu", 0), ("cuda", 1)]
    finish(database, first)
    rest = [place(claim(database, job)) for _ in range(4)]
    assert rest == [("cpu", 2), ("cuda", 0), ("cpu", 1), ("cuda", 2)]
    assert claim(database, job) is None


def test_the_two_queues_get_different_seeds_and_then_each_other_s(database):
    def plan(waiting):
        tickets = scheduler.plan(
            database, installed_versions(), lambda: dict.fromkeys(map(Queue, (CPU, CUDA)), waiting)
        )
        return tickets, [(ticket.queue.target.name, ticket.seeds[0] // job.chunk_size) for ticket in tickets]

    job = jobs.open_job(database, job_spec(10**8, size="small"), None)
    tickets, places = plan(6)
    assert places == [("cpu", 0), ("cpu", 1), ("cuda", 2), ("cuda", 3)]
    for ticket in tickets[1:3]:
        finish(database, ledger.claim(database, ticket.chunk, ticket.queue.target, installed_versions(), "tester", 60))
    assert plan(6)[1] == [("cpu", 2), ("cpu", 4), ("cuda", 1), ("cuda", 5)]


def test_the_queues_of_a_short_job_start_at_opposite_ends(database):
    job = jobs.open_job(database, job_spec(48, size="small"), None)
    tickets = scheduler.plan(database, installed_versions(), lambda: {Queue(CPU): 0, Queue(CUDA): 0})
    assert [ticket.seeds[0] // job.chunk_size for ticket in tickets] == [0, 1, 2, 2, 1, 0]


def test_a_handover_is_kept_until_the_twin_has_finished(database):
    job = jobs.open_job(database, job_spec(2, size="small"), processes=1)
    first = claim(database, job)
    assert twin_of(database, first) == twins.Twin(target=CUDA, has_begun=False, is_done=False, handover=None)
    finish(database, first, "for cuda")
    ledger.release(database, claim(database, job))
    second = claim(database, job)
    assert twin_of(database, second) == twins.Twin(target=CPU, has_begun=True, is_done=True, handover="for cuda")
    finish(database, second, "too late")
    assert execute(database, "SELECT * FROM handovers") == []


def test_nothing_is_left_for_a_twin_that_has_begun_or_by_a_deleted_job(database):
    job = jobs.open_job(database, job_spec(2, size="small"), processes=1)
    first, _ = claim(database, job), claim(database, job)
    finish(database, first, "too late")
    assert execute(database, "SELECT * FROM handovers") == []
    job = jobs.open_job(database, job_spec(3, size="small"), processes=1)
    finish(database, claim(database, job), "for cuda")
    delete_job(database, job.id)
    assert execute(database, "SELECT * FROM handovers") == []
