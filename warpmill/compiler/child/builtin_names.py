"""The functions that standalone code gets from its compiler, and might overload for its own types."""

_OF_FLOATS = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 fabs fdim floor fma
    fmax fmin fmod frexp hypot ldexp log log10 log1p log2 lrint lround modf nearbyint pow remainder rint round sin
    sincos sinh sqrt tan tanh trunc
"""
_OF_FLOATS_IN_CUDA = "cospi erfcinv erfinv norm3d norm4d normcdf rcbrt rhypot rsqrt sinpi"
_ONLY_IN_CUDA = """
    min max printf memcpy memset __ldg __shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync
    atomicAdd atomicSub atomicMin atomicMax atomicAnd atomicOr atomicXor atomicExch atomicInc atomicDec atomicCAS
    make_float2 make_float3 make_float4 make_int2 make_int3 make_int4 make_double2 make_double3 make_double4
"""


def _in_both_precisions(names: str) -> frozenset[str]:
    return frozenset(name + suffix for name in names.split() for suffix in ("", "f"))


# Those of native/math.h.
MATH_FUNCTIONS = _in_both_precisions(_OF_FLOATS) | {"abs", "labs", "llabs", "isfinite", "isinf", "isnan", "signbit"}
# Those that both NVRTC and native/cuda.h have.
CUDA_FUNCTIONS = MATH_FUNCTIONS | _in_both_precisions(_OF_FLOATS_IN_CUDA) | frozenset(_ONLY_IN_CUDA.split())
