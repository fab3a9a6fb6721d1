"""Records work once, to run it again for the cost of one launch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import ArgumentError, DriverError
from . import recorders
from .device import Device, DeviceLike, as_device
from .holding import Borrowed, hold
from .resource import postponed
from .stream import Stream, as_stream, innermost, outer_streams


class Graph:
    """A CUDA graph, from `wk.capture()`. It keeps its launches' arrays alive, and owns its temporary memory."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._keep: list[object] = []
        self._borrowed: list[Borrowed] = []
        self._executable: recorders.Executable | None = None

    def replay(self, *, stream: Any = None) -> None:
        """Runs the recorded work in `stream`, or in the current stream."""
        if self._executable is None:
            raise ArgumentError("this graph cannot be replayed: it is closed, or its capture has not ended or failed")
        chosen = as_stream(stream, self.device)
        self._executable.launch(chosen.handle)
        if self._borrowed:
            hold(self.device, chosen.handle, self._borrowed)

    def close(self) -> None:
        """Releases the graph, with the arrays and the temporary memory that it holds."""
        executable, self._executable, self._keep, self._borrowed = self._executable, None, [], []
        if executable:
            executable.close()

    @contextlib.contextmanager
    def _capturing(self) -> Iterator[None]:
        device, stream = self.device, Stream(device=self.device)
        finalizers: list[Callable[[], None]] = []
        with contextlib.ExitStack() as stack:
            stack.callback(lambda: [finalize() for finalize in finalizers])
            stream._enter(self._keep)  # noqa: SLF001
            stack.push(stream)
            stack.callback(postponed.reset, postponed.set(finalizers))
            stack.enter_context(device.backend.during_capture(device.ordinal, stream.handle))
            self._keep += [stream, stack.enter_context(recorders.cupy_pool(device))]
            end = recorders.begin(device, stream.handle)
            try:
                yield
            except BaseException:
                with contextlib.suppress(DriverError):
                    end().close()
                raise
            self._executable = end()
            self._borrowed = [it for it in self._keep if isinstance(it, Borrowed)]


@contextlib.contextmanager
def capture(*, device: DeviceLike = None) -> Iterator[Graph]:
    """Records the block's launches, and torch's and CuPy's, into a graph. None of them runs until `replay()`."""
    graph = Graph(as_device(device))
    backend, ordinal, inner = graph.device.backend, graph.device.ordinal, innermost()
    if (inner and inner.keep is not None) or any(
        backend.is_capturing(ordinal, it) for it in outer_streams(graph.device)
    ):
        raise ArgumentError("captures do not nest")
    with graph._capturing():  # noqa: SLF001
        yield graph
