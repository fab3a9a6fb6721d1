"""Inline constants: the values that an AMD instruction encodes in its operand field, with no literal after it."""

from __future__ import annotations

import functools
import math
import numbers
import struct
from typing import Any

from .. import dtypes
from ..errors import ArgumentError
from . import database

_FLOAT_FORMATS = {"float16": "<e", "float32": "<f", "float64": "<d"}
_FLOAT8S = ("float8_e4m3fn", "float8_e5m2")
_INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
_OPERAND_TYPES = (*_INTEGERS, *_FLOAT8S, "bfloat16", *_FLOAT_FORMATS)


def is_inline(processor: str, value: float, dtype: Any) -> bool:
    operand = _operand_type(dtype)
    return _encode(value, operand) in _patterns(processor, operand.name)


def listed(processor: str, dtype: Any) -> tuple[float, ...]:
    operand = _operand_type(dtype)
    patterns = _patterns(processor, operand.name)
    bits = operand.size * 8
    # Small integers are the patterns whose upper bits are all alike; the others are the floating-point constants.
    small = {pattern for pattern in patterns if pattern >> 8 in (0, (1 << bits - 8) - 1)}
    if operand.code == dtypes.Code.UINT:
        return tuple(sorted(small))
    if operand.code == dtypes.Code.INT:
        return tuple(sorted(pattern - (pattern >> bits - 1 << bits) for pattern in small))
    return tuple(sorted(_decode_float(pattern, operand) for pattern in patterns - (small - {0})))


def _operand_type(dtype: Any) -> dtypes.DType:
    operand = dtypes.resolve(dtype)
    if operand.name not in _OPERAND_TYPES:
        raise ArgumentError(f"no instruction has a {operand.name} operand; use one of {', '.join(_OPERAND_TYPES)}")
    return operand


@functools.cache
def _patterns(processor: str, dtype: str) -> frozenset[int]:
    found: set[int] = set()
    data = database.load("amd")
    for ranges, processors in data["inline_constants"][dtype].items():
        if processor in data["targets"] and database.includes(processors, processor):
            for span in ranges.split():
                first, _, last = span.partition("-")
                found.update(range(int(first, 16), int(last or first, 16) + 1))
    return frozenset(found)


def _encode(value: float, operand: dtypes.DType) -> int:
    """The bits of `value` as an operand of this type."""
    bits = operand.size * 8
    if operand.code in (dtypes.Code.INT, dtypes.Code.UINT):
        low = -(1 << bits - 1) if operand.code == dtypes.Code.INT else 0
        if not isinstance(value, numbers.Integral) or not low <= int(value) < low + (1 << bits):
            raise ArgumentError(
                f"{value!r} is not a value of {operand.name}; give an integer from {low} to {low + (1 << bits) - 1}"
            )
        return int(value) % (1 << bits)
    if not hasattr(value, "__float__") or isinstance(value, complex):
        raise ArgumentError(f"{value!r} is not a value of {operand.name}; give a real number")
    try:
        if operand.name in _FLOAT8S:
            return _encode_float8(float(value), operand)
        if operand.name == "bfloat16":
            return int.from_bytes(struct.pack("<f", _round_to_bfloat16(float(value))), "little") >> 16
        return int.from_bytes(struct.pack(_FLOAT_FORMATS[operand.name], float(value)), "little")
    except OverflowError:  # Too large for the type, so it rounds to infinity.
        return _encode(math.inf if value > 0 else -math.inf, operand)


def _encode_float8(value: float, operand: dtypes.DType) -> int:
    return int(operand.numpy().type(value).view("u1"))


def _round_to_bfloat16(value: float) -> float:
    """In one step, since going through float32 would round twice."""
    if not math.isfinite(value):
        return value
    step = 2.0 ** max(math.frexp(value)[1] - 8, -133)
    return math.copysign(round(value / step) * step, value)


def _decode_float(pattern: int, operand: dtypes.DType) -> float:
    if not pattern:  # An 8-bit float lists no other, since the rest are inline as small integers.
        return 0.0
    if operand.name == "bfloat16":
        return _decode_float(pattern << 16, dtypes.DTYPES["float32"])
    return float(struct.unpack(_FLOAT_FORMATS[operand.name], pattern.to_bytes(operand.size, "little"))[0])
