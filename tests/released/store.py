"""Stores what a release makes, for later ones to be tested against.

    python -m tests.released.store PATH/TO/THAT/RELEASES/warpmill tests/released/COMMIT

Jobs 1 and 2 are generated and 3 is ingested. Job 4 was killed in mid-run, and job 5 waits for a fleet. Those are all
that 0d58011 could make. Job 6 is captured, 7 is ingested, 8 is derived from 7, and 9 has gradients at kinks. Jobs 10
and 11 derive and recheck, and wait for a fleet.
"""

import gzip
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from sqlalchemy import create_engine

from deploy.local.programs import program
from deploy.local.servers import Postgres, Redis
from tests.support.commands import environment
from tests.support.fleet import private

GENERATED = ("run", "--count", "4", "--seed", "16", "--size", "small", "--no-device")
UNCHECKED = ("run", "--count", "2", "--seed", "30", "--size", "small", "--check", "none")
INGESTED = ("ingest", "released.py", "--license", "MIT", "--no-device")
KILLED = ("run", "--count", "20", "--seed", "100", "--size", "small", "--target", "cpu", "--check", "compile")
SUBMITTED = ("submit", "--count", "3", "--seed", "200", "--size", "small")
CAPTURED = ("capture", "--license", "BSD-3-Clause", "--no-device")
PARENTS = ("ingest", "kernels.py", "--license", "MIT OR Apache-2.0", "--target", "cpu")
DERIVED = ("run", "--derive", "7", "--count", "12", "--target", "cpu")
KINKED = ("run", "--count", "8", "--seed", "7300", "--target", "cpu")
CASES = Path(__file__).parents[1] / "cases"


def fill(executable: str, folder: Path, url: str, broker: str) -> None:
    env = environment(WARPMILL_DATABASE_URL=url, WARPMILL_BROKER_URL=broker, WARPMILL_KERNEL_TIMEOUT=15)

    def run(*args: str) -> str:
        return subprocess.run([executable, *args], cwd=folder, env=env, check=True, stdout=subprocess.PIPE).stdout

    for name in ("released.py", "released_program.py", "answers/kernels.py"):
        shutil.copy(CASES / name, folder)
    run(*GENERATED, "--out", "generated")
    run(*UNCHECKED)
    run(*INGESTED, "--out", "ingested")
    command = [executable, *KILLED, "--jobs", "1"]
    killed = subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, start_new_session=True)
    next(line for line in killed.stderr if b"kernels" in line)
    while not kill_after_one_chunk(killed, url):
        assert killed.poll() is None, "the run ended before it could be killed"
    run(*SUBMITTED)
    run(*CAPTURED, "--out", "captured", "--", str(Path(executable).with_name("python")), "released_program.py")
    run(*PARENTS)
    run(*DERIVED, "--out", "derived")
    run(*KINKED)
    run("submit", "--derive", "7", "--count", "3", "--seed", "50", "--target", "cpu")
    run("recheck", "--job", "2", "--submit")
    run("export", "--out", "everything", "--include-mismatches")
    said = {"status": json.loads(run("status", "--json")), "failures": run("failures", "--not-run").decode()}
    (folder / "said.json").write_text(json.dumps(said, indent=1) + "\n")


def kill_after_one_chunk(process: subprocess.Popen, url: str) -> bool:
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:") if "://" in url else f"sqlite:///{url}")
    with engine.connect() as connection:
        states = connection.exec_driver_sql("SELECT state FROM chunks WHERE job_id = 4 ORDER BY id").scalars().all()
    engine.dispose()
    if states == ["done", "running"]:
        # With its pool, which could otherwise finish the chunk.
        os.killpg(process.pid, signal.SIGKILL)
    return states == ["done", "running"]


def main(executable: str, out: str) -> None:
    kept = Path(out)
    kept.mkdir()
    with tempfile.TemporaryDirectory() as name, private(Postgres) as postgres, private(Redis) as redis:
        file, server = Path(name, "file"), Path(name, "server")
        database, url = file / "warpmill.db", postgres.new_database()
        for folder, address in ((file, str(database)), (server, url)):
            folder.mkdir()
            fill(executable, folder, address, redis.url)
        sqlite3.connect(database).executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        dump = subprocess.check_output([program("pg_dump"), "--no-owner", "--no-privileges", url])
        (kept / "sqlite.db.gz").write_bytes(gzip.compress(database.read_bytes(), mtime=0))
        (kept / "postgres.sql.gz").write_bytes(gzip.compress(dump, mtime=0))
        shutil.copy(file / "said.json", kept)
        for export in ("generated", "ingested", "captured", "derived", "everything"):
            shutil.copytree(file / export, kept / export)


if __name__ == "__main__":
    main(*sys.argv[1:])
