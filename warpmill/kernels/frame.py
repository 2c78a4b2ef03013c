"""The state of a program and of a function while they are being built."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, count

from warpmill.kernels.catalogue import BY_RESULT, WRONG_ADJOINT, Op
from warpmill.kernels.dice import Dice
from warpmill.kernels.policy import HUGE_VALUE, Policy, Size
from warpmill.kernels.tree import NONE, Assign, Branch, Do, Expr, For, Function, Jump, Param, Statement, Style, While
from warpmill.kernels.types import REAL, SPATIAL, UINT, VEC3, Type
from warpmill.kernels.vocabulary import NOUNS, Theme

# The indices of one array cell, known to be in bounds.
Site = tuple[Expr, ...]
# Adds statements to a frame within about so many lines. False if it does not apply there.
Move = Callable[["Frame", int], bool]


class DeadEndError(Exception):
    """This attempt cannot give a sound kernel of the wanted size. The generator starts another."""


@dataclass
class Unit:
    """What the functions of one program share."""

    dice: Dice
    policy: Policy
    size: Size
    style: Style
    theme: Theme
    # Adds about so many lines to a frame. Passed in, since moves and growth call each other.
    grow: Callable[["Frame", int], None]
    narrow_storage: bool
    lines: int = 0
    operations: float = 0.0
    names: set[str] = field(default_factory=lambda: {"wp"})
    constants: dict[str, Expr] = field(default_factory=dict)
    structs: dict[Type, list[Param]] = field(default_factory=dict)
    # Each with its parameters and results as expressions, for their ranges.
    helpers: list[tuple[Function, list[Expr], list[Expr]]] = field(default_factory=list)
    tile_shape: tuple[Expr, ...] = ()
    _op_weights: dict[Type, dict[Op, float]] = field(default_factory=dict)

    def ops(self, result: Type) -> dict[Op, float]:
        if result not in self._op_weights:
            groups = self.policy.groups
            self._op_weights[result] = {
                op: op.weight * groups[op.group] * self.dice.pick((0.3, 1.0, 2.0))
                for op in BY_RESULT.get(result, ())
                if groups.get(op.group) and self._allows(op)
            }
        return self._op_weights[result]

    def _allows(self, op: Op) -> bool:
        # Warp builds a spatial vector from two 3-vectors in single precision only.
        if self.style.double and op.form == "new" and op.result is SPATIAL:
            return False
        return not (self.style.backward and op.text in WRONG_ADJOINT)

    def nouns(self, type_: Type, derived: bool = False) -> list[str]:
        theme = self.theme
        if type_ is REAL:
            words = theme.results if derived else theme.scalars
        elif type_ is VEC3:
            words = theme.vector_results if derived else theme.vectors
        else:
            words = NOUNS[type_]
        return self.words(words)

    def words(self, words: str) -> list[str]:
        return self.dice.shuffled(words.split())

    def global_name(self, candidates: Sequence[str]) -> str:
        name = _first_free(candidates, self.names.__contains__, ())
        self.names.add(name)
        return name


def _first_free(candidates: Sequence[str], taken: Callable[[str], bool], prefixes: Sequence[str]) -> str:
    prefixed = (f"{prefix}_{name}" for prefix in prefixes for name in candidates)
    numbered = (f"{candidates[0]}_{n}" for n in count(2))
    return next(name for name in chain(candidates, prefixed, numbered) if not taken(name))


def _weight(type_: Type) -> float:
    """The IR spells out the type of every intermediate value, and a vector's is long."""
    return 1.0 if type_.components == 1 else 1.5


def _operations(expr: Expr | None) -> float:
    if expr is None or expr.form == "name":
        return 0.0
    return _weight(expr.type) * (1 + (expr.form == "index")) + math.fsum(map(_operations, expr.args))


