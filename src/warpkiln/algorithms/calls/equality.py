"""When two keys are equal: as in `numpy.unique`, where NaNs are."""

from __future__ import annotations

from . import types
from .types import Type
from .unit import Unit


def declare(unit: Unit, dtype: Type) -> None:
    """Declares `Test`, whose wk_same compares two keys."""
    key, wide = unit.type(dtype), types.wide(dtype)
    # Scalar by scalar, since the padding between them may hold anything.
    pairs = ([unit.convert(side + path, it, types.wide(it)) for side in "ab"] for path, _, it in types.scalars(wide))
    same = " && ".join(f"same({a}, {b})" for a, b in pairs)
    unit.add("template <class T> WK_DEVICE bool same(T a, T b) { return a == b || (a != a && b != b); }")
    unit.add(f"WK_DEVICE bool same_wide({unit.type(wide)} a, {unit.type(wide)} b) {{ return {same}; }}")
    widened = ", ".join(unit.convert(side, dtype, wide) for side in "ab")
    unit.add(f"struct Test {{ static WK_DEVICE bool wk_same({key} a, {key} b) {{ return same_wide({widened}); }} }};")
