"""Choosing names that are free, and the English for names and docstrings."""

import keyword
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, count

_IRREGULAR = {"index": "indices", "vertex": "vertices", "matrix": "matrices", "axis": "axes", "radius": "radii"}
_IRREGULAR |= {"basis": "bases", "momentum": "momenta", "datum": "data", "mass": "masses", "stress": "stresses"}
_IRREGULAR |= {"loss": "losses", "bias": "biases", "stiffness": "stiffnesses", "maximum": "maxima", "minimum": "minima"}
# Some recipes give a value, but have a name that begins with one of these verbs.
_VERBS = "assemble attach cast classify count find gather is reduce shade sum threshold to unpack"
_PROPER_NAMES = """Adam Bernoulli Burgers Cholesky Coulomb Dirichlet Euclidean Frobenius Hadamard Hertzian Hill-type
Horner Lambert Laplacian Lorentz Newton Newtonian Polyak Rec Reinhard St Tait Von"""
_RESERVED = frozenset((*keyword.kwlist, "abs", "bool", "enum", "float", "int", "len", "max", "min", "range", "type"))
_PREFIXES = ("new", "local", "net", "next", "base", "final")


class Names:
    """The names that are taken in a module, or, if `module` is given, in one of its functions."""

    def __init__(self, module: "Names | None" = None) -> None:
        self._module = module
        self._taken = {"wp"}

    def __contains__(self, name: str) -> bool:
        return name in self._taken or (self._module is not None and name in self._module)

    def fresh(self, candidates: Sequence[str], unlike: "Names | None" = None) -> str:
        """Take the first candidate that is free, both here and in `unlike`. If none is, number the first."""
        numbered = (f"{candidates[0]}{'_' * candidates[0][-1].isdigit()}{n}" for n in count(2))
        return self._take(chain(candidates, numbered), unlike)

    def fresh_or_prefixed(self, candidates: Sequence[str]) -> str:
        """Take the first free candidate. If none is free, try prefixes such as `new_` before numbers."""
        prefixed = (f"{prefix}_{name}" for prefix in _PREFIXES for name in candidates)
        return self._take(chain(candidates, prefixed, (f"{candidates[0]}_{n}" for n in count(2))))

    def _take(self, candidates: Iterable[str], unlike: "Names | None" = None) -> str:
        for name in candidates:
            if not (name in _RESERVED or name in self or (unlike and name in unlike)):
                break
        self._taken.add(name)
        return name


@lru_cache(maxsize=4096)
def family_of(key: str) -> str:
    """Return `pose` for `pose_a`, `pose_b` and `pose2`."""
    return re.sub(r"(\d|_[ab])$", "", key)


def is_action(name: str) -> bool:
    return name.partition("_")[0] in _VERBS.split()


@lru_cache(maxsize=4096)
def plural(noun: str) -> str:
    """Return the plural of a noun. A symbol, an adjective or a flag stays as it is."""
    head, _, last = noun.rpartition("_")
    if last in _IRREGULAR:
        return f"{head}_{_IRREGULAR[last]}".removeprefix("_")
    if (
        len(last) < 4
        or last.endswith(("s", "ed", "ing", "ive", "world", "local", "prev", "data"))
        or noun.startswith("is_")
    ):
        return noun
    if last.endswith("y") and last[-2] not in "aeou":
        return noun[:-1] + "ies"
    return noun + ("es" if last.endswith(("x", "ch", "sh")) else "s")


def owned_by(owner: str, noun: str) -> str:
    """Prefix a noun with its owner. `body_a` and `body_b` share their arrays, so the owner's suffix is dropped."""
    owner = owner.partition("_")[0]
    return noun if owner in noun.split("_") else f"{owner}_{noun}"


def camel_case(noun: str) -> str:
    return "".join(word.capitalize() for word in noun.split("_"))


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


@lru_cache(maxsize=4096)
def uncapitalized(text: str) -> str:
    """Lower the first letter, unless the text begins with a symbol or a person's name."""
    first = re.split(r"[ ,.:']", text)[0]
    is_plain = first[1:].islower() or bool(re.match(r"A [a-z][\w-]*[ ,.]", text))
    return text[0].lower() + text[1:] if is_plain and first not in _PROPER_NAMES.split() else text


def without_width(description: str) -> str:
    """Turn "64-bit key" into "key", for a value that is stored in a type of another width."""
    return re.sub(r"\d+-bit ", "", description)


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))
