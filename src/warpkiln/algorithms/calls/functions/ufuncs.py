"""NumPy's ufuncs as C++. NumPy itself says which types each takes and gives.

In a template, {0} and {1} are the operands, already in those types, and {T} is the first one's. The caller converts the
value to the result's type.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ....errors import ArgumentError
from .. import types
from ..types import Type

COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!=", "greater": ">", "greater_equal": ">="}

_C_NAMES = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh fabs rint floor ceil trunc signbit"
_OURS = "sign maximum minimum floor_divide remainder power"

# Where there are several results, a tuple has one template for each.
_ANY: dict[str, str | tuple[str, str]] = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in COMPARISONS.items()},
    **{name: f"wk::np::{name}<{{T}}>({{all}})" for name in _OURS.split()},
    **dict.fromkeys(("positive", "conjugate"), "{0}"),
    "multiply": "wk::np::multiply({0}, {1})",
    "square": "wk::np::multiply({0}, {0})",
    "fmod": "wk::np::truncated_remainder({0}, {1})",
    "divmod": ("wk::np::floor_divide({0}, {1})", "wk::np::remainder({0}, {1})"),
    "logical_and": "bool({0}) & bool({1})",
    "logical_or": "bool({0}) | bool({1})",
    "logical_xor": "bool({0}) != bool({1})",
    "logical_not": "!{0}",
}
_OF_FLOATS = _ANY | {
    **{name: f"{name}({{0}})" for name in (*_C_NAMES.split(), "isnan", "isinf", "isfinite")},
    **{f"arc{name}": f"a{name}({{0}})" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: f"{name}({{0}}, {{1}})" for name in ("hypot", "copysign", "nextafter", "fmax", "fmin")},
    **{name: f"wk::np::{name}({{0}}, {{1}})" for name in ("logaddexp", "logaddexp2")},
    **dict.fromkeys(("deg2rad", "radians"), f"wk::np::multiply({{0}}, {{T}}({math.pi / 180!r}))"),
    **dict.fromkeys(("rad2deg", "degrees"), f"wk::np::multiply({{0}}, {{T}}({180 / math.pi!r}))"),
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "divide": "{0} / {1}",
    "reciprocal": "1 / {0}",
    "negative": "-{0}",
    "absolute": "fabs({0})",
    "arctan2": "atan2({0}, {1})",
    "float_power": "pow({0}, {1})",
    "heaviside": "{0} == 0 ? {1} : {0} != {0} ? {0} : {T}({0} > 0)",
    "ldexp": "ldexp({0}, int(wk::clamp<wk::i64>({1}, -9999, 9999)))",
    "modf": ("wk::np::fraction({0})", "trunc({0})"),
    "frexp": ("wk::np::mantissa({0})", "wk::np::exponent({0})"),
}
_OF_INTEGERS = _ANY | {
    **{name: f"wk::np::{name}({{all}})" for name in ("negative", "absolute", "left_shift", "right_shift", "lcm")},
    **dict.fromkeys(("floor", "ceil", "trunc"), "{0}"),
    **dict.fromkeys(("isnan", "isinf"), "false"),
    "isfinite": "true",
    "add": "wk::np::wrapping({0}) + wk::np::wrapping({1})",
    "subtract": "wk::np::wrapping({0}) - wk::np::wrapping({1})",
    "reciprocal": "wk::np::magnitude({0}) == 1 ? {0} : {T}(0)",
    "fmax": _ANY["maximum"],
    "fmin": _ANY["minimum"],
    "gcd": "wk::np::common_divisor({0}, {1})",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "invert": "~{0}",
    "bitwise_count": "__popcll(wk::np::magnitude({0}))",
}
_OF_BOOLS = _OF_INTEGERS | {
    **dict.fromkeys(("add", "maximum", "fmax"), "{0} | {1}"),
    **dict.fromkeys(("multiply", "minimum", "fmin"), "{0} & {1}"),
    "absolute": "{0}",
    "invert": "!{0}",
}
_OF_SCIPY = {"erf": "erf({0})", "erfc": "erfc({0})", "expit": "1 / (1 + exp(-{0}))"}


def name_of(ufunc: Any) -> str:
    """Refuses a ufunc that has no C++ here."""
    name: str = ufunc.__name__
    library = sys.modules.get("scipy.special") if name in _OF_SCIPY else np
    if getattr(library, name, None) is not ufunc or not any(name in it for it in (_OF_FLOATS, _OF_INTEGERS, _OF_SCIPY)):
        raise ArgumentError(f"the ufunc {name} has no counterpart on the device")
    return name


def template(name: str, operands: tuple[Type, ...], result: int) -> str:
    first = operands[0]
    if name in COMPARISONS and {it.kind for it in operands} == {"i", "u"}:
        return f"wk::np::order({{0}}, {{1}}) {COMPARISONS[name]} 0"
    tables: dict[str, Mapping[str, Any]] = {"f": _OF_FLOATS | _OF_SCIPY, "b": _OF_BOOLS}
    table = tables.get(types.kind(first), _OF_INTEGERS)
    if name not in table or (name == "nextafter" and first != types.wide(first)):
        raise ArgumentError(f"np.{name} of {first} has no counterpart on the device")
    found: str | tuple[str, str] = table[name]
    return found if isinstance(found, str) else found[result]
