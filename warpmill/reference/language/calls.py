"""Resolve and make calls: to builtins, helpers, constructors and operators."""

import ast
import importlib
import pkgutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from warpmill.reference import builtins
from warpmill.reference.builtins.constructors import construct
from warpmill.reference.builtins.derivatives import Derivative
from warpmill.reference.builtins.goals import WITH_GOALS, cover_action
from warpmill.reference.builtins.operators import arithmetic
from warpmill.reference.builtins.registry import OVERLOADS, Call, find_overload, no_overload
from warpmill.reference.language.meanings import Builtin, Helper, Pattern, last_name
from warpmill.reference.language.module import Module
from warpmill.reference.machine.faults import ignoring
from warpmill.reference.machine.journal import WatchedMemory
from warpmill.reference.machine.lanes import AT_AN_EDGE, NOT_FINITE
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.per_lane import any_of, in_any_part
from warpmill.reference.machine.types import HANDLE, Array, Struct, Tensor, UnsupportedError
from warpmill.reference.machine.values import NOTHING, Place, Static, Value

# Importing a module of builtins is what adds its overloads to the registry.
for _module in pkgutil.walk_packages(builtins.__path__, f"{builtins.__name__}."):
    importlib.import_module(_module.name)

# NumPy's kinds of the numbers that each of Warp's type variables admits. That of bfloat16 is V.
_SCALAR_CLASSES = {"Float": "fV", "Int": "iu", "Scalar": "fViu"}
# The builtins that Warp calls for Python's operators.
OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.BitAnd: "bit_and", ast.BitOr: "bit_or", ast.BitXor: "bit_xor",
    ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip
_BASIC = frozenset(("add", "sub", "mul", "div"))
# The builtins for which IEEE 754 alone decides what a NaN or an infinity gives.
_TAKE_NAN = frozenset((*_BASIC, "neg", "where", "select", "isnan", "isinf", "isfinite"))
_TAKE_INFINITY = frozenset(("min", "max", "clamp", "abs", "exp", "log", "sqrt", "pow", "tanh", "atan"))
# These have kinks but no jumps, so rounding near a kink can change only their gradients.
_CONTINUOUS = frozenset(("min", "max", "clamp", "abs", "length", "norm_l1", "norm_l2"))
_COMPUTING = frozenset((*OPERATORS.values(), "min", "max", "cast"))
_GIVEN_NOT_FINITE = "a builtin's argument that is not finite"


def fits_annotation(wanted: object, actual: object) -> bool:
    """Tell whether a type or size fits an annotation. An unknown one fits, since Warp has accepted the call."""
    match wanted:
        case Tensor() | Struct() | Array() | int():
            return wanted == actual
        case Builtin(name=name) if name in _SCALAR_CLASSES:
            return isinstance(actual, Tensor) and not actual.shape and actual.dtype.kind in _SCALAR_CLASSES[name]
        case Pattern(kind="ref"):
            return fits_annotation(wanted.element, actual)
        case Pattern(kind="array"):
            return (
                isinstance(actual, Array)
                and fits_annotation(wanted.element, actual.cell)
                and fits_annotation(wanted.sizes[0], actual.rank)
            )
        case Pattern(kind="vec" | "mat" | "quat" | "transform"):
            if not isinstance(actual, Tensor) or actual.kind != wanted.kind:
                return False
            return fits_annotation(wanted.element, actual.scalar) and all(
                map(fits_annotation, wanted.sizes, actual.shape)
            )
    return True


def _annotation(module: Module, param: ast.arg) -> object:
    return None if param.annotation is None else module.meaning(param.annotation)


def _choose_overload(
    module: Module, helper: Helper, args: Sequence[Value], keywords: Mapping[str, Value]
) -> ast.FunctionDef | None:
    """Return the overload that a call means. That depends only on the arguments' types, so it is looked for once."""
    key = (helper.overloads, *[arg.type for arg in args], *[(name, arg.type) for name, arg in keywords.items()])
    if key not in module.chosen_overloads:
        types = [arg.type for arg in args], {name: arg.type for name, arg in keywords.items()}
        best = best_overloads(module, helper, *types)
        if len(best) > 1:
            raise UnsupportedError(f"the call to {helper.overloads[0].name}, which fits several generic overloads")
        module.chosen_overloads[key] = best[0] if best else None
    return module.chosen_overloads[key]


def best_overloads(
    module: Module, helper: Helper, args: Sequence[object], keywords: Mapping[str, object]
) -> list[ast.FunctionDef]:
    """List the overloads that fit arguments of these types best: one whose types are exact, or the generic ones."""
    matches = []
    for definition in helper.overloads:
        params = {param.arg: param for param in definition.args.args}
        given = dict(zip(params, args, strict=False)) | dict(keywords)
        required = list(params)[: len(params) - len(definition.args.defaults)]
        if len(args) > len(params) or not set(required) <= given.keys() <= params.keys():
            continue
        wanted = {name: _annotation(module, params[name]) for name in given}
        if all(fits_annotation(wanted[name], type_) for name, type_ in given.items()):
            matches.append((all(wanted[name] == type_ for name, type_ in given.items()), definition))
    # Of two overloads with the same types, the later has replaced the earlier.
    return [each for is_exact, each in matches if is_exact][-1:] or [each for _, each in matches]


