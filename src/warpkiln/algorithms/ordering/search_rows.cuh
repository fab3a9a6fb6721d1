// searchsorted by rows and with any strides, as a job for walk.cuh. A thread's searches take their steps together.
#pragma once
#include "collectives/walk.cuh"
#include "search_samples.cuh"

namespace wk {

template <class Common, class WideItem, class WideValue> struct SearchRows {
  i64 length, stride, right;

  // `rows` holds the first item of each value's sorted row.
  template <class Out, class Rows, class Values> WK_DEVICE void operator()(const Out& out, const Rows& rows, const Values& values) const {
    const auto wanted = values.load();
    i64 places[Out::COUNT] = {};
    advance(places, length, [&](int i, i64 at) {
      const Common item = Common(WideItem(*moved(rows.address(i), at * stride))), value = Common(WideValue(wanted[i]));
      return right ? !comes_before(value, item) : comes_before(item, value);
    });
    typename Out::Held found;
#pragma unroll
    for (int i = 0; i < Out::COUNT; i++) found[i] = typename Out::Item(places[i]);
    out.store(found);
  }
};

}  // namespace wk
