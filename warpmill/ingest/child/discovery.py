"""Importing a user's file, finding its kernels, and lifting each into a source that is shown to give the same IR."""

import ast
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import warp as wp

from warpmill.compiler.child.warp_private.modules import live_kernels
from warpmill.compiler.protocol import Fault, Stage
from warpmill.ingest.child.lifting.choices import Overload, chosen_overloads
from warpmill.ingest.child.lifting.settings import DEFAULTS
from warpmill.ingest.child.lifting.spelling import UnliftableError
from warpmill.ingest.child.lifting.verified import drafted, verified
from warpmill.ingest.child.partial.loader import PartialImport, import_partially
from warpmill.ingest.requests import Lift, Lifted, LiftWithoutImport, SourceFile, Verify
from warpmill.records.fingerprint import is_kernel


def _import(file: SourceFile) -> ModuleType:
    if file.root not in sys.path:
        sys.path.insert(0, file.root)
    if file.module is not None:
        module = importlib.import_module(file.module)
        if Path(module.__file__ or "").resolve() != Path(file.path):
            raise ImportError(f"the name {file.module} is taken by {module.__file__}")
        return module
    stem = Path(file.path).stem
    name = stem if stem.isidentifier() and stem not in sys.modules and stem != "__main__" else "warpmill_ingested"
    loader = importlib.machinery.SourceFileLoader(name, file.path)
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _forget_orphans(earlier: set[str]) -> None:
    """A package that failed leaves the modules that it had imported by then, and they would import without it."""
    for name in sorted(sys.modules.keys() - earlier):
        parent = name.rpartition(".")[0]
        if parent and parent not in sys.modules:
            del sys.modules[name]


def answer(request: Lift | Verify, items: Sequence[Any], folder: Path) -> Iterator[object]:
    """Answer a request to lift files or to verify drafts."""
    for item in items:
        yield from lift_file(item, request, folder) if isinstance(request, Lift) else [verified(item, folder)]


def lift_file(file: SourceFile, request: Lift, folder: Path) -> Iterator[Stage | list[Lifted] | Fault]:
    """Signs of life, and then the answer. A request has one file, since the process may start afresh after it."""
    yield from _lift_file(file, request, folder)
    if any(getattr(wp.config, name) != value for name, value in DEFAULTS.items()):
        # Setting them back would not do. Modules that were imported meanwhile have copied them, and the one that set
        # them would not do so again for the next file that imports it. The connection to the parent stays open.
        os.execv(sys.executable, sys.orig_argv)


def _lift_file(file: SourceFile, request: Lift, folder: Path) -> Iterator[Stage | list[Lifted] | Fault]:
    sys.argv, sys.dont_write_bytecode = [file.path], True
    cache, earlier = wp.config.kernel_cache_dir, set(sys.modules)
    with ExitStack() as stack:
        try:
            partial = stack.enter_context(import_partially(file)) if isinstance(request, LiftWithoutImport) else None
            module = partial.module if partial else _import(file)
        except BaseException as error:
            _forget_orphans(earlier)
            yield Fault(stage=Stage.IMPORT, message=f"{type(error).__name__}: {error}")
            return
        finally:
            wp.config.kernel_cache_dir = cache
        yield from _lift_module(module, Path(file.path), partial, folder)


def _lift_module(
    module: ModuleType, path: Path, partial: PartialImport | None, folder: Path
) -> Iterator[Stage | list[Lifted]]:
    tree = ast.parse(path.read_bytes())
    written = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and is_kernel(node)]
    # A code object's first line is that of its first decorator.
    lines = {node.decorator_list[0].lineno: node for node in written}
    by_name = {node.name: node for node in written if node.col_offset == 0}
    bound = {value: name for name, value in vars(module).items() if isinstance(value, wp.Kernel)}
    found, live = [], set()
    for kernel in dict.fromkeys((*bound, *live_kernels())):
        code = kernel.func.__code__
        own = Path(code.co_filename).resolve() == path
        # Warp hands back another file's kernel for an equal one with `module="unique"`.
        definition = lines.get(code.co_firstlineno) if own else by_name.get(bound.get(kernel, ""))
        if not (own or definition or (kernel in bound and "<locals>" in code.co_qualname)):
            continue
        yield Stage.LIFT
        live.add(definition)
        place = Lifted(name=code.co_name, line=definition.lineno if definition else code.co_firstlineno if own else 1)
        if partial and (reason := partial.why_unresolved(kernel)):
            found.append(replace(place, reason=reason))
            continue
        for lifted in _lift_kernel(kernel, place, folder):
            yield Stage.LIFT
            found.append(lifted)
    outer = set(_outside_functions(tree))
    for node in written:
        if node not in live:
            nested = node.col_offset > 0
            reason = "it is made by code that importing does not run" if nested else "a later definition replaces it"
            reason = (partial and partial.why_unmade(node.lineno)) or reason
            found.append(Lifted(name=node.name, line=node.lineno, reason=reason, guarded=nested and node in outer))
    yield sorted(set(found), key=lambda kernel: (kernel.line, kernel.source or ""))


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _outside_functions(child)


def _lift_kernel(kernel: Any, place: Lifted, folder: Path) -> Iterator[Lifted]:
    declared = list(kernel.overloads.values()) if kernel.is_generic else [kernel]
    try:
        overloads = [Overload(concrete, "") for concrete in declared] or chosen_overloads(kernel)
    except UnliftableError as error:
        yield replace(place, reason=str(error))
        return
    for concrete, types in overloads:
        yield verified(drafted(concrete, replace(place, chosen_types=types)), folder)
