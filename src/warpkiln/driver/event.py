"""Points in a stream, to wait for and to time."""

from __future__ import annotations

import functools
from typing import Any

from ..errors import ArgumentError
from .device import DeviceLike, as_device
from .stream import Marker, as_stream


class Event(Marker):
    """With `timing` it keeps the time at which it happened. With `blocking`, a wait for it sleeps."""

    def __init__(self, *, timing: bool = False, blocking: bool = False, device: DeviceLike = None) -> None:
        self.device = as_device(device)
        self._timing = timing
        backend, ordinal = self.device.backend, self.device.ordinal
        handle = backend.create_event(ordinal, timing=timing, blocking=blocking)
        super().__init__(handle, functools.partial(backend.destroy_event, ordinal, handle))

    def record(self, *, stream: Any = None) -> Event:
        """Puts the event after the work so far in `stream`, or in the current stream. Returns the event."""
        self.device.backend.record_event(self.device.ordinal, self.handle, as_stream(stream, self.device).handle)
        self._recorded = True
        return self

    def synchronize(self) -> None:
        """Waits on the host until the event has happened."""
        self.device.backend.synchronize_event(self.device.ordinal, self.recorded_handle())

    def is_done(self) -> bool:
        """Whether the event has happened. It does not wait."""
        return self.device.backend.event_is_done(self.device.ordinal, self.recorded_handle())

    def seconds_since(self, start: Event) -> float:
        """Waits for both events, and gives the device's time from `start` to this one."""
        if not (isinstance(start, Event) and self._timing and start._timing):
            raise ArgumentError("both events must be made with wk.Event(timing=True)")
        start.synchronize()
        self.synchronize()
        return self.device.backend.seconds_between(self.device.ordinal, start.handle, self.handle)
