"""What the code relies on NVRTC to do, and what compiling must leave alone: the driver and any system toolkit."""

import importlib.metadata
import io
import json
import os
import subprocess
from pathlib import Path

import processes
import pytest
from elftools.elf.elffile import ELFFile

import warpkiln as wk
from warpkiln.compilers import Request, Source
from warpkiln.compilers.nvrtc import compiler as nvrtc
from warpkiln.compilers.request import PACKAGE

LOOP = 'extern "C" __global__ void k(float* p, int n) { for (int i = 0; i < n; i++) p[i] = sinf(p[i]); }'


def plain_nvrtc(source, *options):
    """A compile through NVIDIA's own bindings, with none of our options."""
    from cuda.bindings import nvrtc as api

    program = wk.check(api.nvrtcCreateProgram(source.encode(), b"k.cu", 0, [], []))
    options = [b"-arch=sm_80", b"--no-cache", *map(str.encode, options)]
    wk.check(api.nvrtcCompileProgram(program, len(options), options))
    image = bytearray(wk.check(api.nvrtcGetCUBINSize(program)))
    wk.check(api.nvrtcGetCUBIN(program, image))
    return bytes(image)


def code(image):
    return ELFFile(io.BytesIO(image)).get_section_by_name(".text.k").data()


def test_the_probe_the_list_of_headers_and_the_line_table_leave_the_code_as_it_was():
    assert code(wk.Module(LOOP).kernel("k").compile("sm_80").image) == code(plain_nvrtc(LOOP))


def test_the_probe_adds_no_kernel():
    assert list(wk.Module(LOOP).kernel("k").compile("sm_80").kernels) == ["k"]


def test_nvrtc_has_no_c_library_of_its_own():
    with pytest.raises(wk.DriverError, match="NVRTC_ERROR_COMPILATION"):
        plain_nvrtc("#include <stdint.h>")


def test_it_lists_every_header_that_was_read_and_no_other(tmp_path):
    texts = {"macros.h": "#define A 1", "empty.h": "", "computed.h": '#include "nested.h"', "nested.h": "", "no.h": ""}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    text = '#include "macros.h"\n#include <empty.h>\n#include NAME\n#if 0\n#include "no.h"\n#endif'
    source = Source.create(text, include_dirs=[tmp_path], defines={"NAME": '"computed.h"'})
    headers = nvrtc.find().compile(Request(source, wk.target("sm_80")), "k.cu").headers
    always = "probe.h", "__implicit.h", "limits.h", "math.h", "stddef.h"
    assert {Path(header).name for header in headers} == {*texts, *always} - {"no.h"}


def listed(folder, text):
    source = Source.create(text, include_dirs=[folder])
    headers = nvrtc.find().compile(Request(source, wk.target("compute_80")), "k.cu").headers
    return {Path(header).name for header in headers if header.startswith(str(folder))}


def test_guarded_headers_that_include_each_other_are_listed_and_harm_no_later_compile(tmp_path):
    (tmp_path / "a.h").write_text('#ifndef A\n#define A\n#include "b.h"\n#endif\n')
    (tmp_path / "b.h").write_text('#include "a.h"\n#include "c.h"\n')
    (tmp_path / "c.h").write_text('#if 0\n#include "unread.h"\n#endif\n')
    (tmp_path / "unread.h").touch()
    assert [listed(tmp_path, f"#include <{name}>") for name in ("a.h", "c.h")] == [{"a.h", "b.h", "c.h"}, {"c.h"}]


def test_a_list_that_is_longer_than_a_pipe_holds_is_whole(tmp_path):
    names = {f"{number:0200}.h" for number in range(500)}
    for name in names:
        (tmp_path / name).touch()
    assert listed(tmp_path, "".join(f"#include <{name}>\n" for name in sorted(names))) == names


@pytest.mark.parametrize("obstacle", ["a line break in a folder's name", "an NVRTC that cannot list"])
def test_without_a_list_every_header_that_might_be_read_counts(obstacle, tmp_path, monkeypatch):
    (folder := tmp_path / ("two\nlines é" if "break" in obstacle else "plain")).mkdir()
    if "NVRTC" in obstacle:
        monkeypatch.setattr(nvrtc.pool, "_LIST_HEADERS", "-Xcudafe-of-old=-H")
    (folder / "a.h").write_text('#if 0\n#include "unread.h"\n#endif\n')
    (folder / "unread.h").touch()
    assert listed(folder, "#define NAME <a.h>\n#include NAME") == {"a.h", "unread.h"}


