"""Inside torch.compile each algorithm is an operator, which gives what the plain call gives."""

import contextlib
import subprocess
import sys
import warnings

import numpy as np
import pytest

import warpkiln as wk
from warpkiln.runtime.sequences import replay


def counted(values, *rest):
    return values * (values.new_ones(len(values)).cumsum(0) <= rest[-1]), rest[-1]


STEPS = {
    "reduce": lambda x: wk.reduce(x, "max", axis=-1, init=2.0),
    "argmax": lambda x: wk.argmax(x),
    "scan": lambda x: wk.scan(x.int(), axis=-1, dtype=np.int32, init=x.shape[0]),
    "transform": lambda x: wk.transform("a > t * b", x, x.flip(0), params={"t": 0.5}),
    "select": lambda x: counted(*wk.select(x.int(), x > 2)),
    "partition": lambda x: wk.partition(x, "a > 2"),
    "runs": lambda x: counted(*wk.runs(x.int())),
    "histogram": lambda x: wk.histogram(x, 4, (0, 8.0)),
    "searchsorted": lambda x: wk.searchsorted(x.flatten().sort().values, x, side="right"),
    "sort": lambda x: wk.sort(x, x.long(), descending=True),
    "argsort": lambda x: wk.argsort(x.int(), bits=(0, 8), axis=None),
    "topk": lambda x: wk.topk(x, x.shape[0]),
    "reduce_by_key": lambda x: counted(*wk.reduce_by_key(x > 3, x)[1:]),
    "bincount": lambda x: wk.bincount(x.int(), x.shape[1]),
    "take": lambda x: wk.take(x.T, wk.argsort(x.T, axis=0, index_dtype="int32"), axis=0),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def draw(request, torch):
    torch.compiler.reset()
    torch.manual_seed(0)
    with wk.simulate("sm_90a") if request.param == "cpu" else contextlib.nullcontext():
        yield lambda *shape: torch.randint(8, shape, device=request.param).float()


@pytest.mark.parametrize("name", STEPS)
def test_one_whole_graph_serves_every_shape(name, draw, torch):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    step = torch.compile(lambda x: STEPS[name](x + 1), backend=backend, fullgraph=True, dynamic=True)
    for shape in (3, 9), (4, 40), (5, 700):
        x = draw(*shape)
        torch.testing.assert_close(step(x), STEPS[name](x + 1), rtol=0, atol=0)
    assert len(graphs) == 1 and f"warpkiln.{name}" in graphs[0].code


GAIN = 1.0


def gained(a):
    return a * GAIN


def test_functions_stay_in_the_graph_and_are_never_stale(draw, torch, monkeypatch):
    class Layer(torch.nn.Module):
        def forward(self, x, shift):
            top = wk.reduce(x[:, 1:], np.maximum, init=x[0, 0])
            (scaled,) = wk.transform(lambda a, by=shift: (np.where(a > by, gained(a), top).astype(np.float64),), x.T)
            return wk.transform(lambda a: a / self.temperature, scaled), wk.scan(x, added, axis=0)

    def added(a, b):
        return a + b

    layer, x = Layer(), draw(3, 9)
    step = torch.compile(layer, backend="aot_eager", fullgraph=True)
    for shift, gain, layer.temperature in (2, 1.0, 2.0), (3, 1.0, 2.0), (3, 5.0, 2.0), (3, 5.0, 0.5):
        monkeypatch.setitem(globals(), "GAIN", gain)
        top = x[:, 1:].max().maximum(x[0, 0])
        expected = torch.where(x > shift, x * gain, top).T.double() / layer.temperature, x.cumsum(0)
        torch.testing.assert_close(step(x, shift), expected)


def test_tracing_does_not_walk_the_imported_modules(draw, torch):
    guards = torch._dynamo.explain(lambda x: wk.reduce(x) + 1)(draw(9)).out_guards
    assert guards and not [it.name for it in guards if ".modules" in it.name]


def test_out_and_plans_work_in_a_graph(draw, torch):
    x, y = draw(3, 9), draw(3, 9).double()
    plan = wk.topk.plan(x, 4)

    @torch.compile(backend="aot_eager", fullgraph=True)
    def step(x, y):
        return wk.scan(x, axis=-1, out=y), plan(x, k=2)[0]

    sums, best = step(x, y)
    assert sums is y and torch.equal(y, x.double().cumsum(-1)) and torch.equal(best, x.topk(2).values)


def test_a_call_that_is_no_operator_breaks_the_graph(draw, torch):
    x = draw(9)
    own = wk.asarray(np.ones(9, np.float32))
    step = torch.compile(lambda x: (wk.reduce(x + 1, init=np.float32(2)) * 2, wk.reduce(own)), backend="eager")
    total, other = step(x)
    assert total == 2 * (x.sum() + 11) and other.numpy() == 9


SCALARS = {
    "k from data": lambda x: wk.topk(x, x.argmax().clamp(1, 3).item())[0],
    "a float from data": lambda x: wk.transform("a * t", x, params={"t": x.max().item()}),
    "an integer from data": lambda x: wk.reduce(x.short(), "max", init=x.long()[0].item()),
    "a float from a size": lambda x: wk.transform("a * t", x, params={"t": 1 / x.shape[0]}),
    "a bool from a size": lambda x: wk.sort(x, descending=x.shape[0] > 9),
}


@pytest.mark.parametrize("name", SCALARS)
def test_scalars_may_be_worked_out_in_the_graph(name, draw, torch):
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        step = torch.compile(SCALARS[name], backend="aot_eager", fullgraph=True, dynamic=True)
        for size in range(4, 16):
            assert torch.equal(step(x := draw(size)), SCALARS[name](x))


def test_unusual_scalars_give_what_they_do_outside(draw, torch):
    for step in (
        lambda x: wk.transform("a * t", x + 1, params={"t": 1 / np.sqrt(64)}),
        lambda x: wk.histogram(x + 1, 4, (np.float32(0), np.float32(8))),
        lambda x: wk.transform("a ^ m", x.to(torch.uint64), params={"m": 0x9E3779B97F4A7C15}).view(torch.int64),
        lambda x: wk.reduce(x + 1, init=torch.tensor(2.0)),
        lambda x: wk.topk(x + 1, torch.tensor(2))[0],
    ):
        assert torch.equal(torch.compile(step, backend="eager")(x := draw(9)), step(x))


def test_a_function_that_dynamo_gives_up_on_still_runs(draw, torch):
    @torch.compile(backend="eager")
    def step(x):
        for _ in range(2):
            torch._dynamo.graph_break()
            x = wk.scan(x, "max", init=3.0)
        return x

    x = draw(11)
    assert torch.equal(step(x), x.clamp(min=3).cummax(0).values)


def test_a_function_can_use_a_tensors_shape_and_type_and_work_out_a_scalar(draw, torch):
    def step(x, scale):
        return wk.transform(lambda a: (a / x.shape[0] + (2 * scale[0]) * a).astype(x.dtype), x)

    compiled = torch.compile(step, backend="aot_eager", fullgraph=True, dynamic=True)
    for length in (5, 9):
        x, scale = draw(length), draw(2)
        assert torch.equal(compiled(x, scale), step(x, scale))


def test_a_wrong_call_names_its_cause(draw, torch):
    with pytest.raises(Exception, match="k must be an integer from 0 to 9"):
        torch.compile(lambda x: wk.topk(x, 10), backend="eager", fullgraph=True)(draw(9))


def test_no_gradient_flows_and_that_is_said(draw, torch, monkeypatch):
    monkeypatch.setattr(replay, "_warned", [])
    x = draw(5).requires_grad_()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.compile(lambda x: (wk.scan(x) * x).sum(), backend="aot_eager", fullgraph=True)(x).backward()
    assert torch.equal(x.grad, x.detach().cumsum(0))
    assert sum("requires a gradient" in str(it.message) for it in caught) == 1


@pytest.mark.gpu
def test_inductor_replays_it_in_a_cuda_graph(torch):
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()

    @torch.compile(mode="reduce-overhead", fullgraph=True, dynamic=True)
    def step(x):
        return wk.sort(wk.scan(x * 2, axis=-1), descending=True) + 1

    for length in [50_000] * 4 + [70_000] * 4:
        x = torch.randint(8, (3, length), device="cuda")
        assert torch.equal(step(x), (x * 2).cumsum(-1).flip(-1) + 1)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_the_algorithms_do_not_import_torch():
    code = "import sys, warpkiln as wk; wk.scan; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
