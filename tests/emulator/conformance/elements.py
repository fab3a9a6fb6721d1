"""The elements of matrices, as bytes. In every style but "random", each float sum is exact in any order."""

import functools

import numpy as np

from .operands import FLOATS, below, float_edges, noise, width


def small_integers(kind, numbers):
    exponent, mantissa = FLOATS[kind]
    bias = (1 << exponent - 1) - 1
    sizes = [0, bias << mantissa, bias + 1 << mantissa, (bias + 1 << mantissa) + (1 << mantissa - 1)]
    return np.array(sizes)[abs(numbers)]


@functools.cache
def elements(kind, role, style, size):
    """`size` bytes for the `role` "a", "b" or "c". The style "magnitudes" is "random" without the signs."""
    seed = f"{kind} {role}"
    if kind not in FLOATS:
        words = noise(seed, size // 8).view(np.uint32)
        if role == "c":  # Near the limits, where a sum saturates.
            words = np.where(words & 1, words, (words >> 17) + np.uint32(0x7FFFC000))
        return words.view(np.uint8)
    (exponent, mantissa), count = FLOATS[kind], size * 8 // width(kind)
    sign, numbers = below(2, seed + "sign", count), below(4, seed, count)
    bits = small_integers(kind, numbers)
    if style in ("random", "magnitudes"):
        bits = (1 << exponent - 1) - 4 + below(6, seed + "size", count) << mantissa | below(1 << mantissa, seed, count)
        sign *= style == "random"
    elif style == "subnormal" and role != "b":
        bits = numbers << 13 * (kind == "tf32") if role == "a" else 0 * numbers
    elif style == "zeros":
        bits, sign = bits * (role == "b"), (below(32, seed, count) > 0) ^ (role == "b")
    elif style == "special":
        infinity, nan = float_edges(kind)[10], (1 << exponent + mantissa) - 1
        bits = np.choose(
            np.minimum(below(96, seed + "which", count), 3), [nan, *[nan if kind == "e4m3" else infinity] * 2, bits]
        )
    elif kind == "tf32":  # The low bits are to be ignored.
        bits |= below(1 << 13, seed + "low", count)
    return (sign.astype(np.int64) << exponent + mantissa | bits).astype(f"u{width(kind) // 8}").view(np.uint8)


def matrices(kinds, style, sizes):
    """A function that gives the bytes of A, B and C, one after another."""
    parts = list(zip(kinds, "abc", sizes, strict=True))
    return lambda: np.concatenate([elements(kind, role, style, size) for kind, role, size in parts])
