"""The table of builtins: register their overloads, and find the one that a call means."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, get_type_hints

from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.types import Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import Static, Value

Implementation = TypeVar("Implementation", bound=Callable[..., Value | None])
Operation = Callable[[Sequence[Value]], Value | None]


@dataclass(slots=True)
class Call:
    """The context of one call to a builtin."""

    name: str
    memory: Memory
    lanes: Lanes
    # Identifies this call in the source, so that it can have coverage goals of its own.
    site: Hashable
    # Calls a function that came as an argument.
    apply: Callable[[Value, Sequence[Value]], Value]
    # Assigns to the variable that is the nth argument. If that is not a plain variable, Warp changes only a copy.
    update: Callable[[int, Value], None]
    result_is_used: bool

    def cover_both(self, goal: str, condition: Data) -> None:
        """Make each side of a condition inside this call a coverage goal."""
        if not self.lanes.exact:
            self.lanes.reach((self.site, goal, True), condition)
            self.lanes.reach((self.site, goal, False), ~condition)


class Overload:
    """One implementation of a builtin. It takes a Call and then values, whose kinds its annotations declare."""

    def __init__(self, function: Callable[..., Value | None]) -> None:
        hints, params = get_type_hints(function), list(inspect.signature(function).parameters.values())[1:]
        self.function, self._signature = function, inspect.Signature(params)
        self._kinds = {param.name: hints[param.name] for param in params}

    def takes(self, args: Sequence[Value], keywords: Mapping[str, Value]) -> bool:
        try:
            bound = self._signature.bind(*args, **keywords).arguments
        except TypeError:
            return False
        groups = {
            name: got.values() if type(got) is dict else got if type(got) is tuple else [got]
            for name, got in bound.items()
        }
        return all(isinstance(value, self._kinds[name]) for name, values in groups.items() for value in values)


OVERLOADS: dict[str, list[Overload]] = {}
# The overloads that were found, by the builtin's name, its keywords and the kinds of its arguments.
_FOUND: dict[Hashable, Overload | None] = {}


def builtin(*names: str) -> Callable[[Implementation], Implementation]:
    """Register a function as an overload of these builtins. Its parameters must have Warp's names."""

    def register(function: Implementation) -> Implementation:
        for name in names:
            OVERLOADS.setdefault(name, []).append(Overload(function))
        _FOUND.clear()
        return function

    return register


def find_overload(name: str, args: Sequence[Value], keywords: Mapping[str, Value]) -> Overload | None:
    key: tuple[Hashable, ...] = (name, *map(type, args))
    if keywords:
        key += (*keywords, *map(type, keywords.values()))
    if key not in _FOUND:
        _FOUND[key] = next((overload for overload in OVERLOADS.get(name, ()) if overload.takes(args, keywords)), None)
    return _FOUND[key]


def no_overload(name: str, args: Sequence[Value], keywords: Mapping[str, Value]) -> UnsupportedError:
    given = ", ".join([*(arg.kind for arg in args), *(f"{key}=" for key in keywords)])
    return UnsupportedError(f"wp.{name} of {given}" if name in OVERLOADS else f"wp.{name}")


def plain_builtin(call: Call, name: str, **keywords: Value) -> Operation:
    """Return a builtin as a function, for another builtin to call. A helper of the same name does not replace it."""

    def operation(values: Sequence[Value]) -> Value | None:
        overload = find_overload(name, values, keywords)
        if overload is None:
            raise UnsupportedError(f"wp.{name} of what wp.{call.name} was given")
        return overload.function(replace(call, name=name), *values, **keywords)

    return operation


def tensor_type(value: Static | None, default: Tensor) -> Tensor:
    """Return the type that a `dtype` argument names, or the default if there is none."""
    if value is None:
        return default
    if not isinstance(value.meaning, Tensor):
        raise UnsupportedError("a dtype that is no number, vector or matrix")
    return value.meaning
