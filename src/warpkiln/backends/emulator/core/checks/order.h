// What orders accesses under PTX's memory model: barriers, releases and acquires, and fences around strong accesses.
#pragma once
#include "../machine.h"

namespace emulator {

// The narrowest scope that has both agents.
inline Scope distance(const Machine& machine, u32 one, u32 other) {
  const Agent &a = machine.agents[one], &b = machine.agents[other];
  return a.block == b.block ? Scope::BLOCK : a.cluster == b.cluster ? Scope::CLUSTER : Scope::DEVICE;
}

inline Lanes unknown_to(const Warp& warp, int lane, u32 agent, u32 of_warp, Lanes lanes, u32 time) {
  const Block& block = *warp.block;
  if (agent == block.agent) {
    if (time < block.barrier) return 0;
    if (of_warp == warp.index) {
      if (time < warp.order.synced || !(lanes &= ~bit(lane))) return 0;
      if (!warp.order.pairs.empty())
        for (int other : each(lanes))
          if (time < warp.order.pairs[lane * WARP + other]) lanes &= ~bit(other);
    }
  }
  if (lanes) lanes = warp.order.acquired[lane].unknown(agent, of_warp, lanes, time);
  return lanes ? block.common.unknown(agent, of_warp, lanes, time) : 0;
}

// The lanes of an earlier access that nothing orders before this lane's next one.
inline Lanes unordered(const Warp& warp, int lane, const Stamp& it) {
  // A warp issues its loads in order, so one that came before a shuffle cannot see a store that comes after it.
  if (it.time < warp.order.exchanged && !(it.kind & (Stamp::WRITE | Stamp::DEFERRED)) && it.agent == warp.block->agent && it.warp == warp.index) return 0;
  if (!(it.kind & Stamp::DEFERRED)) return unknown_to(warp, lane, it.agent, it.warp, it.lanes, it.time);
  const Completion& done = warp.machine->completions[it.time];
  if (done.mbarrier && !unknown_to(warp, lane, done.mbarrier, 0, 1, done.phase)) return 0;
  if (!done.by_warpgroup)
    return (it.lanes & ~done.lanes) | (it.lanes & done.lanes ? unknown_to(warp, lane, it.agent, it.warp, it.lanes & done.lanes, done.times[0] - 1) : 0);
  for (u32 member = 0; member < 4; member++)
    if (done.times[member] && unknown_to(warp, lane, it.agent, it.warp / 4 * 4 + member, ALL_LANES, done.times[member] - 1) != ALL_LANES) return 0;
  return it.lanes;
}

inline Snapshot snapshot(const Warp& warp, int lane, u32 time) {
  return {time, warp.block->barrier, warp.order.synced, warp.block->common, warp.order.acquired[lane]};
}

// `lanes` differ in nothing that `known` holds.
inline void spell_out(const Warp& warp, Lanes lanes, const Snapshot& known, Knowledge& into) {
  into.join(known.common);
  into.join(known.acquired);
  Seen& own = into.of(warp.block->agent);
  own.all = std::max(own.all, known.barrier);
  for (int other = 0; other < WARP; other++) own.raise(warp.thread(other), lanes & bit(other) ? known.time : known.synced);
  if (warp.order.pairs.empty()) return;
  for (int lane : each(lanes))
    for (int other : each(~lanes)) own.raise(warp.thread(other), std::min(warp.order.pairs[lane * WARP + other], known.time));
}

// Calls `visit` with each set of lanes that have acquired the same.
template <class Visit> void by_knowledge(const Warp& warp, Lanes lanes, Visit visit) {
  while (lanes) {
    Lanes alike = 0;
    for (int lane : each(lanes)) alike |= warp.order.acquired[lane] == warp.order.acquired[first_of(lanes)] ? bit(lane) : 0;
    lanes &= ~alike;
    visit(alike);
  }
}

inline void release(Warp& warp, Lanes lanes, Knowledge& into) {
  if (!warp.machine->checks(RACE)) return;
  const u32 time = ++warp.block->now;
  by_knowledge(warp, lanes, [&](Lanes alike) { spell_out(warp, alike, snapshot(warp, first_of(alike), time), into); });
}

inline void acquire(Warp& warp, Lanes lanes, const Knowledge& from) {
  if (!from) return;
  warp.order.has_acquired = true;
  by_knowledge(warp, lanes, [&](Lanes alike) {
    Knowledge both = warp.order.acquired[first_of(alike)];
    both.join(from);
    for (int lane : each(alike)) warp.order.acquired[lane] = both;
  });
}

inline void share_acquired(Warp& warp, Lanes lanes) {
  WarpOrder& order = warp.order;
  if (!order.has_acquired) return;
  Knowledge all;
  by_knowledge(warp, lanes, [&](Lanes alike) { all.join(order.acquired[first_of(alike)]); });
  for (int lane : each(lanes))
    if (order.acquired[lane] != all) order.acquired[lane] = all;
}

// As __syncwarp does.
inline void order_lanes(Warp& warp, Lanes lanes) {
  WarpOrder& order = warp.order;
  if (!warp.machine->checks(RACE)) return;
  const u32 time = ++warp.block->now;
  if (lanes == warp.live) {
    order.synced = time;
  } else {
    order.pairs.resize(WARP * WARP);
    std::array<u32, WARP> latest = {};
    for (int lane : each(lanes))
      for (int other = 0; other < WARP; other++) latest[other] = lanes & bit(other) ? time : std::max(latest[other], order.pairs[lane * WARP + other]);
    for (int lane : each(lanes)) std::ranges::copy(latest, &order.pairs[lane * WARP]);
  }
  share_acquired(warp, lanes);
}

// As a shuffle or a vote does. It orders none of the lanes' own writes, which takes a __syncwarp. But a GPU acquires for
// a whole warp, and cooperative groups count on it: one lane acquires, and tells the others by a shuffle.
inline void order_exchange(Warp& warp, Lanes lanes) {
  if (lanes == warp.live) warp.order.exchanged = ++warp.block->now;
  share_acquired(warp, lanes);
}

// As __syncthreads does. A fence on one side of the barrier serves a strong access on the other, by any thread.
inline void order_block(Block& block) {
  for (Warp& warp : block.warps) {
    WarpOrder& order = warp.order;
    if (std::exchange(order.has_acquired, false)) {
      by_knowledge(warp, ALL_LANES, [&](Lanes alike) { block.common.join(order.acquired[first_of(alike)]); });
      order.acquired = {};
    }
    const bool has_fenced = std::exchange(order.has_fenced, false), has_observed = std::exchange(order.has_observed, false);
    for (int lane = 0; lane < WARP && (has_fenced || has_observed); lane++) {
      for (int scope = 0; scope < 3; scope++) {
        if (Snapshot& it = order.fences[lane].released[scope]; it.time) spell_out(warp, bit(lane), std::exchange(it, {}), block.fenced[scope]);
        block.observed[scope].join(std::exchange(order.fences[lane].observed[scope], {}));
      }
    }
  }
  block.barrier = ++block.now;
}

inline void fence(Warp& warp, Lanes lanes, Ordering how) {
  if (!warp.machine->checks(RACE)) return;
  WarpOrder& order = warp.order;
  order.fences.resize(WARP);
  for (int scope = 0; how.acquires && scope <= int(how.scope); scope++) {
    acquire(warp, lanes, warp.block->observed[scope]);
    for (Lanes left = order.has_observed ? lanes : 0; left;) {
      const Knowledge observed = order.fences[first_of(left)].observed[scope];
      Lanes alike = 0;
      for (int lane : each(left))
        if (Knowledge& own = order.fences[lane].observed[scope]; own == observed) alike |= bit(lane), own = {};
      acquire(warp, alike, observed);
      left &= ~alike;
    }
  }
  if (!how.releases) return;
  order.has_fenced = true;
  const u32 time = ++warp.block->now;
  for (int lane : each(lanes)) order.fences[lane].released[int(how.scope)] = snapshot(warp, lane, time);
}

// For a strong read.
inline void observe(Warp& warp, int lane, const u8* address, Ordering how) {
  Machine& machine = *warp.machine;
  if (machine.published.empty()) return;
  const auto found = machine.published.find(address);
  if (found == machine.published.end()) return;
  const auto take = [&](const Knowledge& it, Scope needed) {
    if (!it || how.scope < needed) return;
    if (how.acquires) return acquire(warp, bit(lane), it);
    warp.order.fences.resize(WARP);
    warp.order.has_observed = true;
    warp.order.fences[lane].observed[int(needed)].join(it);
  };
  const Published& it = found->second;
  take(it.to_device, distance(machine, it.last_agent, warp.block->agent));
  if (const Scope apart = distance(machine, it.near_agent, warp.block->agent); apart <= it.near_scope) take(it.to_near, apart);
}

// For a strong write. One that also reads carries on what earlier ones released.
inline void publish(Warp& warp, int lane, const u8* address, Ordering how, bool also_reads) {
  Machine& machine = *warp.machine;
  Block& block = *warp.block;
  if (!machine.checks(RACE)) return;
  if (!also_reads && !machine.published.empty()) machine.published.erase(address);
  const auto audience = [&](Scope scope) -> Knowledge& {
    Published& it = machine.published[address];
    if (scope == Scope::DEVICE) {
      machine.fates[block.cluster->serial] |= Machine::HAS_RELEASED;
      it.last_agent = block.agent;
      return it.to_device;
    }
    if (it.to_near && distance(machine, it.near_agent, block.agent) > std::min(scope, it.near_scope)) it.to_near = {};
    it.near_scope = it.to_near ? std::max(it.near_scope, scope) : scope;
    it.near_agent = block.agent;
    return it.to_near;
  };
  if (how.releases) release(warp, bit(lane), audience(how.scope));
  for (int scope = 0; scope < 3; scope++) {
    const Scope reach = std::min(Scope(scope), how.scope);
    if (block.fenced[scope]) audience(reach).join(block.fenced[scope]);
    if (warp.order.has_fenced && warp.order.fences[lane].released[scope].time)
      spell_out(warp, bit(lane), warp.order.fences[lane].released[scope], audience(reach));
  }
}

}  // namespace emulator
