"""What one Postgres and one Redis can take, by replaying real results from simulated workers.

The simulated workers run the real heartbeat, sweep, message, claim, lookups and commit of the default job, with its
handovers, and skip the compiler. They share this machine with the servers, so the servers' own CPU time is given too.

--cache FILE keeps the real results for the next run. --export 0 and --jobs 0 leave those parts out.
"""

import base64
import hashlib
import json
import multiprocessing
import os
import pickle
import subprocess
import time
import urllib.request
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import psycopg

from benchmarks.common import options, print_table, temporary_folder
from benchmarks.scaling import cpu_seconds, servers
from deploy.local.servers import free_port
from tests.support.commands import WARPMILL, wait_until
from tests.support.fleet import running_fleet
from tests.support.ledgers import copy_job, job_spec
from warpmill.checking.handover import Handover
from warpmill.models import jobs, ledger, lookup, twins
from warpmill.models.database import Database
from warpmill.models.schema import open_database
from warpmill.models.workers import Worker
from warpmill.producer.broker import KEY_PREFIX
from warpmill.records.results import Basis, ChunkResult
from warpmill.records.targets import TARGETS
from warpmill.records.versions import installed_versions
from warpmill.system.settings import Settings
from warpmill.system.usage import process_tree
from warpmill.worker.lease import retried
from warpmill.worker.pipeline import Compilers, work
from warpmill.worker.sweeper import Sweeper

REAL_KERNELS = 200
LEASE = 600


def own_records(result, kernel_id):
    parts = ("artifacts", "checks", "standalone", "failures")
    return {part: [each for each in getattr(result, part) if each.kernel_id == kernel_id] for part in parts}


def real_results():
    """Each kernel with its records on each target and the handover that it is in; and the rows for each CPU-second."""
    with temporary_folder() as folder, closing(Compilers(Settings(), gpu=None)) as compilers:
        database = open_database(str(folder / "real.db"))

        def run(count, seed):
            job = jobs.open_job(database, job_spec(count, seed), processes=1)
            while claim := ledger.claim_next(database, job.id, "real", LEASE):
                yield claim.target.name, work(database, claim, compilers, LEASE)[0]

        list(run(1, seed=10**6))
        before = cpu_seconds(process_tree(os.getpid()))
        results = list(run(REAL_KERNELS, seed=0))
        rate = REAL_KERNELS * len(TARGETS) / (cpu_seconds(process_tree(os.getpid())) - before)
    records = {(key, target): own_records(result, key) for target, result in results for key in result.kernel_ids}
    firsts = [(result.entries, Handover.unpacked(result.handover)) for _, result in results]
    return [
        (entry, {target.name: records[entry.kernel.id, target.name] for target in TARGETS}, handover)
        for entries, handover in firsts
        for entry in entries
    ], rate


def cached_real_results(cache):
    if cache and Path(cache).exists():
        return pickle.loads(Path(cache).read_bytes())
    made = real_results()
    if cache:
        Path(cache).write_bytes(pickle.dumps(made))
    return made


def replayed(claim, real):
    """Real rows and a real handover, under new ids and shapes."""
    result, left = ChunkResult(), Handover()
    for position in claim.positions:
        entry, records, handover = real[position % len(real)]
        made, digest = records[claim.target.name], hashlib.sha256(str(position).encode()).hexdigest()
        kernel = replace(entry.kernel, id=digest[:32], structure_hash=digest[32:])
        origin = replace(entry.origin, spec=replace(entry.origin.spec, seed=position))
        result.kernel_ids.append(kernel.id)
        result.entries.append(replace(entry, kernel=kernel, origin=origin))
        result.artifacts += [replace(artifact, kernel_id=kernel.id) for artifact in made["artifacts"]]
        result.failures += [replace(failure, kernel_id=kernel.id) for failure in made["failures"]]
        for check in made["checks"]:
            # Equal test cases would be stored once.
            test_case = check.test_case and f'{check.test_case[:-1]},"position":{position}}}'
            result.checks.append(replace(check, kernel_id=kernel.id, test_case=test_case))
            basis = Basis.of(result.checks[-1])
            result.standalone += [replace(each, kernel_id=kernel.id, basis=basis) for each in made["standalone"]]
        for texts, real_texts in ((left.irs, handover.irs), (left.translations, handover.translations)):
            if entry.kernel.id in real_texts:
                texts[kernel.id] = real_texts[entry.kernel.id]
    return result, left


def replay_chunk(database, claim, real):
    """Ask and tell the database all that the pipeline would."""
    result, left = replayed(claim, real)
    twin = twins.twin_of(database, claim.job, claim.target, claim.positions.start)
    if twin.is_done:
        assert len(lookup.member_entries(database, claim.job.id, twin.target, claim.positions)) == len(claim.positions)
        result.entries = []
    else:
        lookup.lacking_a_domain(database, result.kernel_ids)
    if not twin.has_begun:
        result.handover = left.packed()
    known = lookup.known(database, result.kernel_ids, claim.job.spec.request(claim.target))
    assert not known.settled and (known.test_cases or not twin.is_done)
    retried(claim, partial(ledger.finish, database, claim, result))


