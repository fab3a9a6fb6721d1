"""Tile sizes for each kind of target, and the workspace that tiles need."""

from __future__ import annotations

from typing import NamedTuple

from ...arch import Target
from ...runtime.sequences import cdiv

SLACK = 16
"""`Share::SLACK` in collectives/segments.cuh."""
_STATIC_TILE_BYTES = 46 << 10  # A block has 48 KB without opting in, and needs a little beside its tile.
_HELD_ITEMS = 20  # In a thread's registers, each with its key.


class Tuning(NamedTuple):
    tile_threads: int
    """Of the kernels that hold a tile in shared memory: scan, select, runs and segments."""
    tile_bytes_per_thread: int
    """Chosen so that such tiles fill a multiprocessor's shared memory, with enough of them to hide their waits."""
    few_tiles: int
    """Up to this many, two launches that wait for nothing are quicker than one whose tiles wait for each other."""
    prefetch_bytes: int
    reduce_threads: int
    transform_threads: int
    transform_loads: int
    """16-byte loads that a thread keeps in flight, over all inputs."""
    histogram_threads: int
    histogram_blocks: int
    """On each multiprocessor."""
    histogram_counters: int


# By the shared memory that a block can have. Only the first row has been measured, on Hopper.
_TUNINGS = {
    200_000: Tuning(
        tile_threads=256,
        tile_bytes_per_thread=176,
        few_tiles=1024,
        prefetch_bytes=2 << 20,
        reduce_threads=256,
        transform_threads=256,
        transform_loads=1,
        histogram_threads=512,
        histogram_blocks=3,
        histogram_counters=8256,
    ),
    96_000: Tuning(
        tile_threads=256,
        tile_bytes_per_thread=80,
        few_tiles=256,
        prefetch_bytes=0,
        reduce_threads=256,
        transform_threads=256,
        transform_loads=2,
        histogram_threads=512,
        histogram_blocks=2,
        histogram_counters=8256,
    ),
    0: Tuning(
        tile_threads=256,
        tile_bytes_per_thread=48,
        few_tiles=256,
        prefetch_bytes=0,
        reduce_threads=256,
        transform_threads=256,
        transform_loads=2,
        histogram_threads=256,
        histogram_blocks=3,
        histogram_counters=4160,
    ),
}


def tuning(target: Target) -> Tuning:
    shared = target.capability("max_shared_bytes_per_block")
    return next(row for minimum, row in _TUNINGS.items() if shared >= minimum)


def pack_items(*sizes: int) -> int:
    """`pack_items` in collectives/memory.cuh."""
    return max(16 // max(16 if size & size - 1 else size for size in sizes), 1)


def scan_tile(target: Target, item_bytes: int, result_bytes: int) -> tuple[int, int]:
    """The threads and the items for each, of a `ScanTile`: an odd number of packs."""
    row = tuning(target)
    pack = pack_items(item_bytes, result_bytes)
    each = item_bytes if item_bytes == result_bytes else item_bytes + result_bytes
    fitting = 8 * _STATIC_TILE_BYTES // row.tile_threads // (8 * each + 1)  # Segments take a bit for each item.
    packs = max(min(row.tile_bytes_per_thread // each, fitting) // pack, 1)
    return row.tile_threads, pack * (packs - 1 + packs % 2)


def keyed_tile(target: Target, key_bytes: int, item_bytes: int, result_bytes: int) -> tuple[int, int, int]:
    """The same for a `KeyedItems`, and the items of a pack."""
    row, pack = tuning(target), pack_items(key_bytes, item_bytes, result_bytes)
    items = min(row.tile_bytes_per_thread // (key_bytes + max(item_bytes, result_bytes)), _HELD_ITEMS)
    packs = max(items // pack, 1)
    return row.tile_threads, pack * (packs - 1 + packs % 2), pack


def striped_tile(target: Target, item_bytes: int) -> tuple[int, int]:
    """The same for a tile that warps read row by row, four rows at a time."""
    row = tuning(target)
    items = max(row.tile_bytes_per_thread // item_bytes, 1)
    return row.tile_threads, items - items % 4 or items


def board_words(tiles: int, state_bytes: int) -> int:
    """The 64-bit words of a `TilePrefix`'s board: a counter, and every level's entries."""
    return 16 + (tiles + tiles // 31) * cdiv(state_bytes, 4)
