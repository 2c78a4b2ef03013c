"""Evaluating expressions, and assigning to them, in one function's variables."""

import ast
from collections.abc import Callable
from typing import Any

from warpmill.reference import operators, parts, randomness
from warpmill.reference.calls import Calls
from warpmill.reference.constructors import construct
from warpmill.reference.memory import Memory
from warpmill.reference.module import Builtin, Helper, Module
from warpmill.reference.types import BOOL, INT, Data, Struct, Tensor, UnsupportedError
from warpmill.reference.values import Value, View, blend, constant, tensor, whole_number

CallHelper = Callable[[Helper, list[Any], dict[str, Any]], Any]


class Scope:
    def __init__(self, module: Module, memory: Memory, call_helper: CallHelper, variables: dict[str, Any]) -> None:
        self._module, self._memory, self._lanes, self._call_helper = module, memory, memory.lanes, call_helper
        self._calls = Calls(memory, lambda function, args: self._apply(function, args, {}, None), module.uses_tiles)
        self._entered = self._lanes.active
        self.variables = variables
        # For a variable first assigned inside a branch, the lanes in which it has a value.
        self._defined: dict[str, Data] = {}

    def evaluate(self, node: ast.expr, used: bool = True) -> Any:
        lanes = self._lanes
        match node:
            case ast.Name(id=name) if name in self.variables:
                if name in self._defined:
                    lanes.fault("a variable read before it is assigned", ~self._defined[name])
                return self.variables[name]
            case ast.Name() | ast.Constant():
                return self._static(self._module.meaning(node))
            case ast.BinOp(left, op, right):
                return operators.binary(lanes, type(op), self.number(left), self.number(right))
            case ast.Call():
                return self._call(node, used)
            case ast.Subscript(value=owner):
                return self._subscript(self.evaluate(owner), node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Compare(left, [comparison], [right]):
                return operators.compare(lanes, comparison, self.number(left), self.number(right), right)
            case ast.Compare(left, comparisons, rights):
                links = zip((left, *rights), comparisons, rights, strict=False)
                return self._short_circuit(node, False, [ast.Compare(a, [op], [b]) for a, op, b in links])
            case ast.BoolOp(connective, tests):
                return self._short_circuit(node, isinstance(connective, ast.Or), tests)
            case ast.UnaryOp(ast.Not(), operand):
                return Value(BOOL, ~self.truth(operand))
            case ast.UnaryOp(sign, operand):
                return operators.unary(lanes, sign, self.number(operand))
            case ast.IfExp():
                return self._choose(node)
            case ast.Tuple(elts=items):
                return tuple(self.evaluate(item) for item in items)
        raise UnsupportedError(f"Python's {type(node).__name__}")

    def number(self, node: ast.expr) -> Value:
        return tensor(self.evaluate(node))

    def truth(self, node: ast.expr) -> Data:
        value = self.evaluate(node)
        # An array is true unless it is null, which no test input is.
        return operators.truth(constant(True) if isinstance(value, View) else tensor(value))

    def _static(self, meaning: Any) -> Any:
        if isinstance(meaning, ast.Call):
            return Scope(self._module, self._memory, self._call_helper, {}).evaluate(meaning)
        if isinstance(meaning, ast.AST):
            raise UnsupportedError(f"the Python expression {ast.unparse(meaning)[:60]}")
        if type(meaning) is tuple:
            return tuple(self._static(part) for part in meaning)
        return constant(meaning) if isinstance(meaning, int | float) else meaning

    def _attribute(self, node: ast.Attribute) -> Any:
        if isinstance(node.value, ast.Name) and node.value.id not in self.variables:
            meaning = self._module.meaning(node)
            if meaning is not node:
                return self._static(meaning)
        owner = self.evaluate(node.value)
        if node.attr == "shape" and (isinstance(owner, View) or (isinstance(owner, Value) and owner.type.shape)):
            return tuple(constant(length)._replace(literal=None) for length in self._calls.shape(owner))
        if node.attr == "dtype" and isinstance(owner, View | Value):
            return owner.type.cell if isinstance(owner, View) else owner.type.scalar
        if node.attr == "value" and isinstance(owner, Value) and owner.type == INT:
            return owner
        return parts.attribute(self._lanes, owner, node.attr)

    def _indices(self, node: ast.Subscript) -> list[Any]:
        def index(part: ast.expr) -> Any:
            if not isinstance(part, ast.Slice):
                return self.number(part)
            ends = (part.lower, part.upper, part.step)
            return slice(*(None if end is None else whole_number(self.evaluate(end)) for end in ends))

        return [index(part) for part in (node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])]

    def narrowed(self, array: View, node: ast.Subscript) -> View:
        return View(array.type, array.path, array.indices + tuple(tensor(index).data for index in self._indices(node)))

    def _subscript(self, owner: Any, node: ast.Subscript, unnoticed: bool = False) -> Any:
        if isinstance(owner, View):
            view = self.narrowed(owner, node)
            return view if len(view.indices) < view.type.rank else self._memory.load(view, unnoticed)
        if type(owner) is tuple:
            return owner[whole_number(self._indices(node)[0])]
        return parts.item(self._lanes, tensor(owner), self._indices(node))

    def _short_circuit(self, node: ast.expr, stop_at: bool, tests: list[ast.expr]) -> Value:
        lanes = self._lanes
        entered = lanes.active
        for position, test in enumerate(tests):
            # With no lane left, a helper would have no result.
            stops = self.truth(test) == stop_at if lanes.active.any() else lanes.active
            lanes.reach((node, position), stops)
            lanes.active = lanes.active & ~stops
        went_through, lanes.active = lanes.active, entered
        return Value(BOOL, went_through != stop_at)

    def _choose(self, node: ast.IfExp) -> Any:
        lanes = self._lanes
        entered, test = lanes.active, self.truth(node.test)
        sides = []
        for side, where in ((node.body, test), (node.orelse, ~test)):
            lanes.active = entered & where
            lanes.reach(side)
            if lanes.active.any():
                sides.append(self.evaluate(side))
        lanes.active = entered
        return blend(test, sides[0], sides[-1])

    def _call(self, node: ast.Call, used: bool) -> Any:
        function = self.evaluate(node.func)
        name = function.name if isinstance(function, Builtin) else ""
        if name == "static":
            known = {key: getattr(value, "literal", None) for key, value in self.variables.items()}
            return self._static(self._module.meaning(node.args[0], known))
        if name in ("printf", "print"):
            return None
        args = [self.evaluate(arg) for arg in node.args]
        if name in randomness.DRAWS:
            state, drawn = randomness.draw(self._lanes, name, args[0], args[1:])
            self.assign(node.args[0], state)
            return drawn
        keywords = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        return self._apply(function, args, keywords, node, used)

    def _apply(self, function: Any, args: list[Any], keywords: dict[str, Any], place: Any, used: bool = True) -> Any:
        if isinstance(function, Builtin):
            return self._calls.call(function.name, args, keywords, place, used)
        if isinstance(function, Helper):
            return self._call_helper(function, args, keywords)
        if isinstance(function, Tensor | Struct):
            return construct(self._lanes, function, args, keywords)
        raise UnsupportedError(f"a call to a {type(function).__name__}")

    def _container(self, node: ast.expr) -> Any:
        """What a store into a part of `node` starts from. Fetching it is no read of the kernel's."""
        if isinstance(node, ast.Subscript):
            return self._subscript(self._container(node.value), node, unnoticed=True)
        if isinstance(node, ast.Attribute):
            return parts.attribute(self._lanes, self._container(node.value), node.attr)
        return self.evaluate(node)

    def assign(self, target: ast.expr, value: Any) -> None:
        lanes = self._lanes
        match target:
            case ast.Name(id=name):
                self._set(name, value)
            case ast.Tuple(elts=targets):
                for part, item in zip(targets, value, strict=True):
                    self.assign(part, item)
            case ast.Attribute(value=owner, attr=name):
                self.assign(owner, parts.with_attribute(lanes, self._container(owner), name, value))
            case ast.Subscript(value=owner):
                container = self._container(owner)
                if isinstance(container, View):
                    self._memory.store(self.narrowed(container, target), value)
                else:
                    self.assign(owner, parts.with_item(lanes, tensor(container), self._indices(target), tensor(value)))
            case _:
                raise UnsupportedError(f"an assignment to Python's {type(target).__name__}")

    def _set(self, name: str, value: Any) -> None:
        active, old = self._lanes.active, self.variables.get(name)
        if active is self._entered:
            self._defined.pop(name, None)
        elif old is None or getattr(old, "type", None) != getattr(value, "type", None):
            self._defined[name] = active
        else:
            if name in self._defined:
                self._defined[name] = self._defined[name] | active
            value = blend(active, value, old)
        self.variables[name] = value
