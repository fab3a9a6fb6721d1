"""sort and argsort against NumPy's stable sort."""

import itertools

import numpy as np
import pytest
from backends import ALL_TYPES, SIMULATED, everywhere, offsets_of, on, places, seeds, shifted
from hypothesis import given, settings
from hypothesis import strategies as st
from sorting import DISTRIBUTIONS, assert_identical, keys_of, stable_order

import warpkiln as wk

few = settings(max_examples=12)
distributions = st.sampled_from(DISTRIBUTIONS)

RECORD = np.dtype([("rank", "i2"), ("weight", "f8"), ("tag", "u1", 3)], align=True)
PACKED = np.dtype([("rank", "i2"), ("tag", "u1", 5)])


def lengths(place):
    """Those at which the method changes, and ones of several tiles."""
    edges = [n + d for n in (1, 16, 256, 512, 1024, 4096, 8192, 16384) for d in (-1, 0, 1)]
    return st.sampled_from(edges) | st.integers(0, 600) | st.integers(16_000, 6_000_000 if place == "gpu" else 40_000)


def segment_order(host, cuts, descending=False):
    """The permutation of the whole array that sorts each segment, and each item's segment's start."""
    number = np.searchsorted(cuts, np.arange(host.size), side="right")
    order = stable_order(host, descending)
    return order[np.argsort(number[order], kind="stable")], cuts[number - 1].astype(np.int64)


def records(seed, size, dtype):
    host = np.frombuffer(np.random.default_rng(seed).bytes(size * dtype.itemsize), dtype).copy()
    host["rank"] %= 50
    return host


def assert_same_records(got, expected):
    for name in expected.dtype.names:
        assert_identical(got.numpy()[name], expected[name])


@pytest.mark.parametrize(("place", "dtype"), places("float32", gpu=ALL_TYPES))
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@settings(max_examples=3)
@given(st.data(), seeds, st.booleans())
def test_keys_are_sorted_as_numpy_does_and_keep_their_bits(place, dtype, distribution, draw, seed, descending):
    host = keys_of(seed, draw.draw(lengths(place)) + 17_000 * (seed % 2 == 0), dtype, distribution)
    with on(place, seed if seed % 3 else None):
        x = shifted(host, seed % 4)
        assert_identical(wk.sort(x, descending=descending), host[stable_order(host, descending)])
        assert_identical(x, host)


