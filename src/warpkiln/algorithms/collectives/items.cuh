// Items that are stored otherwise than they are computed with.
#pragma once
#include "warp.cuh"

namespace wk {

// Any byte but 0 is true, as in NumPy. C++ takes a bool to be 0 or 1.
struct Bool {
  unsigned char byte;
  Bool() = default;
  WK_DEVICE Bool(bool value) : byte(value) {}
  WK_DEVICE operator bool() const { return byte != 0; }
};

// An item that no running kernel writes. Told so, the compiler can keep it in a register across stores.
template <class T> WK_DEVICE T read_only(const T* at) {
#if WK_PTX
  if constexpr (!__is_class(T)) return __ldg(at);
#endif
  return *at;
}

// The OCP formats e4m3 and e5m2, the same on every target. As in NumPy's ml_dtypes, and unlike in cuda_fp8.h, a float
// that is too large does not saturate: it becomes infinite, or NaN where the format has no infinity.
template <int MANTISSA> struct Float8 {
  static constexpr unsigned SHIFT = 23 - MANTISSA, BIAS = (1 << (6 - MANTISSA)) - 1, NOT_FINITE = MANTISSA == 2 ? 0x7C : 0x7F;
  unsigned char bits;

  Float8() = default;
  WK_DEVICE explicit Float8(float value) {
    const unsigned size = __float_as_uint(value) & 0x7FFFFFFF, rebiased = size - ((127 - BIAS) << 23);
    const unsigned normal = (rebiased + (1 << (SHIFT - 1)) - 1 + (rebiased >> SHIFT & 1)) >> SHIFT;
    // This float's last place is the format's smallest step, so adding it rounds to a whole number of steps.
    const unsigned rounder = (151 - BIAS - MANTISSA) << 23;
    const unsigned subnormal = __float_as_uint(__uint_as_float(size) + __uint_as_float(rounder)) - rounder;
    const unsigned rounded = size < (128 - BIAS) << 23 ? subnormal : normal < NOT_FINITE ? normal : NOT_FINITE;
    bits = (value != value ? 0x7F : rounded) | (__float_as_uint(value) >> 24 & 0x80);
  }

  WK_DEVICE explicit operator float() const {
    const unsigned size = bits & 0x7F, word = (bits & 0x80u) << 24 | size << SHIFT;
    return size >= NOT_FINITE ? __uint_as_float(word | 0x7F800000) : __uint_as_float(word) * __uint_as_float((254 - BIAS) << 23);
  }
};

// e8m0, the powers of two that scale blocks of other items.
struct PowerOfTwo {
  unsigned char bits;

  PowerOfTwo() = default;
  WK_DEVICE explicit PowerOfTwo(float value) {
    const unsigned word = __float_as_uint(value);
    bits = !(value > 0) ? 255 : word < 0x600000 ? 0 : min((word + 0x400000) >> 23, 255u);
  }

  WK_DEVICE explicit operator float() const { return __uint_as_float(unsigned(bits) << 23 | (bits == 0 || bits == 255 ? 0x400000 : 0)); }
};

}  // namespace wk
