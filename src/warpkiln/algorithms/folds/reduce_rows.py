"""Lays out reductions of rows and of segments. The kernels are in reduce.cuh."""

from __future__ import annotations

import functools
from typing import Any

from ...runtime import Module
from ...runtime.sequences import cdiv, least, most
from ..calls import access, tiles
from ..calls.call import Call, Segments
from ..calls.operands import Operand
from ..calls.unit import Unit
from .operators import Fold

_PARTIALS = 4096
"""About how many blocks share the long rows. It depends on no GPU, so neither do the bits of a sum."""
_ROW_THREADS, _WIDE_THREADS, _WIDE_ROWS = 256, 1024, 260


def rows(
    call: Call, unit: Unit, fold: Fold, x: Operand, division: Segments, result: Operand, *, may_copy: bool = True
) -> None:
    reached = access.in_order(call, unit, (x, "const Fold::In"), (result, "Fold::Out"), may_copy=may_copy)
    if reached.types:
        _strided_rows(call, unit, fold, x, division, reached)
    else:
        _contiguous_rows(call, unit, fold, reached.arguments[0], division, reached.arguments[1])


def _strided_rows(call: Call, unit: Unit, fold: Fold, x: Operand, division: Segments, reached: access.Access) -> None:
    first = f"wk::reduce_chunks<{_threads(call, fold)}, Fold, true{reached.suffix}>"
    second = (
        f"wk::reduce_chunks<{_threads(call, fold)}, wk::OfStates<Fold>, false, const Fold::State*, {reached.types[1]}>"
    )
    short = f"wk::reduce_short_rows<{_ROW_THREADS}, Fold{reached.suffix}>"
    module = call.module(unit, first, second, *[short] * bool(division.shape))
    rows = _Rows(call, module, fold, x, division, *reached.arguments)
    if not rows.by_teams(short):
        rows.by_blocks(first, second)


def _contiguous_rows(call: Call, unit: Unit, fold: Fold, x: Operand, division: Segments, out: Operand) -> None:
    rows, length, threads = division.number, division.length, _threads(call, fold)
    unaligned, aligned = (f"wk::reduce_chunks<{threads}, Fold, {flag}>" for flag in ("false", "true"))
    second = f"wk::reduce_chunks<{threads}, wk::OfStates<Fold>, false>"
    is_askew = x.address is not None and x.address % 16
    first = unaligned if is_askew or (rows > 1 and length * x.dtype.itemsize % 16) else aligned
    short = f"wk::reduce_short_rows<{_ROW_THREADS}, Fold>"
    turn = _turn(call, fold, x)
    alone = f"wk::reduce_alone<{threads}, {turn}, Fold>"
    module = call.module(unit, unaligned, aligned, second, *([short] if division.shape else [alone] * fold.commutes))
    # One launch of wide blocks reads a few middling rows sooner than two launches of many.
    wide = [f"wk::reduce_chunks<{_WIDE_THREADS}, Fold, {flag}>" for flag in ("false", "true")]
    may_be_wide = not call.is_frugal and fold.commutes and 2 <= x.dtype.itemsize <= 8 and x.size > turn
    call.module(unit, *wide * may_be_wide)

    general = _Rows(call, module, fold, x, division, x, out)
    if general.by_teams(short):
        return
    if not division.shape and fold.commutes and first == aligned and length <= turn:
        call.launch(module, alone, out, x, length, fold.value, grid=1, block=threads)
    elif may_be_wide and length > turn and rows < _WIDE_ROWS and length <= turn * (20 if rows < 64 else 64):
        arguments = out, None, x, length, length, length, fold.value
        call.launch(module, wide[first == aligned], *arguments, grid=rows, block=_WIDE_THREADS)
    else:
        general.by_blocks(first, second)


