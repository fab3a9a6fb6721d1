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
    """Returns the items of `x` for which `keep` is true, in order, and their count.

    `keep` is a function of an item, a C++ expression in `a`, or a bool array with the shape of `x`. The values array is
    as long as `x`, and only its first `count` items are meaningful. The count is a one-item array on the device, so the
    call does not wait for the GPU.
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
