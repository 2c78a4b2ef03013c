import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from warpmill import prompts
from warpmill.scoring.replies.code import extract_code, same_code

CPP = {
    "HEAD": "struct wp_args_k {\n    int n;\n};\n",
    "HELPER": "// It's {half.\ninline CUDA_CALLABLE float half(float v)\n{\n    return v / 2.0f;\n}\n",
    "KERNEL": "template <bool b>\nstatic void k_cpu_kernel_forward(\n    wp_args_k *args)\n{\n"
    "    const int i = args->n;\n    args->n = half(i);\n}\n",
    "USAGE": "int main()\n{\n    wp_args_k args;\n    k_cpu_kernel_forward<true>(&args);\n}\n",
    "CALL": "const int n = 8;\nk_cpu_kernel_forward<<<1, n>>>(args);\n",
    "EXCERPT": "const int i = args->n;\n",
    "SIGNATURE": "static void k_cpu_kernel_forward(wp_args_k *args)",
    "OUTLINE": "static void k_cpu_kernel_forward(wp_args_k *args)\n{\n    // ...\n}\n",
}
PYTHON = {
    "HEAD": "import warp as wp\n\nN = 4\n",
    "HELPER": "# It's (half.\n@wp.func\ndef half(v: float):\n    return v / 2.0\n",
    "KERNEL": "@wp.kernel\ndef k(\n    a: wp.array[float],\n):\n    i = wp.tid()\n\n    a[i] = half(a[N])\n",
    "USAGE": 'if __name__ == "__main__":\n    a = wp.zeros(8)\n    wp.launch(k, dim=8, inputs=[a])\n',
    "CALL": "import torch\n\na = wp.from_torch(torch.ones(8))\nwp.launch(k, dim=8, inputs=[a])\nprint(a)\n",
    "EXCERPT": "i = wp.tid()\n",
    "SIGNATURE": "def k(a: wp.array[float]):",
    "OUTLINE": "@wp.kernel\ndef k(a: wp.array[float]):\n    ...\n",
}
BOTH = pytest.mark.parametrize("is_python", [False, True], ids=["cpp", "python"])


def written(template, is_python):
    own, other = (PYTHON, CPP) if is_python else (CPP, PYTHON)
    code = own["HEAD"] + own["HELPER"] + own["KERNEL"]
    parts = own | {
        "CODE": code,
        "TRIMMED": code.strip(),
        "DRAFT": code.replace("2.0", "3.0").replace("half(a", "-half(a").replace("half(i", "-half(i"),
        "SLIP": own["HELPER"].replace("2.0", "3.0"),
        "CUT": code[:-12],
        "FOREIGN": other["HEAD"] + other["HELPER"] + other["KERNEL"],
        "INDENTED": re.sub(r"(?m)^(?=.)", "    ", code),
        "QUOTED": re.sub(r"(?m)^(?=[\s\S])", "> ", code),
    }
    return re.sub("|".join(parts), lambda name: parts[name[0]], template)


