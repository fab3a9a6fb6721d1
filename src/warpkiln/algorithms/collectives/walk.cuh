// Deals the items of several arrays of one shape out to threads. calls/walk.py chooses the order.
//
// Each row along the innermost axis is cut into pieces, and a team of lanes takes a piece. So a thread works out one
// place, and reaches all its items in each array from there by that array's innermost stride.
#pragma once
#include "strided.cuh"

namespace wk {

// Where a thread's items are along a row: `left` items remain from its first, and its packs are `jump` items apart.
struct Spacing {
  int left, apart, jump;
};

// A thread's PACKS * PACK items of one array, which is an input if T is const.
template <class T, int PACK, int PACKS> struct Run {
  using Item = typename WithoutConst<T>::type;
  using Items = Pack<Item, PACK>;
  enum { COUNT = PACKS * PACK };
  struct Held {
    Items pack[PACKS];
    WK_DEVICE Item& operator[](int i) { return pack[i / PACK].item[i % PACK]; }
    WK_DEVICE const Item& operator[](int i) const { return pack[i / PACK].item[i % PACK]; }
  };

  T* first;
  i64 stride;
  Spacing spacing;

  WK_DEVICE Run shifted(i64 bytes) const { return {moved(first, bytes), stride, spacing}; }
  WK_DEVICE int place(int i) const { return i / PACK * spacing.jump + i % PACK * spacing.apart; }
  WK_DEVICE bool has(int i) const { return place(i) < spacing.left; }

  // The first item stands in for those past the row's end.
  WK_DEVICE T* address(int i) const { return moved(first, (has(i) ? place(i) : 0) * stride); }

  // Whether all its items can move in packs.
  WK_DEVICE bool is_packed() const { return PACK > 1 && stride == sizeof(T) && spacing.apart == 1 && has(COUNT - 1) && Items::fits(first); }

  WK_DEVICE Held load_packs() const {
    Held held;
#pragma unroll
    for (int k = 0; k < PACKS; k++) held.pack[k] = Items::load(first + k * spacing.jump);
    return held;
  }

  WK_DEVICE Held load_items() const {
    Held held;
#pragma unroll
    for (int i = 0; i < COUNT; i++) held[i] = *address(i);
    return held;
  }

  WK_DEVICE Held load() const {
    if (is_packed()) return load_packs();
    if (stride != 0) return load_items();
    Held held;
    const Item item = *first;
#pragma unroll
    for (int i = 0; i < COUNT; i++) held[i] = item;
    return held;
  }

  WK_DEVICE void store(const Held& held) const {
    if (is_packed()) {
#pragma unroll
      for (int k = 0; k < PACKS; k++) held.pack[k].store(first + k * spacing.jump);
      return;
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (has(i)) *moved(first, place(i) * stride) = held[i];
  }
};

template <class T, int N> struct Walked {
  T* base;
  i64 stride, weights[N];
};

// A thread's place in every array. It has no items unless `spacing.left` is positive.
template <int PACK, int PACKS, int N> struct Stop {
  Quotients<N> quotients;
  int in_piece;
  Spacing spacing;

  template <class T> WK_DEVICE Run<T, PACK, PACKS> in(const Walked<T, N>& array) const {
    return {moved(array.base, quotients.dot(array.weights) + in_piece * array.stride), array.stride, spacing};
  }
};

// The pieces have N axes, of which one runs along the rows.
template <int N> struct Walk {
  Extents<N> extents;
  i64 along_row[N], pieces, length, team_bits;
  i64 in_packs;  // Whether a thread's items are neighbours. If not, those of neighbouring lanes are.

  template <int PACK, int PACKS> WK_DEVICE Stop<PACK, PACKS, N> stop(i64 thread) const {
    const i64 piece = thread >> int(team_bits);
    const int team = 1 << int(team_bits), in_piece = (int(thread) & (team - 1)) * (in_packs ? PACK : 1);
    const auto quotients = extents.of(piece);
    const i64 left = piece < pieces ? length - quotients.dot(along_row) - in_piece : 0;
    return {quotients, in_piece, {int(min<i64>(left, 1 << 30)), in_packs ? 1 : team, team * PACK}};
  }
};

// Calls `job` with each thread's run in every array.
template <int THREADS, int PACK, int PACKS, int N, class Job, class... Ts>
__global__ void __launch_bounds__(THREADS) walk(Walk<N> order, Job job, Walked<Ts, N>... arrays) {
  const auto stop = order.template stop<PACK, PACKS>(i64(blockIdx.x) * THREADS + threadIdx.x);
  if (stop.spacing.left > 0) job(stop.in(arrays)...);
}

struct Copy {
  template <class To, class From> WK_DEVICE void operator()(const To& to, const From& from) const {
    const auto loaded = from.load();
    typename To::Held held;
    copy_bytes(held, loaded);
    to.store(held);
  }
};

}  // namespace wk
