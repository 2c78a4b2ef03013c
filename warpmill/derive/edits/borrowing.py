"""Bringing along the helpers, structs and constants that code from another module needs."""

import ast
from collections.abc import Collection
from dataclasses import replace

from warpmill.derive.analysis.function import kernel_of
from warpmill.derive.syntax.code import dotted
from warpmill.derive.syntax.layout import in_unit
from warpmill.derive.syntax.program import Definition, Kind, Program, definition
from warpmill.records.operators import OPERATOR_NAMES


def _united(own: Definition, other: Definition) -> Definition | None:
    """Lifting leaves each kernel only the members of an enum that it uses."""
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
    """After all that it needs, and among its own kind."""
    if new.kind is Kind.IMPORT:
        return 0
    needs = [n + 1 for n, each in enumerate(others) if not new.uses.isdisjoint(each.names)]
    helpers = [n for n, each in enumerate(others) if each.kind is Kind.HELPER]
    is_function = new.kind in (Kind.HELPER, Kind.DERIVATIVE)
    return len(others) if is_function or not helpers else max([helpers[0], *needs])


def with_borrowed(host: Program, donor: Program, names: Collection[str]) -> Program | None:
    """None if one of these names, or of those that they need, means something else in the host."""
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
            others.insert(_place(others, each), definition(in_unit(each.text, *units)) if is_reindented else each)
        elif each not in rivals:
            united = _united(rivals[0], each)
            if united is None:
                return None
            others[others.index(rivals[0])] = united
    return replace(host, others=tuple(others))