@BOTH
@pytest.mark.parametrize(
    "reply",
    [
        "CODE",
        "\ufeffCODE",
        " CODE<|im_end|>",
        "```\nCODE```",
        "```\nTRIMMED```",
        "```\nCODE``` That is it.",
        "```x CODE```",
        "Here it is:\n\n```c++\nCODE```\n\nIt's {done}.",
        "Sure! ```cuda\nCODE",
        "Sure! ```cuda\nCODE```\nUse it so: ```\nCALL```",
        "```\nCODE\nThis halves it (I think.",
        "Here is the code:\n\nCODE\nThis is what Warp generates, and that's all.\nThanks",
        "Here is the code: CODE\n### Notes\n- it's short;\n- f(x) is x / 2",
        "Sure\nCODE\nNote: i = the thread's index",
        "It reads:\n\nINDENTED\nand no more.",
        "1. First\n   - then:\n\n    ```\nINDENTED    ```\n2. Done",
        "- So:\n  ```\nCODE```\n- Done",
        "> So:\n> ```\nQUOTED> ```\n\nDone",
        "````markdown\n```\nCODE```\n````",
        "You gave\n```text\nsomething else\n```\nso:\n~~~\nCODE~~~\nUse it like\n```sh\nrun it\n```",
        "<think>\n```\nDRAFT```\n</think>\nCODE",
        "<think>```\nCUT</think>```\nCODE```",
        "Perhaps\n```\nDRAFT```\nNo.</think>CODE",
        "<think>\nPerhaps\n```\nDRAFT```\nNo:\n```\nCODE```",
        "[THINK]DRAFT[/THINK]CODE",
        "```\nCODE```\n<reflection>Not\n```\nDRAFT```\n</reflection>",
        "```\nCODE```\nI left out the `</think>` tag.",
        "<reasoning>DRAFT</reasoning><answer>TRIMMED</answer>",
        "<answer>\n```\nCODE```\n</answer>\nand not\n```\nDRAFT```",
        "```\nDRAFT```\nWait, that is wrong.\n```\nCODE```",
        "```\nDRAFT\nWait, that is wrong.\n```cpp\nCODE```",
        "DRAFT\nWait, that is wrong.\n\nCODE",
        "```\nCODE```\nOnce more:\n```\nCUT",
        "You gave\n```\nFOREIGN```\nwhich is\n```\nCODE```\nfor\n```\nFOREIGN```",
        "FOREIGN\nbecomes this:\n\nCODE",
        "The signature is `SIGNATURE`, or\n```\nSIGNATURE\n```\nSo:\n```\nCODE```\nIn short:\n```\nOUTLINE```",
        "It starts with\n\nSIGNATURE\n\nand in full it is:\n\nCODE",
        "```\nCODE```\nThe line\n```\nEXCERPT```\nfinds the index.",
        "```\nCODE```\nUse it so:\n```\nUSAGE```\nor\n```\nCALL```",
    ],
)
@pytest.mark.fast
def test_code_is_found_as_it_was_written(reply, is_python):
    for newline in ("\n", "\r\n"):
        assert extract_code(written(reply, is_python).replace("\n", newline), is_python) == written("CODE", is_python)


@BOTH
@pytest.mark.parametrize(
    "reply",
    [
        "```\nHEAD```\nthen\n```\nHELPER```\nthen\n```\nKERNEL```",
        "```\nHEADKERNEL```\nwhich needs\n```\nHELPER```",
        "```\nKERNEL```\nwhich needs\n```\nHEADHELPER```",
        "HEADHELPER\nAnd now for the kernel itself:\n\nKERNEL",
        "```\nDRAFT```\nBoth were wrong:\n```\nHELPERKERNEL```",
        "```\nHEADSLIPKERNEL```\nThe helper should be\n```\nHELPER```",
        "```\nHEADHELPEROUTLINE```\nFilled in:\n```\nKERNEL```",
        "```\nCODE\nUSAGE```",
        "CODE\nCALL",
        "```\nCODE```\nA whole program:\n```\nCODEUSAGE```",
    ],
)
@pytest.mark.fast
def test_code_is_put_together_from_its_parts_and_without_its_usage(reply, is_python):
    assert same_code(extract_code(written(reply, is_python), is_python), written("CODE", is_python), is_python)


@pytest.mark.parametrize(
    "needed",
    [
        "Number\nhalf(int a)\n{\n    return a;\n}\n",
        "constexpr float whole = 1.0f,\n    half = 0.5f;\n",
        "typedef struct {\n    float a;\n} half;\n",
        "#ifdef A\n#define half(x) \\\n    (x)\n#else\n#define half(x) x\n#endif\n",
        "namespace {\nfloat half(float a) { return a; }\n}\n",
    ],
)
@pytest.mark.parametrize("between", ["", "```\nand\n```\n"])
@pytest.mark.fast
def test_cpp_in_any_style_is_kept(needed, between):
    assert same_code(extract_code(f"```\n{needed}{between}{CPP['KERNEL']}```", False), needed + CPP["KERNEL"], False)


@pytest.mark.parametrize(
    "code",
    [
        "#ifdef __CUDACC__\nCODE#else\nDRAFT#endif\n",
        "#define HALVING(name) float name(float a) { return a / 2; }\nHALVING(half)\n\nKERNEL",
    ],
)
@pytest.mark.parametrize("reply", ["{}", "So:\n\n{}\nThat is it.", "```\nDRAFT```\nNo:\n```\n{}```"])
@pytest.mark.fast
def test_what_the_preprocessor_decides_is_left_to_it(code, reply):
    assert extract_code(written(reply.format(code), False), False).endswith(written(code, False))


