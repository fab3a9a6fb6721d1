// Arrays with any strides, read and written in place. calls/strides.py fills in these structs, word by word.
//
// Axes are listed from the innermost outwards, and strides are in bytes. An item's number in C order is divided by one
// extent after another, and its offset is a weighted sum of those quotients, so no remainder is ever worked out.
#pragma once
#include "memory.cuh"

namespace wk {

// Divides any number from 0 to 2^63 - 1 exactly, with one multiplication.
struct Divisor {
  u64 reciprocal;
  i64 bits;
  WK_DEVICE i64 quotient(i64 n) const { return i64(__umul64hi(reciprocal, u64(n) << 1) >> int(bits)); }
};

template <int N> struct Quotients {
  i64 of[N];

  WK_DEVICE i64 dot(const i64 (&weights)[N]) const {
    i64 sum = 0;
#pragma unroll
    for (int axis = 0; axis < N; axis++) sum += of[axis] * weights[axis];
    return sum;
  }
};

// Up to N axes. The outermost one's extent is not needed.
template <int N> struct Extents {
  i64 divisions;
  Divisor by[N - 1];

  WK_DEVICE Quotients<N> of(i64 number) const {
    Quotients<N> quotients = {{number}};
#pragma unroll
    for (int axis = 1; axis < N; axis++)
      if (axis <= int(divisions)) quotients.of[axis] = by[axis - 1].quotient(quotients.of[axis - 1]);
    return quotients;
  }
};

template <int N> struct Axes {
  Extents<N> extents;
  i64 weights[N], innermost;  // The first weight is the innermost axis's stride.
  WK_DEVICE i64 offset(i64 number) const { return extents.of(number).dot(weights); }
};

// Whether moving along these axes leaves an aligned pack aligned.
template <class Items, int N> WK_DEVICE bool keeps_alignment(const Axes<N>& axes) {
  i64 bits = 0;
#pragma unroll
  for (int axis = 0; axis < N; axis++) bits |= axes.weights[axis];
  return bits % Items::ALIGNMENT == 0;
}

template <class T> WK_DEVICE T* moved(T* address, i64 bytes) { return (T*)((const char*)address + bytes); }

template <class T> struct WithoutConst { using type = T; };
template <class T> struct WithoutConst<const T> { using type = T; };

// Stands in for a pointer into the flattened array.
template <class T, int N> struct Strided {
  using Item = typename WithoutConst<T>::type;
  T* base;
  i64 first;
  Axes<N> axes;

  WK_DEVICE explicit operator bool() const { return base; }
  WK_DEVICE Strided operator+(i64 items) const { return {base, first + items, axes}; }
  WK_DEVICE T& operator[](i64 i) const { return *moved(base, axes.offset(first + i)); }

  template <int COUNT> WK_DEVICE Pack<Item, COUNT> load() const {
    using Items = Pack<Item, COUNT>;
    Items pack = {};
    if (T* const at = start_of<COUNT>()) {
      if (axes.weights[0] == sizeof(T) && Items::fits(at)) return Items::load(at);
#pragma unroll
      for (int i = 0; i < COUNT; i++) pack.item[i] = *moved(at, i * axes.weights[0]);
      return pack;
    }
    // The items are shifted in, since indexing the pack in a loop would put it in memory.
#pragma unroll 1
    for (int i = 0; i < COUNT; i++) {
#pragma unroll
      for (int k = 1; k < COUNT; k++) pack.item[k - 1] = pack.item[k];
      pack.item[COUNT - 1] = (*this)[i];
    }
    return pack;
  }

  // From shared memory.
  template <int COUNT> WK_DEVICE void store(const Item* from) const {
    using Items = Pack<Item, COUNT>;
    if (T* const at = start_of<COUNT>(); at && axes.weights[0] == sizeof(T) && Items::fits(at)) return Items::load(from).store(at);
#pragma unroll 1
    for (int i = 0; i < COUNT; i++) (*this)[i] = from[i];
  }

 private:
  // Null unless the next COUNT items lie along the innermost axis.
  template <int COUNT> WK_DEVICE T* start_of() const {
    const auto quotients = axes.extents.of(first);
    const bool is_whole = COUNT == 1 || first - quotients.of[1] * axes.innermost + COUNT <= axes.innermost;
    return is_whole ? moved(base, quotients.dot(axes.weights)) : nullptr;
  }
};

// Has a team visit items [begin, end) of a tile: the whole packs among them, and the items on either side.
template <int TEAM, int PACK, class Packs, class Items>
WK_DEVICE void visit_range(int begin, int end, int rank, Packs visit_pack, Items visit_item) {
  const int inner = min((begin + PACK - 1) / PACK * PACK, max(begin, end)), outer = max(end / PACK * PACK, inner);
#pragma unroll 4
  for (int at = inner + rank * PACK; at < outer; at += TEAM * PACK) visit_pack(at);
  const int edge = rank < 16 ? begin + rank : outer + rank - 16;
  if (PACK > 1 && rank < 32 && edge < (rank < 16 ? inner : end)) visit_item(edge);
}

template <int TEAM, class T, int N> WK_DEVICE void gather_tile(T* tile, const Strided<const T, N>& from, int begin, int end) {
  constexpr int PACK = pack_items<T>();
  visit_range<TEAM, PACK>(
      begin, end, threadIdx.x, [&](int at) { (from + at).template load<PACK>().store(tile + at); }, [&](int at) { tile[at] = from[at]; });
}

template <class T, int N> WK_DEVICE void warp_store(const Strided<T, N>& to, const T* tile, int begin, int end) {
  constexpr int PACK = pack_items<T>();
  sync_warp();
  visit_range<WARP, PACK>(
      begin, end, lane(), [&](int at) { (to + at).template store<PACK>(tile + at); }, [&](int at) { to[at] = tile[at]; });
}

// It finds out for each pack whether that is aligned.
template <class T, int N> WK_DEVICE bool is_aligned(const Strided<T, N>&) { return true; }
template <class T, int N> WK_DEVICE i64 items_before_aligned(const Strided<T, N>&) { return 0; }
template <class T, int N> WK_DEVICE void prefetch_ahead(const Strided<T, N>&, i64, int, int) {}

}  // namespace wk
