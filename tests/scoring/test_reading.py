import json
import os
from pathlib import Path

import pytest

from warpmill.cli.display import result_text
from warpmill.errors import WarpmillError
from warpmill.records.states import Verdict
from warpmill.scoring import predictions
from warpmill.scoring.predictions import read_predictions
from warpmill.scoring.questions import Score
from warpmill.scoring.rates import Tally, pass_at, rates

pytestmark = pytest.mark.fast

LINE = json.dumps(
    {"id": "ab", "target": "cpu", "task": "forward", "completion": "é\u2028x", "model": "m"}, ensure_ascii=False
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them_are_read(tmp_path, encoding):
    (tmp_path / "p").write_bytes(f"{LINE}\r\n\r\n  \r\n{LINE}".encode(encoding))
    assert [(p.line, p.completion) for p in read_predictions(tmp_path / "p")] == [(1, "é\u2028x"), (4, "é\u2028x")]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("{oops", "not JSON"),
        ("[1]", "not an object"),
        ('{"id": "a"}', "`target` is missing"),
        (LINE.replace("cpu", "tpu"), "'tpu'"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, bad, cause):
    (tmp_path / "p").write_text(f"{LINE}\n\n{bad}\n")
    with pytest.raises(WarpmillError, match=f"line 3: .*{cause}"):
        list(read_predictions(tmp_path / "p"))


def test_joined_files_and_half_a_surrogate_pair_are_read(tmp_path):
    cut = LINE.replace("x", "\\ud83d").replace("cpu", " CPU")
    (tmp_path / "p").write_bytes(f"{LINE}\n".encode("utf-8-sig") + cut.encode("utf-8-sig"))
    assert [(p.target, p.completion[-1]) for p in read_predictions(tmp_path / "p")] == [("cpu", "x"), ("cpu", "?")]


def test_a_pipe_is_read_as_it_comes():
    reading, writing = os.pipe()
    answers = read_predictions(Path(f"/dev/fd/{reading}"))
    os.write(writing, f"{LINE}\r\n".encode("utf-16"))
    assert next(answers).line == 1
    os.write(writing, f"\r{LINE}".encode("utf-16-le"))
    os.close(writing)
    assert [answer.line for answer in answers] == [3]
    os.close(reading)


def test_bad_bytes_an_endless_line_and_an_empty_file_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(predictions, "MAX_LINE_CHARACTERS", 1000)
    for rest, cause in ((b"caf\xe9", "not UTF-8"), (b"x" * 1001, "longer than the limit of 1,000")):
        (tmp_path / "p").write_bytes(f"{LINE}\n\n".encode() + rest)
        with pytest.raises(WarpmillError, match=f"line 3: {cause}"):
            list(read_predictions(tmp_path / "p"))
    with pytest.raises(WarpmillError, match="holds no answers"):
        list(read_predictions(Path(os.devnull)))


def tally(*scores):
    counts = Tally()
    for score in scores:
        counts.add(score)
    return counts


def test_only_a_question_that_cannot_be_run_leaves_the_rates():
    passed = Score(Verdict.PASSED, "", 1, compiled=True, scored=True)
    needs_a_gpu = Score(Verdict.NOT_RUN, "", compiled=True, scored=True)
    unscored = Score(Verdict.NOT_RUN, "")
    for failed in (needs_a_gpu, unscored):
        found = rates([tally(passed, passed), tally(passed, failed), tally(unscored, unscored)])
        assert (found["pass_at_1"], found["unscored_questions"]) == (0.75, 1)
        assert found["compile_rate"] == (1 if failed.compiled else 0.75)
    assert rates([tally(passed), tally(needs_a_gpu)])["pass_at_1"] == 0.5


def test_a_reason_is_printed_as_it_is_but_for_control_characters():
    result = {"line": 1, "id": "ab", "target": "cpu", "task": "forward", "verdict": "wrong", "relatives": 0}
    words = """'größe' is not "C:\\" """
    assert result_text(result | {"reason": f"{words}\x1b[2J\n\u202e"}).endswith(f"{words}\\x1b[2J\\n\\u202e")


def test_pass_at_k():
    assert [pass_at(k, 4, 1) for k in (1, 2, 4)] == [0.25, 0.5, 1.0]
    assert pass_at(3, 4, 0) == 0
