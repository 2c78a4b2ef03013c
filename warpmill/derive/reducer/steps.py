"""The steps that the search tries. Each simplifies a program, and may change what it computes."""

import ast
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial

from warpmill.derive.analysis.flow import Liveness, unneeded
from warpmill.derive.analysis.function import Function, analysed, bound_arguments, kernel_of
from warpmill.derive.analysis.regions import bound_before, destination, stored_value, thread_index
from warpmill.derive.analysis.types import BOOL, FLOAT, INT, Array, Form, Numeric
from warpmill.derive.edits.inlining import inlined
from warpmill.derive.edits.naming import fresh, spelling
from warpmill.derive.edits.removal import removing, sliced_to
from warpmill.derive.syntax.code import Patch, blocks, dotted, head, is_literal, last_line
from warpmill.derive.syntax.comments import Parameter, declaring, parameters
from warpmill.derive.syntax.program import Definition, Kind, Program
from warpmill.derive.syntax.writing import dedented, flat, indented, substitution


@dataclass(frozen=True)
class Step:
    # Names the step by its text and not by its position, so that a failed step is still known after other steps.
    key: str
    take: Callable[[], Program | None]


def functions(program: Program) -> Iterator[tuple[Definition, Function]]:
    """Yield the kernel, then its helpers from the outside in. Skip those that a custom gradient depends on."""
    kernel = kernel_of(program)
    yield program.kernel, kernel
    differentiated = program.needed_for(each.names[0] for each in program.others if each.kind is Kind.DERIVATIVE)
    for each in reversed(program.others):
        if each.kind is Kind.HELPER and each not in differentiated and "func_native" not in each.text:
            yield each, analysed(each.code, kernel.scope)


def patching(program: Program, owner: Definition, key: str, *patches: Patch) -> Step:
    return Step(f"{owner.names} {key}", lambda: program.with_text(owner, owner.code.patched(patches)))


def _only_for(program: Program, store: ast.stmt) -> Program:
    kernel = kernel_of(program)
    return program.with_kernel(removing(kernel.code, unneeded(kernel, Liveness(kernel, lambda each: each is store))))


def slices(program: Program) -> Iterator[Step]:
    """Keep only what one output needs, or what one store to an output needs."""
    kernel = kernel_of(program)
    for output in kernel.outputs:
        yield Step(f"slice {output}", partial(sliced_to, program, output))
    for statement in kernel.code.statements:
        if kernel.writes_output(statement):
            yield Step(f"slice {kernel.code.of(statement)}", partial(_only_for, program, statement))


def _probed(program: Program, statement: ast.stmt, name: str, index: str) -> Program | None:
    kernel = kernel_of(program)
    code, array = kernel.code, fresh(f"{name}_out", kernel.code.names | program.global_names)
    annotation = spelling(kernel, Array(kernel.types.variables[name], index.count(",") + 1))
    if annotation is None:
        return None
    store = code.inserting(last_line(statement) + 1, f"{code.indent(statement.lineno)}{array}[{index}] = {name}\n")
    declared = declaring(code, [*parameters(code), Parameter(name=array, annotation=annotation)])
    return sliced_to(program.with_kernel(code.patched([declared, store])), array)


def probes(program: Program) -> Iterator[Step]:
    """Make an intermediate value the only output, since it may already show the fault."""
    kernel = kernel_of(program)
    code, tid = kernel.code, thread_index(kernel)
    for statement in code.statements:
        can_store_after = not (code.loops_around(statement) or code.is_elif(statement))
        if tid and statement.lineno > tid.statement.lineno and can_store_after:
            for name in sorted(kernel.effects_under([statement]).writes):
                if isinstance(kernel.types.variables.get(name), Numeric):
                    step = partial(_probed, program, statement, name, ", ".join(tid.names))
                    yield Step(f"probe {name} {code.of(statement)}", step)


def _without(program: Program, owner: Definition, run: Sequence[ast.stmt]) -> Program:
    return program.with_text(owner, removing(owner.code, run))


def deletions(program: Program) -> Iterator[Step]:
    """Delete each whole block, then its halves, then its quarters, down to single statements."""
    for owner, function in functions(program):
        code = function.code
        for block in code.all_blocks:
            length = len(block)
            while length:
                for run in (block[max(0, end - length) : end] for end in range(len(block), 0, -length)):
                    key = f"delete {owner.names} {[code.of(each) for each in run]}"
                    yield Step(key, partial(_without, program, owner, run))
                length = length // 2


