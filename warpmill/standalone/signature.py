"""Reads a kernel's signature from standalone text, and binds its parameters to a launch's arguments by their names.

Models' answers are read here too, outside the sandbox, so reading takes linear time whatever the text holds.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from warpmill.errors import WarpmillError
from warpmill.reference.machine.types import Array, Struct, Type, leaves

_IGNORED = re.compile(
    r"""//[^\n]*+|/\*.*?(?:\*/|\Z)|(?P<linkage>extern\s*+"C")|"(?>(?:\\.|[^"\\\n])*)"?|'(?:\\.|[^'\\\n])'""", re.DOTALL
)
_DIRECTIVE = re.compile(r"^[ \t]*+#.*+", re.MULTILINE)
_TOKEN = re.compile(r"\w++|::|\S")
_BRACE = re.compile(r"([{}])")
_PUNCTUATION = re.compile(r" ?(::|[*<>]) ?")
_TYPE = re.compile(r"[\w :*<>,]++")
_LINKAGE = "extern_C"
_ATTRIBUTES = ("__launch_bounds__", "__attribute__", "__maxnreg__")
_QUALIFIERS = ("const", "volatile", "restrict", "__restrict", "__restrict__", "__grid_constant__", "&")
_TYPE_WORDS = ("bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double")
_CONSTANT = re.compile(r"#[ \t]*+define[ \t]++(\w++)[ \t]++(.*+)|\b(\w++)\s*+=(?!=)([^;,{}=]*+)")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}
_MAX_BLOCK_DIM, _MAX_PARAMETERS, _MAX_TOKENS, _MAX_DEPTH = 1024, 4096, 40, 4


class SignatureError(WarpmillError):
    """The text has no kernel that can be launched. The message says why."""


class Declaration(NamedTuple):
    name: str
    # Without qualifiers, such as `vec3*`.
    type: str


@dataclass(frozen=True, kw_only=True)
class Signature:
    name: str
    parameters: tuple[Declaration, ...]
    has_c_linkage: bool
    is_global: bool
    # The first number of its `__launch_bounds__`.
    launch_bounds: int | None


class Role(Enum):
    VALUE = auto()
    GRADIENT = auto()
    # `ARRAY_shapeK`, and `dimK`.
    LENGTH = auto()
    DIM = auto()


class Binding(NamedTuple):
    """What a launch passes for a parameter."""

    role: Role
    # The Python parameter. Empty for a length of the launch.
    argument: str = ""
    axis: int = 0


def _heads(code: str) -> Iterator[list[str]]:
    """Yield the tokens before the body of each top-level definition. One in `extern "C" {}` gets that linkage."""
    code = _IGNORED.sub(lambda match: f" {_LINKAGE} " if match["linkage"] else " ", code)
    head, linkage, depth, parentheses = list[str](), list[str](), 0, 0
    for piece in _BRACE.split(_DIRECTIVE.sub("", code)):
        # Inside a body only the braces count.
        if depth:
            depth += (piece == "{") - (piece == "}")
            continue
        for token in _TOKEN.findall(piece):
            if parentheses or token not in "{};":
                if token in "()":
                    parentheses = max(0, parentheses + (1 if token == "(" else -1))
                head.append(token)
            elif token == "{" and head[-1:] == [_LINKAGE]:
                head, linkage = [], [_LINKAGE]
            else:
                if token == "{":
                    yield linkage + head
                head, linkage, depth = [], [] if token == "}" else linkage, int(token == "{")


def _group(tokens: list[str], start: int) -> tuple[list[list[str]], int]:
    """Split what the parentheses at `start` hold at its commas. Also return the position after them."""
    items, depth = [list[str]()], 0
    for position in range(start + 1, len(tokens)):
        token = tokens[position]
        if token == ")" and not depth:
            return items, position + 1
        if token in "(<[{)>]}":
            depth = max(0, depth + (1 if token in "(<[{" else -1))
        if token == "," and not depth:
            items.append([])
        else:
            items[-1].append(token)
    return items, len(tokens)


def _function(head: list[str]) -> tuple[list[str], list[list[str]], list[str]]:
    """Split a function's head into its words up to its name, its parameters, and its launch bounds."""
    words, bounds, position = list[str](), list[str](), 0
    while position < len(head):
        if head[position] != "(" or not words:
            words.append(head[position])
            position += 1
            continue
        items, position = _group(head, position)
        if words[-1] not in _ATTRIBUTES:
            return words, items, bounds
        bounds = items[0] if words.pop() == "__launch_bounds__" else bounds
    return [], [], []


