"""A launch's keywords and limits, and a module's variables, against a recording driver."""

import concurrent.futures
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recorder import Recorder, context_of

import warpkiln as wk
from warpkiln.driver import api

SOURCE = """
__global__ void plain() {}
__global__ void __launch_bounds__(64) narrow() {}
__global__ void tiled(float* p) {
  __shared__ float tile[10000];
  tile[threadIdx.x] = *p;
  *p = tile[blockIdx.x];
}
#if __CUDA_ARCH__ >= 900
__global__ void __cluster_dims__(2, 1, 1) paired() {}
#endif
"""
COOPERATIVE, CLUSTER, PDL = 2, 4, 6  # CUlaunchAttributeID
HOPPER_SHARED_BYTES = 227 * 1024


@pytest.fixture
def module(recorder):
    return wk.Module(SOURCE)


@pytest.fixture
def launch(module):
    return lambda name="plain", *arguments, **keywords: module.kernel(name).launch(
        *arguments, **{"grid": 1, "block": 1} | keywords
    )


def test_the_attributes_numbers_are_the_drivers():
    from cuda.bindings.driver import CUlaunchAttributeID

    names = "COOPERATIVE", "CLUSTER_DIMENSION", "PROGRAMMATIC_STREAM_SERIALIZATION"
    numbers = [getattr(CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}") for name in names]
    assert numbers == [COOPERATIVE, CLUSTER, PDL]


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (5, (5, 1, 1)),
        ((5, 6), (5, 6, 1)),
        ([5, 6, 7], (5, 6, 7)),
        (np.int64(5), (5, 1, 1)),
        (np.array([5, 6]), (5, 6, 1)),
    ],
)
def test_a_shape_is_one_to_three_integers(module, recorder, given, meant):
    module.kernel("plain").launch(grid=given, block=2)
    module.kernel("plain").configure(**{"".join("grid"): 2, "block": given})()
    assert [(it.grid, it.block) for it in recorder.launches] == [(meant, (2, 1, 1)), ((2, 1, 1), meant)]


@pytest.mark.parametrize("keyword", ["grid", "block", "cluster", "dynamic_shared_bytes"])
@pytest.mark.parametrize("value", [2.0, True, "2", (), (1, 1, 1, 1), (1, 2.0)], ids=repr)
def test_a_shape_of_anything_else_is_refused(launch, keyword, value):
    with pytest.raises(wk.ArgumentError, match=f"{keyword} must be an integer"):
        launch(**{keyword: value})


def test_keywords_are_neither_optional_nor_ignored(module):
    kernel = module.kernel("plain")
    for call, message in [
        (lambda: kernel.launch(grid=1), "needs the keywords grid and block"),
        (lambda: kernel.launch(grid=1, block=1, shared=4), "has no keyword 'shared'"),
        (lambda: kernel.configure(1, 1), "keywords alone"),
        (lambda: kernel.configure(grid=1, block=1)(grid=2), "takes no keywords"),
    ]:
        with pytest.raises(wk.ArgumentError, match=message):
            call()


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("plain", {"block": (32, 33)}, "1056 threads is past the limit of 1024"),
        ("plain", {"block": (1 << 32, 1 << 32)}, "past the limit of 1024"),
        ("plain", {"block": (1, 1, 65)}, "block's z is 65, past the limit of 64"),
        ("plain", {"block": 0}, "block must be at least 1"),
        ("plain", {"grid": 1 << 31}, "grid's x is 2147483648, past the limit of 2147483647"),
        ("plain", {"grid": (1 << 32) + 1}, "past the limit of 2147483647"),
        ("plain", {"grid": 1 << 64}, "within the device's limit"),
        ("plain", {"grid": (1, 65536)}, "grid's y is 65536, past the limit of 65535"),
        ("plain", {"grid": -1}, "grid must be at least 0"),
        ("plain", {"dynamic_shared_bytes": 1 << 32}, f"past the limit of {HOPPER_SHARED_BYTES}"),
        ("plain", {"dynamic_shared_bytes": -1}, "must be at least 0"),
        ("plain", {"grid": 32, "cluster": 32}, "past the limit of 16"),
        ("plain", {"grid": 3, "cluster": 2}, "must be a multiple of the cluster"),
        ("narrow", {"block": 65}, "limit of 64 that its __launch_bounds__ set"),
        ("paired", {"grid": 3}, "must be a multiple of the cluster"),
        ("paired", {"grid": 4, "cluster": 4}, r"__cluster_dims__ are \(2, 1, 1\)"),
    ],
)
def test_a_launch_past_a_limit_names_it(launch, recorder, name, keywords, message):
    launch(name, grid=2)
    with pytest.raises(wk.LaunchError, match=message):
        launch(name, **keywords)
    assert len(recorder.launches) == 1


