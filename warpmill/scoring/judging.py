"""From completions to judgements, on this machine or on the fleet."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from warpmill.compiler.devices import choose_gpus
from warpmill.compiler.sandbox.entry import WITHOUT_SANDBOX, require_sandbox
from warpmill.errors import UsageError
from warpmill.scoring.examiner import Rules
from warpmill.scoring.export import Key, Row
from warpmill.scoring.fleet import FleetPool
from warpmill.scoring.judge import MAX_ANSWER_CHARACTERS
from warpmill.scoring.pool import LocalPool
from warpmill.scoring.predictions import Prediction
from warpmill.scoring.protocol import Limits
from warpmill.scoring.questions import Answer, Judgement, Question
from warpmill.scoring.replies.code import extract_code, same_code
from warpmill.system.cores import cores
from warpmill.system.settings import Settings

Pool = LocalPool | FleetPool
Progress = Callable[[int, int], None]


def open_pool(
    settings: Settings,
    *,
    jobs: int | None,
    sandbox: bool,
    fleet: bool,
    device: str | bool,
    hidden: tuple[Path, ...] = (),
) -> Pool:
    """`device` names a card, or says whether to use any that there is."""
    if fleet:
        if not sandbox:
            raise UsageError("the fleet scores only in the sandbox")
        return FleetPool(settings)
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}")
    if sandbox:
        require_sandbox(f"{WITHOUT_SANDBOX}; for a Scorer it is sandbox=False")
    gpus = {} if device is False else choose_gpus(settings, None if device is True else device, required=False)
    limits = Limits(
        sandboxed=sandbox, memory_mb=settings.memory_limit_mb, scratch_dir=settings.scratch_dir, hidden=hidden
    )
    return LocalPool(limits, next(iter(gpus.items()), None), jobs or cores())


def _is_exact(answer: Answer) -> bool:
    question, code = answer
    forms = [question.truth, question.ir.prelude + question.ir.forward if question.task == "forward" else None]
    return len(code) <= MAX_ANSWER_CHARACTERS and any(
        form and same_code(code, form, question.in_python) for form in forms
    )


def judge_all(
    pool: Pool, predictions: Sequence[Prediction], rows: Mapping[Key, Row], rules: Rules, on_progress: Progress
) -> list[Judgement]:
    """In the order of the predictions. Those that hold the same code are judged once."""
    questions = {p.question: Question.of(rows[p.key], p.task) for p in {p.question: p for p in predictions}.values()}
    answers = []
    for prediction in predictions:
        question, text = questions[prediction.question], prediction.completion[: MAX_ANSWER_CHARACTERS + 1]
        answers.append(
            Answer(question, text if len(text) > MAX_ANSWER_CHARACTERS else extract_code(text, question.in_python))
        )
    distinct = list(dict.fromkeys(answers))
    judged = pool.judge(distinct, rules, lambda done: on_progress(done, len(distinct))) if distinct else {}
    judged = {answer: replace(judgement, exact=_is_exact(answer)) for answer, judgement in judged.items()}
    return [judged[answer] for answer in answers]
