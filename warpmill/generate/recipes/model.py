"""Quantities, the recipes that compute them, and the menu of one kernel. docs/generator.md describes their files."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property, lru_cache

from warpmill.generate.types import OPAQUE, Type, tensor, type_named

# A quantity belongs to each thread, to the whole launch, or to the items that an index picks out.
THREAD, LAUNCH = "thread", "launch"


@dataclass(frozen=True, kw_only=True)
class Quantity:
    """A value with a meaning, such as a force. One recipe can feed another that takes the quantity it gives."""

    key: str
    # A type's name, or a letter that follows from the kernel's element type.
    type: str | Type
    nouns: tuple[str, ...]
    description: str
    # THREAD, LAUNCH or the key of an index.
    owner: str = THREAD
    # Another quantity whose array this one is read from. A neighbour's position is read from the positions.
    like: str = ""
    # An index on which it depends, so that a loop over that index must compute it anew.
    varies_with: str = ""
    # How several values may be reduced to one: by `sum`, `min` or `max`. A formula's result allows `any`.
    joined_by: str = ""
    is_index: bool = False
    # True of a value such as a tile, which can neither be stored in an array nor passed to a helper.
    is_transient: bool = False
    # Set for a formula's result whose name does not describe it: the description of the formula's first operand.
    derived_from: str = ""


class Role(Enum):
    """What a recipe's parameter stands for."""

    QUANTITY = auto()
    ARRAY = auto()
    # The same for the whole launch. With a default it may also be a literal or a constant.
    SETTING = auto()


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    role: Role
    type: str = ""
    rank: int = 0
    default: ast.expr | None = None
    # How often the recipe's body names it.
    reads: int = 0
    is_written: bool = False
    # Whether it is read whichever way the recipe's `one_of` choices go.
    is_certain: bool = False


class Use(Enum):
    """The part that a recipe plays in a kernel."""

    # Gives quantities, or changes them, or only writes its own arrays.
    STEP = auto()
    # Leaves the kernel, or an iteration.
    GUARD = auto()
    # Yields an index to a body that is composed inside it.
    LOOP = auto()
    # Is only called by other recipes.
    UTILITY = auto()


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe:
    name: str
    use: Use
    # Alternative sentences that say what it does.
    summaries: tuple[str, ...]
    params: Mapping[str, Parameter]
    # The keys of quantities; for a utility, a type's name.
    results: tuple[str, ...]
    body: tuple[ast.stmt, ...]
    # The comments above each statement. An empty string stands for a blank line.
    comments: Mapping[ast.stmt, tuple[str, ...]]
    lines: int
    # Every name in its body, and the variables of its `for` loops.
    names: frozenset[str]
    loop_variables: frozenset[str]
    # The names of the builtins and constructs that it uses, and of its decorators.
    traits: frozenset[str]
    # The traits that it has whichever way its `one_of` choices go.
    shows: frozenset[str]
    # The quantities that it compares with a number.
    tests: frozenset[str]
    # Conditions on the element type, of which one must hold.
    elements: tuple[str, ...]
    weight: float
    # By quantity: a description to use in place of the usual one, which is false once this recipe is applied.
    descriptions: Mapping[str, str]
    # Like `descriptions`, but used only when no loop reduces this recipe's result over all items.
    term_descriptions: Mapping[str, str]
    # The quantities that must keep their usual descriptions for its summaries to be true.
    rests_on: frozenset[str]

    @cached_property
    def takes(self) -> tuple[str, ...]:
        """The quantities among its parameters."""
        return tuple(name for name, param in self.params.items() if param.role is Role.QUANTITY)

    @cached_property
    def changes(self) -> tuple[str, ...]:
        """The quantities that it both takes and gives."""
        return tuple(key for key in self.results if key in self.takes)

    @cached_property
    def written_rank(self) -> int:
        """The most dimensions of any array that it writes."""
        return max((param.rank for param in self.params.values() if param.is_written), default=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Library:
    """All that a domain's `.recipes` files define."""

    quantities: Mapping[str, Quantity]
    constants: Mapping[str, ast.expr]
    # By struct: the type of each field.
    structs: Mapping[str, Mapping[str, str]]
    recipes: Mapping[str, Recipe]
    # Each number as it was written, since `1.0e-6` and `0xFF` are how people write them.
    spellings: Mapping[ast.AST, str]


def type_for(name: str | Type, element: Type) -> Type | None:
    """Look up a type. T is the element type, S its scalar, V a row, W a column, and M a square matrix of W's length."""
    if isinstance(name, Type):
        return name
    return _special_types(element).get(name) or type_named(name)


@cache
def _special_types(element: Type) -> dict[str, Type]:
    scalar, shape = element.scalar, element.shape
    return {
        "opaque": OPAQUE,
        "T": element,
        "S": tensor("scalar", scalar, ()),
        "V": tensor("vec", scalar, shape[-1:]),
        "W": tensor("vec", scalar, shape[:1]),
        "M": tensor("mat", scalar, shape[:1] * 2),
    }


@lru_cache(maxsize=4096)
def describes(condition: str, element: Type) -> bool:
    """Whether every word of a condition such as `vec real` is true of the type."""
    is_plain = element.kind in ("scalar", "vec", "mat") and element.scalar != "bool"
    facts = {
        "real": element.is_float,
        "integer": "int" in element.scalar,
        "signed": element.is_float or element.scalar.startswith("int"),
        "linear": is_plain,
        "atomic": is_plain and element.scalar in ("real", "int32", "uint32", "int64", "uint64"),
        "short": element.components <= 4,
        "sequence": element.kind in ("vec", "quat", "transform"),
    }
    return all(facts.get(word, word in (element.kind, element.name, element.scalar)) for word in condition.split())


@dataclass(frozen=True, eq=False, kw_only=True)
class Menu:
    """The recipes that one kernel may use, indexed by what they give and take."""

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
    """Build the menu, leaving out recipes that have a barred trait or need a value that only such a recipe gives."""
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
