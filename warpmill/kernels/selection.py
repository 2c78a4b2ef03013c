"""What a job is to make: a range of specs, their targets, and how far each is checked."""

from dataclasses import dataclass

from warpmill.errors import UsageError
from warpmill.kernels.generate.policies.versions import KERNEL_TYPES
from warpmill.kernels.spec import MAX_SEED, KernelSpec

# Each target has its queue.
QUEUES = {"cpu": "cpu", "cuda": "gpu"}
TARGETS = tuple(QUEUES)
# From weakest to strongest.
CHECKS = ("none", "compile", "run")
# What the NVRTC in Warp's wheel compiles for.
ARCHS = (75, 80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121)
DEFAULT_ARCH = 90
MAX_COUNT = 10**12


def choices(text: str | None, known: tuple[str, ...], what: str) -> tuple[str, ...]:
    """A list separated by commas, in the order given and without repeats. None means all."""
    if text is None:
        return known
    names = tuple(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    for name in names or ("",):
        if name not in known:
            raise UsageError(f"unknown {what} {name!r}; choose from {', '.join(known)}")
    return names


def parse_arch(text: str) -> int:
    digits = text.strip().removeprefix("sm_").removeprefix("sm").replace(".", "")
    if not digits.isdecimal() or int(digits) not in ARCHS:
        raise UsageError(f"unknown architecture {text!r}; choose from {', '.join(map(str, ARCHS))}")
    return int(digits)


@dataclass(frozen=True)
class Selection:
    count: int
    seed: int = 0
    # Empty for a job over kernels that were ingested and not generated.
    kernel_types: tuple[str, ...] = KERNEL_TYPES
    size: str = "mixed"
    targets: tuple[str, ...] = TARGETS
    arch: int = DEFAULT_ARCH
    check: str = "run"

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_COUNT:
            raise UsageError(f"the count must be from 1 to {MAX_COUNT:,}, not {self.count}")
        if self.seed + self.count - 1 > MAX_SEED:
            raise UsageError(f"the last seed would be past {MAX_SEED}")
        if self.check not in CHECKS:
            raise UsageError(f"unknown check {self.check!r}; choose from {', '.join(CHECKS)}")
        if self.kernel_types:
            self.spec(0)

    def spec(self, position: int) -> KernelSpec:
        """The type follows from the seed, so that a seed means the same kernel however a range is split into jobs."""
        seed = self.seed + position
        return KernelSpec(self.kernel_types[seed % len(self.kernel_types)], seed, self.size)

    @property
    def flags(self) -> str:
        """As on the command line, without the defaults."""
        default = Selection(self.count)
        pairs = (("seed", "seed"), ("type", "kernel_types"), ("size", "size"), ("target", "targets"))
        words = [f"--count {self.count}"]
        for flag, name in (*pairs, ("arch", "arch"), ("check", "check")):
            value = getattr(self, name)
            if value != getattr(default, name):
                words.append(f"--{flag} {','.join(value) if isinstance(value, tuple) else value}")
        return " ".join(words)


def parse_targets(text: str) -> tuple[str, ...]:
    return tuple(sorted(choices(text, TARGETS, "target")))
