"""A recipe's statements as a program tree, with its names, types and variations decided."""

import ast
from collections.abc import Callable, Sequence

from warpmill.generate.composition.composer import Composer, fresh
from warpmill.generate.recipes.model import Recipe, Use, type_for
from warpmill.generate.recipes.reading import is_variation, last_name
from warpmill.generate.tree.nodes import (
    Assign,
    Branch,
    Comment,
    Do,
    Expr,
    For,
    Form,
    Jump,
    Statement,
    While,
    number,
    type_value,
    word,
)
from warpmill.generate.tree.types import BOOL, INT, OPAQUE, REAL, Type

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.MatMult: "@", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.And: "and", ast.Or: "or",
    ast.USub: "-", ast.UAdd: "+", ast.Invert: "~", ast.Not: "not ",
}  # fmt: skip
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_BITS = ("&", "|", "^", "<<", ">>")
# Without a `dtype` these give float32.
_NEED_A_DTYPE = ("wp.quat_identity", "wp.transform_identity")
# Marks a world's part of an array, whose index joins those that follow it.
VIEW = "view"
_NUMBERS = ("pi", "tau", "half_pi", "inf")


def plain(form: Form, text: str, *args: Expr, type_: Type = OPAQUE) -> Expr:
    return Expr(form, text, args, type_)


def infix(left: Expr, operator: str, right: Expr, type_: Type = OPAQUE) -> Expr:
    """With the parentheses that authors write though Python does not need them."""

    def clear(side: Expr) -> Expr:
        is_bits = operator in _BITS or side.text in _BITS
        mixed = side.form == "infix" and side.text != operator and (is_bits or (operator, side.text) == ("or", "and"))
        return plain("bracketed", "", side) if mixed else side

    return plain("infix", operator, clear(left), clear(right), type_=type_)


def compared(operand: Expr) -> Expr:
    """A comparison that is itself compared must not make a chain."""
    return plain("bracketed", "", operand) if operand.form == "infix" and operand.text in _COMPARISONS else operand


def literal(value: float, type_: Type) -> Expr:
    return number(float(value) if type_.is_float else bool(value) if type_ is BOOL else int(value), type_)


def constant(composer: Composer, name: str, value: Expr) -> Expr:
    program = composer.program
    name = fresh(program.names, [name.upper()], unlike=composer.names)
    program.constants[name] = value
    return plain("name", name, type_=value.type)


