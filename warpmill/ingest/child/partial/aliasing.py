"""Finding the live objects that a statement may change, and every name through which they can be reached."""

import ctypes
import dis
import enum
import functools
import inspect
import numbers
import pathlib
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import warp as wp

from warpmill.compiler.child.warp_private.annotations import array_kind
from warpmill.ingest.child.lifting.rewriting import closure_of
from warpmill.ingest.child.partial.analysis import EffectAnalysis
from warpmill.ingest.child.partial.modules import ABSENT, Namespace, namespace_of
from warpmill.ingest.child.partial.uses import WRITING, Access, Use

_READING_METHODS = {"get", "items", "keys", "values", "copy", "index", "count", "tolist", "astype", "sum", "min", "max"}
_VALUES = (numbers.Number, np.generic, np.dtype, str, bytes, range, type(None), enum.Enum, pathlib.PurePath)


def _is_own_class(value: object) -> bool:
    return inspect.isclass(value) and namespace_of(sys.modules.get(value.__module__)) is not None


def _is_of(value: object, *packages: str) -> bool:
    return type(value).__module__.partition(".")[0] in packages


def _is_changeable(value: Any) -> bool:
    """Whether code that is passed the value may change it. Kernels, helpers and structs change only through Warp."""
    if inspect.isclass(value):
        return _is_own_class(value) and not issubclass(value, enum.Enum)
    if inspect.isfunction(value):
        stores = (step.argval for step in dis.get_instructions(value) if step.opname == "STORE_DEREF")
        return bool(value.__closure__ and namespace_of(value) and {*stores} & {*value.__code__.co_freevars})
    if isinstance(value, ctypes.Array | wp.array) and array_kind(value) is None:
        return True
    if isinstance(value, (*_VALUES, tuple, frozenset)) or inspect.isroutine(value) or inspect.ismodule(value):
        return False
    return not (_is_of(value, "warp", "typing", "logging") or _is_frozen(value))


def _is_frozen(value: object) -> bool:
    return bool(getattr(inspect.getattr_static(value, "__dataclass_params__", None), "frozen", False))


def _parts(value: Any) -> Iterable[Any]:
    """Return the objects that the value refers to directly."""
    if isinstance(value, (*_VALUES, wp.Function, wp.Kernel)) or inspect.ismodule(value):
        return ()
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, np.ndarray):
        return [value.base]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value) or inspect.isbuiltin(value):
        return [value.__self__]
    if inspect.isfunction(value):
        return [*closure_of(value).values(), value.__defaults__] if namespace_of(value) else ()
    if inspect.isclass(value):
        attributes = vars(value).items() if _is_own_class(value) else ()
        return [*(part for name, part in attributes if not name.startswith("__")), *value.__bases__]
    return [] if _is_of(value, "warp", "logging") else [*getattr(value, "__dict__", {}).values(), type(value)]


def contents(value: Any) -> dict[int, Any]:
    """Return the value and everything that can be reached from it, by id."""
    found, waiting = {}, [value]
    while waiting:
        if id(part := waiting.pop()) not in found:
            found[id(part)] = part
            waiting += _parts(part)
    return found


@dataclass
class Changes:
    objects: dict[int, Any] = field(default_factory=dict)
    names: set[tuple[Namespace, str]] = field(default_factory=set)
    # The modules in which any name at all may be bound.
    namespaces: set[Namespace] = field(default_factory=set)


def changes_by(
    uses: Collection[tuple[str, Use]], namespaces: Mapping[str, Namespace], analysis: EffectAnalysis
) -> Changes:
    """Look up the uses in the live modules, and return what they may change."""
    changes, waiting, seen = Changes(), list(uses), set[int]()
    while waiting:
        home, use = waiting.pop()
        if home not in namespaces:
            continue
        for part in _touched(namespaces[home], use, changes):
            # Code that is passed a table of functions may call them.
            if inspect.isfunction(part) and id(part) not in seen and (namespace := namespace_of(part)):
                seen.add(id(part))
                line = part.__code__.co_firstlineno
                for definition in (each for each in namespace.parsed.statements if each.spans(line)):
                    waiting += (each for each in analysis.of_calling(definition).changes if each[1].access in WRITING)
    return changes


class Aliases:
    """Finds every name through which an object can be reached. Call `clear` whenever code has run."""

    def __init__(self) -> None:
        self._contents: dict[int, dict[int, Any]] = {}

    def clear(self) -> None:
        self._contents.clear()

    def of(self, objects: Set[int], namespaces: Iterable[Namespace]) -> Iterator[tuple[Namespace, str]]:
        for namespace in namespaces if objects else ():
            for name, value in namespace.held().items():
                if id(value) not in self._contents:
                    self._contents[id(value)] = contents(value)
                if not self._contents[id(value)].keys().isdisjoint(objects):
                    yield namespace, name


def _touched(namespace: Namespace, use: Use, changes: Changes) -> Iterator[Any]:
    """Add what one use may change to `changes`. If it passes on a container, yield the container's contents."""
    value, path, access = namespace.module, list(use.path), use.access
    while path:
        if inner := namespace_of(value) if inspect.ismodule(value) else None:
            if access is Access.ASSIGN and len(path) == 1:
                changes.names.add((inner, path[0]))
                return
            found = inner.values.get(path[0], inner.stale.get(path[0], ABSENT))
            if found is ABSENT:
                return
        else:
            found = inspect.getattr_static(value, path[0], ABSENT)
            if found is ABSENT or hasattr(type(found), "__get__") or (access is Access.ASSIGN and len(path) == 1):
                break
        value, path = found, path[1:]
    if inspect.ismodule(value):
        if (inner := namespace_of(value)) and access in (Access.WRITE, Access.PASS):
            changes.namespaces.add(inner)
        return
    if access is Access.CALL and not path and inspect.isclass(value):
        return
    if access is Access.CALL and path and path[0] in _READING_METHODS:
        access = Access.PASS_ITEMS
    parts = contents(value)
    changed = {key: part for key, part in parts.items() if _is_changeable(part)}
    if not inspect.isclass(value) and access is not Access.CALL:
        # An instance refers to its class, but only a call of one of its methods is taken to change the class.
        changed = {key: part for key, part in changed.items() if not inspect.isclass(part)}
    if access is Access.PASS_ITEMS and not (isinstance(value, np.ndarray) and value.ndim > 1):
        changed.pop(id(value), None)
    if access in WRITING and (path or isinstance(value, wp.Function)) and not isinstance(value, _VALUES):
        changed[id(value)] = value
    changes.objects |= changed
    if isinstance(value, Mapping | list | tuple | set):
        yield from parts.values()
