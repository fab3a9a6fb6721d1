"""The simulator takes what NVRTC takes and refuses what it refuses. Each source is given to both."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import warpkiln as wk


def simulate(source, out, target="sm_90a"):
    with wk.simulate(target):
        wk.Module(source).kernel("k").launch(out, grid=1, block=1)
    return out.tolist()


def compile_for_the_gpu(source):
    wk.Module(source, compiler="nvrtc").kernel("k").compile("sm_90a")


def test_limits_constants_and_short_types_need_no_header(each_compiler):
    source = """__global__ void k(long long* out) {
      const uint a = ushort(M_PI);
      out[0] = a + (-INFINITY < 0) + isnan(NAN), out[1] = INT_MAX, out[2] = LLONG_MIN;
    #if CUDART_VERSION >= 12000 && defined(M_SQRT2)
      out[3] = sizeof(cudaStream_t);
    #endif
      NV_IF_TARGET(NV_PROVIDES_SM_80, (out[4] = 1;), (out[4] = 2;))
      NV_IF_TARGET(NV_IS_HOST, (out[4] = 3;))
    }"""
    compile_for_the_gpu(source)
    assert simulate(source, np.zeros(5, np.int64)) == [5, 2**31 - 1, -(2**63), 8, 1]


def test_a_source_may_have_its_own_use_for_those_names():
    source = "constexpr int M_PI = 3, y0 = 4, norm = 5;\n__global__ void k(int* out) { *out = M_PI + y0 + norm; }"
    assert simulate(source, np.zeros(1, np.int32)) == [12]


def test_the_rarer_maths_functions_need_no_header(each_compiler):
    calls = {
        "erfcx(0.5)": math.exp(0.25) * math.erfc(0.5),
        "erfcx(25.0)": math.exp(625) * math.erfc(25),
        "cyl_bessel_i0(30.0)": np.i0(30),
        "cyl_bessel_i1f(-1)": -0.565159104,
        "y0f(1)": 0.088256964,
        "jn(2, 1.0)": 0.114903485,
        "norm4df(1, 2, 2, 4) + rnormf(2, sides)": 5.2,
        "remquof(7, 2, &quotient) + scalblnf(1, 4)": 15,
        "__isnanf(NAN) + __finite(1)": 2,
    }
    body = "".join(f"*out++ = {call};" for call in calls)
    source = f"__global__ void k(double* out) {{ int quotient; const float sides[] = {{3, 4}}; {body} }}"
    compile_for_the_gpu(source)
    assert_allclose(simulate(source, np.zeros(len(calls))), list(calls.values()), rtol=1e-6)


def test_alignas_may_follow_a_memory_space(each_compiler):
    source = """
    __constant__ alignas(64) char a[3];
    __device__ alignas(64) char b[3];
    __global__ void k(int* out) {
      __shared__ alignas(64) char c[3];
      __shared__ alignas(double4_32a) static volatile char d[3];
      __shared__ alignas(16) extern char e[];
      alignas(64) __shared__ char f[3];
      *out = __alignof__(a) + __alignof__(b) + __alignof__(c) + __alignof__(d) + __alignof__(f) + size_t(e) % 16;
    }"""
    compile_for_the_gpu(source)
    assert simulate(source, np.zeros(1, np.int32)) == [4 * 64 + 32]


def test_complex_numbers_are_aligned_as_vectors(each_compiler):
    source = """#include <cuda/std/complex>
    namespace own { template <class T> struct complex { T x, y; }; }
    struct Tagged { int tag; cuda::std::complex<float> value; };
    static_assert(sizeof(Tagged) == 16 && alignof(cuda::std::complex<double>) == 16 && alignof(own::complex<int>) == 4);
    __global__ void k(float* out) { out[0] = abs(*(cuda::std::complex<float>*)(out + int(out[0]))); }"""
    compile_for_the_gpu(source)
    assert simulate(source, np.float32([2, 0, 3, 4]))[0] == 5
    if not each_compiler:
        with pytest.raises(wk.SimulationError, match="misaligned"):
            simulate(source, np.float32([1, 0, 3, 4]))


@pytest.mark.parametrize(
    ("declarations", "problem"),
    [
        ("__constant__ int t[16385];", "65540 bytes of constant memory"),
        ("__constant__ int t[9000]; static __constant__ int unused[9000];", "72000 bytes of constant memory"),
        ("const __constant__ int t[20000] = {};", "80000 bytes of constant memory"),
    ],
)
def test_too_much_constant_memory_is_refused(each_compiler, declarations, problem):
    source = declarations + "__global__ void k(int* out) { *out = t[*out]; }"
    with pytest.raises(wk.CompileError, match="too much global constant data"):
        compile_for_the_gpu(source)
    with pytest.raises(wk.CompileError, match=problem):
        simulate(source, np.zeros(1, np.int32))


@pytest.mark.parametrize(("target", "count"), [("sm_90a", 16384), ("gfx942", 20000)])
def test_constant_memory_may_be_filled_and_has_no_limit_on_amd(target, count):
    source = f"""__constant__ int t[{count}]; __device__ const int other[20000] = {{7}};
    __global__ void k(int* out) {{ *out = t[*out] + other[*out]; }}"""
    assert simulate(source, np.zeros(1, np.int32), target) == [7]


def test_too_many_bytes_of_parameters_are_refused():
    source = "struct Large { char bytes[32757]; };\n__global__ void k(int* out, Large) {}"
    for build in (compile_for_the_gpu, lambda source: simulate(source, np.zeros(1, np.int32))):
        with pytest.raises(wk.CompileError, match="32764"):
            build(source)
