"""A program tree as Python source, laid out as a formatter would."""

from collections.abc import Iterator, Sequence

from warpmill.kernels.generate.tree.nodes import (
    Assign,
    Branch,
    Do,
    Expr,
    For,
    Function,
    Jump,
    Param,
    Program,
    Statement,
    Style,
    While,
)
from warpmill.kernels.generate.tree.types import REAL, UINT

LINE_WIDTH = 120
INDENT = "    "

_LEVELS = (
    "if",
    "or",
    "and",
    "not",
    "< <= > >= == !=",
    "|",
    "^",
    "&",
    "<< >>",
    "+ -",
    "* / // % @",
    "sign",
    "**",
    "atom",
)
_PRECEDENCE = {operator: level for level, row in enumerate(_LEVELS) for operator in row.split()}


def print_program(program: Program) -> str:
    style = program.style
    head = ["import warp as wp"]
    if program.constants:
        head += ["", *(f"{name} = wp.constant({_expression(value, style)})" for name, value in program.constants)]
    sections = [head]
    for struct, fields in program.structs:
        sections.append(["@wp.struct", f"class {struct.single}:", *(INDENT + _param(field, style) for field in fields)])
    sections += [["@wp.func", *_function(helper, style)] for helper in program.helpers]
    decorator = "@wp.kernel" if style.backward else "@wp.kernel(enable_backward=False)"
    sections.append([decorator, *_function(program.kernel, style)])
    return "\n\n\n".join("\n".join(section) for section in sections) + "\n"


def _param(param: Param, style: Style) -> str:
    cell = param.type.spelled(style.double)
    if not param.rank:
        return f"{param.name}: {cell}"
    array = "wp.array" if param.rank == 1 else f"wp.array{param.rank}d"
    return f"{param.name}: {array}(dtype={cell})" if style.call_spelling else f"{param.name}: {array}[{cell}]"


def _function(function: Function, style: Style) -> list[str]:
    params = [_param(param, style) for param in function.params]
    annotated = style.annotate_returns and len(function.returns) == 1
    end = f") -> {function.returns[0].spelled(style.double)}:" if annotated else "):"
    head = [f"def {function.name}({', '.join(params)}{end}"]
    if len(head[0]) > LINE_WIDTH:
        head = [f"def {function.name}(", *(f"{INDENT}{param}," for param in params), end]
    return [*head, *_block(function.body, INDENT, style)]


def _block(body: Sequence[Statement], indent: str, style: Style) -> Iterator[str]:
    inner = indent + INDENT
    for statement in body:
        match statement:
            case Assign(target, operator, value):
                yield f"{indent}{_bare(target, style)} {operator} {_bare(value, style)}"
            case Do(call):
                yield indent + _expression(call, style)
            case Jump(keyword, result):
                yield indent + keyword + ("" if result is None else " " + _bare(result, style))
            case Branch(arms):
                for position, (condition, arm) in enumerate(arms):
                    opening = "elif" if position else "if"
                    yield indent + ("else:" if condition is None else f"{opening} {_expression(condition, style)}:")
                    yield from _block(arm, inner, style)
            case For(variable, bounds, trip_count):
                yield f"{indent}for {variable} in range({_listed(bounds, style)}):"
                yield from _block(trip_count, inner, style)
            case While(going, trip_count):
                yield f"{indent}while {_expression(going, style)}:"
                yield from _block(trip_count, inner, style)


def _bare(expr: Expr, style: Style) -> str:
    return _listed(expr.args, style) if expr.form == "tuple" else _expression(expr, style)


def _listed(exprs: Sequence[Expr], style: Style) -> str:
    return ", ".join([_expression(expr, style) for expr in exprs])


def _precedence(expr: Expr) -> int:
    if expr.form == "infix":
        return _PRECEDENCE[expr.text]
    if expr.form == "prefix":
        return _PRECEDENCE["not" if expr.text == "not " else "sign"]
    return _PRECEDENCE["if" if expr.form == "choice" else "atom"]


def _operand(expr: Expr, least: int, style: Style) -> str:
    text = _expression(expr, style)
    return f"({text})" if _precedence(expr) < least else text


def _expression(expr: Expr, style: Style) -> str:
    args = expr.args
    match expr.form:
        case "name":
            return expr.text
        case "number":
            # A bare literal is a float32 or an int32 to Warp, and mixes with nothing else.
            wrapped = expr.type is UINT or (expr.type is REAL and style.double)
            return f"{expr.type.spelled(style.double)}({expr.text})" if wrapped else expr.text
        case "infix":
            level = _precedence(expr)
            return f"{_operand(args[0], level, style)} {expr.text} {_operand(args[1], level + 1, style)}"
        case "call":
            return f"{expr.text}({_listed(args, style)})"
        case "new":
            parts = [arg.text if arg.form == "number" else _expression(arg, style) for arg in args]
            return f"{expr.type.spelled(style.double)}({', '.join(parts)})"
        case "index":
            return f"{_operand(args[0], _PRECEDENCE['atom'], style)}[{_listed(args[1:], style)}]"
        case "member":
            return f"{_operand(args[0], _PRECEDENCE['atom'], style)}.{expr.text}"
        case "prefix":
            return expr.text + _operand(args[0], _precedence(expr), style)
        case "keyword":
            return f"{expr.text}={_expression(args[0], style)}"
        case "tuple":
            return f"({_listed(args, style)})"
        case "choice":
            condition, chosen, other = (_operand(arg, _PRECEDENCE["or"], style) for arg in args)
            return f"{chosen} if {condition} else {other}"
