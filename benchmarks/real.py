"""Count a package's module-level kernels that `ingest` stores for every target, and those that it also runs.

The package must be installed, but its dependencies need not be. Every function that is decorated as a kernel at the
top level of a file counts, whether or not the file imports. --package takes several names, with commas between them.
With --db the database is kept, for benchmarks.mismatches.
"""

from collections import Counter
from contextlib import suppress

from benchmarks.common import options, print_table, temporary_folder
from warpmill.cli.options import spec_from
from warpmill.cli.progress import progress_bar
from warpmill.compiler.devices import usable_gpus
from warpmill.ingest.collect import collect
from warpmill.ingest.files import UnreadableError, parse_file, source_files
from warpmill.models.jobs import open_job
from warpmill.models.problems import group_by_cause
from warpmill.models.rows import RowFilter, reading
from warpmill.models.schema import open_database
from warpmill.models.sources import Ingested
from warpmill.records.fingerprint import is_kernel
from warpmill.records.targets import DEFAULT_ARCH
from warpmill.system.settings import Settings
from warpmill.system.usage import cores
from warpmill.worker.local import run_locally


def module_level_places(files):
    """Return "FILE:LINE" for each kernel at the top level of a file."""
    places = set()
    for file in files:
        with suppress(UnreadableError):
            _, tree = parse_file(file)
            places.update(f"{file.label}:{node.lineno}" for node in tree.body if is_kernel(node))
    return places


def main():
    given = options(__doc__, package="warp.examples", target="cpu,cuda", check="run", jobs=cores(), db=None)
    package, jobs = given.package, given.jobs
    with temporary_folder() as folder:
        settings = Settings(database_url=given.db or str(folder / "real.db"))
        files = [file for name in package.split(",") for file in source_files(name)]
        collected = collect(files, settings, None, jobs, lambda *_: None)
        database = open_database(settings.database_url)
        source = Ingested(count=len(collected.entries), entries=collected.entries)
        spec = spec_from(source, given.target, str(DEFAULT_ARCH), given.check)
        job = open_job(database, spec, jobs)
        try:
            with progress_bar("kernels") as update:
                gpus = list(usable_gpus(settings))
                run_locally(
                    settings, database, job, jobs, gpus, False, lambda now: update(now.done + now.failed, now.total)
                )
        except KeyboardInterrupt:
            print("Stopped early: what was not reached counts as not stored.\n")
        with reading(database) as reader:
            rows = {}
            for row in reader.rows(spec.targets, RowFilter(include_mismatches=True)):
                rows.setdefault(row["id"], []).append({key: row[key] for key in ("forward_check", "backward_check")})
            problems, unchecked = list(reader.problems()), group_by_cause(reader.problems(not_run=True))
    places = module_level_places(files)
    stored = {
        place: rows[entry.kernel.id]
        for place, entry in collected.kernels
        if place in places and len(rows.get(entry.kernel.id, ())) == len(spec.targets)
    }
    unimported = {note.split()[1] for note in collected.notes if note.startswith("read ")}
    figures = [
        ("module-level kernels", len(places)),
        ("of those, in files that do not import", sum(place.rpartition(":")[0] in unimported for place in places)),
        (f"stored for {given.target}", f"{len(stored)} ({len(stored) / len(places):.1%})"),
    ]
    for column in ("forward_check", "backward_check"):
        verdicts = [{row[column] for row in on_targets} for on_targets in stored.values()]
        figures.append((f"{column} passed on all", verdicts.count({"passed"})))
        figures.append((f"{column} mismatch", sum("mismatch" in each for each in verdicts)))
    print_table((package, "kernels"), figures)
    lost = Counter(line.partition(": ")[2][:60] for line in collected.skipped if line.partition(" ")[0] in places)
    print_table(("not lifted", "kernels"), lost.most_common())
    print_table(("stage", "cause", "rows"), [(group.stage, group.cause[:110], group.count) for group in unchecked[:25]])
    print("\n".join(collected.problem_lines(problems)))


if __name__ == "__main__":
    main()
