"""What a program sees of the simulator: its scope, settings, order, limits, and the rest of the runtime."""

import concurrent.futures
import ctypes
import os
import signal
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warpkiln as wk
from warpkiln.backends.simulator import compiler as host

MODULE = wk.Module("""
__global__ void add(int* x, int amount) { x[threadIdx.x] += amount; }
__global__ void tickets(int* order) {
  order[1 + atomicAdd(order, 1)] = blockIdx.x * blockDim.x + threadIdx.x;
}
__global__ void careless_count(int* count) { *count += 1; }
__global__ void wait_for_neighbour(volatile int* done, int step) {
  const unsigned neighbour = blockIdx.x + step;
  if (threadIdx.x == 0 && neighbour < gridDim.x) while (!done[neighbour]) {}
  __syncthreads();
  done[blockIdx.x] = 1;
}
__global__ void own_shared(volatile int* out, int* arrived) {
  __shared__ int mine;
  if (threadIdx.x == 0) {
    mine = blockIdx.x;
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x) {}
  }
  __syncthreads();
  out[blockIdx.x] = mine;
}
__global__ void largest(int* out, const int* x, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) atomicMax(out, x[i]);
}
__global__ void busy(volatile int* started) { for (;;) *started = 1; }
__global__ void greet(const float* x) { printf("%s %d: %.1f\\n", "thread", threadIdx.x, x[threadIdx.x]); }
__global__ void width(int* out) { *out = warpSize; }
__global__ void __launch_bounds__(2 * 32, 1) bounded() {}
__global__ void large_static(char* out) {
  __shared__ char s[50000];
  s[threadIdx.x] = 1;
  *out = s[threadIdx.x];
}
__global__ void last_dynamic_byte(char* out, int size) {
  extern __shared__ char dynamic[];
  dynamic[size - 1] = 7;
  *out = dynamic[size - 1];
}
struct View { int* data; long long size; };
__global__ void through_struct(View view) { view.data[view.size - 1] = 5; }
__global__ void through_table(int** table) { *table[0] = 6; }
__global__ void cast_away_const(const int* x) { *const_cast<int*>(x) = 1; }
__global__ void unset(float* out) { float own[2]; own[threadIdx.x] = 0; *out = own[1 - threadIdx.x]; }
__global__ void absent_lane(int* out) { out[threadIdx.x] = __shfl_down_sync(~0u, 5, 1); }
__global__ void denormal(float* x) { *x /= 4; }
""")


def launch(name, *arguments, grid=1, block=1, **keywords):
    MODULE.kernel(name).launch(*arguments, grid=grid, block=block, **keywords)


def zeros(count):
    return np.zeros(count, np.int32)


def test_scopes_nest_and_each_has_its_targets_warp():
    out = zeros(3)
    with wk.simulate("gfx942"):
        launch("width", out[0:])
        with wk.simulate("gfx1100"):
            launch("width", out[1:])
        launch("width", out[2:])
    assert out.tolist() == [64, 32, 64]


def test_outside_a_scope_a_host_array_is_refused():
    with wk.simulate("sm_90a"):
        launch("add", zeros(1), 1)
    with pytest.raises(wk.ArgumentError, match="simulate"):
        launch("add", zeros(1), 1)


def python(script, **settings):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=120)


def test_the_environment_simulates_an_unchanged_script():
    script = """
        import warpkiln as wk
        out = wk.empty(1, "int32")
        wk.Module("__global__ void k(int* x) { *x = warpSize; }").kernel("k").launch(out, grid=1, block=1)
        print(out.numpy()[0], wk.Device.current().name)
    """
    assert python(script, WARPKILN_SIMULATE="MI300X").stdout == "64 simulated gfx942\n"
    assert "WARPKILN_SIMULATE must name a target" in python(script, WARPKILN_SIMULATE="yes").stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"checks": {"races": False}}, "no check 'races'; there are bounds"),
        ({"checks": ["race"]}, "must map names to True or False"),
        ({"checks": {"race": "off"}}, "must map names to True or False"),
        ({"seed": -1}, "seed must be an integer"),
        ({"seed": 1.5}, "seed must be an integer"),
        ({"max_steps": 0}, "max_steps must be an integer"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, words):
    with pytest.raises(wk.ArgumentError, match=words):
        wk.simulate("sm_90a", **settings)


