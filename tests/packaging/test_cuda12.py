"""The wheel with its `cu12` extra, with no driver and with stand-ins for those of CUDA 12 and 13."""

import functools
import json
import re
import textwrap

import environments
import pytest
from driver import stand_in

TESTS = (
    "tests/compilers/test_cache.py",
    "tests/compilers/test_never_stale.py",
    "tests/compilers/test_compile.py::test_the_standard_headers_all_go_together_with_libcudacxx",
    "tests/compilers/test_nvrtc.py::test_it_lists_every_header_that_was_read_and_no_other",
    "tests/compilers/test_nvrtc.py::test_guarded_headers_that_include_each_other_are_listed_and_harm_no_later_compile",
    "tests/compilers/test_nvrtc.py::test_a_fatal_error_in_a_header_harms_no_later_compile",
    "tests/compilers/test_nvrtc.py::test_another_process_builds_the_same_bytes",
    "tests/compilers/test_nvrtc.py::test_no_system_toolkit_is_used",
    "tests/compilers/test_nvrtc.py::test_importing_and_compiling_never_initialise_the_driver",
    "tests/compilers/test_nvrtc.py::test_a_cache_hit_loads_no_compiler_and_no_slow_library",
    *(
        f"tests/emulator/test_algorithms.py::test_an_algorithm_has_no_fault_on_hopper[{it}-1]"
        for it in ("scan", "sort")
    ),
)
# The struct's layout and the variable's name show which CUDA built it.
SOURCE = """
#define PASTE(a, b) a##b
#define NAMED(major) PASTE(built_by_, major)
struct Pair { char first[__CUDACC_VER_MAJOR__]; char second; };
__device__ int NAMED(__CUDACC_VER_MAJOR__);
__global__ void k(Pair pair) { NAMED(__CUDACC_VER_MAJOR__) = pair.second; }
"""
PRELUDE = f"""
import pytest, re, warpkiln as wk
module = wk.Module({SOURCE!r})
def launch(kernel):
    major = int(re.search(rb"built_by_([0-9]+)", kernel.compile().image)[1])
    kernel.launch(dict(first=[0] * major, second=1), grid=1, block=1)
    print(major)
"""


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return environments.create(tmp_path_factory.mktemp("cu12"), f"{wheel}[cu12,nvcc]", *environments.TEST_TOOLS)


@pytest.fixture(scope="module")
def driver_of(tmp_path_factory):
    return functools.cache(lambda version: stand_in.build(tmp_path_factory.mktemp("driver"), version))


@pytest.fixture
def python(programs, driver_of):
    def run(script, driver=None, **settings):
        settings |= driver_of(driver) if driver else {}
        return environments.run(programs / "python", "-c", PRELUDE + textwrap.dedent(script), **settings).strip()

    return run


def test_the_cache_keeps_its_promises_and_the_algorithms_are_right(programs):
    environments.run_tests(programs, *TESTS, WARPKILN_CUDA=12)


def test_the_demo_passes(programs):
    printed = environments.run(programs / "warpkiln", "demo", WARPKILN_CUDA=12, CUDA_VISIBLE_DEVICES="")
    assert "sm_120f   " in printed and "verified against NumPy" in printed


def test_the_driver_chooses_unless_the_setting_does(python, programs, driver_of):
    script = "launch(module.kernel('k'))"
    assert [python(script, 12040), python(script, 13000), python(script, 13000, WARPKILN_CUDA=12)] == ["12", "13", "12"]
    python(f"pytest.raises(wk.DriverError, lambda: {script}).match('unset WARPKILN_CUDA')", 12040, WARPKILN_CUDA=13)
    printed = environments.run(programs / "warpkiln", "doctor", **driver_of(12040))
    assert re.search(r"^toolchain +CUDA 12, since the driver is for CUDA 12.4.*\nNVRTC +12", printed, re.MULTILINE)


def test_a_bundle_with_both_builds_gives_each_driver_its_own(python, programs, tmp_path):
    bundle = str(tmp_path / "both.wkb")
    python(f"wk.build([module], targets=['sm_90a', 'sm_110'], path={bundle!r}, cuda=[12, 13])")
    script = f"launch(wk.load({bundle!r}).kernel('k')); launch(module.kernel('k'))"
    alone = {"WARPKILN_NO_COMPILE": 1, "WARPKILN_CACHE_DIR": tmp_path / "empty"}
    assert [python(script, driver, **alone) for driver in (12040, 13000)] == ["12\n12", "13\n13"]
    assert python(script, 13000, WARPKILN_CUDA=12, **alone) == "12\n12"
    reports = json.loads(environments.run(programs / "warpkiln", "audit", bundle, "--json"))["kernels"]
    held = sorted((it["target"], "CUDA 12" in it["member"]) for it in reports)
    assert held == [("sm_110", False), ("sm_90a", False), ("sm_90a", True)]


def test_a_bundle_that_the_driver_cannot_run_is_passed_over_or_says_how_to_build_it(python, programs, tmp_path):
    (source := tmp_path / "k.cu").write_text(SOURCE)
    bundle = str(tmp_path / "13.wkb")
    environments.run(programs / "warpkiln", "build", source, "-t", "sm_90a", "--cuda", "13", "-o", bundle)
    script = f"""
        pytest.raises(wk.DriverError, launch, wk.load({bundle!r}).kernel("k")).match("--cuda 12")
        launch(wk.Module.from_file({str(source)!r}).kernel("k"))"""
    assert python(script, 12040) == "12"


def test_nvcc_13_stands_in_only_where_its_code_can_run(python, tmp_path):
    script = f"""
        from warpkiln.compilers import toolkit
        toolkit.system_programs = lambda name: []  # This machine may have an nvcc of CUDA 12.
        program = wk.Module({SOURCE!r} + "void run() {{ k<<<1, 1>>>(Pair()); }}")
    """
    assert python(script + "    launch(program.kernel('k'))", 13000, WARPKILN_CUDA=12) == "13"
    refusals = f"""
        pytest.raises(wk.DriverError, launch, program.kernel("k")).match("install the CUDA 12 toolkit")
        pytest.raises(wk.DriverError, program.function("run")).match("install the CUDA 12 toolkit")
        with pytest.raises(wk.BundleError, match="install the CUDA 12 toolkit"):
            wk.build([program.kernel("k")], targets=["sm_90a"], path={str(tmp_path / "b.wkb")!r}, cuda=[12])"""
    python(script + refusals, 12040)
