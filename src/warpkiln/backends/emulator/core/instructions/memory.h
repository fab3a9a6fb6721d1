// Loads and stores. st is entered in copies.h, beside its asynchronous form.
#pragma once
#include "../checks/races.h"
#include "../ptx/decoder.h"

namespace emulator::memory {

// Reports reads, with the lanes that are next to each other and read the same bytes as one.
inline void watch_reads(Watch& watch, Lanes lanes, u8* const* data, u64 size) {
  while (lanes) {
    const int first = first_of(lanes);
    Lanes same = bit(first);
    for (int lane = first + 1; lane < WARP && lanes & bit(lane) && data[lane] == data[first]; lane++) same |= bit(lane);
    watch.read(same, data[first], size);
    lanes &= ~same;
  }
}

template <class Stored, class Cell> void gather(Warp& warp, Operand to, Lanes lanes, u8* const* data, int offset) {
  Cell* const cells = warp.cells<Cell>(to);
  for (int lane : each(lanes)) {
    Stored value;
    memcpy(&value, data[lane] + offset, sizeof value);
    cells[lane] = Cell(value);
  }
}

// Fills a register from memory, and extends what is narrower.
inline void gather(Warp& warp, Operand to, Type type, Lanes lanes, u8* const* data, int offset) {
  if (type.bytes() == 4 && to.cell == 4) return gather<u32, u32>(warp, to, lanes, data, offset);
  if (type.bytes() == 8) return gather<u64, u64>(warp, to, lanes, data, offset);
  for (int lane : each(lanes)) {
    u64 value[2] = {};
    memcpy(value, data[lane] + offset, type.bytes());
    if (type.is_signed() && type.count == 1) value[0] = sign_extended(value[0], type.bits);
    memcpy(warp.cell(to, lane), value, to.cell);
  }
}

// The bytes from each lane's address to the next one's, if that is always `size` or always 0. The lanes have no gaps.
template <class Cell> std::optional<u64> stride_of(const Cell* addresses, int count, u64 size) {
  const Cell stride = count > 1 ? addresses[1] - addresses[0] : size;
  Cell differences = stride && stride != size;
  for (int i = 1; i < count; i++) differences |= addresses[i] - addresses[i - 1] - stride;
  return differences ? std::nullopt : std::optional<u64>(stride);
}

// Checks a plain load or store of 4-byte values at once, if it is a Run in the block's own or global memory, and does it.
template <bool WRITES> bool as_run(Warp& warp, const Instruction& at, Operand base) {
  const int first = first_of(warp.lanes), count = std::popcount(warp.lanes);
  const Operand* const values = &at.operands[WRITES];
  const u64 size = 4 * at.count;
  if (at.ordering.is_strong || at.type.bytes() != 4 || at.space == Space::LOCAL || warp.lanes >> first != low_bits(count)) return false;
  if (std::any_of(values, values + at.count, [](Operand it) { return it.cell != 4; })) return false;
  const auto stride = base.cell == 4 ? stride_of(warp.cells<u32>(base) + first, count, size) : stride_of(warp.cells<u64>(base) + first, count, size);
  if (!stride || (WRITES && !*stride)) return false;
  const u64 address = warp.get(base, first) + at.offsets[0];
  const Target target = locate(warp, first, {at, at.space, size, size, WRITES}, base.cell == 4 ? u32(address) : address);
  if (!target.region || target.region->axes || u64(target.data) % size || (target.owner && target.owner != warp.block)) return false;
  const u64 offset = u64(target.data) - u64(target.owner ? target.owner->shared.data() : nullptr) - target.region->address;
  if (offset + *stride * (count - 1) + size > target.region->size) return false;

  Watch watch(warp, at, target, stamp_of(warp, 0, at, kind_of(at.ordering, WRITES)));
  const Lanes left = watch.run(warp.lanes, target.data, size, *stride);
  if (!WRITES && left && !*stride) watch.read(left, target.data, size);
  for (int lane : each(*stride ? left : 0)) {
    const u8* const data = target.data + (lane - first) * size;
    u32 words[8];
    for (u32 part = 0; WRITES && part < at.count; part++) words[part] = warp.cells<u32>(values[part])[lane];
    WRITES ? watch.write(lane, data, size, reinterpret_cast<const u8*>(words)) : watch.read(bit(lane), data, size);
  }
  for (u32 part = 0; part < at.count; part++) {
    u32* const cells = warp.cells<u32>(values[part]) + first;
    u32* const words = reinterpret_cast<u32*>(target.data) + part;
    const u64 step = *stride / 4;
    if (step == 1) WRITES ? memcpy(words, cells, 4 * count) : memcpy(cells, words, 4 * count);
    else for (int i = 0; i < count; i++) WRITES ? words[i * step] = cells[i] : cells[i] = words[i * step];
  }
  if (WRITES) note_change(warp);
  return true;
}

inline void load(Warp& warp, const Instruction& at) {
  if (as_run<false>(warp, at, at.operands.back())) return;
  const int each_size = at.type.bytes();
  const u64 size = each_size * at.count;
  locate_lanes(warp, warp.lanes, {at, at.space, size, size, false}, at.operands.back(), at.offsets[0], [&](Lanes lanes, const Target& target, u8* const* data) {
    if (target.space != Space::LOCAL) {
      Watch watch(warp, at, target, stamp_of(warp, 0, at, kind_of(at.ordering, false)));
      watch_reads(watch, lanes, data, size);
    }
    if (at.ordering.is_strong) {
      note_poll(warp, first_of(lanes), at, target);
      for (int lane : each(lanes)) observe(warp, lane, data[lane], at.ordering);
    }
    for (u32 part = 0; part < at.count; part++) gather(warp, at.operands[part], at.type, lanes, data, part * each_size);
  });
}

// A kernel's parameter, by its name. `offsets[1]` is its address.
template <class Cell> void load_parameter(Warp& warp, const Instruction& at) {
  Cell value, values[WARP];
  memcpy(&value, reinterpret_cast<const void*>(at.offsets[1]), sizeof value);
  std::ranges::fill(values, value);
  store_lanes(warp, at.operands[0], values);
}

// The bytes of one lane's values, from the operand `first` on.
[[gnu::always_inline]] inline void collect(const Warp& warp, const Instruction& at, size_t first, int lane, u8* bytes) {
  const int size = at.type.bytes();
  for (u32 part = 0; part < at.count; part++) {
    const u8* const cell = warp.cell(at.operands[first + part], lane);
    size == 4 ? memcpy(bytes + 4 * part, cell, 4) : memcpy(bytes + size * part, cell, size);
  }
}

inline void store(Warp& warp, const Instruction& at) {
  if (as_run<true>(warp, at, at.operands[0])) return;
  const u64 size = at.type.bytes() * at.count;
  locate_lanes(warp, warp.lanes, {at, at.space, size, size, true}, at.operands[0], at.offsets[0], [&](Lanes lanes, const Target& target, u8* const* data) {
    Watch watch(warp, at, target, stamp_of(warp, 0, at, kind_of(at.ordering, true)));
    for (int lane : each(lanes)) {
      u8 bytes[32];
      collect(warp, at, 1, lane, bytes);
      watch.write(lane, data[lane], size, bytes);
      size == 4 ? memcpy(data[lane], bytes, 4) : memcpy(data[lane], bytes, size);
    }
    if (at.ordering.is_strong)
      for (int lane : each(lanes)) publish(warp, lane, data[lane], at.ordering, false);
    if (target.space != Space::LOCAL) note_change(warp);
  });
}

// Takes the type and the vector's length.
inline void take_shape(Decoder& d) {
  d.it.count = 1 << (1 + d.maybe({"v2", "v4", "v8"}));
  d.it.type = d.type();
  d.require(d.it.type.bits >= 8 && d.it.type.bytes() * d.it.count <= 32);
}

inline void ld(Decoder& d) {
  Instruction& it = d.it;
  it.ordering = d.ordering({}), it.space = d.space();
  const bool has_hint = d.cache_hints();
  take_shape(d);
  d.require(d.results(it.type, true) == it.count);
  const Text name = d.peek().terms.empty() ? "" : d.peek().terms[0].name;
  d.address(0, it.space), d.skip(has_hint);
  it.run = load;

  const Symbol* const symbol = it.space == Space::PARAMETER ? d.names.find(name) : nullptr;
  const u64 size = it.type.bytes(), offset = it.offsets[0];
  if (!symbol || symbol->kind != Symbol::ADDRESS || it.count > 1 || size != it.operands[0].cell || size > 8) return;
  if (offset >= symbol->size || size > symbol->size - offset) return;
  it.offsets[1] = d.window_of(Space::PARAMETER) + symbol->value + offset;
  it.run = size == 4 ? load_parameter<u32> : load_parameter<u64>;
}

inline void st(Decoder& d) {
  d.it.ordering = d.ordering({}), d.it.space = d.space();
  const bool has_hint = d.cache_hints();
  take_shape(d);
  d.address(0, d.it.space);
  d.require(d.sources(d.it.type, true) == d.it.count), d.skip(has_hint);
  d.it.run = store;
}

// For what bears only on speed. It takes everything.
inline void no_effect(Decoder& d) {
  while (d.starting("")) {}
  while (d.left()) d.skip();
  d.it.run = [](Warp&, const Instruction&) {};
}

inline void createpolicy(Decoder& d) {
  d.result(B64);
  no_effect(d);
}

inline const Family FAMILY = {
    {"ld", ld}, {"ldu", ld}, {"prefetch", no_effect}, {"prefetchu", no_effect}, {"applypriority", no_effect},
    {"createpolicy", createpolicy},
};

}  // namespace emulator::memory
