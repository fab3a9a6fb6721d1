"""`wk.profile`, called as a user would."""

import contextlib
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from profiling.transposing import READING_LINE, SOURCE, WRITING_LINE, totals, transpose

import warpkiln as wk

KERNELS = wk.Module("""
__global__ void gather(float* y, const float* x, const int* at) {
  __shared__ float tile[1024];
  const int i = at[threadIdx.x];
  if (i >= 0) tile[i] = x[i];
  __syncthreads();
  if (y) y[0] = tile[at[0]];
}
__global__ void copy(float* y, const float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i];
}
__global__ void triangle(float* y) {
  for (int i = 0; i < blockIdx.x; i++) y[(blockIdx.y * 64 + i) * 32 + threadIdx.x] = i;
}
__global__ void relay(volatile int* turns) {
  while (blockIdx.x && !turns[blockIdx.x - 1]) {}
  turns[blockIdx.x] = 1;
}
__global__ void tally(int* counts) { atomicAdd(counts + threadIdx.x, 1); }
__global__ void number(int* at) { at[blockIdx.x] = blockIdx.x; }
__global__ void follow(float* y, const int* at) { y[at[threadIdx.x]] = 1; }
template <int PITCH, class T> __global__ void columns(T* y) {
  __shared__ __align__(16) T tile[32][PITCH];
  for (int i = threadIdx.x; i < 32 * PITCH; i += 32) tile[0][i] = y[i];
  __syncthreads();
  y[threadIdx.x] = tile[threadIdx.x][blockIdx.x];
}
__global__ void extremes(int* y) {
  __shared__ int low, high, sum;
  if (!threadIdx.x) low = high = sum = 0;
  __syncthreads();
  atomicMin(&low, y[threadIdx.x]);
  atomicMax(&high, y[threadIdx.x]);
  atomicAdd(&sum, y[0]);
  __syncthreads();
  y[threadIdx.x] = high - low + sum;
}
__global__ void invariant(float* y, int rounds) {
  __shared__ float tile[1024];
  float value = 0;
  tile[threadIdx.x] = y[threadIdx.x];
  __syncthreads();
  for (int i = 0; i < rounds; i++) value = __shfl_xor_sync(~0u, value, 1) * tile[32 * threadIdx.x] + 1;
  y[threadIdx.x] = value;
}
__global__ void neighbours(float* y) {
  __shared__ float4 tile[32];
  tile[threadIdx.x] = reinterpret_cast<float4*>(y)[threadIdx.x];
  __syncthreads();
  const float* own = reinterpret_cast<float*>(tile) + 4 * (31 - threadIdx.x);
  y[threadIdx.x] = own[0] * own[1] + own[2] * own[3];
}""")


def launching(name, *arguments, grid=1, block=32, **options):
    return lambda: KERNELS.kernel(name).launch(*arguments, grid=grid, block=block, **options)


def floats(count):
    return np.zeros(count, np.float32)


def test_a_bank_conflict_is_found_on_its_line_with_its_remedy():
    results = []
    profile = wk.profile(lambda: results.extend(transpose(32)))
    np.testing.assert_array_equal(results[0], results[1].T)
    assert totals(profile) == (1024, 1024, 128 * 33, 256)
    assert (profile.global_requests, profile.shared_requests, profile.active_share) == (256, 256, 1)
    worst, second = profile.lines[:2]
    assert (worst.file, worst.line, totals(worst)) == ("kernel.cu", READING_LINE, (512, 512, 128 * 32, 128))
    assert "32 lanes read words 32 apart, all in one bank; pad the row to 33" in worst.advice
    assert (second.line, second.advice) == (WRITING_LINE, "")
    assert not any(it.is_estimate for it in profile.lines) and not profile.notes
    assert (text := str(profile)).index("pad the row") < text.index("Global sectors")


