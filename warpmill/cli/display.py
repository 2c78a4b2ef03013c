"""Jobs and scores as text."""

from collections.abc import Sequence
from typing import Any

from warpmill.cli.progress import duration
from warpmill.models.database import Database
from warpmill.models.ptx import PtxCounts, count_ptx
from warpmill.models.rows import wrong_gradients
from warpmill.models.sources import Stored
from warpmill.models.status import FleetStatus, JobStatus, StandaloneCounts, duplicates, standalone_counts
from warpmill.producer.summary import document
from warpmill.records.states import CheckLevel, Outcome


def final_summary(database: Database, status: JobStatus) -> str:
    """Sum up a job that has ended, with the counts that take a look at each of its rows."""
    job = status.job
    with database.snapshot() as connection:
        ptx = count_ptx(connection, job.id, job.needs.warp) if job.spec.ptx else None
    counts = duplicates(database, job), wrong_gradients(database, status), standalone_counts(database, job)
    return summary(status, *counts, ptx)


def summary(
    status: JobStatus,
    duplicates: int = 0,
    wrong_gradients: int = 0,
    standalone: StandaloneCounts | None = None,
    ptx: PtxCounts | None = None,
) -> str:
    counts, job = status.outcomes, status.job
    parts = [
        f"{counts[Outcome.PASSED]:,} passed",
        f"{counts[Outcome.UNCHECKED]:,} not run",
        f"{counts[Outcome.MISMATCHED]:,} mismatched",
    ]
    lines = [
        f"job {job.id} {status.state}: {status.total:,} kernel-targets, {', '.join(parts)}, {status.failed:,} failed"
    ]
    if status.changed or isinstance(job.spec.source, Stored):
        lines.append(f"{status.changed:,} {'verdict' if status.changed == 1 else 'verdicts'} changed")
    if duplicates:
        lines.append(f"{duplicates:,} duplicates dropped: seeds that gave a kernel which the job already had")
    if wrong_gradients:
        lines.append(
            f"{wrong_gradients:,} mismatched only in the gradient; such rows still serve every --task but backward"
        )
    if standalone and (counts[Outcome.PASSED] or any(standalone)):
        failed = f"; translations that failed: {standalone.failed:,}" if standalone.failed else ""
        lines.append(f"{standalone.forward:,} with standalone code, {standalone.backward:,} with its gradient{failed}")
    if ptx:
        lines.append(f"{ptx.made:,} with PTX" + (f"; none could be made for {ptx.failed:,}" if ptx.failed else ""))
    if counts[Outcome.MISMATCHED] or status.failed or (standalone and standalone.failed) or (ptx and ptx.failed):
        lines.append(f"see `warpmill failures {job.id}`")
    elif counts[Outcome.UNCHECKED] and job.spec.level is CheckLevel.RUN:
        lines.append(f"`warpmill failures {job.id} --not-run` says why some were not run")
    return "\n".join(lines)


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def status_text(status: FleetStatus) -> str:
    facts = document(status, one_job=False)
    counts: tuple[str, ...] = ("state", "total", "done", "failed", "mismatched")
    counts += ("changed",) if any(isinstance(entry.job.spec.source, Stored) for entry in status.jobs) else ()
    counts += ("priority",) if any(entry.job.priority for entry in status.jobs) else ()
    jobs = [
        (str(job["id"]), *(job[key] for key in counts), f"{job['rate']:.1f}/s", duration(job["seconds_left"]))
        for job in facts["jobs"]
    ]
    parts = [table([("job", *counts, "rate", "left"), *jobs]) if jobs else "no jobs"]
    if status.workers or any(entry.job.fleet for entry in status.jobs):
        queues = [(name, queue["backlog"], queue["workers"]) for name, queue in facts["queues"].items()]
        parts.append(table([("queue", "backlog", "workers"), *queues]))
    if status.workers:
        workers = [
            (w.name, ",".join(w.queues) or "nothing", w.slots, w.device or "-", w.versions) for w in status.workers
        ]
        parts.append(table([("worker", "consuming", "processes", "GPU", "versions"), *workers]))
    if facts["warnings"]:
        parts.append("\n".join(f"warning: {warning}" for warning in facts["warnings"]))
    return "\n\n".join(parts)


def printable(text: str) -> str:
    """Escape the control characters in a model's or a server's words, which a terminal would act on."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def result_text(result: dict[str, Any]) -> str:
    reason = printable(result["reason"])
    relatives = f" [relatives in `derived`: {result['relatives']:,}]" if result["relatives"] else ""
    return "line {line}: {id:.12} {target} {task}: {verdict}: ".format(**result) + reason + relatives


def scores_text(scores: dict[str, Any]) -> str:
    k = max(scores["pass_at_k"], key=int, default="1")
    ks = dict.fromkeys(("1", k))

    def line(label: str, rates: dict[str, Any]) -> tuple[object, ...]:
        shares = (rates["compile_rate"], *map(rates["pass_at_k"].get, ks), rates["exact_match"])
        return label, rates["answers"], *("-" if share is None else f"{share:.3f}" for share in shares)

    groups = [
        (f"{by} {key}", rates) for by in ("task", "target", "size", "type") for key, rates in scores[f"by_{by}"].items()
    ]
    head = ("", "answers", "compiled", *(f"pass@{k}" for k in ks), "exact")
    parts = [table([head, *(line(*group) for group in groups), line("all", scores)])]
    if unscored := scores["unscored_questions"]:
        parts.append(
            f"{unscored:,} of {scores['questions']:,} questions cannot be run here, and are left out of the rates"
        )
    return "\n\n".join(parts)
