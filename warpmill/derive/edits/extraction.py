"""The extract edit: move a run of statements, or one expression, into a new helper."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace

from warpmill.derive.analysis.flow import liveness
from warpmill.derive.analysis.function import Function, kernel_of
from warpmill.derive.analysis.regions import (
    Region,
    bound_before,
    destination,
    is_movable,
    loads,
    operations,
    region,
    runs,
    stored_value,
)
from warpmill.derive.analysis.types import BOOL, INT, Array, Numeric, Type
from warpmill.derive.edits.naming import cell_name, fresh, helper_name, phrase, spelling
from warpmill.derive.syntax.code import Code, Patch, code_of, dotted, last_line, root_name
from warpmill.derive.syntax.program import Kind, Program, definition
from warpmill.derive.syntax.writing import bracketed, dedented, flat, indented, substitution, with_long_lines_broken
from warpmill.records.rng import Rng

_LONGEST_RUN = 8
_MOST_INPUTS, _MOST_OUTPUTS = 7, 3
# How many runs of statements are considered. The more cohesive a run is, the likelier it is chosen.
_RUNS_TRIED = 24


def _with_helper(
    program: Program, name: str, inputs: Mapping[str, Type | None], result: Type | None, body: str, call: Patch
) -> Program | None:
    """Add the helper and its call. Return None if there are too many inputs, or one's type cannot be written."""
    kernel = kernel_of(program)
    unit, spelled = kernel.code.indent_unit, {key: spelling(kernel, type_) for key, type_ in inputs.items()}
    if None in spelled.values() or len(inputs) > _MOST_INPUTS:
        return None
    helpers = [each.text for each in program.others if each.kind is Kind.HELPER]
    returns = spelling(kernel, result) if not helpers or any(") -> " in text for text in helpers) else None
    declared = [f"{key}: {annotation}" for key, annotation in spelled.items()]
    signature = bracketed(f"def {name}(", declared, f") -> {returns}:" if returns else "):", "", unit)
    helper = definition(with_long_lines_broken(code_of(f"@wp.func\n{signature}\n{indented(body, unit)}")))
    return replace(program, others=(*program.others, helper)).with_kernel(kernel.code.patched([call]))


def _is_paragraph(code: Code, run: Sequence[ast.stmt]) -> bool:
    """Say whether blank lines, comments or the ends of its block set the run apart."""
    block = code.block_of(run[0])
    around = (code.lines[run[0].lineno - 2].strip(), code.lines[last_line(run[-1])].strip())
    begins, ends = (not line or line.startswith("#") for line in around)
    return (begins or run[0] is block[0]) and (ends or run[-1] is block[-1])


def _can_extract(kernel: Function, found: Region) -> bool:
    code, types, stores = kernel.code, kernel.types.variables, found.effects.updates.intersection(kernel.outputs)
    if found.effects.opaque or len(found.outputs) > _MOST_OUTPUTS or bool(stores) == bool(found.outputs):
        return False
    if not all(isinstance(types.get(name), Numeric) for name in found.outputs):
        return False
    # A struct is passed by value, so a change to one of its own fields would be lost.
    changed = found.effects.updates - stores
    if any(kernel.holds_memory(name) and not isinstance(types.get(name), Array) for name in changed):
        return False
    # An integer that crosses a call is no longer a constant, and a loop up to it is no longer unrolled.
    constants = {root_name(loop.target) for loop in code.find(ast.For, kernel.node)}
    for each in code.find(ast.Assign, kernel.node):
        if isinstance(each.value, ast.Constant | ast.Name | ast.Attribute) and not kernel.variables_in(each.value):
            constants.add(root_name(each.targets[0]))
    inside = kernel.variables_in(*(loop.iter for loop in code.find(ast.For, *found.statements)))
    crossing = [*(name for name in inside if name in found.inputs), *(n for n in found.outputs if types[n] == INT)]
    return constants.isdisjoint(crossing) and bool(found.inputs)


def _cohesion(kernel: Function, found: Region) -> float:
    """Rate a run as a helper. Much work, few outputs and being a paragraph of its own all raise the rating."""
    size = len(kernel.code.find(ast.stmt, *found.statements))
    # Nobody writes a helper for one assignment, or for a store of what is already there.
    if size == 1 and (found.outputs or operations(kernel, *found.statements) < 2):
        return 0.0
    outputs = max(1, len(found.outputs) or len(found.effects.updates.intersection(kernel.outputs)))
    work = min(size, _LONGEST_RUN) + min(operations(kernel, *found.statements), _LONGEST_RUN)
    return (4 if _is_paragraph(kernel.code, found.statements) else 1) * work * work / (outputs * outputs * outputs)


def _common_words(names: Sequence[str]) -> str:
    """Make one noun for several names: the words that they share, or else `a_and_b`, or else nothing."""
    shared = [word for word in names[0].split("_") if all(word in name.split("_") for name in names)]
    if shared and shared not in (["out"], ["in"]):
        return "_".join(shared)
    return "_and_".join(names) if len(names) == 2 and 8 < len("".join(names)) < 22 else ""


def _verbs_for_value(kernel: Function, type_: Type | None, *roots: ast.AST) -> Sequence[str]:
    if type_ == BOOL:
        return ("check", "test")
    if not operations(kernel, *roots):
        return ("get", "load", "read")
    return ("get", "find") if type_ == INT else ("compute", "eval", "calc")


