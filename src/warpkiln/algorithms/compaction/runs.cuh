// Finds the runs of equal neighbours, in one pass over memory.
//
// An item that differs from the one before it is the head of a run. A tile needs to know of the earlier ones how many
// heads they have, and where the last one is (prefix.cuh): each head then writes its own key, and the length of the run
// that it ends.
#pragma once
#include "collectives/block.cuh"
#include "collectives/memory.cuh"
#include "collectives/prefix.cuh"

namespace wk {

struct Heads {
  struct State { i64 count, last; };
  WK_DEVICE State identity() const { return {0, 0}; }
  WK_DEVICE State combine(State a, State b) const { return {a.count + b.count, b.count ? b.last : a.last}; }
};

// clang cannot unroll a loop of votes whose length it does not know.
template <class Key> constexpr int ROWS_AT_ONCE = WK_PTX && sizeof(Key) <= 8 ? 4 : 1;

// `values` may be null. If not, each run's first value is kept too.
template <int THREADS, int ITEMS, class Key, class Value, class Test, class Keys = const Key*, class Values = const Value*>
__global__ void __launch_bounds__(THREADS, 1) runs(Key* out_keys, Value* out_values, i64* lengths, i64* count_of_runs,
                                                   Keys keys, Values values, i64 items, u64* board, Pass pass) {
  constexpr int SIZE = THREADS * ITEMS;
  __shared__ struct { alignas(128) Key keys[SIZE]; } tile;
  __shared__ TileLoader<THREADS> loader;
  __shared__ BlockFold<THREADS, Heads::State> block;
  __shared__ TilePrefix<THREADS, Heads::State> prefix;

  const int size = THREADS * pass.items;
  prefetch_ahead(keys, items, size, pass.ahead);
  const unsigned number = prefix.take_tile(board, pass);
  const i64 base = i64(number) * size;
  const int count = int(min<i64>(items - base, size));
  bool tile_starts_a_run = true;
  if (threadIdx.x == 0 && base > 0) tile_starts_a_run = !Test::wk_same(keys[base - 1], keys[base]);
  loader.fill(tile.keys, keys + base, count);

  const int first = warp() * WARP * pass.items, end = min(first + WARP * pass.items, count);
  // Gives the number of this warp's heads and the place of the last. Places count from the tile's start, and -1 is none.
  const auto walk = [&](auto visit) {
    int2 seen = make_int2(0, -1);
#pragma unroll ROWS_AT_ONCE<Key>
    for (int row = first; row < end; row += WARP) {
      const int at = row + lane();
      const bool is_head = at < end && (at == 0 ? tile_starts_a_run : !Test::wk_same(tile.keys[at - 1], tile.keys[at]));
      const Lanes heads = ballot(is_head), earlier = heads & lanes_below();
      if (is_head) visit(at, seen.x + count_of(earlier), earlier ? row + last_of(earlier) : seen.y);
      seen = make_int2(seen.x + count_of(heads), heads ? row + last_of(heads) : seen.y);
    }
    return seen;
  };

  const Heads op;
  Heads::State total;
  const int2 own = walk([](int, int, int) {});
  const auto in_tile = block.scan_warps(op, {own.x, base + own.y}, total);
  if (prefix.only_post(board, pass, total)) return;
  const auto before = prefix.before(op, board, pass, number, total), so_far = op.combine(before, in_tile);
  walk([&](int at, int nth, int previous_head) {
    const i64 run = so_far.count + nth;
    out_keys[run] = tile.keys[at];
    if (values) out_values[run] = values[base + at];
    if (run > 0) lengths[run - 1] = previous_head < 0 ? base + at - so_far.last : at - previous_head;
  });
  if (number == gridDim.x - 1 && threadIdx.x == 0) {
    total = op.combine(before, total);
    *count_of_runs = total.count;
    if (total.count) lengths[total.count - 1] = items - total.last;
  }
}

}  // namespace wk
