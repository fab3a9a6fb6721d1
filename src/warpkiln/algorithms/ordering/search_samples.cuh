// searchsorted for many values. A block keeps the last item of each of up to SAMPLES equal groups in shared memory, where
// lanes that have parted ways cost far less than in a cache. Only the last steps, within a group, read global memory.
#pragma once
#include "searchsorted.cuh"

namespace wk {

// Adds to each place how many of the `count` items from there on go before its value. All take the same steps.
template <int N, class Index, class Before> WK_DEVICE void advance(Index (&places)[N], Index count, Before goes_before) {
#pragma unroll 1
  for (; count > 0; count /= 2) {
    const Index half = (count + 1) / 2;
#pragma unroll
    for (int i = 0; i < N; i++) places[i] += goes_before(i, places[i] + half - 1) ? half : 0;
  }
}

template <int THREADS, int EACH, int SAMPLES, class Common, class Item, class Value, class WideItem, class WideValue, class Index = i64>
__global__ void __launch_bounds__(THREADS)
    search_by_samples(Index* out, const Item* sorted, unsigned items, const Value* values, i64 count, bool right) {
  __shared__ Common samples[SAMPLES];
  const unsigned group = (items + SAMPLES - 1) / SAMPLES, groups = items / group;
  const auto item = [&](unsigned at) { return Common(WideItem(sorted[min(at, items - 1)])); };
#pragma unroll 8
  for (unsigned i = threadIdx.x; i < groups; i += THREADS) samples[i] = item((i + 1) * group - 1);
  __syncthreads();

  const auto search = [&](auto is_before) {
    for (i64 first = i64(blockIdx.x) * THREADS * EACH + threadIdx.x; first < count; first += i64(gridDim.x) * THREADS * EACH) {
      Common held[EACH];
      unsigned places[EACH] = {};
#pragma unroll
      for (int i = 0; i < EACH; i++) held[i] = Common(WideValue(values[first + i * THREADS < count ? first + i * THREADS : first]));
      advance(places, groups, [&](int i, unsigned at) { return is_before(samples[at], held[i]); });
#pragma unroll
      for (int i = 0; i < EACH; i++) places[i] *= group;
      advance(places, group - 1, [&](int i, unsigned at) { return is_before(item(at), held[i]); });
#pragma unroll
      for (int i = 0; i < EACH; i++)
        if (first + i * THREADS < count) out[first + i * THREADS] = min(places[i], items);
    }
  };
  if (right) search([](Common item, Common value) { return !comes_before(value, item); });
  else search([](Common item, Common value) { return comes_before(item, value); });
}

}  // namespace wk
