// Instructions of many families, as a start for mutations.
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <mma.h>

using namespace nvcuda::wmma;
__constant__ short table[3] = {1, 2, 3};

extern "C" __global__ void assorted(float* x, double* y, unsigned* z) {
  __shared__ alignas(32) __half tile[256];
  const int t = threadIdx.x, i = 512 + 128 * blockIdx.x + t;
  unsigned local[5] = {z[0], z[1]}, u = local[z[2] % 5] + table[t % 3], pair[2];
  for (int k = t; k < 256; k += blockDim.x) tile[k] = __hfma(__half(x[k]), __half(k), __half(__nv_fp8_e4m3(x[3])));
  __syncthreads();
  u += __byte_perm(u, t, 0x1234) + __funnelshift_l(u, t, t) + __dp4a(u, u, u) + __umul64hi(u, t) / (t + 1) + __clz(u) + __brev(u);
  u += __ballot_sync(~0u, u & 1) + __match_any_sync(~0u, u) + __reduce_add_sync(~0u, u) + __syncthreads_count(t);
  const unsigned row = __cvta_generic_to_shared(tile + t % 16 * 8);
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];" : "=r"(pair[0]), "=r"(pair[1]) : "r"(row));
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%0, %1}, {%2}, {%0, %1};" : "+r"(pair[0]), "+r"(pair[1]) : "r"(u));
  fragment<matrix_a, 16, 16, 16, __half, row_major> a;
  fragment<matrix_b, 16, 16, 16, __half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  fill_fragment(c, 0), load_matrix_sync(a, tile, 16), load_matrix_sync(b, tile, 16), mma_sync(c, a, b, c);
  store_matrix_sync(x + 2048 + (blockIdx.x * 4 + t / 32) * 256, c, 16, mem_row_major);
  x[i] = __expf(x[i]) + __fdiv_rz(u, t) + float(__hmax(__nv_bfloat16(y[1]), __nv_bfloat16(t))) + sqrt(y[0]) + pair[0] + pair[1];
  atomicMax(z + 300, u), atomicCAS(z + 301, u, t), atomicAdd(y + 160, 1.0);
  if (!i) printf("%d %s %f", t, "text", y[0]);
}
