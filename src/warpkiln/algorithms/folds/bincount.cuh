// Counts ids, or sums their weights.
//
// Where the bins fit, a block counts in shared memory, in up to 32 copies of them so that a warp's lanes meet in no bank
// however skewed the ids are, and then adds its counts to the result. Otherwise it adds straight to the result.
#pragma once
#include "collectives/memory.cuh"
#include "collectives/order.cuh"

namespace wk {

struct Ones {
  using Counter = unsigned;
  using Total = u64;
  WK_DEVICE Counter operator[](i64) const { return 1; }
};

template <class Wide, class Items> struct Weights {
  using Counter = double;
  using Total = double;
  Items items;
  WK_DEVICE Counter operator[](i64 i) const { return Counter(Wide(items[i])); }
};

// `totals` must be zeros, unless the grid has one block and it has `copies`. Those are 0 or a power of two.
template <int THREADS, class Id, class Weighting, class Ids = const Id*>
__global__ void WK_BOUNDS(THREADS, 1)
    bincount(typename Weighting::Total* totals, Ids ids, Weighting weights, i64 items, i64 length, int copies) {
  using Counter = typename Weighting::Counter;
  constexpr int PACK = pack_items<Id>(), LOADS = min(16 / PACK, 4);
  Counter* const counters = dynamic_shared<Counter>();
  if (copies) {
#pragma unroll 1
    for (int i = threadIdx.x; i < int(length) * copies; i += THREADS) counters[i] = 0;
    __syncthreads();
  } else {
    await_previous();
  }
  Counter* const own = counters + (threadIdx.x & (copies - 1));
  const auto add = [&](Id id, i64 index) {
    const u64 bin = u64(i64(id));
    if (bin >= u64(length)) return;
    if (copies) atomicAdd(own + int(bin) * copies, weights[index]);
    else atomicAdd(totals + bin, typename Weighting::Total(weights[index]));
  };

  // The order does not matter, so the packs start at the first aligned item.
  const i64 skipped = min(items_before_aligned(ids), items), packs = (items - skipped) / PACK;
#pragma unroll 1
  for (i64 first = i64(blockIdx.x) * THREADS * LOADS + threadIdx.x; first < packs; first += i64(gridDim.x) * THREADS * LOADS) {
    const int left = int(min<i64>(packs - first, THREADS * LOADS));
    Pack<Id, PACK> loaded[LOADS] = {};
#pragma unroll
    for (int k = 0; k < LOADS; k++)
      if (k * THREADS < left) loaded[k] = Pack<Id, PACK>::load(ids + (skipped + (first + k * THREADS) * PACK));
#pragma unroll
    for (int k = 0; k < LOADS; k++)
#pragma unroll
      for (int i = 0; i < PACK; i++)
        if (k * THREADS < left) add(loaded[k].item[i], skipped + (first + k * THREADS) * PACK + i);
  }
  if (blockIdx.x == 0 && threadIdx.x < items - packs * PACK) {
    const i64 index = threadIdx.x < skipped ? threadIdx.x : threadIdx.x + packs * PACK;
    add(ids[index], index);
  }

  if (!copies) return;
  __syncthreads();
  await_previous();
#pragma unroll 1
  for (int bin = threadIdx.x; bin < int(length); bin += THREADS) {
    Counter sum = 0;
#pragma unroll 4
    for (int copy = 0; copy < copies; copy++) sum += counters[bin * copies + ((copy + bin) & (copies - 1))];
    if (gridDim.x == 1) totals[bin] = sum;
    else if (sum != 0) atomicAdd(totals + bin, typename Weighting::Total(sum));
  }
}

}  // namespace wk
