// The order of numbers, and the values that travel with them.
//
// Kernels hold a key as its bits, and compare its code: an unsigned integer that is smaller for a key that goes earlier.
// As in NumPy, both zeros have one code, and every NaN has the largest. So a code does not always tell the key.
#pragma once
#include "warp.cuh"

// HIP reads a second bound as waves and not as blocks.
#if WK_PTX
#define WK_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#else
#define WK_BOUNDS(threads, blocks) __launch_bounds__(threads)
#endif

namespace wk {

// INFINITE holds the bits of a float type's infinity, and is 0 for integers. ordering.py fills in the fields.
template <class Bits, bool SIGNED, u64 INFINITE> struct Order {
  using Key = Bits;
  using Code = choose<sizeof(Key) == 8, u64, unsigned>;
  static constexpr int BITS = 8 * sizeof(Key);
  static constexpr bool IS_FLOAT = INFINITE;
  static constexpr Code SIGN = Code(1) << (BITS - 1), ALL = SIGN | (SIGN - 1);

  Code flip;  // ALL for a descending order, otherwise 0.
  Code mask;  // The bits that count.

  WK_DEVICE Code code(Key key) const { return (ascending(key) ^ flip) & mask; }

  // Whether key(code(it)) is it. Among such keys, equal ones are identical, so no sort of them can be seen to be unstable.
  WK_DEVICE bool is_plain(Key key) const { return mask == ALL && (!INFINITE || (key != SIGN && (key & ~SIGN) <= INFINITE)); }

  // A key that has this code.
  WK_DEVICE Key key(Code code) const {
    code ^= flip;
    return Key(code ^ (INFINITE && !(code & SIGN) ? ALL : SIGNED ? SIGN : 0));
  }

  static WK_DEVICE Code ascending(Code bits) {
    if constexpr (!INFINITE) return SIGNED ? bits ^ SIGN : bits;
#if WK_PTX
    if constexpr (BITS == 32) {
      const float value = __fadd_rn(__uint_as_float(bits), 0.0f);  // One instruction turns -0 into 0.
      return value != value ? ALL : __float_as_uint(value) ^ (__float_as_int(value) >> 31 | SIGN);
    }
#endif
    return (bits & ~SIGN) > INFINITE ? ALL : bits > SIGN ? bits ^ ALL : bits | SIGN;
  }
};

// A value of any type is COUNT words. With none, there are no values.
template <class Bits, int COUNT> struct Values {
  using Word = Bits;
  static constexpr int WORDS = COUNT;
  static constexpr bool ARE_INDICES = false, EXIST = COUNT > 0;

  static WK_DEVICE void copy(Word* out, i64 to, const Word* in, i64 start, i64 from) {
#pragma unroll COUNT <= 16 ? 16 : 4
    for (int word = 0; word < COUNT; word++) out[to * COUNT + word] = in[(start + from) * COUNT + word];
  }
};

// The values of an argsort, which are read from nowhere: each key's first place in its segment.
template <class Index> struct IndicesOf {
  using Word = Index;
  static constexpr int WORDS = 1;
  static constexpr bool ARE_INDICES = true, EXIST = true;

  static WK_DEVICE void copy(Word* out, i64 to, const Word*, i64, i64 from) { out[to] = Word(from); }
};
struct Indices : IndicesOf<i64> {};

// An item of the segment at `start` goes from one place in it to another. A negative `from` stands for no item.
struct Move {
  i64 start;
  int to, from;
};

// Makes each thread's moves `move(0)` to `move(ITEMS - 1)`. `out` may be `in`, if `sync` joins all who move those items:
// each word of the values is read by everyone before anyone writes it.
template <int ITEMS, class Values, class Moves, class Sync>
WK_DEVICE void permute(typename Values::Word* out, const typename Values::Word* in, Moves move, Sync sync) {
#pragma unroll 1
  for (int word = 0; word < Values::WORDS; word++) {
    typename Values::Word held[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      const Move it = move(i);
      if constexpr (Values::ARE_INDICES) held[i] = it.from;
      else held[i] = it.from < 0 ? 0 : (in + it.start * Values::WORDS)[it.from * Values::WORDS + word];
    }
    if (!Values::ARE_INDICES) sync();
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (const Move it = move(i); it.from >= 0) (out + it.start * Values::WORDS)[it.to * Values::WORDS + word] = held[i];
  }
}

// A code and a place. No two of these are equal, so any sort of them is a stable sort of the keys.
template <class Code, class Index> struct alignas(8) Ranked {
  Code code;
  Index index;

  WK_DEVICE bool operator<(const Ranked& other) const {
    if constexpr (sizeof(Code) + sizeof(Index) == 8)
      return (u64(code) << 32 | index) < (u64(other.code) << 32 | other.index);
    else return (code < other.code) | ((code == other.code) & (index < other.index));
  }
};

// One of two values. A plain ?: on structs chooses between their addresses, which can force both into memory.
template <class T> WK_DEVICE T pick(bool first, const T& a, const T& b) {
  if constexpr (__is_class(T)) {
    auto words = Words<T>::of(a);
    const auto others = Words<T>::of(b);
#pragma unroll
    for (int i = 0; i < Words<T>::COUNT; i++) words.word[i] = first ? +words.word[i] : +others.word[i];
    return words.value();
  } else {
    const T x = a, y = b;
    return first ? x : y;
  }
}

template <class Code, class Index>
WK_DEVICE Ranked<Code, Index> pick(bool first, const Ranked<Code, Index>& a, const Ranked<Code, Index>& b) {
  return {pick(first, a.code, b.code), pick(first, a.index, b.index)};
}

// The least of a team of neighbouring lanes, in each of them.
template <int TEAM = WARP, class T> WK_DEVICE T team_least(T value) {
#if WK_PTX && __CUDA_ARCH__ >= 800
  if constexpr (TEAM == WARP && sizeof(T) == 4 && T(-1) > T(0)) return __reduce_min_sync(ALL_LANES, value);
#endif
#pragma unroll
  for (int distance = 1; distance < TEAM; distance *= 2) value = min(value, shuffle_xor(value, distance));
  return value;
}

// A value that all lanes share. Told so, the compiler knows that a branch on it leaves the warp together.
template <class T> WK_DEVICE T uniform(T value) { return shuffle(value, 0); }

// An address in global memory that the compiler will not take apart, so that indexing it is one instruction and not four.
template <class T> WK_DEVICE T* fixed(T* address) {
#if WK_PTX
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
#endif
  return address;
}

template <class T> WK_DEVICE T* dynamic_shared(int offset_bytes = 0) {
  extern __shared__ __align__(16) unsigned char dynamic_bytes[];
  return reinterpret_cast<T*>(dynamic_bytes + offset_bytes);
}

// For a kernel in the middle of a call. The next one may start, as it will wait for this one in the same way.
WK_DEVICE void take_turn() {
  await_previous();
  release_next();
}

}  // namespace wk
