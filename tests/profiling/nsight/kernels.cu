// Ordinary kernels, most of them beside a slow twin.
#include <cuda_fp16.h>
#include <mma.h>

__device__ int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// ---- Copies

__global__ void copy(float* y, const float* x, int n, int stride, int offset) {
  int i = global_index();
  if (i < n) y[i] = x[i * stride + offset];
}

__global__ void copy_vectors(float4* y, const float4* x, int n) {
  for (int i = global_index(); i < n; i += gridDim.x * blockDim.x) y[i] = x[i];
}

__global__ void copy_chunks(float* y, const float* x) {
  for (int j = 0; j < 8; j++) y[global_index() * 8 + j] = 2 * x[global_index() * 8 + j];
}

__global__ void lengths(float* y, const float* points) {
  const float3 p = reinterpret_cast<const float3*>(points)[global_index()];
  y[global_index()] = p.x * p.x + p.y * p.y + p.z * p.z;
}

__global__ void two_fields(float* y, const float4* points) {
  const float4 p = points[global_index()];
  y[global_index()] = p.x + p.w;
}

// ---- Transposes

__global__ void transpose_directly(float* y, const float* x, int n) {
  int column = blockIdx.x * 32 + threadIdx.x;
  for (int row = blockIdx.y * 32 + threadIdx.y; row < blockIdx.y * 32 + 32; row += 8)
    y[column * n + row] = x[row * n + column];
}

template <class T, int PITCH, int SWIZZLE = 0> __global__ void transpose(T* y, const T* x, int n) {
  __shared__ T tile[32][PITCH];
  const int lane = threadIdx.x;
  for (int row = threadIdx.y; row < 32; row += 8)
    tile[row][lane ^ row & SWIZZLE] = x[(blockIdx.y * 32 + row) * n + blockIdx.x * 32 + lane];
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += 8)
    y[(blockIdx.x * 32 + row) * n + blockIdx.y * 32 + lane] = tile[lane][row ^ lane & SWIZZLE];
}

// ---- Reductions and scans

enum Tree { DIVERGENT, STRIDED, SEQUENTIAL };

template <Tree TREE> __global__ void sum(float* y, const float* x) {
  extern __shared__ float partial[];
  const int t = threadIdx.x;
  partial[t] = x[global_index()];
  __syncthreads();
  for (int step = 1; step < blockDim.x; step *= 2) {
    const int half = blockDim.x / (2 * step);
    if (TREE == DIVERGENT && t % (2 * step) == 0) partial[t] += partial[t + step];
    if (TREE == STRIDED && t < half) partial[2 * step * t] += partial[2 * step * t + step];
    if (TREE == SEQUENTIAL && t < half) partial[t] += partial[t + half];
    __syncthreads();
  }
  if (t == 0) y[blockIdx.x] = partial[0];
}

