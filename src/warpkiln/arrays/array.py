"""A plain array in device memory, for programs that have no framework."""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

from .. import dtypes, native
from ..driver import api, frameworks
from ..driver.device import Device, DeviceLike, as_device
from ..driver.event import Event
from ..driver.resource import Resource
from ..driver.stream import order, outer_streams
from ..errors import ArgumentError
from .description import Description, View
from .libraries import describe, is_array_type, library_of
from .numpy import refuse_mask
from .protocols import MANAGED_MEMORY
from .torch import note_write

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class _Memory(Resource):
    """An array's own."""


class Array:
    """A contiguous array on a device, made by `wk.empty` or `wk.asarray`. torch and CuPy can view it without a copy.

    `shape` is a tuple of its extents, and `device` is the `Device` that holds it.
    """

    def __init__(self, description: Description, device: Device, dtype: Any, producer: int | None = None) -> None:
        """`producer` is the stream in which another library's work on the array may be pending."""
        self.device, self.shape = device, description.shape
        self._scalar, self._given_dtype = description.dtype, dtype
        self._description: Description | None = description
        self._view: View | None = description.view  # The launcher reads this, and without it asks `view_for`.
        self._ready: Event | None = None
        # torch and CuPy reuse memory in the order of the stream that made it. Of any other library nothing is known.
        self._is_borrowed = producer is not None and bool(producer or not _has_streams(description.owner))
        if producer is not None:
            self._view = None
            if not device.backend.is_capturing(device.ordinal, producer):
                self._ready = Event(device=device).record(stream=producer)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its items, as a NumPy dtype."""
        import numpy as np

        # Our own description of a struct has lost its fields.
        structured = self._scalar.code == dtypes.Code.OPAQUE and not isinstance(self._given_dtype, dtypes.DType)
        return np.dtype(self._given_dtype) if structured else self._scalar.numpy()

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of items."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self.size * self._scalar.size

    @property
    def address(self) -> int:
        """The address of its first item, as an integer."""
        return self.__warpkiln_array__().address

    def numpy(self) -> NDArray[Any]:
        """Waits for the device, and returns a copy on the host."""
        import numpy as np

        result = np.empty(self.shape, self.dtype)
        self._copy(result.ctypes.data, self.address)
        return result

    def write(self, values: Any) -> None:
        """Waits for the device, and overwrites the array with host values of the same shape."""
        if self.__warpkiln_array__().readonly:
            raise ArgumentError("this array is read-only")
        host = host_values(values, self.dtype)
        if host.shape != self.shape:
            raise ArgumentError(f"the values must have the shape {self.shape}, got {host.shape}")
        if (it := self.__warpkiln_array__()).in_tensor:
            note_write(it.owner)
        self._copy(self.address, host.ctypes.data)

    def close(self) -> None:
        """Frees the memory, once no graph and no view in another library uses it."""
        self._description = self._view = None

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentError("an array with no axes has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Array {self.shape} of {self._scalar.name} on device {self.device.ordinal}>"

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise ArgumentError("copying to the host is never implicit; call .numpy()")

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device.backend.memory, self.device.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        it, scalar = self.__warpkiln_array__(), self._scalar
        if copy or (dl_device and tuple(dl_device) != self.__dlpack_device__()) or scalar.code == dtypes.Code.OPAQUE:
            raise BufferError("an Array is exported only as it is, on its own device, and DLPack has no structs")
        versioned = bool(max_version and max_version[0] >= 1)
        if it.readonly and not versioned:
            raise BufferError("this Array is read-only, which DLPack cannot say before version 1.0")
        if stream != -1 and it.memory == api.CUDA_MEMORY:
            self._order_before(frameworks.normal(stream or 0))
        self.device.backend.note_export(it.address)
        place = it.address, it.memory, it.device
        return native.make_capsule(it.owner, *place, scalar.code, 8 * scalar.size, it.shape, it.readonly, versioned)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        it = self.__warpkiln_array__()
        # The protocol cannot name bfloat16 or fp8, and a consumer that misses it goes on to DLPack.
        if it.memory != api.CUDA_MEMORY or self.dtype.isbuiltin == 2:
            raise AttributeError("__cuda_array_interface__")
        stream, *_ = sorted(outer_streams(self.device), reverse=True)
        self._order_before(stream)
        layout = {"shape": it.shape, "typestr": self.dtype.str, "descr": self.dtype.descr, "strides": None}
        return {**layout, "data": (it.address, it.readonly), "stream": stream or 1, "version": 3}

    def __warpkiln_array__(self) -> Description:
        if self._description is None:
            raise ArgumentError("this Array has been closed")
        return self._description

    def _use(self, stream: int) -> View:
        view = self.__warpkiln_array__().view
        self._await_producer(stream)
        if self._ready is None and not self._is_borrowed:
            self._view = view
        return view

    def _await_producer(self, stream: int) -> None:
        if ready := self._ready:
            backend, ordinal = self.device.backend, self.device.ordinal
            with backend.beside_capture(ordinal):
                if backend.is_capturing(ordinal, stream):
                    ready.synchronize()  # A graph cannot wait for what is outside it.
                if ready.is_done():
                    self._ready = None
                else:
                    backend.wait_for_event(ordinal, stream, ready.handle)

    def _order_before(self, stream: int) -> None:
        self._await_producer(stream)
        for outer in outer_streams(self.device):
            order(self.device, outer, self.device, stream)

    def _copy(self, to: int, source: int) -> None:
        if self.nbytes:
            self._await_producer(0)
            self.device.backend.copy(self.device.ordinal, to, source, self.nbytes)


def empty(
    shape: SupportsIndex | Sequence[SupportsIndex], dtype: Any = "float32", *, device: DeviceLike = None
) -> Array:
    """Allocates an uninitialised array on a device. `dtype` is a name, or a NumPy or torch dtype."""
    try:
        extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
    except TypeError:
        extents = (-1,)
    scalar = dtypes.resolve(dtype)
    size = math.prod(extents) * scalar.size
    if min(extents, default=0) < 0 or max((*extents, size)) >= 1 << 63:
        raise ArgumentError(f"a shape is made of integers that are neither negative nor absurd, got {shape!r}")
    chosen = as_device(device)
    address = chosen.backend.allocate(chosen.ordinal, size) if size else 0
    return _owning(address, functools.partial(chosen.backend.free, chosen.ordinal, address), extents, dtype, chosen)


def empty_in_stream(dtype: np.dtype[Any], device: Device, shape: tuple[int, ...], stream: int) -> Array:
    """A new array that work in `stream` is about to write. It comes from the backend's pool, if there is one."""
    size = math.prod(shape) * dtype.itemsize
    address, free = device.backend.allocate_in(device.ordinal, size, stream) if size else (0, None)
    return _owning(address, free, shape, dtype, device)


