"""The names of types in C++, and the definitions of those that C++ lacks."""

from functools import cache

from warpmill.standalone.tree.types import Tensor, item_type, quaternion, vector

# By NumPy's name: the name in C++, and the suffix of a vector of such numbers, which is Warp's.
_NUMBERS = {
    "bool": ("bool", "_bool"),
    "int8": ("signed char", "b"),
    "uint8": ("unsigned char", "ub"),
    "int16": ("short", "s"),
    "uint16": ("unsigned short", "us"),
    "int32": ("int", "i"),
    "uint32": ("unsigned", "ui"),
    "int64": ("long long", "l"),
    "uint64": ("unsigned long long", "ul"),
    "float16": ("half", "h"),
    "bfloat16": ("bfloat16", "bf"),
    "float32": ("float", ""),
    "float64": ("double", "d"),
}
_HALF = """\
// A 16-bit float. Arithmetic is done in float, and rounded to the nearest half.
struct half {
    unsigned short bits;
    half() = default;
    @explicit half(float value) {
        union { float f; unsigned u; } size = {fabsf(value)}, given = {value};
        unsigned rebased = size.u - (112u << 23);
        bits = value != value ? 0x7e00
             : size.f >= 65520.0f ? 0x7c00
             : size.f < 0x1p-14f ? (unsigned)rintf(size.f * 0x1p24f)
             : (rebased + 0xfff + (rebased >> 13 & 1)) >> 13;
        bits |= given.u >> 16 & 0x8000;
    }
    @operator float() const {
        unsigned size = bits & 0x7fff;
        union { unsigned u; float f; } wide = {size << 13 | (size >= 0x7c00 ? 0x7f800000 : 0)};
        return wide.f * (bits >> 15 ? -0x1p112f : 0x1p112f);
    }
};"""
_BFLOAT16 = """\
// The upper half of a float. Arithmetic is done in float, and rounded to the nearest bfloat16.
struct bfloat16 {
    unsigned short bits;
    bfloat16() = default;
    @explicit bfloat16(float value) {
        union { float f; unsigned u; } given = {value};
        bits = value != value ? 0x7fc0 : (given.u + 0x7fff + (given.u >> 16 & 1)) >> 16;
    }
    @operator float() const {
        union { unsigned u; float f; } wide = {(unsigned)bits << 16};
        return wide.f;
    }
};"""


@cache
def name_of_tensor(type_: Tensor) -> str:
    number, suffix = _NUMBERS[type_.dtype.name]
    match type_.kind:
        case "scalar":
            return number
        case "vec" | "mat":
            return type_.kind + ("x" if max(type_.shape) > 9 else "").join(map(str, type_.shape)) + suffix
    return type_.kind + suffix


def has_named_components(type_: Tensor) -> bool:
    """Tell whether the components are the members `x`, `y`, `z` and `w`."""
    return type_.kind in ("vec", "quat") and type_.shape[0] <= 4


def parts_of_tensor(type_: Tensor) -> list[Tensor]:
    """List the types that must be defined before this one."""
    if type_.kind == "transform":
        return [vector(3, type_), quaternion(type_)]
    return [item_type(type_)] if type_.shape else []


def define_tensor(type_: Tensor, qualifier: str, is_indexed: bool) -> str | None:
    """Write a type's definition, if it needs one. `is_indexed` adds `[]` to a type whose parts have names."""
    name = name_of_tensor(type_)
    if not type_.shape:
        text = {"half": _HALF, "bfloat16": _BFLOAT16}.get(name)
        return text and text.replace("@", qualifier)
    part, length = name_of_tensor(item_type(type_)), type_.shape[0]
    if type_.kind == "transform":
        position, rotation = map(name_of_tensor, parts_of_tensor(type_))
        members, selected = f"{position} p; {rotation} q;", "i < 3 ? p[i] : q[i - 3]"
    elif has_named_components(type_):
        *names, last = list("xyzw"[:length])
        members = f"{part} {', '.join((*names, last))};"
        selected = "".join(f"i == {n} ? {own} : " for n, own in enumerate(names)) + last
    else:
        array = "rows" if type_.kind == "mat" else "c"
        members, selected, is_indexed = f"{part} {array}[{length}];", f"{array}[i]", True
    if not is_indexed:
        return f"struct {name} {{ {members} }};"
    return (
        f"struct {name} {{\n    {members}\n"
        f"    {qualifier}{part}& operator[](int i) {{ return {selected}; }}\n"
        f"    {qualifier}{part} operator[](int i) const {{ return {selected}; }}\n}};"
    )
