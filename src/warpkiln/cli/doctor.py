"""`warpkiln doctor`: what this machine has, tried for real where that is quick."""

from __future__ import annotations

import os
import platform
import tempfile
from collections.abc import Callable

import typer

from .. import __version__, arch
from ..backends.cuda.backend import CudaBackend
from ..backends.simulator import compiler as host
from ..compilers import Compiler, Request, Source, clang, nvcc, nvrtc, toolkit, versions
from ..driver import Device
from ..driver.device import device_of
from ..errors import CompileError, Error
from ..store import open_store
from .cache import describe

_TRIAL = """
#include <cuda_fp16.h>
#include <cuda/std/type_traits>
#include <mma.h>
__global__ void trial(__half* x) { *x = 1; }
"""


def doctor() -> None:
    """Show the CUDA in use and why, the compilers, headers and devices found, and what is missing.

    Exits with 2 if NVRTC does not work, or if the driver cannot run what it builds.
    """
    print(f"warpkiln {__version__} on Python {platform.python_version()}, {platform.machine()}")
    is_suited = _show_toolchain()
    can_compile = _show("NVRTC", _nvrtc)
    for part, folder in toolkit.header_folders().items():
        package = "warpkiln[cu12]" if toolkit.chosen().major == 12 else f"cuda-toolkit[{part}]"
        print(f"{part + ' headers':16}{folder or f'missing: install {package}'}")
    if conflict := toolkit.cupy_conflict():
        print(f"{'CuPy':16}{conflict}")
    _show("cuBLAS", _cublas)
    _show("nvcc", _nvcc)
    _show("AMD", _amd)
    _show("simulator", _simulator)
    _show("driver", _devices)
    _show("cache", _cache)
    if not (can_compile and is_suited):
        raise typer.Exit(2)


def _show(label: str, look: Callable[[], str]) -> bool:
    try:
        text, found = look(), True
    except (Error, OSError) as error:
        text, found = f"missing: {error}", False
    print(f"{label:16}" + text.replace("\n", "\n" + " " * 16))
    return found


def _show_toolchain() -> bool:
    """Tells whether the driver, if there is one, can run the code."""
    major, reason = toolkit.chosen()
    others = "".join(f"; CUDA {other} is installed too" for other in toolkit.installed() if other != major)
    _show("toolchain", lambda: f"CUDA {major}, since {reason}{others}{_remedy(major, 'nvrtc')}")
    return versions.driver_runs(major)


def _try(compiler: Compiler, what: str, target: str, text: str = "__global__ void trial(int* x) { *x = 1; }") -> None:
    """Goes round the cache, which could answer for a compiler that no longer works."""
    try:
        compiler.compile(Request(Source.create(text), arch.target(target), ("trial",)), "trial.cu")
    except CompileError as error:
        raise CompileError(f"{what} cannot compile a small kernel:\n{error}") from None


def _nvrtc() -> str:
    compiler = nvrtc.find()
    _try(compiler, compiler.path, "sm_80", _TRIAL)
    numbers = sorted(compiler.architectures)
    return "{}.{}, for sm_{} to sm_{}: {}".format(*compiler.version, numbers[0], numbers[-1], compiler.path)


def _nvcc() -> str:
    compiler = nvcc.find()
    _try(compiler, compiler.path, "sm_80")
    found = compiler.installation
    return f"{found.major}.{found.minor}: {compiler.path}{_remedy(found.major, 'nvcc')}"


def _cublas() -> str:
    package = "the `cublas` extra" if versions.driver_runs(13) else "pip install nvidia-cublas-cu12"
    return toolkit.library("cublas") or f"missing: wk.cublas() needs {package}"


def _remedy(major: int, compiler: str) -> str:
    """A line to add if the driver cannot run this compiler's code."""
    version = versions.driver()
    return (
        f"\nIts code cannot run here, since {versions.remedy(version, compiler)}."
        if version and major > version[0]
        else ""
    )


def _amd() -> str:
    compiler = clang.find()
    _try(compiler, compiler.installations[0].clang[0], "gfx942")
    return "\n".join(f"{part}: {found}" for part, found in compiler.describe().items())


def _simulator() -> str:
    compiler = host.find()
    return "{} {}: {}".format(*compiler.version, compiler.path)


def _devices() -> str:
    backend = CudaBackend()
    devices: list[Device] = [device_of(backend, ordinal) for ordinal in range(backend.device_count())]
    lines = [f"device {it.ordinal}: {it.name}, {it.sm_count} SMs, target {it.target}" for it in devices]
    return "\n".join(["for CUDA {}.{}".format(*backend.version()), *lines])


def _cache() -> str:
    store = open_store()
    existing = store.folders[0]
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        return f"{store.folders[0]} cannot be written ({error.strerror}); set WARPKILN_CACHE_DIR"
    return f"{store.folders[0]}: {describe(store.usage())}"
