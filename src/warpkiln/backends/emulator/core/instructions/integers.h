// Integer arithmetic. The instructions that floats have too are entered in arithmetic.h.
#pragma once
#include "../ptx/decoder.h"

namespace emulator::integers {

// Calls `visit` with a value of the C++ type for an integer type of 16 bits or more.
template <class Visit> void by_type(Type type, Visit visit) {
  Decoder::require(type.is_integer() && type.count == 1);
  if (type.bits == 16) type.is_signed() ? visit(i16()) : visit(u16());
  else if (type.bits == 32) type.is_signed() ? visit(i32()) : visit(u32());
  else if (type.bits == 64) type.is_signed() ? visit(i64()) : visit(u64());
  else Decoder::refuse();
}

// The same where the sign makes no difference, with an unsigned type in which C++ wraps round.
template <class Visit> void by_width(Type type, Visit visit) {
  Decoder::require(type.is_integer() && type.count == 1 && type.bits >= 16 && type.bits <= 64);
  type.bits == 64 ? visit(u64()) : visit(u32());
}

template <class T> using Wide = std::conditional_t<sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>,
                                                   std::conditional_t<std::is_signed_v<T>, i64, u64>>;
template <class T> using Doubled = std::conditional_t<sizeof(T) == 2, u32, u64>;
template <class T> T high_product(T a, T b) { return T(Wide<T>(a) * b >> 8 * sizeof(T)); }
inline i32 saturated(i64 value) { return i32(std::clamp<i64>(value, INT32_MIN, INT32_MAX)); }

// For the packed pairs of 16 bits.
template <class Function> u32 on_halves(const Instruction& at, u32 a, u32 b, Function function) {
  const auto half = [&](u32 word, int shift) { return at.type.is_signed() ? i32(i16(word >> shift)) : i32(u16(word >> shift)); };
  return u16(function(half(a, 0), half(b, 0))) | u32(u16(function(half(a, 16), half(b, 16)))) << 16;
}

constexpr u32 TAKES_CARRY = 1, GIVES_CARRY = 2, SUBTRACTS = 4, HIGH = 8;

// The sum of the last operand and the one before, or the product of the two before. A subtraction adds the complement,
// so its carry means that nothing was borrowed.
inline void with_carry(Warp& warp, const Instruction& at) {
  const int bits = at.type.bits;
  for (int lane : each(warp.lanes)) {
    u64 a = warp.get(at.operands[1], lane);
    if (at.operands.size() == 4) {
      const u64 b = warp.get(at.operands[2], lane);
      const unsigned __int128 product = at.type.is_signed() ? __int128(sign_extended(a, bits)) * sign_extended(b, bits) : (unsigned __int128)a * b;
      a = u64(product >> (at.mode & HIGH ? bits : 0)) & low_bits(bits);
    }
    const bool carry = at.mode & TAKES_CARRY ? warp.carries & bit(lane) : at.mode & SUBTRACTS;
    const unsigned __int128 total = (unsigned __int128)a + (warp.get(at.operands.back(), lane) ^ (at.mode & SUBTRACTS ? low_bits(bits) : 0)) + carry;
    warp.set(at.operands[0], lane, u64(total));
    if (at.mode & GIVES_CARRY) warp.carries = (warp.carries & ~bit(lane)) | Lanes(total >> bits & 1) << lane;
  }
}

inline void carrying(Decoder& d, Type type, u32 mode, int sources) {
  d.require(type.is_integer() && type.count == 1 && (type.bits == 32 || type.bits == 64));
  d.it.type = type, d.it.mode = mode | (d.has("cc") ? GIVES_CARRY : 0) | (sources == 3 && d.one_of({"lo", "hi"}) ? HIGH : 0);
  d.result(type);
  while (sources--) d.source(type);
  d.it.run = with_carry;
}

inline void add(Decoder& d, Type type) {
  if (d.has("cc")) return carrying(d, type, GIVES_CARRY, 2);
  if (type == S32 && d.has("sat")) return d.compute([](i32 a, i32 b) { return saturated(i64(a) + b); });
  if (type.count == 2) return d.compute([](const Instruction& at, u32 a, u32 b) { return on_halves(at, a, b, std::plus()); });
  by_width(type, [&]<class T>(T) { d.compute([](T a, T b) { return a + b; }); });
}

inline void sub(Decoder& d, Type type) {
  if (d.has("cc")) return carrying(d, type, GIVES_CARRY | SUBTRACTS, 2);
  if (type == S32 && d.has("sat")) return d.compute([](i32 a, i32 b) { return saturated(i64(a) - b); });
  by_width(type, [&]<class T>(T) { d.compute([](T a, T b) { return a - b; }); });
}

inline void mul(Decoder& d, Type type) {
  const int part = d.one_of({"lo", "hi", "wide"});
  if (part == 0) return by_width(type, [&]<class T>(T) { d.compute([](T a, T b) { return a * b; }); });
  by_type(type, [&]<class T>(T) {
    if (part == 1) d.compute([](T a, T b) { return high_product(a, b); });
    else if constexpr (sizeof(T) < 8) d.compute([](T a, T b) { return Doubled<T>(Wide<T>(a) * b); });
  });
}

inline void mad(Decoder& d, Type type) {
  if (d.has("cc")) return carrying(d, type, GIVES_CARRY, 3);
  const int part = d.one_of({"lo", "hi", "wide"});
  if (part == 0) return by_width(type, [&]<class T>(T) { d.compute([](T a, T b, T c) { return a * b + c; }); });
  if (part == 1 && type == S32 && d.has("sat")) return d.compute([](i32 a, i32 b, i32 c) { return saturated(i64(high_product(a, b)) + c); });
  by_type(type, [&]<class T>(T) {
    if (part == 1) d.compute([](T a, T b, T c) { return T(u64(high_product(a, b)) + u64(c)); });
    else if constexpr (sizeof(T) < 8) d.compute([](T a, T b, Doubled<T> c) { return Doubled<T>(Doubled<T>(Wide<T>(a) * b) + c); });
  });
}

inline u32 product24(const Instruction& at, u32 a, u32 b) {
  const auto part = [&](u32 it) { return at.type.is_signed() ? sign_extended(it, 24) : i64(it & 0xFFFFFF); };
  return u32(part(a) * part(b) >> 16 * at.mode);
}

inline void mul24(Decoder& d) {
  d.it.mode = d.one_of({"lo", "hi"}), d.it.type = d.type();
  d.compute([](const Instruction& at, u32 a, u32 b) { return product24(at, a, b); });
}

inline void mad24(Decoder& d) {
  d.it.mode = d.one_of({"lo", "hi"}), d.it.type = d.type(), d.it.saturates = d.has("sat");
  d.compute([](const Instruction& at, u32 a, u32 b, u32 c) {
    return at.saturates ? u32(saturated(i64(i32(product24(at, a, b))) + i32(c))) : product24(at, a, b) + c;
  });
}

// PTX leaves division by zero unspecified. These are the GPU's results.
inline void div(Decoder& d, Type type) {
  by_type(type, [&]<class T>(T) {
    d.compute([](const Instruction&, T a, T b) { return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? T(0 - u64(a)) : T(a / b); });
  });
}

inline void rem(Decoder& d) {
  by_type(d.type(), [&]<class T>(T) {
    d.compute([](const Instruction&, T a, T b) { return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? T(0) : T(a % b); });
  });
}

inline void abs(Decoder& d, Type type) {
  by_type(type, [&]<class T>(T) { d.compute([](T a) { return a > 0 ? a : T(0 - u64(a)); }); });
}

inline void neg(Decoder& d, Type type) {
  by_width(type, [&]<class T>(T) { d.compute([](T a) { return 0 - a; }); });
}

template <bool LARGER> void extreme(Decoder& d, Type type) {
  d.it.saturates = type.is_signed() && d.has("relu");
  if (type.count == 2) {
    return d.compute([](const Instruction& at, u32 a, u32 b) {
      return on_halves(at, a, b, [&](i32 x, i32 y) { return std::max((x < y) == LARGER ? y : x, at.saturates ? 0 : INT32_MIN); });
    });
  }
  if (d.it.saturates) return d.require(type == S32), d.compute([](i32 a, i32 b) { return std::max((a < b) == LARGER ? b : a, 0); });
  by_type(type, [&]<class T>(T) { d.compute([](T a, T b) { return (a < b) == LARGER ? b : a; }); });
}

inline void sad(Decoder& d) {
  by_type(d.type(), [&]<class T>(T) { d.compute([](T a, T b, T c) { return T(u64(c) + (a < b ? u64(b) - u64(a) : u64(a) - u64(b))); }); });
}

// dp4a and dp2a. `count` is the number of products, and `mode` the first byte of b.
template <int COUNT> void dot_product(Decoder& d) {
  d.it.mode = COUNT == 2 ? 2 * d.one_of({"lo", "hi"}) : 0;
  d.it.type = d.type(), d.it.source_type = d.type();
  d.compute([](const Instruction& at, u32 a, u32 b, u32 c) {
    const auto part = [](u32 word, int bits, int number, Type type) {
      return type.is_signed() ? sign_extended(word >> bits * number, bits) : i64(word >> bits * number & low_bits(bits));
    };
    for (int i = 0; i < COUNT; i++) c += u32(part(a, 32 / COUNT, i, at.type) * part(b, 8, at.mode + i, at.source_type));
    return c;
  });
}

// Of the video instructions, the compiler makes only these, and with no selectors.
template <int BITS> void absolute_differences(Decoder& d) {
  d.require(d.type().is_integer());
  d.it.type = d.type(), d.it.source_type = d.type(), d.it.mode = d.has("add");
  d.compute([](const Instruction& at, u32 a, u32 b, u32 sum) {
    const auto part = [](u32 word, Type type) { return type.is_signed() ? sign_extended(word, BITS) : i64(word & low_bits(BITS)); };
    u32 parts = 0;
    for (int shift = 0; shift < 32; shift += BITS) {
      const u32 difference = std::abs(part(a >> shift, at.type) - part(b >> shift, at.source_type));
      sum += difference, parts |= (difference & low_bits(BITS)) << shift;
    }
    return at.mode ? sum : parts;
  });
}

inline const Family FAMILY = {
    {"addc", [](Decoder& d) { carrying(d, d.type(), TAKES_CARRY, 2); }},
    {"subc", [](Decoder& d) { carrying(d, d.type(), TAKES_CARRY | SUBTRACTS, 2); }},
    {"madc", [](Decoder& d) { carrying(d, d.type(), TAKES_CARRY, 3); }},
    {"mul24", mul24}, {"mad24", mad24}, {"rem", rem}, {"sad", sad}, {"dp4a", dot_product<4>}, {"dp2a", dot_product<2>},
    {"vabsdiff4", absolute_differences<8>}, {"vabsdiff2", absolute_differences<16>},
};

}  // namespace emulator::integers
