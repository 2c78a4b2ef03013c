"""The moves that add control flow: choices, options, guards and loops."""

from collections import Counter
from collections.abc import Sequence

from warpmill.generate.composition.composer import AXES, Composer
from warpmill.generate.composition.loads import is_given, neutral
from warpmill.generate.composition.steps import apply, fits, supply
from warpmill.generate.composition.stores import store
from warpmill.generate.composition.wording import camel_case, owned_by
from warpmill.generate.recipes.model import LAUNCH, THREAD, Quantity, Recipe
from warpmill.generate.tree import Assign, Branch, Expr, Param, Statement, infix, literal, plain
from warpmill.generate.types import BOOL, INT, Type

_MAX_ARMS, _MAX_GUARDS = 5, 2
# A minimum starts at this value, and a maximum at its negative.
_FAR = 1.0e4


def _input(composer: Composer, noun: str, type_: Type, description: str, owner: str, end: int) -> Expr:
    """Add an input of the kernel to serve as a tag or a flag, and read it."""
    key = noun if owner in (THREAD, LAUNCH) else f"{owner}_{noun}"
    composer.quantities[key] = Quantity(key=key, type=type_, nouns=(noun,), description=description, owner=owner)
    return supply(composer, key, end, is_named=type_ is INT)


def _labels(composer: Composer, noun: str, recipes: Sequence[Recipe]) -> list[Expr]:
    """Make the case label of each recipe, named by the words that set its name apart from the others."""
    shared = set.intersection(*(set(recipe.name.split("_")) for recipe in recipes))
    names = ["_".join(w for w in recipe.name.split("_") if w not in shared) or recipe.name for recipe in recipes]
    match composer.convention("case_labels"):
        case "enum":
            enum = composer.module_names.fresh([camel_case(noun)], unlike=composer.names)
            composer.enums[enum] = tuple(name.upper() for name in names)
            return [plain("member", name.upper(), plain("name", enum)) for name in names]
        case "constants":
            prefix = noun.rpartition("_")[0]
            return [composer.constant(f"{prefix}_{name}", literal(n, INT)) for n, name in enumerate(names[:-1])]
    return [literal(n, INT) for n in range(len(recipes))]


