// Counts items in equal bins, with exactly NumPy's edges.
//
// A quick product in float gives the bin of nearly every item, and is counted with no branch. An item that lands within
// that product's error of an edge is then compared with the edges themselves, and its count is moved if need be.
// A block counts in shared memory, in up to 32 copies of the histogram so that a warp's lanes meet in no bank however
// skewed the data is, and then adds its counts to the result.
#pragma once
#include "collectives/memory.cuh"

namespace wk {

// Wide is the type in which an item can be subtracted from, and Edge the one in which NumPy compares it.
// numpy.linspace computes the edges in Range.
template <class Wide, class Edge, class Range> struct Bins {
  double low, high, step, per_step;
  Wide origin, scale;
  float sure;  // How far from a bin's middle the quick product can be trusted, in bins.
  int count;

  WK_DEVICE const Bins& resolved() const { return *this; }

  // Two more bins take what is not counted: `count` what lies just past the last, and `count + 1` the rest.
  template <class T> WK_DEVICE unsigned guess(T item, bool& doubt) const {
    constexpr float ROUNDER = 12582912.0f;  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    const float from_middle = float((Wide(item) - origin) * scale - Wide(0.5f)), rounded = from_middle + ROUNDER;
    const unsigned bin = min(__float_as_uint(rounded) - __float_as_uint(ROUNDER), count + 1u);
    // The last bin's upper edge belongs to it.
    doubt |= !(fabsf(from_middle - (rounded - ROUNDER)) < sure) | (bin == unsigned(count));
    return bin;
  }

  // With edges at the multiples of a power of two, the product has no error. Whole numbers often lie right on those.
  WK_DEVICE bool are_dyadic() const {
    const auto words = Words<double>::of(step);
    return origin == 0 && low == 0 && sure > 0 && !(words.word[0] | words.word[1] << 12) && high == count * step;
  }

  template <class T> WK_DEVICE unsigned dyadic(T item) const {
    const Wide x = Wide(item);
    return x >= 0 && x <= Wide(high) ? min(int(x * scale), count - 1) : count;
  }

  template <class T> WK_DEVICE unsigned exact(T item) const {
    const Edge x = Edge(item);
    if (!(x >= Edge(low) && x <= Edge(high))) return count;
    int bin = clamp(int((double(x) - low) * per_step), 0, count - 1);
#pragma unroll 1
    while (bin > 0 && x < edge(bin)) bin--;
#pragma unroll 1
    while (bin < count - 1 && x >= edge(bin + 1)) bin++;
    return bin;
  }

  // Rounded twice, as numpy.linspace does.
  WK_DEVICE Edge edge(int bin) const { return Edge(Range(__dadd_rn(Range(__dmul_rn(double(bin), step)), low))); }
};

// With SHARED there are 2^copy_bits copies of bins.count + 2 counters, and no more than COUNTERS in all. `counts` must be
// zeros, unless it is SHARED and the grid has one block.
template <int THREADS, int BLOCKS, int COUNTERS, class T, class Wide, class Edge, class Range, bool SHARED,
          class Given = Bins<Wide, Edge, Range>, class Items = const T*>
__global__ void __launch_bounds__(THREADS, BLOCKS)
    histogram(u64* counts, Items in, i64 items, Given given, int copy_bits) {
  const auto bins = given.resolved();
  constexpr int PACK = pack_items<T>(), LOADS = min(16 / PACK, 4);
  __shared__ unsigned counters[SHARED ? COUNTERS : 1];
  const int copies = 1 << copy_bits, own_copy = threadIdx.x & (copies - 1);
  if (SHARED) {
#pragma unroll 1
    for (int i = threadIdx.x; i < (bins.count + 2) << copy_bits; i += THREADS) counters[i] = 0;
    __syncthreads();
  } else {
    await_previous();
  }
  unsigned* const own = counters + own_copy;
  const auto add = [&](unsigned bin, int amount) {
    if (SHARED) atomicAdd(own + bin * copies, unsigned(amount));
    else if (bin < unsigned(bins.count)) atomicAdd(&counts[bin], u64(i64(amount)));
  };

  // The order does not matter, so the packs start at the first aligned item.
  const i64 skipped = min(items_before_aligned(in), items), packs = (items - skipped) / PACK;
  const bool are_dyadic = SHARED && bins.are_dyadic();
  const Items body = in + skipped;
  for (i64 first = i64(blockIdx.x) * THREADS * LOADS + threadIdx.x; first < packs; first += i64(gridDim.x) * THREADS * LOADS) {
    const int left = int(min<i64>(packs - first, THREADS * LOADS));
    Pack<T, PACK> loaded[LOADS] = {};
#pragma unroll
    for (int k = 0; k < LOADS; k++)
      if (k * THREADS < left) loaded[k] = Pack<T, PACK>::load(body + (first + k * THREADS) * PACK);
    unsigned doubtful = 0;
#pragma unroll
    for (int k = 0; k < LOADS; k++) {
      if (k * THREADS >= left) break;
      if (are_dyadic) {
#pragma unroll
        for (int i = 0; i < PACK; i++) add(bins.dyadic(loaded[k].item[i]), 1);
        continue;
      }
      bool doubt = false;
#pragma unroll
      for (int i = 0; i < PACK; i++) add(bins.guess(loaded[k].item[i], doubt), 1);
      doubtful |= unsigned(doubt) << k;
    }
    for (; doubtful; doubtful &= doubtful - 1) {
      const Items pack = body + (first + (__ffs(doubtful) - 1) * THREADS) * PACK;
#pragma unroll 1
      for (int i = 0; i < PACK; i++) {
        bool doubt = false;
        const unsigned guessed = bins.guess(pack[i], doubt), bin = doubt ? bins.exact(pack[i]) : guessed;
        if (bin != guessed) add(guessed, -1), add(bin, 1);
      }
    }
  }
  if (blockIdx.x == 0 && threadIdx.x < items - packs * PACK)
    add(bins.exact(in[threadIdx.x < skipped ? threadIdx.x : threadIdx.x + packs * PACK]), 1);

  if (!SHARED) return;
  __syncthreads();
  await_previous();
#pragma unroll 1
  for (int bin = threadIdx.x; bin < bins.count; bin += THREADS) {
    unsigned count = 0;
#pragma unroll 4
    for (int copy = 0; copy < copies; copy++) count += counters[(bin << copy_bits) + ((copy + bin) & (copies - 1))];
    if (gridDim.x == 1) counts[bin] = count;
    else if (count) atomicAdd(&counts[bin], u64(count));
  }
}

}  // namespace wk
