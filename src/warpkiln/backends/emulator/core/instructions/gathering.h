// Instructions that lanes execute together. Those that come first wait, at this instruction or at another like it.
#pragma once
#include "../checks/order.h"
#include "../ptx/decoder.h"

namespace emulator {

// Gives whether the lanes that this one waits for have all come, and if so runs the instruction for them.
inline bool try_to_meet(Warp& warp, int lane, Lanes waiting) {
  const Lanes members = warp.members[lane], needed = members & warp.live;
  if (needed & ~waiting) return false;
  for (int other : each(needed))
    if (warp.members[other] != members || warp.at[other]->together != warp.at[lane]->together) return false;
  for (size_t i = 0; i < warp.groups.size(); i++) {
    const Group it = warp.groups[i];
    if (it.state != Group::GATHERING || !(it.lanes & needed)) continue;
    warp.groups[i].lanes &= ~needed;
    warp.park(it.lanes & needed, it.pc, Group::READY);
  }
  std::erase_if(warp.groups, [](const Group& it) { return !it.lanes; });
  warp.stop_at = warp.pc;
  warp.at[lane]->together(warp, needed);
  return true;
}

inline Lanes gathering_lanes(const Warp& warp) {
  Lanes all = 0;
  for (const Group& it : warp.groups) all |= it.state == Group::GATHERING ? it.lanes : 0;
  return all;
}

// After a lane has come, or has exited.
inline void let_lanes_meet(Warp& warp) {
  for (Lanes left = gathering_lanes(warp); left; left &= left - 1)
    if (gathering_lanes(warp) & left & -left) try_to_meet(warp, first_of(left), gathering_lanes(warp));
}

// The mask is the last operand, unless the instruction is for the whole warp.
template <bool HAS_MASK> void gather_lanes(Warp& warp, const Instruction& at) {
  const u32* const masks = HAS_MASK ? warp.cells<u32>(at.operands.back()) : nullptr;
  const Lanes first = HAS_MASK ? masks[first_of(warp.lanes)] : ALL_LANES;
  Lanes differences = 0, common = warp.lanes;
  for (int lane = 0; HAS_MASK && lane < WARP; lane++) common &= masks[lane];
  if (common == ALL_LANES) return warp.members.fill(ALL_LANES), warp.at.fill(&at), warp.is_at_one = true, at.together(warp, ALL_LANES);
  warp.is_at_one = false;
  for (int lane : each(warp.lanes)) {
    const Lanes mask = warp.members[lane] = HAS_MASK ? masks[lane] : ALL_LANES;
    if (!(mask & bit(lane))) fail(warp, lane, at, "mask", joined("lane ", lane, " is not in the mask ", hex(mask), " that it passes"));
    warp.at[lane] = &at;
    differences |= mask ^ first;
  }
  if (!differences && (first & warp.live) == warp.lanes) return at.together(warp, warp.lanes);
  warp.park(warp.lanes, warp.pc, Group::GATHERING);
  let_lanes_meet(warp);
}

using Together = void (*)(Warp&, Lanes);

inline void with_mask(Decoder& d, Together function) { d.source(B32), d.it.together = function, d.it.run = gather_lanes<true>; }
inline void with_whole_warp(Decoder& d, Together function) { d.it.together = function, d.it.run = gather_lanes<false>; }

// For an instruction that all 32 lanes must reach at one place. They then run in step, which orders their accesses.
inline const Instruction& in_step(Warp& warp, Lanes lanes) {
  const Instruction& at = *warp.at[first_of(lanes)];
  for (int lane = 0; lane < WARP; lane++)
    if (!(lanes & bit(lane)) || warp.at[lane] != &at)
      fail(warp, first_of(lanes), at, "mask", joined("all 32 lanes of the warp must execute this instruction together, and lane ", lane, " does not"));
  order_lanes(warp, lanes);
  return at;
}

}  // namespace emulator
