import json
import threading
from collections import Counter
from dataclasses import replace

import pytest

from tests.support import system_calls
from tests.support.commands import environment, warpmill
from tests.support.model_server import model_server
from tests.support.warps import needs_warp
from warpmill import prompts
from warpmill.cli.bench import as_text
from warpmill.dataset.splits import BENCH_DOMAINS, split_of_shape
from warpmill.errors import UsageError, WarpmillError
from warpmill.records.fingerprint import describe
from warpmill.scoring.bench.asking import Sampling, Server
from warpmill.scoring.bench.questions import SET_HASHES, frozen_set, read_set, set_file, write_set
from warpmill.scoring.bench.responses import NoAnswerError, Reply, reply_in
from warpmill.scoring.bench.transcript import Transcript, usual_path
from warpmill.scoring.rates import wilson_interval

SAMPLING = Sampling(model="org/tiny", chat=True, temperature=0.0, max_tokens=None)
# Each set's hash, and its questions by origin and by task.
RELEASED = {
    1: (
        "d91ea4a7148b62dd72b485420b2ed43c",
        {"generated": 223, "real": 77},
        {"backward": 75, "forward": 122, "python": 103},
    ),
    2: (
        "2659d94b6df59c1f9cbec85ac91eebdb",
        {"generated": 237, "real": 63},
        {"backward": 30, "forward": 30, "gradient": 105, "python": 30, "standalone": 105},
    ),
}
SET_HASH = SET_HASHES[1]


@pytest.fixture
def some():
    return frozen_set(1).questions[:20]


def asked(url, questions, sampling=SAMPLING, concurrency=2, seconds=30):
    replies = {}
    faults = Server(url, sampling, concurrency, seconds).ask(questions, lambda q, reply: replies.update({q.key: reply}))
    return replies, faults


@pytest.mark.parametrize("version", SET_HASHES)
def test_a_whole_set_is_stored_and_is_never_in_train(version):
    _, set_hash, questions = frozen_set(version)
    origins, tasks = Counter(each.origin for each in questions), Counter(each.task for each in questions)
    assert (set_hash, origins, tasks) == RELEASED[version]
    assert len({question.row["id"] for question in questions}) == len(questions)
    generated = [each.row for each in questions if each.origin == "generated"]
    assert {split_of_shape(describe(row["python_source"]).structure_hash) for row in generated} == {"test"}
    assert version == 1 or {row["domain"] for row in generated} == set(BENCH_DOMAINS)
    assert len({(each.row["target"], each.task) for each in questions}) == 2 * len(tasks)
    assert {question.wording for question in questions} == {1, 2, 3}


@pytest.mark.parametrize("version", SET_HASHES)
def test_each_of_warps_examples_keeps_its_credit(version):
    sources = [question.source for question in frozen_set(version).questions if question.origin == "real"]
    assert {source["license"] for source in sources} == {"Apache-2.0"}
    assert all("NVIDIA" in each["copyright"] and each["file"].startswith("warp/examples/") for each in sources)


def test_the_newest_set_is_the_default_and_an_unknown_one_is_refused(tmp_path):
    assert frozen_set().version == max(RELEASED)
    with model_server(str) as (url, requests):
        done = warpmill("bench", "--model", "m", "--base-url", url, "--set", 0, cwd=tmp_path, status=2)
    assert "unknown set 0; choose from 1" in done.stderr
    assert (requests, list(tmp_path.iterdir())) == ([], [])


def test_a_set_is_read_as_it_was_written_and_is_never_overwritten(tmp_path, some):
    path = tmp_path / "set.jsonl.xz"
    assert read_set(path, 2, write_set(path, 2, some)).questions == some
    with pytest.raises(FileExistsError):
        write_set(path, 2, some[:1])


@pytest.mark.parametrize(
    ("version", "column"), [(1, "prompt"), (1, "python_source"), (1, "ir_forward"), (2, "prompt"), (2, "test_case")]
)
def test_a_set_with_a_changed_text_is_refused(tmp_path, some, version, column):
    question = next(each for each in some if each.task == "forward")
    change = {"prompt": "?"} if column == "prompt" else {"row": question.row | {column: f"{question.row[column]} "}}
    set_hash = write_set(tmp_path / "true.xz", version, [question])
    write_set(tmp_path / "changed.xz", version, [replace(question, **change)])
    with pytest.raises(WarpmillError, match="do not match their hash"):
        read_set(tmp_path / "changed.xz", version, set_hash)


def test_a_set_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "cut.xz").write_bytes(set_file(1).read_bytes()[:1000])
    with pytest.raises(WarpmillError, match="cannot read the benchmark's questions"):
        read_set(tmp_path / "cut.xz", 1, SET_HASH)


