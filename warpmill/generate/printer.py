"""Printing a program tree as Python source, laid out as a formatter would."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache

from warpmill.generate.tree import (
    Assign,
    Branch,
    Comment,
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
from warpmill.generate.types import Type, tensor

LINE_WIDTH = 120
INDENT = "    "
# Python's operators, from the loosest to the tightest. Commas separate the levels.
_LEVELS = "if, or, and, not, < <= > >= == !=, |, ^, &, << >>, + -, * / // % @, sign, **, atom"
_PRECEDENCE = {operator: level for level, row in enumerate(_LEVELS.split(",")) for operator in row.split()}
# Warp has two names for this type. Only the first accepts a single value, and only the second accepts two halves.
_SPATIAL_VECTOR = ("wp.spatial_vectorf", "wp.spatial_vector")


def _precedence(expr: Expr) -> int:
    if expr.form == "infix":
        return _PRECEDENCE[expr.text]
    if expr.form == "prefix":
        return _PRECEDENCE["not" if expr.text == "not " else "sign"]
    return _PRECEDENCE["if" if expr.form == "choice" else "atom"]


def _is_simple(text: str) -> bool:
    """Whether this is a plain name or number. A formatter puts no spaces around `**` between two of those."""
    return text.replace(".", "").replace("_", "").isalnum()


@lru_cache(maxsize=4096)
def wrapped(text: str, width: int, first_indent: str = "", later_indent: str = "") -> tuple[str, ...]:
    """Break prose into lines. Cached because kernels share most of their sentences."""
    return tuple(textwrap.wrap(text, width, initial_indent=first_indent, subsequent_indent=later_indent))


def print_program(program: Program) -> str:
    style, printer = program.style, _Printer(program.style)
    sections = [
        [f"class {name}(enum.IntEnum):", *(f"{INDENT}{member} = {value}" for value, member in enumerate(members))]
        for name, members in program.enums
    ]
    for struct, fields in program.structs:
        sections.append(["@wp.struct", f"class {struct.name}:", *(INDENT + printer.param(field) for field in fields)])
    sections += [["@wp.func", *printer.function(helper)] for helper in program.helpers]
    decorator = "@wp.kernel" if style.backward else "@wp.kernel(enable_backward=False)"
    sections.append([decorator, *printer.function(program.kernel)])
    constants = [printer.constant(name, value) for name, value in program.constants]
    aliases = [printer.alias(name, type_) for name, type_ in printer.aliases.items()]
    head = ["import enum", ""] * bool(program.enums) + ["import warp as wp"]
    off = ", ".join(f'"{name}": False' for name in program.switched_off)
    options = [f"wp.set_module_options({{{off}}})"] * bool(off)
    head += [line for lines in (options, aliases, constants) if lines for line in ("", *lines)]
    return "\n\n\n".join("\n".join(section) for section in (head, *sections)) + "\n"


class _Printer:
    def __init__(self, style: Style) -> None:
        self.style = style
        # The types printed so far that Warp has no name for, and that the module must therefore define.
        self.aliases: dict[str, Type] = {}

    def type(self, type_: Type) -> str:
        name = type_.spelled(self.style.precision, self.style.explicit_scalars)
        if not type_.is_builtin:
            self.aliases[name] = type_
        return name

    def bare(self, expr: Expr) -> str:
        """Print an expression, leaving out the parentheses of a tuple."""
        return self.listed(expr.args) if expr.form == "tuple" else self.expression(expr)

    def listed(self, exprs: Sequence[Expr]) -> str:
        return ", ".join([self.expression(expr) for expr in exprs])

    def operand(self, expr: Expr, least: int) -> str:
        """Print an operand, in parentheses if its precedence is below `least`."""
        text = self.expression(expr)
        return f"({text})" if _precedence(expr) < least else text

    def call(self, expr: Expr) -> tuple[str, list[str]]:
        """Print the callee and the arguments. A constructor's literals need no cast, as it converts them itself."""
        if expr.form == "call":
            return expr.text, [self.expression(arg) for arg in expr.args]
        name = self.type(expr.type)
        if name in _SPATIAL_VECTOR and len(expr.args) in (1, 2):
            name = _SPATIAL_VECTOR[len(expr.args) - 1]
        return name, [arg.text if arg.form == "number" else self.expression(arg) for arg in expr.args]

    def terms(self, expr: Expr) -> list[str]:
        """Split a chain of operators of one precedence into terms. All but the first begin with their operator."""
        (left, right), level = expr.args, _precedence(expr)
        before = (
            self.terms(left) if left.form == "infix" and _precedence(left) == level else [self.operand(left, level)]
        )
        return [*before, f"{expr.text} {self.operand(right, level + 1)}"]

    def expression(self, expr: Expr) -> str:
        args = expr.args
        match expr.form:
            case "name":
                return expr.text
            case "number":
                # A bare literal is a float32 or an int32 to Warp, and mixes with nothing else.
                is_bare = expr.type.dtype(self.style.precision) in ("float32", "int32", "bool")
                return expr.text if is_bare else f"{self.type(expr.type)}({expr.text})"
            case "type":
                return self.type(expr.type)
            case "infix" if expr.text == "**" and all(_is_simple(self.expression(arg)) for arg in args):
                return "**".join(map(self.expression, args))
            case "infix":
                return " ".join(self.terms(expr))
            case "call" | "new":
                function, parts = self.call(expr)
                return f"{function}({', '.join(parts)})"
            case "index":
                return f"{self.operand(args[0], _PRECEDENCE['atom'])}[{self.listed(args[1:])}]"
            case "slice":
                return ":".join(map(self.expression, args))
            case "member":
                return f"{self.operand(args[0], _PRECEDENCE['atom'])}.{expr.text}"
            case "prefix":
                return expr.text + self.operand(args[0], _precedence(expr))
            case "keyword":
                return f"{expr.text}={self.expression(args[0])}"
            case "tuple":
                return f"({self.listed(args)}{',' * (len(args) == 1)})"
            case "bracketed":
                return f"({self.listed(args)})"
            case "choice":
                condition, chosen, other = (self.operand(arg, _PRECEDENCE["or"]) for arg in args)
                return f"{chosen} if {condition} else {other}"

    def constant(self, name: str, value: Expr) -> str:
        text = self.expression(value)
        # A table of numbers can only be read by `wp.static`.
        is_bare = value.form == "name" or self.style.bare_constants
        return f"{name} = {text}" if is_bare else f"{name} = wp.constant({text})"

    def alias(self, name: str, type_: Type) -> str:
        """Print the line that defines a vector or matrix type for which Warp has no name."""
        dtype = self.type(tensor("scalar", type_.scalar, ()))
        if type_.kind == "vec":
            return f"{name} = wp.types.vector(length={type_.components}, dtype={dtype})"
        return f"{name} = wp.types.matrix(shape={type_.shape}, dtype={dtype})"

    def param(self, param: Param) -> str:
        cell = self.type(param.type)
        if not param.rank:
            return f"{param.name}: {cell}"
        array = "wp.indexedarray" if param.indexed else "wp.array"
        array += f"{param.rank}d" * (param.rank > 1)
        # Of indexed arrays, only the one-dimensional takes a subscript.
        is_call = self.style.call_spelling or (param.indexed and param.rank > 1)
        return f"{param.name}: {array}(dtype={cell})" if is_call else f"{param.name}: {array}[{cell}]"

    def function(self, function: Function) -> list[str]:
        annotated = self.style.annotate_returns and len(function.returns) == 1
        end = f") -> {self.type(function.returns[0])}:" if annotated else "):"
        head = [f"def {function.name}({', '.join(map(self.param, function.params))}{end}"]
        if len(head[0]) > self.style.signature_width:
            head = [f"def {function.name}("]
            for param in function.params:
                head += [f"{INDENT}# {param.comment}"] * bool(param.comment) + [f"{INDENT}{self.param(param)},"]
            head.append(end)
        return [*head, *_docstring(function.docstring), *self._block(function.body, INDENT)]

    def _block(self, body: Sequence[Statement], indent: str) -> Iterator[str]:
        inner = indent + INDENT
        for position, statement in enumerate(body):
            match statement:
                case Comment(""):
                    # A blank line is dropped at either end of a block, and after another.
                    yield from [""] * (0 < position < len(body) - 1 and body[position - 1] != statement)
                case Comment(text):
                    yield from wrapped(text, LINE_WIDTH, f"{indent}# ", f"{indent}# ")
                case Assign(target, operator, value):
                    yield from self._line(indent, f"{self.bare(target)} {operator} ", value)
                case Do(call):
                    yield from self._line(indent, "", call)
                case Jump(keyword, result):
                    yield from [indent + keyword] if result is None else self._line(indent, f"{keyword} ", result)
                case Branch(arms):
                    for rank, (test, arm) in enumerate(arms):
                        opening = "elif " if rank else "if "
                        yield from [f"{indent}else:"] if test is None else self._line(indent, opening, test, ":")
                        yield from self._block(arm, inner)
                case For(variable, bounds, repeated, over_range):
                    items = f"range({self.listed(bounds)})" if over_range else self.listed(bounds)
                    yield f"{indent}for {variable} in {items}:"
                    yield from self._block(repeated, inner)
                case While(going, repeated):
                    yield from self._line(indent, "while ", going, ":")
                    yield from self._block(repeated, inner)

    def _line(self, indent: str, start: str, value: Expr, end: str = "") -> list[str]:
        """Print one statement, and break it over several lines if it is too long."""
        line = f"{indent}{start}{self.bare(value)}{end}"
        if len(line) <= LINE_WIDTH:
            return [line]
        if value.form in ("call", "new"):
            function, args = self.call(value)
            joined, parts = ", ".join(args), [f"{arg}," for arg in args]
        else:
            function, joined = "", self.bare(value)
            parts = self.terms(value) if value.form == "infix" else [joined]
        inside = [joined] if len(indent + INDENT + joined) <= LINE_WIDTH else parts
        return [f"{indent}{start}{function}(", *(indent + INDENT + part for part in inside), f"{indent}){end}"]


def _docstring(lines: Sequence[str]) -> list[str]:
    if len(lines) < 2:
        return [f'{INDENT}"""{line}"""' for line in lines]
    return [f'{INDENT}"""{lines[0]}', *(line and INDENT + line for line in lines[1:]), f'{INDENT}"""']