def unwrappings(program: Program) -> Iterator[Step]:
    """Replace a branch with one of its arms, or a loop with its first iteration."""
    for owner, function in functions(program):
        code = function.code
        for statement in code.statements:
            indent = code.indent(statement.lineno)
            for position, block in enumerate(blocks(statement)):
                text = dedented(code, block[0].lineno, last_line(block[-1]))
                text = text.removeprefix("el") if code.is_elif(block[0]) else text
                match statement:
                    case ast.For(target=target, iter=ast.Call(args=[*bounds]) as loop) if dotted(loop.func) == "range":
                        text = f"{code.of(target)} = {code.of(bounds[0]) if bounds[1:] else 0}\n{text}"
                    case ast.If() if code.is_elif(statement):
                        text = f"else:\n{indented(text, code.indent_unit)}"
                patch = code.replacing_lines(statement.lineno, last_line(statement), indented(text, indent))
                yield patching(program, owner, f"unwrap {position} {code.lines[statement.lineno - 1].strip()}", patch)


def inlinings(program: Program) -> Iterator[Step]:
    kernel = kernel_of(program)
    for call in kernel.code.find(ast.Call, *kernel.node.body):
        if kernel.scope.plain_helper(dotted(call.func)):
            yield Step(f"inline {kernel.code.of(call)}", partial(inlined, program, call))


def _values(function: Function, *roots: ast.AST) -> list[ast.expr]:
    """List the expressions that are read, outer ones first, except for callees, `wp.tid()` and `range()`."""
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


def _input_for(kernel: Function, node: ast.expr, index: list[str], taken: Set[str]) -> tuple[Parameter, str] | None:
    """Make a parameter to replace a value, and the text that reads it. Floats come in arrays, to have gradients."""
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
    code, tid = kernel.code, thread_index(kernel)
    for node in nodes:
        # Leave constants alone, so that a loop up to one is still unrolled.
        if tid and node.lineno > tid.statement.lineno and not isinstance(node, ast.Name) and kernel.variables_in(node):
            found = _input_for(kernel, node, tid.names, code.names | program.global_names)
            if found is not None:
                patches = declaring(code, [*parameters(code), found[0]]), substitution(code, node, found[1])
                yield patching(program, program.kernel, f"input {flat(code, node)}", *patches)


def cuts(program: Program) -> Iterator[Step]:
    """Read a variable from a new parameter, which makes all that it was computed from unneeded."""
    kernel = kernel_of(program)
    assignments = (each for each in kernel.code.find(ast.Assign, kernel.node) if isinstance(each.targets[0], ast.Name))
    return _input_steps(program, [each.value for each in assignments if kernel.variables_in(each.value)])


def inputs(program: Program) -> Iterator[Step]:
    """Read any part of an expression from a new parameter."""
    kernel = kernel_of(program)
    return _input_steps(program, _values(kernel, *kernel.node.body))


def operands(program: Program) -> Iterator[Step]:
    """Replace an expression with one of its own parts."""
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
                # With the type unknown, try only direct operands, and never an array or its index.
                parts = [part for part in parts if code.parents[part] is node and not isinstance(node, ast.Subscript)]
            fitting = [part for part in parts if types.of(node) in (None, types.of(part)) and not is_literal(part)]
            for text in list(dict.fromkeys(flat(code, part) for part in fitting))[:3]:
                yield patching(program, owner, f"{flat(code, node)} to {text}", substitution(code, node, text))


def _constant(function: Function, type_: Numeric) -> str | None:
    if type_ in (BOOL, INT, FLOAT):
        return {BOOL: "True", INT: "1", FLOAT: "1.0"}[type_]
    name = spelling(function, type_)
    is_filled = type_.form in (Form.SCALAR, Form.VECTOR, Form.MATRIX)
    return name and f"{name}({('1.0' if type_.is_float else '1') * is_filled})"


