"""Evaluate expressions, and keep the variables that they read and assign."""

import ast
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from warpmill.reference.builtins import operators
from warpmill.reference.language.calls import OPERATORS, Calls, Site
from warpmill.reference.language.effects import draws_from_state, has_effects
from warpmill.reference.language.meanings import Builtin
from warpmill.reference.language.variables import Variable, Variables
from warpmill.reference.machine.choices import merge
from warpmill.reference.machine.lanes import Threshold
from warpmill.reference.machine.numeric import Group, Numeric, constant, numeric
from warpmill.reference.machine.per_lane import all_of, any_of, shared
from warpmill.reference.machine.types import BOOL, Array, Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import Key, Place, Slice, Static, Value


@dataclass(slots=True)
class _WrittenCall(Site):
    """A call as the source has it, which may assign to its arguments."""

    node: ast.Call
    _: KW_ONLY
    evaluator: "Evaluator"
    # The places of the arguments that cannot be found again without repeating a side effect.
    located: dict[ast.expr, Value]

    def locate(self, which: int | str) -> Place | None:
        by_keyword = (keyword.value for keyword in self.node.keywords if keyword.arg == which)
        given = self.node.args[which] if isinstance(which, int) else next(by_keyword)
        found = self.located.get(given) or self.evaluator.locate(given)
        return found if isinstance(found, Place) else None

    def update(self, position: int, value: Value) -> None:
        if isinstance(given := self.node.args[position], ast.Name):
            self.evaluator.variables.set(given.id, value)


