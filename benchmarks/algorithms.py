"""The algorithms' time on the device, beside CUB 3.6, torch and CuPy, with the same types in and out.

Every output is checked against torch's. Each call starts with a cold L2 cache. Needs an H100 or H200, nvcc, torch, CuPy
and cuda-cccl 1.2.1, and matplotlib for the chart.
"""

import argparse
import dataclasses
from collections.abc import Callable
from pathlib import Path

import cupy
import peers
import torch

import warpkiln as wk


@dataclasses.dataclass
class Work:
    """The ways to do one job. `is_right` looks at the outputs that `ours` and `cub` share, after `spoil`."""

    ours: Callable
    cub: Callable | None
    torch: Callable
    cupy: Callable | None
    is_right: Callable
    outputs: tuple


def items(size, dtype):
    if dtype == "float32":
        return torch.rand(size, device="cuda")
    return torch.randint(0, 16384, (size,), device="cuda", dtype=getattr(torch, dtype.removeprefix("u"))).view(
        getattr(torch, dtype)
    )


def close(got, expected):
    if not got.is_floating_point():
        return torch.equal(got.view(expected.dtype), expected)
    return torch.allclose(got.double(), expected.double(), rtol=1e-3, atol=1e-4)


def planned(algorithm, *arguments, out, **keywords):
    plan = algorithm.plan(*arguments, out=out, **keywords)
    arrays, workspace = [it for it in arguments if torch.is_tensor(it)], wk.empty(plan.workspace_bytes, "uint8")
    return lambda: plan(*arrays, out=out, workspace=workspace)


