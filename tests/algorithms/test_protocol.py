"""What every algorithm promises: plans, workspaces, streams, graphs and clear errors."""

import logging
import threading

import numpy as np
import pytest
from backends import assert_same, data, everywhere, offsets_of, on, shifted

import warpkiln as wk

SIZE = 300_000
HOST = data(0, SIZE, "int32") >> 20
CUTS = offsets_of(1, SIZE)


def first(values, *others):
    return values.numpy()[: others[-1].numpy()[0]]


# For each: how to make the plan, how to read its results, and NumPy's answer.
JOBS = {
    "reduce": (lambda x: wk.reduce.plan(x), wk.Array.numpy, np.sum),
    "scan": (lambda x: wk.scan.plan(x), wk.Array.numpy, np.cumsum),
    "rows": (lambda x: wk.scan.plan(x, axis=-1), wk.Array.numpy, np.cumsum),
    "select": (lambda x: wk.select.plan(x, "a > 0"), lambda out: first(*out), lambda x: x[x > 0]),
    "runs": (lambda x: wk.runs.plan(x), lambda out: first(*out), lambda x: x[np.diff(x, prepend=10**9) != 0]),
    "partition": (
        lambda x: wk.partition.plan(x, "a > 0"),
        lambda out: out[0].numpy(),
        lambda x: np.r_[x[x > 0], x[x <= 0]],
    ),
    "histogram": (
        lambda x: wk.histogram.plan(x, 7, (-99, 99)),
        wk.Array.numpy,
        lambda x: np.histogram(x, 7, (-99, 99))[0],
    ),
    "segments": (
        lambda x: wk.reduce.plan(x, offsets=wk.asarray(CUTS)),
        wk.Array.numpy,
        lambda x: np.diff(np.r_[0, x.cumsum()][CUTS.clip(0, x.size)]),
    ),
}


@pytest.fixture
def simulated():
    with wk.simulate("sm_90a"):
        yield


@everywhere
@pytest.mark.parametrize("job", JOBS)
def test_a_plan_serves_smaller_inputs_from_a_dirty_workspace_with_no_compile(place, job, monkeypatch, caplog):
    make, read, reference = JOBS[job]
    with on(place, seed=3), caplog.at_level(logging.DEBUG, "warpkiln"):
        plan = make(wk.asarray(HOST[: 70_000 if place != "gpu" else SIZE]))
        workspace = wk.asarray(data(1, plan.workspace_bytes, "uint8"))
        caplog.clear()
        for size in 70_000, 0, 5, 20_000, 70_000:
            assert_same(read(plan(wk.asarray(HOST[:size]), workspace=workspace)), reference(HOST[:size]))
    assert not caplog.records


def test_a_plan_takes_new_values_but_not_other_work(simulated):
    x = wk.asarray(HOST[:100])
    plan = wk.select.plan(x, "a > t", params={"t": 0})
    assert_same(first(*plan(x, params={"t": 50})), HOST[:100][HOST[:100] > 50])
    with pytest.raises(wk.ArgumentError, match="planned as up to 100 of int32, got 101"):
        plan(wk.asarray(HOST[:101]))
    with pytest.raises(wk.ArgumentError, match="make a new plan"):
        plan(x, params={"t": 0.5})
    with pytest.raises(wk.ArgumentError, match="takes 1 array by position"):
        plan(x, x)


def test_an_out_of_the_usual_type_changes_nothing(simulated):
    x = data(0, 100, "int32")
    plan = wk.reduce.plan(x, transform="a * a")
    assert_same(plan(x, out=np.empty((), np.int64)), np.sum(x * x))
    assert_same(plan(x), np.sum(x * x))
    f, b = x.astype(np.float64) / 9, data(1, 100, "int8")
    assert_same(wk.transform.plan("int(a) + b", f, b)(f, b, out=np.empty_like(x)), f.astype(np.int32) + b)


def test_results_are_numpy_arrays_for_numpy_inputs(simulated):
    result = wk.scan(HOST[:10])
    assert isinstance(result, np.ndarray)
    assert_same(result, HOST[:10].cumsum())


