// Sorts long segments with the whole GPU: one read that counts every digit, and then one pass over memory a digit.
//
// In a pass, a block puts a tile in the order of the digit (ranking.cuh), posts how many it has of each, and adds up the
// posts of the segment's earlier tiles, going back until it meets one that already includes all before it. Tiles are
// handed out by a ticket counter, so it only waits for blocks that are running. A post is one word, so it needs no fence.
//
// Ranking with votes bounds a pass's speed. Where equal keys are identical and there are no values, a block first tries
// plain atomics, which NVIDIA's GPUs are seen to serve in the order of the lanes. Nothing promises that, so the block
// checks that the tile came out in order, and does it again with votes if it did not.
#pragma once
#include "collectives/memory.cuh"
#include "collectives/ranking.cuh"

namespace wk {

// What the kernels of one sort count in. It is zeros at the start.
struct Ledger {
  u64 listed[3];  // Segments for a small block, for a large one, and for the whole GPU.
  u64 tiles_asked, tiles;
  unsigned ticket[8];
};

struct Span {
  i64 start, length;
};

// A long segment, and one of its tiles.
struct LongSegment {
  Span span;
  unsigned first_tile, number;
};

// The tiles of rows of one length, or those of the segments that sort_short has listed in `owners`.
template <int TILE> struct Tiles {
  const LongSegment* owners;
  i64 rows, length;

  WK_DEVICE unsigned per_row() const { return unsigned((length + TILE - 1) / TILE); }
  WK_DEVICE unsigned count(const Ledger* ledger) const { return unsigned(owners ? ledger->tiles : rows * per_row()); }
  WK_DEVICE LongSegment owner(unsigned tile) const {
    if (owners) return owners[tile];
    const unsigned row = rows == 1 ? 0 : tile / per_row();
    return {{row * length, length}, row * per_row(), row};
  }
};

// A tile's post for one digit: a count, under two bits that tell its stage. Each pass leaves every post COMPLETE and the
// next one reads the bits shifted by two, so the board is cleared only once.
template <class Count> struct Board {
  enum { ABSENT, OWN, COMPLETE, SHIFT = 8 * sizeof(Count) - 2 };
  Count* column;
  Count turn;

  WK_DEVICE Board(Count* posts, int pass) : column(posts + threadIdx.x), turn(Count(pass % 2 * 2) << SHIFT) {}

  WK_DEVICE void post(unsigned tile, int stage, Count count) const {
    write(column + u64(tile) * DIGITS, (Count(stage) << SHIFT | (count << 2 >> 2)) ^ turn);
  }

  // The sum from the tile before this one back to the nearest COMPLETE post. That of `first` is never OWN.
  template <int AT_ONCE> WK_DEVICE Count before(int tile, int first) const {
    for (Count sum = 0;; tile -= AT_ONCE) {
      Count posts[AT_ONCE];
      const auto at = [&](int i) { return column + u64(unsigned(max(tile - 1 - i, first))) * DIGITS; };
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) posts[i] = read(at(i));
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        while ((posts[i] ^ turn) >> SHIFT == ABSENT) posts[i] = read(at(i));
        sum += posts[i];
        if ((posts[i] ^ turn) >> SHIFT == COMPLETE) return sum << 2 >> 2;
      }
    }
  }

 private:
  static WK_DEVICE Count read(const Count* from) {
#if WK_PTX
    Count word;
    if constexpr (sizeof word == 4) asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(word) : "l"(from) : "memory");
    else asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(from) : "memory");
    return word;
#else
    return __atomic_load_n(from, __ATOMIC_RELAXED);
#endif
  }

  static WK_DEVICE void write(Count* to, Count word) {
#if WK_PTX
    if constexpr (sizeof word == 4) asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(word) : "memory");
    else asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(to), "l"(word) : "memory");
#else
    __atomic_store_n(to, word, __ATOMIC_RELAXED);
#endif
  }
};

