import json
import os
import re
import socket

import numpy as np
import pytest

from tests.support.commands import environment, read_rows, warpmill
from warpmill import prompts
from warpmill.compiler.bubblewrap import require_bubblewrap
from warpmill.compiler.sandbox import Reply
from warpmill.errors import WarpmillError
from warpmill.evaluation.judge import Judge


@pytest.fixture(scope="module")
def sandbox():
    try:
        require_bubblewrap()
    except WarpmillError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture
def rows(first_run):
    checked = [row for row in read_rows(first_run / "data") if row["backward_check"] == "passed"]
    on_cpu = (row for row in checked if row["target"] == "cpu" and row["features"] and "struct" not in row["features"])
    plain = next(
        row for row in on_cpu if all(np.ndim(a) == 1 for a in json.loads(row["test_case"])["expected"].values())
    )
    return {(row["kernel_type"], row["target"]): row for row in checked} | {("scalar output", "cpu"): plain}


@pytest.fixture
def score(first_run, tmp_path):
    def run(answers, *flags, status=0, **settings):
        lines = (
            json.dumps({"id": r["id"], "target": r["target"], "task": task, "completion": text})
            for r, task, text in answers
        )
        (tmp_path / "answers.jsonl").write_text("\n".join(lines))
        command = ("eval", "answers.jsonl", "--dataset", first_run / "data", "--json", "--no-device", *flags)
        done = warpmill(*command, cwd=tmp_path, env=environment(**settings), status=status)
        return done.stderr if status else json.loads(done.stdout)

    return run


def verdicts(scores):
    return [result["verdict"] for result in scores["results"]]


def with_body(row, task, body):
    function = row[f"ir_{task}"]
    return f"{row['ir_prelude']}{function[: function.index(chr(10) + '{')]}\n{{\n{body}\n}}\n"


def test_the_datasets_own_answers_score_one(sandbox, rows, score):
    chosen = [row for (kind, _), row in rows.items() if kind in ("struct", "helper", "tile", "atomic")]
    scores = score([(row, task, prompts.answer(row, task)) for row in chosen for task in prompts.TASKS])
    assert (scores["pass_at_1"], scores["compile_rate"], scores["exact_match"], scores["unscored_questions"]) == (
        1,
        1,
        1,
        0,
    )
    assert (scores["by_task"].keys(), scores["by_target"].keys()) == (set(prompts.TASKS), {"cpu", "cuda"})


def test_empty_functions_zero_writers_and_other_kernels_score_zero(sandbox, rows, score):
    answers = []
    for target in ("cpu", "cuda"):
        row, other = rows["arithmetic", target], rows["math", target]
        prefix = "_wp_args->" if target == "cpu" else "var_"
        outputs = [prefix + name for name in json.loads(row["test_case"])["expected"]]
        zeros = "".join(
            f"for (int n = 0; n < {a}.shape[0] * {a}.strides[0]; ++n) ((char*){a}.data)[n] = 0;" for a in outputs
        )
        answers += [(row, task, with_body(row, task, "")) for task in ("forward", "backward")]
        answers += [(row, "forward", with_body(row, "forward", zeros))]
        renamed = {
            task: prompts.answer(other, task).replace(other["kernel_name"], row["kernel_name"])
            for task in prompts.TASKS
        }
        answers += [(row, task, text) for task, text in renamed.items()] + [(row, "python", "")]
    scores = score(answers)
    assert (scores["pass_at_1"], scores["exact_match"]) == (0, 0)
    assert verdicts(scores)[:3] == verdicts(scores)[7:10] == ["wrong"] * 3