X, F = np.zeros(100, np.int32), np.zeros(100, np.float32)
BIG = np.zeros(100_000, np.float32)
READ_ONLY = np.broadcast_to(F, 100)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wk.reduce([1, 2]), "x: expected an array, got list"),
        (lambda: wk.reduce(F.view(np.complex64)), "got complex64"),
        (lambda: wk.reduce(X.view(np.uint8)[1:-3].view(np.int32)), "aligned to its items"),
        (lambda: wk.reduce(np.zeros(1, [("a", "f8", 9)]), "a", init=0), "limit of 64"),
        (lambda: wk.reduce(X, "summ"), "did you mean 'sum'"),
        (lambda: wk.reduce(X, "a + b"), "needs init"),
        (lambda: wk.reduce(X, "min", init=0.5), "init"),
        (lambda: wk.reduce(F, "xor"), "needs integers"),
        (lambda: wk.reduce(X.reshape(10, 10), axis=2), "reduce: axis must be an integer from -2 to 1"),
        (lambda: wk.reduce(X, offsets=F), "offsets must be n \\+ 1 integers"),
        (lambda: wk.reduce(X, axes=1), "unexpected keyword argument 'axes'"),
        (lambda: wk.argmax(X[:0]), "no max of no items"),
        (lambda: wk.scan(F, out=F[:99].copy()), r"out must be float32 of the shape \(100,\)"),
        (lambda: wk.scan(F, out=X), "cannot hold results of float32"),
        (lambda: wk.scan(F, dtype="float64", out=F.copy()), "out must be float64"),
        (lambda: wk.scan(F.copy(), out=READ_ONLY), "writable"),
        (lambda: wk.scan(F[:-1], out=F[1:]), "overlaps x; they must be the very same"),
        (lambda: wk.scan(BIG, workspace=X[:4]), "workspace has 16 bytes, and this call needs"),
        (lambda: wk.scan(BIG, workspace=BIG), "workspace overlaps x"),
        (lambda: wk.scan(X, "a + b", exclusive=True), "needs init"),
        (lambda: wk.select(X, X), "mask must be bool"),
        (lambda: wk.select(X, "a", out=X), "tuple of 2 arrays"),
        (lambda: wk.select(X, "a > a", params={"a": 1}), "cannot name a parameter"),
        (lambda: wk.select(X.view("u8"), "a > t", params={"t": -1}), r"pass numpy.int64\(-1\)"),
        (lambda: wk.select(X, "a < t", params={"t": 2**63}), "cannot hold"),
        (lambda: wk.transform("a & ~b", X > 0, X > 1), "write !"),
        (lambda: wk.scan.plan(F, workspace=BIG), "goes to the plan's calls"),
        (lambda: wk.histogram(F, 5, (0, 10**400)), "two finite numbers"),
        (lambda: wk.searchsorted(F, F, side=X), "side must be"),
        (lambda: wk.partition(X, "a", out=(X, None)), "must share no memory"),
        (lambda: wk.transform("a + b", X, F[:5]), "do not broadcast"),
        (lambda: wk.histogram(F, 0, (0, 1)), "bins must be"),
        (lambda: wk.histogram(F, 5, (0, np.inf)), "two finite numbers"),
        (lambda: wk.histogram(F, 1000, (1e6, 1e6 + 1)), "cannot tell apart"),
        (lambda: wk.searchsorted(F, F, side="middle"), "side must be"),
    ],
)
def test_a_wrong_call_names_its_cause(simulated, call, message):
    with pytest.raises(wk.ArgumentError, match=message):
        call()


def test_a_host_array_is_sent_to_the_simulator_by_name():
    with pytest.raises(wk.ArgumentError, match=r"wk\.simulate"):
        wk.reduce(X)


@everywhere
def test_an_operator_that_does_not_compile_is_quoted(place):
    with on(place), pytest.raises(wk.CompileError, match=r"a \+ bee"):
        wk.scan(wk.asarray(X), "a + bee")