// Adds each segment's digits to `totals`, which is [segment][pass][digit], and clears the board. Lanes count in COPIES
// sets of counters, which spares them most conflicts over banks.
template <int THREADS, int COPIES, int TILE, class Order, class Count>
__global__ void __launch_bounds__(THREADS)
    count_digits(Count* totals, Count* board, const typename Order::Key* keys, Order order, int first_bit, int passes,
                 const Ledger* ledger, const LongSegment* owners, i64 rows, i64 length) {
  using Key = typename Order::Key;
  constexpr int MOST_PASSES = sizeof(Key), PACK = pack_items<Key>(), LOADS = 4;
  unsigned* const counters = dynamic_shared<unsigned>();
  for (int i = threadIdx.x; i < MOST_PASSES * DIGITS * COPIES; i += THREADS) counters[i] = 0;
  take_turn();

  const Tiles<TILE> tiles = {owners, rows, length};
  const u64 all = tiles.count(ledger);
  const unsigned begin = all * blockIdx.x / gridDim.x, end = all * (blockIdx.x + 1) / gridDim.x;
  for (u64 i = u64(begin) * DIGITS + threadIdx.x; i < u64(end) * DIGITS; i += THREADS) board[i] = 0;

  const auto count = [&](Key key) {
    const auto code = order.code(key) >> first_bit;
#pragma unroll
    for (int pass = 0; pass < MOST_PASSES; pass++)
      atomicAdd(&counters[(pass * DIGITS + unsigned(code >> pass * DIGIT_BITS) % DIGITS) * COPIES + lane() % COPIES], 1u);
  };
  for (unsigned tile = begin; tile < end;) {
    const LongSegment segment = tiles.owner(tile);
    const i64 skipped = i64(tile - segment.first_tile) * TILE;
    const i64 items = min(segment.span.length - skipped, i64(end - tile) * TILE);
    const Key* const from = keys + segment.span.start + skipped;
    tile += unsigned((items + TILE - 1) / TILE);
    __syncthreads();

    const i64 head = min<i64>(-u64(from) % 16 / sizeof(Key), items), packs = (items - head) / PACK;
    if (threadIdx.x < head) count(from[threadIdx.x]);
    if (const i64 tail = head + packs * PACK + threadIdx.x; tail < items) count(from[tail]);
    for (i64 first = threadIdx.x; first < packs; first += LOADS * THREADS) {
      Pack<Key, PACK> held[LOADS];
#pragma unroll
      for (int i = 0; i < LOADS; i++)
        held[i] = Pack<Key, PACK>::load(from + head + min(first + i * THREADS, packs - 1) * PACK);
#pragma unroll
      for (int i = 0; i < LOADS; i++)
        if (first + i * THREADS < packs)
#pragma unroll
          for (int k = 0; k < PACK; k++) count(held[i].item[k]);
    }
    __syncthreads();

    for (int digit = threadIdx.x; digit < passes * DIGITS; digit += THREADS) {
      Count sum = 0;
#pragma unroll 4
      for (int copy = 0; copy < COPIES; copy++) {
        unsigned& counter = counters[digit * COPIES + (copy + digit * COPIES / 32) % COPIES];
        sum += counter;
        counter = 0;
      }
      if (sum) atomicAdd(totals + u64(segment.number) * passes * DIGITS + digit, sum);
    }
  }
}

// Asks for items to be brought into the L2 cache, where the target can.
template <class T> WK_DEVICE void prefetch([[maybe_unused]] const T* items, [[maybe_unused]] int count) {
#if WK_USE_BULK
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(u64(items) & ~u64(15)), "r"(count * int(sizeof(T))));
#endif
}

// What moves through shared memory beside a key: an index, a value of one word, or a larger value's place in the tile.
template <class Values, class Count>
using Carried = choose<Values::ARE_INDICES, Count, choose<Values::WORDS == 1, typename Values::Word, unsigned short>>;