def _name_for_run(program: Program, found: Region, rng: Rng) -> str:
    kernel, run = kernel_of(program), found.statements
    code = kernel.code
    if found.outputs:
        verbs = _verbs_for_value(kernel, kernel.types.variables[found.outputs[-1]], *run)
        noun = _common_words(found.outputs)
    else:
        inner = [each for each in code.find(ast.stmt, *run) if kernel.writes_output(each)]
        values = [stored_value(each) for each in inner]
        if not any(isinstance(each, ast.Assign) for each in inner):
            verbs = ("accumulate", "update") if all(values) else ("update", "apply")
        elif all(value and not kernel.variables_in(value) for value in values):
            verbs = ("reset", "set")
        else:
            verbs = ("store", "write", "update", "set")
        arrays = dict.fromkeys(destination(each) if value else "" for each, value in zip(inner, values, strict=True))
        noun = _common_words([cell_name(array) for array in arrays])
    above = [each for each in code.comments if each.alone and run[0].lineno - 2 <= each.line < run[0].lineno]
    said = phrase(above[0].text) if len(above) == 1 and _is_paragraph(code, run) else ""
    return helper_name(program, verbs, said or noun, rng)


def _extract_run(program: Program, rng: Rng) -> Program | None:
    kernel = kernel_of(program)
    code, live, types = kernel.code, liveness(kernel), kernel.types.variables
    regions = (region(kernel, run, live) for run in rng.shuffled(list(runs(kernel, _LONGEST_RUN)))[:_RUNS_TRIED])
    options = [found for found in regions if found and _can_extract(kernel, found) and _cohesion(kernel, found)]
    if not options:
        return None
    found = options[rng.weighted({n: _cohesion(kernel, each) for n, each in enumerate(options)})]
    name, outputs = _name_for_run(program, found, rng), ", ".join(found.outputs)
    first, final, last = found.statements[0].lineno, found.statements[-1], last_line(found.statements[-1])
    # Arrays come first, and otherwise the kernel's order is kept.
    inputs = sorted(found.inputs, key=lambda name: (not kernel.holds_memory(name), kernel.locals.index(name)))
    if isinstance(final, ast.Assign) and [dotted(final.targets[0])] == found.outputs:
        assigning = Patch(code.start(final), code.text.index("=", code.start(final)) + 1, "return")
        body = dedented(code, first, last, [assigning])
    else:
        body = dedented(code, first, last) + (outputs and f"return {outputs}\n")
    call = f"{code.indent(first)}{outputs and outputs + ' = '}{name}({', '.join(inputs)})\n"
    result = types[found.outputs[0]] if len(found.outputs) == 1 else None
    typed = {each: types.get(each) for each in inputs}
    return _with_helper(program, name, typed, result, body, code.replacing_lines(first, last, call))


def _formulas(kernel: Function) -> list[ast.expr]:
    """List the expressions that are worth a helper of their own."""
    found = []
    for statement in kernel.code.statements:
        value = statement.test if isinstance(statement, ast.If) else stored_value(statement)
        if value and isinstance(kernel.types.of(value), Numeric) and is_movable(kernel, value):
            is_trivial = isinstance(value, ast.Call | ast.Compare) and operations(kernel, value) < 2
            is_worth_it = operations(kernel, value) and not is_trivial and kernel.variables_in(value)
            found += [value] if is_worth_it and kernel.effects(value).is_pure else []
    return found


def _name_for_formula(program: Program, value: ast.expr, rng: Rng) -> str:
    kernel = kernel_of(program)
    statement = kernel.code.statement_of(value)
    if not isinstance(statement, ast.If):
        verbs = _verbs_for_value(kernel, kernel.types.of(value), value)
        return helper_name(program, verbs, cell_name(destination(statement)), rng)
    arrays = [dotted(load.value) for load in loads(kernel, value)]
    if [type(each) for each in statement.body] in ([ast.Return], [ast.Continue]):
        return helper_name(program, ("should_skip", "skip"), "", rng)
    return helper_name(program, ("check", "test"), cell_name((arrays or kernel.variables_in(value))[0]), rng)


def _extract_formula(program: Program, rng: Rng) -> Program | None:
    kernel = kernel_of(program)
    code, formulas = kernel.code, _formulas(kernel)
    if not formulas:
        return None
    value = rng.weighted({each: min(operations(kernel, each), 5) ** 3 for each in formulas})
    if not set(kernel.variables_in(value)) <= set(bound_before(kernel, code.statement_of(value))):
        return None
    # The helper can take elements instead of whole arrays, unless a test in the expression guards their reading.
    is_guarded = any(isinstance(node, ast.BoolOp | ast.IfExp) for node in code.find(ast.expr, value))
    cells = loads(kernel, value) if not is_guarded and rng.chance(0.7) else []
    in_cells = set(code.find(ast.Name, *cells))
    plain = [name.id for name in code.find(ast.Name, value) if name not in in_cells and name.id in kernel.locals]
    names, inputs, patches = dict[str, str](), dict[str, Type | None](), []
    for node in code.find(ast.expr, value):
        if isinstance(node, ast.Subscript) and node in cells:
            if (text := flat(code, node)) not in names:
                wanted, index = cell_name(dotted(node.value) or root_name(node)), dotted(node.slice)
                taken = {*plain, *inputs, *program.global_names}
                names[text] = fresh(f"{wanted}_{index}" if wanted in taken and index else wanted, taken)
            patches.append(code.replacing(node, names[text]))
            inputs[names[text]] = kernel.types.of(node)
        elif isinstance(node, ast.Name) and node.id in plain and node not in in_cells:
            names[node.id], inputs[node.id] = node.id, kernel.types.of(node)
    name = _name_for_formula(program, value, rng)
    call = substitution(code, value, f"{name}({', '.join(names)})")
    return _with_helper(program, name, inputs, kernel.types.of(value), f"return {flat(code, value, patches)}\n", call)


def extract_helper(program: Program, rng: Rng) -> Program | None:
    first, second = (_extract_run, _extract_formula) if rng.chance(0.65) else (_extract_formula, _extract_run)
    return first(program, rng) or second(program, rng)
