"""What commands and workers do about a card that fails. The cards are stand-ins."""

import sys
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from tests.support.cards import BUSY, OUT_OF_MEMORY, StandIn
from tests.support.commands import environment, wait_until, warpmill
from tests.support.ledgers import job_spec
from warpmill.cli import doctor
from warpmill.cli.main import app
from warpmill.compiler.cards import CardError
from warpmill.errors import WarpmillError
from warpmill.models import jobs
from warpmill.models.schema import open_database
from warpmill.models.status import fleet_status, job_status
from warpmill.producer.metrics import LedgerCollector
from warpmill.producer.summary import document
from warpmill.system.settings import Settings
from warpmill.worker import cards as cards_module
from warpmill.worker import local
from warpmill.worker.cards import FAILURES_IN_A_ROW, Cards

ONE_KERNEL = ("--count", 1, "--size", "small", "--target", "cuda")


@pytest.fixture
def stand_in(built_driver, tmp_path):
    return StandIn(built_driver, tmp_path / "lib")


@pytest.fixture
def failing(monkeypatch):
    """The cards that fail their proof, which takes no time here."""
    numbers = set()

    def prove(_, gpu):
        if gpu in numbers:
            raise CardError(f"GPU {gpu} is bad")

    monkeypatch.setattr(cards_module, "prove_card", prove)
    return numbers


def fail_on(cards, gpu, times, error=CardError):
    for _ in range(times):
        with suppress(error), cards.counting_failures(gpu):
            raise error("it failed")


@pytest.mark.fast
def test_a_card_is_set_aside_for_its_own_failures_in_a_row_and_comes_back_on_probation(failing):
    cards = Cards(Settings(), [0, 2])
    fail_on(cards, 0, FAILURES_IN_A_ROW - 1)
    fail_on(cards, 0, FAILURES_IN_A_ROW, WarpmillError)
    with cards.counting_failures(0):
        pass
    fail_on(cards, 0, FAILURES_IN_A_ROW - 1)
    assert [cards.card_for(place) for place in range(3)] == [0, 2, 0]
    fail_on(cards, 0, 1)
    assert [cards.card_for(place) for place in range(3)] == [2, 2, 2]
    failing.add(0)
    assert (cards.try_again(), cards.set_aside) == ([], [0])
    failing.clear()
    assert (cards.try_again(), cards.set_aside) == ([0], [])
    fail_on(cards, 0, 1)
    assert cards.set_aside == [0]


@pytest.mark.fast
def test_nothing_starts_if_every_card_fails_its_proof(failing):
    failing.update((0, 1))
    with pytest.raises(CardError, match="GPU 0 is bad\nGPU 1 is bad"):
        Cards(Settings(), [0, 1]).prove_all()


def test_a_run_leaves_each_card_that_fails_on_the_way_and_ends_with_the_last(failing, tmp_path, monkeypatch, caplog):
    def work(database, claim, compilers, lease):
        with (tmp_path / "tried").open("a") as tried:
            tried.write(str(compilers.trusted.gpu))
        raise CardError(f"GPU {compilers.trusted.gpu} is bad")

    monkeypatch.setattr(local, "work", work)
    monkeypatch.setattr(local, "_POLL_SECONDS", 0.01)
    settings = Settings(database_url=str(tmp_path / "test.db"), scratch_dir=tmp_path)
    database = open_database(settings.database_url)
    job = jobs.open_job(database, job_spec(1, 0, targets=("cuda",)), 1)
    with pytest.raises(WarpmillError, match="GPU 1 is bad; the same command will go on"):
        local.run_locally(settings, database, job, 1, [0, 1], False, lambda _: None)
    assert (tmp_path / "tried").read_text() == "0" * FAILURES_IN_A_ROW + "1" * FAILURES_IN_A_ROW
    assert "GPU 0 is bad" in caplog.text
    assert job_status(database, job.id).failed == 0


def test_a_run_on_a_full_card_ends_at_once_and_records_nothing(stand_in, tmp_path):
    stand_in.set(0, allocate=OUT_OF_MEMORY)
    error = warpmill("run", *ONE_KERNEL, cwd=tmp_path, env=environment(**stand_in.variables), status=1).stderr
    assert all(words in error for words in ("GPU 0 (Stand-in 0)", "out of memory", "--no-device"))
    status = job_status(open_database(str(tmp_path / "warpmill.db")), 1)
    assert (status.done, status.failed, status.remaining) == (0, 0, {"cuda": 1})


def test_doctor_tries_each_card(sandbox, stand_in, monkeypatch):
    stand_in.set(0, context=BUSY)
    stand_in.set(1, exclusive=1)
    for name, value in stand_in.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("warpmill.compiler.devices._has_driver", lambda: True)
    # The other checks have a test of their own.
    monkeypatch.setattr(doctor, "chain", lambda _, for_cards: for_cards)
    first, _, second = CliRunner().invoke(app, ["doctor"]).stdout.splitlines()
    assert first.startswith("FAIL  GPU 0: GPU 0 (Stand-in 0) cannot be used")
    assert second == "ok    GPU 1: forward passed, backward passed, on Stand-in 1; the sandbox reaches it"


# A worker whose proofs, which other tests cover, only look for a file that marks the card as bad.
QUICK_WORKER = """
import os
from warpmill.cli.main import main
from warpmill.worker import cards, fleet

def prove(_, gpu, sandboxed=False):
    if os.path.exists(f"bad-{gpu}"):
        raise cards.CardError(f"GPU {gpu} is bad")

cards.prove_card = fleet.prove_card = prove
cards.FAILURES_IN_A_ROW, cards._FIRST_PAUSE, cards._LONGEST_PAUSE = 1, 1, 1
main()
"""


def test_a_worker_sets_failing_cards_aside_says_so_and_takes_one_back(fleet, stand_in, monkeypatch):
    def seen():
        facts = document(fleet_status(fleet.database), one_job=False)
        return [(worker["cards_set_aside"], worker["consuming"]) for worker in facts["workers"]], facts["warnings"]

    def metric():
        families = {family.name: family for family in LedgerCollector(fleet.database).collect()}
        return families["warpmill_cards_set_aside"].samples[0].value

    monkeypatch.setattr("tests.support.fleet.WARPMILL", [sys.executable, "-P", "-c", QUICK_WORKER])
    (fleet.folder / "bad-0").touch()
    stand_in.set(1)
    worker = fleet.worker("gpu", lease=60, device=True, **stand_in.variables)
    wait_until(lambda: seen()[0] == [([0], ["gpu"])])
    assert "GPU 0 is bad" in fleet.log(worker)
    assert ("has set aside GPU 0 for failing; it goes on" in seen()[1][0], metric()) == (True, 1)

    stand_in.set(1, allocate=OUT_OF_MEMORY)
    (fleet.folder / "bad-1").touch()
    job = fleet.submit(*ONE_KERNEL)
    wait_until(lambda: seen()[0] == [([0, 1], [])])
    assert ("has no card left" in seen()[1][0], metric()) == (True, 2)
    assert (fleet.status(job).done, fleet.status(job).failed) == (0, 0)
    assert "GPU 1 (Stand-in 1) cannot be used" in fleet.log(worker)

    # A stand-in cannot compute a generated kernel.
    fleet.command("cancel", job)
    (fleet.folder / "bad-0").unlink()
    wait_until(lambda: seen()[0] == [([1], ["gpu"])])
