"""`topk`. The kernels are in topk.cuh, topk_sorted.cuh and topk_large.cuh."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ...errors import ArgumentError
from ...runtime.sequences import cdiv, least, log2_up, most
from ..calls import access, tiles, types
from ..calls.call import CLEAR, Call, Segments
from ..calls.operands import Operand, Scratch, axis_of
from ..calls.scalars import count_in
from ..calls.signatures import TwoResults
from ..calls.unit import Unit
from . import orders, sort_tiles
from .orders import Job, Order
from .sort_radix import RadixSort
from .sort_tiles import Tile

_GROUP = 32  # GROUP in topk.cuh.
_SHORT_ITEMS = 2, 4, 8, 16  # For a lane, when a warp takes a row.
_SHORT_K, _SMALL_BLOCK_K, _TREE_K = 32, 128, 2048
_SORTED_LENGTHS = 512, 4096  # For a k up to _SMALL_BLOCK_K, and above.
_SORTED_ITEMS = 1 << 24
_CHUNK, _MAX_CHUNKS, _BINS = 8192, 1024, 256  # Of topk_large.cuh.
_TOP_LEVEL = 4096  # A block reads so many entries sooner than another launch would thin them out.
_NARROW_UNTIL = 1 << 31
_THREADS = 256


class _Top(NamedTuple):
    """One call's arrays and sizes."""

    values: Operand
    indices: Operand
    x: Operand
    order: Order
    rows: int
    length: int
    k: int

    @property
    def index_type(self) -> str:
        """The template argument for the indices' type, where that is not the default."""
        return "" if self.indices.dtype == types.INT64 else ", int"

    def reached(self, call: Call, unit: Unit) -> tuple[Any, str, str]:
        """The argument for `x`, and what follows the other template arguments of a kernel without and with indices."""
        found = access.in_order(call, unit, (self.x, f"const {orders.UNSIGNED[self.order.key_bytes]}"))
        return (
            found.arguments[0],
            found.suffix,
            (self.index_type or ", wk::i64") + found.suffix if found.types else self.index_type,
        )


