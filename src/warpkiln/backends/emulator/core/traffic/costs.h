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

// Most requests are one run of bytes, whose cost needs no look at single lanes. Gives its size, or 0.
inline u64 run_bytes(const Access& it) {
  const int first = first_of(it.lanes), count = std::countr_one(Lanes(it.lanes) >> first);
  if (it.lanes >> first != low_bits(count)) return 0;
  u64 differences = 0;
  for (int lane = first + 1; lane < first + count; lane++) differences |= it.addresses[lane] - it.addresses[lane - 1] - it.width;
  return differences ? 0 : count * it.width;
}

inline Cost sectors(const Access& it) {
  if (const u64 bytes = it.lanes ? run_bytes(it) : 0)
    return against_ideal((it.addresses[first_of(it.lanes)] % SECTOR_BYTES + bytes + SECTOR_BYTES - 1) / SECTOR_BYTES, bytes, SECTOR_BYTES);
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

// Whether each lane has the address of its neighbour, or of the lane after that. With `is_strict`, an idle partner does not do.
inline bool are_paired(const Access& it, Lanes lanes, bool is_strict) {
  return std::ranges::any_of(std::array{1, 2}, [&](int distance) {
    for (int lane : each(lanes))
      if (lanes & bit(lane ^ distance) ? it.addresses[lane] != it.addresses[lane ^ distance] : is_strict) return false;
    return true;
  });
}

// Two turns of a wide load become one if they have no conflict between them, and little to deliver.
inline u64 wide_load(const Access& it) {
  if (it.width == 8) return are_paired(it, it.lanes, false) && busiest_bank(it, it.lanes, true) == 1 ? 1 : in_turns(it, it.lanes, true);
  bool is_uniform = true;
  for (int lane : each(it.lanes)) is_uniform &= it.addresses[lane] == it.addresses[first_of(it.lanes)];
  if (is_uniform) return (std::popcount(Lanes(it.lanes)) + 15) / 16;
  u64 sum = 0;
  for (const Lanes half : {Lanes(it.lanes & 0xFFFF), Lanes(it.lanes & 0xFFFF0000)}) {
    const bool merges = (std::popcount(half) <= 8 || are_paired(it, half, true)) && busiest_bank(it, half, true) == 1;
    sum += merges ? 1 : in_turns(it, half, true);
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
  if (it.width == BANK_BYTES && form != SWAPS && run_bytes(it)) return {1, 1};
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

// cp.async.cg fetches a sector for each sector of shared memory that needs a half of it. A wavefront then moves sectors from one line of
// 128 bytes to one other, if they have the same halves and one rotation or one XOR puts them all in place. Gives sectors and wavefronts.
inline std::pair<Cost, Cost> direct_copy(const Access& to, const Access& from) {
  struct Move {
    u64 source, destination, halves;  // In units of 16 bytes. The source's is rounded down to a sector, and the other is where that would go.
    bool reads;
  } moves[WARP];
  u64 count = 0, fetched = 0, distance = 0;
  for (int lane : each(to.lanes)) {
    const bool reads = from.lanes & bit(lane);
    if (reads) distance = from.addresses[lane] - to.addresses[lane];  // Zeros go along with the lane before them.
    const u64 source = (to.addresses[lane] + distance) / 16, half = source % 2;
    const Move own = {source - half, to.addresses[lane] / 16 ^ half, 0, false};
    Move* const found = std::find_if(moves, moves + count, [&](const Move& it) { return it.source == own.source && it.destination == own.destination; });
    if (found == moves + count) moves[count++] = own;
    found->halves |= 1 << half;
    fetched += reads && !std::exchange(found->reads, true);
  }
  std::array<u64, 4> rotated[WARP], swizzled[WARP];
  for (u64 i = 0; i < count; i++) {
    const auto [source, destination, halves, reads] = moves[i];
    rotated[i] = {source / 8, destination / 8, (destination - source) % 8, halves};
    swizzled[i] = {source / 8, destination / 8, (destination ^ source) % 8, halves};
  }
  return {against_ideal(fetched, std::popcount(from.lanes) * 16, SECTOR_BYTES),
          against_ideal(std::min(distinct(rotated, count), distinct(swizzled, count)), std::popcount(to.lanes) * 16, WAVEFRONT_BYTES)};
}

}  // namespace emulator::traffic
