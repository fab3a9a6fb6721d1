// Comparing and selecting.
#pragma once
#include "formats.h"
#include "integers.h"

namespace emulator::comparisons {

// A comparison is the set of outcomes for which it holds.
enum Outcome : u32 { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

inline u32 take_outcomes(Decoder& d) {
  constexpr u32 OUTCOMES[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 1, 3, 4, 6};
  return OUTCOMES[d.one_of({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu", "lo", "ls", "hi", "hs"})];
}

template <class T> u32 outcome(T a, T b) { return a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED; }

// `target` is 0, or 1 to 3 for and, or and xor with the last operand.
inline bool combined(const Warp& warp, const Instruction& at, int lane, bool holds) {
  const bool other = at.target && warp.get(at.operands.back(), lane);
  return at.target == 1 ? holds && other : at.target == 2 ? holds || other : holds != other;
}

inline bool holds(const Warp& warp, const Instruction& at, int lane, int part) {
  const Type type = at.source_type.element();
  const u64 a = warp.get(at.operands[at.written], lane) >> 16 * part, b = warp.get(at.operands[at.written + 1], lane) >> 16 * part;
  const auto real = [&](u64 it) { return decode(type, at.flushes ? flushed(type, it) : it); };
  if (type.is_float()) return at.mode & outcome(real(a), real(b));
  if (type.is_signed()) return at.mode & outcome(sign_extended(a, type.bits), sign_extended(b, type.bits));
  return at.mode & outcome(a & low_bits(type.bits), b & low_bits(type.bits));
}

inline void take_modifiers(Decoder& d) { d.it.mode = take_outcomes(d), d.it.target = 1 + d.maybe({"and", "or", "xor"}), d.it.flushes = d.has("ftz"); }

inline void take_sources(Decoder& d) {
  const Type type = d.it.source_type;
  d.require(type.bits >= 16 && type.bits <= 64);
  d.source(type), d.source(type);
  if (d.it.target) d.source(PRED);
}

template <class T> bool quickly(Decoder& d) {
  switch (d.it.mode) {
    case LESS: d.compute([](T a, T b) { return a < b; }); return true;
    case EQUAL: d.compute([](T a, T b) { return a == b; }); return true;
    case GREATER: d.compute([](T a, T b) { return a > b; }); return true;
    case LESS | EQUAL: d.compute([](T a, T b) { return a <= b; }); return true;
    case GREATER | EQUAL: d.compute([](T a, T b) { return a >= b; }); return true;
    case LESS | GREATER: d.compute([](T a, T b) { return bool((a < b) | (a > b)); }); return true;
    default: return false;
  }
}

inline void setp(Decoder& d) {
  take_modifiers(d);
  const Type type = d.it.source_type = d.type();
  if (!d.it.target && !d.it.flushes && d.peek().form == Argument::PLAIN) {
    bool is_done = type == F32 && quickly<float>(d);
    if (type.is_integer() && type.bits > 16) integers::by_type(type, [&]<class T>(T) { if constexpr (sizeof(T) > 2) is_done = quickly<T>(d); });
    if (is_done) return;
  }
  d.result_and_predicate(PRED), take_sources(d);
  d.it.run = [](Warp& warp, const Instruction& at) {
    for (int lane : each(warp.lanes)) {
      const bool first = holds(warp, at, lane, 0), second = at.source_type.count == 2 ? holds(warp, at, lane, 1) : !first;
      const bool results[] = {combined(warp, at, lane, first), combined(warp, at, lane, second)};
      for (int i = 0; i < 2; i++) warp.set_predicate(at.operands[i], lane, results[i]);
    }
  };
}

inline void set(Decoder& d) {
  take_modifiers(d);
  d.it.type = d.type(), d.it.source_type = d.type();
  d.require(d.it.type.bytes() == 2 || d.it.type.bytes() == 4);
  d.result(d.it.type), take_sources(d);
  d.it.run = [](Warp& warp, const Instruction& at) {
    const u64 truth = at.type.is_float() ? encode(at.type.element(), 1.0) : low_bits(at.type.bits / at.source_type.count);
    for (int lane : each(warp.lanes)) {
      u64 all = 0;
      for (int part = 0; part < at.source_type.count; part++) all |= combined(warp, at, lane, holds(warp, at, lane, part)) ? truth << 16 * part : 0;
      warp.set(at.operands[0], lane, all);
    }
  };
}

// A number among the values is read as their type says, so they are taken before the function's own signature is looked at.
inline Type take_values(Decoder& d) {
  const Type type = d.type();
  d.require(type.bytes() <= 8);
  d.result(type), d.source(type), d.source(type);
  return type.bytes() == 8 ? B64 : B32;
}

inline void selp(Decoder& d) {
  integers::by_width(take_values(d), [&]<class T>(T) { d.compute([](T a, T b, bool c) { return c ? a : b; }); });
}

inline void slct(Decoder& d) {
  d.it.flushes = d.has("ftz");
  integers::by_width(take_values(d), [&]<class T>(T) {
    if (d.type() == S32) d.compute([](T a, T b, i32 c) { return c >= 0 ? a : b; });
    else d.compute([](const Instruction& at, T a, T b, float c) { return c >= 0 || (at.flushes && c > -0x1p-126f) ? a : b; });
  });
}

inline const Family FAMILY = {{"setp", setp}, {"set", set}, {"selp", selp}, {"slct", slct}};

}  // namespace emulator::comparisons
