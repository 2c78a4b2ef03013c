"""The move that joins a quantity over many items: a force over neighbours, a distance over shapes."""

from collections.abc import Sequence

from warpmill.generate.composition.branches import choose_among
from warpmill.generate.composition.composer import Composer
from warpmill.generate.composition.expansion import literal, plain
from warpmill.generate.composition.loads import neutral
from warpmill.generate.composition.steps import apply, fits, supply
from warpmill.generate.composition.stores import store
from warpmill.generate.composition.wording import owned_by
from warpmill.generate.recipes.model import LAUNCH, THREAD, Recipe
from warpmill.generate.tree.nodes import Assign, Expr, Statement

_FAR = 1.0e4


def _varies(composer: Composer, recipe: Recipe, index: str) -> bool:
    return any(key == index or composer.quantities[key].varies_with == index for key in recipe.takes)


def _terms(composer: Composer, index: str, end: int) -> list[Recipe]:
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
    """Warp does not replay a loop that it has not unrolled. So with an adjoint, such a loop's sum is stored at once."""
    free = (each for each in among or composer.menu.loops if each.results[0] not in composer.scope.values)
    header = composer.pick(each for each in free if fits(composer, each, end - 3))
    if header is None:
        return False
    (index,), is_unrolled = header.results, header.traits.isdisjoint(("dynamic_loop", "while"))
    is_final = composer.program.style.backward and not is_unrolled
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
        if (
            taken != index
            and not composer.quantities[taken].varies_with
            and composer.quantities[taken].owner in (THREAD, LAUNCH)
        ):
            composer.pending.append(key)
            value = supply(composer, taken, composer.program.lines + (end - composer.program.lines) // 4)
            composer.pending.pop()
            composer.scope.values[taken] = value
    total, type_ = composer.take(key), composer.type_of(quantity.type)
    noun = composer.noun(key)
    joined = quantity.joined_by
    names = [owned_by(joined.replace("sum", "total"), noun), noun if joined in noun else f"{noun}_{joined}", noun]
    if total is None or not composer.is_mutable(total):
        composer.paragraph()
        far = literal(_FAR if quantity.joined_by == "min" else -_FAR, type_)
        start = neutral(composer, type_) if quantity.joined_by == "sum" else plain("new", "", far, type_=type_)
        total = composer.assign(composer.rng.shuffled(names), total or start)

    def body(item: Expr) -> list[Statement]:
        with composer.nested(is_loop=True) as statements:
            stale = [key, *(name for name, each in composer.quantities.items() if each.varies_with == index)]
            composer.scope.values = {name: value for name, value in composer.scope.values.items() if name not in stale}
            composer.scope.values[index] = item
            composer.looping.append(index)
            term = composer.inlined(_term(composer, recipe, terms, index, end, may_skip=may_skip))
            composer.looping.pop()
            if quantity.joined_by == "sum":
                composer.emit(Assign(total, "+=", term))
            else:
                composer.emit(Assign(total, "=", plain("call", f"wp.{quantity.joined_by}", total, term)))
        return statements

    apply(composer, header, composer.program.lines + header.lines, fill=body)
    composer.hold(key, total)
    if is_final:
        store(composer, key, is_last=False)
        composer.scope.values.pop(key, None)
    return True


def _term(composer: Composer, recipe: Recipe, terms: Sequence[Recipe], index: str, end: int, may_skip: bool) -> Expr:
    guards = (each for each in composer.menu.guards if _varies(composer, each, index))
    guard = composer.pick(each for each in guards if fits(composer, each, end - recipe.lines - 2))
    if guard and may_skip and composer.chance("loop_skips"):
        apply(composer, guard, composer.program.lines + guard.lines)
    if "if" not in composer.barred and composer.chance("loop_has_a_choice"):  # noqa: SIM102
        if results := choose_among(composer, [each for each in terms if each.results == recipe.results], end - 1):
            return results[0]
    return apply(composer, recipe, end - 1)[0]
