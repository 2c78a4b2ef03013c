"""What can be asked of the generator: its version, kernel types and sizes, mixes of those, and one kernel's spec."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from warpmill.errors import UsageError
from warpmill.records.rng import Rng

GENERATOR_VERSION = 2
MAX_SEED = 2**63 - 1
MAX_WEIGHT = 1000
# The default mixes. Their order and weights decide which type and size a seed gets.
KERNEL_TYPES = {
    "arithmetic": 3, "conditional": 2, "loop": 2, "math": 2, "vector": 2, "atomic": 3, "nested": 1, "multi_cond": 2,
    "combined": 1, "scalar_param": 3, "matrix": 2, "transform": 3, "struct": 2, "helper": 2, "stencil": 2,
    "gather_scatter": 2, "dynamic_loop": 5, "integer": 3, "random": 1, "tile": 1, "mesh": 1, "hash_grid": 1, "bvh": 1,
    "tile_algebra": 1, "linalg": 2, "static": 1,
}  # fmt: skip
SIZES = {"small": 0.1, "medium": 0.56, "large": 0.29, "huge": 0.05}


def check_seed(seed: int) -> None:
    if type(seed) is not int or not 0 <= seed <= MAX_SEED:
        raise UsageError(f"a seed is a whole number from 0 to {MAX_SEED}, not {seed!r}")


def check_generator_version(version: int) -> None:
    if version == 1:
        raise UsageError("generator version 1 was removed; CHANGELOG.md names the commit that still has it")
    if version != GENERATOR_VERSION:
        raise UsageError(f"unknown generator version {version}; this warpmill has {GENERATOR_VERSION}")


@dataclass(frozen=True)
class KernelSpec:
    """All that decides a kernel's source. The size `mixed` is replaced by one that the seed chooses."""

    kernel_type: str
    seed: int
    size: str = "mixed"
    # A stored row's spec may name an older version. Such a spec is valid, but cannot be generated.
    generator_version: int = GENERATOR_VERSION

    def __post_init__(self) -> None:
        if self.kernel_type not in KERNEL_TYPES:
            raise UsageError(f"unknown kernel type {self.kernel_type!r}; choose from {', '.join(KERNEL_TYPES)}")
        check_seed(self.seed)
        if self.size == "mixed":
            object.__setattr__(self, "size", Rng(f"size/{self.seed}").weighted(SIZES))
        elif self.size not in SIZES:
            raise UsageError(f"unknown size {self.size!r}; choose from {', '.join(SIZES)}, mixed")


def read_mix(parts: Iterable[str], known: Collection[str], what: str) -> dict[str, int]:
    """Read parts such as `vector:3` and `loop`. A name without a weight has 1, and a repeated name's weights add up."""
    mix = Counter[str]()
    for part in [part for part in parts if part.strip()] or [""]:
        name, colon, weight = (text.strip() for text in part.partition(":"))
        if name not in known:
            raise UsageError(f"unknown {what} {name!r}; choose from {', '.join(known)}")
        if colon and not (weight.isdecimal() and len(weight) < 10 and int(weight)):
            raise UsageError(f"the weight of {name} must be a whole number from 1 to {MAX_WEIGHT:,}, not {weight!r}")
        mix[name] += int(weight or 1)
        if mix[name] > MAX_WEIGHT:
            raise UsageError(f"the weight of {name} must be a whole number from 1 to {MAX_WEIGHT:,}, not {mix[name]}")
    return mix


def type_mix(parts: Collection[str]) -> Mapping[str, int]:
    """Read a mix of kernel types. No parts mean the default mix."""
    return read_mix(parts, KERNEL_TYPES, "kernel type") if parts else KERNEL_TYPES


def size_mix(text: str) -> Mapping[str, int]:
    return read_mix(text.split(","), (*SIZES, "mixed"), "size")


def write_mix(mix: Mapping[str, int]) -> tuple[str, ...]:
    """Write a mix as the parts that `read_mix` reads, leaving out each weight of 1."""
    return tuple(name if weight == 1 else f"{name}:{weight}" for name, weight in mix.items())


def rotation(mix: Mapping[str, int]) -> list[str]:
    """List each name as often as its weight says, evenly spread, so that even a few seeds in a row show the mix."""
    turns = ((turn / weight, name) for name, weight in mix.items() for turn in range(weight))
    return [name for _, name in sorted(turns, key=lambda turn: turn[0])]


def specs_for(seeds: Iterable[int], types: Collection[str] = (), size: str = "mixed") -> list[KernelSpec]:
    """Give each seed its type and size. They follow from the seed alone, however a range is split into jobs."""
    names, sizes = rotation(type_mix(types)), size_mix(size)
    return [KernelSpec(names[seed % len(names)], seed, Rng(f"sizes/{seed}").weighted(sizes)) for seed in seeds]
