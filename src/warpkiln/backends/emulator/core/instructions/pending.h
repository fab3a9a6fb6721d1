// Groups of asynchronous operations, as cp.async, bulk copies and wgmma commit and wait for them.
//
// The data moves when an operation starts. It counts as moved only once it has been waited for, which is what races.h checks.
#pragma once
#include "../checks/races.h"
#include "../ptx/decoder.h"

namespace emulator::pending {

inline void start(Pending& queue, Lanes lanes, u32 reading, u32 writing) { queue.operations.push_back({reading, writing, lanes, queue.committed}); }

inline void commit(Pending& queue, Lanes lanes) {
  for (int lane : each(lanes)) queue.committed[lane]++;
}

inline void complete(Warp& warp, u32 number, Lanes lanes) {
  Completion& it = warp.machine->completions[number];
  it.lanes |= lanes;
  if (u32& time = it.times[it.by_warpgroup ? warp.index % 4 : 0]; !time) time = warp.block->now + 1;
}

// Waits until no more than the latest `allowed` groups are under way.
inline void wait(Warp& warp, Pending& queue, Lanes lanes, u32 allowed, bool only_reads = false) {
  for (Pending::Operation& it : queue.operations) {
    Lanes done = 0;
    for (int lane : each(lanes & it.lanes)) done |= queue.committed[lane] - it.groups[lane] > allowed ? bit(lane) : 0;
    if (!done) continue;
    complete(warp, it.reading, done);
    if (!only_reads) complete(warp, it.writing, done), it.lanes &= ~done;
  }
  // Of operations whose reads alone are waited for, only the latest are kept, so that each wait stays short.
  while (queue.operations.size() > 1024 && warp.machine->completions[queue.operations[0].reading].lanes) {
    complete(warp, queue.operations[0].writing, queue.operations[0].lanes);
    queue.operations.pop_front();
  }
  std::erase_if(queue.operations, [](const Pending::Operation& it) { return !it.lanes; });
}

// Takes commit_group or wait_group, if the instruction is one.
template <Pending Warp::*QUEUE> bool take_group_instruction(Decoder& d) {
  if (d.has("commit_group")) {
    d.it.run = [](Warp& warp, const Instruction&) { commit(warp.*QUEUE, warp.lanes); };
  } else if (d.has("wait_group")) {
    d.it.mode = d.has("read"), d.it.count = d.immediate();
    d.it.run = [](Warp& warp, const Instruction& at) { wait(warp, warp.*QUEUE, warp.lanes, at.count, at.mode); };
  }
  return d.it.run;
}

}  // namespace emulator::pending
