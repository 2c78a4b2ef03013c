"""Modules of which only a part has run, and the import hook that loads them.

A name whose true value is not known is left unbound, and each use of it is noticed.
"""

import builtins
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from warpmill.ingest.child.partial.analysis import Program
from warpmill.ingest.child.partial.statements import ParsedModule, Statement

ABSENT: Any = object()
# The import system needs these names, so they never become unknown.
_KEPT = ("__name__", "__file__", "__path__", "__package__", "__spec__", "__loader__", "__doc__", "__builtins__")
_INTROSPECTION = (("dir",), ("globals",), ("locals",), ("vars",))


@dataclass(frozen=True)
class Unknown:
    """Why a value is not known: either `skipped` statements, which may still be run, or the `cause` of a failure."""

    skipped: frozenset[Statement] = frozenset()
    cause: str = ""
    place: str = ""
    # The name through which code tried to use the value.
    name: str = ""
    # What the statement raised, if it would do the same in a real import.
    error: BaseException | None = None

    def __or__(self, other: "Unknown | None") -> "Unknown":
        """Combine two reasons. The first failure wins, since running more statements cannot mend it."""
        if other is None or self.cause:
            return self
        return other if other.cause else replace(self, skipped=self.skipped | other.skipped)

    def __str__(self) -> str:
        cause = self.cause or "the order of its definitions is not understood"
        return f"{self.name or 'it'} could not be resolved{f' ({self.place})' if self.place else ''}: {cause}"


class UnresolvedError(Exception):
    """Stops code that uses an unknown name."""


@dataclass
class Tracker:
    """Records the unknown names that code uses, since that code may catch the error and go on with a guess."""

    _noticed: list[Unknown] = field(default_factory=list)

    @contextmanager
    def recording(self) -> Iterator[list[Unknown]]:
        outer, self._noticed = self._noticed, []
        try:
            yield self._noticed
        finally:
            self._noticed = outer

    def note(self, unknown: Unknown) -> None:
        self._noticed.append(unknown)

    def stop(self, unknown: Unknown, name: str) -> NoReturn:
        self.note(replace(unknown, name=name, error=None))
        raise UnresolvedError(str(self._noticed[-1]))


class GuardedBuiltins(dict[str, Any]):
    """A module's builtins. Python looks here last, so this sees every use of a name that is not bound."""

    def __init__(self, namespace: "Namespace") -> None:
        self.namespace = namespace

    def __missing__(self, name: str) -> NoReturn:
        if unknown := self.namespace.why_unknown(name):
            self.namespace.tracker.stop(unknown, name)
        raise KeyError(name)


class Namespace:
    """A module of the program, with its known and its unknown names."""

    def __init__(self, parsed: ParsedModule, tracker: Tracker, importer: Callable[..., ModuleType]) -> None:
        self.parsed, self.tracker, self.unknowns = parsed, tracker, dict[str, Unknown]()
        # Applies to every unbound name, after a statement such as `import *` that may have bound any.
        self.wildcard: Unknown | None = Unknown(cause=parsed.error, place=parsed.label) if parsed.error else None
        # The old values of unknown names: objects that a skipped or failed statement may have changed.
        self.stale: dict[str, Any] = {}
        self.bound_by: dict[str, Statement] = {}
        # Why a real import of this module would fail on this machine.
        self.missing_import: Unknown | None = None

        class Module(ModuleType):
            def __getattr__(_, name: str) -> Any:  # noqa: N805
                if unknown := self.why_attribute_unknown(name):
                    tracker.stop(unknown, name)
                raise AttributeError(f"module {parsed.name!r} has no attribute {name!r}")

        self.module = Module(parsed.name)
        self.values = vars(self.module)
        self._builtins = self.values["__builtins__"] = GuardedBuiltins(self)
        self._builtins.update(vars(builtins), __import__=importer)

    def why_unknown(self, name: str) -> Unknown | None:
        if name in self.values:
            return None
        return self.unknowns.get(name) or (None if name in self._builtins or name.startswith("__") else self.wildcard)

    def why_attribute_unknown(self, name: str) -> Unknown | None:
        if name in self.values or name in self.unknowns or name.startswith("__"):
            return self.why_unknown(name)
        if self.parsed.folder and importlib.util.find_spec(f"{self.parsed.name}.{name}"):
            return None
        return self.wildcard or self.why_unknown("__getattr__")

    def held(self) -> dict[str, Any]:
        return {name: value for name, value in (self.stale | self.values).items() if name not in _KEPT}

    def bind(self, name: str, value: Any) -> None:
        self.values[name] = value
        self.mark_known(name)

    def mark_known(self, name: str) -> None:
        self.unknowns.pop(name, None)
        self.stale.pop(name, None)
        if name in vars(builtins) and name != "__import__":
            self._builtins[name] = vars(builtins)[name]

    def mark_unknown(self, name: str, unknown: Unknown, stale: Any = ABSENT) -> None:
        if name in _KEPT:
            return
        self.unknowns[name] = unknown
        for holder in (self.values, self.stale, self._builtins):
            holder.pop(name, None)
        if stale is not ABSENT:
            self.stale[name] = stale

    def mark_stale(self, name: str, unknown: Unknown) -> None:
        """Make a name unknown but keep its old value, through which later statements may still change others."""
        earlier = self.why_unknown(name)
        self.mark_unknown(
            name, earlier | unknown if earlier else unknown, self.values.get(name, self.stale.get(name, ABSENT))
        )

    def mark_all_stale(self, unknown: Unknown) -> None:
        """Make every name unknown, except those of modules, which code hardly ever replaces."""
        for name in {*self.unknowns, *self.held()}:
            if not inspect.ismodule(self.values.get(name)) and not name.startswith("__"):
                self.mark_stale(name, unknown)
        self.wildcard = unknown | self.wildcard


