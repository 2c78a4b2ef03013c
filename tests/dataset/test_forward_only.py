import json

import pytest
import yaml

from tests.support.commands import file_bytes, read_rows, warpmill
from tests.support.ledgers import complete, execute, job_spec
from warpmill import Scorer, prompts
from warpmill.cli.display import summary
from warpmill.dataset.export import export
from warpmill.dataset.forward_only import without_gradient
from warpmill.dataset.options import ExportOptions
from warpmill.errors import WarpmillError
from warpmill.models.rows import RowFilter, reading, wrong_gradients
from warpmill.models.schema import open_database
from warpmill.models.status import job_status
from warpmill.records.targets import TARGETS
from warpmill.scoring.export import Export

PASSED, UNCHECKED = {}, {"forward": "not_run", "backward": "not_run"}
WRONG_GRADIENT, WRONG_RESULT = {"backward": "mismatch"}, {"forward": "mismatch", "backward": "not_run"}
UNWANTED_GRADIENT = {"backward": "not_run", "mismatch": {"role": "gradient"}}
# For each seed: its verdicts on cpu and on cuda, and what each of its two rows is then good for.
ROWS = [
    ((PASSED, PASSED), ("all", "all")),
    ((WRONG_GRADIENT, WRONG_GRADIENT), ("forward", "forward")),
    ((WRONG_GRADIENT, UNCHECKED), ("forward", "forward")),
    ((WRONG_GRADIENT, PASSED), ("forward", "all")),
    ((UNWANTED_GRADIENT, UNCHECKED), ("forward", "forward")),
    ((WRONG_RESULT, UNCHECKED), (None, None)),
    ((WRONG_RESULT, WRONG_GRADIENT), (None, "forward")),
    (({"backward": "not_run"}, UNCHECKED), ("all", "all")),
]
WRONG_BY_HAND = """
@wp.func_grad(cubed)
def adj_cubed(x: float, adj_ret: float):
    wp.adjoint[x] += 2.0 * x * adj_ret
"""
KERNELS = f"""
import warp as wp

@wp.func
def squared(x: float):
    return x * x

@wp.kernel
def with_slope(a: wp.array(dtype=float), slope: wp.array(dtype=float)):
    i = wp.tid()
    slope[i] = wp.grad(squared)(a[i])

@wp.func
def cubed(x: float):
    return x * x * x
{WRONG_BY_HAND}
@wp.kernel
def by_hand(a: wp.array(dtype=float), out: wp.array(dtype=float)):
    i = wp.tid()
    out[i] = cubed(a[i])
"""


def store_rows(database):
    for seed, (verdicts, _) in enumerate(ROWS):
        for target, verdict in zip(("cpu", "cuda"), verdicts, strict=True):
            complete(database, job_spec(1, seed, targets=(target,), size="small"), **verdict)
    return database


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return store_rows(open_database(str(tmp_path_factory.mktemp("mixed") / "a.db")))


@pytest.fixture
def sqlite(tmp_path):
    return open_database(str(tmp_path / "a.db"))


def good_for(*uses):
    return {
        (seed, target)
        for seed, (_, own) in enumerate(ROWS)
        for target, use in zip(("cpu", "cuda"), own, strict=True)
        if use in uses
    }


def seeds(database, rows, task=None):
    seed_of = dict(execute(database, "SELECT id, seed FROM kernels"))
    return {(seed_of[row["id"]], row["target"]) for row in rows if row.get("task") == task}


def exported(database, folder, **options):
    export(database, folder, ExportOptions(**options), overwrite=True)
    return read_rows(folder)


def test_both_databases_mark_the_rows_whose_only_fault_is_a_gradient(database):
    with reading(store_rows(database)) as reader:
        heads = list(reader.heads(TARGETS, RowFilter(include_forward_only=True)))
        whole = list(reader.heads(TARGETS, RowFilter()))
    assert seeds(database, [head for head in heads if head["forward_only"]]) == good_for("forward")
    assert seeds(database, [head for head in heads if not head["forward_only"]]) == good_for("all")
    assert seeds(database, whole) == good_for("all")


