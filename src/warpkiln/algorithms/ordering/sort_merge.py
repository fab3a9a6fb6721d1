"""Lays out a sort by the caller's comparison. The kernels are in sort_merge.cuh."""

from __future__ import annotations

from ...runtime.sequences import cdiv, log2_up, most
from ..calls.call import Call
from ..calls.operations import Operation, Operations
from ..calls.params import Params
from ..calls.unit import Unit
from . import sort_tiles
from .orders import Buffer, Job
from .sort_tiles import Tile

_SPLIT_THREADS = 64


def merge_sort(call: Call, job: Job, less: Operation, params: Params, *, descending: bool) -> None:
    unit, item, size, segments = Unit("sort_merge.cuh"), job.keys_in.dtype, job.keys_in.size, job.segments
    operations = Operations(call, unit, params, [item], ["a", "b"], [less])
    members = [
        unit.alias(item),
        *operations.test("wk_given", less, "less", item, item),
        unit.method("wk_less", "bool", {"a": item, "b": item}, "wk_given(b, a)" if descending else "wk_given(a, b)"),
    ]
    comparison = operations.record("Less", members)

    tuning, with_values = sort_tiles.tuning(call.target), bool(job.values.words)
    each = sort_tiles.merge_items(call.target, item.itemsize, with_values=with_values)
    tile = Tile(tuning.merge_threads, each)
    # Large structs need more registers than the threads of a large block can have.
    first = Tile(tuning.first_merge_threads, each) if item.itemsize <= 8 else tile
    key, offset = call.stored(unit, item), unit.type(segments.offsets.dtype) if segments.offsets else "int"
    division = f"{str(bool(segments.shape)).lower()}, {offset}"
    sort_tiles_kernel = f"wk::sort_tiles<{first}, {key}, Less, {job.values.cpp}, {division}>"
    split = f"wk::split_runs<{_SPLIT_THREADS}, {tile.size}, {key}, Less, {division}>"
    merge = f"wk::merge_runs<{tile.threads}, {each}, {key}, Less, {job.values.cpp}, {division}>"
    passes, tiles = int(log2_up(most(cdiv(size, first.size), 1))), cdiv(size, tile.size)
    module = call.module(unit, sort_tiles_kernel, *[split, merge] * bool(passes))

    def launch(kernel: str, shape: Tile, *arguments: object) -> None:
        shared = (shape.size + each + 1) * item.itemsize + 2 * (shape.size + shape.threads) * with_values
        grid = cdiv(size, shape.size)
        call.launch(module, kernel, *arguments, grid=grid, block=shape.threads, dynamic_shared_bytes=shared)

    buffers: list[tuple[Buffer, Buffer]] = [(job.keys_out, job.values_out)]
    if passes:
        splits = call.scratch(8 * tiles)
        spare_values = call.scratch(size * job.values.item_bytes) if with_values else None
        spare = call.scratch(size * item.itemsize), spare_values
        other = job.keys_out or call.scratch(size * item.itemsize), job.values_out
        buffers += [other if left % 2 else spare for left in range(passes)]
    cuts = segments.offsets, segments.number, segments.length, size
    launch(sort_tiles_kernel, first, *buffers[-1], job.keys_in, job.values_in, comparison, *cuts)
    for number in range(passes):
        source, run_tiles = buffers.pop(), first.size // tile.size << number
        grid = cdiv(tiles, _SPLIT_THREADS)
        call.launch(module, split, splits, source[0], comparison, run_tiles, *cuts, grid=grid, block=_SPLIT_THREADS)
        launch(merge, tile, *buffers[-1], *source, splits, comparison, run_tiles, *cuts)