def _declaration(tokens: list[str], position: int) -> Declaration:
    tokens = tokens[: tokens.index("=")] if "=" in tokens else tokens
    tokens = [token for token in tokens if token not in _QUALIFIERS]
    if tokens[:2] == ["[", "["] and "]" in tokens:
        tokens = tokens[tokens.index("]") + 2 :]
    is_array = tokens.count("[") == 1 and tokens[-1] == "]"
    *type_, name = tokens[: tokens.index("[")] or [""] if is_array else tokens or [""]
    spelled = "".join(_PUNCTUATION.split(" ".join(type_))) + "*" * is_array
    has_name = bool(type_) and name.isidentifier() and name not in _TYPE_WORDS
    if not has_name or len(type_) > _MAX_TOKENS or not _TYPE.fullmatch(spelled):
        raise SignatureError(f"parameter {position + 1} must be a type and a name, not `{' '.join(tokens)[:80]}`")
    return Declaration(name, spelled)


def _integer(text: str, constants: Mapping[str, str], depth: int = 0) -> int:
    """Work out a sum or product of whole numbers and named constants. Raise an error for anything else."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name) if depth < _MAX_DEPTH:
                return _integer(constants[name], constants, depth + 1)
            case ast.BinOp(left=left, op=operation, right=right):
                return _OPERATORS[type(operation)](value(left), value(right))
        raise ValueError(text)

    if len(tokens := _TOKEN.findall(text[:200])) > _MAX_TOKENS // 4:
        raise ValueError(text)
    return value(ast.parse(" ".join(re.sub(r"^(\d+)[uU]$", r"\1", token) for token in tokens), mode="eval").body)


def _launch_bounds(tokens: list[str], context: str) -> int:
    found = _CONSTANT.findall(_IGNORED.sub(" ", context))
    constants = {macro or name: text or value for macro, text, name, value in reversed(found)}
    try:
        if 1 <= (threads := _integer(" ".join(tokens), constants)) <= _MAX_BLOCK_DIM:
            return threads
    except (ValueError, SyntaxError, LookupError, ArithmeticError):
        pass
    raise SignatureError(f"its `__launch_bounds__` must start with a number from 1 to {_MAX_BLOCK_DIM}")


def function_name(kernel_name: str, direction: str) -> str:
    return f"{kernel_name}_backward" if direction == "backward" else kernel_name


def read_signature(code: str, name: str, before: str = "") -> Signature:
    """Find the function of this name, which may have more trailing underscores. `before` is compiled before the code.

    A kernel is preferred to a helper of the same name, and otherwise the last one counts.
    """
    heads = (head for head in _heads(code) if name in " ".join(head))
    functions = (each for each in map(_function, heads) if each[0])
    named = [each for each in functions if each[0][-1].startswith(name) and not each[0][-1][len(name) :].strip("_")]
    if not named:
        raise SignatureError(f"it does not define a function `{name}`")
    words, items, bounds = max(reversed(named), key=lambda each: ("__global__" in each[0], _LINKAGE in each[0]))
    if len(items) > _MAX_PARAMETERS:
        raise SignatureError(f"it has more than {_MAX_PARAMETERS} parameters")
    return Signature(
        name=words[-1],
        parameters=() if items in ([[]], [["void"]]) else tuple(map(_declaration, items, range(len(items)))),
        has_c_linkage=_LINKAGE in words,
        is_global="__global__" in words,
        launch_bounds=_launch_bounds(bounds, f"{before}\n{code}") if bounds else None,
    )


def _argument(name: str, params: Mapping[str, Type]) -> str | None:
    """Find the Python parameter of this name, or else one that differs only in trailing underscores."""
    if name in params:
        return name
    return max((param for param in params if param.rstrip("_") == name.rstrip("_")), key=len, default=None)


def _derived(name: str, params: Mapping[str, Type], rank: int) -> Binding | None:
    if (dim := re.fullmatch(r"dim(\d)", name)) and int(dim[1]) < rank:
        return Binding(Role.DIM, axis=int(dim[1]))
    stem, _, suffix = name.rpartition("_")
    if not stem or (argument := _argument(stem, params)) is None:
        return None
    type_ = params[argument]
    if (shape := re.fullmatch(r"shape(\d)", suffix)) and isinstance(type_, Array) and int(shape[1]) < type_.rank:
        return Binding(Role.LENGTH, argument, int(shape[1]))
    has_arrays = isinstance(type_, Array | Struct) and any(leaf.rank for leaf in leaves(argument, type_))
    return Binding(Role.GRADIENT, argument) if suffix == "grad" and has_arrays else None


def bind(name: str, params: Mapping[str, Type], rank: int, backward: bool) -> Binding:
    """Say what a launch passes for the parameter of this name. `params` are the Python kernel's."""
    if name in params:
        return Binding(Role.VALUE, name)
    derived = _derived(name.rstrip("_"), params, rank)
    if derived and (backward or derived.role is not Role.GRADIENT):
        return derived
    if argument := _argument(name, params):
        return Binding(Role.VALUE, argument)
    others = f"`ARRAY_shapeK`, {'`ARRAY_grad`, ' * backward}or `dim0`{f' to `dim{rank - 1}`' * (rank > 1)}"
    raise SignatureError(f"nothing can be passed for its parameter `{name[:80]}`: it is no argument, {others}")
