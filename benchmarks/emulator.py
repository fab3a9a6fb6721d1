"""Times the emulator beside the simulator, with every default check on, and then a first launch and a wgmma product.

python benchmarks/emulator.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from simulator import SOURCE as BLOCK_SUMS

import warpkiln as wk

EXAMPLES = Path(__file__).parent.parent / "examples"
SOURCE = """
__global__ void axpy(float* y, const float* x, float a, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
__global__ void warp_sums(int* sums, const int* x) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  int sum = x[i];
  for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (i % 32 == 0) sums[i / 32] = sum;
}
"""
FIRST_LAUNCH = f"""
import time, numpy as np, warpkiln as wk
x, started = np.ones(256, "float32"), time.perf_counter()
with getattr(wk, "ENGINE")("sm_90a"):
    wk.Module({SOURCE!r}).kernel("axpy").launch(x, x, 2.0, 256, grid=1, block=256)
print(time.perf_counter() - started)
assert (x == 3).all()
"""
random = np.random.default_rng(0)


def small(*shape, dtype="float32"):
    """Integers whose sums are exact in any order."""
    return random.integers(-4, 4, shape).astype(dtype)


def cases():
    """Each is a name, a launch, its output and what that must be, and the other arguments."""
    n, module = 1 << 20, wk.Module(SOURCE)
    x, items = small(n), small(n, dtype="int32")
    yield "axpy, 2^20 items", module.kernel("axpy").configure(grid=n // 256, block=256), 2 * x, (x, 2.0, n)
    for name, kernel, width in (
        ("tree sums", wk.Module(BLOCK_SUMS).kernel("block_sums"), 256),
        ("shuffled sums", module.kernel("warp_sums"), 32),
    ):
        sums = items.reshape(-1, width).sum(1, dtype="int32")
        yield f"{name}, 2^20 items", kernel.configure(grid=n // 256, block=256), sums, (items,)
    rows, weight = small(256, 4096, dtype="float16"), small(4096, dtype="float16")
    normal = (rows / np.sqrt((rows.astype(float) ** 2).mean(1, keepdims=True)) * weight).astype("float16")
    rmsnorm = wk.Module.from_file(EXAMPLES / "rmsnorm.cu").kernel("rmsnorm", "float16", 128)
    yield "RMSNorm, 256 × 4096", rmsnorm.configure(grid=256, block=128), normal, (rows, None, weight, 4096, 0.0)
    a, b = small(2, 256, 256)
    gemm = wk.Module.from_file(EXAMPLES / "gemm.cu").kernel("gemm", 64, 8)
    yield "tiled GEMM, 256³", gemm.configure(grid=(4, 4), block=256), a @ b, (a, b, 256, 256, 256)


def seconds(launch, expected, arguments, repeats=6):
    """The median CPU time, without the first run, which compiles."""
    samples = []
    for _ in range(repeats):
        out, started = np.zeros_like(expected), time.process_time()
        launch(out, *arguments)
        samples.append(time.process_time() - started)
        np.testing.assert_allclose(out, expected, rtol=2**-10 * (out.dtype == "float16"))
    return statistics.median(samples[1:])


def under(engine, launch):
    def run(*arguments):
        with engine("sm_90a"):
            launch(*arguments)

    return run


def in_turns(launches, expected, arguments, rounds=15):
    """Each launch's median time. They take turns, because a shared core's speed drifts from second to second."""
    samples = [[seconds(launch, expected, arguments, repeats=2) for launch in launches] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def first_launch(engine):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", FIRST_LAUNCH.replace("ENGINE", engine)]
        return float(subprocess.check_output(command, env={**os.environ, "WARPKILN_CACHE_DIR": cache}))


def main():
    print(f"{'':28}{'emulator s':>12}{'simulator s':>13}{'ratio':>7}")

    def show(name, ours, theirs):
        print(f"{name:28}{ours:12.3f}{theirs:13.3f}{theirs / ours:7.1f}")

    for name, launch, *rest in cases():
        show(name, *in_turns([under(wk.emulate, launch), under(wk.simulate, launch)], *rest))
    show("first launch", *(statistics.median(first_launch(it) for _ in range(3)) for it in ("emulate", "simulate")))
    a, b = small(2, 1024, 1024, dtype="float16")
    with wk.emulate("sm_90a"):
        kernel = wk.Module.from_file(Path(__file__).with_name("wgmma.cu")).kernel("product")
        maps = [wk.TensorMap(it, (128, 64), swizzle=128) for it in (a, b)]
        launch = kernel.configure(grid=(8, 8), block=256, dynamic_shared_bytes=66 << 10)
        taken = seconds(launch, a.astype("float32") @ b.T.astype("float32"), (*maps, 1024), repeats=3)
    print(f"{'wgmma GEMM, 1024³':28}{taken:12.3f}")


if __name__ == "__main__":
    main()
