"""Arithmetic for the shape of a launch."""

from operator import index
from typing import SupportsIndex

from ..errors import ArgumentError


def cdiv(a: SupportsIndex, b: SupportsIndex, /) -> int:
    """`a / b`, rounded up."""
    try:
        return -(index(a) // -index(b))
    except (TypeError, ZeroDivisionError):
        raise ArgumentError(f"cdiv takes two integers, the second not 0, got {a!r} and {b!r}") from None


def log2_up(n: SupportsIndex, /) -> int:
    """The smallest k for which `2**k >= n`."""
    if not isinstance(n, SupportsIndex) or index(n) < 1:
        raise ArgumentError(f"log2_up takes a positive integer, got {n!r}")
    return (index(n) - 1).bit_length()
