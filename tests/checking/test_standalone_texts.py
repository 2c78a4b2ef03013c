"""Compiling, launching and judging standalone code. The texts are the tests' own, right and wrong."""

from dataclasses import replace
from functools import cache

import pytest

from tests.cases.standalone_texts import (
    PULL,
    PULL_CODE,
    STRUCT,
    STRUCT_CODE,
    TILED,
    TILED_CODE,
    TOTAL,
    TOTAL_CODE,
)
from tests.support.standalone import check_texts, code_for, sharing_memory
from warpmill.checking.oracle import oracle_for
from warpmill.checking.standalone.judge import TextCheck
from warpmill.compiler.child.builtin_names import CUDA_FUNCTIONS, MATH_FUNCTIONS
from warpmill.records.targets import CPU, CUDA, target_named

BOTH, FORWARD = TextCheck(forward=True, backward=True), TextCheck(forward=True)
TARGETS = ("cpu", "cuda")


def with_prelude(prelude, *edits):
    return TOTAL, replace(TOTAL_CODE, prelude=prelude), *edits


RIGHT = {
    "vectors": (PULL, PULL_CODE),
    "a struct, and an absent array": (STRUCT, STRUCT_CODE),
    "an overload of a builtin": with_prelude(
        "INCLUDE\nstruct pair { float a, b; };\nDEVICE float fabsf(pair p) { return fabsf(p.a); }\n",
        ("x[tid]", "x[tid] * fabsf(pair{-1.0f, 0.0f})"),
    ),
    "macros": with_prelude("#define total sum\n#define dim0 count\n"),
    "a hidden helper": with_prelude("DEVICE float x(float a) { return a; }\n", ("x[tid]", "::x(x[tid])")),
    "atomics": (TOTAL, TOTAL_CODE),
}
RIGHT_ON = {
    "cpu": {"an initializer": with_prelude("INCLUDE\nconst float ONE = cosf(0.0f);\n", ("x[tid]", "x[tid] * ONE"))},
    "cuda": {"tiles": (TILED, TILED_CODE)},
}
# Each with whether its forward text still passes, and what the failure says.
WRONG = {
    "a number": ((PULL, PULL_CODE, ("0.5f", "0.6f")), False, "energy["),
    "an absent array": ((STRUCT, STRUCT_CODE, (": 0.0f", ": 1.0f")), False, "where `extra` is None"),
    "a gradient": ((PULL, PULL_CODE, ("new_ * d_energy", "d_energy")), True, "x.grad["),
    "not cleared": ((PULL, PULL_CODE, ("+ i] = 0.0f", "+ i] += 0.0f")), True, "where gradients already hold values"),
    "never set": ((PULL, PULL_CODE, ("int world", "float zero; new_ += zero; int world")), False, "is nan"),
    "a name": ((PULL, PULL_CODE, ("x_grad", "dx")), True, "nothing can be passed for its parameter `dx`"),
    "changes an input": (
        (STRUCT, STRUCT_CODE, ("y_grad[tid] = 0", "s.table[tid * s.table_shape1] = y_grad[tid] = 0")),
        True,
        "the backward pass changes `s.table`",
    ),
}
WRONG_ON = {
    "cpu": {
        "no include": (with_prelude("", ("x[tid]", "x[tid] * cosf(0.0f)")), False, "undeclared identifier 'cosf'"),
        "a header of Warp's": (with_prelude('#include "builtin.h"\n'), False, "'builtin.h' file not found"),
        "a crash": ((PULL, PULL_CODE, ("float d_energy", "x_grad = 0; float d_energy")), True, "SIGSEGV"),
    },
    "cuda": {
        "a type": (
            (PULL, PULL_CODE, ("float* energy_grad", "double* energy_grad")),
            True,
            "'energy_grad' cannot",
        ),
        "no __device__": (with_prelude("float same(float a) { return a; }\n"), False, "does not compile for ptx"),
        "no atomic": (with_prelude("", ("ADD(total[0], x[tid]);", "total[0] += x[tid];")), False, "race on `total`"),
        "no barrier": ((TILED, TILED_CODE, ("__syncthreads();", "")), False, ""),
        "shared memory never set": ((TILED, TILED_CODE, ("threadIdx.x % 32 == 0", "threadIdx.x == 0")), False, "nan"),
    },
}


@cache
def cases_of(source):
    return oracle_for(source).stored


def verdicts_of(compiler, target, texts):
    kernels = [(source, cases_of(source), code_for(code, target, *edits)) for source, code, *edits in texts.values()]
    return dict(zip(texts, check_texts(compiler, target_named(target), kernels), strict=True))


def assert_right_texts_pass(compiler, target):
    texts = RIGHT | RIGHT_ON[target]
    expected = {name: FORWARD if code.backward is None else BOTH for name, (_, code, *_) in texts.items()}
    assert verdicts_of(compiler, target, texts) == expected


@pytest.mark.parametrize("target", TARGETS)
def test_right_texts_pass_in_one_unit(compiler, target, monkeypatch):
    # A unit that failed would be split, until each text passed alone.
    requests, ask = [], compiler.ask
    monkeypatch.setattr(compiler, "ask", lambda request, items: requests.append(request) or ask(request, items))
    assert_right_texts_pass(compiler, target)
    assert [request.backend for request in requests] == list(target_named(target).backends(has_gpu=False))


@pytest.mark.parametrize("target", TARGETS)
def test_a_wrong_text_costs_only_itself(compiler, target):
    wrong = WRONG | WRONG_ON[target]
    found = verdicts_of(
        compiler, target, {name: text for name, (text, *_) in wrong.items()} | {"right": RIGHT["vectors"]}
    )
    assert found.pop("right") == BOTH
    for name, (_, forward, words) in wrong.items():
        assert (found[name].forward, found[name].backward) == (forward, False), (name, found[name])
        assert words in found[name].failure, name


@pytest.mark.parametrize(("target", "names"), [(CPU, MATH_FUNCTIONS), (CUDA, CUDA_FUNCTIONS)])
def test_every_compiler_has_the_builtins_that_a_text_may_overload(compiler, target, names):
    usings = "".join(f"using ::{name};\n" for name in names)
    text = with_prelude(f"INCLUDE\nnamespace every {{\n{usings}}}\n")
    assert verdicts_of(compiler, target.name, {"all": text}) == {"all": FORWARD}


def test_arrays_may_share_memory_if_their_cells_are_contiguous(compiler):
    def sharing(stride):
        source, oracle, code = sharing_memory(stride)
        assert oracle.case.aliases
        return source, oracle.stored, code

    contiguous, strided = check_texts(compiler, CPU, [sharing(1), sharing(2)])
    assert contiguous == FORWARD
    assert strided == TextCheck(untested="`y` is a strided view of shared memory, which a plain pointer cannot pass")
