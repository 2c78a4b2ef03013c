"""Checking standalone texts, and writing one for both targets, with a few words in capitals for what differs."""

import json
import re
from contextlib import closing

from tests.support.kernels import kernel_source
from warpmill.checking.oracle import oracle_for
from warpmill.checking.oracles import Oracles
from warpmill.checking.standalone.running import Attempt, run_attempts
from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import DEFAULT_ARCH

_SPELLINGS = {
    "cpu": {
        "DEVICE ": "",
        "INCLUDE": "#include <math.h>",
        "KERNEL": 'extern "C" void',
        r"EACH\((.*?)\)": r"for (int tid = 0; tid < \1; ++tid)",
        r"ADD\((.*?), (.*?)\);": r"\1 += \2;",
    },
    "cuda": {
        "DEVICE": "__device__",
        "INCLUDE": "",
        "KERNEL": 'extern "C" __global__ void',
        r"EACH\((.*?)\)": r"if (int tid = blockIdx.x * blockDim.x + threadIdx.x; tid < \1)",
        r"ADD\((.*?), (.*?)\);": r"atomicAdd(&\1, \2);",
    },
}


def spelled(text, target):
    for pattern, spelling in _SPELLINGS[target].items():
        text = re.sub(pattern, spelling, text)
    return text


def code_for(code, target, *edits):
    """Make each edit, a pair of an old and a new text, and spell the code for the target."""
    parts = vars(code)
    for old, new in edits:
        assert old in code.text, old
        parts = {name: part and part.replace(old, new) for name, part in parts.items()}
    return StandaloneCode(**{name: part and spelled(part, target) for name, part in parts.items()})


def sharing_memory(stride):
    """A kernel's source, its oracle and its cpu code, for a launch in which `y` is a view of `x` with this stride."""
    source = kernel_source("x: wp.array[float], y: wp.array[float]", "y[i] = 2.0 * x[i]")
    forward = "KERNEL probe(const float* x, float* y, int dim0) { EACH(dim0) y[tid] = 2.0f * x[tid]; }"
    view = {"storage": "x", "offset": 0, "shape": [2], "strides": [1]}
    aliases = {"x": view, "y": view | {"offset": 2, "strides": [stride]}}
    launch = json.dumps({"dim": [2], "args": {"x": [1.0, 2.0, 3.0, 4.0, 5.0], "y": []}, "aliases": aliases})
    code = code_for(StandaloneCode(prelude="", forward=forward, backward=None), "cpu")
    return source, oracle_for(source, captured=launch), code


def check_texts(compiler, target, kernels):
    """Check standalone texts, each given with its kernel's source and test cases. CUDA runs on the compiler's GPU."""
    attempts = [Attempt(source=source, cases=cases, code=code) for source, cases, code in kernels]
    on_gpu = target.for_gpu and compiler.gpu is not None
    with closing(Oracles(compiler.settings.memory_limit_mb)) as oracles:
        run_attempts(compiler, oracles, target, compiler.card.arch if on_gpu else DEFAULT_ARCH, on_gpu, attempts)
    return [attempt.verdicts for attempt in attempts]
