"""reduce_by_key, scan with keys, bincount, take and searchsorted by rows, against NumPy."""

import numpy as np
import pytest
from backends import Viewed, assert_same, data, everywhere, offsets_of, on, places, seeds, sizes
from hypothesis import given, settings
from hypothesis import strategies as st

import warpkiln as wk


def keys_of(seed, size, dtype):
    """Runs of many lengths, of which neighbours differ and others need not."""
    lengths = np.diff(np.unique(offsets_of(seed, size))) if seed % 5 else np.ones(size, int)
    return np.repeat(np.arange(len(lengths)) % 3, lengths).astype(dtype), np.cumsum(lengths) - lengths, lengths


@pytest.mark.parametrize(
    ("place", "types"), places("int32 int32", gpu=("int8 int64", "int64 float32", "float16 int8", "int32 float64"))
)
@settings(max_examples=25)
@given(st.data(), seeds)
def test_reductions_and_scans_by_key(place, types, draw, seed):
    random, (key, value) = np.random.default_rng(seed), types.split()
    host, starts, lengths = keys_of(seed, size := draw.draw(sizes(place)), key)
    values = data(seed, size, value)
    running = np.concatenate([np.zeros(1, values.sum().dtype), values.cumsum()])
    with on(place, seed):
        keys, x = ((Viewed(random, it).array if seed % 3 == 0 else wk.asarray(it)) for it in (host, values))
        found, sums, count = (it.numpy() for it in wk.reduce_by_key(keys, x))
        assert count.tolist() == [len(starts)]
        assert_same(found[: len(starts)], host[starts])
        assert_same(sums[: len(starts)], running[starts + lengths] - running[starts])
        assert_same(wk.scan(x, keys=keys), running[1:] - running[starts].repeat(lengths))


@everywhere
def test_by_key_keeps_the_order_and_starts_each_run_from_init(place):
    keys, starts, lengths = keys_of(1, 30_000, "float32")
    keys[keys == 1] = np.nan
    x = np.arange(1, keys.size + 1, dtype="int32")
    with on(place):
        last = lambda a, b: np.where(b > 0, b, a)  # noqa: E731
        _, found, count = wk.reduce_by_key(wk.asarray(keys), wk.asarray(x), last, transform=lambda a: a * 2)
        assert_same(found.numpy()[: count.numpy()[0]], x[starts + lengths - 1] * 2)
        expected = x - 1
        expected[starts] = -7
        in_place = wk.asarray(x)
        assert_same(wk.scan(in_place, last, keys=wk.asarray(keys), exclusive=True, init=-7, out=in_place), expected)


@pytest.mark.parametrize(("place", "dtype"), places("int16", gpu=("uint8", "int32", "int64", "uint64")))
@settings(max_examples=20)
@given(st.data(), seeds, st.sampled_from([0, 1, 8, 200, 5000, 30_000, 70_000]))
def test_bincount_leaves_out_other_ids(place, dtype, draw, seed, length):
    random, size = np.random.default_rng(seed), draw.draw(sizes(place))
    host = random.integers(-3, length + 3, size).astype(dtype)
    weights, inside = data(seed, size, "float16"), (host >= 0) & (host < length)
    with on(place, seed):
        ids, given = ((Viewed(random, it).array if seed % 3 == 0 else wk.asarray(it)) for it in (host, weights))
        kept = host[inside].astype("int64")
        assert_same(wk.bincount(ids, length), np.bincount(kept, minlength=length))
        assert_same(wk.bincount(ids, length, given), np.bincount(kept, weights[inside], length).astype("f8"))


@pytest.mark.parametrize(
    ("place", "types"), places("int16 int32", gpu=("float32 int64", "int8 uint8", "float64 int16"))
)
@settings(max_examples=30)
@given(seeds)
def test_take_is_take_along_axis_with_zeros_out_of_range(place, types, seed):
    random, (item, index) = np.random.default_rng(seed), types.split()
    shape = tuple(random.choice([1, 3, 16, 50], random.integers(1, 4)))
    axis = int(random.integers(len(shape)))
    wanted = [
        random.choice([0, 7, 64]) if at == axis else random.choice([1, extent]) for at, extent in enumerate(shape)
    ]
    length = shape[axis]
    with on(place, seed):
        x = Viewed(random, data(seed, shape, item), may_repeat=True)
        places = Viewed(random, random.integers(-length - 2, length + 2, wanted).astype(index))
        is_inside = (places.values >= -length) & (places.values < length)
        expected = np.where(is_inside, np.take_along_axis(x.values, places.values * is_inside, axis), 0)
        assert_same(wk.take(x.array, places.array, axis), expected)
        flat = random.integers(0, min(x.values.size, 100), (2, 9)).astype(index)
        assert_same(wk.take(x.array, wk.asarray(flat), None), x.values.take(flat))


