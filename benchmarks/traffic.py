"""Profiles warpkiln's own algorithms, and prints how far the memory traffic of each is above the ideal.

python benchmarks/traffic.py [--lines N]
"""

import argparse

import numpy as np

import warpkiln as wk

N = 1 << 17
random = np.random.default_rng(0)
x, ids = random.standard_normal(N, "float32"), random.integers(0, 256, N, "int32")
keys, rows = random.integers(0, 1 << 32, N, "uint32"), x.reshape(-1, 256)
run_keys, ordered = np.sort(ids), np.sort(x)

CALLS = {
    "reduce": lambda: wk.reduce(x),
    "reduce, rows": lambda: wk.reduce(rows, axis=1),
    "reduce, columns": lambda: wk.reduce(rows, axis=0),
    "argmax": lambda: wk.argmax(x),
    "scan": lambda: wk.scan(x),
    "scan, rows": lambda: wk.scan(rows, axis=1),
    "scan, columns": lambda: wk.scan(rows, axis=0),
    "transform": lambda: wk.transform(lambda a, b: a * b, x, ordered),
    "transform, transposed": lambda: wk.transform(lambda a: a + 1, rows.T),
    "select": lambda: wk.select(x, lambda a: a > 0),
    "partition": lambda: wk.partition(x, lambda a: a > 0),
    "runs": lambda: wk.runs(run_keys),
    "reduce_by_key": lambda: wk.reduce_by_key(run_keys, x),
    "histogram": lambda: wk.histogram(x, 256, (-4.0, 4.0)),
    "bincount": lambda: wk.bincount(ids, 256),
    "take": lambda: wk.take(x, (keys % N).astype("int32")),
    "searchsorted": lambda: wk.searchsorted(ordered, x),
    "sort": lambda: wk.sort(keys),
    "sort, rows": lambda: wk.sort(rows, axis=1),
    "sort, by comparison": lambda: wk.sort(x, less=lambda a, b: a < b),
    "argsort": lambda: wk.argsort(keys),
    "topk": lambda: wk.topk(x.reshape(32, -1), 16),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=0, help="also show so many of each one's lines")
    shown = parser.parse_args().lines
    print(f"{'':24}{'sectors / ideal':>16}{'wavefronts / ideal':>20}")
    for name, call in CALLS.items():
        profile = wk.profile(call)
        shared = f"{1 + profile.shared_excess:.2f}" if profile.shared_requests else "-"
        print(f"{name:24}{1 + profile.global_excess:16.2f}{shared:>20}")
        for line in (it for it in profile.lines[:shown] if it.waste):
            print(f"    {line}, {line.waste:,} of {profile.waste:,}: {line.text}\n      {line.advice}")
