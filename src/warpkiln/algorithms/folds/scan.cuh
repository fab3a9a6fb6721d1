// Scans in one pass over memory, whole or by segments.
//
// A block takes a tile into shared memory, posts its total, waits for the totals of the earlier tiles (prefix.cuh says
// why that ends), and writes its results. It writes only the items that it has read, so `out` may be `in`.
#pragma once
#include "collectives/prefix.cuh"
#include "collectives/scan_tile.cuh"

namespace wk {

template <int THREADS, int ITEMS, class Fold, bool EXCLUSIVE, bool SEGMENTED, class Offset, class Items, class Results>
WK_DEVICE void scan_tiles(Results out, Items in, const Fold& fold, u64* board,
                          const Pass& pass, const i64* splits, const Boundaries<Offset>& cuts) {
  using Tile = ScanTile<THREADS, ITEMS, Fold, typename Fold::Out, SEGMENTED>;
  __shared__ Tile tile;
  __shared__ TilePrefix<THREADS, typename Tile::State> prefix;

  const int each = SEGMENTED ? ITEMS : pass.items, size = THREADS * each;
  if (!SEGMENTED) prefetch_ahead(in, cuts.items, size, pass.ahead);
  const unsigned number = prefix.take_tile(board, pass);
  const i64 base = i64(number) * size;
  const Share share = SEGMENTED ? Share::of(number, Tile::STEPS, splits, cuts)
                                : Share{base, 0, 0, 0, int(min<i64>(cuts.items - base, size)), each};
  tile.fill(in, share, cuts);

  typename Tile::State total;
  const auto in_tile = tile.scan_totals(fold, share, total);
  if (prefix.only_post(board, pass, total)) return;
  const typename Tile::Op op{fold};
  const auto before = op.combine(prefix.before(op, board, pass, number, total), in_tile);
  typename Fold::State value;
  if constexpr (SEGMENTED) value = op.combine({fold.seed(), false}, before).value;
  else value = fold.combine(fold.seed(), before);
  tile.template scan_items<EXCLUSIVE>(fold, share, value, [&](const auto& state) { return fold.finish(state, 0); });

  const int first = warp() * WARP * each;
  warp_store(out + share.base, tile.results(), max(first, share.begin), min(first + WARP * each, share.end));
}

template <int THREADS, int ITEMS, class Fold, bool EXCLUSIVE, class Items = const typename Fold::In*, class Results = typename Fold::Out*>
__global__ void __launch_bounds__(THREADS)
    scan(Results out, Items in, i64 items, Fold fold, u64* board, Pass pass) {
  const Boundaries<int> whole = {nullptr, 1, items, items};
  scan_tiles<THREADS, ITEMS, Fold, EXCLUSIVE, false>(out, in, fold, board, pass, nullptr, whole);
}

template <int THREADS, int ITEMS, class Fold, bool EXCLUSIVE, class Offset,
          class Items = const typename Fold::In*, class Results = typename Fold::Out*>
__global__ void __launch_bounds__(THREADS)
    scan_segments(Results out, Items in, i64 items, Fold fold, u64* board,
                  const i64* splits, const Offset* offsets, i64 segments, i64 length) {
  const Boundaries<Offset> cuts = {offsets, segments, length, items};
  scan_tiles<THREADS, ITEMS, Fold, EXCLUSIVE, true>(out, in, fold, board, {Pass::CHAINED}, splits, cuts);
}

}  // namespace wk
