// The k best items of each row, from one read of it.
//
// Items are ranked by code and then by index, so no two are equal. best_of_groups keeps the best key of each 32
// neighbours, then the best of each 32 of those, and so on. A row's k best items lie within its k best groups, since any
// other item has the best of k groups before it. So one block walks down that tree, and looks at 32 k entries a level.
// The one pass over the row does the same work whatever the data.
#pragma once
#include "collectives/memory.cuh"
#include "collectives/network.cuh"
#include "collectives/order.cuh"

namespace wk {

constexpr int GROUP = 32;

// A level of the tree has an entry for each group of the one below. Its rows are padded to whole groups.
WK_DEVICE i64 groups_in(i64 entries) { return (entries + GROUP - 1) / GROUP; }

// `chunks` blocks share a row. The rows of `in` are `pitch` apart.
template <int THREADS, int LOADS, class Order, class Keys = const typename Order::Key*>
__global__ void __launch_bounds__(THREADS)
    best_of_groups(typename Order::Key* out, Keys in, Order order, i64 length, i64 pitch, unsigned chunks) {
  using Key = typename Order::Key;
  constexpr int PACK = pack_items<Key>(), CHUNK = THREADS * LOADS * PACK;
  take_turn();
  const i64 row = blockIdx.x / chunks, skipped = i64(blockIdx.x % chunks) * CHUNK;
  const Keys from = in + row * pitch + skipped;
  Key* const to = out + row * groups_in(groups_in(length)) * GROUP + skipped / GROUP;
  const int count = int(min<i64>(length - skipped, CHUNK));

  const auto reduce = [&](auto load) {
    Pack<Key, PACK> held[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; i++) held[i] = load((i * THREADS + threadIdx.x) * PACK);
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
      auto best = order.code(held[i].item[0]);
#pragma unroll
      for (int k = 1; k < PACK; k++) best = min(best, order.code(held[i].item[k]));
      best = team_least<GROUP / PACK>(best);
      const int at = (i * THREADS + threadIdx.x) * PACK;
      if (at % GROUP == 0 && at < count) to[at / GROUP] = order.key(best);
    }
  };
  // The last item, or pack, stands in for those past the end. It is in the last group already.
  if (is_aligned(from) && count % PACK == 0) {
    reduce([&](int at) { return Pack<Key, PACK>::load(from + min(at, count - PACK)); });
  } else {
    reduce([&](int at) {
      Pack<Key, PACK> pack;
#pragma unroll
      for (int k = 0; k < PACK; k++) pack.item[k] = from[min(at + k, count - 1)];
      return pack;
    });
  }
}

