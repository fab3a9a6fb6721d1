// Vector clocks: which accesses are known to have happened.
//
// An agent is a block, whose clock ticks at each synchronisation of any of its threads, or an mbarrier, whose clock is its
// phase. An access is known if its time is less than the time that is known of its agent, or of its thread there.
#pragma once
#include "../basics.h"

namespace emulator {

struct Seen {
  u32 agent = 0, all = 0;
  Shared<std::vector<u32>> threads;

  void raise(u32 thread, u32 time) {
    if (time <= all || (threads && thread < threads->size() && time <= (*threads)[thread])) return;
    auto& times = threads.edit();
    if (times.size() <= thread) times.resize(rounded_up(thread + 1, WARP));
    times[thread] = time;
  }

  void join(const Seen& other) {
    all = std::max(all, other.all);
    if (!threads) threads = other.threads;
    if (!other.threads || threads == other.threads) return;
    auto& times = threads.edit();
    times.resize(std::max(times.size(), other.threads->size()));
    for (size_t i = 0; i < other.threads->size(); i++) times[i] = std::max(times[i], (*other.threads)[i]);
  }
};

class Knowledge {
  Shared<std::vector<Seen>> agents;  // In order.

  static bool is_before(const Seen& it, u32 agent) { return it.agent < agent; }

 public:
  explicit operator bool() const { return bool(agents); }
  bool operator==(const Knowledge&) const = default;

  Seen& of(u32 agent) {
    auto& all = agents.edit();
    const auto at = std::lower_bound(all.begin(), all.end(), agent, is_before);
    return at != all.end() && at->agent == agent ? *at : *all.insert(at, {agent});
  }

  void join(const Knowledge& other) {
    if (!agents) agents = other.agents;
    if (!other.agents || agents == other.agents) return;
    for (const Seen& it : *other.agents) of(it.agent).join(it);
  }

  // Those of a warp's lanes whose access at this time is not known.
  Lanes unknown(u32 agent, u32 warp, Lanes lanes, u32 time) const {
    if (!agents) return lanes;
    const auto at = std::lower_bound(agents->begin(), agents->end(), agent, is_before);
    if (at == agents->end() || at->agent != agent) return lanes;
    if (time < at->all) return 0;
    if (at->threads && warp * WARP < at->threads->size())
      for (int lane : each(lanes))
        if (time < (*at->threads)[warp * WARP + lane]) lanes &= ~bit(lane);
    return lanes;
  }
};

// All that a thread knew at some time. It is cheap to take, and is spelt out only if it is released.
struct Snapshot {
  u32 time = 0, barrier = 0, synced = 0;  // A time of 0 stands for none.
  Knowledge common, acquired;
};

// An access, by some lanes of a warp.
struct Stamp {
  static constexpr u32 WRITE = 1, STRONG = 2, DEFERRED = 4, REPEAT = 8, SCOPE = 16;  // SCOPE is the unit of a Scope.
  static constexpr u32 MAX_PC = (1 << 21) - 1;
  u32 agent;  // 0 stands for no access.
  u32 time;   // If it is DEFERRED, the number of its Completion.
  Lanes lanes;
  u32 pc : 21, warp : 5, kind : 6;
};

// When an asynchronous operation was waited for. From then on it counts as an access of those who waited.
struct Completion {
  Lanes lanes = 0;
  bool by_warpgroup = false;
  std::array<u32, 4> times = {};  // Each is one more than the time. Only a warpgroup has more than the first.
  u32 mbarrier = 0, phase = 0;    // Set if that phase ends no earlier than it does.
};

}  // namespace emulator
