"""Judging a whole file of answers, in several sandboxes at once."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from warpmill.compiler.bubblewrap import require_bubblewrap
from warpmill.compiler.isolation import pass_canary
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Build, Gpu
from warpmill.compiler.sandbox import Limits, Sandbox
from warpmill.evaluation.judge import Judge, Judgement
from warpmill.evaluation.predictions import Prediction
from warpmill.evaluation.questions import Questions
from warpmill.settings import Settings
from warpmill.targets import DEFAULT_ARCH, NATIVE, target_named


@dataclass(frozen=True, kw_only=True)
class Setup:
    settings: Settings
    dataset: Path
    sandboxed: bool
    seconds: float
    jobs: int
    gpu: tuple[int, Gpu] | None


def judge_all(
    predictions: Sequence[Prediction], questions: Questions, setup: Setup, on_progress: Callable[[int, int], None]
) -> list[Judgement]:
    """In the order of the predictions."""
    if setup.sandboxed:
        require_bubblewrap()
    grouped: dict[tuple[str, str, str], list[Prediction]] = {}
    for prediction in predictions:
        grouped.setdefault(prediction.question, []).append(prediction)
    sandboxes: dict[tuple[int, bool], Sandbox] = {}
    judged: dict[int, Judgement] = {}

    def close_sandboxes() -> None:
        for sandbox in sandboxes.values():
            sandbox.close()

    def judge_question(answers: list[Prediction]) -> dict[int, Judgement]:
        kernel_id, target, task = answers[0].question
        gpu = setup.gpu if target_named(target).for_gpu else None
        sandbox = sandboxes.setdefault((threading.get_ident(), bool(gpu)), Sandbox(limits, gpu[0] if gpu else None))
        judge = Judge(questions[kernel_id, target], task, gpu[1].arch if gpu else DEFAULT_ARCH, bool(gpu), sandbox.run)
        verdicts = {text: judge.judge(text) for text in dict.fromkeys(answer.completion for answer in answers)}
        return {answer.line: verdicts[answer.completion] for answer in answers}

    with ExitStack() as stack:
        # Our own process makes the precompiled header, which the sandboxes may only read.
        compiler = stack.enter_context(CompilerProcess(setup.settings))
        pass_canary(compiler, Build(backend=NATIVE))
        compiler.stop()
        limits = Limits(
            sandboxed=setup.sandboxed,
            seconds=setup.seconds,
            memory_mb=setup.settings.memory_limit_mb,
            header_dir=compiler.header_dir,
            dataset=setup.dataset,
        )
        stack.callback(close_sandboxes)
        pool = ThreadPoolExecutor(setup.jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        for verdicts in pool.map(judge_question, grouped.values()):
            judged |= verdicts
            on_progress(len(judged), len(predictions))
    return [judged[prediction.line] for prediction in predictions]
