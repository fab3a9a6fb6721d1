// A team of threads reduces a range of global memory.
#pragma once
#include "folds.cuh"
#include "memory.cuh"

namespace wk {

// The state of a thread's packs, which come in their order.
template <class Fold, int PACK, bool = FINDS_INDEX<Fold> && (PACK > 1)> struct OfPacks {
  using In = typename Fold::In;
  typename Fold::State state;

  WK_DEVICE OfPacks(const Fold& fold) : state(fold.identity()) {}

  WK_DEVICE void add(const Fold& fold, const Pack<In, PACK>& pack, bool is_there, i64 index, int team) {
    auto part = fold.identity();
    if (is_there) {
      part = fold.lift(pack.item[0], index);
#pragma unroll
      for (int i = 1; i < PACK; i++) part = fold.combine(part, fold.lift(pack.item[i], index + i));
    }
    state = fold.combine(state, Fold::COMMUTES ? part : warp_reduce(fold, part, team));
  }

  template <bool ALIGNED, class Items> WK_DEVICE typename Fold::State finish(const Fold&, Items, i64) const { return state; }
};

// Carrying an index along with every item takes longer than loading it. So this finds the first pack that has the best
// value, and reads only that one again for the index.
template <class Fold, int PACK> struct OfPacks<Fold, PACK, true> {
  using In = typename Fold::In;
  typename Fold::State best;

  WK_DEVICE OfPacks(const Fold& fold) : best(fold.identity()) {}

  WK_DEVICE void add(const Fold& fold, const Pack<In, PACK>& pack, bool is_there, i64 index, int) {
    auto value = fold.wk_map(pack.item[0]);
#pragma unroll
    for (int i = 1; i < PACK; i++) {
      const auto other = fold.wk_map(pack.item[i]);
      value = is_nan(other) || fold.wk_beats(other, value) ? other : value;
    }
    if (is_there && (i64(best.index) < 0 || fold.wk_beats(value, best.value))) best = {value, u64(index)};
  }

  template <bool ALIGNED, class Items> WK_DEVICE typename Fold::State finish(const Fold& fold, Items in, i64 start) const {
    if (i64(best.index) < 0) return best;
    const auto pack = Pack<In, PACK>::template load<ALIGNED>(in + (i64(best.index) - start));
    int first = PACK - 1;
#pragma unroll
    for (int i = PACK - 2; i >= 0; i--) first = fold.wk_beats(best.value, fold.wk_map(pack.item[i])) ? first : i;
    return {best.value, best.index + first};
  }
};

// Gives each thread of a team its part of `count` items, whose first has the index `start`.
//
// If the fold commutes, the parts are still to be combined, in any order. If not, the team is at most a warp, the whole
// warp calls this with one count, and the team's first thread gets the result. The order in which items are combined is
// the same whether they are aligned or not.
template <bool ALIGNED, class Fold, class Items>
WK_DEVICE typename Fold::State team_parts(const Fold& fold, Items in, i64 start, i64 count, int rank, int team) {
  using In = typename Fold::In;
  constexpr int PACK = pack_items<In>(), LOADS = !ALIGNED && PACK > 4 ? 1 : sizeof(In) > 16 ? 1 : 4;
  OfPacks<Fold, PACK> held(fold);
  const i64 packs = count / PACK;
#pragma unroll 1
  for (i64 round = 0; round < packs; round += LOADS * team) {
    const int left = int(min<i64>(packs - round, LOADS * team)) - rank;
    const i64 first = (round + rank) * PACK;
    Pack<In, PACK> loaded[LOADS] = {};
#pragma unroll
    for (int k = 0; k < LOADS; k++)
      if (k * team < left) loaded[k] = Pack<In, PACK>::template load<ALIGNED>(in + first + k * team * PACK);
#pragma unroll
    for (int k = 0; k < LOADS; k++) held.add(fold, loaded[k], k * team < left, start + first + k * team * PACK, team);
  }
  auto state = held.template finish<ALIGNED>(fold, in, start);
  if (PACK > 1) {
    const int step = Fold::COMMUTES ? team : 1;
#pragma unroll 1
    for (i64 i = packs * PACK + (Fold::COMMUTES ? rank : 0); i < count; i += step)
      state = fold.combine(state, fold.lift(in[i], start + i));
  }
  return state;
}

// The result for a team of at most a warp, in its first thread. The whole warp calls it, with one `aligned` and count.
template <class Fold, class Items>
WK_DEVICE typename Fold::State team_reduce(const Fold& fold, Items in, i64 start, i64 count, int team, bool aligned) {
  const int rank = threadIdx.x & (team - 1);
  const auto state = aligned ? team_parts<true>(fold, in, start, count, rank, team)
                             : team_parts<false>(fold, in, start, count, rank, team);
  return Fold::COMMUTES ? warp_reduce(fold, state, team) : state;
}

}  // namespace wk
