"""Moves that put recipes under conditions."""

from collections import Counter
from collections.abc import Sequence

from warpmill.generate.composition.composer import AXES, Composer, fresh
from warpmill.generate.composition.expansion import constant, infix, literal, plain
from warpmill.generate.composition.loads import is_given
from warpmill.generate.composition.steps import apply, fits, supply
from warpmill.generate.composition.wording import camel_case
from warpmill.generate.recipes.model import LAUNCH, THREAD, Quantity, Recipe
from warpmill.generate.tree.nodes import Assign, Branch, Expr, Param, Statement
from warpmill.generate.tree.types import BOOL, INT, Type

_MAX_ARMS, _MAX_GUARDS = 5, 2


def _input(composer: Composer, noun: str, type_: Type, description: str, owner: str, end: int) -> Expr:
    key = noun if owner in (THREAD, LAUNCH) else f"{owner}_{noun}"
    composer.quantities[key] = Quantity(key=key, type=type_, nouns=(noun,), description=description, owner=owner)
    return supply(composer, key, end, is_named=type_ is INT)


def _labels(composer: Composer, noun: str, recipes: Sequence[Recipe]) -> list[Expr]:
    """Each recipe's number, named by the words that set it apart."""
    shared = set.intersection(*(set(recipe.name.split("_")) for recipe in recipes))
    names = ["_".join(w for w in recipe.name.split("_") if w not in shared) or recipe.name for recipe in recipes]
    match composer.convention("case_labels"):
        case "enum":
            enum = fresh(composer.program.names, [camel_case(noun)], unlike=composer.names)
            composer.enums[enum] = tuple(name.upper() for name in names)
            return [plain("member", name.upper(), plain("name", enum)) for name in names]
        case "constants":
            prefix = noun.rpartition("_")[0]
            return [constant(composer, f"{prefix}_{name}", literal(n, INT)) for n, name in enumerate(names[:-1])]
    return [literal(n, INT) for n in range(len(recipes))]