@pytest.mark.parametrize("tasks", [("forward",), ("backward",), ("python",), prompts.IR_TASKS])
def test_a_wrong_gradient_keeps_a_row_only_from_the_backward_task(mixed, tmp_path, tasks):
    rows = exported(mixed, tmp_path, tasks=tasks)
    for task in tasks:
        assert seeds(mixed, rows, task) == (good_for("all") if task == "backward" else good_for("all", "forward"))
    assert not (tmp_path / "forward-only").exists()
    count = len(good_for("forward")) * len(set(tasks) - {"backward"})
    assert (f"do not show it\n({count} rows here)" in (tmp_path / "README.md").read_text()) == bool(count)


@pytest.mark.parametrize("format_", ["parquet", "jsonl"])
def test_a_plain_export_has_them_for_the_scorer_and_in_no_split(mixed, tmp_path, format_):
    assert seeds(mixed, exported(mixed, tmp_path / "data", format=format_)) == good_for("all")
    apart = read_rows(tmp_path / "data" / "forward-only")
    assert seeds(mixed, apart) == good_for("forward")
    assert {row["ir_backward"] for row in apart} == {None}
    assert f"({len(apart)} here)" in (tmp_path / "data" / "README.md").read_text()
    keys = {(row["id"], row["target"]) for row in exported(mixed, tmp_path / "tasks", tasks=prompts.IR_TASKS)}
    assert Export(tmp_path / "data").rows(keys).keys() == keys


def test_explicit_filters_keep_their_meaning(mixed, tmp_path):
    checked = exported(mixed, tmp_path, tasks=("forward",), rows=RowFilter(min_check="run"))
    assert seeds(mixed, checked, "forward") == {(0, "cpu"), (0, "cuda"), (3, "cuda")}
    every = exported(mixed, tmp_path, rows=RowFilter(include_mismatches=True))
    assert [row["ir_backward"] for row in every] == ["backward"] * 2 * len(ROWS)
    assert not (tmp_path / "forward-only").exists()


