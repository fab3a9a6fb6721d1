"""`take`. The kernel is in take.cuh."""

from __future__ import annotations

from typing import Any

from ...errors import ArgumentError
from ..calls import strides, walk
from ..calls.call import Call
from ..calls.operands import Operand, axis_of, broadcast_shape
from ..calls.signatures import OneResult
from ..calls.unit import Unit


@OneResult
def take(
    call: Call,
    x: Any,
    indices: Any,
    axis: int | None = -1,
    *,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """The items of `x` at `indices` along an axis, as `numpy.take_along_axis`. The other axes broadcast.

    A negative index counts from the end, and one that is out of range gives 0. With `axis=None` the indices may have
    any shape, and are into the flattened `x`.
    """
    items, places = call.input(x, "x"), call.input(indices, "indices")
    if places.dtype.kind not in "iu":
        raise ArgumentError(f"indices must be integers, got {places.dtype}")
    if axis is None:
        line, starts = items, items.along([])
    elif len(places.shape) != len(items.shape):
        raise ArgumentError(
            f"indices must have as many axes as x, got the shapes {places.shape} and {items.shape}; "
            "to take whole rows, write take(x, indices[:, None], axis=0)"
        )
    else:
        line, starts = items.along([at := axis_of(items, axis)]), _with_one_along(items, at)
    shape = broadcast_shape([starts, places])
    result = call.result(out, items.dtype, shape, may_be=[places])

    room = strides.room_for(line)
    value, inputs = (
        strides.words(line.size, *strides.axes(line, room)),
        [it.broadcast(shape) for it in (starts, places)],
    )
    walk.launch(call, Unit("take.cuh"), f"wk::Take<{room}>", value, [result], inputs, max_items=8)


def _with_one_along(x: Operand, axis: int) -> Operand:
    return x.viewed([1 if at == axis else extent for at, extent in enumerate(x.shape)], x.byte_strides)
