"""`sort` and `argsort`: their arguments. sort_radix.py and sort_merge.py lay out the kernels."""

from __future__ import annotations

from typing import Any

from ...errors import ArgumentError
from ..calls import access
from ..calls.call import Call, Segments
from ..calls.operands import Operand, axis_of
from ..calls.operations import Operation
from ..calls.params import Params
from ..calls.signatures import OneResult, Sorting
from . import orders
from .orders import Job
from .sort_merge import merge_sort
from .sort_radix import RadixSort


@Sorting
def sort(
    call: Call,
    keys: Any,
    values: Any = None,
    *,
    descending: bool = False,
    axis: int | None = -1,
    offsets: Any = None,
    bits: tuple[int, int] | None = None,
    less: Operation | None = None,
    params: Params = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """The keys in order, or with `values` a pair of both. Equal keys keep their order, also when `descending`.

    It sorts along `axis`, within each segment between `offsets`, or with `axis=None` the flattened array. NaN is the
    largest key. `bits=(begin, end)` compares only those bits, in fewer passes. `less` is a function or a C++ expression
    that tells whether `a` goes before `b`, for any type. `out` may be the input.
    """
    given = call.input(keys, "keys")
    carried = None if values is None else call.input(values, "values")
    if carried and carried.shape != given.shape:
        raise ArgumentError(f"values must have the shape of keys, {given.shape}, got {carried.shape}")
    rows = _Rows(call, given, axis, offsets)
    if carried:
        results = call.several(out, (given.dtype, rows.shape, [given]), (carried.dtype, rows.shape, [carried]))
        keys_out, values_out = map(rows.result, results)
        keys_in, values_in = rows.input(given, keys_out), rows.input(carried, values_out)
        job = Job(keys_in, keys_out, orders.values_of(carried.dtype), values_in, values_out, rows.segments)
    else:
        keys_out = rows.result(call.result(out, given.dtype, rows.shape, may_be=[given]))
        job = Job(rows.input(given, keys_out), keys_out, orders.NO_VALUES, None, None, rows.segments)
    _lay_out(call, job, bool(descending), bits, less, params)


@OneResult
def argsort(
    call: Call,
    keys: Any,
    *,
    descending: bool = False,
    axis: int | None = -1,
    offsets: Any = None,
    bits: tuple[int, int] | None = None,
    less: Operation | None = None,
    params: Params = None,
    index_dtype: Any = None,
    out: Any = None,
    stream: Any = None,
    workspace: Any = None,
) -> None:
    """Returns the indices that would sort `keys`, counted from the start of each row or segment.

    The options are those of `sort`.
    """
    given = call.input(keys, "keys")
    rows = _Rows(call, given, axis, offsets)
    index = call.index_type(index_dtype, out, (given.size if rows.segments.offsets else rows.segments.length) - 1)
    places = rows.result(call.result(out, index, rows.shape))
    job = Job(rows.input(given, None), None, orders.indices_of(index), None, places, rows.segments)
    _lay_out(call, job, bool(descending), bits, less, params)


class _Rows:
    """The kernels take contiguous rows. They pass over them several times, so any other array is copied first."""

    def __init__(self, call: Call, keys: Operand, axis: int | None, offsets: Any) -> None:
        # Offsets divide the flattened array, and -1 is only the default.
        cuts = access.offsets_of(call, keys, None if axis == -1 else axis, offsets)
        self._call, self._axis = call, None if cuts or axis is None else axis_of(keys, axis)
        self.shape = (keys.size,) if axis is None else keys.shape
        """That of the results."""
        whole = Segments(1, keys.size, None, ())
        self.segments = Segments.at(cuts) if cuts else whole if axis is None else Segments.of_rows(self._moved(keys))

    def result(self, operand: Operand) -> Operand:
        return access.contiguous_result(self._call, self._moved(operand))

    def input(self, operand: Operand, result: Operand | None) -> Operand:
        """A copy goes straight into its result, and is sorted there."""
        return access.contiguous(self._call, self._moved(operand), result)

    def _moved(self, operand: Operand) -> Operand:
        return operand if self._axis is None else operand.moved_last(self._axis)


def _lay_out(call: Call, job: Job, descending: bool, bits: Any, less: Operation | None, params: Params) -> None:
    if less is not None:
        if bits is not None:
            raise ArgumentError("bits and less each say how to compare keys; give one of them")
        merge_sort(call, job, less, params, descending=descending)
    elif job.keys_in.dtype.names:
        field = job.keys_in.dtype.names[0]
        raise ArgumentError(
            f"keys are structs, which have no order; give one, such as less=lambda a, b: a[{field!r}] < b[{field!r}]"
        )
    elif params:
        raise ArgumentError("params are the run-time values of less, and no less was given")
    else:
        RadixSort(call, job, orders.order_of(job.keys_in.dtype, descending=descending, bits=bits)).lay_out()
