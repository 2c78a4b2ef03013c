"""How `eval` streams a file, and how rows are read. The pool here only echoes, so nothing is compiled."""

import json
import shutil
import tracemalloc

import pytest

from warpmill.records.states import Verdict
from warpmill.scoring import evaluation
from warpmill.scoring.evaluation import Evaluation
from warpmill.scoring.export import CachedExport, Export
from warpmill.scoring.questions import MAX_ANSWER_CHARACTERS, Rules, Score
from warpmill.scoring.spool import open_spool


class EchoingPool:
    """Fails each answer, with the start of its code as the log."""

    def score(self, answers, rules, on_done):
        on_done(len(answers))
        return {answer: Score(Verdict.WRONG, "no", scored=True, log=answer.code[:20].strip()) for answer in answers}


def evaluate(dataset, folder, completions):
    export, progress = Export(dataset), []
    keys = sorted(export.places)[:3]
    with (folder / "answers").open("w") as file:
        for position, completion in enumerate(completions):
            id, target = keys[position % len(keys)]
            print(json.dumps({"id": id, "target": target, "task": "forward", "completion": completion}), file=file)
    with open_spool(folder) as spool:
        scoring = Evaluation(export, spool)
        scoring.read(folder / "answers", None)
        scoring.score(EchoingPool(), Rules(seed=0, seconds=1), lambda *done: progress.append(done))
        return scoring.summary(), list(scoring.results()), progress


def test_results_keep_the_files_order_across_batches(asked, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "_BATCH_ANSWERS", 2)
    completions = [f"void f{n}() {{}}" for n in range(9)]
    summary, results, progress = evaluate(asked, tmp_path, completions)
    assert [(result["line"], result["log"]) for result in results] == list(enumerate(completions, 1))
    assert (summary["answers"], summary["questions"], summary["pass_at_k"]) == (9, 3, {"1": 0, "2": 0, "3": 0})
    assert (len(progress), max(progress)) == (5, (9, 9))
    assert [path.name for path in tmp_path.iterdir()] == ["answers"]


def test_a_cached_export_reads_only_the_rows_that_it_has_dropped(asked, tmp_path):
    export = CachedExport(shutil.copytree(asked, tmp_path / "data"), rows_kept=2)
    first, second, third = sorted(export.places)[:3]
    read = [export.rows([key]) for key in (first, second, first, third)]
    shutil.rmtree(export.folder)
    assert export.rows([first, third]) == read[0] | read[3]
    with pytest.raises(FileNotFoundError):
        export.rows([second])


def test_a_file_is_never_held_in_memory(asked, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "_BATCH_CHARACTERS", 1)
    # Too long to be searched for code, which would take the test's time.
    length, count = MAX_ANSWER_CHARACTERS + 1, 30
    tracemalloc.start()
    try:
        evaluate(asked, tmp_path, (str(n).ljust(length) for n in range(count)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < length * count / 3
