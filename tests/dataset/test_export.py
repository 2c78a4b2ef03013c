import json
from collections import Counter, defaultdict
from dataclasses import replace

import pytest
import yaml
from tokenizers import Tokenizer

from tests.support.commands import environment, file_bytes, read_rows, warpmill
from tests.support.ledgers import complete, execute, job_spec
from warpmill import prompts
from warpmill.cli.main import app
from warpmill.dataset.export import export
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.splits import split_of_shape
from warpmill.errors import WarpmillError
from warpmill.models.rows import RowFilter, reading
from warpmill.models.schema import open_database
from warpmill.records.versions import installed_versions
from warpmill.scoring.replies.code import same_code


@pytest.fixture
def exported(stocked, monkeypatch):
    """Run `warpmill export` and return its rows or, with a `status`, its error.

    One that should succeed runs in this process, since starting Python takes longer than the export.
    """
    monkeypatch.chdir(stocked)

    def run(*flags, out="out", status=0):
        command = ("export", "--out", out, "--db", "warpmill.db", "--jobs", 1, *flags)
        if status:
            return warpmill(*command, cwd=stocked, status=status).stderr
        app(list(map(str, command)), standalone_mode=False)
        return read_rows(stocked / out)

    return run


@pytest.fixture
def everything(first_run):
    return read_rows(first_run / "data")


def has_backward_task(row):
    return row["ir_backward"] is not None and "also changes the array" not in (row["check_detail"] or "")


