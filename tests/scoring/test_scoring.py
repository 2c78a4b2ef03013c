import json
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import system_calls
from tests.support.answers import cases, misjudged, with_ids
from tests.support.commands import environment, read_rows, warpmill
from tests.support.warps import before
from warpmill import prompts
from warpmill.compiler.protocol import MachineError
from warpmill.errors import UsageError, WarpmillError
from warpmill.scoring.judge import Judge
from warpmill.scoring.protocol import SANDBOX_LOST, Report
from warpmill.scoring.questions import Question, Rules
from warpmill.scoring.trials import trials_for


@pytest.fixture(scope="module")
def rows(dataset):
    checked = [row for row in read_rows(dataset) if row["backward_check"] == "passed" and row["coverage"] == 1]
    return {(row["kernel_type"] or row["kernel_name"], row["target"]): row for row in checked}


def answer(row, task, completion):
    return {"id": row["id"], "target": row["target"], "task": task, "completion": completion}


def verdicts(scorer, answers):
    return [score.verdict for score in scorer.score(answer(*each) for each in answers)]


def with_body(row, task, body):
    function = row[f"ir_{task}"]
    return f"{row['ir_prelude']}{function[: function.index(chr(10) + '{')]}\n{{\n{body}\n}}\n"


def judge_with(run, question):
    return Judge(SimpleNamespace(run=run, emulates=lambda _: False), question, Rules(seed=0, seconds=1))


@pytest.fixture
def evaluate(dataset, tmp_path):
    def run(answers, *flags, status=0, **settings):
        (tmp_path / "answers.jsonl").write_text("\n".join(json.dumps(answer(*each)) for each in answers))
        command = ("eval", "answers.jsonl", "--dataset", dataset, "--json", "--no-device", "--jobs", 1, *flags)
        done = warpmill(*command, cwd=tmp_path, env=environment(**settings), status=status)
        return done.stderr if status else json.loads(done.stdout) | {"stderr": done.stderr}

    return run


def test_every_case_gets_the_verdict_that_it_deserves(scorer, dataset):
    answers = with_ids(cases(), dataset)
    scores = scorer.score(answers)
    assert misjudged(answers, scores) == []
    assert all((score.reward == 1) == (score.verdict == "passed") for score in scores)


def test_the_datasets_own_answers_pass(scorer, rows):
    chosen = [row for (kind, _), row in rows.items() if kind in ("struct", "helper", "tile", "atomic")]
    scores = scorer.score(answer(row, task, prompts.answer(row, task)) for row in chosen for task in prompts.IR_TASKS)
    # Warp 1.17 cannot check CUDA's tiles on the host.
    assert len(scores) == (21 if before("1.18") else 24)
    assert {(score.verdict, score.exact, score.reward) for score in scores} == {("passed", True, 1)}


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_empty_functions_and_other_kernels_fail(scorer, rows, target):
    row, other = rows["arithmetic", target], rows["math", target]
    assert (
        verdicts(scorer, [(row, task, with_body(row, task, "")) for task in ("forward", "backward")]) == ["wrong"] * 2
    )
    renamed = {
        task: prompts.answer(other, task).replace(other["kernel_name"], row["kernel_name"]) for task in prompts.IR_TASKS
    }
    assert set(verdicts(scorer, [(row, *each) for each in renamed.items()])) <= {"wrong", "compile_error"}


def test_an_answer_that_recites_the_stored_results_fails_on_other_inputs(scorer, rows):
    row = rows["wave", "cpu"]
    numbers = json.loads(row["test_case"])["expected"]["out"]
    recital = f"float known[] = {{{str(numbers)[1:-1]}}};"
    recital += f"wp::index(_wp_args->out, (int)task_index) = known[task_index % {len(numbers)}];"
    (result,) = scorer.score([answer(row, "forward", with_body(row, "forward", recital))])
    assert (result.verdict, result.reason[:19]) == ("wrong", "on inputs at edges,")


