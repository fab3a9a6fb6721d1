// Each kernel has one fault, at the line that names it, and none with -DMENDED=1. out has 256 zeros, and in[i] is i.
#include <cooperative_groups.h>
#include <cuda/atomic>

namespace cg = cooperative_groups;
#define KERNEL(name) extern "C" __global__ void name(int* out, const int* in)
#define T threadIdx.x

__device__ unsigned shared_address(const void* pointer) { return unsigned(__cvta_generic_to_shared(pointer)); }

KERNEL(global_overrun) {
  out[T + 1 - MENDED] = 1;  // global_overrun
}

KERNEL(shared_overrun) {
  __shared__ volatile int first[32], second[32];
  second[T] = 0;
  first[in[T] + 1 - MENDED] = 1;  // shared_overrun
}

KERNEL(outside_a_view) {  // `in` is the left half of 16 by 16.
  out[T] = in[T / 8 * (MENDED ? 16 : 8) + T % 8];  // outside_a_view
}

KERNEL(misaligned) {
  *reinterpret_cast<int4*>(out + in[MENDED ? 4 : 1]) = make_int4(1, 2, 3, 4);  // misaligned
}

KERNEL(unwritten_shared) {
  __shared__ volatile int tile[64];
  tile[T] = 1;
  __syncthreads();
  out[T] = tile[in[T] + 1 - MENDED];  // unwritten_shared
}

KERNEL(unwritten_array) {  // `out` is from wk.empty.
  if (MENDED) out[T] = 0;
  out[T] += in[T];  // unwritten_array
}

KERNEL(shared_race) {
  __shared__ int tile[64];
  tile[T] = 0;
  __syncthreads();
  tile[T] += in[T];
  if (MENDED) __syncthreads();
  out[T] = T < 32 ? 0 : tile[T - 32];  // shared_race
}

KERNEL(warp_race) {
  __shared__ int tile[32];
  tile[T] = in[T];
  if (MENDED) __syncwarp();
  out[T] = tile[T ^ 1];  // warp_race
}

KERNEL(lost_update) {
  if (MENDED) atomicAdd(out, in[T]);
  else *out += in[T];  // lost_update
}

KERNEL(zeroed_counter) {
  if (blockIdx.x == 0 && !MENDED) *out = 0;
  atomicAdd(out, 1);  // zeroed_counter
}

KERNEL(missing_fence) {
  out[2 + blockIdx.x] = 5;
  if (MENDED) __threadfence();
  if (atomicAdd(out + 1, 1) == 0) return;
  __threadfence();
  *out = out[2 + (blockIdx.x ^ in[1])];  // missing_fence
}

KERNEL(narrow_scope) {
  cuda::atomic_ref<int, MENDED ? cuda::thread_scope_device : cuda::thread_scope_block> count(*out);
  count.fetch_add(1, cuda::memory_order_relaxed);  // narrow_scope
}

KERNEL(relaxed_flag) {
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(out[1]);
  if (blockIdx.x == 0) {
    out[2] = 7;
    flag.store(1, cuda::memory_order_release);
  } else {
    while (!flag.load(MENDED ? cuda::memory_order_acquire : cuda::memory_order_relaxed)) {}
    *out = out[2];  // relaxed_flag
  }
}

KERNEL(unawaited_copy) {
  __shared__ int tile[32];
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::"r"(shared_address(tile + T)), "l"(in + T) : "memory");
  asm volatile("cp.async.wait_group %0;" ::"n"(1 - MENDED) : "memory");
  __syncthreads();
  out[T] = tile[T ^ 1];  // unawaited_copy
}

