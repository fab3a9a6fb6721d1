"""`runs`. The kernel is in runs.cuh."""

from __future__ import annotations

from typing import Any

from ...errors import ArgumentError
from ..calls import access, equality, single_pass, tiles, types
from ..calls.call import Call
from ..calls.signatures import SeveralResults
from ..calls.unit import Unit


@SeveralResults
def runs(call: Call, x: Any, values: Any = None, *, out: Any = None, stream: Any = None, workspace: Any = None) -> None:
    """Run-length encodes `x`: returns each run's first item, the runs' lengths, and the number of runs.

    With `values`, the second result is each run's first value. As in `numpy.unique`, NaNs are equal. The results are as
    long as `x`, and only their first `count` items are meaningful.
    """
    keys, unit = call.input(x, "x"), Unit("runs.cuh")
    carried = None if values is None else call.input(values, "values")
    if carried and carried.shape != keys.shape:
        raise ArgumentError(f"values must have the shape of x, {keys.shape}, got {carried.shape}")
    room = [(operand.dtype, (keys.size,), ()) for operand in (keys, carried) if operand]
    results = call.several(out, *room, (types.INT64, (keys.size,), ()), (types.INT64, (1,), ()))
    *firsts, lengths, count = (access.contiguous_result(call, it) for it in results)

    key, value = call.stored(unit, keys.dtype), call.stored(unit, (carried or keys).dtype)
    equality.declare(unit, keys.dtype)
    reached = access.in_order(call, unit, (keys, f"const {key}"), (carried, f"const {value}"))
    threads, each = tiles.striped_tile(call.target, keys.dtype.itemsize)
    module = call.module(unit, kernel := f"wk::runs<{threads}, {each}, {key}, {value}, Test{reached.suffix}>")
    arguments = firsts[0], firsts[1] if carried else None, lengths, count, *reached.arguments, keys.size
    single_pass.launch(
        call,
        module,
        kernel,
        arguments,
        x=keys,
        threads=threads,
        choices=range(1, each),
        state_bytes=16,
        alone_until=4096,
    )
