"""Evaluate expressions, and keep the variables that they read and assign."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from warpmill.reference.builtins import operators
from warpmill.reference.language.calls import OPERATORS, Calls, Site
from warpmill.reference.language.effects import draws_from_state, has_effects
from warpmill.reference.language.meanings import Builtin
from warpmill.reference.machine.choices import are_alike, merge
from warpmill.reference.machine.lanes import Lanes, Threshold, any_of
from warpmill.reference.machine.numeric import Group, Numeric, constant, numeric
from warpmill.reference.machine.types import BOOL, Array, Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import Key, Place, Slice, Static, Value

_STATIC = Builtin("static")


class Variables:
    """The variables of one call of one function."""

    def __init__(self, lanes: Lanes, values: dict[str, Value]) -> None:
        """`values` holds the arguments. That of a `wp.ref` parameter is a Place."""
        self._lanes, self.values, self._entered = lanes, values, lanes.active
        # For a variable first assigned inside a branch, the lanes in which it has a value.
        self._defined: dict[str, Data] = {}
        # Loop indices, while they are the same constant in all active lanes. `wp.static` may need their values.
        self.pinned: dict[str, Value] = {}

    def get(self, name: str) -> Value:
        if name in self.pinned:
            return self.pinned[name]
        if name in self._defined:
            self._lanes.fault("a variable read before it is assigned", ~self._defined[name])
        return self.values[name].loaded()

    def set(self, name: str, value: Value) -> None:
        self.pinned.pop(name, None)
        active, old = self._lanes.active, self.values.get(name)
        if isinstance(old, Place):
            old.store(value)
            return
        if active is self._entered:
            self._defined.pop(name, None)
        elif old is None or not are_alike(old, value):
            self._defined[name] = active
        elif name in self._defined and not any_of(self._defined[name] & ~active):
            # No other lane has a value to keep. Without a blend, a literal stays one and an array can be replaced.
            self._defined[name] = active
        else:
            if name in self._defined:
                self._defined[name] = self._defined[name] | active
            value = merge(self._lanes, active, value, old)
        self.values[name] = value


@dataclass(eq=False)
class Variable(Place):
    owner: Variables
    name: str

    def loaded(self) -> Value:
        return self.owner.get(self.name)

    def store(self, value: Value) -> None:
        self.owner.set(self.name, value)


class Evaluator:
    def __init__(self, calls: Calls, values: dict[str, Value]) -> None:
        self._calls, self._module, self._lanes = calls, calls.module, calls.memory.lanes
        self.variables = Variables(self._lanes, values)

    def evaluate(self, node: ast.expr, used: bool = True) -> Value:
        # The commonest nodes come before the `match`, whose patterns are slow.
        if type(node) is ast.Name and node.id in self.variables.values:
            return self.variables.get(node.id)
        if type(node) is ast.Subscript or type(node) is ast.Attribute:
            return self._select(node).loaded()
        if type(node) is ast.BinOp:
            left, right = self.evaluate(node.left), self.evaluate(node.right)
            return self._calls.operate(OPERATORS[type(node.op)], left, right, node)
        if type(node) is ast.Call:
            return self._call(node, used)
        match node:
            case ast.Name() | ast.Constant():
                return self._static(self._module.meaning(node))
            case ast.Compare():
                return self._compare(node)
            case ast.BoolOp(connective, tests):
                return self._short_circuit(node, isinstance(connective, ast.Or), tests)
            case ast.UnaryOp(ast.Not(), operand):
                return Numeric(BOOL, ~self.truth(operand))
            case ast.UnaryOp(sign, operand):
                return self._calls.call(Builtin(OPERATORS[type(sign)]), [self.evaluate(operand)], {}, Site(node=node))
            case ast.IfExp():
                return self._choose(node)
            case ast.Tuple(elts=items):
                return Group(tuple(map(self.evaluate, items)))
            case ast.Slice(lower, upper, step):
                return Slice(*(None if end is None else self.evaluate(end) for end in (lower, upper, step)))
        raise UnsupportedError(f"Python's {type(node).__name__}")

    def truth(self, node: ast.expr) -> Data:
        value = self.evaluate(node)
        operators.note_condition(self._lanes, node, value)
        return value.truth()

    def locate(self, node: ast.expr) -> Value:
        """Return a Place if the expression can be assigned to, or else its value. Indices are evaluated once, now."""
        if isinstance(node, ast.Name):
            return Variable(self.variables, node.id)
        if isinstance(node, ast.Subscript | ast.Attribute):
            return self.locate(node.value).select(self._lanes, self.key(node))
        return self.evaluate(node)

    def key(self, node: ast.Subscript | ast.Attribute) -> Key:
        if isinstance(node, ast.Attribute):
            return node.attr
        return tuple(map(self.evaluate, node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]))

    def _static(self, meaning: object) -> Value:
        if isinstance(meaning, ast.Call):
            return Evaluator(self._calls, {}).evaluate(meaning)
        if isinstance(meaning, ast.AST):
            raise UnsupportedError(f"the Python expression {ast.unparse(meaning)[:60]}")
        if type(meaning) is tuple:
            return Group(tuple(map(self._static, meaning)))
        return constant(meaning) if isinstance(meaning, int | float) else Static(meaning)

    def _select(self, node: ast.expr) -> Value:
        """Evaluate attributes and subscripts without loading a cell, so that only the selected field is read."""
        if not isinstance(node, ast.Subscript | ast.Attribute):
            return self.evaluate(node)
        root = node.value
        if isinstance(node, ast.Attribute) and isinstance(root, ast.Name) and root.id not in self.variables.values:
            meaning = self._module.meaning(node)
            if meaning is not node:
                return self._static(meaning)
        owner = self._select(node.value)
        if isinstance(owner, Static) and isinstance(node, ast.Attribute):
            if node.attr == "dtype" and isinstance(type_ := owner.meaning, Tensor | Array):
                return Static(type_.scalar if isinstance(type_, Tensor) else type_.cell)
            if node.attr == "length" and isinstance(owner.meaning, Tensor):
                return constant(int(np.prod(owner.meaning.shape)))
            return self._static(self._module.meaning(node))
        if isinstance(owner, Place) and isinstance(node, ast.Subscript) and has_effects(self._module, node.slice):
            # In `a[i][f(a)]`, the cell is read before `f` can change it.
            owner = owner.loaded()
        return owner.select(self._lanes, self.key(node))

    def _compare(self, node: ast.Compare) -> Value:
        """Evaluate a chain of comparisons, which as in Python ends at its first false link.

        Warp evaluates every operand. So those without side effects are evaluated here too, to find their faults.
        """
        lanes, entered = self._lanes, self._lanes.active
        left, holds = numeric(self.evaluate(node.left)), None
        for op, operand in zip(node.ops, node.comparators, strict=True):
            if holds is not None and has_effects(self._module, operand):
                if not any_of(entered & holds):
                    break
                lanes.active = entered & holds
            right = numeric(self.evaluate(operand))
            link = self._comparison(left, op, right, operand)
            left, holds = right, link if holds is None else holds & link
        lanes.active = entered
        return Numeric(BOOL, np.asarray(holds))

    def _comparison(self, a: Numeric, op: ast.cmpop, b: Numeric, site: ast.expr) -> Data:
        """Compare two values. If one is a constant, record it as a threshold for the search."""
        lanes = self._lanes
        result = operators.compare(lanes, op, a, b, site).data
        if len(a.data) > 1 < len(b.data) and self._module.uses_geometry and not isinstance(op, ast.Eq | ast.NotEq):
            self._calls.memory.note_arithmetic((a, b))
        fixed, other = (b, a) if len(b.data) == 1 else (a, b)
        if not (lanes.exact or a.type.shape) and len(fixed.data) == 1:
            if site not in lanes.thresholds:
                by_trial = other.in_every_lane(lanes).reshape(lanes.trials, -1)
                on_thread = len(other.data) > 1 and bool((by_trial == by_trial[0]).all())
                equality = isinstance(op, ast.Eq | ast.NotEq)
                lanes.thresholds[site] = Threshold(
                    value=fixed.data.item(), on_thread=on_thread, equality=equality, sides_seen=set()
                )
            seen = np.broadcast_to(result, lanes.active.shape)[lanes.active]
            if len(seen):
                lanes.thresholds[site].sides_seen |= {bool(seen.any()), bool(seen.all())}
        return result

    def _short_circuit(self, node: ast.expr, stop_at: bool, tests: list[ast.expr]) -> Numeric:
        lanes = self._lanes
        entered = lanes.active
        for position, test in enumerate(tests):
            # With no lane left, a helper would have no result.
            stops = self.truth(test) == stop_at if lanes.active.any() else lanes.active
            lanes.reach((node, position), stops)
            lanes.active = lanes.active & ~stops
        went_through, lanes.active = lanes.active, entered
        return Numeric(BOOL, went_through != stop_at)

    def _choose(self, node: ast.IfExp) -> Value:
        lanes = self._lanes
        entered, test = lanes.active, self.truth(node.test)
        sides = []
        for side, where in ((node.body, test), (node.orelse, ~test)):
            lanes.active = entered & where
            lanes.reach(side)
            if lanes.active.any() or not entered.any():
                sides.append(self.evaluate(side))
        lanes.active = entered
        return merge(lanes, test, sides[0], sides[-1])

    def _argument(self, node: ast.expr, located: dict[ast.expr, Value]) -> Value:
        """Evaluate an argument. Keep its place if finding that again, for a `wp.ref`, would repeat a side effect."""
        root = node
        while isinstance(root, ast.Subscript | ast.Attribute):
            root = root.value
        is_part = root is not node and isinstance(root, ast.Name) and root.id in self.variables.values
        if not (is_part and has_effects(self._module, node)):
            return self.evaluate(node)
        located[node] = self.locate(node)
        return located[node].loaded()

    def _arguments(self, node: ast.Call, located: dict[ast.expr, Value]) -> Iterator[Value]:
        for arg in node.args:
            if not isinstance(arg, ast.Starred):
                yield self._argument(arg, located)
            elif isinstance(whole := self.evaluate(arg.value), Group):
                yield from whole.items
            else:
                yield from (whole.select(self._lanes, (constant(n),)) for n in range(numeric(whole).type.shape[0]))

    def _call(self, node: ast.Call, used: bool) -> Value:
        function = self.evaluate(node.func)
        meaning = function.meaning if isinstance(function, Static) else function
        if meaning == _STATIC:
            known = {name: _known(value) for name, value in (self.variables.values | self.variables.pinned).items()}
            return self._static(self._module.meaning(node.args[0], known))
        located: dict[ast.expr, Value] = {}
        args = list(self._arguments(node, located))
        keywords = {str(keyword.arg): self._argument(keyword.value, located) for keyword in node.keywords}
        if isinstance(meaning, Builtin) and draws_from_state(meaning.name) and args:
            # The state is passed by reference, so it has moved on if a later argument drew from it.
            args[0] = self.evaluate(node.args[0]) if isinstance(node.args[0], ast.Name) else args[0]

        def locate(which: int | str) -> Place | None:
            by_keyword = (keyword.value for keyword in node.keywords if keyword.arg == which)
            given = node.args[which] if isinstance(which, int) else next(by_keyword)
            found = located.get(given) or self.locate(given)
            return found if isinstance(found, Place) else None

        def update(position: int, value: Value) -> None:
            if isinstance(given := node.args[position], ast.Name):
                self.variables.set(given.id, value)

        site = Site(node=node, result_is_used=used, locate=locate, update=update)
        return self._calls.call(meaning, args, keywords, site)


def _known(value: Value) -> object:
    """Return what `wp.static` can know of a variable: a constant's value, or a vector's length."""
    if isinstance(value, Static):
        return value.meaning
    if isinstance(value, Group):
        return tuple(map(_known, value.items))
    if isinstance(value, Numeric) and value.type.shape:
        return (value,) * value.type.shape[0]
    return value.literal if isinstance(value, Numeric) and value.literal is not None else value
