// The barriers of a warp, of a block and of a cluster. A thread that has exited counts as having come to every later one.
#pragma once
#include "gathering.h"

namespace emulator::barriers {

enum Mode : u32 { SYNC, ARRIVE, POPC, AND, OR };

inline const Instruction& waiting_at(const Warp& warp) { return *warp.at[first_of(warp.live)]; }

[[noreturn]] inline void fail_apart(const Warp& warp, int lane, const Warp& other, int other_lane, Text check, Text advice) {
  const u32 thread = other.thread(other_lane);
  throw Fault{"barrier", joined("not all live threads reach this barrier: thread ", index_in(warp.machine->settings.block, thread), " waits at another one{other}. ", advice),
              witness(warp, lane, warp.at[lane]->pc), {witness(other, other_lane, other.at[other_lane]->pc, "the other thread at")}, std::string(check)};
}

// For bar.red: counts the predicates of the warps that wait, and gives each lane the result.
inline void reduce(Block& block, u32 warps) {
  u32 threads = 0, ayes = 0;
  for (int number : each(warps)) {
    const Warp& warp = block.warps[number];
    for (int lane : each(warp.live))
      if (warp.at[lane]->mode >= POPC) threads++, ayes += warp.get(warp.at[lane]->operands.back(), lane) != 0;
  }
  for (int number : each(warps)) {
    Warp& warp = block.warps[number];
    for (int lane : each(warp.live)) {
      const Instruction& at = *warp.at[lane];
      if (at.mode == POPC) warp.set(at.operands[0], lane, ayes);
      else if (at.mode > POPC) warp.set_predicate(at.operands[0], lane, at.mode == AND ? ayes == threads : ayes > 0);
    }
  }
}

inline void open_if_complete(Block& block, NamedBarrier& barrier) {
  if (!barrier.arrived) return;
  const bool is_for_all = !barrier.threads || barrier.threads == WARP * block.warps.size();
  if (is_for_all ? block.live_warps & ~barrier.arrived : u32(std::popcount(barrier.arrived)) * WARP < barrier.threads) return;
  Machine& machine = *block.warps[0].machine;
  if (barrier.waiting && waiting_at(block.warps[first_of(barrier.waiting)]).mode >= POPC) reduce(block, barrier.waiting);
  if (machine.checks(RACE) && is_for_all && barrier.waiting == block.live_warps) {
    order_block(block);
  } else {
    for (int number : each(barrier.waiting)) release(block.warps[number], ALL_LANES, barrier.released);
    for (int number : each(barrier.waiting)) acquire(block.warps[number], ALL_LANES, barrier.released);
  }
  for (int number : each(barrier.waiting)) block.warps[number].wait = Warp::NOTHING;
  barrier = {};
  machine.changes++;
}

// `count` says whether it is .aligned. The operands after any result are the barrier's number and its threads.
inline void come_to_barrier(Warp& warp, Lanes lanes) {
  const int first = first_of(lanes);
  const Instruction& at = *warp.at[first];
  Block& block = *warp.block;
  if (at.count && !warp.is_at_one && warp.machine->checks(BARRIER))
    for (int lane : each(lanes))
      if (warp.at[lane] != &at) fail_apart(warp, lane, warp, first, "barrier", "A condition around __syncthreads() must be the same for the whole warp");
  const u64 number = warp.get(at.operands[at.written], first), threads = warp.get(at.operands[at.written + 1], first);
  if (number >= block.barriers.size() || threads % WARP)
    fail(warp, first, at, "barrier", joined("a barrier's number must be under 16 and its threads a multiple of 32, got ", number, " and ", threads));
  NamedBarrier& barrier = block.barriers[number];
  const auto everyone_is_zero = [&](u64 count) { return count == WARP * block.warps.size() ? 0 : count; };
  if (barrier.arrived && everyone_is_zero(barrier.threads) != everyone_is_zero(threads))
    fail(warp, first, at, "barrier", joined("this warp expects ", threads, " threads at barrier ", number, ", and an earlier one ", barrier.threads));
  if (barrier.arrived & bit(warp.index)) fail(warp, first, at, "barrier", joined("this warp arrives at barrier ", number, " again, before the others have"));
  if (barrier.waiting && !threads && warp.machine->checks(SAME_BARRIER))
    if (const Warp& other = block.warps[first_of(barrier.waiting)]; &waiting_at(other) != &at)
      fail_apart(warp, first, other, first_of(other.live), "", "The same_barrier check asks that all warps use one");

  barrier.threads = threads, barrier.arrived |= bit(warp.index);
  if (at.mode == ARRIVE) {
    release(warp, ALL_LANES, barrier.released);
  } else {
    barrier.waiting |= bit(warp.index);
    warp.wait = Warp::AT_BARRIER, warp.stop_at = warp.pc;
  }
  open_if_complete(block, barrier);
}

inline void open_if_complete(Cluster& cluster) {
  bool has_begun = false;
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      if (warp.live & ~warp.at_cluster_barrier) return;
      has_begun |= warp.at_cluster_barrier;
    }
  }
  if (!has_begun) return;
  for (Block& block : cluster.blocks)
    for (Warp& warp : block.warps) warp.at_cluster_barrier = 0;
  cluster.completed = cluster.arrived;
  cluster.blocks[0].warps[0].machine->changes++;
}

// A relaxed arrival is taken to release too, since kernels use it with fences that are only for mbarriers.
inline void arrive_in_cluster(Warp& warp, const Instruction& at) {
  if (const Lanes again = warp.lanes & warp.at_cluster_barrier)
    fail(warp, first_of(again), at, "barrier", "this thread arrives at the cluster's barrier again, without having waited for it");
  release(warp, warp.lanes, warp.block->cluster->arrived);
  warp.at_cluster_barrier |= warp.lanes;
  note_change(warp);
  open_if_complete(*warp.block->cluster);
}

inline void wait_for_cluster(Warp& warp, const Instruction& at) {
  const Lanes early = warp.lanes & warp.at_cluster_barrier;
  acquire(warp, warp.lanes & ~early, warp.block->cluster->completed);
  warp.park(early, at.pc, Group::YIELDED);
}

inline void barrier(Decoder& d, bool is_aligned) {
  d.it.count = d.has("aligned") || is_aligned;
  if (d.has("warp")) return d.require(d.has("sync")), with_mask(d, order_lanes);
  if (d.has("cluster")) {
    d.maybe({"release", "relaxed", "acquire"});
    d.it.run = d.one_of({"arrive", "wait"}) ? wait_for_cluster : arrive_in_cluster;
    return;
  }
  d.has("cta");
  d.it.mode = d.one_of({"sync", "arrive", "red"});
  const bool reduces = d.it.mode == POPC;
  if (reduces) d.it.mode += d.one_of({"popc", "and", "or"}), d.result(d.type());
  d.source(U32);
  if (d.left() > reduces) d.source(U32);
  else d.it.operands.push_back(d.names.constant(0, 4));
  if (reduces) d.source(PRED);
  with_whole_warp(d, come_to_barrier);
}

inline const Family FAMILY = {{"bar", [](Decoder& d) { barrier(d, true); }}, {"barrier", [](Decoder& d) { barrier(d, false); }}};

}  // namespace emulator::barriers
