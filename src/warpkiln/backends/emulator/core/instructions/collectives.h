// Shuffles, votes, matches and reductions across a warp. Each lane's operands are those of its own instruction.
#pragma once
#include "gathering.h"

namespace emulator::collectives {

// All lanes read before any writes.
template <class Function> void exchange(Warp& warp, Lanes lanes, Function function) {
  order_exchange(warp, lanes);
  std::array<std::pair<u64, bool>, WARP> results;
  for (int lane : each(lanes)) results[lane] = function(*warp.at[lane], lane);
  for (int lane : each(lanes)) {
    const Instruction& at = *warp.at[lane];
    warp.set(at.operands[0], lane, results[lane].first);
    if (at.written == 2) warp.set_predicate(at.operands[1], lane, results[lane].second);
  }
}

inline u64 value_of(const Warp& warp, int lane) { return warp.get(warp.at[lane]->operands[warp.at[lane]->written], lane); }

// A lane that takes no part gives every bit set, which is a NaN or -1, where a GPU gives anything.
inline void shfl(Decoder& d) {
  d.require(d.has("sync") && d.type() == B32);
  d.it.mode = d.one_of({"up", "down", "bfly", "idx"});
  d.result_and_predicate(B32), d.source(B32), d.source(B32), d.source(B32);
  with_mask(d, [](Warp& warp, Lanes lanes) {
    exchange(warp, lanes, [&](const Instruction& at, int lane) {
      const int by = warp.get(at.operands[3], lane) & 31, packed = warp.get(at.operands[4], lane), segment = packed >> 8 & 31;
      const int last = (lane & segment) | (packed & 31 & ~segment);
      const int from = at.mode == 0 ? lane - by : at.mode == 1 ? lane + by : at.mode == 2 ? lane ^ by : (lane & segment) | (by & ~segment);
      const bool is_in_range = at.mode == 0 ? from >= last : from <= last;
      const int source = is_in_range ? from : lane;
      return std::pair{lanes & bit(source) ? value_of(warp, source) : ~u64(0), is_in_range};
    });
  });
}

inline void vote(Decoder& d) {
  d.require(d.has("sync"));
  d.it.mode = d.one_of({"all", "any", "uni", "ballot"});
  d.result(d.type()), d.source(PRED);
  with_mask(d, [](Warp& warp, Lanes lanes) {
    Lanes ayes = 0;
    for (int lane : each(lanes)) ayes |= value_of(warp, lane) ? bit(lane) : 0;
    exchange(warp, lanes, [&](const Instruction& at, int lane) {
      const bool holds = at.mode == 1 ? ayes : ayes == lanes || (at.mode == 2 && !ayes);
      return std::pair{u64(at.mode == 3 ? ayes : holds ? bit(lane) : 0), false};
    });
  });
}

inline void match(Decoder& d) {
  d.require(d.has("sync"));
  d.it.mode = d.one_of({"any", "all"});
  const Type type = d.type();
  d.require(type == B32 || type == B64);
  d.result_and_predicate(B32), d.source(type);
  with_mask(d, [](Warp& warp, Lanes lanes) {
    u64 values[WARP];
    for (int lane : each(lanes)) values[lane] = value_of(warp, lane);
    exchange(warp, lanes, [&](const Instruction& at, int lane) {
      Lanes same = 0;
      for (int other : each(lanes)) same |= values[other] == values[lane] ? bit(other) : 0;
      return std::pair{u64(at.mode && same != lanes ? 0 : same), same == lanes};
    });
  });
}

inline void redux(Decoder& d) {
  d.require(d.has("sync"));
  d.it.mode = d.one_of({"add", "min", "max", "and", "or", "xor"}), d.it.type = d.type();
  d.require(d.it.type.is_integer() && d.it.type.bits == 32);
  d.result(B32), d.source(B32);
  with_mask(d, [](Warp& warp, Lanes lanes) {
    const Instruction& at = *warp.at[first_of(lanes)];
    const u32 flip = at.type.is_signed() ? 1u << 31 : 0;
    u32 all = value_of(warp, first_of(lanes));
    for (int lane : each(lanes & (lanes - 1))) {
      const u32 it = value_of(warp, lane), lesser = (it ^ flip) < (all ^ flip) ? it : all;
      all = std::array{all + it, lesser, all ^ it ^ lesser, all & it, all | it, all ^ it}[at.mode];
    }
    exchange(warp, lanes, [&](const Instruction&, int) { return std::pair{u64(all), false}; });
  });
}

// Code that elects a lane to act for the warp counts on the others' having got there.
inline void elect(Decoder& d) {
  d.require(d.has("sync"));
  d.result_and_predicate(B32);
  with_mask(d, [](Warp& warp, Lanes lanes) {
    order_lanes(warp, lanes);
    exchange(warp, lanes, [&](const Instruction&, int lane) { return std::pair{u64(first_of(lanes)), lane == first_of(lanes)}; });
  });
}

inline void activemask(Decoder& d) {
  d.result(d.type());
  d.it.run = [](Warp& warp, const Instruction& at) {
    for (int lane : each(warp.lanes)) warp.set(at.operands[0], lane, warp.lanes);
  };
}

inline const Family FAMILY = {{"shfl", shfl}, {"vote", vote}, {"match", match}, {"redux", redux}, {"elect", elect}, {"activemask", activemask}};

}  // namespace emulator::collectives
