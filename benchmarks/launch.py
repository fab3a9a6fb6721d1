"""The host's time for one launch with three arrays and an int, beside the driver's own and the peers'.

Each round times 500 launches of every contender in turn, so that a change in the machine's speed touches all alike.
Needs a GPU, gcc, torch, CuPy, cuda-core, Triton and apache-tvm-ffi (which needs nvcc and ninja).
"""

import ctypes
import statistics
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import cupy
import numpy as np
import torch
import triton
import triton.language as tl
import tvm_ffi.cpp
from cuda import core
from cuda.bindings import driver

import warpkiln as wk

ITEMS, LAUNCHES, ROUNDS = 32, 500, 101
SOURCE = """
extern "C" __global__ void add(float* out, const float* a, const float* b, int n) {
  if (threadIdx.x < n) out[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
}
"""
BY_FIELD = """
struct Add { float* out; const float* a; const float* b; int n; };
__global__ void add(Add p) { if (threadIdx.x < p.n) p.out[threadIdx.x] = p.a[threadIdx.x] + p.b[threadIdx.x]; }
"""
STRIDED = """
__global__ void add(float* out, const float* a, const float* b, int stride) {
  out[threadIdx.x] = a[threadIdx.x * stride] + b[threadIdx.x * stride];
}
"""
LAUNCHER = """
cudaError_t launch(float* out, const float* a, const float* b, int n, cudaStream_t stream) {
  add<<<1, n, 0, stream>>>(out, a, b, n);
  return cudaGetLastError();
}
"""
TVM_WRAPPER = """
void run(tvm::ffi::TensorView out, tvm::ffi::TensorView a, tvm::ffi::TensorView b, int n) {
  for (const auto& t : {out, a, b})
    TVM_FFI_ICHECK(t.dtype().code == kDLFloat && t.dtype().bits == 32 && t.device().device_type == kDLCUDA &&
                   t.IsContiguous());
  auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, out.device().device_id));
  add<<<1, n, 0, stream>>>((float*)out.data_ptr(), (float*)a.data_ptr(), (float*)b.data_ptr(), n);
}
"""


@triton.jit
def triton_add(out, a, b, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


def floor(kernel, tensors):
    """A function that makes the launches from C."""
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "floor.so")
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", Path(__file__).with_name("floor.c"), "-o", built], check=True)
        many = ctypes.CDLL(built).launch_many
    module = wk.check(driver.cuModuleLoadData(kernel.compile().image))
    function = ctypes.c_void_p(int(wk.check(driver.cuModuleGetFunction(module, b"add"))))
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]
    return lambda: wk.check(many(launch, function, *pointers, ITEMS, LAUNCHES))


def repeated(statement, **names):
    """A function that runs `statement` in a plain loop, with no call of ours around it."""
    scope = {}
    exec(f"def loop({', '.join(names)}):\n for _ in range({LAUNCHES}): {statement}", scope)
    return lambda: scope["loop"](**names)


def contenders(tensors):
    kernel = wk.Module(SOURCE).kernel("add")
    step = kernel.configure(grid=1, block=ITEMS)
    on_torch, on_cupy, on_own, as_addresses = (
        dict(zip(("out", "a", "b"), map(convert, tensors), strict=True), n=ITEMS)
        for convert in (lambda t: t, cupy.asarray, wk.asarray, lambda t: t.data_ptr())
    )
    by_field, strided = (wk.Module(it).kernel("add").configure(grid=1, block=ITEMS) for it in (BY_FIELD, STRIDED))
    columns = dict(zip("ab", torch.stack(tensors[1:], 1).unbind(1), strict=True))
    device = core.Device()
    device.set_current()
    program = core.Program(SOURCE, "c++", core.ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin")
    tvm = tvm_ffi.cpp.load_inline("add", cuda_sources=SOURCE + TVM_WRAPPER, functions=["run"])
    return {
        "cuLaunchKernel from C": floor(kernel, tensors),
        "warpkiln configured, torch": repeated("f(out, a, b, n)", f=step, **on_torch),
        "warpkiln launch, torch": repeated("f.launch(out, a, b, n, grid=1, block=n)", f=kernel, **on_torch),
        "warpkiln configured, CuPy": repeated("f(out, a, b, n)", f=step, **on_cupy),
        "warpkiln launch, CuPy": repeated("f.launch(out, a, b, n, grid=1, block=n)", f=kernel, **on_cupy),
        "warpkiln configured, wk.Array": repeated("f(out, a, b, n)", f=step, **on_own),
        "warpkiln struct by field, torch": repeated("f({'out': out, 'a': a, 'b': b, 'n': n})", f=by_field, **on_torch),
        "warpkiln two strided views, torch": repeated(
            "f(out, wk.strided(a), wk.strided(b), 2)", f=strided, wk=wk, out=tensors[0], **columns
        ),
        "warpkiln host function, torch": repeated(
            "f(out, a, b, n)", f=wk.Module(SOURCE + LAUNCHER).function("launch"), **on_torch
        ),
        "CuPy RawKernel (unchecked)": repeated(
            "f((1,), (32,), (out, a, b, n))", f=cupy.RawKernel(SOURCE, "add"), **on_cupy | {"n": np.int32(ITEMS)}
        ),
        "cuda.core (raw addresses)": repeated(
            "launch(stream, config, f, out, a, b, n)",
            launch=core.launch,
            stream=device.default_stream,
            config=core.LaunchConfig(grid=1, block=ITEMS),
            f=program.get_kernel("add"),
            **as_addresses | {"n": np.int32(ITEMS)},
        ),
        "tvm-ffi, torch": repeated("f(out, a, b, n)", f=tvm.run, **on_torch),
        "Triton, torch": repeated("f[(1,)](out, a, b, n, 32)", f=triton_add, **on_torch),
    }


def tensor_map_time():
    x = torch.empty(4096, 4096, dtype=torch.bfloat16, device="cuda")
    # With a list for its box, a map is encoded through cuda-bindings.
    assert bytes(wk.TensorMap(x, (64, 64), swizzle=128)) == bytes(wk.TensorMap(x, [64, 64], swizzle=128))
    run = repeated("wk.TensorMap(x, (64, 64), swizzle=128)", wk=wk, x=x)
    return statistics.median(timeit.repeat(run, number=1, repeat=ROUNDS)) / LAUNCHES * 1e6


def main():
    out, a, b = tensors = [torch.rand(ITEMS, device="cuda") for _ in range(3)]
    runs = contenders(tensors)
    for name, run in runs.items():
        out.fill_(torch.nan)
        run()
        torch.cuda.synchronize()
        assert torch.equal(out, a + b), name

    times = {name: [] for name in runs}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            times[name].append((time.perf_counter() - start) / LAUNCHES * 1e6)
            torch.cuda.synchronize()

    print(f"{wk.Device.current().name}: median of {ROUNDS} rounds of {LAUNCHES} launches")
    least = statistics.median(times["cuLaunchKernel from C"])
    for name, samples in times.items():
        median = statistics.median(samples)
        print(f"{name:36}{median:6.2f} µs{median / least:7.2f}x")
    if wk.Device.current().target.has("cluster"):
        print(f"{'Making a TensorMap, torch':36}{tensor_map_time():6.2f} µs")


if __name__ == "__main__":
    main()
