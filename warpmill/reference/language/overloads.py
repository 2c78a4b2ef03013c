"""Which of a helper's overloads a call means."""

import ast
from collections.abc import Mapping, Sequence

from warpmill.reference.language.meanings import Builtin, Helper, Pattern
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import Array, Struct, Tensor, UnsupportedError
from warpmill.reference.machine.values import Value

# NumPy's kinds of the numbers that each of Warp's type variables admits.
_SCALAR_CLASSES = {"Float": "f", "Int": "iu", "Scalar": "fiu"}


def _admits(wanted: object, actual: object) -> bool:
    """Of types, and of the sizes in them. What is not understood admits anything: Warp has accepted the call."""
    match wanted:
        case Tensor() | Struct() | Array() | int():
            return wanted == actual
        case Builtin(name=name) if name in _SCALAR_CLASSES:
            return isinstance(actual, Tensor) and not actual.shape and actual.dtype.kind in _SCALAR_CLASSES[name]
        case Pattern(kind="ref"):
            return _admits(wanted.element, actual)
        case Pattern(kind="array"):
            return (
                isinstance(actual, Array)
                and _admits(wanted.element, actual.cell)
                and _admits(wanted.sizes[0], actual.rank)
            )
        case Pattern(kind="vec" | "mat" | "quat" | "transform"):
            if not isinstance(actual, Tensor) or actual.kind != wanted.kind:
                return False
            return _admits(wanted.element, actual.scalar) and all(map(_admits, wanted.sizes, actual.shape))
    return True


def annotated(module: Module, param: ast.arg) -> object:
    return None if param.annotation is None else module.meaning(param.annotation)


def choose_overload(
    module: Module, helper: Helper, args: Sequence[Value], keywords: Mapping[str, Value]
) -> tuple[ast.FunctionDef, dict[str, Value]] | None:
    """With its arguments by name, but for those left to their defaults. A concrete overload beats a generic one."""
    matches = []
    for definition in helper.overloads:
        params = {param.arg: param for param in definition.args.args}
        given = dict(zip(params, args, strict=False)) | dict(keywords)
        required = list(params)[: len(params) - len(definition.args.defaults)]
        if len(args) > len(params) or not set(required) <= given.keys() <= params.keys():
            continue
        wanted = {name: annotated(module, params[name]) for name in given}
        if all(_admits(wanted[name], value.type) for name, value in given.items()):
            matches.append((all(wanted[name] == value.type for name, value in given.items()), definition, given))
    # Of two with the same types, the later has replaced the earlier.
    best = [match for match in matches if match[0]][-1:] or matches
    if len(best) > 1:
        raise UnsupportedError(f"the call to {helper.overloads[0].name}, which fits several generic overloads")
    return best[0][1:] if best else None
