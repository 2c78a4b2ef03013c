"""Exporting standalone code, and the tasks on it. The texts are written here, so nothing is compiled."""

import re

import pytest
from sqlalchemy import insert

from tests.support.commands import read_rows, warpmill
from tests.support.ledgers import complete, execute, job_spec
from warpmill import prompts
from warpmill.dataset.export import export
from warpmill.dataset.options import ExportOptions
from warpmill.errors import UsageError, WarpmillError
from warpmill.models.schema import open_database
from warpmill.models.tables import standalone
from warpmill.records.results import StoredCases
from warpmill.scoring.export import Export

PRELUDE = "struct vec3 { float x, y, z; };\n"
INNER = "struct Limits {\n    float low;  // or {0};\n    vec3 high;\n};\n"
OUTER = "struct Model {\n    Limits limits;\n    float* mass;\n    int mass_shape0;\n};\n"
HEAD = 'extern "C" __global__ void pull(Model model,  // one {a world}\n    float* out, int dim0)'
FORWARD = f"{INNER}\nstruct Local {{ int n; }};\n\n{OUTER}\n{HEAD} {{\n    out[0] = secret;\n}}\n"
BACKWARD_HEAD = 'extern "C" __global__ void pull_backward(Model model, Model model_grad, float* out_grad, int dim0)'
BACKWARD = f"__device__ float slope(float x) {{ return x; }}\n\n{BACKWARD_HEAD} {{\n    out_grad[0] = hidden;\n}}\n"
ROW = {
    "id": "abcd",
    "target": "cuda",
    "warp_version": "1.20.1",
    "python_source": "import warp as wp\n",
    "standalone_prelude": PRELUDE,
    "standalone_forward": FORWARD,
    "standalone_backward": BACKWARD,
}
# For each seed: the verdict on Warp's gradient, and the standalone texts that passed.
STORED = [
    ("passed", (FORWARD, BACKWARD)),
    ("passed", (FORWARD, None)),
    ("passed", (None, None)),
    ("passed", None),
    ("mismatch", (FORWARD, BACKWARD)),
    ("mismatch", (FORWARD, None)),
]


def last_block(prompt):
    return prompt.split("```")[-2].partition("\n")[2]


@pytest.mark.fast
@pytest.mark.parametrize("wording", prompts.WORDINGS)
def test_every_wording_gives_the_prelude_and_the_signature_but_not_the_answer(wording):
    forward, gradient = (prompts.prompt(ROW, task, wording) for task in prompts.STANDALONE_TASKS)
    assert last_block(forward) == f"{INNER}\n{OUTER}\n{HEAD}\n"
    assert last_block(gradient) == f"{BACKWARD_HEAD}\n"
    assert all(PRELUDE in prompt and prompt.endswith(")\n```\n") for prompt in (forward, gradient))
    assert (ROW["python_source"] in forward, "secret" in forward, "zero" in forward) == (True, False, False)
    assert (FORWARD in gradient, "hidden" in gradient, "set that to zero" in gradient) == (True, False, True)
    assert not re.search(r"(?i)warp|python|wp\.", gradient)


@pytest.mark.fast
def test_a_prompt_says_how_its_target_is_launched():
    tiled = ROW | {"standalone_forward": FORWARD.replace("void pull", "void __launch_bounds__(64) pull")}
    on_cpu = ROW | {"target": "cpu", "standalone_forward": FORWARD.replace("__global__ ", "")}
    assert "spare ones" in prompts.prompt(ROW, "standalone")
    assert "one block of 64 threads" in prompts.prompt(tiled, "standalone")
    assert "loops over the launch" in prompts.prompt(on_cpu, "standalone")
    assert "compiled after" not in prompts.prompt(ROW | {"standalone_prelude": ""}, "standalone")
    for task in prompts.STANDALONE_TASKS:
        assert len({prompts.prompt(ROW, task, wording) for wording in prompts.WORDINGS}) == len(prompts.WORDINGS)
        with pytest.raises(UsageError, match="has no standalone_"):
            prompts.prompt({"id": "abcd", "target": "cpu"}, task)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("standalone")


