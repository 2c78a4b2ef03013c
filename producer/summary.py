"""Describing the fleet's state as JSON, with a warning for each thing that holds it up."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from warpmill.models.jobs import Job
from warpmill.models.sources import Unknown
from warpmill.models.status import FleetStatus, JobStatus
from warpmill.models.workers import Worker
from warpmill.records.states import Outcome
from warpmill.records.targets import QUEUES, TARGETS, Queue, target_named
from warpmill.records.versions import Versions

_QUEUES = {target.name: target.queue for target in TARGETS}


def workers_on(status: FleetStatus, queue: Queue) -> list[Worker]:
    """Return the workers that take the queue's chunks now."""
    return [worker for worker in status.workers if worker.serves(queue)]


def _about_consumers(worker: Worker) -> Iterator[str]:
    """Warn of a live worker that does not consume the queues it was started for, or consumes others."""
    dropped = [queue.name for queue in QUEUES if queue.name not in worker.queues and worker.is_for(queue)]
    if dropped and not worker.has_no_card_left:
        other_causes = "" if worker.queues else ", or else it is shutting down or has lost the broker: see its log"
        yield (
            f"worker {worker.name} is there but has stopped consuming {' and '.join(dropped)}; "
            f"if its consumer was cancelled, add it again in Flower or restart the worker{other_causes}"
        )
    if not worker.slots:
        yield f"worker {worker.name} is there but has no processes; grow its pool in Flower, or restart it"
    for queue in QUEUES:
        if queue.name in worker.queues and not worker.is_for(queue):
            yield f"worker {worker.name} consumes {queue.name}, which it cannot work on; cancel that consumer in Flower"


def _about_cards(worker: Worker) -> Iterator[str]:
    if worker.cards_set_aside:
        cards = " and ".join(f"GPU {number}" for number in worker.cards_set_aside)
        left = "has no card left, and takes no work" if worker.has_no_card_left else "goes on with its other cards"
        yield (
            f"worker {worker.name} has set aside {cards} for failing; it {left}. It keeps trying what it has set "
            "aside; its log, or `warpmill doctor` there, says what is wrong"
        )


def cannot_be_finished(job: Job) -> str:
    return (
        f"job {job.id} needs generator version {job.needs.generator}, which was removed (see CHANGELOG.md); its stored "
        f"rows stay, so run `warpmill cancel {job.id}` and make the rest with today's generator"
    )


def removed_generator_warnings(status: FleetStatus) -> list[str]:
    unfinished = (entry.job for entry in status.jobs if not entry.state.is_over)
    return [cannot_be_finished(job) for job in unfinished if job.needs.has_removed_generator]


def warnings(status: FleetStatus) -> list[str]:
    @cache
    def serving(target: str, scoring: bool) -> list[Worker]:
        return workers_on(status, Queue(target_named(target), scoring))

    @cache
    def unfit(target: str, scoring: bool, needs: Versions) -> list[Worker]:
        return [worker for worker in serving(target, scoring) if not worker.versions.meet(needs)]

    found = [warning for worker in status.workers for warning in (*_about_cards(worker), *_about_consumers(worker))]
    found += removed_generator_warnings(status)
    for entry in status.jobs:
        job = entry.job
        if not job.fleet or entry.state.is_over or job.needs.has_removed_generator:
            continue
        if isinstance(job.spec.source, Unknown):
            found.append(f"job {job.id} waits for workers of the release that submitted it: {job.spec.source.reason}")
            continue
        for target in [target for target, left in entry.remaining.items() if left]:
            queue = _QUEUES[target]
            workers, others = serving(target, job.is_scoring), unfit(target, job.is_scoring, job.needs)
            if job.is_scoring and not workers:
                found.append(
                    f"answers wait for a worker that scores; start one with `warpmill worker --queue {queue} --score`"
                )
            elif not workers:
                found.append(f"queue {queue} has work and no worker; start one with `warpmill worker --queue {queue}`")
            elif others:
                who = "every worker" if len(others) == len(workers) else f"worker {others[0].name}"
                found.append(
                    f"{who} on queue {queue} leaves job {job.id} to others: "
                    f"the job needs {job.needs}, and {others[0].name} has {others[0].versions}"
                )
            if entry.needs_sandbox[target] and (unconfined := [worker for worker in workers if not worker.sandbox]):
                who = "every worker" if len(unconfined) == len(workers) else f"worker {unconfined[0].name}"
                found.append(
                    f"{who} on queue {queue} has no sandbox, and leaves to others the kernels of job {job.id} "
                    "that warpmill did not generate; `warpmill doctor` there says why"
                )
    return list(dict.fromkeys(found))


def job_document(status: JobStatus) -> dict[str, Any]:
    return {
        "id": status.job.id,
        "state": status.state,
        "priority": status.job.priority,
        "total": status.total,
        "done": status.done,
        "failed": status.failed,
        "passed": status.outcomes[Outcome.PASSED],
        "unchecked": status.outcomes[Outcome.UNCHECKED],
        "mismatched": status.outcomes[Outcome.MISMATCHED],
        "changed": status.changed,
        "rate": round(status.rate, 2),
        "seconds_left": None if status.seconds_left is None else round(status.seconds_left),
    }


def document(status: FleetStatus, one_job: bool) -> dict[str, Any]:
    queues = {
        target.queue: {"backlog": status.backlog[target.name], "workers": len(workers_on(status, Queue(target)))}
        for target in TARGETS
    }
    workers = [
        {"name": w.name, "queue": _QUEUES.get(w.target, w.target), "concurrency": w.slots, "device": w.device}
        | {"scores": w.scores, "sandbox": w.sandbox, "consuming": list(w.queues)}
        | {"cards_set_aside": list(w.cards_set_aside)}
        | {f"{part}_version": number for part, number in vars(w.versions).items()}
        for w in status.workers
    ]
    jobs = job_document(status.jobs[0]) if one_job else {"jobs": [job_document(job) for job in status.jobs]}
    return {**jobs, "queues": queues, "workers": workers, "warnings": warnings(status)}
