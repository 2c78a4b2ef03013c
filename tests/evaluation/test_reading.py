import json

import pytest

from warpmill.errors import WarpmillError
from warpmill.evaluation.code import extract_code, same_code
from warpmill.evaluation.predictions import read_predictions
from warpmill.evaluation.scores import pass_at

PRELUDE = "struct wp_args_k {\n    int n;\n};\n"
CPP = PRELUDE + "template <bool b>\nstatic void k_cpu_kernel_forward(\n    int a)\n{\n    return;\n}\n"
PYTHON = "import warp as wp\n\n\n@wp.kernel\ndef k(a: wp.array[float]):\n    a[0] = 1.0\n"
LINE = json.dumps(
    {"id": "ab", "target": "cpu", "task": "forward", "completion": "é\u2028x", "model": "m"}, ensure_ascii=False
)


@pytest.mark.parametrize(("code", "is_python"), [(CPP, False), (PYTHON, True)])
@pytest.mark.parametrize(
    "wrapping",
    [
        "CODE",
        "\ufeffCODE",
        "```\nCODE```",
        "Here it is:\n\n```c++\nCODE```\n\nIt's {done}.",
        "Sure! ```cuda\nCODE",
        "Here is the code:\n\nCODE\nThis is what Warp generates, and that's all.\nThanks",
        "You gave\n```text\nsomething else\n```\nso:\n~~~\nCODE~~~\nUse it like\n```sh\nrun it\n```",
    ],
)
def test_code_is_found_in_fences_and_prose(code, is_python, wrapping):
    for newline in ("\n", "\r\n"):
        assert extract_code(wrapping.replace("CODE", code).replace("\n", newline), is_python) == code


def test_a_prelude_in_its_own_fence_is_kept_and_a_draft_is_dropped():
    prelude, function = CPP.split("template")
    completion = f"```\n{prelude}```\nfirst\n```\ntemplate{function}// draft\n```\nbetter\n```\ntemplate{function}```"
    assert same_code(extract_code(completion, False), CPP, False)


def test_an_exact_match_ignores_layout_and_comments_only():
    assert same_code(CPP, CPP.replace("    ", "\t").replace("return;", "return ; // bye"), False)
    assert not same_code(CPP, CPP.replace("int a", "int b"), False)
    assert same_code(PYTHON, PYTHON.replace("1.0", "1.  # one"), True)
    assert not same_code(PYTHON, PYTHON.replace("1.0", "2.0"), True)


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
