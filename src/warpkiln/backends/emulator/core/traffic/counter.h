// Counts a launch's memory traffic. The scheduler shows it each instruction just before that runs.
#pragma once
#include "../instructions/control.h"
#include "costs.h"

namespace emulator::traffic {

// The structures of native.py. A GPU's allocations start at a multiple of 256, and so an array counts as `by` bytes lower than it is.
struct Shift {
  u64 address, size, by;
};

struct Profiling {
  const Lowering* lowerings;
  const Shift* shifts;
  u64 shift_count;
};

struct Tally {
  u64 requests = 0;
  Cost cost;
  // The request that wasted most, and the array or variable that its first lane is in.
  u64 most_excess = 0;
  Access example = {};
  const Region* region = nullptr;
};

struct Counts {
  u64 executions = 0, lanes = 0;
  std::unique_ptr<Tally> global, shared, local;
};

class Counter {
  static constexpr u8 UNSEEN = 0xFF;

  const Machine& machine;
  const Profiling& how;
  std::vector<Kind> kinds;
  std::vector<u8> phases;  // Where in its wider machine instruction an access first fell.

 public:
  std::vector<Counts> counts;

  Counter(const Machine& of, const Profiling& profiling) : machine(of), how(profiling), phases(of.program.code.size(), UNSEEN), counts(phases.size()) {
    for (const Instruction& it : machine.program.code) kinds.push_back(how.lowerings[it.pc].widths[0] ? kind_of(it) : NONE);
  }

  void count(const Warp& warp, const Instruction& at) {
    Counts& it = counts[at.pc];
    it.executions++;
    it.lanes += warp.lanes == ALL_LANES ? WARP : std::popcount(at.run == control::branch ? warp.active : warp.lanes);
    if (kinds[at.pc]) count_access(warp, at, kinds[at.pc], how.lowerings[at.pc]);
  }

 private:
  static Access addresses_of(const Warp& warp, const Instruction& at, int number, Lanes lanes) {
    Access it;
    it.lanes = lanes, it.width = bytes_of(at);
    const Operand base = at.operands[at.written + number];
    for (int lane = 0; lane < WARP; lane++) it.addresses[lane] = (warp.get(base, lane) + at.offsets[number]) & low_bits(8 * base.cell);
    return it;
  }

  [[gnu::noinline]] void count_access(const Warp& warp, const Instruction& at, Kind kind, const Lowering& lowering) {
    if (kind == COPY) return count_copy(warp, at);
    // The last lanes to arrive stand for the warp.
    if (at.together && (warp.lanes | gathering_lanes(warp)) != ALL_LANES) return;
    if (kind >= LOAD_FRAGMENT) return count_fragment(warp, at, kind, lowering);
    const Lanes lanes = kind >= LOAD_TILES ? low_bits(8 * at.count) : lowering.form == ONE_LANE ? bit(first_of(warp.lanes)) : warp.lanes;
    Access it = addresses_of(warp, at, 0, lanes);
    if (lowering.widths[0] > it.width && !is_first_in_merger(at, it, lowering.widths[0])) return;
    // Each part of a split access lies in the same sector, and as many banks further on for every lane, so its offset does not matter.
    for (const u8 width : lowering.widths) {
      if (!width) break;
      it.width = width;
      for (u64& address : it.addresses) address &= -u64(width);
      add(at, at.space, it, kind, lowering.form);
    }
  }

  // If the assembler has unrolled a loop and merged its accesses, only one round in several has a machine instruction.
  bool is_first_in_merger(const Instruction& at, const Access& it, u64 width) {
    const u8 phase = it.addresses[first_of(it.lanes)] % width;
    if (phases[at.pc] == UNSEEN) phases[at.pc] = phase;
    return phases[at.pc] == phase;
  }

  void count_copy(const Warp& warp, const Instruction& at) {
    Access from = addresses_of(warp, at, 1, warp.lanes);
    for (int lane : each(warp.lanes))
      if (bool(warp.get(at.operands[2], lane)) == bool(at.mode)) from.lanes &= ~bit(lane);
    Access to = addresses_of(warp, at, 0, warp.lanes);
    for (u64& address : to.addresses) address &= low_bits(RANK_SHIFT);
    const u64 first = from.lanes ? from.addresses[first_of(from.lanes)] : 0;
    shift(from, first);
    const auto [read, written] = at.target ? direct_copy(to, from) : std::pair{sectors(from), cached_copy(to, from)};
    if (from.lanes) note(counts[at.pc].global, from, read, machine.regions, first);
    note(counts[at.pc].shared, to, written, machine.shared_regions, to.addresses[first_of(to.lanes)]);
  }

