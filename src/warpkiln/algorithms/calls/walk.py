"""Chooses the order in which threads walk arrays of one shape, for collectives/walk.cuh."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...runtime.sequences import Record, cdiv, least, log2_up, most
from . import strides, tiles
from .call import Call
from .operands import Axis, Operand, distance, merged
from .unit import Unit

_THREADS = 256
_TRANSPOSING_TEAM = 4
"""A warp then covers whole sectors both along the rows and across them."""


class Walk(NamedTuple):
    order: list[int]
    """The words of a `Walk`."""
    arrays: list[Record]
    """A `Walked` for each operand."""
    threads: int
    room: int


def walk_of(operands: Sequence[Operand], pack: int, packs: int, *, max_team: int, room: int | None = None) -> Walk:
    """Follows the first operand's memory. With a `room`, a team is never narrowed for the sake of another's."""
    order = operands[0].from_far_to_near(range(len(operands[0].shape)))
    *outer, row = merged(*(it.along(order) for it in operands))
    across = None if room else _transposed_axis(outer, row)
    room = room or strides.capacity(len(order), len(outer) + 1)
    team_bits = log2_up(least(most(cdiv(row.extent, pack * packs), 1), _TRANSPOSING_TEAM if across else max_team))
    piece = pack * packs << team_bits

    # The position along the row is walked like one more array.
    pieces = Axis(cdiv(row.extent, piece), (*(stride * piece for stride in row.strides), piece))
    axes = [Axis(it.extent, (*it.strides, 0)) for it in reversed(outer) if it is not across]
    axes = [*([Axis(across.extent, (*across.strides, 0))] if across else []), pieces, *axes]
    sizes = [it.extent for it in axes]
    *weights, along_row = (strides.weights(sizes, own, room) for own in zip(*(it.strides for it in axes), strict=True))
    in_packs = bool(across) or all(_has_packs(it, number, outer, row, pack) for number, it in enumerate(operands))
    count = math.prod(sizes)
    return Walk(
        [*strides.extents(sizes, room), *along_row, count, row.extent, team_bits, int(in_packs)],
        [strides.words(it, stride, *own) for it, stride, own in zip(operands, row.strides, weights, strict=True)],
        count << team_bits,
        room,
    )


def _transposed_axis(outer: Sequence[Axis], row: Axis) -> Axis | None:
    """The axis along which some array's items are nearest, if for that array they are further apart along the rows."""
    for number, stride in enumerate(row.strides):
        nearest = min(outer, key=lambda axis: distance(axis.strides[number]), default=None)
        if nearest and distance(nearest.strides[number]) < abs(stride):
            return nearest
    return None


def _has_packs(operand: Operand, number: int, outer: Sequence[Axis], row: Axis, pack: int) -> bool:
    """It decides only the speed, since the kernel checks each pack."""
    if row.strides[number] != operand.dtype.itemsize:
        return row.strides[number] == 0
    starts = [operand.address or 0, *(it.strides[number] for it in outer)] if pack > 1 else []
    return sum(start % min(pack * operand.dtype.itemsize, 16) for start in starts) == 0


def launch(
    call: Call,
    unit: Unit,
    job: str,
    value: Record,
    results: Sequence[Operand],
    inputs: Sequence[Operand],
    *,
    max_items: int = 16,
) -> None:
    """Runs a job of the C++ type `job` over arrays of one shape. Each thread takes up to `max_items`."""
    operands = [*results, *inputs]
    sizes = [it.dtype.itemsize for it in operands]
    pack = min(tiles.pack_items(*sizes), max_items)
    packs = 2 if 2 * pack <= max_items and pack * sum(sizes) <= 64 else 1
    walk = walk_of(operands, pack, packs, max_team=call.target.warp_size)
    spelt = [call.stored(unit, it.dtype) for it in operands]
    items = ", ".join([*spelt[: len(results)], *(f"const {it}" for it in spelt[len(results) :])])
    module = call.module(unit, kernel := f"wk::walk<{_THREADS}, {pack}, {packs}, {walk.room}, {job}, {items}>")
    grid = cdiv(walk.threads, _THREADS)
    call.fence()
    call.launch(module, kernel, strides.words(*walk.order), value, *walk.arrays, grid=grid, block=_THREADS)
    call.fence()