@pytest.mark.fast
def test_a_function_may_go_on_in_the_next_block():
    reply = written("```\nCODE```", False).replace("    args->n =", "```\nand then\n```\n    args->n =")
    assert extract_code(reply, False) == written("CODE", False)


@pytest.mark.fast
def test_an_example_changes_no_constant_and_brings_no_kernel():
    example = "N = 99\n@wp.kernel\ndef fill(a: wp.array[float]):\n    a[0] = 1.0\nwp.launch(fill, N)\n"
    assert extract_code(written(f"```\nCODE```\nTry:\n```\n{example}```", True), True) == written("CODE", True)


@pytest.mark.fast
def test_what_acts_without_being_named_stays_when_the_usage_goes():
    more = 'wp.set_module_options({"fast_math": True})\n@wp.func_grad(half)\ndef adj(v: float, g: float):\n    pass\n'
    assert same_code(extract_code(written(f"CODE{more}USAGE", True), True), written(f"CODE{more}", True), True)
    code = extract_code(written("#include <iostream>\n#include <cmath>\nusing namespace wp;\nCODEUSAGE", False), False)
    assert same_code(code, written("#include <cmath>\nusing namespace wp;\nCODE", False), False)


@BOTH
@pytest.mark.parametrize(
    "reply",
    [
        "",
        " \n",
        "I can't help with that.",
        "# Sorry\n\nThe function `SIGNATURE` halves a value; it is simple (really).\nimport duties are high.",
        "```\n```",
        "```\nI do not know\n```",
        "<think>\n```\nCODE```\n</think>\nI give up.",
    ],
)
@pytest.mark.fast
def test_a_reply_without_code_gives_nothing(reply, is_python):
    assert extract_code(written(reply, is_python), is_python) == ""


@BOTH
@pytest.mark.parametrize("code", ["HEADHELPER", "CUT"])
@pytest.mark.fast
def test_code_without_a_whole_kernel_is_left_for_the_compiler_to_refuse(code, is_python):
    assert extract_code(written(f"So:\n```\n{code}", is_python), is_python).strip() == written(code, is_python).strip()


@pytest.mark.fast
def test_the_datasets_own_answers_are_unchanged():
    shards = (Path(__file__).parents[1] / "released").glob("*/everything/*/*.parquet")
    rows = [row for shard in shards for row in pq.read_table(shard).to_pylist()]
    answers = [
        (answer, task == "python") for row in rows for task in prompts.TASKS if (answer := prompts.answer(row, task))
    ]
    assert len(answers) > 50
    for answer, is_python in answers:
        assert extract_code(answer, is_python) == answer


@pytest.mark.parametrize("reply", ["{}", "Here:\n```python\n{}```\nDone."])
@pytest.mark.fast
def test_markdown_in_a_docstring_is_not_markdown(reply):
    docstring = '):\n    """Halves.\n\n    - so:\n    ```python\n    wp.launch(k)\n    ```\n    >>> k\n    """\n'
    code = written("CODE", True).replace("\n):\n", "\n" + docstring)
    assert extract_code(reply.format(code), True) == code


@BOTH
@pytest.mark.parametrize(
    "unit",
    [
        "~",
        "`",
        ">",
        "[",
        " ",
        "/*",
        '"',
        '\\"',
        '\\"""',
        "(",
        "{",
        "- ",
        "> ```\na\n",
        "```\n",
        "<think>",
        ": static a",
    ],
)
def test_no_run_of_one_thing_stalls_the_reading(unit, is_python):
    code, run = written("CODE", is_python), unit * (200_000 // len(unit))
    assert extract_code(f"```\n{code}```\n\nSo {run}\n{run}", is_python) == code
    assert not same_code(f"{run}\nx", code, is_python)


@pytest.mark.fast
def test_an_exact_match_ignores_layout_and_comments_only():
    cpp, python = written("CODE", False), written("CODE", True)
    assert same_code(cpp, cpp.replace("    ", "\t").replace("2.0f;", "2.0f ; // bye"), False)
    assert not same_code(cpp, cpp.replace("int n", "int m"), False)
    assert same_code(python, python.replace("v / 2.0", "(v / 2.)  # two"), True)
    assert not same_code(python, python.replace("2.0", "3.0"), True)
