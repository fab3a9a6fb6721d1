"""`partition`. The kernels are in partition.cuh."""

from __future__ import annotations

from typing import Any

from ...runtime.sequences import cdiv, most
from ..calls import access, types
from ..calls.call import Call
from ..calls.operations import Operation, Operations
from ..calls.params import Params
from ..calls.signatures import TwoResults
from ..calls.unit import Unit

_THREADS, _MAX_BLOCKS = 256, 2048


@TwoResults
def partition(
    call: Call,
    x: Any,
    first: Operation,
    second: Operation | None = None,
    *,
    params: Params = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """Groups the items of `x`: those that pass `first`, then those that pass only `second`, then the rest.

    Each group keeps its order. The second result holds the size of each group: two sizes, or three with `second`.
    """
    items, unit = call.input(x, "x"), Unit("partition.cuh")
    operations = Operations(call, unit, params, [items.dtype], ["a"], [first, second])
    members = [unit.alias(items.dtype), *operations.test("wk_first", first, "first", items.dtype)]
    classes, other = 2, "1"
    if second is not None:
        members += operations.test("wk_second", second, "second", items.dtype)
        classes, other = 3, "wk_second(a) ? 1 : 2"
    members.append(unit.method("wk_class", "int", {"a": items.dtype}, f"wk_first(a) ? 0 : {other}"))
    test = operations.record("Test", members)
    results = call.several(out, (items.dtype, (items.size,), ()), (types.INT64, (classes,), ()))
    values, sizes = (access.contiguous_result(call, it) for it in results)

    each, item = min(max(64 // items.dtype.itemsize, 1), 8), call.stored(unit, items.dtype)
    reached = access.in_order(call, unit, (items, f"const {item}"))
    spelt, source = f"{item}, Test{reached.suffix}", reached.arguments[0]
    count, move = f"wk::count_classes<{_THREADS}, {spelt}>", f"wk::partition<{_THREADS}, {each}, {spelt}>"
    module = call.module(unit, count, move)
    chunk = most(cdiv(items.size, _MAX_BLOCKS * _THREADS * each), 2) * _THREADS * each
    grid = most(cdiv(items.size, chunk), 1)
    tallies = call.scratch(16 * _MAX_BLOCKS) if grid > 1 else None
    if tallies:
        call.launch(module, count, tallies, source, items.size, chunk, test, grid=grid, block=_THREADS)
    call.launch(
        module, move, values, sizes, classes, tallies, source, items.size, chunk, test, grid=grid, block=_THREADS
    )