@everywhere
def test_take_moves_structs_and_survives_any_index(place):
    x = np.array([(1, 2.5), (3, 4.5)], "u1,f8")
    with on(place):
        assert wk.take(wk.asarray(x), wk.asarray(np.int64([-1, -(1 << 63), (1 << 63) - 1]))).numpy().tolist() == [
            (3, 4.5),
            (0, 0),
            (0, 0),
        ]
        assert wk.take(wk.asarray(x[:0]), wk.asarray(np.int64([0, -1, 5]))).numpy().tolist() == [(0, 0)] * 3
        assert wk.take(wk.asarray(x), wk.asarray(np.uint64([(1 << 64) - 1]))).numpy().tolist() == [(0, 0)]


@everywhere
@settings(max_examples=20)
@given(seeds, st.sampled_from(["left", "right"]))
def test_searchsorted_row_by_row(place, seed, side):
    random = np.random.default_rng(seed)
    rows, length, count = (random.choice(it) for it in ([1, 2, 9], [0, 1, 30, 1000], [1, 5, 70]))
    table, values = data(seed, (rows, length), "float32"), data(seed + 1, (rows if seed % 3 else 1, count), "float32")
    table[table == 3], values[values == 3] = np.nan, np.nan
    table.sort()
    expected = np.int32(
        [np.searchsorted(*pair, side) for pair in zip(table, np.broadcast_to(values, (rows, count)), strict=True)]
    )
    with on(place, seed):
        arrays = [Viewed(random, it).array for it in (table, values)]
        assert_same(wk.searchsorted(*arrays, side=side, index_dtype="int32"), expected)
        assert_same(
            wk.searchsorted(wk.asarray(table[0]), wk.asarray(values[0]), side=side, index_dtype="i4"), expected[0]
        )


@everywhere
@pytest.mark.parametrize("size", [100, 3000, 40_000])
def test_every_sort_gives_32_bit_indices(place, size):
    x = data(0, size, "int16")
    with on(place):
        expected = np.argsort(x, kind="stable").astype("int32")
        assert_same(wk.argsort(wk.asarray(x), out=wk.empty(size, "int32")), expected)
        assert_same(wk.argsort(wk.asarray(x), less=np.less, index_dtype=np.int32), expected)


X = np.zeros((2, 3), "int32")
LONG = np.broadcast_to(np.int8(0), (1 << 31) + 1)
REFUSED = {
    "keys and values must have one shape": lambda: wk.reduce_by_key(X, X[0]),
    "keys divide the flattened array": lambda: wk.scan(X, keys=X, axis=0),
    "ids must be integers, got float32": lambda: wk.bincount(X.view("f4"), 3),
    "length must be an integer of 0 or more": lambda: wk.bincount(X, -1),
    "length must be an integer of 0 or more, got 2.5": lambda: wk.bincount(X, 2.5),
    "weights must have the shape of ids": lambda: wk.bincount(X, 3, X[0]),
    "indices must be integers, got bool": lambda: wk.take(X, X > 0),
    r"write take\(x, indices\[:, None\], axis=0\)": lambda: wk.take(X, X[0], axis=0),
    r"pass x\[..., None\]": lambda: wk.searchsorted(X, X[:, 0]),
    "index_dtype must be int32 or int64, got uint8": lambda: wk.argmax(X, index_dtype="uint8"),
    "indices go up to 2147483648, which int32 cannot hold": lambda: wk.argmax(LONG, index_dtype="int32"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(message):
    with wk.simulate("sm_90a"), pytest.raises(wk.ArgumentError, match=message):
        REFUSED[message]()


@everywhere
def test_each_has_a_plan_that_runs_in_a_graph_on_new_data(place):
    with on(place):
        ids, x = wk.asarray(np.zeros(20_000, "int32")), wk.asarray(np.arange(20_000, dtype="int32"))
        plans = wk.reduce_by_key.plan(ids, x), wk.scan.plan(x, keys=ids), wk.bincount.plan(ids, 9), wk.take.plan(x, ids)
        room = wk.empty(max(plan.workspace_bytes for plan in plans), "uint8")
        with wk.capture() as graph:
            found = [
                plan(*it, workspace=room) for plan, it in zip(plans, ((ids, x), (x,), (ids,), (x, ids)), strict=True)
            ]
        ids.write(host := np.arange(20_000, dtype="int32") // 10_000)
        graph.replay()
        assert found[0][1].numpy()[:2].tolist() == [49_995_000, 149_995_000] == found[1].numpy()[9999::10_000].tolist()
        assert_same(found[2], np.bincount(host, minlength=9))
        assert_same(found[3], host)
