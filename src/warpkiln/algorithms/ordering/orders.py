"""What a sort or top-k is to do, in the terms of collectives/order.cuh."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from ...errors import ArgumentError
from ...runtime.sequences import cdiv
from ..calls import types
from ..calls.call import Segments
from ..calls.operands import Operand, Scratch
from ..calls.types import Type

Buffer: TypeAlias = Operand | Scratch | None

UNSIGNED = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "wk::u64"}


class Order(NamedTuple):
    cpp: str
    value: np.void
    key_bytes: int
    is_float: bool
    first_bit: int
    passes: int
    """Of a radix sort, at 8 bits each."""


def order_of(dtype: Type, *, descending: bool, bits: Any = None) -> Order:
    width, kind = 8 * dtype.itemsize, types.kind(dtype)
    begin, end = (0, width) if bits is None else _checked_bits(bits, width)
    kind = "u" if dtype.name == "float8_e8m0fnu" else kind  # It is an exponent alone, and its NaN is the largest.
    largest = 448 if dtype.name == "float8_e4m3fn" else np.inf  # That format has no infinity.
    infinity = int(np.array(largest, dtype).view(f"u{dtype.itemsize}")) if kind == "f" else 0
    code = "u8" if width == 64 else "u4"
    fields = np.array(((1 << width) - 1 if descending else 0, (1 << end) - (1 << begin)), f"{code},{code}")
    cpp = f"wk::Order<{UNSIGNED[dtype.itemsize]}, {str(kind in 'if').lower()}, {infinity:#x}>"
    # With no bits at all, one pass over a digit that is always 0 makes the copy.
    passes = max(cdiv(end - begin, 8), 1)
    return Order(cpp, cast(np.void, fields[()]), dtype.itemsize, kind == "f", min(begin, width - 1), passes)


def _checked_bits(bits: Any, width: int) -> tuple[int, int]:
    try:
        begin, end = map(operator.index, bits)
    except (TypeError, ValueError):
        raise ArgumentError(f"bits must be a pair (begin, end) such as (0, {width // 2}), got {bits!r}") from None
    if not 0 <= begin <= end <= width:
        raise ArgumentError(f"bits must have 0 <= begin <= end <= {width} for keys of {width} bits, got {bits!r}")
    return begin, end


class Values(NamedTuple):
    """Values move as words, so all types of one size and alignment share their kernels."""

    cpp: str
    word_bytes: int
    words: int

    @property
    def item_bytes(self) -> int:
        return self.word_bytes * self.words

    @property
    def are_indices(self) -> bool:
        return self.cpp.startswith("wk::Indices")


NO_VALUES = Values("wk::Values<unsigned char, 0>", 1, 0)
INDICES = Values("wk::Indices", 8, 1)


def indices_of(dtype: Type) -> Values:
    return INDICES if dtype == types.INT64 else Values("wk::IndicesOf<int>", 4, 1)


def values_of(dtype: Type) -> Values:
    word = math.gcd(types.alignment(dtype), dtype.itemsize, 8)
    return Values(f"wk::Values<{UNSIGNED[word]}, {dtype.itemsize // word}>", word, dtype.itemsize // word)


class Job(NamedTuple):
    """The arrays of one sort. An argsort has indices as `values`, and neither `keys_out` nor `values_in`."""

    keys_in: Operand
    keys_out: Buffer
    values: Values
    values_in: Operand | None
    values_out: Buffer
    segments: Segments

    @property
    def arrays(self) -> tuple[Buffer, Buffer, Buffer, Buffer]:
        """In the order of the kernels' parameters."""
        return self.keys_out, self.values_out, self.keys_in, self.values_in

    @property
    def longest(self) -> int:
        """The most items that a segment can have."""
        return self.keys_in.size if self.segments.offsets else self.segments.length

    @property
    def in_place(self) -> bool:
        return _same(self.keys_in, self.keys_out) or _same(self.values_in, self.values_out)


def _same(given: Operand | None, out: Buffer) -> bool:
    if given is None or not isinstance(out, Operand):
        return False
    return (
        given is out
        or (given.within or (given, 0)) == (out.within or (out, 0))
        or (given.address is not None and given.address == out.address)
    )
