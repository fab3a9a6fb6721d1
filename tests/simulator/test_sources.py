"""What the host's compiler is made to accept, what it refuses, and how its builds are cached."""

import gc
import subprocess
from pathlib import Path

import numpy as np
import pytest

import warpkiln as wk
from warpkiln.backends.simulator import compiler as host


def run(module, name="k", *, target="sm_90a", count=1, block=1, **keywords):
    module = wk.Module(module) if isinstance(module, str) else module
    out = np.zeros(count, np.int32)
    with wk.simulate(target):
        module.kernel(name).launch(out, grid=1, block=block, **keywords)
    return out.tolist()


EVERYDAY = """
#include <algorithm>
#include <array>
#include <cassert>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda_runtime.h>
#include <math.h>
#include <math_constants.h>
#include <stdlib.h>

static_assert(cuda::std::is_same_v<int64_t, long long> && cuda::std::is_same_v<std::uint64_t, unsigned long long>);
static_assert(cuda::std::is_same_v<decltype(sqrt(1.0f) + abs(1.0f) + pow(1.0f, 2.0f)), float>);

namespace {
struct Cell {
  int value;
  __device__ Cell() {}
};
struct Shape { __device__ virtual int sides() const = 0; };
struct Square : Shape { __device__ int sides() const override { return 4; } };
__shared__ int everywhere;
template <class T> __device__ T* dynamic() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}
}  // namespace

__device__ int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
static __device__ const int primes[] = {2, 3, 5, 7};

extern "C" __global__ void __launch_bounds__(64,
                                             2) k(int* __restrict__ out) {
  static __shared__ Cell cells[2];
  const int t = threadIdx.x;
  cells[t].value = t + 1, dynamic<int>()[t] = 10 * t;
  if (t == 0) everywhere = 100;
  asm volatile("" ::: "memory");
  __syncthreads();
  if (t == 0) return;
  const Square square;
  const Shape* volatile shape = &square;
  const std::array<int, 2> pair{std::max(1, t), int(std::sqrtf(std::pow(4.0f, 2)))};
  const int results[] = {cells[0].value + dynamic<int>()[1] + everywhere, shape->sides(), factorial(4 + t), primes[t],
                         pair[1], std::isinf(CUDART_INF_F) && isnan(NAN), int(__expf(0.0f)), "asm(x)"[t]};
  std::memcpy(out, results, sizeof results);
}
"""


def test_everyday_cpp_and_the_standard_headers_compile(each_compiler):
    assert run(EVERYDAY, count=8, block=2, dynamic_shared_bytes=8) == [111, 4, 120, 3, 4, 1, 1, ord("s")]


def test_what_nvrtc_has_without_a_header_is_there():
    source = "__global__ void k(int* out) { for (int i : {1, 2}) new (out + i) int(std::move(i)); }"
    assert run(source, count=3) == [0, 1, 2]


CASTS = """
#include <cuda_bf16.h>
struct Pack { char pad; float values[4]; };
__global__ void k(int* out) {
  __shared__ char odd[3];
  __shared__ __nv_bfloat16 shared[8];
  __nv_bfloat16 own[8];
  Pack pack;
  odd[threadIdx.x] = 1;
  for (int i = 0; i < 8; ++i) own[i] = i + odd[0];
  *(float4*)shared = *(float4*)own;
  *(uint2*)&own[0] = *(uint2*)&own[4];
  for (int i = 0; i < 4; ++i) pack.values[i] = shared[i] + own[i + threadIdx.x];
  int4 whole;
  for (int i = 0; i < 4; ++i) (&whole.x)[i] = pack.values[i];
  *(int4*)out = whole;
}"""


@pytest.mark.parametrize("target", ["sm_90a", "gfx950"])
def test_local_and_shared_arrays_may_be_cast_to_vectors(target):
    assert run(CASTS, target=target, count=4) == [6, 8, 10, 12]


def test_powers_take_any_mix_of_types():
    source = """__global__ void k(int* out) {
      const double results[] = {pow(2, 30) + 1, pow(3.0, 2), pow(3.0f, 2), pow(4.0f, 0.5), pow(4.0f, 1.5f)};
      for (int i = 0; i < 5; ++i) out[i] = results[i];
    }"""
    assert run(source, count=5) == [2**30 + 1, 9, 9, 2, 8]


def test_hip_source_runs_with_its_warp_functions():
    source = """
    #include <hip/hip_runtime.h>
    __global__ void k(int* out) {
      const uint32_t t = hipThreadIdx_x;
      int value = __popcll(__ballot(t % 2));
      if (t < 40) value += __popcll(__ballot(1)) + __shfl(int(t), 39);
      out[t] = value;
    }"""
    assert run(source, target="gfx942", count=64, block=64) == [32 + 40 + 39] * 40 + [32] * 24


def test_calls_without_masks_are_refused_where_the_lanes_in_them_would_be_a_guess():
    source = "__global__ void k(int* out) {\n if (threadIdx.x) *out = __any(1);\n *out = __all(1);\n}"
    with pytest.raises(wk.SimulationError, match=r"kernel.cu:2: .* cannot tell which lanes.* kernel.cu:3"):
        run(source, target="gfx942", block=2)


