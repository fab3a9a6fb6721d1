// Sorts segments that fit a warp or a block, and lists the longer ones for sort_radix.cuh.
//
// sort_short looks at every segment. It sorts the short ones with a network, and lists each of the others by its length.
// sort_middling keeps a segment in shared memory through all the passes of a radix sort. Both have read all of a segment
// before they write to it, so `out` may be `in`. An argsort has no `keys_out`.
#pragma once
#include "collectives/network.cuh"
#include "collectives/segments.cuh"
#include "sort_radix.cuh"

namespace wk {

// Sorts as many segments at once as the warp has teams. Each lane of a team has a part of ITEMS items of its segment.
template <int ITEMS, class Order, class Values> struct ShortSort {
  using Key = typename Order::Key;
  using Code = typename Order::Code;
  using Word = typename Values::Word;
  struct alignas(16) Part {
    i64 start;
    int left, before;  // The segment's items from here on, and before here.
  };

  Part parts[WARP];
  Code stage[WARP * (ITEMS + 1)];  // Memory is read by rows of the warp, and the network wants a lane's items together.

  WK_DEVICE Code& by_row(int i) { return stage[lane() + lane() / ITEMS + i * (WARP + WARP / ITEMS)]; }
  WK_DEVICE Code& by_lane(int i) { return stage[lane() * (ITEMS + 1) + i]; }
  WK_DEVICE Part part_in_row(int i) const {
    return Pack<Part, 1>::load(parts + lane() / ITEMS + i * (WARP / ITEMS)).item[0];
  }

  // At the start, parts[n] is the whole segment of team n.
  WK_DEVICE void run(Key* keys_out, Word* values_out, const Key* keys_in, const Word* values_in, const Order& order,
                     int team) {
    const Part segment = parts[lane() >> (31 - __clz(team))];
    const int before = (lane() & (team - 1)) * ITEMS, column = lane() % ITEMS;
    const Part own = {segment.start + before, segment.left - before, before};
    sync_warp();
    parts[lane()] = own;
    sync_warp();

    Key keys[ITEMS];
    const Key* const from = fixed(keys_in + column);
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      const Part part = part_in_row(i);
      keys[i] = column < part.left ? from[part.start] : 0;
    }
    bool plain = !Values::EXIST;
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      by_row(i) = order.code(keys[i]);
      plain &= order.is_plain(keys[i]);
    }
    sync_warp();

    if (!Values::EXIST && !ballot(!plain)) {
      rearrange(team, own, [](Code code, int) { return code; }, [](Code code) { return code; });
      Key* const to = fixed(keys_out + column);
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        const Part part = part_in_row(i);
        const Key key = order.key(by_row(i));
        if (column < part.left) to[part.start] = key;
      }
      return;
    }
    if constexpr (sizeof(Key) <= 2)
      rearrange(team, own, [](Code code, int place) { return code << 16 | place; }, [](Code both) { return both & 0xffff; });
    else
      rearrange(team, own, [](Code code, unsigned place) { return Ranked<Code, unsigned>{code, place}; },
                [](auto both) { return both.index; });
    const auto move = [&](int i) {
      const Part part = part_in_row(i);
      return Move{part.start - part.before, part.before + column, column < part.left ? int(by_row(i)) : -1};
    };
    if (!Values::ARE_INDICES) permute<ITEMS, wk::Values<Key, 1>>(keys_out, keys_in, move, [] { sync_warp(); });
    sync_warp();  // Only to keep the compiler from holding on to every move.
    permute<ITEMS, Values>(values_out, values_in, move, [] { sync_warp(); });
  }

  // Sorts wrap(code, place) within each team, and leaves unwrap() of them in the stage.
  template <class Wrap, class Unwrap> WK_DEVICE void rearrange(int team, const Part& own, Wrap wrap, Unwrap unwrap) {
    decltype(wrap(0, 0)) items[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; i++) items[i] = wrap(pick(i < own.left, by_lane(i), +Order::ALL), own.before + i);
    team_sort(items, team);
#pragma unroll
    for (int i = 0; i < ITEMS; i++) by_lane(i) = unwrap(items[i]);
    sync_warp();
  }
};

// Lists the warp's segments that are `wanted`, and gives this lane's number in the list.
WK_DEVICE u64 enlist(u64* listed, bool wanted) {
  const Lanes lanes = ballot(wanted);
  const u64 first = lanes && lane() == 0 ? atomicAdd(listed, u64(count_of(lanes))) : 0;
  return lanes ? shuffle(first, 0) + count_of(lanes & lanes_below()) : 0;
}

// For Blackwell the assembler needs more registers than six blocks leave.
#if __CUDA_ARCH__ >= 1000
constexpr int SHORT_KEY_BLOCKS = __CUDA_ARCH__ >= 1200 ? 4 : 5;
#else
constexpr int SHORT_KEY_BLOCKS = 6;
#endif