@TwoResults
def topk(
    call: Call,
    x: Any,
    k: int,
    *,
    axis: int | None = -1,
    largest: bool = True,
    index_dtype: Any = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """The `k` largest or smallest items along `axis`, or of the flattened array, the best first, and their indices.

    Of equal items the one with the lower index wins, so results repeat. NaN is the largest value.
    """
    items = call.input(x, "x")
    types.require_numbers(items.dtype, "x")
    if not items.shape:
        raise ArgumentError("x must have at least one axis, got the shape ()")
    along = 0 if axis is None else axis_of(items, axis)
    whole = (items.size,) if axis is None else items.shape
    k = count_in(k, "k", length := whole[along])
    shape = (*whole[:along], k, *whole[along + 1 :])
    index = call.index_type(
        index_dtype, out[1] if isinstance(out, tuple | list) and len(out) == 2 else None, length - 1
    )
    results = call.several(out, (items.dtype, shape, ()), (index, shape, ()))
    values, indices = (access.contiguous_result(call, it.moved_last(along)) for it in results)
    items = items if axis is None else items.moved_last(along)
    order = orders.order_of(items.dtype, descending=bool(largest))
    top = _Top(values, indices, items, order, math.prod(values.shape[:-1]), length, k)
    # Each method needs most workspace at its least k, where the tree is deepest.
    for fewer in (1, _SHORT_K + 1, _SMALL_BLOCK_K + 1) if call.is_planned and not call.is_frugal else ():
        if fewer < k:
            with call.instead():
                _lay_out(call, top._replace(k=fewer))
    # Where k is much of a short row, sorting all of it is quicker.
    longest = 0 if k <= _SHORT_K or call.is_frugal else _SORTED_LENGTHS[k > _SMALL_BLOCK_K]
    if longest and call.is_planned:
        with call.instead():
            _by_sorting(call, top._replace(length=min(length, longest)))
    if longest and not call.is_planned and length <= longest:
        _by_sorting(call, top)
    elif k:
        _lay_out(call, top)


def _by_sorting(call: Call, top: _Top) -> None:
    """In batches of rows, which bound the workspace."""
    top = top._replace(x=access.contiguous(call, top.x))
    batch = least(top.rows, _SORTED_ITEMS // top.length)
    places = call.scratch(8 * least(top.rows * top.length, _SORTED_ITEMS))
    kernel = f"wk::take_first<{_THREADS}, {orders.UNSIGNED[top.order.key_bytes]}{top.index_type}>"
    for number in range(cdiv(top.rows, most(batch, 1))):
        first = number * batch
        rows = least(top.rows - first, batch)
        keys, segments = top.x.rows(first, rows, top.length), Segments(rows, top.length, None, (rows,))
        RadixSort(call, Job(keys, None, orders.INDICES, None, places, segments), top.order).lay_out()
        results = (it.rows(first, rows, top.k) for it in (top.values, top.indices))
        module, grid = call.module(Unit("topk_sorted.cuh"), kernel), cdiv(rows * top.k, _THREADS)
        call.launch(module, kernel, *results, keys, places, rows, top.length, top.k, grid=grid, block=_THREADS)


def _lay_out(call: Call, top: _Top) -> None:
    # The choice must not depend on the length, or a plan would lack the kernels for a shorter one.
    if top.k > _TREE_K or _shortlist(call, top, 8)[2] > sort_tiles.tuning(call.target).shared_bytes:
        _by_counting(call, top)
        return
    x, of_keys, further = top.reached(call, unit := Unit("topk.cuh"))
    if not _by_warps(call, top, unit, x, further):
        _by_tree(call, top, unit, x, of_keys, further)


def _by_warps(call: Call, top: _Top, unit: Unit, x: Any, further: str) -> bool:
    """Lays out a warp for each row, if that suits."""
    lanes = call.target.warp_size
    for each in _SHORT_ITEMS if top.k <= _SHORT_K else ():
        module = call.module(unit, kernel := f"wk::top_of_short<{_THREADS}, {each}, {top.order.cpp}{further}>")
        if top.length <= each * lanes:
            arguments = top.values, top.indices, x, top.order.value, top.rows, top.length, top.k
            call.launch(module, kernel, *arguments, grid=cdiv(top.rows * lanes, _THREADS), block=_THREADS)
            return True
    return False


def _shortlist(call: Call, top: _Top, index_bytes: int) -> tuple[Tile, int, int]:
    """The block of `top_of_tree`, the entries that it keeps between rounds, and its dynamic shared memory."""
    tile = Tile(256, 8) if top.k <= _SMALL_BLOCK_K else Tile(sort_tiles.tuning(call.target).large_threads, 4)
    spare = most(1 << log2_up(top.k + top.k // 2), 512)
    entry_bytes = 16 if 8 in (index_bytes, top.order.key_bytes) else 8
    return tile, spare, (tile.size + spare) * entry_bytes + top.k * index_bytes


def _by_tree(call: Call, top: _Top, unit: Unit, x: Any, of_keys: str, further: str) -> None:
    order, index_bytes = top.order, 4 if top.length < _NARROW_UNTIL else 8
    tile, spare, shared = _shortlist(call, top, index_bytes)
    walks = [
        f"wk::top_of_tree<{tile.threads}, {tile.each}, {order.cpp}, {orders.UNSIGNED[size]}{further}>"
        for size in (4, index_bytes)
    ]
    lengths = [top.length]
    while lengths[-1] > most(_TOP_LEVEL, _GROUP * top.k):
        lengths.append(cdiv(lengths[-1], _GROUP))
    loads = sort_tiles.tuning(call.target).group_loads
    thinning = [f"wk::best_of_groups<{_THREADS}, {loads}, {order.cpp}{it}>" for it in (of_keys, *[""] * len(lengths))]
    module = call.module(unit, *walks, *thinning[: len(lengths) - 1])

    pitches = [top.length] + [cdiv(length, _GROUP) * _GROUP for length in lengths[1:]]
    tree = call.scratch(top.rows * sum(pitches[1:]) * order.key_bytes)
    source = x
    offset = tree.offset
    for thin, length, pitch, next_pitch in zip(thinning, lengths, pitches, pitches[1:], strict=False):
        level = Scratch(offset, top.rows * next_pitch * order.key_bytes)
        chunks = cdiv(length, _THREADS * loads * tiles.pack_items(order.key_bytes))
        grid = top.rows * chunks
        call.launch(module, thin, level, source, order.value, length, pitch, chunks, grid=grid, block=_THREADS)
        source, offset = level, offset + level.size
    call.launch(
        module,
        walks[-1],
        *(top.values, top.indices, x, tree if tree.size else None, order.value),
        *(len(lengths) - 1, top.length, top.k, spare),
        grid=top.rows,
        block=tile.threads,
        dynamic_shared_bytes=shared,
    )


def _by_counting(call: Call, top: _Top) -> None:
    """For a k that is too large for one block to walk the tree."""
    top = top._replace(x=access.contiguous(call, top.x))  # It is read once for each pass.
    count, gather = f"wk::count_near_kth<{top.order.cpp}>", f"wk::gather_top<{top.order.cpp}{top.index_type}>"
    module = call.module(Unit("topk_large.cuh"), CLEAR, count, gather)
    chunks, words = least(cdiv(top.length, _CHUNK), _MAX_CHUNKS), top.rows * top.order.passes * _BINS
    totals, below = call.scratch(8 * words), call.scratch(4 * top.rows * chunks * (_BINS + 1))
    shared = totals, below, top.x, top.order.value, top.length, chunks, top.k
    call.launch(module, CLEAR, totals, words, grid=cdiv(words, 256), block=256)
    for number in range(top.order.passes):
        call.launch(module, count, *shared, number, grid=top.rows * chunks, block=_BINS)
    call.launch(module, gather, top.values, top.indices, *shared, grid=top.rows * chunks, block=_BINS)
    rows = Segments.of_rows(top.values)
    job = Job(top.values, top.values, orders.values_of(top.indices.dtype), top.indices, top.indices, rows)
    RadixSort(call, job, top.order).lay_out()