def test_a_launch_at_the_limits_goes_through(launch, recorder):
    launch(grid=(2**31 - 1, 65535, 65535), block=(4, 4, 64), dynamic_shared_bytes=HOPPER_SHARED_BYTES)
    it = recorder.last
    assert (it.grid, it.block, it.shared) == ((2**31 - 1, 65535, 65535), (4, 4, 64), HOPPER_SHARED_BYTES)


def test_an_empty_grid_does_nothing_but_check_its_arguments(launch, recorder):
    launch(grid=0)
    launch(grid=(5, 0), cluster=1)
    with pytest.raises(wk.ArgumentError):
        launch("tiled", 1.0, grid=0)
    assert not recorder.launches


def test_shared_memory_opts_in_once_static_and_dynamic_together_pass_48_kb(launch, recorder):
    launch("tiled", None, dynamic_shared_bytes=48 * 1024 - 40000)
    assert not recorder.named("allow")
    for size in 48 * 1024 - 39999, HOPPER_SHARED_BYTES - 40000:
        launch("tiled", None, dynamic_shared_bytes=size)
        assert recorder.last.shared == size
    assert [call[2] for call in recorder.named("allow")] == [("dynamic_shared_bytes", HOPPER_SHARED_BYTES - 40000)]
    with pytest.raises(wk.LaunchError, match=r"40000 static and \d+ dynamic bytes"):
        launch("tiled", None, dynamic_shared_bytes=size + 1)


def test_clusters_cooperation_and_dependent_launch_reach_the_driver(launch, recorder):
    launch(grid=(4, 2), block=3, cluster=(2, 2), cooperative=True, pdl=True, dynamic_shared_bytes=8, stream=0x5000)
    it = recorder.last
    assert (it.grid, it.block, it.shared, it.stream) == ((4, 2, 1), (3, 1, 1), 8, 0x5000)
    assert it.attributes == {CLUSTER: (2, 2, 1), COOPERATIVE: (1, 0, 0), PDL: (1, 0, 0)}
    launch()
    assert recorder.last.attributes == {} and not recorder.named("allow")
    launch(grid=16, cluster=16)
    assert recorder.named("allow")[0][2] == ("large_clusters", True)


def test_an_older_gpu_has_no_clusters_and_runs_a_dependent_launch_in_order(launch):
    with api.using(ampere := Recorder("sm_80")):
        launch(pdl=True)
        with pytest.raises(wk.LaunchError, match="sm_80 has no clusters"):
            launch(grid=2, cluster=2)
    assert ampere.last.attributes == {}


def test_a_refusal_names_the_kernel_the_status_and_this_line(launch, recorder):
    recorder.status = 701
    with pytest.raises(wk.LaunchError, match=r"plain .*CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES.*test_launch.py:\d+"):
        launch()


def test_sync_waits_after_each_launch_outside_a_capture(launch, recorder, monkeypatch):
    monkeypatch.setenv("WARPKILN_SYNC", "1")
    launch(stream=0x5000)
    with wk.capture():
        launch()
    assert recorder.named("synchronize_stream") == [(0, 0x5000)]


def test_with_no_arrays_the_device_is_the_one_named_or_the_streams_or_the_current(launch, recorder):
    launch(device=1)
    launch(stream=wk.Stream(device=1))
    with wk.Device(1):
        launch()
        launch(device=wk.Device(0))
    launch()
    assert [it.context for it in recorder.launches] == [context_of(n) for n in (1, 1, 1, 0, 0)]
    assert recorder.named("load") == [(1,), (0,)]


