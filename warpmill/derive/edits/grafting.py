"""One kind of splice: pass a value of a kernel (the host) through a formula of a relative (the donor)."""

import ast
from dataclasses import dataclass

from warpmill.derive.analysis.flow import fragility
from warpmill.derive.analysis.function import Function, analysed, kernel_of
from warpmill.derive.analysis.regions import (
    bound_before,
    destination,
    is_movable,
    loads,
    operations,
    stored_value,
    thread_index,
)
from warpmill.derive.analysis.types import Array, Type, is_float
from warpmill.derive.edits.fusion import with_borrowed
from warpmill.derive.edits.naming import cell_name, fresh, spelling
from warpmill.derive.edits.swapping import with_new_meaning
from warpmill.derive.syntax.code import Patch, code_of, dotted, last_line, without_comments
from warpmill.derive.syntax.comments import Parameter, declaring, parameters, with_added
from warpmill.derive.syntax.program import Kind, Program
from warpmill.derive.syntax.writing import dedented, flat, indented, reindented, substitution, substitutions
from warpmill.records.rng import Rng

_MOST_STEPS, _MOST_INPUTS, _LEAST_OPERATIONS = 4, 4, 2
_MOST_HELPERS = 3


@dataclass(frozen=True, kw_only=True)
class _Formula:
    """Some statements that compute only with floats, and the expression that they lead up to."""

    function: Function
    steps: list[ast.stmt]
    result: ast.expr
    # The outside variables and array elements that the formula reads, keyed by their text.
    inputs: dict[str, list[ast.expr]]


def _leaves(function: Function, root: ast.stmt | ast.expr) -> list[ast.expr] | None:
    """List the variables and array elements in some code. Return None unless it is pure and they are all floats."""
    code, cells = function.code, loads(function, root)
    inside = set(code.find(ast.Name, *cells))
    names = [name for name in code.find(ast.Name, root) if name.id in function.locals and name not in inside]
    leaves: set[ast.expr] = {*names, *cells}
    found = [node for node in code.find(ast.expr, root) if node in leaves]
    is_pure = all(function.effects(call).is_pure for call in code.find(ast.Call, root))
    are_floats = all(is_float(function.types.of(node)) for node in found)
    return found if is_pure and is_movable(function, root) and are_floats else None


def _formula(function: Function, statement: ast.stmt, result: ast.expr, length: int) -> _Formula | None:
    """Collect up to `length` earlier statements that `result` depends on. Return None if they are unfit to graft."""
    code, leaves, steps = function.code, _leaves(function, result), list[ast.stmt]()
    if leaves is None:
        return None
    block, inputs = code.block_of(statement), leaves
    for earlier in reversed(block[: block.index(statement)]):
        written = function.effects_under([earlier]).writes
        if written.isdisjoint(map(dotted, inputs)):
            continue
        more = _leaves(function, earlier) if isinstance(earlier, ast.Assign | ast.AugAssign | ast.If) else None
        if more is None or len(steps) == length:
            break
        # A variable that only holds an array's element stays an input.
        if loads(function, getattr(earlier, "value", earlier)) == [stored_value(earlier)]:
            break
        steps.insert(0, earlier)
        is_defined = isinstance(earlier, ast.Assign) and isinstance(earlier.targets[0], ast.Name)
        inputs = [*more[is_defined:], *(node for node in inputs if not (is_defined and dotted(node) in written))]
    by_text: dict[str, list[ast.expr]] = {}
    for node in inputs:
        by_text.setdefault(flat(code, node), []).append(node)
    # The code that keeps a divisor away from zero would stay behind in the donor.
    is_unguarded = any(node in fragility(function).expressions for node in inputs if _is_unlimited(function, node))
    if is_unguarded or len(by_text) > _MOST_INPUTS or operations(function, *steps, result) < _LEAST_OPERATIONS:
        return None
    return _Formula(function=function, steps=steps, result=result, inputs=by_text)


def _is_unlimited(function: Function, node: ast.expr) -> bool:
    """Say whether a value is used as it is, outside any comparison, `max` or `clamp`."""
    for outer in function.code.ancestors(node):
        is_limit = isinstance(outer, ast.Call) and dotted(outer.func).endswith(("max", "clamp"))
        if is_limit or isinstance(outer, ast.Compare):
            return False
    return True


def _sites(kernel: Function) -> list[ast.expr]:
    """List the floats that the kernel stores or computes, and that can safely change."""
    fragile, found = fragility(kernel).expressions, []
    for statement in kernel.code.statements:
        value = stored_value(statement)
        if value and is_float(kernel.types.of(value)) and value not in fragile and kernel.variables_in(value):
            is_worth_it = kernel.writes_output(statement) or operations(kernel, value)
            if is_worth_it and kernel.effects(value).is_pure:
                found.append(value)
    return found


