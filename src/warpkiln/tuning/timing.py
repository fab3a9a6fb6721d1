"""How long a call keeps the device busy."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ..arrays import empty
from ..builds import Origin
from ..compilers import Source
from ..driver import Device, Event, Stream, api
from ..driver.device import DeviceLike, as_device
from ..errors import ArgumentError
from ..runtime import Kernel
from ..runtime.module import module_of

_MIN_SAMPLES, _MAX_SAMPLES = 5, 1000
_HOLD_NS, _LONGEST_HOLD_NS = 100_000, 2_000_000


@dataclass(frozen=True, slots=True)
class Timing:
    """The device's time for each of several calls, in seconds."""

    samples: tuple[float, ...] = field(repr=False)
    """The time of each call."""

    @property
    def median(self) -> float:
        """The median of the samples."""
        ordered = sorted(self.samples)
        return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2

    @property
    def minimum(self) -> float:
        """The shortest of the samples."""
        return min(self.samples)

    def __float__(self) -> float:
        return self.median

    def __repr__(self) -> str:
        return f"<Timing: median {self.median * 1e6:.1f} µs, least {self.minimum * 1e6:.1f} µs, of {len(self.samples)}>"


def benchmark(
    function: Callable[[], object], *, seconds: float = 0.1, cold: bool = True, device: DeviceLike = None
) -> Timing:
    """Calls `function` again and again for about `seconds`, and times its work on the device with events.

    It runs inside a stream of its own, which is torch's and CuPy's current one too; work that it sends to another
    stream is not timed. With `cold`, each call finds none of its data in the L2 cache.
    """
    if not callable(function):
        raise ArgumentError(f"benchmark takes something to call, such as a lambda, got {function!r}")
    chosen = as_device(device)
    with Stream(device=chosen) as stream:
        function()  # Compiles and loads.
        stream.synchronize()
        began = time.perf_counter_ns()
        function()
        watch = Stopwatch(stream, cold, min(2 * (time.perf_counter_ns() - began) + _HOLD_NS, _LONGEST_HOLD_NS))
        samples: list[float] = []
        deadline = time.perf_counter() + seconds
        while len(samples) < _MIN_SAMPLES or (time.perf_counter() < deadline and len(samples) < _MAX_SAMPLES):
            samples.append(watch.time(function))
    return Timing(tuple(samples))


class Stopwatch:
    """Times single calls in `stream`, which must be the current one. `hold_ns` is how long queueing one may take."""

    def __init__(self, stream: Stream, cold: bool = True, hold_ns: int = _HOLD_NS) -> None:
        self._stream = stream
        self._start, self._end = (Event(timing=True, device=stream.device) for _ in range(2))
        self._prepare = _preparation(stream.device, cold, hold_ns)
        self._prepare()

    def time(self, function: Callable[[], object]) -> float:
        self._prepare()
        self._start.record(stream=self._stream)
        function()
        return self._end.record(stream=self._stream).seconds_since(self._start)


def _preparation(device: Device, cold: bool, hold_ns: int) -> Callable[[], None]:
    if device.backend.memory != api.CUDA_MEMORY:
        return lambda: None  # The simulator has no cache to empty, and its launches end before they return.
    count = 3 * device.attribute("l2_cache_size") // 16 if cold else 0
    step = _kernel().configure(grid=4 * device.sm_count if cold else 1, block=512)
    return functools.partial(step, empty(4 * count + 4, "uint32", device=device), count, hold_ns)


@functools.cache
def _kernel() -> Kernel:
    """prepare.ptx, which the driver compiles. It needs no building, so no recording hears of it."""
    from ..builds.imported import Imported

    source = Source.read(os.path.join(os.path.dirname(__file__), "prepare.ptx"))
    return module_of(Origin(source, only=Imported(assembles=False))).kernel("prepare(uint4*, long long, long long)")