class Expansion:
    """Subclasses say what the recipe's own names stand for, and what becomes of `return`."""

    def __init__(self, composer: Composer, recipe: Recipe) -> None:
        self.composer, self.recipe = composer, recipe
        self.known: dict[str, Expr] = {}
        # Composes a loop's body, given what is yielded.
        self.fill: Callable[[Expr], Sequence[Statement]] | None = None

    def parameter(self, name: str) -> Expr:
        raise NotImplementedError

    def variable(self, name: str) -> Expr:
        raise NotImplementedError

    def callee(self, name: str) -> str:
        raise NotImplementedError

    def leave(self, values: Sequence[ast.expr]) -> list[Statement]:
        raise NotImplementedError

    def block(self, nodes: Sequence[ast.stmt]) -> list[Statement]:
        composer, body = self.composer, list[Statement]()
        for node in nodes:
            for text in self.recipe.comments.get(node, ()):
                if composer.habit("comments" if text else "blank_lines"):
                    body.append(composer.comment(composer.rng.pick(text.split(" | "))) if text else Comment())
            body += self._statement(node)
        return body

    def _statement(self, node: ast.stmt) -> Sequence[Statement]:
        of, program = self.expression, self.composer.program
        match node:
            case ast.If() if is_variation(node):
                return self.block(node.body if self.composer.chance("variation") else node.orelse)
            case ast.Return(value=value):
                return self.leave(getattr(value, "elts", [value]) if value else ())
            case ast.Expr(value=ast.Yield(value=ast.expr() as item)) if self.fill:
                return self.fill(of(item))
        program.lines += 1
        match node:
            case ast.Assign(targets=[target], value=value):
                given = of(value)
                return [Assign(of(target), "=", given)]
            case ast.AugAssign(target=target, op=operator, value=value):
                return [Assign(of(target), f"{_OPERATORS[type(operator)]}=", of(value))]
            case ast.Expr(value=value):
                return [Do(of(value))]
            case ast.Assert(test=test):
                return [Jump("assert", of(test))]
            case ast.Break() | ast.Continue():
                return [Jump("break" if isinstance(node, ast.Break) else "continue")]
            case ast.While(test=test):
                return [While(of(test), tuple(self.block(node.body)))]
            case ast.For(target=target, iter=items):
                over = of(items)
                bounds = over.args if over.text == "range" else (over,)
                return [For(of(target).text, bounds, tuple(self.block(node.body)), over.text == "range")]
            case ast.If(test=test):
                arm, rest = (of(test), tuple(self.block(node.body))), self.block(node.orelse)
                if len(rest) == 1 and isinstance(rest[0], Branch):
                    return [Branch((arm, *rest[0].arms))]
                program.lines += bool(rest)
                return [Branch((arm, (None, tuple(rest))) if rest else (arm,))]
        raise NotImplementedError(f"{self.recipe.name}: {ast.unparse(node)}")

    def expression(self, node: ast.expr) -> Expr:
        of = self.expression
        self.composer.program.operations += not isinstance(node, ast.Name)
        match node:
            case ast.Name(id=name):
                return self.known.get(name) or self.known.setdefault(name, self._name(name))
            case ast.Constant(value=str() as text):
                return word('"' + text.replace("\n", "\\n") + '"')
            case ast.Constant(value=int() | float() as value):
                type_ = BOOL if isinstance(value, bool) else INT if isinstance(value, int) else REAL
                return plain("number", self.composer.library.spellings[node], type_=type_)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() as size):
                return (given := of(size))._replace(text=f"-{given.text}")
            case ast.UnaryOp(op=operator, operand=operand):
                return plain("prefix", _OPERATORS[type(operator)], of(operand))
            case ast.BinOp(left=left, op=operator, right=right):
                return infix(of(left), _OPERATORS[type(operator)], of(right))
            case ast.BoolOp(op=operator, values=[first, *rest]):
                return self._chain(first, [operator] * len(rest), rest)
            case ast.Compare(left=first, ops=operators, comparators=rest):
                return self._chain(first, operators, rest)
            case ast.IfExp(test=test, body=chosen, orelse=other):
                return plain("choice", "", of(test), of(chosen), of(other))
            case ast.Tuple(elts=parts):
                return plain("tuple", "", *map(of, parts))
            case ast.Slice(lower=lower, upper=upper):
                return plain("slice", "", *(of(end) if end else word("") for end in (lower, upper)))
            case ast.Subscript(value=value, slice=index):
                whole = of(value)
                leading = whole.args if (whole.form, whole.text) == ("index", VIEW) else (whole,)
                return plain("index", "", *leading, *map(of, getattr(index, "elts", [index])))
            case ast.Attribute(value=ast.Name(id="wp"), attr=name):
                named = type_for(name, self.composer.element)
                return (
                    type_value(named)
                    if named
                    else Expr("number" if name in _NUMBERS else "name", f"wp.{name}", (), REAL)
                )
            case ast.Attribute(value=value, attr=name):
                return plain("member", name, of(value))
            case ast.Call():
                return self._call(node)
        raise NotImplementedError(f"{self.recipe.name}: {ast.unparse(node)}")

    def _chain(self, first: ast.expr, operators: Sequence[ast.AST], rest: Sequence[ast.expr]) -> Expr:
        joined, *others = map(self.expression, (first, *rest))
        if isinstance(operators[0], ast.cmpop):
            joined, *others = map(compared, (joined, *others))
        for operator, operand in zip(operators, others, strict=True):
            joined = infix(joined, _OPERATORS[type(operator)], operand)
        return joined

    def _name(self, name: str) -> Expr:
        composer = self.composer
        if name in self.recipe.params:
            return self.parameter(name)
        if name in composer.library.constants:
            return self._constant(name)
        if name in composer.library.recipes and composer.library.recipes[name].use is Use.UTILITY:
            return word(self.callee(name))
        if name in composer.library.structs:
            return type_value(composer.type_of(name))
        if name in ("N", "C"):
            return number(composer.element.shape[0 if name == "N" else -1], INT)
        type_ = type_for(name, composer.element)
        return type_value(type_) if type_ else word(name) if name in ("range", "len") else self.variable(name)

    def _constant(self, name: str) -> Expr:
        composer = self.composer
        if (known := composer.constants.get(name)) is None:
            value = self.expression(composer.library.constants[name])
            if value.form == "tuple":
                value = word(f"({', '.join(part.text for part in value.args)})")
            is_named = value.form != "number" or value.type is not REAL or composer.habit("names_constants")
            known = composer.constants[name] = constant(composer, name, value) if is_named else value
        return known

    def _call(self, node: ast.Call) -> Expr:
        if is_variation(node):
            return self.expression(self.composer.rng.pick(node.args))
        if last_name(node) == "between":
            return literal(self.composer.rng.between(*map(ast.literal_eval, node.args)), INT)
        function, args = self.expression(node.func), [self.expression(arg) for arg in node.args]
        if function.form == "type":
            type_ = function.type
            if last_name(node) in ("S", "T", "V", "W", "M") and [arg.form for arg in args] == ["number"]:
                args = [literal(float(args[0].text), type_)]
                if last_name(node) == "S":
                    return args[0]
            return plain("new", "", *args, type_=type_)
        args += [plain("keyword", str(each.arg), self.expression(each.value)) for each in node.keywords]
        if function.text in _NEED_A_DTYPE and self.composer.program.style.precision != "float32":
            args.append(plain("keyword", "dtype", type_value(REAL)))
        return plain("call", function.text, *args)
