"""`searchsorted`. The kernels are in searchsorted.cuh, search_samples.cuh and search_rows.cuh."""

from __future__ import annotations

from typing import Any

from ...errors import ArgumentError
from ...runtime.sequences import cdiv, least
from ..calls import access, strides, types, walk
from ..calls.call import Call
from ..calls.operands import Operand, broadcast_shape
from ..calls.signatures import OneResult
from ..calls.unit import Unit

_THREADS = 256
_SAMPLED_FROM = 1 << 20
"""So many values repay each block's gathering of samples."""
_SAMPLED_THREADS, _EACH = 1024, 4
_SAMPLES = 4001  # Halving a power of two would put a step's samples all in one bank.


@OneResult
def searchsorted(
    call: Call,
    sorted: Any,
    x: Any,
    *,
    side: str = "left",
    index_dtype: Any = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """For each item of `x`, the first place in `sorted` where it could go, or with side="right" the last.

    Where `sorted` has two axes or more, `x` has as many, and each of its rows is looked up in the same row of `sorted`.
    """
    items, values, unit = call.input(sorted, "sorted"), call.input(x, "x"), Unit("searchsorted.cuh")
    for operand in (items, values):
        types.require_numbers(operand.dtype, operand.name)
    if len(items.shape) not in (1, max(len(values.shape), 1)):
        raise ArgumentError(
            f"sorted must have one axis, or as many as x, got the shapes {items.shape} and {values.shape}; "
            "for one value in each row, pass x[..., None]"
        )
    if not isinstance(side, str) or side not in ("left", "right"):
        raise ArgumentError(f"side must be 'left' or 'right', got {side!r}")
    has_rows = len(items.shape) > 1
    starts = items.viewed((*items.shape[:-1], 1), items.byte_strides) if has_rows else items.viewed(())
    shape = broadcast_shape([starts, values])
    places = call.result(out, call.index_type(index_dtype, out, items.shape[-1]), shape, may_be=[values])

    both = items.dtype, values.dtype
    common = unit.type(types.wide(types.promote(*both)))
    stored, wide = ", ".join(call.stored(unit, it) for it in both), ", ".join(unit.type(types.wide(it)) for it in both)
    if not has_rows and all(access.is_contiguous(call, it) for it in (items, values, places)):
        spelt = f"{common}, {stored}, {wide}{'' if places.dtype == types.INT64 else ', int'}"
        _flat(call, unit, spelt, places, items, values, side)
        return
    job, value = (
        f"wk::SearchRows<{common}, {wide}>",
        strides.words(items.shape[-1], items.byte_strides[-1], int(side == "right")),
    )
    inputs = [it.broadcast(shape) for it in (starts, values)]
    walk.launch(call, unit.including("search_rows.cuh"), job, value, [places], inputs, max_items=4)


def _flat(call: Call, unit: Unit, spelt: str, places: Operand, items: Operand, values: Operand, side: str) -> None:
    module = call.module(unit, kernel := f"wk::searchsorted<{_THREADS}, {spelt}>")
    arguments = places, items, items.size, values, values.size, side == "right"
    if not call.is_frugal and values.size >= _SAMPLED_FROM:
        sampled = f"wk::search_by_samples<{_SAMPLED_THREADS}, {_EACH}, {_SAMPLES}, {spelt}>"
        other = call.module(unit.including("search_samples.cuh"), sampled)
        if 0 < items.size < 1 << 31:
            grid = least(cdiv(values.size, _SAMPLED_THREADS * _EACH), call.multiprocessors)
            call.launch(other, sampled, *arguments, grid=grid, block=_SAMPLED_THREADS)
            return
    call.launch(module, kernel, *arguments, grid=cdiv(values.size, _THREADS), block=_THREADS)
