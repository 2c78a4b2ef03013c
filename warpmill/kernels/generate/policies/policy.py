"""The weights that make a kernel type, and the limits that all types keep to."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, TypeVar

from warpmill.kernels.generate.rng import Rng
from warpmill.kernels.generate.tree.types import (
    Type,
)

T = TypeVar("T")


class Size(NamedTuple):
    # Lines of body, in the kernel and its helpers together.
    least: int
    most: int
    # Operations once loops are unrolled, which is what the IR's length follows.
    operations: int
    # Past this many parameters, old ones are used again.
    params: int


# An array argument adds about as much to the IR as this many operations.
ARRAY_OPERATIONS = 3

# A variable that may be larger than this is added to others, but no longer multiplied.
LARGE_VALUE = 60.0
# No value may be larger than this, which leaves integers and products of floats far from overflow.
HUGE_VALUE = 1e9
MAX_UNROLLED_ITERATIONS = 12
MAX_NESTING = 3
MAX_UNUSED = 4


@dataclass(frozen=True)
class Policy:
    # The moves that show what the type is named for. One is always made.
    signature: tuple[str, ...]
    motifs: tuple[str, ...]
    _: KW_ONLY
    moves: Mapping[str, float]
    groups: Mapping[str, float]
    values: Mapping[Type, float]
    ranks: Mapping[int, float]
    # The rest are chances: for a kernel,
    backward: float
    double: float
    call_spelling: float
    narrow_storage: float
    # and for an operand.
    uniform: float
    named_load: float
    deeper: float
    # Of every other choice, by the name under which a move asks for it: between yes and no, and among several.
    chances: Mapping[str, float]
    choices: Mapping[str, Mapping[Any, float]]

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
    # By kernel type.
    policies: Mapping[str, Policy]
    sizes: Mapping[str, Size]
    # What the size `mixed` is made of.
    size_mix: Mapping[str, float]
