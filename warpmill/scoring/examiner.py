"""Judging answers to any question, one at a time, with sandboxes and questions kept warm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from warpmill.compiler.launch import Launch
from warpmill.compiler.protocol import Gpu
from warpmill.scoring.judge import Judge
from warpmill.scoring.protocol import Limits, Report
from warpmill.scoring.questions import Judgement, Question
from warpmill.scoring.runner import Runner

_QUESTIONS_KEPT = 256


@dataclass(frozen=True, kw_only=True)
class Rules:
    # Of the fresh inputs.
    seed: int
    # For one answer.
    seconds: float


class Examiner:
    def __init__(self, limits: Limits, gpu: tuple[int, Gpu] | None) -> None:
        self._runner = Runner(limits, gpu)
        self._judge_for = lru_cache(_QUESTIONS_KEPT)(self._new_judge)

    def _new_judge(self, question: Question, rules: Rules) -> Judge:
        def run(code: str, launches: Sequence[Launch]) -> Report:
            return self._runner.run(question, code, launches, rules.seconds)

        toolset = self._runner.toolset(question.target)
        return Judge(question, rules.seed, run, emulated=toolset.target.for_gpu and not toolset.for_card)

    def judge(self, question: Question, code: str, rules: Rules) -> Judgement:
        return self._judge_for(question, rules).judge(code)

    def close(self) -> None:
        self._runner.close()
