"""Tell the gradients of a backward function from the forward values that it computes again."""

from dataclasses import dataclass

from warpmill.standalone.tree.nodes import Call, Expr, Statement, Variable
from warpmill.standalone.tree.temporaries import name_of

_PREFIX = "d_"


def gradient_name(value: Expr) -> str:
    return _PREFIX + (name_of(value).removesuffix("_value") if isinstance(value, Call) else name_of(value))


@dataclass(frozen=True)
class Kinds:
    """Only gradients may be rearranged. A forward value must round as it did, or a branch could differ."""

    # The forward function's named variables, and the pointers to arrays of gradients.
    authors: frozenset[Variable]
    arrays: frozenset[Variable]

    def is_authors(self, variable: Variable) -> bool:
        return (variable.version_of or variable) in self.authors

    def is_gradient(self, variable: Variable) -> bool:
        return variable.name.startswith(_PREFIX) and not self.is_authors(variable)

    def in_arrays(self, value: Expr) -> bool:
        """Tell whether a value mentions an array of gradients."""
        return any((variable.version_of or variable) in self.arrays for variable in value.variables)

    def spoils(self, statement: Statement, value: Expr) -> bool:
        """Tell whether a statement may change what an expression gives. Of all arrays, only the gradients change."""
        return not value.reads.isdisjoint(statement.writes) or (statement.writes_memory and self.in_arrays(value))
