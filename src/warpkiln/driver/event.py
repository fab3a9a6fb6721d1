"""Points in a stream, to wait for, to time, and to share with other processes."""

from __future__ import annotations

import functools
from typing import Any

from ..errors import ArgumentError, DriverError
from .api import IPC_HANDLE_BYTES
from .device import Device, DeviceLike, as_device
from .stream import Marker, as_stream


class Event(Marker):
    """A point in a stream.

    With `timing` it keeps the time at which it happened. With `blocking`, a wait for it sleeps instead of spinning.
    With `interprocess`, other processes can open it from its `ipc_handle()`.
    """

    def __init__(
        self, *, timing: bool = False, blocking: bool = False, device: DeviceLike = None, interprocess: bool = False
    ) -> None:
        if timing and interprocess:
            raise ArgumentError("CUDA cannot time an event that processes share; use a second event for timing")
        chosen = as_device(device)
        handle = chosen.backend.create_event(
            chosen.ordinal, timing=timing, blocking=blocking, interprocess=interprocess
        )
        self._own(chosen, handle, timing=timing, exportable=interprocess, recorded=False)

    @classmethod
    def from_ipc_handle(cls, handle: bytes, *, device: DeviceLike = None) -> Event:
        """Opens another process's event, from the bytes of its `ipc_handle()` or of a torch event's.

        That process must keep its event open for as long as this one is used.
        """
        given = bytes(handle) if isinstance(handle, bytes | bytearray | memoryview) else None
        if given is None or len(given) != IPC_HANDLE_BYTES:
            got = type(handle).__name__ if given is None else f"{len(given)} bytes"
            raise ArgumentError(f"an event's handle is the {IPC_HANDLE_BYTES} bytes of its ipc_handle(), got {got}")
        chosen, event = as_device(device), cls.__new__(cls)
        try:
            opened = chosen.backend.import_event(chosen.ordinal, given)
        except DriverError as error:
            need = "The handle must be of an event that is still open in another process on this machine."
            raise DriverError(f"{str(error).rstrip('.')}. {need}", error.status) from None
        cls._own(event, chosen, opened, timing=False, exportable=False, recorded=True)
        return event

    def ipc_handle(self) -> bytes:
        """The 64 bytes with which another process opens this event, by `Event.from_ipc_handle` or torch's.

        Either process may then record it. A wait is for the last `record()` that was called before the wait, and for
        nothing if there was none. So record first, and then tell the other process to wait.
        """
        if not self._exportable:
            raise ArgumentError("only an event that was made with wk.Event(interprocess=True) has an ipc_handle()")
        handle = self.device.backend.export_event(self.device.ordinal, self.handle)
        self._recorded = True  # This process cannot see another's record().
        return handle

    def _own(self, device: Device, handle: int, *, timing: bool, exportable: bool, recorded: bool) -> None:
        self.device, self._timing, self._exportable, self._recorded = device, timing, exportable, recorded
        super().__init__(handle, functools.partial(device.backend.destroy_event, device.ordinal, handle))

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
