"""The state that a program's functions share while they are being built."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from warpmill.generate.builders.names import Names
from warpmill.generate.policies.catalogue import BY_RESULT, WRONG_ADJOINT, Op
from warpmill.generate.policies.policy import Policy, Size
from warpmill.generate.policies.vocabulary import NOUNS, NUMERICS, Theme
from warpmill.generate.tree.nodes import Expr, Function, Param, Style
from warpmill.generate.tree.types import REAL, SPATIAL, VEC3, Type
from warpmill.records.rng import Rng

if TYPE_CHECKING:
    from warpmill.generate.builders.function import FunctionBuilder


@dataclass(kw_only=True)
class ProgramBuilder:
    rng: Rng
    policy: Policy
    size: Size
    style: Style
    # For random moves: the words to name things with, and what adds about so many lines to a function. That is passed
    # in, since moves and growth call each other.
    theme: Theme = NUMERICS
    grow: Callable[["FunctionBuilder", int], None] = lambda *_: None
    narrow_storage: bool = False
    lines: int = 0
    operations: float = 0.0
    names: Names = field(default_factory=Names)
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
                op: op.weight * groups[op.group] * self.rng.pick((0.3, 1.0, 2.0))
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
        return self.rng.shuffled(words.split())
