"""Find the library's functions in the `.functions` files beside this one. Those are parsed, and never run.

A function is translated once for each list of types that fits its annotations. The first overload to fit is used.

| in a file | means |
|---|---|
| `a: Vec`, `a: Float | Quat` | a kind of type from `_KINDS`, or one type such as `uint32`; `Ref[...]` is by reference |
| `real`, `vec3`, `quat`, `vec(n)` | types whose numbers are those of the arguments; `vec(n, int)` has others |
| `vec3(... for i in range(n))`, `sum(...)` | written out if it is short, and a loop otherwise |
| `@gradient(a=..., b=...)` | the closed form for each argument, from the `result` and its gradient `d` |
| no `@gradient` | the gradient is derived from the body |
| `@built_in("sqrt{f}")`, `@built_in(cuda=...)` | the target has it. `{f}` is C's suffix for float32 |
| `@operator("+")` | it overloads that operator |
| `@inline` | its one expression takes the place of the call |
| `@native("...")` | its body in C++ |
| a string as a statement | a comment in the translation |
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cache
from importlib.resources import files

from warpmill.reference.language.meanings import last_name
from warpmill.reference.machine.types import NAMED_TYPES, Array, Tensor

_KINDS: dict[str, Callable[[Tensor], bool]] = {
    "Any": lambda type_: True,
    "Scalar": lambda type_: not type_.shape,
    "Float": lambda type_: not type_.shape and type_.is_float,
    "Int": lambda type_: not type_.shape and type_.dtype.kind in "iu",
    "Unsigned": lambda type_: not type_.shape and type_.dtype.kind == "u",
    "Narrow": lambda type_: not type_.shape and type_.dtype.itemsize < 4,
    "Vec": lambda type_: type_.kind == "vec",
    "Mat": lambda type_: type_.kind == "mat",
    "Quat": lambda type_: type_.kind == "quat",
    "Transform": lambda type_: type_.kind == "transform",
}


@cache
def _all_definitions() -> dict[str, list[ast.FunctionDef]]:
    found = defaultdict(list)
    for file in sorted(files(__package__).iterdir(), key=lambda file: file.name):
        for node in ast.parse(file.read_text(encoding="utf-8")).body if file.name.endswith(".functions") else ():
            assert isinstance(node, ast.FunctionDef)
            found[node.name].append(node)
    return dict(found)


def names() -> list[str]:
    return list(_all_definitions())


def definitions(name: str) -> list[ast.FunctionDef]:
    return _all_definitions().get(name, [])


@cache
def decorators(definition: ast.FunctionDef) -> dict[str, ast.Call]:
    found = definition.decorator_list
    return {last_name(each): each if isinstance(each, ast.Call) else ast.Call(each, [], []) for each in found}


def is_reference(annotation: ast.expr | None) -> bool:
    return isinstance(annotation, ast.Subscript)


def matches(annotation: ast.expr | None, kind: Hashable) -> bool:
    """Tell whether an argument's type fits an annotation."""
    match annotation:
        case ast.BinOp(left, _, right):
            return matches(left, kind) or matches(right, kind)
        case ast.Subscript(slice=inner):
            return matches(inner, kind)
        case ast.Name(id="Array"):
            return isinstance(kind, Array)
        case ast.Name(id=name) if isinstance(kind, Tensor):
            if name in _KINDS:
                return _KINDS[name](kind)
            if sized := re.fullmatch(r"(Vec|Mat)(\d+)", name):
                return _KINDS[sized[1]](kind) and kind.shape == tuple(map(int, sized[2]))
            return NAMED_TYPES[name] == kind
    return False


def scalar_for(annotation: ast.expr, real: Tensor) -> Tensor | None:
    """Return the type that a bare number takes as the argument of a parameter, if that can be a number."""
    if isinstance(annotation, ast.Name) and annotation.id in NAMED_TYPES:
        return NAMED_TYPES[annotation.id]
    return real if matches(annotation, real) else None
