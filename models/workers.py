"""Recording which workers are alive, by their heartbeats."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, select

from warpmill.models.database import Database, now, upsert
from warpmill.models.tables import workers
from warpmill.records.targets import TARGETS, Queue
from warpmill.records.versions import Versions

_SILENCE_SECONDS = 20.0
_FORGET_SECONDS = 3600.0


@dataclass(frozen=True, kw_only=True)
class Worker:
    name: str
    target: str
    slots: int
    device: str | None
    versions: Versions
    # Whether it takes a model's answers too.
    scores: bool = False
    # Whether its machine has the sandbox, which kernels that warpmill did not generate need.
    sandbox: bool = False
    # The names of the queues that it consumes now.
    queues: tuple[str, ...]
    # The numbers of its cards that keep failing.
    cards_set_aside: tuple[int, ...] = ()

    @property
    def has_no_card_left(self) -> bool:
        """Whether every one of the cards that `device` lists is set aside."""
        return self.device is not None and len(self.cards_set_aside) >= len(self.device.split(", "))

    def is_for(self, queue: Queue) -> bool:
        """Whether it was started for the queue, and so can do its chunks."""
        return self.target == queue.target.name and (self.scores or not queue.scoring)

    def serves(self, queue: Queue) -> bool:
        """Whether it takes the queue's chunks now."""
        return self.is_for(queue) and queue.name in self.queues and self.slots > 0


def heartbeat(database: Database, worker: Worker) -> list[Worker]:
    """Record that the worker is alive, and return all that are."""
    with database.transaction() as connection:
        values = {
            **vars(worker),
            "cards_set_aside": tuple(map(str, worker.cards_set_aside)),
            "seen_at": now(connection),
        }
        values |= {f"{part}_version": number for part, number in vars(values.pop("versions")).items()}
        connection.execute(
            upsert(connection, workers).values(values).on_conflict_do_update(index_elements=["name"], set_=values)
        )
        return live_workers(connection)


def sign_off(database: Database, name: str) -> None:
    with database.transaction() as connection:
        long_gone = workers.c.seen_at < now(connection) - _FORGET_SECONDS
        connection.execute(delete(workers).where((workers.c.name == name) | long_gone))


def may_have_gpu(database: Database) -> bool:
    """Whether the fleet may check CUDA on a card. It is False only if there are CUDA workers and none has one."""
    names = [target.name for target in TARGETS if target.for_gpu]
    with database.snapshot() as connection:
        devices = [worker.device for worker in live_workers(connection) if worker.target in names]
    return not devices or any(devices)


def live_workers(connection: Connection) -> list[Worker]:
    query = select(workers).where(workers.c.seen_at > now(connection) - _SILENCE_SECONDS).order_by(workers.c.name)
    return [
        Worker(
            name=row.name,
            target=row.target,
            slots=row.slots,
            device=row.device,
            scores=row.scores,
            sandbox=row.sandbox,
            queues=row.queues,
            cards_set_aside=tuple(map(int, row.cards_set_aside or ())),
            versions=Versions(generator=row.generator_version, checker=row.checker_version, warp=row.warp_version),
        )
        for row in connection.execute(query)
    ]