MACROS = """
__global__ void k(int* out) {
  out[0] = __WARPKILN_SIMULATOR__ * __WARPKILN_WARP_SIZE__;
#if defined(__CUDA_ARCH__)
  out[1] = __CUDA_ARCH__;
#elif defined(__HIP_DEVICE_COMPILE__) && defined(__gfx942__) && defined(__GFX9__)
  out[1] = -__AMDGCN_WAVEFRONT_SIZE__;
#endif
}"""


@pytest.mark.parametrize(("target", "expected"), [("sm_86", [32, 860]), ("sm_120f", [32, 1200]), ("gfx942", [64, -64])])
def test_a_kernel_takes_the_branches_of_its_target(target, expected):
    assert run(MACROS, target=target, count=2) == expected


def test_defines_and_options_reach_the_source():
    source = "__global__ void k(int* out) { *out = A + B + C + (__cplusplus > 202000); }"
    options = ["--use_fast_math", "-DB=20", "--define-macro=C=300", "--std=c++20", "-maxrregcount=32"]
    assert run(wk.Module(source, defines={"A": 4000}, options=options)) == [4321]


def test_defines_cannot_upset_the_prelude_and_ndebug_turns_assertions_off():
    source = "__global__ void k(int* out) { assert(false); *out = a + value; }"
    assert run(wk.Module(source, defines={"a": 1, "value": 2, "NDEBUG": None})) == [3]


BEYOND = wk.Module("""#include <cooperative_groups.h>
__device__ int lane() {
  int lane;
  asm volatile("mov.u32 %0, %%laneid; // ) \\""
               : "=r"(lane));
  return lane;
}
__global__ void assembly(int* out) { *out = lane(); }
__global__ void float_assembly(int* out) { float v; asm("ex2.approx.f32 %0, %1;" : "=f"(v) : "l"(out)); }
__global__ void bare_assembly(int* out) { __asm__("exit;"); }
__global__ void grid(int* out) { cooperative_groups::this_grid().sync(); }
__global__ void __cluster_dims__(1, 1, 1) cluster(int* out) {}
__global__ void heap(int* out) { *out = *(int*)malloc(4); }
__global__ void k(int* out) { *out = __LINE__; }
""")


@pytest.mark.parametrize(
    ("name", "line", "what"),
    [
        ("assembly", 4, "inline PTX"),
        ("float_assembly", 9, "inline PTX"),
        ("bare_assembly", 10, "inline PTX"),
        ("grid", 11, "a barrier across the grid"),
        ("cluster", 12, "clusters"),
        ("heap", 13, "allocation"),
    ],
)
def test_what_cannot_run_is_named_with_its_line_and_spoils_no_other_kernel(name, line, what):
    with pytest.raises(wk.SimulationError, match=f"^kernel.cu:{line}: {name}, .*cannot run {what}"):
        run(BEYOND, name)
    assert run(BEYOND) == [14]


def test_a_launch_in_clusters_is_refused(simulated):
    with pytest.raises(wk.SimulationError, match="cannot run clusters"):
        BEYOND.kernel("k").launch(np.zeros(1, np.int32), grid=2, block=1, cluster=2)


@pytest.mark.parametrize(
    ("line", "use", "what"),
    [
        ("#include <mma.h>", "nvcuda::wmma::fill_fragment(*out, 0);", "tensor cores"),
        ("#include <cub/cub.cuh>", "cub::BlockScan<int, 32> scan;", "libraries that are built on inline PTX"),
        ("#include <cub/cub.cuh>", "\n#if CUB_VERSION > 0\n*out = 1;\n#endif\n", "libraries that are built on"),
        ("#include <cuda/barrier>", "cuda::barrier<cuda::thread_scope_block> barrier;", "TMA"),
        ("__device__ int f() { return __builtin_amdgcn_readfirstlane(1); }", "", "the built-in functions"),
    ],
)
def test_a_source_that_needs_the_hardware_is_refused_with_its_line(line, use, what):
    with pytest.raises(wk.SimulationError, match=rf'^kernel.cu:2: the simulator cannot run {what}.*emulate\("sm_90a"'):
        run(f"#include <curand_kernel.h>\n{line}\n__global__ void k(int* out) {{ {use} }}")


def test_a_refusal_for_an_amd_target_does_not_point_to_the_emulator():
    with pytest.raises(wk.SimulationError, match=r"tensor cores .* on a GPU"):
        run("#include <rocwmma/rocwmma.hpp>\n__global__ void k(int*) { rocwmma::synchronize(); }", target="gfx942")


def test_headers_that_cannot_be_simulated_may_be_included_and_not_used(each_compiler):
    headers = "mma.h", "cub/cub.cuh", "cuda/barrier", "cuda_pipeline.h", "cooperative_groups/memcpy_async.h", "iostream"
    source = "".join(f"#include <{header}>\n" for header in headers)
    assert run(source + "using namespace nvcuda;\n__global__ void k(int* out) { *out = half(uint32_t(3)); }") == [3]