def test_a_budget_counts_only_what_is_trained_on(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr("warpmill.dataset.export.token_counter", lambda _: lambda text: 1)
    whole, both = len(good_for("all")), len(good_for("all", "forward"))
    rows = exported(mixed, tmp_path, tasks=("forward", "backward"), tokenizer="one", token_budget=whole + both)
    assert (seeds(mixed, rows, "backward"), len(rows)) == (good_for("all"), whole + both)
    assert seeds(mixed, exported(mixed, tmp_path, tokenizer="one", token_budget=whole)) == good_for("all")
    assert not (tmp_path / "forward-only").exists()


def test_a_wrong_gradient_takes_no_place_of_its_shape_where_it_is_left_out(sqlite, tmp_path):
    complete(sqlite, job_spec(2, targets=("cpu",)))
    first, second = (one for (one,) in execute(sqlite, "SELECT id FROM kernels ORDER BY id"))
    execute(sqlite, "UPDATE kernels SET structure_hash = 'abcdef01'")
    execute(sqlite, f"UPDATE checks SET backward_check = 'mismatch' WHERE kernel_id = '{first}'")
    rows = exported(sqlite, tmp_path / "tasks", tasks=prompts.IR_TASKS, max_per_structure=1)
    assert [(row["task"], row["id"]) for row in rows] == [("forward", first), ("python", first), ("backward", second)]
    assert [row["id"] for row in exported(sqlite, tmp_path / "data", max_per_structure=1)] == [second]
    assert [row["id"] for row in read_rows(tmp_path / "data" / "forward-only")] == [first]


def test_their_shards_are_guarded_and_replaced_like_the_others(sqlite, tmp_path):
    out = tmp_path / "out"
    complete(sqlite, job_spec(1))
    export(sqlite, out, ExportOptions())
    before = file_bytes(out)
    execute(sqlite, "UPDATE checks SET backward_check = 'mismatch'")
    export(sqlite, out, ExportOptions())
    assert (len(read_rows(out)), len(read_rows(out / "forward-only"))) == (0, 2)
    # Even with no row in any split, the card must name files, or `datasets` would look for them everywhere.
    (config,) = yaml.safe_load((out / "README.md").read_text().split("---\n")[1])["configs"]
    assert config["data_files"] == [{"split": "train", "path": "cpu/train-*.parquet"}]
    shard = next(out.glob("forward-only/cpu/*"))
    written = shard.read_bytes()
    shard.write_text("mine")
    with pytest.raises(WarpmillError, match="was changed"):
        export(sqlite, out, ExportOptions())
    shard.write_bytes(written)
    execute(sqlite, "UPDATE checks SET backward_check = 'passed'")
    export(sqlite, out, ExportOptions())
    assert file_bytes(out) == before
    assert not (out / "forward-only").exists()


def test_a_summary_counts_the_mismatches_that_are_only_in_the_gradient(database):
    complete(database, job_spec(1), **WRONG_RESULT)
    complete(database, job_spec(1, seed=5), **WRONG_GRADIENT)
    status = job_status(database, complete(database, job_spec(1, seed=1), **WRONG_GRADIENT).id)
    assert "\n2 mismatched only in the gradient;" in summary(status, 0, wrong_gradients(database, status))
    assert wrong_gradients(database, job_status(database, 1)) == 0


@pytest.mark.fast
@pytest.mark.parametrize(
    "more",
    [
        "@wp.func_replay(cubed)\ndef again(x: float):\n    return x\n",
        "@wp.func\ndef slope(x: float):\n    return x\n"
        "@wp.func_grad(squared)\ndef adj_squared(x: float, adj_ret: float):\n    wp.adjoint[x] += slope(x)\n",
    ],
)
def test_gradient_code_that_cannot_be_cut_keeps_a_row_out(more):
    row = {"python_source": KERNELS, "ir_prelude": "", "ir_forward": ""}
    assert without_gradient(row)["python_source"] == KERNELS.replace(WRONG_BY_HAND, "")
    assert without_gradient(row | {"ptx": ".entry by_hand_cuda_kernel_backward"})["ptx"] is None
    assert without_gradient(row | {"python_source": KERNELS + more}) is None


def test_real_rows_show_no_gradient_code_and_are_scored(sandbox, tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    warpmill("ingest", "kernels.py", "--target", "cpu", "--jobs", 1, cwd=tmp_path)
    database = open_database(str(tmp_path / "warpmill.db"))
    names = dict(execute(database, "SELECT kernel_name, id FROM kernels"))
    assert names.keys() == {"with_slope", "by_hand"}
    execute(database, f"UPDATE checks SET backward_check = 'mismatch' WHERE kernel_id = '{names['with_slope']}'")
    rows = exported(database, tmp_path / "tasks", tasks=prompts.IR_TASKS, wording=1)
    assert [(row["id"], row["task"]) for row in rows] == [(names["by_hand"], "forward"), (names["by_hand"], "python")]
    exported(database, tmp_path / "data")
    (cut,) = read_rows(tmp_path / "data" / "forward-only")
    assert "adj_" not in json.dumps([*rows, cut])
    # The kernel has moved up, where its hand-written gradient was.
    lines, source = cut["line_map"], cut["python_source"].split("\n")
    named = {source[n - 1].strip() for n in filter(None, lines["forward"])}
    assert named == {"@wp.kernel", "i = wp.tid()", "out[i] = cubed(a[i])"}
    assert lines["backward"] is None
    wrong = rows[0] | {"completion": rows[0]["completion"].replace("wp::mul(", "wp::add(")}
    with Scorer(tmp_path / "data", jobs=1, device=False) as scorer:
        scores = scorer.score([*rows, wrong, rows[0] | {"task": "backward"}])
    assert [score.verdict for score in scores] == ["passed", "passed", "wrong", "not_run"]
    assert (scores[-1].scored, scores[-1].reason) == (False, "Warp's own code is wrong for this kernel")