__device__ float warp_sum(float value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

__global__ void sum_by_shuffles(float* y, const float* x, int n) {
  __shared__ float partial[8];
  float total = 0;
  for (int i = global_index(); i < n; i += gridDim.x * blockDim.x) total += x[i];
  total = warp_sum(total);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = total;
  __syncthreads();
  if (threadIdx.x) return;
  for (int i = 1; i < 8; i++) total += partial[i];
  atomicAdd(y, total);
}

__global__ void row_sums_by_thread(float* y, const float* x, int columns) {
  float total = 0;
  for (int j = 0; j < columns; j++) total += x[global_index() * columns + j];
  y[global_index()] = total;
}

__global__ void row_sums_by_warp(float* y, const float* x, int columns) {
  float total = 0;
  for (int j = threadIdx.x % 32; j < columns; j += 32) total += x[global_index() / 32 * columns + j];
  total = warp_sum(total);
  if (threadIdx.x % 32 == 0) y[global_index() / 32] = total;
}

template <int PAD> __global__ void scan_by_tree(float* y, const float* x) {
  __shared__ float tree[512 + 16];
  const auto at = [&](int i) -> float& { return tree[i + PAD * (i / 32)]; };
  const int t = threadIdx.x, start = blockIdx.x * 512;
  at(t) = x[start + t], at(t + 256) = x[start + t + 256];
  for (int step = 1; step < 512; step *= 2) {
    __syncthreads();
    if (int i = 2 * step * (t + 1) - 1; i < 512) at(i) += at(i - step);
  }
  for (int step = 128; step; step /= 2) {
    __syncthreads();
    if (int i = 2 * step * (t + 1) - 1 + step; i < 512) at(i) += at(i - step);
  }
  __syncthreads();
  y[start + t] = at(t), y[start + t + 256] = at(t + 256);
}

// Each thread's items are neighbours, so the assembler merges the loads.
template <int ITEMS> __global__ void blocked_sums(float* y, const float* x) {
  __shared__ __align__(16) float items[128 * ITEMS];
  for (int j = 0; j < ITEMS; j++) items[j * 128 + threadIdx.x] = x[(blockIdx.x * ITEMS + j) * 128 + threadIdx.x];
  __syncthreads();
  float total = 0;
  for (int j = 0; j < ITEMS; j++) total += items[threadIdx.x * ITEMS + j];
  y[global_index()] = total;
}

__global__ void bitonic_sort(float* x) {
  __shared__ float keys[512];
  const int t = threadIdx.x;
  keys[t] = x[blockIdx.x * 512 + t], keys[t + 256] = x[blockIdx.x * 512 + t + 256];
  for (int size = 2; size <= 512; size *= 2)
    for (int step = size / 2; step; step /= 2) {
      __syncthreads();
      const int i = 2 * t - t % step;
      const float a = keys[i], b = keys[i + step];
      if (a > b == !(i & size)) keys[i] = b, keys[i + step] = a;
    }
  __syncthreads();
  x[blockIdx.x * 512 + t] = keys[t], x[blockIdx.x * 512 + t + 256] = keys[t + 256];
}

// ---- Stencils

__global__ void stencil_1d(float* y, const float* x) {
  __shared__ float window[256 + 6];
  window[threadIdx.x] = x[global_index()];
  if (threadIdx.x < 6) window[256 + threadIdx.x] = x[global_index() + 256];
  __syncthreads();
  float total = 0;
  for (int j = 0; j < 7; j++) total += window[threadIdx.x + j];
  y[global_index()] = total;
}

template <bool ALONG_ROWS> __global__ void stencil_2d(float* y, const float* x, int n) {
  const int a = blockIdx.x * blockDim.x + threadIdx.x, b = blockIdx.y * blockDim.y + threadIdx.y;
  if (a == 0 || b == 0 || a >= n - 1 || b >= n - 1) return;
  const int i = ALONG_ROWS ? b * n + a : a * n + b;
  y[i] = x[i - 1] + x[i + 1] + x[i - n] + x[i + n] - 4 * x[i];
}

__global__ void blur_in_tiles(float* y, const float* x, int n) {
  __shared__ float tile[18][18];
  for (int i = threadIdx.y * 16 + threadIdx.x; i < 18 * 18; i += 256) {
    const int row = blockIdx.y * 16 + i / 18 - 1, column = blockIdx.x * 16 + i % 18 - 1;
    tile[i / 18][i % 18] = row >= 0 && row < n && column >= 0 && column < n ? x[row * n + column] : 0;
  }
  __syncthreads();
  float total = 0;
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++) total += tile[threadIdx.y + i][threadIdx.x + j];
  y[(blockIdx.y * 16 + threadIdx.y) * n + blockIdx.x * 16 + threadIdx.x] = total / 9;
}

// ---- Gathers and histograms

__global__ void gather(float* y, const float* x, const int* indices) { y[global_index()] = x[indices[global_index()]]; }

