"""Lays out the launches of a kernel that takes a `Pass` and a `TilePrefix`'s board (collectives/prefix.cuh)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from ...runtime import Module
from ...runtime.sequences import Record, cdiv, least, most
from . import tiles
from .call import CLEAR, Call
from .operands import Operand

_CHAINED, _POST, _READ = range(3)
_PASS = np.dtype([("role", "i4"), ("items", "i4"), ("ahead", "i4")])
_SPREAD = 264
"""A middling input is spread over about this many tiles, where it can be."""


def launch(
    call: Call,
    module: Module,
    kernel: str,
    arguments: Sequence[Any],
    *,
    x: Operand,
    threads: int,
    choices: range,
    state_bytes: int,
    overwrites: bool = False,
    alone_until: int | None = None,
) -> None:
    """`choices` are the numbers of items that a thread may take. So is their `stop`, which the kernel is built for.

    With `overwrites` a tile may write where earlier tiles read, so it has to wait for them. One block
    takes up to `alone_until` items, and by default a whole tile.
    """
    call.named[module, CLEAR] = None
    tuning, tile = tiles.tuning(call.target), threads * choices.stop
    wanted = 1 if x.size <= min(alone_until or tile, tile) else _SPREAD
    lacking = most(cdiv(x.size, threads * wanted) - choices.start, 0)
    each = least(choices.start + cdiv(lacking, choices.step) * choices.step, choices.stop)
    grid = most(cdiv(x.size, threads * each), 1)
    words = tiles.board_words(most(grid, _SPREAD), state_bytes)
    board = call.scratch(8 * words) if grid > 1 else None

    def add(role: int, ahead: int = 0) -> None:
        how = Record(cast(np.void, np.array((role, 0, 0), _PASS)[()]), {"items": each, "ahead": ahead})
        call.launch(module, kernel, *arguments, board, how, grid=grid, block=threads)

    if grid == 1:
        add(_CHAINED)
    elif grid <= tuning.few_tiles and not overwrites:
        add(_POST)
        add(_READ)
    else:
        call.launch(module, CLEAR, board, words, grid=cdiv(words, 256), block=256)
        ahead = tuning.prefetch_bytes // (threads * each * x.dtype.itemsize)
        add(_CHAINED, ahead if grid > 3 * tuning.few_tiles else 0)  # It pays only over many waves of blocks.
