"""Streams, and which one is current."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import ArgumentError
from . import api, frameworks
from .device import Device, DeviceLike, as_device
from .resource import Resource

if TYPE_CHECKING:
    from .event import Event

_PER_THREAD = 2  # Like 0, this handle means a stream of whichever device is current.


class Scope(NamedTuple):
    """One `with stream:` block. The launcher reads the first three fields by position."""

    thread: int
    """A context can be copied to another thread, where torch and CuPy know nothing of the stream."""
    stream: Stream
    keep: list[object] | None
    """During a capture: what the graph's kernels use, and so must live as long as it does."""
    outer: Scope | None
    undo: contextlib.ExitStack


scope: ContextVar[Scope | None] = ContextVar("warpkiln_stream", default=None)

# The frameworks' allocators remember a stream for as long as they cache a block of it, and torch may record events on
# it. So a stream that they have seen is never destroyed, and serves the next Stream instead.
_spare: dict[tuple[Device, int], list[int]] = {}


class Marker(Resource):
    """What a stream needs to know of an event."""

    _recorded = False

    def recorded_handle(self) -> int:
        # To CUDA such an event has already happened, so waiting for it would order nothing and say nothing.
        """The handle, or an error if the event has not been recorded. Not public."""
        if not self._recorded:
            raise ArgumentError("this event has not been recorded; call record() first")
        return self.handle


class Stream(Resource):
    """A new stream that does not synchronise with the default one, or a view of `stream`.

    `stream` is a torch or CuPy stream, an object with `__cuda_stream__`, or a handle. A lower `priority` runs sooner.
    """

    def __init__(self, stream: Any = None, *, device: DeviceLike = None, priority: int = 0) -> None:
        self._owner = stream
        self._lent: list[bool] = stream._lent if isinstance(stream, Stream) else [False]  # noqa: SLF001
        release = None
        if stream is None:
            self.device = as_device(device)
            try:
                handle = _spare.get((self.device, priority), []).pop()
            except IndexError:
                handle = self.device.backend.create_stream(self.device.ordinal, priority)
            else:
                self._lent[0] = True
            release = functools.partial(_release, self.device, priority, handle, self._lent)
        else:
            handle, ordinal = locate(stream)
            self.device = as_device(device if ordinal is None else ordinal)
            if priority or (device is not None and as_device(device) is not self.device):
                raise ArgumentError("an existing stream keeps its own device and priority")
        super().__init__(handle, release)
        self._place: tuple[int, int] | None = (handle, self.device.ordinal)  # The launcher reads this.

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def synchronize(self) -> None:
        """Waits on the host until the stream's work is done."""
        self.device.backend.synchronize_stream(self.device.ordinal, self.handle)

    def is_done(self) -> bool:
        """Whether all of the stream's work has finished. It does not wait."""
        return self.device.backend.stream_is_done(self.device.ordinal, self.handle)

    def wait(self, other: Event | Any) -> None:
        """Makes the stream's later work wait for an event, or for another stream's work so far.

        The host does not wait.
        """
        if isinstance(other, Marker):
            self.device.backend.wait_for_event(self.device.ordinal, self.handle, other.recorded_handle())
        else:
            other = as_stream(other, self.device)
            order(other.device, other.handle, self.device, self.handle)

    def close(self) -> None:
        """Releases the stream; work in it still finishes. A view leaves its stream open."""
        inner = innermost()
        while inner:
            if inner.stream is self:
                raise ArgumentError("a stream cannot be closed inside its own `with` block")
            inner = inner.outer
        self._place = None
        super().close()

    def __enter__(self) -> Stream:
        self._enter(None)
        return self

    def _enter(self, keep: list[object] | None) -> None:
        device, handle, outer = self.device, self.handle, innermost()
        with contextlib.ExitStack() as undo:
            outer_device = outer.stream.device if outer and outer.stream.device.backend is device.backend else device
            before = [(outer_device, other) for other in outer_streams(outer_device)]
            if outer_device is not device and not device.backend.is_capturing(outer_device.ordinal, before[0][1]):
                before += [(device, other) for other in outer_streams(device)]
            for other_device, other in before:
                order(other_device, other, device, handle)
                undo.callback(order, device, handle, other_device, other)
            undo.enter_context(device)
            if device.backend.memory == api.CUDA_MEMORY:
                self._lent[0] |= frameworks.make_current(handle, device.ordinal, undo)
            keep = outer.keep if keep is None and outer else keep
            api.contexts_in_use[0] = 1
            scope.set(Scope(threading.get_ident(), self, keep, scope.get(), undo.pop_all()))

    def __exit__(self, *exception: object) -> None:
        left = innermost()
        if left is None or left.stream is not self:
            raise ArgumentError("streams must be left in the reverse order of entering, by the thread that entered")
        scope.set(left.outer)
        left.undo.close()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and (self is other or (self._place or 0) == other._place)

    def __hash__(self) -> int:
        return self.device.ordinal

    def __repr__(self) -> str:
        state = "closed" if self._handle is None else hex(self._handle) if self._handle else "default"
        return f"<Stream {state} on device {self.device.ordinal}>"