def whole(cub, name, dtype, size):
    x = items(size, dtype)
    signed = x.view(torch.int32) if dtype == "uint32" else x  # torch has few operations on unsigned types.
    exact = torch.float64 if x.is_floating_point() else signed.dtype
    view, out = cupy.asarray(x), torch.empty_like(x)
    extra, counts = (torch.zeros(256, dtype=dtype, device="cuda") for dtype in (torch.int32, torch.int64))
    peer = peers.two_phase(getattr(cub, f"{name}_{dtype}"), x, out, extra, size, 0)
    outputs = out, extra, counts
    match name:
        case "reduce":
            ours, expected = planned(wk.reduce, x, out=out[:1]), signed.sum(dtype=exact).reshape(1)
            others = lambda: signed.sum(dtype=signed.dtype), lambda: view.sum(dtype=dtype)
            return Work(ours, peer, *others, lambda: close(out[:1], expected), outputs)
        case "scan":
            ours, expected = planned(wk.scan, x, out=out), signed.cumsum(0, dtype=exact)
            others = lambda: signed.cumsum(0, dtype=signed.dtype), lambda: view.cumsum(dtype=dtype)
            return Work(ours, peer, *others, lambda: close(out, expected), outputs)
        case "transform":
            ours, expected = planned(wk.transform, "a * 3 + 1", x, out=out), x * 3 + 1
            fused, one = cupy.ElementwiseKernel("T a", "T b", "b = a * 3 + 1"), torch.ones((), dtype=x.dtype)
            return Work(
                ours,
                peer,
                lambda: torch.add(one, x, alpha=3),
                lambda: fused(view),
                lambda: close(out, expected),
                outputs,
            )
        case "select":
            ours, expected = planned(wk.select, x, "a & 1", out=(out, counts[:1])), x[x & 1 == 1]
            others = lambda: x[x & 1 == 1], lambda: view[view & 1 == 1]
            is_right = lambda: extra[0] + counts[0] == len(expected) and close(out[: len(expected)], expected)  # noqa: E731
            return Work(ours, peer, *others, is_right, outputs)
        case "histogram":
            top = 1 if x.is_floating_point() else 16384
            ours = planned(wk.histogram, x, 256, (0, top), out=counts)
            expected = torch.bincount((x * 256).int() if top == 1 else x // 64, minlength=256)
            others = lambda: torch.histc(x, 256, 0, top), lambda: cupy.histogram(view, 256, (0, top))
            return Work(ours, peer, *others, lambda: close(extra + counts, expected), outputs)


def boundaries(size, length):
    if length != "power-law":
        return torch.arange(0, size + 1, length, device="cuda", dtype=torch.int32)
    ends = (torch.rand(size // 8, device="cuda", dtype=torch.float64) ** -1).clamp(max=size // 8).long().cumsum(0)
    return torch.cat([ends[:1] * 0, ends[ends < size], ends[:1] * 0 + size]).int()


def segmented(cub, name, size, length):
    x, offsets = items(size, "float32"), boundaries(size, length)
    count, long_offsets = len(offsets) - 1, offsets.long()
    running = torch.cat([x[:1].double() * 0, x.cumsum(0, dtype=torch.float64)])
    if name == "segment scan":
        out, expected = (
            torch.empty_like(x),
            running[1:] - running[long_offsets[:-1]].repeat_interleave(long_offsets.diff()),
        )
        return Work(
            planned(wk.scan, x, offsets=offsets, out=out), None, None, None, lambda: close(out, expected), (out,)
        )
    out, expected = torch.empty(count, device="cuda"), running[long_offsets].diff()
    if name == "row sums":
        rows = x.view(count, length)
        view = cupy.asarray(rows)
        ours, peer = planned(wk.reduce, rows, axis=-1, out=out), cub.rows_float32
        others = lambda: rows.sum(-1), lambda: view.sum(-1)
    else:
        ours, peer = planned(wk.reduce, x, offsets=offsets, out=out), cub.segments_float32
        others = None, None  # torch.segment_reduce calls CUB, and CuPy has none.
    return Work(
        ours, peers.two_phase(peer, x, out, offsets, size, count), *others, lambda: close(out, expected), (out,)
    )


def keyed(cub, name, size, length):
    """Runs of int32 keys, whose lengths are random and `length` on average."""
    keys, x = (torch.rand(size, device="cuda") < 1 / length).cumsum(0, dtype=torch.int32), items(size, "float32")
    unique, lengths = torch.unique_consecutive(keys, return_counts=True)
    ends, running = lengths.cumsum(0), torch.cat([x[:1].double() * 0, x.cumsum(0, dtype=torch.float64)])
    found, out, count = torch.empty_like(keys), torch.empty_like(x), torch.zeros(1, dtype=torch.int64, device="cuda")
    if name == "scan by key":
        expected = running[1:] - running[ends - lengths].repeat_interleave(lengths)
        ours, peer = planned(wk.scan, x, keys=keys, out=out), peers.two_phase(cub.scan_by_key, keys, x, out, size)
        return Work(ours, peer, None, None, lambda: close(out, expected), (out,))

    def is_right():
        sums = running[ends] - running[ends - lengths]
        return count == len(ends) and close(found[: len(ends)], unique) and close(out[: len(ends)], sums)

    ours = planned(wk.reduce_by_key, keys, x, out=(found, out, count))
    peer = peers.two_phase(cub.reduce_by_key, keys, x, found, out, count, size)
    return Work(ours, peer, None, None, is_right, (found, out, count))


def by_key(cub):
    lengths = 1, 4, 64, 4096
    print(f"| Against CUB, in runs of about | {' | '.join(map(power, lengths))} |\n|---|{'--:|' * len(lengths)}")
    for name in "reduce_by_key", "scan by key":
        for size in 1 << 14, 1 << 20, 1 << 26:
            times = [measure(keyed(cub, name, size, length), 0.02, frameworks=False) for length in lengths]
            cells = [f"{theirs / ours:.2f}× ({ours:,.1f} µs)" for ours, theirs in times]
            print(f"| {name}, {power(size)} | {' | '.join(cells)} |")


def measure(work, seconds, frameworks=True):
    """Microseconds for ours, CUB, torch and CuPy."""
    for run in filter(None, (work.ours, work.cub)):
        for output in work.outputs:
            output.view(torch.uint8).zero_()
        run()
        assert work.is_right(), run
    runs = (work.ours, work.cub, work.torch, work.cupy)[: 4 if frameworks else 2]
    return [run and wk.benchmark(run, seconds=seconds).median * 1e6 for run in runs]


def power(size):
    return f"2^{size.bit_length() - 1}" if size > 4096 and size & size - 1 == 0 else f"{size:,}"


def headline(cub):
    big, ragged = 1 << 28, 1 << 26
    jobs = [(name, "float32", big) for name in ("reduce", "histogram", "transform")]
    jobs += [("scan", "uint32", big), ("scan", "float32", big), ("select", "int32", big)]
    for size in 1 << 20, 4096:
        jobs += [
            ("reduce", "float32", size),
            ("scan", "uint32", size),
            ("scan", "float32", size),
            ("select", "int32", size),
        ]
    cases = [(f"{name} {dtype}, {power(size)}", whole, (name, dtype, size)) for name, dtype, size in jobs]
    jobs = [("segment sums", length) for length in (16, 256, 1 << 22, "power-law")]
    jobs += [("row sums", length) for length in (16, 256, 4096, 1 << 22)]
    for name, length in jobs:
        label = length if isinstance(length, str) else power(length)
        cases.append((f"{name}, length {label}", segmented, (name, ragged, length)))

    print("| Work | warpkiln µs | CUB µs | torch µs | CuPy µs | Speed against CUB |\n|---|--:|--:|--:|--:|--:|")
    ratios = {}
    for label, make, arguments in cases:
        times = measure(make(cub, *arguments), 0.04)
        ratios[label] = times[1] / times[0]
        cells = [f"{time:,.1f}" if time else "" for time in times]
        print(f"| {label} | {' | '.join(cells)} | {ratios[label]:.2f}× |")

    x, y = items(ragged, "float32"), items(ragged, "float32")
    copy = 2 * x.nbytes / wk.benchmark(lambda: y.copy_(x)).median
    for name, passes in ("segment sums", 1), ("segment scan", 2):
        time = measure(segmented(cub, name, ragged, "power-law"), 0.04, frameworks=False)[0]
        share = passes * x.nbytes / time * 1e6 / copy
        print(f"{name}, power-law lengths: {time:.1f} µs, {share:.0%} of a copy's bandwidth")
    return ratios


def sweep(cub):
    sizes = sorted([1 << bits for bits in range(10, 29, 2)] + [50_000, 3_000_001, 40_000_003])
    print(f"| Speed against CUB | {' | '.join(map(power, sizes))} |\n|---|{'--:|' * len(sizes)}")
    for name in "reduce", "scan", "select", "transform", "histogram":
        for dtype in "int16", "int32", "int64":
            times = [measure(whole(cub, name, dtype, size), 0.01, frameworks=False) for size in sizes]
            print(f"| {name} {dtype} | {' | '.join(f'{theirs / ours:.2f}' for ours, theirs in times)} |")


def draw(ratios, path):
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(8, 6.5), layout="constrained")
    colours = ["#2a6fb0" if ratio >= 1 else "#c4622d" for ratio in ratios.values()]
    bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}×" for ratio in ratios.values()], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.5, 2 * max(ratios.values())), ylim=(len(ratios) - 0.4, -0.6))
    axes.set(title=f"Speed as a multiple of CUB 3.6's, {wk.Device.current().name}")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1×", "2×", "5×", "10×", "20×", "50×"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build-dir", default="build/peers", help="where CUB's side is built and kept")
    parser.add_argument("--chart", help="a file for the first table's chart")
    options = parser.parse_args()
    cub = peers.build(Path(__file__).with_name("cub_algorithms.cu"), options.build_dir)
    torch.manual_seed(0)
    print(wk.Device.current().name)
    ratios = headline(cub)
    if options.chart:
        draw(ratios, options.chart)
    by_key(cub)
    sweep(cub)


if __name__ == "__main__":
    main()
