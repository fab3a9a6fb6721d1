// Moving items: in packs of up to 16 bytes, and in tiles between global and shared memory.
#pragma once
#include "warp.cuh"

namespace wk {

WK_DEVICE constexpr bool is_power_of_two(u64 n) { return (n & (n - 1)) == 0; }
WK_DEVICE bool is_aligned(const void* address, unsigned bytes = 16) { return u64(address) % bytes == 0; }

template <class T> WK_DEVICE i64 items_before_aligned(const T* first) { return -u64(first) % 16 / sizeof(T); }

// Kernels that take an array as a template parameter take one of these as well as a pointer. strided.cuh defines them.
template <class T, int N> struct Strided;
template <class> constexpr bool IS_STRIDED = false;
template <class T, int N> constexpr bool IS_STRIDED<Strided<T, N>> = true;
template <int TEAM, class T, int N> WK_DEVICE void gather_tile(T* tile, const Strided<const T, N>& from, int begin, int end);

// How many items of each of these types move together, so that the widest makes 16 bytes.
template <class... Ts> WK_DEVICE constexpr int pack_items() {
  u64 widest = 1;
  ((widest = is_power_of_two(sizeof(Ts)) ? max<u64>(widest, sizeof(Ts)) : max<u64>(widest, 16)), ...);
  return widest >= 16 ? 1 : int(16 / widest);
}

template <class T, int N> struct Pack {
  enum { BYTES = N * sizeof(T), ALIGNMENT = BYTES % 16 == 0 ? 16 : is_power_of_two(BYTES) ? BYTES : alignof(T) };
  alignas(ALIGNMENT) T item[N];

  static WK_DEVICE bool fits(const T* at) { return is_aligned(at, ALIGNMENT); }

  template <bool ALIGNED = true> static WK_DEVICE Pack load(const T* from) {
    Pack pack;
    if constexpr (ALIGNED) {
      const Raw raw = *reinterpret_cast<const Raw*>(from);  // A memcpy straight from memory would go byte by byte.
      copy_bytes(pack, raw);
    } else {
#pragma unroll
      for (int i = 0; i < N; i++) pack.item[i] = from[i];
    }
    return pack;
  }

  template <bool ALIGNED = true, int AXES> static WK_DEVICE Pack load(const Strided<const T, AXES>& from) {
    return from.template load<N>();
  }

  WK_DEVICE void store(T* to) const {
    Raw raw;
    copy_bytes(raw, *this);
    *reinterpret_cast<Raw*>(to) = raw;
  }

 private:
  // Compilers copy a struct field by field, so a pack moves as the widest words that fit it.
  using Word = choose<ALIGNMENT == 16, uint4, choose<ALIGNMENT == 8, uint2, choose<ALIGNMENT == 4, unsigned,
               choose<ALIGNMENT == 2, unsigned short, unsigned char>>>>;
  struct Raw { Word word[BYTES / ALIGNMENT]; };
};

// Copies items [begin, end) with a team of threads. If both arrays are aligned, `middle` is handed the whole 16-byte
// words among them, as an offset and a size in bytes, and the team copies only the bytes on either side.
template <int TEAM, class T, class Middle>
WK_DEVICE void copy_range(T* to, const T* from, int begin, int end, int rank, Middle middle) {
  const int first = begin * sizeof(T), last = end * sizeof(T), inner = (first + 15) & ~15, outer = last & ~15;
  if (!is_aligned(to) || !is_aligned(from) || inner >= outer) {
#pragma unroll sizeof(T) <= 8 ? 4 : 1
    for (int i = begin + rank; i < end; i += TEAM) to[i] = from[i];
    return;
  }
  middle(inner, outer - inner);
  const int edge = rank < 16 ? first + rank : outer + rank - 16;
  if (rank < 32 && edge < (rank < 16 ? inner : last))
    reinterpret_cast<unsigned char*>(to)[edge] = reinterpret_cast<const unsigned char*>(from)[edge];
}

template <int TEAM> WK_DEVICE void copy_words(void* to, const void* from, int offset, int bytes, int rank) {
#pragma unroll 4
  for (int i = offset / 16 + rank; i < (offset + bytes) / 16; i += TEAM)
    static_cast<uint4*>(to)[i] = static_cast<const uint4*>(from)[i];
}

#if WK_USE_BULK
WK_DEVICE unsigned shared_address(const void* pointer) { return unsigned(__cvta_generic_to_shared(pointer)); }
#endif

// Starts to bring the whole 16-byte words of some items into the L2 cache.
template <class T> WK_DEVICE void prefetch(const T* from, i64 count) {
#if WK_USE_BULK
  const u64 first = (u64(from) + 15) & ~u64(15), last = u64(from + count) & ~u64(15);
  if (count > 0 && first < last)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(unsigned(last - first)));
#endif
}

