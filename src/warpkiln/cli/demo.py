"""`warpkiln demo`: one real kernel, taken as far as this machine allows."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ..arrays import Array, asarray, empty
from ..backends.cuda import check
from ..backends.simulator import compiler as host
from ..compilers import clang
from ..driver import Device, api, current_stream
from ..errors import CompileError, Error, TargetError
from ..runtime import Kernel, Module
from ..tuning import benchmark

_SOURCE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "demo", "rmsnorm.cu")
_THREADS, _EPSILON = 512, 1e-6
_NVIDIA, _AMD = ("sm_80", "sm_89", "sm_90a", "sm_100f", "sm_120f"), ("gfx942", "gfx950", "gfx1201")
_EMULATED, _SIMULATED = "sm_90a", "gfx942"


def demo() -> None:
    """Compile, audit, run and verify a fused RMSNorm, on whatever this machine has."""
    kernel = Module.from_file(_SOURCE).kernel("rmsnorm", "bfloat16", _THREADS)
    print(f"{kernel.name}, from {_SOURCE}\n")
    left_out = _audit(kernel)
    print()
    if api.active().memory == api.CUDA_MEMORY and Device.count():
        _run_on_gpu(kernel)
    else:
        left_out.append("the run on a GPU and its bandwidth, since no NVIDIA GPU is in use")
        left_out += _run_on_cpu(kernel)
    for part in left_out:
        print(f"Left out: {part}")


def _audit(kernel: Kernel) -> list[str]:
    """Prints a row for each target, and gives what it left out. A missing tool is left out, but no failure is."""
    left_out, targets = [], [*_NVIDIA]
    try:
        clang.find()
        targets += _AMD
    except CompileError as error:
        left_out.append(f"{', '.join(_AMD)}, since {error}")
    print(f"{'target':10}{'registers':>10}{'shared':>8}{'stack':>7}{'spills':>8}{'occupancy':>11}")
    for target in targets:
        try:
            it = kernel.audit(target, block=_THREADS)
        except TargetError as error:
            left_out.append(f"{target}, since {error}")
            continue
        occupancy = f"{it.occupancy.fraction:.0%}" if it.occupancy else "unknown"
        print(f"{target:10}{it.registers:10}{it.static_shared_bytes:8}{it.stack_bytes:7}{it.spills:8}{occupancy:>11}")
    return left_out


def _run_on_cpu(kernel: Kernel) -> list[str]:
    from ..backends.emulator import emulate
    from ..backends.simulator import simulate

    with emulate(_EMULATED):
        _verified(kernel, 16, 8192, f"the CPU, emulating {_EMULATED} from its PTX")
    try:
        name, version = host.find().version
    except CompileError as error:
        return [f"the run in the simulator, since {error}"]
    with simulate(_SIMULATED):
        _verified(kernel, 16, 8192, f"the CPU, simulating {_SIMULATED} with {name} {version}")
    return []


def _run_on_gpu(kernel: Kernel) -> None:
    from cuda.bindings import driver

    device = Device.current()
    run, y, x = _verified(kernel, 4096, 8192, f"{device.name} ({device.target})")

    def copy() -> None:
        check(driver.cuMemcpyAsync(y.address, x.address, x.nbytes, current_stream().handle))

    # Both read x and write y. The weights are next to nothing.
    ours, limit = (benchmark(each).median for each in (run, copy))
    for name, seconds in (("RMSNorm", ours), ("copy", limit)):
        print(f"{name:8}{seconds * 1e6:7.1f} µs{2 * x.nbytes / seconds / 1e9:7.0f} GB/s")
    print(f"That is {limit / ours:.0%} of a copy's bandwidth.")


def _verified(kernel: Kernel, rows: int, columns: int, where: str) -> tuple[Callable[[], None], Array, Array]:
    """Runs the kernel once, compares with NumPy, and gives a function that runs it again with its two arrays."""
    import numpy as np

    random = np.random.default_rng(0)
    x, weight = (asarray(random.standard_normal(shape, np.float32), "bfloat16") for shape in ((rows, columns), columns))
    y = empty(x.shape, x.dtype)
    step = kernel.configure(grid=rows, block=_THREADS)

    def run() -> None:
        step(y, x, None, weight, columns, _EPSILON)

    run()
    exact: Any = x.numpy().astype(np.float32)
    exact *= weight.numpy().astype(np.float32) / np.sqrt(np.mean(exact * exact, axis=1, keepdims=True) + _EPSILON)
    # bfloat16 has 8 bits, so rounding costs at most 2**-8 of a value.
    wrong = np.count_nonzero(~(np.abs(y.numpy().astype(np.float32) - exact) <= 1.01 * 2**-8 * np.abs(exact)))
    if wrong:
        raise Error(f"on {where}, {wrong} of {exact.size} results differ from NumPy's")
    print(f"Ran on {where}: all {rows} × {columns} results verified against NumPy.")
    return run, y, x
