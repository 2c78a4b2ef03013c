// What NVRTC has built in, for the host: qualifiers, vector types and fast math. The fast forms are exact here.
#pragma once

#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __align__(n) __attribute__((aligned(n)))

#define WARPMILL_VECTOR_1_2(name, T) \
    struct name##1 { T x; }; \
    struct name##2 { T x, y; }; \
    inline name##1 make_##name##1(T x) { return { x }; } \
    inline name##2 make_##name##2(T x, T y) { return { x, y }; }
#define WARPMILL_MAKE_3_4(name, T) \
    inline name##3 make_##name##3(T x, T y, T z) { return { x, y, z }; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return { x, y, z, w }; }
#define WARPMILL_VECTORS(name, T) \
    struct name##3 { T x, y, z; }; \
    struct name##4 { T x, y, z, w; }; \
    WARPMILL_VECTOR_1_2(name, T) WARPMILL_MAKE_3_4(name, T)
WARPMILL_VECTORS(char, signed char) WARPMILL_VECTORS(uchar, unsigned char) WARPMILL_VECTORS(short, short)
WARPMILL_VECTORS(ushort, unsigned short) WARPMILL_VECTORS(int, int) WARPMILL_VECTORS(long, long)
WARPMILL_VECTORS(ulong, unsigned long) WARPMILL_VECTORS(longlong, long long)
WARPMILL_VECTORS(ulonglong, unsigned long long) WARPMILL_VECTORS(double, double)
// grid.h defines uint3. Warp's headers, where they are used, define float4.
#ifndef WP_TILE_BLOCK_DIM
struct float4 { float x, y, z, w; };
#endif
struct float3 { float x, y, z; };
struct uint4 { unsigned x, y, z, w; };
WARPMILL_VECTOR_1_2(float, float) WARPMILL_MAKE_3_4(float, float)
WARPMILL_VECTOR_1_2(uint, unsigned) WARPMILL_MAKE_3_4(uint, unsigned)

#define WARPMILL_EXTREME(name, better) \
    template <class A, class B> \
    typename warpmill::provided<__is_arithmetic(A) && __is_arithmetic(B), decltype(A() + B())>::type name(A a, B b) \
    { \
        return a != a || b better a ? b : a; \
    } \
    inline unsigned u##name(unsigned a, unsigned b) { return name(a, b); } \
    inline long long ll##name(long long a, long long b) { return name(a, b); }
WARPMILL_EXTREME(min, <) WARPMILL_EXTREME(max, >)

#define WARPMILL_PI 3.14159265358979323846
WARPMILL_MATH_1(rsqrt, 1 / sqrt(x))
WARPMILL_MATH_1(rcbrt, 1 / cbrt(x))
WARPMILL_MATH_1(sinpi, sin(WARPMILL_PI * x))
WARPMILL_MATH_1(cospi, cos(WARPMILL_PI * x))
WARPMILL_MATH_1(normcdf, erfc(-x / sqrt(2.0)) / 2)
WARPMILL_MATH_2(rhypot, 1 / hypot(x, y))
template <class T> T norm3d(T x, T y, T z) { return sqrt(x * x + y * y + z * z); }
template <class T> T norm4d(T x, T y, T z, T w) { return sqrt(x * x + y * y + z * z + w * w); }
inline float norm3df(float x, float y, float z) { return norm3d(x, y, z); }
inline float norm4df(float x, float y, float z, float w) { return norm4d(x, y, z, w); }
inline float rnorm3df(float x, float y, float z) { return 1 / norm3d(x, y, z); }
inline float rnorm4df(float x, float y, float z, float w) { return 1 / norm4d(x, y, z, w); }
inline float fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
#define __cosf cosf
#define __exp10f exp10f
#define __expf expf
#define __fdividef fdividef
#define __log10f log10f
#define __log2f log2f
#define __logf logf
#define __powf powf
#define __sincosf sincosf
#define __sinf sinf
#define __tanf tanf
#define __tanhf tanhf

#define WARPMILL_ROUNDED(letter, T) \
    inline T __##letter##add_rn(T x, T y) { return x + y; } \
    inline T __##letter##sub_rn(T x, T y) { return x - y; } \
    inline T __##letter##mul_rn(T x, T y) { return x * y; } \
    inline T __##letter##div_rn(T x, T y) { return x / y; } \
    inline T __##letter##rcp_rn(T x) { return 1 / x; } \
    inline T __##letter##sqrt_rn(T x) { return sqrt(x); }
WARPMILL_ROUNDED(f, float) WARPMILL_ROUNDED(d, double)
#define __fmaf_rn fmaf
#define __fma_rn fma
#define __frsqrt_rn rsqrtf

#define WARPMILL_CONVERSIONS(real, whole, Whole) \
    inline Whole __##real##2##whole##_rn(real x) { return rint(x); } \
    inline Whole __##real##2##whole##_rz(real x) { return x; } \
    inline Whole __##real##2##whole##_rd(real x) { return floor(x); } \
    inline Whole __##real##2##whole##_ru(real x) { return ceil(x); } \
    inline real __##whole##2##real##_rn(Whole x) { return x; }
WARPMILL_CONVERSIONS(float, int, int) WARPMILL_CONVERSIONS(float, uint, unsigned)
WARPMILL_CONVERSIONS(float, ll, long long) WARPMILL_CONVERSIONS(double, int, int)
WARPMILL_CONVERSIONS(double, uint, unsigned) WARPMILL_CONVERSIONS(double, ll, long long)
inline float __double2float_rn(double x) { return x; }

#define WARPMILL_BIT_CASTS(real, whole, Whole) \
    inline Whole __##real##_as_##whole(real x) { return __builtin_bit_cast(Whole, x); } \
    inline real __##whole##_as_##real(Whole x) { return __builtin_bit_cast(real, x); }
WARPMILL_BIT_CASTS(float, int, int) WARPMILL_BIT_CASTS(float, uint, unsigned)
WARPMILL_BIT_CASTS(double, longlong, long long)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
inline int __mulhi(int x, int y) { return (long long)x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline int __mul24(int x, int y) { return x * y; }
inline unsigned __umul24(unsigned x, unsigned y) { return x * y; }
template <class T> T __ldg(const T* address) { return *address; }
#define __ldca __ldg
#define __ldcg __ldg
#define __ldcs __ldg
inline void __trap() { __builtin_trap(); }
