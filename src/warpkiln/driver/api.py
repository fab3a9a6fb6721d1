"""What warpkiln needs of a backend. CUDA's driver is one, and the emulator and the simulator are others.

Devices are ordinals, and every handle and address is an integer.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ..arch import Target
from ..binary import Binary
from ..compilers import DEVICE_CODE
from ..errors import ArgumentError, DriverError

if TYPE_CHECKING:
    from .device import Device

Dim3: TypeAlias = tuple[int, int, int]

HOST_MEMORY, CUDA_MEMORY = 1, 2  # DLPack's device types.
IPC_HANDLE_BYTES = 64

LAUNCH_FUNCTIONS = (
    "cuLaunchKernel",
    "cuLaunchKernelEx",
    "cuCtxGetCurrent",
    "cuCtxPushCurrent_v2",
    "cuCtxPopCurrent_v2",
    "cuStreamIsCapturing",
)


class Layout(NamedTuple):
    """Of an array that is not contiguous."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    item_bytes: int


class Extent(NamedTuple):
    """The memory of one array that a kernel was given."""

    argument: int
    """Its position among the arguments, from 0."""
    address: int
    """The lowest address in the array."""
    size: int | None
    """Bytes from there to its end; None for a raw address."""
    writable: bool
    label: str
    """Such as "argument 2", or "field `y` of argument 1"."""
    layout: Layout | None = None
    owner: object = None
    """What keeps the memory alive."""


class Launch(NamedTuple):
    """A launch that has passed every check, for a backend that runs kernels from Python."""

    name: str
    grid: Dim3
    block: Dim3
    dynamic_shared_bytes: int
    cluster: Dim3 | None
    cooperative: bool
    arguments: Sequence[bytes]
    """Each parameter's value, as the kernel receives it."""
    extents: Sequence[Extent]
    machine_code: Callable[[], tuple[Binary, str]] | None = None
    """Builds what a GPU would run in its place, and gives that with the kernel's symbol there."""


class Entry(NamedTuple):
    """A loaded kernel."""

    handle: int
    max_threads: int
    static_shared_bytes: int
    stack_bytes: int
    cluster: Dim3 | None = None
    """The shape that `__cluster_dims__` fixes."""
    run: Callable[[Launch], None] | None = None
    """Runs it, where the backend has no `cuLaunchKernelEx` for the launcher to call."""


class Tiling(NamedTuple):
    """What a tensor map says. The sequences go from the innermost axis outwards."""

    element: str
    """The end of a CU_TENSOR_MAP_DATA_TYPE_ constant."""
    address: int
    extents: Sequence[int]
    strides: Sequence[int]
    """In bytes, and without the innermost."""
    box: Sequence[int]
    swizzle: int
    l2_promotion: int
    fill_nan: bool


