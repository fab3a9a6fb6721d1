"""New sizes and scalars stay in C, and give what a call that is laid out afresh would."""

import contextlib
import logging
import random
import warnings

import numpy as np
import pytest
from backends import assert_same, data, everywhere, numpy_type, on
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import warpkiln as wk
from warpkiln.runtime import sequences
from warpkiln.runtime.sequences import replay

with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
BASE = 1 << 44
CALLS = {
    "reduce": lambda it, x: it(x(), init=x.number),
    "reduce rows": lambda it, x: it(x(2), axis=-1),
    "reduce segments": lambda it, x: it(x(), offsets=x(dtype="int32")),
    "argmax rows": lambda it, x: it(x(2), axis=-1),
    "scan": lambda it, x: it(x(), init=x.number),
    "scan rows": lambda it, x: it(x(2), axis=-1),
    "transform": lambda it, x: it("a * t", x(), params={"t": x.number}, dtype="float32"),
    "select": lambda it, x: it(x(), "a > t", params={"t": x.number}),
    "partition": lambda it, x: it(x(), "a > 0"),
    "runs": lambda it, x: it(x()),
    "histogram": lambda it, x: it(x(), 16, (0, 1)),
    "searchsorted": lambda it, x: it(x(), x()),
    "sort": lambda it, x: it(x(dtype="uint8")),
    "sort segments": lambda it, x: it(x(dtype="uint8"), offsets=x(dtype="int32")),
    "sort by less": lambda it, x: it(x(), less="a < b"),
    "argsort rows": lambda it, x: it(x(2, "uint8")),
    "topk": lambda it, x: it(rows := x(2, "uint8"), x.random.randint(1, min(rows.shape[1], 3000))),
}


class Inputs:
    """Arrays of random shapes with no memory behind them, which the recorder never touches."""

    def __init__(self, seed):
        self.random, self.address = random.Random(seed), BASE
        self.number = self.random.random()

    def __call__(self, axes=1, dtype="float32"):
        shape = tuple(int(2 ** self.random.uniform(0, 24 / axes + 3 * axis)) for axis in range(axes))
        self.address += 1 << 36
        it = wk.empty(1, dtype).__warpkiln_array__()
        start = self.address + it.dtype.size * self.random.choice([0, 0, 0, 1])
        return wk.Array(it._replace(address=start, shape=shape), wk.Device(0), dtype)


@pytest.fixture
def traces(monkeypatch):
    noted, real = [], sequences.Replay._trace
    monkeypatch.setattr(sequences.Replay, "_trace", lambda self, *rest: noted.append(self) or real(self, *rest))
    return noted


def afresh(algorithm):
    return wk.Algorithm(algorithm._function)


@pytest.mark.parametrize("name", CALLS)
def test_a_sequence_launches_what_a_new_layout_would(name, recorder, traces, monkeypatch):
    algorithm, addresses = getattr(wk, name.split()[0]), []
    monkeypatch.setattr(recorder, "allocate", lambda *_: addresses.append(0) or len(addresses) << 36)
    monkeypatch.setattr(recorder, "free", lambda *_: None)

    def launches(it, seed):
        addresses.clear()
        recorder.launches.clear()
        made = CALLS[name](it, Inputs(seed))
        shapes = [each.shape for each in (made if isinstance(made, tuple) else [made])]
        return shapes, [
            (it.symbol, it.grid, it.block, it.shared, it.arguments, it.attributes) for it in recorder.launches
        ]

    for seed in range(150):
        assert launches(algorithm, seed) == launches(afresh(algorithm), seed)
    assert traces.count(algorithm) <= (60 if name == "topk" else 40)


@pytest.mark.parametrize("name", CALLS)
def test_every_kernel_that_may_start_early_waits_for_the_one_before(name, recorder, monkeypatch):
    monkeypatch.setattr(recorder, "allocate", lambda *_: BASE << 2)
    monkeypatch.setattr(recorder, "free", lambda *_: None)
    early, real = set(), sequences.Draft.add_launch

    def add_launch(self, kernel, arguments, **shape):
        early.update([kernel] * shape["pdl"])
        real(self, kernel, arguments, **shape)

    monkeypatch.setattr(sequences.Draft, "add_launch", add_launch)
    algorithm = afresh(getattr(wk, name.split()[0]))
    for seed in range(40):
        CALLS[name](algorithm, Inputs(seed))
    if name == "topk":
        algorithm(wk.empty(100_000, "uint8"), 50_000)
    assert early or name in ("transform", "searchsorted")
    for kernel in early:
        ptx = kernel.compile("compute_90").image.decode()
        symbol = kernel.compile("compute_90").symbols[kernel.name].symbol
        assert "griddepcontrol.wait" in ptx.split(f".entry {symbol}(")[1].split(".entry ")[0], kernel.name


