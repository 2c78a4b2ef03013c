"""CUDA's built-in functions, as the file defines them for a compiler that lacks them."""

# What each atomic function leaves in its cell.
ATOMICS = {
    "atomicAdd": "old + value",
    "atomicSub": "old - value",
    "atomicExch": "value",
    "atomicMin": "min(old, value)",
    "atomicMax": "max(old, value)",
    "atomicAnd": "old & value",
    "atomicOr": "old | value",
    "atomicXor": "old ^ value",
}
# Those that CUDA has for floats too.
FLOAT_ATOMICS = ("atomicAdd", "atomicExch")

_SAME_SIZE = {("float", "int"): "int", ("float", "uint"): "unsigned", ("double", "longlong"): "long long"}
# Each cast's result and parameter.
BIT_CASTS = {
    name: types
    for (real, whole), spelled in _SAME_SIZE.items()
    for name, types in ((f"__{real}_as_{whole}", (spelled, real)), (f"__{whole}_as_{real}", (real, spelled)))
}

# Bisection is slow, but short and as exact as erf itself.
_INVERSE = """{type} {name}({type} y) {{
    double low = -30, high = 30;
    for (int step = 0; step < 200; ++step) ({rises} ? low : high) = (low + high) / 2;
    return {within} ? low : {beyond};
}}"""
_INVERSES = {
    "erfinv": {"rises": "erf((low + high) / 2) < y", "within": "fabs(y) < 1", "beyond": "atanh(y)"},
    "erfcinv": {"rises": "erfc((low + high) / 2) > y", "within": "y > 0 && y < 2", "beyond": "atanh(1 - y)"},
}
_MATH = {"rsqrt": "1 / sqrt(x)", "rcbrt": "1 / cbrt(x)"}
_REALS = {"f": "float", "": "double"}

FUNCTIONS = {
    **{
        name + suffix: f"{real} {name}{suffix}({real} x) {{ return {formula}; }}"
        for name, formula in _MATH.items()
        for suffix, real in _REALS.items()
    },
    **{
        name + suffix: _INVERSE.format(type=real, name=name + suffix, **parts)
        for name, parts in _INVERSES.items()
        for suffix, real in _REALS.items()
    },
    "__popc": "int __popc(unsigned x) { return __builtin_popcount(x); }",
    "__popcll": "int __popcll(unsigned long long x) { return __builtin_popcountll(x); }",
    "__clz": "int __clz(int x) { return x ? __builtin_clz(x) : 32; }",
    "__ffs": "int __ffs(int x) { return __builtin_ffs(x); }",
    "__umulhi": "unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }",
    "__threadfence": "void __threadfence() {}",
    "__trap": "void __trap() { __builtin_trap(); }",
}
