"""Applying a recipe, and supplying its inputs from a value at hand, from another recipe, or from memory.

`end` is the line count up to which the program may grow.
"""

import ast
from collections.abc import Callable, Collection, Sequence

from warpmill.generate.composition.composer import AXES, Composer, DeadEndError
from warpmill.generate.composition.expansion import Expansion, fixed_value, helper_for, parameter_type
from warpmill.generate.composition.loads import MAX_RANK, load, recipe_array, setting
from warpmill.generate.recipes.model import LAUNCH, THREAD, Parameter, Recipe, Role, Use
from warpmill.generate.tree import Assign, Do, Expr, Jump, Param, Statement, group, infix, plain
from warpmill.generate.types import INT, OPAQUE

_LOOP_VARIABLES = ["k", "m", "n", "c", "r", "d", "e"]
# A step may overrun by this many lines to compute a value that follows from the values at hand.
_GRACE = 4


def fits(composer: Composer, recipe: Recipe, end: int) -> bool:
    """Whether the recipe can be added: it is short enough, not used yet, and suits the launch."""
    if composer.lines + recipe.lines > end or recipe in composer.applied[composer.spent_recipes :]:
        return False
    # If a guard has tested a quantity, a second test of it could only go one way.
    if recipe.tests and any(each.use is Use.GUARD and each.tests & recipe.tests for each in composer.applied):
        return False
    return not composer.batch or recipe.written_rank + len(composer.batch) <= MAX_RANK


def _providers(composer: Composer, key: str, wanted: Collection[str]) -> list[Recipe]:
    """List the recipes that can give a quantity here without a cycle, or an unused result inside a block."""
    known, pending = composer.scope.values, composer.pending
    return [
        recipe
        for recipe in composer.menu.providers.get(key, ())
        if all(other == key or not (other in known or other in pending) for other in recipe.results)
        and not any(taken in pending for taken in recipe.takes)
        and not (composer.outer_scopes and any(other not in wanted for other in recipe.results))
    ]


def _follows(composer: Composer, recipe: Recipe) -> bool:
    """Whether the recipe takes some value of the thread's own, and all such values are at hand."""
    own = [key for key in recipe.takes if composer.quantities[key].owner != LAUNCH and key not in AXES]
    return bool(own) and all(key in composer.scope.values for key in own)


def supply(composer: Composer, key: str, end: int, wanted: Collection[str] = (), is_named: bool = True) -> Expr:
    """Return the quantity's value, computing or loading it first if it is not at hand."""
    if (value := composer.take(key)) is not None:
        return value
    quantity = composer.quantities[key]
    must_compute = quantity.is_transient or (quantity.owner == THREAD and quantity.varies_with in composer.looping)
    providers = _providers(composer, key, (key, *wanted))
    # Compute a value that follows from the values at hand. Loaded from an array, it could contradict them.
    at_hand = (each for each in providers if _follows(composer, each))
    recipe = composer.pick(each for each in at_hand if fits(composer, each, end + _GRACE))
    must_compute |= recipe is not None
    recipe = recipe or composer.pick(each for each in providers if fits(composer, each, end))
    if must_compute and not (recipe := recipe or composer.pick(providers)):
        raise DeadEndError
    if recipe and (must_compute or composer.chance("input_is_computed")):
        produce(composer, recipe, end)
        while quantity.joined_by == "sum" and composer.chance("sum_has_another_term"):
            terms = (each for each in _providers(composer, key, (key,)) if each.results == (key,))
            if not (recipe := composer.pick(each for each in terms if fits(composer, each, end))):
                break
            produce(composer, recipe, end)
    elif quantity.owner == LAUNCH:
        if key not in composer.uniform_values:
            type_ = composer.type_of(quantity.type)
            composer.uniform_values[key] = setting(composer, composer.nouns(key), type_, quantity.description)
        return composer.uniform_values[key]
    else:
        index = None if quantity.owner == THREAD else supply(composer, quantity.owner, end)
        composer.scope.values[key] = load(composer, quantity, index, is_named or quantity.is_index)
    return supply(composer, key, end)


