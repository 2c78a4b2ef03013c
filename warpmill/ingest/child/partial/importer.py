"""Python's own import system, loading the program's modules in part, and noticing each search for a missing one."""

import builtins
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from warpmill.ingest.child.partial.modules import ABSENT, GuardedBuiltins, Namespace, Tracker, Unknown
from warpmill.ingest.child.partial.program import Program

_INTROSPECTION = (("dir",), ("globals",), ("locals",), ("vars",))


def is_always_installed(module: str) -> bool:
    """Whether importing from it goes here as it would with the program's dependencies installed."""
    return module.partition(".")[0] in (*sys.stdlib_module_names, "warp", "")


def not_installed(module: str) -> Unknown:
    return Unknown(cause=f"{module} is not installed")


@cache
def is_installed(top: str) -> bool:
    return is_always_installed(top) or top in sys.modules or importlib.util.find_spec(top) is not None


class Importer(MetaPathFinder, Loader):
    def __init__(self, program: Program, run: Callable[[Namespace], object]) -> None:
        self.namespaces: dict[str, Namespace] = {}
        # Other packages that are installed, and lack one of their own dependencies.
        self.broken: set[str] = set()
        self.tracker, self._program, self._run = Tracker(), program, run

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if (parsed := self._program.module(name)) is None:
            return None
        spec = ModuleSpec(name, self, origin=str(parsed.path))
        spec.has_location = True
        spec.submodule_search_locations = [str(parsed.folder)] if parsed.folder else None
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        parsed = self._program.module(spec.name)
        assert parsed is not None
        self.namespaces[spec.name] = Namespace(parsed, self.tracker, self._import)
        return self.namespaces[spec.name].module

    def exec_module(self, module: ModuleType) -> None:
        self._run(self.namespaces[module.__name__])

    def _import(self, name: str, *args: Any, **kwargs: Any) -> ModuleType:
        """What the program's own `import` statements call."""
        try:
            return builtins.__import__(name, *args, **kwargs)
        except Exception as error:
            relative = args[3:] and args[3]
            if isinstance(error, ModuleNotFoundError) and not is_always_installed(error.name or ""):
                self.tracker.note(not_installed(error.name or name))
                if not relative and (top := name.partition(".")[0]) != (error.name or "").partition(".")[0]:
                    self.broken.add(top)
            elif not relative and not is_always_installed(name):
                self.tracker.note(Unknown(cause=f"importing {name} failed: {type(error).__name__}: {error}"))
            raise

    @contextmanager
    def installed(self) -> Iterator[None]:
        """The modules that an earlier import left are hidden meanwhile, and the partial ones are gone afterwards."""
        hidden = self._take_modules()
        finders, sys.meta_path = sys.meta_path, [self, *sys.meta_path, _MissingModuleFinder(self.tracker)]
        try:
            yield
        finally:
            sys.meta_path = finders
            self._take_modules()
            sys.modules.update(hidden)
            for name in self._program.packages:
                parent, _, last = name.rpartition(".")
                if parent and vars(sys.modules[parent]).pop(last, None) and name in hidden:
                    setattr(sys.modules[parent], last, hidden[name])

    def _take_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if self._program.owns(name)}


class _MissingModuleFinder(MetaPathFinder):
    """`find_spec("torch") is None` depends on a missing package as much as importing it does."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        frame = inspect.currentframe()
        while frame and (frame := frame.f_back) and "importlib" in frame.f_globals.get("__name__", ""):
            pass
        if frame and isinstance(frame.f_builtins, GuardedBuiltins) and not is_always_installed(name):
            self._tracker.note(not_installed(name))


def exported(source: Namespace) -> list[str]:
    """The names that `import *` takes, or all that it may take."""
    unknown = [name for name in source.unknowns if not name.startswith("_")]
    if "__all__" not in source.values:
        return [*(name for name in source.values if not name.startswith("_")), *unknown]
    maker = source.bound_by.get("__all__")
    # `dir()` lacks the names that were skipped.
    looks_around = maker and any(use.path in _INTROSPECTION for use in maker.scope.uses)
    return [*source.values["__all__"], *(unknown if looks_around else ())]


def import_name(source: Namespace, name: str, namespace: Namespace, alias: str) -> None:
    """`from source import name as alias`, for a known name or an unknown one."""
    if unknown := source.why_attribute_unknown(name):
        namespace.mark_unknown(alias, unknown, source.stale.get(name, ABSENT))
        return
    value = getattr(source.module, name, ABSENT)
    if value is ABSENT:
        inner = f"{source.parsed.name}.{name}"
        if inner not in sys.modules and not (source.parsed.folder and importlib.util.find_spec(inner)):
            # In a package it may be an extension that was not built.
            kind = ModuleNotFoundError if source.parsed.folder else ImportError
            raise kind(f"cannot import name {name!r} from {source.parsed.name!r}", name=inner)
        value = importlib.import_module(inner)
    namespace.bind(alias, value)
