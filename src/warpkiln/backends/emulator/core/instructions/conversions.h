// cvt, between all integers and floats.
#pragma once
#include "../ptx/decoder.h"
#include "formats.h"

namespace emulator::conversions {

enum Mode : u32 { TO_WHOLE = 1, RELU = 2, FINITE = 4 };

inline __int128 integer_in(Type type, u64 bits) { return type.is_signed() ? __int128(sign_extended(bits, type.bits)) : __int128(bits & low_bits(type.bits)); }

inline __int128 clamped(__int128 value, int bits, bool is_signed) {
  return std::clamp(value, is_signed ? -(__int128(1) << (bits - 1)) : 0, (__int128(1) << (bits - is_signed)) - 1);
}

inline double whole(double value, Rounding rounding) {
  return rounding == Rounding::NEAREST ? std::nearbyint(value) : rounding == Rounding::ZERO ? std::trunc(value)
         : rounding == Rounding::DOWN  ? std::floor(value)     : std::ceil(value);
}

// One element. An integer result is extended as its type says, since its register may be wider.
inline u64 convert(const Instruction& at, u64 bits) {
  const Type to = at.type.element(), from = at.source_type.element();
  if (!from.is_float()) {
    __int128 value = integer_in(from, bits);
    if (at.saturates) value = to.is_float() ? std::clamp<__int128>(value, 0, 1) : clamped(value, to.bits, to.is_signed());
    return to.is_float() ? encode(to, value < 0, u64(value < 0 ? -value : value), 0, at.rounding) : u64(integer_in(to, u64(value)));
  }
  double value = decode(from, at.flushes && from == F32 ? flushed(from, bits) : bits);
  if (at.mode & TO_WHOLE) value = whole(value, at.rounding);
  if (!to.is_float()) {
    if (value != value) return from == F64 || to.bits == 64 ? u64(integer_in(to, u64(1) << (to.bits - 1))) : 0;
    return u64(clamped(__int128(std::clamp(value, -0x1p65, 0x1p65)), to.bits, to.is_signed()));
  }
  if (at.saturates) value = value > 0 ? std::min(value, 1.0) : 0;
  if (at.mode & RELU && value <= 0) value = 0;
  const u64 result = encode(to, value, at.rounding, at.mode & FINITE);
  return at.flushes && to == F32 ? flushed(to, result) : result;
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

// The commonest, where both registers have just their types' sizes.
inline Handler quick_form(const Instruction& it) {
  const Type to = it.type, from = it.source_type;
  if (it.saturates || it.flushes || it.mode || it.rounding != Rounding::NEAREST || it.operands[0].cell != cell_for(to) || it.operands[1].cell != cell_for(from))
    return run;
  const auto handler = []<class Function>(Function) { return Lanewise<Function>::run; };
  if (to.is_integer() && to.bits == 64 && from == S32) return handler([](i32 a) { return i64(a); });
  if (to.is_integer() && to.bits == 64 && from == U32) return handler([](u32 a) { return u64(a); });
  if (to.is_integer() && to.bits == 32 && from.is_integer() && from.bits == 64) return handler([](u64 a) { return u32(a); });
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
