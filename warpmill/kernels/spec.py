"""The recipe of one kernel."""

from dataclasses import dataclass

from warpmill.errors import UsageError
from warpmill.kernels.dice import Dice
from warpmill.kernels.policy import KERNEL_TYPES, SIZE_MIX, SIZES

# Raise this whenever any spec's source changes. The golden test insists.
GENERATOR_VERSION = 1
MAX_SEED = 2**63 - 1


@dataclass(frozen=True)
class KernelSpec:
    """All that decides a kernel's source. The size `mixed` is replaced by one that the seed chooses."""

    kernel_type: str
    seed: int
    size: str = "mixed"
    generator_version: int = GENERATOR_VERSION

    def __post_init__(self) -> None:
        if self.kernel_type not in KERNEL_TYPES:
            raise UsageError(f"unknown kernel type {self.kernel_type!r}; choose from {', '.join(KERNEL_TYPES)}")
        if type(self.seed) is not int or not 0 <= self.seed <= MAX_SEED:
            raise UsageError(f"a seed is a whole number from 0 to {MAX_SEED}, not {self.seed!r}")
        if self.size == "mixed":
            object.__setattr__(self, "size", Dice(f"size/{self.seed}").weighted(SIZE_MIX))
        elif self.size not in SIZES:
            raise UsageError(f"unknown size {self.size!r}; choose from {', '.join(SIZES)}, mixed")
