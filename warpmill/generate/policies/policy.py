"""The weights that make a kernel type, and the limits that all types keep to."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, TypeVar

from warpmill.generate.tree.types import Type
from warpmill.records.rng import Rng

T = TypeVar("T")


class Size(NamedTuple):
    # Lines of body, in the kernel and its helpers together.
    least: int
    most: int
    # Operations once loops are unrolled, which is what the IR's length follows.
    operations: int
    # Past this many parameters, random moves use old ones again.
    params: int = 0


# An array argument adds about as much to the IR as this many operations.
ARRAY_OPERATIONS = 3

# A variable that may be larger than this is added to others, but no longer multiplied.
LARGE_VALUE = 60.0
# No value may be larger than this, which leaves integers and products of floats far from overflow.
HUGE_VALUE = 1e9
MAX_UNROLLED_ITERATIONS = 12
MAX_NESTING = 3
MAX_UNUSED = 4


@dataclass(frozen=True, kw_only=True)
class Operation:
    """What Warp's table does not say of a builtin."""

    group: str
    # Names for its result, in which `{}` stands for its operand's.
    result: str
    # Those of these names that must not be used to describe the result in a docstring.
    loose_names: frozenset[str] = frozenset()
    # By parameter: a precondition, and names for an input that is made for it.
    needs: Mapping[str, str]
    nouns: Mapping[str, str]
    # What is known of its result, and the ranges on which it would do nothing.
    range: str = ""
    idle_on: tuple[str, ...] = ()
    # An operator, `new` or `index`, if it is not written as a call.
    syntax: str = ""
    # Conditions on its operand's type, of which one must hold.
    types: tuple[str, ...] = ("",)
    has_gradient: bool = True
    # Zero for the weight that follows from its real uses.
    weight: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Domain:
    """A field of work: the recipes that may meet in one kernel, and what one of its threads stands for."""

    package: str
    operations: Mapping[str, Operation]
    files: tuple[str, ...]
    subjects: str
    # For `wp.tid()`, with `{}` for the subject.
    index_names: tuple[str, ...]
    # The weights of the types that recipes call T. Without any, the policy's.
    elements: Mapping[Type, float]
    # The quantity that a formula may begin with.
    start: str = ""
    is_tiled: bool = False
    allows_half: bool = False

    @property
    def axes(self) -> int:
        return len(self.index_names[0].split())


@dataclass(frozen=True)
class Policy:
    # What the type is named for: moves of which one is always made, or traits of which a composed kernel has one.
    signature: tuple[str, ...]
    motifs: tuple[str, ...] = ()
    _: KW_ONLY
    moves: Mapping[str, float]
    # The weights of groups of operations, and of types.
    groups: Mapping[str, float]
    values: Mapping[Type, float]
    # Of a launch's dimensions; in a composed kernel, of those that only count worlds or batches.
    ranks: Mapping[int, float]
    # Chances: for a kernel,
    backward: float
    call_spelling: float
    double: float = 0.0
    narrow_storage: float = 0.0
    # and for an operand of a random move.
    uniform: float = 0.0
    named_load: float = 0.0
    deeper: float = 0.0
    # Of every other choice, by the name under which a move asks for it: between yes and no, and among several.
    chances: Mapping[str, float]
    choices: Mapping[str, Mapping[Any, float]]
    # Traits of recipes that the type never has.
    barred: tuple[str, ...] = ()
    # Options of Warp's that the module switches off.
    switched_off: tuple[str, ...] = ()

    def reshuffled(self, rng: Rng) -> "Policy":
        """Each kernel gets tastes of its own, so that kernels differ in kind and not only in detail."""

        def skewed(weights: Mapping[T, float]) -> dict[T, float]:
            return {key: weight * rng.pick((0.2, 0.6, 1.0, 1.0, 2.5)) for key, weight in weights.items()}

        return replace(
            self,
            moves=skewed(self.moves),
            groups=skewed(self.groups),
            values=skewed(self.values),
            named_load=self.named_load * rng.pick((0.2, 1.0, 1.5)),
            deeper=self.deeper * rng.pick((0.6, 1.0, 1.3)),
        )


@dataclass(frozen=True, kw_only=True)
class GeneratorVersion:
    # Whether its kernels are `grown` of random moves or `composed` of recipes.
    plan: str
    # By kernel type.
    policies: Mapping[str, Policy]
    sizes: Mapping[str, Size]
    # What the size `mixed` is made of.
    size_mix: Mapping[str, float]
    # How many seeds of each type the default mix has in a round.
    type_mix: Mapping[str, int]
