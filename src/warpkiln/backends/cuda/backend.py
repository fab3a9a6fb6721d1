"""The CUDA driver, through cuda-bindings. Everything runs in the devices' primary contexts, as in torch and CuPy.

Every function used here is in the driver for CUDA 12.0. Where cuda-bindings 12 and 13 bind one name to different
versions of a function, `_call_exported` calls the version that is meant.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

from ... import arch
from ...binary import Binary
from ...compilers import nvrtc, versions
from ...driver.api import IPC_HANDLE_BYTES, LAUNCH_FUNCTIONS, Backend, Entry, Tiling
from ...errors import ArgumentError, CompileError, DriverError, TargetError
from . import symbols
from .status import OLDEST_DRIVER, failure, needs_newer_driver
from .waits import Waits

log = logging.getLogger("warpkiln")

_CAPTURES_PDL = (12, 3)  # The first driver whose graphs have programmatic edges.
# The pool keeps what it has had, so that a loop never asks the system again. The driver takes that back by itself when
# another allocation of this process would otherwise fail.
_POOL_KEEPS_BYTES = (1 << 64) - 1


def _exported(function: str) -> Any:
    try:
        return getattr(symbols.driver(), function)
    except AttributeError:
        raise DriverError(f"the driver has no {function}. {needs_newer_driver()}") from None


@functools.cache
def _addresses(*functions: str) -> tuple[int, ...]:
    return tuple(ctypes.cast(_exported(name), ctypes.c_void_p).value or 0 for name in functions)


class CudaBackend(Backend):
    def __init__(self) -> None:
        super().__init__()
        self._contexts: dict[int, int] = {}
        self._pools: dict[int, int] = {}
        self._waits = Waits(self)

    @functools.cached_property
    def api(self) -> Any:
        """`cuda.bindings.driver`, initialised."""
        if symbols.driver() is None:
            raise DriverError(
                f"there is no NVIDIA driver ({symbols.DRIVER}) on this machine. "
                "Compiling and auditing need none, and wk.emulate() and wk.simulate() run kernels on the CPU."
            )
        from cuda.bindings import driver

        (status,) = driver.cuInit(0)
        if status:
            raise failure(status, "cuInit")
        return driver

    def call(self, function: str, *arguments: object) -> Any:
        try:
            status, *values = getattr(self.api, function)(*arguments)
        except RuntimeError as error:  # The bindings found no such function.
            raise DriverError(f"cannot call {function}: {error}. {needs_newer_driver()}") from None
        if status:
            raise failure(status, function)
        return values[0] if len(values) == 1 else values

    def _call_exported(self, function: str, *arguments: object) -> None:
        if status := _exported(function)(*arguments):
            raise failure(status, function)

    def call_on(self, device: int, function: str, *arguments: object) -> Any:
        """Calls with the device's context current, whichever the thread had."""
        if int(self.call("cuCtxGetCurrent")) == self._context(device):
            return self.call(function, *arguments)
        self.push_device(device)
        try:
            return self.call(function, *arguments)
        finally:
            self.pop_device()

    def version(self) -> tuple[int, int]:
        """The newest CUDA that the driver supports."""
        number = self.call("cuDriverGetVersion")
        return number // 1000, number % 1000 // 10

    def device_count(self) -> int:
        return int(self.call("cuDeviceGetCount"))

    def current_device(self) -> int:
        return int(self.call("cuCtxGetDevice")) if int(self.call("cuCtxGetCurrent")) else 0

    def push_device(self, device: int) -> None:
        self.call("cuCtxPushCurrent", self._context(device))

    def pop_device(self) -> None:
        self.call("cuCtxPopCurrent")

    def name(self, device: int) -> str:
        return bytes(self.call("cuDeviceGetName", 256, device)).partition(b"\0")[0].decode()

    def total_memory(self, device: int) -> int:
        return int(self.call("cuDeviceTotalMem", device))

    def uuid(self, device: int) -> bytes:
        found = ctypes.create_string_buffer(16)
        self._call_exported("cuDeviceGetUuid_v2", found, device)  # The first version gives a MIG instance its GPU's.
        return found.raw

    def attribute(self, device: int, name: str) -> int:
        prefix, known = "CU_DEVICE_ATTRIBUTE_", self.api.CUdevice_attribute
        if not hasattr(known, prefix + name):
            import difflib

            names = [member.removeprefix(prefix) for member in known.__members__]
            nearest = ", ".join(difflib.get_close_matches(name, names, cutoff=0.3)).lower()
            raise ArgumentError(f"there is no device attribute {name.lower()!r}; the nearest are: {nearest}")
        try:
            return int(self.call("cuDeviceGetAttribute", getattr(known, prefix + name), device))
        except DriverError as error:
            if error.status != "CUDA_ERROR_INVALID_VALUE":
                raise
            message = f"the driver does not know the attribute {name.lower()!r}. {needs_newer_driver()}"
            raise DriverError(message, error.status) from None

    def target(self, device: int) -> arch.Target:
        attribute = functools.partial(self.attribute, device)
        capability = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        try:
            supported = nvrtc.find().architectures
        except CompileError:
            # A bundle needs no compiler, and whoever needs one is told so when compiling.
            return arch.device_target(capability, attribute, supported=None)
        target = arch.device_target(capability, attribute, supported=supported)
        if target.is_ptx:
            log.warning(
                "NVRTC %d.%d has no machine code for %s (compute capability %d.%d), so kernels are built as PTX for %s "
                "and the driver compiles that; a newer nvidia-cuda-nvrtc is faster",
                *(*nvrtc.find().version, self.name(device), *capability, target),
            )
        return target

    def synchronize(self, device: int) -> None:
        self._waits.synchronize(device)

    def during_capture(self, device: int, stream: int) -> contextlib.AbstractContextManager[None]:
        return self._waits.capturing(device, stream)

    def allocate(self, device: int, size: int) -> int:
        with self.beside_capture(device):
            return int(self.call("cuMemAlloc", size))

    def free(self, device: int, address: int) -> None:
        with self.beside_capture(device):
            self.call("cuMemFree", address)

    def copy(self, device: int, to: int, source: int, size: int) -> None:
        self.synchronize(device)
        with self.beside_capture(device):
            self.call("cuMemcpy", to, source, size)
            self.call("cuStreamSynchronize", 0)  # cuMemcpy may return while the last bytes are on their way.

    def pool(self, device: int) -> tuple[int, ...] | None:
        if device not in self._pools:
            if not self.attribute(device, "MEMORY_POOLS_SUPPORTED"):  # As on some virtual GPUs.
                return None
            api = self.api
            properties = api.CUmemPoolProps()
            properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
            properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
            properties.location.id = device
            with self.beside_capture(device):
                pool = self.call("cuMemPoolCreate", properties)
                threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
                self.call("cuMemPoolSetAttribute", pool, threshold, api.cuuint64_t(_POOL_KEEPS_BYTES))
                self.call("cuMemAlloc", 1)  # Keeps a page mapped for the byte that `_give_back` allocates.
            self._pools[device] = int(pool)
        return self._pools[device], *_addresses("cuMemAllocFromPoolAsync", "cuMemFreeAsync")

    def allocate_in(self, device: int, size: int, stream: int) -> tuple[int, Callable[[], None]]:
        # Pooled memory that was allocated in a capture would belong to the graph.
        if (pool := self.pool(device)) is None or self.is_capturing(device, stream):
            return super().allocate_in(device, size, stream)
        with self.beside_capture(device):
            address = int(self.call("cuMemAllocFromPoolAsync", size, pool[0], stream))
        return address, functools.partial(self._give_back, device, address)

    def _give_back(self, device: int, address: int) -> None:
        """Any stream may still be using it. Freeing ordinary memory waits for them all, and freeing a pool's does not.

        cuCtxSynchronize would wait too, but it ends other threads' captures.
        """
        with self.beside_capture(device):
            self.call("cuMemFree", self.call("cuMemAlloc", 1))
            self.call("cuMemFree", address)

    def pointer_device(self, address: int) -> int:
        if not address:
            return self.current_device()
        return int(
            self.call(
                "cuPointerGetAttribute", self.api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address
            )
        )

    def create_stream(self, device: int, priority: int) -> int:
        flags = int(self.api.CUstream_flags.CU_STREAM_NON_BLOCKING)
        return self._waits.add(device, int(self.call_on(device, "cuStreamCreateWithPriority", flags, priority)))

    def destroy_stream(self, device: int, stream: int) -> None:
        self._waits.discard(device, stream)
        with self.beside_capture(device):
            self.call("cuStreamDestroy", stream)

    def stream_device(self, stream: int) -> int:
        self.call("cuCtxPushCurrent", self.call_on(self.current_device(), "cuStreamGetCtx", stream))
        try:
            return self.current_device()
        finally:
            self.pop_device()

    def synchronize_stream(self, device: int, stream: int) -> None:
        with self._waits.waiting(device):
            self.call_on(device, "cuStreamSynchronize", stream)

    def stream_is_done(self, device: int, stream: int) -> bool:
        return self._is_done(device, "cuStreamQuery", stream)

    def wait_for_event(self, device: int, stream: int, event: int) -> None:
        self.call_on(device, "cuStreamWaitEvent", stream, event, 0)

    def create_event(self, device: int, *, timing: bool, blocking: bool, interprocess: bool = False) -> int:
        flag = self.api.CUevent_flags
        flags = (0 if timing else int(flag.CU_EVENT_DISABLE_TIMING)) | blocking * int(flag.CU_EVENT_BLOCKING_SYNC)
        if interprocess:
            if not self.attribute(device, "IPC_EVENT_SUPPORTED"):
                raise DriverError(f"{self.name(device)} cannot share events between processes")
            flags |= int(flag.CU_EVENT_INTERPROCESS)
        return int(self.call_on(device, "cuEventCreate", flags))

    def export_event(self, device: int, event: int) -> bytes:
        with self.beside_capture(device):
            handle = self.call("cuIpcGetEventHandle", event)
        return ctypes.string_at(handle.getPtr(), IPC_HANDLE_BYTES)

    def import_event(self, device: int, handle: bytes) -> int:
        given = self.api.CUipcEventHandle()
        ctypes.memmove(given.getPtr(), handle, IPC_HANDLE_BYTES)
        with self.beside_capture(device):
            return int(self.call("cuIpcOpenEventHandle", given))

    def destroy_event(self, device: int, event: int) -> None:
        self.call_on(device, "cuEventDestroy", event)

    def record_event(self, device: int, event: int, stream: int) -> None:
        self.call_on(device, "cuEventRecord", event, stream)

    def synchronize_event(self, device: int, event: int) -> None:
        with self._waits.waiting(device):
            self.call_on(device, "cuEventSynchronize", event)

    def event_is_done(self, device: int, event: int) -> bool:
        return self._is_done(device, "cuEventQuery", event)

    def seconds_between(self, device: int, start: int, end: int) -> float:
        milliseconds, events = ctypes.c_float(), map(ctypes.c_void_p, (start, end))
        self.push_device(device)
        try:
            # cuda-bindings 13 has only the second version, which came with the driver for CUDA 12.8.
            self._call_exported("cuEventElapsedTime", ctypes.byref(milliseconds), *events)
        finally:
            self.pop_device()
        return milliseconds.value / 1000

    def is_capturing(self, device: int, stream: int) -> bool:
        return stream != 0 and int(self.call_on(device, "cuStreamIsCapturing", stream)) != 0

    def begin_capture(self, device: int, stream: int) -> None:
        mode = self.api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self.call_on(device, "cuStreamBeginCapture", stream, mode)

    def end_capture(self, device: int, stream: int) -> int:
        graph = self.call_on(device, "cuStreamEndCapture", stream)
        try:
            return int(self.call_on(device, "cuGraphInstantiate", graph, 0))
        finally:
            self.call_on(device, "cuGraphDestroy", graph)

    def launch_graph(self, device: int, graph: int, stream: int) -> None:
        self.call_on(device, "cuGraphLaunch", graph, stream)

    def destroy_graph(self, device: int, graph: int) -> None:
        with self.beside_capture(device):
            self.call("cuGraphExecDestroy", graph)

    def load(self, device: int, binary: Binary) -> int:
        versions.require_runnable(binary)
        with self.beside_capture(device):
            return int(self.call("cuModuleLoadData", binary.image + b"\0"))  # PTX is read up to a NUL.

    def adopt(self, device: int, load: Callable[[], int]) -> int:
        with self.beside_capture(device):
            return int(self.call("cuFuncGetModule", load()))

    def unload(self, device: int, image: int) -> None:
        self.synchronize(device)
        with self.beside_capture(device):
            self.call("cuModuleUnload", image)

    def entry(self, device: int, image: int, symbol: str) -> Entry:
        with self.beside_capture(device):
            function = self.call("cuModuleGetFunction", image, symbol.encode())

            def read(name: str) -> int:
                return int(self.call("cuFuncGetAttribute", self._function_attribute(name), function))

            x, y, z = (read(f"REQUIRED_CLUSTER_{side}") for side in ("WIDTH", "HEIGHT", "DEPTH"))
            limits = read("MAX_THREADS_PER_BLOCK"), read("SHARED_SIZE_BYTES"), read("LOCAL_SIZE_BYTES")
        return Entry(int(function), *limits, cluster=(x, y, z) if x else None)

    def variable(self, device: int, image: int, symbol: str) -> tuple[int, int]:
        address, size = self.call_on(device, "cuModuleGetGlobal", image, symbol.encode())
        return int(address), int(size)

    def native(self, device: int) -> tuple[int, ...]:
        return self._context(device), *_addresses(*LAUNCH_FUNCTIONS)

    def allow(self, device: int, entry: Entry, *, dynamic_shared_bytes: int = 0, large_clusters: bool = False) -> None:
        for name, value in (
            ("MAX_DYNAMIC_SHARED_SIZE_BYTES", dynamic_shared_bytes),
            ("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", int(large_clusters)),
        ):
            if value:
                self.call_on(device, "cuFuncSetAttribute", entry.handle, self._function_attribute(name), value)

    def allows_pdl(self) -> bool:
        return self.version() >= _CAPTURES_PDL

    def failure(self, status: int, call: str) -> DriverError:
        return failure(status, call)

    def resident_blocks(self, device: int, entry: Entry, threads: int, dynamic_shared_bytes: int) -> int:
        function = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        return int(self.call_on(device, function, entry.handle, threads, dynamic_shared_bytes))

    def tensor_map_encoder(self, device: int) -> int:
        return _addresses("cuTensorMapEncodeTiled")[0] if self.attribute(device, "COMPUTE_CAPABILITY_MAJOR") >= 9 else 0

    def encode_tensor_map(self, device: int, tiling: Tiling) -> bytes:
        if self.attribute(device, "COMPUTE_CAPABILITY_MAJOR") < 9:
            raise TargetError(f"{self.name(device)} has no TMA, which came with compute capability 9.0")
        element, address, extents, strides, box, swizzle, l2_promotion, fill_nan = tiling
        api = self.api
        fill = "NAN_REQUEST_ZERO_FMA" if fill_nan else "NONE"
        encoded = self.call_on(
            device,
            "cuTensorMapEncodeTiled",
            getattr(api.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{element}"),
            len(extents),
            address,
            [api.cuuint64_t(extent) for extent in extents],
            [api.cuuint64_t(stride) for stride in strides or (16,)],  # The driver refuses a null list.
            [api.cuuint32_t(extent) for extent in box],
            [api.cuuint32_t(1) for _ in box],
            api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(api.CUtensorMapSwizzle, "CU_TENSOR_MAP_SWIZZLE_" + (f"{swizzle}B" if swizzle else "NONE")),
            getattr(
                api.CUtensorMapL2promotion,
                "CU_TENSOR_MAP_L2_PROMOTION_" + (f"L2_{l2_promotion}B" if l2_promotion else "NONE"),
            ),
            getattr(api.CUtensorMapFloatOOBfill, f"CU_TENSOR_MAP_FLOAT_OOB_FILL_{fill}"),
        )
        return ctypes.string_at(encoded.getPtr(), 128)

    def _context(self, device: int) -> int:
        if device not in self._contexts:
            if self.version() < OLDEST_DRIVER:
                raise DriverError(f"cannot use device {device}. {needs_newer_driver()}")
            self._contexts[device] = int(self.call("cuDevicePrimaryCtxRetain", device))
        return self._contexts[device]

    def _function_attribute(self, name: str) -> Any:
        return getattr(self.api.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")

    def _is_done(self, device: int, function: str, handle: int) -> bool:
        try:
            with self._waits.waiting(device):
                self.call_on(device, function, handle)
        except DriverError as error:
            if error.status != "CUDA_ERROR_NOT_READY":
                raise
            return False
        return True

    @contextlib.contextmanager
    def beside_capture(self, device: int) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            self.push_device(device)
            stack.callback(self.pop_device)
            relaxed = self.api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            before = self.call("cuThreadExchangeStreamCaptureMode", relaxed)
            stack.callback(self.call, "cuThreadExchangeStreamCaptureMode", before)
            yield
