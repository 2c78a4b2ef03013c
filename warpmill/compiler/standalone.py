"""Standalone code as the compiler process takes it: its text, and how to call its kernels."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from warpmill.system.text import headline

_WRONG_TYPE = re.compile(r"the parameter '\w+' cannot be '[^\"\n]*")
_COOPERATION = re.compile(r"__sync|_sync\b|__activemask|__shared__")


class Requirement(NamedTuple):
    """What a parameter's type must be like to take an argument. native/parameters.h has the rules."""

    form: Literal["value", "pointer", "length"]
    # Of the value, or of the numbers in the array: `f` for a float, `i` for an integer, and `s` for a struct.
    kind: str
    # Bytes of one number, and of the whole value or cell.
    number_size: int
    size: int
    # The same in words, such as "a pointer to float".
    description: str


class Parameter(NamedTuple):
    name: str
    # As the text spells it, but without qualifiers.
    type: str
    requirement: Requirement


@dataclass(frozen=True, kw_only=True)
class Function:
    """A forward or backward kernel."""

    name: str
    parameters: tuple[Parameter, ...]
    # The threads in a block, or None if the launcher may choose.
    block_dim: int | None = None
    # Whether each index of a launch gets a whole block, as for tiles, rather than one thread.
    per_block: bool = False

    def grid(self, indices: int, usual_block_dim: int) -> tuple[int, int]:
        """Return the number of blocks and their size. Some threads are always left over, to test the kernel's guard."""
        block_dim = self.block_dim or usual_block_dim
        return indices if self.per_block else indices // block_dim + 1, block_dim


@dataclass(frozen=True, kw_only=True)
class Standalone:
    # The texts in their order, by the name under which a compiler reports their errors.
    parts: dict[str, str]
    # Under the keys `forward` and, if there is one, `backward`.
    functions: dict[str, Function]

    @property
    def text(self) -> str:
        return "\n".join(self.parts.values())


def threads_cooperate(cuda: str) -> bool:
    """Tell whether a block's threads share memory or wait for each other, and so cannot simply run one by one."""
    return _COOPERATION.search(cuda) is not None


def first_error(diagnostics: str) -> str:
    """Pick a compiler's first error. One about a parameter's type is given in our own words."""
    first = headline(diagnostics)
    wrong_type = _WRONG_TYPE.search(first)
    # NVRTC cannot print a backtick.
    return wrong_type[0].replace("'", "`") if wrong_type else first