def order(seed, grid=37):
    out = zeros(1 + grid * 5)
    with wk.simulate("sm_90a", seed=seed):
        launch("tickets", out, grid=grid, block=5)
    return out[1:].tolist()


def test_without_a_seed_blocks_and_threads_run_in_order():
    assert order(None, 1000) == list(range(5000))


@pytest.mark.parametrize("grid", [1, 2, 3, 37, 64, 65, 1000])
def test_a_seed_runs_every_thread_once_and_repeats(grid):
    assert order(1, grid) == order(1, grid)
    assert sorted(order(1, grid)) == list(range(5 * grid))


def test_seeds_give_different_orders():
    assert len({tuple(order(seed)) for seed in (None, *range(10))}) == 11


def test_a_seed_loses_the_updates_that_a_gpu_would():
    count = zeros(1)
    with wk.simulate("sm_90a", seed=0):
        launch("careless_count", count, grid=10, block=100)
    assert 0 < count[0] < 1000


def test_a_seed_exposes_a_block_that_counts_on_the_order_of_blocks():
    with wk.simulate("sm_90a"):
        launch("wait_for_neighbour", zeros(500), -1, grid=500, block=512)
    with wk.simulate("sm_90a", seed=0), pytest.raises(wk.SimulationError, match=r"deadlock.*ticket"):
        launch("wait_for_neighbour", zeros(500), -1, grid=500, block=512)


def test_a_block_may_wait_for_a_later_one_only_if_both_fit_on_the_device(simulated):
    fitting = wk.Device.current().sm_count * 2  # An sm_90 multiprocessor holds 2,048 threads.
    launch("wait_for_neighbour", zeros(fitting), 1, grid=fitting, block=1024)
    with pytest.raises(wk.SimulationError, match="deadlock"):
        launch("wait_for_neighbour", zeros(fitting + 1), 1, grid=fitting + 1, block=1024)


def test_many_atomics_that_change_nothing_are_no_deadlock():
    with wk.simulate("sm_90a", max_steps=1_000_000):
        launch("largest", out := zeros(1), np.arange(50_000, 0, -1, np.int32), 50_000, block=32)
    assert out[0] == 50_000


def test_blocks_that_run_at_once_have_their_own_shared_memory(simulated):
    launch("own_shared", out := zeros(20), zeros(1), grid=20, block=64)
    assert out.tolist() == list(range(20))


