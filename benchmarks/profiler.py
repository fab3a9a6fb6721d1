"""Times a profile beside an emulated run with every default check, and then a sampled transpose of 4096² floats.

python benchmarks/profiler.py
"""

import os
import subprocess
import sys
import tempfile

from emulator import cases, in_turns, under

import warpkiln as wk

SAMPLED = """
import time, numpy as np, warpkiln as wk
SOURCE = '''__global__ void transpose(float* y, const float* x, int n) {
  __shared__ float tile[32][32];
  const int left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int row = threadIdx.y; row < 32; row += 8) tile[row][threadIdx.x] = x[(top + row) * n + left + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += 8) y[(left + row) * n + top + threadIdx.x] = tile[threadIdx.x][row];
}'''
y, x = np.zeros((2, 4096, 4096), "float32")
started = time.perf_counter()
kernel = wk.Module(SOURCE).kernel("transpose")
profile = wk.profile(lambda: kernel.launch(y, x, 4096, grid=(128, 128), block=(32, 8)), blocks=64)
print(time.perf_counter() - started)
assert profile.shared_wavefronts == 33 * x.size // 32 and profile.global_sectors == 2 * x.nbytes // 32
"""


def profiled(launch):
    return lambda *arguments: wk.profile(lambda: launch(*arguments))


def main():
    print(f"{'':28}{'profile s':>11}{'emulator s':>12}{'ratio':>7}")
    for name, launch, *rest in cases():
        ours, theirs = in_turns([profiled(launch), under(wk.emulate, launch)], *rest)
        print(f"{name:28}{ours:11.3f}{theirs:12.3f}{ours / theirs:7.2f}")
    with tempfile.TemporaryDirectory() as cache:
        taken = subprocess.check_output(
            [sys.executable, "-c", SAMPLED], env={**os.environ, "WARPKILN_CACHE_DIR": cache}
        )
    print(f"64 blocks of a 4096² transpose, from an empty cache: {float(taken):.2f} s")


if __name__ == "__main__":
    main()
