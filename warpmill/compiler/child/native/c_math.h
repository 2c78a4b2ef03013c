// C's math functions without any header of Warp's or of the system's: those that Warp's loader has, and then the rest.
#pragma once

#define WARPMILL_C_1(name) float name##f(float); double name(double);
#define WARPMILL_C_2(name) float name##f(float, float); double name(double, double);
extern "C" {
WARPMILL_C_1(acos) WARPMILL_C_1(asin) WARPMILL_C_1(atan) WARPMILL_C_1(cbrt) WARPMILL_C_1(ceil) WARPMILL_C_1(cos)
WARPMILL_C_1(cosh) WARPMILL_C_1(erf) WARPMILL_C_1(erfc) WARPMILL_C_1(exp) WARPMILL_C_1(exp2) WARPMILL_C_1(fabs)
WARPMILL_C_1(floor) WARPMILL_C_1(log) WARPMILL_C_1(log10) WARPMILL_C_1(log2) WARPMILL_C_1(rint) WARPMILL_C_1(round)
WARPMILL_C_1(sin) WARPMILL_C_1(sinh) WARPMILL_C_1(sqrt) WARPMILL_C_1(tan) WARPMILL_C_1(tanh) WARPMILL_C_1(trunc)
WARPMILL_C_2(atan2) WARPMILL_C_2(fmod) WARPMILL_C_2(pow)
float fmaf(float, float, float);
double fma(double, double, double);
float ldexpf(float, int);
double ldexp(double, int);
int abs(int);
long long llabs(long long);
}

#define WARPMILL_TEST(name) \
    inline bool name(float x) { return __builtin_##name(x); } \
    inline bool name(double x) { return __builtin_##name(x); }
WARPMILL_TEST(isfinite) WARPMILL_TEST(isinf) WARPMILL_TEST(isnan)

#include "host_math.h"