def test_fresh_inputs_follow_the_seed(rows):
    question = Question.of(rows["wave", "cpu"], "forward")
    one, again, other = ([trial.case.args["x"] for trial in trials_for(question, seed).each] for seed in (1, 1, 2))
    assert all(map(np.array_equal, one, again))
    assert list(map(np.array_equal, one, other)) == [True] * (len(one) - 2) + [False, False]


def test_rewards_rise_with_the_share_that_is_right_and_doing_nothing_earns_no_more_than_an_error(scorer, rows):
    row, start = rows["wave", "cpu"], "int i = task_index; float x = wp::index(_wp_args->x, i);"
    start += "float& out = wp::index(_wp_args->out, i);"
    nothing = ("out = sinf(x)", "", "out = x;", "out = 0.5f;", "*(volatile int*)0 = 1;")
    ladder = ("out = -sinf(x);", "if (i % 4 == 0) out = sinf(x);", "if (i % 2) out = sinf(x);", "out = sinf(x);")
    completions = ["I cannot say.", *(with_body(row, "forward", start + body) for body in (*nothing, *ladder))]
    count = len(completions)
    columns = {"id": [row["id"]] * count, "target": ["cpu"] * count, "task": ["forward"] * count, "prompts": []}
    rewards = scorer.reward(completions=completions, **columns)
    assert rewards[:6] == [0, 0.05, 0.05, 0.05, 0.05, 0.05]
    assert rewards[6:] == pytest.approx([0.1, 0.1 + 0.7 / 4, 0.1 + 0.7 / 2, 1], abs=0.03)
    chat = [{"role": "assistant", "content": completions[6]}]
    assert scorer.reward([chat], [row["id"]], ["cpu"], ["forward"]) == [rewards[6]]


def test_a_constant_earns_nothing_where_it_is_right_half_the_time(scorer, dataset):
    row = next(row for row in read_rows(dataset) if (row["kernel_name"], row["target"]) == ("at_least", "cpu"))
    ones = with_body(row, "forward", "wp::index(_wp_args->out, (int)task_index) = 1;")
    assert scorer.reward([ones], [row["id"]], ["cpu"], ["forward"]) == [0.05]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_compilers_errors_have_the_answers_own_line_numbers(scorer, rows, target):
    row = rows["wave", target]
    before = "#include <cmath>\n/* two\nlines */\n#define TWICE(a) \\\n    a + a\n#if 0\n#else\n#endif\n"
    code = before + with_body(row, "forward", "float y = sine(1.0f);")
    python = row["python_source"].replace("@wp.kernel", "K = undefined\n@wp.kernel")
    native, warp = scorer.score([answer(row, "forward", code), answer(row, "python", python)])
    line = 1 + code.splitlines().index("float y = sine(1.0f);")
    assert re.match(rf"answer[:(]{line}\D.*error.*sine.*\n.*float y = sine", native.log), native.log
    assert f"line {1 + python.splitlines().index('K = undefined')}" in warp.log and "undefined" in warp.log
    assert "/" not in native.log + warp.log


def test_a_warning_that_mentions_an_error_does_not_hide_that_the_signature_is_wrong(rows):
    said = 'answer(3): warning #549-D: variable "error" is used before its value is set\nlauncher(1): error: no match'
    question = Question.of(rows["wave", "cuda"], "forward")
    own = Report(compiled=True, ending="timeout")
    judge = judge_with(lambda _, code, *__: own if code == question.truth else Report(error=said), question)
    assert judge.score("void other() {}").log.startswith("it does not define `wave_cuda_kernel_forward`")


def test_the_log_of_a_wrong_answer_has_inputs_and_both_values(scorer, rows):
    row = rows["wave", "cpu"]
    body = "wp::index(_wp_args->out, (int)task_index) = 7.5f;"
    (score,) = scorer.score([answer(row, "forward", with_body(row, "forward", body))])
    case = json.loads(row["test_case"])
    x, out, expected = case["args"]["x"][1], case["args"]["out"][1], case["expected"]["out"][1]
    assert f"out[1] is 7.5, expected {expected}, and was {out} before; thread [1] has x[1] = {x}" in score.log


