"""Define builtins that are functions of numbers alone: bind their arguments, and type and round their results."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin, no_overload
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Group, Numeric, constant, rounded
from warpmill.reference.machine.per_lane import finite_or_zero, reduced, spread
from warpmill.reference.machine.types import (
    BOOL,
    INT,
    UINT,
    Data,
    Kind,
    Tensor,
    UnsupportedError,
)
from warpmill.reference.machine.values import Value

# The kind of a result; `same` means that of the leading argument. It has that argument's dtype, unless it is fixed.
Result = Kind | Literal["same", "bool", "index", "int"]
_FIXED_TYPES = {"bool": BOOL, "index": UINT, "int": INT}
# Which noise models Warp's rounding. "one": only the result is rounded, so ties stay ties. "products": the operands get
# noise too. "nonlinear": so do the slopes, since the adjoint takes small ones as differences of large terms.
Steps = Literal["one", "products", "nonlinear"]
Function = TypeVar("Function", bound=Callable[..., Data | tuple[Data, ...]])


def largest(data: Data) -> Data:
    """Return the largest magnitude in each lane."""
    return reduced(np.maximum, np.abs(data).reshape(len(data), -1))


@dataclass(slots=True)
class Precision:
    """Models rounding inside a builtin, where Warp rounds at every step and the reference computes in float64.

    The methods that add noise return their data unchanged, unless the run is a noisy one.
    """

    lanes: Lanes
    type: Tensor

    def edge(self, gap: Data, scale: Data | float = 1.0, among: Data | None = None) -> None:
        """Call `Lanes.edge` for this type. With `among`, only those lanes count."""
        self.lanes.edge(self.type, gap if among is None else np.where(spread(among, gap), gap, 0.0), scale)

    def edge_or_tie(self, gap: Data, scale: Data | float = 1.0, among: Data | None = None) -> None:
        """Like `edge`, but an exact tie is a fault too: one in float64 need not be one in Warp's arithmetic."""
        self.edge(np.where(gap == 0, np.finfo(np.float64).tiny, gap), scale, among)

    def relative_noise(self, data: Data) -> Data:
        return self.lanes.with_relative_noise(self.type, data)

    def absolute_noise(self, data: Data, scale: Data | float) -> Data:
        """Add an absolute error to numbers, even zeros, that are differences of terms as large as `scale`."""
        if self.lanes.noise is None:
            return data
        return np.asarray(data + spread(np.atleast_1d(scale), data) * self.lanes.errors(self.type, data.shape))

    def slope_noise(self, data: Data, operand: Data, slope: Data | float) -> Data:
        """Add an error to the derivatives by `operand`, which an adjoint computes from terms as large as `slope`."""
        if self.lanes.noise is None or len(operand) == 1:
            return data
        change = self.lanes.change(operand).reshape(len(operand), -1, 1)
        factors = self.lanes.errors(self.type, (*change.shape[:2], data[0].size))
        errors = (change * factors).sum(axis=1).reshape(data.shape)
        return np.asarray(data + spread(finite_or_zero(np.atleast_1d(slope)), data) * errors)


@dataclass(frozen=True, kw_only=True, slots=True)
class Formula:
    """One overload that `formula` has registered."""

    params: tuple[str, ...]
    defaults: Mapping[str, Numeric]
    results: tuple[Result, ...]
    # It takes a Precision, and then one array for each argument, whose first axis is the lane.
    function: Callable[..., Data | tuple[Data, ...]]
    steps: Steps
    # The position of the argument that gives the result its type, and the kind that it must have, if any.
    lead: int
    kind: Kind | None


_FORMULAS: dict[str, list[Formula]] = {}


def formula(
    names: str, params: str, *results: Result, steps: Steps = "products", lead: int = 0, kind: Kind | None = None
) -> Callable[[Function], Function]:
    """Register an overload of each of `names`. `params` are Warp's, as in "v delta=1.0". The first to fit is used."""
    parts = [param.partition("=") for param in params.split()]

    def register(function: Function) -> Function:
        entry = Formula(
            params=tuple(name for name, _, _ in parts),
            defaults={name: constant(ast.literal_eval(default)) for name, _, default in parts if default},
            results=results,
            function=function,
            steps=steps,
            lead=lead,
            kind=kind,
        )
        for name in names.split():
            if name not in _FORMULAS:
                builtin(name)(_call)
            _FORMULAS.setdefault(name, []).append(entry)
        return function

    return register


def plain(
    names: str, params: str, result: Result, function: Callable[..., Data], steps: Steps, kind: Kind | None = None
) -> None:
    """Register a formula that has no branch, and so needs no Precision."""
    formula(names, params, result, steps=steps, kind=kind)(lambda _, *operands: function(*operands))


def _bound(entry: Formula, args: Sequence[Numeric], keywords: Mapping[str, Numeric]) -> Sequence[Numeric] | None:
    if len(args) == len(entry.params) and not keywords:
        return args
    rest, named = entry.params[len(args) :], {**entry.defaults, **keywords}
    if not rest or not keywords.keys() <= set(rest) <= named.keys():
        return None
    return [*args, *(named[name] for name in rest)]


def _call(call: Call, *args: Numeric, **keywords: Numeric) -> Value | None:
    for entry in _FORMULAS[call.name]:
        count = len(entry.params)
        # A builtin with several results also has a form that writes them to further arguments.
        writes = len(entry.results) > 1 and len(args) == count + len(entry.results)
        bound = _bound(entry, args[:count] if writes else args, keywords)
        if bound is None or entry.kind not in (None, bound[entry.lead].type.kind):
            continue
        results = _evaluate(call, entry, bound)
        if not writes:
            return results[0] if len(results) == 1 else Group(tuple(results))
        if len(set(map(id, args))) < len(args):
            raise UnsupportedError(f"wp.{call.name} into what may be one variable twice")
        for position, result in enumerate(results, count):
            call.update(position, result)
        return None
    raise no_overload(call.name, args, keywords)


def _evaluate(call: Call, entry: Formula, args: Sequence[Numeric]) -> list[Numeric]:
    lanes, lead = call.lanes, args[entry.lead].type
    precision, operands = Precision(lanes, lead), [arg.data for arg in args]
    noisy = lanes.noise is not None and entry.steps != "one"
    if noisy:
        operands = [precision.relative_noise(arg.data) if arg.type.is_float else arg.data for arg in args]
    made, results = entry.function(precision, *operands), []
    for kind, data in zip(entry.results, made if isinstance(made, tuple) else (made,), strict=True):
        if kind in ("bool", "index", "int"):
            results.append(rounded(lanes, _FIXED_TYPES[kind], data))
            continue
        if noisy and entry.steps == "nonlinear":
            for arg in args:
                if arg.type.is_float:
                    # A scalar that happens to be small, as a fraction may be, does not make the slopes steep.
                    size = largest(arg.data) if arg.type.shape else 1.0
                    data = precision.slope_noise(data, arg.data, 2 * largest(data) / size)
        type_ = Tensor(lead.kind if kind == "same" else kind, lead.dtype, data.shape[1:])
        results.append(rounded(lanes, type_, data, *args))
    return results
