"""Read the author's module: its kernel, and the helpers and constants that the kernel reaches."""

import ast
import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from warpmill.reference.language.calls import best_overloads
from warpmill.reference.language.meanings import Builtin, Helper, Pattern, last_name
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError
from warpmill.standalone.errors import NoFunctionError, UntranslatableError
from warpmill.standalone.passes.integers import Wrapping
from warpmill.standalone.reading.assignments import assigned_names
from warpmill.standalone.reading.comments import Comments, docstring_lines
from warpmill.standalone.reading.custom import read_custom_gradient
from warpmill.standalone.reading.expressions import call, evaluate
from warpmill.standalone.reading.functions import Callee, bound_arguments, kind_of, read_function, read_in_place
from warpmill.standalone.reading.library import PI, call_library
from warpmill.standalone.reading.returns import with_one_return
from warpmill.standalone.reading.scope import Group, Scope, Static, Value
from warpmill.standalone.tree.building import bare
from warpmill.standalone.tree.nodes import Constant, Construct, Expr, Function, Literal, Statement, Variable
from warpmill.standalone.tree.types import INT, Struct


class AuthorSource:
    is_library = False

    def __init__(self, module: Module, wrapping: Wrapping) -> None:
        self._module, self._wrapping, self.comments = module, wrapping, Comments(module.source)
        self._callees: dict[Hashable, Callee] = {}
        assignments = (node for node in module.tree.body if isinstance(node, ast.Assign))
        self._headings = {last_name(node.targets[0]): self.comments.heading(node) for node in assignments}

    def static(self, node: ast.expr, known: Mapping[str, object], scope: Scope) -> Value:
        try:
            value = self._value(self._module.meaning(node, known), scope)
        except (UnsupportedError, LookupError, TypeError) as error:
            raise UntranslatableError(f"the Python expression `{ast.unparse(node)[:60]}`") from error
        if isinstance(node, ast.Constant) and isinstance(value, Literal):
            return replace(value, is_hexadecimal=True) if self.comments.is_hexadecimal(node) else value
        return value if known else self._with_its_name(node, value)

    def _value(self, meaning: object, scope: Scope) -> Value:
        if isinstance(meaning, ast.Call):
            outside = Scope(self, evaluate)
            with outside.nested() as steps:
                value = outside.value(meaning)
            scope.emit(*steps)
            return value
        if isinstance(meaning, ast.AST):
            raise UnsupportedError
        if type(meaning) is tuple:
            return Group(tuple(self._value(part, scope) for part in meaning))
        return bare(meaning) if isinstance(meaning, int | float) else Static(meaning)

    def _with_its_name(self, node: ast.expr, value: Value) -> Value:
        """Keep the name of a constant, or of an enumeration's member, in place of its value."""
        if isinstance(value, Group) and isinstance(node, ast.Name):
            return Group(value.items, node.id)
        if not (isinstance(value, Expr) and all(isinstance(part, Literal | Construct) for part in value.nodes)):
            return value
        match node:
            case ast.Name(id=name):
                comments = self._headings.get(name, ())
                return Constant(value.type, name=name, value=value, is_authors=True, comments=comments)
            case ast.Attribute(value=ast.Name(id="wp" | "math")):
                return PI if value == bare(math.pi) else value
            case ast.Attribute(value=ast.Name(id=group), attr=name):
                return Constant(value.type, name=name, value=value, group=group, is_authors=True)
        return value

    def comments_around(self, node: ast.stmt) -> tuple[list[Statement], list[Statement]]:
        return self.comments.around(node)

    def overloaded_operator(self, name: str, args: Sequence[Value]) -> object | None:
        own = self._module.meaning_of_name(name) if self._module.defines(name) else None
        return own if isinstance(own, Helper) and self._overload(own, args, {}) else None

    def call(self, function: object, args: Sequence[Value], keywords: Mapping[str, Value], scope: Scope) -> Value:
        if isinstance(function, Builtin):
            return call_library(scope, function.name, args, keywords)
        if not isinstance(function, Helper):
            raise UntranslatableError("a call to what is no helper or builtin")
        if (chosen := self._overload(function, args, keywords)) is None:
            # A helper with a builtin's name adds to that builtin's overloads.
            return call(scope, Builtin(function.overloads[0].name), list(args), dict(keywords))
        definition, bound = chosen
        values = {name: self._default(given, scope) for name, given in bound.items()}
        kinds = {name: kind_of(value) for name, value in values.items()}
        key = (definition, *kinds.values())
        try:
            if key not in self._callees:
                self._callees[key] = self._helper(definition, kinds)
            return self._callees[key].called(scope, list(values.values()))
        except NoFunctionError as error:
            return read_in_place(scope, Scope(self, evaluate), with_one_return(definition), values, str(error))

    def _default(self, given: Value | ast.expr, scope: Scope) -> Value:
        return self.static(given, {}, scope) if isinstance(given, ast.expr) else given

    def _annotation(self, param: ast.arg) -> object:
        return None if param.annotation is None else self._module.meaning(param.annotation)

    def _references(self, definition: ast.FunctionDef) -> list[str]:
        """Name the parameters that are passed by reference."""
        annotations = {param.arg: self._annotation(param) for param in definition.args.args}
        return [name for name, each in annotations.items() if isinstance(each, Pattern) and each.kind == "ref"]

    def _overload(
        self, helper: Helper, args: Sequence[Value], keywords: Mapping[str, Value]
    ) -> tuple[ast.FunctionDef, dict[str, Value | ast.expr]] | None:
        """Choose the overload that a call means, and match the arguments to its parameters."""
        kinds = [kind_of(value) for value in args], {name: kind_of(value) for name, value in keywords.items()}
        best = best_overloads(self._module, helper, *kinds)
        bound = bound_arguments(best[0], args, keywords) if best else None
        return None if bound is None else (best[0], bound)

    def _read(
        self, definition: ast.FunctionDef, kinds: Mapping[str, Hashable], scope: Scope, keeps_lengths: bool
    ) -> Callee:
        callee = read_function(scope, definition, kinds, self._references(definition), self._wrapping, keeps_lengths)
        callee.function.comments = (*self.comments.heading(definition), *docstring_lines(definition))
        return callee

    def _decorated(self, decorator: str, helper: ast.FunctionDef) -> ast.FunctionDef | None:
        """Find the function that has `@wp.func_grad(helper)` or `@wp.func_replay(helper)`."""
        for node in reversed(self._module.tree.body):
            match node:
                case ast.FunctionDef(decorator_list=[ast.Call(args=[ast.Name(id=name)]) as found]):
                    if name == helper.name and last_name(found) == decorator:
                        return node
        return None

    def _helper(self, definition: ast.FunctionDef, kinds: Mapping[str, Hashable]) -> Callee:
        if last_name(definition.decorator_list[0]) == "func_native":
            raise UntranslatableError("a native snippet")
        gradient, replay = (self._decorated(name, definition) for name in ("func_grad", "func_replay"))
        callee = self._read(definition, kinds, Scope(self, evaluate), keeps_lengths=bool(gradient or replay))
        function = callee.function
        # A helper that is given another as an argument is a different function for each.
        given = (kind.meaning for kind in kinds.values() if isinstance(kind, Static))
        function.name += "".join(f"_{each.overloads[0].name}" for each in given if isinstance(each, Helper))

        def read_like_it(other: ast.FunctionDef, scope: Scope, *more: Hashable) -> Function:
            names = [param.arg for param in other.args.args]
            if len(names) != len(kinds) + len(more):
                raise UntranslatableError(f"`{other.name}`, whose parameters are not those of `{definition.name}`")
            return self._read(other, dict(zip(names, (*kinds.values(), *more), strict=True)), scope, True).function

        if gradient:
            function.read_gradient = cache(
                partial(read_custom_gradient, function, Scope(self, evaluate), partial(read_like_it, gradient))
            )
        if replay:
            function.read_replay = cache(partial(read_like_it, replay, Scope(self, evaluate)))
        return callee

    def struct_comments(self, struct: Struct) -> dict[str, tuple[str, ...]]:
        """Return the comments of each field of a struct, and under "" those of the struct itself."""
        for node in self._module.tree.body:
            if isinstance(node, ast.ClassDef) and node.name == struct.name:
                fields = {
                    last_name(each.target): self.comments.heading(each)
                    for each in node.body
                    if isinstance(each, ast.AnnAssign)
                }
                return {"": (*self.comments.heading(node), *docstring_lines(node)), **fields}
        return {}

    def kernel(self) -> tuple[Function, tuple[Variable, ...]]:
        """Read the kernel. Return it with the variables that stand for its thread's indices."""
        module = self._module
        thread = tuple(Variable(INT, name=name) for name in _index_names(module.kernel, module.launch_rank or 1))
        return self._read(module.kernel, module.params, Scope(self, evaluate, thread=thread), False).function, thread


def _index_names(kernel: ast.FunctionDef, rank: int) -> list[str]:
    """Name the thread's indices as the author does, where those variables hold nothing else."""
    stores = Counter([*assigned_names(kernel), *(param.arg for param in kernel.args.args)])
    usual = ["tid"] if rank == 1 else [f"tid{axis}" for axis in range(rank)]
    for node in ast.walk(kernel):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and last_name(node.value) == "tid":
            written = [last_name(part) for part in getattr(node.targets[0], "elts", node.targets)]
            if len(written) == rank:
                return [name if stores[name] == 1 else other for name, other in zip(written, usual, strict=True)]
    return [name + "_" * (name in stores) for name in usual]
