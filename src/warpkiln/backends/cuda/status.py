"""Turns a status code into an exception that names the status, the call and the caller's line."""

from __future__ import annotations

import linecache
import os
from types import FrameType
from typing import Any, Literal

from ...compilers.request import PACKAGE
from ...errors import ArgumentError, DriverError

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
    return DriverError(f"{message}. {_ADVICE[name]}" if name in _ADVICE else message, name)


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
