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
  std::vector<u32> widths;
  std::vector<u8> phases;  // Where in its wider machine instruction an access first fell.

 public:
  std::vector<Counts> counts;

  Counter(const Machine& of, const Profiling& profiling) : machine(of), how(profiling), phases(of.program.code.size(), UNSEEN), counts(phases.size()) {
    for (const Instruction& it : machine.program.code) {
      kinds.push_back(how.lowerings[it.pc].widths[0] ? kind_of(it) : NONE);
      widths.push_back(bytes_of(it));
    }
  }

  void count(const Warp& warp, const Instruction& at) {
    Counts& it = counts[at.pc];
    it.executions++;
    const Lanes lanes = at.run == control::branch ? warp.active : warp.lanes;
    it.lanes += lanes == ALL_LANES ? WARP : std::popcount(lanes);
    if (kinds[at.pc]) count_access(warp, at, kinds[at.pc], how.lowerings[at.pc]);
  }

 private:
  Access addresses_of(const Warp& warp, const Instruction& at, int number, Lanes lanes) const {
    Access it;
    it.lanes = lanes, it.width = widths[at.pc];
    const Operand base = at.operands[at.written + number];
    const u64 offset = at.offsets[number];
    if (base.cell == 4) std::transform(warp.cells<u32>(base), warp.cells<u32>(base) + WARP, it.addresses, [&](u32 own) { return u32(own + offset); });
    else std::transform(warp.cells<u64>(base), warp.cells<u64>(base) + WARP, it.addresses, [&](u64 own) { return own + offset; });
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
      if (width > it.width)
        for (u64& address : it.addresses) address &= -u64(width);
      it.width = width;
      add(at, it, kind, lowering.form);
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
    const Access to = in_own_block(addresses_of(warp, at, 0, warp.lanes));
    const u64 first = from.lanes ? from.addresses[first_of(from.lanes)] : 0;
    from = shifted(from, first);
    const auto [read, written] = at.target ? direct_copy(to, from) : std::pair{sectors(from), cached_copy(to, from)};
    if (from.lanes) note(counts[at.pc].global, from, read, machine.regions, first);
    note(counts[at.pc].shared, to, written, machine.shared_regions, to.addresses[first_of(to.lanes)]);
  }

  // wmma leaves its layout to the assembler. That gives each lane its own elements, or moves them as memory has them and transposes afterwards.
  void count_fragment(const Warp& warp, const Instruction& at, Kind kind, const Lowering& lowering) {
    const auto& [fragment, is_across] = at.details<matrices::Transfer>();
    const u64 bits = fragment.type.bits, lines = is_across ? fragment.columns : fragment.rows, bytes = widths[at.pc];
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
      add(at, it, has_tiles ? LOAD_TILES : kind == LOAD_FRAGMENT ? LOAD : STORE, PLAIN);
    }
  }

  void add(const Instruction& at, const Access& it, Kind kind, Form form) {
    Counts& own = counts[at.pc];
    if (at.space == Space::GLOBAL) add_global(own, it);
    else if (at.space == Space::SHARED) add_shared(own, it, kind, form);
    else if (at.space == Space::LOCAL) add_local(own, it);
    else add_generic(own, it, kind, form);
  }

  // Its lanes may go to several spaces.
  void add_generic(Counts& own, Access it, Kind kind, Form form) {
    Lanes shared = 0, local = 0, global = it.lanes;
    for (int lane : each(it.lanes)) {
      const u64 window = it.addresses[lane] & ~low_bits(56);
      if (window == SHARED_WINDOW) shared |= bit(lane);
      if (window == LOCAL_WINDOW) local |= bit(lane);
      if (it.addresses[lane] - u64(machine.program.arguments.data()) < machine.program.argument_bytes) global &= ~bit(lane);
    }
    if ((it.lanes = global & ~shared & ~local)) add_global(own, it);
    if ((it.lanes = shared)) add_shared(own, it, kind, form);
    if ((it.lanes = local)) add_local(own, it);
  }

  Access shifted(const Access& it, u64 first) const {
    const auto found = std::find_if(how.shifts, how.shifts + how.shift_count, [&](const Shift& each) { return first - each.address < each.size; });
    const u64 by = found == how.shifts + how.shift_count ? 0 : found->by;
    return moved(it, [&](u64 address) { return address - by; });
  }

  static Access in_own_block(const Access& it) {
    return moved(it, [](u64 address) { return address & low_bits(RANK_SHIFT); });
  }

  template <class Move> static Access moved(const Access& it, Move move) {
    Access other;
    other.lanes = it.lanes, other.width = it.width;
    std::ranges::transform(it.addresses, other.addresses, move);
    return other;
  }

  void add_global(Counts& own, const Access& given) {
    const u64 first = given.addresses[first_of(given.lanes)];
    const Access it = shifted(given, first);
    note(own.global, it, sectors(it), machine.regions, first);
  }

  void add_shared(Counts& own, const Access& given, Kind kind, Form form) {
    const Access it = in_own_block(given);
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
