"""The names that standalone code cannot give to what the author named. Each word below is a regular expression."""

import re
from functools import lru_cache

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
concept const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype default delete do
double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace
new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
threadIdx blockIdx blockDim gridDim warpSize
"""
# Those that NVRTC has built in, and those of the headers that g++ and nvcc bring in with <math.h>.
_MACROS = """
INFINITY NAN NULL EOF HUGE MAXFLOAT RAND_MAX CHAR_BIT BUFSIZ BIG_ENDIAN LITTLE_ENDIAN PDP_ENDIAN BYTE_ORDER
EXIT_SUCCESS EXIT_FAILURE CLOCKS_PER_SEC PATH_MAX NAME_MAX LINE_MAX MAX_INPUT MB_CUR_MAX NZERO WORD_BIT LONG_BIT
FD_SETSIZE NFDBITS MATH_ERRNO MATH_ERREXCEPT WCONTINUED WEXITED WNOHANG WNOWAIT WSTOPPED WUNTRACED
CUDA_IPC_HANDLE_SIZE CU_UUID_HAS_BEEN_DEFINED
linux unix errno assert stdin stdout stderr offsetof alloca math_errhandling va_arg va_copy va_end va_start
"""
_MACRO_FAMILIES = r"""
__.* cuda[A-Z]\w* CUDART\w+ NV_(ANY|DISPATCH|HAS|IF|IS|NO|PROVIDES|TARGET)_\w+
M_(E|PI|PI_[24]|[12]_PI|LN2|LN10|LOG2E|LOG10E|SQRT2|SQRT1_2|2_SQRTPI)(l|f\d*x?)? (HUGE_VAL|SNAN)(L|_?F\d*X?)?
(FLT|DBL|LDBL|FP)_[A-Z_\d]+ (U?INT\d*|U?L?LONG|U?SHRT|[US]?CHAR|S?SIZE)_(MIN|MAX|WIDTH)
"""
# Each of these also exists with a suffix for every type of float.
_MATH = r"""
acos acosh asin asinh atan atan2 atanh canonicalize cbrt ceil copysign cos cosh cospi cyl_bessel_i[01] drem
erf erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 fabs fdim fdivide finite floor fma fmod frexp gamma hypot ilogb
isinf isnan [jy][01n] ldexp lgamma llogb llrint llround log log10 log1p log2 logb lrint lround modf nan nearbyint
next(after|down|toward|up) r?norm([34]d)? normcdf normcdfinv pow rcbrt remainder remquo rhypot rint round roundeven
rsqrt scalb scalbln scalbn significand sin sincos sincospi sinh sinpi sqrt tan tanh tgamma trunc totalorder(mag)?
(d|f|f\d+x?)(add|sub|mul|div|fma|sqrt) f(min|max)(mag|imum(_mag)?(_num)?)? u?fromfpx? [gs]etpayload(sig)?
"""
_OTHER_GLOBALS = r"""
main std l?l?abs (u|ll|ull)?(min|max) l?l?div signbit signgam fpclassify lgamma(l|f\d*x?)?_r
is(canonical|eqsig|finite|greater|greaterequal|less|lessequal|lessgreater|normal|signaling|subnormal|unordered|zero)
(s?rand|s?random|initstate|setstate|[dejlmns]rand48|seed48|lcong48|qsort|ptsname|q?[efg]cvt)(_r)? (random|drand48)_data
arc4random(_buf|_uniform)? malloc calloc realloc reallocarray valloc aligned_alloc posix_memalign free
abort exit atexit on_exit quick_exit at_quick_exit system bsearch rpmatch getloadavg getsubopt realpath
(get|secure_get|put|set|unset|clear)env canonicalize_file_name mk(d?temp|o?stemps?(64)?) (get|grant|unlock|posix_open)pt
ato(f|i|l|ll) a64l l64a str(to|from)(d|f\d*x?|ld|u?(l|ll|q))(_l)? mblen mbstowcs mbtowc wcstombs wctomb
hto[bl]e(16|32|64) [bl]e(16|32|64)toh FD_(CLR|ISSET|SET|ZERO) W(EXITSTATUS|STOPSIG|TERMSIG|IF[A-Z]+ED)
select pselect time clock clock64 daylight timezone tm timespec timeval fd_mask fd_set index rindex ffs
memcpy memmove memset memcmp bcopy bzero strlen printf puts remove rename va_list half bfloat16
u_?(int|long|short) u_char (u_?)?(int\d+|quad)_t pthread(_\w+)?_t (blk|fsblk|fsfil)cnt(64)?_t (ino|off)(64)?_t
(blksize|[cd]addr|clock|clockid|comparison_fn|dev|double|float|fsid|[gpu]?id|key|l?l?div|locale|loff|mode|nlink)_t
(ptrdiff|register|sigset|s?size|s?useconds|time|timer)_t
all any ballot syncthreads_(and|count|or) saturate dim3
atomic(Add|Sub|Min|Max|And|Or|Xor|Exch|CAS|Inc|Dec)(_block|_system)?
(make_)?(u?(char|short|int|long|longlong)|float|double)[1-4](_16a|_32a)? (u?int|u?ll|float|double)2(u?int|u?ll|double)
(tex|surf)([123]D|Cubemap)\w* make_cuda\w+ cudalibrary\w+ CUuuid(_st)? CUDA(_[CR]_|_EMULATION_|log)\w+
MAJOR_VERSION MINOR_VERSION PATCH_LEVEL libraryPropertyType(_t)?
"""


def _any_of(patterns: str) -> str:
    return f"(?:{'|'.join(patterns.split())})"


_EVERYWHERE = re.compile(_any_of(_KEYWORDS + _MACROS + _MACRO_FAMILIES))
_GLOBALS = re.compile(rf"{_any_of(_MATH)}(l|f\d*x?)?|{_any_of(_OTHER_GLOBALS)}")


@lru_cache(maxsize=4096)
def is_reserved(name: str) -> bool:
    """Tell whether not even a local variable or a member may have this name. An underscore at its end frees it."""
    return not name.endswith("_") and _EVERYWHERE.fullmatch(name) is not None


def is_reserved_globally(name: str) -> bool:
    return is_reserved(name) or (not name.endswith("_") and _GLOBALS.fullmatch(name) is not None)


def member_name(name: str) -> str:
    return name + "_" * is_reserved(name)
