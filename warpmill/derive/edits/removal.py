"""Remove code: the slice edit, and the clearing away of whatever an edit has left unused."""

import ast
import re
from collections.abc import Collection
from dataclasses import replace

from warpmill.derive.analysis.flow import Liveness, liveness, unneeded
from warpmill.derive.analysis.function import Function, kernel_of
from warpmill.derive.syntax.code import Code, Patch, blocks, code_of, dotted, is_docstring, last_line
from warpmill.derive.syntax.comments import declaring, dropping_about, parameters
from warpmill.derive.syntax.program import Definition, Kind, Program, definition
from warpmill.derive.syntax.writing import (
    dedented,
    indented,
    negation,
    substitution,
    with_long_lines_broken,
    without_stray_blanks,
)
from warpmill.records.rng import Rng


def removing(code: Code, doomed: Collection[ast.stmt]) -> str:
    """Return the function's text without these statements and the comments that describe them."""
    patches, gone = dropping_about(code, doomed), set(doomed)
    for owner in (code.function, *code.statements):
        for position, block in enumerate(blocks(owner)):
            if not all(each in gone or is_docstring(each) for each in block):
                patches += [code.deleting(each) for each in block if each in gone]
            elif position:
                patches.append(code.replacing_lines(last_line(blocks(owner)[0][-1]) + 1, last_line(block[-1])))
            else:
                first = next((each for each in block if each in gone), block[0]).lineno
                patches.append(code.replacing_lines(first, last_line(block[-1]), f"{code.indent(first)}pass\n"))
    code = code_of(code.patched(patches))
    while patches := _closing_an_empty_branch(code):
        code = code_of(code.patched(patches))
    return code.text


def _are_exclusive(branch: ast.If) -> bool:
    """Say whether an `if` chain has no `else` and compares one subject with distinct values, as a switch does."""
    cases, rest = [], list[ast.stmt]([branch])
    while rest:
        match rest:
            case [ast.If(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]), orelse=rest)]:
                cases.append((ast.dump(left), ast.dump(right)))
            case _:
                return False
    return len({left for left, _ in cases}) == 1 and len(set(cases)) == len(cases)


def _closing_an_empty_branch(code: Code) -> list[Patch]:
    """Rewrite the last `if a: pass` that has an `elif` or an `else`, so that the empty branch goes."""
    for branch in reversed(code.find(ast.If, code.node)):
        if not (isinstance(branch.body[0], ast.Pass) and branch.orelse):
            continue
        other, after = branch.orelse[0], last_line(branch.body[-1]) + 1
        if not code.is_elif(other):
            line = next(n for n in range(after, other.lineno) if code.lines[n - 1].lstrip().startswith("else"))
            rest = code.replacing_lines(branch.body[0].lineno, line)
        elif _are_exclusive(branch):
            return [Patch(code.start(branch), code.start(other) + (0 if code.is_elif(branch) else len("el")))]
        else:
            nested = dedented(code, other.lineno, last_line(other)).removeprefix("el")
            first = branch.body[0].lineno
            rest = code.replacing_lines(first, last_line(other), indented(nested, code.indent(first)))
        return [substitution(code, branch.test, negation(code, branch.test)), rest]
    return []


def without_dead_code(function: Function) -> str:
    dead = unneeded(function, liveness(function))
    return removing(function.code, dead) if dead else function.code.text


def without_unused_parameters(code: Code) -> str:
    used = {name.id for name in code.find(ast.Name, *code.function.body)}
    if all(arg.arg in used for arg in code.function.args.args):
        return code.text
    return code.patched([declaring(code, [each for each in parameters(code) if each.name in used])])


def _without_unused_members(holder: Definition, program: Program) -> Definition:
    """Remove the unused members of an enum, or of another class of constants."""
    code, texts = holder.code, [each.text for each in program.definitions if holder.names[0] in each.uses]
    used = {member for text in texts for member in re.findall(rf"\b{holder.names[0]}\b\.?(\w*)", text)}
    used |= {name.id for name in code.find(ast.Name, code.node) if isinstance(name.ctx, ast.Load)}
    members = code.find(ast.Assign, code.node)
    unused = [each for each in members if dotted(each.targets[0]) not in used]
    if "" in used or not 0 < len(unused) < len(members):
        return holder
    return definition(code.patched(code.deleting(each) for each in unused))


def without_unused_definitions(program: Program) -> Program:
    settings = [each for each in program.others if each.kind is Kind.SETTING or "__future__" in each.text]
    needed = {*settings, *program.needed_for(name for each in (*settings, program.kernel) for name in each.uses)}
    program = replace(program, others=tuple(each for each in program.others if each in needed))
    trimmed = (_without_unused_members(each, program) if each.kind is Kind.CLASS else each for each in program.others)
    return replace(program, others=tuple(trimmed))


def _without_mention(code: Code, names: Collection[str]) -> str:
    return without_stray_blanks(code_of(code.patched(dropping_about(code, (), names))))


def tidied(program: Program, before: Program) -> Program:
    """Clean up after an edit of `before`: remove unused code and stale comments, and break long new lines."""
    code = code_of(without_unused_parameters(code_of(without_dead_code(kernel_of(program)))))
    program = without_unused_definitions(program.with_kernel(code.text))
    removed = before.global_names - program.global_names
    vanished = (before.kernel.code.names - code.names) | removed
    code = code_of(_without_mention(code, vanished))
    program = program.with_kernel(with_long_lines_broken(code, before.kernel.code.lines))
    for each in program.others:
        if each.kind is Kind.HELPER and any(name in each.text for name in removed):
            program = program.with_text(each, _without_mention(each.code, removed - each.code.names))
    return program


def _needed_by(kernel: Function, output: str) -> Liveness:
    def is_result(statement: ast.stmt) -> bool:
        effects = kernel.effects(statement)
        return output in effects.updates or effects.opaque

    return Liveness(kernel, is_result)


def sliced_to(program: Program, output: str) -> Program:
    """Keep only the statements that one output needs."""
    kernel = kernel_of(program)
    doomed = unneeded(kernel, _needed_by(kernel, output))
    if not doomed:
        return program
    program = program.with_kernel(removing(kernel.code, doomed))
    code, only_read = program.kernel.code, set(kernel.outputs) - set(kernel_of(program).outputs)
    own = parameters(code)
    if any(each.name in only_read and (each.heading or each.beside or each.above) for each in own):
        used = {name.id for name in code.find(ast.Name, *code.function.body)}
        # An output that is now only read moves to the front, and loses the comments that called it an output.
        kept = [each for each in own if each.name not in only_read]
        moved = [replace(each, heading="", above=(), beside="") for each in own if each.name in only_read & used]
        program = program.with_kernel(code.patched([declaring(code, [*moved, *kept])]))
    return program


def slice_to_one_output(program: Program, rng: Rng) -> Program | None:
    """Slice to a random output. One that takes some work is likelier than one that is only copied or cleared."""
    kernel = kernel_of(program)
    if len(kernel.outputs) < 2:
        return None
    sizes = {output: len(_needed_by(kernel, output).needed) for output in rng.shuffled(kernel.outputs)[:3]}
    sliced = sliced_to(program, rng.weighted(sizes))
    return sliced if len(kernel_of(sliced).outputs) < len(kernel.outputs) else None