def test_a_fatal_error_in_a_header_harms_no_later_compile(tmp_path, cache):
    (tmp_path / "outer.h").write_text('#include "inner.h"\n')
    script = """
        import pathlib, re, warpkiln as wk
        def value():
            module = wk.Module('#include "outer.h"\\n__global__ void k(int* p) { *p = N; }', include_dirs=["."])
            try:
                return re.search(r", (7\\d+);", module.kernel("k").compile("compute_80").image.decode())[1]
            except wk.CompileError as error:
                return re.search("cannot open|undefined|$", str(error))[0]
        print(value())
        redefined = '#include "inner.h"\\n#undef N\\n#define N 72'
        for name, text in [("inner.h", "#define N 71"), ("outer.h", redefined), ("outer.h", "")]:
            pathlib.Path(name).write_text(text)
            print(value())"""
    assert processes.run(script, cwd=tmp_path)[0].splitlines() == ["cannot open", "71", "72", "undefined"]


def test_another_process_builds_the_same_bytes(tmp_path):
    (tmp_path / "k.cu").write_text("namespace { __device__ int n; __global__ void k() { n++; } }")
    script = """
        import hashlib, warpkiln as wk
        print(hashlib.sha256(wk.Module.from_file("k.cu").kernel("k").compile("sm_80").image).hexdigest())"""
    first, second = (processes.run(script, cwd=tmp_path, WARPKILN_CACHE_DIR=tmp_path / name)[0] for name in "ab")
    assert first == second


def test_each_target_that_the_compiler_claims_compiles():
    kernel = wk.Module("__global__ void k() {}").kernel("k")
    numbers = sorted(nvrtc.find().architectures)
    assert {75, 80, 90, 100, 120} <= set(numbers)
    for number in numbers[0], 90, 103, numbers[-1]:
        assert kernel.compile(wk.best_target(divmod(number, 10))).image.startswith(b"\x7fELF")


def test_no_system_toolkit_is_used(tmp_path, cache):
    decoy = tmp_path / "cuda"
    for name in "include/cuda_fp16.h", "include/crt/mma.h", "include/cccl/cub/version.cuh", "lib64/libnvrtc.so.13":
        (decoy / name).parent.mkdir(parents=True, exist_ok=True)
        (decoy / name).write_text("#error this is the system's toolkit")
    script = """
        import json, psutil, warpkiln as wk
        from warpkiln.builds import build
        from warpkiln.compilers import Request, Source
        text = "#include <cuda_fp16.h>\\n#include <mma.h>\\n#include <cub/version.cuh>\\n__global__ void k(half*) {}"
        built = build(Request(Source.create(text), wk.target("sm_80"), ("k",)))
        (worker,) = psutil.Process().children()
        mapped = {line.split(maxsplit=5)[-1].strip() for line in open(f"/proc/{worker.pid}/maps")}
        print(json.dumps([
            [built.roots[root] + "/" + name for root, name, *_ in built.inputs.files],
            [path for path in mapped if path.rpartition("/")[2].startswith(("libnv", "libcu"))],
        ]))"""
    settings = {"CUDA_HOME": decoy, "CUDA_PATH": decoy, "CPATH": decoy / "include", "PATH": ""}
    settings["LD_LIBRARY_PATH"] = os.pathsep.join([str(decoy / "lib64"), os.environ.get("LD_LIBRARY_PATH", "")])
    headers, libraries = json.loads(processes.run(script, **settings)[0])
    parts = {13: ("nvrtc", "runtime", "crt", "cccl"), 12: ("nvrtc-cu12", "runtime-cu12", "nvcc-cu12", "cccl-cu12")}
    wheels = [importlib.metadata.distribution(f"nvidia-cuda-{part}") for part in parts[nvrtc.find().cuda]]
    installed = {os.path.realpath(file.locate()) for wheel in wheels for file in wheel.files}
    assert len(libraries) == 2 and len(headers) > 5
    assert {os.path.realpath(path) for path in headers + libraries if not path.startswith(PACKAGE)} <= installed


