"""The table of tile builtins, and the arguments that many of them take."""

from collections.abc import Callable
from dataclasses import dataclass

from warpmill.reference.language.meanings import Builtin
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.expressions import call
from warpmill.standalone.reading.scope import Group, Scope, Static, Value, expression
from warpmill.standalone.tiles.loops import Shape
from warpmill.standalone.tree.building import constant_value, converted, integer
from warpmill.standalone.tree.nodes import Expr
from warpmill.standalone.tree.types import INT

WARP_SIZE = 32
BUILTINS: dict[str, Callable[..., Value | None]] = {}


@dataclass(frozen=True)
class Site:
    """One call of a builtin."""

    name: str
    scope: Scope
    # The threads of a block. The CPU has one.
    threads: int

    def apply(self, function: str | Value, *args: Value) -> Expr:
        """Call a builtin by its name, or the function that the author passed."""
        if not isinstance(function, str | Static):
            raise UntranslatableError("a tile's operator that is no function")
        meaning = Builtin(function) if isinstance(function, str) else function.meaning
        return expression(call(self.scope, meaning, list(args), {}))

    def shape(self, given: Value) -> Shape:
        """Read constant lengths. They keep the names that the author gave them."""
        return tuple(
            length
            if length.type == INT and constant_value(length) is not None
            else integer(self.scope.whole_number(length))
            for length in map(expression, items_of(given))
        )

    def once(self, value: Expr, name: str) -> Expr:
        """Load a value before a loop over the cells, rather than in every iteration."""
        return self.scope.named(value, name) if value.reads_memory else value

    def offset(self, given: Value | None, rank: int) -> Shape:
        starts = [self.once(converted(expression(each), INT), "start") for each in items_of(given)]
        return (*starts, *[integer(0)] * (rank - len(starts)))

    def flag(self, given: Value | None, default: bool) -> bool:
        return default if given is None else bool(self.scope.whole_number(given))


def items_of(value: Value | None) -> tuple[Value, ...]:
    return () if value is None else value.items if isinstance(value, Group) else (value,)


def builtin(*names: str) -> Callable[[Callable[..., Value | None]], Callable[..., Value | None]]:
    """Register a function that takes the site and then the builtin's arguments, under Warp's names for them."""

    def register(function: Callable[..., Value | None]) -> Callable[..., Value | None]:
        BUILTINS.update(dict.fromkeys(names, function))
        return function

    return register
