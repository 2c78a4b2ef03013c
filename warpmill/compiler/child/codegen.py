"""Generates a kernel's IR from its source, by having Warp write the code into its cache.

Each kernel is generated in a module of its own, so its IR is what Warp makes of it alone, whatever the batch.
"""

import importlib.util
import itertools
import json
import linecache
import shutil
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any

import warp as wp

from warpmill.compiler.child.canonical import canonical_ir
from warpmill.compiler.child.source_lines import line_map
from warpmill.compiler.child.warp_private.differences import why_not_on_host
from warpmill.compiler.child.warp_private.modules import forgetting_modules, generate_into_cache
from warpmill.compiler.child.warp_private.shortcuts import inferring_once, is_proven
from warpmill.compiler.ir import needs_whole_blocks
from warpmill.compiler.protocol import Fault, Generated, Stage
from warpmill.records.targets import Target

# Runs a source, which has this path, in a module's namespace.
Executor = Callable[[str, Path, dict[str, Any]], None]

MODULE_PREFIX = "warpmill_kernel_"
# Each module gets a new name, because Warp would keep the earlier kernels in a module of the same name.
_module_numbers = itertools.count()


def _settings() -> dict[str, object]:
    return {name: value for name, value in vars(wp.config).items() if isinstance(value, bool | int | str | None)}


# Warp's settings before any source can change them, except the two that this process sets for itself.
_DEFAULTS = {name: value for name, value in _settings().items() if name not in ("kernel_cache_dir", "log_level")}


def _apply(settings: Mapping[str, object]) -> None:
    for name, value in settings.items():
        # Reading a deprecated setting as an attribute would give a warning.
        if vars(wp.config).get(name) is not value:
            setattr(wp.config, name, value)


@contextmanager
def _default_settings() -> Iterator[None]:
    """Apply Warp's default settings and restore the current ones afterwards, so that no source affects another's IR."""
    current = _settings()
    _apply(_DEFAULTS)
    try:
        yield
    finally:
        _apply(current)


def _execute(source: str, path: Path, namespace: dict[str, Any]) -> None:
    exec(compile(source, path, "exec", dont_inherit=True), namespace)


def _for_one(kernel: wp.Kernel, target: Target, arch: int) -> Generated:
    cache, links = generate_into_cache(kernel, target, arch)
    code = next(cache.glob(f"*{target.suffix}")).read_text(encoding="utf-8")
    shared = json.loads(next(cache.glob("*.meta")).read_text())
    shutil.rmtree(cache)
    # Only a key's end says which pass it is for: the kernel's own name may hold either word.
    ends = ("_forward_smem_bytes", "_backward_smem_bytes")
    forward, backward = (sum(n for key, n in shared.items() if key.endswith(end)) for end in ends)
    ir = canonical_ir(code)
    return Generated(
        ir=ir,
        line_map=line_map(code, ir, kernel.func.__code__.co_firstlineno),
        shared_memory=(forward, backward),
        links=links,
        why_not_on_host=why_not_on_host(ir.text) if target.for_gpu else "",
    )


def _for_both(kernel: wp.Kernel, target: Target, other_target: Target, arch: int) -> Generated:
    """Generate for a target, and from the same types for the other. Only tiles have types that depend on it."""
    with inferring_once():
        own = _for_one(kernel, target, arch)
        if needs_whole_blocks(own.ir.text):
            return own
        try:
            return replace(own, for_other_target=_for_one(kernel, other_target, arch))
        except Exception:
            # That is no fault on this target. The other's own chunk will meet it again.
            return own


def generate(
    source: str,
    target: Target,
    arch: int,
    folder: Path,
    execute: Executor = _execute,
    other_target: Target | None = None,
) -> Generated | Fault:
    """Run the source and return the IR of its one kernel, or why Warp refused it."""
    name = f"{MODULE_PREFIX}{next(_module_numbers)}"
    path = folder / f"{name}.py"
    # Warp reads a function's text from here. A file would be decoded anew, by any `coding` line that the source has.
    linecache.cache[str(path)] = (len(source), None, StringIO(source).readlines(), str(path))
    try:
        with _default_settings(), forgetting_modules():
            kernel = _import_kernel(name, path, source, execute)
            if other_target is not None and is_proven():
                return _for_both(kernel, target, other_target, arch)
            return _for_one(kernel, target, arch)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        # A KeyError's own text is its message in quotes.
        said = error.args[0] if isinstance(error, KeyError) and error.args else error
        message = f"{type(error).__name__}: {said}"
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        # Warp's own errors name their line, but Python's do not.
        place = f" ({path}, line {lines[-1]})" if lines and name not in message else ""
        return Fault(stage=Stage.CODEGEN, message=(message + place).replace(str(path), "kernel.py"))
    finally:
        sys.modules.pop(name, None)
        linecache.cache.pop(str(path), None)


def _import_kernel(name: str, path: Path, source: str, execute: Executor) -> wp.Kernel:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    execute(source, path, module.__dict__)
    kernels = {value.generic_parent or value for value in vars(module).values() if isinstance(value, wp.Kernel)}
    if len(kernels) != 1:
        raise ValueError(f"expected a module with one @wp.kernel, found {len(kernels)}")
    kernel = kernels.pop()
    if kernel.is_generic and len(kernel.overloads) != 1:
        raise ValueError(f"a generic kernel needs one declared overload, not {len(kernel.overloads)}")
    return kernel
