// The maths library: the host's where C has the function, and CUDA's additions on top of it.
//
// The fast intrinsics give the accurate result, which is within their error bounds, but keep their special cases.
#pragma once

// C++'s overloads are templates here, so that the ones in <math.h> win, and do not clash, if a kernel includes it.
#define __WK_IF(condition, result) \
  template <class _Fp> __WK_DEVICE typename ::__wk::__only_if<condition, result>::__type
#define __WK_IS(type) (::__wk::__is_type<_Fp, type>)
#define __WK_IF_FLOAT(result) __WK_IF(__WK_IS(float), result)
#define __WK_IF_REAL(result) __WK_IF(__WK_IS(float) || __WK_IS(double), result)

#define __WK_RETURNING(result, float_result, name)                             \
  extern "C" { result name(double) noexcept; float_result name##f(float) noexcept; } \
  __WK_IF_FLOAT(float_result) name(_Fp x) { return name##f(x); }
#define __WK_UNARY(name) __WK_RETURNING(double, float, name)
#define __WK_WITH(name, second, float_second)                                                       \
  extern "C" { double name(double, second) noexcept; float name##f(float, float_second) noexcept; } \
  __WK_IF_FLOAT(float) name(_Fp x, float_second y) { return name##f(x, y); }
#define __WK_BINARY(name)                                                                     \
  extern "C" { double name(double, double) noexcept; float name##f(float, float) noexcept; } \
  __WK_IF_FLOAT(float) name(_Fp x, _Fp y) { return name##f(x, y); }

#if defined(__WK_FAST_MATH)
extern "C" float powf(float, float) noexcept __asm__("__wk_fast_powf");
#endif
__WK_UNARY(acos) __WK_UNARY(acosh) __WK_UNARY(asin) __WK_UNARY(asinh) __WK_UNARY(atan) __WK_UNARY(atanh)
__WK_UNARY(cbrt) __WK_UNARY(ceil) __WK_UNARY(cos) __WK_UNARY(cosh) __WK_UNARY(erf) __WK_UNARY(erfc)
__WK_UNARY(exp) __WK_UNARY(exp10) __WK_UNARY(exp2) __WK_UNARY(expm1) __WK_UNARY(fabs) __WK_UNARY(floor)
__WK_UNARY(j0) __WK_UNARY(j1) __WK_UNARY(lgamma) __WK_UNARY(log) __WK_UNARY(log10) __WK_UNARY(log1p)
__WK_UNARY(log2) __WK_UNARY(logb) __WK_UNARY(nearbyint) __WK_UNARY(rint) __WK_UNARY(round) __WK_UNARY(sin)
__WK_UNARY(sinh) __WK_UNARY(sqrt) __WK_UNARY(tan) __WK_UNARY(tanh) __WK_UNARY(tgamma) __WK_UNARY(trunc)
__WK_RETURNING(int, int, ilogb) __WK_RETURNING(long, long, lrint) __WK_RETURNING(long, long, lround)
__WK_RETURNING(long long, long long, llrint) __WK_RETURNING(long long, long long, llround)
__WK_BINARY(atan2) __WK_BINARY(copysign) __WK_BINARY(fdim) __WK_BINARY(fmax) __WK_BINARY(fmin) __WK_BINARY(fmod)
__WK_BINARY(hypot) __WK_BINARY(nextafter) __WK_BINARY(pow) __WK_BINARY(remainder)
__WK_WITH(ldexp, int, int) __WK_WITH(scalbn, int, int) __WK_WITH(frexp, int*, int*) __WK_WITH(modf, double*, float*)

extern "C" {
double fma(double, double, double) noexcept;
float fmaf(float, float, float) noexcept;
double nan(const char*) noexcept;
float nanf(const char*) noexcept;
int abs(int) noexcept;
long labs(long) noexcept;
long long llabs(long long) noexcept;
}
__WK_IF_FLOAT(float) fma(_Fp x, _Fp y, _Fp z) { return fmaf(x, y, z); }
template <class _Fp, class _Ip>
__WK_DEVICE typename ::__wk::__only_if<::__wk::__is_type<_Fp, float> && ::__wk::__is_type<_Ip, int>, float>::__type
pow(_Fp x, _Ip n) { return __builtin_pow(x, n); }
__WK_IF_REAL(_Fp) abs(_Fp x) { return __builtin_fabs(x); }
__WK_IF(__WK_IS(long) || __WK_IS(long long), _Fp) abs(_Fp x) { return x < 0 ? -x : x; }
__WK_IF_REAL(bool) isnan(_Fp x) { return __builtin_isnan(x); }
__WK_IF_REAL(bool) isinf(_Fp x) { return __builtin_isinf(x); }
__WK_IF_REAL(bool) isfinite(_Fp x) { return __builtin_isfinite(x); }
__WK_IF_REAL(bool) signbit(_Fp x) { return __builtin_signbit(x); }

namespace __wk {

constexpr double __pi = 3.141592653589793;

// Subtracting the nearest integer is exact, so the zeros are.
__WK_DEVICE double __sinpi(double x) {
  const double __whole = __builtin_rint(x);
  if (x == __whole && __builtin_isfinite(x)) return __builtin_copysign(0.0, x);
  return (__builtin_fmod(__whole, 2) != 0 ? -1 : 1) * __builtin_sin(__pi * (x - __whole));
}
__WK_DEVICE double __cospi(double x) {
  const double __turn = __builtin_fabs(__builtin_fmod(x, 2));
  return __sinpi(0.5 - (__turn > 1 ? 2 - __turn : __turn)) + 0.0;
}

// Newton's method on log(erfc), which is concave, so it converges from any start.
template <class = void> __WK_DEVICE double __erfcinv(double y) {
  if (!(y > 0 && y < 2)) return y == 0 ? __builtin_inf() : y == 2 ? -__builtin_inf() : __builtin_nan("");
  const double __tail = y > 1 ? 2 - y : y;
  double x = __builtin_sqrt(-__builtin_log(__tail));
  for (int __step = 0; __step < 12; ++__step) {
    const double __now = __builtin_erfc(x);
    x += __builtin_log(__now / __tail) * __now / (1.1283791670955126 * __builtin_exp(-x * x));
  }
  return y > 1 ? -x : x;
}
template <class = void> __WK_DEVICE double __erfinv(double y) {
  if (!(__builtin_fabs(y) < 0.5)) return __builtin_copysign(__erfcinv(1 - __builtin_fabs(y)), y);
  double x = y;
  for (int __step = 0; __step < 6; ++__step) x -= (__builtin_erf(x) - y) / (1.1283791670955126 * __builtin_exp(-x * x));
  return x;
}

// Rounds a sum to odd, in a double. Rounding that to a float is the same as rounding the exact sum, in every mode.
template <__mode _Mode> __WK_DEVICE float __rounded_sum(double a, double b) {
  const double __sum = a + b, __b = __sum - a, __lost = (a - (__sum - __b)) + (b - __b);
  if (__sum == 0) return _Mode == __mode::_rd ? -(-a - b) : __sum;
  __u64 __bits = __bits_as<__u64>(__sum);
  if (__lost == __lost && __lost != 0 && !(__bits & 1)) __bits += (__lost > 0) == (__sum > 0) ? 1 : -1;
  return __bits_as<float>(unsigned(__format<8, 23>::__from_real(__bits_as<double>(__bits), _Mode)));
}
// A product of floats is exact in a double, and a quotient or root is never so near a float as to round to it.
template <__mode _Mode> __WK_DEVICE float __rounded(double x) {
  return __bits_as<float>(unsigned(__format<8, 23>::__from_real(x, _Mode)));
}

}  // namespace __wk

// Newer C libraries have some of these too, and then theirs win.
#define __WK_DERIVED(name, value)                                                  \
  template <class = void> __WK_DEVICE double name(double x) { return value; }     \
  template <class = void> __WK_DEVICE float name##f(float x) { return name<>(double(x)); } \
  template <class _Fp, class = typename ::__wk::__only_if<::__wk::__is_type<_Fp, float>>::__type> \
  __WK_DEVICE float name(_Fp x) { return name##f(x); }
__WK_DERIVED(rsqrt, 1 / __builtin_sqrt(x))
__WK_DERIVED(rcbrt, 1 / __builtin_cbrt(x))
__WK_DERIVED(sinpi, ::__wk::__sinpi(x))
__WK_DERIVED(cospi, ::__wk::__cospi(x))
__WK_DERIVED(erfinv, ::__wk::__erfinv(x))
__WK_DERIVED(erfcinv, ::__wk::__erfcinv(x))
__WK_DERIVED(normcdf, 0.5 * __builtin_erfc(-0.7071067811865476 * x))
__WK_DERIVED(normcdfinv, -1.4142135623730951 * ::__wk::__erfcinv(2 * x))

#define __WK_TEMPLATE template <class = void> __WK_DEVICE
__WK_TEMPLATE void sincosf(float x, float* s, float* c) { *s = sinf(x), *c = cosf(x); }
__WK_TEMPLATE void sincospif(float x, float* s, float* c) { *s = sinpif(x), *c = cospif(x); }
__WK_TEMPLATE void sincos(double x, double* s, double* c) { *s = sin(x), *c = cos(x); }
__WK_TEMPLATE void sincos(float x, float* s, float* c) { sincosf(x, s, c); }
__WK_TEMPLATE void sincospi(double x, double* s, double* c) { *s = sinpi(x), *c = cospi(x); }
__WK_TEMPLATE void sincospi(float x, float* s, float* c) { sincospif(x, s, c); }
__WK_TEMPLATE double rhypot(double x, double y) { return 1 / hypot(x, y); }
__WK_TEMPLATE float rhypotf(float x, float y) { return rhypot(x, y); }
__WK_TEMPLATE double norm3d(double x, double y, double z) { return hypot(hypot(x, y), z); }
__WK_TEMPLATE float norm3df(float x, float y, float z) { return norm3d(x, y, z); }
__WK_TEMPLATE float rnorm3df(float x, float y, float z) { return 1 / norm3d(x, y, z); }
// A GPU multiplies by the reciprocal, and flushes that to zero if it is subnormal.
__WK_TEMPLATE float __fdividef(float x, float y) { return fabsf(y) > 0x1p126f ? x * copysignf(0, y) : x / y; }
#if defined(__WK_FAST_MATH)
__WK_TEMPLATE float fdividef(float x, float y) { return __fdividef(x, y); }
#else
__WK_TEMPLATE float fdividef(float x, float y) { return x / y; }
#endif
__WK_TEMPLATE float __frsqrt_rn(float x) { return rsqrtf(x); }

// glibc declares these names for its own use, and does not export them. The symbols given here stay.
extern "C" {
#define __WK_FAST(name) float __##name(float) noexcept __asm__(#name);
__WK_FAST(expf) __WK_FAST(exp10f) __WK_FAST(logf) __WK_FAST(log2f) __WK_FAST(log10f)
__WK_FAST(sinf) __WK_FAST(cosf) __WK_FAST(tanf) __WK_FAST(tanhf)
float __powf(float, float) noexcept __asm__("__wk_fast_powf");
}
#define __sincosf(...) sincosf(__VA_ARGS__)

#define __WK_ROUNDED(mode, type)                                                                                    \
  __WK_TEMPLATE type __fadd##mode(type x, type y) { return ::__wk::__rounded_sum<::__wk::__mode::mode>(x, y); }     \
  __WK_TEMPLATE type __fsub##mode(type x, type y) { return ::__wk::__rounded_sum<::__wk::__mode::mode>(x, -y); }    \
  __WK_TEMPLATE type __fmul##mode(type x, type y) { return ::__wk::__rounded<::__wk::__mode::mode>(double(x) * y); } \
  __WK_TEMPLATE type __fdiv##mode(type x, type y) { return ::__wk::__rounded<::__wk::__mode::mode>(double(x) / y); } \
  __WK_TEMPLATE type __frcp##mode(type x) { return ::__wk::__rounded<::__wk::__mode::mode>(1.0 / x); }              \
  __WK_TEMPLATE type __fsqrt##mode(type x) { return ::__wk::__rounded<::__wk::__mode::mode>(__builtin_sqrt(x)); }   \
  __WK_TEMPLATE type __fmaf##mode(type x, type y, type z) {                                                         \
    return ::__wk::__rounded_sum<::__wk::__mode::mode>(double(x) * y, z);                                           \
  }
__WK_EACH_MODE(__WK_ROUNDED, float)
__WK_TEMPLATE double __dadd_rn(double x, double y) { return x + y; }
__WK_TEMPLATE double __dsub_rn(double x, double y) { return x - y; }
__WK_TEMPLATE double __dmul_rn(double x, double y) { return x * y; }
__WK_TEMPLATE double __ddiv_rn(double x, double y) { return x / y; }
__WK_TEMPLATE double __drcp_rn(double x) { return 1 / x; }
__WK_TEMPLATE double __dsqrt_rn(double x) { return sqrt(x); }
__WK_TEMPLATE double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#undef __WK_ROUNDED
#undef __WK_FAST
#undef __WK_TEMPLATE
#undef __WK_DERIVED
#undef __WK_BINARY
#undef __WK_WITH
#undef __WK_UNARY
#undef __WK_RETURNING
#undef __WK_IF_REAL
#undef __WK_IF_FLOAT
#undef __WK_IS
#undef __WK_IF
