import json

import pytest

from tests.support.commands import read_rows
from tests.support.kernels import kernel_source
from tests.support.ledgers import execute
from warpmill.cli.options import check_derivable
from warpmill.derive import lineage
from warpmill.errors import UsageError
from warpmill.models.jobs import JobSpec, open_job
from warpmill.models.schema import open_database
from warpmill.models.sources import Derived, Generated, Ingested
from warpmill.records.fingerprint import describe
from warpmill.records.results import Entry, Origin
from warpmill.records.spec import GENERATOR_VERSION
from warpmill.records.states import OriginKind
from warpmill.scoring.export import Export

LIBRARY = """import warp as wp


@wp.kernel
def relax(x: wp.array[float], rate: float, y: wp.array[float], energy: wp.array[float]):
    i = wp.tid()
    # The pull towards zero.
    pull = wp.sin(x[i]) * rate
    y[i] = x[i] - pull
    energy[i] = 0.5 * pull * pull


@wp.kernel
def advect(v: wp.array[wp.vec3], dt: float, p: wp.array[wp.vec3]):
    i = wp.tid()
    speed = wp.length(v[i])
    drag = 1.0 / (1.0 + speed * dt * dt)
    p[i] = v[i] * drag * dt
"""
CPU = ("--target", "cpu")


def test_a_fleet_checks_an_ingest_and_derives_the_kernels_that_one_machine_does(fleet):
    folder = fleet.folder
    (folder / "library.py").write_text(LIBRARY)
    fleet.worker(lease=30)
    assert fleet.command("ingest", "library.py", *CPU, "--license", "MIT", "--submit").stdout == "1\n"
    assert fleet.finish(1).outcomes["passed"] == 2
    fleet.command("submit", "--derive", 1, "--count", 6, *CPU, "--wait")
    rows = fleet.rows()
    real = {row["id"]: row for row in rows if row["split"] == "real"}
    derived = sorted((row for row in rows if row["split"] == "derived"), key=lambda row: row["seed"])
    assert len(real) == 2 and len(derived) == len(rows) - 2 == 6
    for row in derived:
        parent = real[row["parent_id"]]
        assert parent["kernel_name"] == ("relax", "advect")[row["seed"] % 2]
        assert row["origin"].startswith(parent["origin"]) and row["license"] == "MIT"
        assert row["forward_check"] == "passed" and row["generator_version"] == GENERATOR_VERSION

    fleet.command("run", "--derive", 1, "--seed", 2, "--count", 4, *CPU, "--jobs", 1, "--out", "local")
    assert {row["id"] for row in read_rows(folder / "local")} == {row["id"] for row in derived[2:]}
    assert "`derived` holds edits" in (folder / "local" / "README.md").read_text()

    fleet.command("ingest", "library.py", *CPU, "--license", "bsd-3-clause or mit", "--submit")
    assert {row["license"] for row in fleet.rows()} == {"BSD-3-Clause OR MIT"}

    question = real[derived[0]["parent_id"]]
    answer = {"id": question["id"], "target": "cpu", "task": "python", "completion": "no code"}
    (folder / "answers.jsonl").write_text(json.dumps(answer))
    scored = fleet.command("eval", "answers.jsonl", "--dataset", "exported", "--json", "--no-sandbox", "--jobs", 1)
    assert "1 of 1 questions have relatives" in scored.stderr
    related = [row for row in derived if question["origin"] in row["origin"].split("; ")]
    assert json.loads(scored.stdout)["results"][0]["relatives"] == len(related) > 0


@pytest.fixture
def ledger(tmp_path):
    opened = open_database(str(tmp_path / "test.db"))
    yield opened
    opened.close()


def take_in(database, *bodies, license_=None):
    kernels = [describe(kernel_source("x: wp.array[float], y: wp.array[float]", body)) for body in bodies]
    entries = [Entry(kernel=kernel, origin=Origin(kind=OriginKind.INGESTED, license=license_)) for kernel in kernels]
    return open_job(database, JobSpec(source=Ingested(count=len(entries), entries=entries)), 1).id, kernels


def test_a_job_without_real_kernels_to_edit_is_refused_at_once(ledger):
    generated, (empty, _) = open_job(ledger, JobSpec(source=Generated(count=1)), 1).id, take_in(ledger, "pass")
    for job, reason in ((generated, "neither an ingest nor a capture"), (empty, "no edit applies")):
        with pytest.raises(UsageError, match=reason):
            check_derivable(Derived(count=1, parent_job=job), str(ledger.file))


def test_a_parent_on_which_an_edit_fails_is_logged_and_passes_its_turn(ledger, monkeypatch, caplog):
    job, (first, second) = take_in(ledger, "y[i] = wp.sin(x[i])", "y[i] = wp.cos(x[i]) + x[i]")
    derive = lineage.derive
    monkeypatch.setattr(lineage, "derive", lambda source, *rest: 1 / (source != first.source) and derive(source, *rest))
    (entry,) = lineage.derived_entries(ledger, job, range(1))
    assert entry.origin.parent_id == second.id and first.id in caplog.text and "ZeroDivisionError" in caplog.text


def test_relatives_are_found_by_parent_by_donor_and_by_shape(tmp_path):
    def row(name, origin, parent=None, shape=None):
        code = dict.fromkeys(("python_source", "ir_prelude", "ir_forward", "ir_backward", "test_case", "warp_version"))
        return code | {
            "id": name,
            "target": "cpu",
            "parent_id": parent,
            "structure_hash": shape or f"{name}'s",
            "origin": origin,
        }

    derived = [row("child", "a.py:1", "a"), row("mixed", "a.py:1; b.py:1", "a", "common")]
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu" / "derived-0.jsonl").write_text("\n".join(map(json.dumps, derived)))
    real = [row(name, f"{name}.py:1") for name in "abc"]
    asked = [*real, derived[0], row("twin", "generated", shape="common"), row("other", "generated")]
    found = Export(tmp_path).count_relatives(asked)
    assert found == {"a": 2, "b": 1, "c": 0, "child": 1, "twin": 1, "other": 0}


def test_an_unfinished_ingest_takes_a_corrected_licence_and_keeps_a_known_one(ledger):
    for license_ in ("MIT", "Zlib", None):
        job, _ = take_in(ledger, "y[i] = x[i]", license_=license_)
    assert (job, execute(ledger, "SELECT license FROM kernels")) == (1, [("Zlib",)])
