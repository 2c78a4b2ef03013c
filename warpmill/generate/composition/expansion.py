"""Turning a recipe's statements into a program tree, and a whole recipe into a `@wp.func`."""

import ast
from collections.abc import Callable, Sequence

from warpmill.generate.composition.composer import Composer, Helper
from warpmill.generate.composition.declarations import add_field, new_struct
from warpmill.generate.composition.docstrings import helper_docstring
from warpmill.generate.composition.wording import Names, is_action
from warpmill.generate.recipes.model import Parameter, Recipe, Role, Use, type_for
from warpmill.generate.recipes.reading import is_variation, last_name
from warpmill.generate.tree import (
    VIEW,
    Assign,
    Branch,
    Comment,
    Do,
    Expr,
    For,
    Function,
    Jump,
    Param,
    Statement,
    While,
    compared,
    group,
    infix,
    literal,
    plain,
    type_value,
    word,
)
from warpmill.generate.types import BOOL, INT, OPAQUE, REAL, Type

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.MatMult: "@", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.And: "and", ast.Or: "or",
    ast.USub: "-", ast.UAdd: "+", ast.Invert: "~", ast.Not: "not ",
}  # fmt: skip
# Without a `dtype` these give float32.
_NEED_A_DTYPE = ("wp.quat_identity", "wp.transform_identity")
_NUMBERS = ("pi", "tau", "half_pi", "inf")


class Expansion:
    """Translates one recipe. Subclasses say what its parameters and variables stand for, and what `return` does."""

    def __init__(self, composer: Composer, recipe: Recipe) -> None:
        self.composer, self.recipe = composer, recipe
        # What each of the recipe's names has become so far.
        self.known: dict[str, Expr] = {}
        # For the header of a loop: composes the body, given the value that the header yields.
        self.fill: Callable[[Expr], Sequence[Statement]] | None = None

    def parameter(self, name: str) -> Expr:
        raise NotImplementedError

    def variable(self, name: str) -> Expr:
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
        of, composer = self.expression, self.composer
        match node:
            case ast.If() if is_variation(node):
                return self.block(node.body if self.composer.chance("variation") else node.orelse)
            case ast.Return(value=value):
                return self.leave(getattr(value, "elts", [value]) if value else ())
            case ast.Expr(value=ast.Yield(value=ast.expr() as item)) if self.fill:
                return self.fill(of(item))
        composer.lines += 1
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
                composer.lines += bool(rest)
                return [Branch((arm, (None, tuple(rest))) if rest else (arm,))]
        raise NotImplementedError(f"{self.recipe.name}: {ast.unparse(node)}")

    def value_of(self, name: str) -> Expr:
        """Return what one of the recipe's names stands for, which is decided when it is first needed."""
        return self.known.get(name) or self.known.setdefault(name, self._name(name))

    def expression(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.Name):
            return self.value_of(node.id)
        of = self.expression
        self.composer.operations += 1
        match node:
            case ast.BinOp(left=left, op=operator, right=right):
                return infix(of(left), _OPERATORS[type(operator)], of(right))
            case ast.Call():
                return self._call(node)
            case ast.Attribute(value=ast.Name(id="wp"), attr=name):
                if named := type_for(name, self.composer.element):
                    return type_value(named)
                return plain("number" if name in _NUMBERS else "name", f"wp.{name}", type_=REAL)
            case ast.Attribute(value=value, attr=name):
                return plain("member", name, of(value))
            case ast.Subscript(value=value, slice=index):
                whole = of(value)
                leading = whole.args if (whole.form, whole.text) == ("index", VIEW) else (whole,)
                return plain("index", "", *leading, *map(of, getattr(index, "elts", [index])))
            case ast.Constant(value=str() as text):
                return word('"' + text.replace("\n", "\\n") + '"')
            case ast.Constant(value=int() | float() as value):
                type_ = BOOL if isinstance(value, bool) else INT if isinstance(value, int) else REAL
                return plain("number", self.composer.library.spellings[node], type_=type_)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() as size):
                return (given := of(size))._replace(text=f"-{given.text}")
            case ast.UnaryOp(op=operator, operand=operand):
                return plain("prefix", _OPERATORS[type(operator)], of(operand))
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
            return word(helper_for(composer, composer.library.recipes[name]).function.name)
        if name in composer.library.structs:
            return type_value(composer.type_of(name))
        if name in ("N", "C"):
            return literal(composer.element.shape[0 if name == "N" else -1], INT)
        type_ = type_for(name, composer.element)
        return type_value(type_) if type_ else word(name) if name in ("range", "len") else self.variable(name)

    def _constant(self, name: str) -> Expr:
        composer = self.composer
        if (known := composer.constants.get(name)) is None:
            value = self.expression(composer.library.constants[name])
            if value.form == "tuple":
                value = word(f"({', '.join(part.text for part in value.args)})")
            is_named = value.form != "number" or value.type is not REAL or composer.habit("names_constants")
            known = composer.constants[name] = composer.constant(name, value) if is_named else value
        return known

    def _call(self, node: ast.Call) -> Expr:
        if is_variation(node):
            return self.expression(self.composer.rng.pick(node.args))
        name = last_name(node)
        if name == "between":
            return literal(self.composer.rng.between(*map(ast.literal_eval, node.args)), INT)
        function, args = self.expression(node.func), [self.expression(arg) for arg in node.args]
        if function.form == "type":
            type_ = function.type
            if name in ("S", "T", "V", "W", "M") and [arg.form for arg in args] == ["number"]:
                args = [literal(float(args[0].text), type_)]
                if name == "S":
                    return args[0]
            return plain("new", "", *args, type_=type_)
        args += [plain("keyword", str(each.arg), self.expression(each.value)) for each in node.keywords]
        if function.text in _NEED_A_DTYPE and self.composer.style.precision != "float32":
            args.append(plain("keyword", "dtype", type_value(REAL)))
        return plain("call", function.text, *args)