__global__ void gather_rows(half* y, const half* table, const int* indices, int width) {
  for (int j = threadIdx.x; j < width; j += blockDim.x) y[blockIdx.x * width + j] = table[indices[blockIdx.x] * width + j];
}

__global__ void count_globally(int* counts, const int* ids) { atomicAdd(&counts[ids[global_index()]], 1); }

template <class T> __global__ void count_in_shared(T* counts, const int* ids, const T* weights) {
  __shared__ T own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&own[ids[global_index()]], weights[global_index()]);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}

__global__ void compact(float* y, int* count, const float* x) {
  if (x[global_index()] > 0) y[global_index()] = atomicAdd(count, 1) >= 0;
}

__global__ void count_privately(int* y, const int* ids) {
  int counts[16] = {};
  for (int j = 0; j < 8; j++) counts[ids[(blockIdx.x * 8 + j) * blockDim.x + threadIdx.x] % 16]++;
  y[global_index()] = counts[blockIdx.x % 16];
}

__global__ void attract(float* y, const float4* bodies, int n) {
  __shared__ float4 others[128];
  const float4 own = bodies[global_index()];
  float total = 0;
  for (int start = 0; start < n; start += 128) {
    others[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < 128; j++) {
      const float dx = others[j].x - own.x, dy = others[j].y - own.y, dz = others[j].z - own.z;
      total += others[j].w * rsqrtf(dx * dx + dy * dy + dz * dz + 1);
    }
    __syncthreads();
  }
  y[global_index()] = total + own.w;
}

// The assembler cannot tell which memory these pointers lead to.
__device__ __noinline__ void move(float* to, const float* from, int stride) { to[threadIdx.x] = from[threadIdx.x * stride]; }

__global__ void move_through_shared(float* y, const float* x, int stride) {
  __shared__ float tile[2][1024];
  for (int j = 0; j < 4; j++) move(tile[0] + j * 256, x + (blockIdx.x * 4 + j) * 256, 1);
  __syncthreads();
  move(y + blockIdx.x * 256, tile[0], stride);
}

// Each lane goes round its loop a different number of times.
__global__ void sparse_product(float* y, const float* x, const int* starts, const int* columns) {
  float total = 0;
  for (int j = starts[global_index()]; j < starts[global_index() + 1]; j++) total += x[columns[j]];
  y[global_index()] = total;
}

__global__ void either_side(float* y, const float* x) {
  __shared__ float sides[2][256];
  const float value = x[global_index()];
  sides[0][threadIdx.x] = sides[1][threadIdx.x] = 0;
  if (value > 0) sides[0][threadIdx.x] = sqrtf(value);
  else sides[1][threadIdx.x] = __expf(value);
  __syncthreads();
  y[global_index()] = sides[0][255 - threadIdx.x] - sides[1][threadIdx.x ^ 1];
}

__global__ void sum_bytes(int* y, const unsigned char* x, int count) {
  __shared__ __align__(16) unsigned char rows[64][80];
  for (int i = threadIdx.x; i < 64 * 80; i += 64) rows[i / 80][i % 80] = x[i];
  __syncthreads();
  int total = 0;
  for (int j = 0; j < count; j++) total += rows[threadIdx.x][j];
  y[global_index()] = total;
}

// Rows of 8 vectors, of which those past `length` are filled with zeros.
template <int PITCH> __global__ void stage_rows(float4* y, const float4* x, int length) {
  __shared__ __align__(128) float4 rows[32][PITCH];
  float4* const own = &rows[threadIdx.x / 8][threadIdx.x % 8];
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(unsigned(__cvta_generic_to_shared(own))), "l"(x + global_index()),
               "r"(threadIdx.x % 8 < length ? 16 : 0));
  asm volatile("cp.async.wait_all;" ::: "memory");
  y[global_index()] = *own;
}

// ---- Products of square matrices

