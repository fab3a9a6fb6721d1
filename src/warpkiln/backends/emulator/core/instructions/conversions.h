// cvt, between all integers and floats.
#pragma once
#include "../ptx/decoder.h"
#include "formats.h"

namespace emulator::conversions {

constexpr u32 TO_WHOLE = 1, RELU = 2, FINITE = 4;

inline __int128 integer_in(Type type, u64 bits) { return type.is_signed() ? __int128(sign_extended(bits, type.bits)) : __int128(bits & low_bits(type.bits)); }

inline __int128 clamped(__int128 value, int bits, bool is_signed) {
  return std::clamp(value, is_signed ? -(__int128(1) << (bits - 1)) : 0, (__int128(1) << (bits - is_signed)) - 1);
}

inline double whole(double value, Rounding rounding) {
  return rounding == Rounding::NEAREST ? std::nearbyint(value) : rounding == Rounding::ZERO ? std::trunc(value)
         : rounding == Rounding::DOWN  ? std::floor(value)     : std::ceil(value);
}

// Conversions to or from a double keep a NaN's sign and what fits of its payload, and so do those that only move bits.
inline u64 converted_nan(const Instruction& at, u64 bits) {
  const Type to = at.type.element(), from = at.source_type.element();
  if (at.rounding == Rounding::AWAY) return (bits & ~low_bits(13)) - (at.mode & FINITE ? 1 << 13 : 0);
  const bool moves = (to == from ? to.bits > 16 : to == F32 && from == BF16) && !at.flushes && !at.mode;
  if (!moves && to != F64 && from != F64) return nan_of(to);
  if (at.flushes && from == F32) bits = nan_of(from);
  const u64 payload = bits << (64 - from.mantissa) >> (64 - to.mantissa) | u64(!moves) << (to.mantissa - 1);
  return (bits & sign_of(from) ? sign_of(to) : 0) | overflow_of(to) | payload;
}

// One element. An integer result is extended as its type says, since its register may be wider.
inline u64 convert(const Instruction& at, u64 bits) {
  const Type to = at.type.element(), from = at.source_type.element();
  if (!from.is_float()) {
    __int128 value = integer_in(from, bits);
    if (at.saturates) value = to.is_float() ? std::clamp<__int128>(value, 0, 1) : clamped(value, to.bits, to.is_signed());
    return to.is_float() ? encode(to, value < 0, u64(value < 0 ? -value : value), 0, at.rounding) : u64(integer_in(to, u64(value)));
  }
  double value = decode(from, at.flushes && from == F32 && to != F16 ? flushed(from, bits) : bits);
  if (at.mode & TO_WHOLE) value = whole(value, at.rounding);
  if (!to.is_float()) {
    if (value != value) return from == F64 || to.bits == 64 ? u64(integer_in(to, u64(1) << (to.bits - 1))) : 0;
    return u64(clamped(__int128(std::clamp(value, -0x1p65, 0x1p65)), to.bits, to.is_signed()));
  }
  if (at.saturates) value = value > 0 ? std::min(value, 1.0) : 0;
  if (at.mode & RELU && value <= 0) value = 0;
  if (value != value) return converted_nan(at, bits);
  return at.flushes && to == F32 ? encode_flushing(to, value, at.rounding) : encode(to, value, at.rounding, at.mode & FINITE);
}

// Two sources make a pair, of which the first is the upper half.
inline void run(Warp& warp, const Instruction& at) {
  for (int lane : each(warp.lanes)) {
    const u64 last = warp.get(at.operands.back(), lane);
    u64 result = convert(at, last);
    if (at.type.count == 2) result |= convert(at, at.operands.size() == 3 ? warp.get(at.operands[1], lane) : last >> at.source_type.bits) << at.type.bits;
    warp.set(at.operands[0], lane, result);
  }
}

inline void pack(Decoder& d) {
  d.require(d.has("sat"));
  const int kind = d.one_of({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  d.it.type = {kind & 1 ? Type::SIGNED : Type::UNSIGNED, u8(2 << kind / 2)};
  d.require(d.type() == S32), d.maybe_type();
  d.result(B32), d.source(S32), d.source(S32), d.source_or(B32, 0);
  d.compute([](const Instruction& at, i32 a, i32 b, u32 rest) {
    const int bits = at.type.bits;
    const auto part = [&](i32 it) { return u64(clamped(it, bits, at.type.is_signed())) & low_bits(bits); };
    return u32((u64(rest) << bits | part(a)) << bits | part(b));
  });
}

// From float to half or bfloat16, or back. A warp with a value near the end of either's range goes the general way.
template <bool WIDENS, bool IS_HALF> void ordinarily(Warp& warp, const Instruction& at) {
  constexpr u32 REBIAS = 112 << 23, LIMIT = WIDENS ? (IS_HALF ? 0x7C00 : 0x7F80) : IS_HALF ? 0x477F0000 : 0x7F000000;
  const u32* const values = warp.cells<u32>(at.operands[1]);
  u32 results[WARP], is_rare = 0;
  for (int lane = 0; lane < WARP; lane++) {
    const u32 bits = values[lane], size = bits & (WIDENS ? 0x7FFF : 0x7FFFFFFF);
    is_rare |= size >= LIMIT;
    if constexpr (!IS_HALF) {
      results[lane] = WIDENS ? bits << 16 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    } else if constexpr (WIDENS) {
      results[lane] = (bits & 0x8000) << 16 | (size < 0x400 ? std::bit_cast<u32>(i32(size) * 0x1p-24f) : (size << 13) + REBIAS);
    } else {
      const u32 subnormal = std::bit_cast<u32>(std::bit_cast<float>(size) + 0.5f) - 0x3F000000;
      results[lane] = (bits >> 16 & 0x8000) | (size < REBIAS + (1 << 23) ? subnormal : (size - REBIAS + 0xFFF + (size >> 13 & 1)) >> 13);
    }
  }
  is_rare ? run(warp, at) : store_lanes(warp, at.operands[0], results);
}

// The commonest, where both registers have just their types' sizes.
inline Handler quick_form(const Instruction& it) {
  const Type to = it.type, from = it.source_type;
  if (it.saturates || it.flushes || it.mode || it.rounding != Rounding::NEAREST || it.operands[0].cell != cell_for(to) || it.operands[1].cell != cell_for(from))
    return run;
  const auto handler = []<class Function>(Function) { return Lanewise<Function>::run; };
  if (to.is_integer() && to.bits == 64 && from == S32) return handler([](i32 a) { return i64(a); });
  if (to.is_integer() && to.bits == 64 && from == U32) return handler([](u32 a) { return u64(a); });
  if (to.is_integer() && to.bits == 32 && from.is_integer() && from.bits == 64) return handler([](u64 a) { return u32(a); });
  if (to == F32 && (from == F16 || from == BF16)) return from == F16 ? ordinarily<true, true> : ordinarily<true, false>;
  if (from == F32 && (to == F16 || to == BF16)) return to == F16 ? ordinarily<false, true> : ordinarily<false, false>;
  return to == F32 && from == S32 ? handler([](i32 a) { return float(a); }) : run;
}

inline void cvt(Decoder& d) {
  if (d.has("pack")) return pack(d);
  Instruction& it = d.it;
  const int rounding = d.maybe({"rn", "rz", "rm", "rp", "rna", "rni", "rzi", "rmi", "rpi"});
  it.rounding = Rounding(std::max(rounding, 0) % 5);
  it.mode = (rounding >= 5 ? TO_WHOLE : 0) | (d.has("relu") ? RELU : 0) | (d.has("satfinite") ? FINITE : 0);
  it.flushes = d.has("ftz"), it.saturates = d.has("sat");
  it.type = d.type(), it.source_type = d.type();
  for (const Type type : {it.type, it.source_type}) d.require(type.bits >= 8 && type.bytes() <= 8 && (type.count == 1 || type.is_float()));
  d.require(it.type.count >= it.source_type.count);
  d.result(it.type, true), d.source(it.source_type, true);
  if (it.type.count > it.source_type.count) d.source(it.source_type);
  it.run = quick_form(it);
}

inline const Family FAMILY = {{"cvt", cvt}};

}  // namespace emulator::conversions
