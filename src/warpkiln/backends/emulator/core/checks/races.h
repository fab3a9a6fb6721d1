// Finds two accesses to a byte, one a write, that nothing orders and that are not both strong enough for each other.
// It also finds reads of what nothing wrote, and accesses that may outlive the block whose memory they reach.
#pragma once
#include "bounds.h"
#include "shadow.h"
#include "unwritten.h"

namespace emulator {

constexpr u8 POISON = 0xFF;

inline u32 kind_of(Ordering how, bool writes) { return (writes ? Stamp::WRITE : 0) | (how.is_strong ? Stamp::STRONG | Stamp::SCOPE * u32(how.scope) : 0); }

inline Stamp stamp_of(const Warp& warp, Lanes lanes, const Instruction& at, u32 kind) {
  return {warp.block->agent, warp.block->now, lanes, at.pc, warp.index, kind};
}

// Gives the number of a Completion, for DEFERRED stamps.
inline u32 new_completion(Machine& machine, Completion it = {}) {
  machine.shadow->account(2 * sizeof it);
  machine.completions.push_back(it);
  return machine.completions.size() - 1;
}

inline Stamp deferred(const Warp& warp, Lanes lanes, const Instruction& at, u32 kind, u32 completion) {
  return {warp.block->agent, completion, lanes, at.pc, warp.index, kind | Stamp::DEFERRED};
}

inline Witness witness(const Machine& machine, const Stamp& it, int lane, std::string label) {
  return {std::move(label), machine.agents[it.agent].block, it.warp * u32(WARP) + lane, {it.pc}};
}

// Checks and remembers one instruction's accesses to one region. `now` describes them, but for their lanes.
class Watch {
  Warp& warp;
  const Instruction& at;
  const Target& target;
  Stamp now;
  Machine& machine = *warp.machine;
  Shadow& shadow = *machine.shadow;
  const Block& block = *warp.block;
  const bool is_shared = target.space == Space::SHARED;
  const bool finds_races = machine.checks(RACE) && (is_shared || (target.space == Space::GLOBAL && (!target.region || target.region->is_writable)));
  const bool has_cells = finds_races || (is_shared && machine.checks(UNINITIALIZED));
  // Whether only this block's threads can reach it, so that what came before its last barrier can be forgotten.
  const bool is_private = is_shared && block.cluster->blocks.size() == 1;
  const u32 summary = summary_of(now);

 public:
  Watch(Warp& by, const Instruction& instruction, const Target& where, Stamp stamp) : warp(by), at(instruction), target(where), now(stamp) {
    if (finds_races && is_shared && target.owner != &block) note_visit(*target.owner, now);
  }

  // Of several lanes, of the same bytes. A copy may move bytes that nothing wrote, so it `needs_value` not.
  [[gnu::always_inline]] void read(Lanes lanes, const u8* data, u64 size, bool needs_value = true) {
    now.lanes = lanes;
    u32 found = 0;
    if (has_cells) {
      shadow.each_cell(data, size, [&](Cell& cell, const u8* first, u64) {
        found |= cell.summary;
        if (!finds_races) return;
        if (!is_behind_barrier(cell.write) || cell.summary & (Cell::STRONG_WRITES | Cell::REPEATS)) check_read(cell, first);
        remember(cell);
      });
    }
    if (*data == POISON && needs_value && !(found & Cell::WRITTEN)) [[unlikely]] check_written(data, size);
  }

  // For a plain access that is a Run. Gives the lanes that must still be reported one by one.
  Lanes run(Lanes lanes, const u8* data, u64 size, u64 stride) {
    const bool writes = now.kind & Stamp::WRITE;
    const u64 bytes = size + stride * (std::popcount(lanes) - 1);
    const bool may_be_unwritten = !is_shared && target.region->written;
    if ((has_cells && !finds_races) || (may_be_unwritten && !writes && std::memchr(data, POISON, bytes) && !is_written(u64(data), bytes))) return lanes;
    if (may_be_unwritten && writes) mark_written(*target.region, u64(data), bytes);
    if (!finds_races) return 0;
    for (const u8* const end = data + bytes; lanes;) {
      const u64 part = std::min<u64>(end - data, Shadow::ALIGNMENT - u64(data) % Shadow::ALIGNMENT);
      now.lanes = stride ? lanes & low_bits(first_of(lanes) + (part >> std::countr_zero(size))) : lanes;
      if (!shadow.add_run(now, data, part, stride, block, is_shared, is_private)) break;
      lanes &= ~now.lanes, data += part;
    }
    return lanes;
  }

  // For an atomic operation, whose write then counts as its access.
  void require_written(int lane, const u8* data, u64 size) {
    now.lanes = bit(lane);
    u32 found = 0;
    if (has_cells) shadow.each_cell(data, size, [&](Cell& cell, const u8*, u64) { found |= cell.summary; });
    if (!(found & Cell::WRITTEN)) check_written(data, size);
  }

  // As `read`, and it leaves no trace.
  void check_read(Lanes lanes, const u8* data, u64 size) {
    now.lanes = lanes;
    if (finds_races) shadow.each_cell(data, size, [&](Cell& cell, const u8* first, u64) { check_read(cell, first); });
  }

