"""How a kernel reaches an array: by a pointer, in place through its strides, or by way of a contiguous copy."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ...errors import ArgumentError
from ...runtime.sequences import Record
from . import strides, types, walk
from .call import Call
from .operands import Operand, distance, merged
from .unit import Unit

_COPIED_FROM = 1 << 20
"""Below so many items, a transposing copy costs more than reading across the grain does."""
_WARP_REACH = 8
"""A warp still reads whole sectors if no more than so many items come between neighbours in memory."""
NOTHING = Record(np.zeros((), [("unused", np.uint8)])[()], {})  # type: ignore[arg-type]


class Access(NamedTuple):
    arguments: list[Any]
    types: list[str]
    """Their C++ types, which are a kernel's last template arguments. It needs none where all are pointers."""

    @property
    def suffix(self) -> str:
        return "".join(f", {it}" for it in self.types)


def in_order(call: Call, unit: Unit, *arrays: tuple[Operand | None, str], may_copy: bool = True) -> Access:
    """For a kernel that takes flat arrays in C order. Each is given with its items' C++ type, const for an input.

    If one has strides then all are `Strided`, so that there are only two forms of the kernel.
    """
    operands = [
        _coalesced(call, it, is_input=item.startswith("const ")) if it and may_copy else it for it, item in arrays
    ]
    if all(it is None or is_contiguous(call, it) for it in operands):
        return Access(operands, [])
    unit.include("collectives/strided.cuh")
    pairs = [
        strides.strided(it, item) if it else (None, f"{item}*") for it, (_, item) in zip(operands, arrays, strict=True)
    ]
    return Access([argument for argument, _ in pairs], [name for _, name in pairs])


def in_any_order(operand: Operand, *others: Operand) -> list[Operand]:
    """Views in the order of the first one's memory, for work whose result does not depend on the order."""
    if operand.strides is None:
        return [operand, *others]
    order = operand.from_far_to_near(range(len(operand.shape)))
    return [it.along(order) for it in (operand, *others)]


def is_contiguous(call: Call, operand: Operand) -> bool:
    """A plan lays out both answers, since a smaller view of the same kind may have either."""
    if operand.strides is None:
        return True
    if call.is_planned:
        call.met_strides = True
        return call.plans_contiguous
    return operand.size == 0 or [it.strides for it in merged(operand)] == [(operand.dtype.itemsize,)]


def contiguous(call: Call, operand: Operand, into: Operand | None = None) -> Operand:
    """An input itself, or else a copy of it, in `into` or in the workspace."""
    if is_contiguous(call, operand):
        return operand if operand.strides is None else operand.viewed(operand.shape)
    copied = into.viewed(operand.shape) if into else call.temporary(operand.dtype, operand.shape)
    _copy(call, copied, operand)
    return copied


def contiguous_result(call: Call, result: Operand) -> Operand:
    """A result itself, or else a part of the workspace that is copied to it at the end."""
    if is_contiguous(call, result):
        return result if result.strides is None else result.viewed(result.shape)
    return call.written_back(result)


def offsets_of(call: Call, x: Operand, axis: Any, offsets: Any) -> Operand | None:
    """The boundaries of segments of `x`, if there are any."""
    if offsets is None:
        return None
    cuts = call.input(offsets, "offsets")
    if cuts.dtype.kind not in "iu" or len(cuts.shape) != 1 or not cuts.size:
        raise ArgumentError(
            f"offsets must be n + 1 integers along one axis, got {cuts.dtype} of the shape {cuts.shape}"
        )
    if axis is not None and (len(x.shape) != 1 or axis not in (0, -1)):
        raise ArgumentError("offsets divide the flattened array, so they do not go with axis")
    return contiguous(call, cuts)


def write_back(call: Call) -> None:
    for result, source in reversed(call.pending):
        _copy(call, result, source.viewed(result.shape))


def _coalesced(call: Call, operand: Operand, *, is_input: bool) -> Operand:
    """Copies an array whose C order goes across the grain of its memory."""
    if call.is_frugal or is_contiguous(call, operand) or operand.size < _COPIED_FROM:
        return operand
    axes = merged(operand)
    nearest = min(range(len(axes)), key=lambda axis: distance(axes[axis].strides[0]))
    if axes[-1].strides[0] == 0 or math.prod(it.extent for it in axes[nearest + 1 :]) <= _WARP_REACH:
        return operand
    copied = contiguous(call, operand) if is_input else contiguous_result(call, operand)
    return operand if call.is_planned else copied


def _copy(call: Call, to: Operand, source: Operand) -> None:
    """In words, so that all types of one size share a kernel."""
    dtype = to.dtype
    for offset, size in types.field_runs(dtype) if to.has_other_fields else [(0, dtype.itemsize)]:
        word = np.dtype(f"u{math.gcd(types.alignment(dtype), offset, size, 8)}")
        inner = [(size // word.itemsize, word.itemsize)] * (size > word.itemsize)
        views = [
            it.viewed(
                [*it.shape, *(extent for extent, _ in inner)],
                [*it.byte_strides, *(stride for _, stride in inner)],
                offset=offset,
                dtype=word,
            )
            for it in (to, source)
        ]
        walk.launch(call, Unit("collectives/walk.cuh"), "wk::Copy", NOTHING, views[:1], views[1:])