template <bool ALONG_ROWS> __global__ void gemm_directly(float* c, const float* a, const float* b, int n) {
  const int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
  const int row = ALONG_ROWS ? y : x, column = ALONG_ROWS ? x : y;
  float total = 0;
  for (int k = 0; k < n; k++) total += a[row * n + k] * b[k * n + column];
  c[row * n + column] = total;
}

// With a PITCH, B's tile is held transposed.
template <int TILE, int PITCH = 0> __global__ void gemm_in_tiles(float* c, const float* a, const float* b, int n) {
  __shared__ float left[TILE][TILE], right[TILE][PITCH ? PITCH : TILE];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float total = 0;
  for (int start = 0; start < n; start += TILE) {
    left[y][x] = a[row * n + start + x];
    (PITCH ? right[x][y] : right[y][x]) = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) total += left[y][k] * (PITCH ? right[x][k] : right[k][x]);
    __syncthreads();
  }
  c[row * n + column] = total;
}

// 64 by 64 for each block of 64 threads, and 8 by 8 for each thread.
template <bool VECTORS> __global__ void gemm_in_registers(float* c, const float* a, const float* b, int n) {
  __shared__ __align__(16) float left[8][64], right[8][64];
  const int t = threadIdx.x, top = blockIdx.y * 64, side = blockIdx.x * 64;
  float totals[8][8] = {};
  for (int start = 0; start < n; start += 8) {
    for (int i = t; VECTORS && i < 128; i += 64) {
      const float4 v = *reinterpret_cast<const float4*>(&a[(top + i / 2) * n + start + i % 2 * 4]);
      left[i % 2 * 4][i / 2] = v.x, left[i % 2 * 4 + 1][i / 2] = v.y, left[i % 2 * 4 + 2][i / 2] = v.z, left[i % 2 * 4 + 3][i / 2] = v.w;
      *reinterpret_cast<float4*>(&right[i / 16][i % 16 * 4]) = *reinterpret_cast<const float4*>(&b[(start + i / 16) * n + side + i % 16 * 4]);
    }
    for (int i = t; !VECTORS && i < 512; i += 64) {
      left[i % 8][i / 8] = a[(top + i / 8) * n + start + i % 8];
      right[i / 64][i % 64] = b[(start + i / 64) * n + side + i % 64];
    }
    __syncthreads();
    for (int k = 0; k < 8; k++)
      for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) totals[i][j] += left[k][t / 8 * 8 + i] * right[k][t % 8 * 8 + j];
    __syncthreads();
  }
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 8; j += VECTORS ? 4 : 1) {
      float* const to = &c[(top + t / 8 * 8 + i) * n + side + t % 8 * 8 + j];
      if (VECTORS) *reinterpret_cast<float4*>(to) = {totals[i][j], totals[i][j + 1], totals[i][j + 2], totals[i][j + 3]};
      else *to = totals[i][j];
    }
}

// A warp for each 16 by 16. With a PITCH, the factors pass through shared memory.
template <int PITCH, class Layout> __global__ void gemm_by_wmma(float* c, const half* a, const half* b, int n) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) half left[16][PITCH ? PITCH : 1], right[16][PITCH ? PITCH : 1];
  fragment<matrix_a, 16, 16, 16, half, row_major> of_a;
  fragment<matrix_b, 16, 16, 16, half, Layout> of_b;
  fragment<accumulator, 16, 16, 16, float> totals;
  fill_fragment(totals, 0);
  for (int start = 0; start < n; start += 16) {
    const half *from_a = a + blockIdx.y * 16 * n + start, *from_b = b + start * n + blockIdx.x * 16;
    if (PITCH) {
      const int row = threadIdx.x / 2, column = threadIdx.x % 2 * 8;
      *reinterpret_cast<int4*>(&left[row][column]) = *reinterpret_cast<const int4*>(from_a + row * n + column);
      *reinterpret_cast<int4*>(&right[row][column]) = *reinterpret_cast<const int4*>(from_b + row * n + column);
      __syncthreads();
    }
    load_matrix_sync(of_a, PITCH ? left[0] : from_a, PITCH ? PITCH : n);
    load_matrix_sync(of_b, PITCH ? right[0] : from_b, PITCH ? PITCH : n);
    mma_sync(totals, of_a, of_b, totals);
    __syncthreads();
  }
  store_matrix_sync(c + blockIdx.y * 16 * n + blockIdx.x * 16, totals, n, mem_row_major);
}

