"""Kernels for tests, and a short way to take them through the pipeline."""

import ast
from pathlib import Path
from types import SimpleNamespace

from warpmill import KernelGenerator
from warpmill.checking.checker import check_kernels
from warpmill.records.fingerprint import describe
from warpmill.records.results import CheckRequest
from warpmill.records.spec import specs_for
from warpmill.records.states import CheckLevel
from warpmill.records.targets import target_named

CASES = Path(__file__).parents[1] / "cases"


def generated(count, first=0, size="mixed", types=()):
    """As `warpmill run` gives them."""
    return [KernelGenerator().generate(spec) for spec in specs_for(range(first, first + count), types, size)]


def kernel_source(params, *body, before="", decorator="@wp.kernel"):
    lines = "".join(f"    {line}\n" for line in ("i = wp.tid()", *body))
    return f"import warp as wp\n\n{before}\n\n{decorator}\ndef probe({params}):\n{lines}"


def case_sources(name):
    """Each kernel of a file in tests/cases as a module of its own, by name."""
    text = (CASES / name).read_text()
    functions = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    return {node.name: f"import warp as wp\n\n\n{ast.unparse(node)}\n" for node in functions}


def checked(compiler, kernels, target="cpu", check="run", optimize=False):
    """For each kernel or source, in order: the fields of its artifact and its check together, or a Failure."""
    kernels = [describe(kernel) if isinstance(kernel, str) else kernel for kernel in kernels]
    request = CheckRequest(
        target=target_named(target), level=CheckLevel(check), optimize=optimize, has_gpu=compiler.gpu is not None
    )
    results = check_kernels(kernels, request, compiler)
    rows = [SimpleNamespace(**vars(a) | vars(c)) for a, c in zip(results.artifacts, results.checks, strict=True)]
    by_id = {outcome.kernel_id: outcome for outcome in (*rows, *results.failures)}
    return [by_id[kernel.id] for kernel in kernels]


def verdict(sample):
    return sample.forward_check, sample.backward_check