def test_an_assignment_is_no_predicate(simulated):
    with pytest.raises(wk.CompileError, match="a = 0"):
        wk.select(X, "a = 0")


def test_a_repeated_call_reads_an_array_that_stands_for_a_value_again(recorder):
    x, out, held = wk.empty(100), wk.empty(100), np.zeros((), "float32")
    for value in np.float32(1.5), np.float32(2.5):
        held[()] = value
        wk.scan(x, out=out, init=held)
        assert value.tobytes() in recorder.last.arguments[3]


def test_a_repeated_call_makes_the_same_launches_with_the_new_addresses(recorder, monkeypatch):
    x, y, other = (wk.empty(100_000) for _ in range(3))
    plan = wk.scan.plan(x)
    workspace = wk.empty(plan.workspace_bytes, "uint8")
    plan(x, out=y, workspace=workspace)
    recorded, recorder.launches = recorder.launches, []
    with monkeypatch.context() as patch, wk.Stream() as stream:
        patch.setattr(type(plan), "_trace", None)
        assert plan(other, out=y, workspace=workspace) is y
    assert [launch.stream for launch in recorder.launches] == [stream.handle] * 2
    for before, again in zip(recorded, recorder.launches, strict=True):
        swap = {x.address.to_bytes(8, "little"): other.address.to_bytes(8, "little")}
        assert again.arguments == [swap.get(argument, argument) for argument in before.arguments]
        assert (again.symbol, again.grid, again.attributes) == (before.symbol, before.grid, before.attributes)


def test_a_repeated_call_is_checked_as_the_first_was(recorder):
    whole = wk.empty(200)
    it = whole.__warpkiln_array__()
    x, apart, overlapping = (
        wk.Array(it._replace(address=it.address + at, shape=(100,)), whole.device, None) for at in (0, 400, 16)
    )
    for init in 1.0, 1.0, 2.0:
        wk.scan(x, out=apart, init=init)
        assert np.float32(init).tobytes() in recorder.last.arguments[3]
    with pytest.raises(wk.ArgumentError, match="overlaps"):
        wk.scan(x, out=overlapping, init=1.0)
    assert [wk.scan(wk.empty(size)).shape for size in (7, 8, 7)] == [(7,), (8,), (7,)]


@pytest.mark.parametrize("job", JOBS)
def test_a_small_input_takes_one_launch(recorder, job):
    x = wk.empty(1000, "int32")
    plan = wk.reduce.plan(x, offsets=wk.empty(10, "int32")) if job == "segments" else JOBS[job][0](x)
    plan(x)
    assert len(recorder.launches) == 1


@everywhere
@pytest.mark.parametrize("job", JOBS)
def test_a_graph_replays_on_new_data(place, job):
    make, read, reference = JOBS[job]
    size = SIZE if place == "gpu" else 20_000
    with on(place):
        x = wk.asarray(HOST[:size])
        plan = make(x)
        with wk.capture() as graph:
            out = plan(x)
        for shift in 1, 2:
            x.write(host := np.roll(HOST, 1000 * shift)[:size])
            graph.replay()
            assert_same(read(out), reference(host))


@pytest.mark.gpu
@pytest.mark.parametrize("job", JOBS)
def test_streams_and_threads_at_once_share_no_scratch(job):
    make, read, reference = JOBS[job]
    hosts = [np.roll(HOST, 1000 * shift) for shift in range(4)]
    inputs, results = [shifted(host, 0) for host in hosts], [[] for _ in hosts]
    plan, streams = make(inputs[0]), [wk.Stream(), wk.Stream()]

    def work(i):
        results[i] = [plan(inputs[i], stream=streams[i % 2]) for _ in range(30)]

    threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
    for act in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            act(thread)
    for host, outs in zip(hosts, results, strict=True):
        assert len(outs) == 30
        for out in outs:
            assert_same(read(out), reference(host))


