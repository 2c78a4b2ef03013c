"""Write code as text: parentheses, indentation, blank lines and the breaking of long lines."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from warpmill.derive.syntax.code import Code, Patch, arguments, last_line, without_comments

_LEVELS: tuple[tuple[type, ...], ...] = (
    (ast.IfExp,),
    (ast.Or,),
    (ast.And,),
    (ast.Not,),
    (ast.Compare,),
    (ast.BitOr,),
    (ast.BitXor,),
    (ast.BitAnd,),
    (ast.LShift, ast.RShift),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.MatMult, ast.Div, ast.FloorDiv, ast.Mod),
    (ast.USub, ast.UAdd, ast.Invert),
    (ast.Pow,),
)
_PRECEDENCE = {kind: level for level, kinds in enumerate(_LEVELS) for kind in kinds}
_ATOM = len(_LEVELS)
SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
}
_OPPOSITES: dict[type, str] = {ast.Eq: "!=", ast.NotEq: "==", ast.Lt: ">=", ast.LtE: ">", ast.Gt: "<=", ast.GtE: "<"}
WIDTH = 120


def precedence(node: ast.AST) -> int:
    return _PRECEDENCE.get(type(getattr(node, "op", node)), _ATOM)


def flat(code: Code, node: ast.expr, patches: Iterable[Patch] = ()) -> str:
    """Return an expression's text on one line."""
    text = code.of(node, patches)
    if "\n" not in text:
        return text
    text = re.sub(r"(?<=[(\[])\s*\n\s*|,?\s*\n\s*(?=[)\]])", "", without_comments(text))
    return re.sub(r"\s*\\?\n\s*", " ", text)


def _at_least(level: int, text: str) -> str:
    """Put an expression in parentheses unless it binds at least as tightly as `level`."""
    return text if precedence(ast.parse(text, mode="eval").body) >= level else f"({text})"


def binary(left: str, operator: type, right: str) -> str:
    level = _PRECEDENCE[operator]
    return f"{_at_least(level, left)} {SYMBOLS[operator]} {_at_least(level + 1, right)}"


def negation(code: Code, test: ast.expr) -> str:
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return flat(code, operand)
        case ast.Compare(left=left, ops=[operator], comparators=[right]) if type(operator) in _OPPOSITES:
            sides = [_at_least(_PRECEDENCE[ast.Add], flat(code, side)) for side in (left, right)]
            return f" {_OPPOSITES[type(operator)]} ".join(sides)
    return f"not {_at_least(_ATOM, flat(code, test))}"


def _level_for(parent: ast.AST, node: ast.expr) -> int:
    """Return the least precedence that an expression needs to stand in this node's place without parentheses."""
    match parent:
        case ast.BinOp(op=operator, left=left):
            return precedence(parent) + (node is not left or isinstance(operator, ast.Pow))
        case ast.Compare():
            return _PRECEDENCE[ast.Add]
        case ast.BoolOp() | ast.IfExp() | ast.UnaryOp():
            return precedence(parent) + 1
        case ast.Attribute(value=owner) | ast.Subscript(value=owner) | ast.Call(func=owner) if owner is node:
            return _ATOM
    return 0


def substitution(code: Code, node: ast.expr, text: str) -> Patch:
    """Replace a node with a one-line expression, with parentheses only where they are needed."""
    start, end, parent = code.start(node), code.end(node), code.parents[node]
    before, after = code.text[:start].rstrip(), code.text[end:].lstrip()
    owns_parentheses = not (isinstance(parent, ast.Call) and arguments(parent) == [node])
    if before.endswith("(") and after.startswith(")") and owns_parentheses and before == without_comments(before):
        start, end = len(before) - 1, len(code.text) - len(after) + 1
    return Patch(start, end, _at_least(_level_for(parent, node), text))


def substitutions(code: Code, texts: Mapping[str, str], *roots: ast.AST) -> list[Patch]:
    """Replace each use of some variables with the name or expression that `texts` gives for it."""
    return [
        code.replacing(name, text) if text.isidentifier() else substitution(code, name, text)
        for name in code.find(ast.Name, *roots)
        if (text := texts.get(name.id, name.id)) != name.id
    ]


def dedented(code: Code, first: int, last: int, patches: Iterable[Patch] = ()) -> str:
    """Return some lines, patched, with the first line's indentation removed from all."""
    text = code.patched(patches, code.line_start(first), code.line_start(last + 1))
    return "".join(line.removeprefix(code.indent(first)) for line in text.splitlines(keepends=True))


def indented(text: str, indent: str) -> str:
    return "".join(f"{indent}{line}\n" if line.strip() else "\n" for line in text.splitlines())


def reindented(text: str, old: str, new: str) -> str:
    """Change the unit of indentation, for example from a tab to four spaces."""
    lines = []
    for line in text.splitlines(keepends=True):
        depth = (len(line) - len(line.lstrip(old))) // len(old)
        lines.append(new * depth + line[depth * len(old) :])
    return "".join(lines)


def bracketed(opening: str, items: Sequence[str], closing: str, indent: str, unit: str) -> str:
    """Lay out a list: on one line if it fits, else on one line between the brackets, else one item a line."""
    joined = ", ".join(items)
    if len(indent + opening + joined + closing) <= WIDTH:
        return opening + joined + closing
    lines = [joined] if len(indent + unit + joined) <= WIDTH else [f"{item}," for item in items]
    return "".join([opening, *(f"\n{indent}{unit}{line}" for line in lines), f"\n{indent}{closing}"])


def without_stray_blanks(code: Code) -> str:
    """Remove the blank lines that follow another, open a block or end a function."""
    quoted = {line for node in code.find(ast.Constant, code.node) for line in range(node.lineno, last_line(node) + 1)}
    kept: list[str] = []
    for number, line in enumerate(code.lines[:-1], 1):
        opens = kept and kept[-1].endswith(":") and "#" not in kept[-1]
        if line.strip() or number in quoted or (kept and kept[-1].strip() and not opens):
            kept.append(line)
    return "\n".join(kept).rstrip() + "\n"


def _terms(code: Code, node: ast.expr) -> list[str]:
    """Split an expression before each of its loosest operators."""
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
    """Break a statement's long value or test over several lines, or return None if it has none on its first line."""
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
    """Break the lines that are too long, except for those that the author wrote."""
    long = (each for each in code.statements if len(code.lines[each.lineno - 1].partition("  #")[0]) > WIDTH)
    patches = (_broken(code, each) for each in long if code.lines[each.lineno - 1] not in authors_lines)
    return code.patched(filter(None, patches))