@dataclass(slots=True)
class Site:
    """The place in the source where a call is made. An operator's arguments cannot be assigned to."""

    node: Hashable
    result_is_used: bool = True

    def locate(self, which: int | str) -> Place | None:
        """Find the variable or cell that an argument was read from, by position or keyword."""
        return None

    def update(self, position: int, value: Value) -> None:
        """See `Call.update`."""


def _computes(function: object) -> bool:
    """Tell whether a call may do arithmetic on a handle, and not only pass it on."""
    if isinstance(function, Builtin):
        return function.name in _COMPUTING
    return isinstance(function, Tensor) and function.dtype != HANDLE.dtype


@dataclass
class Calls:
    module: Module
    memory: WatchedMemory
    # Runs a helper's body on its arguments. It is passed in because the interpreter imports this module.
    run_function: Callable[["Calls", ast.FunctionDef, dict[str, Value], bool], Value]

    def call(self, function: object, args: Sequence[Value], keywords: Mapping[str, Value], site: Site) -> Value:
        if self.module.uses_geometry and _computes(function):
            self.memory.note_arithmetic(args)
        if type(function) is Builtin:
            return self._builtin(function.name, args, keywords, site)
        match function:
            case Derivative():
                if self.module.has_custom_gradients:
                    raise UnsupportedError("wp.grad beside a custom gradient")
                return self._builtin("derivative", (function.function, *args), keywords, site)
            case Tensor() | Struct():
                return construct(self.memory.lanes, function, args, keywords)
            case Helper():
                if chosen := _choose_overload(self.module, function, args, keywords):
                    return self._helper(chosen, args, keywords, site)
                # A helper with a builtin's name adds to that builtin's overloads.
                if (name := function.overloads[0].name) not in OVERLOADS:
                    raise UnsupportedError(f"the call to {name}, which fits no overload")
                return self._builtin(name, args, keywords, site)
        raise UnsupportedError(f"a call to a {type(function).__name__}")

    def operate(self, name: str, a: Value, b: Value, node: ast.AST) -> Value:
        """Apply a binary operator. A helper with the name of the operator's builtin may overload it."""
        own = self.module.meaning_of_name(name) if self.module.defines(name) else None
        # These are most of all calls, and need none of what `call` adds, unless they are on handles.
        if own is None and name in _BASIC and type(a) is Numeric and type(b) is Numeric and a.type.dtype.kind != "u":
            return arithmetic(self.memory.lanes, name, a, b, node)
        overloaded = isinstance(own, Helper) and _choose_overload(self.module, own, (a, b), {})
        return self.call(own if overloaded else Builtin(name), (a, b), {}, Site(node))

    def _builtin(self, name: str, args: Sequence[Value], keywords: Mapping[str, Value], site: Site) -> Value:
        lanes, overload = self.memory.lanes, find_overload(name, args, keywords)
        if overload is None:
            raise no_overload(name, args, keywords)
        if NOT_FINITE in lanes.faults and name not in _TAKE_NAN:
            self._refuse_not_finite(name, (*args, *keywords.values()))
        call = Call(name, self.memory, lanes, site.node, self._apply, site.update, site.result_is_used)
        if name in WITH_GOALS and not lanes.exact:
            cover_action(call, args)
        if name in _CONTINUOUS and not lanes.exact and not self._may_have_gradients():
            with ignoring(lanes, (AT_AN_EDGE,)):
                return overload.function(call, *args, **keywords) or NOTHING
        return overload.function(call, *args, **keywords) or NOTHING

    def _apply(self, function: Value, args: Sequence[Value]) -> Value:
        return self.call(function.meaning if isinstance(function, Static) else function, args, {}, Site(None))

    def _may_have_gradients(self) -> bool:
        """Tell whether any value so far may have a gradient that is checked: only floats in arrays have those."""
        if "grad" in self.module.warp_names:
            return True
        buffers = self.memory.buffers.values()
        return self.module.has_backward and any(buffer.type.is_float and buffer.log for buffer in buffers)

    def _refuse_not_finite(self, name: str, args: Sequence[Value]) -> None:
        """Record a fault where a builtin gets a NaN or an overflow, which Warp's steps may treat in another way."""
        lanes = self.memory.lanes
        for arg in args:
            if isinstance(arg, Numeric) and arg.type.is_float:
                refused = np.isnan(arg.data) if name in _TAKE_INFINITY else ~np.isfinite(arg.data)
                if any_of(refused):
                    lanes.fault(_GIVEN_NOT_FINITE, in_any_part(refused) & lanes.faults[NOT_FINITE])

    def _helper(
        self, definition: ast.FunctionDef, args: Sequence[Value], keywords: Mapping[str, Value], site: Site
    ) -> Value:
        if last_name(definition.decorator_list[0]) == "func_native":
            raise UnsupportedError("a native snippet")
        params = definition.args.args
        given = {param.arg: value for param, value in zip(params, args, strict=False)} | dict(keywords)
        for position, param in enumerate(params):
            value, wanted = given.get(param.arg), _annotation(self.module, param)
            if isinstance(wanted, Pattern) and wanted.kind == "ref":
                place = site.locate(position if position < len(args) else param.arg)
                if place is None:
                    raise UnsupportedError("a reference to what is no variable or cell")
                given[param.arg] = place
            elif isinstance(value, Numeric) and value.literal is not None:
                # Inside the helper, an argument is a variable and no longer a literal.
                given[param.arg] = Numeric(value.type, value.data)
        return self.run_function(self, definition, given, site.result_is_used)
