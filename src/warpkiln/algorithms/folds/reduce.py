"""`reduce`, `argmin` and `argmax`. reduce_rows.py and columns.py lay out the kernels."""

from __future__ import annotations

from typing import Any

from ...errors import ArgumentError
from ..calls import access, types
from ..calls.call import Call, Segments
from ..calls.operands import Operand, axes_of, axis_of
from ..calls.operations import Operation
from ..calls.params import Params
from ..calls.signatures import OneResult
from ..calls.unit import Unit
from . import columns, operators, reduce_rows
from .operators import Fold


@OneResult
def reduce(
    call: Call,
    x: Any,
    op: Operation = "sum",
    *,
    init: Any = None,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    transform: Operation | None = None,
    params: Params = None,
    dtype: Any = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """Combines the items of `x`: all of them, those along `axis`, or those of each segment between `offsets`.

    `op` is sum, prod, min, max, any, all, and, or, xor, a ufunc such as `np.maximum`, or an associative function of two
    items, in Python or as a C++ expression in `a` and `b`. Each item goes through `transform` first.
    """
    items, unit = call.input(x, "x"), Unit("reduce.cuh")
    axes, cuts = axes_of(items, axis), access.offsets_of(call, items, axis, offsets)
    fold = operators.declare(call, unit, items.dtype, op, init, transform, params, dtype, out)
    if not fold.has_seed and (isinstance(op, str) or cuts or not items.along(axes).size):
        raise ArgumentError("this op needs init, which is also the result for no items")
    _lay_out(call, unit, fold, items, axes, cuts, out, keepdims=bool(keepdims))


@OneResult
def argmin(
    call: Call,
    x: Any,
    *,
    axis: int | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    index_dtype: Any = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """The index of the first smallest item, or of the first NaN. In a segment it counts from the segment's start."""
    _find(call, "min", x, axis, offsets, index_dtype, out, keepdims=bool(keepdims))


@OneResult
def argmax(
    call: Call,
    x: Any,
    *,
    axis: int | None = None,
    keepdims: bool = False,
    offsets: Any = None,
    index_dtype: Any = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """The index of the first largest item, or of the first NaN. In a segment it counts from the segment's start."""
    _find(call, "max", x, axis, offsets, index_dtype, out, keepdims=bool(keepdims))


def _find(call: Call, op: str, x: Any, axis: Any, offsets: Any, index_dtype: Any, out: Any, *, keepdims: bool) -> None:
    items, unit = call.input(x, "x"), Unit("reduce.cuh")
    types.require_numbers(items.dtype, "x")
    axes, cuts = (
        axes_of(items, axis if axis is None else axis_of(items, axis)),
        access.offsets_of(call, items, axis, offsets),
    )
    length = items.along(axes).size
    if not cuts and length == 0:
        raise ArgumentError(f"there is no {op} of no items, and x has the shape {items.shape}")
    fold = operators.declare_index(call, unit, items.dtype, op, call.index_type(index_dtype, out, length - 1))
    _lay_out(call, unit, fold, items, axes, cuts, out, keepdims=keepdims)


def _lay_out(
    call: Call,
    unit: Unit,
    fold: Fold,
    x: Operand,
    axes: list[int],
    offsets: Operand | None,
    out: Any,
    *,
    keepdims: bool,
) -> None:
    if offsets:
        if keepdims:
            raise ArgumentError("keepdims keeps the axes that are reduced, so it does not go with offsets")
        result = call.result(out, fold.result, (offsets.size - 1,))
        reduce_rows.segments(call, unit, fold, x, offsets, access.contiguous_result(call, result))
        return
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape = tuple(extent if axis in kept else 1 for axis, extent in enumerate(x.shape) if keepdims or axis in kept)
    result = call.result(out, fold.result, shape)
    if keepdims:
        result = result.viewed([x.shape[axis] for axis in kept]) if result.strides is None else result.along(kept)
    if x.strides is None and kept == list(range(len(kept))):
        reduce_rows.rows(call, unit, fold, x, Segments.of_rows(x, len(axes)), result)
        return

    # The kept axes may be walked in any order, and so may the others where the order of the items does not matter.
    order = x.from_far_to_near(kept)
    result = result.along([kept.index(axis) for axis in order])
    x = x.along([*order, *(x.from_far_to_near(axes) if fold.commutes and not fold.finds_index else axes)])
    by_columns = columns.Columns(call, unit, fold, x, len(kept))
    if call.is_planned and kept:
        with call.instead():
            by_columns.reduce(result)
    has_columns = columns.are_nearer(x, range(len(kept), len(x.shape)))
    if has_columns and not call.is_planned:
        by_columns.reduce(result)
    else:
        reduce_rows.rows(call, unit, fold, x, Segments.of_rows(x, len(axes)), result, may_copy=not has_columns)
