"""The arrays of a call, and views of them. Their sizes, strides and addresses may be traced."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...arrays.description import Description
from ...errors import ArgumentError
from ...runtime.sequences import Given
from .types import Type

_FAR = 1 << 62


class Scratch(NamedTuple):
    """A part of the workspace. It holds garbage at the start."""

    offset: int
    size: int


class Axis(NamedTuple):
    """One axis of several arrays."""

    extent: int
    strides: tuple[int, ...]


@dataclasses.dataclass(eq=False)
class Operand:
    """An input or a result. A result that the caller gave no array for gets one when the call runs."""

    name: str
    dtype: Type
    shape: tuple[int, ...]
    given: Given | None = None
    address: int | None = None
    is_readonly: bool = False
    strides: tuple[int, ...] | None = None
    """In bytes. None means contiguous."""
    within: tuple[Operand | Scratch, int] | None = None
    """For a view: whose memory it is, and the bytes from there to its first item."""
    has_other_fields: bool = False
    """Whether the gaps between its fields may be fields of another array."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def byte_strides(self) -> tuple[int, ...]:
        if self.strides is not None:
            return self.strides
        return tuple(self.dtype.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def viewed(
        self, shape: Sequence[int], strides: Sequence[int] | None = None, *, offset: int = 0, dtype: Type | None = None
    ) -> Operand:
        whole, before = self.within or (self, 0)
        return Operand(
            self.name,
            self.dtype if dtype is None else dtype,
            tuple(shape),
            address=None if self.address is None else self.address + offset,
            strides=None if strides is None else tuple(strides),
            within=(whole, before + offset),
        )

    def rows(self, first: int, count: int, length: int) -> Operand:
        return self.viewed((count, length), offset=first * length * self.dtype.itemsize)

    def along(self, axes: Sequence[int]) -> Operand:
        """The view that has these axes, in this order, and stays at the start of the others."""
        if list(axes) == list(range(len(self.shape))):
            return self
        strides = self.byte_strides
        return self.viewed([self.shape[axis] for axis in axes], [strides[axis] for axis in axes])

    def moved_last(self, axis: int) -> Operand:
        return self.along([*(other for other in range(len(self.shape)) if other != axis), axis])

    def broadcast(self, shape: Sequence[int]) -> Operand:
        if self.shape == tuple(shape):
            return self
        added = len(shape) - len(self.shape)
        own = zip(self.shape, shape[added:], self.byte_strides, strict=True)
        return self.viewed(shape, [0] * added + [stride if extent == full else 0 for extent, full, stride in own])

    def from_far_to_near(self, axes: Sequence[int]) -> list[int]:
        """These axes in the order that walks memory best."""
        strides = self.byte_strides
        return sorted(axes, key=lambda axis: -distance(strides[axis] if self.shape[axis] > 1 else 0))


class Outline:
    """An array's type and shape, without its memory."""

    def __init__(self, description: Description, dtype: Any, base: Outline | None = None) -> None:
        self.dtype, self.base, self._description = dtype, base, description._replace(address=0, owner=None)

    def __warpkiln_array__(self) -> Description:
        return self._description

    __array_interface__ = None  # It counts as an array.


def distance(stride: int) -> int:
    """A stride of 0 reads nothing new, so it is no reason to make an axis the innermost."""
    return abs(stride) or _FAR


def merged(*operands: Operand) -> list[Axis]:
    """As few axes as walk these arrays of one shape in C order, the outermost first. There is at least one."""
    axes: list[Axis] = []
    for extent, *strides in zip(operands[0].shape, *(it.byte_strides for it in operands), strict=True):
        if extent == 1:
            continue
        if axes and all(outer == extent * inner for outer, inner in zip(axes[-1].strides, strides, strict=True)):
            extent *= axes.pop().extent
        axes.append(Axis(extent, tuple(strides)))
    return axes or [Axis(1, tuple(it.dtype.itemsize for it in operands))]


def broadcast_shape(operands: Sequence[Operand]) -> tuple[int, ...]:
    shape = list(operands[0].shape)
    for operand in operands[1:]:
        shape = [*operand.shape[: max(len(operand.shape) - len(shape), 0)], *shape]
        for axis, extent in enumerate(operand.shape, len(shape) - len(operand.shape)):
            if shape[axis] == extent or extent == 1:
                continue
            if shape[axis] != 1:
                shapes = " and ".join(f"{it.shape} for {it.name}" for it in operands)
                raise ArgumentError(f"the shapes do not broadcast: got {shapes}")
            shape[axis] = extent
    return tuple(shape)


def axis_of(x: Operand, axis: Any) -> int:
    """From 0."""
    count = len(x.shape)
    if isinstance(axis, bool) or not hasattr(axis, "__index__") or not -count <= operator.index(axis) < count:
        wanted = f"an integer from {-count} to {count - 1}" if count else "None"
        raise ArgumentError(f"axis must be {wanted}, got {axis!r} for the shape {x.shape}")
    return operator.index(axis) % count


def axes_of(x: Operand, axis: Any) -> list[int]:
    """For an `axis` that may also be None or a tuple."""
    if axis is None:
        return list(range(len(x.shape)))
    axes = sorted(axis_of(x, it) for it in (axis if isinstance(axis, tuple | list) else [axis]))
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"axis names one axis twice: got {axis!r} for the shape {x.shape}")
    return axes
