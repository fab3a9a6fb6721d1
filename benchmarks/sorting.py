"""The sorts' and top-k's time on the device, beside CUB 3.6 or torch.

Both sides' outputs are checked against torch's stable sort. Each call starts with a cold L2 cache. Needs an H100 or
H200, nvcc, torch and cuda-cccl 1.2.1.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import peers
import torch

import warpkiln as wk

SIGNED = {"uint32": torch.int32, "uint64": torch.int64, "float32": torch.float32}


class Work(NamedTuple):
    """Two ways to do one job. `is_right` is told which of them has just filled `outputs`."""

    ours: Callable
    theirs: Callable
    is_right: Callable
    outputs: tuple


def keys_of(size, dtype, distribution="uniform"):
    """Unsigned keys are held in a signed type, since torch has few operations on them."""
    if distribution == "normal":
        return torch.randn(size, device="cuda")
    keys = torch.empty(size * int(dtype[-2:]) // 64, dtype=torch.int64, device="cuda").random_(-(2**63), None)
    keys = keys.view(SIGNED[dtype])
    match distribution:
        case "sorted" | "reversed":
            return keys[order_of(keys, descending=distribution == "reversed")]
        case "all equal" | "16 distinct":
            return keys[:16][keys & (15 if distribution == "16 distinct" else 0)]
    return keys


def order_of(keys, descending=False):
    comparable = keys if keys.is_floating_point() else keys ^ torch.iinfo(keys.dtype).min
    return comparable.argsort(stable=True, descending=descending)


def planned(algorithm, *arguments, out, **keywords):
    plan = algorithm.plan(*arguments, out=out, **keywords)
    arrays, workspace = [it for it in arguments if torch.is_tensor(it)], wk.empty(plan.workspace_bytes, "uint8")
    return lambda: plan(*arrays, out=out, workspace=workspace)


def whole(cub, method, dtype, size, distribution="uniform"):
    x, named = keys_of(size, dtype, distribution), getattr(torch, dtype)
    order, out = order_of(x), torch.empty_like(x)
    if method == "pairs":
        values = torch.arange(size, dtype=torch.int32, device="cuda")
        moved = torch.empty_like(values)
        ours = planned(wk.sort, x.view(named), values, out=(out.view(named), moved))
        theirs = peers.two_phase(cub.pairs_uint32, x, out, values, moved, size, 0)
        return Work(ours, theirs, lambda _: torch.equal(out, x[order]) and bool((moved == order).all()), (out, moved))
    ours = planned(wk.sort, x.view(named), out=out.view(named), less="a < b" if method == "merge" else None)
    theirs = peers.two_phase(getattr(cub, f"{method}_{dtype}"), x, out, None, None, size, 0)
    return Work(ours, theirs, lambda _: torch.equal(out, x[order]), (out,))


def segments(cub, size, length):
    if length == "power-law":  # The chance of a length above n is 1 / n.
        ends = (torch.rand(size // 8, device="cuda", dtype=torch.float64) ** -1).clamp(max=size // 8).long().cumsum(0)
        offsets = torch.cat([ends[:1] * 0, ends[ends < size], ends[:1] * 0 + size]).int()
    else:
        offsets = torch.cat([torch.arange(0, size, length), torch.tensor([size])]).int().cuda()
    x = keys_of(size, "uint32")
    number = torch.arange(len(offsets) - 1, device="cuda").repeat_interleave(offsets.diff())
    expected, out = x[(number << 32 | x.long() & 0xFFFFFFFF).argsort()], torch.empty_like(x)
    ours = planned(wk.sort, x.view(torch.uint32), offsets=offsets, out=out.view(torch.uint32))
    theirs = peers.two_phase(cub.segments_uint32, x, out, offsets, None, size, len(offsets) - 1)
    return Work(ours, theirs, lambda _: torch.equal(out, expected), (out,))


def top(cub, dtype, rows, length, k, ascending=False):
    """Against CUB, which gives neither indices nor an order, or against torch if `cub` is None."""
    x = torch.randn(rows, length, device="cuda").to(getattr(torch, dtype))
    x = x.sort().values if ascending else x
    values, indices = (it[:, :k].contiguous() for it in x.sort(descending=True, stable=True))
    out = torch.empty_like(values), torch.empty_like(indices)
    ours = planned(wk.topk, x, k, out=out)
    theirs = peers.two_phase(cub.topk_float32, x, out[0], None, None, length, k) if cub else None

    def is_right(run):
        if run is ours:
            return torch.equal(out[0], values) and torch.equal(out[1], indices)
        return torch.equal(out[0].sort(descending=True).values, values)

    return Work(ours, theirs or (lambda: torch.topk(x, k, out=out)), is_right, out)


def power(size):
    return f"2^{size.bit_length() - 1}" if size > 1 << 18 and size & size - 1 == 0 else f"{size:,}"


def against_cub(cub):
    big, ragged = 1 << 28, 1 << 26
    kinds = {"32-bit keys": ("keys", "uint32"), "32-bit pairs": ("pairs", "uint32"), "64-bit keys": ("keys", "uint64")}
    for size in big, 1 << 24, 1 << 20, 1 << 16, 4096:
        for name, kind in kinds.items():
            yield f"{name}, {power(size)}", whole(cub, *kind, size)
    for distribution in "sorted", "reversed", "all equal", "16 distinct":
        yield f"32-bit keys, 2^28, {distribution}", whole(cub, "keys", "uint32", big, distribution)
    yield "float32 keys, 2^28, normal", whole(cub, "keys", "float32", big, "normal")
    for size in big, 1 << 20:
        yield f"merge sort, {power(size)}", whole(cub, "merge", "uint32", size)
    for length in 16, 256, 2000, 10_000, 1 << 22:
        yield f"segments of {power(length)}, 2^26", segments(cub, ragged, length)
    yield "segments of power-law lengths, 2^26", segments(cub, ragged, "power-law")
    yield "top 1,024 of 2^28", top(cub, "float32", 1, big, 1024)
    yield "top 1,024 of 2^28, sorted", top(cub, "float32", 1, big, 1024, ascending=True)


def against_torch():
    shapes = [("float32", 512, 131_072, 64), ("bfloat16", 512, 131_072, 64), ("float32", 512, 32_000, 1024)]
    shapes += [("float16", 64, 50_257, 50), ("bfloat16", 8, 262_144, 256), ("float32", 1, 32_000, 1)]
    shapes += [("float32", 1, 32_000, 50), ("bfloat16", 1, 131_072, 1024), ("float32", 1, 262_144, 4096)]
    shapes += [("float32", 65_536, 64, 2), ("bfloat16", 65_536, 256, 8), ("float32", 128, 256, 8)]
    shapes += [("float32", 65_536, 256, 64), ("float32", 64, 131_072, 20_000), ("float32", 1, 1 << 26, 100_000)]
    for dtype, rows, length, k in shapes:
        yield f"top {k:,} of {rows:,} × {power(length)}, {dtype}", top(None, dtype, rows, length, k)


def table(peer, cases):
    print(f"\n| Work | warpkiln µs | {peer} µs | Speed against {peer} |\n|---|--:|--:|--:|")
    for label, work in cases:
        times = []
        for run in work.ours, work.theirs:
            for output in work.outputs:
                output.zero_()
            run()
            assert work.is_right(run), label
            times.append(wk.benchmark(run, seconds=0.03).median * 1e6)
        ours, theirs = times
        print(f"| {label} | {ours:,.1f} | {theirs:,.1f} | {theirs / ours:.2f}× |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build-dir", default="build/peers", help="where CUB's side is built and kept")
    parser.add_argument("--against", choices=["cub", "torch"], help="print only this table")
    options = parser.parse_args()
    torch.manual_seed(0)
    print(wk.Device.current().name)
    if options.against != "torch":
        table("CUB", against_cub(peers.build(Path(__file__).with_suffix(".cu"), options.build_dir)))
    if options.against != "cub":
        table("torch", against_torch())


if __name__ == "__main__":
    main()
