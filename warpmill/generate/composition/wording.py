"""English for names and docstrings."""

import re
from collections.abc import Sequence

_IRREGULAR = {"index": "indices", "vertex": "vertices", "matrix": "matrices", "axis": "axes", "radius": "radii"}
_IRREGULAR |= {"basis": "bases", "momentum": "momenta", "datum": "data", "mass": "masses", "stress": "stresses"}
_IRREGULAR |= {"loss": "losses", "bias": "biases", "stiffness": "stiffnesses", "maximum": "maxima", "minimum": "minima"}
# With which the names of some recipes begin, though they give a value.
_VERBS = "assemble attach cast classify count find gather is reduce shade sum threshold to unpack"
_PROPER_NAMES = """Adam Bernoulli Burgers Cholesky Coulomb Dirichlet Euclidean Frobenius Hadamard Hertzian Hill-type
Horner Lambert Laplacian Lorentz Newton Newtonian Polyak Rec Reinhard St Tait Von"""


def is_action(name: str) -> bool:
    return name.partition("_")[0] in _VERBS.split()


def plural(noun: str) -> str:
    """A symbol, an adjective or a flag stays as it is."""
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
    """An owner's own suffix, as in `body_a`, says which of two it is, which its array does not care about."""
    owner = owner.partition("_")[0]
    return noun if owner in noun.split("_") else f"{owner}_{noun}"


def camel_case(noun: str) -> str:
    return "".join(word.capitalize() for word in noun.split("_"))


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def uncapitalized(text: str) -> str:
    """Unless it begins with a symbol or somebody's name."""
    first = re.split(r"[ ,.:']", text)[0]
    is_plain = first[1:].islower() or bool(re.match(r"A [a-z][\w-]*[ ,.]", text))
    return text[0].lower() + text[1:] if is_plain and first not in _PROPER_NAMES.split() else text


def without_width(description: str) -> str:
    """For a value that is stored in another type than its own: "64-bit key" becomes "key"."""
    return re.sub(r"\d+-bit ", "", description)


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))
