"""Steps that put something simpler in the place of an expression."""

import ast
from collections.abc import Iterator

from warpmill.derive.analysis.function import Function, kernel_of
from warpmill.derive.analysis.regions import bound_before, destination, stored_value
from warpmill.derive.analysis.types import BOOL, FLOAT, INT, Array, Form, Numeric
from warpmill.derive.edits.fusion import thread_indices
from warpmill.derive.edits.naming import fresh, spelling
from warpmill.derive.reducer.step import Step, functions, patching
from warpmill.derive.syntax.code import dotted, head, is_literal, last_line
from warpmill.derive.syntax.parameters import Parameter, declaring, parameters
from warpmill.derive.syntax.program import Program
from warpmill.derive.syntax.writing import flat, substitution


def _values(function: Function, *roots: ast.AST) -> list[ast.expr]:
    """The expressions that are read, outer ones first. Not the names of functions, nor the thread's index."""
    code = function.code
    callees = {inner for call in code.find(ast.Call, *roots) for inner in code.find(ast.expr, call.func)}
    return [
        node
        for node in code.find(ast.expr, *roots)
        if node not in callees
        and not isinstance(getattr(node, "ctx", None), ast.Store)
        and not isinstance(node, ast.Tuple | ast.Slice)
        and not isinstance(code.parents[node], ast.Expr)
        and dotted(getattr(node, "func", node)) not in ("wp.tid", "range")
    ]


def _input_for(
    kernel: Function, node: ast.expr, index: list[str], taken: frozenset[str]
) -> tuple[Parameter, str] | None:
    """A new parameter, and how it is read. A float comes from an array, since only arrays have gradients."""
    type_, statement = kernel.types.of(node), kernel.code.statement_of(node)
    if not isinstance(type_, Numeric):
        return None
    is_named = stored_value(statement) is node and destination(statement) not in kernel.parameters
    name = fresh(f"{destination(statement)}_in" if is_named else "x" if type_.is_float else "n", taken)
    annotation = spelling(kernel, Array(type_, len(index)) if type_.is_float else type_)
    read = f"{name}[{', '.join(index)}]" if type_.is_float else name
    return (Parameter(name=name, annotation=annotation), read) if annotation else None


def _input_steps(program: Program, nodes: list[ast.expr]) -> Iterator[Step]:
    kernel = kernel_of(program)
    code, indices = kernel.code, thread_indices(kernel)
    for node in nodes:
        # A constant stays one, so that a loop up to it is still unrolled.
        if indices and node.lineno > indices[0].lineno and not isinstance(node, ast.Name) and kernel.variables_in(node):
            found = _input_for(kernel, node, indices[1], code.names | program.global_names)
            if found is not None:
                patches = declaring(code, [*parameters(code), found[0]]), substitution(code, node, found[1])
                yield patching(program, program.kernel, f"input {flat(code, node)}", *patches)


def cuts(program: Program) -> Iterator[Step]:
    """Reads a variable from a new parameter, which frees all that it was computed from."""
    kernel = kernel_of(program)
    assignments = (each for each in kernel.code.find(ast.Assign, kernel.node) if isinstance(each.targets[0], ast.Name))
    return _input_steps(program, [each.value for each in assignments if kernel.variables_in(each.value)])


def inputs(program: Program) -> Iterator[Step]:
    """The same for any part of an expression."""
    kernel = kernel_of(program)
    return _input_steps(program, _values(kernel, *kernel.node.body))


def operands(program: Program) -> Iterator[Step]:
    """Puts one of its own parts in the place of an expression."""
    for owner, function in functions(program):
        code, types = function.code, function.types
        for update in code.find(ast.AugAssign, function.node):
            # `a += b` is `a = a + b`, whose second part is b.
            if isinstance(update.target, ast.Name) and types.of(update.target) == types.of(update.value):
                assigning = code.replacing(update, f"{update.target.id} = {flat(code, update.value)}")
                yield patching(program, owner, f"assign {code.of(update)}", assigning)
        for node in _values(function, *function.node.body):
            parts = _values(function, node)[1:]
            if types.of(node) is None:
                parts = [part for part in parts if code.parents[part] is node and not isinstance(node, ast.Subscript)]
            fitting = [part for part in parts if types.of(node) in (None, types.of(part)) and not is_literal(part)]
            # An index is no simpler a value than the cell that it selects.
            for text in list(dict.fromkeys(flat(code, part) for part in fitting))[:3]:
                yield patching(program, owner, f"{flat(code, node)} to {text}", substitution(code, node, text))


def _constant(function: Function, type_: Numeric) -> str | None:
    if type_ in (BOOL, INT, FLOAT):
        return {BOOL: "True", INT: "1", FLOAT: "1.0"}[type_]
    name = spelling(function, type_)
    is_filled = type_.form in (Form.SCALAR, Form.VECTOR, Form.MATRIX)
    return name and f"{name}({('1.0' if type_.is_float else '1') * is_filled})"


def constants(program: Program) -> Iterator[Step]:
    """Puts a literal, or the thread's index, in the place of an expression."""
    for owner, function in functions(program):
        code, indices = function.code, thread_indices(function)
        for node in _values(function, *function.node.body):
            type_, statement = function.types.of(node), code.statement_of(node)
            if not isinstance(type_, Numeric) or is_literal(node) or (indices and dotted(node) in indices[1]):
                continue
            value = function.scope.value(dotted(node)) if dotted(node) not in function.locals else None
            value = value.args[0] if isinstance(value, ast.Call) and dotted(value.func) == "wp.constant" else value
            texts = [ast.unparse(value) if value else _constant(function, type_)]
            is_index = type_ == INT and isinstance(code.parents[node], ast.Subscript | ast.Tuple | ast.Assign)
            if is_index and not value and indices and indices[1][0] in bound_before(function, statement):
                texts.insert(0, indices[1][0])
            for text in filter(None, texts):
                key = f"{flat(code, node)} to {text} in {code.lines[statement.lineno - 1].strip()}"
                yield patching(program, owner, key, substitution(code, node, text))


def foldings(program: Program) -> Iterator[Step]:
    """Puts a variable's value in the place of its uses."""
    for owner, function in functions(program):
        code = function.code
        for statement in code.find(ast.Assign, function.node):
            name, value = dotted(statement.targets[0]), statement.value
            uses = [each for each in code.find(ast.Name, function.node) if each.id == name][1:]
            is_steady = all(
                name not in function.effects(each).writes for each in code.statements if each is not statement
            )
            if name in function.locals and is_steady and value in _values(function, *head(statement)):
                patches = [substitution(code, use, flat(code, value)) for use in uses]
                removal = code.replacing_lines(statement.lineno, last_line(statement))
                yield patching(program, owner, f"fold {code.of(statement)}", removal, *patches)
