"""`select`. The kernel is in select.cuh."""

from __future__ import annotations

from typing import Any

from ...errors import ArgumentError
from ..calls import access, single_pass, tiles, types
from ..calls.call import Call
from ..calls.operations import Operations, is_operation
from ..calls.params import Params
from ..calls.signatures import TwoResults
from ..calls.unit import Unit


@TwoResults
def select(
    call: Call, x: Any, keep: Any, *, params: Params = None, out: Any = None, stream: Any = None, workspace: Any = None
) -> None:
    """The items of `x` that `keep` holds for, in order, and how many they are.

    `keep` is a function of an item, a C++ expression in `a`, or a bool array of the shape of `x`. The values have room
    for all of `x`, and what follows the kept ones is unspecified. The count is an array of one item, so nothing waits.
    """
    items, unit = call.input(x, "x"), Unit("select.cuh")
    mask = None if is_operation(keep) else call.input(keep, "the mask")
    if mask and (mask.dtype != types.BOOL or mask.shape != items.shape):
        raise ArgumentError(f"the mask must be bool of the shape {items.shape}, got {mask.dtype} of {mask.shape}")
    operations = Operations(call, unit, params, [items.dtype], ["a"], [] if mask else [keep])
    members = [] if mask else operations.test("wk_keep", keep, "keep", items.dtype)
    test = operations.record("Test", [unit.alias(items.dtype), *members])
    values, count = call.several(out, (items.dtype, (items.size,), [items]), (types.INT64, (1,), ()))
    values, item = access.contiguous_result(call, values), call.stored(unit, items.dtype)

    reached = access.in_order(call, unit, (items, f"const {item}"), (mask, "const unsigned char"))
    threads, each = tiles.striped_tile(call.target, items.dtype.itemsize + bool(mask))
    kernel = f"wk::select<{threads}, {each}, {item}, Test, {str(bool(mask)).lower()}{reached.suffix}>"
    module = call.module(unit, kernel)
    in_place = values.address == items.address
    arguments, choices = (values, count, *reached.arguments, items.size, test), range(4, each, 4)
    single_pass.launch(
        call, module, kernel, arguments, x=items, threads=threads, choices=choices, state_bytes=8, overwrites=in_place
    )
