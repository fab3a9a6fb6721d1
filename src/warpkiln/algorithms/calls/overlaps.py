"""Whether arrays share memory."""

from __future__ import annotations

import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...runtime.sequences import least, most
from .operands import Operand, merged

_MAX_WORK: Any = 100_000  # The candidates that NumPy may try. Arrays that need more count as overlapping.


def overlap(first: Operand, second: Operand) -> bool:
    if first.address is None or second.address is None:
        return False
    (start, end), (other_start, other_end) = _span(first), _span(second)
    if most(start, other_start) >= least(end, other_end):
        return False
    if first.strides is None and second.strides is None:
        return True
    return same_items(first, second) or not (_interleave(first, second) or _are_apart(first, second))


def same_items(first: Operand, second: Operand) -> bool:
    if (first.address, first.dtype.itemsize, first.size) != (second.address, second.dtype.itemsize, second.size):
        return False
    return (first.strides is None and second.strides is None) or merged(first) == merged(second)


def overlaps_itself(operand: Operand) -> bool:
    """True unless each axis steps past all that lies along the nearer ones."""
    if operand.strides is None:
        return False
    reach = operand.dtype.itemsize
    for stride, extent in sorted((abs(it.strides[0]), it.extent) for it in merged(operand)):
        if stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def _span(operand: Operand, axes: Iterable[tuple[int, int]] | None = None) -> tuple[int, int]:
    """The lowest address and the end, along all axes or along these extents and strides."""
    assert operand.address is not None
    if axes is None and operand.strides is None:
        return operand.address, operand.address + operand.nbytes
    axes = zip(operand.shape, operand.byte_strides, strict=True) if axes is None else axes
    reaches = [(extent - 1) * stride for extent, stride in axes]
    below, above = sum(least(it, 0) for it in reaches), sum(most(it, 0) for it in reaches)
    return operand.address + below, operand.address + above + operand.dtype.itemsize


def _interleave(first: Operand, second: Operand) -> bool:
    """Whether they keep to different parts of some period, as two slices of columns or two fields do."""
    axes = [[(it.extent, it.strides[0]) for it in merged(operand)] for operand in (first, second)]
    for period in (abs(stride) for own in axes for _, stride in own if stride):
        (start, end), (other_start, other_end) = (
            _span(operand, [it for it in own if it[1] % period])
            for operand, own in zip((first, second), axes, strict=True)
        )
        gap = (other_start - start) % period
        if end - start <= gap and gap + other_end - other_start <= period:
            return True
    return False


def _are_apart(first: Operand, second: Operand) -> bool:
    """NumPy's exact answer. It holds only for these very sizes and this distance, so it comes last."""

    def outline(operand: Operand) -> np.ndarray:
        assert operand.address is not None and first.address is not None
        interface = {
            "data": (int(operand.address - first.address) + (1 << 62), True),
            "shape": tuple(map(int, operand.shape)),
            "strides": tuple(map(int, operand.byte_strides)),
            "typestr": f"V{operand.dtype.itemsize}",
        }
        return np.asarray(types.SimpleNamespace(__array_interface__=interface))

    return not np.may_share_memory(outline(first), outline(second), max_work=_MAX_WORK)
