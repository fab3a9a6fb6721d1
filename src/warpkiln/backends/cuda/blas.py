"""A cuBLAS handle for each thread and device, shared by whoever asks."""

from __future__ import annotations

import ctypes
import functools
import threading
import weakref

from ...compilers import toolkit, versions
from ...driver import api
from ...driver.device import Device, DeviceLike, as_device
from ...driver.resource import Resource
from ...driver.stream import current_stream
from ...errors import DriverError
from . import symbols
from .status import failure, needs_newer_driver

_MAJOR_VERSION = 0  # Of libraryPropertyType.


class _Shared(threading.local):
    def __init__(self) -> None:
        self.handles: weakref.WeakValueDictionary[Device, Cublas] = weakref.WeakValueDictionary()


_shared = _Shared()


class _Handle(int):
    """Keeps its owner alive, so that `handle = wk.cublas().handle` does not dangle."""

    owner: Cublas


class Cublas(Resource):
    """What `wk.cublas()` returns. `library` is cuBLAS itself, for calls through ctypes."""

    def __init__(self, device: Device) -> None:
        self.device, self.library = device, _library()
        self._holders = 0
        self._stream = current_stream(device=device)
        handle = ctypes.c_void_p()
        _call(device, "cublasCreate_v2", ctypes.byref(handle))
        self._pointer = handle
        super().__init__(handle.value or 0, functools.partial(_call, device, "cublasDestroy_v2", handle))

    @property
    def handle(self) -> int:
        """The `cublasHandle_t`. Reading this binds it to the current stream, so read it for each call."""
        handle = _Handle(super().handle)
        handle.owner = self
        self._bind()
        return handle

    def close(self) -> None:
        """Releases one reference. Match each `wk.cublas()` with one `close()`; the last destroys the handle."""
        self._holders = max(self._holders - 1, 0)
        if not self._holders:
            super().close()

    def __enter__(self) -> Cublas:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _hold(self) -> Cublas:
        self._holders += 1
        self._bind()
        return self

    def _bind(self) -> None:
        self._stream, bound = current_stream(device=self.device), ctypes.c_void_p()
        _call(self.device, "cublasGetStream_v2", self._pointer, ctypes.byref(bound))
        if (bound.value or 0) != self._stream.handle:  # Setting the stream also resets the handle's workspace.
            _call(self.device, "cublasSetStream_v2", self._pointer, ctypes.c_void_p(self._stream.handle))


def cublas(*, device: DeviceLike = None) -> Cublas:
    """This thread's cuBLAS handle for a device, bound to the current stream. It is reference-counted."""
    chosen = as_device(device)
    if chosen.backend.memory != api.CUDA_MEMORY:
        raise DriverError("cuBLAS needs a real GPU, and this one is simulated")
    shared = _shared.handles.get(chosen)
    if shared is None or not shared._holders:  # noqa: SLF001
        shared = _shared.handles[chosen] = Cublas(chosen)
    return shared._hold()  # noqa: SLF001


@functools.cache
def _library() -> ctypes.CDLL:
    # A handle is good only in the copy of cuBLAS that made it, so one that the process has already comes first.
    library = symbols.loaded_cublas()
    if library is None:
        if (path := toolkit.library("cublas")) is None:
            is_12 = (versions.driver() or (13, 0))[0] == 12
            remedy = "pip install nvidia-cublas-cu12" if is_12 else "install warpkiln with its `cublas` extra"
            raise DriverError(f"cuBLAS is not installed: {remedy}")
        library = ctypes.CDLL(path)
    major = ctypes.c_int()
    library.cublasGetProperty(_MAJOR_VERSION, ctypes.byref(major))
    if (driver := versions.driver()) and driver[0] < major.value:
        raise DriverError(
            f"cuBLAS {major.value} is too new for the driver. {needs_newer_driver()} "
            f"Or use the older cuBLAS: pip install nvidia-cublas-cu{driver[0]}"
        )
    return library


def _call(device: Device, function: str, *arguments: object) -> None:
    with device:
        status = getattr(_library(), function)(*arguments)
    if status:
        raise failure(status, function, "cublas")