// Keeps the k best of the entries that a block offers it, in shared memory. Entries past `bound` cannot be among them.
template <int THREADS, int ITEMS, class Order, class Index> struct Shortlist {
  using Code = typename Order::Code;
  using Entry = Ranked<Code, Index>;
  enum { ROUND = THREADS * ITEMS, BINS = 256 };

  struct Shared {
    unsigned bins[BINS];
    int size;
    struct { unsigned digit; int wanted, present; } found;
  };

  Shared& shared;
  Entry* entries;  // Room for ROUND more than `spare`.
  int k, spare;
  Entry bound;

  // Adds those of each thread's entries that are `present` and within the bound.
  template <int COUNT> WK_DEVICE void append(const Entry (&offered)[COUNT], unsigned present) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) present &= ~(unsigned(bound < offered[i]) << i);
    if (!ballot(present)) return;
    const int mine = __popc(present), so_far = warp_scan(Sum<int>(), mine);
    int at = shuffle(lane() == WARP - 1 ? atomicAdd(&shared.size, so_far) : 0, WARP - 1) + so_far - mine;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (present >> i & 1) entries[at++] = offered[i];
  }

  // Leaves the k best of key(index(0)) to key(index(count - 1)), or all of them if they are fewer, in any order.
  // An index of `length` or more stands for no key.
  template <class Keys, class Indices>
  WK_DEVICE void choose(Keys key, i64 length, const Order& order, i64 count, Indices index) {
    if (threadIdx.x == 0) shared.size = 0;
    __syncthreads();
    for (i64 first = 0; first < count; first += ROUND) {
      Entry offered[ITEMS];
      unsigned present = 0;
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        const i64 number = first + i * THREADS + threadIdx.x;
        const Index at = index(Index(min(number, count - 1)));
        offered[i] = {order.code(key(min(at, Index(length - 1)))), at};
        present |= unsigned(number < count && at < length) << i;
      }
      append(offered, present);
      __syncthreads();
      const int size = shared.size;
      __syncthreads();
      if (size > (first + ROUND < count ? spare : k)) trim(size, length);
    }
  }

  // Lowers the bound until exactly k entries are within it, and drops the others.
  WK_DEVICE void trim(int size, i64 length) {
    // Those that agree with `prefix` in the bits of `known` are in doubt, and `wanted` of them will stay.
    Entry prefix = {0, 0}, known = {0, 0};
    int wanted = k;
    const int index_bits = (63 - __clzll(length - 1)) / 8 * 8 + 8;
#pragma unroll 1
    for (int bit = index_bits + Order::BITS - 8;; bit -= 8) {
      const bool in_code = bit >= index_bits;
      const int shift = in_code ? bit - index_bits : bit;
      if (threadIdx.x < BINS) shared.bins[threadIdx.x] = 0;
      __syncthreads();
      for (int i = threadIdx.x; i < size; i += THREADS) {
        const Entry it = entries[i];
        if ((it.code & known.code) == prefix.code && (it.index & known.index) == prefix.index)
          atomicAdd(&shared.bins[unsigned(in_code ? it.code >> shift : it.index >> shift) % BINS], 1u);
      }
      __syncthreads();
      if (warp() == 0) find_bin(wanted);
      __syncthreads();
      if (in_code) prefix.code |= Code(shared.found.digit) << shift, known.code = ~Code(0) << shift;
      else prefix.index |= Index(shared.found.digit) << shift, known.index = ~Index(0) << shift;
      wanted = shared.found.wanted;
      if (wanted == shared.found.present) break;
    }
    const Entry found = {prefix.code | (~known.code & Order::ALL), prefix.index | ~known.index};
    bound = pick(found < bound, found, bound);

    if (threadIdx.x == 0) shared.size = 0;
    for (int first = 0; first < size; first += 4 * THREADS) {  // What stays is never written past what has been read.
      Entry held[4];
      unsigned present = 0;
#pragma unroll
      for (int i = 0; i < 4; i++) {
        const int at = first + i * THREADS + threadIdx.x;
        held[i] = entries[min(at, size - 1)];
        present |= unsigned(at < size) << i;
      }
      __syncthreads();
      append(held, present);
    }
    __syncthreads();
  }

  // One warp finds the bin in which the count reaches `wanted`.
  WK_DEVICE void find_bin(int wanted) {
    constexpr int EACH = BINS / WARP;
    int counts[EACH], sum = 0;
#pragma unroll
    for (int i = 0; i < EACH; i++) sum += counts[i] = shared.bins[lane() * EACH + i];
    wanted -= warp_scan(Sum<int>(), sum) - sum;
#pragma unroll
    for (int i = 0; i < EACH; i++) {
      if (0 < wanted && wanted <= counts[i]) shared.found = {unsigned(lane() * EACH + i), wanted, counts[i]};
      wanted -= counts[i];
    }
  }

  // A bitonic network in which every comparison has the same direction, so that it can leave out those past the end.
  WK_DEVICE void sort() {
    for (int half = 1; half < k; half *= 2) {
      for (int distance = half; distance; distance /= 2) {
        for (int pair = threadIdx.x; 2 * (pair & -distance) + distance < k; pair += THREADS) {
          const int low = pair + (pair & -distance), high = low ^ (distance == half ? 2 * half - 1 : distance);
          if (high >= k) continue;
          const Entry a = entries[low], b = entries[high];
          if (b < a) entries[low] = b, entries[high] = a;
        }
        // Until a step reaches further, a warp touches only its own entries.
        if (distance > WARP || (distance == 1 && half >= WARP)) __syncthreads();
        else sync_warp();
      }
    }
    __syncthreads();
  }
};

