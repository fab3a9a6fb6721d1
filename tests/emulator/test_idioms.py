"""What public kernels do, each beside the nearest thing that must still be reported."""

import numpy as np
import pytest

import warpkiln as wk

SEEDS = None, 1, 2

SOURCE = r"""
__global__ void choose_after_loading(int* out, int written, int wanted) {
  __shared__ int values[64];
  if (threadIdx.x < written) values[threadIdx.x] = threadIdx.x;
  __syncthreads();
  int value;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(value) : "l"(__cvta_generic_to_shared(values + threadIdx.x)));  // load
  asm volatile("{.reg .pred p; setp.lt.s32 p, %1, %2; add.s32 %0, %0, 1; selp.b32 %0, %0, -1, p;}"
               : "+r"(value) : "r"(threadIdx.x), "r"(wanted));
  out[threadIdx.x] = value;  // use
}

// Only a decided `and` or `or` hides the comparison from the store's guard.
__global__ void compare_after_loading(int* out, int written, int wanted) {
  __shared__ int values[64];
  if (threadIdx.x < written) values[threadIdx.x] = 1;
  __syncthreads();
  asm volatile("{.reg .pred p, in, past, both, either; .reg .b32 v; ld.shared.b32 v, [%0]; setp.eq.s32 p, v, 1;"
               "setp.lt.s32 in, %2, %3; not.pred past, in; and.pred both, p, in; or.pred either, past, p;"
               "@both red.add.s32 [%1], 1; @either red.add.s32 [%1], 2;}"
               :: "l"(__cvta_generic_to_shared(values + threadIdx.x)), "l"(out + threadIdx.x),
                  "r"(threadIdx.x), "r"(wanted));
}

template <bool SHUFFLES> __global__ void clear_after_reading(int* out) {
  __shared__ int value;
  if (threadIdx.x == 0) value = 5;
  __syncthreads();
  int seen = value;
  if (SHUFFLES) seen += __shfl_xor_sync(~0u, seen, 1);
  if (threadIdx.x == 0) value = 0;
  __syncthreads();
  out[threadIdx.x] = seen + value;
}

__global__ void read_after_shuffle(int* out) {
  __shared__ int values[32];
  values[threadIdx.x] = threadIdx.x;
  out[threadIdx.x] = values[__shfl_xor_sync(~0u, threadIdx.x, 1)];
}

template <bool SHUFFLES> __global__ void acquire_for_the_warp(int* out) {
  __shared__ int flag, value;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x == 32) value = 7, __threadfence_block(), atomicExch(&flag, 1);
  if (threadIdx.x >= 32) return;
  int seen = 0;
  if (threadIdx.x == 0) {
    while (!(seen = atomicAdd(&flag, 0))) {}
    __threadfence_block();
  }
  if (SHUFFLES) seen = __shfl_sync(~0u, seen, 0);
  out[threadIdx.x] = seen + *(volatile int*)&value;
}

// The last warp fills the matrices, and no barrier follows.
template <bool READS_TOO> __global__ void multiply_what_a_warp_wrote(float* out) {
  __shared__ __align__(128) unsigned ones[512];
  if (threadIdx.x / 32 == blockDim.x / 32 - 1)
    for (int i = threadIdx.x % 32; i < 512; i += 32) ones[i] = 0x3C003C00;
  if (threadIdx.x >= 128) return;
  const unsigned long long descriptor = __cvta_generic_to_shared(ones) >> 4 | 8ull << 16 | 16ull << 32;
  float d[4];
  asm volatile("fence.proxy.async; wgmma.fence.sync.aligned;"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 0, 1, 1, 0, 0;"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]) : "l"(descriptor) : "memory");
  out[threadIdx.x] = d[0] + (READS_TOO ? ones[0] : 0);
}
"""


@pytest.fixture(scope="module")
def module():
    return wk.Module(SOURCE)


def result_of(kernel, *arguments, block, dtype="int32"):
    results = []
    for seed in SEEDS:
        with wk.emulate("sm_90a", seed=seed):
            kernel.launch(out := np.zeros(block, dtype), *arguments, grid=1, block=block)
        results.append(out.tolist())
    assert results == results[:1] * len(SEEDS)
    return results[0]


def fault_of(kernel, *arguments, **options):
    with pytest.raises(wk.SimulationError) as caught:
        result_of(kernel, *arguments, **options)
    return caught.value


def line_of(mark):
    return next(number for number, text in enumerate(SOURCE.splitlines(), 1) if text.endswith(f"// {mark}"))


