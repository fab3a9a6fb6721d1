// Gathers along an axis, as a job for walk.cuh.
#pragma once
#include "collectives/walk.cuh"

namespace wk {

template <int N> struct Take {
  i64 length;
  Axes<N> along;

  // `lines` holds the first item of each line along the axis.
  template <class Out, class Lines, class Indices> WK_DEVICE void operator()(const Out& out, const Lines& lines, const Indices& indices) const {
    typename Out::Held taken = {};
    if (indices.stride == 0) {  // One index serves the whole row, which can then move in packs.
      if (const i64 at = position(*indices.first); at >= 0) copy_bytes(taken, lines.shifted(along.offset(at)).load());
    } else {
      const auto wanted = indices.load();
#pragma unroll
      for (int i = 0; i < Out::COUNT; i++)
        if (const i64 at = position(wanted[i]); at >= 0) taken[i] = *moved(lines.address(i), along.offset(at));
    }
    out.store(taken);
  }

 private:
  // Negative if the index is out of range.
  template <class Index> WK_DEVICE i64 position(Index index) const {
    const i64 at = Index(-1) < Index(0) && i64(index) < 0 ? i64(index) + length : i64(index);
    return at < length ? at : -1;
  }
};

}  // namespace wk
