// Special values. The operands come from memory, since a GPU's compiler folds constants by other rules.
#include <cmath>
#include <cooperative_groups.h>

template <class T> __global__ void extremes(T* out, const T* x, const T* y) {
  const int t = threadIdx.x;
  const T results[] = {fmin(x[t], y[t]), std::fmin(x[t], y[t]), min(x[t], y[t]),
                       fmax(x[t], y[t]), std::fmax(x[t], y[t]), max(x[t], y[t])};
  for (int i = 0; i < 6; ++i) out[6 * t + i] = results[i];
}

__global__ void fast(float* powers, float* quotients, const float* x, const float* y) {
  const int t = threadIdx.x;
  powers[t] = __powf(x[t], y[t]), quotients[t] = __fdividef(x[t], y[t]);
}

__global__ void wholes(long long* out, const float* x) {
  const int t = threadIdx.x;
  const long long results[] = {lrintf(x[t]), std::llrint(x[t]), llrint(double(x[t])), lroundf(x[t]), std::llround(x[t])};
  for (int i = 0; i < 5; ++i) out[5 * t + i] = results[i];
}

__global__ void subnormal_sums(float* out, const float* x) {
  __shared__ float sum;
  sum = 0;
  atomicAdd(&sum, x[0]), atomicAdd(out, x[0]);
  out[1] = sum;
}

__global__ void partitions(int* out, int split) {
  namespace cg = cooperative_groups;
  const int t = threadIdx.x;
  const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  const auto side = cg::binary_partition(tile, t < split), labeled = cg::labeled_partition(tile, t < split);
  const unsigned results[] = {unsigned(side.size()), unsigned(side.meta_group_rank()), unsigned(side.meta_group_size()),
                              unsigned(labeled.meta_group_rank()), unsigned(labeled.meta_group_size())};
  for (int i = 0; i < 5; ++i) out[5 * t + i] = results[i];
}