// A block takes a row. `tree` holds `levels` levels, the lowest first, and the top one has more than k entries a row.
template <int THREADS, int ITEMS, class Order, class Index, class Out = i64, class Keys = const typename Order::Key*>
__global__ void WK_BOUNDS(THREADS, 1024 / THREADS)
    top_of_tree(typename Order::Key* values, Out* indices, Keys in, const typename Order::Key* tree,
                Order order, int levels, i64 length, int k, int spare) {
  using List = Shortlist<THREADS, ITEMS, Order, Index>;
  using Entry = typename List::Entry;
  __shared__ typename List::Shared shared;
  List list = {shared, dynamic_shared<Entry>(), k, spare, {Order::ALL, ~Index(0)}};
  Index* const groups = dynamic_shared<Index>((List::ROUND + spare) * sizeof(Entry));
  const i64 row = blockIdx.x;
  take_turn();

#pragma unroll 1
  for (int level = levels; level >= 0; level--) {
    const auto* keys = tree;
    if constexpr (!IS_STRIDED<Keys>) keys = in + row * length;
    i64 entries = length;
    for (i64 below = 0, skipped = 0; below < level; below++) {
      entries = groups_in(entries);
      keys = tree + skipped + row * groups_in(entries) * GROUP;
      skipped += gridDim.x * groups_in(entries) * GROUP;
    }
    const bool top = level == levels;
    const auto index = [&](Index i) { return top ? i : groups[i / GROUP] * GROUP + i % GROUP; };
    const auto key = [&](Index at) { return *(IS_STRIDED<Keys> && level == 0 ? &in[row * length + at] : keys + at); };
    list.choose(key, entries, order, top ? entries : k * GROUP, index);
    if (level == 0) break;
    for (int i = threadIdx.x; i < k; i += THREADS) groups[i] = list.entries[i].index;
    // Each chosen group has an item within this bound, so k items are.
    list.bound.index = min(list.bound.index, Index(entries - 1)) * GROUP + (GROUP - 1);
  }

  list.sort();
  for (int i = threadIdx.x; i < k; i += THREADS) {
    const i64 index = list.entries[i].index;
    values[row * k + i] = in[row * length + index];
    indices[row * k + i] = index;
  }
}

// A warp takes a row of up to WARP * ITEMS items, and picks the best that is left k times, for k up to WARP.
template <int THREADS, int ITEMS, class Order, class Out = i64, class Keys = const typename Order::Key*>
__global__ void WK_BOUNDS(THREADS, 2)
    top_of_short(typename Order::Key* values, Out* indices, Keys in, Order order, i64 rows, int length, int k) {
  using Code = typename Order::Code;
  const i64 row = i64(blockIdx.x) * (THREADS / WARP) + warp();
  if (row >= rows) return;
  // A place past the row has the worst code and a larger index than any item, so it loses every tie.
  Ranked<Code, unsigned> items[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    const int at = i * WARP + lane();
    const Code code = order.code(in[row * length + min(at, length - 1)]);
    items[i] = {at < length ? code : Order::ALL, unsigned(at)};
  }
  sort_runs<ITEMS>(items);

  unsigned picked = 0;
  for (int turn = 0; turn < k; turn++) {
    const Code best = team_least(items[0].code);
    const unsigned index = team_least(items[0].code == best ? items[0].index : ~0u);
    if (lane() == turn) picked = index;
    const bool mine = items[0].index == index;
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (mine) items[i] = i + 1 < ITEMS ? items[i + 1] : Ranked<Code, unsigned>{Order::ALL, ~0u};
  }
  if (lane() >= k) return;
  values[row * k + lane()] = in[row * length + picked];
  indices[row * k + lane()] = picked;
}

}  // namespace wk
