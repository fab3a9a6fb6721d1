"""Where host arrays would lie on a GPU, whose allocations start at a multiple of 256 bytes and not, as here, of 16."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..driver.api import Extent

_ON_GPU, _ON_HOST, _SECTOR_BYTES = 256, 16, 32


def shifts(extents: Sequence[Extent]) -> list[tuple[int, int, int]]:
    """Each array's address and size, and by how much to lower it. The first that holds an address counts."""
    arrays = [(it.address, it.size, _start(it)) for it in extents if it.size]
    raw = sorted(((it.address, 1 << 40, it.address) for it in extents if it.size is None), reverse=True)
    return [(address, size, start % _ON_GPU // _ON_HOST * _ON_HOST) for address, size, start in (*arrays, *raw)]


def _start(it: Extent) -> int:
    """Of the allocation, so that a view keeps its offset. An array that the user seems to have aligned is its own."""
    whole: Any = it.owner
    while (base := getattr(whole, "base", None)) is not None:
        whole = base
    if hasattr(whole, "untyped_storage"):
        start = int(whole.untyped_storage().data_ptr())
    else:
        start = whole.ctypes.data if hasattr(whole, "ctypes") else 0
    is_cut_from_bytes = getattr(whole, "itemsize", 0) == 1 < getattr(it.owner, "itemsize", 0)
    return it.address if it.address % (_SECTOR_BYTES if is_cut_from_bytes else _ON_GPU) == 0 else start
