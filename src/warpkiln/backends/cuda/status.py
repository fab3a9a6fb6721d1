"""Turns a status code into an exception that names the status, the call, the caller's line and the cause."""

from __future__ import annotations

import ctypes
import linecache
import os
from types import FrameType
from typing import Any, Literal

from ...compilers import versions
from ...compilers.request import PACKAGE
from ...errors import ArgumentError, DriverError
from . import symbols

OLDEST_DRIVER = (12, 0)

_PACKAGE = PACKAGE + os.sep
_CUBLAS = {
    1: "NOT_INITIALIZED",
    3: "ALLOC_FAILED",
    7: "INVALID_VALUE",
    8: "ARCH_MISMATCH",
    11: "MAPPING_ERROR",
    13: "EXECUTION_FAILED",
    14: "INTERNAL_ERROR",
    15: "NOT_SUPPORTED",
    16: "LICENSE_ERROR",
}
_CUTLASS = (
    *("kSuccess", "kErrorMisalignedOperand", "kErrorInvalidDataType", "kErrorInvalidLayout", "kErrorInvalidProblem"),
    *("kErrorNotSupported", "kErrorWorkspaceNull", "kErrorInternal", "kErrorArchMismatch", "kErrorInsufficientDriver"),
    *("kErrorMemoryAllocation", "kInvalid"),
)
_FAULT = "A kernel has faulted, perhaps an earlier one. Set WARPKILN_SYNC=1 to learn which, or use wk.emulate()."
_ADVICE = {
    "CUDA_ERROR_ILLEGAL_ADDRESS": _FAULT,
    "CUDA_ERROR_INVALID_ADDRESS_SPACE": _FAULT,
    "CUDA_ERROR_MISALIGNED_ADDRESS": _FAULT,
    "CUDA_ERROR_ILLEGAL_INSTRUCTION": _FAULT,
    "CUDA_ERROR_LAUNCH_FAILED": _FAULT,
    "CUDA_ERROR_ASSERT": _FAULT,
    "CUDA_ERROR_NO_DEVICE": "The driver sees no GPU; check CUDA_VISIBLE_DEVICES, or use wk.emulate().",
    "CUDA_ERROR_NOT_INITIALIZED": "A process forked after its parent used the GPU cannot use it; start it with spawn.",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "The driver is older than the compiler; update the driver.",
    "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED": "A graph cannot capture this; do it before the capture.",
    "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED": "Something during the capture waited for the GPU or allocated memory.",
}
_OF_NEWER_CODE = {
    *("CUDA_ERROR_INVALID_IMAGE", "CUDA_ERROR_INVALID_SOURCE", "CUDA_ERROR_INVALID_PTX"),
    *("CUDA_ERROR_NO_BINARY_FOR_GPU", "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"),
}
_OF_NEWER_FEATURES = {
    *("CUDA_ERROR_NOT_SUPPORTED", "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER"),
    *("cudaErrorInsufficientDriver", "cudaErrorCallRequiresNewerDriver"),
}


def check(result: Any, *, library: Literal["driver", "runtime", "cublas"] = "driver") -> Any:
    """Raises a `DriverError` unless a CUDA call succeeded, and returns the call's other results.

    `result` is what a function of `cuda.bindings` returned, or a plain integer status of `library`.
    """
    status, *values = result if isinstance(result, tuple) and result else (result,)
    if not isinstance(status, int) or isinstance(status, bool):
        raise ArgumentError(f"check takes a status, or a tuple that starts with one, got {result!r}")
    if library not in ("driver", "runtime", "cublas"):
        raise ArgumentError(f"library must be 'driver', 'runtime' or 'cublas', got {library!r}")
    if status:
        frame = _caller()
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
        raise failure(status, f"`{line}`" if line else "a call", library)
    return values[0] if len(values) == 1 else tuple(values) or None


def failure(status: int, call: str, library: str = "driver") -> DriverError:
    name, frame = _name(status, library), _caller()
    message = f"{name} from {call}, at {frame.f_code.co_filename}:{frame.f_lineno}"
    if description := _description(status, name):
        message += f": {description}"
    advice = " ".join(filter(None, (_ADVICE.get(name), _advice_on_driver(name))))
    return DriverError(f"{message}. {advice}" if advice else message, name)


def needs_newer_driver() -> str:
    """The sentence for a feature that the driver lacks."""
    version = versions.driver()
    if version is None:
        return "It needs an NVIDIA driver."
    found = "This NVIDIA driver is for CUDA {}.{}".format(*version)
    if version < OLDEST_DRIVER:
        return f"{found}, and warpkiln needs one for 12.0 or later: install driver 525 or a newer one."
    return f"{found}; install a newer one." if version >= (13, 0) else f"{found}; install driver 580 or a newer one."


def _advice_on_driver(name: str) -> str | None:
    """Only a driver from before CUDA 13 is a likely cause."""
    if name not in _OF_NEWER_CODE | _OF_NEWER_FEATURES:
        return None
    version = versions.driver()
    if version is None or version >= (13, 0):
        return None
    if name in _OF_NEWER_FEATURES or version < OLDEST_DRIVER:
        return needs_newer_driver()
    return (
        "This NVIDIA driver is for CUDA {}.{}, so it loads neither CUDA 13's machine code nor PTX from a later release "
        "than its own. Build with warpkiln's `cu12` extra and WARPKILN_CUDA=12, or install driver 580 or a newer one."
    ).format(*version)


def _description(status: int, name: str) -> str | None:
    """The library's own words for a status, if the library is here."""
    text = ctypes.c_char_p()
    if name.startswith(("CUDA_ERROR_", "driver ")) and (driver := symbols.driver()):
        driver.cuGetErrorString(int(status), ctypes.byref(text))
    elif name.startswith("CUBLAS_") and (cublas := symbols.loaded_cublas()):
        cublas.cublasGetStatusString.restype = ctypes.c_char_p
        text.value = cublas.cublasGetStatusString(int(status))
    return text.value.decode(errors="replace").rstrip(".") if text.value else None


def _name(status: int, library: str) -> str:
    if hasattr(status, "name"):  # An enumeration of cuda.bindings.
        return str(status.name)
    if library == "cublas":
        return f"CUBLAS_STATUS_{_CUBLAS.get(status, status)}"
    if library == "cutlass":
        return f"cutlass::Status::{_CUTLASS[status] if 0 <= status < len(_CUTLASS) else status}"
    from cuda.bindings import driver, runtime

    try:
        return str((driver.CUresult if library == "driver" else runtime.cudaError_t)(status).name)
    except ValueError:
        return f"{library} status {status}"


def _caller() -> FrameType:
    """The innermost frame that is the user's."""
    import inspect

    frame = inspect.currentframe()
    assert frame
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_PACKAGE) or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame = frame.f_back
    return frame
