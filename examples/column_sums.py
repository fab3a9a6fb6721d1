"""Column sums with TMA and thread-block clusters, checked against NumPy.

It needs a Hopper or later GPU. With none, call `run` inside `with wk.emulate("sm_90a"):`.
"""

from pathlib import Path

import numpy as np

import warpkiln as wk

ROWS, COLUMNS, STAGES, CLUSTER = 32, 128, 4, 4
kernel = wk.Module.from_file(Path(__file__).with_name("column_sums.cu")).kernel("column_sums", ROWS, COLUMNS, STAGES)


def run(rows, columns):
    host = np.random.default_rng(0).random((rows, columns), np.float32)
    matrix, sums = wk.asarray(host), wk.empty(columns, np.float32)
    tiles = wk.TensorMap(matrix, (ROWS, COLUMNS))
    step = kernel.configure(
        grid=(wk.cdiv(columns, COLUMNS), CLUSTER),
        block=COLUMNS,
        cluster=(1, CLUSTER),
        dynamic_shared_bytes=STAGES * ROWS * COLUMNS * 4,  # 64 KB, which the launch opts in to by itself.
    )
    seconds = wk.benchmark(lambda: step(sums, tiles, rows, columns)).median
    np.testing.assert_allclose(sums.numpy(), host.sum(axis=0, dtype=np.float64), rtol=1e-4)
    print(f"{rows} x {columns}: {seconds * 1e6:.0f} µs, {matrix.nbytes / seconds / 1e9:.0f} GB/s")


if __name__ == "__main__":
    if not wk.Device.current().target.has("tma"):
        raise SystemExit(f"{wk.Device.current().name} has no TMA")
    run(16384, 8192)
    run(1001, 300)
