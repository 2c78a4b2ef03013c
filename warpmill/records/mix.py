"""A mix of kernel types or sizes, written as `vector:3,loop`, and which of them a seed gets."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from warpmill.errors import UsageError

MAX_WEIGHT = 1000


def read_mix(parts: Iterable[str], known: Collection[str], what: str) -> dict[str, int]:
    """A name without a weight has 1, and the weights of a repeated name add up."""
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


def spelled(mix: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(name if weight == 1 else f"{name}:{weight}" for name, weight in mix.items())


def rotation(mix: Mapping[str, int]) -> list[str]:
    """Each name as often as its weight says, and evenly spread, so that a short run of seeds has the mix too."""
    turns = ((turn / weight, name) for name, weight in mix.items() for turn in range(weight))
    return [name for _, name in sorted(turns, key=lambda turn: turn[0])]
