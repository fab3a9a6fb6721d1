"""One GPU, with its facts read on first use."""

from __future__ import annotations

import operator
from functools import cached_property
from typing import TypeAlias

from ..arch import Target
from ..errors import ArgumentError, DriverError
from . import api


class Device:
    """A GPU. `Device(0)` is the first, and `with device:` makes one the thread's current device."""

    ordinal: int
    """Its index among the GPUs that the process can see."""
    backend: api.Backend
    _attributes: dict[str, int]

    def __new__(cls, ordinal: int = 0) -> Device:
        try:
            return device_of(api.active(), operator.index(ordinal))
        except TypeError:
            raise ArgumentError(f"a device is given by its ordinal, such as 0, got {ordinal!r}") from None

    @staticmethod
    def current() -> Device:
        """This thread's current device, whether warpkiln, torch or CuPy set it. The default is device 0."""
        return Device(api.active().current_device())

    @staticmethod
    def count() -> int:
        """How many GPUs there are: 0 on a machine with no GPU or no driver."""
        try:
            return api.active().device_count()
        except DriverError as error:
            if error.status not in (None, "CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_STUB_LIBRARY"):
                raise
            return 0

    @cached_property
    def name(self) -> str:
        """The product's name, such as "NVIDIA H200"."""
        return self.backend.name(self.ordinal)

    @cached_property
    def uuid(self) -> str:
        """Identifies the GPU, or the MIG instance, in every process, whatever its ordinal is there.

        It is what `nvidia-smi -L` shows after "GPU-" or "MIG-". A device on the CPU has one that follows from its name.
        """
        import uuid

        return str(uuid.UUID(bytes=self.backend.uuid(self.ordinal)))

    @cached_property
    def total_memory(self) -> int:
        """The size of its memory in bytes, used or not. For a device on the CPU it is the machine's."""
        return self.backend.total_memory(self.ordinal)

    @cached_property
    def target(self) -> Target:
        """The best target that the compiler can build and this device can run."""
        return self.backend.target(self.ordinal)

    @property
    def compute_capability(self) -> tuple[int, int]:
        """The major and minor version, such as (9, 0)."""
        return self.attribute("compute_capability_major"), self.attribute("compute_capability_minor")

    @property
    def sm_count(self) -> int:
        """The number of multiprocessors."""
        return self.attribute("multiprocessor_count")

    @property
    def clock_rate(self) -> int:
        """The multiprocessors' peak clock, in Hz."""
        return self.attribute("clock_rate") * 1000

    @property
    def max_shared_bytes(self) -> int:
        """The most shared memory that a block can have, after opting in."""
        return self.attribute("max_shared_memory_per_block_optin")

    def attribute(self, name: str) -> int:
        """A CU_DEVICE_ATTRIBUTE_ value in the driver's own unit, by its name in any case, such as "l2_cache_size"."""
        key = str(name).upper().removeprefix("CU_DEVICE_ATTRIBUTE_")
        if key not in self._attributes:
            self._attributes[key] = self.backend.attribute(self.ordinal, key)
        return self._attributes[key]

    def synchronize(self) -> None:
        """Waits for all of the device's streams."""
        self.backend.synchronize(self.ordinal)

    def __enter__(self) -> Device:
        self.backend.push_device(self.ordinal)
        return self

    def __exit__(self, *exception: object) -> None:
        self.backend.pop_device()

    def __reduce__(self) -> tuple[type[Device], tuple[int]]:
        return Device, (self.ordinal,)

    def __repr__(self) -> str:
        return f"<Device {self.ordinal}: {self.name}>"


DeviceLike: TypeAlias = Device | int | None


def device_of(backend: api.Backend, ordinal: int) -> Device:
    if ordinal not in backend.devices:
        if ordinal not in range(count := backend.device_count()):
            raise DriverError(f"there is no device {ordinal}: the driver sees {count}", "CUDA_ERROR_INVALID_DEVICE")
        device = object.__new__(Device)
        device.ordinal, device.backend, device._attributes = ordinal, backend, {}
        backend.devices.setdefault(ordinal, device)
    return backend.devices[ordinal]


def as_device(device: DeviceLike) -> Device:
    """What a `device=` argument means."""
    if device is None:
        return Device.current()
    return device if isinstance(device, Device) else Device(device)
