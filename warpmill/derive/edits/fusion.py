"""One kind of splice: append to a kernel (the host) the block that computes an output of a relative (the donor)."""

import ast
from collections.abc import Collection
from dataclasses import replace

from warpmill.derive.analysis.function import Function, kernel_of
from warpmill.derive.analysis.regions import thread_index
from warpmill.derive.edits.naming import name_the_rest
from warpmill.derive.edits.removal import sliced_to, tidied
from warpmill.derive.syntax.code import Patch, code_of, dotted, is_docstring, last_line
from warpmill.derive.syntax.comments import declaring, dropping, first_line, mentions, parameters, remarks, with_added
from warpmill.derive.syntax.program import Definition, Kind, Program, definition
from warpmill.derive.syntax.writing import dedented, indented, reindented, substitutions
from warpmill.records.operators import OPERATOR_NAMES
from warpmill.records.rng import Rng

_MOST_STATEMENTS = 14
# Slicing a longer kernel takes time, and seldom leaves so short a block.
_LONGEST_DONOR = 80


def _united(own: Definition, other: Definition) -> Definition | None:
    """Merge two copies of an enum, if they agree. Ingesting leaves each kernel only the members that it uses."""
    if own.kind is not Kind.CLASS or own.code.lines[0] != other.code.lines[0]:
        return None
    members: dict[str, str] = {}
    for code in (own.code, other.code):
        for member in getattr(code.node, "body", ()):
            if not isinstance(member, ast.Assign):
                return None
            if members.setdefault(dotted(member.targets[0]), code.of(member)) != code.of(member):
                return None
    indent = own.code.indent(2)
    return definition(own.code.lines[0] + "".join(f"\n{indent}{line}" for line in members.values()) + "\n")


def _place(others: list[Definition], new: Definition) -> int:
    """Choose the position of a new definition: after all that it needs, and among its own kind."""
    if new.kind is Kind.IMPORT:
        return 0
    needs = [n + 1 for n, each in enumerate(others) if not new.uses.isdisjoint(each.names)]
    helpers = [n for n, each in enumerate(others) if each.kind is Kind.HELPER]
    is_function = new.kind in (Kind.HELPER, Kind.DERIVATIVE)
    return len(others) if is_function or not helpers else max([helpers[0], *needs])


def with_borrowed(host: Program, donor: Program, names: Collection[str]) -> Program | None:
    """Copy the donor's definitions of these names, and all that they need. Return None if one clashes in the host."""
    if any(each.kind is Kind.SETTING and each not in host.others for each in donor.others):
        return None
    if not OPERATOR_NAMES.isdisjoint(host.global_names | donor.global_names):
        return None
    needed, others = donor.needed_for(names), list(host.others)
    if not {*names, *(name for each in needed for name in each.names)}.isdisjoint(
        (*kernel_of(host).locals, *host.kernel.names)
    ):
        return None
    units = donor.kernel.code.indent_unit, host.kernel.code.indent_unit
    for each in needed:
        rivals = [own for own in host.others if not set(own.names).isdisjoint(each.names)]
        if not rivals:
            is_reindented = each.kind is Kind.HELPER and units[0] != units[1]
            others.insert(_place(others, each), definition(reindented(each.text, *units)) if is_reindented else each)
        elif each not in rivals:
            united = _united(rivals[0], each)
            if united is None:
                return None
            others[others.index(rivals[0])] = united
    return replace(host, others=tuple(others))


def _shared_parameters(host: Function, donor: Function) -> dict[str, str] | None:
    """Find the parameters that both only read. Return None if one writes an array of the other's: a race."""
    common = [name for name in donor.parameters if name in host.parameters]
    if not set(common).isdisjoint((*host.outputs, *donor.outputs)):
        return None
    steady, types = host.set_once & donor.set_once, host.types.variables
    return {name: name for name in common if name in steady and types[name] == donor.types.variables[name]}


def _already_done(host: Function, donor: Function, names: dict[str, str]) -> list[ast.stmt]:
    """List the donor's statements that the host has too, and add their variables to `names`."""
    own, steady, found = {host.code.of(each) for each in host.node.body}, host.set_once & donor.set_once, []
    for statement in donor.node.body:
        effects = donor.effects_under([statement])
        means_the_same = effects.is_pure and effects.binds <= steady and effects.reads <= set(names)
        if means_the_same and donor.code.of(statement, substitutions(donor.code, names, statement)) in own:
            names |= {name: name for name in sorted(effects.binds)}
            found.append(statement)
    return found


def _fused(program: Program, donor: Program) -> Program | None:
    """Append the donor's whole body to the host's, or return None if the two do not go together."""
    host, guest = kernel_of(program), kernel_of(donor)
    own, other, names = thread_index(host), thread_index(guest), _shared_parameters(host, guest)
    if not (own and other) or names is None or len(own.names) != len(other.names) or "_" in own.names:
        return None
    shared = set(names)
    names |= dict(zip(other.names, own.names, strict=True))
    skipped = [other.statement, *_already_done(host, guest, names), *filter(is_docstring, guest.node.body)]
    taken = {*host.code.names, *program.global_names, *donor.global_names}
    name_the_rest(guest, names, taken, guest.outputs[0])
    code, renamed = guest.code, {name for name, new in names.items() if new != name}
    patches = [*substitutions(code, names, *guest.node.body), *dropping(code, lambda text: mentions(text, renamed))]
    patches += [code.replacing_lines(first_line(code, each), last_line(each)) for each in skipped]
    first = next(each for each in guest.node.body if each not in skipped)
    block = dedented(code, first_line(code, first), last_line(guest.node), patches)
    block = indented(reindented(block, code.indent_unit, host.code.indent_unit), host.code.indent_unit)
    new = [replace(each, name=names[each.name]) for each in parameters(code) if each.name not in shared]
    wanted = with_added(parameters(host.code), new, [*host.outputs, *(names[name] for name in guest.outputs)])
    # The docstring, and any other comment on the whole kernel, does not cover the new block.
    whole = [each.removal for each in remarks(host.code) if each.subject[0] == host.node.lineno]
    end = Patch(len(host.code.text), len(host.code.text), f"\n{block}")
    text = code_of(host.code.patched([*whole, declaring(host.code, wanted), end])).text
    borrowed = with_borrowed(program, donor, donor.kernel.uses)
    return borrowed and borrowed.with_kernel(text)


def fuse(program: Program, donor: Program, rng: Rng) -> Program | None:
    """Append the code of one of the donor's outputs, if that is short. Return None if it cannot be done."""
    host, guest = kernel_of(program), kernel_of(donor)
    own, other = thread_index(host), thread_index(guest)
    if not (own and other and len(own.names) == len(other.names)) or len(guest.code.statements) > _LONGEST_DONOR:
        return None
    if host.summary.opaque or guest.summary.opaque or isinstance(host.node.body[-1], ast.Return):
        return None
    for output in rng.shuffled([name for name in guest.outputs if name not in host.locals])[:2]:
        part = tidied(sliced_to(donor, output), donor)
        helpers = [each.code for each in part.others if isinstance(each.code.node, ast.FunctionDef)]
        if sum(len(code.statements) for code in (part.kernel.code, *helpers)) <= _MOST_STATEMENTS:
            return _fused(program, part)
    return None
