// The warp: its lanes, and shuffles, reductions and scans of any trivially copyable type, for warps of 32 and 64.
//
// An operator here is an object with a type State, identity() and combine(earlier, later). It need not commute.
#pragma once

#define WK_DEVICE __device__ __forceinline__

// Hopper's instructions, where the target has them. The simulator takes the portable paths.
#if defined(__CUDACC_RTC__)
#define WK_PTX 1
#else
#define WK_PTX 0
#endif
#define WK_USE_BULK (WK_PTX && WK_HAS_TMA)

namespace wk {

using i64 = long long;
using u64 = unsigned long long;

template <bool, class Then, class Else> struct Choose { using type = Then; };
template <class Then, class Else> struct Choose<false, Then, Else> { using type = Else; };
template <bool IF, class Then, class Else> using choose = typename Choose<IF, Then, Else>::type;

template <class T> WK_DEVICE constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T> WK_DEVICE constexpr T max(T a, T b) { return a < b ? b : a; }
template <class T> WK_DEVICE constexpr T clamp(T x, T low, T high) { return max(low, min(x, high)); }

template <class To, class From> WK_DEVICE void copy_bytes(To& to, const From& from) {
#if WK_PTX
  memcpy(&to, &from, min(sizeof to, sizeof from));
#else
  __builtin_memcpy(&to, &from, min(sizeof to, sizeof from));
#endif
}

// The bits of a 16-bit value. CUDA 13.0's ptxas turns a store of the low byte of a half into a conversion of its value,
// unless the bits have been through a wider register.
template <class T> WK_DEVICE unsigned short bits_of(const T& value) {
  unsigned short bits;
  copy_bytes(bits, value);
  unsigned word = bits;
#if WK_PTX
  asm("prmt.b32 %0, %0, 0, 0x4410;" : "+r"(word));
#endif
  return word;
}

template <class From> WK_DEVICE void copy_bytes(unsigned char (&to)[2], const From& from) {
  const unsigned bits = bits_of(from);
  to[0] = bits, to[1] = bits >> 8;
}

// A value as 32-bit words, which is how it crosses lanes and blocks.
template <class T> struct Words {
  enum { COUNT = (sizeof(T) + 3) / 4 };
  unsigned word[COUNT];

  static WK_DEVICE Words of(const T& value) {
    Words words = {};
    copy_bytes(words, value);
    return words;
  }
  WK_DEVICE T value() const {
    T value;
    copy_bytes(value, *this);
    return value;
  }
};

constexpr int WARP = WK_WARP_SIZE;
using Lanes = choose<WARP == 64, u64, unsigned>;
constexpr Lanes ALL_LANES = ~Lanes(0);

WK_DEVICE int lane() { return threadIdx.x % WARP; }
WK_DEVICE int warp() { return threadIdx.x / WARP; }
WK_DEVICE void sync_warp() { __syncwarp(ALL_LANES); }
WK_DEVICE Lanes ballot(bool vote) { return __ballot_sync(ALL_LANES, vote); }
WK_DEVICE Lanes lanes_below() { return (Lanes(1) << lane()) - 1; }
WK_DEVICE int count_of(Lanes lanes) { return WARP == 64 ? __popcll(lanes) : __popc(unsigned(lanes)); }
WK_DEVICE int last_of(Lanes lanes) { return WARP == 64 ? 63 - __clzll(lanes) : 31 - __clz(unsigned(lanes)); }

template <class T, class Move> WK_DEVICE T shuffle_with(const T& value, Move move) {
  auto words = Words<T>::of(value);
#pragma unroll
  for (int i = 0; i < Words<T>::COUNT; i++) words.word[i] = move(words.word[i]);
  return words.value();
}
template <class T> WK_DEVICE T shuffle(const T& value, int from) {
  return shuffle_with(value, [=](unsigned word) { return __shfl_sync(ALL_LANES, word, from); });
}
template <class T> WK_DEVICE T shuffle_up(const T& value, int by) {
  return shuffle_with(value, [=](unsigned word) { return __shfl_up_sync(ALL_LANES, word, by); });
}
template <class T> WK_DEVICE T shuffle_down(const T& value, int by) {
  return shuffle_with(value, [=](unsigned word) { return __shfl_down_sync(ALL_LANES, word, by); });
}
template <class T> WK_DEVICE T shuffle_xor(const T& value, int mask) {
  return shuffle_with(value, [=](unsigned word) { return __shfl_xor_sync(ALL_LANES, word, mask); });
}

// Reduces each team of neighbouring lanes, a power of two of them, into its first lane. The whole warp calls it.
template <class Op, class State> WK_DEVICE State warp_reduce(const Op& op, State value, int team = WARP) {
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2)
    if (distance < team) value = op.combine(value, shuffle_down(value, distance));
  return value;
}

// The inclusive scan.
template <class Op, class State> WK_DEVICE State warp_scan(const Op& op, State value) {
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const State earlier = shuffle_up(value, distance);
    if (lane() >= distance) value = op.combine(earlier, value);
  }
  return value;
}

template <class T> struct Sum {
  using State = T;
  WK_DEVICE T identity() const { return T(); }
  WK_DEVICE T combine(T a, T b) const { return a + b; }
};

// An algorithm's later kernels are launched with pdl=True. Each calls await_previous() before it touches what an earlier
// one wrote, and lets the next one start at once, so that the launches overlap.
WK_DEVICE void release_next() {
#if WK_PTX && WK_HAS_PDL
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
WK_DEVICE void await_previous() {
#if WK_PTX && WK_HAS_PDL
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace wk