// Each warp looks at `per_warp` segments. Those of up to SMALL items are listed in `small`, those of up to LARGE in
// `large`, and the tiles of the rest in `owners`. Only overlapping segments can overfill a list, and they are left out.
template <int THREADS, int ITEMS, int SMALL, int LARGE, class Order, class Values, class Offset>
__global__ void WK_BOUNDS(THREADS, Values::EXIST ? 4 : SHORT_KEY_BLOCKS)
    sort_short(typename Order::Key* keys_out, typename Values::Word* values_out, const typename Order::Key* keys_in,
               const typename Values::Word* values_in, Order order, const Offset* offsets, i64 segments, i64 length,
               i64 items, int per_warp, Ledger* ledger, Span* small, Span* large, LongSegment* owners, int tile) {
  __shared__ ShortSort<ITEMS, Order, Values> of_warp[THREADS / WARP];
  auto& sorter = of_warp[uniform(warp())];
  take_turn();
  const Boundaries<Offset> cuts = {offsets, segments, length, items};
  const i64 thread = i64(blockIdx.x) * THREADS + threadIdx.x, number = thread / WARP * per_warp + lane();
  Span span = {0, 0};
  if (lane() < per_warp && number < segments) span = {cuts[number], cuts[number + 1] - cuts[number]};

  if (offsets) {  // Items outside all segments stay where they are, and have no index.
    const i64 head = cuts[0], tail = max(cuts[segments], head);
#pragma unroll 1
    for (i64 i = thread; i < head + items - tail; i += i64(gridDim.x) * THREADS) {
      const i64 at = i < head ? i : i - head + tail;
      if (!Values::ARE_INDICES) keys_out[at] = keys_in[at];
      Values::copy(values_out, at, values_in, at + 1, -1);
    }
  }

  if (ballot(span.length > WARP * ITEMS)) {
    const int kind = (span.length > WARP * ITEMS) + (span.length > SMALL) + (span.length > LARGE);
    const auto room = [&](int shorter) { return u64(min(segments, items / (shorter + 1))); };
    if (const u64 at = enlist(&ledger->listed[0], kind == 1); kind == 1 && at < room(WARP * ITEMS)) small[at] = span;
    if (const u64 at = enlist(&ledger->listed[1], kind == 2); kind == 2 && at < room(SMALL)) large[at] = span;
    const u64 at = enlist(&ledger->listed[2], kind == 3);
    const u64 tiles = kind == 3 && at < room(LARGE) ? (span.length + tile - 1) / tile : 0;
    const u64 first = tiles ? atomicAdd(&ledger->tiles_asked, tiles) : 0;
    const bool fits = tiles && first + tiles <= items / tile + room(LARGE);
    if (fits) atomicMax(&ledger->tiles, first + tiles);
    for (Lanes lanes = ballot(fits); lanes; lanes ^= Lanes(1) << last_of(lanes)) {
      const LongSegment segment = shuffle(LongSegment{span, unsigned(first), unsigned(at)}, last_of(lanes));
#pragma unroll 1
      for (unsigned i = lane(); i64(i) * tile < segment.span.length; i += WARP) owners[segment.first_tile + i] = segment;
    }
  }

  // The longest that is left sets the size of the teams, and shorter ones fill the teams that are to spare.
  int left = span.length > WARP * ITEMS ? 0 : int(max<i64>(span.length, 0));
  while (const int longest = ~team_least(~unsigned(left))) {
    const int team = longest <= ITEMS ? 1 : 2 << (31 - __clz((longest - 1) / ITEMS));
    const bool needs_it = 2 * left > team * ITEMS;
    const Lanes needing = ballot(needs_it), others = ballot(left && !needs_it);
    const int rank = needs_it ? count_of(needing & lanes_below()) : count_of(needing) + count_of(others & lanes_below());
    sync_warp();
    if (lane() >= count_of(needing | others)) sorter.parts[lane()] = {0, 0, 0};
    if (left) sorter.parts[rank] = {span.start, left, 0};
    if (rank * team < WARP) left = 0;
    sync_warp();
    sorter.run(keys_out, values_out, keys_in, values_in, order, team);
  }
}

