"""`transform`. The kernels are in transform.cuh and transform_strided.cuh."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...arrays.libraries import is_array_type
from ...errors import ArgumentError
from ...runtime.sequences import cdiv, plain
from ..calls import access, tiles, walk
from ..calls.call import Call
from ..calls.expressions import Expression
from ..calls.functions.function import Function
from ..calls.operands import Operand, broadcast_shape
from ..calls.operations import NAMES, Operation, Operations, is_operation, require_fit
from ..calls.params import Params
from ..calls.scalars import is_number
from ..calls.signatures import Transforming
from ..calls.types import OfOut, Type
from ..calls.unit import Unit

_MAX_RESULTS = 8


@Transforming
def transform(
    call: Call,
    expression: Operation,
    *inputs: Any,
    params: Params = None,
    dtype: Any = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """A function of the items at each place in the inputs, which broadcast as in NumPy. `out` may be one of them.

    `expression` is a Python function with an argument for each input, or a C++ expression in `a`, `b`, and so on. A
    function that returns a tuple gives a tuple of arrays, unless `dtype=` or `out=` is a struct for it to fill.
    """
    if not is_operation(expression) or is_array_type(type(expression)) or not 1 <= len(inputs) <= len(NAMES):
        raise ArgumentError(f"takes a function or a C++ expression, and then 1 to {len(NAMES)} arrays")
    named = dict(zip(NAMES, inputs, strict=False))
    scalars = {name: it for name, it in named.items() if is_number(it)}
    operands = [call.input(it, name) for name, it in named.items() if name not in scalars]
    if not operands:
        raise ArgumentError("needs at least one array among its inputs, and got only scalars")
    items, unit = {it.name: it.dtype for it in operands}, Unit("transform.cuh")
    operations = Operations(call, unit, params, list(items.values()), list(named), [expression], scalars)
    operation = operations.read(expression, "expression", items, [plain(scalars.get(name)) for name in named])
    shape = _shape(call, operands, out)
    views = [it.broadcast(shape) for it in operands]

    naturals = operation.tuple_types if isinstance(operation, Function) else None
    if isinstance(operation, Function) and naturals and not _fills_struct(call, dtype, out):
        results = call.several(out, *((it, shape, operands) for it in _tuple_types(call, naturals, dtype, out)))
        members = [operation.filling("wk_apply", [(call.stored(unit, it.dtype), it.dtype) for it in results])]
    else:
        results = [result := call.result(out, _result_type(call, operation, dtype, out), shape, may_be=operands)]
        members = operation.members("wk_map", result.dtype)
        members.insert(0, unit.alias(operands[0].dtype))
        if all(access.is_contiguous(call, it) for it in (result, *views)):
            _flat(call, unit, operations.record("Map", members), result, views)
            return
        body = [f"wk_result = wk_map({', '.join(items)});"]
        members.append(
            unit.long_method("wk_apply", "void", [f"{call.stored(unit, result.dtype)}& wk_result"], items, body)
        )
    value = operations.record("Map", members)
    walk.launch(call, unit.including("transform_strided.cuh"), "wk::Transform<Map>", value, results, views)


def _shape(call: Call, operands: Sequence[Operand], out: Any) -> tuple[int, ...]:
    """As in NumPy, the inputs broadcast to an `out` that is larger."""
    shape = broadcast_shape(operands)
    first = next((it for it in (out if isinstance(out, tuple | list) else [out]) if it is not None), None)
    if first is None or (wanted := call.writable(first, "out", operands).shape) == shape or len(wanted) < len(shape):
        return shape
    pairs = zip(reversed(shape), reversed(wanted), strict=False)
    return wanted if all(own == 1 or own == other for own, other in pairs) else shape


def _result_type(call: Call, operation: Expression | Function, dtype: Any, out: Any) -> Type:
    if isinstance(out, tuple | list) or _is_for_each(dtype):
        raise ArgumentError("the expression gives one value, so out and dtype cannot be tuples")
    wanted, is_asked = call.wanted_type(dtype, out)
    natural = operation.result_type(wanted if wanted is not None and wanted.names else None)  # Braces have no type.
    if wanted is None or wanted == natural:
        if not is_asked:
            operation.require_fit()
        return natural
    if not is_asked:
        require_fit(natural, wanted)
    return operation.result_type(wanted)


def _is_for_each(dtype: Any) -> bool:
    return isinstance(dtype, tuple) and not isinstance(dtype, OfOut)


def _fills_struct(call: Call, dtype: Any, out: Any) -> bool:
    if isinstance(out, tuple | list) or _is_for_each(dtype):
        return False
    wanted, _ = call.wanted_type(dtype, out)
    return wanted is not None and bool(wanted.names)


def _tuple_types(call: Call, naturals: Sequence[Type], dtype: Any, out: Any) -> list[Type]:
    count = len(naturals)
    if count > _MAX_RESULTS:
        raise ArgumentError(f"the function gives {count} values, past the limit of {_MAX_RESULTS}")
    dtypes, outs = dtype if _is_for_each(dtype) else [dtype] * count, [None] * count if out is None else out
    if not isinstance(outs, tuple | list) or len(outs) != count or len(dtypes) != count:
        raise ArgumentError(f"the function gives {count} values, so out and dtype must be tuples of {count}")
    found = []
    for natural, (wanted, is_asked) in zip(naturals, map(call.wanted_type, dtypes, outs), strict=True):
        if wanted is not None and not is_asked:
            require_fit(natural, wanted)
        found.append(natural if wanted is None else wanted)
    return found


def _flat(call: Call, unit: Unit, value: Any, result: Operand, inputs: Sequence[Operand]) -> None:
    tuning, sizes = tiles.tuning(call.target), [it.dtype.itemsize for it in (result, *inputs)]
    threads, pack = tuning.transform_threads, tiles.pack_items(*sizes)
    loads = max(tuning.transform_loads // len(inputs), 1) if max(sizes) <= 16 else 1
    spelt = ", ".join([unit.type(result.dtype), *(call.stored(unit, it.dtype) for it in inputs)])
    kernel = f"wk::transform<{threads}, {loads}, {pack}, Map, {spelt}>"
    grid = cdiv(result.size, threads * loads * pack)
    call.launch(call.module(unit, kernel), kernel, result, result.size, value, *inputs, grid=grid, block=threads)