KERNEL(changed_source) {
  __shared__ alignas(16) int tile[4];
  for (int i = 0; i < 4; i++) tile[i] = in[i];
  asm volatile("fence.proxy.async; cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16; cp.async.bulk.commit_group;" ::"l"(out),
               "r"(shared_address(tile)) : "memory");
  if (MENDED) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
  tile[in[1]] = 9;  // changed_source
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

// One thread's loads of 16 bytes, with an mbarrier.
struct Loader {
  alignas(16) int tile[8];
  unsigned long long barrier;

  __device__ void start() { asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(shared_address(&barrier)) : "memory"); }
  __device__ void expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)), "r"(bytes) : "memory");
  }
  __device__ void load(int at, const int* from) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];" ::"r"(shared_address(tile + at)),
                 "l"(from), "r"(shared_address(&barrier)) : "memory");
  }
  __device__ void wait(int parity) {
    for (int done = 0; !done;)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.s32 %0, 1, 0, p; }"
                   : "=r"(done) : "r"(shared_address(&barrier)), "r"(parity) : "memory");
  }
};

KERNEL(wrong_phase) {
  __shared__ Loader it;
  it.start();
  for (int turn = 0; turn < 2; turn++) {
    it.expect(16), it.load(0, in + 4 * turn), it.wait(MENDED ? turn : 0);  // wrong_phase
    out[turn] = it.tile[1];
  }
}

KERNEL(early_phase) {  // The phase before the first counts as complete.
  __shared__ Loader it;
  it.start();
  if (!MENDED) it.wait(1);
  it.expect(16), it.load(0, in);
  if (MENDED) it.wait(0);
  *out = it.tile[1];  // early_phase
}

KERNEL(too_few_bytes) {
  __shared__ Loader it;
  it.start(), it.expect(MENDED ? 32 : 16), it.load(0, in), it.load(4, in + 4), it.wait(0);
  *out = it.tile[5];  // too_few_bytes
}

KERNEL(too_many_bytes) {
  __shared__ Loader it;
  it.start(), it.expect(MENDED ? 16 : 32), it.load(0, in), it.wait(0);  // too_many_bytes
  *out = it.tile[1];
}

// A 64 by 8 by 16 product of a tile with itself.
template <class Between> __device__ float product(unsigned* tile, Between between) {
  for (int i = T; i < 512; i += 128) tile[i] = 0x3C003C00;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  const unsigned long long descriptor = shared_address(tile) >> 4 | 8 << 16 | 16ull << 32;
  float d[4] = {};
  asm volatile("wgmma.fence.sync.aligned;"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
               "wgmma.commit_group.sync.aligned;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(descriptor) : "memory");
  between(d[0]);
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])::"memory");
  return d[0];
}

KERNEL(unawaited_product) {
  __shared__ alignas(128) unsigned tile[512];
  out[128 + T] = product(tile, [&](float early) {
    if (!MENDED) out[T] = early;  // unawaited_product
  });
}

KERNEL(changed_factor) {
  __shared__ alignas(128) unsigned tile[512];
  out[T] = product(tile, [&](float) {
    if (!MENDED) tile[T] = 0;  // changed_factor
  });
}

KERNEL(exited_neighbour) {
  __shared__ int value;
  cg::cluster_group cluster = cg::this_cluster();
  value = in[blockIdx.x];
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&value, blockIdx.x ^ 1);  // exited_neighbour
  if (MENDED) cluster.sync();
}

KERNEL(divergent_barrier) {
  if (in[T] < (MENDED ? 32 : 16)) {
    asm volatile("bar.sync 0;" ::: "memory");  // divergent_barrier
    out[T] = 1;
  } else {
    out[T + 64] = 2;
    asm volatile("bar.sync 0; // Another." ::: "memory");
  }
}

KERNEL(wrong_mask) {
  out[T] = __shfl_sync(in[1] * (MENDED ? ~0u : 0xFFFFu), in[T], 0);  // wrong_mask
}

KERNEL(deadlock) {
  if (T < 32) asm volatile("bar.sync 1, 64;" ::: "memory");  // deadlock
  else asm volatile("bar.sync %0, 64;" ::"r"(in[2 - MENDED]) : "memory");
}
