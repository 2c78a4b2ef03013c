"""The fleet's state as JSON, and in words where something holds it up."""

from functools import cache
from typing import Any

from warpmill.models.sources import Unknown
from warpmill.models.states import Outcome
from warpmill.models.status import FleetStatus, JobStatus
from warpmill.models.versions import Versions
from warpmill.models.workers import Worker
from warpmill.targets import TARGETS, Queue, target_named

_QUEUES = {target.name: target.queue for target in TARGETS}


def warnings(status: FleetStatus) -> list[str]:
    @cache
    def serving(target: str, scoring: bool) -> list[Worker]:
        return [worker for worker in status.workers if worker.serves(Queue(target_named(target), scoring))]

    @cache
    def unfit(target: str, scoring: bool, needs: Versions) -> list[Worker]:
        return [worker for worker in serving(target, scoring) if not worker.versions.meet(needs)]

    found = []
    for entry in status.jobs:
        job = entry.job
        if not job.fleet or entry.state.is_over:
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
        queue: {"backlog": status.backlog[target], "workers": sum(worker.target == target for worker in status.workers)}
        for target, queue in _QUEUES.items()
    }
    workers = [
        {"name": w.name, "queue": _QUEUES.get(w.target, w.target), "concurrency": w.slots, "device": w.device}
        | {"scores": w.scores}
        | {f"{part}_version": number for part, number in vars(w.versions).items()}
        for w in status.workers
    ]
    jobs = job_document(status.jobs[0]) if one_job else {"jobs": [job_document(job) for job in status.jobs]}
    return {**jobs, "queues": queues, "workers": workers, "warnings": warnings(status)}
