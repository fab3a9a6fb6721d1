// A tile in shared memory, scanned in two passes: each thread folds its own ITEMS neighbouring items, the block scans
// those totals, and each thread goes over its items again. A thread's items are an odd number of 16-byte packs, which
// spreads a warp's accesses over all banks. The data waits in shared memory and not in registers, so that a
// multiprocessor can hold enough tiles to cover the wait for their prefixes.
#pragma once
#include "block.cuh"
#include "folds.cuh"
#include "memory.cuh"
#include "segments.cuh"

namespace wk {

template <int THREADS, int ITEMS, class Fold, class Result, bool SEGMENTED> struct ScanTile {
  using In = typename Fold::In;
  using Value = typename Fold::State;
  using Op = choose<SEGMENTED, Segmented<Fold>, Fold>;
  using State = typename Op::State;
  enum { SIZE = THREADS * ITEMS, STEPS = SIZE - Share::SLACK, PACK = pack_items<In, Result>() };
  enum { IN_PLACE = sizeof(In) == sizeof(Result) };
  static_assert(ITEMS % PACK == 0);

  alignas(128) unsigned char bytes[SIZE * (sizeof(In) + (IN_PLACE ? 0 : sizeof(Result)))];
  unsigned starts[SEGMENTED ? SIZE / 32 : 1];  // A bit for each item before which there is a boundary.
  TileLoader<THREADS> loader;
  BlockFold<THREADS, State> block;

  WK_DEVICE In* items() { return reinterpret_cast<In*>(bytes); }
  WK_DEVICE Result* results() { return reinterpret_cast<Result*>(bytes + (IN_PLACE ? 0 : SIZE * sizeof(In))); }

  template <class Items, class Offset> WK_DEVICE void fill(Items in, const Share& share, const Boundaries<Offset>& cuts) {
    loader.begin();
    loader.load(items(), in + share.base, share.begin, share.end);
    loader.end();
    if constexpr (SEGMENTED) {
      for (int i = threadIdx.x; i < SIZE / 32; i += THREADS) starts[i] = 0;
      __syncthreads();
#pragma unroll 2
      for (i64 j = share.first_boundary + threadIdx.x; j < share.last_boundary; j += THREADS) {
        const int at = share.position(cuts[j]);
        atomicOr(&starts[at / 32], 1u << at % 32);
      }
    }
    __syncthreads();
    loader.wait();
  }

  // The first pass: gives what comes before this thread's items in the tile, and in `total` the whole tile.
  WK_DEVICE State scan_totals(const Fold& fold, const Share& share, State& total) {
    Value value = fold.identity();
    int any_start = false;
    walk<false>(share, [&](const In& item, int at, bool is_start) {
      value = fold.combine(is_start ? fold.seed() : value, fold.lift(item, share.base + at));
      any_start |= is_start;
      return Result();
    });
    if constexpr (SEGMENTED) {
      const State before = block.exclusive_scan(Op{fold}, State{value, any_start}, total);
      if (starts[share.end / 32] >> share.end % 32 & 1) total = {fold.seed(), true};  // It ends with a boundary.
      return before;
    } else {
      return block.exclusive_scan(fold, value, total);
    }
  }

  // The second pass: fills results() with result(state), starting from what comes before this thread's items.
  template <bool EXCLUSIVE, class Make> WK_DEVICE void scan_items(const Fold& fold, const Share& share, Value value, Make result) {
    walk<true>(share, [&](const In& item, int at, bool is_start) {
      const Value before = is_start ? fold.seed() : value;
      value = fold.combine(before, fold.lift(item, share.base + at));
      return result(EXCLUSIVE ? before : value);
    });
  }

 private:
  template <bool WRITE, class Step> WK_DEVICE void walk(const Share& share, Step step) {
    const int each = SEGMENTED ? ITEMS : share.each, first = threadIdx.x * each;
    const int begin = max(first, share.begin), end = min(first + each, share.end);
    const auto starts_from = [&](int at) { return SEGMENTED ? starts[at / 32] >> at % 32 : 0; };
    const auto one_by_one = [&](int from, int to) {
#pragma unroll 1
      for (int at = from; at < to; at++) {
        const Result result = step(In(items()[at]), at, starts_from(at) & 1);
        if (WRITE) results()[at] = result;
      }
    };
    int at = SEGMENTED ? min((begin + PACK - 1) / PACK * PACK, max(begin, end)) : first;
    if (SEGMENTED) one_by_one(begin, at);
#pragma unroll sizeof(Value) <= 8 ? 3 : 1
    for (; at + PACK <= end; at += PACK) {
      const auto pack = Pack<In, PACK>::load(items() + at);
      const unsigned bits = starts_from(at);
      Pack<Result, PACK> made;
#pragma unroll
      for (int i = 0; i < PACK; i++) made.item[i] = step(pack.item[i], at + i, bits >> i & 1);
      if (WRITE) made.store(results() + at);
    }
    if (PACK > 1) one_by_one(at, end);
  }
};

}  // namespace wk
