"""How many of a package's module-level kernels are stored for both targets, and how many are also run.

The package must be installed. Kernels in files that do not import are not counted.
With --db the database is kept, for benchmarks.mismatches.
"""

import ast
from collections import Counter
from pathlib import Path

from benchmarks.common import options, print_table, temporary_folder
from warpmill.cli.display import progress_bar
from warpmill.cli.options import cores
from warpmill.compiler.devices import usable_gpus
from warpmill.ingest.collect import collect
from warpmill.ingest.files import candidates
from warpmill.kernels.fingerprint import is_kernel
from warpmill.models.causes import group_by_cause
from warpmill.models.job_records import JobSpec
from warpmill.models.jobs import open_job
from warpmill.models.rows import RowFilter, reading
from warpmill.models.schema import open_database
from warpmill.models.sources import Ingested
from warpmill.settings import Settings
from warpmill.targets import TARGETS
from warpmill.worker.local import run_locally


def module_level_places(files, harvest):
    unread = {line.partition(": ")[0] for line in harvest.skipped}
    trees = {c.label: ast.parse(Path(c.file.path).read_bytes()) for c in files if c.label not in unread}
    return {f"{label}:{node.lineno}" for label, tree in trees.items() for node in tree.body if is_kernel(node)}


def main():
    given = options(__doc__, package="warp.examples", db=None)
    package = given.package
    with temporary_folder() as folder:
        settings, files = Settings(database_url=given.db or str(folder / "real.db")), candidates(package)
        harvest, database = (
            collect(files, settings, None, cores(), lambda *_: None),
            open_database(settings.database_url),
        )
        job = open_job(database, JobSpec(source=Ingested(count=len(harvest.entries), entries=harvest.entries)), cores())
        try:
            with progress_bar("kernels") as update:
                gpus = list(usable_gpus(settings))
                run_locally(
                    settings, database, job, cores(), gpus, lambda now: update(now.done + now.failed, now.total)
                )
        except KeyboardInterrupt:
            print("Stopped early: what was not reached counts as not stored.\n")
        with reading(database) as reader:
            rows = {}
            for row in reader.rows(TARGETS, RowFilter(include_mismatches=True)):
                rows.setdefault(row["id"], []).append({key: row[key] for key in ("forward_check", "backward_check")})
            problems, unchecked = list(reader.problems()), group_by_cause(reader.problems(not_run=True))
    places = module_level_places(files, harvest)
    stored = {
        place: rows[entry.kernel.id]
        for place, entry in harvest.kernels
        if place in places and len(rows.get(entry.kernel.id, ())) == 2
    }
    figures = [
        ("module-level kernels that import", len(places)),
        ("stored for both targets", f"{len(stored)} ({len(stored) / len(places):.1%})"),
    ]
    for column in ("forward_check", "backward_check"):
        figures.append(
            (f"{column} passed on both", sum(all(row[column] == "passed" for row in both) for both in stored.values()))
        )
        figures.append(
            (f"{column} mismatch", sum(any(row[column] == "mismatch" for row in both) for both in stored.values()))
        )
    print_table((package, "kernels"), figures)
    lost = Counter(line.partition(": ")[2][:60] for line in harvest.skipped if line.partition(" ")[0] in places)
    print_table(("not lifted", "kernels"), lost.most_common())
    print_table(("stage", "cause", "rows"), [(group.stage, group.cause[:110], group.count) for group in unchecked[:25]])
    print("\n".join(harvest.findings(problems)))


if __name__ == "__main__":
    main()
