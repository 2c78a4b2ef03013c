import fcntl
import os
import shutil
from contextlib import ExitStack

import psycopg
import pytest
from hypothesis import settings

from deploy.local.servers import Postgres
from tests.support.cards import StandIn, build_driver
from tests.support.commands import SHORT, read_rows, warpmill
from tests.support.fleet import private, running_fleet
from tests.support.headers import shared_headers
from tests.support.kernels import CASES
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.sandbox.entry import require_sandbox
from warpmill.errors import WarpmillError
from warpmill.models.schema import open_database
from warpmill.system.settings import Settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
FAST_ON_SQLITE = (
    "test_deletion",
    "test_failures",
    "test_ledger",
    "test_scheduler",
    "test_standing",
    "test_storing",
    "test_translations",
    "test_twins",
)


def pytest_configure(config):
    """Share precompiled headers in a parallel run, before its processes start. The fast tests would gain nothing."""
    if config.getoption("numprocesses") and config.getoption("markexpr") != "fast":
        stack = ExitStack()
        config.add_cleanup(stack.close)
        stack.enter_context(shared_headers())


@pytest.fixture(scope="session")
def compiler():
    with CompilerProcess(Settings()) as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    with private(Postgres) as server:
        # No test cuts the power. Flushing hundreds of test databases to disk made a shutdown take over a minute.
        with psycopg.connect(server.url(), autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET fsync = off")
            connection.execute("SELECT pg_reload_conf()")
        yield server


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Count the tests of the ledger and the scheduler as fast when they run on SQLite, which needs no server."""
    for item in items:
        on_sqlite = hasattr(item, "callspec") and item.callspec.params.get("database_url") == "sqlite"
        if on_sqlite and item.path.stem in FAST_ON_SQLITE:
            item.add_marker("fast")


def drop_database(server, url):
    """Once their files have reached the disk, removing hundreds of databases takes over a minute."""
    with psycopg.connect(server.url(), autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "test.db")
        return
    server = request.getfixturevalue("postgres")
    url = server.new_database()
    yield url
    drop_database(server, url)


@pytest.fixture
def database(database_url):
    opened = open_database(database_url)
    yield opened
    opened.close()


@pytest.fixture
def fleet(tmp_path, postgres):
    with running_fleet(tmp_path, postgres) as running:
        yield running
    drop_database(postgres, running.url)


def run_once(tmp_path_factory, worker_id, name, *command):
    """The folder in which a command has run, once for all processes. Read only."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / name
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "stdout").exists():
            done = warpmill(*command, "--out", "data", "--no-device", cwd=folder)
            (folder / "stdout").write_text(done.stdout)
    return folder


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, worker_id):
    """100 short kernels, exported to `data`."""
    return run_once(tmp_path_factory, worker_id, "first-run", "run", "--count", 100, *SHORT)


@pytest.fixture(scope="session")
def first_rows(first_run, tmp_path_factory):
    """All the rows of that run, with those that have a mismatch."""
    folder = tmp_path_factory.mktemp("first-rows")
    shutil.copy(first_run / "warpmill.db", folder)
    warpmill("export", "--out", "data", "--include-mismatches", "--jobs", 1, cwd=folder)
    return read_rows(folder / "data")


@pytest.fixture(scope="session")
def asked(tmp_path_factory, worker_id):
    """An export of the kernels that the answers in cases/answers are to."""
    return run_once(tmp_path_factory, worker_id, "asked", "ingest", CASES / "answers" / "kernels.py") / "data"


@pytest.fixture(scope="session")
def sandbox():
    try:
        require_sandbox("This test needs it")
    except WarpmillError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def without_landlock():
    """The variables under which a Python, and all that it starts, finds a kernel that has no Landlock."""
    return {"PYTHONPATH": str(CASES / "without_landlock")}


@pytest.fixture(scope="session")
def built_driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="module")
def installed_driver(built_driver, tmp_path_factory):
    """A stand-in for NVIDIA's driver, which every process finds that a module's tests start."""
    stand_in = StandIn(built_driver, tmp_path_factory.mktemp("cards") / "lib")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in stand_in.variables.items():
            patch.setenv(name, value)
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        # This process is too old to look for libraries in a new place.
        patch.setattr("warpmill.compiler.devices._has_driver", lambda: True)
        yield stand_in


@pytest.fixture
def driver(installed_driver):
    """That stand-in, with one card that is sound again."""
    installed_driver.set(0)
    installed_driver.file_of(1).unlink(missing_ok=True)
    return installed_driver


@pytest.fixture
def stocked(first_run, tmp_path):
    """A folder with its own copy of that run's database."""
    shutil.copy(first_run / "warpmill.db", tmp_path)
    return tmp_path


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("no Chromium was found; on Debian: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page()