def test_an_unwritten_value_is_reported_only_if_it_is_chosen(module):
    kernel = module.kernel("choose_after_loading")
    assert result_of(kernel, 40, 40, block=64) == [*range(1, 41), *[-1] * 24]
    error = fault_of(kernel, 40, 41, block=64)
    assert (error.kind, error.line) == ("uninitialized", line_of("load"))
    assert "thread (40, 0, 0)" in str(error)
    assert f"its value is used at kernel.cu:{line_of('use')}:" in str(error)


def test_a_comparison_with_an_unwritten_value_is_reported_only_if_it_decides(module):
    kernel = module.kernel("compare_after_loading")
    assert result_of(kernel, 40, 40, block=64) == [3] * 40 + [2] * 24
    assert fault_of(kernel, 40, 41, block=64).kind == "uninitialized"


def test_a_shuffle_orders_only_its_own_warps_earlier_reads(module):
    assert result_of(module.kernel("clear_after_reading<true>"), block=32) == [10] * 32
    assert fault_of(module.kernel("clear_after_reading<true>"), block=64).kind == "race"
    assert fault_of(module.kernel("clear_after_reading<false>"), block=32).kind == "race"
    assert fault_of(module.kernel("read_after_shuffle"), block=32).kind == "race"


def test_a_shuffle_passes_on_what_a_lane_has_acquired(module):
    assert result_of(module.kernel("acquire_for_the_warp<true>"), block=64) == [8] * 32 + [0] * 32
    assert fault_of(module.kernel("acquire_for_the_warp<false>"), block=64).kind == "race"


def test_a_product_alone_comes_after_all_that_its_warpgroup_did(module):
    kernel = module.kernel("multiply_what_a_warp_wrote<false>")
    assert result_of(kernel, block=128, dtype="float32") == [16] * 128
    assert fault_of(module.kernel("multiply_what_a_warp_wrote<true>"), block=128, dtype="float32").kind == "race"
    assert fault_of(kernel, block=160, dtype="float32").kind in ("race", "uninitialized")


def test_a_parameters_address_fits_in_32_bits():
    kernel = wk.Module(""".version 8.0
      .target sm_90a
      .address_size 64
      .visible .entry k(.param .u64 out, .param .u32 value) {
        .reg .b32 %r<4>;
        .reg .b64 %rd<3>;
        mov.b32 %r0, value;
        cvt.u64.u32 %rd0, %r0;
        cvta.param.u64 %rd1, %rd0;
        ld.u32 %r1, [%rd1];
        ld.param.u32 %r2, [%r0];
        add.u32 %r3, %r1, %r2;
        ld.param.u64 %rd2, [out];
        st.global.u32 [%rd2], %r3;
      }""").kernel("k(int*, int)")
    assert result_of(kernel, 21, block=1) == [42]


def test_a_tile_of_several_warps_has_its_scratch_in_reserved_shared_memory():
    kernel = wk.Module("""#include <cooperative_groups.h>
      __global__ void k(int* out) {
        const auto tile = cooperative_groups::tiled_partition<64>(cooperative_groups::this_thread_block());
        out[threadIdx.x] = tile.shfl(threadIdx.x, 40);
      }""").kernel("k")
    assert result_of(kernel, block=128) == [40] * 64 + [104] * 64


def test_a_fault_in_a_header_of_nvccs_is_at_the_users_line():
    source = "#include <cuda_fp16.h>\n__global__ void k(__half* x) { atomicAdd(x + 9, __half(1.0f)); }"
    error = fault_of(wk.Module(source, compiler="nvcc").kernel("k"), block=1, dtype="float16")
    assert (error.kind, error.line) == ("bounds", 2)


@pytest.mark.parametrize(("suffix", "dtype"), [("u4", "u1"), ("s4", "i1"), ("u2", "u2"), ("s2", "i2")])
def test_packed_absolute_differences(suffix, dtype):
    source = f"""__global__ void k(unsigned* parts, unsigned* sums, const unsigned* a, const unsigned* b) {{
      const int i = threadIdx.x;
      parts[i] = __vabsdiff{suffix}(a[i], b[i]), sums[i] = __vsad{suffix}(a[i], b[i]);
    }}"""
    parts, sums, a, b = np.random.default_rng(0).integers(0, 1 << 32, (4, 512), "uint32")
    with wk.emulate("sm_90a"):
        wk.Module(source).kernel("k").launch(parts, sums, a, b, grid=1, block=512)
    expected = abs(a.view(dtype).astype(int) - b.view(dtype))
    np.testing.assert_array_equal(parts.view(f"u{dtype[1]}"), expected)
    np.testing.assert_array_equal(sums, expected.reshape(512, -1).sum(1))