// The totals leave through shared memory.
template <class T, class Total, int K, nvcuda::wmma::layout_t LAYOUT, class Held = T>
__global__ void tile_by_wmma(Total* c, const Held* a, const Held* b, int n) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) Total staged[16][16];
  fragment<matrix_a, 16, 16, K, T, row_major> of_a;
  fragment<matrix_b, 16, 16, K, T, col_major> of_b;
  fragment<accumulator, 16, 16, K, Total> totals;
  load_matrix_sync(totals, c + blockIdx.y * 16 * n + blockIdx.x * 16, n, LAYOUT);
  load_matrix_sync(of_a, a + blockIdx.y * 16 * n, n);
  load_matrix_sync(of_b, b + blockIdx.x * 16 * n, n);
  mma_sync(totals, of_a, of_b, totals);
  store_matrix_sync(staged[0], totals, 16, LAYOUT);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += 32) c[(blockIdx.y * 16 + i / 16) * n + blockIdx.x * 16 + i % 16] = staged[i / 16][i % 16];
}

// 64 rows of A by 64 rows of B for each block of four warps, through cp.async and ldmatrix.
template <int SWIZZLE> __global__ void gemm_by_mma(float* c, const half* a, const half* b, int n) {
  __shared__ __align__(128) int4 tiles[2][64][8];
  const auto at = [&](int tile, int row, int piece) { return unsigned(__cvta_generic_to_shared(&tiles[tile][row][piece ^ row & SWIZZLE])); };
  const int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16;
  float totals[8][4] = {};
  for (int start = 0; start < n; start += 64) {
    for (int i = threadIdx.x; i < 512; i += 128) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(at(0, i / 8, i % 8)), "l"(a + (blockIdx.y * 64 + i / 8) * n + start + i % 8 * 8));
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(at(1, i / 8, i % 8)), "l"(b + (blockIdx.x * 64 + i / 8) * n + start + i % 8 * 8));
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    for (int k = 0; k < 8; k += 2) {
      unsigned u[4], v[2];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(u[0]), "=r"(u[1]), "=r"(u[2]), "=r"(u[3]) : "r"(at(0, top + lane % 16, k + lane / 16)));
      for (int j = 0; j < 8; j++) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(v[0]), "=r"(v[1]) : "r"(at(1, j * 8 + lane % 8, k + lane / 8 % 2)));
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(totals[j][0]), "+f"(totals[j][1]), "+f"(totals[j][2]), "+f"(totals[j][3])
            : "r"(u[0]), "r"(u[1]), "r"(u[2]), "r"(u[3]), "r"(v[0]), "r"(v[1]));
      }
    }
    __syncthreads();
  }
  for (int j = 0; j < 8; j++)
    for (int i = 0; i < 2; i++)
      *reinterpret_cast<float2*>(&c[(blockIdx.y * 64 + top + i * 8 + lane / 4) * n + blockIdx.x * 64 + j * 8 + lane % 4 * 2]) = {totals[j][2 * i], totals[j][2 * i + 1]};
}

// Its 64 values cannot all stay in the 32 registers that the bounds leave.
__global__ void __launch_bounds__(1024, 2) spill(float* y, const float* x, int rounds) {
  float values[64], total = 0;
  for (int j = 0; j < 64; j++) values[j] = x[j * 1024 + threadIdx.x];
#pragma unroll 1
  for (int round = 0; round < rounds; round++)
    for (int j = 0; j < 64; j++) total += values[j] = values[j] * total + 1;
  y[global_index()] = total;
}