def produce(composer: Composer, recipe: Recipe, end: int) -> None:
    """Apply a recipe and hold its results. If it gives a term of an unused sum, add the term to that sum."""
    is_sum = (
        len(recipe.results) == 1 and not recipe.changes and composer.quantities[recipe.results[0]].joined_by == "sum"
    )
    total = composer.scope.unused.get(recipe.results[0]) if is_sum else None
    if total is not None:
        # Hide the partial sum, so that the new term's inputs cannot mistake it for the total.
        del composer.scope.values[recipe.results[0]]
    for key, value in zip(recipe.results, apply(composer, recipe, end), strict=True):
        if total is not None and composer.is_mutable(total):
            composer.emit(Assign(total, "+=", composer.inlined(value)))
            value = total
        elif total is not None:
            value = composer.assign([f"total_{composer.noun(key)}"], infix(total, "+", value, total.type))
        composer.hold(key, value)


def _argument(expansion: Expansion, param: Parameter, end: int, reads: int) -> Expr:
    """Supply the value of a recipe's parameter: a quantity, an array or a setting."""
    composer, name = expansion.composer, param.name
    if param.role is Role.QUANTITY:
        is_repeated = reads > 1 and not composer.habit("repeats_loads")
        is_named = is_repeated or (not composer.is_small and composer.habit("names_loads"))
        return supply(composer, name, end, expansion.recipe.takes, is_named)
    type_ = parameter_type(composer, param)
    if param.role is Role.ARRAY:
        return recipe_array(
            composer, name, Param("", type_, param.rank), param.is_written, "i" in expansion.recipe.takes
        )
    if (key := f"{name}/{type_.name}/{type_.scalar}") not in composer.uniform_values:
        composer.uniform_values[key] = setting(composer, [name], type_, name.replace("_", " "))
    return composer.uniform_values[key]


class _Inline(Expansion):
    """Expands a recipe into the kernel's own body."""

    def __init__(self, composer: Composer, recipe: Recipe, end: int) -> None:
        super().__init__(composer, recipe)
        self.end = end
        self.returned: list[Expr] = []

    def parameter(self, name: str) -> Expr:
        param = self.recipe.params[name]
        return fixed_value(self, param) or _argument(self, param, self.end, param.reads)

    def variable(self, name: str) -> Expr:
        if name in self.recipe.loop_variables and len(name) == 1:
            return self.composer.local([name, *_LOOP_VARIABLES], INT)
        words = [word for word in self.recipe.name.split("_") if word not in name and len(word) > 2]
        return self.composer.local([name, *(f"{name}_{word}" for word in words)], OPAQUE)

    def leave(self, values: Sequence[ast.expr]) -> list[Statement]:
        self.returned = [self.expression(value) for value in values]
        self.composer.lines += not values
        return [] if values else [Jump("continue" if self.composer.looping else "return")]


def _variable_for(composer: Composer, recipe: Recipe, key: str, old: Expr | None) -> Expr:
    """Choose the variable for a result. `old` is the quantity's earlier value, if the recipe changes it."""
    noun = composer.noun(key)
    if old is not None and composer.is_mutable(old) and composer.habit("reassigns"):
        return old
    if old is not None:
        names = [composer.convention("changed_names").format(noun), f"{noun}_new", f"{noun}_next", f"updated_{noun}"]
    else:
        names = [noun, recipe.name, *composer.nouns(key)] if len(recipe.results) == 1 else composer.nouns(key)
    return composer.local(names, composer.quantity_type(key))


def _is_helper(composer: Composer, recipe: Recipe) -> bool:
    """Decide whether this step becomes a `@wp.func`, or is written inline."""
    is_transient = any(composer.quantities[key].is_transient for key in (*recipe.takes, *recipe.results))
    if recipe.use is not Use.STEP or is_transient or composer.domain.is_tiled:
        return False
    if not recipe.traits.isdisjoint(("returns_early", "own_adjoint")):
        return True
    return composer.habit("writes_helpers") and composer.chance(
        "step_is_a_helper" if recipe.lines > 1 else "line_is_a_helper"
    )


