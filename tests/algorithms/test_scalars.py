"""Arrays of one item where scalars go, and 8-bit floats as items."""

import numpy as np
import pytest
from backends import assert_same, data, everywhere, numpy_type, on, places

import warpkiln as wk

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@everywhere
def test_a_scalar_on_the_device_is_read_when_the_kernel_runs(place):
    host = data(0, 20_000, "float32")
    with on(place):
        x, t, start = wk.asarray(host), wk.asarray(np.float16([[9]])), wk.asarray(np.int8(9))
        with wk.capture() as graph:
            top = wk.reduce(x, "max")
            found = [
                wk.transform(lambda a: t * (a - top), x),
                wk.transform("max(a, t)", x, params={"t": t}),
                wk.scan(x, init=start),
                wk.reduce(x, "a + b", init=t),
                wk.select(x, lambda a: a > t)[1],
                wk.histogram(x, 4, (start, top)),
            ]
        for value, offset in (0.5, -2), (-1.5, 1):
            t.write([[value]]), start.write(offset), x.write(host := host + 1)
            graph.replay()
            expected = [
                value * (host - host.max()),
                np.maximum(host, value),
                host.cumsum() + offset,
                host.sum() + value,
                [np.sum(host > value)],
                np.histogram(host, 4, (np.int8(offset), host.max()))[0],
            ]
            for got, wanted in zip(found, expected, strict=True):
                assert_same(got, wanted)


@pytest.mark.parametrize(("place", "dtype"), places("float32", gpu=("float64", "int32", "int64")))
def test_bounds_on_the_device_give_numpys_edges(place, dtype):
    random = np.random.default_rng(0)
    with on(place):
        for scale in 0, 1e-3, 1, 77, 1e6:
            host = (np.round(random.normal(5, 1, 5000), 1) * scale).astype(dtype)
            x = wk.asarray(host)
            assert_same(wk.histogram(x, 30, (wk.reduce(x, "min"), wk.reduce(x, "max"))), np.histogram(host, 30)[0])
        assert not wk.histogram(x, 30, (wk.reduce(x, "max"), wk.reduce(x, "min"))).numpy().any()


@everywhere
def test_large_integer_bounds_on_the_device_are_exact(place):
    host = (1 << 60) + np.arange(5000)
    low, high = host[100], host[4100]
    with on(place):
        x, first, last = map(wk.asarray, (host, np.array([low]), np.array([high])))
        for bounds in (first, last), (int(low), last):
            assert_same(wk.histogram(x, 4, bounds), np.histogram(host, 4, (low, high))[0])


X = np.float32([1, 2])
REFUSED = {
    r"init must be one value, got the shape \(2,\)": lambda: wk.reduce(X, init=X),
    "init is an array of float32, whose value int64 may not hold": lambda: wk.reduce(X.view("i4"), init=X[:1]),
    "out overlaps an array that the function uses": lambda: wk.transform(lambda a: a / X[:1], X, out=X),
    r"out overlaps params\['t'\]": lambda: wk.transform("a / t", X, params={"t": X[:1]}, out=X),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(message):
    with wk.simulate("sm_90a"), pytest.raises(wk.ArgumentError, match=message):
        REFUSED[message]()


@pytest.mark.gpu
def test_scalars_of_torch_and_cupy_on_either_side_of_an_operator(torch, cupy):
    for library, x in (torch, torch.arange(5.0, device="cuda")), (cupy, cupy.arange(5.0)):
        top = library.max(x)
        found = wk.transform(lambda a, top=top: top * a + (top > a) - np.minimum(top, a) / top + (np.float32(2) < a), x)
        assert found.tolist() == [1, 4.75, 8.5, 13.25, 16]
    for value in 3, 4:
        assert wk.reduce(x, init=torch.tensor(value)).item() == wk.reduce(x, init=np.array(value)).item() == 10 + value


FLOAT8S = "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"


@pytest.mark.parametrize(("place", "name"), places(*FLOAT8S))
def test_8_bit_floats_convert_as_in_numpy(place, name):
    every = np.arange(256, dtype="u1").view(dtype := numpy_type(name))
    finite = np.unique(every.astype("f4")[np.isfinite(every.astype("f4"))])
    middles = np.concatenate(
        [finite, finite[:-1] / 2 + finite[1:] / 2, finite[-1:] * np.float32([1.03, 1.0358, 1.0715, 1.5, 9])]
    )
    floats = np.concatenate([np.nextafter(middles, -np.inf), middles, np.nextafter(middles, np.inf), -middles])
    floats = np.concatenate([floats, np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-44, 464, 61440])])
    floats = floats[~((floats > 2.0**-127) & (floats < 2.0**-126))]  # Releases of ml_dtypes round these otherwise.
    with on(place):
        assert_same(wk.transform(lambda a: a.astype("f4"), wk.asarray(every)), every.astype("f4"))
        assert_same(wk.transform("a", wk.asarray(floats), dtype=name), floats.astype(dtype))


@pytest.mark.parametrize(("place", "name"), places(FLOAT8S[0], gpu=FLOAT8S))
def test_8_bit_floats_are_items_of_every_family(place, name):
    host = data(0, 3000, "uint8").view(numpy_type(name))
    wide = host.astype("f4")
    tame = host[(abs(wide) < 9) & (abs(wide) > 0.1)]
    with on(place):
        x = wk.asarray(host)
        assert_same(wk.argsort(x), np.argsort(wide, kind="stable"))
        assert_same(wk.sort(x), np.sort(wide).astype(host.dtype))
        assert_same(wk.topk(x, 5, largest=False)[1], np.argsort(wide, kind="stable")[:5])
        assert_same(wk.argmax(x), np.argmax(wide))
        assert_same(wk.reduce(wk.asarray(tame), dtype="float32"), tame.astype("f4").sum())
        assert_same(wk.scan(wk.asarray(tame), "max"), np.maximum.accumulate(tame))
        assert_same(wk.select(x, "a > t", params={"t": 1.0})[1], [np.sum(wide > 1)])
        assert_same(wk.histogram(x, 8, (0, 4)), np.histogram(wide, 8, (0, 4))[0])


def test_on_the_cpu_an_init_with_no_axes_serves_wherever_a_number_does():
    x, total = np.arange(5), np.array(1)
    with wk.emulate("sm_90a"):
        for value in 5.0, 6.0:
            assert wk.reduce(x, init=np.array(value)) == 10 + value
        with pytest.raises(wk.ArgumentError, match="cannot hold"):
            wk.reduce(x, init=np.array(5.5))
        assert [wk.reduce(x, init=total, out=total).item() for _ in range(2)] == [11, 21]
        assert wk.reduce.plan(x, init=np.array(2.0))(x) == wk.reduce.plan(x, init=0)(x, init=np.array(2)) == 12
        with pytest.raises(wk.ArgumentError, match="is an array of float64"), wk.capture():
            wk.reduce(x, init=wk.reduce(x * 1.0))  # Its value is not there until the graph runs.
