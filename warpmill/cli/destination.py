"""The --out of a command that works first. Its folder is checked before, so that no night's run ends in a refusal."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from warpmill.cli.datasets import write_dataset
from warpmill.dataset.folder import check_writable
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.succession import Successor
from warpmill.models.database import Database
from warpmill.models.jobs import JobSpec
from warpmill.models.rows import RowFilter, reading
from warpmill.models.schema import open_database


@dataclass(frozen=True)
class Destination:
    folder: Path | None
    format: str
    overwrite: bool
    captured_inputs: bool = False

    def _options(self, job_id: int | None = None) -> ExportOptions:
        return ExportOptions(format=self.format, rows=RowFilter(job=job_id), captured_inputs=self.captured_inputs)

    def check_for_new(self, database_url: str, spec: JobSpec, ids: Sequence[str] | None = ()) -> None:
        """No `ids` if an ingest's or a capture's kernels are not yet known."""
        if self.folder is not None:
            request = None if ids is None else self._options().request(spec, ids)
            alone = spec.source.stands_alone
            database = Database(database_url) if alone else open_database(database_url, create=False)
            with nullcontext() if alone else reading(database) as reader:
                check_writable(self.folder, Successor(request=request, reader=reader), self.overwrite, database.file)

    def check_for_stored(self, database: Database, job_id: int | None) -> None:
        if self.folder is not None:
            with reading(database) as reader:
                successor = Successor.of_stored(reader, self._options(job_id))
                check_writable(self.folder, successor, self.overwrite, database.file)

    def export(self, database: Database, job_id: int | None, processes: int) -> None:
        if self.folder is not None:
            write_dataset(database, self.folder, self._options(job_id), self.overwrite, processes)
