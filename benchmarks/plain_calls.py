"""The algorithms as users call them, by the clock, with a wait after each call, beside torch.

Every output is checked against torch's. Needs a GPU with 60 GB, and torch.
"""

import argparse
import concurrent.futures
import itertools
import random
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

import warpkiln as wk

FLOATS, INTEGERS = (torch.float32, torch.bfloat16, torch.float16), (torch.int32, torch.int64)


class Work(NamedTuple):
    """One job as a call of an algorithm, and as torch does it. `same` takes both results."""

    algorithm: wk.Algorithm
    arguments: tuple
    keywords: dict
    theirs: Callable
    same: Callable = torch.equal

    def ours(self):
        return self.algorithm(*self.arguments, **self.keywords)


def items(shape, dtype):
    if dtype.is_floating_point:
        return torch.randn(shape, device="cuda", dtype=dtype)
    return torch.randint(-(1 << 30), 1 << 30, shape, device="cuda", dtype=dtype)


def near(exact):
    """For sums, in which torch rounds in another order. `exact` gives them in float64."""

    def same(ours, theirs):
        if not ours.is_floating_point():
            return torch.equal(ours, theirs)
        reference = exact()
        slack = (reference.abs().max() + 100) * max(torch.finfo(ours.dtype).eps, 1e-4)
        return ours.dtype == theirs.dtype and bool(((ours - reference).abs() <= slack).all())

    return same


def work_of(name, x, scalar=0.5, k=50):
    """Along the last axis, for the algorithms that have one."""
    rows, flat = {"axis": -1} if x.ndim > 1 else {}, x.reshape(-1)
    t = scalar if x.is_floating_point() else int(6 * scalar)
    match name:
        case "reduce":
            return Work(wk.reduce, (x,), rows, lambda: torch.sum(x, -1), near(lambda: x.double().sum(-1)))
        case "argmax":
            return Work(wk.argmax, (x,), rows, lambda: torch.argmax(x, -1))
        case "scan":
            return Work(wk.scan, (x,), rows, lambda: torch.cumsum(x, -1), near(lambda: x.double().cumsum(-1)))
        case "transform":
            return Work(wk.transform, ("a * t", x), {"params": {"t": t}}, lambda: torch.mul(x, t))
        case "select":
            same = lambda ours, theirs: torch.equal(ours[0][: ours[1]], theirs)  # noqa: E731
            return Work(wk.select, (flat, "a > t"), {"params": {"t": t}}, lambda: flat[flat > t], same)
        case "partition":
            both = lambda: torch.cat([flat[(mask := flat > t)], flat[~mask]])  # noqa: E731
            return Work(wk.partition, (flat, "a > t"), {"params": {"t": t}}, both, lambda a, b: torch.equal(a[0], b))
        case "runs":
            ids = (flat > 0).to(x.dtype)
            same = lambda ours, theirs: all(torch.equal(a[: ours[2]], b) for a, b in zip(ours, theirs, strict=False))  # noqa: E731
            return Work(wk.runs, (ids,), {}, lambda: torch.unique_consecutive(ids, return_counts=True), same)
        case "histogram":
            ids = torch.randint_like(flat, 256, dtype=torch.float32 if x.is_floating_point() else x.dtype)
            same = lambda ours, theirs: torch.equal(ours, theirs.long())  # noqa: E731
            return Work(wk.histogram, (ids, 256, (0, 256)), {}, lambda: torch.histc(ids, 256, 0, 256), same)
        case "searchsorted":
            edges = flat[:32_000].sort().values
            return Work(wk.searchsorted, (edges, x), {}, lambda: torch.searchsorted(edges, x))
        case "sort":
            return Work(wk.sort, (x,), {}, lambda: torch.sort(x).values)
        case "argsort":
            return Work(wk.argsort, (x,), {}, lambda: torch.argsort(x, stable=True))
    k = min(k, x.shape[-1])
    return Work(
        wk.topk,
        (x, k),
        {},
        lambda: torch.topk(x, k),
        lambda a, b: torch.equal(a[0], b[0]) and torch.equal(x.gather(-1, a[1]), b[0]),
    )


NAMES = ("reduce", "argmax", "scan", "transform", "select", "partition", "runs", "histogram", "searchsorted")
NAMES += ("sort", "argsort", "topk")


def verified(work):
    assert work.same(work.ours(), work.theirs()), (work.algorithm, work.arguments)
    return work


def medians(*contenders, seconds=0.02):
    """Each contender is a list of calls, taken in turn with the others' for about `seconds`. Gives microseconds."""
    times, wait, clock = [[] for _ in contenders], torch.cuda.current_stream().synchronize, time.perf_counter
    for calls in contenders:
        calls[0]()
    wait()
    deadline = clock() + seconds
    for turn in itertools.count():
        for calls, samples in zip(contenders, times, strict=True):
            call, start = calls[turn % len(calls)], clock()
            call()
            wait()
            samples.append(clock() - start)
        if turn + 1 >= max(5, *map(len, contenders)) and clock() > deadline:
            return [statistics.median(samples) * 1e6 for samples in times]


