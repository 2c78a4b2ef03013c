"""Steps that take away statements, the branches and loops around them, and calls."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial

from warpmill.derive.analysis.function import kernel_of
from warpmill.derive.analysis.liveness import Liveness, unneeded
from warpmill.derive.analysis.types import Array, Numeric
from warpmill.derive.edits.fusion import thread_indices
from warpmill.derive.edits.inlining import inlined
from warpmill.derive.edits.naming import fresh, spelling
from warpmill.derive.edits.removal import removing
from warpmill.derive.edits.slicing import sliced_to
from warpmill.derive.reducer.step import Step, functions, patching
from warpmill.derive.syntax.code import blocks, dotted, last_line
from warpmill.derive.syntax.layout import indented, lifted_out
from warpmill.derive.syntax.parameters import Parameter, declaring, parameters
from warpmill.derive.syntax.program import Definition, Program


def _only_for(program: Program, store: ast.stmt) -> Program:
    kernel = kernel_of(program)
    return program.with_kernel(removing(kernel.code, unneeded(kernel, Liveness(kernel, lambda each: each is store))))


def slices(program: Program) -> Iterator[Step]:
    """To one output, or to one of the statements that write it."""
    kernel = kernel_of(program)
    for output in kernel.outputs:
        yield Step(f"slice {output}", partial(sliced_to, program, output))
    for statement in kernel.code.statements:
        if not kernel.effects(statement).updates.isdisjoint(kernel.outputs):
            yield Step(f"slice {kernel.code.of(statement)}", partial(_only_for, program, statement))


def _probed(program: Program, statement: ast.stmt, name: str, index: str) -> Program | None:
    kernel = kernel_of(program)
    code, array = kernel.code, fresh(f"{name}_out", kernel.code.names | program.global_names)
    annotation = spelling(kernel, Array(kernel.types.variables[name], index.count(",") + 1))
    if annotation is None:
        return None
    line = last_line(statement) + 1
    store = code.replacing_lines(line, line - 1, f"{code.indent(statement.lineno)}{array}[{index}] = {name}\n")
    declared = declaring(code, [*parameters(code), Parameter(name=array, annotation=annotation)])
    return sliced_to(program.with_kernel(code.patched([declared, store])), array)


def probes(program: Program) -> Iterator[Step]:
    """Makes a value along the way the only output. The fault may be in it already."""
    kernel = kernel_of(program)
    code, indices = kernel.code, thread_indices(kernel)
    for statement in code.statements if indices else ():
        in_loop = any(isinstance(outer, ast.For | ast.While) for outer in code.ancestors(statement))
        if indices and statement.lineno > indices[0].lineno and not (in_loop or code.is_elif(statement)):
            for name in sorted(kernel.effects_under([statement]).writes):
                if isinstance(kernel.types.variables.get(name), Numeric):
                    step = partial(_probed, program, statement, name, ", ".join(indices[1]))
                    yield Step(f"probe {name} {code.of(statement)}", step)


def _without(program: Program, owner: Definition, run: Sequence[ast.stmt]) -> Program:
    return program.with_text(owner, removing(owner.code, run))


def deletions(program: Program) -> Iterator[Step]:
    """Of halves of each block, then of quarters, down to single statements."""
    for owner, function in functions(program):
        code = function.code
        for block in (block for parent in (function.node, *code.statements) for block in blocks(parent)):
            length = len(block)
            while length:
                for run in (block[max(0, end - length) : end] for end in range(len(block), 0, -length)):
                    key = f"delete {owner.names} {[code.of(each) for each in run]}"
                    yield Step(key, partial(_without, program, owner, run))
                length = length // 2


def unwrappings(program: Program) -> Iterator[Step]:
    """Puts one arm in the place of a branch, or one iteration in the place of a loop."""
    for owner, function in functions(program):
        code = function.code
        for statement in code.statements:
            indent = code.indent(statement.lineno)
            for position, block in enumerate(blocks(statement)):
                text = lifted_out(code, block[0].lineno, last_line(block[-1]))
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
