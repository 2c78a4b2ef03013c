"""Running statements, functions and whole launches."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from warpmill.reference import operators
from warpmill.reference.expressions import Scope
from warpmill.reference.lanes import Lanes
from warpmill.reference.memory import Memory
from warpmill.reference.module import Builtin, Helper, Module
from warpmill.reference.sampling import Random
from warpmill.reference.types import INT, Array, Data, Struct, Type, UnsupportedError
from warpmill.reference.values import Record, Value, View, blend, constant, working_dtype

MAX_TURNS = 300
# A statement costs one unit of work, and one more for so many lanes.
_LANES_A_UNIT = 500
# A loop must go round this often somewhere before an adjoint that fails to replay it shows.
TELLING_TURNS = 3
# On an array's cell, Warp makes these atomic.
_ATOMIC_UPDATES = {ast.Add: "add", ast.Sub: "sub", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}


def run(
    module: Module, dim: tuple[int, ...], args: Mapping[str, Data], exact: bool = False, noise: Random | None = None
) -> Memory:
    """Launch the kernel once for each trial. `args` has an array for each leaf, whose first axis is the trial."""
    lanes = Lanes(len(next(iter(args.values()))), dim, exact, noise)
    memory = Memory(lanes, module.leaves, args)

    def argument(path: str, type_: Type) -> Any:
        if isinstance(type_, Array):
            return View(type_, path)
        if isinstance(type_, Struct):
            return Record(type_, {name: argument(f"{path}.{name}", field) for name, field in type_.fields})
        return Value(type_, args[path].astype(working_dtype(type_))[lanes.trial])

    variables = {name: argument(name, type_) for name, type_ in module.params.items()}
    with np.errstate(all="ignore"):
        _Launch(module, memory).function(module.kernel, variables)
    memory.find_races()
    return memory


class _Launch:
    def __init__(self, module: Module, memory: Memory) -> None:
        self.module, self.memory, self.lanes = module, memory, memory.lanes

    def function(self, definition: ast.FunctionDef, variables: dict[str, Any]) -> Any:
        entered = self.lanes.active
        body = _Body(self, Scope(self.module, self.memory, self._call_helper, variables))
        body.block(definition.body)
        if body.result is not None:
            self.lanes.fault("a helper that ends without a result", self.lanes.active)
        self.lanes.active = entered
        return body.result

    def _call_helper(self, helper: Helper, args: list[Any], keywords: dict[str, Any]) -> Any:
        matches = []
        for definition in helper.overloads:
            params, defaults = definition.args.args, definition.args.defaults
            scope = Scope(self.module, self.memory, self._call_helper, {})
            given = {p.arg: scope.evaluate(d) for p, d in zip(reversed(params), reversed(defaults), strict=False)}
            given |= dict(zip((param.arg for param in params), args, strict=False)) | keywords
            if len(args) <= len(params) == len(given):
                fits = [self._fit(param.annotation, given[param.arg]) for param in params]
                if all(fits):
                    matches.append((sum(fits), definition, given))
        if not matches:
            raise UnsupportedError(f"the call to {helper.overloads[0].name}, which fits no overload")
        _, definition, given = max(matches, key=lambda match: match[0])
        # Inside the helper, an argument is a variable and no longer a literal.
        plain = {
            key: value._replace(literal=None) if isinstance(value, Value) else value for key, value in given.items()
        }
        return self.function(definition, plain)

    def _fit(self, annotation: ast.expr | None, value: Any) -> int:
        """2 for the very type, 1 for a generic parameter, 0 for another type."""
        try:
            wanted = self.module.type(annotation)
        except UnsupportedError:
            if annotation is not None and "ref[" in ast.unparse(annotation):
                raise
            return 1
        if isinstance(value, View):
            return 2 * (wanted == Array(value.type.cell, value.type.rank - len(value.indices)))
        return 2 * (wanted == getattr(value, "type", None))


class _Body:
    """One call of one function."""

    def __init__(self, launch: _Launch, scope: Scope) -> None:
        self._launch, self._lanes, self._scope = launch, launch.lanes, scope
        self.result: Any = None
        self._nobody = ~self._lanes.everyone
        # The lanes that have left the innermost loop, and those that wait for its next turn.
        self._broken = self._continued = self._nobody

    def block(self, statements: list[ast.stmt]) -> None:
        lanes, launch = self._lanes, self._launch
        for statement in statements:
            if lanes.active is self._nobody:
                return
            launch.module.work_left -= 1 + len(lanes.active) / _LANES_A_UNIT
            if launch.module.work_left < 0:
                raise UnsupportedError("a kernel that takes too long to interpret")
            lanes.reach(statement)
            self._statement(statement)

    def _activate(self, lanes: Data) -> bool:
        self._lanes.active = lanes if lanes.any() else self._nobody
        return self._lanes.active is not self._nobody

    def _statement(self, node: ast.stmt) -> None:
        scope, lanes = self._scope, self._lanes
        match node:
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                scope.assign(target, scope.evaluate(value))
            case ast.AugAssign():
                self._update(node)
            case ast.If():
                self._branch(node)
            case ast.For(target=ast.Name(), iter=ast.Call() as turns, orelse=[]):
                self._for(node, turns)
            case ast.While(test=test, orelse=[]):
                self._loop(node, lambda _: scope.truth(test))
            case ast.Expr(value=value):
                scope.evaluate(value, used=False)
            case ast.Return(value=result):
                if result is not None:
                    self.result = blend(lanes.active, scope.evaluate(result), self.result)
                lanes.active = self._nobody
            case ast.Break():
                self._broken, lanes.active = self._broken | lanes.active, self._nobody
            case ast.Continue():
                self._continued, lanes.active = self._continued | lanes.active, self._nobody
            case ast.Pass() | ast.Assert():
                pass
            case _:
                raise UnsupportedError(f"this form of Python's {type(node).__name__}")

    def _update(self, node: ast.AugAssign) -> None:
        scope, target = self._scope, node.target
        value = scope.number(node.value)
        if isinstance(target, ast.Subscript) and type(node.op) in _ATOMIC_UPDATES:
            owner = scope.evaluate(target.value)
            if isinstance(owner, View):
                if self._launch.module.uses_tiles:
                    raise UnsupportedError("an atomic that each thread of a tile's block repeats")
                self._launch.memory.atomic(_ATOMIC_UPDATES[type(node.op)], scope.narrowed(owner, target), value)
                return
        scope.assign(target, operators.binary(self._lanes, type(node.op), scope.number(target), value))

    def _branch(self, node: ast.If) -> None:
        lanes = self._lanes
        entered, test = lanes.active, self._scope.truth(node.test)
        remaining = self._nobody
        for taken, body in ((True, node.body), (False, node.orelse)):
            if self._activate(entered & (test == taken)):
                lanes.reach((node, taken))
                self.block(body)
                remaining = remaining | lanes.active
        self._rejoin(entered, remaining)

    def _rejoin(self, entered: Data, remaining: Data) -> None:
        # Keeping the very same mask spares later assignments their blending.
        self._activate(entered if np.array_equal(entered, remaining) else remaining)

    def _for(self, node: ast.For, turns: ast.Call) -> None:
        if self._scope.evaluate(turns.func) != Builtin("range"):
            raise UnsupportedError(f"a loop over {ast.unparse(turns.func)}")
        bounds = [self._scope.number(arg) for arg in turns.args]
        start, stop, step = (constant(0), *bounds, constant(1)) if len(bounds) == 1 else (*bounds, constant(1))[:3]

        def going(turn: int) -> Data:
            index = start.data + turn * step.data.astype(np.int64)
            within = np.where(step.data > 0, index < stop.data, (index > stop.data) & (step.data != 0))
            literal = None if None in (start.literal, step.literal) else int(index[0])
            entered = self._lanes.active
            if self._activate(entered & within):
                self._scope.assign(node.target, Value(INT, index.astype(np.int32), literal))
                # All active lanes hold the same index, which `wp.static` may ask for.
                if literal is not None and isinstance(node.target, ast.Name):
                    name = node.target.id
                    self._scope.variables[name] = self._scope.variables[name]._replace(literal=literal)
            self._lanes.active = entered
            return within

        self._loop(node, going)

    def _loop(self, node: ast.For | ast.While, going: Callable[[int], Data]) -> None:
        lanes = self._lanes
        entered, outer = lanes.active, (self._broken, self._continued)
        self._broken = self._nobody
        for turn in range(MAX_TURNS):
            staying, before = going(turn), lanes.active
            self._broken, self._continued = self._broken | (before & ~staying), self._nobody
            self._rejoin(before, before & staying)
            if lanes.active is self._nobody:
                break
            lanes.reach((node, min(turn + 1, TELLING_TURNS)))
            self.block(node.body)
            self._rejoin(before, lanes.active | self._continued)
            if lanes.active is self._nobody:
                break
        else:
            lanes.fault(f"a loop of more than {MAX_TURNS} turns", lanes.active)
        self._rejoin(entered, self._broken)
        self._broken, self._continued = outer
