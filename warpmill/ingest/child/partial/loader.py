"""Importing a file in part, again and again, until its kernels want no more statements than have run."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import warp as wp

from warpmill.compiler.child.warp_private.modules import apart_from_earlier_modules, live_kernels
from warpmill.ingest.child.lifting.settings import DEFAULTS
from warpmill.ingest.child.partial.analysis import EffectAnalysis
from warpmill.ingest.child.partial.interpreter import Interpreter
from warpmill.ingest.child.partial.program import Program
from warpmill.ingest.child.partial.resolution import unknowns_of
from warpmill.ingest.child.partial.runner import Runner
from warpmill.ingest.child.partial.search_path import installed_source, own_packages, root_and_name
from warpmill.ingest.child.partial.statements import ParsedModule, Statement
from warpmill.ingest.requests import SourceFile

# Each module that imports another takes about twenty frames.
_DEPTH = 10_000


@dataclass(frozen=True)
class PartialImport:
    module: ModuleType
    parsed: ParsedModule
    runner: Runner

    def skipped_but_used(self) -> set[Statement]:
        """By the file's kernels."""
        names = vars(self.module)
        bound = {value.generic_parent or value for value in names.values() if isinstance(value, wp.Kernel)}
        kernels = (each for each in live_kernels() if each.func.__globals__ is names or each in bound)
        return {each for kernel in kernels for unknown in unknowns_of(kernel, self.runner) for each in unknown.skipped}

    def why_unresolved(self, kernel: Any) -> str | None:
        unknowns = unknowns_of(kernel, self.runner)
        return str(next((unknown for unknown in unknowns if unknown.cause), unknowns[0])) if unknowns else None

    def why_unmade(self, line: int) -> str | None:
        """For the kernel or the factory whose text is on that line."""
        holders = {(statement, True) for statement in self.parsed.statements if statement.spans(line)}
        for failure in self.runner.failures:
            statement, node = failure.statement, failure.node
            here = statement.module is self.parsed and not statement.branches
            if here and node.lineno <= line <= (node.end_lineno or 0):
                return str(failure.unknown)
            if holders & self.runner.analysis.of_running(statement).reached:
                return f"{statement.place} would make it, but {failure.unknown}"
        return None


@lru_cache(maxsize=4)
def _analysis(packages: frozenset[tuple[str, Path]], files: frozenset[tuple[str, Path]]) -> EffectAnalysis:
    return EffectAnalysis(Program(dict(packages), dict(files)))


@contextmanager
def _undoing(root: Path) -> Iterator[None]:
    """Each run starts as the first did."""
    path, environment, depth = sys.path, dict(os.environ), sys.getrecursionlimit()
    sys.path = [str(root), *path]
    sys.setrecursionlimit(_DEPTH)
    try:
        with apart_from_earlier_modules():
            yield
    finally:
        sys.path = path
        sys.setrecursionlimit(depth)
        os.environ.clear()
        os.environ.update(environment)


@contextmanager
def import_partially(file: SourceFile) -> Iterator[PartialImport]:
    root, name = root_and_name(file)
    packages, needed = own_packages(root, name), set[Statement]()
    files = {} if "." in name else {name: Path(file.path)}
    while True:
        analysis = _analysis(frozenset(packages.items()), frozenset(files.items()))
        program = analysis.program
        parsed = program.module(name)
        if parsed is None or parsed.path.resolve() != Path(file.path):
            raise ImportError(f"the name {name} is taken by {parsed and parsed.path}")
        program.add_with_needs((each for each in parsed.statements if analysis.makes_kernels_of(each, name)), needed)
        interpreter = Interpreter(analysis, name, needed)
        with _undoing(root), interpreter.importer.installed():
            result = PartialImport(importlib.import_module(name), parsed, interpreter.runner)
            wanted = interpreter.runner.wanted | result.skipped_but_used()
            # A package that is there, but lacks another, is read in its turn.
            more = {top: stem for top in interpreter.importer.broken - {*packages} if (stem := installed_source(top))}
            if not more and wanted <= needed:
                yield result
                return
        packages |= more
        program.add_with_needs(wanted, needed)
        for setting, value in DEFAULTS.items():
            setattr(wp.config, setting, value)
