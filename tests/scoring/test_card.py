"""Scoring on a stand-in card: its faults give no verdict, and an answer cannot pass its own off as the card's."""

from contextlib import closing

import pytest

from tests.support.cards import BUSY, GREEDY, HANGS, LIES, OUT_OF_MEMORY, STANDALONE, UNKNOWN_ERROR
from tests.support.kernels import checked
from warpmill.compiler import cards
from warpmill.compiler.canary import CANARY
from warpmill.compiler.cards import CardError
from warpmill.compiler.protocol import Gpu
from warpmill.scoring.judge import Judge
from warpmill.scoring.protocol import Limits
from warpmill.scoring.questions import Question, Rules
from warpmill.scoring.runner import Runner

RULES = Rules(seed=0, seconds=120)


@pytest.fixture(scope="module")
def runner(sandbox, installed_driver, tmp_path_factory):
    limits = Limits(sandboxed=True, memory_mb=4096, scratch_dir=tmp_path_factory.mktemp("scratch"))
    with closing(Runner(limits, (0, Gpu(name="Stand-in 0", arch=90)))) as running:
        yield running


@pytest.fixture(scope="module")
def row(compiler):
    (checked_row,) = checked(compiler, [CANARY], "cuda")
    texts = {"standalone_prelude": "", "standalone_forward": STANDALONE, "standalone_backward": None}
    return vars(checked_row) | texts | {"target": "cuda", "python_source": CANARY, "kernel_name": "canary"}


@pytest.fixture(scope="module")
def judge(runner, row):
    return Judge(runner, Question.of(row, "standalone"), RULES)


def in_blocks_of(size):
    return STANDALONE.replace("void canary", f"void __launch_bounds__({size}) canary")


def test_a_fault_under_the_datasets_own_answer_does_not_leave_the_question_out(runner, row, driver):
    judge = Judge(runner, Question.of(row, "forward"), RULES)
    driver.set(0, launch=UNKNOWN_ERROR)
    with pytest.raises(CardError, match="even a sound kernel"):
        judge.score(row["ir_forward"])
    driver.set(0)
    score = judge.score(row["ir_forward"])
    assert (score.verdict, score.scored) == ("passed", True)


@pytest.mark.parametrize(
    ("block_size", "state", "reason"),
    [
        (64, {"context": BUSY}, "busy"),
        (64, {"launch": OUT_OF_MEMORY}, "out of memory"),
        (GREEDY, {"free_mb": 300}, "only 300 MB"),
    ],
    ids=["busy", "full", "nearly full"],
)
def test_a_cards_fault_gives_no_verdict(judge, driver, block_size, state, reason):
    driver.set(0, **state)
    with pytest.raises(CardError, match=rf"GPU 0 \(Stand-in 0\) cannot be used: .*{reason}.*--no-device"):
        judge.score(in_blocks_of(block_size))


@pytest.mark.parametrize(("block_size", "verdict"), [(GREEDY, "crashed"), (LIES, "crashed"), (HANGS, "timeout")])
def test_an_answer_that_causes_or_fakes_a_fault_fails_and_is_counted(judge, driver, monkeypatch, block_size, verdict):
    monkeypatch.setattr(cards, "LAUNCH_SECONDS", 0.05)
    score = judge.score(in_blocks_of(block_size))
    assert (score.verdict, score.scored) == (verdict, True)


def test_a_fault_that_has_passed_costs_the_answer_nothing(runner, judge, driver, monkeypatch):
    make_canary = runner._card._canary
    monkeypatch.setattr(runner._card, "_canary", lambda toolset: driver.set(0) or make_canary(toolset))
    driver.set(0, launch=UNKNOWN_ERROR)
    assert judge.score(in_blocks_of(64)).verdict == "passed"
