// NumPy's ufuncs, where C++'s own operator or function gives another answer or none. ufuncs.py has the rest.
#pragma once
#include <math.h>

#include "../../collectives/warp.cuh"

namespace wk::np {

template <class T> constexpr bool IS_SIGNED = T(-1) < T(0);
template <class T> constexpr bool IS_REAL = T(0.5) != T(0);

// The type in which integers wrap round, which C++ allows only for unsigned int and wider.
template <class T> WK_DEVICE auto wrapping(T a) { return choose<sizeof(T) == 8, u64, unsigned>(a); }

template <class T> WK_DEVICE T negative(T a) { return T(0 - wrapping(a)); }
template <class T> WK_DEVICE bool is_negative(T a) { return IS_SIGNED<T> && i64(a) < 0; }
template <class T> WK_DEVICE T absolute(T a) { return is_negative(a) ? negative(a) : a; }

// A product is rounded by itself, and never fused with a sum.
WK_DEVICE float multiply(float a, float b) { return __fmul_rn(a, b); }
WK_DEVICE double multiply(double a, double b) { return __dmul_rn(a, b); }
template <class T> WK_DEVICE T multiply(T a, T b) { return T(wrapping(a) * wrapping(b)); }

// -1, 0 or 1 for integers of any two types.
template <class A, class B> WK_DEVICE int order(A a, B b) {
  if (is_negative(a) != is_negative(b)) return is_negative(a) ? -1 : 1;
  return int(u64(a) > u64(b)) - int(u64(a) < u64(b));
}

template <class T> WK_DEVICE T sign(T a) { return a != a ? a : T(int(a > T(0)) - int(T(0) > a)); }
template <class T> WK_DEVICE T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> WK_DEVICE T minimum(T a, T b) { return a < b || a != a ? a : b; }

template <class T> WK_DEVICE T truncated_remainder(T a, T b) {
  if constexpr (IS_REAL<T>) return fmod(a, b);
  else return b == 0 || (IS_SIGNED<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T> WK_DEVICE bool rounds_wrongly(T left, T b) { return IS_SIGNED<T> && left != 0 && (T(0) > left) != (T(0) > b); }

template <class T> WK_DEVICE T remainder(T a, T b) {
  const T left = truncated_remainder(a, b);
  if constexpr (IS_REAL<T>)
    if (left == 0) return copysign(T(0), b);
  return rounds_wrongly(left, b) ? T(left + b) : left;
}

template <class T> WK_DEVICE T floor_divide(T a, T b) {
  const T left = truncated_remainder(a, b);
  if constexpr (IS_REAL<T>) {
    if (b == 0) return a / b;
    // This is a whole number but for its rounding. The floor of a / b would not always agree with the remainder.
    const T near = (a - left) / b - T(rounds_wrongly(left, b)), below = floor(near);
    return near == 0 ? copysign(T(0), a / b) : below + T(near - below > T(0.5));
  } else {
    return b == 0 ? T(0) : IS_SIGNED<T> && b == T(-1) ? negative(a) : T(a / b - rounds_wrongly(left, b));
  }
}

// A negative power of an integer, which NumPy refuses, is rounded towards zero.
template <class T> WK_DEVICE T power(T a, T b) {
  if constexpr (IS_REAL<T>) {
    return pow(a, b);
  } else {
    if (is_negative(b) && a != 1 && a != T(-1)) return 0;
    T result = 1;
#pragma unroll 1
    for (auto bits = wrapping(b); bits; bits >>= 1, a = multiply(a, a))
      if (bits & 1) result = multiply(result, a);
    return result;
  }
}

// With one exponent for all items, NumPy takes these short cuts too.
template <class T> WK_DEVICE T scalar_power(T a, T b) {
  return b == 2 ? multiply(a, a) : b == T(0.5) ? sqrt(a) : b == -1 ? 1 / a : b == 1 ? a : pow(a, b);
}

template <class T> WK_DEVICE T left_shift(T a, T b) { return u64(b) < 8 * sizeof(T) ? T(wrapping(a) << b) : T(0); }
template <class T> WK_DEVICE T right_shift(T a, T b) { return u64(b) < 8 * sizeof(T) ? T(a >> b) : is_negative(a) ? T(-1) : T(0); }

template <class T> WK_DEVICE auto magnitude(T a) { return is_negative(a) ? 0 - wrapping(a) : wrapping(a); }

template <class T> WK_DEVICE auto common_divisor(T a, T b) {
  auto x = magnitude(a), y = magnitude(b);
#pragma unroll 1
  while (y) {
    const auto left = x % y;
    x = y, y = left;
  }
  return x;
}

template <class T> WK_DEVICE T lcm(T a, T b) { return a == 0 ? T(0) : T(magnitude(a) / common_divisor(a, b) * magnitude(b)); }

template <class T> WK_DEVICE T logaddexp(T a, T b) { return a == b ? a + T(M_LN2) : maximum(a, b) + log1p(exp(-fabs(a - b))); }
template <class T> WK_DEVICE T logaddexp2(T a, T b) { return a == b ? a + 1 : maximum(a, b) + T(M_LOG2E) * log1p(exp2(-fabs(a - b))); }

template <class T> WK_DEVICE T fraction(T a) { return copysign(isinf(a) ? T(0) : a - trunc(a), a); }

template <class T> WK_DEVICE T mantissa(T a) {
  int unused;
  return frexp(a, &unused);
}
template <class T> WK_DEVICE int exponent(T a) {
  int result = 0;
  if (isfinite(a)) frexp(a, &result);
  return result;
}

// A float that the integer type cannot hold is unspecified in NumPy. Here it wraps round as on x86, up to 2^63.
template <class T, class Real> WK_DEVICE T to_integer(Real a) {
  return fabs(a) < Real(0x1p63) ? T(i64(a)) : a > 0 && a < Real(0x1p64) ? T(u64(a)) : T(u64(1) << 63);
}

template <class To, class From> WK_DEVICE To view(From from) {
  To to;
  if constexpr (sizeof(From) == 2) copy_bytes(to, bits_of(from));
  else copy_bytes(to, from);
  return to;
}

}  // namespace wk::np
