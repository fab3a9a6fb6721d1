"""Kernels as people write them, compiled by NVRTC with no GPU."""

import importlib.metadata
import logging
import os
import re
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import warpkiln as wk
from warpkiln.backends.cuda.backend import CudaBackend
from warpkiln.compilers import nvrtc
from warpkiln.compilers.request import STAND_IN_HEADERS

# A source, the kernel's name, and an instruction that shows that the feature reached the code.
KINDS = {
    "template": ("template <class T, int N> __global__ void k(T* p) { *p *= N; }", "k<double, 3>", "mul.f64"),
    "namespace": ("namespace a::b { __global__ void k(int* p) { atomicAdd(p, 1); } }", "a::b::k", "global.add"),
    "anonymous namespace": ("namespace { __global__ void k(short* p) { *p = 1; } }", "k", "st.global"),
    "static": ("static __global__ void k(short* p) { *p = 1; }", "k", "st.global"),
    "extern C": ('extern "C" __global__ void k(int* p) { *p = 1; }', "k", ".entry k("),
    "overload": ("__global__ void k(int* p) {} __global__ void k(float* p) { *p *= 3; }", "k(float*)", "mul.f32"),
    "host helper": ("int three(int x) { return 3 * x; } __global__ void k(int* p) { *p = three(*p); }", "k", "mul.lo"),
    "int128": ("__global__ void k(long* p) { *p = __int128(p[1]) * p[2] >> 64; }", "k", "mul.hi"),
    "fp16": ("#include <cuda_fp16.h>\n__global__ void k(half2* p) { p[0] += p[1]; }", "k", "add.f16x2"),
    "bf16": ("#include <cuda_bf16.h>\n__global__ void k(nv_bfloat16* p) { p[0] += p[1]; }", "k", "add.bf16"),
    "fp8": (
        "#include <cuda_fp8.h>\n__global__ void k(__nv_fp8_e4m3* p, float x) { *p = __nv_fp8_e4m3(x); }",
        "k",
        "e4m3",
    ),
    "wmma": (
        """#include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void k(float* p) {
          fragment<accumulator, 16, 16, 16, float> c;
          fill_fragment(c, 1);
          store_matrix_sync(p, c, 16, mem_row_major);
        }""",
        "k",
        "wmma.store",
    ),
    "cooperative groups": (
        """#include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        namespace cg = cooperative_groups;
        __global__ void k(int* p) {
          *p = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), p[threadIdx.x], cg::plus<int>());
        }""",
        "k",
        "redux.sync",
    ),
    "libcu++": (
        """#include <cuda/atomic>
        __global__ void k(int* p) {
          cuda::atomic_ref<int, cuda::thread_scope_device>(*p).store(1, cuda::memory_order_release);
        }""",
        "k",
        "st.release.gpu",
    ),
    "CUB": (
        """#include <cstdint>
        #include <cub/block/block_reduce.cuh>
        __global__ void k(int64_t* p) {
          using Reduce = cub::BlockReduce<int64_t, 128>;
          __shared__ Reduce::TempStorage storage;
          *p = Reduce(storage).Sum(p[threadIdx.x]);
        }""",
        "k",
        "shfl.sync",
    ),
    "C library": (
        """#include <assert.h>
        #include <cuda_runtime.h>
        #include <inttypes.h>
        #include <cmath>
        #include <cstdint>
        #include <stdio.h>
        __global__ void k(std::int64_t* p) { assert(p); printf("%" PRId64 " %f", *p, std::sqrt(M_PI * *p)); }""",
        "k",
        "vprintf",
    ),
}


def ptx(source, name="k", **settings):
    return wk.Module(source, **settings).kernel(name).compile("compute_90").image.decode()


@pytest.mark.parametrize("kind", KINDS)
def test_kernels_compile_unchanged(kind):
    source, name, instruction = KINDS[kind]
    binary = wk.Module(source).kernel(name).compile("compute_90")
    assert instruction in binary.image.decode()
    assert binary.log == ""


