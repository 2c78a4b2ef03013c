"""Choosing the packages to read from source, and importing a file in part until its kernels need no more."""

import ast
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
from warpmill.ingest.child.partial.analysis import EffectAnalysis, Program
from warpmill.ingest.child.partial.interpreter import Interpreter
from warpmill.ingest.child.partial.resolution import unknowns_of
from warpmill.ingest.child.partial.runner import Runner
from warpmill.ingest.child.partial.statements import ParsedModule, Statement, source_at
from warpmill.ingest.requests import SourceFile

# Each module that imports another takes about twenty frames.
_RECURSION_LIMIT = 10_000
_PROJECT_FILES = (".git", "pyproject.toml", "setup.py")


@dataclass(frozen=True)
class PartialImport:
    module: ModuleType
    parsed: ParsedModule
    runner: Runner

    def skipped_but_used(self) -> set[Statement]:
        """Return the skipped statements whose values the file's kernels use."""
        names = vars(self.module)
        bound = {value.generic_parent or value for value in names.values() if isinstance(value, wp.Kernel)}
        kernels = (each for each in live_kernels() if each.func.__globals__ is names or each in bound)
        return {each for kernel in kernels for unknown in unknowns_of(kernel, self.runner) for each in unknown.skipped}

    def why_unresolved(self, kernel: Any) -> str | None:
        unknowns = unknowns_of(kernel, self.runner)
        return str(next((unknown for unknown in unknowns if unknown.cause), unknowns[0])) if unknowns else None

    def why_not_created(self, line: int) -> str | None:
        """Name the failure that kept the kernel on that line from being created, or its factory from being called."""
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
def _restoring_state(root: Path) -> Iterator[None]:
    """Prepare for one attempt and undo its changes afterwards, so that each attempt starts as the first did."""
    path, environment, depth = sys.path, dict(os.environ), sys.getrecursionlimit()
    sys.path = [str(root), *path]
    sys.setrecursionlimit(_RECURSION_LIMIT)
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
    root, name = _root_and_name(file)
    packages, needed = _own_packages(root, name), set[Statement]()
    files = {} if "." in name else {name: Path(file.path)}
    while True:
        analysis = _analysis(frozenset(packages.items()), frozenset(files.items()))
        program = analysis.program
        parsed = program.module(name)
        if parsed is None or parsed.path.resolve() != Path(file.path):
            raise ImportError(f"the name {name} is taken by {parsed and parsed.path}")
        program.add_with_needs((each for each in parsed.statements if analysis.makes_kernels_of(each, name)), needed)
        interpreter = Interpreter(analysis, name, needed)
        with _restoring_state(root), interpreter.importer.installed():
            result = PartialImport(importlib.import_module(name), parsed, interpreter.runner)
            wanted = interpreter.runner.wanted | result.skipped_but_used()
            # An installed package that fails for want of another is read from source in the next attempt.
            more = {top: stem for top in interpreter.importer.broken - {*packages} if (stem := _installed_source(top))}
            if not more and wanted <= needed:
                yield result
                return
        packages |= more
        program.add_with_needs(wanted, needed)
        for setting, value in DEFAULTS.items():
            setattr(wp.config, setting, value)


def _root_and_name(file: SourceFile) -> tuple[Path, str]:
    """Return the folder and the name to import the file by. Its imports may show packages without `__init__.py`."""
    path, root = Path(file.path), Path(file.root)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            tops = list(path.parents)[node.level - 1 : node.level]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            tops = [folder for name in names for folder in path.parents if _is_top_package(folder, name, root)][:1]
        else:
            continue
        for top in tops:
            if top.parent in root.parents and all(map(str.isidentifier, path.parent.relative_to(top.parent).parts)):
                root = top.parent
    parts = path.relative_to(root).with_suffix("").parts if root in path.parents else (file.module or "").split(".")
    name = ".".join(parts).removesuffix(".__init__")
    if all(map(str.isidentifier, parts)) and ((parts[0] == "warp" and len(parts) > 1) or not _is_taken(parts[0])):
        return root, name
    return path.parent, "warpmill_ingested"


def _is_top_package(folder: Path, name: str, root: Path) -> bool:
    top, *rest = name.split(".")
    if folder.name != top or _is_taken(top) or source_at(root / top):
        return False
    return not rest or source_at(folder.joinpath(*rest)) is not None


def _is_taken(top: str) -> bool:
    """Whether this process needs the real module of that name, so that the program's cannot replace it."""
    return top in sys.stdlib_module_names or top in ("warp", "numpy", "warpmill", "__main__")


def _own_packages(root: Path, name: str) -> dict[str, Path]:
    """Map the file's own package, and the modules beside it in its project, to their paths without a suffix."""
    parts = name.split(".")
    # Warp's examples lie in Warp.
    top = parts[:2] if parts[0] == "warp" else parts[:1]
    found = {".".join(top): root.joinpath(*top)}
    for folder in _project_folders(root):
        for path in sorted(folder.iterdir()):
            if path.stem.isidentifier() and not _is_taken(path.stem) and _is_source(path):
                found.setdefault(path.stem, folder / path.stem)
    return found


def _is_source(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix == ".py"
    # A plain folder gives way to an installed package of its name.
    installed = (source_at(Path(folder, path.name)) for folder in sys.path)
    return (path / "__init__.py").is_file() or not any(source and source.is_file() for source in installed)


def _project_folders(root: Path) -> Iterator[Path]:
    if any(root.glob("*.dist-info")):
        return
    yield root
    for folder in (root, *root.parents):
        if any((folder / name).exists() for name in _PROJECT_FILES):
            yield from (place for place in (folder, folder / "src") if place.is_dir())
            return


def _installed_source(top: str) -> Path | None:
    stems = (Path(folder, top) for folder in sys.path)
    return next((stem for stem in stems if (source := source_at(stem)) and source.is_file()), None)