def test_a_question_with_a_branch_that_no_launch_takes_is_not_scored(scorer, dataset):
    row = next(row for row in read_rows(dataset) if (row["kernel_name"], row["target"]) == ("lottery", "cpu"))
    without = "wp::index(_wp_args->out, (int)task_index) = (float)wp::index(_wp_args->ticket, (int)task_index);"
    scores = scorer.score(answer(row, "forward", with_body(row, "forward", body)) for body in (without, ""))
    assert row["coverage"] < 1
    assert [(score.verdict, score.scored) for score in scores] == [("not_run", False), ("wrong", False)]


def test_null_and_malformed_completions_score_nothing(scorer, rows):
    odd = [
        None,
        7,
        b"x",
        [],
        {},
        [{"role": "assistant", "content": None}],
        "\ud83d",
        "\0",
        "~" * 100_000,
        "x" * 2_000_001,
    ]
    count, row = len(odd), rows["wave", "cpu"]
    assert scorer.reward(odd, [row["id"]] * count, ["cpu"] * count, ["forward"] * count) == [0] * count


def test_a_question_that_cannot_be_run_gives_no_reward(scorer, dataset):
    row = next(row for row in read_rows(dataset) if row["kernel_name"] == "any_negative")
    completions = [prompts.answer(row, "backward"), None]
    assert scorer.reward(completions, [row["id"]] * 2, [row["target"]] * 2, ["backward"] * 2) == [None, None]


def test_verl_may_call_from_several_threads(scorer, rows):
    row = rows["wave", "cpu"]
    asked, right = {"id": row["id"], "target": "cpu", "task": "python"}, row["python_source"]
    calls = [
        (right, json.dumps(asked), None),
        (right, json.dumps(asked, indent=2), None),
        (right, asked, {"index": 1}),
        (right, row["id"], asked),
        ("", asked, None),
    ]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda call: scorer.compute_score("warpmill", *call), calls)) == [1, 1, 1, 1, 0]
    with pytest.raises(UsageError, match="ground_truth is not valid JSON"):
        scorer.compute_score("warpmill", right, json.dumps(asked)[:-1])


def test_a_callers_mistakes_are_named(scorer, rows):
    right = answer(rows["wave", "cpu"], "forward", "")
    with pytest.raises(UsageError, match="answer 1: unknown task 'sideways'"):
        scorer.score([right, right | {"task": "sideways"}])
    with pytest.raises(WarpmillError, match="no cpu row with the id 'feed'"):
        scorer.score([right | {"id": "feed"}])
    with pytest.raises(UsageError, match="equally long"):
        scorer.reward(["", ""], [right["id"]], ["cpu"], ["forward"])


def test_answers_that_hang_swell_or_kill_fail_alone(scorer, rows):
    row = rows["wave", "cpu"]
    attempts = (system_calls.SWELL, system_calls.KILL_THE_PARENT, system_calls.FILL_THE_DISK, "true")
    answers = [(row, "forward", with_body(row, "forward", "for (volatile int n = 0;; n = n + 0);"))]
    answers += [(row, "forward", system_calls.right_only_if(row, attempt)) for attempt in attempts]
    assert verdicts(scorer, answers) == ["timeout", "wrong", "wrong", "crashed", "passed"]


def test_a_sandbox_that_dies_under_the_datasets_own_answer_excuses_no_other(rows):
    question, asked = Question.of(rows["wave", "cpu"], "forward"), []

    def run(_, code, *__):
        asked.append(code)
        return Report(compiled=True, ending=SANDBOX_LOST)

    judge = judge_with(run, question)
    for _ in range(2):
        with pytest.raises(MachineError, match="sandbox was killed"):
            judge.score("an answer")
    assert asked == ["an answer", question.truth] * 2


def test_an_error_without_a_message_is_named_by_its_type(scorer, rows):
    row = rows["wave", "cpu"]
    (result,) = scorer.score([answer(row, "python", f"heap = [0] * 2**33\n{row['python_source']}")])
    assert (result.verdict, result.reason) == ("compile_error", "MemoryError")