def test_cute_compiles_from_its_wheel():
    include = importlib.metadata.distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    source = """
        #include <cute/tensor.hpp>
        __global__ void k(cute::half_t* p) {
          using namespace cute;
          auto [rows, columns] = make_shape(_4{}, _8{});
          make_tensor(make_gmem_ptr(p), make_shape(rows, columns), make_stride(Int<100>{}, _1{}))(3, 5) = half_t(1);
        }"""
    assert "+610]" in ptx(source, include_dirs=[include])  # Item 305, of two bytes each.


@pytest.mark.parametrize("libcudacxx_first", [False, True])
def test_the_standard_headers_all_go_together_with_libcudacxx(libcudacxx_first):
    ours = sorted(name for name in os.listdir(STAND_IN_HEADERS) if name != "README.md")
    theirs = [f"cuda/std/{name}" for name in ("cstdint", "climits", "cfloat", "cmath", "cstddef")]
    ours.sort(key=lambda name: not name.endswith(".h"))
    headers = theirs + ours if libcudacxx_first else ours + theirs
    limits = {"INT64_MAX": np.iinfo(np.int64).max, "UINT16_MAX": 65535, "INT8_MIN": -128, "SIZE_MAX + 1": 0}
    limits |= {"FLT_MAX": float(np.finfo(np.float32).max).hex(), "DBL_EPSILON": float(np.finfo(float).eps).hex()}
    source = "".join(f"#include <{name}>\n" for name in headers)
    source += "".join(f"static_assert({name} == {value});\n" for name, value in limits.items())
    source += "__global__ void k(float* p) { *p = std::min(std::abs(*p), std::numeric_limits<float>::max()); }"
    assert wk.Module(source).kernel("k").compile("compute_90").log == ""


def test_a_binary_is_a_cubin_with_the_kernel_in_it(tmp_path):
    binary = wk.Module('extern "C" __global__ void k() {}').kernel("k").compile("sm_90a")
    (tmp_path / "k.cubin").write_bytes(binary.image)
    with open(tmp_path / "k.cubin", "rb") as file:
        elf = ELFFile(file)
        assert elf["e_machine"] == "EM_CUDA" and elf.get_section_by_name(".text.k")
    assert binary.target == wk.target("sm_90a")


def test_template_arguments_are_spelt_in_cpp():
    module = wk.Module("template <class A, class B, class C, int N, bool F> __global__ void k() {}")
    kernel = module.kernel("k", np.dtype("int64"), "uint8", "float4", np.int32(-3), True)
    assert kernel.name == "k<long long, unsigned char, float4, -3, true>"
    assert b"_Z1kIxh6float4Lin3ELb1EEvv" in kernel.compile("compute_90").image


def test_defines_take_any_name_and_any_value():
    source = """
        template <class, class> struct Pair {};
        static_assert(sizeof(T) == 8 && N == 3 && BARE == 1 && sizeof(TEXT) == 5 && ADD(1, 2) == 3 && HALF == 0.5);
        __global__ void k(PAIR) {}"""
    defines = {"T": np.float64, "N": 3, "BARE": None, "TEXT": '"a, b"', "ADD(a, b)": "a + b", "HALF": 0.5}
    assert ".entry" in ptx(source, defines=defines | {"PAIR": "Pair<int, int>"})


def test_ndebug_takes_assertions_out():
    source = "#include <cassert>\n__global__ void k(int x) { assert(x); }"
    assert "__assertfail" in ptx(source)
    assert "__assertfail" not in ptx(source, defines={"NDEBUG": None})


def test_options_reach_the_compiler():
    source = "__global__ void k(float* p) { *p = sinf(*p); }"
    assert "sin.approx" in ptx(source, options=["--use_fast_math"])
    assert "sin.approx" not in ptx(source)


@pytest.mark.parametrize("option", ["-arch=sm_80", "--pch", "--fdevice-time-trace=x", "-dlto"])
def test_an_option_that_would_break_a_promise_is_refused(option):
    with pytest.raises(wk.CompileError, match=f"remove the option {option}"):
        ptx("__global__ void k() {}", options=[option])


