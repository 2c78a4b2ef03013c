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

from warpmill.compiler.child import warp_private
from warpmill.compiler.child.lifting.partial.completeness import gaps_of
from warpmill.compiler.child.lifting.partial.effects import Analysis
from warpmill.compiler.child.lifting.partial.outline import Outline, Statement
from warpmill.compiler.child.lifting.partial.places import installed_source, own_packages, root_and_name
from warpmill.compiler.child.lifting.partial.program import Program
from warpmill.compiler.child.lifting.partial.running import Run
from warpmill.compiler.child.lifting.partial.walking import Walk
from warpmill.compiler.child.lifting.settings import DEFAULTS
from warpmill.compiler.protocol import SourceFile

# Each module that imports another takes about twenty frames.
_DEPTH = 10_000


@dataclass(frozen=True)
class Reading:
    module: ModuleType
    outline: Outline
    run: Run

    def why_unresolved(self, kernel: Any) -> str | None:
        gaps = gaps_of(kernel, self.run)
        return str(next((gap for gap in gaps if gap.cause), gaps[0])) if gaps else None

    def why_unmade(self, line: int) -> str | None:
        """For the kernel or the factory whose text is on that line."""
        holders = {(statement, True) for statement in self.outline.statements if statement.spans(line)}
        for failure in self.run.failures:
            statement, node = failure.statement, failure.node
            here = statement.module is self.outline and not statement.branches
            if here and node.lineno <= line <= (node.end_lineno or 0):
                return str(failure.gap)
            if holders & self.run.analysis.of_running(statement).reached:
                return f"{statement.place} would make it, but {failure.gap}"
        return None


@lru_cache(maxsize=4)
def _analysis(packages: frozenset[tuple[str, Path]], files: frozenset[tuple[str, Path]]) -> Analysis:
    return Analysis(Program(dict(packages), dict(files)))


@contextmanager
def _undoing(root: Path) -> Iterator[None]:
    """Each run starts as the first did."""
    path, environment, depth = sys.path, dict(os.environ), sys.getrecursionlimit()
    sys.path = [str(root), *path]
    sys.setrecursionlimit(_DEPTH)
    try:
        with warp_private.apart_from_earlier_modules():
            yield
    finally:
        sys.path = path
        sys.setrecursionlimit(depth)
        os.environ.clear()
        os.environ.update(environment)


@contextmanager
def read(file: SourceFile) -> Iterator[Reading]:
    root, name = root_and_name(file)
    packages, needed = own_packages(root, name), set[Statement]()
    files = {} if "." in name else {name: Path(file.path)}
    while True:
        analysis = _analysis(frozenset(packages.items()), frozenset(files.items()))
        program = analysis.program
        outline = program.module(name)
        if outline is None or outline.path.resolve() != Path(file.path):
            raise ImportError(f"the name {name} is taken by {outline and outline.path}")
        program.add_with_needs((each for each in outline.statements if analysis.makes_kernels_of(each, name)), needed)
        walk = Walk(analysis, name, needed)
        with _undoing(root), walk.importer.installed():
            reading = Reading(importlib.import_module(name), outline, walk.run)
            for kernel in warp_private.live_kernels():
                if kernel.func.__globals__ is vars(reading.module) or kernel in _bound(reading.module):
                    walk.run.wanted.update(each for gap in gaps_of(kernel, walk.run) for each in gap.left_out)
            # A package that is there, but lacks another, is read in its turn.
            more = {top: stem for top in walk.importer.broken - {*packages} if (stem := installed_source(top))}
            if not more and walk.run.wanted <= needed:
                yield reading
                return
        packages |= more
        program.add_with_needs(walk.run.wanted, needed)
        for setting, value in DEFAULTS.items():
            setattr(wp.config, setting, value)


def _bound(module: ModuleType) -> set[Any]:
    return {value.generic_parent or value for value in vars(module).values() if isinstance(value, wp.Kernel)}