def simulate(fleet, target, real, name):
    """Be a worker of one process."""
    database, redis, versions = Database(fleet.url), fleet.redis.client(), installed_versions()
    own = Worker(name=name, target=target.name, slots=1, device=None, versions=versions, queues=(target.queue,))
    settings = Settings(database_url=fleet.url, broker_url=fleet.redis.url, scratch_dir=fleet.scratch)
    sweeper = Sweeper(settings, name, lambda: own)
    sweeper.start()
    while True:
        if not (popped := redis.brpop(f"{KEY_PREFIX}{target.queue}", timeout=1)):
            continue
        chunk = json.loads(base64.b64decode(json.loads(popped[1])["body"]))[1]["chunk"]
        if claim := ledger.claim(database, chunk, target, versions, name, LEASE):
            replay_chunk(database, claim, real)
            sweeper.wake()


@contextmanager
def simulated_workers(fleet, count, real):
    context, targets = multiprocessing.get_context("fork"), zip(range(count), cycle(TARGETS))
    workers = [context.Process(target=simulate, args=(fleet, each, real, f"{each.queue}-{n}")) for n, each in targets]
    for worker in workers:
        worker.start()
    try:
        yield workers
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def ask_postgres(fleet, statement):
    with psycopg.connect(fleet.url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.description and cursor.fetchone()[0]


def store(fleet, job, workers):
    """Wait for the job. Return the seconds on the clock, and the CPU-seconds of Redis and of Postgres."""

    def spent():
        return time.monotonic(), cpu_seconds(servers(fleet)[:1]), cpu_seconds(servers(fleet)[1:])

    before = spent()
    with workers as running:
        while fleet.status(job).state != "done":
            assert all(worker.is_alive() for worker in running), "a simulated worker has failed"
            time.sleep(2.0)
    # What Postgres has yet to write is part of the cost.
    ask_postgres(fleet, "CHECKPOINT")
    return [end - start for start, end in zip(before, spent(), strict=True)]


def timed(fleet, *args):
    """Seconds, CPU-seconds, and the peak memory of its largest process in MB."""
    start = time.monotonic()
    process = subprocess.Popen(
        [*WARPMILL, *map(str, args)],
        cwd=fleet.folder,
        env=fleet.env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, args
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def with_many_jobs(fleet, count):
    """The CPU-seconds of `status` and of a scrape, with Postgres's."""
    job = fleet.submit("--count", 1000, "--seed", 10**12)
    copy_job(fleet.database, job, count)
    postgres, port = servers(fleet)[1:], free_port()
    before = cpu_seconds(postgres)
    status = timed(fleet, "status")[1] + cpu_seconds(postgres) - before
    metrics = fleet.start("metrics", "--port", port)
    wait_until(lambda: "serving" in fleet.log(metrics))
    before = cpu_seconds([*postgres, metrics.pid])
    urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read()
    return status, cpu_seconds([*postgres, metrics.pid]) - before


def storing_figures(fleet, given, real, core_rate):
    job = fleet.submit("--count", given.rows // len(TARGETS))
    costs = store(fleet, job, simulated_workers(fleet, given.workers, real))
    rows, size = fleet.status(job).total, ask_postgres(fleet, "SELECT pg_database_size(current_database())")
    rate, redis_rate, postgres_rate = (rows / seconds for seconds in costs)
    yield "rows stored", f"{rows:,}, from {given.workers} workers"
    yield "one worker core makes", f"{core_rate:.1f} rows/s"
    yield "stored, with all on this machine", f"{rate:,.0f} rows/s, enough for {rate / core_rate:,.0f} worker cores"
    yield "for each core of Postgres", f"{postgres_rate:,.0f} rows/s, enough for {postgres_rate / core_rate:,.0f}"
    yield "for each core of Redis", f"{redis_rate:,.0f} rows/s, enough for {redis_rate / core_rate:,.0f}"
    yield "Postgres's disk for a million rows", f"{size / rows / 1000:.1f} GB"


def command_figures(fleet, given):
    seconds, *_ = timed(fleet, "submit", "--count", 10**8, "--seed", 10**9)
    yield "`submit` of 100 million kernels", f"{seconds:.1f} s"
    yield "Redis's peak memory", f"{fleet.redis.client().info('memory')['used_memory_peak'] / 2**20:.1f} MB"
    yield "`status`", f"{min(timed(fleet, 'status')[0] for _ in range(3)):.2f} s"
    if given.export:
        seconds, cpu, peak_mb = timed(fleet, "export", "--out", "data")
        gb = sum(path.stat().st_size for path in (fleet.folder / "data").rglob("*.parquet")) / 1e9
        yield "`export`", f"{seconds:.0f} s and {cpu:.0f} CPU-s, in at most {peak_mb} MB a process, to {gb:.2f} GB"
    if given.jobs:
        status, scrape = with_many_jobs(fleet, given.jobs)
        yield f"`status` and a scrape, with {given.jobs:,} open jobs", f"{status:.2f} and {scrape:.2f} CPU-s"


def main():
    given = options(__doc__, rows=50_000, workers=16, jobs=10_000, export=1, cache=None)
    real, core_rate = cached_real_results(given.cache)
    with temporary_folder() as folder, running_fleet(folder) as fleet:
        figures = [*storing_figures(fleet, given, real, core_rate), *command_figures(fleet, given)]
    print_table(("figure", "measured"), figures)


if __name__ == "__main__":
    main()
