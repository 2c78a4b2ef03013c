"""The --out folder of a command that runs a job and then exports it."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from warpmill.cli.datasets import write_dataset
from warpmill.dataset.folder import PlannedExport, check_writable
from warpmill.dataset.options import ExportOptions
from warpmill.models.database import Database
from warpmill.models.jobs import JobSpec
from warpmill.models.rows import RowFilter, reading
from warpmill.models.schema import open_database


@dataclass(frozen=True)
class Destination:
    """Where to export, if anywhere. The folder is checked before the job, so that no long run ends in a refusal."""

    folder: Path | None
    format: str
    overwrite: bool
    captured_inputs: bool = False

    def _options(self, job_id: int | None = None) -> ExportOptions:
        return ExportOptions(format=self.format, rows=RowFilter(job=job_id), captured_inputs=self.captured_inputs)

    def check_for_new(self, database_url: str, spec: JobSpec, ids: Sequence[str] | None = ()) -> None:
        """Check the folder for a job that is not yet stored. `ids` is None while its kernels are not yet known."""
        if self.folder is not None:
            request = None if ids is None else self._options().request(spec, ids)
            alone = spec.source.stands_alone
            database = Database(database_url) if alone else open_database(database_url, create=False)
            with nullcontext() if alone else reading(database) as reader:
                check_writable(
                    self.folder, PlannedExport(request=request, reader=reader), self.overwrite, database.file
                )

    def check_for_stored(self, database: Database, job_id: int | None) -> None:
        """Check the folder for an export of a stored job or, without one, of all rows."""
        if self.folder is not None:
            with reading(database) as reader:
                plan = PlannedExport.of_stored(reader, self._options(job_id))
                check_writable(self.folder, plan, self.overwrite, database.file)

    def export(self, database: Database, job_id: int | None, processes: int) -> None:
        if self.folder is not None:
            write_dataset(database, self.folder, self._options(job_id), self.overwrite, processes)
