// The kinds of a histogram's bounds that plain `Bins` cannot hold.
#pragma once
#include "histogram.cuh"

namespace wk {

// Integers past 2^53. NumPy rounds the edges to doubles, but tells exactly which items are within the bounds.
template <class T, class Plain> struct LargeBounds : Plain {
  T first, last;

  WK_DEVICE const LargeBounds& resolved() const { return *this; }
  WK_DEVICE bool are_dyadic() const { return this->high < 0x1p53 && Plain::are_dyadic(); }
  WK_DEVICE unsigned exact(T item) const { return first <= item && item <= last ? Plain::exact(item) : this->count; }
};

// Bounds that are read on the device: `Given` has wk_low, wk_high and wk_count. histogram.py works out the same for the
// host's, and says why. Where it would refuse them, nothing is counted.
template <class Given, class Wide, class Edge, class Range> struct DeviceBounds : Given {
  WK_DEVICE Bins<Wide, Edge, Range> resolved() const {
    constexpr bool IS_DOUBLE = sizeof(Wide) == 8;
    constexpr double EPSILON = IS_DOUBLE ? 0x1p-52 : 0x1p-23, TINY = IS_DOUBLE ? 0x1p-1022 : 0x1p-126;
    Range low = this->wk_low, high = this->wk_high;
    if (low == high) low -= Range(0.5), high += Range(0.5);
    const int count = this->wk_count;
    const double step = (high - low) / Range(count);
    if (!(step > 0 && step <= 0x1p1023)) return {1, 0, 0, 0, 0, 0, 0, count};
    const double reach = fmax(fmax(fabs(double(low)), fabs(double(high))), TINY) / step + count;
    const double error = 2 * reach * (EPSILON + (sizeof(Range) == 4 ? 0x1p-23 : 0)) + count * 0x1p-23;
    const bool is_usable = count <= 1 << 21 && TINY < 1 / step && TINY < step && double(high) - low < 1 / TINY;
    return {low, high, step, fmin(1 / step, 1e308), Wide(low), Wide(1 / step), is_usable ? float(0.5 - error - 0x1p-22) : 0, count};
  }
};

// Integers on the device may be past 2^53 too. `Given` also has them as they are, in wk_first and wk_last.
template <class T, class Rounded> struct LargeDeviceBounds : Rounded {
  WK_DEVICE auto resolved() const {
    return LargeBounds<T, decltype(Rounded::resolved())>{Rounded::resolved(), this->wk_first, this->wk_last};
  }
};

}  // namespace wk
