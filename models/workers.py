"""Which workers are alive, by their heartbeats."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, func, select

from warpmill.models.database import Database, now, upsert
from warpmill.models.records import Versions
from warpmill.models.tables import workers

SILENCE_SECONDS = 20.0
_FORGET_SECONDS = 3600.0


@dataclass(frozen=True)
class Worker:
    name: str
    target: str
    slots: int
    device: str | None
    generator_version: int
    warp_version: str

    @property
    def versions(self) -> Versions:
        return Versions(self.generator_version, self.warp_version)


def heartbeat(database: Database, worker: Worker) -> int:
    """Returns how many workers are alive."""
    with database.transaction() as connection:
        values = {**vars(worker), "seen_at": now(connection)}
        connection.execute(
            upsert(connection, workers).values(values).on_conflict_do_update(index_elements=["name"], set_=values)
        )
        alive = select(func.count()).where(workers.c.seen_at > now(connection) - SILENCE_SECONDS)
        return connection.execute(alive).scalar_one()


def sign_off(database: Database, name: str) -> None:
    with database.transaction() as connection:
        long_gone = workers.c.seen_at < now(connection) - _FORGET_SECONDS
        connection.execute(delete(workers).where((workers.c.name == name) | long_gone))


def live_workers(connection: Connection) -> list[Worker]:
    columns = [column for column in workers.c if column.name != "seen_at"]
    query = select(*columns).where(workers.c.seen_at > now(connection) - SILENCE_SECONDS).order_by(workers.c.name)
    return [Worker(*row) for row in connection.execute(query)]
