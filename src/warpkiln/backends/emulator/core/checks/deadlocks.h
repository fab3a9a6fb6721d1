// Says what each warp waits for, when none can go on.
#pragma once
#include "../instructions/gathering.h"
#include "../instructions/mbarriers.h"

namespace emulator {

inline std::string polled_by(const Warp& warp) {
  const auto [data, owner] = warp.polled;
  const std::string place = place_of(warp, {const_cast<u8*>(data), owner ? Space::SHARED : Space::GLOBAL, const_cast<Block*>(owner), nullptr});
  if (owner) {
    if (const auto found = owner->mbarriers.find(data - owner->shared.data()); found != owner->mbarriers.end()) {
      const Mbarrier& it = found->second;
      const std::string bytes = it.bytes > 0 ? joined(" and ", it.bytes, " bytes") : it.bytes < 0 ? joined(", and has had ", -it.bytes, " bytes more than were expected") : "";
      return joined("waits for the mbarrier ", place, ", whose phase ", it.phase, " lacks ", it.pending, " of ", counted(it.expected, "arrival"), bytes);
    }
  }
  return "keeps polling " + place;
}

// The label says what it waits for.
inline Witness waiting(const Warp& warp) {
  if (warp.wait) {
    const int lane = first_of(warp.live);
    std::string what = "waits for the rest of its warpgroup";
    for (const NamedBarrier& it : warp.block->barriers) {
      if (!(it.waiting & bit(warp.index))) continue;
      const u32 needed = it.threads ? it.threads / WARP : std::popcount(warp.block->live_warps);
      what = joined("waits at barrier ", &it - warp.block->barriers.data(), ", which ", std::popcount(it.arrived), " of ", needed, " warps have reached");
    }
    return witness(warp, lane, warp.at[lane]->pc, what);
  }
  for (const Group& it : warp.groups) {
    if (it.state == Group::GATHERING) continue;
    if (it.lanes & warp.at_cluster_barrier && warp.machine->program.origins[it.pc].opcode == "barrier")
      return witness(warp, first_of(it.lanes), it.pc, "waits at the cluster's barrier");
    if (warp.poll) return witness(warp, warp.polling_lane, warp.poll->pc, polled_by(warp));
  }
  const Lanes gathering = gathering_lanes(warp);
  const int lane = first_of(gathering ? gathering : warp.live);
  if (!gathering) return witness(warp, lane, warp.groups[0].pc, "waits");
  Lanes missing = warp.members[lane] & warp.live;
  for (int other : each(gathering))
    if (warp.members[other] == warp.members[lane] && warp.at[other]->together == warp.at[lane]->together) missing &= ~bit(other);
  return witness(warp, lane, warp.at[lane]->pc, joined("waits for its lanes ", hex(missing), ", which wait at another instruction or with another mask"));
}

inline Fault deadlock(const std::vector<std::unique_ptr<Cluster>>& running, u64 unstarted) {
  constexpr size_t MAX_LISTED = 12;
  std::vector<std::pair<Witness, u32>> kinds;  // With the number of further warps that wait at the same place.
  for (const auto& cluster : running) {
    for (const Block& block : cluster->blocks) {
      for (int number : each(block.live_warps)) {
        const Witness it = waiting(block.warps[number]);
        const auto same = std::ranges::find_if(kinds, [&](const auto& kind) { return kind.first.calls == it.calls; });
        if (same == kinds.end()) kinds.emplace_back(it, 0);
        else same->second++;
      }
    }
  }
  // One that polls tells more than those that wait for it at a barrier.
  std::ranges::stable_partition(kinds, [](const auto& it) { return !it.first.label.starts_with("waits at"); });
  const Settings& launch = running[0]->blocks[0].warps[0].machine->settings;
  Fault fault = {"deadlock", joined("deadlock: it ", kinds[0].first.label, ", and no running thread changes anything"), kinds[0].first, {}, ""};
  if (unstarted && kinds[0].first.label.starts_with("keeps"))
    fault.text += ". If it waits for another block, that one must be known to have started, as by a ticket from atomicAdd: only some blocks run at once, and a GPU may start them in any order";
  for (auto [it, further] : kinds) {
    if (fault.others.size() == MAX_LISTED) break;
    it.label = joined("warp ", it.thread / WARP, " of block ", index_in(launch.grid, it.block), further ? joined(", like ", further, " more,") : "", " ", it.label, ", at");
    fault.others.push_back(it);
  }
  return fault;
}

}  // namespace emulator
