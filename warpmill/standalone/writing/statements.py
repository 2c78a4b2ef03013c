"""Write a function's statements, and give its variables their names."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count

from warpmill.standalone.tree.building import negative
from warpmill.standalone.tree.nodes import Block, Construct, Expr, Literal, Statement, Variable
from warpmill.standalone.tree.sources import marked
from warpmill.standalone.tree.statements import (
    Assign,
    Break,
    Comment,
    Continue,
    Evaluate,
    Exit,
    For,
    If,
    Return,
    While,
    code_of,
)
from warpmill.standalone.tree.types import INT, Buffer, Pointer
from warpmill.standalone.writing.declarations import Declare
from warpmill.standalone.writing.expressions import ExpressionWriter
from warpmill.standalone.writing.lines import INDENT, WIDTH, wrapped
from warpmill.standalone.writing.names import GlobalNames
from warpmill.standalone.writing.reserved import is_reserved


class StatementWriter:
    """Writes one function. A variable keeps its name unless that is reserved, or already visible there."""

    def __init__(
        self,
        names: GlobalNames,
        used_globals: Collection[str],
        variables: Collection[Variable],
        writable: Collection[Variable],
    ) -> None:
        """`writable` are the pointers that are not const."""
        self.of_constant, self.of_function, self.of_type = names.of_constant, names.of_function, names.of_type
        self._used_globals, self._writable = used_globals, writable
        self._authors = {variable.name for variable in variables if not variable.is_temporary}
        self._visible: dict[Variable, str] = {}
        self._expressions = ExpressionWriter(self)

    def of_variable(self, variable: Variable) -> str:
        return self._visible[variable]

    def _name(self, variable: Variable, is_parameter: bool, is_counter: bool) -> str:
        def is_taken(name: str) -> bool:
            return name in self._visible.values() or (variable.is_temporary and name in self._authors)

        name = variable.name
        if name == "_" and not is_parameter:
            name = "iteration" if is_counter else "unused"
        while is_reserved(name) or name in self._used_globals or (is_parameter and is_taken(name)):
            name += "_"
        if not is_taken(name):
            return name
        stem = name + "_" * name[-1].isdigit()
        numbered = (f"{stem}{number}" for number in count(2))
        return next(
            each for each in numbered if not (is_taken(each) or each in self._authors or each in self._used_globals)
        )

    def introduce(self, variable: Variable, is_parameter: bool = False, is_counter: bool = False) -> str:
        self._visible[variable] = self._name(variable, is_parameter, is_counter)
        return self._visible[variable]

    def declarator(self, variable: Variable) -> str:
        type_, name = variable.type, self._visible[variable]
        if isinstance(type_, Buffer):
            size = self._expressions.text(type_.length) if type_.length else type_.size
            return f"{'__shared__ ' * type_.is_shared}{self.of_type(type_.cell)} {name}[{size}]"
        return (
            f"{'const ' * (isinstance(type_, Pointer) and variable not in self._writable)}{self.of_type(type_)} {name}"
        )

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer = dict(self._visible)
        yield
        self._visible = outer

    def block(self, block: Block, indent: str) -> list[str]:
        lines, start = list[str](), 0
        with self._scope():
            for statement in block:
                if not isinstance(statement, Comment):
                    start = len(lines)
                    lines += marked(self._statement(statement, indent), statement)
                elif statement.is_trailing and lines:
                    joined = f"{lines[-1]}  // {statement.text}"
                    lines[start:] = (
                        [*lines[start:-1], joined]
                        if len(joined) <= WIDTH
                        else [f"{indent}// {statement.text}", *lines[start:]]
                    )
                elif statement.text or (lines and lines[-1]):
                    lines.append(statement.text and f"{indent}// {statement.text}")
        return lines[:-1] if lines and not lines[-1] else lines

    def _statement(self, statement: Statement, indent: str) -> list[str]:
        write = self._expressions
        match statement:
            case If():
                return self._branch(statement, indent, "if")
            case While(test, body):
                return self._compound(f"while ({write.condition(test)})", body, indent)
            case For(test, body, counter=counter, start=start, step=step, operator=operator):
                with self._scope():
                    first, name = write.text(start), self.introduce(counter, is_counter=True)
                    return self._compound(
                        f"for (int {name} = {first}; {write.condition(test)}; {self._update(counter, step, operator)})",
                        body,
                        indent,
                    )
            case Declare() if isinstance(statement.value, Variable) and isinstance(statement.variable.type, Buffer):
                copy = Assign(statement.variable, statement.value)
                return [*self._statement(Declare(statement.variable), indent), *self._statement(copy, indent)]
            case Assign() if isinstance(type_ := statement.target.type, Buffer):
                buffer, value = statement.expressions
                source = "{}" if isinstance(value, Construct) else f"{write.text(value)}[n_]"
                return [f"{indent}for (int n_ = 0; n_ < {type_.size}; ++n_) {write.text(buffer)}[n_] = {source};"]
        return wrapped(f"{indent}{self._simple(statement)};")

    def _simple(self, statement: Statement) -> str:
        write = self._expressions
        match statement:
            case Declare():
                initializer = "" if statement.value is None else f" = {write.initializer(statement.value)}"
                self.introduce(statement.variable)
                return self.declarator(statement.variable) + initializer
            case Assign() if statement.operator:
                return self._update(statement.target, statement.value, statement.operator)
            case Assign():
                return f"{write.text(statement.target)} = {write.initializer(statement.value)}"
            case Evaluate(value):
                return write.text(value)
            case Return(value):
                return "return" if value is None else f"return {write.initializer(value)}"
            case Break():
                return "break"
            case Continue():
                return "continue"
        raise TypeError(f"{type(statement).__name__} cannot be written")

    def _update(self, target: Expr, value: Expr, operator: str) -> str:
        write = self._expressions
        if operator == "+" and isinstance(value, Literal) and value.value < 0:
            operator, value = "-", negative(value)
        if operator in "+-" and isinstance(target, Variable) and value == Literal(INT, value=1):
            return f"{operator * 2}{write.text(target)}"
        return f"{write.text(target)} {operator}= {write.text(value, is_converted=isinstance(value, Literal))}"

    def _compound(self, head: str, body: Block, indent: str) -> list[str]:
        """Write a head and its body. A body of one short statement needs no braces."""
        inner = self.block(body, indent + INDENT)
        is_single = (
            len(inner) == 1
            and len(code := code_of(body)) == 1
            and not code[0].blocks
            and not isinstance(code[0], Declare)
        )
        if (
            is_single
            and len(line := f"{indent}{head} {inner[0].lstrip()}") <= WIDTH
            and (isinstance(code[0], Exit) or len(line) <= 2 * WIDTH // 3)
        ):
            return [line]
        return [*wrapped(f"{indent}{head} {{", indent + 2 * INDENT), *inner, f"{indent}}}"]

    def _branch(self, branch: If, indent: str, keyword: str) -> list[str]:
        head = f"{keyword} ({self._expressions.condition(branch.test)})"
        if keyword == "if" and not code_of(branch.orelse):
            return self._compound(head, branch.body, indent)
        lines = [*wrapped(f"{indent}{head} {{", indent + 2 * INDENT), *self.block(branch.body, indent + INDENT)]
        match code_of(branch.orelse):
            case ():
                return [*lines, f"{indent}}}"]
            case (If() as inner,):
                comments = tuple(each for each in branch.orelse if each is not inner)
                return [
                    *lines,
                    *marked(
                        self._branch(If(inner.test, (*comments, *inner.body), inner.orelse), indent, "} else if"), inner
                    ),
                ]
        return [*lines, f"{indent}}} else {{", *self.block(branch.orelse, indent + INDENT), f"{indent}}}"]
