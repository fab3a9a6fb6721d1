// Names that a GPU's compiler has without an #include, and that few kernels use.
//
// Only a source that fails for want of one gets this file, since others may use `y0` or `norm` for something else.
// compiler.py lists the names. The functions are templates, so that a source's own definition wins.
#pragma once
#include "../../../../compilers/nvrtc/include/limits.h"

typedef unsigned long ulong;
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t;
typedef enum cudaError { cudaSuccess } cudaError_t;

extern "C" {
double y0(double) noexcept, y1(double) noexcept, yn(int, double) noexcept, jn(int, double) noexcept;
float y0f(float) noexcept, y1f(float) noexcept, ynf(int, float) noexcept, jnf(int, float) noexcept;
double remquo(double, double, int*) noexcept, scalbln(double, long) noexcept;
float remquof(float, float, int*) noexcept, scalblnf(float, long) noexcept;
}

#define __WK_TEMPLATE template <class = void> __WK_DEVICE
__WK_TEMPLATE float y0(float x) { return y0f(x); }
__WK_TEMPLATE float y1(float x) { return y1f(x); }
__WK_TEMPLATE float yn(int n, float x) { return ynf(n, x); }
__WK_TEMPLATE float jn(int n, float x) { return jnf(n, x); }
__WK_TEMPLATE float remquo(float x, float y, int* quotient) { return remquof(x, y, quotient); }
__WK_TEMPLATE float scalbln(float x, long n) { return scalblnf(x, n); }
__WK_TEMPLATE double fdivide(double x, double y) { return x / y; }

namespace __wk {

template <class _Tp> __WK_DEVICE double __norm(int n, const _Tp* p) {
  double __result = 0;
  for (int i = 0; i < n; ++i) __result = __builtin_hypot(__result, p[i]);
  return __result;
}

// The power series has no negative term, so nothing cancels. Past 720 the result is infinite.
template <int _Order> __WK_DEVICE double __bessel_i(double x) {
  if (!(__builtin_fabs(x) < 720)) return (_Order ? x : __builtin_fabs(x)) * __builtin_inf();
  double __term = _Order ? x / 2 : 1, __sum = 0;
  for (int k = 1; __sum + __term != __sum || k == 1; ++k) __sum += __term, __term *= x * x / (4.0 * k * (k + _Order));
  return __builtin_copysign(__sum, _Order ? x : 1);
}

// Where erfc is about to underflow, its continued fraction needs only a few terms.
template <class = void> __WK_DEVICE double __erfcx(double x) {
  if (x < -27) return __builtin_inf();
  if (x < 20) return __builtin_exp(x * x) * (1 + __builtin_fma(x, x, -(x * x))) * __builtin_erfc(x);
  double __fraction = x;
  for (int k = 12; k; --k) __fraction = x + 0.5 * k / __fraction;
  return 0.5641895835477563 / __fraction;
}

}  // namespace __wk

#define __WK_FUNCTIONS(type, f)                                                                                  \
  __WK_TEMPLATE type erfcx##f(type x) { return ::__wk::__erfcx(x); }                                             \
  __WK_TEMPLATE type cyl_bessel_i0##f(type x) { return ::__wk::__bessel_i<0>(x); }                               \
  __WK_TEMPLATE type cyl_bessel_i1##f(type x) { return ::__wk::__bessel_i<1>(x); }                               \
  __WK_TEMPLATE type norm##f(int n, const type* p) { return ::__wk::__norm(n, p); }                              \
  __WK_TEMPLATE type rnorm##f(int n, const type* p) { return 1 / ::__wk::__norm(n, p); }                         \
  __WK_TEMPLATE type norm4d##f(type x, type y, type z, type w) { return __builtin_hypot(norm3d(x, y, z), w); }   \
  __WK_TEMPLATE type rnorm4d##f(type x, type y, type z, type w) { return 1 / __builtin_hypot(norm3d(x, y, z), w); } \
  __WK_TEMPLATE int __isnan##f(type x) { return __builtin_isnan(x); }                                            \
  __WK_TEMPLATE int __isinf##f(type x) { return __builtin_isinf(x) != 0; }                                       \
  __WK_TEMPLATE int __finite##f(type x) { return __builtin_isfinite(x); }                                        \
  __WK_TEMPLATE int __signbit##f(type x) { return __builtin_signbit(x) != 0; }
__WK_FUNCTIONS(double, )
__WK_FUNCTIONS(float, f)
__WK_TEMPLATE double rnorm3d(double x, double y, double z) { return 1 / norm3d(x, y, z); }
#undef __WK_FUNCTIONS
#undef __WK_TEMPLATE

#if defined(__CUDA_ARCH__)
#define __WK_UNWRAPPED(...) __VA_ARGS__
#define __WK_CHOICE(condition, first, second, ...) if (condition) { __WK_UNWRAPPED first } else { __WK_UNWRAPPED second }
#define NV_IF_TARGET(...) __WK_CHOICE(__VA_ARGS__, (), ())
#define NV_IF_ELSE_TARGET NV_IF_TARGET
#define __WK_TARGET(n) NV_PROVIDES_SM_##n = __CUDA_ARCH__ >= n##0, NV_IS_EXACTLY_SM_##n = __CUDA_ARCH__ == n##0
constexpr bool NV_IS_DEVICE = true, NV_IS_HOST = false, NV_ANY_TARGET = true, NV_NO_TARGET = false, __WK_TARGET(35),
               __WK_TARGET(50), __WK_TARGET(53), __WK_TARGET(60), __WK_TARGET(61), __WK_TARGET(70), __WK_TARGET(75),
               __WK_TARGET(80), __WK_TARGET(86), __WK_TARGET(87), __WK_TARGET(89), __WK_TARGET(90), __WK_TARGET(100),
               __WK_TARGET(103), __WK_TARGET(110), __WK_TARGET(120), __WK_TARGET(121);
#undef __WK_TARGET
#endif