@pytest.mark.gpu
def test_results_come_from_the_inputs_framework_on_its_stream(torch, cupy):
    x = torch.ones(SIZE, device="cuda", dtype=torch.int32)
    wk.scan(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums, (_, count) = wk.scan(x), wk.select(x, "a > 1")
    x *= 2
    graph.replay()
    assert torch.equal(sums, x.cumsum(0)) and count.item() == SIZE
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(2):
            total = wk.reduce(cupy.arange(SIZE))
            assert isinstance(total, cupy.ndarray) and total.item() == SIZE * (SIZE - 1) // 2


@pytest.mark.gpu
def test_a_jax_array_is_an_input(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    x = pytest.importorskip("jax.numpy", reason="needs JAX").asarray(HOST) * 2
    assert_same(wk.scan(x), (HOST * 2).cumsum())
    with pytest.raises(wk.ArgumentError, match="writable"):
        wk.scan(x, out=x)


@pytest.mark.gpu
def test_a_scan_finishes_while_another_kernel_holds_most_of_the_gpu():
    hold = wk.Module("""
        __global__ void hold(volatile int* flags) {
          for (int i = 0; i < 1000000 && !flags[0]; i++) __nanosleep(10000);
          flags[1] = flags[0];
        }
        __global__ void release(volatile int* flags) { flags[0] = 1; }""")
    device, host = wk.Device.current(), np.tile(HOST, 20)
    x, out, flags = wk.asarray(host), wk.empty(host.size, "int64"), wk.asarray([0, 0], "int32")
    plan = wk.scan.plan(x)
    workspace, first_stream, second_stream = wk.empty(plan.workspace_bytes, "uint8"), wk.Stream(), wk.Stream()
    hold.kernel("release").launch(wk.empty(2, "int32"), grid=1, block=1)
    shape = {"grid": device.sm_count - 1, "block": 1024, "dynamic_shared_bytes": device.max_shared_bytes}
    hold.kernel("hold").launch(flags, **shape, stream=first_stream)
    plan(x, out=out, workspace=workspace, stream=second_stream)
    hold.kernel("release").launch(flags, grid=1, block=1, stream=second_stream)
    assert flags.numpy().tolist() == [1, 1]
    assert_same(out, host.cumsum())


@pytest.mark.gpu
@pytest.mark.parametrize("size", [2**31 + 77, 2**32 + 77])
def test_sizes_are_64_bit(torch, size):
    x = torch.ones(size, dtype=torch.uint8, device="cuda")
    x[-5] = 3
    assert wk.reduce(x).item() == size + 2
    assert wk.argmax(x).item() == size - 5
    assert wk.reduce(x, offsets=torch.tensor([0, 9, size - 9, size], device="cuda")).tolist() == [9, size - 18, 11]
    assert wk.histogram(x, 4, (0, 4)).tolist() == [0, size - 1, 0, 1]
    assert wk.transform("a + 1", x)[-6:].tolist() == [2, 4, 2, 2, 2, 2]
    assert wk.scan(x, dtype="uint8")[-6:-3].tolist() == [72, 75, 76]
    assert wk.scan(x, dtype="uint8", offsets=torch.tensor([0, size - 6, size], device="cuda"))[-7:-4].tolist() == [
        71,
        1,
        4,
    ]
    values, count = wk.select(x, "a > 0")
    assert count.item() == size and values[-5].item() == 3
    values, counts = wk.partition(x, "a == 1")
    assert counts.tolist() == [size - 1, 1] and values[-1].item() == 3
    assert wk.searchsorted(values, x[-6:-4], side="right").tolist() == [size - 1, size]
    del values
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] > 10 * size:
        _, lengths, count = wk.runs(x)
        assert lengths[: count.item()].tolist() == [size - 5, 1, 4]


def test_a_masked_array_is_refused(simulated):
    for use in wk.reduce, wk.asarray:
        with pytest.raises(wk.ArgumentError, match="ignore the mask"):
            use(np.ma.array([1.0, 2.0], mask=[False, True]))
