// mbarriers. Their state is kept beside the block, and their bytes of shared memory stand only for their place.
//
// An arrival always releases and a wait always acquires, across the cluster. Kernels count on that with the default scope.
#pragma once
#include "memory.h"

namespace emulator::mbarriers {

constexpr i64 MAX_COUNT = (1 << 20) - 1;

inline u32 offset_of(const Target& it) { return it.data - it.owner->shared.data(); }

inline Target locate_barrier(Warp& warp, int lane, const Instruction& at, Space space, u64 address) {
  const Target it = locate(warp, lane, {at, space, 8, 8, true}, address);
  if (it.space != Space::SHARED) fail(warp, lane, at, "mbarrier", joined("an mbarrier must be in shared memory, and this one is ", place_of(warp, it)));
  return it;
}

// An mbarrier that lanes use.
class Use {
  Warp& warp;
  const int lane;
  const Instruction& at;

 public:
  const Target target;
  Mbarrier& it;

  Use(Warp& by, Lanes lanes, const Instruction& instruction, const Target& where)
      : warp(by), lane(first_of(lanes)), at(instruction), target(where), it(found()) {
    // The initialisation must come before it. Another block's barrier must outlive the present phase.
    Watch(warp, at, target, stamp(0)).check_read(lanes, target.data, 8);
  }

  // For accesses that are complete once the present phase is.
  Stamp stamp(u32 kind) const { return {it.agent, it.phase, bit(lane), at.pc, warp.index, kind}; }

  void expect(i64 bytes) {
    if (std::abs(it.bytes += bytes) > MAX_COUNT) refuse(joined("its count of bytes is now ", it.bytes, ", past the limit of ", MAX_COUNT));
    advance();
  }

  void count_arrivals(i64 count, bool drops = false) {
    if (count > it.pending)
      refuse(joined(counted(count, "more arrival"), " in phase ", it.phase, ", which lacks ", it.pending, " of its ", it.expected,
                    it.bytes ? joined(" and still waits for ", it.bytes, " bytes") : ""));
    it.pending -= count, it.expected -= drops ? count : 0;
    advance();
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const { fail(warp, lane, at, "mbarrier", joined("the mbarrier ", place_of(warp, target), ": ", problem)); }

  Mbarrier& found() const {
    const auto place = target.owner->mbarriers.find(offset_of(target));
    if (place == target.owner->mbarriers.end()) refuse("nothing has initialised it yet. A barrier must come between mbarrier.init and its first use");
    return place->second;
  }

  void advance() {
    note_change(warp);
    if (it.pending || it.bytes) return;
    it.pending = it.expected, it.phase++;
    if (!warp.machine->checks(RACE)) return;
    it.arrived.of(it.agent).all = it.phase;
    it.completed = it.arrived;
  }
};

// Calls `visit(use, lanes)` for each set of lanes that name one mbarrier and pass one value after it.
template <class Visit> void each_use(Warp& warp, const Instruction& at, Visit visit) {
  const Operand address = at.operands[at.written], value = at.operands.back();
  for (Lanes left = warp.lanes; left;) {
    const int first = first_of(left);
    Lanes alike = 0;
    for (int lane : each(left)) alike |= warp.get(address, lane) == warp.get(address, first) && warp.get(value, lane) == warp.get(value, first) ? bit(lane) : 0;
    left &= ~alike;
    Use use(warp, alike, at, locate_barrier(warp, first, at, at.space, warp.get(address, first) + at.offsets[0]));
    visit(use, alike, warp.get(value, first));
  }
}

inline void initialise(Warp& warp, const Instruction& at) {
  for (int lane : each(warp.lanes)) {
    const Target target = locate_barrier(warp, lane, at, at.space, warp.get(at.operands[0], lane) + at.offsets[0]);
    const i64 count = warp.get(at.operands[1], lane);
    if (count < 1 || count > MAX_COUNT) fail(warp, lane, at, "mbarrier", joined("an mbarrier's count must be from 1 to ", MAX_COUNT, ", got ", count));
    Watch(warp, at, target, stamp_of(warp, 0, at, Stamp::WRITE)).write(lane, target.data, 8, reinterpret_cast<const u8*>(&count));
    memcpy(target.data, &count, 8);
    target.owner->mbarriers[offset_of(target)] = {warp.machine->add_agent(*target.owner, false), 0, count, count};
  }
  note_change(warp);
}

constexpr u32 EXPECTS = 1, DROPS = 2, BY_PARITY = 4;

// The state that it gives is the phase, above the count that is pending.
inline void arrive(Warp& warp, const Instruction& at) {
  each_use(warp, at, [&](Use& use, Lanes lanes, u64 value) {
    release(warp, lanes, use.it.arrived);
    for (int lane : each(lanes)) {
      warp.set(at.operands[0], lane, u64(use.it.phase) << 32 | use.it.pending);
      if (at.mode & EXPECTS) use.expect(value);
      use.count_arrivals(at.mode & EXPECTS ? 1 : value, at.mode & DROPS);
    }
  });
}

inline void test(Warp& warp, const Instruction& at) {
  each_use(warp, at, [&](Use& use, Lanes lanes, u64 value) {
    const bool is_complete = at.mode & BY_PARITY ? (use.it.phase ^ value) & 1 : use.it.phase != value >> 32;
    if (is_complete) acquire(warp, lanes, use.it.completed);
    else note_poll(warp, first_of(lanes), at, use.target);
    for (int lane : each(lanes)) warp.set_predicate(at.operands[0], lane, is_complete);
  });
}

inline void mbarrier(Decoder& d) {
  Instruction& it = d.it;
  const int kind = d.one_of({"init", "inval", "expect_tx", "complete_tx", "arrive", "arrive_drop", "test_wait", "try_wait", "pending_count"});
  d.ordering({}), d.require(d.type() == B64);
  it.space = d.space();
  if (kind == 8) return d.compute([](u64 state) { return u32(state); });
  if (kind >= 4) d.result(kind < 6 ? B64 : PRED);
  d.address(0, it.space);
  if (kind == 0) {
    d.source(U32), it.run = initialise;
  } else if (kind == 1) {
    it.run = [](Warp& warp, const Instruction& at) { each_use(warp, at, [](Use& use, Lanes, u64) { use.target.owner->mbarriers.erase(offset_of(use.target)); }); };
  } else if (kind < 4) {
    d.source(U32), it.mode = kind == 2;
    it.run = [](Warp& warp, const Instruction& at) {
      each_use(warp, at, [&](Use& use, Lanes lanes, u64 bytes) { use.expect(i64(bytes) * std::popcount(lanes) * (at.mode ? 1 : -1)); });
    };
  } else if (kind < 6) {
    it.mode = (d.has("expect_tx") ? EXPECTS : 0) | (kind == 5 ? DROPS : 0);
    d.has("noComplete"), d.source_or(U32, 1), it.run = arrive;
  } else {
    it.mode = d.has("parity") ? BY_PARITY : 0;
    d.source(it.mode ? U32 : B64), d.skip(kind == 7 && d.left()), it.run = test;
  }
}

inline const Family FAMILY = {{"mbarrier", mbarrier}};

}  // namespace emulator::mbarriers
