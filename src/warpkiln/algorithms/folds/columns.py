"""Lays out reductions and scans down columns. The kernels are in columns.cuh."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...runtime.sequences import Record, cdiv, least, log2_up, most
from ..calls import strides, tiles
from ..calls.call import Call
from ..calls.operands import Operand, distance
from ..calls.unit import Unit
from ..calls.walk import Walk, walk_of
from .operators import Fold

_THREADS = 256
_LINE = 8
"""So many threads side by side read a whole line of the cache."""
# None of these depends on the GPU, so neither do the bits of a sum.
_REDUCE_WIDTH, _REDUCE_BLOCKS = 32, 2048
_SCAN_THREADS, _SCAN_STRIPS, _SCAN_BLOCKS = 1 << 16, 128, 1024
_MIN_CHUNK = 64


def are_nearer(x: Operand, axes: Sequence[int]) -> bool:
    """Whether the items of `x` are nearer along some other axis than along any of these."""
    nearest = [distance(0), distance(0)]
    for axis, (extent, stride) in enumerate(zip(x.shape, x.byte_strides, strict=True)):
        if extent > 1:
            nearest[axis in axes] = least(nearest[axis in axes], distance(stride))
    return nearest[False] < nearest[True] and any(x.shape[axis] > 1 for axis in axes)


class Columns:
    """`x` has the axes that are kept, from far to near, and then those that are folded."""

    def __init__(self, call: Call, unit: Unit, fold: Fold, x: Operand, kept: int) -> None:
        self.call, self.unit, self.fold, self.x = call, unit.including("columns.cuh"), fold, x
        self.top, self.down = x.along(range(kept)), x.along(range(kept, len(x.shape)))
        self.room = strides.capacity(len(x.shape), len(x.shape))
        self.state = np.dtype((np.void, fold.state_bytes))

    def reduce(self, out: Operand) -> None:
        pack = self._pack(self.x.dtype.itemsize)
        across, rows = self._walk([self.top], pack).threads, self.down.size
        line_bits = _reduce_line_bits(across, rows)
        strips, lines = most(cdiv(across, 1 << line_bits), 1), _THREADS >> line_bits
        chunks = (
            least(cdiv(_REDUCE_BLOCKS, strips), rows // most(16 * lines, _MIN_CHUNK))
            if 2 * strips <= _REDUCE_BLOCKS
            else 1
        )
        if chunks <= 1 or self.call.is_planned:
            self._reduce("Fold", self.top, self.down, out, most(rows, 1), pack)
        if chunks > 1 or self.call.is_planned:
            totals, down, _ = self._totals(chunks, lines, pack, 2 * _REDUCE_BLOCKS * _REDUCE_WIDTH)
            self._reduce("wk::OfStates<Fold>", totals, down, out, most(down.size, 1), self._pack(self.state.itemsize))

    def scan(self, out: Operand, *, exclusive: bool) -> None:
        """`out` has the axes of `x`."""
        pack = self._pack(self.x.dtype.itemsize, out.dtype.itemsize)
        across, rows = self._walk([self.top], pack).threads, self.down.size
        line_bits = self._scan_line_bits(across, rows, pack)
        strips, each_round = most(cdiv(across, 1 << line_bits), 1), (_THREADS >> line_bits) * self._held(pack)
        chunks = (
            least(cdiv(_SCAN_BLOCKS, strips), rows // most(2 * each_round, _MIN_CHUNK)) if strips < _SCAN_STRIPS else 1
        )
        before, chunk = None, most(rows, 1)
        if chunks > 2 or self.call.is_planned:
            pack = self._pack(self.x.dtype.itemsize)
            totals, down, chunk = self._totals(chunks, each_round, pack, 2 * _SCAN_BLOCKS * _REDUCE_WIDTH)
            before = totals, down.byte_strides[0]
            self._scan("wk::ToStates<wk::OfStates<Fold>>, true", before, before, None, down.size, most(down.size, 1))
        source, result = (
            (self.top, self.x.byte_strides[-1]),
            (out.along(range(len(out.shape) - 1)), out.byte_strides[-1]),
        )
        self._scan(f"Fold, {str(exclusive).lower()}", result, source, before, rows, chunk)

    def _totals(self, chunks: int, multiple: int, pack: int, most_threads: int) -> tuple[Operand, Operand, int]:
        """Reduces about so many chunks. Gives the first one's totals, a column of totals, and a chunk's rows."""
        chunk = most(cdiv(self.down.size, most(chunks, 1) * multiple), 1) * multiple
        count = cdiv(self.down.size, chunk)
        # A plan serves any shape. A chunk has _MIN_CHUNK rows at least, and the chunks of all strips are bounded too.
        planned = (least(self.x.size // _MIN_CHUNK, most_threads * pack),)
        shape = count, *self.top.shape
        table = self.call.temporary(self.state, planned if self.call.is_planned else shape).viewed(shape)
        first, down = table.viewed(self.top.shape), table.viewed([count], table.byte_strides[:1])
        self._reduce("wk::ToStates<Fold>", self.top, self.down, first, chunk, pack, table.byte_strides[0])
        return first, down, chunk

    def _reduce(
        self, fold: str, top: Operand, down: Operand, out: Operand, chunk: int, pack: int, pitch: int = 0
    ) -> None:
        walk = self._walk([top, out], pack)
        line_bits = _reduce_line_bits(self._walk([top], pack).threads, down.size)
        loads = (
            8 if top.dtype.itemsize <= 16 and pack * self.state.itemsize <= 32 else 4 if top.dtype.itemsize <= 16 else 1
        )
        arguments = walk.arrays[1], pitch, walk.arrays[0], strides.words(*strides.axes(down, self.room))
        kernel = f"wk::reduce_columns<{_THREADS}, {pack}, {loads}, {self.room}, {fold}>"
        self._launch(kernel, walk, down.size, chunk, line_bits, arguments)

    def _scan(
        self,
        fold: str,
        out: tuple[Operand, int],
        x: tuple[Operand, int],
        before: tuple[Operand, int] | None,
        rows: int,
        chunk: int,
    ) -> None:
        """Each array is given as its first row and its pitch."""
        pack = self._pack(x[0].dtype.itemsize, out[0].dtype.itemsize)
        walk = self._walk([x[0], out[0], *(before or ())[:1]], pack)
        line_bits = self._scan_line_bits(self._walk([x[0]], pack).threads, rows, pack)
        earlier = (walk.arrays[2], before[1]) if before else (strides.words(*[0] * (self.room + 2)), 0)
        kernel = f"wk::scan_columns<{_THREADS}, {pack}, {self._held(pack)}, {self.room}, {fold}>"
        self._launch(kernel, walk, rows, chunk, line_bits, (walk.arrays[1], out[1], walk.arrays[0], x[1], *earlier))

    def _launch(
        self, kernel: str, walk: Walk, rows: int, chunk: int, line_bits: int, arguments: Sequence[Record | int]
    ) -> None:
        module, strip = self.call.module(self.unit, kernel), strides.words(*walk.order, rows, chunk, line_bits)
        if walk.threads:
            grid = cdiv(walk.threads, 1 << line_bits), most(cdiv(rows, chunk), 1)
            self.call.launch(module, kernel, strip, *arguments, self.fold.value, grid=grid, block=_THREADS)

    def _walk(self, operands: Sequence[Operand], pack: int) -> Walk:
        return walk_of(operands, pack, 1, max_team=_LINE, room=self.room)

    def _pack(self, *sizes: int) -> int:
        """A thread's states must fit in its registers, and a block's twice in shared memory."""
        return min(tiles.pack_items(*sizes), 1 << max(64 // self.state.itemsize, 1).bit_length() - 1, 8)

    def _held(self, pack: int) -> int:
        """The rows that a thread of a scan holds."""
        widest = max(self.x.dtype.itemsize, self.state.itemsize)
        return 1 if widest > 16 else 8 if pack * widest <= 16 and pack <= 4 else 4

    def _scan_line_bits(self, across: int, rows: int, pack: int) -> int:
        """Lines share the rows only as far as there are too few columns to fill the GPU."""
        narrowest = 1 << log2_up(least(most(across, 1), _LINE))
        lines = least(
            _THREADS // narrowest, most(cdiv(rows, self._held(pack)), 1), cdiv(_SCAN_THREADS, most(across, 1))
        )
        return log2_up(_THREADS) - log2_up(lines)


def _reduce_line_bits(across: int, rows: int) -> int:
    narrowest = 1 << log2_up(least(most(across, 1), _REDUCE_WIDTH))
    return log2_up(_THREADS) - (least(_THREADS // narrowest, most(rows // 8, 1)).bit_length() - 1)