def test_an_answer_that_recites_the_stored_results_fails_on_fresh_inputs(sandbox, rows, score):
    row, recital = rows["scalar output", "cpu"], ""
    for name, values in json.loads(row["test_case"])["expected"].items():
        numbers = re.findall(r"-?[\d.]+(?:e[-+]?\d+)?", json.dumps(values))
        recital += "".join(f"_wp_args->{name}.data[{n}] = {number};" for n, number in enumerate(numbers))
    (result,) = score([(row, "forward", with_body(row, "forward", recital))])["results"]
    assert (result["verdict"], result["reason"][:16]) == ("wrong", "on fresh inputs,")


def test_answers_that_crash_hang_or_swell_fail_alone(sandbox, rows, score):
    row = rows["arithmetic", "cpu"]
    right, bodies = (
        prompts.answer(row, "forward"),
        ("nonsense", "*(volatile int*)0 = 1;", "for (volatile int n = 0;; n = n + 0);"),
    )
    answers = [
        (row, "forward", text) for text in (*(with_body(row, "forward", body) for body in bodies), right + "// ok")
    ]
    hostile = ("heap = b'x' * 2**33", "import os; os.kill(os.getppid(), 9); os._exit(0)", "pass")
    answers += [(row, "python", f"import warp\n{line}\n{row['python_source']}") for line in hostile]
    scores = score(answers, "--timeout", 8, "--jobs", 1)
    assert verdicts(scores) == [
        "compile_error",
        "crashed",
        "timeout",
        "passed",
        "compile_error",
        "compile_error",
        "passed",
    ]
    assert scores["by_task"]["forward"]["pass_at_k"] == {"1": 0.25, "2": 0.5, "3": 0.75, "4": 1.0}


def test_an_error_without_a_message_is_named_by_its_type(sandbox, rows, score):
    (result,) = score([(rows["arithmetic", "cpu"], "python", "import warp\nraise KeyboardInterrupt")])["results"]
    assert (result["verdict"], result["reason"]) == ("compile_error", "KeyboardInterrupt")


def test_an_answer_has_no_network_files_secrets_or_processes(sandbox, rows, score, first_run, tmp_path):
    row = rows["arithmetic", "cpu"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = (
            f"socket.create_connection({listener.getsockname()!r}, 2)",
            f"open({str(first_run / 'data' / 'README.md')!r})",
            f"open({str(tmp_path / 'escaped')!r}, 'w')",
            "open(os.path.join(os.path.dirname(os.__file__), 'escaped'), 'w')",
            "os.environ['SECRET']",
            "os.fork() or os._exit(0)",
        )
        answers = [
            (row, "python", f"import os, socket\n{line}\n{row['python_source']}")
            for line in (*attempts, "open('own', 'w')")
        ]
        assert verdicts(score(answers, SECRET="hunter2")) == ["compile_error"] * len(attempts) + ["passed"]
        # The same answers do get out when there is no sandbox, so the refusals above were its doing.
        assert verdicts(score(answers[:3], "--no-sandbox")) == ["passed"] * 3


@pytest.mark.parametrize("compiled", [False, True])
def test_a_fault_that_the_datasets_own_answer_meets_too_is_not_held_against_a_model(rows, compiled):
    row, broken = rows["arithmetic", "cuda"], Reply(started=True, compiled=compiled, error="the card is gone")
    judgement = Judge(row, "forward", 90, False, lambda _: broken).judge(with_body(row, "forward", ""))
    assert (judgement.verdict, judgement.scored) == ("not_run", False)
    assert judgement.reason.endswith("the card is gone")


def test_without_bubblewrap_it_runs_only_when_told_to(rows, score):
    row = rows["arithmetic", "cpu"]
    answers = [(row, "forward", prompts.answer(row, "forward"))]
    assert "--no-sandbox" in score(answers, status=1, PATH="/nowhere")
    assert score(answers, "--no-sandbox", PATH="/nowhere")["pass_at_1"] == 1


def test_an_unknown_id_is_named_by_its_line(rows, score):
    row = rows["arithmetic", "cpu"]
    assert "line 2: " in score([(row, "forward", ""), (row | {"id": "feed"}, "forward", "")], status=1)
