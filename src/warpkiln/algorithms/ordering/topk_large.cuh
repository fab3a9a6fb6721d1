// Finds the k best items of each row for a large k, in the order of their indices, for a stable sort to finish.
//
// The k-th best code is found a byte at a time, from the top: a pass counts the next byte of the items that agree with it so
// far. Blocks share a row in chunks, and each works out the earlier bytes for itself from the totals of the earlier passes.
// The last pass also leaves each chunk's counts, so a block that gathers knows how many items the chunks before it give.
#pragma once
#include "collectives/block.cuh"
#include "collectives/memory.cuh"
#include "collectives/order.cuh"

namespace wk {

constexpr int BINS = 256;  // Also the threads of a block.

// A block's part of a row.
struct Chunk {
  i64 row, begin, end;
  unsigned number;

  WK_DEVICE Chunk(i64 length, unsigned chunks) : row(blockIdx.x / chunks), number(blockIdx.x % chunks) {
    const i64 size = ((length + chunks - 1) / chunks + BINS - 1) / BINS * BINS;
    begin = min(number * size, length), end = min(begin + size, length);
  }
};

// The first bytes of the k-th best code, and how many of the items that begin so are among the k.
template <class Code> struct Kth {
  Code bytes;
  u64 wanted;

  static WK_DEVICE Kth after(int passes, const u64* totals, u64 k) {
    __shared__ BlockFold<BINS, u64> fold;
    __shared__ Kth found;
    Kth kth = {0, k};
#pragma unroll 1
    for (int pass = 0; pass < passes; pass++) {
      u64 all;
      const u64 total = totals[pass * BINS + threadIdx.x], before = fold.exclusive_scan(Sum<u64>(), total, all);
      if (before < kth.wanted && kth.wanted <= before + total) found = {kth.bytes << 8 | threadIdx.x, kth.wanted - before};
      __syncthreads();
      kth = found;
    }
    return kth;
  }
};

// `totals` is [row][pass][bin], and zeros at the start. `below` is [row][chunk][bin], with one more bin at the end: the
// chunk's items whose code is less than the k-th best's would be, if its last byte were that bin.
template <class Order>
__global__ void __launch_bounds__(BINS)
    count_near_kth(u64* totals, unsigned* below, const typename Order::Key* in, Order order,
                   i64 length, unsigned chunks, i64 k, int pass) {
  constexpr int PASSES = Order::BITS / 8, LOADS = 16;
  __shared__ unsigned bins[BINS], better;
  __shared__ BlockFold<BINS, unsigned> fold;
  bins[threadIdx.x] = 0;
  if (threadIdx.x == 0) better = 0;
  take_turn();
  const Chunk chunk(length, chunks);
  totals += chunk.row * PASSES * BINS;
  const auto kth = Kth<typename Order::Code>::after(pass, totals, k);
  __syncthreads();

  const auto* const from = in + chunk.row * length + chunk.begin;
  const int count = int(chunk.end - chunk.begin), shift = Order::BITS - 8 - 8 * pass;
  unsigned mine_better = 0;
  for (int first = threadIdx.x; first < count; first += LOADS * BINS) {
    typename Order::Key keys[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; i++) keys[i] = first + i * BINS < count ? (from + first)[i * BINS] : 0;
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
      const auto bytes = order.code(keys[i]) >> shift;
      const bool present = first + i * BINS < count;
      if (present && bytes >> 8 == kth.bytes) atomicAdd(&bins[bytes % BINS], 1u);
      mine_better += present && bytes >> 8 < kth.bytes;
    }
  }
  mine_better = warp_reduce(Sum<unsigned>(), mine_better);
  if (lane() == 0) atomicAdd(&better, mine_better);
  __syncthreads();

  if (bins[threadIdx.x]) atomicAdd(totals + pass * BINS + threadIdx.x, u64(bins[threadIdx.x]));
  if (pass < PASSES - 1) return;
  unsigned all;
  below += u64(blockIdx.x) * (BINS + 1);
  below[threadIdx.x] = better + fold.exclusive_scan(Sum<unsigned>(), bins[threadIdx.x], all);
  if (threadIdx.x == 0) below[BINS] = better + all;
}

// Writes every item that is better than the k-th best code, and the first of those that equal it.
template <class Order, class Out = i64>
__global__ void WK_BOUNDS(BINS, 3)
    gather_top(typename Order::Key* values, Out* indices, const u64* totals, const unsigned* below,
               const typename Order::Key* in, Order order, i64 length, unsigned chunks, i64 k) {
  constexpr int PASSES = Order::BITS / 8, LOADS = 8;
  __shared__ BlockFold<BINS, u64> better_fold, equal_fold;
  __shared__ BlockFold<BINS, unsigned> folds[2];  // They take turns, which saves a barrier.
  take_turn();
  const Chunk chunk(length, chunks);
  const auto kth = Kth<typename Order::Code>::after(PASSES, totals + chunk.row * PASSES * BINS, k);

  u64 my_better = 0, my_equal = 0, better, equal;
  for (unsigned earlier = threadIdx.x; earlier < chunk.number; earlier += BINS) {
    const unsigned* const bin = below + (chunk.row * chunks + earlier) * (BINS + 1) + kth.bytes % BINS;
    my_better += bin[0], my_equal += bin[1] - bin[0];
  }
  better_fold.exclusive_scan(Sum<u64>(), my_better, better);
  equal_fold.exclusive_scan(Sum<u64>(), my_equal, equal);

  const auto* const from = in + chunk.row * length + chunk.begin;
  const int count = int(chunk.end - chunk.begin);
  for (int round = 0; round * LOADS * BINS < count; round++) {
    const int first = (round * BINS + threadIdx.x) * LOADS;
    // Better items are counted in the low half of a word, and equal ones in the high half.
    const auto tally = [&](typename Order::Key key, int i) -> unsigned {
      return first + i >= count || order.code(key) > kth.bytes ? 0 : order.code(key) < kth.bytes ? 1 : 1 << 16;
    };
    typename Order::Key keys[LOADS];
    unsigned mine = 0, all;
#pragma unroll
    for (int i = 0; i < LOADS; i++) keys[i] = first + i < count ? (from + first)[i] : 0;
#pragma unroll
    for (int i = 0; i < LOADS; i++) mine += tally(keys[i], i);
    unsigned before = folds[round % 2].exclusive_scan(Sum<unsigned>(), mine, all);
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
      const unsigned it = tally(keys[i], i);
      if (const u64 equal_before = equal + (before >> 16); it == 1 || (it && equal_before < kth.wanted)) {
        const i64 to = chunk.row * k + better + (before & 0xffff) + min(equal_before, kth.wanted);
        values[to] = keys[i];
        indices[to] = chunk.begin + first + i;
      }
      before += it;
    }
    better += all & 0xffff, equal += all >> 16;
  }
}

}  // namespace wk
