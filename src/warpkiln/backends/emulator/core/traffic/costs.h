// What one machine instruction of one warp costs, by the rules of Nsight Compute's source view.
#pragma once
#include "accesses.h"

namespace emulator::traffic {

constexpr u64 SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4, WAVEFRONT_BYTES = BANKS * BANK_BYTES;

// The structure of native.py.
struct Access {
  u64 lanes, width;
  u64 addresses[WARP];
};

struct Cost {
  u64 counted = 0, ideal = 0;
};

// Sorts them, and gives how many different ones there are.
template <class T> u64 distinct(T* values, u64 count) {
  if (!std::is_sorted(values, values + count)) std::sort(values, values + count);
  return std::unique(values, values + count) - values;
}

// The ideal is what the lanes' bytes would fill, unless lanes share so many that the request costs less than that.
inline Cost against_ideal(u64 counted, u64 bytes, u64 unit) { return {counted, std::min(counted, rounded_up(bytes, unit) / unit)}; }

inline Cost sectors(const Access& it) {
  u64 numbers[WARP], count = 0;
  for (int lane : each(it.lanes)) numbers[count++] = it.addresses[lane] / SECTOR_BYTES;
  return against_ideal(distinct(numbers, count), count * it.width, SECTOR_BYTES);
}

// The most words that one bank has to serve. With `shares`, lanes that want the same word are served together.
inline u64 busiest_bank(const Access& it, Lanes lanes, bool shares) {
  u32 words[BANKS][WARP];
  u8 counts[BANKS] = {}, most = 0;
  for (int lane : each(lanes)) {
    const u32 word = it.addresses[lane] / BANK_BYTES, bank = word % BANKS;
    u32* const end = words[bank] + counts[bank];
    if (shares && std::find(words[bank], end, word) != end) continue;
    *end = word;
    most = std::max(most, ++counts[bank]);
  }
  return most;
}

// Wide accesses go through the banks a half or a quarter of the warp at a time.
inline u64 in_turns(const Access& it, Lanes lanes, bool shares) {
  const int together = WAVEFRONT_BYTES / std::max(it.width, BANK_BYTES);
  u64 sum = 0;
  for (int first = 0; first < WARP; first += together) sum += busiest_bank(it, lanes & low_bits(together) << first, shares);
  return sum;
}

inline bool pairs_agree(const Access& it, Lanes lanes, int distance) {
  for (int lane : each(lanes))
    if (lanes & bit(lane ^ distance) && it.addresses[lane] != it.addresses[lane ^ distance]) return false;
  return true;
}

// Two turns of a wide load become one if lanes read the same in pairs.
inline u64 wide_load(const Access& it) {
  const int together = 2 * WAVEFRONT_BYTES / it.width;
  u64 sum = 0;
  for (int first = 0; first < WARP; first += together) {
    const Lanes lanes = it.lanes & low_bits(together) << first;
    const bool merges = (pairs_agree(it, lanes, 1) || pairs_agree(it, lanes, 2)) && busiest_bank(it, lanes, true) == 1;
    sum += merges ? 1 : in_turns(it, lanes, true);
  }
  return sum;
}

// In each round the lanes that are left load their words, and one lane in each bank swaps its word. Other warps are left out of account.
inline Cost retries(Access it) {
  Cost cost;
  while (it.lanes) {
    const Cost load = against_ideal(in_turns(it, it.lanes, true), std::popcount(it.lanes) * it.width, WAVEFRONT_BYTES);
    cost.counted += load.counted + 2, cost.ideal += load.ideal + 2;
    u32 taken = 0;
    for (int lane : each(it.lanes)) {
      const u32 bank = bit(it.addresses[lane] / BANK_BYTES % BANKS);
      if (!(taken & bank)) it.lanes &= ~bit(lane);
      taken |= bank;
    }
  }
  return cost;
}

inline Cost wavefronts(const Access& it, Kind kind, Form form) {
  if (form == RETRIES) return retries(it);
  const bool shares = (kind != ATOMIC && kind != COPY) || form == COUNTS;
  const u64 counted = kind == LOAD && it.width > BANK_BYTES ? wide_load(it) : in_turns(it, it.lanes, shares), passes = form == SWAPS ? 2 : 1;
  const Cost cost = against_ideal(counted, std::popcount(it.lanes) * it.width, WAVEFRONT_BYTES);
  return {passes * cost.counted, passes * cost.ideal};
}

// cp.async.ca reads the L1 cache, which has the same banks, while it writes shared memory.
inline Cost cached_copy(const Access& to, const Access& from) {
  const Cost cost = wavefronts(to, COPY, PLAIN);
  return against_ideal(std::max(cost.counted, in_turns(from, from.lanes, false)), std::popcount(to.lanes) * to.width, WAVEFRONT_BYTES);
}

// cp.async.cg fetches a sector for each sector of shared memory that needs a half of it. A wavefront then moves, from one line
// of 128 bytes to one other, the sectors that have the same halves and whose places differ by the same XOR. Gives the sectors and the wavefronts.
inline std::pair<Cost, Cost> direct_copy(const Access& to, const Access& from) {
  constexpr u64 ZEROS = ~u64(3);  // Stands for the line of the lanes that read nothing.
  std::map<std::pair<u64, u64>, u64> halves;  // By the source's sector, and twice the destination's plus whether the halves change places.
  for (int lane : each(to.lanes)) {
    const u64 source = from.lanes & bit(lane) ? from.addresses[lane] : to.addresses[lane];
    const u64 destination = to.addresses[lane] / SECTOR_BYTES << 1 | (to.addresses[lane] ^ source) / 16 % 2;
    halves[{from.lanes & bit(lane) ? source / SECTOR_BYTES : ZEROS | source / SECTOR_BYTES, destination}] |= 1 << source / 16 % 2;
  }
  std::array<u64, 3> moves[WARP];
  u64 count = 0, fetched = 0;
  for (const auto& [key, mask] : halves) {
    const auto [source, destination] = key;
    moves[count++] = {source / 4, destination ^ source % 4 * 2, mask};
    fetched += source < ZEROS;
  }
  return {against_ideal(fetched, std::popcount(from.lanes) * 16, SECTOR_BYTES),
          against_ideal(distinct(moves, count), std::popcount(to.lanes) * 16, WAVEFRONT_BYTES)};
}

}  // namespace emulator::traffic
