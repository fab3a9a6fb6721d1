"""Every algorithm along any axis, with any strides in its inputs and in out=, against NumPy."""

import numpy as np
import pytest
from backends import Viewed, assert_same, data, everywhere, numpy_type, offsets_of, on, places, seeds
from hypothesis import given, settings

import warpkiln as wk

WIDE = ("bool", "int8", "uint16", "float16", "bfloat16", "float32", "int64", "float64")


def shape_of(random, place, *, least=0):
    """Of one to four axes, of which one or two are long, and on the GPU now and then of millions of items."""
    budget = 2 ** random.uniform(4, 22.5 if place == "gpu" else 14.5)
    shares = random.dirichlet([0.5] * random.integers(1, 5))
    shape = [max(int(budget**share), 1) for share in shares]
    shape = [-(-extent // 8) * 8 if extent > 8 and random.random() < 0.5 else extent for extent in shape]
    if random.random() < 0.05:
        shape[random.integers(len(shape))] = least
    return tuple(shape)


def viewed(random, shape, dtype):
    return Viewed(random, data(int(random.integers(1 << 32)), shape, dtype), may_repeat=True)


def check(random, call, *expected):
    """Calls with no out=, or with a strided one."""
    expected = list(map(np.asarray, expected))
    if random.random() < 0.5:
        found = call(None)
        found = [it.numpy() for it in (found if isinstance(found, tuple) else [found])]
    else:
        outs = [Viewed(random, np.zeros_like(it)) for it in expected]
        call(tuple(it.array for it in outs) if len(outs) > 1 else outs[0].array)
        found = [it.read() for it in outs]
    for got, wanted in zip(found, expected, strict=True):
        assert_same(got, wanted)


def exact(x):
    """Sums of narrow floats are rounded once."""
    return x.astype(np.float64) if "float" in x.dtype.name else x


def narrowed(sums, x):
    return np.asarray(sums).astype(x.dtype) if "float" in x.dtype.name else sums


@pytest.mark.parametrize(("place", "dtype"), places("int32", gpu=WIDE))
@settings(max_examples=40)
@given(seeds)
def test_reduce_along_any_axes(place, dtype, seed):
    random = np.random.default_rng(seed)
    with on(place, seed):
        x = viewed(random, shape_of(random, place), dtype)
        axes = tuple(int(it) - x.values.ndim * (seed % 2) for it in np.flatnonzero(random.random(x.values.ndim) < 0.5))
        options = {"axis": None if seed % 7 == 0 else axes[0] if len(axes) == 1 else axes, "keepdims": seed % 3 == 0}
        sums = narrowed(exact(x.values).sum(**options), x.values)
        check(random, lambda out: wk.reduce(x.array, **options, out=out), sums)


@pytest.mark.parametrize(("place", "dtype"), places("int8", gpu=("bfloat16", "float32", "float64")))
@settings(max_examples=25)
@given(seeds)
def test_argmax_finds_the_first_along_any_axis(place, dtype, seed):
    random = np.random.default_rng(seed)
    with on(place, seed):
        x = viewed(random, shape_of(random, place, least=1), dtype)
        axis = None if seed % 5 == 0 else int(random.integers(x.values.ndim))
        expected = np.argmax(exact(x.values), axis).astype("int32")
        check(random, lambda out: wk.argmax(x.array, axis=axis, index_dtype="int32", out=out), expected)


@pytest.mark.parametrize(("place", "dtype"), places("int32", gpu=WIDE))
@settings(max_examples=40)
@given(seeds)
def test_scan_along_any_axis(place, dtype, seed):
    random = np.random.default_rng(seed)
    with on(place, seed):
        x = viewed(random, shape_of(random, place), dtype)
        axis = None if seed % 5 == 0 else int(random.integers(x.values.ndim))
        check(
            random, lambda out: wk.scan(x.array, axis=axis, out=out), narrowed(exact(x.values).cumsum(axis), x.values)
        )


def composed(a, b):
    """Of the maps y -> m * y + c, with m and c in the halves of a word. It is associative, and does not commute."""
    m, c = (a >> 16) * (b >> 16) & 0xFFFF, (a & 0xFFFF) * (b >> 16) + (b & 0xFFFF) & 0xFFFF
    return m << 16 | c


@everywhere
@pytest.mark.parametrize("shape", [(3000, 3), (700, 40), (5, 1100), (9, 70, 6)])
def test_an_operator_that_does_not_commute_keeps_its_order_down_columns(place, shape):
    x, axis = data(0, shape, "uint32") | 1 << 16, len(shape) - 2
    running = [np.full_like(x.take(0, axis), 3 << 16 | 7)]
    for row in np.moveaxis(x, axis, 0):
        running.append(composed(running[-1], row))
    with on(place):
        options = {"axis": axis, "init": 3 << 16 | 7}
        assert_same(wk.reduce(wk.asarray(x), composed, **options), running[-1])
        assert_same(wk.scan(wk.asarray(x), composed, exclusive=True, **options), np.stack(running[:-1], axis))


@pytest.mark.parametrize(("place", "dtype"), places("int16", gpu=("int8", "float32", "int64")))
@settings(max_examples=40)
@given(seeds)
def test_transform_broadcasts(place, dtype, seed):
    random = np.random.default_rng(seed)
    shape = shape_of(random, place)
    shapes = [tuple(extent if random.random() < 0.7 else 1 for extent in shape)[random.integers(2) :] for _ in "ab"]
    with on(place, seed):
        a, b = (viewed(random, it, dtype) for it in shapes)
        check(random, lambda out: wk.transform(np.subtract, a.array, b.array, out=out), a.values - b.values)


@pytest.mark.parametrize(("place", "dtype"), places("int16", gpu=("uint8", "float32", "int64")))
@settings(max_examples=12)
@given(seeds)
def test_sorts_and_top_k_along_any_axis(place, dtype, seed):
    random = np.random.default_rng(seed)
    with on(place, seed):
        x = viewed(random, shape_of(random, place), dtype)
        axis = None if seed % 5 == 0 else int(random.integers(x.values.ndim))
        order = np.argsort(x.values, axis, kind="stable")
        keys, load = (
            np.take_along_axis(x.values.ravel() if axis is None else x.values, order, axis),
            viewed(random, x.values.shape, "int32"),
        )
        carried = np.take_along_axis(load.values.ravel() if axis is None else load.values, order, axis)
        check(random, lambda out: wk.sort(x.array, load.array, axis=axis, out=out), keys, carried)
        check(random, lambda out: wk.argsort(x.array, axis=axis, index_dtype="int32", out=out), order.astype("int32"))
        k = min(int(random.choice([0, 1, 8, 50, 300, 3000])), order.shape[axis or 0])
        best = (it.take(np.arange(k), axis or 0) for it in (keys, order.astype("int32")))
        check(random, lambda out: wk.topk(x.array, k, axis=axis, largest=False, index_dtype="int32", out=out), *best)


@pytest.mark.parametrize(("place", "dtype"), places("int16", gpu=("int8", "float32", "int64")))
@settings(max_examples=10)
@given(seeds)
def test_flat_algorithms_take_views_in_c_order(place, dtype, seed):
    random = np.random.default_rng(seed)
    with on(place, seed):
        x = viewed(random, shape_of(random, place), dtype)
        flat, mask = x.values.ravel(), viewed(random, x.values.shape, "bool")
        out = Viewed(random, np.zeros_like(flat))
        _, count = wk.select(x.array, mask.array, out=(out.array, None))
        assert_same(out.read()[: count.numpy()[0]], x.values[mask.values])
        classes = np.concatenate([flat[flat > 0], flat[flat <= 0]]), [np.sum(flat > 0), np.sum(flat <= 0)]
        check(random, lambda out: wk.partition(x.array, lambda a: a > 0, out=out), *classes)
        check(random, lambda out: wk.histogram(x.array, 5, (-3, 99), out=out), np.histogram(flat, 5, (-3, 99))[0])
        heads = np.flatnonzero(np.diff(mask.values.ravel(), prepend=2))
        _, firsts, _, count = wk.runs(mask.array, x.array)
        assert_same(firsts.numpy()[: count.numpy()[0]], flat[heads])

        offsets = Viewed(random, offsets_of(seed // 4 * 4, flat.size))
        running = np.concatenate([[0], flat.astype("int64").cumsum()])
        sums = np.diff(running[offsets.values])
        check(random, lambda out: wk.reduce(x.array, offsets=offsets.array, dtype="int64", out=out), sums)
        scanned = running[1:] - np.repeat(running[offsets.values[:-1]], np.diff(offsets.values))
        check(random, lambda out: wk.scan(x.array, offsets=offsets.array, dtype="int64", out=out), scanned)


@everywhere
def test_a_large_transposed_array_is_flattened_in_c_order(place):
    x = data(0, (1100, 1000), "int8")
    with on(place):
        it = (whole := wk.asarray(x)).__warpkiln_array__()
        turned = wk.Array(it._replace(shape=x.T.shape, strides=x.T.strides), whole.device, x.dtype)
        assert_same(wk.argmax(turned), np.argmax(x.T))


@everywhere
def test_views_are_scanned_and_sorted_in_place(place):
    random = np.random.default_rng(3)
    with on(place):
        for axis in range(3):
            x = Viewed(random, data(axis, (7, 40, 33), "int32"))
            wk.scan(x.array, axis=axis, out=x.array)
            assert_same(x.read(), sums := x.values.cumsum(axis, dtype="int32"))
            wk.sort(x.array, axis=axis, out=x.array)
            assert_same(x.read(), np.sort(sums, axis))


def test_six_axes_that_do_not_merge():
    x = data(0, (3, 4, 3, 4, 3, 5), "int32")[::2, 1:, ::-1, :3, 1:, :4]
    with wk.simulate("sm_90a"):
        assert_same(wk.transform(np.negative, x), -x)
        assert_same(wk.reduce(x, axis=(0, 2)), x.sum((0, 2)))
        assert_same(wk.scan(x), x.cumsum())


def test_inputs_broadcast_to_a_larger_out_and_may_be_scalars():
    row, out = np.float32([1, 2, 3]), np.zeros((2, 3), "f4")
    with wk.simulate("sm_90a"):
        assert wk.transform(lambda t, a: a * t, 2, row, out=out).tolist() == [[2, 4, 6]] * 2
        assert_same(wk.transform("a / b", row, 0.1), row / 0.1)
        assert_same(wk.transform.plan(lambda t, a: t - a, 2, row)(row), 2 - row)


@pytest.mark.parametrize(
    "halves",
    [
        lambda x: (x[:, :4], x[:, 4:]),
        lambda x: (x[:, ::2], x[:, 1::2]),
        lambda x: (x[::2].T, x[:0:-2].T),
        lambda x: (x.ravel()[0:21:7], x.ravel()[2:11:3]),
    ],
)
def test_an_out_may_interleave_with_an_input(halves):
    x = data(0, (6, 8), "int32")
    expected = x.copy()
    np.negative(*halves(expected))
    with wk.simulate("sm_90a"):
        source, out = halves(x)
        wk.transform(np.negative, source, out=out)
    assert_same(x, expected)


def test_one_field_is_read_and_another_written():
    rows = np.array([(1, 30, 7), (2, 20, 8)], [("x", "i4"), ("y", "i4"), ("z", "i4")])
    with wk.simulate("sm_90a"):
        wk.scan(rows["x"], out=rows["z"])
    assert rows.tolist() == [(1, 30, 1), (2, 20, 3)]


@pytest.mark.parametrize("layout", [np.dtype("i4,i4,i4"), np.dtype("u1,u1,i4", align=True), np.dtype("u1,i2,i4")])
def test_writing_some_fields_keeps_the_others(layout):
    rows = np.array([(2, 30, 7), (1, 20, 8)], layout)
    some = rows[["f0", "f2"]]
    with wk.simulate("sm_90a"):
        wk.transform(lambda a: (a["f0"] + 1, a["f2"]), some, out=some)
        assert rows.tolist() == [(3, 30, 7), (2, 20, 8)]
        wk.sort(some, less="a.f0 < b.f0", out=some)
        assert rows.tolist() == [(2, 30, 8), (3, 20, 7)]


def test_fields_of_rows_that_were_made_from_bytes_keep_the_others_also_in_a_plan():
    rows = np.int32([2, 0, 30, 7, 1, 0, 20, 8]).view("i8,i4,i4")
    some = rows[["f0", "f1"]]  # As a C struct, it has padding where the last field is.
    with wk.simulate("sm_90a"):
        wk.sort(some, less="a.f0 < b.f0", out=some)
        assert rows.tolist() == [(1, 20, 7), (2, 30, 8)]
        wk.sort.plan(some, less="a.f0 > b.f0", out=some)(some, out=some)
        assert rows.tolist() == [(2, 30, 7), (1, 20, 8)]


X = np.zeros((6, 6), "int32")
REFUSED = {
    "axis must be an integer from -2 to 1, got 2": lambda: wk.reduce(X, axis=2),
    "axis names one axis twice": lambda: wk.reduce(X, axis=(0, -2)),
    r"got \(0, 1\) for the shape": lambda: wk.scan(X, axis=(0, 1)),
    r"do not broadcast: got \(6, 6\) for a and \(6, 5\) for b": lambda: wk.transform(np.add, X, X[:, 1:]),
    "out overlaps a; they must be the very same items": lambda: wk.transform(np.negative, X, out=X.T),
    "out overlaps b": lambda: wk.transform(np.add, X, X[:1], out=X),
    "out overlaps x": lambda: wk.scan(X[:, :3], axis=0, out=X[:, 2:5]),
    "out must have its own memory for each item": lambda: wk.scan(
        X[0], out=np.lib.stride_tricks.as_strided(np.zeros(1, "int32"), (6,), (0,))
    ),
    r"aligned to its items' 4 bytes.* with the strides \(5,\)": lambda: wk.reduce(np.zeros(4, "i4,u1")["f0"]),
    "workspace must be contiguous": lambda: wk.reduce(X, workspace=np.zeros(99, "u1")[::2]),
    "need other kernels": lambda: wk.reduce.plan(X)(X[:, :3]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(message):
    with wk.simulate("sm_90a"), pytest.raises(wk.ArgumentError, match=message):
        REFUSED[message]()


PLANNED = {
    "reduce": (wk.reduce, {"axis": 0}, lambda x: x.sum(0)),
    "scan": (wk.scan, {"axis": 0}, lambda x: x.cumsum(0)),
    "sort": (wk.sort, {"axis": 0}, lambda x: np.sort(x, 0)),
}


@everywhere
@pytest.mark.parametrize("name", PLANNED)
def test_a_plan_for_a_view_serves_every_smaller_one_in_its_workspace(place, name, compiles):
    algorithm, options, reference = PLANNED[name]
    random = np.random.default_rng(0)
    with on(place):
        plan = algorithm.plan(Viewed(random, data(0, (300, 100), "int32")).array, **options)
        workspace, built = wk.empty(plan.workspace_bytes, "uint8"), len(compiles)
        for shape in (1, 100), (300, 1), (7000, 4), (4, 7000), (128, 200), (0, 5), (300, 100):
            host = data(0, (min(shape[0], 300), shape[1]) if name == "sort" else shape, "int32")
            for x in wk.asarray(host), Viewed(random, host).array:
                assert_same(plan(x, workspace=workspace), reference(host))
        assert len(compiles) == built


def test_strided_reads_need_no_room_for_a_copy():
    x = np.zeros((256, 128_256), numpy_type("float32"))[:, :128_000]
    plans = wk.reduce.plan(x, axis=0), wk.scan.plan(x, axis=0), wk.topk.plan(x, 8), wk.transform.plan("a", x)
    with wk.simulate("sm_90a"):
        assert max(plan.workspace_bytes for plan in (*plans, wk.select.plan(x[:], "a > 0"))) < x.nbytes // 16


@pytest.mark.gpu
def test_offsets_past_32_bits(torch):
    whole = torch.zeros((5, 1 << 30), dtype=torch.int8, device="cuda")
    view = whole[:, 1:]
    view[4, -1], view[2, 5] = 3, 1
    assert wk.argmax(view).item() == view.numel() - 1
    assert wk.reduce(view, axis=1).tolist() == [0, 0, 1, 0, 3]
    assert wk.reduce(view, "max", axis=0)[[5, -1]].tolist() == [1, 3]
    wk.transform(lambda a: a + 1, view, out=view)
    assert whole[4, [0, 1, -1]].tolist() == [0, 1, 4]


@pytest.mark.gpu
def test_views_of_torch_and_cupy(torch, cupy):
    x = torch.randint(-9, 9, (33, 8, 260), device="cuda").float()
    assert torch.equal(wk.reduce(x[:, :, :257], axis=1), x[:, :, :257].sum(1))
    assert torch.equal(wk.transform(lambda a, b: a * b, x.mT, x[:, :1, :1].expand(33, 260, 8)), x.mT * x[:, :1, :1])
    y = cupy.asarray(x)[::-1, :, ::-2]
    assert bool((wk.scan(y, axis=0) == y.cumsum(0)).all())