reals = st.floats() | st.floats(width=16) | st.floats(-70_000, 70_000) | st.floats(-1e-4, 1e-4)
typed = st.builds(np.float32, st.floats(width=32)) | st.builds(np.int16, st.integers(-300, 300))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@with_fixtures
@given(values=st.lists(reals, min_size=2, max_size=6))
def test_a_new_float_is_rounded_as_numpy_rounds_it(dtype, recorder, values):
    x, wide = wk.empty(8, dtype), "float64" if dtype == "float64" else "float32"
    for value in values:
        wk.transform("t", x, params={"t": value}, out=x)
        with np.errstate(over="ignore"):
            expected = np.asarray(value, numpy_type(dtype)).astype(wide)
        got = np.frombuffer(recorder.last.arguments[2], wide)[0]
        assert got.tobytes() == expected.tobytes() or (np.isnan(got) and np.isnan(expected))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64", "float32", "float64"])
@with_fixtures
@given(
    values=st.lists(st.integers(-2, 300) | st.integers() | st.sampled_from([2.0, 2.5]) | typed, min_size=2, max_size=6)
)
def test_a_new_init_is_converted_or_refused_as_the_first_would_be(dtype, recorder, values):
    def outcome(algorithm, value):
        try:
            with warnings.catch_warnings(action="ignore"):
                algorithm(x, "max", init=value, out=out)
        except wk.ArgumentError as error:
            return str(error)
        seen = np.frombuffer(recorder.last.arguments[3], dtype)[1]
        assert seen == np.asarray(value, dtype) or value != value
        return "taken"

    x, out = wk.empty(8, dtype), wk.empty((), dtype)
    for value in values:
        assert outcome(wk.reduce, value) == outcome(afresh(wk.reduce), value)


def test_a_later_call_is_refused_as_a_first_one_is():
    with wk.simulate("sm_90a"):
        x, big = np.arange(9, dtype=np.uint64), np.zeros(100_000, np.float32)
        assert wk.select(x, "a > t", params={"t": 3})[1] == 5
        with pytest.raises(wk.ArgumentError, match="cannot hold"):
            wk.select(x, "a > t", params={"t": -1})
        wk.topk(x, 9)
        for k in 10, -1:
            with pytest.raises(wk.ArgumentError, match=f"from 0 to 9, the length of the axis, got {k}"):
                wk.topk(x, k)
        wk.scan(big[:50], out=big[50:100])
        with pytest.raises(wk.ArgumentError, match="overlaps"):
            wk.scan(big[:50], out=big[49:99])
        with pytest.raises(wk.ArgumentError, match=r"shape \(50,\), got float32 of \(51,\)"):
            wk.scan(big[:50], out=big[50:101])
        wk.scan(big, workspace=np.empty(1 << 16, np.uint8))
        with pytest.raises(wk.ArgumentError, match="workspace has 64 bytes"):
            wk.scan(big, workspace=np.empty(64, np.uint8))


@everywhere
def test_a_server_with_new_sizes_and_scalars_runs_little_python(place, traces):
    host, draw = data(0, 15_000, "float32"), random.Random(0)
    with on(place):
        for _ in range(200 if place == "gpu" else 25):
            x, t = host[: draw.randint(1000, 2500)], float(draw.randint(-3, 3))
            assert_same(wk.reduce(wk.asarray(x), init=t), x.sum() + t)
            assert_same(wk.scan(wk.asarray(x)), x.cumsum())
            assert_same(wk.transform("a * t", wk.asarray(x), params={"t": t}), x * t)
    assert len(traces) <= 3


@pytest.mark.parametrize("kind", [int, np.uint64])
def test_a_constant_past_int64_is_laid_out_once(kind, traces):
    x, factors = np.uint64([1, 3]), [kind(0x9E3779B97F4A7C15), kind(0xBF58476D1CE4E5B9)]
    with wk.simulate("sm_90a"):
        for factor in factors * 3:
            assert_same(wk.transform(lambda a, factor=factor: a * factor, x), x * factor)
    assert len(traces) == len(factors)


@everywhere
def test_a_plan_covers_every_smaller_k(place, caplog):
    host = data(0, (2, 9000), "uint8")
    with on(place), caplog.at_level(logging.DEBUG, "warpkiln"):
        plan = wk.topk.plan(wk.asarray(host), 2500)
        workspace = wk.empty(plan.workspace_bytes, "uint8")
        caplog.clear()
        for length, k in (9000, 1), (9000, 33), (9000, 129), (9000, 2048), (9000, 2500), (300, 7), (300, 200), (9, 0):
            x = host[:, :length].copy()
            values, indices = plan(wk.asarray(x), k=k, workspace=workspace)
            assert_same(indices, np.argsort(~x, kind="stable")[:, :k])
            assert_same(wk.topk(wk.asarray(x), k)[0], values.numpy())
    assert not caplog.records


def test_a_tensor_that_requires_a_gradient_is_warned_of_once(torch, monkeypatch):
    monkeypatch.setattr(replay, "_warned", [])
    x = torch.ones(4, requires_grad=True)
    with wk.simulate("sm_90a"), warnings.catch_warnings(record=True, action="always") as caught:
        for context, count in (torch.no_grad(), 0), (contextlib.nullcontext(), 1), (contextlib.nullcontext(), 1):
            with context:
                assert wk.reduce(x) == 4 and len(caught) == count
    assert "requires a gradient" in str(caught[0].message) and caught[0].filename == __file__
