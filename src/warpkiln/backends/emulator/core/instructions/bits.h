// Logic, shifts and bit fields.
#pragma once
#include "integers.h"

namespace emulator::bits {

using integers::by_type;
using integers::by_width;

template <class Operator> void logic(Decoder& d) {
  const Type type = d.it.type = d.type();
  d.require(type == PRED || type.is_integer());
  if (type == PRED) return d.compute([](bool a, bool b) { return bool(Operator()(a, b)); });
  by_width(type, [&]<class T>(T) { d.compute([](T a, T b) { return T(Operator()(a, b)); }); });
}

inline void bitwise_not(Decoder& d) {
  const Type type = d.type();
  if (type == PRED) return d.compute([](bool a) { return !a; });
  by_width(type, [&]<class T>(T) { d.compute([](T a) { return ~a; }); });
}

inline void cnot(Decoder& d) {
  by_type(d.type(), [&]<class T>(T) { d.compute([](T a) { return T(a == 0); }); });
}

inline void lop3(Decoder& d) {
  d.require(d.type() == B32);
  d.compute([](u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
    for (int row = 0; row < 8; row++) result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  });
}

inline void shl(Decoder& d) {
  by_width(d.type(), [&]<class T>(T) { d.compute([](T a, u32 by) { return by < 8 * sizeof(T) ? a << by : 0; }); });
}

inline void shr(Decoder& d) {
  by_type(d.type(), [&]<class T>(T) {
    d.compute([](T a, u32 by) { return by < 8 * sizeof(T) || std::is_signed_v<T> ? T(a >> std::min<u32>(by, 8 * sizeof(T) - 1)) : T(0); });
  });
}

// For .clamp and .wrap.
inline u32 amount(const Instruction& at, u32 value) { return at.saturates ? std::min(value, 32u) : value & 31; }

inline void shf(Decoder& d) {
  d.it.mode = d.one_of({"r", "l"}), d.it.saturates = d.one_of({"wrap", "clamp"}), d.type();
  d.compute([](const Instruction& at, u32 low, u32 high, u32 by) {
    const u64 both = u64(high) << 32 | low;
    return u32(at.mode ? both << amount(at, by) >> 32 : both >> amount(at, by));
  });
}

inline void bmsk(Decoder& d) {
  d.it.saturates = d.one_of({"wrap", "clamp"}), d.type();
  d.compute([](const Instruction& at, u32 start, u32 width) { return u32(low_bits(amount(at, width)) << amount(at, start)); });
}

inline void szext(Decoder& d) {
  d.it.saturates = d.one_of({"wrap", "clamp"}), d.it.type = d.type();
  d.compute([](const Instruction& at, u32 a, u32 width) {
    return u32(!amount(at, width) ? 0 : at.type.is_signed() ? sign_extended(a, amount(at, width)) : a & low_bits(amount(at, width)));
  });
}

inline void popc(Decoder& d) {
  by_width(d.type(), [&]<class T>(T) { d.compute([](T a) { return u32(std::popcount(a)); }); });
}

inline void clz(Decoder& d) {
  by_width(d.type(), [&]<class T>(T) { d.compute([](T a) { return u32(std::countl_zero(a)); }); });
}

inline void brev(Decoder& d) {
  by_width(d.type(), [&]<class T>(T) {
    d.compute([](const Instruction&, T a) {
      T reversed = 0;
      for (size_t i = 0; i < 8 * sizeof(T); i++) reversed = reversed << 1 | (a >> i & 1);
      return reversed;
    });
  });
}

inline void bfind(Decoder& d) {
  d.it.mode = d.has("shiftamt"), d.it.type = d.type();
  by_width(d.it.type, [&]<class T>(T) {
    d.compute([](const Instruction& at, T a) {
      if (at.type.is_signed() && a >> (8 * sizeof(T) - 1)) a = ~a;
      return !a ? ~0u : at.mode ? u32(std::countl_zero(a)) : u32(std::bit_width(a) - 1);
    });
  });
}

// The place of the offset-th set bit, counting from `base` upwards or downwards.
inline void fns(Decoder& d) {
  d.type();
  d.compute([](const Instruction&, u32 mask, u32 base, i32 offset) {
    if (offset == 0) return base < 32 && mask >> base & 1 ? base : ~0u;
    for (i64 place = base, left = std::abs(i64(offset)); place >= 0 && place < 32; place += offset > 0 ? 1 : -1)
      if (mask >> place & 1 && --left == 0) return u32(place);
    return ~0u;
  });
}

// A field's start or length. PTX says that only the low byte counts, but for 64 bits the GPU reads it all.
template <class T> u32 field_bound(u32 value) { return sizeof(T) == 8 ? std::min(value, 255u) : value & 255; }

inline void bfe(Decoder& d) {
  by_width(d.it.type = d.type(), [&]<class T>(T) {
    d.compute([](const Instruction& at, T a, u32 start, u32 length) {
      constexpr u32 BITS = 8 * sizeof(T);
      start = field_bound<T>(start), length = field_bound<T>(length);
      const u32 kept = start < BITS ? std::min(length, BITS - start) : 0;
      const bool is_negative = at.type.is_signed() && length && a >> std::min(start + length - 1, BITS - 1) & 1;
      return T((kept ? a >> start & low_bits(kept) : 0) | (is_negative ? ~low_bits(kept) : 0));
    });
  });
}

inline void bfi(Decoder& d) {
  by_width(d.type(), [&]<class T>(T) {
    d.compute([](const Instruction&, T field, T into, u32 start, u32 length) {
      if ((start = field_bound<T>(start)) >= 8 * sizeof(T)) return into;
      const T mask = T(low_bits(field_bound<T>(length)) << start);
      return T((into & ~mask) | (field << start & mask));
    });
  });
}

inline void prmt(Decoder& d) {
  d.it.mode = 1 + d.maybe({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}), d.type();
  d.compute([](const Instruction& at, u32 low, u32 high, u32 selector) {
    static constexpr u16 SELECTORS[6][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123}, {0x0000, 0x1111, 0x2222, 0x3333},
                                            {0x3210, 0x3211, 0x3222, 0x3333}, {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
    if (at.mode) selector = SELECTORS[at.mode - 1][selector & 3];
    u32 result = 0;
    for (int i = 0; i < 4; i++, selector >>= 4) {
      const u8 byte = (u64(high) << 32 | low) >> 8 * (selector & 7);
      result |= u32(selector & 8 ? u8(i8(byte) >> 7) : byte) << 8 * i;
    }
    return result;
  });
}

inline const Family FAMILY = {
    {"and", logic<std::bit_and<>>}, {"or", logic<std::bit_or<>>}, {"xor", logic<std::bit_xor<>>}, {"not", bitwise_not},
    {"cnot", cnot}, {"lop3", lop3}, {"shl", shl}, {"shr", shr}, {"shf", shf}, {"bmsk", bmsk}, {"szext", szext}, {"popc", popc},
    {"clz", clz}, {"brev", brev}, {"bfind", bfind}, {"fns", fns}, {"bfe", bfe}, {"bfi", bfi}, {"prmt", prmt},
};

}  // namespace emulator::bits