def _owning(address: int, free: Callable[[], None] | None, shape: tuple[int, ...], dtype: Any, device: Device) -> Array:
    memory, place = _Memory(address, free) if address else None, (address, device.backend.memory, device.ordinal)
    return Array(Description(*place, dtypes.resolve(dtype), shape, None, False, memory), device, dtype)


def asarray(values: Any, dtype: Any = None, *, device: DeviceLike = None) -> Array:
    """Copies host values to a device. For an array that is already on a GPU, returns a view instead."""
    found = describe(values) if is_array_type(type(values)) and not _is_numpy(values) else None
    if found and (found.memory != api.HOST_MEMORY or isinstance(values, Array)):
        same = dtype is None or dtypes.resolve(dtype) == found.dtype
        if not (same and found.contiguous and (device is None or as_device(device).ordinal == found.device)):
            raise ArgumentError("an array on a device is viewed as it is: contiguous, with its own dtype and device")
        if isinstance(values, Array):
            return values
        library = library_of(type(values))
        producer = frameworks.STREAMS[library](found.device) if library in frameworks.STREAMS else 0
        return Array(
            found._replace(strides=None), Device(found.device), getattr(values, "dtype", found.dtype), producer
        )
    if dtype is not None and (scalar := dtypes.resolve(dtype)).code != dtypes.Code.OPAQUE:
        dtype = scalar.numpy()
    host = host_values(values, dtype)
    array = empty(host.shape, host.dtype, device=device)
    array.write(host)
    return array


def view_for(array: Any, stream: int) -> View:
    """What the launcher needs of an array, whose producer's pending work is put before `stream`."""
    if isinstance(array, Array):
        return array._use(stream)  # noqa: SLF001
    backend = api.active()
    device = device_of_array(array) if stream and backend.memory == api.CUDA_MEMORY else -1
    if device < 0 or not backend.is_capturing(device, stream):
        return describe(array, stream).view
    with backend.beside_capture(device):  # A graph cannot wait for what is outside it, so the host does.
        view = describe(array).view
        backend.synchronize_stream(device, 0)
    return view


def device_of_array(array: Any) -> int:
    """The ordinal of the GPU that holds an array; -1 if none does, or if the array is one that cannot be used."""
    try:
        if hasattr(array, "__dlpack_device__"):
            memory, device = array.__dlpack_device__()
            return int(device) if memory in (api.CUDA_MEMORY, MANAGED_MEMORY) else -1
        return api.active().pointer_device(array.__cuda_array_interface__["data"][0])
    except (AttributeError, BufferError, RuntimeError, ValueError):
        return -1


def host_values(values: Any, dtype: Any) -> NDArray[Any]:
    """`values` as a contiguous NumPy array. Floats may be rounded, but nothing is truncated or wrapped round."""
    import numpy as np

    refuse_mask(values)
    try:
        structured = dtype is not None and np.dtype(dtype).names
        given = np.asarray(values, dtype if structured else None)
        # NumPy would parse text, and take None for NaN.
        if given.dtype.kind in "OSU" and not all(isinstance(item, numbers.Number) for item in given.flat):
            raise ValueError("they are not all numbers")
        with np.errstate(invalid="ignore"):
            if given.dtype.kind == "c" and dtype is not None and np.dtype(dtype).kind != "c":
                raise ValueError("they are complex")
            host: NDArray[Any] = np.asarray(values, dtype, order="C")
        if host.dtype.kind in "biu" and host.dtype != given.dtype and not np.array_equal(host, given):
            raise ValueError("that type cannot hold them all")
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise ArgumentError(
            f"cannot make {'an' if dtype is None else f'a {dtype}'} array of these values: {error}"
        ) from None
    return host


def _has_streams(owner: object) -> bool:
    return library_of(type(owner)) in frameworks.STREAMS


def _is_numpy(values: Any) -> bool:
    return type(values).__module__ == "numpy"
