"""`histogram`. The kernel is in histogram.cuh, and its rarer bounds are in histogram_bounds.cuh."""

from __future__ import annotations

import math
import numbers
from typing import Any, cast

import numpy as np

from ...errors import ArgumentError
from ...runtime.sequences import cdiv, least, most, plain
from ..calls import access, tiles, types
from ..calls.call import CLEAR, Call
from ..calls.operands import Operand
from ..calls.scalars import number_in, scalar
from ..calls.signatures import OneResult
from ..calls.types import Type
from ..calls.unit import Scalar, Unit

MAX_BINS = 1 << 24
_ALONE_BYTES = 1 << 15  # Up to this, one block is quicker than clearing the counts for several.


@OneResult
def histogram(
    call: Call, x: Any, bins: int, range: tuple[Any, Any], *, out: Any = None, stream: Any = None, workspace: Any = None
) -> None:
    """How many items of `x` lie in each of `bins` equal bins, as `numpy.histogram(x, bins, range)[0]`.

    The last bin includes its upper edge. NaNs and items outside the range are not counted. Either bound may be an
    array of one item on the device.
    """
    items, unit = call.input(x, "x"), Unit("histogram.cuh")
    types.require_numbers(items.dtype, "x")
    if not isinstance(bins, numbers.Integral) or not 1 <= bins <= MAX_BINS:
        raise ArgumentError(f"bins must be an integer from 1 to {MAX_BINS}, got {bins!r}")
    wide = types.FLOAT32 if items.dtype.itemsize <= 4 else types.FLOAT64
    if not isinstance(range, tuple | list) or len(range) != 2:
        raise ArgumentError(f"range must be two finite numbers, the lower first, got {plain(range)!r}")
    arrays = [call.device_scalar(it, "a bound of range") for it in range]
    bounds = [it or number_in(given) for it, given in zip(arrays, range, strict=True)]
    # As in NumPy, the types of the bounds decide how the edges are rounded, and Python's numbers leave it to x.
    typed = [types.wide(bound.dtype) for bound in bounds if isinstance(bound, np.generic | Operand)]
    for dtype in typed:
        types.require_numbers(dtype, "range")
    edge, spaced = np.result_type(types.wide(items.dtype), *typed, 0.0), np.result_type(*typed, 0.0)
    item, numbers_of = call.stored(unit, items.dtype), ", ".join(map(unit.type, (wide, edge, spaced)))
    described: Any
    if any(arrays):
        fields = {
            name: scalar(call, it, spaced, "range") for name, it in zip(("wk_low", "wk_high"), range, strict=True)
        }
        fields["wk_count"], kind = Scalar(np.array(bins, np.int32)), f"wk::DeviceBounds<Given, {numbers_of}>"
        if _is_wide_integer(items.dtype):
            host = _exact_bounds(items.dtype, bounds)
            for name, array, value in zip(("wk_first", "wk_last"), arrays, host, strict=True):
                is_exact = array is not None and array.dtype == items.dtype
                fields[name] = Scalar(np.array(value, items.dtype), array=array if is_exact else None)
            kind = f"wk::LargeDeviceBounds<{item}, {kind}>"
        described = unit.record("Given", fields, [])
    else:
        low, high = _bounds(tuple(bounds))
        described, kind = (
            _bins(int(bins), spaced.type(low), spaced.type(high), items.dtype, wide, edge),
            f"wk::Bins<{numbers_of}>",
        )
        # Past this, doubles cannot tell integers apart.
        is_large = any(isinstance(it, numbers.Integral) and abs(int(it)) >= 1 << 53 for it in bounds)
        if is_large and _is_wide_integer(items.dtype) and not call.is_for_old_bundle:
            both = np.array(
                (described, *_exact_bounds(items.dtype, bounds)),
                np.dtype([("bins", described.dtype), ("first", items.dtype), ("last", items.dtype)]),
            )
            described, kind = both[()], f"wk::LargeBounds<{item}, {kind}>"
    counts = access.contiguous_result(call, call.result(out, types.INT64, (int(bins),)))

    tuning = tiles.tuning(call.target)
    threads, counters = tuning.histogram_threads, tuning.histogram_counters
    shared = bins + 2 <= counters
    reached = access.in_order(call, unit, (access.in_any_order(items)[0], f"const {item}"))
    if not (is_plain := kind.startswith("wk::Bins")):
        unit = unit.including("histogram_bounds.cuh")
    further = "" if is_plain and not reached.types else f", {kind}{reached.suffix}"
    spelt = f"{item}, {numbers_of}, {str(shared).lower()}{further}"
    kernel = f"wk::histogram<{threads}, {tuning.histogram_blocks}, {counters}, {spelt}>"
    module = call.module(unit, kernel, CLEAR)
    nbytes = items.nbytes
    resident = call.multiprocessors * tuning.histogram_blocks
    # A block's counters have 32 bits.
    grid = 1 if nbytes <= _ALONE_BYTES else most(least(cdiv(nbytes, 16 * threads), resident), cdiv(items.size, 1 << 31))
    copies = least(counters // (int(bins) + 2), 32, most(items.size // grid // (4 * int(bins)), 1)) if shared else 1
    if grid > 1 or not shared:
        call.launch(module, CLEAR, counts, bins, grid=cdiv(bins, 256), block=256)
    call.launch(
        module,
        kernel,
        counts,
        *reached.arguments,
        items.size,
        described,
        copies.bit_length() - 1,
        grid=grid,
        block=threads,
    )


def _bounds(bounds: Any) -> tuple[float, float]:
    are_numbers = all(isinstance(bound, numbers.Real) for bound in bounds)
    fits = are_numbers and all(abs(bound) < 1 << 1023 for bound in bounds if isinstance(bound, int))
    low, high = map(float, bounds) if fits else (math.nan, math.nan)
    if not (low <= high and math.isfinite(high - low)):
        raise ArgumentError(f"range must be two finite numbers, the lower first, got {bounds!r}")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def _is_wide_integer(item: Type) -> bool:
    return item.kind in "iu" and item.itemsize == 8


def _exact_bounds(item: Type, bounds: list[Any]) -> tuple[int, int]:
    """The first and last item that count, as far as integers on the host say."""
    exact = [int(it) if isinstance(it, numbers.Integral) else None for it in bounds]
    low, high = int(np.iinfo(item).min), int(np.iinfo(item).max)
    first, last = low if exact[0] is None else max(exact[0], low), high if exact[1] is None else min(exact[1], high)
    return (first, last) if first <= last else (1, 0)


def _bins(count: int, first: np.floating[Any], last: np.floating[Any], item: Type, wide: Type, edge: Type) -> np.void:
    """A `Bins` of histogram.cuh."""
    with np.errstate(all="ignore"):
        edges = np.linspace(first, last, count + 1).astype(edge)
        low, high = float(first), float(last)
        if not (np.all(edges[:-1] < edges[1:]) and np.isfinite(edges[[0, -1]]).all()):
            raise ArgumentError(f"{edge} cannot tell apart the edges of {count} bins from {low} to {high}")
        step = float((last - first) / first.dtype.type(count))
        # Integers would otherwise sit right on integer edges, where the quick product is never sure.
        origin = low - 0.5 * (types.kind(item) != "f" and low.is_integer() and step.is_integer())
        # Each of the item, the origin, the edge, the difference, the scale and the product is rounded once.
        reach = max(abs(low), abs(high), float(np.finfo(wide).tiny)) / step + count
        error = 2 * reach * float(np.finfo(wide).eps) + count * 2.0**-23
        if first.dtype == types.FLOAT32:
            error += 2 * reach * 2.0**-23  # These edges stray that much further from low + bin * step.
        usable = (
            count <= 1 << 21 and np.finfo(wide).tiny < 1 / step < np.finfo(wide).max and high - low < np.finfo(wide).max
        )
        layout = [(name, "f8") for name in ("low", "high", "step", "per_step")]
        dtype = np.dtype([*layout, ("origin", wide), ("scale", wide), ("sure", "f4"), ("count", "i4")], align=True)
        values = low, high, step, min(1 / step, 1e308), origin, 1 / step, 0.5 - error - 2.0**-22 if usable else 0, count
        return cast(np.void, np.array(values, dtype)[()])