STAND_IN = """
#include <stdio.h>
int cuInit(unsigned flags) { fputs("cuInit\\n", stderr); return 100; }
int cuDriverGetVersion(int* version) { *version = 13000; return 0; }
int cuGetExportTable(const void** table, const void* id) { return 100; }
"""


@pytest.fixture(scope="module")
def stand_in_driver(tmp_path_factory):
    """Settings under which libcuda is one that reports being initialised."""
    folder = tmp_path_factory.mktemp("driver")
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=STAND_IN, text=True, check=True)
    return {"LD_LIBRARY_PATH": os.pathsep.join([str(folder), os.environ.get("LD_LIBRARY_PATH", "")])}


COMPILE = """
kernel = wk.Module("__global__ void k() {}").kernel("k")
kernel.configure(grid=1, block=1)
assert not kernel.compile(wk.best_target((9, 0))).cached
kernel.audit("sm_80")
"""


def test_importing_and_compiling_never_initialise_the_driver(stand_in_driver, cache):
    imports = "import warpkiln as wk; [getattr(wk, name) for name in wk.__all__]"
    assert processes.run(imports, COMPILE, **stand_in_driver)[1] == ""


def test_nvrtc_would_initialise_the_driver_with_its_own_cache_on(stand_in_driver, cache):
    cache_on = """
        import warpkiln as wk
        from warpkiln.compilers.nvrtc import compiler as nvrtc
        nvrtc._OPTIONS = [option for option in nvrtc._OPTIONS if option != "--no-cache"]"""
    assert "cuInit" in processes.run(cache_on, COMPILE, **stand_in_driver)[1]


def test_a_cache_hit_loads_no_compiler_and_no_slow_library(cache):
    script = """
        import sys, warpkiln as wk
        print(wk.Module("__global__ void k() {}").kernel("k").compile(wk.best_target((9, 0))).cached)
        print(*(name for name in ("cuda.pathfinder", "elftools", "numpy", "rich", "jinja2") if name in sys.modules))
        import psutil
        print("libnvrtc" in open("/proc/self/maps").read(), len(psutil.Process().children()))"""
    assert processes.run(script)[0].splitlines()[::2] == ["False", "False 1"]
    assert processes.run(script)[0].splitlines() == ["True", "", "False 0"]


def test_a_plain_source_gets_the_same_binary_from_the_minimal_built_ins():
    source = (Path(__file__).parents[2] / "examples/gemm.cu").read_text() + (
        '__global__ void k(float* x) { printf("%f", sinf(*x)); assert(x); atomicAdd(x, __shfl_sync(~0u, *x, 1)); }'
    )
    names = "gemm<64, 16>", "k"
    assert not nvrtc._BEYOND_MINIMAL.search(source)
    quick, whole = (
        nvrtc.find().compile(Request(Source.create(text), wk.target("sm_90a"), names, line_tables=False), "k.cu")
        for text in (source, source + " // include")
    )
    assert quick.image == whole.image


@pytest.mark.parametrize("type_name", ["cudaTextureObject_t", "PASTE(cu, daTextureObject_t)"])
def test_what_the_minimal_built_ins_lack_still_compiles(type_name):
    source = f"#define PASTE(a, b) a##b\n__global__ void k({type_name} t) {{}}"
    assert wk.Module(source).kernel("k").compile("sm_90a").image


@pytest.mark.parametrize("launch", ["__global__ void k", "template <int N> __global__ void k"])
def test_the_device_runtime_needs_no_include_as_under_nvcc(launch):
    body = "(int* p) { cudaGridDependencySynchronize(); *p = 1; cudaTriggerProgrammaticLaunchCompletion(); }"
    kernel = wk.Module(launch + body, compiler="nvrtc").kernel("k<1>" if "template" in launch else "k")
    image = kernel.compile("compute_90").image
    assert b"griddepcontrol.wait" in image and b"griddepcontrol.launch_dependents" in image


def test_a_source_may_have_its_own_function_with_a_name_of_the_device_runtime():
    source = "__device__ int cudaGridDependencySynchronize() { return 7001; }\n"
    source += "__global__ void k(int* p) { *p = cudaGridDependencySynchronize(); }"
    assert b"7001" in wk.Module(source, compiler="nvrtc").kernel("k").compile("compute_90").image