template <int THREADS, int ITEMS, class Order, class Values, class Count> struct RadixPass {
  using Key = typename Order::Key;
  using Word = choose<Values::ARE_INDICES, Count, typename Values::Word>;
  using Index = choose<Values::ARE_INDICES, typename Values::Word, i64>;
  using Load = Carried<Values, Count>;
  static constexpr int TILE = THREADS * ITEMS;
  static constexpr int LOOK_BACK = 4;  // Posts that are read at once.
  static constexpr bool ALLOWS_ATOMIC_RANKING = !Values::EXIST;
  // Pairs are bound by writes that fill only part of a sector. So their tiles are as large as can be, which leaves no second
  // block to load while one ranks, and each digit's run is written in whole lines. Neither gains anything for keys alone.
  static constexpr bool ARE_PAIRS = Values::WORDS == 1;
  static constexpr int PREFETCH_TILES = 64, LINE = 128 / sizeof(Key) < WARP ? 128 / sizeof(Key) : WARP;

  struct Shared {
    Ranking<THREADS> ranking;
    Count distance[DIGITS];  // From a key's place in the sorted tile to its place in the segment.
    struct alignas(4) { unsigned short begin, end; } runs[DIGITS];
    Count of_digits[DIGITS / WARP];
    LongSegment segment;
    unsigned tile;
  };

  Shared& shared;
  Key* keys_out;
  Word* values_out;
  Index* indices_out;
  const Key* keys_in;
  const Word* values_in;
  Order order;
  int shift;
  Board<Count> board;

  WK_DEVICE Key* tile_keys() const { return dynamic_shared<Key>(); }
  WK_DEVICE Load* tile_loads() const { return dynamic_shared<Load>(TILE * sizeof(Key)); }
  WK_DEVICE i64 skipped() const { return i64(shared.tile - shared.segment.first_tile) * TILE; }

  // A segment's first tile starts each digit where the smaller ones end, and the later tiles inherit that.
  WK_DEVICE void open_segment(const Count* totals) const {
    const Count total = threadIdx.x < DIGITS ? totals[threadIdx.x] : 0, so_far = warp_scan(Sum<Count>(), total);
    if (threadIdx.x < DIGITS && lane() == WARP - 1) shared.of_digits[warp()] = so_far;
    __syncthreads();
    if (threadIdx.x >= DIGITS) return;
    Count before = so_far - total;
    for (int w = 0; w < warp(); w++) before += shared.of_digits[w];
    shared.distance[threadIdx.x] = before;
  }

  // Gives whether the tile came out in order, which only a WHOLE one can fail to. It posts on the first attempt.
  template <bool WHOLE> WK_DEVICE bool sort_tile(int count, bool first_attempt) const {
    const int rows = WHOLE ? ITEMS : (count + THREADS - 1) / THREADS, first = warp() * rows * WARP + lane();
    const int held = WHOLE ? ITEMS : min((count - first + WARP - 1) / WARP, rows);
    const i64 base = shared.segment.span.start + skipped();
    Key keys[ITEMS];
    [[maybe_unused]] Load loads[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; i++) keys[i] = i < held ? (keys_in + base + first)[i * WARP] : 0;
    if constexpr (ARE_PAIRS) {
      if (!Values::ARE_INDICES || values_in) {
#pragma unroll
        for (int i = 0; i < ITEMS; i++) loads[i] = i < held ? (values_in + base + first)[i * WARP] : 0;
      } else {
#pragma unroll
        for (int i = 0; i < ITEMS; i++) loads[i] = Load(skipped() + first + i * WARP);
      }
    }

    if (ARE_PAIRS && threadIdx.x == THREADS - 1 && skipped() + (PREFETCH_TILES + 1) * TILE < shared.segment.span.length) {
      prefetch(keys_in + base + PREFETCH_TILES * TILE, TILE);
      if (values_in) prefetch(values_in + base + PREFETCH_TILES * TILE, TILE);
    }

    Digit<Order> digit(order, shift);
    unsigned* const counters = shared.ranking.counters();
    shared.ranking.clear();
    bool plain = true;
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      if (i < held) shared.ranking.count(counters, digit(keys[i]));
      plain &= order.is_plain(keys[i]);
    }
    __syncthreads();
    const unsigned total = shared.ranking.total();
    const bool posts = first_attempt && threadIdx.x < DIGITS, opens = shared.tile == shared.segment.first_tile;
    if (posts && !opens) board.post(shared.tile, board.OWN, total);
    const unsigned first_place = shared.ranking.allot(total);
    bool hasty = false;
    // Atomics on one counter take turns, so votes are faster if a digit is common.
    if constexpr (ALLOWS_ATOMIC_RANKING && WHOLE) hasty = !__syncthreads_or(!plain || total > TILE / 4);
    else __syncthreads();

    const int minus_one = shared.ranking.forget(digit, keys);
    if (hasty) {
#pragma unroll
      for (int i = 0; i < ITEMS; i++) tile_keys()[shared.ranking.place_hastily(counters, digit(keys[i]))] = keys[i];
    } else {
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        if (i >= rows) break;
        const unsigned place = shared.ranking.place(counters, digit(keys[i]), minus_one);
        if (i >= held) continue;
        tile_keys()[place] = keys[i];
        if constexpr (Values::EXIST) tile_loads()[place] = ARE_PAIRS ? loads[i] : Load(first + i * WARP);
      }
    }

    if (posts) {
      const Count before =
          opens ? shared.distance[threadIdx.x] : board.template before<LOOK_BACK>(shared.tile, shared.segment.first_tile);
      board.post(shared.tile, board.COMPLETE, before + total);
      // Bad offsets can make segments overlap, and then the keys change after they were counted.
      shared.distance[threadIdx.x] = min(before, Count(shared.segment.span.length - total)) - first_place;
      if (ARE_PAIRS) shared.runs[threadIdx.x] = {(unsigned short)first_place, (unsigned short)(first_place + total)};
    }
    bool by_runs = false;  // A warp writes a run alone, so none may be much longer than the others.
    if constexpr (ARE_PAIRS && WHOLE && TILE >= DIGITS * WARP) by_runs = !__syncthreads_or(total > TILE / 32);
    else __syncthreads();
    if (hasty) return !__syncthreads_or(write_tile<true, true>(count, base, by_runs));
    write_tile<WHOLE, false>(count, base, by_runs);
    __syncthreads();
    return true;
  }

  // Gives whether this thread met a key that should have come before its neighbour, by this digit and the lower ones.
  template <bool WHOLE, bool CHECKS> WK_DEVICE bool write_tile(int count, i64 base, bool by_runs) const {
    const i64 start = shared.segment.span.start;
    const int unsorted_bits = 8 * sizeof(order.mask) - DIGIT_BITS - shift;
    Key* const keys = fixed(keys_out + start);
    Word* const values = fixed(values_out + start);
    Index* const indices = fixed(indices_out + start);
    const auto sorted_bits = [&](Key key) { return (Order::ascending(key) ^ order.flip) << unsorted_bits; };
    bool misplaced = false;
    const auto write = [&](int place, Key key, Count to) {
      if (!Values::ARE_INDICES || keys_out) keys[to] = key;
      if constexpr (CHECKS) {
        const Key previous = tile_keys()[place ? place - 1 : 0];
        misplaced |= sorted_bits(key) < sorted_bits(previous);
      }
      if constexpr (Values::WORDS > 1) Values::copy(values_out, start + to, values_in, base, tile_loads()[place]);
      else if (Values::ARE_INDICES && indices_out) indices[to] = tile_loads()[place];
      else if (Values::EXIST) values[to] = tile_loads()[place];
    };

    if (by_runs) {
      const unsigned skew = unsigned(u64(keys) / sizeof(Key));
#pragma unroll 2
      for (int digit = warp(); digit < DIGITS; digit += THREADS / WARP) {
        const int begin = shared.runs[digit].begin, end = shared.runs[digit].end;
        const Count distance = shared.distance[digit];
        const int from = begin - int((unsigned(distance) + begin + skew) % LINE) + lane();
#pragma unroll 1
        for (int row = from; row < end; row += 3 * WARP)
#pragma unroll
          for (int i = 0; i < 3; i++)
            if (const int place = row + i * WARP; (i || place >= begin) && place < end)
              write(place, tile_keys()[place], distance + place);
      }
      return misplaced;
    }
    const Digit<Order> digit(order, shift);
#pragma unroll(Values::WORDS > 1 ? 1 : WHOLE ? 8 : 4)
    for (int i = 0; i < (WHOLE ? ITEMS : (count + THREADS - 1 - int(threadIdx.x)) / THREADS); i++) {
      const int place = i * THREADS + threadIdx.x;
      const Key key = tile_keys()[place];
      write(place, key, shared.distance[digit(key)] + place);
    }
    return misplaced;
  }
};

