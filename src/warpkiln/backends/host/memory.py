"""The memory of a device on the CPU, and which of the process's memory a launch may touch."""

from __future__ import annotations

import ctypes
import dataclasses
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...driver.api import Launch, Layout
from ...errors import DriverError

_ALIGNMENT = 256  # As cudaMalloc gives.
_GAP = 4096  # On each side of an allocation, so that an overrun does not land in the next one.
_POISON = 0xFF
_MAX_POISONED = 256 << 20  # Filling more would take real memory for pages that may never be used.

_libc = ctypes.CDLL(None)
_libc.calloc.argtypes, _libc.calloc.restype = [ctypes.c_size_t, ctypes.c_size_t], ctypes.c_void_p
_libc.free.argtypes = [ctypes.c_void_p]


class Region(NamedTuple):
    address: int
    size: int
    writable: bool
    name: str
    """For messages. A symbol stands in backquotes. An empty one is not worth naming."""

    layout: Layout | None = None

    def overlaps(self, other: Region) -> bool:
        return self.address < other.address + other.size and other.address < self.address + self.size


@dataclasses.dataclass
class _Allocation:
    start: int
    size: int
    is_tracked: bool = True
    """Whether every write so far has been the emulator's, and so is in `written`."""
    written: int = 0
    """The address of a bit for each byte, once the emulator has asked for it."""


# One heap serves every target, since host arrays pass freely between them.
_allocations: dict[int, _Allocation] = {}


def allocate(size: int) -> int:
    """Memory that holds NaNs, since a kernel that counts on zeros fails on a GPU only now and then."""
    start = _libc.calloc(1, size + 2 * _GAP + _ALIGNMENT) if size < 1 << 62 else None
    if not start:
        raise DriverError(f"cannot allocate {size} bytes: the host is out of memory", "CUDA_ERROR_OUT_OF_MEMORY")
    address: int = (start + _GAP + _ALIGNMENT) // _ALIGNMENT * _ALIGNMENT
    ctypes.memset(address, _POISON, min(size, _MAX_POISONED))
    _allocations[address] = _Allocation(start, size)
    return address


def free(address: int) -> None:
    it = _allocations.pop(address)
    _libc.free(it.start)
    _libc.free(it.written)


def note_writes(address: int) -> None:
    """Something else than the emulator may write the allocation that has this address."""
    if found := _allocation_at(address):
        found[1].is_tracked = False


def written_bits(address: int) -> tuple[int, int]:
    """Where the emulator notes which bytes it has written, and the address of the first. Zeros if that is not known."""
    start, it = _allocation_at(address) or (0, None)
    if it is None or not it.is_tracked:
        return 0, 0
    it.written = it.written or _libc.calloc(1, it.size // 8 + 1) or 0
    return it.written, start


def _allocation_at(address: int) -> tuple[int, _Allocation] | None:
    if address in _allocations:
        return address, _allocations[address]
    return next((it for it in _allocations.copy().items() if 0 <= address - it[0] < it[1].size), None)


def reachable(launch: Launch, variables: Sequence[Region] = ()) -> list[Region]:
    """The array arguments, the module's `variables`, and the allocations that a pointer could lead to."""
    arrays = [
        Region(extent.address, extent.size, extent.writable, extent.label, extent.layout)
        for extent in launch.extents
        if extent.size is not None
    ]
    # The rest of an allocation that an argument is a slice of is out of bounds, unless something else points into it.
    described = {extent.argument for extent in launch.extents if extent.size is not None}
    pointers = [
        word for index, value in enumerate(launch.arguments) if index not in described for word in _words(value)
    ]
    pointers += [extent.address for extent in launch.extents if extent.size is None]
    allocations = [Region(address, it.size, True, "a wk.Array") for address, it in _allocations.copy().items()]
    allowed = [
        allocation
        for allocation in allocations
        if not any(map(allocation.overlaps, arrays)) or any(_points_into(word, allocation) for word in pointers)
    ]
    foreign = [
        _mapping_at(extent.address, f"the memory around {extent.label}")
        for extent in launch.extents
        if extent.size is None and not any(_points_into(extent.address, allocation) for allocation in allocations)
    ]
    return [*arrays, *filter(None, foreign), *variables, *reversed(allowed)]


def _words(value: bytes) -> Iterator[int]:
    return (word for (word,) in struct.iter_unpack("Q", value[: len(value) // 8 * 8]))


def _points_into(address: int, region: Region) -> bool:
    return region.address <= address <= region.address + region.size


def _mapping_at(address: int, name: str) -> Region | None:
    """Nothing tells where the data at a raw address ends, so only the operating system's bounds hold."""
    found = None
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, permissions = line.split(maxsplit=2)[:2]
            start, end = (int(bound, 16) for bound in span.split(b"-"))
            writable = permissions.startswith(b"rw")
            if start <= address < end and permissions.startswith(b"r"):
                found = Region(start, end - start, writable, name)
            elif found and start == found.address + found.size and writable and found.writable:
                found = found._replace(size=end - found.address)  # One array may span several mappings.
    return found
