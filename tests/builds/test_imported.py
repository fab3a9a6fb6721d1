"""Cubins, fatbins and PTX from elsewhere, with the compiler's own signatures as the measure."""

import functools
import struct

import numpy as np
import pytest
from auditing import tools

import warpkiln as wk
from warpkiln.compilers import toolkit

SOURCE = """#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <stdint.h>
struct Big { char bytes[5000]; };
__device__ int total;
extern "C" __global__ void add(float* y, const float* x, int n) { y[threadIdx.x] += x[threadIdx.x] + n; total = 9; }
namespace ops {
template <class T, int N> __global__ void scale(T* y, T a) { y[threadIdx.x] *= a * N; }
template __global__ void scale<float, 2>(float*, float);
}
__global__ void fill(int*) {}
__global__ void fill(double*, bool) {}
__global__ void kinds(const __half2*, __nv_bfloat16, float4*, int3, uint8_t, char*, const int* const*, void*, size_t,
                      __nv_fp8x4_e4m3*, long long, Big, dim3, double2*) {}
"""
FORMS = {
    "cubin": ("-cubin", "-arch=sm_90a"),
    "ptx": ("-ptx", "-arch=sm_80"),
    "fatbin": ("-fatbin", "-gencode=arch=compute_80,code=[sm_80,compute_80]", "-gencode=arch=compute_90,code=sm_90"),
}
each_form = pytest.mark.parametrize("form", FORMS)


@functools.cache
def code(form):
    return tools.by_nvcc(f"imported.{form}", *FORMS[form], text=SOURCE).read_bytes()


@pytest.fixture
def imported(tmp_path):
    def load(form, data=None, **settings):
        (path := tmp_path / "é ops.bin").write_bytes(data or code(form))
        return wk.Module.from_file(path, **settings)

    return load


def signature(module, name):
    parameters = module.kernel(name).compile("sm_90a").symbols[name].parameters
    return [
        (it.pointer, it.const, it.dtype, it.size, it.alignment if it.pointer else 0, it.signless) for it in parameters
    ]


@each_form
def test_a_file_is_known_by_its_content_and_its_names_give_the_compilers_signatures(form, imported):
    module, compiled = imported(form), wk.Module(SOURCE)
    assert module.kernels == ["add", "fill(double*, bool)", "fill(int*)", "kinds", "ops::scale<float, 2>"]
    for name in (*module.kernels[1:], "add(float*, const float*, int)"):
        assert signature(module, name) == signature(compiled, name)
    assert signature(module, "add(float * __restrict__ y, float const* x, int32_t n)") == signature(compiled, "add")
    assert module.kernel("add").audit("sm_90a").registers == compiled.kernel("add").audit("sm_90a").registers


@each_form
def test_a_launch_is_checked_against_the_declared_types(form, imported, recorder):
    module, y = imported(form), wk.empty(4)
    add = module.kernel("add(float*, const float*, int)")
    add.launch(y, None, 7, grid=1, block=4)
    assert recorder.last.arguments == [struct.pack("Q", y.address), bytes(8), struct.pack("i", 7)]
    with pytest.raises(wk.ArgumentError, match="argument 1 must be a float32 array, got int32"):
        add.launch(wk.empty(4, "int32"), None, 7, grid=1, block=4)
    with pytest.raises(wk.ArgumentError, match=r"have 8, 8, 4 bytes; declare them"):
        module.kernel("add").launch(y, None, 7, grid=1, block=4)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("add(float*, int)", "it has 3 parameters, of 8, 8, 4 bytes"),
        ("add(float*, float*, long long)", "parameter 3 has 4 bytes, and long long has 8"),
        ("add(flaot*, float*, int)", "'flaot' is no type"),
        ("ops::scale<float, 2>(int*, float)", r"parameter 1 is float\*, and not int\*"),
        ("fill", "must pick one of these overloads"),
        ("sub", "no kernel or variable 'sub'. Its kernels are: add, "),
    ],
)
def test_a_name_that_does_not_fit_the_code_is_refused(name, problem, imported):
    with pytest.raises(wk.CompileError, match=problem):
        imported("cubin").kernel(name).compile("sm_90a")


