// Reductions and scans down columns: along axes whose items are far apart, while those of neighbouring columns are near.
//
// A block takes a strip of columns (x) and a chunk of their rows (y). Its threads stand in lines of 2^line_bits across
// the strip, each thread with PACK columns that walk.cuh deals to it, and the lines share the rows. No block waits for
// another: where there are several chunks, an earlier launch leaves their totals. The order in which a column's items are
// combined depends only on the shape, so floating-point results repeat bit for bit.
#pragma once
#include "collectives/folds.cuh"
#include "collectives/walk.cuh"

namespace wk {

// The same fold, with its bare state as the result.
template <class Fold> struct ToStates : Fold {
  using Out = typename Fold::State;
  WK_DEVICE Out seed() const { return this->identity(); }
  WK_DEVICE Out finish(const Out& state, i64) const { return state; }
};

template <class Fold> constexpr bool FINDS_INDEX<ToStates<Fold>> = FINDS_INDEX<Fold>;

template <int N> struct Strip {
  Walk<N> across;
  i64 rows, chunk, line_bits;

  WK_DEVICE int width() const { return 1 << int(line_bits); }
  WK_DEVICE int line() const { return threadIdx.x >> int(line_bits); }
  WK_DEVICE int lines() const { return blockDim.x >> int(line_bits); }
  WK_DEVICE i64 begin() const { return blockIdx.y * chunk; }
  WK_DEVICE i64 end() const { return min(begin() + chunk, rows); }

  template <int PACK> WK_DEVICE auto stop() const {
    return across.template stop<PACK, 1>((i64(blockIdx.x) << int(line_bits)) + (threadIdx.x & (width() - 1)));
  }
};

// `out` has a row for each chunk, `out_pitch` bytes apart.
template <int THREADS, int PACK, int LOADS, int N, class Fold>
__global__ void __launch_bounds__(THREADS, 1)
    reduce_columns(Strip<N> strip, Walked<typename Fold::Out, N> out, i64 out_pitch, Walked<const typename Fold::In, N> in,
                   Axes<N> down, Fold fold) {
  using State = typename Fold::State;
  __shared__ State of_thread[PACK][THREADS];
  await_previous();
  release_next();
  const auto stop = strip.template stop<PACK>();
  const bool has_columns = stop.spacing.left > 0;
  const auto top = stop.in(in);

  // Where the order matters, each line takes a stretch of rows. Otherwise they take turns, which keeps their loads together.
  const i64 share = (strip.end() - strip.begin() + strip.lines() - 1) / strip.lines();
  const int step = Fold::COMMUTES ? strip.lines() : 1;
  i64 row = strip.begin() + strip.line() * (Fold::COMMUTES ? 1 : share);
  const i64 end = !has_columns ? 0 : Fold::COMMUTES ? strip.end() : min(row + share, strip.end());

  State states[PACK];
#pragma unroll
  for (int i = 0; i < PACK; i++) states[i] = fold.identity();
  // A thread meets its rows in order, so after its first only a better item changes an index.
  if constexpr (FINDS_INDEX<Fold>) {
#pragma unroll
    for (int i = 0; i < PACK; i++)
      if (row < end) states[i].index = row;
  }
  const auto add = [&](const auto& held, i64 index) {
#pragma unroll
    for (int i = 0; i < PACK; i++) {
      const State item = fold.lift(held[i], index);
      if constexpr (!FINDS_INDEX<Fold>) states[i] = fold.combine(states[i], item);
      else if (fold.wk_beats(item.value, states[i].value)) states[i] = item;
    }
  };
  const auto add_batches = [&](auto load) {
#pragma unroll 1
    for (; row + (LOADS - 1) * step < end; row += LOADS * step) {
      typename decltype(top)::Held held[LOADS];
#pragma unroll
      for (int k = 0; k < LOADS; k++) held[k] = load(top.shifted(down.offset(row + k * step)));
#pragma unroll
      for (int k = 0; k < LOADS; k++) add(held[k], row + k * step);
    }
  };
  if (top.is_packed() && keeps_alignment<typename decltype(top)::Items>(down)) add_batches([](const auto& run) { return run.load_packs(); });
  else add_batches([](const auto& run) { return run.load_items(); });
#pragma unroll 1
  for (; row < end; row += step) add(top.shifted(down.offset(row)).load(), row);

#pragma unroll 1
  for (int distance = 1; distance < strip.lines(); distance *= 2) {
    const int rank = strip.line() & (2 * distance - 1);
#pragma unroll
    for (int i = 0; i < PACK; i++)
      if (rank == distance) of_thread[i][threadIdx.x] = states[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < PACK; i++)
      if (rank == 0) states[i] = fold.combine(states[i], of_thread[i][threadIdx.x + distance * strip.width()]);
  }
  if (strip.line() != 0 || !has_columns) return;
  const auto result = stop.in(out).shifted(blockIdx.y * out_pitch);
  typename decltype(result)::Held made;
#pragma unroll
  for (int i = 0; i < PACK; i++) made[i] = fold.finish(fold.combine(fold.seed(), states[i]), 0);
  result.store(made);
}

// In each round a thread holds ROWS neighbouring rows. It writes only what it has read, so `out` may be `in`.
// `before`, unless it is null, has a row for each chunk with the state of all earlier ones.
template <int THREADS, int PACK, int ROWS, int N, class Fold, bool EXCLUSIVE>
__global__ void __launch_bounds__(THREADS, 1)
    scan_columns(Strip<N> strip, Walked<typename Fold::Out, N> out, i64 out_pitch, Walked<const typename Fold::In, N> in, i64 in_pitch,
                 Walked<const typename Fold::State, N> before, i64 before_pitch, Fold fold) {
  using State = typename Fold::State;
  __shared__ State of_thread[2][PACK][THREADS];  // They take turns, so that a step needs one barrier.
  await_previous();
  release_next();
  const auto stop = strip.template stop<PACK>();
  const i64 end = stop.spacing.left > 0 ? strip.end() : 0;
  const auto from = stop.in(in);
  const auto to = stop.in(out);
  const bool is_packed = from.is_packed() && in_pitch % decltype(from)::Items::ALIGNMENT == 0;

  State so_far[PACK];
#pragma unroll
  for (int i = 0; i < PACK; i++) {
    so_far[i] = fold.seed();
    if (before.base && end) so_far[i] = fold.combine(so_far[i], *stop.in(before).shifted(blockIdx.y * before_pitch).address(i));
  }

  int turn = 0;
#pragma unroll 1
  for (i64 round = strip.begin(); round < strip.end(); round += strip.lines() * ROWS) {
    const i64 first = round + strip.line() * ROWS;
    const int count = int(clamp<i64>(end - first, 0, ROWS));
    typename decltype(from)::Held held[ROWS] = {};
    if (is_packed) {
#pragma unroll
      for (int k = 0; k < ROWS; k++)
        if (k < count) held[k] = from.shifted((first + k) * in_pitch).load_packs();
    } else {
#pragma unroll
      for (int k = 0; k < ROWS; k++)
        if (k < count) held[k] = from.shifted((first + k) * in_pitch).load_items();
    }

    State running[PACK];
#pragma unroll
    for (int i = 0; i < PACK; i++) running[i] = so_far[i];
    if (strip.lines() > 1) {
      State total[PACK];
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        total[i] = fold.identity();
#pragma unroll
        for (int k = 0; k < ROWS; k++)
          if (k < count) total[i] = fold.combine(total[i], fold.lift(held[k][i], 0));
      }
#pragma unroll 1
      for (int distance = 1;; distance *= 2) {
        turn ^= 1;
#pragma unroll
        for (int i = 0; i < PACK; i++) of_thread[turn][i][threadIdx.x] = total[i];
        __syncthreads();
        if (distance == strip.lines()) break;
#pragma unroll
        for (int i = 0; i < PACK; i++)
          if (strip.line() >= distance) total[i] = fold.combine(of_thread[turn][i][threadIdx.x - distance * strip.width()], total[i]);
      }
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        if (strip.line() > 0) running[i] = fold.combine(running[i], of_thread[turn][i][threadIdx.x - strip.width()]);
        so_far[i] = fold.combine(so_far[i], of_thread[turn][i][threadIdx.x | (THREADS - strip.width())]);
      }
    }

#pragma unroll
    for (int k = 0; k < ROWS; k++) {
      if (k >= count) continue;
      typename decltype(to)::Held made;
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        const State next = fold.combine(running[i], fold.lift(held[k][i], 0));
        made[i] = fold.finish(EXCLUSIVE ? running[i] : next, 0);
        running[i] = next;
      }
      to.shifted((first + k) * out_pitch).store(made);
    }
#pragma unroll
    for (int i = 0; i < PACK; i++)
      if (strip.lines() == 1) so_far[i] = running[i];
  }
}

}  // namespace wk