// An argsort keeps its indices as Count between passes: the first has no `values_in`, and the last has `indices_out`.
template <int THREADS, int ITEMS, int BLOCKS, class Order, class Values, class Count,
          class Pass = RadixPass<THREADS, ITEMS, Order, Values, Count>>
__global__ void WK_BOUNDS(THREADS, BLOCKS)
    radix_pass(typename Order::Key* keys_out, typename Pass::Word* values_out, typename Pass::Index* indices_out,
               const typename Order::Key* keys_in, const typename Pass::Word* values_in, Order order, int first_bit,
               int pass, int passes, const Count* totals, Count* board, Ledger* ledger, const LongSegment* owners,
               i64 rows, i64 length) {
  __shared__ typename Pass::Shared shared;
  const Pass it = {shared, keys_out, values_out, indices_out, keys_in, values_in, order,
                   first_bit + pass * DIGIT_BITS, {board, pass}};
  take_turn();
  const Tiles<Pass::TILE> tiles = {owners, rows, length};
  for (;;) {
    if (threadIdx.x == 0) {
      const unsigned ticket = atomicAdd(&ledger->ticket[pass], 1u);
      shared.tile = ticket < tiles.count(ledger) ? ticket : ~0u;
      if (shared.tile != ~0u) shared.segment = tiles.owner(ticket);
    }
    __syncthreads();
    if (uniform(shared.tile) == ~0u) return;
    if (uniform(int(it.skipped() == 0))) it.open_segment(totals + (u64(shared.segment.number) * passes + pass) * DIGITS);
    const int count = uniform(int(min<i64>(shared.segment.span.length - it.skipped(), Pass::TILE)));
    if (count < Pass::TILE || !it.template sort_tile<true>(count, true))
      it.template sort_tile<false>(count, count < Pass::TILE);
  }
}

// A sort in place with an odd number of passes starts from a copy.
template <int THREADS, class Word>
__global__ void __launch_bounds__(THREADS) copy_items(Word* out, const Word* in, i64 words) {
  take_turn();
#pragma unroll 8
  for (i64 i = i64(blockIdx.x) * THREADS + threadIdx.x; i < words; i += i64(gridDim.x) * THREADS) out[i] = in[i];
}

}  // namespace wk