class _Graft:
    """Chooses what stands in the host for each of a formula's inputs and variables."""

    def __init__(self, program: Program, formula: _Formula, site: ast.expr) -> None:
        self.host, self.formula, self.site = kernel_of(program), formula, site
        self.statement = self.host.code.statement_of(site)
        self.taken = {*self.host.code.names, *program.global_names}
        self.changed = formula.function.effects_under(formula.steps).writes
        self.texts: dict[str, str] = {}
        self.parameters: list[Parameter] = []
        self.prelude = ""

    def name(self, wanted: str) -> str:
        name = fresh(wanted, self.taken, self.formula.function.node.name)
        self.taken.add(name)
        return name

    def bind(self, text: str, value: str) -> None:
        """Give an input its value. An input that is used often or is changed gets a variable of its own."""
        nodes = self.formula.inputs[text]
        is_simple = value.isidentifier() or (len(nodes) == 1 and len(value) < 30)
        if is_simple and text not in self.changed:
            self.texts[text] = value
            return
        about = cell_name(destination(self.statement)) if value == flat(self.host.code, self.site) else ""
        self.texts[text] = self.name(about if about and about not in self.taken else _noun(nodes[0]))
        self.prelude += f"{self.texts[text]} = {value}\n"

    def source_for(self, node: ast.expr, type_: Type | None, rng: Rng) -> str | None:
        """Choose a value for an input: a variable of the host, or else a new parameter."""
        host, used = self.host, {*self.texts.values(), *self.host.variables_in(self.statement)}
        alike = [name for name in bound_before(host, self.statement) if host.types.variables.get(name) == type_]
        if dotted(node) in alike:
            return dotted(node)
        if (free := [name for name in alike if name not in used]) and rng.chance(0.4):
            return rng.pick(free)
        tid = thread_index(host)
        if isinstance(node, ast.Subscript) and tid and set(tid.names) <= set(bound_before(host, self.statement)):
            wanted, type_, index = dotted(node.value).rpartition(".")[2], Array(type_, len(tid.names)), tid.names
        else:
            wanted, index = _noun(node), []
        annotation = spelling(host, type_)
        if annotation is None or "_" in index:
            return None
        self.parameters.append(Parameter(name=self.name(wanted or "values"), annotation=annotation))
        return self.parameters[-1].name + (f"[{', '.join(index)}]" if index else "")

    def patches(self) -> list[Patch]:
        """Write the formula's steps above the host's statement, and its result in place of the value."""
        donor, steps, code = self.formula.function, self.formula.steps, self.host.code
        for name in donor.variables_in(*steps):
            if name in self.changed and name not in self.texts:
                self.texts[name] = self.name(name)
        cells = [node for nodes in self.formula.inputs.values() for node in nodes if isinstance(node, ast.Subscript)]
        renaming = [substitution(donor.code, cell, self.texts[flat(donor.code, cell)]) for cell in cells]
        renaming += substitutions(donor.code, self.texts, *steps, self.formula.result)
        # The donor's comments describe the donor's values, so they stay behind.
        lines = "".join(without_comments(dedented(donor.code, s.lineno, last_line(s), renaming)) for s in steps)
        lines = "".join(f"{line.rstrip()}\n" for line in lines.splitlines() if line.strip())
        block = self.prelude + reindented(lines, donor.code.indent_unit, code.indent_unit)
        line, result = self.statement.lineno, flat(donor.code, self.formula.result, renaming)
        return [code.inserting(line, indented(block, code.indent(line))), substitution(code, self.site, result)]


def _noun(node: ast.expr) -> str:
    return cell_name(dotted(node.value)) or "value" if isinstance(node, ast.Subscript) else dotted(node)


def _grafted(program: Program, donor: Program, formula: _Formula, site: ast.expr, rng: Rng) -> Program | None:
    """Pass the value at `site` through the formula, or return None if the formula's needs cannot be met."""
    function, host = formula.function, kernel_of(program)
    types = {text: function.types.of(nodes[0]) for text, nodes in formula.inputs.items()}
    carriers = [text for text, type_ in types.items() if type_ == host.types.of(site)]
    needs = {name.id for name in function.code.find(ast.Name, *formula.steps, formula.result)} - set(function.locals)
    borrowed = with_borrowed(program, donor, needs) if carriers else None
    if borrowed is None or sum(each.kind is Kind.HELPER for each in donor.needed_for(needs)) > _MOST_HELPERS:
        return None
    graft, carrier = _Graft(borrowed, formula, site), rng.pick(carriers)
    graft.bind(carrier, flat(host.code, site))
    for text, nodes in formula.inputs.items():
        if text != carrier:
            if (source := graft.source_for(nodes[0], types[text], rng)) is None:
                return None
            graft.bind(text, source)
    code = with_new_meaning(program, graft.statement, graft.patches()).kernel.code
    if graft.parameters:
        code = code_of(code.patched([declaring(code, with_added(parameters(code), graft.parameters, host.outputs))]))
    return borrowed.with_kernel(code.text)


def graft(program: Program, donor: Program, rng: Rng) -> Program | None:
    """Pass one of the host's floats through one of the donor's formulas. Return None if no pair fits."""
    host, guest = kernel_of(program), kernel_of(donor)
    sites = _sites(host)
    if not sites:
        return None
    helpers = (guest.scope.plain_helper(each.names[0]) for each in donor.others if each.kind is Kind.HELPER)
    functions = [guest, *(analysed(code, guest.scope) for code in rng.shuffled(list(filter(None, helpers)))[:2])]
    for function, statement in rng.shuffled([(each, s) for each in functions for s in each.code.statements]):
        result = stored_value(statement)
        fitting = [site for site in sites if result and host.types.of(site) == function.types.of(result)]
        formula = _formula(function, statement, result, rng.between(1, _MOST_STEPS)) if result and fitting else None
        if formula and (grafted := _grafted(program, donor, formula, rng.pick(fitting), rng)):
            return grafted
    return None
