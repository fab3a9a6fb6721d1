// Asynchronous copies: cp.async, bulk copies and reductions with and without tensor maps, and st.async.
#pragma once
#include "atomics.h"
#include "mbarriers.h"
#include "pending.h"
#include "tensor_maps.h"

namespace emulator::copies {

// The operands are the two addresses, and the bytes to read. `count` is the bytes to write, and `target` is 1 if it bypasses the L1 cache.
inline void copy_async(Warp& warp, const Instruction& at) {
  const u32 completion = new_completion(*warp.machine);
  pending::start(warp.copies, warp.lanes, completion, completion);
  for (int lane : each(warp.lanes)) {
    const u64 given = warp.get(at.operands[2], lane), size = at.mode ? (given ? 0 : at.count) : given;
    if (size > at.count) fail(warp, lane, at, "bounds", joined("this copy of ", at.count, " bytes is told to read ", size));
    u8 bytes[16] = {};
    if (size) {
      const Target from = locate(warp, lane, {at, Space::GLOBAL, size, at.count, false}, warp.get(at.operands[1], lane) + at.offsets[1]);
      Watch(warp, at, from, deferred(warp, 0, at, 0, completion)).read(bit(lane), from.data, size, false);
      memcpy(bytes, from.data, size);
    }
    const Target to = locate(warp, lane, {at, Space::SHARED, at.count, at.count, true}, warp.get(at.operands[0], lane) + at.offsets[0]);
    Watch(warp, at, to, deferred(warp, 0, at, Stamp::WRITE, completion)).write(lane, to.data, at.count, bytes);
    memcpy(to.data, bytes, at.count);
  }
}

// The mbarrier's phase cannot end before the thread's copies so far have. With .noinc that counts as an arrival.
inline void arrive_after_copies(Warp& warp, const Instruction& at) {
  mbarriers::each_use(warp, at, [&](mbarriers::Use& use, Lanes lanes, u64) {
    for (Pending::Operation& it : warp.copies.operations) {
      Completion& done = warp.machine->completions[it.writing];
      if (it.lanes & lanes && !done.mbarrier) done.mbarrier = use.it.agent, done.phase = use.it.phase;
    }
    auto& operations = warp.copies.operations;
    if (operations.size() > 1024) operations.erase(operations.begin(), operations.end() - 512);  // No wait_group may ever come.
    for (int count = at.mode ? std::popcount(lanes) : 0; count; count--) use.count_arrivals(1);
  });
}

inline void plain(Decoder& d) {
  if (pending::take_group_instruction<&Warp::copies>(d)) return;
  if (d.has("wait_all")) {
    d.it.run = [](Warp& warp, const Instruction&) { pending::commit(warp.copies, warp.lanes), pending::wait(warp, warp.copies, warp.lanes, 0); };
  } else if (d.has("mbarrier")) {
    d.require(d.has("arrive") && d.type() == B64);
    d.it.mode = d.has("noinc"), d.it.space = d.space();
    d.address(0, d.it.space), d.it.run = arrive_after_copies;
  } else {
    d.it.target = d.has("cg");
    const bool has_hint = d.cache_hints();
    d.require(d.space() == Space::SHARED && d.space() == Space::GLOBAL);
    d.address(0, Space::SHARED), d.address(1, Space::GLOBAL);
    d.it.count = d.immediate();
    d.require(d.it.count == 4 || d.it.count == 8 || d.it.count == 16);
    // It may be given the bytes to read, or whether to read none.
    const Symbol* const given = d.left() > has_hint && d.peek().form == Argument::PLAIN ? d.names.find(d.peek().terms[0].name) : nullptr;
    d.it.mode = given && given->type == PRED;
    if (d.left() > has_hint) d.source(d.it.mode ? PRED : U32);
    else d.it.operands.push_back(d.names.constant(d.it.count, 4));
    d.skip(has_hint), d.it.run = copy_async;
  }
}

// Its operands are the destination, the source, any coordinates or else the size, and then any mbarrier and mask.
struct Bulk {
  Space to, from;
  u32 rank = 0;  // Of the tensor map, which is on the global side.
  bool has_mbarrier = false, is_multicast = false, reduces = false;
};

// One thread's bulk copy.
class BulkCopy {
  Warp& warp;
  const Instruction& at;
  const int lane;
  const Bulk& how = at.details<Bulk>();
  const u32 reduction = how.reduces ? kind_of({.is_strong = true}, true) : Stamp::WRITE;

 public:
  BulkCopy(Warp& by, const Instruction& instruction, int own) : warp(by), at(instruction), lane(own) {}

