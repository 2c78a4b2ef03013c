"""What the server refuses. It runs in a thread, on a pool that cannot start its sandbox, so nothing is compiled."""

import json
import threading
from contextlib import ExitStack, closing, contextmanager
from itertools import repeat

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from tests.support.commands import read_rows, wait_until
from tests.support.serving import Client, reply_on
from warpmill.errors import UsageError, WarpmillError
from warpmill.scoring.export import Export
from warpmill.scoring.pool import LocalPool
from warpmill.scoring.protocol import Limits
from warpmill.scoring.questions import Rules
from warpmill.scoring.server import guard, openenv, running
from warpmill.scoring.server.episodes import QuestionPicker, Reset
from warpmill.scoring.server.queue import ScoringQueue
from warpmill.scoring.server.running import Server, listen, read_token
from warpmill.system.settings import Settings

TOKEN = "a-token-that-is-long-enough"


@contextmanager
def in_a_thread(asked, token=None, threads=1):
    # Warp cannot work in a folder with a space in its path.
    limits = Limits(sandboxed=True, memory_mb=512, scratch_dir=asked / "no such folder")
    with listen("127.0.0.1", 0, token) as listener, closing(LocalPool(limits, None, 1)) as pool:
        queue = ScoringQueue(Export(asked), pool, Rules(seed=0, seconds=5), capacity=2000, threads=threads)
        server, client = Server(queue, token), Client(listener.getsockname()[1], token)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        client.stop, client.pool = lambda: setattr(server, "should_exit", True), pool
        try:
            yield client
        finally:
            client.stop()
            thread.join()


@pytest.fixture(scope="module")
def server(asked):
    with in_a_thread(asked) as client:
        yield client


@pytest.fixture(scope="module")
def answer(asked):
    return {"id": min(Export(asked).places)[0], "target": "cpu", "task": "forward", "completion": "int x;"}


def say(socket, message):
    socket.send(message if isinstance(message, str | bytes) else json.dumps(message))
    return json.loads(socket.recv())["data"]


def test_beyond_loopback_a_token_is_needed():
    for host in ("0.0.0.0", "::", "", "example.invalid"):
        with pytest.raises(UsageError, match="WARPMILL_SERVE_TOKEN"):
            listen(host, 0, None)


def test_a_port_in_use_is_named(server):
    with pytest.raises(WarpmillError, match=f"127.0.0.1:{server.port}: Address already in use; choose"):
        listen("127.0.0.1", server.port, None)


