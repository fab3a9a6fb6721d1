"""Lays out a sort of numbers. The kernels are in sort.cuh and sort_radix.cuh.

For rows the method follows from their length. With offsets every method's kernels run, and the first deals the segments
out to the others.
"""

from __future__ import annotations

from ...runtime.sequences import cdiv, least, log2_up, most
from ..calls.call import CLEAR, Call
from ..calls.operands import Scratch
from ..calls.unit import Unit
from . import sort_tiles
from .orders import UNSIGNED, Buffer, Job, Order
from .sort_tiles import Tile

_DIGITS = 256
_LEDGER_BYTES, _SPAN_BYTES, _OWNER_BYTES = 128, 16, 24  # Room for a Ledger, a Span and a LongSegment.
_NARROW_UNTIL = 1 << 30  # A post on the board gives two of its bits to its stage.
_COUNTING_UNTIL = 16384  # Up to so many keys, comparing all pairs of them is quicker than pass after pass.
_SHORT_THREADS, _COUNTING_THREADS = 128, 512


class RadixSort:
    def __init__(self, call: Call, job: Job, order: Order) -> None:
        self.call, self.job, self.order = call, job, order
        self.tuning = sort_tiles.tuning(call.target)
        self.size, self.offsets = job.keys_in.size, job.segments.offsets
        self.module = call.module(Unit("sort.cuh"))
        self.types = f"{order.cpp}, {job.values.cpp}"
        each = sort_tiles.held_keys(order.key_bytes)
        self.short = Tile(call.target.warp_size, each)
        self.middling_bytes = order.key_bytes + 4 * bool(job.values.words)
        # A Ranking takes up to 32 bytes a thread.
        each = min(each, (self.tuning.shared_bytes // self.tuning.large_threads - 32) // self.middling_bytes)
        self.middling = Tile(256, each, 4), Tile(self.tuning.large_threads, each)

    def lay_out(self) -> None:
        job, (small, large) = self.job, self.middling
        self._name_all()
        long = _LongSort(self) if job.longest > large.size else None
        if not self.size:
            return
        if self.offsets:
            self._deal_out(long)
        elif job.longest <= self.short.size:
            self._sort_short()
        elif self.size <= _COUNTING_UNTIL and not job.in_place:
            grid = job.segments.number * cdiv(job.longest, self.short.threads)
            self.launch(
                self._counting(), *job.arrays, self.order.value, job.longest, grid=grid, block=_COUNTING_THREADS
            )
        elif long:
            long.clear()
            long.sort()
        else:
            self._sort_middling(int(job.longest > small.size), None, None, job.segments.number)

    def name(self, *kernels: str) -> None:
        self.call.module(Unit("sort.cuh"), *kernels)

    def launch(self, kernel: str, *arguments: object, grid: int, block: int, shared: int = 0) -> None:
        self.call.launch(self.module, kernel, *arguments, grid=grid, block=block, dynamic_shared_bytes=shared)

    def most_segments(self, longer_than: int) -> int:
        return least(self.job.segments.number, self.size // (longer_than + 1))

    def _name_all(self) -> None:
        """Those for shorter segments too, since a plan serves them."""
        self.name(self._short())
        for shorter, tile in zip((self.short, self.middling[0]), self.middling, strict=True):
            if self.job.longest > shorter.size:
                self.name(self._middling(tile), CLEAR if self.offsets else self._counting())

    def _short(self) -> str:
        offset = Unit("").type(self.offsets.dtype) if self.offsets else "int"
        limits = ", ".join(str(tile.size) for tile in self.middling)
        return f"wk::sort_short<{_SHORT_THREADS}, {self.short.each}, {limits}, {self.types}, {offset}>"

    def _middling(self, tile: Tile) -> str:
        return f"wk::sort_middling<{tile}, {self.types}>"

    def _counting(self) -> str:
        return f"wk::sort_by_counting<{_COUNTING_THREADS}, {self.types}>"

    def _deal_out(self, long: _LongSort | None) -> None:
        if self.size <= self.short.size:
            self._sort_short()
            return
        rooms = [self.most_segments(tile.size) for tile in (self.short, self.middling[0])]
        lists = [self.call.scratch(_SPAN_BYTES * room) if room else None for room in rooms]
        if long:
            ledger = long.ledger
            long.clear()
        else:
            ledger = self.call.scratch(_LEDGER_BYTES)
            self.launch(CLEAR, ledger, _LEDGER_BYTES // 8, grid=1, block=256)
        self._sort_short(ledger, *lists, long.owners if long else None, tile=long.tile.size if long else 1)
        for kind, room in enumerate(rooms):
            if room:
                self._sort_middling(kind, ledger, lists[kind], room)
        if long:
            long.sort()

    def _sort_short(self, *lists: Buffer, tile: int = 1) -> None:
        segments, lanes = self.job.segments, self.short.threads
        # A warp takes enough segments to fill its lanes. With offsets it takes more, if they are plenty, to sort like
        # ones together.
        typical = cdiv(self.size, most(segments.number, 1))
        per_warp = most(lanes >> log2_up(cdiv(typical, self.short.each)), 1)
        if self.offsets:
            per_warp = least(most(per_warp, segments.number // (256 * self.call.multiprocessors)), lanes)
        grid = cdiv(segments.number, per_warp * (_SHORT_THREADS // lanes))
        if self.offsets:  # There may be many items outside the segments to copy.
            grid = most(grid, least(cdiv(self.size, 4096), 8 * self.call.multiprocessors))
        cuts = self.offsets, segments.number, segments.length, self.size
        arguments = *self.job.arrays, self.order.value, *cuts, per_warp, *(lists or [None] * 4), tile
        self.launch(self._short(), *arguments, grid=grid, block=_SHORT_THREADS)

    def _sort_middling(self, kind: int, ledger: Buffer, spans: Buffer, count: int) -> None:
        tile, order = self.middling[kind], self.order
        self.launch(
            self._middling(tile),
            *(*self.job.arrays, order.value, order.first_bit, order.passes),
            *(ledger, kind, spans, count, self.job.segments.length),
            grid=least(count, tile.blocks * self.call.multiprocessors * (2 if spans else 64)),
            block=tile.threads,
            shared=tile.size * self.middling_bytes,
        )


class _LongSort:
    """The passes of the whole GPU over the segments that are too long for a block, and their workspace."""

    def __init__(self, sort: RadixSort) -> None:
        self.parent = sort
        call, job, order, size, fine_until = sort.call, sort.job, sort.order, sort.size, sort.tuning.fine_until
        self.count_bytes = 4 if job.longest < _NARROW_UNTIL else 8
        self.tile = self._tile(self.count_bytes, fine=size <= fine_until)
        finest = self._tile(4, fine=True)
        sort.name(CLEAR, self._copy(order.key_bytes), *[self._copy(job.values.word_bytes)] * bool(job.values_in))
        for tile, count_bytes in (
            (finest, 4),
            (self._tile(4, fine=size <= fine_until), 4),
            (self.tile, self.count_bytes),
        ):
            sort.name(*self._kernels(tile, count_bytes))

        segments = most(sort.most_segments(sort.middling[1].size), 1)
        self.most_tiles = size // self.tile.size + segments
        room = most(self.most_tiles, least(size, fine_until) // finest.size + segments)
        self.ledger = call.scratch(_LEDGER_BYTES)
        self.totals = call.scratch(segments * order.passes * _DIGITS * self.count_bytes)
        self.board = call.scratch(room * _DIGITS * self.count_bytes)
        self.owners = call.scratch(room * _OWNER_BYTES) if sort.offsets else None
        self.spare = self._buffers()
        # An argsort has no room in its result for keys, so it goes back and forth between two spare buffers.
        self.other = self._buffers() if job.values.are_indices else (job.keys_out, job.values_out)

    def clear(self) -> None:
        both = Scratch(self.ledger.offset, self.totals.offset + self.totals.size - self.ledger.offset)
        self.parent.launch(CLEAR, both, both.size // 8, grid=cdiv(both.size // 8, 256), block=256)

    def sort(self) -> None:
        sort, tile = self.parent, self.tile
        job, order, multiprocessors = sort.job, sort.order, sort.call.multiprocessors
        count_digits, radix_pass = self._kernels(tile, self.count_bytes)
        tiles = self.ledger, self.owners, job.segments.number, job.segments.length
        sort.launch(
            count_digits,
            *(self.totals, self.board, job.keys_in, order.value, order.first_bit, order.passes, *tiles),
            grid=least(self.most_tiles, 2 * multiprocessors),
            block=512,
            shared=4 * _DIGITS * order.key_bytes * self._copies(),
        )
        source: tuple[Buffer, Buffer] = job.keys_in, job.values_in
        if job.in_place and order.passes % 2:
            source = self.spare
            for to, given in zip(self.spare, (job.keys_in, job.values_in), strict=True):
                if to and given:
                    word = order.key_bytes if given is job.keys_in else job.values.word_bytes
                    grid = least(cdiv(sort.size, 2048), 8 * multiprocessors)
                    sort.launch(self._copy(word), to, given, to.size // word, grid=grid, block=256)
        for number in range(order.passes):
            left = order.passes - 1 - number
            target = self.spare if left % 2 else self.other
            outputs = (None, None, job.values_out) if job.values.are_indices and not left else (*target, None)
            sort.launch(
                radix_pass,
                *(
                    *outputs,
                    *source,
                    order.value,
                    order.first_bit,
                    number,
                    order.passes,
                    self.totals,
                    self.board,
                    *tiles,
                ),
                grid=least(self.most_tiles, (tile.blocks + 1) * multiprocessors),
                block=tile.threads,
                shared=tile.size * (order.key_bytes + self._carried_bytes(self.count_bytes)),
            )
            source = target

    def _buffers(self) -> tuple[Buffer, Buffer]:
        sort = self.parent
        value_bytes = self.count_bytes if sort.job.values.are_indices else sort.job.values.item_bytes
        keys = sort.call.scratch(sort.size * sort.order.key_bytes)
        return keys, sort.call.scratch(sort.size * value_bytes) if value_bytes else None

    def _carried_bytes(self, count_bytes: int) -> int:
        """The size of `Carried` in sort_radix.cuh."""
        values = self.parent.job.values
        return count_bytes if values.are_indices else values.item_bytes if values.words <= 1 else 2

    def _tile(self, count_bytes: int, *, fine: bool) -> Tile:
        sort = self.parent
        return sort_tiles.radix_tile(sort.call.target, sort.order, self._carried_bytes(count_bytes), fine=fine)

    def _copies(self) -> int:
        return min(self.parent.tuning.counters // (_DIGITS * self.parent.order.key_bytes), 32)

    def _kernels(self, tile: Tile, count_bytes: int) -> tuple[str, str]:
        sort, count = self.parent, UNSIGNED[count_bytes]
        return (
            f"wk::count_digits<512, {self._copies()}, {tile.size}, {sort.order.cpp}, {count}>",
            f"wk::radix_pass<{tile}, {sort.types}, {count}>",
        )

    def _copy(self, word_bytes: int) -> str:
        return f"wk::copy_items<256, {UNSIGNED[word_bytes]}>"