def current_stream(*, device: DeviceLike = None) -> Stream:
    """The stream of the thread's innermost `with`, or else torch's or CuPy's current stream, or else the default."""
    chosen = as_device(device)
    if (inner := innermost()) and inner.stream.device is chosen:
        return inner.stream
    streams = {name: handle for name, handle in _framework_streams(chosen).items() if handle}
    if len(set(streams.values())) > 1:
        raise ArgumentError("torch and CuPy have different current streams; enter one with `with wk.Stream(stream):`")
    return Stream(next(iter(streams.values()), 0), device=chosen)


def as_stream(stream: Any, device: DeviceLike = None) -> Stream:
    """What a `stream=` argument means, for work on `device`."""
    if stream is None:
        return current_stream(device=device)
    if isinstance(stream, Stream):
        return stream
    return Stream(stream, device=device if locate(stream)[1] is None else None)


def innermost() -> Scope | None:
    inner = scope.get()
    return inner if inner and inner.thread == threading.get_ident() else None


def outer_streams(device: Device) -> Iterable[int]:
    """Every stream to which this thread's work on `device` may have gone just now."""
    inner = innermost()
    own = inner.stream.handle if inner and inner.stream.device is device else 0
    streams = {own, *_framework_streams(device).values()}
    # A capture cannot depend on work outside it.
    return [stream for stream in streams if device.backend.is_capturing(device.ordinal, stream)] or streams


def order(first_device: Device, first: int, then_device: Device, then: int) -> None:
    """Makes the later work of stream `then` wait for the work of stream `first` so far."""
    if first != then or first_device is not then_device:
        backend, ordinal = first_device.backend, first_device.ordinal
        event = backend.create_event(ordinal, timing=False, blocking=False)
        try:
            backend.record_event(ordinal, event, first)
            backend.wait_for_event(then_device.ordinal, then, event)
        finally:
            backend.destroy_event(ordinal, event)


def handle_of(stream: Any) -> int:
    if hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        handle = (protocol() if callable(protocol) else protocol)[1]
    elif type(stream).__name__ in ("CUstream", "cudaStream_t"):
        handle = int(stream)
    elif type(stream).__module__.startswith("cupy.cuda"):
        handle = getattr(stream, "ptr", None)
    else:
        handle = stream
    # No stream lives in the first page of memory, so a small number there is a mistake and would crash the driver.
    if type(handle) is not int or not (0 <= handle <= _PER_THREAD or 4096 <= handle < 1 << 64):
        raise ArgumentError(f"expected a stream of warpkiln, torch or CuPy, or a stream's handle, got {stream!r}")
    return frameworks.normal(handle)


def locate(stream: Any) -> tuple[int, int | None]:
    """A stream's handle, and its device's ordinal unless it is one of the streams that every device has."""
    if isinstance(stream, Stream):
        return stream.handle, stream.device.ordinal
    handle = handle_of(stream)
    return handle, api.active().stream_device(handle) if handle > _PER_THREAD else None


def _framework_streams(device: Device) -> dict[str, int]:
    return frameworks.current_streams(device.ordinal) if device.backend.memory == api.CUDA_MEMORY else {}


def _release(device: Device, priority: int, handle: int, lent: list[bool]) -> None:
    if lent[0]:
        _spare.setdefault((device, priority), []).append(handle)
    else:
        device.backend.destroy_stream(device.ordinal, handle)
