"""Quantities, and the recipes that compute them. docs/generator.md describes the files that they are written in."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from warpmill.generate.tree.types import OPAQUE, Type, tensor, type_named

# The owners of a quantity that are not an index.
THREAD, LAUNCH = "thread", "launch"


@dataclass(frozen=True, kw_only=True)
class Quantity:
    """A value with a meaning. Recipes meet where one gives what another takes."""

    key: str
    # A type's name, or a letter that follows from the kernel's element type.
    type: str | Type
    nouns: tuple[str, ...]
    description: str
    # Who has one: each thread, the whole launch, or each item that an index quantity picks out.
    owner: str = THREAD
    # The quantity whose array it is read from, as a neighbour's position is from the positions.
    like: str = ""
    # An index on which it depends, so that a loop over that index must compute it anew.
    varies_with: str = ""
    # How several are joined into one: `sum`, `min` or `max`, or `any` of them.
    joined_by: str = ""
    is_index: bool = False
    # As a tile is: no array can hold it, and no helper is passed it.
    is_transient: bool = False
    # For a formula's result that no name describes: the description of the quantity that it was computed from.
    derived_from: str = ""


class Role(Enum):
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
    reads: int = 0
    is_written: bool = False
    # Whether every variation reads it.
    is_certain: bool = False


class Use(Enum):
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
    # Ways to say what it does.
    summaries: tuple[str, ...]
    params: Mapping[str, Parameter]
    # The keys of quantities; for a utility, a type's name.
    results: tuple[str, ...]
    body: tuple[ast.stmt, ...]
    # What stands before a statement: comments, and an empty text for a blank line.
    comments: Mapping[ast.stmt, tuple[str, ...]]
    lines: int
    # The builtins and constructs that it has, and its decorators' words.
    traits: frozenset[str]
    # Those of them that every variation of it has.
    shows: frozenset[str]
    # The quantities that it compares with a number.
    tests: frozenset[str]
    # Conditions on the element type, of which one must hold.
    elements: tuple[str, ...]
    weight: float
    # By quantity: a description to use in place of the usual one, which is false once this recipe is applied.
    descriptions: Mapping[str, str]
    # The same, unless a loop joins this recipe's result over all items.
    term_descriptions: Mapping[str, str]
    # The quantities that must keep their usual descriptions for its summaries to be true.
    rests_on: frozenset[str]
    takes: tuple[str, ...] = field(init=False)
    changes: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        takes = tuple(name for name, param in self.params.items() if param.role is Role.QUANTITY)
        object.__setattr__(self, "takes", takes)
        object.__setattr__(self, "changes", tuple(key for key in self.results if key in takes))


@dataclass(frozen=True, eq=False, kw_only=True)
class Library:
    quantities: Mapping[str, Quantity]
    constants: Mapping[str, ast.expr]
    # Each with its fields' types, by name.
    structs: Mapping[str, Mapping[str, str]]
    recipes: Mapping[str, Recipe]
    # Each number as it was written, since `1.0e-6` and `0xFF` are how people write them.
    spellings: Mapping[ast.AST, str]


def type_for(name: str | Type, element: Type) -> Type | None:
    """T is the element type and S its scalar. V is a row of it, W a column, and M the square matrix of W's length."""
    if isinstance(name, Type):
        return name
    if name not in ("T", "S", "V", "W", "M"):
        return OPAQUE if name == "opaque" else type_named(name)
    scalar, shape = element.scalar, element.shape
    return {
        "T": element,
        "S": tensor("scalar", scalar, ()),
        "V": tensor("vec", scalar, shape[-1:]),
        "W": tensor("vec", scalar, shape[:1]),
        "M": tensor("mat", scalar, shape[:1] * 2),
    }[name]


def describes(condition: str, element: Type) -> bool:
    """Whether all its words hold of the type."""
    is_plain = element.kind in ("scalar", "vec", "mat") and element.scalar != "bool"
    facts = {
        "real": element.is_float,
        "integer": "int" in element.scalar,
        "signed": element.is_float or element.scalar.startswith("int"),
        "unsigned": element.scalar.startswith("uint"),
        "linear": is_plain,
        "atomic": is_plain and element.scalar in ("real", "int32", "uint32", "int64", "uint64"),
        "square": element.kind == "mat" and element.shape[0] == element.shape[1],
        "short": element.components <= 4,
        "sequence": element.kind in ("vec", "quat", "transform"),
    }
    return all(facts.get(word, word in (element.kind, element.name, element.scalar)) for word in condition.split())
