"""The tuner beside an exhaustive search of the GEMM example's space, and a tuned call beside a plain launch.

The exhaustive search compiles on as many processes as the tuner, and gives each candidate one `wk.benchmark`. Each
search starts from an empty cache. Needs a GPU, torch and CuPy.
"""

import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cupy
import torch

import warpkiln as wk

EXAMPLE = Path(__file__).parent.parent / "examples" / "tuned_gemm.py"
SIZE, LAUNCHES, ROUNDS = 4096, 500, 101
SECOND_PROCESS = """
import runpy, sys, time, warpkiln as wk
example = runpy.run_path(sys.argv[1])
size = int(sys.argv[2])
arguments = *(wk.empty((size, size)) for _ in range(3)), size, size, size
began = time.perf_counter()
example["gemm"](*arguments)
print(f"second process: {len(example['gemm'].trials)} trials, first call {time.perf_counter() - began:.3f} s")
"""


def timed(function):
    began = time.perf_counter()
    return function(), time.perf_counter() - began


def exhaustive(example, arguments):
    tuner = wk.autotune(example["make"], space=example["SPACE"])
    audited, compiling = timed(lambda: tuner.audit(*arguments, target=wk.Device.current().target))
    ready = [(it.config, example["make"](it.config, *arguments)) for it in audited if it.status == "ready"]
    times, timing = timed(lambda: [wk.benchmark(lambda step=step: step(*arguments)).median for _, step in ready])
    print(
        f"exhaustive: {len(audited)} candidates, {len(ready)} timed; {compiling:.1f} s compiling, {timing:.1f} s timing"
    )
    return [ready[index][0] for index in sorted(range(len(ready)), key=times.__getitem__)], compiling, timing


def searches(folder):
    a, b = torch.randn(2, SIZE, SIZE, device="cuda")
    c, exact = torch.full_like(a, torch.nan), a.double() @ b.double()
    arguments = c, a, b, SIZE, SIZE, SIZE
    wk.benchmark(lambda: a @ b)  # Neither search should pay for starting CUDA.

    os.environ["WARPKILN_CACHE_DIR"] = str(folder / "exhaustive")
    ranking, compiling, timing = exhaustive(runpy.run_path(EXAMPLE), arguments)
    example = runpy.run_path(EXAMPLE)
    _, compiled = timed(lambda: wk.autotune(example["make"], space=example["SPACE"]).tune(*arguments))

    os.environ["WARPKILN_CACHE_DIR"] = str(folder / "tuner")
    example = runpy.run_path(EXAMPLE)
    settings = {"space": example["SPACE"], "key": example["size_class"], "reference": lambda c, a, b, *_: a @ b}
    gemm = wk.autotune(example["make"], **settings)
    c.fill_(torch.nan)
    _, cold = timed(lambda: gemm(*arguments))
    assert torch.linalg.norm(c - exact) < 1e-5 * torch.linalg.norm(exact)
    print(*str(gemm.trials).splitlines()[:6], sep="\n")
    print(f"tuner, checking each candidate: {cold:.1f} s, {cold / (compiling + timing):.2f}x the search's")
    print(f"tuner, all compiled before: {compiled:.1f} s, {compiled / timing:.2f}x the search's timing")

    # The least of many noisy medians is too low, so the leaders are timed again, in turns.
    steps = [example["make"](config, *arguments) for config in (gemm.tune(*arguments), *ranking[:3])]
    calls = [*(lambda step=step: step(*arguments) for step in steps), lambda: torch.matmul(a, b, out=c)]
    rounds = [[wk.benchmark(call, seconds=0.05).median for call in calls] for _ in range(3)]
    winner, *leaders, cublas = map(statistics.median, zip(*rounds, strict=True))
    print(f"winner: {winner / min(leaders):.3f}x the time of the search's best")
    print(f"winner: {2e-12 * SIZE**3 / winner:.1f} TFLOP/s, {cublas / winner:.2f}x cuBLAS's speed")
    subprocess.run([sys.executable, "-c", SECOND_PROCESS, EXAMPLE, str(SIZE)], check=True)


def call_cost(library, arrays):
    source = """extern "C" __global__ void add(float* out, const float* a, const float* b, int n) {
                  if (threadIdx.x < n) out[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x]; }"""
    kernel, (out, a, b) = wk.Module(source).kernel("add"), arrays
    tuned = wk.autotune(lambda config, *_: kernel.configure(grid=1, block=config["BLOCK"]), space={"BLOCK": [32, 64]})

    def plain():
        for _ in range(LAUNCHES // 2):
            kernel.launch(out, a, b, 32, grid=1, block=32)
            kernel.launch(out, a, b, 31, grid=1, block=32)

    def through_tuner():  # Two kinds of call in turn, which is the dearer case.
        for _ in range(LAUNCHES // 2):
            tuned(out, a, b, 32)
            tuned(out, a, b, 31)

    through_tuner()
    assert (wk.asarray(out).numpy() == wk.asarray(a).numpy() + wk.asarray(b).numpy()).all()
    samples = {plain: [], through_tuner: []}
    for _ in range(ROUNDS):
        for loop, seconds in samples.items():
            wk.Device.current().synchronize()
            seconds.append(timed(loop)[1] / LAUNCHES * 1e6)
    base, ours = map(statistics.median, samples.values())
    print(f"{library}: launch {base:.2f} µs, tuned call {ours:.2f} µs, {ours - base:+.2f} µs")


if __name__ == "__main__":
    print(wk.Device.current().name, f"with {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WARPKILN_CACHE_DIR"] = scratch
        call_cost("torch", torch.randn(3, 32, device="cuda"))
        call_cost("CuPy", [cupy.random.rand(32, dtype="float32") for _ in range(3)])
        call_cost("wk.Array", [wk.asarray(row.numpy()) for row in torch.randn(3, 32)])
        searches(Path(scratch))