@pytest.mark.parametrize(
    ("source", "name", "most"),
    [
        ("".join(f"__global__ void k{n}() {{}}\n" for n in range(20)), "k{}", 1),
        ("#define K(n) __global__ void k##n() {}\n" + "".join(f"K({n})\n" for n in range(20)), "k{}", 2),
    ],
    ids=["plain", "from a macro"],
)
def test_twenty_kernels_do_not_cost_twenty_compiles(cache, compiles, source, name, most):
    module = wk.Module(source)
    for n in range(20):
        module.kernel(name.format(n)).compile("sm_80")
    assert len(compiles) == most
    assert wk.Module(source).kernel(name.format(13)).compile("sm_80").cached


def test_templates_that_are_named_together_compile_together(cache, compiles):
    module = wk.Module("template <int N> __global__ void k() {}")
    for kernel in [module.kernel("k", n) for n in range(20)]:
        kernel.compile("sm_80")
    assert len(compiles) == 1


def test_a_bad_name_does_not_spoil_the_good_ones():
    module = wk.Module('template <int N> __global__ void k() { static_assert(N > 0, "too small"); }')
    bad, _, good = module.kernel("k<0>"), module.kernel("missing"), module.kernel("k<1>")
    assert good.compile("sm_80").image
    with pytest.raises(wk.CompileError, match=r"(?s)kernel.cu\(1\).*too small"):
        bad.compile("sm_80")


def test_an_error_shows_the_line_of_a_string_source():
    with pytest.raises(wk.CompileError) as error:
        ptx("\n__global__ void k(int* p) {\n  *p = missing;\n}", defines={"N": 1})
    assert 'kernel.cu(3): error: identifier "missing" is undefined\n    *p = missing;' in str(error.value)
    assert not re.search("__wk|__nv_|/files/", str(error.value))


def test_an_error_shows_the_users_own_file_and_line(tmp_path):
    (tmp_path / "ops.cu").write_text('#include "bad.h"\n__global__ void k() { also_missing(); }')
    (tmp_path / "bad.h").write_text("\n\n\nconstexpr int x = missing;")
    with pytest.raises(wk.CompileError) as error:
        wk.Module.from_file(tmp_path / "ops.cu").kernel("k").compile("sm_80")
    assert f"{tmp_path}/bad.h(4): error" in str(error.value) and f"{tmp_path}/ops.cu(2): error" in str(error.value)


def test_warnings_are_kept_in_the_cache_too(cache):
    first, second = (wk.Module("__global__ void k() {\nint unused; }").kernel("k").compile("sm_80") for _ in range(2))
    assert (first.cached, second.cached) == (False, True)
    assert first.log == second.log and first.log.startswith("kernel.cu(2): warning")


def test_a_misspelt_name_lists_the_real_ones():
    module = wk.Module("namespace ops { __global__ void scale() {} } template <int N> __global__ void reduce() {}")
    with pytest.raises(wk.CompileError, match=r"Did you mean 'ops::scale'\?\nIts kernels are: ops::scale, reduce<...>"):
        module.kernel("scael").compile("sm_80")


@pytest.mark.parametrize(("name", "message"), [("helper", "Its kernels are: k"), ("total", "is a variable")])
def test_only_a_kernel_is_taken_for_one(name, message):
    with pytest.raises(wk.CompileError, match=message):
        ptx("__device__ void helper() {} __device__ int total; __global__ void k() {}", name)


@pytest.mark.parametrize(
    "settings",
    [
        {"source": Path("ops.cu")},
        {"include_dirs": "include"},
        {"options": "-G"},
        {"defines": ["N=1"]},
        {"defines": {"two words": 1}},
        {"defines": {"N": "1\n#error"}},
        {"defines": {"T": float}},
        {"max_spills": -1},
    ],
    ids=str,
)
def test_a_wrong_setting_is_refused_at_once(settings):
    with pytest.raises(wk.ArgumentError):
        wk.Module(**{"source": ""} | settings)