@pytest.mark.parametrize(("place", "dtype"), places("float16", gpu=ALL_TYPES))
@few
@given(st.data(), seeds, distributions, st.booleans())
def test_argsort_of_rows_is_stable(place, dtype, draw, seed, distribution, descending):
    length = draw.draw(lengths(place))
    rows = draw.draw(st.integers(1, max((2_000_000 if place == "gpu" else 20_000) // (length + 50), 2)))
    host = keys_of(seed, (rows, length), dtype, distribution)
    with on(place, seed):
        assert_identical(wk.argsort(shifted(host, seed % 2), descending=descending), stable_order(host, descending))


@pytest.mark.parametrize("place", SIMULATED)  # The GPU has had every type above.
@pytest.mark.parametrize("length", [200, 9000])
def test_every_byte_of_a_wide_key_counts(place, length):
    host = keys_of(1, length, "float64", "special")
    with on(place, seed=1):
        x = wk.asarray(host)
        assert_identical(wk.sort(x, out=x), host[stable_order(host)])


@everywhere
@pytest.mark.parametrize("length", [5, 500, 3000, 8000, 20_000])
@pytest.mark.parametrize("in_place", [False, True])
def test_values_follow_their_keys_by_every_method(place, length, in_place):
    # One pass, so a sort in place cannot simply end where it began.
    host, carried = keys_of(1, (2, length), "int8", "uniform"), keys_of(2, (2, length), "float32", "special")
    order = stable_order(host)
    with on(place, seed=length):
        arrays = wk.asarray(host), wk.asarray(carried)
        keys, values = wk.sort(*arrays, out=arrays if in_place else None)
        assert_identical(keys, np.take_along_axis(host, order, -1))
        assert_identical(values, np.take_along_axis(carried, order, -1))


@pytest.mark.parametrize(("place", "dtype"), places(PACKED, gpu=[RECORD]))
def test_values_may_be_structs(place, dtype):
    cuts = np.cumsum([0, 3, 100, 1500, 5000, 20_000])
    host, carried = keys_of(0, cuts[-1], "uint16", "few"), records(0, cuts[-1], dtype)
    order = segment_order(host, cuts)[0]
    with on(place, seed=1):
        arrays = wk.asarray(host), wk.asarray(carried)
        wk.sort(*arrays, offsets=wk.asarray(cuts), out=arrays)
        assert_identical(arrays[0], host[order])
        assert_same_records(arrays[1], carried[order])


@pytest.mark.parametrize(("place", "dtype"), places("float32", gpu=("uint8", "bfloat16", "int32", "float64")))
@settings(max_examples=8)
@given(st.data(), seeds, distributions, st.booleans())
def test_segments_of_any_mix_are_sorted(place, dtype, draw, seed, distribution, descending):
    host = keys_of(seed, draw.draw(lengths(place)), dtype, distribution)
    cuts = offsets_of(seed, host.size)
    order, starts = segment_order(host, cuts, descending)
    with on(place, seed):
        x, offsets = shifted(host, seed % 2), wk.asarray(cuts)
        assert_identical(wk.sort(x, offsets=offsets, descending=descending), host[order])
        assert_identical(wk.argsort(x, offsets=offsets, descending=descending), order - starts)


@everywhere
@pytest.mark.parametrize("distribution", ["uniform", "special"])
def test_segments_at_the_limit_of_every_method_are_sorted_in_one_call(place, distribution):
    sizes = [n + d for n in (0, 16, 32, 256, 512, 1024, 4096, 8192, 16384) for d in (0, 1)] + [17_000]
    cuts = np.cumsum([0, *np.random.default_rng(0).permutation(sizes * (20 if place == "gpu" else 1))])
    host = keys_of(0, cuts[-1], "float32", distribution)
    with on(place, seed=2):
        x = wk.asarray(host)
        assert_identical(wk.sort(x, offsets=wk.asarray(cuts), out=x), host[segment_order(host, cuts)[0]])


@everywhere
@pytest.mark.parametrize("less", [None, "a < b"])
def test_items_outside_all_segments_stay_put(place, less):
    host = np.float32([9, 8, 7, 6, 5, 4, 3, 2])
    with on(place):
        x, offsets = wk.asarray(host), wk.asarray(np.int64([2, 4, 4, 6]))
        assert wk.sort(x, offsets=offsets, less=less).numpy().tolist() == [9, 8, 6, 7, 4, 5, 3, 2]
        assert wk.argsort(x, offsets=offsets, less=less).numpy().tolist() == [-1, -1, 1, 0, 1, 0, -1, -1]
        assert_identical(wk.sort(x, offsets=wk.asarray(np.int64([3])), less=less), host)


@pytest.mark.parametrize(("place", "dtype"), places("uint32", gpu=("uint8", "uint64")))
@few
@given(st.data(), seeds, st.booleans())
def test_only_the_chosen_bits_are_compared(place, dtype, draw, seed, descending):
    host = keys_of(seed, draw.draw(lengths(place)), dtype, "uniform")
    begin, end = sorted(np.random.default_rng(seed).integers(0, 8 * host.itemsize + 1, 2).tolist())
    order = stable_order(host & host.dtype.type((1 << end) - (1 << begin)), descending)
    with on(place, seed):
        x = wk.asarray(host)
        assert_identical(wk.sort(x, bits=(begin, end), descending=descending, out=x), host[order])


@pytest.mark.parametrize(("place", "dtype"), places("uint32", gpu=("int8", "int64")))
@few
@given(st.data(), seeds, distributions, st.booleans())
def test_a_comparison_sorts_stably(place, dtype, draw, seed, distribution, descending):
    host = keys_of(seed, draw.draw(lengths(place)), dtype, distribution)
    options = {"less": "(a & m) < (b & m)", "params": {"m": (mask := seed % 128)}, "descending": descending}
    with on(place, seed):
        assert_identical(wk.sort(shifted(host, seed % 2), **options), host[stable_order(host & mask, descending)])


@pytest.mark.parametrize(("place", "dtype"), places(RECORD, gpu=[PACKED]))
@settings(max_examples=6)
@given(seeds, st.integers(0, 9000))
def test_a_comparison_sorts_segments_of_structs_with_values_in_place(place, dtype, seed, size):
    host = records(seed, size * (100 if place == "gpu" else 1), dtype)
    cuts = offsets_of(seed, host.size, "int32")
    order = segment_order(host["rank"], cuts)[0]
    with on(place, seed):
        arrays = wk.asarray(host), wk.asarray(host[::-1].copy())
        wk.sort(*arrays, offsets=wk.asarray(cuts), less="a.rank < b.rank", out=arrays)
        assert_same_records(arrays[0], host[order])
        assert_same_records(arrays[1], host[::-1][order])


@everywhere
@pytest.mark.parametrize("shape", [(900, 7), (3, 13_000)])
def test_a_comparison_argsorts_rows(place, shape):
    host = keys_of(0, shape, "float16", "normal")
    with on(place, seed=1):
        assert_identical(wk.argsort(wk.asarray(host), less="fabsf(a) < fabsf(b)"), stable_order(abs(host)))


@everywhere
def test_no_axis_means_the_flattened_array(place):
    host = keys_of(0, (3, 4, 5), "float32", "normal")
    with on(place):
        assert_identical(wk.sort(wk.asarray(host), axis=None), np.sort(host, axis=None))
        assert_identical(wk.sort(wk.asarray(host), axis=2), np.sort(host))


@everywhere
@pytest.mark.parametrize("less", [None, "(a ^ b * 7) & 4"])
@settings(max_examples=4)
@given(seeds)
def test_bad_offsets_and_comparisons_reach_nothing_outside_the_arrays(place, less, seed):
    # The simulator raises at any such access. On the GPU, the result's neighbours are watched.
    random, size = np.random.default_rng(seed), 36_000
    cuts = random.choice([-(2**63), -5, 2**63 - 1, *random.integers(0, size, 5), *range(0, 3000, 700)], 16)
    with on(place, seed):
        whole = wk.asarray(np.full(size + 2000, 7, np.uint16))
        it = whole.__warpkiln_array__()
        out = wk.Array(it._replace(address=it.address + 2000, shape=(size,)), whole.device, None)
        wk.sort(wk.asarray(keys_of(seed, size, "uint16", "uniform")), offsets=wk.asarray(cuts), less=less, out=out)
        assert set(np.delete(whole.numpy(), slice(1000, 1000 + size))) == {7}


@everywhere
@pytest.mark.parametrize("options", [{}, {"less": "a < b"}, {"offsets": np.int64([0, 5, 700, 3000, 20_000])}])
def test_a_plan_serves_smaller_inputs_from_a_dirty_workspace_and_in_a_graph(place, options):
    cuts, largest = options.get("offsets"), 5_000_000 if place == "gpu" else 20_000
    with on(place):
        options = options if cuts is None else {"offsets": wk.asarray(cuts)}
        plan = wk.sort.plan(wk.empty(largest, "uint32"), **options)
        workspace = wk.asarray(keys_of(0, plan.workspace_bytes, "uint8", "uniform"))
        for size in largest, largest * 5 // 6, 5000, 600, 3, 0:
            x, out = wk.empty(size, "uint32"), wk.empty(size, "uint32")
            with wk.capture() as graph:
                plan(x, out=out, workspace=workspace)
            for seed in range(2 if size in (largest, 600) else 1):
                expected = keys_of(seed, size, "uint32", "uniform")
                x.write(expected)
                graph.replay()
                for begin, end in itertools.pairwise([0, size] if cuts is None else cuts):
                    expected[begin:end].sort()
                assert_identical(out, expected)
            graph.close()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([np.zeros(4, "u4"), np.zeros(5)], {}, r"values must have the shape of keys, \(4,\), got \(5,\)"),
        ([np.zeros(4, "u4")], {"bits": 8}, r"bits must be a pair \(begin, end\)"),
        ([np.zeros(4, "u2")], {"bits": (4, 17)}, "0 <= begin <= end <= 16"),
        ([np.zeros(4, "u2")], {"bits": (0, 4), "less": "a < b"}, "give one of them"),
        ([np.zeros(4, RECORD)], {}, r"less=lambda a, b: a\['rank'\] < b"),
        ([np.zeros(4)], {"params": {"t": 1}}, "no less was given"),
        ([np.zeros((4, 4))], {"axis": 2}, "axis must be an integer from -2 to 1"),
        ([np.zeros(4), np.zeros(4)], {"out": np.zeros(4)}, "out must be a tuple of 2"),
    ],
)
def test_a_wrong_argument_is_explained(arguments, options, message):
    with wk.simulate("sm_90a"), pytest.raises(wk.ArgumentError, match=message):
        wk.sort(*arguments, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["radix", "segments", "merge"])
def test_more_than_2_to_the_31_keys_are_sorted(torch, method):
    size = 2**31 + 12_345
    x = torch.empty(size, dtype=torch.int16, device="cuda").random_(-3000, 3000)
    cuts = [0, 2**31 + 5, 2**31 + 105, size] if method == "segments" else [0, size]
    options = {"segments": {"offsets": torch.tensor(cuts, device="cuda")}, "merge": {"less": "a < b"}}.get(method, {})
    got = wk.sort(x, **options)
    for begin, end in itertools.pairwise(cuts):
        assert (got[begin + 1 : end] >= got[begin : end - 1]).all()
        counts = [
            sum(part.int().add_(3000).bincount(minlength=6000) for part in it[begin:end].split(2**28))
            for it in (x, got)
        ]
        assert torch.equal(*counts)


@pytest.mark.gpu
def test_indices_pass_2_to_the_31(torch):
    x = torch.zeros(2**31 + 1000, dtype=torch.int16, device="cuda")
    x[-1], x[5] = -1, 1
    got = wk.argsort(x)
    assert got[:7].tolist() == [len(x) - 1, 0, 1, 2, 3, 4, 6] and got[-2:].tolist() == [len(x) - 2, 5]
    assert all((part.diff() == 1).all() for part in got[6:-1].split(2**28))
