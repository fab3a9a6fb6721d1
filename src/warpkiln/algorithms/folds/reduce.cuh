// Reductions of rows, of which a whole array is the case of one, and of segments.
//
// No block waits for another: what takes several blocks leaves partial results, for a second kernel to combine. The
// order of combining depends only on the shape, so floating-point results repeat bit for bit.
#pragma once
#include "collectives/scan_tile.cuh"
#include "collectives/team_reduce.cuh"

namespace wk {

// Left to itself, ptxas would rather spill a wide state than give up full occupancy. 0 leaves it to itself.
template <class Fold> constexpr int LEAST_BLOCKS = Fold::COMMUTES && sizeof(typename Fold::State) <= 4 ? 0 : 1;

// A block for each row (x) and chunk of it (y). With `partials` it leaves its state there, and without it the result.
// `in` may be the partial results of rows of `row_items` items. ALIGNED, which says that every chunk is, is no
// run-time choice because a small input waits as long for the code as for its data.
template <int THREADS, class Fold, bool ALIGNED, class Items = const typename Fold::In*, class Results = typename Fold::Out*>
__global__ void __launch_bounds__(THREADS, LEAST_BLOCKS<Fold>)
    reduce_chunks(Results out, typename Fold::State* partials, Items in, i64 length, i64 chunk, i64 row_items, Fold fold) {
  __shared__ BlockFold<THREADS, typename Fold::State> block;
  if (partials) release_next();
  if (IS_OF_STATES<Fold>) await_previous();
  const i64 row = blockIdx.x, skipped = blockIdx.y * chunk;
  const i64 start = row * length + skipped, count = min(chunk, length - skipped);

  typename Fold::State state;
  if constexpr (Fold::COMMUTES) {
    state = block.reduce(fold, team_parts<ALIGNED>(fold, in + start, start, count, threadIdx.x, THREADS));
  } else {
    const i64 share = (count + 16 * (THREADS / WARP) - 1) / (16 * (THREADS / WARP)) * 16;
    const i64 from = min(warp() * share, count), own = min(share, count - from);
    state = block.reduce_warps(fold, team_parts<ALIGNED>(fold, in + start + from, start + from, own, lane(), WARP));
  }
  if (threadIdx.x != 0) return;
  if (partials) partials[row * gridDim.y + blockIdx.y] = state;
  else out[row] = fold.finish(fold.combine(fold.seed(), state), row * row_items);
}

// One aligned row of at most `MOST` items, with a fold that commutes. It is reduce_chunks with all else left out.
template <int THREADS, int MOST, class Fold>
__global__ void __launch_bounds__(THREADS, 1)
    reduce_alone(typename Fold::Out* out, const typename Fold::In* in, unsigned length, Fold fold) {
  __shared__ BlockFold<THREADS, typename Fold::State> block;
  const auto state = block.reduce(fold, team_parts<true>(fold, in, 0, min<unsigned>(length, MOST), threadIdx.x, THREADS));
  if (threadIdx.x == 0) *out = fold.finish(fold.combine(fold.seed(), state), 0);
}

// A team of lanes for each row, of 2^team_bits.
template <int THREADS, class Fold, class Items = const typename Fold::In*, class Results = typename Fold::Out*>
__global__ void __launch_bounds__(THREADS, LEAST_BLOCKS<Fold>)
    reduce_short_rows(Results out, Items in, i64 rows, int length, int team_bits, Fold fold) {
  const i64 row = (i64(blockIdx.x) * THREADS + threadIdx.x) >> team_bits;
  const i64 start = min(row, rows - 1) * length;  // Lanes past the last row still take part in the shuffles.
  const bool aligned = IS_STRIDED<Items> || (is_aligned(in) && length * sizeof(in[0]) % 16 == 0);
  const auto state = team_reduce(fold, in + start, start, length, 1 << team_bits, aligned);
  if (row < rows && (threadIdx.x & ((1 << team_bits) - 1)) == 0)
    out[row] = fold.finish(fold.combine(fold.seed(), state), start);
}

// Finishes the segments that lie within one tile. Of the others it leaves in `heads` the tile's items before its first
// boundary, and in `tails` those after its last, or all if it has none.
template <int THREADS, int ITEMS, class Fold, class Offset, class Items = const typename Fold::In*>
__global__ void __launch_bounds__(THREADS, LEAST_BLOCKS<Fold>)
    reduce_segments(typename Fold::Out* out, Items in, i64 items, Fold fold, const i64* splits,
                    const Offset* offsets, i64 segments, typename Fold::State* heads, typename Fold::State* tails) {
  using Tile = ScanTile<THREADS, ITEMS, Fold, typename Fold::State, true>;
  __shared__ Tile tile;
  await_previous();
  release_next();
  const Boundaries<Offset> cuts = {offsets, segments, 0, items};
  const Share share = Share::of(blockIdx.x, Tile::STEPS, splits, cuts);
  tile.fill(in, share, cuts);

  typename Tile::State total;
  const auto before = tile.scan_totals(fold, share, total);
  if (threadIdx.x == 0 && tails) tails[blockIdx.x] = total.value;
  if (share.first_boundary == share.last_boundary) return;
  tile.template scan_items<false>(fold, share, before.value, [](const auto& state) { return state; });
  __syncthreads();

#pragma unroll 2
  for (i64 j = share.first_boundary + threadIdx.x; j < share.last_boundary; j += THREADS) {
    const int end = share.position(cuts[j]);
    if (j > share.first_boundary) {
      const i64 start = cuts[j - 1];
      out[j - 1] = fold.finish(share.position(start) < end ? tile.results()[end - 1] : fold.seed(), start);
    } else if (heads) {
      heads[blockIdx.x] = share.begin < end ? tile.results()[end - 1] : fold.identity();
    }
  }
}

// A warp for each tile finishes the segment that ends at the tile's first boundary.
template <int THREADS, class Fold, class Offset>
__global__ void __launch_bounds__(THREADS, LEAST_BLOCKS<Fold>)
    join_segments(typename Fold::Out* out, i64 items, OfStates<Fold> fold, const i64* splits, i64 tiles, int steps,
                  const Offset* offsets, const typename Fold::State* heads, const typename Fold::State* tails) {
  const i64 tile = (i64(blockIdx.x) * THREADS + threadIdx.x) / WARP;
  await_previous();
  if (tile >= tiles) return;
  const i64 boundary = splits[tile];
  if (boundary == 0 || boundary >= splits[tile + 1]) return;
  const i64 start = clamp<i64>(offsets[boundary - 1], 0, items), from = min((boundary - 1 + start) / steps, tile);
  const auto earlier = team_parts<false>(fold, tails + from, 0, tile - from, lane(), WARP);
  const auto state = Fold::COMMUTES ? warp_reduce(fold, earlier) : earlier;
  if (lane() == 0) out[boundary - 1] = fold.finish(fold.combine(state, heads[tile]), start);
}

}  // namespace wk
