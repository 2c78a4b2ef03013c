// The parts of C's math library that NVRTC has built in and Warp's host compiler lacks.
// All are templates, so that an answer may define its own function of the same name.
#pragma once

namespace warpmill {
template <bool, class T> struct provided { };
template <class T> struct provided<true, T> { using type = T; };
template <class... T> constexpr bool are_floats = (__is_same(T, float) && ...);
}

#define WARPMILL_IF_FLOATS(...) typename ::warpmill::provided<::warpmill::are_floats<__VA_ARGS__>, float>::type
#define WARPMILL_OVERLOAD_1(name) template <class A> WARPMILL_IF_FLOATS(A) name(A x) { return name##f(x); }
#define WARPMILL_OVERLOAD_2(name) \
    template <class A, class B> WARPMILL_IF_FLOATS(A, B) name(A x, B y) { return name##f(x, y); }
#define WARPMILL_MATH_1(name, value) \
    template <int = 0> double name(double x) { return value; } \
    template <int = 0> float name##f(float x) { return name((double)x); } \
    WARPMILL_OVERLOAD_1(name)
#define WARPMILL_MATH_2(name, value) \
    template <int = 0> double name(double x, double y) { return value; } \
    template <int = 0> float name##f(float x, float y) { return name((double)x, (double)y); } \
    WARPMILL_OVERLOAD_2(name)

WARPMILL_OVERLOAD_1(acos) WARPMILL_OVERLOAD_1(asin) WARPMILL_OVERLOAD_1(atan) WARPMILL_OVERLOAD_1(cbrt)
WARPMILL_OVERLOAD_1(ceil) WARPMILL_OVERLOAD_1(cos) WARPMILL_OVERLOAD_1(cosh) WARPMILL_OVERLOAD_1(erf)
WARPMILL_OVERLOAD_1(erfc) WARPMILL_OVERLOAD_1(erfcinv) WARPMILL_OVERLOAD_1(erfinv) WARPMILL_OVERLOAD_1(exp)
WARPMILL_OVERLOAD_1(exp2) WARPMILL_OVERLOAD_1(fabs) WARPMILL_OVERLOAD_1(floor) WARPMILL_OVERLOAD_1(log)
WARPMILL_OVERLOAD_1(log10) WARPMILL_OVERLOAD_1(log2) WARPMILL_OVERLOAD_1(rint) WARPMILL_OVERLOAD_1(round)
WARPMILL_OVERLOAD_1(sin) WARPMILL_OVERLOAD_1(sinh) WARPMILL_OVERLOAD_1(sqrt) WARPMILL_OVERLOAD_1(tan)
WARPMILL_OVERLOAD_1(tanh) WARPMILL_OVERLOAD_1(trunc)
WARPMILL_OVERLOAD_2(atan2) WARPMILL_OVERLOAD_2(fmod) WARPMILL_OVERLOAD_2(pow)
template <class A, class B, class C> WARPMILL_IF_FLOATS(A, B, C) fma(A x, B y, C z) { return fmaf(x, y, z); }
template <class A> WARPMILL_IF_FLOATS(A) ldexp(A x, int n) { return ldexpf(x, n); }
// Without this, a float would be cut to an int.
template <class A> typename ::warpmill::provided<__is_arithmetic(A), A>::type abs(A x) { return x <= 0 ? 0 - x : x; }
template <int = 0> long labs(long x) { return abs(x); }
template <class A> bool signbit(A x) { return __builtin_signbit(x); }

WARPMILL_MATH_2(fmax, x != x || x < y ? y : x)
WARPMILL_MATH_2(fmin, x != x || y < x ? y : x)
WARPMILL_MATH_2(fdim, x > y ? x - y : 0)
WARPMILL_MATH_2(copysign, __builtin_copysign(x, y))
WARPMILL_MATH_2(hypot, sqrt(x * x + y * y))
WARPMILL_MATH_2(remainder, x - y * rint(x / y))
// These two divide out the rounding error of 1 + x and of exp(x).
WARPMILL_MATH_1(log1p, 1 + x == 1 ? x : log(1 + x) * (x / ((1 + x) - 1)))
WARPMILL_MATH_1(expm1, fabs(x) > 1 ? exp(x) - 1 : exp(x) == 1 ? x : (exp(x) - 1) * x / log(exp(x)))
WARPMILL_MATH_1(asinh, copysign(log1p(fabs(x) + x * x / (1 + sqrt(1 + x * x))), x))
WARPMILL_MATH_1(acosh, log(x + sqrt(x * x - 1)))
WARPMILL_MATH_1(atanh, log1p(2 * x / (1 - x)) / 2)
WARPMILL_MATH_1(nearbyint, rint(x))
WARPMILL_MATH_1(exp10, pow(10.0, x))
template <int = 0> long lround(double x) { return round(x); }
template <int = 0> long lroundf(float x) { return roundf(x); }
template <int = 0> long lrint(double x) { return rint(x); }
template <int = 0> long lrintf(float x) { return rintf(x); }
template <class A> A modf(A x, A* whole) { return x - (*whole = trunc(x)); }
template <class A> A frexp(A x, int* exponent)
{
    if (x == 0 || !__builtin_isfinite(x))
        return *exponent = 0, x;
    *exponent = (int)floor(log2(fabs((double)x))) + 1;
    // The logarithm of a number just under a power of two is rounded up.
    *exponent -= fabs(ldexp((double)x, -*exponent)) < 0.5;
    return ldexp((double)x, -*exponent);
}
template <int = 0> float frexpf(float x, int* exponent) { return frexp(x, exponent); }
template <int = 0> float modff(float x, float* whole) { return modf(x, whole); }
template <class A> void sincos(A x, A* sine, A* cosine) { *sine = sin(x), *cosine = cos(x); }
template <int = 0> void sincosf(float x, float* sine, float* cosine) { sincos(x, sine, cosine); }