def test_a_missing_header_of_the_users_is_a_compile_error():
    with pytest.raises(wk.CompileError, match=r"cuda_utils\.h"):
        run('#include <mma.h>\n#include "cuda_utils.h"\n__global__ void k(int* out) {}')


def test_an_error_in_the_source_has_its_line(each_compiler):
    with pytest.raises(wk.CompileError, match=r"kernel.cu:2:\d+: error: .*missing"):
        run("__global__ void k(int* out) {\n  *out = missing;\n}")


def test_a_missing_intrinsic_says_what_to_do():
    with pytest.raises(wk.CompileError, match=r"kernel.cu:1:(?s:.*)the simulator lacks it"):
        run("__global__ void k(int* out) { *out = __vsadu4(1, 2); }")


def test_an_undefined_function_is_a_compile_error():
    with pytest.raises(wk.CompileError, match=r"undefined .*elsewhere"):
        run("__device__ int elsewhere();\n__global__ void k(int* out) { *out = elsewhere(); }")


def test_a_wrong_name_lists_the_kernels(each_compiler):
    with pytest.raises(wk.CompileError, match=r"no kernel or variable 'scal'(?s:.*)Did you mean 'scale'"):
        run("__global__ void scale(int* out) {}", "scal")


def test_names_may_be_overloads_templates_or_internal(each_compiler):
    module = wk.Module("""
        __global__ void k(int* out) { *out = 1; }
        __global__ void k(float* out) {}
        namespace { __global__ void hidden(int* out) { *out = 2; } }
        namespace n { template <class T, int N> static __global__ void k(T* out) { *out = N; } }""")
    names = "k(int*)", "hidden", "n::k<int, 3>"
    kernels = [module.kernel(name) for name in names]
    assert [run(module, kernel.name) for kernel in kernels] == [[1], [2], [3]]


STATEFUL = """
static __device__ int total = 10;
static __constant__ int step;
template <int N> __global__ void k(int* out) { *out = total += N + step; }
"""


def test_variables_last_between_scopes_and_instantiations_and_belong_to_one_module(each_compiler):
    module = wk.Module(STATEFUL)
    assert run(module, "k<1>") + run(module, "k<1>") + run(module, "k<100>") == [11, 12, 112]
    with wk.simulate("sm_90a"):
        module.variable("step").write([1000])
        assert run(module, "k<1>") == module.variable("total").numpy().tolist() == [1113]
    assert run(wk.Module(STATEFUL), "k<1>") == [11]


def test_a_module_that_is_dropped_is_unloaded():
    def libraries():
        gc.collect()
        return len(
            {line.split()[5] for line in Path("/proc/self/maps").read_text().splitlines() if "/warpkiln-" in line}
        )

    before, module = libraries(), wk.Module(STATEFUL)
    run(module, "k<1>")
    assert libraries() == before + 1
    del module
    assert libraries() == before


def test_a_cache_hit_starts_no_process_and_an_edited_header_rebuilds(tmp_path, monkeypatch):
    (tmp_path / "value.h").write_text("#define VALUE 1\n")
    (source := tmp_path / "k.cu").write_text('#include "value.h"\n__global__ void k(int* out) { *out = VALUE; }\n')
    assert run(wk.Module.from_file(source)) == [1]
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", None)
        patch.setattr(host, "find", host.find.__wrapped__)
        assert run(wk.Module.from_file(source)) == [1]
    (tmp_path / "value.h").write_text("#define VALUE 2\n")
    assert run(wk.Module.from_file(source)) == [2]


def test_the_compilers_own_settings_cannot_bring_in_a_header(tmp_path, monkeypatch):
    (tmp_path / "stranger.h").write_text("")
    monkeypatch.setenv("CPATH", str(tmp_path))
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(tmp_path))
    with pytest.raises(wk.CompileError, match=r"stranger\.h"):
        run("#include <stranger.h>\n__global__ void k(int* out) {}")


def test_odd_paths_and_line_ends_give_the_same_report_after_a_move(tmp_path, each_compiler):
    (folder := tmp_path / "déjà vu #1 $x").mkdir()
    (folder / "a b.cuh").write_bytes(b"\xef\xbb\xbf\r\n__device__ void put(int* p) {\r\n  p[1] = 0;\r\n}\r\n")
    (folder / "é.cu").write_bytes(b'\xef\xbb\xbf#include "a b.cuh"\r\n__global__ void k(int* out) { put(out); }\r\n')
    for place in (folder, tmp_path / "moved"):
        folder = folder.rename(place)
        with pytest.raises(wk.SimulationError, match=r"called from .*é.cu:2: __global__") as caught:
            run(wk.Module.from_file(folder / "é.cu"))
        assert (caught.value.file, caught.value.line) == (str(folder / "a b.cuh"), 3)


def test_a_missing_compiler_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("WARPKILN_CXX", raising=False)
    with pytest.raises(wk.CompileError, match=r"install g\+\+"):
        host.find.__wrapped__()
    monkeypatch.setenv("WARPKILN_CXX", "nothing++")
    with pytest.raises(wk.CompileError, match="WARPKILN_CXX is 'nothing"):
        host.find.__wrapped__()
