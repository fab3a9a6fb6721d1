"""How far the emulator's inexact results are from the GPU's, and how far they may be."""

import re

import numpy as np

from .operands import FLOATS, values_of, width

# By the first pattern that a name matches: the bound, and whether it is in units of the last place or absolute.
APPROXIMATE = [
    (r"(sin|cos)\.", 2**-20, "absolute"),
    (r"lg2\.", 2, "ulp, or of 1 where the result is less"),
    (r"tanh\.approx\.f32", 2**7, "ulp"),
    (r"(ex2|div)\..*f32", 2, "ulp"),
    (r"\.ftz\.f64", 2**32, "ulp"),
    (r"", 1, "ulp"),
]
# The same, as a fraction of the sum of the terms' magnitudes.
SUMS = [
    (r"wgmma.*f32\.e\dm\d", 2**-12),  # The GPU keeps only 14 bits of these sums.
    (r"(k\d+|col)\.f16", 2**-9),
    (r"", 2**-21),
]


def bound(table, name):
    return next(rest for pattern, *rest in table if re.search(pattern, name))


def distance(ours, theirs):
    """It is 0 between two NaNs or equal infinities, and a NaN or infinite where only one is such."""
    with np.errstate(invalid="ignore"):
        return np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, abs(ours - theirs))


def of_approximation(form, ours, theirs):
    """The largest error, in the unit that APPROXIMATE gives."""
    kind, (_, unit) = form.results[0].removesuffix("x2"), bound(APPROXIMATE, form.name)
    ours, theirs = (values_of(kind, it.view(f"u{width(kind) // 8}")) for it in (ours, theirs))
    exponent, mantissa = FLOATS[kind]
    least = 1.0 if "of 1" in unit else 2.0 ** (2 - 2 ** (exponent - 1))
    size = np.fmax(np.nan_to_num(np.maximum(abs(ours), abs(theirs))), least)
    last_place = np.ldexp(1.0, np.frexp(size)[1] - 1 - mantissa)
    return np.max(distance(ours, theirs) / (1 if unit == "absolute" else last_place))


def of_sum(kind, ours, theirs, magnitudes):
    ours, theirs, magnitudes = (values_of(kind, it.view(f"u{width(kind) // 8}")) for it in (ours, theirs, magnitudes))
    return np.max(distance(ours, theirs) / magnitudes)