def namespace_of(value: object) -> Namespace | None:
    """Return the namespace of a module of the program, or of a function's module. Anything else has none."""
    scope = vars(value) if inspect.ismodule(value) else value.__globals__ if inspect.isfunction(value) else {}
    guarded = scope.get("__builtins__")
    return guarded.namespace if isinstance(guarded, GuardedBuiltins) else None


def is_always_installed(module: str) -> bool:
    """Whether the module is in the standard library or Warp, so that no missing dependency can affect it."""
    return module.partition(".")[0] in (*sys.stdlib_module_names, "warp", "")


def not_installed(module: str) -> Unknown:
    return Unknown(cause=f"{module} is not installed")


@cache
def is_installed(top: str) -> bool:
    return is_always_installed(top) or top in sys.modules or importlib.util.find_spec(top) is not None


class Importer(MetaPathFinder, Loader):
    """The import hook that loads the program's modules in part, and notices each search for a missing package."""

    def __init__(self, program: Program, run: Callable[[Namespace], object]) -> None:
        self.namespaces: dict[str, Namespace] = {}
        # Packages outside the program that are installed, but lack one of their own dependencies.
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
        """Stand in for `__import__` in the program's modules, and note why an import fails."""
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
        """Install the hook. Meanwhile hide the modules of an earlier import, and afterwards drop the partial ones."""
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
    """Notices a test such as `find_spec("torch") is None`, which depends on torch as much as an import does."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        frame = inspect.currentframe()
        while frame and (frame := frame.f_back) and "importlib" in frame.f_globals.get("__name__", ""):
            pass
        if frame and isinstance(frame.f_builtins, GuardedBuiltins) and not is_always_installed(name):
            self._tracker.note(not_installed(name))


def exported(source: Namespace) -> list[str]:
    """List the names that `import *` takes from the module, with the unknown ones that it may take."""
    unknown = [name for name in source.unknowns if not name.startswith("_")]
    if "__all__" not in source.values:
        return [*(name for name in source.values if not name.startswith("_")), *unknown]
    maker = source.bound_by.get("__all__")
    # `dir()` lacks the names that were skipped.
    looks_around = maker and any(use.path in _INTROSPECTION for use in maker.scope.uses)
    return [*source.values["__all__"], *(unknown if looks_around else ())]


def import_name(source: Namespace, name: str, namespace: Namespace, alias: str) -> None:
    """Do `from source import name as alias` in `namespace`, whether the name is known or unknown."""
    if unknown := source.why_attribute_unknown(name):
        namespace.mark_unknown(alias, unknown, source.stale.get(name, ABSENT))
        return
    value = getattr(source.module, name, ABSENT)
    if value is ABSENT:
        inner = f"{source.parsed.name}.{name}"
        if inner not in sys.modules and not (source.parsed.folder and importlib.util.find_spec(inner)):
            # In a package, the name may be an extension module that was not built.
            kind = ModuleNotFoundError if source.parsed.folder else ImportError
            raise kind(f"cannot import name {name!r} from {source.parsed.name!r}", name=inner)
        value = importlib.import_module(inner)
    namespace.bind(alias, value)