def apply(
    composer: Composer,
    recipe: Recipe,
    end: int,
    into: Sequence[Expr] = (),
    fill: Callable[[Expr], Sequence[Statement]] | None = None,
) -> list[Expr]:
    """Apply a recipe, inline or as a helper. Return its results, in new variables or in those of `into`."""
    position = len(composer.applied)
    composer.applied.append(recipe)
    composer.traits |= recipe.shows
    composer.redescribed |= {**recipe.descriptions, **({} if composer.looping else recipe.term_descriptions)}
    inline, depth = _Inline(composer, recipe, end - recipe.lines), len(composer.pending)
    inline.fill = fill
    for key in recipe.changes:
        inline.known[key] = inline.parameter(key)
    composer.pending += recipe.results if recipe.use is Use.STEP else ()
    results = (_call if _is_helper(composer, recipe) else _expand)(inline, into)
    del composer.pending[depth:]
    # Move it behind the steps that computed its inputs, as it is in the code.
    composer.applied.append(composer.applied.pop(position))
    return results


def _call(inline: _Inline, into: Sequence[Expr]) -> list[Expr]:
    """Emit a call of the recipe's helper, and return its results."""
    composer, recipe = inline.composer, inline.recipe
    helper = helper_for(composer, recipe)
    end = inline.end + recipe.lines - 1
    args = [inline.known.get(name) or _argument(inline, recipe.params[name], end, 1) for name in helper.params]
    call = plain("call", helper.function.name, *args)
    heading = composer.paragraph_for(recipe) if composer.chance("call_is_set_apart") else None
    if helper.record is not None:
        record = composer.assign([recipe.name, "result"], call._replace(type=helper.record))
        types = (composer.quantity_type(key) for key in recipe.results)
        fields = [plain("member", name, record, type_=type_) for name, type_ in zip(helper.fields, types, strict=True)]
        for variable, field in zip(into, fields, strict=False):
            composer.emit(Assign(variable, "=", field))
        return list(into) or fields
    results = list(into) or [_variable_for(composer, recipe, key, inline.known.get(key)) for key in recipe.results]
    if len(results) == 1 and not into and results[0] not in inline.known.values():
        composer.define_as(results[0], call, heading)
    else:
        composer.emit(Assign(group(*results), "=", call) if results else Do(call))
    return results


def _expand(inline: _Inline, into: Sequence[Expr]) -> list[Expr]:
    """Emit the recipe's statements in the current block, and return its results."""
    composer, recipe, last = inline.composer, inline.recipe, inline.recipe.body[-1]
    keys = recipe.results if recipe.use is Use.STEP else ()
    old = dict(inline.known)
    results = list(into) or [_variable_for(composer, recipe, key, old.get(key)) for key in keys]
    returned = getattr(last.value, "elts", [last.value]) if isinstance(last, ast.Return) and keys else []
    copies: list[Statement] = []
    # If the recipe returns one of its variables, use the result's variable for it, so that no copy is needed.
    for key, variable, value in zip(keys, results, returned, strict=True):
        if key in old and recipe.params[key].is_written:
            copies += [Assign(variable, "=", old[key])] * (variable is not old[key])
            inline.known[key] = variable
        elif isinstance(value, ast.Name) and value.id not in recipe.params and variable not in old.values():
            inline.known[value.id] = variable
    for name in (name for name, param in recipe.params.items() if param.is_certain):
        inline.value_of(name)
    statements = inline.block(recipe.body)
    # A step that only writes arrays needs no comment if the kernel's docstring describes it.
    is_documented = recipe.use is Use.STEP and not recipe.results and composer.habit("docstrings")
    heading = composer.paragraph() if is_documented else composer.paragraph_for(recipe)
    if recipe.use is Use.GUARD and not composer.looping and "padding" not in recipe.traits:
        composer.writes_every_cell = False
        # Its comment says that the entry is skipped, which is false if something was written for it already.
        if composer.outputs:
            composer.withdraw(heading)
    composer.scope.body += [*copies, *statements]
    composer.lines += len(copies)
    pairs = [
        (variable, value) for variable, value in zip(results, inline.returned, strict=True) if variable is not value
    ]
    if pairs[1:] and any(variable in old.values() for variable, _ in pairs):
        # The results are assigned one after another, so the second would see the first one's new value.
        raise DeadEndError
    for variable, value in pairs:
        if into or variable in old.values():
            composer.emit(Assign(variable, "=", value))
        else:
            composer.define_as(variable, value, heading)
    return results
