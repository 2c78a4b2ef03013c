import json

import pytest

from warpmill.errors import WarpmillError
from warpmill.scoring.predictions import read_predictions
from warpmill.scoring.rates import pass_at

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
        read_predictions(tmp_path / "p")


def test_joined_files_and_half_a_surrogate_pair_are_read(tmp_path):
    cut = LINE.replace("x", "\\ud83d").replace("cpu", " CPU")
    (tmp_path / "p").write_bytes(f"{LINE}\n".encode("utf-8-sig") + cut.encode("utf-8-sig"))
    assert [(p.target, p.completion[-1]) for p in read_predictions(tmp_path / "p")] == [("cpu", "x"), ("cpu", "?")]


def test_pass_at_k():
    assert [pass_at(k, 4, 1) for k in (1, 2, 4)] == [0.25, 0.5, 1.0]
    assert pass_at(3, 4, 0) == 0
