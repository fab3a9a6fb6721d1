"""The CUDA backend over stand-ins for older drivers, through cuda-bindings 12 and through the installed one."""

import functools
import re
import subprocess
import sys
from pathlib import Path

import processes
import pytest
from driver import stand_in

from warpkiln.backends import cuda
from warpkiln.driver import api

PRELUDE = """
import ctypes, pytest, warpkiln as wk
driver = ctypes.CDLL("libcuda.so.1")
def variable(name):
    return ctypes.c_int.in_dll(driver, name)
"""


@pytest.fixture(scope="module")
def driver_of(tmp_path_factory):
    return functools.cache(lambda version: stand_in.build(tmp_path_factory.mktemp("driver"), version))


@pytest.fixture(scope="module", params=["installed", "12.9.4"])
def bindings(request, tmp_path_factory):
    """The settings, and a script that checks them. torch 2.10 pins 12.9.4."""
    if request.param == "installed":
        return {}, ""
    folder = tmp_path_factory.mktemp("bindings")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", folder]
    subprocess.run([*pip, f"cuda-bindings=={request.param}"], check=True, capture_output=True)
    return {"PYTHONPATH": folder}, f"import cuda.bindings.driver as it; assert it.__file__.startswith({str(folder)!r})"


@pytest.fixture
def run(driver_of):
    return lambda version, *scripts, **more: processes.run(PRELUDE, *scripts, **driver_of(version), **more)[0]


def test_every_function_that_the_backend_names_is_in_the_driver_for_cuda_12_0():
    text = "".join(path.read_text() for path in Path(cuda.__file__).parent.glob("*.py"))
    named = {*re.findall(r'"(cu[A-Z]\w+)"', text), *api.LAUNCH_FUNCTIONS}
    assert len(named) > 40 and named <= {symbol for *_, symbol in stand_in.entry_points(12000)}


EVERYTHING = """
from warpkiln.compilers import versions
versions.require_runnable = lambda binary: None  # The stand-in runs nothing, so any compiler's code will do.
device = wk.Device(0)
assert (device.name, device.total_memory) == ("Stand-in", 80 << 30)
assert device.uuid == "00112233-4455-6677-8899-aabbccddeeff"
kernel, x = wk.Module("__global__ void k(int*) {}").kernel("k"), wk.asarray(range(64), "int32")
start = wk.Event(timing=True).record()
with wk.Stream() as stream:
    kernel.configure(grid=2, block=1)(x)
    kernel.configure(grid=2, block=1, cluster=2, stream=stream.handle)(x)
assert wk.Event(timing=True).record().seconds_since(start) == 0.25
with wk.capture() as graph:
    kernel.configure(grid=1, block=1, pdl=True)(x)
graph.replay()
assert (variable("launches").value, variable("graph_launches").value) == (3, 1)
assert x.numpy().tolist() == list(range(64))
wk.TensorMap(x, (16,))
wk.reduce(wk.empty(1 << 20, "int32"))
assert variable("pool_allocations").value

handle = wk.Event(interprocess=True).ipc_handle()
with pytest.raises(wk.DriverError, match="in another process"):
    wk.Event.from_ipc_handle(handle)
stream.wait(wk.Event.from_ipc_handle(bytes(4) + handle[4:]))
with pytest.raises(wk.DriverError, match=r"^CUDA_ERROR_OUT_OF_MEMORY from cuMemAlloc, at .*: the stand-in is full$"):
    wk.empty(1 << 60, "uint8")
print(variable("pdl_launches").value)
"""


@pytest.mark.parametrize(("version", "has_pdl"), [(12000, False), (12030, True)])
def test_every_feature_works_and_pdl_waits_for_a_driver_that_can_capture_it(run, bindings, version, has_pdl):
    settings, check = bindings
    assert bool(int(run(version, check, EVERYTHING, **settings))) == has_pdl


REFUSALS = """
variable("load_status").value = 200
from warpkiln.driver import api
for call in (lambda: api.active().call("cuModuleLoadData", b""), lambda: wk.check(801), lambda: wk.check(500)):
    print(pytest.raises(wk.DriverError, call).value)
"""


def test_a_refusal_is_blamed_on_the_driver_only_if_that_is_old_and_a_likely_cause(run):
    code, feature, other = run(12030, REFUSALS).splitlines()
    assert "is for CUDA 12.3" in code and "`cu12` extra" in code
    assert feature.endswith("is for CUDA 12.3; install driver 580 or a newer one.")
    assert "driver" not in other and "driver" not in run(13000, REFUSALS)


def test_what_the_driver_lacks_is_named_with_the_remedy(run, bindings):
    script = """
        remedy = "This NVIDIA driver is for CUDA 12.0; install driver 580"
        with pytest.raises(wk.DriverError, match=f"does not know the attribute 'mps_enabled'. {remedy}"):
            wk.Device(0).attribute("mps_enabled")
        with pytest.raises(wk.DriverError, match=f"cannot call cuFuncGetName: .*{remedy}"):
            wk.Device(0).backend.call("cuFuncGetName", 0)"""
    run(12000, bindings[1], script, **bindings[0])


def test_code_from_cuda_13_never_reaches_a_driver_for_cuda_12(run):
    script = """
        variable("load_status").value = 999
        with pytest.raises(wk.DriverError, match="built by CUDA 13, and the driver is for CUDA 12.0"):
            wk.Module("__global__ void k() {}").kernel("k").configure(grid=1, block=1)()
        hosted = wk.Module("__global__ void k() {} void start() { k<<<1, 1>>>(); }")
        with pytest.raises(wk.DriverError, match="built by CUDA 13, and the driver is for CUDA 12.0"):
            hosted.function("start")()"""
    run(12000, script, WARPKILN_CUDA=13)


def test_a_driver_from_before_cuda_12_is_refused_with_the_remedy(run, bindings):
    script = """
        with pytest.raises(wk.DriverError, match="is for CUDA 11.8, and warpkiln needs one for 12.0 .* driver 525"):
            wk.empty(4)"""
    run(11080, bindings[1], script, **bindings[0])


CUBLAS = """
int cublasGetProperty(int property, int *value) { *value = MAJOR; return 0; }
int cublasCreate_v2(void **handle) { return 3; }
const char *cublasGetStatusString(int status) { return status == 3 ? "the stand-in has no room" : "?"; }
"""


@pytest.mark.parametrize(
    ("major", "message"),
    [
        (12, r"^CUBLAS_STATUS_ALLOC_FAILED from cublasCreate_v2, at .*: the stand-in has no room$"),
        (13, r"^cuBLAS 13 is too new for the driver.* is for CUDA 12.0.* pip install nvidia-cublas-cu12$"),
    ],
)
def test_the_cublas_that_is_loaded_is_used_unless_the_driver_cannot_run_it(run, tmp_path, major, message):
    library = tmp_path / f"libcublas.so.{major}"
    command = ["cc", "-shared", "-fPIC", f"-DMAJOR={major}", f"-Wl,-soname,{library.name}", "-xc", "-", "-o", library]
    subprocess.run(command, input=CUBLAS, text=True, check=True)
    run(12000, f"ctypes.CDLL({str(library)!r}); pytest.raises(wk.DriverError, wk.cublas).match({message!r})")
