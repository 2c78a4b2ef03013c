"""The recipe of one kernel."""

from dataclasses import dataclass

from warpmill.errors import UsageError
from warpmill.generate.policies.versions import NEWEST_VERSION, VERSIONS
from warpmill.records.rng import Rng

MAX_SEED = 2**63 - 1


def check_seed(seed: int) -> None:
    if type(seed) is not int or not 0 <= seed <= MAX_SEED:
        raise UsageError(f"a seed is a whole number from 0 to {MAX_SEED}, not {seed!r}")


@dataclass(frozen=True)
class KernelSpec:
    """All that decides a kernel's source. The size `mixed` is replaced by one that the seed chooses."""

    kernel_type: str
    seed: int
    size: str = "mixed"
    generator_version: int = NEWEST_VERSION

    def __post_init__(self) -> None:
        # A spec of an unknown version may be held. Only generating it is refused.
        version = VERSIONS.get(self.generator_version, VERSIONS[NEWEST_VERSION])
        if self.kernel_type not in version.policies:
            raise UsageError(f"unknown kernel type {self.kernel_type!r}; choose from {', '.join(version.policies)}")
        check_seed(self.seed)
        if self.size == "mixed":
            object.__setattr__(self, "size", Rng(f"size/{self.seed}").weighted(version.size_mix))
        elif self.size not in version.sizes:
            raise UsageError(f"unknown size {self.size!r}; choose from {', '.join(version.sizes)}, mixed")
