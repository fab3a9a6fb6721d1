// A binary search for each value, in the type Common. NaN is the largest value, as in a sorted array.
#pragma once
#include "collectives/warp.cuh"

namespace wk {

template <class T> WK_DEVICE bool comes_before(T a, T b) { return a < b || (b != b && a == a); }

template <int THREADS, class Common, class Item, class Value, class WideItem, class WideValue, class Index = i64>
__global__ void __launch_bounds__(THREADS)
    searchsorted(Index* out, const Item* sorted, i64 items, const Value* values, i64 count, bool right) {
  const i64 i = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (i >= count) return;
  const Common value = Common(WideValue(values[i]));
  i64 low = 0;
  for (i64 left = items; left > 0;) {
    const i64 half = left / 2;
    const Common item = Common(WideItem(sorted[low + half]));
    const bool goes_after = right ? !comes_before(value, item) : comes_before(item, value);
    low += goes_after ? half + 1 : 0;
    left = goes_after ? left - half - 1 : half;
  }
  out[i] = Index(low);
}

}  // namespace wk
