"""A recipe as a `@wp.func`."""

import ast
from collections.abc import Sequence

from warpmill.generate.builders.names import Names
from warpmill.generate.composition.composer import Composer, Helper, fresh
from warpmill.generate.composition.declarations import add_field, new_struct
from warpmill.generate.composition.docstrings import helper_docstring
from warpmill.generate.composition.expansion import Expansion, constant, plain
from warpmill.generate.composition.wording import is_action
from warpmill.generate.recipes.model import Parameter, Recipe, Role, Use
from warpmill.generate.tree.nodes import Assign, Expr, Function, Jump, Param, Statement, group
from warpmill.generate.tree.types import OPAQUE, Type


def type_of(composer: Composer, param: Parameter) -> Type:
    return composer.type_of(param.type or composer.quantities[param.name].type)


def fixed_value(expansion: Expansion, param: Parameter) -> Expr | None:
    """The literal or constant for a setting that has a default, unless it is to be an argument."""
    composer = expansion.composer
    if param.default is None:
        return None
    if param.name not in composer.constants:
        value: Expr | None = None
        if not composer.chance("setting_is_an_argument"):
            value = expansion.expression(param.default)
            if value.form != "number" or value.text.lstrip("-") == "1.0" or composer.habit("names_constants"):
                value = constant(composer, param.name, value)
                if composer.program.style.precision == "float32" and composer.habit("static_constants"):
                    value = plain("call", "wp.static", value, type_=value.type)
                    composer.traits.add("static")
        composer.constants[param.name] = value
    return composer.constants[param.name]


class _Body(Expansion):
    def __init__(self, composer: Composer, recipe: Recipe) -> None:
        super().__init__(composer, recipe)
        self._names, self.params = Names(composer.program.names), dict[str, Param]()
        self.record: Type | None = None
        self.fields: list[str] = []
        self._own = {node.id for each in recipe.body for node in ast.walk(each) if isinstance(node, ast.Name)}

    def parameter(self, name: str) -> Expr:
        composer, param = self.composer, self.recipe.params[name]
        if fixed := fixed_value(self, param):
            return fixed
        is_renamed = param.role is Role.QUANTITY and composer.noun(name) not in self._own
        own = fresh(self._names, [composer.noun(name), name] if is_renamed else [name])
        self.params[name] = Param(own, type_of(composer, param), param.rank)
        return plain("name", own)

    def variable(self, name: str) -> Expr:
        return plain("name", fresh(self._names, [name]))

    def callee(self, name: str) -> str:
        return helper_for(self.composer, self.composer.library.recipes[name]).name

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
        self.composer.program.lines += len(statements)
        return statements


def helper_for(composer: Composer, recipe: Recipe) -> Helper:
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
        body.expression(ast.Name(name))
    statements = body.block(recipe.body)
    used = [name for name in recipe.params if name in body.params]
    is_noun = bool(recipe.results) and not (recipe.changes or is_utility or is_action(recipe.name))
    name = composer.convention("helper_prefix") + composer.convention("helper_verb") * is_noun + recipe.name
    name = fresh(
        composer.program.names, [name, f"compute_{recipe.name}" if is_noun else f"{name}_func"], composer.names
    )
    function = Function(
        name=name,
        params=tuple(body.params[each] for each in used),
        body=tuple(statements),
        returns=tuple(returns) if OPAQUE not in returns else (),
        docstring=helper_docstring(composer, recipe, {each: body.params[each].name for each in used}),
    )
    composer.program.helpers.append((function, [], []))
    composer.traits.add("helper")
    composer.helpers[recipe] = Helper(name, tuple(used), body.record, tuple(body.fields))
    return composer.helpers[recipe]
