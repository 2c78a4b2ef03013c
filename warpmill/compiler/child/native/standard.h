// What a kernel may expect of the standard headers, which neither of Warp's compilers has.
#pragma once

#ifndef __CUDACC__
#include "host_math.h"
#endif
#include "constants.h"

#define CUDART_PI M_PI
#define CUDART_PI_F ((float)M_PI)
#define CUDART_INF HUGE_VAL
#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#ifndef NULL
#define NULL nullptr
#endif

typedef long ptrdiff_t;
typedef long intptr_t;
typedef unsigned long uintptr_t;

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::intptr_t, ::ptrdiff_t, ::size_t, ::uintptr_t, ::memcpy, ::memset;
using ::abs, ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::cbrt, ::ceil, ::copysign, ::cos, ::cosh;
using ::erf, ::erfc, ::exp, ::exp2, ::expm1, ::fabs, ::fdim, ::floor, ::fma, ::fmax, ::fmin, ::fmod, ::hypot;
using ::isfinite, ::isinf, ::isnan, ::ldexp, ::log, ::log10, ::log1p, ::log2, ::lrint, ::lround, ::modf, ::nearbyint;
using ::pow, ::remainder, ::rint, ::round, ::signbit, ::sin, ::sinh, ::sqrt, ::tan, ::tanh, ::trunc;
using ::acosf, ::asinf, ::atan2f, ::atanf, ::ceilf, ::cosf, ::expf, ::fabsf, ::floorf, ::fmaf, ::fmaxf, ::fminf;
using ::fmodf, ::logf, ::powf, ::roundf, ::sinf, ::sqrtf, ::tanf, ::tanhf, ::truncf;

template <class T> CUDA_CALLABLE constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> CUDA_CALLABLE constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }

template <class T> CUDA_CALLABLE constexpr const T& clamp(const T& x, const T& low, const T& high)
{
    return x < low ? low : high < x ? high : x;
}

template <class T> CUDA_CALLABLE void swap(T& a, T& b)
{
    T held = a;
    a = b;
    b = held;
}

template <class T> struct numeric_limits;
#define WARPMILL_LIMITS(T, least, most, smallest, step, endless) \
    template <> struct numeric_limits<T> { \
        CUDA_CALLABLE static constexpr T lowest() { return least; } \
        CUDA_CALLABLE static constexpr T max() { return most; } \
        CUDA_CALLABLE static constexpr T min() { return smallest; } \
        CUDA_CALLABLE static constexpr T epsilon() { return step; } \
        CUDA_CALLABLE static T infinity() { return endless; } \
    };
WARPMILL_LIMITS(float, -FLT_MAX, FLT_MAX, FLT_MIN, FLT_EPSILON, INFINITY)
WARPMILL_LIMITS(double, -DBL_MAX, DBL_MAX, DBL_MIN, DBL_EPSILON, HUGE_VAL)
WARPMILL_LIMITS(int32_t, INT_MIN, INT_MAX, INT_MIN, 0, 0)
WARPMILL_LIMITS(int64_t, LLONG_MIN, LLONG_MAX, LLONG_MIN, 0, 0)
WARPMILL_LIMITS(uint32_t, 0, UINT_MAX, 0, 0, 0)
WARPMILL_LIMITS(uint64_t, 0, ULLONG_MAX, 0, 0, 0)
}