def _choose_among(composer: Composer, group: Sequence[Recipe], end: int) -> list[Expr]:
    """Emit an if/elif chain on a tag, with one recipe in each arm. Return its results, or none if no two fit."""
    recipes, lines = list[Recipe](), composer.lines + 1
    for recipe in composer.rng.shuffled(group)[: composer.rng.between(2, _MAX_ARMS)]:
        if fits(composer, recipe, end) and lines + recipe.lines + 1 <= end:
            recipes.append(recipe)
            lines += recipe.lines + 1
    if len(recipes) < 2:
        return []
    keys, taken = recipes[0].results, Counter(key for recipe in recipes for key in recipe.takes)
    composer.pending += [key for key in keys if key not in taken]
    # Supply the inputs that all arms share once, before the chain.
    for key in (key for key, count in taken.items() if count == len(recipes)):
        composer.hold(key, supply(composer, key, composer.lines + end - lines))
    composer.pending = [key for key in composer.pending if key not in keys]
    # In a loop each item has a tag of its own.
    owner = composer.looping[-1] if composer.looping else THREAD
    about = keys[0] if owner == THREAD else owner
    noun = f"{about}_{composer.choose('tag_nouns')}"
    description = f"which {about} applies" if owner == THREAD else f"which formula applies to each {owner}"
    tag = _input(composer, noun, INT, description.replace("_", " "), owner, end)
    labels, arms = _labels(composer, noun, recipes), list[tuple[Expr | None, tuple[Statement, ...]]]()
    nouns = [[f"new_{composer.noun(key)}"] * (key in taken) + composer.nouns(key) for key in keys]
    results = [composer.local(names, composer.quantity_type(key)) for key, names in zip(keys, nouns, strict=True)]
    for position, recipe in enumerate(recipes):
        with composer.nested() as body:
            apply(composer, recipe, composer.lines + recipe.lines + (end - lines) // len(recipes), results)
        arms.append((infix(tag, "==", labels[position]) if position < len(recipes) - 1 else None, tuple(body)))
    composer.paragraph(f"Select by {noun.replace('_', ' ')}.", f"Dispatch on the {noun.replace('_', ' ')}.")
    composer.emit(Branch(tuple(arms)))
    composer.traits |= {"if", "else", "chain"} if recipes[2:] else {"if", "else"}
    return results


def choice(composer: Composer, end: int) -> bool:
    """Add an if/elif chain over recipes that give the same quantities."""
    known, unused = composer.scope.values, composer.scope.unused
    groups = [g for g in composer.menu.alternatives if all(k in g[0].changes or k not in known for k in g[0].results)]
    if "if" in composer.barred or not groups:
        return False
    following = [group for group in groups if all(any(key in unused for key in each.takes) for each in group)]
    group = composer.rng.pick(following or groups)
    results = _choose_among(composer, group, end)
    for key, value in zip(group[0].results, results, strict=False):
        composer.hold(key, value)
    return bool(results)


def _switch(composer: Composer, recipe: Recipe, own_arrays: Sequence[Param], end: int) -> Expr:
    """Make the condition that switches a step on. `own_arrays` are the arrays that only this step reads."""
    name = recipe.name
    if own_arrays:
        present = is_given(composer, plain("name", own_arrays[0].name))
        is_joined = composer.chance("switch_has_a_flag_too")
        return infix(present, "and", _switch(composer, recipe, (), end)) if is_joined else present
    match composer.choose("switch"):
        case "static":
            composer.traits.add("static")
            return plain(
                "call", "wp.static", composer.constant(f"{'use_' * (not recipe.changes)}{name}", literal(1, BOOL))
            )
        case "bit":
            flags = _input(composer, "options", INT, "bit mask of the enabled steps", THREAD, end)
            bit = composer.constant(f"option_{name}", literal(1 << len(composer.applied) % 4, INT))
            test = infix(flags, "&", bit)
            return test if composer.habit("tests_integers") else infix(test, "!=", literal(0, INT))
        case kind:
            type_ = INT if composer.habit("tests_integers") else BOOL
            noun, owner = f"{'do' if recipe.changes else 'use'}_{name}", LAUNCH if kind == "uniform" else THREAD
            return _input(composer, noun, type_, f"whether the {name.replace('_', ' ')} step applies", owner, end)


def option(composer: Composer, end: int) -> bool:
    """Add a step under a flag. It changes an unused value, or adds a term to it."""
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
        # Forget the new arrays, or a later step could read them when the caller has not passed them.
        composer.storage, composer.recipe_arrays = arrays
    test = _switch(composer, recipe, own, end)
    composer.paragraph()
    composer.emit(Branch(((test, tuple(body)),)))
    composer.hold(key, variable)
    composer.traits.add("if")
    return True


def guard(composer: Composer, end: int) -> bool:
    """Add an early return. There are few, as each leaves fewer threads. Later ones test only values at hand."""
    known, is_early = composer.scope.values, not composer.applied
    if sum(recipe in composer.menu.guards for recipe in composer.applied) >= _MAX_GUARDS:
        return False
    fitting = (each for each in composer.menu.guards if fits(composer, each, end))
    own = (each for each in fitting if all(key in known or (is_early and _is_own(composer, key)) for key in each.takes))
    recipe = composer.pick(each for each in own if is_early or set(each.takes) - set(AXES))
    if recipe is None:
        return False
    unused = dict(composer.scope.unused)
    apply(composer, recipe, composer.lines + recipe.lines)
    # Being tested by a guard does not count as a use, so the value must still reach an output.
    composer.scope.unused = unused | composer.scope.unused
    composer.paragraph()
    return True


def _is_own(composer: Composer, key: str) -> bool:
    """Whether the quantity can simply be read from the thread's own cell."""
    quantity = composer.quantities[key]
    return quantity.owner == THREAD and not (quantity.varies_with or quantity.is_transient)


def _varies(composer: Composer, recipe: Recipe, index: str) -> bool:
    """Whether the recipe takes a loop's index, or a value that depends on it."""
    return any(key == index or composer.quantities[key].varies_with == index for key in recipe.takes)


def _terms(composer: Composer, index: str, end: int) -> list[Recipe]:
    """List the recipes whose result a loop over this index could reduce."""
    single = (each for each in composer.menu.steps if len(each.results) == 1 and not each.changes)
    return [
        recipe
        for recipe in single
        if composer.quantities[recipe.results[0]].joined_by in ("sum", "min", "max")
        and (recipe.results[0] not in composer.scope.values or recipe.results[0] in composer.scope.unused)
        and _varies(composer, recipe, index)
        and fits(composer, recipe, end)
    ]


def loop(composer: Composer, end: int, among: Sequence[Recipe] = ()) -> bool:
    """Add a loop that reduces a quantity over many items, such as a force over neighbours.

    Warp's adjoint does not replay a loop that is not unrolled, so a later step would get a wrong gradient from the
    sum. In a kernel with an adjoint, the sum of such a loop is therefore stored at once and not used again.
    """
    free = (each for each in among or composer.menu.loops if each.results[0] not in composer.scope.values)
    header = composer.pick(each for each in free if fits(composer, each, end - 3))
    if header is None:
        return False
    (index,), is_unrolled = header.results, header.traits.isdisjoint(("dynamic_loop", "while"))
    is_final = composer.style.backward and not is_unrolled
    may_skip = not is_unrolled and "steps_by_hand" not in header.traits
    terms = _terms(composer, index, end - header.lines - 1)
    recipe = composer.pick(
        each for each in terms if not is_final or composer.quantities[each.results[0]].joined_by == "sum"
    )
    if recipe is None:
        return False
    (key,) = recipe.results
    quantity = composer.quantities[key]
    for taken in recipe.takes:
        needed = composer.quantities[taken]
        # What is the same in every iteration is supplied before the loop.
        if taken != index and not needed.varies_with and needed.owner in (THREAD, LAUNCH):
            composer.pending.append(key)
            value = supply(composer, taken, composer.lines + (end - composer.lines) // 4)
            composer.pending.pop()
            composer.scope.values[taken] = value
    total, type_ = composer.take(key), composer.type_of(quantity.type)
    noun = composer.noun(key)
    joined = quantity.joined_by
    names = [owned_by(joined.replace("sum", "total"), noun), noun if joined in noun else f"{noun}_{joined}", noun]
    if total is None or not composer.is_mutable(total):
        composer.paragraph()
        far = literal(_FAR if joined == "min" else -_FAR, type_)
        start = neutral(composer, type_) if joined == "sum" else plain("new", "", far, type_=type_)
        total = composer.assign(composer.rng.shuffled(names), total or start)

    def body(item: Expr) -> list[Statement]:
        with composer.nested() as statements:
            stale = [key, *(name for name, each in composer.quantities.items() if each.varies_with == index)]
            composer.scope.values = {name: value for name, value in composer.scope.values.items() if name not in stale}
            composer.scope.values[index] = item
            composer.looping.append(index)
            term = composer.inlined(_term(composer, recipe, terms, index, end, may_skip=may_skip))
            composer.looping.pop()
            if joined == "sum":
                composer.emit(Assign(total, "+=", term))
            else:
                composer.emit(Assign(total, "=", plain("call", f"wp.{joined}", total, term)))
        return statements

    apply(composer, header, composer.lines + header.lines, fill=body)
    composer.hold(key, total)
    if is_final:
        store(composer, key, is_last=False)
        composer.scope.values.pop(key, None)
    return True


def _term(composer: Composer, recipe: Recipe, terms: Sequence[Recipe], index: str, end: int, may_skip: bool) -> Expr:
    """Compose one iteration of a loop, and return its term. It may skip items, or choose among `terms`."""
    guards = (each for each in composer.menu.guards if _varies(composer, each, index))
    guard = composer.pick(each for each in guards if fits(composer, each, end - recipe.lines - 2))
    if guard and may_skip and composer.chance("loop_skips"):
        apply(composer, guard, composer.lines + guard.lines)
    if "if" not in composer.barred and composer.chance("loop_has_a_choice"):  # noqa: SIM102
        if results := _choose_among(composer, [each for each in terms if each.results == recipe.results], end - 1):
            return results[0]
    return apply(composer, recipe, end - 1)[0]
