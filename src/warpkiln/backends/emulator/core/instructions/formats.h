// The bits of floats of every width, to and from doubles, which hold them all exactly.
#pragma once
#include <cfenv>

#include "../program.h"

namespace emulator {

constexpr int padding_of(Type type) { return type.bits - 1 - type.exponent - type.mantissa; }
constexpr int bias_of(Type type) { return (1 << (type.exponent - 1)) - 1; }
constexpr u64 sign_of(Type type) { return u64(1) << (type.bits - 1); }
constexpr u64 nan_of(Type type) { return (sign_of(type) - 1) >> padding_of(type) << padding_of(type); }

// One past the largest finite value. e4m3 has no infinity, and this is its NaN.
constexpr u64 overflow_of(Type type) { return type.element() == E4M3 ? 0x7F : low_bits(type.exponent) << type.mantissa; }

inline double power_of_two(int exponent) { return std::bit_cast<double>(u64(exponent + 1023) << 52); }

inline double decode(Type type, u64 bits) {
  if (type.bits == 64) return std::bit_cast<double>(bits);
  const u64 size = (bits & (sign_of(type) - 1)) >> padding_of(type), exponent = size >> type.mantissa;
  const u64 digits = (size & low_bits(type.mantissa)) | u64(exponent != 0) << type.mantissa;
  double value = i64(digits) * power_of_two(std::max<int>(exponent, 1) - bias_of(type) - type.mantissa);
  if (size >= overflow_of(type)) value = size == overflow_of(type) && type.element() != E4M3 ? INFINITY : NAN;
  return bits & sign_of(type) ? -value : value;
}

// Rounds digits * 2^exponent. With `is_finite`, what is too large becomes the largest value.
inline u64 encode(Type type, bool is_negative, u64 digits, int exponent, Rounding rounding, bool is_finite = false) {
  const u64 sign = is_negative ? sign_of(type) : 0;
  if (!digits) return sign;
  const int leading = std::max(exponent + int(std::bit_width(digits)) - 1, 1 - bias_of(type)), dropped = leading - type.mantissa - exponent;
  const u64 kept = dropped <= 0 ? digits << -dropped : dropped < 64 ? digits >> dropped : 0;
  const u64 rest = dropped <= 0 ? 0 : dropped <= 64 ? digits << (64 - dropped) : 1, half = u64(1) << 63;
  const bool is_outward = rounding == (is_negative ? Rounding::DOWN : Rounding::UP);
  const bool is_nearest = rounding == Rounding::NEAREST || rounding == Rounding::AWAY;
  const bool goes_up = is_nearest ? rest > half || (rest == half && (rounding == Rounding::AWAY || kept & 1)) : is_outward && rest;
  u64 size = leading > bias_of(type) + 1 ? overflow_of(type) : (u64(leading + bias_of(type) - 1) << type.mantissa) + kept + goes_up;
  if (size >= overflow_of(type)) size = overflow_of(type) - (is_finite || !(is_nearest || is_outward));
  return sign | size << padding_of(type);
}

inline u64 encode(Type type, double value, Rounding rounding = Rounding::NEAREST, bool is_finite = false) {
  const u64 bits = std::bit_cast<u64>(value);
  if (type.bits == 64) return bits;
  if (std::isnan(value)) return nan_of(type);
  if (std::isinf(value)) return (value < 0 ? sign_of(type) : 0) | (overflow_of(type) - is_finite) << padding_of(type);
  const int exponent = bits >> 52 & 0x7FF;
  return encode(type, bits >> 63, (bits & low_bits(52)) | u64(exponent != 0) << 52, std::max(exponent, 1) - 1075, rounding, is_finite);
}

// A subnormal becomes a zero of its sign.
inline u64 flushed(Type type, u64 bits) { return bits >> (type.bits - 1 - type.exponent) & low_bits(type.exponent) ? bits : bits & sign_of(type); }

// The same for a result, which is flushed if it would be below the least normal value even with no limit to its exponent.
inline u64 encode_flushing(Type type, double value, Rounding rounding) {
  const u64 bits = encode(type, value, rounding), sign = bits & sign_of(type);
  const bool is_least = bits - sign == u64(1) << type.mantissa;
  return is_least && encode(type, 2 * value, rounding) - sign < u64(2) << type.mantissa ? sign : flushed(type, bits);
}

// a + b, with its last bit set if it is inexact. Rounding that to a narrower type is the same as rounding the exact sum.
inline double sum_to_odd(double a, double b, Rounding rounding = Rounding::NEAREST) {
  const double sum = a + b, of_b = sum - a, lost = (a - (sum - of_b)) + (b - of_b);
  if (sum == 0 && rounding == Rounding::DOWN) return -(-a - b);
  u64 bits = std::bit_cast<u64>(sum);
  if (lost == lost && lost != 0 && !(bits & 1)) bits += (lost > 0) == (sum > 0) ? 1 : -1;
  return std::bit_cast<double>(bits);
}

// The GPU has one NaN of 32 bits.
[[gnu::always_inline]] inline float canonical(float value) { return value == value ? value : std::bit_cast<float>(0x7FFFFFFF); }

// A NaN of 64 bits keeps its sign and payload.
inline double quieted(double value) { return value == value ? value : std::bit_cast<double>(std::bit_cast<u64>(value) | u64(1) << 51); }

// A result that is a NaN becomes the first NaN among the operands, or else the GPU's own. CPUs differ in both.
inline double with_nan_of(double result, double first, double second, double third = 0) {
  if (result == result) return result;
  return quieted(first != first ? first : second != second ? second : third != third ? third : std::bit_cast<double>(u64(0xFFF8) << 48));
}

// Computes `function` of three doubles under a rounding mode.
template <class Function> double rounded(Rounding rounding, double a, double b, double c, Function function) {
  if (rounding == Rounding::NEAREST) return function(a, b, c);
  // Being volatile, they are read and written between the two changes of mode.
  volatile double x = a, y = b, z = c;
  fesetround(rounding == Rounding::ZERO ? FE_TOWARDZERO : rounding == Rounding::DOWN ? FE_DOWNWARD : FE_UPWARD);
  volatile double result = function(x, y, z);
  fesetround(FE_TONEAREST);
  return result;
}

}  // namespace emulator
