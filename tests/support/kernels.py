"""Kernels for tests, and a short way to take them through the pipeline."""

import ast
from pathlib import Path

from warpmill import KernelGenerator, KernelSpec
from warpmill.kernels.fingerprint import describe
from warpmill.kernels.generate.policies.versions import KERNEL_TYPES
from warpmill.models.records import ChunkResult
from warpmill.worker.pipeline import Order, prove

CASES = Path(__file__).parents[1] / "cases"


def generated(count, first=0, size="mixed"):
    specs = (KernelSpec(KERNEL_TYPES[seed % len(KERNEL_TYPES)], seed, size) for seed in range(first, first + count))
    return [KernelGenerator().generate(spec) for spec in specs]


def kernel_source(params, *body, before="", decorator="@wp.kernel"):
    lines = "".join(f"    {line}\n" for line in ("i = wp.tid()", *body))
    return f"import warp as wp\n\n{before}\n\n{decorator}\ndef probe({params}):\n{lines}"


def case_sources(name):
    """Each kernel of a file in tests/cases as a module of its own, by name."""
    text = (CASES / name).read_text()
    functions = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    return {node.name: f"import warp as wp\n\n\n{ast.unparse(node)}\n" for node in functions}


def proven(child, kernels, target="cpu", check="run"):
    """A Sample or a Failure for each kernel or source, in order."""
    kernels = [describe(kernel) if isinstance(kernel, str) else kernel for kernel in kernels]
    result = ChunkResult([])
    prove(kernels, Order(target, check, 90), child, result)
    by_id = {outcome.kernel_id: outcome for outcome in (*result.samples, *result.failures)}
    return [by_id[kernel.id] for kernel in kernels]


def verdict(sample):
    return sample.forward_check, sample.backward_check
