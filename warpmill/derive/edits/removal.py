"""Removing statements, and clearing away what an edit has left without a use."""

import ast
import re
from collections.abc import Collection
from dataclasses import replace

from warpmill.derive.analysis.function import Function, kernel_of
from warpmill.derive.analysis.liveness import liveness, unneeded
from warpmill.derive.syntax.code import Code, Patch, blocks, code_of, dotted, is_docstring, last_line
from warpmill.derive.syntax.comments import dropping_about
from warpmill.derive.syntax.layout import indented, lifted_out, with_long_lines_broken, without_stray_blanks
from warpmill.derive.syntax.parameters import declaring, parameters
from warpmill.derive.syntax.program import Definition, Kind, Program, definition
from warpmill.derive.syntax.writing import negation, substitution


def removing(code: Code, doomed: Collection[ast.stmt]) -> str:
    """The function without these statements, and without the comments that speak of them."""
    patches, gone = dropping_about(code, doomed), set(doomed)
    for owner in (code.function, *code.statements):
        for position, block in enumerate(blocks(owner)):
            if not all(each in gone or is_docstring(each) for each in block):
                patches += [code.replacing_lines(each.lineno, last_line(each)) for each in block if each in gone]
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
    """Whether a chain without an `else` compares one subject with other constants, as a switch does."""
    cases, rest = [], list[ast.stmt]([branch])
    while rest:
        match rest:
            case [ast.If(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]), orelse=rest)]:
                cases.append((ast.dump(left), ast.dump(right)))
            case _:
                return False
    return len({left for left, _ in cases}) == 1 and len(set(cases)) == len(cases)


def _closing_an_empty_branch(code: Code) -> list[Patch]:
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
            nested = lifted_out(code, other.lineno, last_line(other)).removeprefix("el")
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
    """Of an enum, or another class of constants."""
    code, texts = holder.code, [each.text for each in program.definitions if holder.names[0] in each.uses]
    used = {member for text in texts for member in re.findall(rf"\b{holder.names[0]}\b\.?(\w*)", text)}
    used |= {name.id for name in code.find(ast.Name, code.node) if isinstance(name.ctx, ast.Load)}
    members = code.find(ast.Assign, code.node)
    unused = [each for each in members if dotted(each.targets[0]) not in used]
    if "" in used or not 0 < len(unused) < len(members):
        return holder
    return definition(code.patched(code.replacing_lines(each.lineno, last_line(each)) for each in unused))


def without_unused_definitions(program: Program) -> Program:
    settings = [each for each in program.others if each.kind is Kind.SETTING or "__future__" in each.text]
    needed = {*settings, *program.needed_for(name for each in (*settings, program.kernel) for name in each.uses)}
    program = replace(program, others=tuple(each for each in program.others if each in needed))
    trimmed = (_without_unused_members(each, program) if each.kind is Kind.CLASS else each for each in program.others)
    return replace(program, others=tuple(trimmed))


def _without_mention(code: Code, names: Collection[str]) -> str:
    return without_stray_blanks(code_of(code.patched(dropping_about(code, (), names))))


def tidied(program: Program, before: Program) -> Program:
    """After an edit of the kernel of `before`."""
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