def parameter_type(composer: Composer, param: Parameter) -> Type:
    return composer.type_of(param.type or composer.quantities[param.name].type)


def fixed_value(expansion: Expansion, param: Parameter) -> Expr | None:
    """Return the literal or constant that stands for a setting with a default, or None if it is to be an argument."""
    composer = expansion.composer
    if param.default is None:
        return None
    if param.name not in composer.constants:
        value: Expr | None = None
        if not composer.chance("setting_is_an_argument"):
            value = expansion.expression(param.default)
            if value.form != "number" or value.text.lstrip("-") == "1.0" or composer.habit("names_constants"):
                value = composer.constant(param.name, value)
                if composer.style.precision == "float32" and composer.habit("static_constants"):
                    value = plain("call", "wp.static", value, type_=value.type)
                    composer.traits.add("static")
        composer.constants[param.name] = value
    return composer.constants[param.name]


class _Body(Expansion):
    """Expands a recipe as the body of a helper."""

    def __init__(self, composer: Composer, recipe: Recipe) -> None:
        super().__init__(composer, recipe)
        self._names, self.params = Names(composer.module_names), dict[str, Param]()
        self.record: Type | None = None
        self.fields: list[str] = []

    def parameter(self, name: str) -> Expr:
        composer, param = self.composer, self.recipe.params[name]
        if fixed := fixed_value(self, param):
            return fixed
        is_renamed = param.role is Role.QUANTITY and composer.noun(name) not in self.recipe.names
        own = self._names.fresh([composer.noun(name), name] if is_renamed else [name])
        self.params[name] = Param(own, parameter_type(composer, param), param.rank)
        return plain("name", own)

    def variable(self, name: str) -> Expr:
        return plain("name", self._names.fresh([name]))

    def leave(self, values: Sequence[ast.expr]) -> list[Statement]:
        results = [self.expression(value) for value in values]
        statements: list[Statement] = [Jump("return", group(*results))]
        if self.record is not None:
            record = self.known.get("/") or self.known.setdefault("/", self.variable("result"))
            statements = [Assign(record, "=", plain("new", "", type_=self.record))]
            statements += [
                Assign(plain("member", f, record), "=", v) for f, v in zip(self.fields, results, strict=True)
            ]
            statements.append(Jump("return", record))
        self.composer.lines += len(statements)
        return statements


def helper_for(composer: Composer, recipe: Recipe) -> Helper:
    """Return the recipe's `@wp.func`, which is added to the module on first use."""
    if recipe in composer.helpers:
        return composer.helpers[recipe]
    body, is_utility = _Body(composer, recipe), recipe.use is Use.UTILITY
    returns = [composer.type_of(key if is_utility else composer.quantities[key].type) for key in recipe.results]
    if returns[1:] and not is_utility and "returns_early" not in recipe.traits and composer.habit("returns_structs"):
        body.record = new_struct(composer, [f"{recipe.name}_{composer.choose('result_struct')}"])
        for key, type_ in zip(recipe.results, returns, strict=True):
            body.fields.append(add_field(composer, body.record, composer.nouns(key), Param("", type_)))
        returns = [body.record]
    for name in recipe.params if is_utility else ():
        body.value_of(name)
    statements = body.block(recipe.body)
    used = [name for name in recipe.params if name in body.params]
    is_noun = bool(recipe.results) and not (recipe.changes or is_utility or is_action(recipe.name))
    name = composer.convention("helper_prefix") + composer.convention("helper_verb") * is_noun + recipe.name
    name = composer.module_names.fresh([name, f"compute_{recipe.name}" if is_noun else f"{name}_func"], composer.names)
    function = Function(
        name=name,
        params=tuple(body.params[each] for each in used),
        body=tuple(statements),
        returns=tuple(returns) if OPAQUE not in returns else (),
        docstring=helper_docstring(composer, recipe, {each: body.params[each].name for each in used}),
    )
    composer.traits.add("helper")
    composer.helpers[recipe] = Helper(function, tuple(used), body.record, tuple(body.fields))
    return composer.helpers[recipe]
