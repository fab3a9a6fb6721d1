// Reductions and scans over runs of equal keys, in one pass over memory.
//
// An item whose key differs from the one before it is the head of a run. A thread takes neighbouring values from the tile
// into registers, which frees the tile for the results. Of all earlier items it needs to know (prefix.cuh) how many heads
// they have, and the state of the run that they leave open. A block writes only values that it has read, so a scan's
// `out` may be `values`.
#pragma once
#include "collectives/block.cuh"
#include "collectives/folds.cuh"
#include "collectives/memory.cuh"
#include "collectives/order.cuh"
#include "collectives/prefix.cuh"

namespace wk {

template <class Fold, class Count> struct OverRuns {
  struct State {
    typename Fold::State open;
    Count heads;
  };
  const Fold& fold;

  WK_DEVICE State identity() const { return {fold.identity(), 0}; }
  WK_DEVICE State combine(const State& a, State b) const {
    if (!b.heads) b.open = fold.combine(a.open, b.open);
    return {b.open, a.heads + b.heads};
  }
};

// One thread's part. Unless it COUNTS, it only tells whether the earlier tiles have heads.
template <int THREADS, int ITEMS, class Fold, class Key, class Test, class Count, bool COUNTS> struct KeyedItems {
  using In = typename Fold::In;
  using Out = typename Fold::Out;
  using InTile = OverRuns<Fold, int>;
  using OfTiles = OverRuns<Fold, Count>;
  enum { SIZE = THREADS * ITEMS, PACK = pack_items<Key, In, Out>() };
  static_assert(ITEMS <= 32 && ITEMS % PACK == 0);

  struct Shared {
    alignas(128) Key keys[SIZE];
    alignas(128) unsigned char values[SIZE * max(sizeof(In), sizeof(Out))];
    TileLoader<THREADS> loader;
    BlockFold<THREADS, typename InTile::State> block;
    TilePrefix<THREADS, typename OfTiles::State> prefix;

    WK_DEVICE Out* results() { return reinterpret_cast<Out*>(values); }
  };

  Pack<In, PACK> values[ITEMS / PACK];
  unsigned heads;  // A bit for each item.
  int own, in_all;  // Its items, and the tile's.
  i64 base;
  typename InTile::State before, total;  // Of the tile's earlier threads, and of all of them.
  typename OfTiles::State earlier;       // Of the earlier tiles.

  WK_DEVICE bool is_head(int i) const { return heads >> i & 1; }

  WK_DEVICE typename Fold::State after(const Fold& fold, const typename Fold::State& state, int i) const {
    return fold.combine(is_head(i) ? fold.seed() : state, fold.lift(values[i / PACK].item[i % PACK], 0));
  }

  // The state of the run that is open at this thread's first item.
  WK_DEVICE typename Fold::State open(const Fold& fold) const { return InTile{fold}.combine({earlier.open, 0}, before).open; }

  // Calls `work` with the number of this thread's items. In a full tile that is a constant, which saves a test for each.
  template <class Work> WK_DEVICE void each_way(Work work) const {
    if (in_all == SIZE) work(ITEMS);
    else work(own);
  }

  // False if this launch only posts the tile's total.
  template <class Keys, class Values>
  WK_DEVICE bool take(Shared& tile, const Fold& fold, Keys all_keys, Values all_values, i64 items, u64* board, const Pass& pass) {
    const int size = THREADS * pass.items, first = threadIdx.x * pass.items;
    prefetch_ahead(all_keys, items, size, pass.ahead);
    prefetch_ahead(all_values, items, size, pass.ahead);
    const unsigned number = tile.prefix.take_tile(board, pass);
    base = i64(number) * size;
    in_all = int(min<i64>(items - base, size));
    own = clamp(in_all - first, 0, pass.items);
    In* const tile_values = reinterpret_cast<In*>(tile.values);
    tile.loader.begin();
    tile.loader.load(tile.keys, all_keys + base, 0, in_all);
    tile.loader.load(tile_values, all_values + base, 0, in_all);
    tile.loader.end();
    Key previous = {};
    if (threadIdx.x == 0 && base > 0) previous = all_keys[base - 1];
    __syncthreads();
    tile.loader.wait();

    if (threadIdx.x > 0 && own > 0) previous = tile.keys[first - 1];
    heads = base + first == 0;
    auto state = fold.identity();
    each_way([&](int count) {
#pragma unroll
      for (int k = 0; k < ITEMS / PACK; k++) {
        const auto keys = part_of(tile.keys + first + k * PACK, count - k * PACK);
#pragma unroll
        for (int i = 0; i < PACK; previous = keys.item[i++])
          if (!Test::wk_same(previous, keys.item[i])) heads |= 1u << (k * PACK + i);
        values[k] = part_of(tile_values + first + k * PACK, count - k * PACK);
      }
      if (count < ITEMS) heads &= (1u << count) - 1;
#pragma unroll
      for (int i = 0; i < ITEMS; i++)
        if (i < count) state = after(fold, state, i);
    });
    before = tile.block.exclusive_scan(InTile{fold}, typename InTile::State{state, __popc(heads)}, total);
    const typename OfTiles::State posted = {total.open, COUNTS ? total.heads : total.heads > 0};
    if (tile.prefix.only_post(board, pass, posted)) return false;
    earlier = tile.prefix.before(OfTiles{fold}, board, pass, number, posted);
    return true;
  }

  // Only the first `count` items of the pack are there.
  template <class T> static WK_DEVICE Pack<T, PACK> part_of(const T* from, int count) {
    if (count >= PACK) return Pack<T, PACK>::load(from);
    Pack<T, PACK> pack = {};
#pragma unroll
    for (int i = 0; i < PACK - 1; i++)
      if (i < count) pack.item[i] = from[i];
    return pack;
  }
};

// The blocks on a multiprocessor that hide each other's waits, as far as their registers allow.
template <class Fold, class Key, class Keys>
constexpr int KEYED_BLOCKS = sizeof(typename Fold::State) > 8 || sizeof(Key) > 8 ? 1 : IS_STRIDED<Keys> || sizeof(typename Fold::State) > 4 ? 3 : 4;

template <int THREADS, int ITEMS, class Fold, class Key, class Test, bool EXCLUSIVE, class Keys = const Key*,
          class Values = const typename Fold::In*, class Results = typename Fold::Out*>
__global__ void WK_BOUNDS(THREADS, (KEYED_BLOCKS<Fold, Key, Keys>))
    scan_by_key(Results out, Keys keys, Values values, i64 items, Fold fold, u64* board, Pass pass) {
  using Items = KeyedItems<THREADS, ITEMS, Fold, Key, Test, int, false>;
  __shared__ typename Items::Shared tile;
  Items it;
  if (!it.take(tile, fold, keys, values, items, board, pass)) return;

  auto state = it.open(fold);
#pragma unroll
  for (int first = 0; first < ITEMS; first += Items::PACK) {
    Pack<typename Fold::Out, Items::PACK> made = {};
#pragma unroll
    for (int i = first; i < first + Items::PACK; i++) {
      if (i >= it.own) continue;
      const auto start = it.is_head(i) ? fold.seed() : state;
      state = it.after(fold, state, i);
      made.item[i - first] = fold.finish(EXCLUSIVE ? start : state, 0);
    }
    if (first < it.own) made.store(tile.results() + threadIdx.x * pass.items + first);
  }
  const int first = warp() * WARP * pass.items;
  warp_store(out + it.base, tile.results(), first, min(first + WARP * pass.items, it.in_all));
}

// Each head leaves in the tile its own key, and the result of the run that it ends.
template <int THREADS, int ITEMS, class Fold, class Key, class Test, class Count, class Keys = const Key*,
          class Values = const typename Fold::In*>
__global__ void WK_BOUNDS(THREADS, (KEYED_BLOCKS<Fold, Key, Keys>))
    reduce_by_key(Key* out_keys, typename Fold::Out* out, i64* count_of_runs, Keys keys, Values values, i64 items, Fold fold, u64* board, Pass pass) {
  using Items = KeyedItems<THREADS, ITEMS, Fold, Key, Test, Count, true>;
  __shared__ typename Items::Shared tile;
  Items it;
  if (!it.take(tile, fold, keys, values, items, board, pass)) return;

  if (threadIdx.x == 0 && it.base + it.in_all == items) {
    const auto all = typename Items::OfTiles{fold}.combine(it.earlier, {it.total.open, it.total.heads});
    *count_of_runs = all.heads;
    if (items) out[all.heads - 1] = fold.finish(all.open, 0);
  }
  if (it.heads) {
    auto state = it.open(fold);
    auto* result = tile.results() + it.before.heads;
    it.each_way([&](int count) {
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        if (it.is_head(i)) *result++ = fold.finish(state, 0);
        if (i < count) state = it.after(fold, state, i);
      }
    });
  }
  // The keys are read again only now, so that they and the values never fill the registers together.
  Pack<Key, Items::PACK> held[ITEMS / Items::PACK] = {};
  if (it.heads) {
    it.each_way([&](int count) {
#pragma unroll
      for (int k = 0; k < ITEMS / Items::PACK; k++)
        held[k] = Items::part_of(tile.keys + threadIdx.x * pass.items + k * Items::PACK, count - k * Items::PACK);
    });
  }
  __syncthreads();
  if (it.heads) {
    Key* key = tile.keys + it.before.heads;
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (it.is_head(i)) *key++ = held[i / Items::PACK].item[i % Items::PACK];
  }
  __syncthreads();

  const int skipped = int(it.earlier.heads % WARP);  // Each store of a warp then covers whole sectors of the keys.
#pragma unroll sizeof(Key) + sizeof(typename Fold::Out) <= 16 ? 4 : 1
  for (int place = int(threadIdx.x) - skipped; place < it.total.heads; place += THREADS) {
    if (place < 0) continue;
    const Count run = it.earlier.heads + place;
    out_keys[run] = tile.keys[place];
    if (run > 0) out[run - 1] = tile.results()[place];
  }
}

}  // namespace wk
