"""A matrix of 200 builds on one core and on two, each from an empty cache, with no GPU.

Each run is a process of its own, pinned together with its workers, and the bundles must be the same to the byte.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import warpkiln as wk

# Short compiles are the hard case, since the caller's own share of each job counts for most.
SOURCE = """
template <class T, int DEGREE> __global__ void horner(T* y, const T* x, const T* coefficients) {
  T sum = 0;
#pragma unroll
  for (int i = 0; i < DEGREE; i++) sum = sum * x[threadIdx.x] + coefficients[i];
  y[threadIdx.x] = sum;
}"""
TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_120"]
KERNELS = [f"horner<{scalar}, {degree}>" for scalar in ("float", "double") for degree in range(1, 21)]


def build(cores, folder):
    path = folder / f"{len(cores)}.wkb"
    command = [sys.executable, __file__, path, *map(str, cores)]
    began = time.perf_counter()
    subprocess.run(command, env=os.environ | {"WARPKILN_CACHE_DIR": str(path.with_suffix(""))}, check=True)
    return time.perf_counter() - began, path.read_bytes()


if __name__ == "__main__" and len(sys.argv) > 1:
    os.sched_setaffinity(0, map(int, sys.argv[2:]))
    wk.build(map(wk.Module(SOURCE).kernel, KERNELS), targets=TARGETS, path=sys.argv[1])
elif __name__ == "__main__":
    # Two threads of one core are not two cores.
    topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = list({Path(topology.format(cpu)).read_text(): cpu for cpu in sorted(os.sched_getaffinity(0))}.values())
    if len(cores) < 2:
        sys.exit("this needs two cores")
    with tempfile.TemporaryDirectory() as scratch:
        (one, first), (two, second) = build(cores[-1:], Path(scratch)), build(cores[-2:], Path(scratch))
    assert first == second
    print(f"{len(KERNELS) * len(TARGETS)} builds: {one:.1f} s on one core, {two:.1f} s on two, {one / two:.2f}x")
