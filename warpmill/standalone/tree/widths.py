"""Estimate how much room code takes, so that the passes can choose the shorter of two forms and keep lines readable."""

from warpmill.standalone.tree.nodes import (
    Call,
    Cast,
    Cell,
    Constant,
    Construct,
    Expr,
    Field,
    Item,
    Literal,
    Operation,
    Statement,
    Variable,
)

# What a reader takes in at once: the characters of a line without its indentation, and the operations in them.
_WIDEST, _MOST_OPERATIONS = 96, 8


def width_of(value: Expr) -> int:
    """Return about how many characters an expression is written with."""
    if isinstance(value, (Variable, Constant)):
        return len(value.name)
    inner = sum(map(width_of, value.args))
    match value:
        case Literal():
            return len(f"{value.value}f")
        case Field():
            return inner + len(f".{value.name}")
        case Cell() | Item():
            return inner + len("[]")
        case Cast():
            return inner + len("(float)")
        case Call():
            return inner + len(value.function.name) + len(", ") * len(value.args)
        case Construct():
            return inner + len("vec3") + len(", ") * len(value.args)
    return inner + max(1, len(" + ") * (len(value.args) - 1))


def _operations(value: Expr) -> int:
    """Count the operators and calls, without those in an index."""
    own = isinstance(value, Call) or (isinstance(value, Operation) and value.operator != "neg")
    return 0 if isinstance(value, Cell) else own + sum(map(_operations, value.args))


def is_short(statement: Statement) -> bool:
    """Tell whether a statement, without its blocks, fits one line and is easy to follow."""
    parts = statement.expressions
    return sum(map(width_of, parts)) <= _WIDEST and sum(map(_operations, parts)) <= _MOST_OPERATIONS
