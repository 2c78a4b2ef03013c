"""The task `backward` holds no completion that breaks its own prompt's rules."""

from tests.support.commands import read_rows
from tests.support.kernels import checked, kernel_source, verdict
from tests.support.ledgers import complete, job_spec
from warpmill.dataset.export import export
from warpmill.dataset.options import ExportOptions
from warpmill.models.schema import open_database

HELPER = "@wp.func\ndef put(y: wp.array[float], i: int, a: float):\n    {}\n"


def test_a_backward_pass_that_changes_an_array_is_noted_and_left_out(compiler, tmp_path, monkeypatch):
    helpers = (HELPER.format(body) for body in ("wp.atomic_add(y, i, a * a)", "y[i] = a * a"))
    sources = [kernel_source("x: wp.array[float], y: wp.array[float]", "put(y, i, x[i])", before=h) for h in helpers]
    adds, stores = checked(compiler, sources)
    assert verdict(adds) == verdict(stores) == ("passed", "passed")
    assert (adds.detail, stores.detail) == ("Warp's backward pass also changes the array `y`", None)

    database = open_database(str(tmp_path / "a.db"))
    for seed, check in enumerate((adds, stores)):
        complete(database, job_spec(1, seed, targets=("cpu",), size="small"), detail=check.detail)
    # These rows have no IR to take a signature from.
    monkeypatch.setattr("warpmill.prompts.prompt", lambda row, *_: str(row["seed"]))
    counts = export(database, tmp_path / "tasks", ExportOptions(tasks=("forward", "backward")))
    rows = sorted((row["task"], row["prompt"]) for row in read_rows(tmp_path / "tasks"))
    assert (rows, counts.changing_arrays) == ([("backward", "1"), ("forward", "0"), ("forward", "1")], 1)
    assert "`backward` leaves out 1 row whose" in (tmp_path / "tasks" / "README.md").read_text()
    assert export(database, tmp_path / "rows", ExportOptions()).rows.total() == 2
