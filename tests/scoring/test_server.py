"""`warpmill serve`, as a process with a real scorer. One test uses it all, so that one process starts and warms it."""

import json
import os
import runpy
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import environment, read_rows, wait_until, warpmill
from tests.support.kernels import CASES
from tests.support.serving import reply_on, served
from warpmill import prompts

EXAMPLES = Path(__file__).parents[2] / "examples"
TOKEN = "a-token-that-is-long-enough"
RIGHT = """extern "C" void scale_add(const float* x, const float* y, float a, float* out, int dim0) {
    for (int i = 0; i < dim0; ++i) out[i] = a * x[i] + y[i];
}"""
WRONG = RIGHT.replace("+ y", "- y")


@pytest.fixture(scope="module")
def rows(asked):
    return {row["kernel_name"]: row for row in read_rows(asked) if row["target"] == "cpu"}


@pytest.fixture(scope="module")
def question(rows):
    return {"id": rows["scale_add"]["id"], "target": "cpu", "task": "standalone"}


def rollout(question, text):
    output = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]},
    ]
    return question | {"responses_create_params": {"input": "Write it."}, "response": {"output": output}}


def check_score(server, question, unrunnable):
    answers = [question | {"completion": text} for text in (RIGHT, WRONG, None, "\ud83d")]
    results = server.call("/score", {"answers": [*answers, unrunnable]}).body["results"]
    assert [each["verdict"] for each in results] == ["passed", "wrong", "compile_error", "compile_error", "not_run"]
    assert [each["reward"] for each in results if each["verdict"] != "wrong"] == [1, 0, 0, None]
    assert all(each["reason"] and isinstance(each["log"], str) for each in results)
    assert (results[0]["log"], "out" in results[1]["log"]) == ("", True)
    return results[1]


def check_openenv(server, question, prompt, wrong):
    with server.socket() as socket:

        def say(kind, **data):
            socket.send(json.dumps({"type": kind, "data": data}))
            return json.loads(socket.recv())["data"]

        assert say("reset", **question)["observation"]["prompt"] == prompt
        # An action cannot change the question.
        first = say("step", completion=WRONG, task="python")
        assert (first["reward"], first["done"]) == (wrong["reward"], False)
        assert (first["observation"]["log"], first["observation"]["reason"]) == (wrong["log"], wrong["reason"])
        second = say("step", completion=RIGHT)
        assert (second["reward"], second["done"], say("state")["step_count"]) == (1, True, 2)
        assert say("step", completion=RIGHT)["code"] == "SESSION_ERROR"
        say("reset", **question, attempts=1)
        assert say("step", completion="")["done"]
    assert server.call("/step", {"action": question | {"completion": RIGHT}}).body["reward"] == 1


def check_nemo_gym(server, question, unrunnable):
    sent = rollout(question, RIGHT)
    assert server.call("/seed_session", sent).body == {}
    passed = server.call("/ng-rollout/7/verify", sent).body
    assert passed == passed | sent | {"reward": 1, "mask_sample": False}
    masked = server.call("/verify", rollout({"verifier_metadata": unrunnable}, "\ud83d")).body
    assert (masked["mask_sample"], masked["failure_reason"]) == (True, masked["reason"])
    metrics = server.call("/aggregate_metrics", {"verify_responses": [passed, masked]}).body
    assert metrics["key_metrics"] == {"mean/reward": 1, "mean/passed": 1}


def check_the_example(server, question, monkeypatch):
    reward = runpy.run_path(EXAMPLES / "served_reward.py")["ServedReward"](server.url).reward
    columns = {name: [value] for name, value in question.items()}
    with pytest.raises(RuntimeError, match="401"):
        reward([RIGHT], **columns)
    monkeypatch.setenv("WARPMILL_SERVE_TOKEN", TOKEN)
    assert reward([[{"role": "assistant", "content": RIGHT}]], **columns, prompts=[""]) == [1]


