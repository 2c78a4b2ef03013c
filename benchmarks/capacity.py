"""What one Postgres and one Redis can take, by replaying real results from simulated workers; and a million rows.

The simulated workers run the real sweep, message, claim and commit, and skip the compiler. They share this machine
with the servers, so the servers' own CPU time is given too.
"""

import base64
import dataclasses
import hashlib
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import time
import urllib.request

import psycopg

from benchmarks.common import options, print_table, temporary_folder
from benchmarks.scaling import cpu_seconds, servers
from deploy.local.servers import free_port
from tests.support.commands import WARPMILL, wait_until
from tests.support.fleet import running_fleet
from tests.support.kernels import checked, generated
from tests.support.ledgers import copy_job
from warpmill import KernelSpec
from warpmill.checking.checker import check_kernels
from warpmill.cli.options import targets_from
from warpmill.compiler.process import CompilerProcess
from warpmill.models import ledger, lookup
from warpmill.models.database import Database
from warpmill.models.workers import Worker, heartbeat
from warpmill.producer.broker import KEY_PREFIX
from warpmill.producer.dispatch import Dispatcher
from warpmill.records.results import CheckRequest, ChunkResult, Entry, Origin
from warpmill.records.versions import installed_versions
from warpmill.system.settings import Settings


def replayed(claim, real):
    """Real rows under new ids and shapes."""
    result = ChunkResult()
    for position in claim.positions:
        kernel, artifact, check = real[position % len(real)]
        digest = hashlib.sha256(str(position).encode()).hexdigest()
        kernel = dataclasses.replace(kernel, id=digest[:32], structure_hash=digest[32:])
        origin = Origin(kind="generated", license=None, spec=KernelSpec("loop", position, "medium"))
        result.kernel_ids.append(kernel.id)
        result.entries.append(Entry(kernel=kernel, origin=origin))
        result.artifacts.append(dataclasses.replace(artifact, kernel_id=kernel.id))
        # Equal test cases would be stored once.
        test_case = check.test_case and f'{check.test_case[:-1]},"position":{position}}}'
        result.checks.append(dataclasses.replace(check, kernel_id=kernel.id, test_case=test_case))
    return result


def real_results(kernels, target):
    """And the rows a second that one core makes."""
    with CompilerProcess(Settings()) as compiler:
        checked(compiler, generated(1, first=10**6), target.name)
        start = time.monotonic()
        results = check_kernels(kernels, CheckRequest(target=target), compiler)
        rate = len(kernels) / (time.monotonic() - start)
    return list(zip(kernels, results.artifacts, results.checks, strict=True)), rate


def simulate(fleet, target, real, name):
    database, dispatcher, redis = Database(fleet.url), Dispatcher(fleet.redis.url), fleet.redis.client()
    own = Worker(
        name=name, target=target.name, slots=4, device=None, versions=installed_versions(), queues=(target.queue,)
    )
    while True:
        heartbeat(database, own)
        dispatcher.sweep(database)
        while popped := redis.brpop(f"{KEY_PREFIX}{target.queue}", timeout=0.2):
            chunk = json.loads(base64.b64decode(json.loads(popped[1])["body"]))[1]["chunk"]
            if claim := ledger.claim(database, chunk, target, installed_versions(), name, 600):
                result = replayed(claim, real)
                lookup.known(database, result.kernel_ids, CheckRequest(target=target))
                ledger.finish(database, claim, result)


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


def main():
    given = options(__doc__, rows=1_000_000, workers=16, jobs=10_000, target="cpu")
    kernels = generated(200)
    real = {target: real_results(kernels, target) for target in targets_from(given.target)}
    core_rate = statistics.harmonic_mean([rate for _, rate in real.values()])
    with temporary_folder() as folder, running_fleet(folder) as fleet:
        submit_seconds, *_ = timed(fleet, "submit", "--count", 10**8, "--target", given.target)
        context = multiprocessing.get_context("fork")
        workers = [
            context.Process(target=simulate, args=(fleet, target, real[target][0], f"w{n}"), daemon=True)
            for n, target in zip(range(given.workers), itertools.cycle(real))
        ]
        start, before = time.monotonic(), (cpu_seconds(servers(fleet)[:1]), cpu_seconds(servers(fleet)[1:]))
        for worker in workers:
            worker.start()
        while (rows := fleet.status(1).done) < given.rows:
            time.sleep(1.0)
        rate = rows / (time.monotonic() - start)
        redis_rate = rows / (cpu_seconds(servers(fleet)[:1]) - before[0])
        postgres_rate = rows / (cpu_seconds(servers(fleet)[1:]) - before[1])
        for worker in workers:
            worker.kill()
        with psycopg.connect(fleet.url) as connection:
            size = connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]
        redis_mb = fleet.redis.client().info("memory")["used_memory_peak"] / 2**20
        status_seconds = min(timed(fleet, "status")[0] for _ in range(3))
        export_seconds, _, export_mb = timed(fleet, "export", "--out", "data")
        exported = sum(path.stat().st_size for path in (folder / "data").rglob("*.parquet"))
        busy_status, scrape = with_many_jobs(fleet, given.jobs)
    figures = [
        ("`submit` of 100 million kernels", f"{submit_seconds:.1f} s"),
        ("rows stored", f"{rows:,}, from {given.workers} workers"),
        ("one worker core makes", f"{core_rate:.1f} rows/s"),
        ("stored, with all on this machine", f"{rate:,.0f} rows/s, enough for {rate / core_rate:,.0f} worker cores"),
        ("for each core of Postgres", f"{postgres_rate:,.0f} rows/s, enough for {postgres_rate / core_rate:,.0f}"),
        ("for each core of Redis", f"{redis_rate:,.0f} rows/s, enough for {redis_rate / core_rate:,.0f}"),
        ("Redis's peak memory", f"{redis_mb:.1f} MB"),
        ("Postgres's disk for a million rows", f"{size / rows / 1000:.1f} GB"),
        ("`status`", f"{status_seconds:.2f} s"),
        (f"`status` and a scrape, with {given.jobs:,} open jobs", f"{busy_status:.2f} and {scrape:.2f} CPU-s"),
        ("`export`", f"{export_seconds:.0f} s, in at most {export_mb} MB a process, to {exported / 1e9:.1f} GB"),
    ]
    print_table(("figure", "measured"), figures)


if __name__ == "__main__":
    main()