// Sorts the first *listed segments of `list`, which has room for `rows`. With no list it sorts that many rows.
template <int THREADS, int ITEMS, int BLOCKS, class Order, class Values>
__global__ void WK_BOUNDS(THREADS, BLOCKS)
    sort_middling(typename Order::Key* keys_out, typename Values::Word* values_out, const typename Order::Key* keys_in,
                  const typename Values::Word* values_in, Order order, int first_bit, int passes, const Ledger* ledger,
                  int kind, const Span* list, i64 rows, i64 length) {
  using Key = typename Order::Key;
  __shared__ Ranking<THREADS> ranking;
  Key* const tile_keys = dynamic_shared<Key>();
  // Where each key was at first. Each pass moves these from one half to the other, so they need no registers.
  unsigned short* const halves = dynamic_shared<unsigned short>(THREADS * ITEMS * sizeof(Key));
  take_turn();

  const i64 segments = uniform(list ? min<i64>(ledger->listed[kind], rows) : rows);
  for (i64 number = blockIdx.x; number < segments; number += gridDim.x) {
    const Span span = list ? list[number] : Span{number * length, length};
    const int count = uniform(int(span.length)), warp_rows = (count + THREADS - 1) / THREADS;
    const int first = warp() * warp_rows * WARP + lane();
    const int held = min((count - first + WARP - 1) / WARP, warp_rows);
    Key keys[ITEMS];
    int half = 0;
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      keys[i] = i < held ? (keys_in + span.start + first)[i * WARP] : 0;
      if (Values::EXIST && i < held) halves[first + i * WARP] = first + i * WARP;
    }

#pragma unroll 1
    for (int shift = first_bit; shift < first_bit + passes * DIGIT_BITS; shift += DIGIT_BITS) {
      Digit<Order> digit(order, shift);
      unsigned* const counters = ranking.counters();
      ranking.clear();
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        if (i % 4 == 0 && i >= warp_rows) break;
        if (i < held) ranking.count(counters, digit(keys[i]));
      }
      __syncthreads();
      ranking.allot(ranking.total());
      __syncthreads();
      const int minus_one = ranking.forget(digit, keys);
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        if (i >= warp_rows) break;
        const unsigned place = ranking.place(counters, digit(keys[i]), minus_one);
        if (i >= held) continue;
        tile_keys[place] = keys[i];
        if (Values::EXIST) halves[THREADS * ITEMS - half + place] = halves[half + first + i * WARP];
      }
      half = THREADS * ITEMS - half;
      __syncthreads();
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        if (i % 4 == 0 && i >= warp_rows) break;
        if (i < held) keys[i] = tile_keys[first + i * WARP];
      }
    }

#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (!Values::ARE_INDICES && i < held) (keys_out + span.start + first)[i * WARP] = keys[i];
    const auto move = [&](int i) {
      return Move{span.start, first + i * WARP, i < held ? halves[half + first + i * WARP] : -1};
    };
    permute<ITEMS, Values>(values_out, values_in, move, [] { __syncthreads(); });
    if (Values::EXIST) __syncthreads();
  }
}

// Sorts a few thousand keys in one step, with every multiprocessor: a key's place is the number of keys that go before it.
// Each block finds that for one key a lane, and its warps share out the row. Here `out` must not be `in`.
template <int THREADS, class Order, class Values>
__global__ void __launch_bounds__(THREADS)
    sort_by_counting(typename Order::Key* keys_out, typename Values::Word* values_out, const typename Order::Key* keys_in,
                     const typename Values::Word* values_in, Order order, int length) {
  using Code = typename Order::Code;
  constexpr int WARPS = THREADS / WARP, LOADS = 4, PACK = pack_items<Code>();
  __shared__ struct { alignas(16) Code codes[WARPS][LOADS][WARP]; } stage;
  __shared__ int of_warp[WARPS][WARP];
  take_turn();
  const int chunks = (length + WARP - 1) / WARP, own_chunk = blockIdx.x % chunks, own = own_chunk * WARP + lane();
  const i64 start = i64(blockIdx.x / chunks) * length;
  const auto key = keys_in[start + min(own, length - 1)];
  const Code mine = order.code(key);

  int before = 0;
  for (int first = warp(); first < chunks; first += WARPS * LOADS) {
    sync_warp();
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
      const int at = (first + i * WARPS) * WARP + lane();
      const Code code = order.code(keys_in[start + min(at, length - 1)]);
      stage.codes[warp()][i][lane()] = at < length ? code : Order::ALL;
    }
    sync_warp();
#pragma unroll 1
    for (int i = 0, chunk = first; i < LOADS && chunk < chunks; i++, chunk += WARPS) {
      const auto count = [&](auto goes_before) {
#pragma unroll 8
        for (int j = 0; j < WARP; j += PACK) {
          const auto theirs = Pack<Code, PACK>::load(&stage.codes[warp()][i][j]);
#pragma unroll
          for (int k = 0; k < PACK; k++) before += goes_before(theirs.item[k], j + k);
        }
      };
      if (chunk < own_chunk) count([&](Code theirs, int) { return theirs <= mine; });
      else if (chunk > own_chunk) count([&](Code theirs, int) { return theirs < mine; });
      else count([&](Code theirs, int other) { return other < lane() ? theirs <= mine : theirs < mine; });
    }
  }
  of_warp[warp()][lane()] = before;
  __syncthreads();
  if (warp() || own >= length) return;
#pragma unroll
  for (int w = 1; w < WARPS; w++) before += of_warp[w][lane()];
  if (!Values::ARE_INDICES) keys_out[start + before] = key;
  Values::copy(values_out, start + before, values_in, start, own);
}

}  // namespace wk