def test_a_token_comes_from_a_file_or_the_environment_and_no_error_quotes_it(tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\r\n")
    assert read_token(Settings(serve_token="another" * 3), tmp_path / "token") == TOKEN
    assert read_token(Settings(serve_token=TOKEN), None) == TOKEN
    for weak in ("", "hunter2", "hunter2 " * 4):
        (tmp_path / "token").write_text(weak)
        with pytest.raises(UsageError, match="16 to 1,024") as refusal:
            read_token(Settings(), tmp_path / "token")
        assert "hunter2" not in str(refusal.value)


def test_every_route_but_health_needs_the_token(asked):
    with in_a_thread(asked, TOKEN) as server:
        paths = set(server.call("/openapi.json", Host="scorer.example").body["paths"]) - {"/health"}
        assert paths >= {"/score", "/verify", "/step"}
        for stranger in (Client(server.port), Client(server.port, TOKEN[:-1]), Client(server.port, "é")):
            assert {stranger.call(path, {}).status for path in paths} == {401}
            assert stranger.call("/health").status == 200
            with pytest.raises(InvalidStatus, match="403"):
                stranger.socket()


def test_a_web_page_cannot_call_it(server):
    assert server.call("/score", {"answers": []}, Origin="https://site.example").status == 403
    assert server.call("/score", {"answers": []}, Origin="null").status == 403
    assert server.call("/score", {"answers": []}, Host="site.example", Origin="http://site.example").status == 403
    assert server.call("/score", {"answers": []}, Host=f"localhost:{server.port}").body == {"results": []}
    with pytest.raises(InvalidStatus, match="403"):
        server.socket(origin="https://site.example")


def test_bad_input_is_refused_with_its_cause(server, answer):
    for path, body, status, cause in (
        ("/score", b"{oops", 422, "not JSON"),
        ("/score", b"\xff{}", 400, "parsing"),
        ("/score", b"[" * 100_000, 400, "parsing"),
        ("/score", b"", 422, "the body: Field required"),
        ("/score", {"answers": "x"}, 422, "`answers`: Input should be a valid list"),
        ("/score", {"answers": [answer, 7]}, 422, "answer 1: not an object"),
        ("/score", {"answers": [answer | {"task": "\ud83d"}]}, 422, "answer 0: `task`"),
        ("/score", {"answers": [answer | {"id": "feed"}]}, 422, "no cpu row with the id 'feed'"),
        ("/score", {"answers": [answer] * 1025}, 413, "limit of 1,024"),
        ("/verify", answer, 422, "`response`: Field required"),
        ("/verify", {"response": {"output": []}}, 422, "`id` is missing"),
        ("/step", {"action": {"completion": ""}}, 422, "`id` is missing"),
        ("/reset", {"task": "sideways"}, 422, "unknown task 'sideways'"),
        ("/reset", {"split": "test"}, 422, "give a `split` of real"),
        ("/reset", {"id": answer["id"]}, 422, "`target` must be given"),
        ("/reset", {"wording": 99}, 422, "unknown wording"),
    ):
        reply = server.call(path, body)
        assert (reply.status, cause in reply.body["detail"]) == (status, True), reply


def test_a_large_body_is_refused_before_it_has_all_come(server, monkeypatch):
    # Neither request is ever finished.
    announced = server.call("/score", b"", **{"Content-Length": str(33 << 20)})
    chunk = b"100000\r\n" + b" " * (1 << 20) + b"\r\n"
    chunked = server.call("/score", repeat(chunk, 33), **{"Transfer-Encoding": "chunked"})
    assert {(reply.status, "32 MB" in reply.body["detail"]) for reply in (announced, chunked)} == {(413, True)}
    monkeypatch.setattr(guard, "MAX_HELD_MB", 1)
    assert server.call("/score", b" " * (2 << 20)).status == 429
    assert server.call("/score", {"answers": []}).status == 200
    monkeypatch.setattr(guard, "MAX_BODY_SECONDS", 0.01)
    assert server.call("/score", b"{", **{"Content-Length": "9"}).status == 408


def test_a_session_outlives_bad_messages_but_not_a_huge_one(server):
    with server.socket() as socket:
        messages = ("{oops", b"\xff", [], {"type": "step"}, {"type": "step", "data": {"completion": ""}})
        codes = ["INVALID_JSON", "INVALID_JSON", "UNKNOWN_TYPE", "VALIDATION_ERROR", "SESSION_ERROR"]
        assert [say(socket, message)["code"] for message in messages] == codes
        with pytest.raises(ConnectionClosedError):
            say(socket, " " * (5 << 20))


def test_sessions_are_limited(server, monkeypatch):
    monkeypatch.setattr(openenv, "MAX_SESSIONS", 2)
    with ExitStack() as stack:
        for _ in range(2):
            assert say(stack.enter_context(server.socket()), {"type": "state"})["step_count"] == 0
        assert json.loads(stack.enter_context(server.socket()).recv())["data"]["code"] == "CAPACITY_REACHED"


def test_a_seed_decides_the_question_that_is_drawn(server):
    drawn = [server.call("/reset", {"seed": seed, "task": "gradient"}).body["observation"] for seed in (0, *range(8))]
    assert drawn[0] == drawn[1]
    assert len({(each["id"], each["target"]) for each in drawn}) > 1


def test_no_held_out_or_partly_reached_row_is_drawn(asked, tmp_path):
    row = next(row for row in read_rows(asked) if (row["kernel_name"], row["target"]) == ("scale_add", "cpu"))
    changes = {
        "fair": {},
        "held out": {"split": "test"},
        "partial": {"coverage": 0.9},
        "no code": {"standalone_forward": None},
    }
    (tmp_path / "cpu").mkdir()
    lines = (json.dumps(row | {"id": name, "split": "train"} | changed) for name, changed in changes.items())
    (tmp_path / "cpu" / "rows.jsonl").write_text("\n".join(lines))
    questions = QuestionPicker(Export(tmp_path))
    assert {questions.row_for(Reset(seed=seed))["id"] for seed in range(20)} == {"fair"}


def test_a_machines_fault_gives_no_reward_and_uses_no_attempt(asked, answer):
    with in_a_thread(asked) as server, server.socket() as socket:
        reply = server.call("/score", {"answers": [answer]})
        assert (reply.status, "WARPMILL_SCRATCH_DIR" in reply.body["detail"]) == (503, True)
        server.pool.close()
        say(socket, {"type": "reset", "data": answer})
        assert say(socket, {"type": "step", "data": answer})["code"] == "EXECUTION_ERROR"
        assert say(socket, {"type": "state"})["step_count"] == 0


def test_a_request_that_outlasts_a_stop_is_told_to_try_again(asked, answer, monkeypatch):
    monkeypatch.setattr(running, "_GRACE_SECONDS", 0)
    with in_a_thread(asked, threads=0) as server:
        waiting = server.send("/score", {"answers": [answer]})
        wait_until(server.queued)
        server.stop()
        assert reply_on(waiting)[:2] == (503, {"detail": "nothing was scored: the server is stopping"})
