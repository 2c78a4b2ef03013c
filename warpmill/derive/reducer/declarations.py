"""Steps that take away settings, options, custom gradients, and the parameters and fields that nothing uses."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from warpmill.derive.analysis.function import Function, bound_arguments
from warpmill.derive.reducer.step import Step, functions, patching
from warpmill.derive.syntax.code import dotted, last_line
from warpmill.derive.syntax.parameters import declaring, parameters
from warpmill.derive.syntax.program import Definition, Kind, Program
from warpmill.derive.syntax.writing import flat


def _without_definition(program: Program, gone: Definition) -> Program:
    return replace(program, others=tuple(each for each in program.others if each != gone))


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
    for owner, function in functions(program):
        unused = [name for name in function.parameters if name not in function.variables_in(*function.node.body)]
        if unused and owner.kind is Kind.HELPER:
            yield Step(
                f"{owner.names} without {unused}", partial(_without_parameters, program, owner, function, unused)
            )
        for decorator in function.node.decorator_list:
            # Without that option there would be an adjoint to compile, for nothing.
            if isinstance(decorator, ast.Call) and "enable_backward" not in function.code.of(decorator):
                yield patching(program, owner, "options", function.code.replacing(decorator, dotted(decorator.func)))
    attributes = {node.attr for each in program.definitions for node in each.code.find(ast.Attribute, each.code.node)}
    for each in program.others:
        code = each.code
        is_overload = sum((each.kind, each.names) == (other.kind, other.names) for other in program.others) > 1
        if each.kind in (Kind.SETTING, Kind.DERIVATIVE) or is_overload:
            yield Step(f"without {each.text}", partial(_without_definition, program, each))
        elif each.kind is Kind.CLASS:
            fields = [field for field in code.find(ast.AnnAssign, code.node) if dotted(field.target) not in attributes]
            yield patching(program, each, "fields", *(code.replacing_lines(f.lineno, last_line(f)) for f in fields))