  // Before the bytes change. `value` has the new ones, or is null if they must count as different.
  [[gnu::always_inline]] void write(int lane, const u8* data, u64 size, const u8* value) {
    now.lanes = bit(lane);
    if (has_cells) {
      shadow.each_cell(data, size, [&](Cell& cell, const u8* first, u64 granule) {
        cell.summary |= Cell::WRITTEN;
        if (!finds_races) return;
        if (is_behind_barrier(cell.write) && !cell.latest.agent && !(now.kind & Stamp::STRONG)) cell.write = now;
        else write(cell, first, value && !machine.checks(SAME_VALUE) && !memcmp(first, value + (first - data), granule));
      });
    }
    if (target.region && target.region->written) mark_written(*target.region, u64(data), size);
  }

  static void mark_written(const Region& region, u64 address, u64 size) {
    for (u64 at = address - region.written_from, end = at + size, count; at < end; at += count) {
      count = std::min(8 - at % 8, end - at);
      region.written[at / 8] |= low_bits(count) << at % 8;
    }
  }

  static void note_visit(Block& owner, const Stamp& stamp) {
    for (Stamp& it : owner.visits)
      if (it.agent == stamp.agent && it.warp == stamp.warp && it.pc == stamp.pc && it.lanes == stamp.lanes) return void(it = stamp);
    owner.visits.push_back(stamp);
  }

 private:
  bool is_written(u64 address, u64 size) const {
    for (u64 at = address - target.region->written_from, end = at + size, count; at < end; at += count) {
      count = std::min(8 - at % 8, end - at);
      if (~target.region->written[at / 8] & low_bits(count) << at % 8) return false;
    }
    return true;
  }

  u32 summary_of(const Stamp& it) const {
    const u32 outside = it.kind & Stamp::DEFERRED || it.agent != block.agent ? Cell::OUTSIDERS : 0;
    if (!(it.kind & Stamp::STRONG)) return outside | (it.kind & Stamp::WRITE ? Cell::REPEATS : Cell::WEAK_READS);
    const bool is_narrow = Scope(it.kind / Stamp::SCOPE) != Scope::DEVICE && !is_private;
    return outside | (it.kind & Stamp::WRITE ? Cell::STRONG_WRITES : 0) | (is_narrow ? Cell::NARROW_SCOPES : 0);
  }

  bool is_behind_barrier(const Stamp& it) const {
    return !it.agent || (it.agent == block.agent && it.time < block.barrier && !(it.kind & Stamp::DEFERRED));
  }

  bool are_morally_strong(const Stamp& other) const {
    return now.kind & other.kind & Stamp::STRONG && Scope(std::min(now.kind, other.kind) / Stamp::SCOPE) >= distance(machine, now.agent, other.agent);
  }

  // The first lane of this access and of the other that race, if any do.
  std::optional<std::pair<int, int>> race_with(const Stamp& other) const {
    if (!other.agent || !((now.kind | other.kind) & Stamp::WRITE) || are_morally_strong(other)) return {};
    for (int lane : each(now.lanes))
      if (const Lanes theirs = unordered(warp, lane, other)) return {{lane, first_of(theirs)}};
    return {};
  }

  void check(const Stamp& other, const u8* first) const {
    if (const auto lanes = race_with(other)) report(other, lanes->first, lanes->second, first);
  }

  bool may_clash_with_list(const Cell& cell) const {
    const bool is_strong = now.kind & Stamp::STRONG;
    if (is_strong && (cell.summary | summary) & Cell::NARROW_SCOPES) return true;
    if (now.kind & Stamp::WRITE) return !is_strong || cell.summary & (Cell::WEAK_READS | Cell::REPEATS);
    return !is_strong && cell.summary & Cell::STRONG_WRITES;
  }

  void drop_if_stale(Cell& cell) {
    if (is_private && !(cell.summary & Cell::OUTSIDERS) && cell.latest.time < block.barrier) shadow.clear_list(cell);
  }

  void check_read(Cell& cell, const u8* first) {
    if (cell.summary & Cell::REPEATS) {
      // Where several threads wrote one value, it is enough to come after any of them.
      for (int lane : each(now.lanes)) {
        bool is_ordered = !unordered(warp, lane, cell.write);
        shadow.each_stamp(cell, [&](const Stamp& it) { is_ordered |= it.kind & Stamp::REPEAT && unordered(warp, lane, it) != it.lanes; });
        if (!is_ordered) report(cell.write, lane, first_of(cell.write.lanes), first);
      }
    } else {
      check(cell.write, first);
    }
    if (!may_clash_with_list(cell)) return;
    drop_if_stale(cell);
    shadow.each_stamp(cell, [&](const Stamp& it) { it.kind & Stamp::REPEAT ? void() : check(it, first); });
  }

