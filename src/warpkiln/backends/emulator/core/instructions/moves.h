// Moves between registers, and addresses between state spaces.
#pragma once
#include "integers.h"

namespace emulator::moves {

inline void copy_cells(Warp& warp, const Instruction& at) {
  for (int lane : each(warp.lanes)) memmove(warp.cell(at.operands[0], lane), warp.cell(at.operands[1], lane), at.operands[0].cell);
}

// `count` is the size of each part.
inline void pack(Warp& warp, const Instruction& at) {
  const auto halves = [](u32 low, u32 high) { return (low & 0xFFFF) | high << 16; };
  if (at.count == 2 && at.operands.size() == 3) return Lanewise<std::remove_const_t<decltype(halves)>>::run(warp, at);
  for (int lane : each(warp.lanes)) {
    u8 whole[16] = {};
    for (size_t part = 1; part < at.operands.size(); part++) memcpy(whole + (part - 1) * at.count, warp.cell(at.operands[part], lane), at.count);
    memcpy(warp.cell(at.operands[0], lane), whole, at.operands[0].cell);
  }
}

inline void unpack(Warp& warp, const Instruction& at) {
  if (at.count == 2 && at.written == 2 && at.operands[0].cell == 4 && at.operands[1].cell == 4) {
    u32 parts[2][WARP];
    for (int lane = 0; lane < WARP; lane++) parts[0][lane] = warp.cells<u32>(at.operands[2])[lane] & 0xFFFF, parts[1][lane] = warp.cells<u32>(at.operands[2])[lane] >> 16;
    return store_lanes(warp, at.operands[0], parts[0]), store_lanes(warp, at.operands[1], parts[1]);
  }
  for (int lane : each(warp.lanes)) {
    u8 whole[16];
    memcpy(whole, warp.cell(at.operands.back(), lane), at.operands.back().cell);
    for (int part = 0; part < at.written; part++) memcpy(warp.cell(at.operands[part], lane), whole + part * at.count, at.count);
  }
}

inline void mov(Decoder& d) {
  const Type type = d.type();
  const auto part_of = [&](const Argument& parts) {
    d.require((parts.terms.size() == 2 || parts.terms.size() == 4) && type.bytes() >= int(parts.terms.size()));
    d.it.count = type.bytes() / parts.terms.size();
    return Type{Type::BITS, u8(8 * d.it.count)};
  };
  if (d.peek().terms.size() > 1) {
    d.results(part_of(d.peek())), d.source(type);
    d.it.run = unpack;
    return;
  }
  d.require(d.results(type) == 1);
  if (d.peek().terms.size() > 1) {
    d.sources(part_of(d.peek()));
    d.it.run = pack;
    return;
  }
  d.source(type);
  if (type.bytes() > 8) d.it.run = copy_cells;
  else integers::by_width(type.bytes() == 8 ? B64 : B32, [&]<class T>(T) { d.compute([](T a) { return a; }); });
}

inline void cvta(Decoder& d) {
  const bool is_from_generic = d.has("to");
  const u64 window = d.window_of(d.space());
  d.require(d.type().bytes() == 8);
  d.result(B64), d.source(B64);
  d.it.operands.push_back(d.names.constant(is_from_generic ? -window : window, 8));
  d.compute([](u64 address, u64 shift) { return address + shift; });
}

inline void isspacep(Decoder& d) {
  d.it.mode = d.has("shared::cluster");
  d.it.space = d.it.mode ? Space::SHARED : d.space();
  d.require(d.it.space == Space::GLOBAL || d.it.space == Space::SHARED || d.it.space == Space::LOCAL);
  d.result(PRED), d.source(B64);
  d.it.run = [](Warp& warp, const Instruction& at) {
    for (int lane : each(warp.lanes)) {
      const u64 address = warp.get(at.operands[1], lane), mapped = u32(address) >> RANK_SHIFT;
      const bool is_elsewhere = at.space == Space::SHARED && !at.mode && mapped && mapped != warp.block->rank + 1;
      warp.set_predicate(at.operands[0], lane, (address & ~low_bits(56)) == Decoder::fixed_window_of(at.space) && !is_elsewhere);
    }
  };
}

inline void mapa(Decoder& d) {
  d.has("shared::cluster");
  const Type type = d.type();
  d.require(type.bytes() <= 8);
  d.result(type), d.source(type), d.source(U32);
  d.it.run = [](Warp& warp, const Instruction& at) {
    for (int lane : each(warp.lanes)) {
      // A rank past the cluster's gives an address that is out of bounds when it is used.
      const u64 address = warp.get(at.operands[1], lane), rank = std::min<u64>(warp.get(at.operands[2], lane), 126);
      warp.set(at.operands[0], lane, (address & ~(u64(0xFF) << RANK_SHIFT)) | (rank + 1) << RANK_SHIFT);
    }
  };
}

inline void getctarank(Decoder& d) {
  d.has("shared::cluster");
  d.result(U32), d.source(d.type());
  d.it.run = [](Warp& warp, const Instruction& at) {
    for (int lane : each(warp.lanes)) {
      const u32 mapped = u32(warp.get(at.operands[1], lane)) >> RANK_SHIFT;
      warp.set(at.operands[0], lane, mapped ? mapped - 1 : warp.block->rank);
    }
  };
}

inline const Family FAMILY = {{"mov", mov}, {"cvta", cvta}, {"isspacep", isspacep}, {"mapa", mapa}, {"getctarank", getctarank}};

}  // namespace emulator::moves
