// Scans rows in one launch, with a team of threads for each and no tile in shared memory.
//
// A warp, or a smaller team, holds ITEMS runs of neighbouring items, one item of a run in each lane. It writes only the
// items that it has read, so `out` may be `in`.
#pragma once
#include "collectives/folds.cuh"

namespace wk {

// A team has 2^team_bits threads, up to the whole block.
template <int THREADS, int ITEMS, class Fold, bool EXCLUSIVE, class Items = const typename Fold::In*, class Results = typename Fold::Out*>
__global__ void __launch_bounds__(THREADS)
    scan_rows(Results out, Items in, i64 rows, int length, int team_bits, Fold fold) {
  using State = typename Fold::State;
  __shared__ State of_warp[THREADS / WARP];
  const int team = 1 << team_bits, lanes = min(team, WARP), rank = threadIdx.x & (lanes - 1);
  const int part = (threadIdx.x & (team - 1)) / WARP;
  const i64 row = (i64(blockIdx.x) * THREADS + threadIdx.x) >> team_bits, start = min(row, rows - 1) * length;
  const int end = row < rows ? length : 0;  // Threads past the last row still take part in shuffles and barriers.

  State so_far = fold.seed();
#pragma unroll 1
  for (int round = 0; round < length; round += ITEMS * team) {
    const int first = round + part * WARP * ITEMS + rank;
    typename Fold::In items[ITEMS] = {};
    State held[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (first + i * lanes < end) items[i] = (in + start)[first + i * lanes];
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      held[i] = fold.identity();
      if (first + i * lanes < end) held[i] = fold.lift(items[i], 0);
    }
#pragma unroll 1
    for (int distance = 1; distance < lanes; distance *= 2)
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        const State earlier = shuffle_up(held[i], distance);
        if (rank >= distance) held[i] = fold.combine(earlier, held[i]);
      }

    State total = fold.identity();
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      const State run = shuffle(held[i], lane() | (lanes - 1));
      if (EXCLUSIVE) held[i] = shuffle_up(held[i], 1);
      if (EXCLUSIVE && rank == 0) held[i] = fold.identity();
      held[i] = fold.combine(total, held[i]);
      total = fold.combine(total, run);
    }

    State before = so_far;
    if (team > WARP) {
      __syncthreads();
      if (rank == 0) of_warp[warp()] = total;
      __syncthreads();
#pragma unroll sizeof(State) <= 8 ? 4 : 1
      for (int other = 0; other < team / WARP; other++) {
        if (other == part) before = so_far;
        so_far = fold.combine(so_far, of_warp[warp() - part + other]);
      }
    } else {
      so_far = fold.combine(so_far, total);
    }
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (first + i * lanes < end) (out + start)[first + i * lanes] = fold.finish(fold.combine(before, held[i]), 0);
  }
}

}  // namespace wk
