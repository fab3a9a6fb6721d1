"""A transpose whose tile has rows of PITCH floats."""

import numpy as np

import warpkiln as wk

SOURCE = """template <int PITCH> __global__ void transpose(float* y, const float* x, int n) {
  __shared__ float tile[32][PITCH];
  const int left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int row = threadIdx.y; row < 32; row += 8)
    tile[row][threadIdx.x] = x[(top + row) * n + left + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += 8)
    y[(left + row) * n + top + threadIdx.x] = tile[threadIdx.x][row];
}
"""
WRITING_LINE, READING_LINE = 5, 8
MODULE = wk.Module(SOURCE)


def transpose(pitch, n=64, module=MODULE):
    x = np.arange(n * n, dtype=np.float32).reshape(n, n)
    y = np.zeros_like(x)
    module.kernel("transpose", pitch).launch(y, x, n, grid=(n // 32, n // 32), block=(32, 8))
    return y, x


def totals(it):
    return it.global_sectors, it.ideal_global_sectors, it.shared_wavefronts, it.ideal_shared_wavefronts