  // wmma leaves its layout to the assembler. That gives each lane its own elements, or moves them as memory has them and transposes afterwards.
  void count_fragment(const Warp& warp, const Instruction& at, Kind kind, const Lowering& lowering) {
    const auto& [fragment, is_across] = at.details<matrices::Transfer>();
    const u64 bits = fragment.type.bits, lines = is_across ? fragment.columns : fragment.rows, bytes = bytes_of(at);
    const u64 start = warp.get(at.operands[at.written], 0) + at.offsets[0], pitch = warp.get(at.operands.back(), 0) * bits / 8;
    const bool has_tiles = lowering.form == TILES;
    Access it = {ALL_LANES, has_tiles ? u64(16) : lowering.widths[0], {}};
    for (u64 done = 0; done < bytes; done += it.width) {
      if (has_tiles) it.lanes = low_bits(2 * std::min<u64>(bytes - done, 16));
      for (int lane : each(it.lanes)) {
        if (has_tiles || (is_across && 8 * it.width > bits)) {
          const u64 sharing = has_tiles ? 1 : 4, row = (done / it.width * WARP + lane) / sharing;
          it.addresses[lane] = start + row % lines * pitch + (row / lines * sharing + lane % sharing) * it.width;
        } else {
          const u64 index = fragment.index(lane, 8 * done / bits), row = index / fragment.columns, column = index % fragment.columns;
          it.addresses[lane] = start + (is_across ? column * pitch + row * bits / 8 : row * pitch + column * bits / 8);
        }
      }
      add(at, at.space, it, has_tiles ? LOAD_TILES : kind == LOAD_FRAGMENT ? LOAD : STORE, PLAIN);
    }
  }

  // The lanes of a generic access may go to several spaces.
  void add(const Instruction& at, Space space, Access it, Kind kind, Form form) {
    Lanes shared = space == Space::SHARED ? it.lanes : 0, local = space == Space::LOCAL ? it.lanes : 0, global = it.lanes;
    for (int lane : each(space == Space::GENERIC ? it.lanes : 0)) {
      const u64 window = it.addresses[lane] & ~low_bits(56);
      if (window == SHARED_WINDOW) shared |= bit(lane);
      if (window == LOCAL_WINDOW) local |= bit(lane);
      if (it.addresses[lane] - u64(machine.program.arguments.data()) < machine.program.argument_bytes) global &= ~bit(lane);
    }
    Counts& own = counts[at.pc];
    if ((it.lanes = global & ~shared & ~local)) add_global(own, it);
    if ((it.lanes = shared)) add_shared(own, it, kind, form);
    if ((it.lanes = local)) add_local(own, it);
  }

  void shift(Access& it, u64 first) const {
    const auto found = std::find_if(how.shifts, how.shifts + how.shift_count, [&](const Shift& each) { return first - each.address < each.size; });
    if (found == how.shifts + how.shift_count) return;
    for (u64& address : it.addresses) address -= found->by;
  }

  void add_global(Counts& own, Access it) {
    const u64 first = it.addresses[first_of(it.lanes)];
    shift(it, first);
    note(own.global, it, sectors(it), machine.regions, first);
  }

  void add_shared(Counts& own, Access it, Kind kind, Form form) {
    for (u64& address : it.addresses) address &= low_bits(RANK_SHIFT);
    note(own.shared, it, wavefronts(it, kind, form), machine.shared_regions, it.addresses[first_of(it.lanes)]);
  }

  // Local memory interleaves the lanes' words.
  void add_local(Counts& own, Access it) {
    const u64 words = rounded_up(it.width, 4) / 4;
    for (int lane = 0; lane < WARP; lane++) it.addresses[lane] = ((it.addresses[lane] & low_bits(56)) / 4 * WARP + lane) * 4;
    it.width = 4;
    const Cost cost = sectors(it);
    note(own.local, it, {words * cost.counted, words * cost.ideal}, {}, 0);
  }

  static void note(std::unique_ptr<Tally>& tally, const Access& it, Cost cost, const std::vector<Region>& regions, u64 first) {
    if (!tally) tally = std::make_unique<Tally>();
    tally->cost.counted += cost.counted, tally->cost.ideal += cost.ideal;
    const u64 excess = cost.counted - cost.ideal;
    if (tally->requests++ && excess <= tally->most_excess) return;
    tally->most_excess = excess, tally->example = it, tally->region = region_with(regions, first, 1, false);
  }
};

}  // namespace emulator::traffic
