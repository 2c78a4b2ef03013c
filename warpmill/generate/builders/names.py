"""Choosing names that are not taken."""

from collections.abc import Sequence
from itertools import chain, count

_LOCAL_PREFIXES = ("new", "local", "net", "next", "base", "final")


class Names:
    """Those of a module; or with `module`, those of one of its functions."""

    def __init__(self, module: "Names | None" = None) -> None:
        self._module = module
        self._taken = {"wp"}

    def __contains__(self, name: str) -> bool:
        return name in self._taken or (self._module is not None and name in self._module)

    def fresh(self, candidates: Sequence[str]) -> str:
        """Take the first free candidate, or else a variation of one."""
        prefixes = () if self._module is None else _LOCAL_PREFIXES
        prefixed = (f"{prefix}_{name}" for prefix in prefixes for name in candidates)
        numbered = (f"{candidates[0]}_{n}" for n in count(2))
        name = next(name for name in chain(candidates, prefixed, numbered) if name not in self)
        self._taken.add(name)
        return name
