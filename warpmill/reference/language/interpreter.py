"""Run a launch: execute the statements of the kernel and its helpers, in all lanes at once."""

import ast
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from warpmill.reference.builtins.general import Range
from warpmill.reference.builtins.registry import find_overload
from warpmill.reference.builtins.tiles.value import merge_tiles
from warpmill.reference.language.assertions import check_assert
from warpmill.reference.language.calls import OPERATORS, Calls, Site
from warpmill.reference.language.effects import has_effects
from warpmill.reference.language.expressions import Evaluator
from warpmill.reference.language.meanings import Builtin
from warpmill.reference.language.module import Module, OutOfWorkError
from warpmill.reference.machine.arrays import Cell, IndexedView, View
from warpmill.reference.machine.choices import EitherPlace, merge
from warpmill.reference.machine.journal import WatchedMemory
from warpmill.reference.machine.lanes import MAX_ITERATIONS, Lanes, Mode
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.numeric import Group, Numeric
from warpmill.reference.machine.per_lane import all_of, any_of
from warpmill.reference.machine.types import (
    Alias,
    Array,
    Data,
    Indexed,
    Struct,
    Tensor,
    Type,
    UnsupportedError,
    working_dtype,
)
from warpmill.reference.machine.values import NOTHING, Part, Place, Record, Value

_PLAIN = Mode()
ENDLESS = f"a loop of more than {MAX_ITERATIONS} iterations"
# Even where loops are kept short, a `while` loop may need this many iterations to converge.
_LEAST_WHILE_LIMIT = 40
_NO_RESULT = "a helper that ends without a result"
# A statement costs one unit of work, and one more for each this many lanes.
_LANES_A_UNIT = 500
# A loop is covered once it has run this many iterations. Fewer would hide an adjoint that fails to replay it.
_ENOUGH_ITERATIONS = 3
# On an array's cell, Warp makes these atomic.
_ATOMIC_UPDATES = {ast.Add: "add", ast.Sub: "sub", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}


def run(
    module: Module,
    dim: tuple[int, ...],
    args: Mapping[str, Data],
    mode: Mode = _PLAIN,
    aliases: Mapping[str, Alias] | None = None,
) -> Memory:
    """Launch the kernel once for each trial. `args` has an array for each leaf, whose first axis is the trial."""
    lanes = Lanes(max(map(len, args.values()), default=1), dim, module.uses_tiles, mode)
    return run_in(module, WatchedMemory(lanes, module.leaves, args, aliases or {}), args)


def run_in(module: Module, memory: WatchedMemory, args: Mapping[str, Data]) -> Memory:
    """Run the kernel in this memory and its lanes. Only the arguments that are passed by value come from `args`."""
    variables = {name: _argument(memory, args, name, type_) for name, type_ in module.params.items()}
    with np.errstate(all="ignore"):
        run_function(Calls(module, memory, run_function), module.kernel, variables, False)
    memory.check_handles()
    memory.find_races()
    return memory


def _argument(memory: Memory, args: Mapping[str, Data], path: str, type_: Type) -> Value:
    # Not a closure in `run_in`: one that calls itself would keep the whole run alive until the next garbage collection.
    if isinstance(type_, Array):
        return View.whole(type_, memory, path)
    if isinstance(type_, Indexed):
        memory.lanes.without_gradient = "the gradients of indexed arrays are not modelled"
        data, indices = (_argument(memory, args, f"{path}.{name}", field) for name, field in type_.fields)
        assert isinstance(data, View) and isinstance(indices, View)
        return IndexedView(type_, data, indices)
    if isinstance(type_, Struct):
        return Record(type_, {name: _argument(memory, args, f"{path}.{name}", field) for name, field in type_.fields})
    return Numeric(type_, args[path].astype(working_dtype(type_))[memory.lanes.trial])


class _NoResultError(UnsupportedError):
    """No lane that called a helper has returned from it."""


def run_function(calls: Calls, definition: ast.FunctionDef, args: dict[str, Value], result_is_used: bool) -> Value:
    lanes = calls.memory.lanes
    entered = lanes.active
    for param, default in zip(reversed(definition.args.args), reversed(definition.args.defaults), strict=False):
        if param.arg not in args:
            args[param.arg] = Evaluator(calls, {}).evaluate(default)
    body = _Body(calls, args)
    body.block(definition.body)
    if result_is_used and body.result is not None:
        lanes.fault(_NO_RESULT, lanes.active)
    elif result_is_used and _has_result(definition):
        raise _NoResultError(_NO_RESULT)
    lanes.active = entered
    return body.result or NOTHING


