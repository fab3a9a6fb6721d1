// Branches, and the ends of threads.
#pragma once
#include "barriers.h"
#include "memory.h"

namespace emulator::control {

// Each branch is a step for each lane. Gives whether lanes that go round a loop should let others have a turn.
inline bool count_step(Warp& warp, const Instruction& at, u32 target) {
  Machine& machine = *warp.machine;
  machine.clock += 8;
  if ((warp.block->steps += std::popcount(warp.active)) > machine.settings.max_steps) [[unlikely]]
    fail(warp, first_of(warp.lanes), at, "steps", joined("this block has exhausted its step budget of ", machine.settings.max_steps,
         ". If it is in no endless loop or deadlock, pass a larger max_steps to wk.emulate()"));
  warp.quantum--;
  if (target > at.pc) return false;
  const bool has_polled = std::exchange(warp.has_polled, false), has_changed = std::exchange(warp.has_changed, false);
  return has_polled && (!has_changed || warp.quantum < 0);
}

inline void branch(Warp& warp, const Instruction& at) {
  const bool yields = count_step(warp, at, at.target);
  if (warp.lanes == warp.active && warp.groups.empty() && !yields && warp.quantum > 0) {
    warp.pc = at.target;
    return;
  }
  warp.park(warp.lanes, at.target, yields ? Group::YIELDED : Group::READY);
  warp.stop_at = warp.pc;
}

inline void loop_for_ever(Warp& warp, const Instruction& at) {
  fail(warp, first_of(warp.lanes), at, "deadlock", "deadlock: this loop can never end. If it waits for another thread, read the variable through a volatile "
       "pointer or an atomic, since a compiler reads a plain one only once");
}

// The target is a label's number, until the function's labels are all known.
inline void bra(Decoder& d) {
  d.has("uni");
  const Symbol& label = d.symbol_of(d.take(Argument::PLAIN).terms[0].name);
  d.require(label.kind == Symbol::LABEL);
  d.it.target = label.value, d.it.run = branch;
}

inline void branch_by_index(Warp& warp, const Instruction& at) {
  const auto& targets = at.details<std::vector<u32>>();
  count_step(warp, at, ~u32(0));
  for (int lane : each(warp.lanes)) {
    const u64 index = warp.get(at.operands[0], lane);
    if (index >= targets.size()) fail(warp, lane, at, "crash", joined("the index ", index, " is past the end of a table of branches"));
    warp.park(bit(lane), targets[index], Group::READY);
  }
  warp.stop_at = warp.pc;
}

inline void brx(Decoder& d) {
  d.require(d.has("idx")), d.has("uni"), d.source(U32);
  const Symbol& list = d.symbol_of(d.take(Argument::PLAIN).terms[0].name);
  d.require(list.kind == Symbol::LABEL_LIST);
  d.it.target = list.value, d.it.run = branch_by_index;
}

inline void exit_lanes(Warp& warp, Lanes lanes) {
  Block& block = *warp.block;
  warp.live &= ~lanes, warp.active &= ~lanes;
  note_change(warp);
  if (warp.live) {
    if (!warp.groups.empty()) let_lanes_meet(warp);
  } else {
    block.live_warps &= ~bit(warp.index);
    for (NamedBarrier& it : block.barriers) barriers::open_if_complete(block, it);
    if (!block.live_warps) check_visits(block);
  }
  if (warp.machine->settings.has_clusters) barriers::open_if_complete(*block.cluster);
}

inline void exit(Decoder& d) {
  d.it.run = [](Warp& warp, const Instruction&) { exit_lanes(warp, warp.lanes); };
}

inline void trap(Decoder& d) {
  d.it.run = [](Warp& warp, const Instruction& at) { fail(warp, first_of(warp.lanes), at, "assert", "the kernel trapped"); };
}

inline void nanosleep(Decoder& d) {
  d.source(d.type());
  d.it.run = [](Warp& warp, const Instruction& at) { warp.machine->clock += std::min<u64>(warp.get(at.operands[0], first_of(warp.lanes)), 1000000); };
}

// Launches run one after another, and every warp has all the registers that it needs.
inline const Family FAMILY = {
    {"bra", bra}, {"brx", brx}, {"exit", exit}, {"trap", trap}, {"brkpt", trap}, {"nanosleep", nanosleep},
    {"griddepcontrol", memory::no_effect}, {"setmaxnreg", memory::no_effect}, {"pmevent", memory::no_effect},
};

}  // namespace emulator::control
