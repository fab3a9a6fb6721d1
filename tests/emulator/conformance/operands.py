"""The bits of edge and random operands. They come from a hash, so they are the same under every version of NumPy."""

import functools
import hashlib
import re

import numpy as np

COUNT = 2048
EDGES = 32
# The bits of the exponent and of the mantissa.
FLOATS = {"e4m3": (4, 3), "e5m2": (5, 2), "f16": (5, 10), "bf16": (8, 7), "tf32": (8, 23), "f32": (8, 23)}
FLOATS["f64"] = 11, 52
# Operands that are mostly small, as a shift's amount is, with the limit of their random values.
SMALL = {"amount": 70, "place": 32, "offset": 12, "few": 3}


def width(kind):
    if kind.endswith("x2"):
        return 2 * width(kind[:-2])
    if kind in FLOATS:
        return 1 + sum(FLOATS[kind])
    return 1 if kind == "pred" else 32 if kind in SMALL else int(re.sub(r"\D", "", kind))


def noise(seed, count=COUNT):
    return np.frombuffer(hashlib.shake_128(seed.encode()).digest(8 * count), np.uint64)


def below(limit, seed, count=COUNT):
    return (noise(seed, count) % np.uint64(limit)).astype(np.int64)


def ones(bits):
    return (1 << bits) - 1


def float_edges(kind):
    exponent, mantissa = FLOATS[kind]
    unit, sign = 1 << mantissa, 1 << exponent + mantissa
    one, infinity = ones(exponent - 1) * unit, ones(exponent) * unit
    both = [0, 1, unit - 1, unit, one - unit, one - 1, one, one + 1, one + unit // 2, infinity - 1, infinity]
    both += [infinity + 1, infinity + unit // 2 + 2]
    positive = [unit + 1, 2 * unit - 1, one + unit, one + unit + unit // 4, one - 2, sign - 1]
    return [*both, *(sign | it for it in both), *positive]


def integer_edges(bits):
    powers = [1 << it for it in (7, 8, 15, 16, 23, 24, 31, 32, 53, 63)]
    return [
        it & ones(bits) for it in (*range(-3, 4), *powers, *(it - 1 for it in powers), 257, 2049, -129, -32769, -256)
    ]


def random_floats(kind, seed):
    """Of any size, near 1, within the range of integers, or tiny. Many end in zeros or ones, and so make ties."""
    exponent, mantissa = FLOATS[kind]
    bias, draw = ones(exponent - 1), lambda limit, name: below(limit, seed + name)
    sizes = [draw(1 << exponent, "any"), bias - 3 + draw(7, "near"), bias - 3 + draw(7, "near")]
    sizes += [bias - 26 + draw(44, "half"), bias + draw(66, "whole"), draw(3, "tiny"), bias - 152 + draw(30, "float")]
    size = np.choose(draw(len(sizes), "size"), sizes) % (1 << exponent)
    digits, tail = draw(1 << mantissa, "digits"), ones(draw(mantissa + 1, "tail"))
    digits = np.choose(draw(4, "end"), [digits, digits, digits & ~tail, digits | tail])
    return ((draw(2, "sign") << exponent | size) << mantissa | digits).astype(np.uint64)


def random_integers(bits, seed):
    value, shift = noise(seed) & np.uint64(ones(bits)), below(bits, seed + "shift").astype(np.uint64)
    choices = [value, value >> shift, ~(value >> shift), value >> shift << shift]
    return np.choose(below(4, seed + "size"), choices) & np.uint64(ones(bits))


@functools.cache
def column(kind, position):
    """The values of an instruction's first, second or later source. The first two start with every pair of edges."""
    seed = f"{kind} {position}"
    if kind.endswith("x2"):
        half = column(kind[:-2], position)
        return half | half[::-1] << np.uint64(width(kind[:-2]))
    if kind == "pred":  # Some warps are all of one mind.
        return np.choose(np.arange(COUNT) // 32 % 4, [0, 1, below(2, seed), below(2, seed)]).astype(np.uint64)
    if kind in SMALL:
        values = below(SMALL[kind], seed) - (6 if kind == "offset" else 0)
        values[:64] = values[0]
        if kind == "amount":
            values[64::16] = np.array([255, 256, 257, 288, 1 << 16, 1 << 31, -1, 128])[below(8, seed, 124)]
        return values.astype(np.uint32).astype(np.uint64)
    edges = np.array(float_edges(kind) if kind in FLOATS else integer_edges(width(kind)), np.uint64)
    values = random_floats(kind, seed) if kind in FLOATS else random_integers(width(kind), seed)
    index = np.arange(EDGES**2)
    values[: EDGES**2] = edges[[index % EDGES, index // EDGES, below(EDGES, seed, EDGES**2)][min(position, 2)]]
    return values


def limits(kind):
    """Floats on both sides of where the narrower floats and the integers end."""
    exponent, mantissa = FLOATS[kind]
    bias, sign = ones(exponent - 1), 1 << exponent + mantissa
    powers = [
        it for it in (-150, -126, -25, -14, -10, -6, 7, 8, 9, 15, 16, 31, 32, 63, 64, 127, 128) if abs(it) < bias + 2
    ]
    steps = [0, 1, *(-(1 << max(mantissa - it, 0)) for it in (3, 4, 8, 9, 11, 12, 24, 25, 52))]
    sizes = {(bias + power << mantissa) + step for power in powers for step in steps}
    return np.array([it | negative for it in sorted(sizes) if it > 0 for negative in (0, sign)], np.uint64)


@functools.cache
def lone_column(kind):
    """For an instruction with one source, which needs each edge only once."""
    if kind.endswith("x2") and kind[:-2] in FLOATS:
        half = lone_column(kind[:-2])
        return half | half[::-1] << np.uint64(width(kind[:-2]))
    if kind not in FLOATS:
        return column(kind, 0)
    values, last = random_floats(kind, f"lone {kind}"), limits(kind)
    return np.concatenate([column(kind, 0)[:EDGES], values[EDGES : -len(last)], last])


def values_of(kind, bits):
    """The numbers that the bits of floats of 16 bits or more stand for."""
    if kind == "bf16":
        kind, bits = "f32", bits.astype(np.uint32) << 16
    with np.errstate(invalid="ignore"):
        return bits.astype(f"u{width(kind) // 8}").view(f"f{width(kind) // 8}").astype(np.float64)
