"""Measure how varied the kernels derived from a package are, and how many of them compile and pass.

Structures are counted over all of them. Checking them all takes over an hour, so only a seeded sample is checked, on
the CPU; --sample 0 checks all. The package must be installed, unless --db and --job name a job that ingested it.
"""

import logging
import random
import time
from collections import Counter
from logging.handlers import BufferingHandler

from benchmarks.common import options, print_table, temporary_folder
from tests.support.commands import warpmill
from tests.support.kernels import checked
from warpmill.compiler.process import CompilerProcess
from warpmill.derive.lineage import derived_entries
from warpmill.models.schema import open_database
from warpmill.records.results import Failure
from warpmill.system.settings import Settings
from warpmill.system.text import headline

BATCH = 16


def share(part, whole):
    return f"{part:,} of {whole:,} ({part / whole:.1%})"


def derived(url, job, count, seed):
    """Return the entries that `run --derive` makes, and how often an edit raised an exception."""
    warnings, database = BufferingHandler(count * 100), open_database(url, create=False)
    logging.getLogger("warpmill.derive.lineage").addHandler(warnings)
    return derived_entries(database, job, range(seed, seed + count)), len(warnings.buffer)


def outcomes(kernels):
    with CompilerProcess(Settings()) as compiler:
        for start in range(0, len(kernels), BATCH):
            distinct = {kernel.id: kernel for kernel in kernels[start : start + BATCH]}
            found = dict(zip(distinct, checked(compiler, distinct.values()), strict=True))
            yield from (found[kernel.id] for kernel in kernels[start : start + BATCH])


def main():
    given = options(__doc__, package="newton", db=None, job=1, count=10_000, seed=0, sample=300)
    with temporary_folder() as folder:
        url = given.db or str(folder / "real.db")
        if not given.db:
            warpmill("ingest", given.package, "--check", "none", "--target", "cpu", "--db", url)
        start = time.process_time()
        entries, errors = derived(url, given.job, given.count, given.seed)
    figures = [
        ("CPU milliseconds to derive one", round(1000 * (time.process_time() - start) / len(entries))),
        ("parents", f"{len({entry.origin.parent_id for entry in entries}):,}"),
        ("edits that raised", errors),
        ("distinct sources", share(len({entry.kernel.id for entry in entries}), len(entries))),
        ("distinct shapes", share(len({entry.kernel.structure_hash for entry in entries}), len(entries))),
    ]
    print_table(("all", "kernels"), figures)
    sample = random.Random(given.seed).sample(entries, min(given.sample or len(entries), len(entries)))
    results = list(outcomes([entry.kernel for entry in sample]))
    rows = [each for each in results if not isinstance(each, Failure)]
    compiled = len(rows) + sum(each.stage == "run" for each in results if isinstance(each, Failure))
    figures = [("compile", share(compiled, len(sample)))]
    for column in ("forward_check", "backward_check"):
        counts = Counter(getattr(row, column) for row in rows)
        figures += [(f"{column} {verdict}", share(number, len(sample))) for verdict, number in sorted(counts.items())]
    print_table(("sample", "kernels"), figures)
    causes = {}
    for entry, each in zip(sample, results, strict=True):
        if isinstance(each, Failure) or each.forward_check != "passed":
            cause = f"{each.stage}: {headline(each.message)}" if isinstance(each, Failure) else each.detail
            causes.setdefault(cause[:110], []).append(entry.origin.spec.seed)
    ranked = sorted(causes.items(), key=lambda pair: -len(pair[1]))
    print_table(("not passed forward", "kernels", "seeds"), [(cause, len(seeds), seeds[:3]) for cause, seeds in ranked])


if __name__ == "__main__":
    main()
