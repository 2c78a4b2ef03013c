import fcntl
import shutil

import pytest
from hypothesis import settings

from deploy.local.servers import Postgres
from tests.support.commands import SHORT, warpmill
from tests.support.fleet import private, running_fleet
from warpmill.compiler.process import CompilerProcess
from warpmill.models.schema import open_database
from warpmill.settings import Settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def compiler():
    with CompilerProcess(Settings()) as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    with private(Postgres) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    return (
        str(tmp_path / "test.db") if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
    )


@pytest.fixture
def database(database_url):
    opened = open_database(database_url)
    yield opened
    opened.close()


@pytest.fixture
def fleet(tmp_path, postgres):
    with running_fleet(tmp_path, postgres) as running:
        yield running


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, worker_id):
    """The folder in which 100 short kernels were made and exported to `data`, once for all processes. Read only."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "first-run"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "stdout").exists():
            done = warpmill("run", "--count", 100, *SHORT, "--out", "data", "--no-device", cwd=folder)
            (folder / "stdout").write_text(done.stdout)
    return folder


@pytest.fixture
def stocked(first_run, tmp_path):
    """A folder with its own copy of that run's database."""
    for path in first_run.glob("warpmill.db*"):
        shutil.copy(path, tmp_path)
    return tmp_path


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("no Chromium was found; on Debian: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page()
