"""The types of items: which are taken, how they combine, and how they are spelt in C++."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ... import dtypes
from ...dtypes import Code
from ...errors import ArgumentError

Type: TypeAlias = np.dtype[Any]

MAX_ITEM_BYTES = 64
BOOL, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int64", "float32", "float64"))
FLOAT8S = {"float8_e4m3fn": "wk::Float8<3>", "float8_e5m2": "wk::Float8<2>", "float8_e8m0fnu": "wk::PowerOfTwo"}
"""With their types in collectives/items.cuh."""
_CODES = Code.BOOL, Code.INT, Code.UINT, Code.FLOAT, Code.BFLOAT


class OfOut(NamedTuple):
    """A `dtype=` that only says what an `out=` held. It stores the results, and never narrows their arithmetic."""

    dtype: Any


def item_type(dtype: Any, what: str) -> Type:
    """The NumPy type for a name, a torch type or a NumPy type, if the algorithms take it."""
    scalar = dtypes.resolve(dtype)
    if scalar.code in _CODES or scalar.name in FLOAT8S:
        return scalar.numpy()
    if scalar.code != Code.OPAQUE or isinstance(dtype, dtypes.DType) or not np.dtype(dtype).names:
        raise ArgumentError(f"{what} must hold bools, integers, floats or structs, got {scalar.name}")
    given = np.dtype(dtype)
    for name in given.names or ():
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise ArgumentError(f"{what} has the field {name!r}, which is no C++ name")
        item_type(given[name].base, f"the field {name} of {what}")
    natural = _as_in_c(given)
    if (size := max(given.itemsize, natural.itemsize)) > MAX_ITEM_BYTES:
        raise ArgumentError(f"{what} has items of {size} bytes, past the limit of {MAX_ITEM_BYTES}")
    return natural if natural == given else given


def _as_in_c(dtype: Type) -> Type:
    """The same fields, laid out as a C compiler would."""
    if not dtype.names:
        return dtype
    return np.dtype([(name, _as_in_c(dtype[name].base), dtype[name].shape) for name in dtype.names], align=True)


def is_packed(dtype: Type) -> bool:
    """Whether it is a struct with a layout of its own, as NumPy's are without align=True."""
    return _as_in_c(dtype) != dtype


def alignment(dtype: Type) -> int:
    return 1 if is_packed(dtype) else _as_in_c(dtype).alignment


def scalars(dtype: Type, path: str = "", offset: int = 0) -> Iterator[tuple[str, int, Type]]:
    """Each scalar in an item: the C++ that reaches it, such as ".xy[1]", its offset and its type."""
    if dtype.shape:
        for number, index in enumerate(np.ndindex(dtype.shape)):
            yield from scalars(
                dtype.base, path + "".join(f"[{i}]" for i in index), offset + number * dtype.base.itemsize
            )
    elif dtype.fields:
        for name, (field, at, *_) in dtype.fields.items():
            yield from scalars(field, f"{path}.{name}", offset + at)
    else:
        yield path, offset, dtype


def field_runs(dtype: Type) -> list[tuple[int, int]]:
    """The offset and size of each stretch of an item that has no gap between its scalars."""
    runs: list[tuple[int, int]] = []
    for start, end in sorted((offset, offset + it.itemsize) for _, offset, it in scalars(dtype)):
        if runs and start <= runs[-1][1]:
            start, end = runs[-1][0], max(end, runs.pop()[1])
        runs.append((start, end))
    return [(start, end - start) for start, end in runs]


def kind(dtype: Type) -> str:
    """One of b, i, u, f, and V for a struct. Unlike NumPy's own, it calls bfloat16 and the 8-bit floats floats."""
    return "f" if dtype.name == "bfloat16" or is_float8(dtype) else dtype.kind


def is_float8(dtype: Type) -> bool:
    return dtype.name in FLOAT8S


def rank(dtype: Type) -> int:
    """Converting to a lower rank loses more than range or precision."""
    return {"b": 0, "i": 1, "u": 1, "f": 2, "V": 3}[kind(dtype)]


def wide(dtype: Type) -> Type:
    """The type to compute in: float32 for the narrower floats, and an ordinary struct for a packed one."""
    return FLOAT32 if kind(dtype) == "f" and dtype.itemsize < 4 else _as_in_c(dtype)


def promote(*types: Type) -> Type:
    if len(set(types)) == 1:
        return types[0]
    try:
        return np.result_type(*types)
    except TypeError:  # bfloat16 has no common type with most others.
        return np.result_type(*map(wide, types))


def wraps_in_cpp(integers: Sequence[Type]) -> bool:
    """Whether C++ would convert one of these signed types to one of the unsigned ones."""
    unsigned = max((it.itemsize for it in integers if it.kind == "u"), default=0)
    return unsigned >= 4 and any(it.kind == "i" and it.itemsize <= unsigned for it in integers)


def require_numbers(dtype: Type, what: str) -> None:
    if dtype.names:
        raise ArgumentError(f"{what} must hold numbers, got structs")
