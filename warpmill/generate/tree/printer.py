"""A program tree as Python source, laid out as a formatter would."""

import textwrap
from collections.abc import Iterator, Sequence

from warpmill.generate.tree.nodes import (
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
    While,
)
from warpmill.generate.tree.spelling import Speller
from warpmill.generate.tree.types import Type, tensor

LINE_WIDTH = 120
INDENT = "    "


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


class _Printer(Speller):
    def constant(self, name: str, value: Expr) -> str:
        text = self.expression(value)
        # A table of numbers can only be read by `wp.static`.
        is_bare = value.form == "name" or self.style.bare_constants
        return f"{name} = {text}" if is_bare else f"{name} = wp.constant({text})"

    def alias(self, name: str, type_: Type) -> str:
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
                    yield from [""] * (0 < position < len(body) - 1 and body[position - 1] != statement)
                case Comment(text):
                    yield from textwrap.wrap(
                        text, LINE_WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# "
                    )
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
        line = f"{indent}{start}{self.bare(value)}{end}"
        if len(line) <= LINE_WIDTH or not self.style.breaks_long_lines:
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
