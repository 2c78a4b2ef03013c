"""Each line of standalone code is traced to the Python that it came from, or to nothing."""

import re
from dataclasses import replace

import pytest

from tests.support.kernels import generated
from warpmill.records.targets import CPU, CUDA
from warpmill.reference.language.module import Module
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.origins import origins_of
from warpmill.standalone.passes.integers import Wrapping
from warpmill.standalone.translate import Caution, translate

pytestmark = pytest.mark.fast

SOURCE = """import warp as wp

@wp.func
def soft(a: float):
    return wp.exp(a) * a

@wp.kernel
def probe(x: wp.array[float], y: wp.array[float], z: wp.array[float]):
    i = wp.tid()
    total = float(0.0)  # So far.
    for k in range(3):
        # A comment.
        total += soft(x[i + k])
    if total > 4.0:
        return
    if total > 3.0:
        y[i] = wp.sin(total)
    elif total > 2.0:
        z[i] = wp.sqrt(total)
"""


def traced(text, origins):
    return {line.strip(): lines for line, lines in zip(text.split("\n"), origins, strict=True) if lines}


def test_forward_lines_have_their_statements():
    code = translate(Module(SOURCE), CUDA, backward=False).code
    lines = traced(code.forward, origins_of(SOURCE, CUDA, code).forward)
    del lines["}"]
    assert translate(Module(SOURCE), CUDA, backward=False).code == code
    assert lines == {
        "return expf(a) * a;": {5},
        "int i = blockIdx.x * blockDim.x + threadIdx.x;": {9},
        "if (i >= dim0) return;": {9},
        "float total = 0.0f;  // So far.": {10},
        "for (int k = 0; k < 3; ++k) {": {11},
        "total += soft(x[i + k]);": {13},
        "if (total > 4.0f) return;": {14, 15},
        "if (total > 3.0f) {": {16},
        "y[i] = sinf(total);": {17},
        "} else if (total > 2.0f) {": {18},
        "z[i] = sqrtf(total);": {19},
    }


@pytest.mark.parametrize("target", [CPU, CUDA])
@pytest.mark.parametrize("caution", [Caution(), Caution(wrapping=Wrapping.UNPROVED, guards_zeros=True)])
def test_a_gradients_lines_have_the_statements_that_they_reverse(target, caution):
    code = translate(Module(SOURCE), target, backward=True, caution=caution).code
    lines = traced(code.backward, origins_of(SOURCE, target, code).backward)
    for word, number in {"expf(": 5, "x_grad[": 13, "y_grad[": 17, "cosf(": 17, "z_grad[": 19}.items():
        own = [found for line, found in lines.items() if word in line]
        assert own and all(number in found and len(found) <= 2 for found in own), (word, own)
    assert lines.get("float total = 0.0f;", {10}) == {10}


def test_a_text_that_todays_translator_does_not_write_gets_no_map():
    code = translate(Module(SOURCE), CPU, backward=True).code
    assert origins_of(SOURCE, CPU, replace(code, forward=code.forward.replace("total", "other"))) == ([], [])
    forward, backward = origins_of(SOURCE, CPU, replace(code, backward=f"// Older.\n{code.backward}"))
    assert (len(forward), backward) == (code.forward.count("\n") + 1, [])
    assert origins_of("not Python", CPU, code) == ([], [])


def test_generated_kernels_are_mapped_nearly_whole_and_stores_to_their_own_lines():
    statements = mapped = stores = 0
    for kernel in generated(8, size="medium"):
        try:
            code = translate(Module(kernel.source), CUDA, backward=True).code
        except UntranslatableError:
            continue
        origins, python = origins_of(kernel.source, CUDA, code), ["", *kernel.source.split("\n")]
        for text, own in zip((code.forward, code.backward), origins, strict=True):
            for line, numbers in zip(text.split("\n"), own, strict=True) if text else ():
                if re.match(r" .*[=(].*;$", line):
                    statements, mapped = statements + 1, mapped + bool(numbers)
                if text is code.forward and numbers and (store := re.match(r" +(\w+)\[.*\] = ", line)):
                    stores += 1
                    assert any(store[1] in python[number] for number in numbers), line
    assert stores > 7
    assert mapped > 0.85 * statements > 150