@pytest.fixture(scope="module")
def stored(folder):
    database = open_database(str(folder / "warpmill.db"))
    for seed, (verdict, _) in enumerate(STORED):
        complete(database, job_spec(1, seed, targets=("cuda",), size="small"), backward=verdict)
    keys = execute(database, "SELECT seed, id, warp_version FROM kernels JOIN artifacts ON id = kernel_id")
    rows = [
        {"kernel_id": kernel_id, "target": "cuda", "warp_version": warp, "checker_version": 3, "failed": False}
        | {"translator_version": 1, "test_case_id": StoredCases("{}", "").id, "on_gpu": False}
        | {"prelude": texts[0] and PRELUDE, "forward": texts[0], "backward": texts[1]}
        for seed, kernel_id, warp in keys
        if (texts := STORED[seed][1])
    ]
    with database.transaction() as connection:
        connection.execute(insert(standalone), rows)
    return database


def by_seed(database, rows, *columns):
    seed_of = dict(execute(database, "SELECT id, seed FROM kernels"))
    return sorted((seed_of[row["id"]], *(row[name] for name in columns)) for row in rows)


def test_a_plain_export_has_the_texts_even_where_warps_gradient_is_wrong(stored, tmp_path):
    export(stored, tmp_path, ExportOptions())
    columns = ("standalone_forward", "standalone_backward")
    texts = [(seed, *(own or (None, None))) for seed, (_, own) in enumerate(STORED)]
    assert by_seed(stored, read_rows(tmp_path), *columns) == texts[:4]
    assert by_seed(stored, read_rows(tmp_path / "forward-only"), *columns) == texts[4:]
    card = (tmp_path / "README.md").read_text()
    assert "| standalone code | 2 |\n| `gradient` | standalone code | its gradient | 1 |" in card


@pytest.mark.parametrize("format_", ["parquet", "jsonl"])
def test_the_datasets_library_loads_rows_that_lack_the_new_columns_values(stored, tmp_path, format_, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    export(stored, tmp_path / "out", ExportOptions(format=format_))
    loaded = datasets.load_dataset(str(tmp_path / "out"), "cuda", cache_dir=str(tmp_path / "cache"))
    rows = [row for split in sorted(loaded) for row in loaded[split].to_list()]
    assert (rows, {row["line_map"] for row in rows}) == (read_rows(tmp_path / "out"), {None})


def test_a_task_takes_the_rows_that_have_its_text_and_counts_the_others(stored, folder, tmp_path):
    said = warpmill("export", "--out", tmp_path / "tasks", "--task", "gradient,standalone", "--jobs", 1, cwd=folder)
    rows = read_rows(tmp_path / "tasks")
    assert by_seed(stored, rows, "task", "completion") == sorted(
        [(seed, "standalone", FORWARD) for seed in (0, 1, 4, 5)] + [(seed, "gradient", BACKWARD) for seed in (0, 4)]
    )
    assert "left 4 rows out of --task gradient" in said.stdout
    assert "left 2 rows out of --task standalone" in said.stdout
    assert "The task `gradient` leaves out 4 rows" in (tmp_path / "tasks" / "README.md").read_text()
    export(stored, tmp_path / "data", ExportOptions())
    plain = Export(tmp_path / "data").rows([(row["id"], "cuda") for row in rows])
    assert all(row["prompt"] == prompts.prompt(plain[row["id"], "cuda"], row["task"]) for row in rows)


def test_limits_count_only_the_rows_that_have_the_text(stored, tmp_path, monkeypatch):
    monkeypatch.setattr("warpmill.dataset.export.token_counter", lambda _: lambda text: 1 + ("hidden" in text))
    options = {"tasks": ("standalone", "gradient"), "tokenizer": "words"}
    counts = export(stored, tmp_path / "short", ExportOptions(**options, max_tokens=1))
    assert {part.task for part in counts.parts} == {"standalone"}
    counts = export(stored, tmp_path / "all", ExportOptions(**options, token_budget=8))
    assert (counts.tokens.total(), counts.lacking) == (8, {"standalone": 2, "gradient": 4})


def test_rows_from_before_standalone_code_are_sent_to_recheck(tmp_path):
    database = open_database(str(tmp_path / "a.db"))
    complete(database, job_spec(1))
    with pytest.raises(WarpmillError, match="2 rows lack the standalone code: `warpmill recheck`"):
        export(database, tmp_path / "out", ExportOptions(tasks=("standalone",)))
