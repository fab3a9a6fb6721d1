"""`bincount`. The kernel is in bincount.cuh."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import ArgumentError
from ...runtime.sequences import Record, cdiv, least, most
from ..calls import access, strides, types
from ..calls.call import CLEAR, Call
from ..calls.scalars import count_in
from ..calls.signatures import OneResult
from ..calls.unit import Unit

_THREADS = 1024
_ALONE_BYTES = 1 << 16  # Up to this, one block is quicker than clearing the counts for several.
_COPIES_BYTES = 64 << 10  # More would take from the cache that the loads wait in.


@OneResult
def bincount(
    call: Call,
    ids: Any,
    length: int,
    weights: Any = None,
    *,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """Counts how often each of 0 to `length` - 1 occurs in `ids`, as int64, or sums their `weights` as float64.

    Other ids are ignored. Weights are added in any order, so the last bits of their sums may differ from run to run.
    """
    items, unit = call.input(ids, "ids"), Unit("bincount.cuh")
    if items.dtype.kind not in "biu":
        raise ArgumentError(f"ids must be integers, got {items.dtype}; histogram counts floats")
    length = count_in(length, "length")
    weighted = [] if weights is None else [call.input(weights, "weights")]
    for it in weighted:
        types.require_numbers(it.dtype, "weights")
        if it.shape != items.shape:
            raise ArgumentError(f"weights must have the shape of ids, {items.shape}, got {it.shape}")
    totals = access.contiguous_result(call, call.result(out, types.FLOAT64 if weighted else types.INT64, (length,)))

    spelt = [call.stored(unit, it.dtype) for it in (items, *weighted)]
    views = access.in_any_order(items, *weighted)
    reached = access.in_order(call, unit, *((it, f"const {item}") for it, item in zip(views, spelt, strict=True)))
    weighting, value = "wk::Ones", access.NOTHING
    if weighted:
        array = reached.types[1] if reached.types else f"const {spelt[1]}*"
        weighting = f"wk::Weights<{unit.type(types.wide(weighted[0].dtype))}, {array}>"
        value = it if isinstance(it := reached.arguments[1], Record) else strides.words(it)
    kernel = f"wk::bincount<{_THREADS}, {spelt[0]}, {', '.join([weighting, *reached.types[:1]])}>"
    module = call.module(unit, kernel, CLEAR)
    if not length:
        return

    # A block's counters have 32 bits.
    grid = most(least(cdiv(items.nbytes, _ALONE_BYTES), call.multiprocessors), cdiv(items.size, 1 << 31), 1)
    nbytes, copies = length * np.dtype("f8" if weighted else "u4").itemsize, 0
    if nbytes <= call.target.capability("max_shared_bytes_per_block") and length <= 4 * items.size // grid:
        copies = 1 << most(least(_COPIES_BYTES // nbytes, items.size // grid // (4 * length), 32), 1).bit_length() - 1
    if grid > 1 or not copies:
        call.launch(module, CLEAR, totals, length, grid=cdiv(length, 256), block=256)
    arguments = totals, reached.arguments[0], value, items.size, length, copies
    call.launch(module, kernel, *arguments, grid=grid, block=_THREADS, dynamic_shared_bytes=copies * nbytes)
