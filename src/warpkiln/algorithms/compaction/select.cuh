// Keeps the items that pass a test, in order and in one pass over memory.
//
// Each warp packs the kept items of its part of the tile to the front of that part, while it counts them. Once the
// counts of the earlier tiles are in (prefix.cuh), it copies them out as one run. In a chained pass every earlier
// tile has been read by then, and this one writes no further than its own end, so `out` may be `in`.
#pragma once
#include "collectives/block.cuh"
#include "collectives/memory.cuh"
#include "collectives/prefix.cuh"

namespace wk {

// With MASKED, `mask` decides. Otherwise test.wk_keep(item) does.
template <int THREADS, int ITEMS, class T, class Test, bool MASKED, class Items = const T*, class Mask = const unsigned char*>
__global__ void __launch_bounds__(THREADS)
    select(T* out, i64* kept_in_all, Items in, Mask mask, i64 items, Test test, u64* board, Pass pass) {
  constexpr int SIZE = THREADS * ITEMS, BATCH = ITEMS % 4 == 0 ? 4 : 1;
  __shared__ struct {
    alignas(128) T items[SIZE];
    alignas(16) unsigned char mask[MASKED ? SIZE : 1];
  } tile;
  __shared__ TileLoader<THREADS> loader;
  __shared__ BlockFold<THREADS, int> block;
  __shared__ TilePrefix<THREADS, i64> prefix;

  const int size = THREADS * pass.items;
  prefetch_ahead(in, items, size, pass.ahead);
  if (MASKED) prefetch_ahead(mask, items, size, pass.ahead);
  const unsigned number = prefix.take_tile(board, pass);
  const i64 base = i64(number) * size;
  const int count = int(min<i64>(items - base, size));
  loader.begin();
  loader.load(tile.items, in + base, 0, count);
  if (MASKED) loader.load(tile.mask, mask + base, 0, count);
  loader.end();
  __syncthreads();
  loader.wait();

  const int first = warp() * WARP * pass.items, end = min(first + WARP * pass.items, count);
  T* const part = tile.items + first;
  int kept = 0;
  const auto pack_rows = [&](int row, bool whole) {
    T item[BATCH] = {};
    bool keep[BATCH];
#pragma unroll
    for (int k = 0; k < BATCH; k++) {
      const int at = row + k * WARP + lane();
      if ((keep[k] = whole || at < end)) {
        item[k] = tile.items[at];
        if constexpr (MASKED) keep[k] = tile.mask[at];
        else keep[k] = test.wk_keep(item[k]);
      }
    }
    sync_warp();  // All of these rows have been read, and nothing is written past them.
#pragma unroll
    for (int k = 0; k < BATCH; k++) {
      const Lanes keeping = ballot(keep[k]);
      if (keep[k]) part[kept + count_of(keeping & lanes_below())] = item[k];
      kept += count_of(keeping);
    }
  };
  int row = first;
#pragma unroll 1
  for (; row + BATCH * WARP <= end; row += BATCH * WARP) pack_rows(row, true);
  if (row < end) pack_rows(row, false);

  int total;
  const int in_tile = block.scan_warps(Sum<int>(), kept, total);
  if (prefix.only_post(board, pass, total)) return;
  const i64 before = prefix.before(Sum<i64>(), board, pass, number, i64(total));
  if (number == gridDim.x - 1 && threadIdx.x == 0) *kept_in_all = before + total;

  T* const to = out + before + in_tile;
  int i = lane() - int((before + in_tile) % WARP);  // Each store of the warp then covers whole sectors.
  if (i >= 0 && i < kept) to[i] = part[i];
#pragma unroll sizeof(T) <= 8 ? 4 : 1
  for (i += WARP; i < kept; i += WARP) to[i] = part[i];
}

}  // namespace wk