class Backend(ABC):
    memory = CUDA_MEMORY
    """Where the arrays of its kernels live."""
    code = DEVICE_CODE
    """The kind of binary that it loads."""

    def __init__(self) -> None:
        self.devices: dict[int, Device] = {}

    @abstractmethod
    def device_count(self) -> int: ...
    @abstractmethod
    def current_device(self) -> int: ...
    @abstractmethod
    def push_device(self, device: int) -> None: ...
    @abstractmethod
    def pop_device(self) -> None: ...
    @abstractmethod
    def name(self, device: int) -> str: ...
    @abstractmethod
    def total_memory(self, device: int) -> int: ...
    @abstractmethod
    def uuid(self, device: int) -> bytes: ...
    @abstractmethod
    def attribute(self, device: int, name: str) -> int:
        """`name` is the end of a CU_DEVICE_ATTRIBUTE_ constant, such as "MULTIPROCESSOR_COUNT"."""

    @abstractmethod
    def target(self, device: int) -> Target: ...
    @abstractmethod
    def synchronize(self, device: int) -> None: ...

    @abstractmethod
    def allocate(self, device: int, size: int) -> int: ...
    @abstractmethod
    def free(self, device: int, address: int) -> None: ...
    @abstractmethod
    def copy(self, device: int, to: int, source: int, size: int) -> None:
        """Copies in any direction, after all the device's work so far, and returns when that is done."""

    @abstractmethod
    def create_stream(self, device: int, priority: int) -> int: ...
    @abstractmethod
    def destroy_stream(self, device: int, stream: int) -> None: ...
    @abstractmethod
    def stream_device(self, stream: int) -> int: ...
    @abstractmethod
    def synchronize_stream(self, device: int, stream: int) -> None: ...
    @abstractmethod
    def stream_is_done(self, device: int, stream: int) -> bool: ...
    @abstractmethod
    def wait_for_event(self, device: int, stream: int, event: int) -> None: ...

    @abstractmethod
    def create_event(self, device: int, *, timing: bool, blocking: bool, interprocess: bool = False) -> int: ...
    @abstractmethod
    def export_event(self, device: int, event: int) -> bytes:
        """The `IPC_HANDLE_BYTES` with which another process imports it."""

    @abstractmethod
    def import_event(self, device: int, handle: bytes) -> int: ...
    @abstractmethod
    def destroy_event(self, device: int, event: int) -> None: ...
    @abstractmethod
    def record_event(self, device: int, event: int, stream: int) -> None: ...
    @abstractmethod
    def synchronize_event(self, device: int, event: int) -> None: ...
    @abstractmethod
    def event_is_done(self, device: int, event: int) -> bool: ...
    @abstractmethod
    def seconds_between(self, device: int, start: int, end: int) -> float: ...

    @abstractmethod
    def is_capturing(self, device: int, stream: int) -> bool: ...
    @abstractmethod
    def begin_capture(self, device: int, stream: int) -> None: ...
    @abstractmethod
    def end_capture(self, device: int, stream: int) -> int:
        """Gives a graph that is ready to launch."""

    @abstractmethod
    def launch_graph(self, device: int, graph: int, stream: int) -> None: ...
    @abstractmethod
    def destroy_graph(self, device: int, graph: int) -> None: ...

    @abstractmethod
    def load(self, device: int, binary: Binary) -> int:
        """Gives an image with its own copy of the binary's variables."""

    @abstractmethod
    def unload(self, device: int, image: int) -> None: ...
    @abstractmethod
    def entry(self, device: int, image: int, symbol: str) -> Entry: ...
    @abstractmethod
    def variable(self, device: int, image: int, symbol: str) -> tuple[int, int]:
        """Its address and size."""

    def native(self, device: int) -> tuple[int, ...]:
        """For the launcher: the device's context, and the addresses of the functions in `LAUNCH_FUNCTIONS`."""
        return ()

    def allow(self, device: int, entry: Entry, *, dynamic_shared_bytes: int = 0, large_clusters: bool = False) -> None:  # noqa: B027
        """Opts a kernel in to more than every device gives. A backend that needs no opting in does nothing."""

    def allows_pdl(self) -> bool:
        """Whether a launch may ask to start before the one ahead of it has ended, in a capture too."""
        return True

    def adopt(self, device: int, load: Callable[[], int]) -> int:
        """The image that someone else loads. `load` does that, and gives one of its kernels."""
        raise DriverError("host functions that use the device's variables need a real GPU")

    def failure(self, status: int, call: str) -> DriverError:
        """What a status means that came from a call that was made elsewhere, such as one of the `LAUNCH_FUNCTIONS`."""
        return DriverError(f"{call} failed with status {status}")

    def during_capture(self, device: int, stream: int) -> contextlib.AbstractContextManager[None]:
        """Goes around a capture of `stream`, so that other threads' waits can leave it whole."""
        return contextlib.nullcontext()

    def beside_capture(self, device: int) -> contextlib.AbstractContextManager[None]:
        """For calls that are no part of any graph, and would otherwise spoil a capture that is under way."""
        return contextlib.nullcontext()

    def resident_blocks(self, device: int, entry: Entry, threads: int, dynamic_shared_bytes: int) -> int | None:
        """How many blocks of a kernel fit on one multiprocessor at once, if the backend can tell."""
        return None

    def note_export(self, address: int) -> None:  # noqa: B027
        """Another library has been given a view of this memory, and may write it."""

    def pointer_device(self, address: int) -> int:
        """The device whose memory has this address."""
        return self.current_device()

    def allocate_in(self, device: int, size: int, stream: int) -> tuple[int, Callable[[], None]]:
        """Memory that `stream` is the first to use, and the function that frees it once all work so far has run."""
        address = self.allocate(device, size)
        return address, functools.partial(self.free, device, address)

    def pool(self, device: int) -> tuple[int, ...] | None:
        """For the launcher to get scratch by itself: a pool, and the functions that allocate from it and free."""
        return None

    def tensor_map_encoder(self, device: int) -> int:
        """For the launcher: the address of `cuTensorMapEncodeTiled`, or 0."""
        return 0

    def encode_tensor_map(self, device: int, tiling: Tiling) -> bytes:
        raise ArgumentError("a TensorMap needs a GPU, or wk.emulate")


override: ContextVar[Backend | None] = ContextVar("warpkiln_backend", default=None)
contexts_in_use = bytearray(1)
"""Set to 1 before `override` or `stream.scope` is. Until then the launcher does not look at them."""
_default: list[Backend] = []
_make_default: list[Callable[[], Backend]] = []
_lock = threading.Lock()


in_trial: ContextVar[bool] = ContextVar("warpkiln_in_trial", default=False)
"""Whether launches are the tuner's own, which a profile leaves out."""


def active() -> Backend:
    """The backend that this thread's launches and new objects use."""
    return override.get() or default()


def default() -> Backend:
    """The process's backend, which is made on first use."""
    if not _default:
        with _lock:
            if not _default:
                _default.append(_make_default[0]())
    return _default[0]


def set_default(make: Callable[[], Backend]) -> None:
    _make_default[:] = [make]


@contextlib.contextmanager
def using(backend: Backend) -> Iterator[None]:
    contexts_in_use[0] = 1
    token = override.set(backend)
    try:
        yield
    finally:
        override.reset(token)
