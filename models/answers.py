"""Storing a model's answers on their way to a worker, and their scores on the way back. Both are JSON text here."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from warpmill.models.database import Database, now
from warpmill.models.tables import answers, jobs, questions

# After this long, nobody is taken to be waiting for a job's judgements any more.
_KEPT_SECONDS = 7 * 86400.0


class Submitted(NamedTuple):
    question: str
    code: str


def store(connection: Connection, job_id: int, target: str, submitted: Sequence[Submitted]) -> int:
    part = {"job_id": job_id, "target": target}
    numbers = {question: n for n, question in enumerate(dict.fromkeys(each.question for each in submitted))}
    connection.execute(insert(questions), [part | {"number": n, "question": text} for text, n in numbers.items()])
    rows = [
        part | {"position": position, "question_number": numbers[question], "code": code}
        for position, (question, code) in enumerate(submitted)
    ]
    connection.execute(insert(answers), rows)
    return len(rows)


def load(database: Database, job_id: int, target: str, positions: range) -> dict[int, Submitted]:
    """Load a chunk's answers by position. There are none once their caller has gone."""
    query = select(answers.c.position, questions.c.question, answers.c.code).where(
        *(table.c.job_id == job_id for table in (answers, questions)),
        *(table.c.target == target for table in (answers, questions)),
        questions.c.number == answers.c.question_number,
        answers.c.position.between(positions[0], positions[-1]),
    )
    with database.snapshot() as connection:
        return {position: Submitted(*rest) for position, *rest in connection.execute(query.order_by("position"))}


def store_judgements(connection: Connection, job_id: int, target: str, judgements: Mapping[int, str]) -> None:
    for position, judgement in judgements.items():
        own = update(answers).filter_by(job_id=job_id, target=target, position=position)
        connection.execute(own.values(judgement=judgement))


def judgements(database: Database, job_id: int) -> dict[tuple[str, int], str]:
    """Load the job's scores by target and position."""
    query = select(*answers.c["target", "position", "judgement"]).filter_by(job_id=job_id)
    with database.snapshot() as connection:
        return {(target, position): text for target, position, text in connection.execute(query) if text}


def remove(database: Database, job_id: int) -> None:
    """Remove the job's questions and answers, and those of callers that were killed long ago."""
    with database.transaction() as connection:
        stored = select(jobs.c.id).where(jobs.c.id.in_(select(questions.c.job_id)))
        forgotten = connection.scalars(stored.where(jobs.c.created_at < now(connection) - _KEPT_SECONDS)).all()
        for table in (answers, questions):
            connection.execute(delete(table).where(table.c.job_id.in_([job_id, *forgotten])))
