// Arithmetic on floats of 16 to 64 bits and their pairs. The instructions that integers have too are entered in arithmetic.h.
//
// Below 64 bits a result is worked out in a double, so that only its last rounding counts. Approximate instructions give
// the correctly rounded result, which is within their error bounds, but sin and cos reduce their angle as the GPU does.
#pragma once
#include "../ptx/decoder.h"
#include "formats.h"

namespace emulator::floats {

constexpr u32 RELU = 1, KEEPS_NAN = 2, XORS_SIGNS = 4, OF_MAGNITUDES = 8;

using Operation = double (*)(const Instruction& at, double a, double b, double c);

inline u64 apply(const Instruction& at, Operation operation, u64 a, u64 b, u64 c) {
  const Type type = at.type.element();
  u64 all = 0;
  for (int shift = 0; shift < type.bits * at.type.count; shift += type.bits) {
    const auto part = [&](u64 word) { return decode(type, at.flushes ? flushed(type, word >> shift) : word >> shift); };
    double value = operation(at, part(a), part(b), part(c));
    if (at.saturates) value = value > 0 ? std::min(value, 1.0) : 0;
    if (at.mode & RELU && value <= 0) value = 0;
    all |= (at.flushes ? encode_flushing(type, value, at.rounding) : encode(type, quieted(value), at.rounding)) << shift;
  }
  return all;
}

inline void run(Warp& warp, const Instruction& at) {
  const size_t last = at.operands.size() - 1;
  for (int lane : each(warp.lanes)) {
    const auto operand = [&](size_t number) { return warp.get(at.operands[std::min(number, last)], lane); };
    warp.set(at.operands[0], lane, apply(at, at.details<Operation>(), operand(1), operand(2), operand(3)));
  }
}

// Takes the modifiers that most have. Gives whether there were none that change anything.
inline bool is_plain(Decoder& d, Type type) {
  d.require(type.is_float() && type.bits >= 16 && type != TF32);
  d.it.type = type;
  d.it.rounding = Rounding(std::max(d.maybe({"rn", "rz", "rm", "rp"}), 0));
  d.it.flushes = d.has("ftz"), d.it.saturates = d.has("sat");
  return d.it.rounding == Rounding::NEAREST && !d.it.flushes && !d.it.saturates;
}

inline void general(Decoder& d, int sources, Operation operation) {
  d.result(d.it.type);
  while (sources--) d.source(d.it.type);
  d.it.more = std::make_shared<Operation>(operation);
  d.it.run = run;
}

// Products of narrower floats are exact in a double.
inline double fused(const Instruction& at, double a, double b, double c) {
  if (at.type != F64) return sum_to_odd(a * b, c, at.rounding);
  return with_nan_of(rounded(at.rounding, a, b, c, [](double x, double y, double z) { return std::fma(x, y, z); }), b, c, a);
}

inline void add(Decoder& d, Type type) {
  if (is_plain(d, type) && type == F32) return d.compute([](float a, float b) { return canonical(a + b); });
  general(d, 2, [](const Instruction& at, double a, double b, double) { return fused(at, a, 1, b); });
}

inline void sub(Decoder& d, Type type) {
  if (is_plain(d, type) && type == F32) return d.compute([](float a, float b) { return canonical(a - b); });
  general(d, 2, [](const Instruction& at, double a, double b, double) { return fused(at, -1, b, a); });
}

inline void mul(Decoder& d, Type type) {
  if (is_plain(d, type) && type == F32) return d.compute([](float a, float b) { return canonical(a * b); });
  general(d, 2, [](const Instruction& at, double a, double b, double) {
    return with_nan_of(rounded(at.rounding, a, b, 0, [](double x, double y, double) { return x * y; }), b, a);
  });
}

#if defined(__x86_64__)
#define WITH_FMA [[gnu::target_clones("fma", "default")]]
#else
#define WITH_FMA
#endif

struct FusedFloats {
  [[gnu::always_inline]] float operator()(float a, float b, float c) const { return canonical(__builtin_fmaf(a, b, c)); }
};
WITH_FMA static void fused_floats(Warp& warp, const Instruction& at) { Lanewise<FusedFloats>::inlined(warp, at); }

inline void fma(Decoder& d, Type type) {
  d.it.mode = type.bits == 16 && d.has("relu") ? RELU : 0;
  if (!is_plain(d, type) || type != F32) return general(d, 3, fused);
  d.compute(FusedFloats());
  d.it.run = [](Warp& warp, const Instruction& at) { fused_floats(warp, at); };
}

// A quotient or a root of floats is never so near a float, without being one, that a double rounds to it.
inline double quotient(const Instruction& at, double a, double b, double) {
  return with_nan_of(rounded(at.rounding, a, b, 0, [](double x, double y, double) { return x / y; }), a, b);
}

inline void div(Decoder& d, Type type) {
  const int kind = d.maybe({"approx", "full"});
  if (is_plain(d, type) && type == F32 && kind != 0) return d.compute([](float a, float b) { return canonical(a / b); });
  if (kind != 0) return general(d, 2, quotient);
  // It multiplies by a reciprocal, which for the largest divisors is flushed to zero.
  general(d, 2, [](const Instruction&, double a, double b, double) { return std::fabs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b; });
}

// The quick forms for doubles read and write only the upper word.
template <class Function> double on_upper_word(const Instruction& at, double a, Function function) {
  if (at.type != F64 || !at.flushes) return function(a);
  const auto upper = [](double it) { return std::bit_cast<double>(std::bit_cast<u64>(it) & ~low_bits(32)); };
  const double result = function(upper(a));
  return upper(result == result ? result : std::bit_cast<double>(nan_of(F64)));
}

inline void rcp(Decoder& d) {
  d.has("approx"), is_plain(d, d.type());
  general(d, 1, [](const Instruction& at, double a, double, double) { return on_upper_word(at, a, [&](double it) { return quotient(at, 1, it, 0); }); });
}

inline void sqrt(Decoder& d) {
  d.has("approx"), is_plain(d, d.type());
  general(d, 1, [](const Instruction& at, double a, double, double) {
    return with_nan_of(rounded(at.rounding, a, 0, 0, [](double x, double, double) { return std::sqrt(x); }), a, 0);
  });
}

inline void rsqrt(Decoder& d) {
  d.require(d.has("approx")), is_plain(d, d.type());
  general(d, 1, [](const Instruction& at, double a, double, double) { return on_upper_word(at, a, [](double it) { return 1 / std::sqrt(it); }); });
}

template <double (*FUNCTION)(double)> void approximate(Decoder& d) {
  d.require(d.has("approx")), is_plain(d, d.type());
  general(d, 1, [](const Instruction&, double a, double, double) { return FUNCTION(a); });
}

// The GPU first turns an angle into a float of whole turns, towards zero, and so loses accuracy as the angle grows.
template <double (*FUNCTION)(double)> double of_turns(double angle) {
  const double turns = decode(F32, encode(F32, angle * 0x1.45f306p-3, Rounding::ZERO));
  return FUNCTION(std::fmod(turns, 1.0) * 6.283185307179586);
}

inline void abs(Decoder& d, Type type) {
  if (is_plain(d, type) && type == F32) return d.compute([](float a) { return canonical(std::fabs(a)); });
  general(d, 1, [](const Instruction&, double a, double, double) { return a == a ? std::fabs(a) : a; });
}

inline void neg(Decoder& d, Type type) {
  if (is_plain(d, type) && type == F32) return d.compute([](float a) { return canonical(-a); });
  general(d, 1, [](const Instruction&, double a, double, double) { return a == a ? -a : a; });
}

template <bool LARGER, class T> [[gnu::always_inline]] inline T chosen(T a, T b) {
  const bool is_less = a < b || (a == b && std::signbit(a));
  return a != a ? b : b != b || is_less != LARGER ? a : b;
}

template <bool LARGER> void extreme(Decoder& d, Type type) {
  d.it.mode = (d.has("NaN") ? KEEPS_NAN : 0) | (d.has("xorsign") ? XORS_SIGNS : 0) | (d.has("abs") ? OF_MAGNITUDES : 0);
  if (is_plain(d, type) && type == F32 && !d.it.mode && d.left() == 3) return d.compute([](float a, float b) { return canonical(chosen<LARGER>(a, b)); });
  // With two operands, the second is also the third.
  general(d, d.left() == 4 ? 3 : 2, [](const Instruction& at, double a, double b, double c) -> double {
    if (at.mode & KEEPS_NAN && (a != a || b != b || c != c)) return NAN;
    const auto part = [&](double it) { return at.mode & OF_MAGNITUDES ? std::fabs(it) : it; };
    const double found = chosen<LARGER>(chosen<LARGER>(part(a), part(b)), part(c));
    return at.mode & XORS_SIGNS && std::signbit(a) != std::signbit(b) ? -found : found;
  });
}

inline void copysign(Decoder& d) {
  const Type type = d.type();
  d.require(type == F32 || type == F64);
  if (type == F32) d.compute([](float sign, float a) { return std::copysign(a, sign); });
  else d.compute([](double sign, double a) { return std::copysign(a, sign); });
}

inline void testp(Decoder& d) {
  d.it.mode = d.one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const auto decode_for = [&]<class T>(T) {
    d.compute([](const Instruction& at, T a) {
      const bool is_subnormal = std::fpclassify(a) == FP_SUBNORMAL;
      return std::array{std::isfinite(a), std::isinf(a), a == a, a != a, std::isfinite(a) && !is_subnormal, is_subnormal}[at.mode];
    });
  };
  d.type() == F32 ? decode_for(float()) : decode_for(double());
}

inline const Family FAMILY = {
    {"fma", [](Decoder& d) { fma(d, d.type()); }},
    {"rcp", rcp}, {"sqrt", sqrt}, {"rsqrt", rsqrt}, {"copysign", copysign}, {"testp", testp},
    {"sin", approximate<of_turns<std::sin>>}, {"cos", approximate<of_turns<std::cos>>}, {"tanh", approximate<std::tanh>},
    {"lg2", approximate<std::log2>}, {"ex2", approximate<std::exp2>},
};

}  // namespace emulator::floats
