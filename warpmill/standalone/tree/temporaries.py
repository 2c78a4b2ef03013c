"""Make up variables for intermediate values, with names that say what they hold."""

from warpmill.standalone.tree.nodes import (
    Atomic,
    Call,
    Cast,
    Cell,
    Constant,
    Expr,
    Field,
    Item,
    Operation,
    Origin,
    Variable,
)
from warpmill.standalone.tree.types import BOOL, Struct, Tensor

_OF_OPERATORS = {"+": "sum", "-": "difference", "*": "product", "/": "ratio", "%": "remainder", "?": "chosen"}
_OF_FUNCTIONS = {"sqrt": "root", "pow": "power", "transpose": "transposed", "inverse": "inverted", "normalize": "unit"}
_OF_KINDS = {"vec": "vector", "mat": "matrix", "quat": "rotation", "transform": "pose"}


def name_of(value: Expr) -> str:
    """Name a value after the variable or array that it is part of, or after what computes it."""
    match value:
        case Variable(name=name) | Constant(name=name):
            return name.lower() if isinstance(value, Constant) else name
        case Field(name=name, args=(owner,)):
            return name if isinstance(owner.type, Struct) else f"{name_of(owner)}_{name}"
        case Cell(args=(inner, _)) | Item(args=(inner, _)) | Cast(args=(inner,)):
            return name_of(inner)
        case Operation(operator="neg", args=(inner,)):
            return f"minus_{name_of(inner)}"
        case Operation() if value.type == BOOL:
            return "condition"
        case Operation(operator=operator):
            return _OF_OPERATORS.get(operator) or name_of(value.args[0])
        case Atomic(args=(place, *_)):
            return f"old_{name_of(place)}"
        case Call(function=function, args=(Variable(name=name),)) if function.origin is Origin.LIBRARY:
            return f"{function.name}_{name}"
        case Call(function=function) if function.origin is Origin.LIBRARY and function.name in _OF_FUNCTIONS:
            return _OF_FUNCTIONS[function.name]
        case Call(function=function):
            return f"{function.name.strip('_')}_value"
    return _OF_KINDS.get(value.type.kind, "value") if isinstance(value.type, Tensor) else "value"


def name_for(value: Expr) -> str:
    """Name a variable that holds a value. A cell cannot go by its array's name."""
    return f"{name_of(value)}_value" if isinstance(value, Cell) else name_of(value)


def temporary(value: Expr, name: str | None = None) -> Variable:
    """Make a variable that can hold this value."""
    own = f"old_{name_of(value)}" if isinstance(value, Variable | Item | Field) else name_for(value)
    return Variable(value.type, name=name or own, is_temporary=True)