def choose_among(composer: Composer, group: Sequence[Recipe], end: int) -> list[Expr]:
    """An if/elif chain on a tag, with one of the recipes in each arm. Gives the results, or none if two do not fit."""
    recipes, lines = list[Recipe](), composer.program.lines + 1
    for recipe in composer.rng.shuffled(group)[: composer.rng.between(2, _MAX_ARMS)]:
        if fits(composer, recipe, end) and lines + recipe.lines + 1 <= end:
            recipes.append(recipe)
            lines += recipe.lines + 1
    if len(recipes) < 2:
        return []
    keys, taken = recipes[0].results, Counter(key for recipe in recipes for key in recipe.takes)
    composer.pending += [key for key in keys if key not in taken]
    # What every arm reads is read once, before them.
    for key in (key for key, count in taken.items() if count == len(recipes)):
        composer.hold(key, supply(composer, key, composer.program.lines + end - lines))
    composer.pending = [key for key in composer.pending if key not in keys]
    # In a loop each item has a tag of its own.
    owner = composer.looping[-1] if composer.looping else THREAD
    about = keys[0] if owner == THREAD else owner
    noun = f"{about}_{composer.choose('tag_nouns')}"
    description = f"which {about} applies" if owner == THREAD else f"which formula applies to each {owner}"
    tag = _input(composer, noun, INT, description.replace("_", " "), owner, end)
    labels, arms = _labels(composer, noun, recipes), list[tuple[Expr | None, tuple[Statement, ...]]]()
    nouns = [[f"new_{composer.noun(key)}"] * (key in taken) + composer.nouns(key) for key in keys]
    results = [
        composer.local(names, composer.type_of(composer.quantities[key].type))
        for key, names in zip(keys, nouns, strict=True)
    ]
    for position, recipe in enumerate(recipes):
        with composer.nested() as body:
            apply(composer, recipe, composer.program.lines + recipe.lines + (end - lines) // len(recipes), results)
        arms.append((infix(tag, "==", labels[position]) if position < len(recipes) - 1 else None, tuple(body)))
    composer.paragraph(f"Select by {noun.replace('_', ' ')}.", f"Dispatch on the {noun.replace('_', ' ')}.")
    composer.emit(Branch(tuple(arms)))
    composer.traits |= {"if", "else", "chain"} if recipes[2:] else {"if", "else"}
    return results


def choice(composer: Composer, end: int) -> bool:
    known, unused = composer.scope.values, composer.scope.unused
    groups = [g for g in composer.menu.alternatives if all(k in g[0].changes or k not in known for k in g[0].results)]
    if "if" in composer.barred or not groups:
        return False
    following = [group for group in groups if all(any(key in unused for key in each.takes) for each in group)]
    group = composer.rng.pick(following or groups)
    results = choose_among(composer, group, end)
    for key, value in zip(group[0].results, results, strict=False):
        composer.hold(key, value)
    return bool(results)


def _switch(composer: Composer, recipe: Recipe, own_arrays: Sequence[Param], end: int) -> Expr:
    """`own_arrays` are those that only the step reads."""
    name = recipe.name
    if own_arrays:
        present = is_given(composer, plain("name", own_arrays[0].name))
        is_joined = composer.chance("switch_has_a_flag_too")
        return infix(present, "and", _switch(composer, recipe, (), end)) if is_joined else present
    match composer.choose("switch"):
        case "static":
            composer.traits.add("static")
            return plain(
                "call", "wp.static", constant(composer, f"{'use_' * (not recipe.changes)}{name}", literal(1, BOOL))
            )
        case "bit":
            flags = _input(composer, "options", INT, "bit mask of the enabled steps", THREAD, end)
            bit = constant(composer, f"option_{name}", literal(1 << len(composer.applied) % 4, INT))
            return (
                infix(flags, "&", bit)
                if composer.habit("tests_integers")
                else infix(infix(flags, "&", bit), "!=", literal(0, INT))
            )
        case kind:
            type_ = INT if composer.habit("tests_integers") else BOOL
            noun, owner = f"{'do' if recipe.changes else 'use'}_{name}", LAUNCH if kind == "uniform" else THREAD
            return _input(composer, noun, type_, f"whether the {name.replace('_', ' ')} step applies", owner, end)


def option(composer: Composer, end: int) -> bool:
    """A change to an unused value, or another term of it, that a flag switches on."""
    unused = {key: value for key, value in composer.scope.unused.items() if not composer.quantities[key].is_transient}
    changes = (each for key in unused for each in composer.menu.consumers.get(key, ()) if each.results == (key,))
    sums = (key for key in unused if composer.quantities[key].joined_by == "sum")
    terms = (each for key in sums for each in composer.menu.providers.get(key, ()) if each.results == (key,))
    recipe = composer.pick(each for each in (*changes, *terms) if fits(composer, each, end - 2))
    if recipe is None or "if" in composer.barred:
        return False
    (key,) = recipe.results
    variable = unused[key] if composer.is_mutable(unused[key]) else composer.assign(composer.nouns(key), unused[key])
    composer.hold(key, variable)
    known, arrays = len(composer.inputs), (dict(composer.storage), dict(composer.recipe_arrays))
    with composer.nested() as body:
        if recipe.changes:
            apply(composer, recipe, end - 1, [variable])
        else:
            del composer.scope.values[key]
            composer.emit(Assign(variable, "+=", composer.inlined(apply(composer, recipe, end - 1)[0])))
    own = [param for param in composer.inputs[known:] if param.rank and not param.indexed]
    own = own if not composer.habit("settings_in_arrays") and composer.chance("switch_is_an_array") else []
    if own:
        # Or else a later step could read them though they are not given.
        composer.storage, composer.recipe_arrays = arrays
    test = _switch(composer, recipe, own, end)
    composer.paragraph()
    composer.emit(Branch(((test, tuple(body)),)))
    composer.hold(key, variable)
    composer.traits.add("if")
    return True


def guard(composer: Composer, end: int) -> bool:
    """Few, since each leaves fewer threads to reach the rest. Later ones test only what is already in hand."""
    known, is_early = composer.scope.values, not composer.applied
    if sum(recipe in composer.menu.guards for recipe in composer.applied) >= _MAX_GUARDS:
        return False
    fitting = (each for each in composer.menu.guards if fits(composer, each, end))
    own = (each for each in fitting if all(key in known or (is_early and _is_own(composer, key)) for key in each.takes))
    recipe = composer.pick(each for each in own if is_early or set(each.takes) - set(AXES))
    if recipe is None:
        return False
    unused = dict(composer.scope.unused)
    apply(composer, recipe, composer.program.lines + recipe.lines)
    # A value that has only been tested is still wanted for its own sake.
    composer.scope.unused = unused | composer.scope.unused
    composer.paragraph()
    return True


def _is_own(composer: Composer, key: str) -> bool:
    quantity = composer.quantities[key]
    return quantity.owner == THREAD and not (quantity.varies_with or quantity.is_transient)
