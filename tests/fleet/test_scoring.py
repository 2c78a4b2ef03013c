import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import select, update

from tests.support.answers import cases, misjudged, with_ids
from tests.support.commands import read_rows, wait_until, warpmill
from tests.support.serving import Client, port_in
from warpmill import Scorer
from warpmill.compiler.protocol import MachineError
from warpmill.models import answers as stored
from warpmill.models import ledger
from warpmill.models.status import fleet_status
from warpmill.models.tables import chunks
from warpmill.records.states import ChunkState, Outcome, Verdict
from warpmill.records.targets import CPU
from warpmill.records.versions import installed_versions
from warpmill.scoring.fleet import FleetPool
from warpmill.scoring.pool import ClosedError
from warpmill.scoring.questions import CODE_JSON, SCORE_JSON, Answer, Question, Rules, Score
from warpmill.system.settings import Settings


def test_only_workers_that_asked_to_score_get_answers(sandbox, fleet, asked, monkeypatch):
    one_of_each = {(case["target"], case["expect"]): case for case in cases() if case["kernel"] == "scale_add"}
    plain_cpp = "void scale_add(float* x, float* y, float a, float* out, int dim0) {\n"
    plain_cpp += "    for (int i = 0; i < dim0; ++i) out[i] = a * x[i] + y[i];\n}\n"
    standalone = {"kernel": "scale_add", "target": "cpu", "task": "standalone", "completion": plain_cpp}
    answers = with_ids([*one_of_each.values(), standalone | {"why": "plain C++", "expect": "pass"}], asked)
    (fleet.folder / "answers.jsonl").write_text("\n".join(map(json.dumps, answers)))
    plain, server = fleet.worker("cpu"), fleet.start("serve", "--dataset", asked, "--port", 0, "--submit")
    evaluation = fleet.start("eval", "answers.jsonl", "--dataset", asked, "--submit", "--json")
    wait_until(lambda: "warpmill worker --queue cpu --score" in fleet.log(evaluation))
    # A later job of kernels passes the answers by.
    assert fleet.finish(fleet.submit("--count", 1, "--target", "cpu", "--check", "none")).done == 1
    assert fleet.status(1).done == 0
    plain.send_signal(signal.SIGTERM)

    fleet.worker("cpu", "--score", lease=30)
    fleet.worker("gpu", "--score", lease=30)
    assert evaluation.wait(300) == 0, fleet.log(evaluation)
    results = json.loads(fleet.log(evaluation).splitlines()[-1])["results"]
    for name in ("WARPMILL_DATABASE_URL", "WARPMILL_BROKER_URL"):
        monkeypatch.setenv(name, fleet.env[name])
    with Scorer(asked, fleet=True) as scorer:
        scores = scorer.score([*answers, answers[0] | {"completion": "\0\ud83d"}])
    assert scores.pop().reward == 0
    assert misjudged(answers, scores) == []
    assert [(each["verdict"], each["reward"]) for each in results] == [(s.verdict, s.reward) for s in scores]
    assert [stored.judgements(fleet.database, job) for job in (1, 3)] == [{}, {}]

    served = Client(port_in(lambda: fleet.log(server))).call("/score", {"answers": answers[-1:]}).body["results"]
    assert served == [{name: results[-1][name] for name in served[0]}]


def work_or_vanish(database, is_fatal):
    """Be a worker for each waiting chunk. One with a fatal answer is lost as often as the ledger allows."""
    with database.snapshot() as connection:
        waiting = connection.scalars(select(chunks.c.id).filter_by(state=ChunkState.QUEUED)).all()
    for chunk in waiting:
        claim = ledger.claim(database, chunk, CPU, installed_versions(), "worker", 60, scores=True, sandbox=True)
        given = stored.load(database, claim.job.id, CPU.name, claim.positions)
        if any(is_fatal(CODE_JSON.validate_json(each.code)) for each in given.values()):
            with database.transaction() as connection:
                last_lease = {"expired_leases": ledger.MAX_EXPIRED_LEASES - 1, "lease_ends_at": 0}
                connection.execute(update(chunks).filter_by(id=chunk).values(last_lease))
                ledger.expire(connection)
        else:
            text = SCORE_JSON.dump_json(Score(Verdict.WRONG, "judged", scored=True)).decode()
            ledger.finish_scoring(database, claim, dict.fromkeys(given, text), {Outcome.MISMATCHED: len(given)})


def test_an_answer_that_loses_every_worker_fails_but_a_lost_fleet_gives_no_score(fleet, asked):
    question = Question.of(next(row for row in read_rows(asked) if row["target"] == "cpu"), "forward")
    answers = [Answer(question, code) for code in ("harmless", "fatal")]
    pool = FleetPool(Settings(database_url=fleet.url, broker_url=fleet.redis.url))

    def score(is_fatal):
        return pool.score(answers, Rules(seed=0, seconds=1), lambda _: work_or_vanish(fleet.database, is_fatal))

    with ThreadPoolExecutor(1) as thread, closing(pool):
        scores = score(lambda code: code == "fatal")
        assert [(scores[each].verdict, scores[each].scored) for each in answers] == [("wrong", True), ("crashed", True)]
        with pytest.raises(MachineError, match="even with the dataset's own answer"):
            score(lambda _: True)
        polls = []
        unanswered = thread.submit(pool.score, answers, Rules(seed=0, seconds=1), polls.append)
        wait_until(lambda: polls)
    assert isinstance(unanswered.exception(), ClosedError)
    assert fleet_status(fleet.database).backlog["cpu"] == 0


def test_a_worker_does_not_score_without_the_sandbox(fleet, without_landlock):
    refusal = warpmill("worker", "--queue", "cpu", "--score", env=fleet.env | without_landlock, status=1)
    assert "Landlock is not available" in refusal.stderr