def test_ctrl_c_stops_a_long_run_and_the_next_launch_works(ctrl_c):
    started = zeros(1)

    def interrupt():
        while not started[0]:
            threading.Event().wait(0.01)
        ctrl_c()

    with wk.simulate("sm_90a", max_steps=2**62):
        threading.Thread(target=interrupt, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            launch("busy", started)
        launch("add", started, 1)
    assert started[0] == 2


def test_a_crash_elsewhere_in_the_process_is_not_hidden():
    done = python("""
        import ctypes, threading, time, numpy as np, warpkiln as wk
        started = np.zeros(1, "i4")
        def crash():
            while not started[0]: time.sleep(0.01)
            ctypes.string_at(8)
        threading.Thread(target=crash, daemon=True).start()
        with wk.simulate("sm_90a", max_steps=2**62):
            module = wk.Module("__global__ void k(volatile int* x) { for (;;) *x = 1; }")
            module.kernel("k").launch(started, grid=1, block=1)
    """)
    assert done.returncode == -signal.SIGSEGV


def test_python_threads_can_simulate_at_once():
    def work(amount):
        with wk.simulate("gfx942" if amount % 2 else "sm_90a"):
            x = zeros(64)
            for _ in range(20):
                launch("add", x, amount, block=64)
        return set(x.tolist())

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [{20 * amount} for amount in range(8)]


def test_printf_reaches_stdout_even_if_the_kernel_then_faults(simulated, capsys):
    with pytest.raises(wk.SimulationError, match="out-of-bounds"):
        launch("greet", np.array([0.5, 1.5], np.float32), block=3)
    assert capsys.readouterr().out == "thread 0: 0.5\nthread 1: 1.5\n"


def test_streams_events_and_graphs_work(simulated):
    x = wk.asarray(zeros(4))
    with wk.Stream() as stream:
        start = wk.Event(timing=True).record()
        launch("add", x, 1, block=4)
        end = wk.Event(timing=True).record()
    stream.synchronize()
    assert end.seconds_since(start) > 0
    with wk.capture() as graph:
        launch("add", x, 10, block=4)
    assert x.numpy().tolist() == [1] * 4
    graph.replay()
    graph.replay()
    assert x.numpy().tolist() == [21] * 4


def test_reading_an_array_during_a_capture_is_refused_as_on_a_gpu(simulated):
    x = wk.asarray(zeros(4))
    with pytest.raises(wk.Error, match="capture"), wk.capture():
        x.numpy()


def test_the_device_answers_as_the_real_one_does(simulated):
    device = wk.Device.current()
    assert (device.compute_capability, device.max_shared_bytes) == ((9, 0), 232448)
    assert device.attribute("max_threads_per_multiprocessor") == 2048
    with pytest.raises(wk.DriverError, match="no attribute PCI_BUS_ID"):
        device.attribute("pci_bus_id")


@pytest.mark.parametrize(("target", "most"), [("sm_90a", 232448), ("sm_86", 101376), ("gfx942", 65536)])
def test_dynamic_shared_memory_has_the_targets_limit(target, most):
    out = np.zeros(1, np.int8)
    with wk.simulate(target):
        launch("last_dynamic_byte", out, most, dynamic_shared_bytes=most)
        with pytest.raises(wk.LaunchError, match=str(most)):
            launch("last_dynamic_byte", out, 1, dynamic_shared_bytes=most + 1)
    assert out[0] == 7


def test_static_shared_memory_has_the_targets_limit():
    out = np.zeros(1, np.int8)
    for target in "gfx942", "sm_90a":  # The assembler lifts the limit for one architecture's own target.
        with wk.simulate(target):
            launch("large_static", out)
    with wk.simulate("sm_90"), pytest.raises(wk.LaunchError, match=r"50000 bytes of static.* 49152"):
        launch("large_static", out)


def test_launch_bounds_hold(simulated):
    launch("bounded", block=64)
    with pytest.raises(wk.LaunchError, match="limit of 64"):
        launch("bounded", block=65)


def address(array):
    return np.from_dlpack(array).ctypes.data


def view(data, size):
    return np.array([(data, size)], "u8,i8")[0]


def test_pointers_in_structs_and_arrays_may_lead_to_an_allocation(simulated):
    x = wk.asarray(zeros(4))
    launch("through_struct", view(address(x), 4))
    launch("through_table", np.array([address(x)], np.uint64))
    assert x.numpy().tolist() == [6, 0, 0, 5]
    with pytest.raises(wk.SimulationError, match=r"byte 16 of a wk\.Array"):
        launch("through_struct", view(address(x), 5))


def test_a_pointer_to_other_host_memory_is_out_of_bounds(simulated):
    x = zeros(4)
    with pytest.raises(wk.SimulationError, match="out-of-bounds"):
        launch("through_struct", view(x.ctypes.data, 4))
    assert not x.any()


def test_a_slice_of_an_allocation_has_its_own_bounds(simulated):
    x = wk.asarray(zeros(8))
    with pytest.raises(wk.SimulationError, match="byte 16 of argument 1"):
        launch("add", np.from_dlpack(x)[:4], 1, block=5)


def test_a_raw_address_is_taken_on_trust(simulated):
    x = (ctypes.c_int * 4)()
    launch("add", wk.pointer(ctypes.addressof(x)), 3, block=4)
    assert list(x) == [3] * 4


def test_a_read_only_array_cannot_be_written(simulated):
    x = zeros(1)
    x.flags.writeable = False
    with pytest.raises(wk.SimulationError, match="read-only memory at byte 0 of argument 1"):
        launch("cast_away_const", x)


def test_undefined_values_are_loud_and_repeat(simulated):
    assert np.isnan(wk.empty(100, "float32").numpy()).all()
    launch("absent_lane", out := zeros(3), block=3)
    assert_array_equal(out, [5, 5, -1])


def test_an_unset_local_variable_holds_a_conspicuous_pattern(simulated):
    if host.find().version == ("g++", 11):
        pytest.skip("needs g++ 12")
    launch("unset", unset := np.zeros(1, np.float32))
    assert not abs(unset[0]) < 1e30


def test_subnormal_numbers_are_kept(simulated):
    launch("denormal", x := np.array([2.0**-126], np.float32))
    assert x[0] == 2.0**-128
