"""Questions on rows that were made with another version of Warp than the installed one."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from warpmill import prompts
from warpmill.errors import WarpmillError
from warpmill.scoring.bench.questions import frozen_set, require_their_warp
from warpmill.scoring.judge import Judge
from warpmill.scoring.other_warps import why_not_with_this_warp
from warpmill.scoring.questions import Question, Rules

pytestmark = pytest.mark.fast


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setattr("warpmill.scoring.other_warps.installed_warp", lambda: "1.19.0")


@pytest.mark.parametrize(
    ("made_with", "judged"),
    [
        ("1.19.0", prompts.TASKS),
        ("1.19.2+cu12", prompts.TASKS),
        ("1.9.1", ("python", "standalone", "gradient")),
        ("1.20.1", ("standalone", "gradient")),
        ("latest", ("standalone", "gradient")),
    ],
)
def test_a_task_is_judged_where_the_release_cannot_change_its_verdict(made_with, judged):
    assert tuple(task for task in prompts.TASKS if not why_not_with_this_warp(task, made_with)) == judged


@pytest.mark.parametrize("task", prompts.IR_TASKS)
def test_no_answer_to_such_a_question_is_compiled_or_gets_a_verdict(task):
    question = Question.of(next(each.row for each in frozen_set(1).questions if each.task == task), task)
    judge = Judge(SimpleNamespace(emulates=lambda _: False), question, Rules(seed=0, seconds=1))
    reason = "its row is of Warp 1.20.1, and this is Warp 1.19.0; pip install 'warp-lang==1.20.*'"
    scores = map(judge.score, (question.truth, "nonsense", ""))
    assert {(score.verdict, score.scored, score.reason) for score in scores} == {("not_run", False, reason)}


def test_the_benchmark_is_refused_unless_all_of_it_can_be_judged():
    first, second = frozen_set(1).questions[:2]
    own = replace(first, row=first.row | {"warp_version": "1.19.0"})
    require_their_warp([own])
    with pytest.raises(WarpmillError, match=r"the benchmark cannot be scored here: its row is of Warp 1\.20\.1"):
        require_their_warp([own, second])
