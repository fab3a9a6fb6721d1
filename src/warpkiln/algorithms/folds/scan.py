"""`scan`. The kernels are in scan.cuh and scan_rows.cuh."""

from __future__ import annotations

from typing import Any

from ...errors import ArgumentError
from ...runtime.sequences import cdiv, least, log2_up, most
from ..calls import access, single_pass, tiles
from ..calls.call import Call, Segments
from ..calls.operands import Operand, axis_of
from ..calls.operations import Operation
from ..calls.params import Params
from ..calls.signatures import OneResult
from ..calls.unit import Unit
from . import by_key, columns, operators
from .operators import Fold

_ROW_THREADS = 512
_TEAMS_UNTIL_LENGTH = 1 << 14


@OneResult
def scan(
    call: Call,
    x: Any,
    op: Operation = "sum",
    *,
    exclusive: bool = False,
    init: Any = None,
    axis: int | None = None,
    offsets: Any = None,
    keys: Any = None,
    params: Params = None,
    dtype: Any = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """Returns the running results of `op`, starting from `init`. With `exclusive`, each leaves out its own item.

    The scan runs along `axis`, or by default along the flattened array, where it restarts at each of the `offsets` or
    at each change in `keys`. `op` is as for `reduce`, and `out` may be `x`.
    """
    items, unit, exclusive = call.input(x, "x"), Unit("scan.cuh"), bool(exclusive)
    cuts = access.offsets_of(call, items, axis, offsets)
    along = None if axis is None else axis_of(items, axis)
    heads = None if keys is None else call.input(keys, "keys")
    if heads and (cuts or (axis is not None and len(items.shape) != 1)):
        raise ArgumentError("keys divide the flattened array, so they go with neither offsets nor axis")
    fold = operators.declare(call, unit, items.dtype, op, init, None, params, dtype, out)
    if exclusive and not fold.has_seed:
        raise ArgumentError("an exclusive scan with this op needs init, which is its first result")
    result = call.result(out, fold.result, (items.size,) if axis is None else items.shape, may_be=[items])

    if heads:
        by_key.require_same_shape(heads, items)
        by_key.scan(call, unit, fold, heads, items, result, exclusive=exclusive)
    elif cuts or along is None:
        _flat(
            call, unit, fold, items, result, Segments.at(cuts) if cuts else Segments(1, items.size, None, ()), exclusive
        )
    elif along == len(items.shape) - 1 and items.strides is None:
        _flat(call, unit, fold, items, result, Segments.of_rows(items), exclusive)
    else:
        order = [*items.from_far_to_near([it for it in range(len(items.shape)) if it != along]), along]
        items, result, kept = items.along(order), result.along(order), len(order) - 1
        by_columns = columns.Columns(call, unit, fold, items, kept)
        if call.is_planned and kept:
            with call.instead():
                by_columns.scan(result, exclusive=exclusive)
        has_columns = columns.are_nearer(items, [kept])
        if has_columns and not call.is_planned:
            by_columns.scan(result, exclusive=exclusive)
        else:
            _flat(call, unit, fold, items, result, Segments.of_rows(items), exclusive, may_copy=not has_columns)


def _flat(
    call: Call,
    unit: Unit,
    fold: Fold,
    x: Operand,
    result: Operand,
    segments: Segments,
    exclusive: bool,
    *,
    may_copy: bool = True,
) -> None:
    """Along the arrays' C order."""
    reached = access.in_order(call, unit, (x, "const Fold::In"), (result, "Fold::Out"), may_copy=may_copy)
    arrays, flag = reached.arguments[::-1], str(exclusive).lower()
    threads, each = tiles.scan_tile(call.target, x.dtype.itemsize, fold.result.itemsize)

    if not segments.shape:
        module = call.module(unit, kernel := f"wk::scan<{threads}, {each}, Fold, {flag}{reached.suffix}>")
        pack = tiles.pack_items(x.dtype.itemsize, fold.result.itemsize)
        single_pass.launch(
            call,
            module,
            kernel,
            (*arrays, x.size, fold.value),
            x=x,
            threads=threads,
            choices=range(pack, each, 2 * pack),
            state_bytes=fold.state_bytes,
        )
        return

    if not segments.offsets and not call.is_frugal:
        held = {4: 8, 8: 8, 16: 4}.get(max(fold.state_bytes, x.dtype.itemsize, 4), 1)
        kernel = f"wk::scan_rows<{_ROW_THREADS}, {held}, Fold, {flag}{reached.suffix}>"
        module = call.module(unit.including("scan_rows.cuh"), kernel)
        if not call.is_planned and _suits_teams(x.size, segments.length, held, fold.result.itemsize):
            # Eight lanes at least, so that a load takes whole sectors.
            team = least(most(cdiv(segments.length, held), least(segments.length, 8), 1), _ROW_THREADS)
            shape = segments.number, segments.length, log2_up(team)
            grid = cdiv(segments.number << shape[-1], _ROW_THREADS) if x.size else 0
            call.launch(module, kernel, *arrays, *shape, fold.value, grid=grid, block=_ROW_THREADS)
            return

    offset = unit.type(segments.offsets.dtype) if segments.offsets else "int"
    split = f"wk::split<256, {offset}>"
    kernel = f"wk::scan_segments<{threads}, {each}, Fold, {flag}, {offset}{reached.suffix}>"
    module = call.module(unit, split, kernel)
    steps = threads * each - tiles.SLACK
    grid = cdiv(x.size + segments.number + 1, steps) if x.size else 0
    # A plan serves rows of any length, and there may be as many as items.
    maximum = grid if segments.offsets else cdiv(2 * x.size + 1, steps)
    flagged = cdiv(fold.state_bytes, 8) * 8 + 8  # At least the size of a Segmented<Fold>::State.
    board = splits = None
    if maximum > 1:
        room = call.scratch(8 * tiles.board_words(maximum, flagged)), call.scratch(8 * (maximum + 1))
        board, splits = room if grid > 1 else (None, None)
    cuts = segments.offsets, segments.number, segments.length
    if grid > 1:
        warps, words = cdiv((grid + 1) * call.target.warp_size, 256), tiles.board_words(grid, flagged)
        call.launch(module, split, splits, grid, steps, *cuts, x.size, board, words, grid=warps, block=256)
    call.launch(module, kernel, *arrays, x.size, fold.value, board, splits, *cuts, grid=grid, block=threads)


def _suits_teams(size: int, length: int, held: int, result_bytes: int) -> bool:
    """Teams start sooner than tiles, and then move less for each instruction, unless the results are wide."""
    if length > _TEAMS_UNTIL_LENGTH * held // 8:
        return False
    return size <= 1 << 20 or (length >= 32 and (result_bytes == 8 or size <= 1 << 23))
