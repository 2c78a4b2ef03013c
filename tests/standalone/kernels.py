"""The kernels of a file in tests/cases, each as a module of its own."""

import ast

from tests.support.kernels import CASES
from warpmill.records.fingerprint import is_kernel
from warpmill.records.targets import target_named
from warpmill.reference.language.module import Module
from warpmill.standalone.translate import translate


def sources_in(name):
    text = (CASES / name).read_text()
    lines, kernels = text.splitlines(keepends=True), [node for node in ast.parse(text).body if is_kernel(node)]
    shared = "".join(lines[: kernels[0].lineno - 2])
    return {node.name: shared + "".join(lines[node.lineno - 2 : node.end_lineno]) for node in kernels}


SOURCES = sources_in("standalone.py")


def translated(source, target="cuda", backward=True):
    """`source` may be the name of a case."""
    return translate(Module(SOURCES.get(source, source)), target_named(target), backward=backward)
