"""Whatever is a Module runs, with all that goes with a launch."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import warpkiln as wk

SOURCE = """
__device__ int total;
__constant__ int factors[2] = {2, 3};
__noinline__ __device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ int twice(int n) { return 2 * n; }
__device__ int (*functions[])(int) = {fibonacci, twice};

extern "C" __global__ void calls(int* x) { x[threadIdx.x] = functions[threadIdx.x % 2](x[threadIdx.x]); }
extern "C" __global__ void add(const int* x) { atomicAdd(&total, x[threadIdx.x] * factors[1]); }
extern "C" __global__ void count(int* x) { for (;;) atomicAdd(x, 1); }
extern "C" __global__ void say(double x) {
  printf("%d %5.2f %s %llx %c|%-4u|%%\\n", threadIdx.x, x, "é", 1ull << 40, 'z', 7);
}
"""


@pytest.fixture(scope="module")
def module():
    return wk.Module(SOURCE)


@pytest.fixture
def emulated():
    with wk.emulate("sm_90a"):
        yield


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_90a", "sm_100f", "sm_120f"])
def test_recursion_and_pointers_to_functions(module, target):
    x = np.arange(12, dtype="int32")
    with wk.emulate(target):
        module.kernel("calls").launch(x, grid=1, block=12)
        assert wk.Device.current().name == f"emulated {target}"
    assert x.tolist() == [0, 2, 1, 6, 3, 10, 8, 14, 21, 18, 55, 22]


def test_variables_and_graphs(module, emulated):
    module.variable("total").write(1)
    with wk.capture() as graph:
        module.kernel("add").launch(np.ones(10, "int32"), grid=1, block=10)
    graph.replay(), graph.replay()
    assert module.variable("total").numpy() == 61


def test_printf(module, emulated, capsys):
    module.kernel("say").launch(2.5, grid=1, block=2)
    assert capsys.readouterr().out == "".join(f"{i}  2.50 é 10000000000 z|7   |%\n" for i in range(2))


def test_ctrl_c_stops_a_launch_and_the_next_one_works(module, ctrl_c):
    x = np.zeros(12, "int32")
    with wk.emulate("sm_90a", max_steps=1 << 60):
        module.kernel("calls").launch(x, grid=1, block=1)
        threading.Timer(0.2, ctrl_c).start()
        with pytest.raises(KeyboardInterrupt):
            module.kernel("count").launch(x, grid=1, block=1)
        x[1] = 4
        module.kernel("calls").launch(x[1:], grid=1, block=1)
    assert x[0] > 0 and x[1] == 3


def test_ptx_and_nvccs_builds_run_and_machine_code_is_refused(module, emulated, tmp_path):
    (tmp_path / "k.ptx").write_bytes(module.kernel("calls").compile("compute_80").image)
    (tmp_path / "k.cubin").write_bytes(module.kernel("calls").compile("sm_90a").image)
    for kernel in (
        wk.Module.from_file(tmp_path / "k.ptx").kernel("calls(int*)"),
        wk.Module(SOURCE, compiler="nvcc").kernel("calls"),
    ):
        x = np.int32([10, 10])
        kernel.launch(x, grid=1, block=2)
        assert x.tolist() == [55, 20]
    with pytest.raises(wk.Error, match="PTX"):
        wk.Module.from_file(tmp_path / "k.cubin").kernel("calls(int*)").launch(x, grid=1, block=2)


def test_an_open_bundle_of_machine_code_does_not_stand_in_the_way(emulated, tmp_path):
    wk.build([wk.Module(SOURCE).kernel("calls")], targets=["sm_90a"], path=tmp_path / "k.wkb")
    with wk.load(tmp_path / "k.wkb"):
        wk.Module(SOURCE).kernel("calls").launch(x := np.int32([10]), grid=1, block=1)
    assert x[0] == 55


def test_a_fault_in_a_header_names_the_users_lines(emulated, tmp_path):
    (folder := tmp_path / "mes noyaux é").mkdir()
    (folder / "put.cuh").write_text("inline __device__ void put(__half* x) {\n  atomicAdd(x + 9, __half(1.0f));\n}\n")
    (folder / "k.cu").write_text(
        '#include <cuda_fp16.h>\n#include "put.cuh"\n__global__ void k(__half* x) { put(x); }\n'
    )
    with pytest.raises(wk.SimulationError, match=r"called from .*k.cu:3: __global__") as caught:
        wk.Module.from_file(folder / "k.cu").kernel("k").launch(np.zeros(4, "f2"), grid=1, block=1)
    assert (caught.value.file, caught.value.line) == (str(folder / "put.cuh"), 2)


def test_ptx_without_lines_is_quoted_itself(emulated):
    text = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k()\n{\n  trap;\n}\n"
    with pytest.raises(wk.SimulationError, match="at PTX:6: trap;"):
        wk.Module(text).kernel("k()").launch(grid=1, block=1)
    with pytest.raises(wk.SimulationError, match="at its line 6: expected ;, got b"):
        wk.Module(text.replace("trap", "mov a b")).kernel("k()").launch(grid=1, block=1)


def test_a_grid_barrier_orders_all_blocks(emulated):
    kernel = wk.Module("""#include <cooperative_groups.h>
      __global__ void k(int* x) {
        x[blockIdx.x * 64 + threadIdx.x] = blockIdx.x;
        cooperative_groups::this_grid().sync();
        x[512 + blockIdx.x * 64 + threadIdx.x] = x[(7 - blockIdx.x) * 64];
      }""").kernel("k")
    kernel.launch(x := np.zeros(1024, "int32"), grid=8, block=64, cooperative=True)
    assert x[512::64].tolist() == [7, 6, 5, 4, 3, 2, 1, 0]
    with pytest.raises(wk.LaunchError, match="needs all 9999 blocks at once"):
        kernel.launch(x, grid=9999, block=64, cooperative=True)


def test_tuning(emulated):
    fill = wk.Module("template <int N> __global__ void fill(int* x) { x[threadIdx.x] = 7; }")
    tuned = wk.autotune(lambda c, x: fill.kernel("fill", c["N"]).configure(grid=1, block=x.size), space={"N": [1, 2]})
    tuned(x := np.zeros(32, "int32"))
    assert (x == 7).all() and len(tuned.trials) == 2


def test_wrong_settings_are_refused():
    with pytest.raises(wk.TargetError, match=r"for gfx942 use wk\.simulate"):
        wk.emulate("gfx942")
    with pytest.raises(wk.ArgumentError, match="there is no check 'arithmetic'"):
        wk.emulate("sm_90a", checks={"arithmetic": False})


def test_a_whole_script_runs_by_the_environment_with_no_host_compiler():
    script = "import warpkiln as wk; print(wk.Device.current().name, wk.reduce(wk.asarray([1, 2, 3])).numpy())"
    settings = {**os.environ, "WARPKILN_EMULATE": "sm_80", "PATH": ""}
    done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True, text=True)
    assert done.stdout == "emulated sm_80 6\n", done.stderr
