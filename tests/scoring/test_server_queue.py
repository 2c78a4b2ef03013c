"""How the server's queue joins small requests. The pool here only echoes, so nothing is compiled."""

import asyncio
import threading

from warpmill.records.states import Verdict
from warpmill.scoring.export import Export
from warpmill.scoring.questions import Rules, Score
from warpmill.scoring.server.queue import ScoringQueue


class GatedPool:
    """Waits at a gate, and then gives each answer its code as the log. It has a bug that one answer meets."""

    def __init__(self):
        self.entered, self.gate, self.sizes = threading.Event(), threading.Event(), []

    def score(self, answers, rules, on_done):
        self.sizes.append(len(answers))
        self.entered.set()
        self.gate.wait()
        if any("unlucky" in answer.code for answer in answers):
            raise KeyError
        return {answer: Score(Verdict.WRONG, "no", log=answer.code.strip()) for answer in answers}


def test_waiting_requests_are_scored_together_and_a_fault_fails_only_its_own(asked):
    export, pool = Export(asked), GatedPool()
    queue = ScoringQueue(export, pool, Rules(seed=0, seconds=1), capacity=100, threads=1)
    codes = [*(f"void f{n}() {{}}" for n in range(66)), "void unlucky() {}"]

    async def ask_all():
        question = {"id": min(export.places)[0], "target": "cpu", "task": "forward"}
        first, *rest = (queue.score([question | {"completion": code}]) for code in codes)
        tasks = [asyncio.create_task(first)]
        await asyncio.to_thread(pool.entered.wait)
        tasks += map(asyncio.create_task, rest)
        await asyncio.sleep(0)
        pool.gate.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    *replies, fault = asyncio.run(ask_all())
    assert [score.log for (score,) in replies] == codes[:-1]
    assert fault.status_code == 500
    assert (pool.sizes, queue.length) == ([1, 64, 2, 1, 1], 0)