@pytest.mark.parametrize(
    "flags", [(), ("--format", "jsonl"), ("--task", "backward,python", "--chat"), ("--shard-mb", 1)]
)
def test_the_datasets_library_loads_it(exported, stocked, flags, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    rows = [row for row in exported(*flags) if row["target"] == "cuda"]
    loaded = datasets.load_dataset(str(stocked / "out"), "cuda", cache_dir=str(stocked / "cache"))
    assert set(loaded) == {"train", "validation", "test"}
    assert [row for split in sorted(loaded) for row in loaded[split].to_list()] == rows


@pytest.mark.parametrize("format_", ["parquet", "jsonl"])
def test_a_changed_export_is_not_loaded_from_the_cache(tmp_path, format_, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    def loaded():
        export(database, tmp_path / "out", ExportOptions(format=format_))
        train = datasets.load_dataset(str(tmp_path / "out"), "cpu", split="train", cache_dir=str(tmp_path / "cache"))
        return list(train["ir_forward"])

    database = open_database(str(tmp_path / "a.db"))
    complete(database, job_spec(5))
    before = loaded()
    complete(database, job_spec(5, seed=5))
    assert len(loaded()) > len(before)
    # The same count of rows, and the same card but for its digest.
    execute(database, "UPDATE artifacts SET ir_forward = 'changed'")
    assert set(loaded()) == {"changed"}


def test_each_kernel_is_exported_under_its_newest_warp(database, tmp_path, monkeypatch):
    def versions(**wanted):
        export(database, tmp_path / "out", ExportOptions(rows=RowFilter(**wanted)), overwrite=True)
        return sorted((row["seed"], row["warp_version"]) for row in read_rows(tmp_path / "out"))

    def under(warp, count, seed=0, **verdict):
        for module in ("jobs", "store"):
            installed = replace(installed_versions(), warp=warp)
            monkeypatch.setattr(f"warpmill.models.{module}.installed_versions", lambda own=installed: own)
        return complete(database, job_spec(count, seed, targets=("cpu",)), **verdict).id

    wrong = {"backward": "mismatch", "detail": "wrong"}
    under("1.10.0", 2)
    under("1.10.0", 1, seed=2, **wrong)
    old = under("1.9.0", 1, **wrong)
    under("1.9.0", 3, seed=1)
    assert versions() == [(0, "1.10.0"), (1, "1.10.0"), (3, "1.9.0")]
    assert versions(warp_version="1.9.0") == [(1, "1.9.0"), (2, "1.9.0"), (3, "1.9.0")]
    with pytest.raises(WarpmillError, match=r"the stored versions are: 1\.9\.0, 1\.10\.0"):
        versions(warp_version="2")
    # A fault that a newer Warp has mended is listed only for the job that met it.
    with reading(database) as reader:
        assert [len(list(reader.problems(job))) for job in (None, 1, old)] == [1, 0, 1]


def test_the_same_rows_give_the_same_bytes_and_the_card_says_how(exported, stocked, first_run):
    exported("--job", 1)
    assert file_bytes(stocked / "out") == file_bytes(first_run / "data")
    assert (
        "warpmill run --count 100 --size small:2,medium\nwarpmill export --out DIR\n"
        in (stocked / "out" / "README.md").read_text()
    )


def test_shards_keep_to_their_size(exported, stocked, everything):
    assert exported("--format", "jsonl", "--shard-mb", 1) == everything
    shards = sorted((stocked / "out" / "cpu").glob("train-*"))
    assert len(shards) > 1
    assert shards[-1].name == f"train-{len(shards) - 1:05}-of-{len(shards):05}.jsonl"
    assert max(path.stat().st_size for path in shards) <= 2**20


@pytest.mark.parametrize("form", [{}, {"format": "jsonl"}, {"max_per_structure": 1, "tasks": prompts.TASKS}])
def test_pages_miss_nothing_and_any_number_of_processes_writes_the_same_bytes(stocked, form, monkeypatch):
    database, options = open_database(str(stocked / "warpmill.db")), ExportOptions(shard_mb=1, **form)
    execute(database, "UPDATE kernels SET structure_hash = substr(structure_hash, 1, 1) || '0000000'")
    export(database, stocked / "whole", options)
    monkeypatch.setattr("warpmill.models.rows._PAGE", 7)
    monkeypatch.setattr("warpmill.dataset.export._PAGE_ROWS", 9)
    for processes in (1, 3):
        export(database, stocked / str(processes), options, processes=processes)
    assert read_rows(stocked / "1") == read_rows(stocked / "whole")
    assert file_bytes(stocked / "1") == file_bytes(stocked / "3")


def test_filters(exported, everything):
    wanted = [
        r for r in everything if (r["target"], r["size"]) == ("cuda", "medium") and r["kernel_type"] in ("loop", "tile")
    ]
    flags = ("--target", "cuda", "--size", "medium", "--type", "loop,tile")
    assert exported(*flags) == wanted
    assert exported(*flags, "--min-check", "run", out="checked") == [
        row for row in wanted if row["kernel_type"] == "loop"
    ]
    assert "no stored row fits" in exported(*flags, "--min-check", "gpu", out="none", status=1)


def test_min_coverage_keeps_the_rows_known_to_reach_so_much(stocked, exported, everything):
    execute(open_database(str(stocked / "warpmill.db")), "UPDATE checks SET coverage = 0.5 WHERE target = 'cpu'")
    assert exported("--min-coverage", 0.9) == [
        r for r in everything if r["target"] == "cuda" and (r["coverage"] or 0) >= 0.9
    ]
    assert "from 0 to 1" in exported("--min-coverage", 90, out="percent", status=2)
    questions = {(r["id"], r["target"]) for r in exported("--task", "backward", out="questions")}
    reached = (r for r in everything if r["target"] == "cuda" and r["coverage"] in (1, None) and has_backward_task(r))
    assert questions == {(r["id"], r["target"]) for r in reached}


def test_a_shape_keeps_one_split_for_good(everything):
    splits = defaultdict(set)
    for row in everything:
        splits[row["structure_hash"]].add(row["split"])
    assert {len(found) for found in splits.values()} == {1}
    assert [split_of_shape(f"{n:08x}") for n in (0, 1, 2, 19, 20)] == ["test", "validation", "train", "train", "test"]


def test_a_held_out_feature_is_only_in_test(exported, everything):
    before = {row["id"]: row["split"] for row in everything}
    for row in exported("--hold-out", "wp.cross", "--hold-out", "elif"):
        assert row["split"] == ("test" if {"cross", "elif"} & set(row["features"]) else before[row["id"]])
    assert "'crosss'" in exported("--hold-out", "crosss", out="typo", status=2)


def test_a_held_out_domain_is_only_in_test_with_its_shapes(exported, stocked, everything):
    held = {"rigid bodies", "1D fields"}
    train = [row for row in everything if (row["split"], row["target"]) == ("train", "cpu")]
    of_held = next(row for row in train if row["domain"] in held)
    other, unknown, *_ = (row for row in train if row["domain"] not in held)
    database = open_database(str(stocked / "warpmill.db"))
    execute(database, f"UPDATE kernels SET structure_hash = '{of_held['structure_hash']}' WHERE id = '{other['id']}'")
    execute(database, f"UPDATE kernels SET domain = NULL WHERE id = '{unknown['id']}'")
    moved = {row["id"]: "test" for row in everything if row["domain"] in held or row["id"] == other["id"]}
    rows = exported("--hold-out", "Rigid-bodies, 1d fields")
    expected = {row["id"]: row["split"] for row in everything if row["id"] != unknown["id"]} | moved
    assert {row["id"]: row["split"] for row in rows} == expected
    card = (stocked / "out" / "README.md").read_text()
    assert "of the domain 1D fields or rigid bodies is held out" in card
    assert "2 rows whose domain is not known" in card
    assert "--hold-out '1D fields,rigid bodies'" in card
    for typo in ("rigid", "rigid body"):
        assert "random sampling, rigid bodies" in exported("--hold-out", typo, out="typo", status=2)
    assert "of the domain 'tiles'" in exported("--hold-out", "tiles", "--type", "mesh", out="absent", status=2)


def test_the_benchmarks_domains_are_held_out_by_one_word_even_if_some_have_no_row(tmp_path):
    database = open_database(str(tmp_path / "a.db"))
    complete(database, job_spec(2, targets=("cpu",), size="small"))
    for seed, domain in enumerate(("images", "joints")):
        execute(
            database,
            f"UPDATE kernels SET domain = '{domain}', structure_hash = '0000000{seed + 2}' WHERE seed = {seed}",
        )
    export(database, tmp_path / "out", ExportOptions(hold_out=("bench",)))
    assert {row["domain"]: row["split"] for row in read_rows(tmp_path / "out")} == {"images": "test", "joints": "train"}
    card = (tmp_path / "out" / "README.md").read_text()
    assert "finite elements or images or machine learning or sparse matrices is held out" in card
    assert "--hold-out bench" in card


def test_at_most_so_many_of_a_shape(stocked, exported):
    with open_database(str(stocked / "warpmill.db")).transaction() as connection:
        connection.exec_driver_sql("UPDATE kernels SET structure_hash = 'abcdef0' || (seed % 4)")
    rows = exported("--max-per-structure", 3)
    assert (len(rows), len({row["id"] for row in rows})) == (24, 12)


@pytest.fixture
def words(stocked):
    """The flags for a tokenizer that counts words."""
    model = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
    cutting = {"direction": "Right", "max_length": 5, "strategy": "LongestFirst", "stride": 0}
    spec = {
        "version": "1.0",
        "model": model,
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "truncation": cutting,
        "added_tokens": [],
    }
    Tokenizer.from_str(json.dumps(spec)).save(str(stocked / "tokenizer.json"))
    return "--tokenizer", "."


def texts(rows):
    return [(row["id"], row["target"], row["task"], row["prompt"], row["completion"]) for row in rows]


def test_max_tokens_counts_prompt_and_completion(exported, words):
    short = [row for row in exported("--task", "forward") if len((row["prompt"] + row["completion"]).split()) <= 400]
    assert 0 < len(short) < 200
    assert texts(exported("--task", "forward", "--max-tokens", 400, *words, out="short")) == texts(short)
    assert "go together" in exported("--max-tokens", 5, out="x", status=2)


def test_a_budget_is_shared_by_tasks_targets_and_splits(exported, stocked, words):
    def parts(out):
        paths = (stocked / out).glob("*/*.jsonl")
        lines = [(path, json.loads(line)) for path in paths for line in path.read_text().splitlines()]
        return Counter((row["target"], path.name.partition("-")[0], row["task"]) for path, row in lines)

    flags = ("--task", "python,forward", "--task", "backward", "--wording", "mixed", "--format", "jsonl", *words)
    every = exported(*flags, out="every")
    for row in every:
        assert (row["prompt_tokens"], row["completion_tokens"]) == tuple(
            len(row[name].split()) for name in ("prompt", "completion")
        )
    budget = sum(row["prompt_tokens"] + row["completion_tokens"] for row in every) // 3
    rows = exported(*flags, "--token-budget", budget)
    tokens = sum(row["prompt_tokens"] + row["completion_tokens"] for row in rows)
    assert 0.97 * budget < tokens <= budget
    assert all(row in every for row in rows)
    assert {row["wording"] for row in rows} == set(prompts.WORDINGS)
    kept = parts("out")
    assert kept.keys() == parts("every").keys()
    assert all(abs(kept[part] - count * len(rows) / len(every)) < 4 for part, count in parts("every").items())
    card = (stocked / "out" / "README.md").read_text()
    assert f"and have {tokens}." in card
    assert f"--token-budget {budget} --tokenizer . --task forward,backward,python --wording mixed" in card


def test_a_budget_that_is_too_small_says_so(exported, stocked, words):
    flags = ("--target", "cuda", "--size", "small", *words, "--token-budget")
    done = warpmill("export", "--out", "few", "--task", "forward", "--max-tokens", 400, *flags, 400, cwd=stocked)
    assert "cuda/train 1" in done.stdout
    assert "no room for a row of cuda/" in done.stderr
    assert "too small" in exported(*flags, 5, status=2)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--token-budget", 5), "--token-budget and --tokenizer go together"),
        (("--tokenizer", "."), "--tokenizer needs"),
        (("--wording", 1), "--wording needs --task"),
        (("--task", "forward", "--wording", 99), "unknown wording '99'"),
        (("--task", "forward,sideways"), "unknown task 'sideways'"),
    ],
)
def test_options_that_do_not_fit(tmp_path, flags, said):
    assert said in warpmill("export", "--out", "out", *flags, cwd=tmp_path, status=2).stderr


