"""Fills in the structs of collectives/strided.cuh, each of which is a row of 64-bit words."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from ...runtime.sequences import Record, is_traced, log2_up, most, reciprocal
from .operands import Operand, merged


def words(*values: int | Operand | None) -> Record:
    """A struct of integers and pointers."""
    record, traced = np.zeros((), _words(len(values))), {}
    for number, value in enumerate(values):
        if isinstance(value, Operand) or is_traced(value):
            traced[f"w{number}"] = value
        else:
            record[f"w{number}"] = value or 0
    return Record(cast(np.void, record[()]), traced)


@functools.cache
def _words(count: int) -> np.dtype[Any]:
    return np.dtype([(f"w{number}", np.int64) for number in range(count)])


def capacity(axes: int, after_merging: int) -> int:
    """The N of those structs. Up to four axes it does not depend on which of them merge, so neither do the kernels."""
    return 2 if axes <= 2 else max(-(-after_merging // 4), 1) * 4


def extents(sizes: Sequence[int], room: int) -> list[int]:
    """An `Extents`, of sizes from the innermost outwards."""
    divisors = [most(size, 1) for size in sizes[:-1]]
    listed = [word for divisor in divisors for word in (reciprocal(divisor), log2_up(divisor))]
    return [len(divisors), *listed, *[0, 0] * (room - len(sizes))]


def weights(sizes: Sequence[int], strides: Sequence[int], room: int) -> list[int]:
    """What each quotient adds to an offset."""
    skipped = [0, *(size * stride for size, stride in zip(sizes[:-1], strides, strict=False))]
    return [stride - inner for stride, inner in zip(strides, skipped, strict=True)] + [0] * (room - len(sizes))


def room_for(operand: Operand) -> int:
    return capacity(len(operand.shape), len(merged(operand)))


def axes(operand: Operand, room: int) -> list[int]:
    """An `Axes`, that flattens `operand` in C order."""
    found = merged(operand)[::-1]
    sizes = [it.extent for it in found]
    return [*extents(sizes, room), *weights(sizes, [it.strides[0] for it in found], room), sizes[0]]


def strided(operand: Operand, item: str) -> tuple[Record, str]:
    """A `Strided` of the C++ type `item`, and its own type."""
    room = room_for(operand)
    return words(operand, 0, *axes(operand, room)), f"wk::Strided<{item}, {room}>"
