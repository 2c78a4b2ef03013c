import json
import threading
from collections import Counter
from dataclasses import replace

import pytest

from tests.support.commands import environment, warpmill
from tests.support.model_server import model_server
from warpmill import prompts
from warpmill.dataset.splits import split_of_shape
from warpmill.errors import UsageError, WarpmillError
from warpmill.records.fingerprint import describe
from warpmill.scoring.bench.asking import Reply, Sampling, Server, Transcript, usual_path
from warpmill.scoring.bench.questions import SET_FILE, SET_HASH, frozen_questions, read_set, write_set
from warpmill.scoring.rates import wilson_interval

SAMPLING = Sampling(model="org/tiny", chat=True, temperature=0.0, max_tokens=None)


@pytest.fixture
def some():
    return frozen_questions()[:20]


def asked(url, questions, sampling=SAMPLING, concurrency=2, seconds=30):
    replies = {}
    faults = Server(url, sampling, concurrency, seconds).ask(questions, lambda q, reply: replies.update({q.key: reply}))
    return replies, faults


def test_the_whole_set_is_stored_and_is_never_in_train():
    questions = frozen_questions()
    assert SET_HASH == "d91ea4a7148b62dd72b485420b2ed43c"
    assert len({question.row["id"] for question in questions}) == 300
    assert Counter(question.origin for question in questions) == {"generated": 223, "real": 77}
    kernels = [describe(each.row["python_source"]) for each in questions if each.origin == "generated"]
    assert {split_of_shape(kernel.structure_hash) for kernel in kernels} == {"test"}
    assert len({(each.row["target"], each.task, each.wording) for each in questions}) == 2 * 3 * 3


def test_each_of_warps_examples_keeps_its_credit():
    sources = [question.source for question in frozen_questions() if question.origin == "real"]
    assert {source["license"] for source in sources} == {"Apache-2.0"}
    assert all("NVIDIA" in each["copyright"] and each["file"].startswith("warp/examples/") for each in sources)


def test_a_set_is_read_as_it_was_written_and_is_never_overwritten(tmp_path, some):
    path = tmp_path / "set.jsonl.xz"
    assert read_set(path, write_set(path, some)) == some
    with pytest.raises(FileExistsError):
        write_set(path, some[:1])


@pytest.mark.parametrize("column", ["python_source", "ir_forward", "warp_version"])
def test_a_set_with_a_changed_text_is_refused(tmp_path, some, column):
    question = next(each for each in some if each.task == "forward")
    set_hash = write_set(tmp_path / "true.xz", [question])
    write_set(tmp_path / "changed.xz", [replace(question, row=question.row | {column: question.row[column] + " "})])
    with pytest.raises(WarpmillError, match="do not match their hash"):
        read_set(tmp_path / "changed.xz", set_hash)


def test_a_set_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "cut.xz").write_bytes(SET_FILE.read_bytes()[:1000])
    with pytest.raises(WarpmillError, match="cannot read the benchmark's questions"):
        read_set(tmp_path / "cut.xz", SET_HASH)


def test_bench_counts_the_unanswered_as_failed_and_asks_only_them_again(sandbox, tmp_path):
    questions = frozen_questions()[:5]
    right = {q.prompt: f"Here it is:\n```\n{prompts.answer(q.row, q.task)}```\n" for q in questions}
    odd = {questions[0].prompt: 400, questions[1].prompt: "I cannot."}
    with model_server(lambda prompt: odd.get(prompt) or right[prompt]) as (url, requests):
        command = ("bench", "--model", "org/tiny", "--base-url", url, "--limit", 5, "--jobs", 1, "--no-device")
        first = warpmill(*command, "--json", cwd=tmp_path, env=environment(OPENAI_API_KEY="hunter2"))
        odd.clear()
        second = warpmill(*command, cwd=tmp_path)
    result = json.loads(first.stdout)
    assert [each["verdict"] for each in result["results"]] == ["unanswered", "compile_error", *["passed"] * 3]
    assert (result["set_hash"], result["whole_set"], result["device"]) == (SET_HASH, False, "cpu")
    assert (result["unanswered"], result["pass_at_1"]) == (1, 0.6)
    assert result["confidence_interval"] == pytest.approx([0.2307, 0.8824], abs=1e-4)
    assert requests[0]["key"] == "Bearer hunter2"
    assert "refused Bearer ***" in first.stderr
    assert [request["messages"][0]["content"] for request in requests[5:]] == [questions[0].prompt]
    assert ["all", "5", "0.800", "0.800"] in [line.split()[:4] for line in second.stdout.splitlines()]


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
        Transcript(path, SAMPLING).add(question, Reply("é\u2028", False))
    path.write_text("\n" + path.read_text()[:-20], encoding, newline="\r\n")
    Transcript(path, SAMPLING).add(some[2], Reply("", True))
    assert list(map(Transcript(path, SAMPLING).reply_to, some[:3])) == [("é\u2028", False), None, ("", True)]


def test_answers_of_two_models_are_never_mixed(tmp_path, some):
    path = tmp_path / "answers.jsonl"
    Transcript(path, SAMPLING).add(some[0], Reply("", False))
    with pytest.raises(WarpmillError, match="another temperature"):
        Transcript(path, replace(SAMPLING, temperature=1.0))
    path.write_text("my notes")
    with pytest.raises(WarpmillError, match="line 1: `bench` did not write it"):
        Transcript(path, SAMPLING)
    assert path.read_text() == "my notes"
    assert len({usual_path(Server(f"http://127.0.0.1:{port}", SAMPLING, 1, 1)) for port in (1, 2)}) == 2


def test_the_interval_holds_at_the_ends():
    assert wilson_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert wilson_interval(10, 10) == pytest.approx((0.7225, 1), abs=1e-4)
