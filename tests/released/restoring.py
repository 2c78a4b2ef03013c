"""Putting what a release stored back into a database. store.py made the files."""

import gzip
import json
import re
import subprocess
from pathlib import Path

from deploy.local.programs import program
from tests.support.commands import environment, read_rows, warpmill
from tests.support.ledgers import assert_schema_is_declared
from tests.support.warps import needs_stored_warp
from warpmill.models.database import Database

# The columns of an export that no release had. They are null in its rows until a `recheck`.
UNFILLED = dict.fromkeys(
    ("standalone_prelude", "standalone_forward", "standalone_backward", "line_map", "domain", "ptx", "registers")
)
# A recheck, and a job that waits, need the Warp that these releases pinned.
with_their_warp = needs_stored_warp("1.20.1", "these rows and jobs are")


def _counts(job):
    return {key: job[key] for key in ("id", "state", "total", "done", "failed", "passed", "unchecked", "mismatched")}


class Release:
    def __init__(self, commit):
        self.folder = Path(__file__).with_name(commit)
        self.rows = read_rows(self.folder / "everything")

    def restore(self, url):
        if "://" not in url:
            Path(url).write_bytes(gzip.decompress((self.folder / "sqlite.db.gz").read_bytes()))
            return
        # Older releases of psql do not know the command that guards a dump.
        dump = gzip.decompress((self.folder / "postgres.sql.gz").read_bytes())
        dump = re.sub(rb"(?m)^\\(un)?restrict .*", b"", dump)
        psql = [program("psql"), "-q", "-v", "ON_ERROR_STOP=1", url]
        subprocess.run(psql, input=dump, check=True, capture_output=True)

    def command_on(self, url, folder):
        """Restore the database, and return a way to run commands on it."""
        self.restore(url)
        env = environment(WARPMILL_DATABASE_URL=url, WARPMILL_KERNEL_TIMEOUT=10)
        return lambda *args, status=0: warpmill(*args, cwd=folder, env=env, status=status)

    def assert_upgrade_keeps_jobs_and_failures(self, command, url):
        """Return the warnings of `status`."""
        said = json.loads((self.folder / "said.json").read_text())
        if "://" in url:
            assert "warpmill db upgrade" in command("status", status=1).stderr
            assert "is now at" in command("db", "upgrade").stdout
        status = json.loads(command("status", "--json").stdout)
        assert list(map(_counts, status["jobs"])) == list(map(_counts, said["status"]["jobs"]))
        assert status["queues"] == said["status"]["queues"]
        # The last group is new: these rows have no standalone code until a `recheck`.
        earlier, _ = re.split(r"\d+ x no standalone code: it has not", command("failures", "--not-run").stdout)
        assert earlier == said["failures"]
        assert_schema_is_declared(Database(url))
        return status["warnings"]