def test_any_thread_launches_with_no_set_up_and_all_share_one_load(launch, recorder):
    def work(n):
        with api.using(recorder):
            for _ in range(20):
                launch(grid=n)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(1, 9)))
    assert sorted(it.grid[0] for it in recorder.launches) == sorted([*range(1, 9)] * 20)
    assert {it.context for it in recorder.launches} == {context_of(0)} and recorder.named("load") == [(0,)]


def test_closing_a_module_unloads_all_but_what_a_graph_uses(module, launch, recorder):
    step = module.kernel("plain").configure(grid=1, block=1)
    step()
    module.close()
    assert recorder.named("unload") == [(0, recorder.last.image)]
    with wk.capture():
        step()
    assert recorder.last.image != recorder.launches[0].image
    module.close()
    assert len(recorder.named("unload")) == 1


VARIABLES = """
struct Pair { int a; float b; };
__constant__ float scale[2][2];
__constant__ Pair pair;
__device__ const int fixed[2] = {1, 2};
namespace tally { __device__ long long total; }
template <int N> __global__ void add() { tally::total += N * scale[1][1] + pair.a + fixed[threadIdx.x]; }
"""


def test_a_variable_has_the_compilers_type_and_a_copy_on_each_device(recorder):
    module = wk.Module(VARIABLES)
    module.variable("scale").write([[1, 2], [3, 0.1]])
    np.testing.assert_array_equal(module.variable("scale").numpy(), np.float32([1, 2, 3, 0.1]), strict=True)
    assert not module.variable("scale").numpy(device=1).any()
    module.variable("pair").write(pair := np.array((1, 2.5), "i4,f4"))
    assert module.variable("pair").numpy().tobytes() == pair.tobytes()


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("scale", [1, 2], "holds 4 of float32, got 2"),
        ("tally::total", 1.5, "cannot hold them all"),
        ("pair", [1, 2], "takes structs of 8 bytes"),
        ("fixed", [3, 4], "read-only"),
        ("add<1>", 0, "is a kernel"),
        ("missing", 0, "no kernel or variable 'missing'"),
    ],
)
def test_a_variable_refuses_what_does_not_fit(recorder, name, values, message):
    with pytest.raises(wk.Error, match=message):
        wk.Module(VARIABLES).variable(name).write(values)


def test_variables_keep_their_values_and_all_kernels_share_them_as_templates_are_added(recorder):
    module = wk.Module(VARIABLES)
    first = module.kernel("add", 1).configure(grid=1, block=1)
    first()
    module.variable("tally::total").write(7)
    module.variable("scale").write([1, 2, 3, 4])
    module.kernel("add", 2).launch(grid=1, block=1)
    first()
    before, *after = (it.image for it in recorder.launches)
    assert before != after[0] == after[1]
    assert module.variable("tally::total").numpy() == [7] and module.variable("scale").numpy()[3] == 4


def test_a_template_that_would_split_a_graphs_variables_is_refused(recorder):
    module = wk.Module(VARIABLES)
    with wk.capture():
        module.kernel("add", 11).launch(grid=1, block=1)
    with pytest.raises(wk.LaunchError, match="whose variables a graph already uses"):
        module.kernel("add", 12).launch(grid=1, block=1)


@given(st.integers(0, 1 << 70), st.integers(1, 1 << 70))
def test_cdiv_and_log2_up_round_up(a, b):
    assert wk.cdiv(a, b) == math.ceil(Fraction(a, b))
    assert 2 ** wk.log2_up(b) >= b > 2 ** wk.log2_up(b) // 2


@pytest.mark.parametrize("call", [lambda: wk.cdiv(1.5, 1), lambda: wk.cdiv(1, 0), lambda: wk.log2_up(0)])
def test_cdiv_and_log2_up_take_only_what_has_an_answer(call):
    with pytest.raises(wk.ArgumentError):
        call()


def test_a_kernel_with_a_required_block_takes_no_other(recorder, tmp_path):
    path = tmp_path / "k.ptx"
    path.write_text(".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k()\n.reqntid 32, 2\n{ ret; }\n")
    kernel = wk.Module.from_file(path).kernel("k")
    kernel.launch(grid=1, block=(32, 2))
    for block in 64, 1:
        with pytest.raises(wk.LaunchError, match=r"its __block_size__ is \(32, 2, 1\)"):
            kernel.launch(grid=1, block=block)
    assert [it.block for it in recorder.launches] == [(32, 2, 1)]
