"""The recipes that one kernel may use, indexed by what they give and take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from warpmill.generate.recipes.model import Library, Recipe, Use, describes
from warpmill.generate.tree.types import Type


@dataclass(frozen=True, eq=False, kw_only=True)
class Menu:
    steps: tuple[Recipe, ...]
    guards: tuple[Recipe, ...]
    loops: tuple[Recipe, ...]
    # By quantity: the steps that give it without taking it, and those that take it.
    providers: Mapping[str, list[Recipe]]
    consumers: Mapping[str, list[Recipe]]
    # Groups of steps that could stand in for each other.
    alternatives: tuple[list[Recipe], ...]


def _grouped(pairs: Iterable[tuple[str, Recipe]]) -> dict[str, list[Recipe]]:
    groups: dict[str, list[Recipe]] = {}
    for key, recipe in pairs:
        groups.setdefault(key, []).append(recipe)
    return groups


@cache
def menu_of(library: Library, element: Type, barred: frozenset[str]) -> Menu:
    """Without the recipes that have a barred trait, or that need what only such a recipe gives."""
    fit = [
        recipe
        for recipe in library.recipes.values()
        if recipe.traits.isdisjoint(barred) and any(describes(each, element) for each in recipe.elements)
    ]
    transient = {key for key, quantity in library.quantities.items() if quantity.is_transient}
    while True:
        given = {key for recipe in fit for key in recipe.results if key not in recipe.takes}
        kept = [recipe for recipe in fit if transient.intersection(recipe.takes) <= given]
        if len(kept) == len(fit):
            break
        fit = kept
    steps = [recipe for recipe in fit if recipe.use is Use.STEP]
    kinds = _grouped((f"{step.results} {step.changes}", step) for step in steps if step.results)
    return Menu(
        steps=tuple(steps),
        guards=tuple(recipe for recipe in fit if recipe.use is Use.GUARD),
        loops=tuple(recipe for recipe in fit if recipe.use is Use.LOOP),
        providers=_grouped((key, step) for step in steps if not step.changes for key in step.results),
        consumers=_grouped((key, step) for step in steps for key in step.takes),
        alternatives=tuple(group for group in kinds.values() if group[1:] and transient.isdisjoint(group[0].results)),
    )