  void run() {
    if (!how.has_mbarrier) {
      const u32 reading = new_completion(*warp.machine), writing = new_completion(*warp.machine);
      pending::start(warp.bulk_copies, bit(lane), reading, writing);
      move(address(0), deferred(warp, bit(lane), at, 0, reading), deferred(warp, bit(lane), at, reduction, writing));
      return;
    }
    const size_t last = at.operands.size() - 1;
    const u64 barrier = warp.get(at.operands[last - how.is_multicast], lane) + at.offsets[2];
    if (!how.is_multicast) return deliver(address(0), barrier);
    for (int rank : each(u16(warp.get(at.operands[last], lane)))) {
      const auto mapped = [&](u64 it) { return (it & low_bits(RANK_SHIFT)) | u64(rank + 1) << RANK_SHIFT; };
      deliver(mapped(address(0)), mapped(barrier));
    }
  }

 private:
  u64 address(int number) const { return warp.get(at.operands[number], lane) + at.offsets[number]; }

  // Whoever waits for the bytes also learns of what this thread did before.
  void deliver(u64 to, u64 barrier) {
    mbarriers::Use use(warp, bit(lane), at, mbarriers::locate_barrier(warp, lane, at, Space::SHARED, barrier));
    const u64 bytes = move(to, use.stamp(0), use.stamp(reduction));
    release(warp, bit(lane), use.it.arrived);
    use.expect(-i64(bytes));
  }

  void write(Watch& watch, const Target& target, Type type, u8* data, const u8* values, u64 size) const {
    watch.write(lane, data, size, nullptr);
    if (how.reduces) atomics::reduce_into(at.mode, type, target.space, data, values, size, true);
    else memmove(data, values, size);
  }

  // The GPU stores all 16 bytes even where a row of the array ends after `inside` of them.
  void write_past_row(Stamp writing, Type type, u8* data, const u8* values, u64 inside) const {
    const auto region_for = [&](u64 size) { return region_with(warp.machine->regions, u64(data), size, true); };
    const u64 size = region_for(16) ? 16 : inside;
    if (size < 16 && warp.machine->checks(BOUNDS))
      fail(warp, lane, at, "bounds", joined("out-of-bounds write of ", counted(16 - inside, "byte"), " ", global_place(*warp.machine, u64(data) + inside),
                                            ". A GPU stores a box in whole pieces of 16 bytes, even past the end of a row"));
    const Target target = {data, Space::GLOBAL, nullptr, region_for(size)};
    Watch watch(warp, at, target, writing);
    write(watch, target, type, data, values, size);
  }

  // Gives the bytes that it moved.
  u64 move(u64 destination, Stamp reading, Stamp writing) {
    note_change(warp);
    if (how.rank) return move_box(destination, reading, writing);
    const u64 size = warp.get(at.operands[2], lane);
    if (size % 16) fail(warp, lane, at, "alignment", joined("a bulk copy's size must be a multiple of 16 bytes, got ", size));
    if (!size) return 0;
    const Target from = locate(warp, lane, {at, how.from, size, 16, false}, address(1)), to = locate(warp, lane, {at, how.to, size, 16, true}, destination);
    Watch(warp, at, from, reading).read(bit(lane), from.data, size, false);
    Watch watch(warp, at, to, writing);
    write(watch, to, at.type, to.data, from.data, size);
    return size;
  }

