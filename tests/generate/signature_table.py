"""Prints the overloads that the generator's formulas draw on, from Warp's table of builtins.

    python -m tests.generate.signature_table > warpmill/generate/data/signatures.txt

A line has a builtin, how many real kernels call it, its precisions, its parameters and its result.
"""

import itertools
import json
from pathlib import Path
from typing import Any

import warp as wp
from warp._src import context, types  # noqa: TID251

from tests.reference.differential import claimed_builtins
from tests.reference.warp_signatures import ADMITTED, KINDS, described, overloads, result_types
from warpmill.generate.types import named

USES = json.loads((Path(__file__).parents[2] / "benchmarks" / "builtin_uses.json").read_text())["builtin_uses"]
PRECISIONS = {"f": "float32", "d": "float64", "h": "float16"}
PALETTES = [
    "float vec2 vec3 vec4 vec5 vec6 vec8 mat22 mat33 mat44 mat55 mat66 mat23 mat32 mat36 mat63 mat43 quat transform",
    "int vec2i vec3i vec4i vec6i",
    *("uint32 vec3ui", "uint16 vec3us", "uint8 vec3ub", "uint64", "int64", "int16"),
]


def warp_type(name, precision):
    type_ = named(name)
    scalar = getattr(wp, type_.dtype(precision))
    return {
        "scalar": lambda: scalar,
        "vec": lambda: types.vector(type_.components, scalar),
        "mat": lambda: types.matrix(type_.shape, scalar),
        "quat": lambda: types.quaternion(scalar),
        "transform": lambda: types.transformation(scalar),
    }[type_.kind]()


def fits(pattern, type_):
    kind, dtype, shape = described(type_)
    if pattern is Any:
        return kind == "vec" and "float" in dtype
    pattern = types.type_to_warp(pattern)
    scalar = getattr(pattern, "_wp_scalar_type_", pattern)
    own_kind = KINDS.get(getattr(pattern, "_wp_generic_type_str_", None), "scalar")
    admitted = [each.__name__ for each in ADMITTED.get(scalar, [scalar]) if hasattr(each, "__name__")]
    sizes = zip(getattr(pattern, "_shape_", ()), shape, strict=False)
    return kind == own_kind and dtype in admitted and all(fixed in (0, size) for fixed, size in sizes)


def agree(name, given):
    """Warp leaves it to the C++ compiler to refuse most operands whose sizes differ."""
    shapes = [named(each).shape for each in given if named(each).kind in ("vec", "mat")]
    if name == "mul" and len(shapes) == 2:
        return shapes[0][-1] == shapes[1][0]
    return name == "outer" or len(set(shapes)) <= 1 or "transform" in name or "velocity" in name


def instances(name, precision):
    function = context.builtin_functions.get(name) or getattr(wp, name)
    for overload, palette in itertools.product(overloads(function), PALETTES):
        own = {each: warp_type(each, precision) for each in palette.split()}
        results = {described(type_): each for each, type_ in own.items()}
        results |= {("scalar", "bool", ()): "bool", ("scalar", "int32", ()): "int", ("scalar", "uint32", ()): "uint32"}
        declared = {key: type_ for key, type_ in overload.input_types.items() if key != "dtype"}
        fitting = [[each for each, type_ in own.items() if fits(pattern, type_)] for pattern in declared.values()]
        for given in itertools.product(*fitting) if declared and not overload.variadic else ():
            try:
                found = agree(name, given) and result_types(
                    function, overload, dict(zip(declared, map(own.get, given), strict=True))
                )
                if found and len(found) == 1:
                    yield f"{' '.join(map(':'.join, zip(declared, given, strict=True)))} {results[described(found[0])]}"
            except (KeyError, RuntimeError, TypeError, ValueError):
                # Warp refuses these types, or the result is of none that the generator has.
                continue


def lines():
    for name in claimed_builtins():
        if name in context.builtin_functions or hasattr(wp, name):
            found = {letter: dict.fromkeys(instances(name, precision)) for letter, precision in PRECISIONS.items()}
            for signature in found["f"]:
                # A random state changes with each call, which a formula's operands do not.
                if not signature.startswith("state:"):
                    letters = "".join(letter for letter in found if signature in found[letter])
                    yield f"{name} {USES.get(name, 0)} {letters} {signature}"


if __name__ == "__main__":
    print(*lines(), sep="\n")