@lru_cache(maxsize=256)
def _has_result(definition: ast.FunctionDef) -> bool:
    return any(isinstance(node, ast.Return) and node.value for node in ast.walk(definition))


class _Body:
    """Executes the statements of one call of one function."""

    def __init__(self, calls: Calls, args: dict[str, Value]) -> None:
        self._calls, self._lanes, self._evaluator = calls, calls.memory.lanes, Evaluator(calls, args)
        self.result: Value | None = None
        # No other mask is this object, so a block can tell at once that no lane is left.
        self._nobody = self._lanes.nobody.view()
        # The lanes that have left the innermost loop, and those that wait for its next iteration.
        self._broken = self._continued = self._nobody

    def block(self, statements: list[ast.stmt]) -> None:
        lanes, module = self._lanes, self._calls.module
        work = 1 + len(lanes.active) / _LANES_A_UNIT
        for statement in statements:
            if lanes.active is self._nobody:
                return
            module.work_left -= work
            if module.work_left < 0:
                raise OutOfWorkError
            lanes.reach(statement)
            entered = lanes.active
            try:
                # The commonest statement comes before the `match`, whose patterns are slow.
                if type(statement) is ast.Assign and len(statement.targets) == 1:
                    self._assignment(statement.targets[0], statement.value)
                else:
                    self._statement(statement)
            except _NoResultError:
                if lanes.exact or hasattr(statement, "body"):
                    raise
                # Only these lanes' trials are lost, and the search goes on with the others.
                lanes.active = entered
                lanes.fault(_NO_RESULT, entered)
                lanes.active = self._nobody

    def _activate(self, lanes: Data) -> bool:
        """Make these lanes the active ones, and return whether there are any."""
        self._lanes.active = lanes if any_of(lanes) else self._nobody
        return self._lanes.active is not self._nobody

    def _statement(self, node: ast.stmt) -> None:
        evaluator, lanes = self._evaluator, self._lanes
        match node:
            case ast.If():
                self._branch(node)
            case ast.AugAssign():
                self._update(node)
            case ast.For(target=ast.Name(id=name), orelse=[]):
                self._for(node, name)
            case ast.While(test=test, orelse=[]):
                self._loop(node, lambda: evaluator.truth(test), max(self._lanes.longest_loop, _LEAST_WHILE_LIMIT))
            case ast.Expr(value=value):
                evaluator.evaluate(value, used=False)
            case ast.Return(value=result):
                if result is not None:
                    self.result = merge(lanes, lanes.active, evaluator.evaluate(result).returned(), self.result)
                lanes.active = self._nobody
            case ast.Break():
                self._broken, lanes.active = self._broken | lanes.active, self._nobody
            case ast.Continue():
                self._continued, lanes.active = self._continued | lanes.active, self._nobody
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assignment(target, value)
            case ast.Assert():
                check_assert(self._calls, evaluator, node)
            case ast.Pass():
                pass
            case _:
                raise UnsupportedError(f"this form of Python's {type(node).__name__}")

    def _assignment(self, target: ast.expr, source: ast.expr) -> None:
        value = self._evaluator.evaluate(source)
        self._assign(target, value.copied() if type(source) is ast.Name else value)

    def _assign(self, target: ast.expr | Value, value: Value) -> None:
        if type(target) is ast.Name:
            self._evaluator.variables.set(target.id, value)
            return
        if isinstance(target, ast.Tuple) and isinstance(value, Group):
            for part, item in zip(target.elts, value.items, strict=True):
                self._assign(part, item)
            return
        place = target if isinstance(target, Value) else self._evaluator.locate(target)
        if not isinstance(place, Place):
            raise UnsupportedError(f"an assignment to {place.kind}")
        place.store(value)
        while isinstance(place, Part):
            place = place.whole
        # In a tile kernel, every thread of a block would repeat a store to an array.
        self._lanes.single_thread_blocks |= self._lanes.tiled and isinstance(place, Cell | EitherPlace)

    def _update(self, node: ast.AugAssign) -> None:
        """Execute `target op= value`. As in Python, the target is read before the value is evaluated."""
        evaluator, target, name = self._evaluator, node.target, OPERATORS[type(node.op)]
        if isinstance(target, ast.Subscript):
            owner, key = evaluator.locate(target.value), evaluator.key(target)
            array = owner.peek() if isinstance(owner, Place) else owner
            cells = array.data if isinstance(array, IndexedView) else array
            if isinstance(cells, View) and isinstance(cells.type.cell, Tensor) and type(node.op) in _ATOMIC_UPDATES:
                assert isinstance(array, View | IndexedView) and not isinstance(key, str)
                self._update_atomically(node, array, key)
                return
            place = owner.select(self._lanes, key)
        else:
            place = evaluator.locate(target)
        old = place.loaded()
        value = evaluator.evaluate(node.value)
        if old.is_reference and find_overload(f"{name}_inplace", (old, value), {}):
            self._calls.call(Builtin(f"{name}_inplace"), (old, value), {}, Site(node))
        else:
            self._assign(place, self._calls.operate(name, old, value, node))

    def _update_atomically(self, node: ast.AugAssign, array: View | IndexedView, key: tuple[Value, ...]) -> None:
        """Update a cell with an atomic, except in the threads whose right side has itself written to that cell."""
        lanes, entered = self._lanes, self._lanes.active
        if has_effects(self._calls.module, node.value):
            cell = array.cell(lanes, key)
            old = cell.peek()
            with self._calls.memory.watching(cell.path, cell.rows) as watch:
                value = self._evaluator.evaluate(node.value)
            if self._activate(entered & watch.written):
                # This records the read, so that another thread at the same cell is a race.
                cell.loaded()
                self._assign(cell, self._calls.operate(OPERATORS[type(node.op)], old, value, node))
            lanes.active = entered & ~watch.written
        else:
            value = self._evaluator.evaluate(node.value)
        atomic = Builtin(f"atomic_{_ATOMIC_UPDATES[type(node.op)]}")
        self._calls.call(atomic, (array, *key, value), {}, Site(node, result_is_used=False))
        lanes.active = entered

    def _branch(self, node: ast.If) -> None:
        lanes = self._lanes
        entered, test = lanes.active, self._evaluator.truth(node.test)
        remaining = self._nobody
        variables = self._evaluator.variables.values
        earlier = dict(variables) if lanes.tiled else {}
        for taken, body in ((True, node.body), (False, node.orelse)):
            side = entered & (test if taken else ~test)
            if body and lanes.unrolled:
                lanes.active = side
                lanes.reach((node, taken, lanes.unrolled))
            if self._activate(side):
                lanes.reach((node, taken))
                self.block(body)
                remaining = self._either(remaining, lanes.active)
        self._rejoin(entered, remaining)
        if earlier:
            merge_tiles(earlier, variables)

    def _either(self, some: Data, others: Data) -> Data:
        return others if some is self._nobody else some if others is self._nobody else some | others

    def _rejoin(self, entered: Data, remaining: Data) -> None:
        # If no lane has left, keep the same mask object: later assignments then need no blend.
        self._activate(entered if entered.tobytes() == remaining.tobytes() else remaining)

    def _for(self, node: ast.For, name: str) -> None:
        lanes, variables, rest = self._lanes, self._evaluator.variables, self._evaluator.evaluate(node.iter)
        outer, is_unrolled = lanes.unrolled, isinstance(rest, Range) and rest.is_unrolled

        def going() -> Data:
            nonlocal rest
            entered = lanes.active
            within, item, rest = rest.advanced(lanes)
            if not all_of(within):
                self._rejoin(entered, entered & within)
            if lanes.active is not self._nobody:
                variables.set(name, item)
                if isinstance(item, Numeric) and item.literal is not None:
                    variables.pinned[name] = item
                    lanes.unrolled = (*outer, item.literal) if is_unrolled else outer
            lanes.active = entered
            return within

        varies = isinstance(rest, Range) and max(len(rest.start.data), len(rest.stop.data)) > 1
        self._loop(node, going, self._lanes.longest_loop if varies else MAX_ITERATIONS)
        lanes.unrolled = outer
        variables.pinned.pop(name, None)

    def _loop(self, node: ast.For | ast.While, going: Callable[[], Data], longest: int) -> None:
        lanes = self._lanes
        entered, outer = lanes.active, (self._broken, self._continued)
        self._broken = self._nobody
        variables = self._evaluator.variables.values
        earlier = dict(variables) if lanes.tiled else {}
        for iteration in range(longest):
            staying, before = going(), lanes.active
            self._continued = self._nobody
            if not all_of(staying):
                self._broken = self._broken | (before & ~staying)
                self._rejoin(before, before & staying)
            if lanes.active is self._nobody:
                break
            lanes.most_iterations = max(lanes.most_iterations, iteration + 1)
            lanes.reach((node, min(iteration + 1, _ENOUGH_ITERATIONS)))
            self.block(node.body)
            if earlier:
                merge_tiles(earlier, variables)
            self._rejoin(before, self._either(lanes.active, self._continued))
            if lanes.active is self._nobody:
                break
        else:
            lanes.fault(ENDLESS, lanes.active)
        self._rejoin(entered, self._broken)
        self._broken, self._continued = outer