// For a grid whose tiles wait for each other: fetches the tile `ahead` places after this block's into the L2 cache.
// Memory then streams evenly while tiles wait, and every tile's own load is short, so that none holds up the rest.
template <class T> WK_DEVICE void prefetch_ahead(const T* in, i64 items, int tile_size, int ahead) {
  if (threadIdx.x != WARP || ahead == 0) return;
  const i64 own = i64(blockIdx.x) * tile_size, later = own + i64(ahead) * tile_size;
  if (blockIdx.x < ahead) prefetch(in + own, min<i64>(items - own, tile_size));
  prefetch(in + later, min<i64>(items - later, tile_size));
}

// Fills arrays in shared memory, once: begin(), any number of load()s, end(), a block barrier, and wait().
// On Hopper one thread hands the copies to the TMA, so the data passes through no register.
template <int THREADS> struct TileLoader {
  u64 barrier;

  WK_DEVICE void begin() {
#if WK_USE_BULK
    if (threadIdx.x == 0)
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;" ::"r"(shared_address(&barrier))
                   : "memory");
#endif
  }

  template <class T> WK_DEVICE void load(T* tile, const T* from, int begin, int end) {
    copy_range<THREADS>(tile, from, begin, end, threadIdx.x, [&](int offset, int bytes) {
#if WK_USE_BULK
      if (threadIdx.x == 0)
        asm volatile(
            "mbarrier.expect_tx.shared::cta.b64 [%3], %2;"
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                shared_address(tile) + offset), "l"(u64(from) + offset), "r"(bytes), "r"(shared_address(&barrier))
            : "memory");
#else
      copy_words<THREADS>(tile, from, offset, bytes, threadIdx.x);
#endif
    });
  }

  template <class T, int N> WK_DEVICE void load(T* tile, const Strided<const T, N>& from, int begin, int end) {
    gather_tile<THREADS>(tile, from, begin, end);
  }

  WK_DEVICE void end() {
#if WK_USE_BULK
    if (threadIdx.x == 0)
      asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(&barrier)) : "memory");
#endif
  }

  WK_DEVICE void wait() {
#if WK_USE_BULK
    for (int done = 0; !done;)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.s32 %0, 1, 0, p; }"
                   : "=r"(done) : "r"(shared_address(&barrier)) : "memory");
#endif
  }

  // All of that, for one array.
  template <class T, class From> WK_DEVICE void fill(T* tile, From from, int count) {
    begin();
    load(tile, from, 0, count);
    end();
    __syncthreads();
    wait();
  }
};

// Copies items [begin, end) of a tile, which this warp has just written, to global memory. Ordinary stores beat the
// TMA here: with bulk stores, a scan of 2^28 items takes 7% longer on an H200.
template <class T> WK_DEVICE void warp_store(T* to, const T* tile, int begin, int end) {
  sync_warp();
  copy_range<WARP>(to, tile, begin, end, lane(), [&](int offset, int bytes) { copy_words<WARP>(to, tile, offset, bytes, lane()); });
}

// Sets words to zero, ahead of a kernel that counts or waits in them.
template <int THREADS> __global__ void __launch_bounds__(THREADS) clear(u64* words, i64 count) {
  await_previous();  // The next kernel waits only for this one, and the words may be in use until then.
  release_next();
  const i64 i = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (i < count) words[i] = 0;
}

}  // namespace wk