def constants(program: Program) -> Iterator[Step]:
    """Replace an expression with a literal or with the thread's index."""
    for owner, function in functions(program):
        code, tid = function.code, thread_index(function)
        for node in _values(function, *function.node.body):
            type_, statement = function.types.of(node), code.statement_of(node)
            if not isinstance(type_, Numeric) or is_literal(node) or (tid and dotted(node) in tid.names):
                continue
            value = function.scope.value(dotted(node)) if dotted(node) not in function.locals else None
            value = value.args[0] if isinstance(value, ast.Call) and dotted(value.func) == "wp.constant" else value
            texts = [ast.unparse(value) if value else _constant(function, type_)]
            is_index = type_ == INT and isinstance(code.parents[node], ast.Subscript | ast.Tuple | ast.Assign)
            if is_index and not value and tid and tid.names[0] in bound_before(function, statement):
                texts.insert(0, tid.names[0])
            for text in filter(None, texts):
                key = f"{flat(code, node)} to {text} in {code.lines[statement.lineno - 1].strip()}"
                yield patching(program, owner, key, substitution(code, node, text))


def foldings(program: Program) -> Iterator[Step]:
    """Replace each use of a variable with its value."""
    for owner, function in functions(program):
        code = function.code
        for statement in code.find(ast.Assign, function.node):
            name, value = dotted(statement.targets[0]), statement.value
            uses = [each for each in code.find(ast.Name, function.node) if each.id == name][1:]
            others = (each for each in code.statements if each is not statement)
            is_steady = all(name not in function.effects(each).writes for each in others)
            if name in function.locals and is_steady and value in _values(function, *head(statement)):
                patches = [substitution(code, use, flat(code, value)) for use in uses]
                yield patching(program, owner, f"fold {code.of(statement)}", code.deleting(statement), *patches)


def _without_parameters(program: Program, owner: Definition, helper: Function, unused: list[str]) -> Program:
    for each in program.definitions:
        code, patches = each.code, []
        for call in code.find(ast.Call, code.node) if helper.node.name in each.uses else ():
            if dotted(call.func) == helper.node.name:
                gone = [value for name, value in bound_arguments(helper.node, call).items() if name in unused]
                kept = [flat(code, value) for value in call.args if value not in gone]
                kept += [code.of(keyword) for keyword in call.keywords if keyword.value not in gone]
                patches.append(code.replacing(call, f"{helper.node.name}({', '.join(kept)})"))
        if each == owner:
            patches.append(declaring(code, [own for own in parameters(code) if own.name not in unused]))
        program = program.with_text(each, code.patched(patches))
    return program


def declarations(program: Program) -> Iterator[Step]:
    """Remove settings, options, overloads, custom gradients, and unused parameters and fields."""
    for owner, function in functions(program):
        unused = [name for name in function.parameters if name not in function.variables_in(*function.node.body)]
        if unused and owner.kind is Kind.HELPER:
            take = partial(_without_parameters, program, owner, function, unused)
            yield Step(f"{owner.names} without {unused}", take)
        for decorator in function.node.decorator_list:
            # Keep `enable_backward`: without it, Warp would compile an adjoint that nobody needs.
            if isinstance(decorator, ast.Call) and "enable_backward" not in function.code.of(decorator):
                yield patching(program, owner, "options", function.code.replacing(decorator, dotted(decorator.func)))
    attributes = {node.attr for each in program.definitions for node in each.code.find(ast.Attribute, each.code.node)}
    for each in program.others:
        code = each.code
        is_overload = sum((each.kind, each.names) == (other.kind, other.names) for other in program.others) > 1
        if each.kind in (Kind.SETTING, Kind.DERIVATIVE) or is_overload:
            others = tuple(other for other in program.others if other != each)
            yield Step(f"without {each.text}", partial(replace, program, others=others))
        elif each.kind is Kind.CLASS:
            fields = [field for field in code.find(ast.AnnAssign, code.node) if dotted(field.target) not in attributes]
            yield patching(program, each, "fields", *map(code.deleting, fields))


# A pass offers all the steps of one kind.
Pass = Callable[[Program], Iterator[Step]]
# These passes can remove nearly everything, so their smallest result is tried first. It is also the cheapest to check.
SMALLEST_FIRST: tuple[Pass, ...] = (slices, probes, cuts)
# The coarsest passes come first.
PASSES = (*SMALLEST_FIRST, inlinings, deletions, unwrappings, operands, declarations, inputs, constants, foldings)
