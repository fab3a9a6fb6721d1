// c = a @ b.T, for square matrices of halves. A block makes 128 by 128 of c, from two stages of tiles that TMA loads.
#include <cuda.h>

constexpr int TILE_BYTES = 128 * 64 * 2;
#define FOUR(at) "+f"(d[at]), "+f"(d[at + 1]), "+f"(d[at + 2]), "+f"(d[at + 3])
#define SUMS FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)

// Rows of 128 swizzled bytes.
__device__ unsigned long long descriptor(unsigned address) { return (address & 0x3FFFF) >> 4 | 64ull << 32 | 1ull << 62; }

__device__ void multiply(float (&d)[32], unsigned a, unsigned b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, "
               "%15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, 0, 0;"
               : SUMS : "l"(descriptor(a)), "l"(descriptor(b)) : "memory");
}

__device__ void await(float (&d)[32]) { asm volatile("wgmma.wait_group.sync.aligned 0;" : SUMS::"memory"); }

__device__ void load(unsigned to, const CUtensorMap& map, int column, int row, unsigned barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(to),
               "l"(&map), "r"(column), "r"(row), "r"(barrier) : "memory");
}

__global__ void __launch_bounds__(256) product(float* c, const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, int n) {
  extern __shared__ char memory[];
  const unsigned tiles = (__cvta_generic_to_shared(memory) + 1023) & ~1023, barriers = tiles + 4 * TILE_BYTES;
  const auto request = [&](int turn) {
    if (threadIdx.x || turn * 64 >= n) return;
    const unsigned stage = tiles + turn % 2 * 2 * TILE_BYTES, barrier = barriers + turn % 2 * 8;
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "n"(2 * TILE_BYTES) : "memory");
    load(stage, a, turn * 64, blockIdx.y * 128, barrier), load(stage + TILE_BYTES, b, turn * 64, blockIdx.x * 128, barrier);
  };
  if (threadIdx.x < 2) asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barriers + threadIdx.x * 8) : "memory");
  __syncthreads();
  request(0), request(1);

  float d[2][32] = {};
  for (int turn = 0; turn * 64 < n; turn++) {
    for (int done = 0; !done;)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.s32 %0, 1, 0, p; }"
                   : "=r"(done) : "r"(barriers + turn % 2 * 8), "r"(turn / 2 % 2) : "memory");
    const unsigned stage = tiles + turn % 2 * 2 * TILE_BYTES, rows = stage + threadIdx.x / 128 * TILE_BYTES / 2;
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int i = 0; i < 8; i++) multiply(d[i % 2], rows + i / 2 * 32, stage + TILE_BYTES + i % 2 * TILE_BYTES / 2 + i / 2 * 32);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    await(d[0]), await(d[1]);
    __syncthreads();
    request(turn + 2);
  }
  float* corner = c + (blockIdx.y * 128 + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4) * n + blockIdx.x * 128 + threadIdx.x % 4 * 2;
#pragma unroll
  for (int i = 0; i < 64; i++) corner[i / 2 % 2 * 8 * n + i / 4 * 8 + i % 2] = d[i / 32][i % 32];
}