def test_each_gpu_gets_the_best_code_that_it_runs(imported, monkeypatch):
    kernel, only_sm_90a = imported("fatbin").kernel("kinds"), imported("cubin").kernel("kinds")
    assert [kernel.compile(gpu).target.name for gpu in ("sm_86", "sm_90a", "sm_120")] == ["sm_80", "sm_90", "sm_120"]
    monkeypatch.setattr(toolkit, "program", lambda name: None)
    assert kernel.compile("sm_120").target.name == "compute_80"
    with pytest.raises(wk.TargetError, match="has code for sm_90a, and none that runs on sm_80"):
        only_sm_90a.compile("sm_80")


def test_ptx_may_be_text_or_saved_as_windows_does(imported):
    saved = b"\xef\xbb\xbf" + code("ptx").replace(b"\n", b"\r\n")
    images = [
        it.kernel("kinds").compile("sm_80").image for it in (imported("ptx", saved), wk.Module(code("ptx").decode()))
    ]
    assert images[0] == images[1] and images[0].startswith(b"\x7fELF")


@each_form
def test_a_damaged_file_is_our_error(form, imported):
    with pytest.raises(wk.CompileError):
        imported(form, code(form)[: len(code(form)) // 2]).kernel("kinds").compile("sm_90a")


def test_what_imported_code_lacks_is_named(imported):
    with pytest.raises(wk.CompileError, match="simulator needs C\\+\\+ source"), wk.simulate("sm_90a"):
        imported("ptx").kernel("fill(int*)").launch(None, grid=1, block=1)
    with pytest.raises(wk.CompileError, match="has no host functions"):
        imported("cubin").function("launch")()
    with pytest.raises(wk.CompileError, match="an AMD code object"):
        imported("", wk.Module("__global__ void k() {}").kernel("k").compile("gfx942").image).kernels  # noqa: B018


@each_form
def test_it_goes_into_a_bundle_with_its_declared_types(form, imported, tmp_path):
    module = imported(form)
    module.kernel("add(float*, const float*, int)")
    wk.build([module], targets=["sm_90a"], path=tmp_path / "b.wkb")
    with wk.load(tmp_path / "b.wkb") as bundle:
        assert {*module.kernels, "add(float*, const float*, int)"} >= set(bundle.kernels) > {"kinds"}
        kernel = bundle.kernel("add(float*, const float*, int)")
        assert signature(kernel.module, kernel.name) == signature(wk.Module(SOURCE), "add")


@pytest.mark.gpu
@each_form
def test_it_runs_on_the_gpu_with_one_copy_of_its_variables(form, imported):
    module, y = imported(form), wk.asarray(np.ones(4, np.float32))
    module.kernel("add(float*, const float*, int)").launch(y, y, 1, grid=1, block=4)
    module.kernel("ops::scale<float, 2>").launch(y, 5.0, grid=1, block=4)
    assert (y.numpy() == 30).all() and module.variable("total").numpy().view(np.int32) == [9]


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["cubin", "ptx"])
def test_tritons_code_runs(form, imported, torch):
    triton = pytest.importorskip("triton", reason="needs Triton beside the GPU")
    global tl
    import triton.language as tl

    @triton.jit
    def twice(y, x, n, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        tl.store(y + i, 2 * tl.load(x + i, i < n), i < n)

    x, y = torch.rand(100, device="cuda"), torch.zeros(100, device="cuda")
    made = twice[(1,)](torch.empty_like(y), x, 100, 128).asm[form]
    module = imported(form, made if form == "cubin" else made.encode())
    with pytest.raises(wk.CompileError, match="Triton adds pointers"):
        module.kernel("twice(float*, const float*, int)").compile()
    module.kernel("twice(float*, const float*, int, void*, void*)").launch(y, x, 100, None, None, grid=1, block=128)
    assert torch.equal(y, 2 * x)