def as_written(work, function=None, **more):
    """The call with its keywords spelt out, as in a user's code."""
    arguments = [it for it in work.arguments if function is None or torch.is_tensor(it)]
    keywords = more if function else work.keywords
    names = {f"a{i}": it for i, it in enumerate(arguments)}
    listed = ", ".join([*names, *(f"{name}={name}" for name in keywords)])
    return eval(f"lambda: f({listed})", {"f": function or work.algorithm, **names, **keywords})


def changing_sizes():
    print(
        "\n| 1,000 to 15,000 floats | New size and scalar µs | One size µs | Ratio | torch µs | Speed against torch |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    draw, whole = random.Random(0), items((15_000,), torch.float32)
    sizes = draw.sample(range(1000, 15_000), 2000)
    for name in "reduce", "scan", "sort", "transform":
        works = [work_of(name, whole[:size], draw.random()) for size in sizes]
        one = work_of(name, whole[: statistics.median_low(sizes)])
        for size in range(1001, 15_000, 1000):  # The kernels are built, but hardly any timed size has been seen.
            verified(work_of(name, whole[:size]))
        new, same, theirs = medians(
            list(map(as_written, works)), [as_written(one)], [it.theirs for it in works], seconds=0
        )
        for work in works[::20]:
            verified(work)
        print(f"| {name} | {new:.1f} | {same:.1f} | {new / same:.2f}× | {theirs:.1f} | {theirs / new:.2f}× |")


def against_plans():
    powers = 10, 16, 22, 28
    print("\n| Plain call / plan with a workspace, µs | " + " | ".join(f"2^{power}" for power in powers) + " |")
    print("|---|" + "--:|" * len(powers))
    for name in NAMES:
        cells = []
        for power in powers:
            work = verified(work_of(name, items((1 << power,), torch.float32)))
            plan = work.algorithm.plan(*work.arguments, **work.keywords)
            planned = as_written(
                work, plan, workspace=torch.empty(plan.workspace_bytes, dtype=torch.uint8, device="cuda")
            )
            assert work.same(planned(), work.theirs())
            cells.append("{:,.1f} / {:,.1f}".format(*medians([as_written(work)], [planned])))
        print(f"| {name} | {' | '.join(cells)} |")


def argsorts():
    print("\n| int32 | warpkiln µs | torch µs | Speed against torch |\n|---|--:|--:|--:|")
    for name, power in itertools.product(("sort", "argsort"), (22, 26, 28)):
        work = verified(work_of(name, items((1 << power,), torch.int32)))
        ours, theirs = medians([as_written(work)], [work.theirs])
        print(f"| {name}, 2^{power} | {ours:,.1f} | {theirs:,.1f} | {theirs / ours:.2f}× |")


def views():
    """On 2^26 floats, unless the name says otherwise."""
    x = items((8192, 8192), torch.float32)
    middle, column, ids = x.view(2048, 8, 4096), x[:, :1].clone(), items((1 << 24,), torch.int64)
    padded = items((256, 128_512), torch.float32)
    logits, odd, rows = padded[:, :128_256], padded[:, :50_257], torch.randperm(8192, device="cuda")
    edges, values = x[:, :4096].sort().values, x[:, :1024].contiguous()

    def summed(algorithm, theirs, it, axis):
        exact = lambda: theirs(it.double(), axis)  # noqa: E731
        return Work(algorithm, (it,), {"axis": axis}, lambda: theirs(it, axis), near(exact))

    def counted(length):
        own = ids % length
        return Work(wk.bincount, (own, length), {}, lambda: torch.bincount(own, minlength=length))

    works = {
        "sum over axis 0 of 8192²": summed(wk.reduce, torch.sum, x, 0),
        "sum over the middle of 2048 × 8 × 4096": summed(wk.reduce, torch.sum, middle, 1),
        "sum over axis 0 of 2^24 × 4": summed(wk.reduce, torch.sum, x.view(-1, 4), 0),
        "argmax over axis 0 of 8192²": Work(wk.argmax, (x,), {"axis": 0}, lambda: x.argmax(0)),
        "scan over axis 0 of 8192²": summed(wk.scan, torch.cumsum, x, 0),
        "scan over the middle of 2048 × 8 × 4096": summed(wk.scan, torch.cumsum, middle, 1),
        "scan over axis 0 of 2^18 × 256": summed(wk.scan, torch.cumsum, x.view(-1, 256), 0),
        "sort over axis 0 of 8192²": Work(wk.sort, (x,), {"axis": 0}, lambda: x.sort(0).values),
        "product with a broadcast column": Work(wk.transform, (np.multiply, x, column), {}, lambda: x * column),
        "sum of 8192² and its transpose": Work(wk.transform, (np.add, x, x.T), {}, lambda: x + x.T),
        "bincount of 2^24 ids into 256": counted(256),
        "bincount of 2^24 ids into 50,257": counted(50_257),
        "bincount of 2^24 ids into 128,256": counted(128_256),
        "top 50 of a sliced 256 × 128,256": work_of("topk", logits),
        "row sums of that slice": work_of("reduce", logits),
        "row scans of that slice": work_of("scan", logits),
        "product of a sliced 256 × 50,257": work_of("transform", odd),
        "argmax of that slice": work_of("argmax", odd),
        "take of 8192 rows": Work(wk.take, (x, rows[:, None]), {"axis": 0}, lambda: x[rows]),
        "searchsorted in 8192 rows": Work(
            wk.searchsorted, (edges, values), {}, lambda: torch.searchsorted(edges, values)
        ),
    }
    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        list(pool.map(Work.ours, works.values()))
    print("\n| Axes and strides | warpkiln µs | torch µs | Speed against torch |\n|---|--:|--:|--:|")
    for name, work in works.items():
        ours, theirs = medians([as_written(verified(work))], [work.theirs])
        print(f"| {name} | {ours:,.1f} | {theirs:,.1f} | {theirs / ours:.2f}× |")


def functions():
    """The host's time for a call on 1,000 floats. Each function is a new lambda, with a new value of t."""
    x, turn = items((1000,), torch.float32), itertools.count(1)
    pairs = {
        "a * t": (lambda t: wk.transform(lambda a: a * t, x), "a * t"),
        "np.exp(a / t)": (lambda t: wk.transform(lambda a: np.exp(a / t), x), "expf(a / t)"),
        "np.where(a > t, a, 0)": (lambda t: wk.transform(lambda a: np.where(a > t, a, 0), x), "a > t ? a : 0"),
        "a / (1 + np.exp(-a * t))": (
            lambda t: wk.transform(lambda a: a / (1 + np.exp(-a * t)), x),
            "a / (1 + expf(-a * t))",
        ),
    }
    print("\n| Function | Function µs | Expression µs | Difference µs |\n|---|--:|--:|--:|")
    for name, (function, expression) in pairs.items():
        calls = function, lambda t, expression=expression: wk.transform(expression, x, params={"t": t})
        torch.testing.assert_close(*(call(0.5) for call in calls))
        times = [], []
        for _, (call, samples) in itertools.product(range(41), list(zip(calls, times, strict=True))):
            start = time.perf_counter()
            for _ in range(200):
                call(1 / next(turn))
            samples.append((time.perf_counter() - start) / 200 * 1e6)
            torch.cuda.synchronize()
        ours, plain = map(statistics.median, times)
        print(f"| `{name}` | {ours:.2f} | {plain:.2f} | {ours - plain:.2f} |")


def drawn_cases(seed, count=200):
    """A third each: a decode step's rows, other rows, and flat arrays of 2^10 to 2^28 items."""
    draw = random.Random(seed)
    for name in itertools.islice(itertools.cycle(NAMES), count):
        rows, size = 1 << draw.randrange(9), int(2 ** draw.uniform(10, 28))
        length = min(int(2 ** draw.uniform(4, 17)), size)
        shapes = (rows, draw.choice([256, 4096, 32_000, 50_257, 128_256])), (size // length, length), (size,)
        yield name, draw.choice(FLOATS + INTEGERS), draw.choice(shapes), draw.choice([1, 8, 50, 256, 1024])


def build(cases):
    """Several at once, since compiling takes longer than all the timing."""

    def once(name, dtype, shape, k):
        work_of(name, items(shape, dtype), k=k).ours()

    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        list(pool.map(once, *zip(*cases, strict=True)))


def at_random(seed):
    cases, ratios = list(drawn_cases(seed)), {}
    build(cases)
    for case in cases:
        name, dtype, shape, k = case
        work = verified(work_of(name, items(shape, dtype), k=k))
        ours, theirs = medians([as_written(work)], [work.theirs])
        ratios[case] = theirs / ours, ours
    print(f"\n| {len(cases)} drawn cases | Worst | Geometric mean | Best |\n|---|--:|--:|--:|")
    for name in *NAMES, "all":
        own = [ratio for case, (ratio, _) in ratios.items() if name in (case[0], "all")]
        print(f"| {name} | {min(own):.2f}× | {statistics.geometric_mean(own):.2f}× | {max(own):.2f}× |")
    for (name, dtype, shape, k), (ratio, ours) in sorted(ratios.items(), key=lambda it: it[1]):
        if ratio < 1:
            print(f"slower: {name} of {shape} {dtype}{f', k={k}' * (name == 'topk')}: {ours:.1f} µs, {ratio:.2f}×")


def main():
    parts = {
        "sizes": changing_sizes,
        "sorts": argsorts,
        "views": views,
        "functions": functions,
        "drawn": lambda: at_random(options.seed),
        "plans": against_plans,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts, help="print only these tables")
    parser.add_argument("--seed", type=int, default=0, help="of the drawn cases")
    options = parser.parse_args()
    torch.manual_seed(0)
    print(wk.Device.current().name)
    for part in options.only:
        parts[part]()


if __name__ == "__main__":
    main()