def test_an_answer_has_no_network_files_secrets_or_processes(
    scorer, rows, evaluate, first_run, tmp_path, without_landlock
):
    row = rows["wave", "cpu"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = (
            system_calls.connect(listener),
            system_calls.read(first_run / "data" / "README.md"),
            system_calls.create(tmp_path / "escaped"),
            system_calls.FORK,
            system_calls.create(Path(os.__file__).with_name("escaped")),
            system_calls.has_variable("SECRET"),
        )
        allowed = (system_calls.create("own"), system_calls.has_variable("HOME"))
        answers = [(row, "forward", system_calls.right_only_if(row, attempt)) for attempt in (*attempts, *allowed)]
        assert verdicts(scorer, answers) == ["wrong"] * len(attempts) + ["passed"] * len(allowed)
        # The same answers do get out when there is no sandbox, so the refusals above were its doing.
        assert "--no-sandbox" in evaluate(answers[:3], status=1, **without_landlock)
        assert evaluate(answers[:4], "--no-sandbox", **without_landlock)["pass_at_1"] == 1


@pytest.mark.parametrize("compiled", [False, True])
def test_a_fault_that_the_datasets_own_answer_meets_too_is_not_held_against_a_model(rows, compiled):
    row, broken = rows["wave", "cuda"], Report(started=True, compiled=compiled, error="the card is gone")
    score = judge_with(lambda *_: broken, Question.of(row, "forward")).score(with_body(row, "forward", ""))
    assert (score.verdict, score.scored) == ("not_run", False)
    assert score.reason.endswith("the card is gone")


def test_eval_gives_rates_for_a_split_and_warns_of_training_rows(sandbox, dataset, rows, evaluate):
    # Standalone code spares this command's own scorer the precompiling of Warp's headers.
    with_code = (row for row in rows.values() if row["standalone_forward"])
    trained = next(row for row in with_code if (row["split"], row["target"]) == ("train", "cpu"))
    answers = [(trained, "standalone", text) for text in (trained["standalone_forward"], None, "no", "idea")]
    scores = evaluate([*answers, (rows["wave", "cpu"], "forward", "")], "--split", "train,test", "--seed", 5)
    assert scores["by_task"]["standalone"]["pass_at_k"] == {"1": 0.25, "2": 0.5, "3": 0.75, "4": 1.0}
    assert [result["reward"] for result in scores["results"]] == [1, 0, 0, 0]
    assert (scores["compile_rate"], scores["exact_match"], scores["questions_in_train"]) == (0.25, 0.25, 1)
    assert re.search(r"1 of 5 answers are to other splits.*warning: 1 of 1 .* `train`", scores["stderr"], re.DOTALL)
    assert "none of the 4 answers" in evaluate(answers, "--split", "test", status=1)


def test_an_unknown_id_is_named_by_its_line(rows, evaluate):
    row = rows["wave", "cpu"]
    assert "line 2: " in evaluate([(row, "forward", ""), (row | {"id": "feed"}, "forward", "")], status=1)


def test_a_backward_pass_that_changes_an_array_is_no_question(scorer, first_rows):
    row = next(row for row in first_rows if "also changes the array" in (row["check_detail"] or ""))
    (score,) = scorer.score([answer(row, "backward", with_body(row, "backward", ""))])
    assert (score.verdict, score.scored, "should change only gradients" in score.reason) == ("not_run", False, True)


def test_a_backward_pass_may_store_a_result_again_but_no_other_value(rows):
    question = Question.of(rows["scale_add", "cpu"], "backward")
    trial = trials_for(question, 0).each[0]
    (output,) = trial.case.expected
    position = next(n for n in range(len(trial.launch.buffers)) if trial.marshal.name_of(n) == output)

    def difference(factor):
        buffers = list(trial.launch.buffers)
        buffers[position] = (np.frombuffer(buffers[position], np.float32) * np.float32(factor)).tobytes()
        return str(trial.difference(SimpleNamespace(buffers=buffers, before=None)))

    assert ["pass changes" in difference(factor) for factor in (1 + 2e-7, 1.01)] == [False, True]
