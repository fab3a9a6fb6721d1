"""Run-time scalars, such as `init` and `params`: NumPy converts the first value, and the tape does the same.

An array of one item is a scalar too. Where kernels can reach it, they read it when they run.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays.array import host_values
from ...errors import ArgumentError
from ...runtime.sequences import Given, Op, converted, is_traced, lies_within, plain
from . import types
from .types import Type
from .unit import Scalar

if TYPE_CHECKING:
    from .call import Call

_NARROWING = {"float32": Op.TO_FLOAT, "float16": Op.ROUND_TO_HALF, "bfloat16": Op.ROUND_TO_BFLOAT}
_EXACT = 1 << 53  # Up to this an integer is a double, so it is rounded only once on its way to a float.


def number_in(argument: Any) -> Any:
    """NumPy's comparisons, and torch.compile at a break in its graph, make an array with no axes of a scalar."""
    value = plain(argument)
    return value[()] if type(value) is np.ndarray and not value.ndim else value


def is_number(argument: Any) -> bool:
    return isinstance(plain(argument), int | float | np.generic)


def count_in(argument: Any, name: str, limit: int | None = None) -> int:
    """An integer that decides a result's shape."""
    value = plain(argument)
    count = -1
    if hasattr(value, "__index__") and not isinstance(value, bool):
        count = argument.slot if isinstance(argument, Given) else operator.index(value)
    if count < 0 or (limit is not None and count > limit):
        span = "of 0 or more" if limit is None else f"from 0 to {limit}, the length of the axis"
        raise ArgumentError(f"{name} must be an integer {span}, got {value!r}")
    return count


def slot_of(argument: Any) -> Any:
    """A Python integer, traced if it is a slot."""
    return argument.slot if isinstance(argument, Given) else argument


def limits(dtype: Type) -> tuple[int, int]:
    return (0, 1) if dtype == types.BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def holds(dtype: Type, number: int) -> bool:
    low, high = limits(dtype)
    return lies_within(number, low, min(high, (1 << 63) - 1) if is_traced(number) else high)


def scalar(call: Call, argument: Any, dtype: Type, what: str) -> Scalar:
    """`argument` as a `dtype`, and then in the type that this is computed in."""
    if item := call.device_scalar(argument, what):
        if (item.dtype.names or dtype.names) and types.wide(item.dtype) != types.wide(dtype):
            raise ArgumentError(f"{what} must be {dtype}, got an array of {item.dtype}")
        if types.rank(item.dtype) > types.rank(dtype):
            raise ArgumentError(f"{what} is an array of {item.dtype}, whose value {dtype} may not hold")
        return Scalar(np.zeros((), types.wide(dtype)), array=item)
    dtype = types.FLOAT32 if types.is_float8(dtype) else dtype
    try:
        with np.errstate(over="ignore"):
            value = host_values(plain(argument), dtype)
    except ArgumentError as error:
        raise ArgumentError(f"{what}: {error}") from None
    if value.shape:
        raise ArgumentError(f"{what} must be one value, got the shape {value.shape}")
    return Scalar(value.astype(types.wide(dtype)), _bits(argument, dtype) if isinstance(argument, Given) else None)


def _bits(given: Given, dtype: Type) -> int | None:
    slot, kind, is_integer = given.slot, types.kind(dtype), isinstance(number_in(given), int | np.integer)
    if is_integer and kind in "biu":
        if holds(dtype, slot):
            return slot
    elif kind == "f" and (not is_integer or lies_within(slot, -_EXACT, _EXACT)):
        real = converted(Op.TO_REAL, slot) if is_integer else slot
        return converted(_NARROWING[dtype.name], real) if dtype.name in _NARROWING else real
    operator.index(slot)  # Only this very value is then of the class.
    return None
