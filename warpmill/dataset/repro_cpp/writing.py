"""Puts the file together: the standalone code, the test, and for CUDA what lets it run without a GPU."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from warpmill.checking.standalone.judge import why_no_gradient
from warpmill.checking.standalone.marshal import Bound, PlainMarshal, bound
from warpmill.compiler.standalone import threads_cooperate
from warpmill.dataset.repro_cpp import builtins
from warpmill.dataset.repro_cpp.statements import Statements
from warpmill.dataset.templates import template
from warpmill.errors import WarpmillError
from warpmill.records.program import has_arguments
from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import CUDA, Target, target_named
from warpmill.reference.case import UNCHECKED, from_json
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError
from warpmill.standalone.signature import function_name, read_signature


def cpp_file(source: str, code: StandaloneCode, target: Target, test_case: str) -> str:
    """Write the file that runs a kernel's standalone code on a test case, given as JSON."""
    module = Module(source)
    case = from_json(module, test_case)
    try:
        PlainMarshal(module, case)
    except UnsupportedError as error:
        raise WarpmillError(f"this row's test case does not suit its standalone code: {error}") from None

    def kernel(direction: str, text: str) -> Bound:
        signature = read_signature(text, function_name(module.kernel.name, direction), code.text)
        return bound(signature, module, case, target, backward=direction == "backward")

    # A case of checker 1 may restore arrays between the two passes, which standalone code does not expect.
    backward = None if why_no_gradient(case, on_gpu=False) or case.reset else code.backward
    statements = Statements(module, case, target.for_gpu, CUDA.block_dim)
    return template("repro_cpp/file.cpp.jinja").render(
        name=module.kernel.name,
        code=code.text.strip(),
        case=case,
        for_gpu=target.for_gpu,
        inputs=statements.inputs(),
        forward=statements.forward(kernel("forward", code.forward)),
        backward=backward and statements.backward(kernel("backward", backward)),
        unchecked=UNCHECKED,
        has_short_floats=any(leaf.type.is_float and leaf.type.dtype.itemsize == 2 for leaf in module.leaves),
        cooperates=target.for_gpu and threads_cooperate(code.text),
        words=set(re.findall(r"\w+", code.text)),
        atomics=builtins.ATOMICS,
        float_atomics=builtins.FLOAT_ATOMICS,
        bit_casts=builtins.BIT_CASTS,
        functions=builtins.FUNCTIONS,
    )


def standalone_repro(source: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """Write the file for one of a kernel's rows: CUDA if it has that, since that file builds with either compiler."""
    ready = [(row, code) for row in rows if (code := StandaloneCode.of_row(row)) and has_arguments(row["test_case"])]
    if not ready:
        raise WarpmillError("the check that stands for this row has no launch to run its standalone code on")
    row, code = max(ready, key=lambda pair: target_named(pair[0]["target"]).for_gpu)
    return cpp_file(source, code, target_named(row["target"]), row["test_case"])