def check_a_busy_server_that_is_stopped(server, question):
    """While the pool's process is frozen, requests pile up. They are finished after SIGTERM, once it thaws."""
    (pool,) = (pid for pid, (command, _) in server.processes().items() if "scoring.pool" in command)
    os.kill(pool, signal.SIGSTOP)
    try:
        kept, dropped = (server.send("/score", {"answers": [question | {"completion": RIGHT}] * 4}) for _ in range(2))
        wait_until(lambda: server.queued() == 8)
        refused = server.call("/verify", rollout(question, RIGHT))
        assert (refused.status, refused.headers["Retry-After"]) == (429, "2")
        dropped.close()
        wait_until(lambda: server.queued() == 4)
        server.process.terminate()
        wait_until(lambda: "stopping" in server.log())
    finally:
        os.kill(pool, signal.SIGCONT)
    assert [result["reward"] for result in reply_on(kept).body["results"]] == [1] * 4
    assert server.process.wait() == 0
    assert (server.processes(), list(server.scratch.iterdir())) == ({}, [])


def test_a_server_scores_in_each_protocol_and_stops_cleanly(sandbox, asked, rows, question, tmp_path, monkeypatch):
    # This kernel has no gradient to write.
    unrunnable = {"id": rows["any_negative"]["id"], "target": "cpu", "task": "gradient", "completion": RIGHT}
    with served(tmp_path, asked, "--queue", 8, token=TOKEN) as server:
        wrong = check_score(server, question, unrunnable)
        check_openenv(server, question, prompts.prompt(rows["scale_add"], "standalone"), wrong)
        check_nemo_gym(server, question, unrunnable)
        check_the_example(server, question, monkeypatch)
        assert server.call(f"/nowhere?token={TOKEN}").status == 404
        check_a_busy_server_that_is_stopped(server, question)
        assert TOKEN not in server.log()
        assert "Traceback" not in server.log()


def test_a_server_does_not_start_without_the_sandbox(asked, without_landlock):
    refusal = warpmill("serve", "--dataset", asked, "--port", 0, env=environment(**without_landlock), status=1).stderr
    assert "Landlock is not available" in refusal
    assert "--no-sandbox" not in refusal


@pytest.fixture(scope="module")
def run_client(sandbox, asked, question, tmp_path_factory):
    """Run a script of cases/clients against a server with a token and one without, and return what it prints."""
    python = os.environ.get("CLIENTS_PYTHON") or pytest.skip("`make test-clients` installs the clients and runs this")
    folder = tmp_path_factory.mktemp("clients")

    def run(name):
        given = json.dumps([guarded.url, unguarded.url, question, [WRONG, RIGHT]])
        env = environment(WARPMILL_SERVE_TOKEN=TOKEN, PYTHONPATH=EXAMPLES)
        done = subprocess.run([python, CASES / "clients" / name], input=given, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    with served(folder / "guarded", asked, token=TOKEN) as guarded, served(folder / "unguarded", asked) as unguarded:
        yield run


def test_openenvs_own_client_plays_an_episode(run_client, rows):
    found = run_client("with_openenv.py")
    asked, wrong, right = found["results"]
    assert (asked["prompt"], asked["reward"]) == (prompts.prompt(rows["scale_add"], "standalone"), None)
    assert (wrong["verdict"], wrong["done"], right["reward"], right["done"]) == ("wrong", False, 1, True)
    assert found["steps"] == 2
    assert "call reset" in found["refusal"]
    assert set(found["criteria"].values()) == {True}


def test_nemo_gyms_own_client_verifies_rollouts(run_client):
    found = run_client("with_nemo_gym.py")
    assert found["sessions"] == ["s", "s"]
    assert found["rewards"][0] < found["rewards"][1] == 1
    assert found["relayed"] == found["rewards"]
    assert found["metrics"]["mean/passed"] == 0.5
