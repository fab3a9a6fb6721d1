"""`reduce_by_key`, and the layout of a scan with `keys`. The kernels are in by_key.cuh."""

from __future__ import annotations

from typing import Any

from ...errors import ArgumentError
from ...runtime.sequences import cdiv
from ..calls import access, equality, single_pass, tiles, types
from ..calls.call import Call
from ..calls.operands import Operand
from ..calls.operations import Operation
from ..calls.params import Params
from ..calls.signatures import SeveralResults
from ..calls.unit import Unit
from . import operators
from .operators import Fold


@SeveralResults
def reduce_by_key(
    call: Call,
    keys: Any,
    values: Any,
    op: Operation = "sum",
    *,
    init: Any = None,
    transform: Operation | None = None,
    params: Params = None,
    dtype: Any = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """Reduces `values` over each run of equal neighbours in `keys`. Returns the keys, the results and their count.

    The options are those of `reduce`. The results are as long as `keys`, and only their first `count` items are
    meaningful.
    """
    heads, items, unit = call.input(keys, "keys"), call.input(values, "values"), Unit("by_key.cuh")
    require_same_shape(heads, items)
    given = out[1] if isinstance(out, tuple | list) and len(out) == 3 else None
    fold = operators.declare(call, unit, items.dtype, op, init, transform, params, dtype, given)
    results = call.several(
        out, (heads.dtype, (heads.size,), ()), (fold.result, (heads.size,), ()), (types.INT64, (1,), ())
    )
    counts = ["int"] if heads.size < 1 << 31 else ["int", "wk::i64"]  # A narrow count is one word less to wait for.
    kernels = [f"wk::reduce_by_key<{{}}, {count}{{}}>" for count in counts]
    _lay_out(
        call,
        unit,
        fold,
        kernels,
        heads,
        items,
        [access.contiguous_result(call, it) for it in results],
    )


def require_same_shape(keys: Operand, values: Operand) -> None:
    if keys.shape != values.shape:
        raise ArgumentError(f"keys and {values.name} must have one shape, got {keys.shape} and {values.shape}")


def scan(call: Call, unit: Unit, fold: Fold, keys: Operand, x: Operand, out: Operand, *, exclusive: bool) -> None:
    kernels = [f"wk::scan_by_key<{{}}, {str(exclusive).lower()}{{}}>"]
    _lay_out(call, unit.including("by_key.cuh"), fold, kernels, keys, x, [], out)


def _lay_out(
    call: Call,
    unit: Unit,
    fold: Fold,
    templates: list[str],
    keys: Operand,
    values: Operand,
    results: list[Operand],
    scanned: Operand | None = None,
) -> None:
    """Launches the last of the kernels. A plan needs the others for smaller inputs."""
    equality.declare(unit, keys.dtype)
    key = call.stored(unit, keys.dtype)
    arrays = [(keys, f"const {key}"), (values, "const Fold::In"), *([(scanned, "Fold::Out")] if scanned else [])]
    reached = access.in_order(call, unit, *arrays)
    threads, each, pack = tiles.keyed_tile(
        call.target, *(it.itemsize for it in (keys.dtype, values.dtype, fold.result))
    )
    *others, kernel = (it.format(f"{threads}, {each}, Fold, {key}, Test", reached.suffix) for it in templates)
    single_pass.launch(
        call,
        call.module(unit, kernel, *others),
        kernel,
        (*results, *reached.arguments[2:], *reached.arguments[:2], keys.size, fold.value),
        x=values,
        threads=threads,
        choices=range(pack, each, 2 * pack),
        state_bytes=cdiv(fold.state_bytes, 8) * 8 + 8,
    )
