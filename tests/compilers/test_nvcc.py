import dataclasses
import re

import pytest
from auditing import tools

import warpkiln as wk
from warpkiln import arch
from warpkiln.binary.elf import Elf
from warpkiln.builds import build
from warpkiln.compilers import Request, Source, nvcc, toolkit
from warpkiln.errors import CompileError

PROGRAM = """#include <vector>
#include "scale.h"
template <class T, int N> __global__ void axpy(T* y, const T* x, T a) { y[threadIdx.x] += a * x[N] * SCALE; }
namespace { __global__ void hidden(int* p) { *p = max(PAIR); } }
int main() { std::vector<int> v; axpy<float, 3><<<1, 1>>>(0, 0, 0); hidden<<<1, 1>>>(0); }
"""


def built(source, *names, target="sm_90a"):
    return build(Request(dataclasses.replace(source, compiler="nvcc"), arch.target(target), names)).binary


def code(image, symbol):
    elf = Elf(image)
    return elf.data(elf.by_name[f".text.{symbol}"])


@pytest.fixture
def program(tmp_path):
    """In folders whose names a shell or nvcc's own parser of options would take apart."""
    folder = tmp_path / "é, $(touch ran) 'q'"
    (folder / "a b").mkdir(parents=True)
    (folder / "a b" / "scale.h").write_text("#define SCALE 2\n")
    (folder / "main.cu").write_text(PROGRAM)
    return Source.read(folder / "main.cu", include_dirs=[folder / "a b"], defines={"PAIR": "1, 2"})


def test_a_whole_program_gives_the_code_that_nvcc_gives_by_hand(program):
    binary = built(program, "axpy<float, 3>", "axpy<double, 4>", "hidden")
    assert sorted(binary.kernel_names().values()) == ["axpy<double, 4>", "axpy<float, 3>", "hidden"]
    assert list(map(str, binary.symbols["axpy<double, 4>"].parameters)) == ["double*", "const double*", "double"]
    text = PROGRAM.replace('#include "scale.h"', "#define SCALE 2").replace("PAIR", "1, 2")
    by_hand = tools.by_nvcc("k.cubin", "-cubin", "-arch=sm_90a", text=text).read_bytes()
    symbol = binary.symbols["axpy<float, 3>"].symbol
    assert code(binary.image, symbol) == code(by_hand, symbol)
    assert not any(re.match("__wk|.*__wk_probe", each.name) for each in Elf(binary.image).symbols)


def test_editing_or_shadowing_a_header_rebuilds(program, cache):
    first = built(program)
    assert built(program).cached
    with open(f"{program.folder}/a b/scale.h", "w") as header:
        header.write("#define SCALE 3\n")
    edited = built(program)
    with open(f"{program.folder}/scale.h", "w") as header:
        header.write("#define SCALE 4\n")
    symbol = next(symbol for symbol in first.kernels if "axpy" in symbol)
    assert len({code(binary.image, symbol) for binary in (first, edited, built(program))}) == 3


def test_flags_in_the_environment_are_part_of_the_key(cache, monkeypatch):
    source = Source.create("#ifdef MORE\n__global__ void more() {}\n#endif\n")
    assert not built(source, target="compute_80").kernels
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DMORE")
    assert list(built(source, target="compute_80").kernel_names().values()) == ["more"]


def test_an_error_names_the_users_file_and_line(tmp_path):
    (tmp_path / "bad.cu").write_text("\n\n__global__ void k() { missing(); }")
    with pytest.raises(CompileError, match=rf'{tmp_path}/bad\.cu\(3\): error: identifier "missing"'):
        built(Source.read(tmp_path / "bad.cu", defines={"A": None, "B": "1"}))


def test_an_unknown_name_gets_the_names_that_there_are():
    with pytest.raises(CompileError, match=r"no kernel or variable 'fil'.*\nDid you mean 'fill'"):
        built(Source.create("__global__ void fill() {}"), "fil")


def test_an_option_may_not_choose_another_target():
    with pytest.raises(CompileError, match="remove the option -arch=sm_80"):
        built(Source.create("", options=["-arch=sm_80"]))


def test_a_missing_nvcc_says_what_to_install(monkeypatch):
    monkeypatch.setattr(toolkit, "in_wheels", lambda *parts, **wheel: None)
    monkeypatch.setattr(toolkit, "system_programs", lambda name: [])
    with pytest.raises(CompileError, match=r"nvcc is not installed: .*`nvcc` extra"):
        nvcc.find.__wrapped__(13)


DISPATCH = """#include <cstdint>
template <int N> __global__ void k(int* p) { *p = N; }
template <int N> void step(int* p, int n) { if (n == N) k<N><<<1, 1>>>(p); else if constexpr (N) step<N - 1>(p, n); }
#define DEVICE __device__
DEVICE int helper(int a) { return a + 41; }
#ifdef __CUDACC__
__device__
#endif
int other(int a) { return a + 1; }
extern "C" __global__ void __launch_bounds__(64) plain(int* p) { *p = other(helper(*p)); }
namespace ops {
static cudaError_t launch(int* p, int n) { [&] { step<8>(p, n); }(); return cudaGetLastError(); }  // }
}
"""