@needs_warp("1.20", "the headers that the set was frozen with")
def test_there_is_no_score_until_every_question_is_answered_and_none_is_asked_twice(sandbox, tmp_path, some):
    right = {q.prompt: f"Here it is:\n```\n{prompts.answer(q.row, q.task)}```\n" for q in some[:5]}
    # The third answer needs a GPU, which must not take it out of the rate.
    needs_gpu = right[some[2].prompt].replace("\n{\n", '\n{\nasm volatile("membar.gl;");\n')
    # The fourth passes only if it cannot open the file that has the right answers. Its code may not say "warpmill".
    (tmp_path / "set").symlink_to(set_file(1))
    cannot_look = system_calls.right_only_if(some[3].row, f"!({system_calls.read(tmp_path / 'set')})")
    odd = {some[0].prompt: 400, some[1].prompt: "I cannot.", some[2].prompt: needs_gpu, some[3].prompt: cannot_look}
    with model_server(lambda prompt: odd.get(prompt) or right[prompt]) as (url, requests):
        command = (
            "bench",
            "--model",
            "org/tiny",
            "--base-url",
            url,
            "--set",
            1,
            "--limit",
            5,
            "--jobs",
            1,
            "--no-device",
        )
        first = warpmill(*command, cwd=tmp_path, env=environment(OPENAI_API_KEY="hunter2"), status=1)
        del odd[some[0].prompt]
        second = warpmill(*command, "--json", cwd=tmp_path)
    assert first.stdout == ""
    assert all(words in first.stderr for words in ("1 of 5 questions", "refused Bearer ***", "the same command again"))
    assert requests[0]["key"] == "Bearer hunter2"
    assert [request["messages"][0]["content"] for request in requests[5:]] == [some[0].prompt]
    result = json.loads(second.stdout)
    assert [each["verdict"] for each in result["results"]] == ["passed", "compile_error", "not_run", "passed", "passed"]
    assert (result["set_hash"], result["whole_set"], result["device"]) == (SET_HASH, False, "cpu")
    assert (result["not_run"], result["unscored_questions"], result["pass_at_1"]) == (1, 0, 0.6)
    assert result["confidence_interval"] == pytest.approx([0.2307, 0.8824], abs=1e-4)
    assert ["all", "5", "0.800", "0.600"] in [line.split()[:4] for line in as_text(result).splitlines()]


def test_a_server_that_dies_is_asked_no_more_and_its_answers_are_kept(some, monkeypatch):
    monkeypatch.setattr("warpmill.scoring.bench.asking._RETRIES", 0)
    dead = {question.prompt for question in some[2:]}
    with model_server(lambda prompt: None if prompt in dead else "code") as (url, requests):
        replies, faults = asked(url, some, concurrency=1)
    assert (list(replies), len(requests)) == ([some[0].key, some[1].key], 3)
    assert faults[0].startswith("Connection error")


def chat(content, ending, **fields):
    return {"choices": [{"finish_reason": ending, "message": {"role": "assistant", "content": content, **fields}}]}


# As the two servers sent them for SmolLM2-135M-Instruct, but for their ids and timings.
SEEN = {
    "llama.cpp": (
        b'{"choices":[{"finish_reason":"length","index":0,"message":{"role":"assistant","content":"I\'m counting"}}],'
        b'"model":"smol.gguf","system_fingerprint":"b1-3c585b3","object":"chat.completion"}',
        ("I'm counting", True),
    ),
    "llama.cpp, plain": (
        b'{"choices":[{"text":"123","index":0,"logprobs":null,"finish_reason":"length"}],"object":"text_completion"}',
        ("123", True),
    ),
    "transformers": (
        b'{"choices":[{"finish_reason":"stop","index":0,"message":{"content":"Hello! How can I help you today?",'
        b'"role":"assistant"}}],"object":"chat.completion","usage":{"completion_tokens":10,"prompt_tokens":33}}',
        ("Hello! How can I help you today?", False),
    ),
    "transformers, plain": (
        b'{"choices":[{"finish_reason":"length","index":0,"text":"123"}],"object":"text_completion"}',
        ("123", True),
    ),
}


@pytest.mark.parametrize("server", SEEN)
def test_the_replies_of_real_servers_are_read(server):
    body, reply = SEEN[server]
    assert reply_in(body) == reply


@pytest.mark.parametrize(
    ("body", "reply"),
    [
        *((chat("x", ending), ("x", False)) for ending in ("eos_token", "stop_sequence", "end_turn", None)),
        *((chat("x", ending), ("x", True)) for ending in ("MAX_TOKENS", "model_length", "repetition")),
        *((chat(None, ending), ("", False)) for ending in ("stop", "tool_calls", "content_filter", "refusal")),
        (chat([{"type": "text", "text": "x"}], "stop", reasoning="y"), ("x", False)),
        (chat(None, "length", reasoning_content="y"), ("<think>\ny", True)),
    ],
)
def test_whatever_the_model_itself_says_is_its_answer(body, reply):
    assert reply_in(json.dumps(body).encode()) == reply