  u64 move_box(u64 destination, Stamp reading, Stamp writing) {
    const bool loads = how.to == Space::SHARED;
    const TensorMap map = tensor_map_at(warp, lane, at, address(loads));
    const Type type = map.element();
    if (map.rank != how.rank) fail(warp, lane, at, "crash", joined("this copy has ", counted(how.rank, "coordinate"), ", and its tensor map ", map.rank));
    i64 corner[5];
    for (u32 axis = 0; axis < how.rank; axis++) corner[axis] = i32(warp.get(at.operands[2 + axis], lane));
    if (corner[0] * type.bytes() % 16)
      fail(warp, lane, at, "alignment", joined("a box must start at a multiple of 16 bytes along the innermost axis, and its coordinate there is ", corner[0]));
    if (!loads && *std::min_element(corner, corner + how.rank) < 0) fail(warp, lane, at, "bounds", "a box that is stored cannot have a negative coordinate");

    const Target tile = locate(warp, lane, {at, Space::SHARED, map.rows() * map.pitch(), 128, loads}, loads ? destination : address(1));
    const Target array = {reinterpret_cast<u8*>(map.address), Space::GLOBAL, nullptr, region_with(warp.machine->regions, map.address, 1, true)};
    if (!loads && array.region && !array.region->is_writable) fail(warp, lane, at, "bounds", joined("write to read-only memory ", place_of(warp, array)));
    Watch of_tile(warp, at, tile, loads ? writing : reading), of_array(warp, at, array, loads ? reading : writing);
    u8 outside[16] = {};
    for (int i = 0; i < 16 && map.fills_nan; i += 2) outside[i] = 0xF7, outside[i + 1] = 0x7F;  // A NaN of every width.
    u8* const shared = tile.owner->shared.data();
    map.each_piece(corner, [&](u64 offset, u8* global, i64 from, i64 to) {
      u8* const piece = shared + swizzled(tile.data - shared + offset, map.swizzle);
      if (loads) {
        of_tile.write(lane, piece, 16, nullptr);
        memcpy(piece, outside, 16);
        if (from < to) of_array.read(bit(lane), global + from, to - from, false), memcpy(piece + from, global + from, to - from);
      } else {
        of_tile.read(bit(lane), piece, 16, false);
        if (to - from == 16) write(of_array, array, type, global, piece, 16);
        else if (from < to) write_past_row(writing, type, global, piece, to);
      }
    });
    return map.rows() * map.row_bytes();
  }
};

inline void bulk(Decoder& d, bool reduces) {
  if (pending::take_group_instruction<&Warp::bulk_copies>(d)) return;
  if (d.has("prefetch")) return memory::no_effect(d);
  Bulk how = {.reduces = reduces};
  if (d.has("tensor")) how.rank = 1 + d.one_of({"1d", "2d", "3d", "4d", "5d"}), d.has("tile"), d.has("cta_group::1");
  how.to = d.space(), how.from = d.space();
  how.has_mbarrier = d.one_of({"bulk_group", "mbarrier::complete_tx::bytes"}), how.is_multicast = d.has("multicast::cluster");
  d.require(how.to == (how.has_mbarrier ? Space::SHARED : Space::GLOBAL) && (how.has_mbarrier || !how.is_multicast));
  d.require(how.from == (how.has_mbarrier ? Space::GLOBAL : Space::SHARED) || (how.from == Space::SHARED && !how.rank));
  const bool has_hint = d.cache_hints();
  if (reduces) atomics::take_operation(d), d.require(d.it.mode < atomics::EXCH);
  if (reduces && !how.rank) d.it.type = d.type(), d.require(d.it.type.bytes() >= 2 && d.it.type.bytes() <= 8);

  std::vector<Term> corner;
  for (const int side : {0, 1}) {
    const Space space = side ? how.from : how.to;
    const bool is_map = how.rank && space == Space::GLOBAL;
    if (auto terms = d.address(side, is_map ? Space::GENERIC : space, is_map); is_map) corner = terms;
  }
  d.require(corner.size() == how.rank);
  for (const Term& it : corner) d.it.operands.push_back(d.value(it, S32));
  if (!how.rank) d.source(U32);
  if (how.has_mbarrier) d.address(2, Space::SHARED);
  if (how.is_multicast) d.source(B16);
  d.skip(has_hint);
  d.it.more = std::make_shared<Bulk>(how);
  d.it.run = [](Warp& warp, const Instruction& at) {
    for (int lane : each(warp.lanes)) BulkCopy(warp, at, lane).run();
  };
}

inline void cp(Decoder& d) {
  const bool reduces = d.has("reduce");
  d.require(d.has("async"));
  if (d.has("bulk")) bulk(d, reduces);
  else d.require(!reduces), plain(d);
}

// st.async and red.async, to a block of the cluster. A store's `mode` is EXCH.
inline void send(Warp& warp, const Instruction& at) {
  const u64 size = at.type.bytes() * at.count;
  for (int lane : each(warp.lanes)) {
    mbarriers::Use use(warp, bit(lane), at, mbarriers::locate_barrier(warp, lane, at, at.space, warp.get(at.operands.back(), lane) + at.offsets[1]));
    const Target to = locate(warp, lane, {at, at.space, size, size, true}, warp.get(at.operands[0], lane) + at.offsets[0]);
    u8 values[32];
    memory::collect(warp, at, 1, lane, values);
    Watch(warp, at, to, use.stamp(kind_of({.is_strong = at.mode != atomics::EXCH}, true))).write(lane, to.data, size, nullptr);
    atomics::reduce_into(at.mode, at.type, to.space, to.data, values, size);
    release(warp, bit(lane), use.it.arrived);
    use.expect(-i64(size));
  }
}

template <bool REDUCES> void send_or(Decoder& d) {
  if (!d.has("async")) return REDUCES ? atomics::atomic<false>(d) : memory::st(d);
  d.require(d.has("mbarrier::complete_tx::bytes")), d.ordering({});
  d.it.space = d.space(), d.it.mode = atomics::EXCH;
  if (REDUCES) atomics::take_operation(d);
  memory::take_shape(d), d.address(0, d.it.space);
  d.require(d.it.type.bytes() <= 8 && d.sources(d.it.type) == d.it.count);
  d.address(1, d.it.space), d.it.run = send;
}

inline const Family FAMILY = {{"cp", cp}, {"st", send_or<false>}, {"red", send_or<true>}};

}  // namespace emulator::copies