class Evaluator:
    def __init__(self, calls: Calls, values: dict[str, Value]) -> None:
        self._calls, self._module, self._lanes = calls, calls.module, calls.memory.lanes
        self.variables, self._fixed = Variables(self._lanes, values), calls.module.fixed_values

    def evaluate(self, node: ast.expr, used: bool = True) -> Value:
        # The commonest nodes come before the `match`, whose patterns are slow.
        if type(node) is ast.Name and node.id in self.variables.values:
            return self.variables.get(node.id)
        if type(node) is ast.BinOp:
            left, right = self.evaluate(node.left), self.evaluate(node.right)
            return self._calls.operate(OPERATORS[type(node.op)], left, right, node)
        if fixed := self._fixed.get(node):
            # A new value each time, since two variables that hold the same one are taken for aliases.
            return Numeric(fixed.type, fixed.data, fixed.literal) if type(fixed) is Numeric else fixed
        if type(node) is ast.Call:
            return self._call(node, used)
        if type(node) is ast.Subscript or type(node) is ast.Attribute:
            return self._select(node).loaded()
        if type(node) is ast.Compare:
            return self._compare(node)
        match node:
            case ast.Name() | ast.Constant():
                return self._outside(node)
            case ast.BoolOp(connective, tests):
                return self._short_circuit(node, isinstance(connective, ast.Or), tests)
            case ast.UnaryOp(ast.Not(), operand):
                return Numeric(BOOL, ~self.truth(operand))
            case ast.UnaryOp(sign, operand):
                value = self._calls.call(Builtin(OPERATORS[type(sign)]), [self.evaluate(operand)], {}, Site(node))
                return self._fix(node, value) if type(sign) is ast.USub and self._is_literal(operand) else value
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
        index = node.slice
        return tuple(map(self.evaluate, index.elts)) if type(index) is ast.Tuple else (self.evaluate(index),)

    def _fix(self, node: ast.expr, value: Value) -> Value:
        """Keep the value of an expression that no run can change, and whose evaluation records nothing."""
        if isinstance(value, Numeric):
            shared(value.data)
        self._fixed[node] = value
        return value

    def _is_literal(self, node: ast.expr) -> bool:
        """Tell whether an expression has turned out to be a plain number. A name may yet become a variable."""
        value = self._fixed.get(node)
        return type(value) is Numeric and value.literal is not None and type(node) is not ast.Name

    def _outside(self, node: ast.expr) -> Value:
        """Evaluate a literal, or a name that the module or Warp defines."""
        meaning = self._module.meaning(node)
        value = self._static(meaning)
        return value if isinstance(meaning, ast.AST) or type(meaning) is tuple else self._fix(node, value)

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
        if type(node) is not ast.Subscript and type(node) is not ast.Attribute:
            return self.evaluate(node)
        root = node.value
        if type(node) is ast.Subscript and type(root) is ast.Name:
            return self.evaluate(root).select(self._lanes, self.key(node))
        if isinstance(node, ast.Attribute) and isinstance(root, ast.Name) and root.id not in self.variables.values:
            meaning = self._module.meaning(node)
            if meaning is not node:
                return self._outside(node) if root.id == "wp" else self._static(meaning)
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
                on_thread = len(other.data) > 1 and all_of(by_trial == by_trial[0])
                equality = isinstance(op, ast.Eq | ast.NotEq)
                lanes.thresholds[site] = Threshold(
                    value=fixed.data.item(), on_thread=on_thread, equality=equality, sides_seen=set()
                )
            if any_of(lanes.active):
                seen = result[lanes.active] if len(result) > 1 else result
                lanes.thresholds[site].sides_seen |= {any_of(seen), all_of(seen)}
        return result

    def _short_circuit(self, node: ast.expr, stop_at: bool, tests: list[ast.expr]) -> Numeric:
        lanes = self._lanes
        entered = lanes.active
        for position, test in enumerate(tests):
            # With no lane left, a helper would have no result.
            stops = self.truth(test) == stop_at if any_of(lanes.active) else lanes.active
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
            if any_of(lanes.active) or not any_of(entered):
                sides.append(self.evaluate(side))
        lanes.active = entered
        return merge(lanes, test, sides[0], sides[-1])

    def _argument(self, node: ast.expr, located: dict[ast.expr, Value]) -> Value:
        """Evaluate an argument. Keep its place if finding that again, for a `wp.ref`, would repeat a side effect."""
        if type(node) is not ast.Subscript and type(node) is not ast.Attribute:
            return self.evaluate(node)
        root = node.value
        while type(root) is ast.Subscript or type(root) is ast.Attribute:
            root = root.value
        is_part = isinstance(root, ast.Name) and root.id in self.variables.values
        if not (is_part and has_effects(self._module, node)):
            return self.evaluate(node)
        located[node] = self.locate(node)
        return located[node].loaded()

    def _unpacked(self, node: ast.Starred) -> Iterable[Value]:
        whole = self.evaluate(node.value)
        if isinstance(whole, Group):
            return whole.items
        return (whole.select(self._lanes, (constant(n),)) for n in range(numeric(whole).type.shape[0]))

    def _call(self, node: ast.Call, used: bool) -> Value:
        function = self.evaluate(node.func)
        meaning = function.meaning if isinstance(function, Static) else function
        builtin = meaning.name if type(meaning) is Builtin else ""
        if builtin == "static":
            known = {name: _known(value) for name, value in (self.variables.values | self.variables.pinned).items()}
            return self._static(self._module.meaning(node.args[0], known))
        args: list[Value] = []
        keywords: dict[str, Value] = {}
        located: dict[ast.expr, Value] = {}
        for arg in node.args:
            if type(arg) is ast.Starred:
                args += self._unpacked(arg)
            else:
                args.append(self._argument(arg, located))
        for keyword in node.keywords:
            keywords[str(keyword.arg)] = self._argument(keyword.value, located)
        if draws_from_state(builtin) and args and isinstance(node.args[0], ast.Name):
            # The state is passed by reference, so it has moved on if a later argument drew from it.
            args[0] = self.evaluate(node.args[0])
        value = self._calls.call(meaning, args, keywords, _WrittenCall(node, used, evaluator=self, located=located))
        # Such as `wp.vec3(0.0, 0.0, 1.0)`. A conversion to an integer may record a fault, and is repeated.
        is_fixed = type(meaning) is Tensor and meaning.is_float and node.func in self._fixed and not keywords
        return self._fix(node, value) if is_fixed and all(map(self._is_literal, node.args)) else value


def _known(value: Value) -> object:
    """Return what `wp.static` can know of a variable: a constant's value, or a vector's length."""
    if isinstance(value, Static):
        return value.meaning
    if isinstance(value, Group):
        return tuple(map(_known, value.items))
    if isinstance(value, Numeric) and value.type.shape:
        return (value,) * value.type.shape[0]
    return value.literal if isinstance(value, Numeric) and value.literal is not None else value
