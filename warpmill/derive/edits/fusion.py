"""Splicing in, at a kernel's end, the block with which a relative makes one of its outputs."""

import ast
from collections import Counter
from dataclasses import replace

from warpmill.derive.analysis.function import Function, kernel_of
from warpmill.derive.edits.borrowing import with_borrowed
from warpmill.derive.edits.naming import fresh
from warpmill.derive.edits.removal import tidied
from warpmill.derive.edits.slicing import sliced_to
from warpmill.derive.syntax.code import Patch, code_of, dotted, is_docstring, last_line
from warpmill.derive.syntax.comments import dropping, first_line, mentions, remarks
from warpmill.derive.syntax.layout import in_unit, indented, lifted_out
from warpmill.derive.syntax.parameters import declaring, joined, parameters
from warpmill.derive.syntax.program import Program
from warpmill.derive.syntax.writing import substitutions
from warpmill.records.rng import Rng

_MOST_STATEMENTS = 14
# Slicing a longer kernel takes time, and seldom leaves so short a block.
_LONGEST_DONOR = 80


def thread_indices(kernel: Function) -> tuple[ast.stmt, list[str]] | None:
    """The one statement that takes the thread's index, and the names that it gives it. None if blocks matter too."""
    calls = [(dotted(call.func), call) for call in kernel.code.find(ast.Call, kernel.node)]
    takes = [kernel.code.parents[call] for name, call in calls if name == "wp.tid"]
    if len(takes) != 1 or any(name.startswith(("wp.tile", "wp.block_dim")) for name, _ in calls):
        return None
    if not isinstance(takes[0], ast.Assign) or takes[0] not in kernel.node.body:
        return None
    names = [name.id for name in kernel.code.find(ast.Name, takes[0].targets[0])]
    return (takes[0], names) if set(names) <= _set_once(kernel) else None


def _set_once(function: Function) -> set[str]:
    writes = Counter(name for each in function.code.statements for name in function.effects(each).writes)
    return {name for name in function.locals if writes[name] == (name not in function.parameters)}


def _shared_parameters(host: Function, donor: Function) -> dict[str, str] | None:
    """Those that both only read. None if one writes an array that the other has, since threads would race."""
    common = [name for name in donor.parameters if name in host.parameters]
    if not set(common).isdisjoint((*host.outputs, *donor.outputs)):
        return None
    steady, types = _set_once(host) & _set_once(donor), host.types.variables
    return {name: name for name in common if name in steady and types[name] == donor.types.variables[name]}


def _already_done(host: Function, donor: Function, names: dict[str, str]) -> list[ast.stmt]:
    """The donor's statements that the host has too. Relatives often begin alike. Adds their variables to `names`."""
    own, steady, found = {host.code.of(each) for each in host.node.body}, _set_once(host) & _set_once(donor), []
    for statement in donor.node.body:
        effects = donor.effects_under([statement])
        means_the_same = effects.is_pure and effects.binds <= steady and effects.reads <= set(names)
        if means_the_same and donor.code.of(statement, substitutions(donor.code, names, statement)) in own:
            names |= {name: name for name in sorted(effects.binds)}
            found.append(statement)
    return found


def _fused(program: Program, donor: Program) -> Program | None:
    host, guest = kernel_of(program), kernel_of(donor)
    own, other, names = thread_indices(host), thread_indices(guest), _shared_parameters(host, guest)
    if not (own and other) or names is None or len(own[1]) != len(other[1]) or "_" in own[1]:
        return None
    shared = set(names)
    names |= dict(zip(other[1], own[1], strict=True))
    skipped = [other[0], *_already_done(host, guest, names), *filter(is_docstring, guest.node.body)]
    taken = {*host.code.names, *program.global_names, *donor.global_names}
    for name in guest.locals:
        if name not in names:
            names[name] = fresh(name, taken | set(guest.locals) - {name}, guest.outputs[0])
            taken.add(names[name])
    code, renamed = guest.code, {name for name, new in names.items() if new != name}
    patches = [*substitutions(code, names, *guest.node.body), *dropping(code, lambda text: mentions(text, renamed))]
    patches += [code.replacing_lines(first_line(code, each), last_line(each)) for each in skipped]
    first = next(each for each in guest.node.body if each not in skipped)
    block = lifted_out(code, first_line(code, first), last_line(guest.node), patches)
    block = indented(in_unit(block, code.indent_unit, host.code.indent_unit), host.code.indent_unit)
    new = [replace(each, name=names[each.name]) for each in parameters(code) if each.name not in shared]
    wanted = joined(parameters(host.code), new, [*host.outputs, *(names[name] for name in guest.outputs)])
    # What was said of the whole kernel no longer covers it.
    whole = [each.removal for each in remarks(host.code) if each.subject[0] == host.node.lineno]
    end = Patch(len(host.code.text), len(host.code.text), f"\n{block}")
    text = code_of(host.code.patched([*whole, declaring(host.code, wanted), end])).text
    borrowed = with_borrowed(program, donor, donor.kernel.uses)
    return borrowed and borrowed.with_kernel(text)


def fuse(program: Program, donor: Program, rng: Rng) -> Program | None:
    host, guest = kernel_of(program), kernel_of(donor)
    own, other = thread_indices(host), thread_indices(guest)
    if not (own and other and len(own[1]) == len(other[1])) or len(guest.code.statements) > _LONGEST_DONOR:
        return None
    if host.summary.opaque or guest.summary.opaque or isinstance(host.node.body[-1], ast.Return):
        return None
    for output in rng.shuffled([name for name in guest.outputs if name not in host.locals])[:2]:
        part = tidied(sliced_to(donor, output), donor)
        helpers = [each.code for each in part.others if isinstance(each.code.node, ast.FunctionDef)]
        if sum(len(code.statements) for code in (part.kernel.code, *helpers)) <= _MOST_STATEMENTS:
            return _fused(program, part)
    return None