class Frame:
    """One function. A helper's frame has a caller, from which it takes an argument whenever it needs an input."""

    def __init__(self, unit: Unit, caller: "Frame | None" = None) -> None:
        self.unit = unit
        self.dice = unit.dice
        self.caller = caller
        # The weights of the types of its variables. The helpers of a tile kernel work on single cells.
        self.types = {REAL: 1.0} if caller and unit.tile_shape else unit.policy.values
        self.body: list[Statement] = []
        self.inputs: list[Param] = []
        self.outputs: list[Param] = []
        # What the caller passes for each input.
        self.arguments: list[Expr] = []
        # Variables that may be read here, and those among them that no output depends on yet.
        self.values: dict[str, Expr] = {}
        self.unused: dict[str, Expr] = {}
        # Variables of the innermost block, which may be changed without a loop carrying the change.
        self.mutable: list[str] = []
        # Leaves of the statement in hand, which it does not use twice.
        self.spent: set[str] = set()
        self.uniforms: list[Expr] = []
        # Arrays that may be read at any site, with the noun for one cell.
        self.arrays: dict[Param, str] = {}
        self.thread: Site = ()
        self.sites: list[Site] = []
        self.settings: Expr | None = None
        self.random_state: Expr | None = None
        self.tested: frozenset[str] = caller.tested if caller else NONE
        self.nesting = 0
        # One for each depth of nesting.
        self.loop_variables: list[str] = []
        self.in_loop = False
        self.in_dynamic_loop = False
        self.turns = 1
        self._names: set[str] = set()

    def name(self, candidates: Sequence[str]) -> str:
        def taken(name: str) -> bool:
            return name in self._names or name in self.unit.names

        name = _first_free(candidates, taken, ("new", "local", "net", "next", "base", "final"))
        self._names.add(name)
        return name

    def emit(self, statement: Statement) -> None:
        """Append a statement. Those in its blocks were emitted when they were built."""
        exprs: Sequence[Expr | None]
        match statement:
            case Assign(target, operator, value):
                exprs = (*target.args[1:], value) if target.form == "index" else (value,)
                self.unit.operations += self.turns * _weight(value.type) * (target.form != "name" or operator != "=")
            case Do(only) | While(only, _):
                exprs = (only,)
            case Jump(_, result):
                exprs = (result,)
            case For(_, bounds, _):
                exprs = bounds
            case Branch(arms):
                exprs = [condition for condition, _ in arms]
                self.unit.lines += len(arms) - 1
        for expr in exprs:
            self.consume(expr)
            self.unit.operations += self.turns * _operations(expr)
        self.unit.lines += 1
        self.body.append(statement)
        self.spent = set()

    def consume(self, expr: Expr | None) -> None:
        if expr is not None:
            if expr.span.bound > HUGE_VALUE and expr.type is not UINT:
                raise DeadEndError
            for name in expr.reads:
                self.unused.pop(name, None)

    def variable(self, name: str, like: Expr) -> Expr:
        return Expr("name", name, (), like.type, like.span, frozenset((name,)), like.roots, like.levers)

    def offer(self, key: str, value: Expr) -> Expr:
        """Make a value readable, and owed to an output."""
        self.values[key] = self.unused[key] = value
        return value

    def bind(self, value: Expr, nouns: Sequence[str]) -> Expr:
        """Assign to a new variable that only the caller knows of."""
        variable = self.variable(self.name(nouns), value)
        self.emit(Assign(variable, "=", value))
        return variable

    def define(self, value: Expr, nouns: Sequence[str] = ()) -> Expr:
        """Assign to a new variable that any later statement may use, and some statement must."""
        variable = self.bind(value, [*nouns, *self.unit.nouns(value.type, derived=True)])
        self.mutable.append(variable.text)
        return self.offer(variable.text, variable)

    @contextmanager
    def block(self, turns: int | None = None, dynamic: bool = False) -> Iterator[list[Statement]]:
        """A nested block, or with `turns` a loop's body. `unused` holds the block's own variables while it is open."""
        saved = (self.body, self.values, self.unused, self.mutable, self.sites, self.tested, self.random_state)
        looping = (self.in_loop, self.in_dynamic_loop, self.turns)
        self.body, self.values, self.unused, self.mutable, self.sites = [], dict(self.values), {}, [], list(self.sites)
        self.nesting += 1
        if turns is not None:
            self.in_loop, self.in_dynamic_loop = True, self.in_dynamic_loop or dynamic
            self.turns *= 1 if dynamic else turns
        body = self.body
        yield body
        if self.unused:
            raise DeadEndError
        self.nesting -= 1
        self.body, self.values, self.unused, self.mutable, self.sites, self.tested, self.random_state = saved
        self.in_loop, self.in_dynamic_loop, self.turns = looping