  void write(Cell& cell, const u8* first, bool repeats_value) {
    if (cell.latest.agent) drop_if_stale(cell);
    const bool is_plain = !(now.kind & Stamp::STRONG) && !(cell.summary & Cell::STRONG_WRITES);
    if (repeats_value && is_plain && !((now.kind | cell.write.kind) & Stamp::DEFERRED) && now.agent == block.agent &&
        machine.agents[cell.write.agent].is_block && (cell.summary & Cell::REPEATS || race_with(cell.write))) {
      now.kind |= Stamp::REPEAT;
      remember(cell);
      now.kind &= ~Stamp::REPEAT;
      return;
    }
    check(cell.write, first);
    if (may_clash_with_list(cell)) shadow.each_stamp(cell, [&](const Stamp& it) { check(it, first); });
    if (now.kind & Stamp::STRONG) return remember(cell);
    shadow.clear_list(cell);
    cell.write = now;
  }

  [[gnu::always_inline]] void remember(Cell& cell) {
    Stamp& latest = cell.latest;
    if (latest.agent == now.agent && latest.warp == now.warp && latest.kind == now.kind) {
      if (latest.time == now.time && latest.pc == now.pc) return void(latest.lanes |= now.lanes);
      if (!(latest.lanes & ~now.lanes) && !(now.kind & Stamp::DEFERRED)) return void(latest = now);
    }
    if (latest.agent) {
      // Nothing can come after a cluster that ended without a release, so its access stands for all later ones like it.
      if (!is_shared && latest.kind == now.kind && machine.fates[machine.agents[latest.agent].cluster] == Machine::ENDED && !(now.kind & Stamp::REPEAT)) return;
      drop_if_stale(cell);
    }
    shadow.push(cell, now);
    cell.summary |= summary;
  }

  [[gnu::noinline]] void check_written(const u8* data, u64 size) const {
    if (!machine.checks(UNINITIALIZED) || std::count(data, data + size, POISON) != i64(size)) return;
    // Cooperative groups clear each warp's own bit of a word there, whatever the others hold.
    if (is_shared && data < target.owner->shared.data() + Program::RESERVED_SHARED_BYTES) return;
    if (!is_shared) {
      if (!target.region || !target.region->written) return;
      for (u64 at = u64(data) - target.region->written_from, end = at + size; at < end; at++)
        if (target.region->written[at / 8] >> at % 8 & 1) return;
    }
    const Text what = is_shared ? "uninitialized shared memory, never written by this block" : "uninitialized memory, never written since wk.empty";
    const std::string text = joined(what, ": read of ", counted(size, "byte"), " ", place(data));
    note_unwritten(warp, now.lanes, at, {"uninitialized", text, witness(warp, first_of(now.lanes), at.pc), {}, "uninitialized"});
  }

  std::string place(const u8* data) const { return place_of(warp, {const_cast<u8*>(data), target.space, target.owner, nullptr}); }

  bool is_asynchronous(const Stamp& it) const { return it.kind & Stamp::DEFERRED || !machine.agents[it.agent].is_block; }

  std::string name_of(const Stamp& it) const {
    const Text manner = is_asynchronous(it) ? "asynchronous " : it.kind & Stamp::STRONG ? "atomic or volatile " : "";
    return joined(manner, it.kind & Stamp::WRITE ? "write" : "read");
  }

  [[noreturn, gnu::noinline]] void report(const Stamp& other, int lane, int other_lane, const u8* first) const {
    const Witness theirs = witness(machine, other, other_lane, "the other access at");
    const bool is_own_block = theirs.block == block.number;
    std::string who = joined("thread ", index_in(machine.settings.block, theirs.thread)), problem;
    if (!is_own_block) who += joined(" of block ", index_in(machine.settings.grid, theirs.block));
    if (!machine.agents[other.agent].is_block)
      problem = joined("is not ordered by a wait for phase ", other.time, " of its mbarrier. Check the phase that is waited for, and the bytes that are expected");
    else if (other.kind & Stamp::DEFERRED)
      problem = "has not been waited for, or no barrier follows that wait";
    else if (now.kind & other.kind & Stamp::STRONG)
      problem = "is not ordered, and the scope of one leaves out the other's thread";
    else if (is_own_block)
      problem = joined("has no ", other.warp == warp.index ? "__syncwarp() or " : "", "__syncthreads() before this one, and no release and acquire");
    else
      problem = "is not ordered. Between blocks that takes a release and an acquire, such as a __threadfence() on each side of an atomic";
    
    throw Fault{"race", joined("race ", place(first), ", between this ", name_of(now), " and the ", name_of(other), " by ", who, "{other}, which ", problem),
                witness(warp, lane, at.pc), {theirs}, "race"};
  }
};

// When a block ends, some thread of it must know of each access that other blocks made to its memory.
inline void check_visits(const Block& block) {
  for (const Stamp& it : block.visits) {
    Lanes unknown = it.lanes;
    for (const Warp& warp : block.warps)
      for (int lane = 0; lane < WARP && unknown; lane++) unknown &= unordered(warp, lane, it);
    if (!unknown) continue;
    const Machine& machine = *block.warps[0].machine;
    throw Fault{"race", joined("race: this access is to the shared memory of block ", block.index, ", which may have exited by then. End the kernel with a barrier of the cluster, such as cluster.sync()"),
                witness(machine, it, first_of(unknown), ""), {}, "race"};
  }
}

}  // namespace emulator