def test_a_file_that_cannot_be_read_says_why(tmp_path):
    with pytest.raises(wk.CompileError, match=r"cannot read .*ops.cu: No such file"):
        wk.Module.from_file(tmp_path / "ops.cu")
    (tmp_path / "ops.cu").write_text("__global__ void k() {}", encoding="utf-16")
    with pytest.raises(wk.CompileError, match="save it as UTF-8"):
        wk.Module.from_file(tmp_path / "ops.cu")


def test_files_saved_on_windows_compile(tmp_path):
    (tmp_path / "a.h").write_bytes(b"#define N \\\r\n 12345 // caf\xe9\r\n")
    (tmp_path / "k.cu").write_bytes(b'\xef\xbb\xbf#include "a.h" // \xe9\r\n__global__ void k(int* p) { *p = N; }')
    assert b"12345" in wk.Module.from_file(tmp_path / "k.cu").kernel("k").compile("compute_90").image


def test_a_byte_order_mark_behind_an_absolute_path_is_named(tmp_path):
    (tmp_path / "a.h").write_text("// Saved on Windows.", encoding="utf-8-sig")
    with pytest.raises(wk.CompileError, match=r"a\.h starts with a byte order mark"):
        ptx(f'#include "{tmp_path}/a.h"\n__global__ void k() {{}}', compiler="nvrtc")
    assert ".entry" in ptx(f'#include "{tmp_path}/a.h"\n__global__ void k() {{}}')  # nvcc takes it.


def test_a_target_too_new_for_the_compiler_names_the_version_needed(cache, monkeypatch):
    compiler, target = nvrtc.find(), wk.target("sm_107")
    monkeypatch.setattr(compiler, "architectures", compiler.architectures - {107})
    monkeypatch.setattr(compiler, "version", (13, 0))
    with pytest.raises(wk.TargetError, match=r"needs CUDA {}\.{} or later".format(*target.min_toolkit)):
        wk.Module("__global__ void k() {}").kernel("k").compile(target)


def test_a_gpu_newer_than_the_compiler_gets_ptx_and_a_warning(monkeypatch, caplog):
    class Hopper(CudaBackend):
        def name(self, device):
            return "H100"

        def attribute(self, device, name):
            return {"COMPUTE_CAPABILITY_MAJOR": 9, "COMPUTE_CAPABILITY_MINOR": 0}[name]

    monkeypatch.setattr(nvrtc.find(), "architectures", frozenset({75, 80}))
    with caplog.at_level(logging.WARNING, "warpkiln"):
        target = Hopper().target(0)
    assert "built as PTX for compute_80" in caplog.text
    assert b".target sm_80" in wk.Module("__global__ void k() {}").kernel("k").compile(target).image


LOCAL = """
__global__ void clean(float* p) { *p = 1; }
__global__ void indexed(float* p, int i) {
  float a[64];
  for (int j = 0; j < 64; j++) a[j] = p[j];
  for (int j = 0; j < i; j++) a[int(p[j])] += 1;
  *p = a[i];
}
__global__ void __launch_bounds__(1024, 2) spilling(volatile float* p) {
  float a[64];
  for (int j = 0; j < 64; j++) a[j] = p[j];
  for (int j = 0; j < 64; j++) p[j] = a[63 - j];
}
"""


@pytest.mark.parametrize(("name", "budget"), [("spilling", "max_spills"), ("indexed", "max_stack_bytes")])
def test_a_budget_fails_a_build_from_the_cache_too(cache, compiles, name, budget):
    for _ in range(2):
        with pytest.raises(wk.CompileError, match=name):
            wk.Module(LOCAL, **{budget: 0}).kernel(name).compile("sm_80")
    assert wk.Module(LOCAL).kernel(name).compile("sm_80").cached
    assert len(compiles) == 1


def test_a_budget_judges_each_kernel_by_itself():
    assert wk.Module(LOCAL, max_spills=0, max_stack_bytes=0).kernel("clean").compile("sm_80")
    assert wk.Module(LOCAL, max_spills=0, max_stack_bytes=256).kernel("indexed").compile("sm_80")
    with pytest.raises(wk.AuditError):
        wk.Module(LOCAL, max_stack_bytes=255).kernel("indexed").compile("sm_80")