class _Rows:
    """The two ways to reduce rows that serve any strides. `items` and `out` are the kernels' arguments."""

    def __init__(
        self, call: Call, module: Module, fold: Fold, x: Operand, division: Segments, items: Any, out: Any
    ) -> None:
        self.call, self.module, self.fold, self.x, self.division = call, module, fold, x, division
        self.items, self.out, self.turn = items, out, _turn(call, fold, x)
        self.partials = call.scratch(2 * _PARTIALS * fold.state_bytes) if x.size > 2 * self.turn else None

    def by_teams(self, kernel: str) -> bool:
        """Lays out a team of lanes for each row, if that suits."""
        rows, length = self.division.number, self.division.length
        packs = length // tiles.pack_items(self.x.dtype.itemsize)
        if not self.division.shape or not (packs <= 256 or (packs <= 2048 and rows >= 2048)):
            return False
        # Four loads for each lane, and two lanes at least, so that a load takes whole sectors.
        team_bits = least(most(packs // 4, least(packs, 2), 1), self.call.target.warp_size).bit_length() - 1
        arguments = self.out, self.items, rows, length, team_bits, self.fold.value
        self.call.launch(
            self.module, kernel, *arguments, grid=cdiv(rows << team_bits, _ROW_THREADS), block=_ROW_THREADS
        )
        return True

    def by_blocks(self, first: str, second: str) -> None:
        rows, length, turn, value = self.division.number, self.division.length, self.turn, self.fold.value
        launch = functools.partial(self.call.launch, self.module, block=_threads(self.call, self.fold))
        # Combining a block's indices takes as long as a turn, so fewer blocks take more turns.
        blocks = (
            least(most(self.x.size // (4 * turn), _PARTIALS // 4), _PARTIALS) if self.fold.finds_index else _PARTIALS
        )
        if length <= 2 * turn or rows >= blocks:
            launch(first, self.out, None, self.items, length, length, length, value, grid=rows)
        elif rows:
            chunk = cdiv(length, turn * cdiv(blocks, rows)) * turn
            chunks = cdiv(length, chunk)
            launch(first, self.out, self.partials, self.items, length, chunk, length, value, grid=(rows, chunks))
            launch(second, self.out, None, self.partials, chunks, chunks, length, value, grid=rows)


def _threads(call: Call, fold: Fold) -> int:
    return tiles.tuning(call.target).reduce_threads if fold.state_bytes <= 16 else 128


def _turn(call: Call, fold: Fold, x: Operand) -> int:
    """The items that a block has in flight at once."""
    return 4 * _threads(call, fold) * tiles.pack_items(x.dtype.itemsize)


def segments(call: Call, unit: Unit, fold: Fold, x: Operand, offsets: Operand, out: Operand) -> None:
    threads, items = tiles.scan_tile(call.target, x.dtype.itemsize, fold.state_bytes)
    offset, count = unit.type(offsets.dtype), offsets.size - 1
    split, join = f"wk::split<256, {offset}>", f"wk::join_segments<256, Fold, {offset}>"
    reached = access.in_order(call, unit, (x, "const Fold::In"))
    main, source = f"wk::reduce_segments<{threads}, {items}, Fold, {offset}{reached.suffix}>", reached.arguments[0]
    module = call.module(unit, split, main, join)
    steps = threads * items - tiles.SLACK
    grid = cdiv(x.size + offsets.size, steps)
    if grid == 1:
        call.launch(
            module, main, out, source, x.size, fold.value, None, offsets, count, None, None, grid=1, block=threads
        )
        return
    splits = call.scratch(8 * (grid + 1))
    heads, tails = call.scratch(grid * fold.state_bytes), call.scratch(grid * fold.state_bytes)
    warps = cdiv((grid + 1) * call.target.warp_size, 256)
    call.launch(module, split, splits, grid, steps, offsets, count, 0, x.size, None, 0, grid=warps, block=256)
    call.launch(
        module, main, out, source, x.size, fold.value, splits, offsets, count, heads, tails, grid=grid, block=threads
    )
    call.launch(
        module, join, out, x.size, fold.value, splits, grid, steps, offsets, heads, tails, grid=warps, block=256
    )