def test_one_kernel_does_not_pay_for_those_that_the_host_code_instantiates():
    source = Source.create(DISPATCH)
    assert len(built(source, target="compute_90").kernels) == 10
    assert sorted(built(source, "k<20>", target="compute_90").kernel_names().values()) == ["k<20>", "plain"]
    by_hand = tools.by_nvcc("k.cubin", "-cubin", "-arch=sm_90a", text=DISPATCH).read_bytes()
    pruned = built(source, "k<3>")
    assert all(code(pruned.image, symbol) == code(by_hand, symbol) for symbol in ("plain", "_Z1kILi3EEvPi"))


def test_host_code_that_cannot_be_quieted_is_compiled_as_it_is_and_pruned_by_the_assembler():
    uneven = "namespace n { void f(int* p) {\n#if 1\nif (p) {\n#else\nif (!p) {\n#endif\nk<9><<<1, 1>>>(p); } } }"
    source = Source.create(DISPATCH + uneven)
    unknown = Source.create(DISPATCH.replace("static cudaError_t", "auto"))
    for each in source, unknown:
        assert sorted(built(each, "k<3>").kernel_names().values()) == ["k<3>", "plain"]


@pytest.mark.parametrize("option", ["-G", "-std=c++14", "--use_fast_math", "-maxrregcount 32"])
def test_the_usual_options_leave_no_trace_of_the_probes(option):
    source = Source.create("__device__ __managed__ int hits;\n__global__ void k() { hits++; }", options=[option])
    binary = built(source, "k", "hits")
    assert list(binary.kernels) == ["_Z1kv"] and binary.symbols["hits"].symbol == "hits" and binary.state == ("hits",)


def test_a_macro_or_a_header_in_the_options_reaches_no_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "$(touch ran), b.h").write_text("constexpr int B = 3;")
    options = ['-DTEXT="$(touch ran), a"', "-include", "$(touch ran), b.h", "-D", "_EARLY=`touch ran`"]
    text = "__global__ void k() { static_assert(sizeof TEXT == 16 && B == 3); }"
    assert built(Source.create(text, options=options), "k").kernels
    with pytest.raises(CompileError, match=r"remove the option .*shell"):
        built(Source.create(text, options=["-Xptxas=$(touch ran)"]), "k")
    assert not (tmp_path / "ran").exists()


def test_a_header_that_comes_to_shadow_the_c_librarys_rebuilds(tmp_path, cache):
    source = Source.create("#include <glob.h>\n#ifdef OURS\n__global__ void k() {}\n#endif", include_dirs=[tmp_path])
    assert not built(source).kernels
    (tmp_path / "glob.h").write_text("#define OURS\n")
    assert built(source).kernels


def test_an_nvcc_that_is_a_script_is_followed_to_its_toolkit(tmp_path):
    (script := tmp_path / "nvcc").write_text(f'#!/bin/sh\nexec "{nvcc.find().path}" "$@"\n')
    script.chmod(0o755)
    assert nvcc.Nvcc(str(script)).installation == nvcc.find().installation


CHILD = """__global__ void child(float* o) { *o = 2; }
template <int N> __global__ void k(float* o) { child<<<N, 1>>>(o); }
void launch(float* o, cudaStream_t stream) { k<1><<<1, 1, 0, stream>>>(o); }"""


def test_relocatable_code_is_linked():
    module = wk.Module(CHILD, options=["-rdc=true"])
    assert Elf(module.kernel("k<1>").compile("sm_90a").image).is_linked and module.kernels == ["child", "k<1>"]


@pytest.mark.gpu
def test_a_kernel_launches_a_child():
    module = wk.Module(CHILD, options=["-rdc=true"])
    for call in module.kernel("k<1>").configure(grid=1, block=1), module.function("launch"):
        call(out := wk.asarray([0.0], "float32"))
        assert out.numpy() == [2]


def test_an_include_finds_nothing_beside_the_temporary_copy(tmp_path, monkeypatch):
    for folder in "temporary", "project/src":
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    (tmp_path / "temporary/config.h").write_text("#error a stranger's header")
    (tmp_path / "project/config.h").write_text("__global__ void k() {}")
    (tmp_path / "project/src/k.cu").write_text('#include "../config.h"')
    assert built(Source.read(tmp_path / "project/src/k.cu"), "k").kernels


@pytest.mark.parametrize("annotation", ["__device__", "ON_DEVICE"])
def test_a_launcher_may_pass_a_lambda_to_a_kernel(annotation):
    source = f"""#define ON_DEVICE __device__
    template <class F> __global__ void each(F f) {{ f(); }}
    __global__ void k() {{}}
    void launch(int* p) {{ each<<<1, 1>>>([=] {annotation} () {{ *p = 1; }}); }}"""
    assert built(Source.create(source), "k").symbols["k"].is_kernel


def test_an_edit_is_seen_in_a_header_whose_path_make_would_escape(tmp_path, cache):
    (folder := tmp_path / "a #1 $x é").mkdir()
    (folder / "k.cu").write_text('#include "n.h"\n__global__ void k(int* p) { *p = N; }')
    for number in 123, 456:
        (folder / "n.h").write_text(f"#define N {number}")
        binaries = [built(Source.read(folder / "k.cu"), "k", target="compute_90") for _ in range(2)]
        assert [it.cached for it in binaries] == [False, True] and f", {number};" in binaries[1].image.decode()
