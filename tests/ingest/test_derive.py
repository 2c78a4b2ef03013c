import json

import pytest

from tests.support.commands import read_rows, warpmill
from warpmill.models.lineage import joint_license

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
    for seed, count in ((3, 5), (0, 3)):
        fleet.command("submit", "--derive", 1, "--seed", seed, "--count", count, *CPU, "--wait")
    rows = fleet.rows()
    real = {row["id"]: row for row in rows if row["split"] == "real"}
    derived = sorted((row for row in rows if row["split"] == "derived"), key=lambda row: row["seed"])
    assert len(real) == 2 and len(derived) == len(rows) - 2 >= 6
    for row in derived:
        parent = real[row["parent_id"]]
        assert parent["kernel_name"] == ("relax", "advect")[row["seed"] % 2]
        assert row["origin"].startswith(parent["origin"]) and row["license"] == "MIT"
        assert row["forward_check"] == "passed"

    warpmill("ingest", "library.py", *CPU, "--check", "none", cwd=folder)
    warpmill("run", "--derive", 1, "--count", 8, *CPU, "--check", "none", "--out", "local", cwd=folder)
    assert {row["id"] for row in read_rows(folder / "local")} == {row["id"] for row in derived}
    refused = warpmill("run", "--derive", 2, "--count", 1, cwd=folder, status=2)
    assert "job 2 is neither an ingest nor a capture" in refused.stderr

    question = real[derived[0]["parent_id"]]
    answer = {"id": question["id"], "target": "cpu", "task": "python", "completion": "no code"}
    (folder / "answers.jsonl").write_text(json.dumps(answer))
    scored = fleet.command("eval", "answers.jsonl", "--dataset", "exported", "--json", "--no-sandbox", "--jobs", 1)
    assert "1 of 1 questions have relatives" in scored.stderr
    related = [row for row in derived if question["origin"] in row["origin"].split("; ")]
    assert json.loads(scored.stdout)["results"][0]["relatives"] == len(related) > 0


@pytest.mark.parametrize(
    ("licenses", "whole"),
    [
        (["MIT", "MIT"], "MIT"),
        (["MIT OR BSD-3-Clause", "Zlib"], "(MIT OR BSD-3-Clause) AND Zlib"),
        (["MIT", None], None),
    ],
)
def test_a_derived_kernel_is_under_the_licences_of_all_its_ancestors(licenses, whole):
    assert joint_license(licenses) == whole
