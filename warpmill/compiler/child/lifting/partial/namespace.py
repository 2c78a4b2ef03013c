"""A module of which only a part has run. A name whose true value is not there has none, and using it is noticed."""

import builtins
import importlib.util
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, NoReturn

from warpmill.compiler.child.lifting.partial.outline import Outline, Statement

ABSENT: Any = object()
# The import system needs these as it made them.
_KEPT = ("__name__", "__file__", "__path__", "__package__", "__spec__", "__loader__", "__doc__", "__builtins__")


@dataclass(frozen=True)
class Gap:
    """Why a value is not there: statements were left out, and may yet be run; or else one has failed."""

    left_out: frozenset[Statement] = frozenset()
    cause: str = ""
    place: str = ""
    # The name by which it was met.
    name: str = ""
    # What the statement raised, if it would do the same in a real import.
    error: BaseException | None = None

    def __or__(self, other: "Gap | None") -> "Gap":
        if other is None or self.cause:
            return self
        return other if other.cause else replace(self, left_out=self.left_out | other.left_out)

    def __str__(self) -> str:
        cause = self.cause or "the order of its definitions is not understood"
        return f"{self.name or 'it'} could not be resolved{f' ({self.place})' if self.place else ''}: {cause}"


class UnresolvedError(Exception):
    pass


@dataclass
class Watch:
    """Keeps the gaps that running code meets, since that code may catch the error and go on with a guess."""

    _met: list[Gap] = field(default_factory=list)

    @contextmanager
    def meeting(self) -> Iterator[list[Gap]]:
        outer, self._met = self._met, []
        try:
            yield self._met
        finally:
            self._met = outer

    def note(self, gap: Gap) -> None:
        self._met.append(gap)

    def stop(self, gap: Gap, name: str) -> NoReturn:
        self.note(replace(gap, name=name, error=None))
        raise UnresolvedError(str(self._met[-1]))


class Guarded(dict[str, Any]):
    """The scope in which Python looks last, and so the one that sees every name that is not there."""

    def __init__(self, namespace: "Namespace") -> None:
        self.namespace = namespace

    def __missing__(self, name: str) -> NoReturn:
        if gap := self.namespace.gap_of(name):
            self.namespace.watch.stop(gap, name)
        raise KeyError(name)


class Namespace:
    def __init__(self, outline: Outline, watch: Watch, importer: Callable[..., ModuleType]) -> None:
        self.outline, self.watch, self.gaps = outline, watch, dict[str, Gap]()
        # For any name that is not bound, after a statement that may have bound whatever it liked.
        self.wildcard: Gap | None = Gap(cause=outline.error, place=outline.label) if outline.error else None
        # The values of names whose objects should have been changed since.
        self.outdated: dict[str, Any] = {}
        self.bound_by: dict[str, Statement] = {}
        # Why importing it in earnest would fail here.
        self.lacks: Gap | None = None

        class Module(ModuleType):
            def __getattr__(_, name: str) -> Any:  # noqa: N805
                if gap := self.gap_of_attribute(name):
                    watch.stop(gap, name)
                raise AttributeError(f"module {outline.name!r} has no attribute {name!r}")

        self.module = Module(outline.name)
        self.values = vars(self.module)
        self._builtins = self.values["__builtins__"] = Guarded(self)
        self._builtins.update(vars(builtins), __import__=importer)

    def gap_of(self, name: str) -> Gap | None:
        if name in self.values:
            return None
        return self.gaps.get(name) or (None if name in self._builtins or name.startswith("__") else self.wildcard)

    def gap_of_attribute(self, name: str) -> Gap | None:
        if name in self.values or name in self.gaps or name.startswith("__"):
            return self.gap_of(name)
        if self.outline.folder and importlib.util.find_spec(f"{self.outline.name}.{name}"):
            return None
        return self.wildcard or self.gap_of("__getattr__")

    def held(self) -> dict[str, Any]:
        return {name: value for name, value in (self.outdated | self.values).items() if name not in _KEPT}

    def bind(self, name: str, value: Any) -> None:
        self.values[name] = value
        self.settle(name)

    def settle(self, name: str) -> None:
        self.gaps.pop(name, None)
        self.outdated.pop(name, None)
        if name in vars(builtins) and name != "__import__":
            self._builtins[name] = vars(builtins)[name]

    def withhold(self, name: str, gap: Gap, outdated: Any = ABSENT) -> None:
        if name in _KEPT:
            return
        self.gaps[name] = gap
        for holder in (self.values, self.outdated, self._builtins):
            holder.pop(name, None)
        if outdated is not ABSENT:
            self.outdated[name] = outdated

    def outdate(self, name: str, gap: Gap) -> None:
        earlier = self.gap_of(name)
        self.withhold(name, earlier | gap if earlier else gap, self.values.get(name, self.outdated.get(name, ABSENT)))

    def outdate_all(self, gap: Gap) -> None:
        """But for modules, which nobody replaces."""
        for name in {*self.gaps, *self.held()}:
            if not inspect.ismodule(self.values.get(name)) and not name.startswith("__"):
                self.outdate(name, gap)
        self.wildcard = gap | self.wildcard


def namespace_of(value: object) -> Namespace | None:
    """Of a module or a function of the program."""
    scope = vars(value) if inspect.ismodule(value) else value.__globals__ if inspect.isfunction(value) else {}
    guarded = scope.get("__builtins__")
    return guarded.namespace if isinstance(guarded, Guarded) else None
