"""The compiler process's side of ingesting: import a user's file, find its kernels, and lift each one."""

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
from warpmill.ingest.child.lifting.choices import Overload, choose_overloads
from warpmill.ingest.child.lifting.settings import DEFAULTS
from warpmill.ingest.child.lifting.spelling import UnliftableError
from warpmill.ingest.child.lifting.verified import draft_sources, verify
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
    """Unload the submodules that a failed package left behind, which would otherwise import without it."""
    for name in sorted(sys.modules.keys() - earlier):
        parent = name.rpartition(".")[0]
        if parent and parent not in sys.modules:
            del sys.modules[name]


def answer(request: Lift | Verify, items: Sequence[Any], folder: Path) -> Iterator[object]:
    """Answer a request to verify drafts, or to lift one file. After a file, the process may restart itself."""
    if isinstance(request, Verify):
        yield from (verify(draft, folder) for draft in items)
        return
    [file] = items
    yield from _lift_file(file, request, folder)
    if any(getattr(wp.config, name) != value for name, value in DEFAULTS.items()):
        # The file has changed Warp's settings, and setting them back is not enough: modules that were imported
        # meanwhile have copied them, and the module that set them would not do so again for the next file that imports
        # it. The connection to the parent stays open across the restart.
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
    """Yield a stage for each kernel, which restarts the parent's time limit, and then the list of all kernels."""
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
        # With `module="unique"`, Warp may return an equal kernel from another file in place of this file's.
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
            reason = (partial and partial.why_not_created(node.lineno)) or reason
            found.append(Lifted(name=node.name, line=node.lineno, reason=reason, guarded=nested and node in outer))
    yield sorted(set(found), key=lambda kernel: (kernel.line, kernel.source or ""))


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _outside_functions(child)


def _lift_kernel(kernel: Any, place: Lifted, folder: Path) -> Iterator[Lifted]:
    """Lift the kernel, or each overload of a generic one. `place` gives its name and line."""
    declared = list(kernel.overloads.values()) if kernel.is_generic else [kernel]
    try:
        overloads = [Overload(concrete, "") for concrete in declared] or choose_overloads(kernel)
    except UnliftableError as error:
        yield replace(place, reason=str(error))
        return
    for concrete, types in overloads:
        yield verify(draft_sources(concrete, replace(place, chosen_types=types)), folder)