def test_the_card_names_other_licences_and_warns_of_what_moves_a_split(exported, stocked):
    real = "origin_kind = 'ingested', origin = 'theirs', license = 'MIT OR BSD-3-Clause'"
    execute(open_database(str(stocked / "warpmill.db")), f"UPDATE kernels SET {real} WHERE seed = 0")
    exported("--hold-out", "elif")
    _, header, text = (stocked / "out" / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(header)["license_name"] == "apache-2.0-and-mit-or-bsd-3-clause"
    assert "has most of those in `train`" in text
    assert "Nothing is held out of `real`" in text


@pytest.mark.parametrize("task", ["forward", "backward", "python"])
def test_a_prompt_holds_the_question_and_never_the_answer(exported, everything, first_run, task):
    everything += read_rows(first_run / "data" / "forward-only")
    source = {(row["id"], row["target"]): row for row in everything}
    rows = exported("--task", task, "--min-coverage", 0)
    assert len(rows) == sum(task != "backward" or has_backward_task(row) for row in everything)
    for row in rows:
        full = source[row["id"], row["target"]]
        question, answer = ("ir_forward", "python_source") if task == "python" else ("python_source", f"ir_{task}")
        assert list(row)[:5] == ["id", "target", "task", "prompt", "completion"]
        assert (row["kernel_type"], row["size"], row["prompt_tokens"]) == (full["kernel_type"], full["size"], None)
        assert row["prompt"] == prompts.prompt(full, task)
        assert full[question] in row["prompt"]
        assert row["prompt"].endswith("\n```\n")
        if task == "python":
            assert same_code(row["completion"], full[answer], is_python=True)
            assert ("#" in row["completion"], '"""' in row["completion"]) == (False, False)
        else:
            assert row["completion"].endswith(full[answer])
        assert ("= wp.tid()" if task == "python" else "var_0") not in row["prompt"]


def test_files_are_replaced_only_when_asked_or_when_they_are_the_same_export(exported, stocked, everything):
    out = stocked / "out"
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    assert "not empty" in exported(status=1)
    assert exported("--overwrite") == exported()
    assert "different export" in exported("--format", "jsonl", status=1)
    (out / "README.md").write_text("edited")
    assert "was changed" in exported(status=1)
    on_cpu = [row for row in everything if row["target"] == "cpu"]
    assert exported("--format", "jsonl", "--target", "cpu", "--overwrite") == on_cpu
    assert (out / "notes.txt").read_text() == "mine"


def test_another_database_does_not_replace_an_export_but_one_that_has_grown_does(tmp_path):
    first, second = (open_database(str(tmp_path / name)) for name in ("a.db", "b.db"))
    complete(first, job_spec(5))
    complete(second, job_spec(5, seed=100))
    export(first, tmp_path / "out", ExportOptions())
    before = file_bytes(tmp_path / "out")
    with pytest.raises(WarpmillError, match="another database"):
        export(second, tmp_path / "out", ExportOptions())
    assert file_bytes(tmp_path / "out") == before
    complete(first, job_spec(5, seed=100))
    assert export(first, tmp_path / "out", ExportOptions()).rows.total() == 20


@pytest.mark.parametrize("command", [("run", "--count", 10**6), ("ingest", "warp.examples"), ("recheck", "--optimize")])
def test_a_folder_is_refused_before_the_work(stocked, command):
    (stocked / "out").mkdir()
    (stocked / "out" / "notes.txt").write_text("mine")
    assert "not empty" in warpmill(*command, "--out", "out", cwd=stocked, status=1, timeout=60).stderr
    assert execute(open_database(str(stocked / "warpmill.db")), "SELECT count(*) FROM jobs") == [(1,)]
    assert file_bytes(stocked / "out") == {"notes.txt": b"mine"}


@pytest.mark.fast
def test_a_licence_of_several_lines_leaves_the_card_whole(tmp_path):
    database = open_database(str(tmp_path / "a.db"))
    complete(database, job_spec(1))
    execute(database, "UPDATE kernels SET license = 'MIT\n---\n# Mine | yours'")
    export(database, tmp_path / "out", ExportOptions())
    _, header, body = (tmp_path / "out" / "README.md").read_text().split("---\n")
    assert yaml.safe_load(header)["license_name"] == "mit-mine-yours"
    assert "\n# Mine" not in body


def test_an_interrupted_export_leaves_the_old_one_or_nothing(stocked):
    def interrupt(done, _):
        if done > 150:
            raise KeyboardInterrupt

    database = open_database(str(stocked / "warpmill.db"))
    export(database, stocked / "old", ExportOptions())
    before = file_bytes(stocked / "old")
    for folder in ("old", "new"):
        with pytest.raises(KeyboardInterrupt):
            export(database, stocked / folder, ExportOptions(format="jsonl"), True, interrupt)
    assert file_bytes(stocked / "old") == before
    assert not (stocked / "new").exists()


def test_an_export_is_one_snapshot_and_holds_its_folder(database, database_url, tmp_path):
    def meanwhile(done, _):
        if done == 5:
            writer = open_database(database_url)
            complete(writer, job_spec(5, seed=100))
            with pytest.raises(WarpmillError, match="another export"):
                export(writer, tmp_path / "out", ExportOptions())

    complete(database, job_spec(5))
    export(database, tmp_path / "out", ExportOptions(), False, meanwhile)
    assert sorted(row["seed"] for row in read_rows(tmp_path / "out")) == sorted([*range(5)] * 2)


def test_only_a_compiler_minds_a_space_in_the_scratch_folder(stocked, everything):
    env = environment(WARPMILL_SCRATCH_DIR=stocked / "my scratch")
    warpmill("export", "--out", "out", cwd=stocked, env=env)
    assert read_rows(stocked / "out") == everything
    assert "set WARPMILL_SCRATCH_DIR" in warpmill("run", "--count", 101, cwd=stocked, env=env, status=1).stderr