def test_a_budget_stops_a_launch(recorder):
    with pytest.raises(wk.CompileError, match="spilling"):
        wk.Module(LOCAL, max_spills=0).kernel("spilling").launch(None, grid=1, block=1)
    assert not recorder.launches


def test_the_line_table_of_a_string_source_names_a_file_that_holds_it(cache, tmp_path):
    source = "__global__ void k(int* p) {\n\n  *p = 1;\n}"
    (tmp_path / "k.cubin").write_bytes(wk.Module(source).kernel("k").compile("sm_80").image)
    with open(tmp_path / "k.cubin", "rb") as file:
        table = ELFFile(file).get_section_by_name(".debug_line").data()
    folder, name = re.search(rb"(/[^\0]+)\0\0([^\0]+)\0", table).groups()
    copy = Path(os.fsdecode(folder), os.fsdecode(name))
    assert copy.read_text() == source
    assert re.search(r"\.loc\s+1 3 3\s+(.*\n){1,3}\s*st.global", ptx(source))
    copy.unlink()
    assert wk.Module(source).kernel("k").compile("sm_80").cached
    assert copy.read_text() == source


def test_headers_with_byte_order_marks_give_the_same_code_and_lines(tmp_path):
    def project(folder, mark, value=3):
        (folder / "inc").mkdir(parents=True, exist_ok=True)
        (folder / "inc/a.h").write_text(mark + '#pragma once\r\n#include "../b.h"\r\nconstexpr int A = B;\r\n')
        (folder / "b.h").write_text(f"{mark}// Größe\nconstexpr int B = {value};\n")
        (folder / "k.cu").write_text("#include <a.h>\n#include <a.h>\n__global__ void k(int* x) { *x = A; }\n")
        return wk.Module.from_file(folder / "k.cu", include_dirs=[folder / "inc"]).kernel("k")

    def code(kernel):
        return [
            line
            for line in kernel.compile("compute_90").image.splitlines()
            if b".file" not in line and b".loc" not in line
        ]

    marked = tmp_path / "é x"
    assert code(project(marked, "\ufeff")) == code(project(tmp_path / "clean", ""))
    assert (
        code(project(marked, "\ufeff", 4))
        == code(project(tmp_path / "clean", "", 4))
        != code(project(marked, "\ufeff"))
    )
    assert b"/warpkiln-" not in project(marked, "\ufeff").compile("compute_90").image
    with pytest.raises(wk.CompileError, match=r"é x/inc/\.\./b\.h\(2\): error|é x/b\.h\(2\): error"):
        project(marked, "\ufeff", "nothing").compile("sm_90")


@pytest.mark.parametrize(
    ("declaration", "value"),
    [
        ("constexpr int M_PI = 314;", "M_PI"),
        ("typedef long long uint;", "306 + sizeof(uint)"),
        ("enum { INT_MAX = 314 };", "INT_MAX"),
    ],
)
def test_a_source_may_declare_a_name_that_nvcc_would_give(declaration, value):
    kernel = wk.Module(f"{declaration}\n__global__ void k(int* x) {{ *x = {value}; }}").kernel("k")
    assert b" 314;" in kernel.compile("compute_90").image


def test_what_nvcc_gives_without_an_include_is_there(tmp_path):
    (tmp_path / "math.h").write_text("#error This is the user's own, and is not meant.")
    body = "__global__ void k(float* x, uint* n) { x[0] = -INFINITY; x[1] = M_PI; *n = INT_MAX; }"
    for source in body, "#define M_PI 3.14159265f\ntypedef unsigned uint;\n" + body:
        binary = wk.Module(source, include_dirs=[tmp_path]).kernel("k").compile("compute_90")
        assert not binary.log
        for expected in "-8388608|0fFF800000", "1078530011|0f40490FDB", "2147483647":
            assert re.search(expected, binary.image.decode())


def test_a_compile_after_a_failed_one_leaves_no_file_behind(tmp_path, monkeypatch, cache):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    with pytest.raises(wk.CompileError):
        ptx("nonsense; __global__ void k() {}")
    ptx('#line 1 "template.cu"\n__global__ void k() {}')
    assert not list((tmp_path / "here").iterdir())
