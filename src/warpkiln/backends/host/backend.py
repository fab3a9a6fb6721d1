"""A backend on the CPU: one device, whose work is done by the time each call returns."""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
import time
import weakref
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from ...arch import Target
from ...binary import Binary
from ...binary.demangle import demangle
from ...driver import api
from ...errors import DriverError, LaunchError
from . import attributes, memory, settings
from .settings import Settings

_Loaded = TypeVar("_Loaded")
_EVENT_OF = b"warpkiln: an event on the CPU, of process "


class _Image(int):
    """A handle that keeps what is loaded, so that dropping a module unloads it. A process can map only so many."""

    loaded: object


class _Capture(threading.local):
    work: list[Callable[[], None]] | None = None


class HostBackend(api.Backend, Generic[_Loaded]):
    memory = api.HOST_MEMORY

    def __init__(self, target: Target, name: str, own_attributes: Mapping[str, int]) -> None:
        super().__init__()
        self._target, self._name, self._own_attributes = target, name, own_attributes
        self._handles = itertools.count(1)
        self._loaded: weakref.WeakValueDictionary[int, _Loaded] = weakref.WeakValueDictionary()
        self._times: dict[int, float] = {}
        self._graphs: dict[int, list[Callable[[], None]]] = {}
        self._capture = _Capture()

    @abstractmethod
    def _load(self, binary: Binary) -> _Loaded: ...

    def device_count(self) -> int:
        return 1

    def current_device(self) -> int:
        return 0

    def push_device(self, device: int) -> None:
        pass

    def pop_device(self) -> None:
        pass

    def name(self, device: int) -> str:
        return self._name

    def total_memory(self, device: int) -> int:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def uuid(self, device: int) -> bytes:
        import uuid

        return uuid.uuid5(uuid.NAMESPACE_OID, f"warpkiln {self._name}").bytes

    def attribute(self, device: int, name: str) -> int:
        return attributes.attribute(self._target, name, self._own_attributes, f"the {self._name}")

    def target(self, device: int) -> Target:
        return self._target

    def synchronize(self, device: int) -> None:
        self._refuse_in_capture("wait for the device")

    def allocate(self, device: int, size: int) -> int:
        return memory.allocate(size)

    def free(self, device: int, address: int) -> None:
        memory.free(address)

    def copy(self, device: int, to: int, source: int, size: int) -> None:
        self._refuse_in_capture("copy to or from the device")
        ctypes.memmove(to, source, size)
        memory.note_writes(to)

    def note_export(self, address: int) -> None:
        memory.note_writes(address)

    def create_stream(self, device: int, priority: int) -> int:
        return 0

    def destroy_stream(self, device: int, stream: int) -> None:
        pass

    def stream_device(self, stream: int) -> int:
        return 0

    def synchronize_stream(self, device: int, stream: int) -> None:
        self._refuse_in_capture("wait for a stream")

    def stream_is_done(self, device: int, stream: int) -> bool:
        return True

    def wait_for_event(self, device: int, stream: int, event: int) -> None:
        pass

    def create_event(self, device: int, *, timing: bool, blocking: bool, interprocess: bool = False) -> int:
        return next(self._handles)

    def export_event(self, device: int, event: int) -> bytes:
        """An event has happened by the time `record` returns, so there is no state to share."""
        return (_EVENT_OF + b"%d" % os.getpid()).ljust(api.IPC_HANDLE_BYTES)

    def import_event(self, device: int, handle: bytes) -> int:
        if not handle.startswith(_EVENT_OF):
            raise DriverError(f"the {self._name} opens only events of the CPU's devices", "CUDA_ERROR_INVALID_HANDLE")
        if handle == self.export_event(device, 0):
            raise DriverError("a process cannot open its own event", "CUDA_ERROR_INVALID_CONTEXT")
        return next(self._handles)

    def destroy_event(self, device: int, event: int) -> None:
        self._times.pop(event, None)

    def record_event(self, device: int, event: int, stream: int) -> None:
        self._times[event] = time.perf_counter()

    def synchronize_event(self, device: int, event: int) -> None:
        pass

    def event_is_done(self, device: int, event: int) -> bool:
        return True

    def seconds_between(self, device: int, start: int, end: int) -> float:
        return self._times[end] - self._times[start]

    def is_capturing(self, device: int, stream: int) -> bool:
        return self._capture.work is not None

    def begin_capture(self, device: int, stream: int) -> None:
        self._capture.work = []

    def end_capture(self, device: int, stream: int) -> int:
        graph = next(self._handles)
        self._graphs[graph], self._capture.work = self._capture.work or [], None
        return graph

    def launch_graph(self, device: int, graph: int, stream: int) -> None:
        for work in self._graphs[graph]:
            self._submit(work)

    def destroy_graph(self, device: int, graph: int) -> None:
        del self._graphs[graph]

    def load(self, device: int, binary: Binary) -> int:
        image = _Image(next(self._handles))
        image.loaded = self._loaded[int(image)] = self._load(binary)
        return image

    def unload(self, device: int, image: int) -> None:
        del self._loaded[image]

    def _check_static_shared(self, symbol: str, size: int) -> None:
        if size > (maximum := attributes.max_static_shared_bytes(self._target)):
            raise LaunchError(
                f"{demangle(symbol)} has {size} bytes of static shared memory, past the limit of {maximum} "
                f"on {self._target}; use less, or dynamic shared memory"
            )

    def _in_order(self, run: Callable[[api.Launch, Settings], None]) -> Callable[[api.Launch], None]:
        """An `Entry.run`. A captured launch runs with the settings of its replay."""
        return lambda launch: self._submit(lambda: run(launch, settings.current.get()))

    def _submit(self, work: Callable[[], None]) -> None:
        if self._capture.work is None:
            work()
        else:
            self._capture.work.append(work)

    def _refuse_in_capture(self, what: str) -> None:
        if self._capture.work is not None:
            raise DriverError(
                f"cannot {what} during a capture, whose launches have not run yet; do it before or after the block",
                "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
            )
