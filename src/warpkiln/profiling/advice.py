"""Describes the pattern in a wasteful request. Padding is offered only if it mends that very request."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from ..backends.emulator.counting import Access, Form, Kind, Tally, excess_wavefronts
from ..backends.host import reports
from .model import Example

_SECTOR_BYTES, _BANKS, _WORD_BYTES, _LINE_BYTES, _VECTOR_BYTES = 32, 32, 4, 128, 16
_SHORTEST_ROW_BYTES = 64
_VERBS = {Kind.STORE: "write", Kind.STORE_TILES: "write", Kind.STORE_FRAGMENT: "write", Kind.ATOMIC: "update"}
_NEIGHBOURS = "let neighbouring lanes take neighbouring items"


def example(
    space: str, tally: Tally, access: Access, form: Form, callers: Sequence[reports.Line], others: Sequence[Tally]
) -> Example:
    """`others` are those of the line's other instructions."""
    origin = _lowest(tally) // _SECTOR_BYTES * _SECTOR_BYTES if space == "global" else 0
    offsets = tuple(None if it is None else it - origin for it in tally.addresses)
    array = reports.with_short_names(tally.region).removeprefix("the shared ")
    words = ""
    if tally.excess:
        is_typical = tally.excess * tally.requests == tally.counted - tally.ideal
        is_steady = all(_shape(it) == _shape(tally) for it in others if it.excess and it.region == tally.region)
        request = _Request(offsets, tally, access, form, space)
        pattern = request.banks(is_typical and is_steady) if space == "shared" else request.sectors()
        where = [f"in {array}"] * bool(array) + [f"called from {it}" for it in callers[-1:]]
        words = ", ".join([*where, *["at worst"] * (not is_typical), pattern]) + "."
    return Example(space, array, tally.width, offsets, tally.excess, words[:1].upper() + words[1:])


def _lowest(tally: Tally) -> int:
    return min(it for it in tally.addresses if it is not None)


def _shape(tally: Tally) -> list[int | None]:
    lowest = _lowest(tally)
    return [None if it is None else it - lowest for it in tally.addresses]


