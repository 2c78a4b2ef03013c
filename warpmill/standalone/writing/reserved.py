"""The names that standalone code cannot give to what the author named."""

import re

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl concept
const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype default delete do double
dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return
short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef
typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
threadIdx blockIdx blockDim gridDim warpSize
"""
# Those of the headers that g++ and nvcc bring in with <math.h>.
_MACROS = """
INFINITY NAN NULL EOF HUGE HUGE_VAL HUGE_VALF MAXFLOAT SNAN RAND_MAX CHAR_BIT BUFSIZ BIG_ENDIAN LITTLE_ENDIAN BYTE_ORDER
EXIT_SUCCESS EXIT_FAILURE CLOCKS_PER_SEC PATH_MAX NAME_MAX LINE_MAX MAX_INPUT NZERO WORD_BIT LONG_BIT
linux unix errno assert stdin stdout stderr offsetof alloca math_errhandling
"""
_MACRO_FAMILIES = re.compile(
    r"__.*|M_(E|PI|PI_[24]|[12]_PI|LN2|LN10|LOG2E|LOG10E|SQRT2|SQRT1_2|2_SQRTPI)|(FLT|DBL|LDBL|FP|CUDART)_[A-Z_\d]+"
    r"|(U?INT\d*|U?L?LONG|U?SHRT|[US]?CHAR|S?SIZE)_(MIN|MAX|WIDTH)"
)
_MATH = """
acos acosh asin asinh atan atan2 atanh canonicalize cbrt ceil copysign cos cosh cospi drem erf erfc erfcinv erfcx erfinv
exp exp10 exp2 expm1 fabs fadd fdim fdiv fdivide finite floor fma fmax fmin fmod fmul frexp fsqrt fsub gamma hypot ilogb
isinf isnan j0 j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter
nextdown nextup norm norm3d norm4d normcdf normcdfinv pow rcbrt remainder remquo rhypot rint rnorm round roundeven rsqrt
scalb scalbln scalbn significand sin sincos sinh sinpi sqrt tan tanh tgamma trunc y0 y1 yn
"""
_OTHER_GLOBALS = """
main std abs labs llabs min max umin umax llmin llmax div ldiv isfinite isnormal signbit signgam fpclassify iszero
rand srand random srandom initstate setstate malloc calloc realloc free abort exit system qsort bsearch atof atoi getenv
select pselect time clock clock64 daylight timezone tm index rindex ffs memcpy memmove memset memcmp bcopy bzero strlen
printf puts remove rename saturate uint ulong ushort size_t dim3 half bfloat16
atomicAdd atomicSub atomicMin atomicMax atomicAnd atomicOr atomicXor atomicExch atomicCAS atomicInc atomicDec
"""
_CUDA_TYPES = re.compile(r"(make_)?(u?(char|short|int|long|longlong)|float|double)[1-4]|u?int\d+_t")

_EVERYWHERE = frozenset((_KEYWORDS + _MACROS).split())
_GLOBALS = frozenset(_OTHER_GLOBALS.split()) | {name + suffix for name in _MATH.split() for suffix in ("", "f", "l")}


def is_reserved(name: str) -> bool:
    """Tell whether not even a local variable or a member may have this name."""
    return name in _EVERYWHERE or (_MACRO_FAMILIES.fullmatch(name) is not None and not name.endswith("_"))


def is_reserved_globally(name: str) -> bool:
    return is_reserved(name) or name in _GLOBALS or _CUDA_TYPES.fullmatch(name) is not None


def member_name(name: str) -> str:
    return name + "_" * is_reserved(name)
