"""Importing a user's file, finding its kernels, and lifting each into a source that is shown to give the same IR."""

import ast
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import warp as wp

from warpmill.compiler.child import warp_private
from warpmill.compiler.child.lifting.settings import DEFAULTS
from warpmill.compiler.child.lifting.verified import drafted, verified
from warpmill.compiler.protocol import Fault, Lifted, SourceFile, Stage
from warpmill.kernels.fingerprint import is_kernel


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


def lift_file(file: SourceFile, folder: Path) -> Iterator[Stage | list[Lifted] | Fault]:
    """Signs of life, and then the answer. A request has one file, since the process may start afresh after it."""
    yield from _lift_file(file, folder)
    if any(getattr(wp.config, name) != value for name, value in DEFAULTS.items()):
        # Setting them back would not do. Modules that were imported meanwhile have copied them, and the one that set
        # them would not do so again for the next file that imports it. The connection to the parent stays open.
        os.execv(sys.executable, sys.orig_argv)


def _lift_file(file: SourceFile, folder: Path) -> Iterator[Stage | list[Lifted] | Fault]:
    sys.argv, sys.dont_write_bytecode = [file.path], True
    cache = wp.config.kernel_cache_dir
    try:
        module = _import(file)
    except BaseException as error:
        yield Fault(stage=Stage.IMPORT, message=f"{type(error).__name__}: {error}")
        return
    finally:
        wp.config.kernel_cache_dir = cache
    nodes = ast.walk(ast.parse(Path(file.path).read_bytes()))
    written = [node for node in nodes if isinstance(node, ast.FunctionDef) and is_kernel(node)]
    # A code object's first line is that of its first decorator.
    lines = {node.decorator_list[0].lineno: node for node in written}
    by_name = {node.name: node for node in written if node.col_offset == 0}
    bound = {value: name for name, value in vars(module).items() if isinstance(value, wp.Kernel)}
    found, live = [], set()
    for kernel in dict.fromkeys((*bound, *warp_private.live_kernels())):
        code = kernel.func.__code__
        own = Path(code.co_filename).resolve() == Path(file.path)
        # Warp hands back another file's kernel for an equal one with `module="unique"`.
        definition = lines.get(code.co_firstlineno) if own else by_name.get(bound.get(kernel, ""))
        if own or definition or (kernel in bound and "<locals>" in code.co_qualname):
            live.add(definition)
            line = definition.lineno if definition else code.co_firstlineno if own else 1
            if kernel.is_generic and not kernel.overloads:
                found.append(Lifted(name=code.co_name, line=line, reason="it is generic, and no overload is declared"))
            for concrete in list(kernel.overloads.values()) if kernel.is_generic else [kernel]:
                yield Stage.LIFT
                found.append(verified(drafted(concrete, Lifted(name=code.co_name, line=line)), folder))
    for node in written:
        if node not in live:
            nested = node.col_offset > 0
            reason = "it is made by code that importing does not run" if nested else "a later definition replaces it"
            found.append(Lifted(name=node.name, line=node.lineno, reason=reason))
    yield sorted(set(found), key=lambda kernel: (kernel.line, kernel.source or ""))
