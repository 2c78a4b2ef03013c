"""Indentation, blank lines and the breaking of long lines."""

import ast
from collections.abc import Collection, Iterable, Sequence

from warpmill.derive.syntax.code import Code, Patch, arguments, last_line
from warpmill.derive.syntax.writing import precedence

WIDTH = 120


def lifted_out(code: Code, first: int, last: int, patches: Iterable[Patch] = ()) -> str:
    """Some lines of a block, patched, with the first statement's indentation taken off."""
    text = code.patched(patches, code.line_start(first), code.line_start(last + 1))
    return "".join(line.removeprefix(code.indent(first)) for line in text.splitlines(keepends=True))


def indented(text: str, indent: str) -> str:
    return "".join(f"{indent}{line}\n" if line.strip() else "\n" for line in text.splitlines())


def in_unit(text: str, old: str, new: str) -> str:
    """With another unit of indentation."""
    lines = []
    for line in text.splitlines(keepends=True):
        depth = (len(line) - len(line.lstrip(old))) // len(old)
        lines.append(new * depth + line[depth * len(old) :])
    return "".join(lines)


def bracketed(opening: str, items: Sequence[str], closing: str, indent: str, unit: str) -> str:
    """On one line if they fit, else on one line between the brackets, else one a line."""
    joined = ", ".join(items)
    if len(indent + opening + joined + closing) <= WIDTH:
        return opening + joined + closing
    lines = [joined] if len(indent + unit + joined) <= WIDTH else [f"{item}," for item in items]
    return "".join([opening, *(f"\n{indent}{unit}{line}" for line in lines), f"\n{indent}{closing}"])


def without_stray_blanks(code: Code) -> str:
    """Removes the blank lines that follow another, open a block or end a function."""
    quoted = {line for node in code.find(ast.Constant, code.node) for line in range(node.lineno, last_line(node) + 1)}
    kept: list[str] = []
    for number, line in enumerate(code.lines[:-1], 1):
        opens = kept and kept[-1].endswith(":") and "#" not in kept[-1]
        if line.strip() or number in quoted or (kept and kept[-1].strip() and not opens):
            kept.append(line)
    return "\n".join(kept).rstrip() + "\n"


def _terms(code: Code, node: ast.expr) -> list[str]:
    """An expression cut before each of its loosest operators."""
    operands: list[ast.expr] = list(node.values[:-1]) if isinstance(node, ast.BoolOp) else []
    chain = node
    while isinstance(chain, ast.BinOp) and precedence(chain) == precedence(node):
        chain = chain.left
        operands.insert(0, chain)
    cuts = [code.start(node)]
    for operand in operands:
        rest = code.text[code.end(operand) :]
        cuts.append(len(code.text) - len(rest.lstrip(") ")))
    return [code.text[start:end].strip() for start, end in zip(cuts, [*cuts[1:], code.end(node)], strict=True)]


def _broken(code: Code, statement: ast.stmt) -> Patch | None:
    value = getattr(statement, "value", None) or getattr(statement, "test", None)
    if value is None or value.lineno != statement.lineno or last_line(value) != value.lineno:
        return None
    indent, unit = code.indent(value.lineno), code.indent_unit
    if isinstance(value, ast.Call) and arguments(value):
        start = code.line_start(value.lineno) + len(indent)
        opening = code.text[start : code.end(value.func)] + "("
        items = [*map(code.of, value.args), *map(code.of, value.keywords)]
        return Patch(start, code.end(value), bracketed(opening, items, ")", indent, unit))
    lines = [code.of(value)] if len(indent + unit + code.of(value)) <= WIDTH else _terms(code, value)
    text = "".join([*(f"\n{indent}{unit}{line}" for line in lines), f"\n{indent}"])
    return code.replacing(value, text if code.text[code.start(value) - 1] == "(" else f"({text})")


def with_long_lines_broken(code: Code, authors_lines: Collection[str] = ()) -> str:
    """The author's own lines stay as long as they are."""
    long = (each for each in code.statements if len(code.lines[each.lineno - 1].partition("  #")[0]) > WIDTH)
    patches = (_broken(code, each) for each in long if code.lines[each.lineno - 1] not in authors_lines)
    return code.patched(filter(None, patches))
