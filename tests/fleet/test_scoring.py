import json
import signal

from tests.support.answers import cases, misjudged, with_ids
from tests.support.commands import wait_until, warpmill
from warpmill import Scorer
from warpmill.models import answers as stored


def test_only_workers_that_asked_to_score_get_answers(sandbox, fleet, asked, monkeypatch):
    one_of_each = {(case["target"], case["expect"]): case for case in cases() if case["kernel"] == "scale_add"}
    plain_cpp = "void scale_add(float* x, float* y, float a, float* out, int dim0) {\n"
    plain_cpp += "    for (int i = 0; i < dim0; ++i) out[i] = a * x[i] + y[i];\n}\n"
    standalone = {"kernel": "scale_add", "target": "cpu", "task": "standalone", "completion": plain_cpp}
    answers = with_ids([*one_of_each.values(), standalone | {"why": "plain C++", "expect": "pass"}], asked)
    (fleet.folder / "answers.jsonl").write_text("\n".join(map(json.dumps, answers)))
    plain = fleet.worker("cpu")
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


def test_a_worker_does_not_score_without_the_sandbox(fleet, without_landlock):
    refusal = warpmill("worker", "--queue", "cpu", "--score", env=fleet.env | without_landlock, status=1)
    assert "Landlock is not available" in refusal.stderr
