"""What a kernel's source text says about it: its identity, its shape and the features that it uses.

Splits follow the structure hash, so the way it is computed must never change.
"""

import ast
import hashlib
from dataclasses import dataclass, field

from warpmill.errors import UsageError

_PYTHON_BUILTINS = frozenset(("abs", "bool", "float", "int", "len", "max", "min", "range"))
_SAME_TYPE = {"float32": "float", "int32": "int"}
_CONSTRUCTS: dict[type[ast.AST], str] = {
    ast.If: "if",
    ast.For: "for",
    ast.While: "while",
    ast.Break: "break",
    ast.Continue: "continue",
    ast.IfExp: "conditional_expression",
    ast.BoolOp: "boolean_operator",
    ast.AugAssign: "augmented_assignment",
    ast.ClassDef: "struct",
    **dict.fromkeys((ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.RShift, ast.Invert), "bit_operator"),
}
# Fields that hold names, or that only some Python versions have.
_IGNORED = frozenset(("ctx", "decorator_list", "returns", "type_comment", "type_params"))


@dataclass(frozen=True, kw_only=True)
class Kernel:
    id: str
    name: str
    source: str
    structure_hash: str
    features: tuple[str, ...]
    # The generator's field of work, such as rigid bodies. It cannot be read from the source.
    domain: str | None = field(default=None, compare=False)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def is_kernel(node: ast.AST) -> bool:
    if not isinstance(node, ast.FunctionDef):
        return False
    decorators = (item.func if isinstance(item, ast.Call) else item for item in node.decorator_list)
    return any(getattr(item, "attr", getattr(item, "id", "")) == "kernel" for item in decorators)


def describe(source: str) -> Kernel:
    """Work out a kernel's id, shape and features. The source is a module with one kernel, and Warp as `wp`."""
    module = ast.parse(source)
    kernels = [node for node in module.body if isinstance(node, ast.FunctionDef) and is_kernel(node)]
    if len(kernels) != 1:
        raise UsageError(f"expected a module with one @wp.kernel, found {len(kernels)}")
    eraser = _Eraser()
    for node in module.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            eraser.in_kernel = node is kernels[0]
            if isinstance(node, ast.FunctionDef) and not eraser.in_kernel:
                eraser.features.add("helper")
            eraser.visit(node)
    shape = _digest(" ".join(eraser.tokens))
    return Kernel(
        id=_digest(source),
        name=kernels[0].name,
        source=source,
        structure_hash=shape,
        features=tuple(sorted(eraser.features)),
    )


class _Eraser:
    """Writes a tree as tokens in which every name and literal is the same.

    Features are read only from what the tokens keep, so kernels of one shape have the same features.
    """

    def __init__(self) -> None:
        self.tokens: list[str] = []
        self.features: set[str] = set()
        self.in_kernel = False
        self._loops = 0

    def visit(self, node: ast.AST) -> None:
        tokens = self.tokens
        match node:
            case ast.Name():
                tokens.append(node.id if node.id in _PYTHON_BUILTINS else "_")
            case ast.Constant() | ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
                tokens.append("#")
            case ast.Attribute(value=ast.Name(id="wp"), attr=name):
                tokens.append(_SAME_TYPE.get(name, f"wp.{name}"))
                if name not in _SAME_TYPE and name != "tid":
                    self.features.add(name)
            case ast.Expr(value=ast.Constant()):
                # A docstring is no part of the shape.
                pass
            case ast.Call(args=[], keywords=[ast.keyword("dtype", cell)], func=ast.Attribute(attr=name) as array) if (
                name.startswith("array")
            ):
                # `wp.array(dtype=T)` has the shape of `wp.array[T]`.
                self.visit(ast.Subscript(array, cell))
            case _:
                self._compound(node)

    def _compound(self, node: ast.AST) -> None:
        kind = type(node)
        looping = kind is ast.For or kind is ast.While
        if kind in _CONSTRUCTS:
            self.features.add(_CONSTRUCTS[kind])
        if looping and self._loops:
            self.features.add("nested_loop")
        elif kind is ast.Return and self.in_kernel:
            self.features.add("early_return")
        elif isinstance(node, ast.If) and len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
            self.features.add("elif")
        self._loops += looping
        self.tokens.append(kind.__name__)
        for name in node._fields:
            value = None if name in _IGNORED else getattr(node, name, None)
            if isinstance(value, ast.AST):
                self.visit(value)
            elif isinstance(value, list) and value:
                for item in value:
                    if isinstance(item, ast.AST):
                        self.visit(item)
                self.tokens.append(";")
        self.tokens.append(")")
        self._loops -= looping
