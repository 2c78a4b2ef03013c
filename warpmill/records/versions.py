"""The versions that decide what a row holds."""

from dataclasses import dataclass
from functools import cache

from warpmill.records.spec import GENERATOR_VERSION
from warpmill.records.warp_releases import installed_warp

# Raise this with any change that could give a stored row another verdict. `recheck` then brings rows up to date.
CHECKER_VERSION = 3
# Raise this with any change that makes better standalone code. `recheck` then translates stored rows again.
TRANSLATOR_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Versions:
    """What a worker has, or what a job needs."""

    # None for a job that generates nothing.
    generator: int | None
    checker: int
    warp: str

    def meet(self, needs: "Versions") -> bool:
        """Whether a worker with these versions can do a job that needs those."""
        has_generator = needs.generator in (None, self.generator)
        return has_generator and self.checker >= needs.checker and self.warp == needs.warp

    @property
    def has_removed_generator(self) -> bool:
        return self.generator is not None and self.generator < GENERATOR_VERSION

    def __str__(self) -> str:
        generator = "" if self.generator is None else f"generator {self.generator}, "
        return f"{generator}checker {self.checker} and Warp {self.warp}"


@cache
def installed_versions() -> Versions:
    return Versions(generator=GENERATOR_VERSION, checker=CHECKER_VERSION, warp=installed_warp())
