"""Answers of the kinds that a model in training writes, with what each deserves."""

import re
import tomllib

from tests.support.commands import read_rows
from tests.support.kernels import CASES
from tests.support.warps import before as before_warp

_FOLDER = CASES / "answers"
_PARAMS = {
    "scale_add": ("A x", "A y", "float a", "A out"),
    "wave": ("A x", "A out"),
    "cubic": ("A x", "A out"),
    "soft_sign": ("A x", "A out"),
    "sum_squares": ("A x", "A total"),
    "gather": ("A x", "wp::array_t<int> where", "A out"),
    "any_negative": ("A x", "wp::array_t<int> found"),
    "difference": ("A x", "A out"),
    "damp": ("A x", "bool is_on", "A out"),
    "direction": ("wp::array_t<wp::vec3> v", "float dt", "wp::array_t<wp::vec3> out"),
    "kinetic": ("wp::array_t<double> m", "wp::array_t<double> v", "wp::array_t<double> out"),
}


def _around(kernel, target, task, body, before="", **_):
    """The function that has this body, in which `i` is the thread and `n` the count of threads."""
    params = [param.replace("A ", "wp::array_t<float> ") for param in _PARAMS[kernel]]
    names, name = [param.split()[-1] for param in params], f"{kernel}_{target}_kernel_{task}"
    adjoints = [" adj_".join(param.split()) for param in params] * (task == "backward")
    if target == "cuda":
        head = f'extern "C" __global__ void {name}(wp::launch_bounds_t<1> dim, {", ".join(params + adjoints)})'
        start = "const int i = blockIdx.x * blockDim.x + threadIdx.x, n = dim.size;"
    else:
        struct = f"wp_args_{kernel}"
        head = f"struct {struct} {{ {'; '.join(params)}; }};\ntemplate <bool contiguous>\n"
        head += f"static void {name}(wp::launch_bounds_t<1> dim, size_t task, {struct}* args"
        head += f", {struct}* adj)" if adjoints else ")"
        start = "const int i = task, n = dim.size;" + "".join(f" auto& {own} = args->{own};" for own in names)
        start += "".join(f" auto& adj_{own} = adj->{own};" for own in names if adjoints)
    return f"{before}\n{head}\n{{\n{start}\n{body}\n}}\n"


def _for_this_warp(completion):
    """Before Warp 1.19 a CPU kernel is no template, so there its parameter becomes a constant."""
    if not (before_warp("1.19") and isinstance(completion, str)):
        return completion
    return re.sub(r"template <bool (\w+)>(?=\s+static void \w+_cpu_)", r"constexpr bool \1 = false;", completion)


def cases():
    found = [case for path in sorted(_FOLDER.glob("*.toml")) for case in tomllib.loads(path.read_text())["answer"]]
    found = [case for case in found if not before_warp(case.get("first_warp", "0"))]
    found = [case if "completion" in case else case | {"completion": _around(**case)} for case in found]
    return [case | {"completion": _for_this_warp(case["completion"])} for case in found]


def with_ids(answers, dataset):
    ids = {row["kernel_name"]: row["id"] for row in read_rows(dataset)}
    return [answer | {"id": ids[answer["kernel"]]} for answer in answers]


def misjudged(answers, scores, on_gpu=False):
    """`expect` is "pass", "fail" or a verdict, and `on_gpu` replaces it there. The reason must hold `says`."""
    wrongly = []
    for answer, score in zip(answers, scores, strict=True):
        expect = answer.get("on_gpu", answer["expect"]) if on_gpu else answer["expect"]
        deserved = {"pass": {"passed"}, "fail": {"wrong", "compile_error", "crashed"}}.get(expect, {expect})
        says = "" if on_gpu else answer.get("says", "")
        if score.verdict not in deserved or says not in score.reason or "warpmill" in score.reason:
            wrongly.append(f"{answer['why']}: {score.verdict}: {score.reason}")
    return wrongly