@pytest.mark.parametrize(
    "body",
    [
        *(chat("half", ending) for ending in ("abort", "error", "cancelled", "unload", {"type": "abort"})),
        chat("", None),
        chat("half", "stop") | {"error": {"message": "out of memory"}},
    ],
)
def test_a_generation_that_the_server_broke_off_is_no_answer(body):
    with pytest.raises(NoAnswerError):
        reply_in(json.dumps(body).encode())


def test_the_limit_on_tokens_is_sent_under_the_name_that_the_server_takes(some):
    refusal = 400, {"error": {"message": "no", "param": "max_tokens", "code": "unsupported_parameter"}}
    with model_server(lambda _: refusal if "max_tokens" in requests[-1] else "code") as (url, requests):
        replies, faults = asked(url, some[:2], replace(SAMPLING, max_tokens=9), concurrency=1)
    assert (len(replies), faults) == (2, [])
    limits = [(request.get("max_tokens"), request.get("max_completion_tokens")) for request in requests]
    assert limits == [(9, None), (None, 9), (None, 9)]


def test_requests_run_side_by_side_and_are_tried_again(some):
    together, tries = threading.Barrier(4, timeout=30), Counter()

    def reply(prompt):
        tries[prompt] += 1
        return {1: 429, 2: 503}.get(tries[prompt]) or f"{together.wait()}"

    with model_server(reply) as (url, _):
        replies, faults = asked(url, some[:4], concurrency=4)
    assert (sorted(each.completion for each in replies.values()), faults) == (["0", "1", "2", "3"], [])


def test_a_base_model_is_asked_for_plain_completions(some):
    with model_server(str.upper) as (url, requests):
        replies, _ = asked(url, some[:1], replace(SAMPLING, chat=False))
    assert replies == {some[0].key: Reply(some[0].prompt.upper(), False)}
    assert (requests[0]["path"], requests[0]["max_tokens"]) == ("/v1/completions", None)


@pytest.mark.parametrize("body", [b"<html>", b"{}", b"[]", b"null", b'{"choices": []}', b'{"choices": [{}]}', b"\xff"])
def test_a_reply_that_is_no_completion_is_no_answer(some, body):
    with model_server(lambda _: body) as (url, _):
        assert asked(url, some[:1]) == ({}, ["its reply is no completion"])


@pytest.mark.parametrize(("status", "sent"), [(401, 1), (404, 1), (400, 16)])
def test_a_server_that_refuses_everything_is_not_asked_everything(some, status, sent):
    with model_server(lambda _: status) as (url, requests):
        replies, faults = asked(url, some, concurrency=1)
    assert (replies, len(requests)) == ({}, sent)
    assert str(status) in faults[0]


@pytest.mark.parametrize("url", ["localhost:8000", "http://", "http://me:hunter2@host/v1", "http://host/?key=hunter2"])
def test_a_bad_url_is_refused_without_its_secret(url):
    with pytest.raises(UsageError) as refusal:
        Server(url, SAMPLING, 1, 1)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_transcript_outlives_a_kill_and_an_editor(tmp_path, some, encoding):
    path = tmp_path / "answers.jsonl"
    for question in some[:2]:
        Transcript(path, SET_HASH, SAMPLING).add(question, Reply("é\u2028", False))
    path.write_text("\n" + path.read_text()[:-20], encoding, newline="\r\n")
    Transcript(path, SET_HASH, SAMPLING).add(some[2], Reply("", True))
    assert list(map(Transcript(path, SET_HASH, SAMPLING).reply_to, some[:3])) == [("é\u2028", False), None, ("", True)]


def test_answers_of_two_models_are_never_mixed(tmp_path, some):
    path = tmp_path / "answers.jsonl"
    Transcript(path, SET_HASH, SAMPLING).add(some[0], Reply("", False))
    with pytest.raises(WarpmillError, match="another temperature"):
        Transcript(path, SET_HASH, replace(SAMPLING, temperature=1.0))
    with pytest.raises(WarpmillError, match="another set_hash"):
        Transcript(path, "0" * 32, SAMPLING)
    path.write_text("my notes")
    with pytest.raises(WarpmillError, match="line 1: `bench` did not write it"):
        Transcript(path, SET_HASH, SAMPLING)
    assert path.read_text() == "my notes"
    assert len({usual_path(Server(f"http://127.0.0.1:{port}", SAMPLING, 1, 1), SET_HASH) for port in (1, 2)}) == 2


def test_the_interval_holds_at_the_ends():
    assert wilson_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert wilson_interval(10, 10) == pytest.approx((0.7225, 1), abs=1e-4)