@given(st.lists(st.integers(-1, 1023), min_size=32, max_size=32).filter(lambda it: max(it) >= 0))
def test_drawn_addresses_cost_what_numpy_counts(indices):
    at = np.array(indices, np.int32)
    profile = wk.profile(launching("gather", None, floats(1024), at))
    (line,) = (it for it in profile.lines if "tile[i] = x[i]" in it.text)
    used = at[at >= 0]
    sectors = len(np.unique(used // 8))
    assert totals(line) == (sectors, min(sectors, -(-len(used) // 8)), np.bincount(np.unique(used) % 32).max(), 1)


@pytest.mark.parametrize(
    ("dtype", "pitch"), [("float32", 64), ("float32", 16), ("float64", 32), ("int16", 64), ("uint8", 128)]
)
def test_the_padding_that_is_advised_mends_the_kernel(dtype, pitch):
    def profile(pitch):
        return wk.profile(
            lambda: KERNELS.kernel("columns", pitch, dtype).launch(np.zeros(8192, dtype), grid=1, block=32)
        )

    advised = int(re.search(r"pad the row to (\d+)", profile(pitch).lines[0].advice)[1])
    assert advised > pitch and profile(advised).shared_excess == 0


def test_no_padding_or_stride_is_claimed_for_scattered_addresses():
    at = np.random.default_rng(0).permutation(1024)[:32].astype(np.int32)
    advice = wk.profile(launching("gather", None, floats(1024), at)).lines[0].advice
    assert "scattered" in advice and "no fixed stride" in advice and "pad the row" not in advice


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_90a", "sm_120"])
def test_loads_that_the_assembler_merges_have_no_conflict(target):
    profile = wk.profile(launching("neighbours", floats(128)), target)
    assert (profile.shared_requests, profile.shared_wavefronts, profile.shared_excess) == (2, 8, 0)
    assert profile.launches[0].target == target


def test_atomics_that_the_assembler_combines_have_no_conflict():
    assert wk.profile(launching("extremes", np.zeros(32, np.int32))).shared_excess == 0


def test_a_load_that_the_assembler_hoists_is_not_counted_in_every_round():
    line = wk.profile(launching("invariant", floats(32), 1000)).lines[0]
    assert line.shared_requests <= 4 and line.shared_excess == 31 and line.is_estimate


def test_a_debug_builds_functions_are_counted():
    source = (
        "__device__ float get(float* x) { return x[32 * threadIdx.x]; }\n__global__ void k(float* x) { x[0] = get(x); }"
    )
    kernel = wk.Module(source, options=["-G"]).kernel("k")
    line = wk.profile(lambda: kernel.launch(floats(1024), grid=1, block=32)).lines[0]
    assert (line.line, line.global_sectors, line.is_estimate) == (1, 32, False)


def test_a_librarys_access_counts_for_the_line_that_called_it(tmp_path):
    (tmp_path / "include/cute").mkdir(parents=True)
    (tmp_path / "include/cute/get.h").write_text("__device__ float get(float* x) { return *x; }")
    source = """#include <cute/get.h>
        __global__ void k(float* x) {
          x[0] = get(x + threadIdx.x)
               + get(x + 8 * threadIdx.x);
        }"""
    kernel = wk.Module(source, include_dirs=[tmp_path / "include"]).kernel("k")
    lines = wk.profile(lambda: kernel.launch(floats(256), grid=1, block=32)).lines
    assert (lines[0].file, lines[0].line, lines[0].global_sectors) == ("kernel.cu", 4, 32)


def test_the_tuners_trials_are_left_out(cache):
    def make(config, y):
        return KERNELS.kernel("columns", config["pitch"], "float32").configure(grid=1, block=32)

    tuned = wk.autotune(make, space={"pitch": [32, 33]}, key=lambda y: 0)
    assert len(wk.profile(lambda: tuned(floats(8192))).launches) == 1 and len(tuned.trials) == 2


def test_counts_without_machine_code_are_called_estimates(tmp_path):
    ptx = KERNELS.kernel("neighbours").compile("compute_90a").image
    (tmp_path / "bare.ptx").write_bytes(re.sub(rb"\s\.(loc|file)\s.*", b"", ptx))
    kernel = wk.Module.from_file(tmp_path / "bare.ptx").kernel("neighbours")
    profile = wk.profile(lambda: kernel.launch(floats(128), grid=1, block=32))
    assert profile.global_sectors == 20 and "estimates from the PTX" in str(profile)
    assert all(it.is_estimate and it.file == "PTX" for it in profile.lines if it.global_requests or it.shared_requests)


def test_an_arrays_place_on_the_host_does_not_matter_but_a_views_offset_does(torch):
    kept = [floats(1032 + 4 * size) for size in range(24)]
    assert {it.ctypes.data % 32 for it in kept} == {0, 16}
    for x in kept:
        assert wk.profile(launching("copy", x, x, 1024, grid=32)).global_sectors == 256
        assert wk.profile(launching("copy", x, x[1:], 1024, grid=32)).global_sectors == 256 + 32
        assert wk.profile(launching("copy", x, x[8:], 1024, grid=32)).global_sectors == 256
        for same in x.view(np.uint8).copy().view(np.float32), torch.from_numpy(x), wk.pointer(x.ctypes.data):
            assert wk.profile(launching("copy", same, same, 1024, grid=32)).global_sectors == 256
        for moved in torch.from_numpy(x[1:]), torch.zeros(1032)[1:].numpy():
            assert wk.profile(launching("copy", x, moved, 1024, grid=32)).global_sectors == 256 + 32
        aligned = x[-x.ctypes.data % 256 // 4 :]
        assert wk.profile(launching("copy", aligned, aligned, 512, grid=16)).global_sectors == 128


def test_idle_lanes_are_counted():
    profile = wk.profile(launching("copy", floats(8), floats(8), 8))
    (line,) = (it for it in profile.lines if it.global_requests)
    assert totals(line) == (2, 2, 0, 0) and 0.25 < line.active_share < 0.75


def test_launches_add_up_and_stay_apart():
    def both():
        transpose(33)
        inner.append(wk.profile(lambda: transpose(32)))

    inner = []
    profile = wk.profile(both)
    assert [(it.kernel, it.shared_excess) for it in profile.launches] == [("transpose<33>", 0), ("transpose<32>", 15.5)]
    assert inner[0].launches == profile.launches[1:]
    assert totals(profile) == tuple(np.sum([totals(it) for it in profile.lines], 0)) == (2048, 2048, 128 * 35, 512)
    assert "pad the row" in profile.lines[0].advice and profile.launches[0].report.spills == 0


def test_limits_gate_the_totals():
    profile = wk.profile(lambda: transpose(32))
    profile.require(max_shared_excess=15.5, max_global_excess=0)
    profile.require(max_shared_excess=math.inf)
    with pytest.raises(
        wk.AuditError, match=rf"4,224 wavefronts .* 256 would do.*\n  kernel.cu:{READING_LINE}: .* pad the"
    ):
        profile.require(max_shared_excess=15.4)
    with pytest.raises(wk.AuditError, match="sectors of global memory"):
        wk.profile(launching("copy", floats(33), floats(33)[1:], 32)).require(max_global_excess=0.1)
    for bad in -1, math.nan, "0", True:
        with pytest.raises(wk.ArgumentError, match="max_global_excess must be a number"):
            profile.require(max_global_excess=bad)


def test_a_sample_is_scaled_and_says_so():
    whole, sample = (wk.profile(lambda: transpose(32, 512), blocks=it) for it in (None, 7))
    assert totals(sample) == totals(whole) and sample.launches[0].blocks_run == 7
    assert "a sample of 7 of its 256 blocks" in str(sample) and sample.lines[0].is_estimate
    assert not wk.profile(lambda: transpose(32), blocks=4).notes


def test_a_sample_spreads_over_the_columns_of_the_grid():
    launch = launching("triangle", floats(64 * 64 * 32), grid=(64, 64))
    assert wk.profile(launch, blocks=64).global_sectors == pytest.approx(64 * 2016 * 4, rel=0.05)


def test_a_sample_runs_whole_clusters():
    y = floats(1024)
    profile = wk.profile(launching("copy", y, floats(1024) + 1, 1024, grid=32, cluster=4), blocks=5)
    assert (profile.launches[0].blocks_run, y.sum(), profile.global_sectors) == (8, 256, 256)


def test_blocks_that_wait_for_one_another_all_run():
    turns = np.zeros(40, np.int32)
    profile = wk.profile(launching("relay", turns, grid=40, block=1), blocks=2)
    assert turns.all() and "all 40 blocks ran, since they may wait for one another" in str(profile)
    assert wk.profile(launching("tally", turns, grid=4, cooperative=True), blocks=2).launches[0].blocks_run == 4
    assert wk.profile(launching("tally", turns, grid=4), blocks=2).launches[0].blocks_run == 2


def test_a_launch_that_reads_a_samples_output_is_told_of_it():
    def both(at):
        launching("number", at, grid=32, block=1)()
        launching("follow", floats(32), at)()

    assert "whose output is incomplete" in str(wk.profile(lambda: both(np.zeros(32, np.int32)), blocks=2))
    x, copy = floats(1024), lambda: launching("copy", floats(1024), x, 1024, grid=32)()
    assert "incomplete" not in str(wk.profile(lambda: (copy(), copy(), copy()), blocks=2))
    with pytest.raises(wk.SimulationError, match=r"(?s)out-of-bounds.*profile without it"):
        wk.profile(lambda: both(np.full(32, -9, np.int32)), blocks=2)


def test_races_are_looked_for_only_on_request():
    racing = launching("triangle", floats(64 * 32), grid=3)
    with (
        wk.emulate("sm_90a", checks={"race": True, "same_value": True}),
        pytest.raises(wk.SimulationError, match="race"),
    ):
        wk.profile(racing)
    assert wk.profile(racing).global_requests == 3


def test_a_file_as_users_save_it_gives_the_same_lines(tmp_path):
    path = tmp_path / "mes données" / "tränspose 1.cu"
    path.parent.mkdir()
    path.write_text(SOURCE, encoding="utf-8-sig", newline="\r\n")
    saved, clean = (
        wk.profile(lambda: transpose(32, module=wk.Module.from_file(path))),
        wk.profile(lambda: transpose(32)),
    )
    assert {it.file for it in saved.lines} == {str(path)} and not saved.notes
    assert [(it.line, it.text, totals(it)) for it in saved.lines] == [
        (it.line, it.text, totals(it)) for it in clean.lines
    ]


def test_algorithms_that_stream_their_arrays_waste_nothing():
    x = np.random.default_rng(0).standard_normal(1 << 15, "float32")
    for call in (
        (lambda: wk.scan(x)),
        (lambda: wk.transform(np.negative, x)),
        (lambda: wk.reduce(x.reshape(128, -1), axis=1)),
    ):
        profile = wk.profile(call)
        profile.require(max_shared_excess=0.01, max_global_excess=0.01)
        assert profile.global_sectors >= x.nbytes // 32


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"launches": None}, wk.ArgumentError, "takes a function"),
        ({"launches": lambda: None}, wk.ArgumentError, "launched no kernel"),
        ({"blocks": 0}, wk.ArgumentError, "blocks must be an integer of at least 1"),
        ({"blocks": 2.5}, wk.ArgumentError, "blocks must be an integer of at least 1"),
        ({"target": "gfx942"}, wk.TargetError, "NVIDIA"),
    ],
)
def test_bad_arguments_are_named(arguments, error, words):
    with pytest.raises(error, match=words):
        wk.profile(**{"launches": lambda: transpose(32), **arguments})


def test_a_failed_profile_leaves_later_launches_alone():
    with contextlib.suppress(ZeroDivisionError):
        wk.profile(lambda: 1 / 0, blocks=1)
    with wk.emulate("sm_90a"):
        y, x = transpose(32)
    np.testing.assert_array_equal(y, x.T)
