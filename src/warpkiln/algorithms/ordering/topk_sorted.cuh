// The k best items of short rows, once an argsort has put each whole row in order.
#pragma once
#include "collectives/order.cuh"

namespace wk {

template <int THREADS, class Key, class Out = i64>
__global__ void __launch_bounds__(THREADS)
    take_first(Key* values, Out* indices, const Key* in, const i64* sorted, i64 rows, int length, int k) {
  take_turn();
  const i64 to = i64(blockIdx.x) * THREADS + threadIdx.x, row = to / k;
  if (row >= rows) return;
  const i64 index = sorted[to + row * (length - k)];
  values[to] = in[row * length + index];
  indices[to] = index;
}

}  // namespace wk