class _Request:
    def __init__(self, offsets: Sequence[int | None], tally: Tally, access: Access, form: Form, space: str) -> None:
        self.offsets, self.width, self.excess, self.access, self.form = offsets, tally.width, tally.excess, access, form
        self.active = [it for it in offsets if it is not None]
        self.distinct = sorted(set(self.active))
        self.steps = Counter(after - before for before, after in itertools.pairwise(self.distinct))
        self.stride = next(iter(self.steps)) if len(self.steps) == 1 else None
        """Between the different addresses, if they are evenly spaced."""
        verb = "write" if (access.kind, space) == (Kind.COPY, "shared") else _VERBS.get(access.kind, "read")
        self.subject = f"{len(self.active)} lanes {verb}"
        # The source indexes by a scalar's own size. What a vector or a row of a matrix holds, the PTX does not tell.
        self.item = access.width if access.width <= 8 and access.kind <= Kind.COPY else 0

    def banks(self, is_steady: bool) -> str:
        """`is_steady` says whether all the line's wasteful requests look alike, as those across a 2D array do."""
        kind, crowding = self.access.kind, self._crowding()
        if kind == Kind.ATOMIC and not self._wastes(self.distinct, self.width):
            turns = max(Counter(self.active).values())
            return f"{turns} lanes update the same word, and take turns; combine their values in the warp first"
        if kind == Kind.COPY and not self._wastes(self.offsets, self.width):
            return (
                f"{self.subject} different banks, and {self._extra()} since their source does not line up with them; "
                f"copy each aligned line of {_LINE_BYTES} bytes into one such line, which padding prevents"
            )
        pitch, pad = self._padding() or (0, 0)
        if pad and kind >= Kind.LOAD_FRAGMENT and self.form != Form.TILES:  # Its lanes may take every other row.
            return f"{self.subject} a wmma fragment, {crowding}; pad its leading dimension"
        if pitch >= _SHORTEST_ROW_BYTES and (is_steady or (self.stride == pitch >= _LINE_BYTES)):
            pattern = self._apart(pitch) if self.stride == pitch else f"parts of rows of {self._length(pitch)}"
            size = f"{pitch + pad} bytes"
            size = f"{(pitch + pad) // self.item} ({size})" if self.item else f"{size}, or swizzle it"
            return f"{self.subject} {pattern}, {crowding}; pad the row to {size}"
        pattern = self._apart(self.stride) if self.stride else "addresses with no fixed stride"
        remedies = [_NEIGHBOURS] * bool(self.stride or pitch)
        if gap := self._least_pad(_LINE_BYTES):
            remedies.append(f"skip {gap} bytes after every {_LINE_BYTES}")
        return f"{self.subject} {pattern}, {crowding}; {', or '.join(remedies) or 'padding would not mend that'}"

    def sectors(self) -> str:
        sectors, used = len({it // _SECTOR_BYTES for it in self.distinct}), len(self.distinct) * self.width
        use = f"and use {used} of the {sectors * _SECTOR_BYTES:,} bytes in their sectors"
        if sectors * _SECTOR_BYTES < used + _SECTOR_BYTES:  # Only cp.async wastes without touching more.
            remedy = f"start the rows in shared memory at multiples of {_SECTOR_BYTES} bytes"
            return f"{self.subject} whole sectors, and some twice, since those land across two; {remedy}"
        if self.access.kind >= Kind.LOAD_FRAGMENT:
            return f"{self.subject} a wmma fragment, {use}; move whole rows through shared memory"
        if self.stride == self.width:
            return (
                f"{self.subject} neighbouring items that start {self.distinct[0]} bytes into a sector, and so touch "
                f"one more; start at a multiple of {_SECTOR_BYTES} bytes, or shift the items afterwards"
            )
        if len({it - lane * self.width for lane, it in enumerate(self.offsets) if it is not None}) == 1:
            return f"{self.subject} their own items, {use}, since the lanes between them are idle; group the busy lanes"
        step, count = self.steps.most_common(1)[0]
        if step == self.width and 2 * count >= len(self.distinct):
            runs = len(self.distinct) - count
            remedy = f"make each run a multiple of {_SECTOR_BYTES} bytes, and start it at one"
            return f"{self.subject} {runs} runs of about {used // runs} bytes, {use}; {remedy}"
        if not self.stride and (len(self.steps) > 3 or 2 * count < len(self.distinct)):
            return f"{self.subject} scattered addresses, {use}; if those come from indices, sort or group the indices"
        remedy = _NEIGHBOURS
        if self.width < self.access.width == step:
            remedy = "only part of each vector is used, so keep those fields in an array of their own"
        elif step > 2 * _SECTOR_BYTES:
            remedy = "run threadIdx.x along the contiguous axis, or go through a tile in shared memory"
        elif self.width < _VECTOR_BYTES and step % (2 * self.width) == 0:
            remedy += ", or, if each lane goes on to the items after its own, move them as one vector"
        return f"{self.subject} {self._apart(step)}, {use}; {remedy}"

    def _crowding(self) -> str:
        banks = Counter(word % _BANKS for word in {it // _WORD_BYTES for it in self.active})
        if len(banks) == 1:
            return "all in one bank" if self.width <= _WORD_BYTES else "all in the same banks"
        return f"with up to {max(banks.values())} in one bank" if self.width <= _WORD_BYTES else f"and {self._extra()}"

    def _extra(self) -> str:
        return f"take {self.excess} extra wavefront{'s' * (self.excess > 1)}"

    def _padding(self) -> tuple[int, int] | None:
        """The bytes of the shortest row of which the lanes take the same part each time, and of the padding for it."""
        for pitch in (it - self.distinct[0] for it in self.distinct[1:]):
            rows = defaultdict(set)
            for it in self.distinct:
                row, column = divmod(it - self.distinct[0], pitch)
                rows[row].add(column)
            is_regular = all(it == rows[0] for it in rows.values()) and len(rows[0]) * self.width < pitch
            if is_regular:
                return (pitch, pad) if (pad := self._least_pad(pitch)) else None
        return None

    def _least_pad(self, pitch: int) -> int | None:
        """Padding that is narrower than a merged access keeps the assembler from merging, and so may do as well."""
        first = self.distinct[0]
        step = min(self.item or self.width, self.width)
        for pad in range(step, _LINE_BYTES, step):
            moved = [None if it is None else it + (it - first) // pitch * pad for it in self.offsets]
            if not self._wastes(moved, min(self.width, pad & -pad)):
                return pad
        return None

    def _wastes(self, offsets: Sequence[int | None], width: int) -> bool:
        return excess_wavefronts(offsets, width, self.access.kind, self.form) > 0

    def _apart(self, distance: int) -> str:
        if self.item and distance % self.item == 0:
            return f"{self._items()} {distance // self.item:,} apart"
        return f"{self.width}-byte pieces {distance:,} bytes apart"

    def _length(self, size: int) -> str:
        return f"{size // self.item:,} {self._items()}" if self.item else f"{size:,} bytes"

    def _items(self) -> str:
        return {1: "bytes", _WORD_BYTES: "words"}.get(self.item, f"{self.item}-byte items")
