// A stable partition into two or three classes.
//
// A class's place depends on the sizes of those before it, so this takes two passes: one kernel counts each block's
// chunk, and the next adds up those counts and moves the items. No block waits for another. A single block does both.
#pragma once
#include "collectives/block.cuh"
#include "collectives/memory.cuh"

namespace wk {

// The items of the first two classes. The third has the rest.
template <class Count> struct Tally {
  Count first, second;
  WK_DEVICE Tally operator+(Tally other) const { return {first + other.first, second + other.second}; }
};

template <int THREADS, class Items, class Test> WK_DEVICE Tally<i64> tally_of(Items in, i64 count, const Test& test) {
  Tally<i64> own = {};
#pragma unroll sizeof(in[0]) <= 8 ? 8 : 1
  for (i64 i = threadIdx.x; i < count; i += THREADS) {
    const int kind = test.wk_class(in[i]);
    own = own + Tally<i64>{kind == 0, kind == 1};
  }
  return own;
}

template <int THREADS, class T, class Test, class Items = const T*>
__global__ void __launch_bounds__(THREADS) count_classes(Tally<i64>* tallies, Items in, i64 items, i64 chunk, Test test) {
  __shared__ BlockFold<THREADS, Tally<i64>> block;
  release_next();
  const i64 base = blockIdx.x * chunk;
  const auto total = block.reduce(Sum<Tally<i64>>(), tally_of<THREADS>(in + base, min(chunk, items - base), test));
  if (threadIdx.x == 0) tallies[blockIdx.x] = total;
}

template <int THREADS, int ITEMS, class T, class Test, class Items = const T*>
__global__ void __launch_bounds__(THREADS)
    partition(T* out, i64* sizes, int classes, const Tally<i64>* tallies, Items in, i64 items, i64 chunk, Test test) {
  __shared__ BlockFold<THREADS, Tally<i64>> of_chunks[2];
  __shared__ BlockFold<THREADS, Tally<int>> of_tile[2];
  const i64 base = blockIdx.x * chunk, end = min(base + chunk, items);

  Tally<i64> all = {}, before = {};
  if (gridDim.x == 1) {
    all = tally_of<THREADS>(in, items, test);
  } else {
    await_previous();
    for (unsigned other = threadIdx.x; other < gridDim.x; other += THREADS) {
      all = all + tallies[other];
      if (other < blockIdx.x) before = before + tallies[other];
    }
  }
  of_chunks[0].exclusive_scan(Sum<Tally<i64>>(), Tally<i64>(all), all);
  of_chunks[1].exclusive_scan(Sum<Tally<i64>>(), Tally<i64>(before), before);
  if (blockIdx.x == 0 && threadIdx.x < classes)
    sizes[threadIdx.x] = threadIdx.x == 0 ? all.first : threadIdx.x == 1 ? all.second : items - all.first - all.second;

  int turn = 0;  // Two folds take turns, so that one barrier a tile is enough.
  for (i64 tile = base; tile < end; tile += THREADS * ITEMS, turn ^= 1) {
    const i64 first = tile + warp() * WARP * ITEMS + lane();
    T item[ITEMS] = {};
    int kind[ITEMS];
    Tally<int> own = {}, total;
#pragma unroll
    for (int k = 0; k < ITEMS; k++)
      if (first + k * WARP < end) item[k] = in[first + k * WARP];
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      kind[k] = first + k * WARP < end ? test.wk_class(item[k]) : 3;
      own = own + Tally<int>{count_of(ballot(kind[k] == 0)), count_of(ballot(kind[k] == 1))};
    }
    Tally<int> seen = of_tile[turn].scan_warps(Sum<Tally<int>>(), own, total);
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      const Lanes firsts = ballot(kind[k] == 0), seconds = ballot(kind[k] == 1);
      const i64 as_first = before.first + seen.first + count_of(firsts & lanes_below());
      const i64 as_second = before.second + seen.second + count_of(seconds & lanes_below());
      const i64 as_third = first + k * WARP - as_first - as_second;
      if (kind[k] < 3)
        out[kind[k] == 0 ? as_first : all.first + (kind[k] == 1 ? as_second : all.second + as_third)] = item[k];
      seen = seen + Tally<int>{count_of(firsts), count_of(seconds)};
    }
    before = before + Tally<i64>{total.first, total.second};
  }
}

}  // namespace wk
