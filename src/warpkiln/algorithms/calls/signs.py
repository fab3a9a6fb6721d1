"""Rewrites a C++ expression so that its comparisons of signed with unsigned integers are exact, as NumPy's are.

Promotion does not reach literals or a struct's fields, does not weigh one parameter against another, and has only
float64 for uint64 beside a signed type. An expression that needs no mending keeps its text, and so its cached builds.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from ...errors import ArgumentError
from . import types
from .slips import Side, Text
from .types import Type

UNPROMOTED = "wk_"
"""Before an input's name, it names the input as an integer, where promotion has made it a float."""


class Signs:
    """`values` has the type of each name in C++, and `may_be_negative` takes a name or a path such as a.x."""

    def __init__(self, text: Text, values: Mapping[str, Type], may_be_negative: Callable[[str], bool]) -> None:
        self._text, self._may_be_negative = text, may_be_negative
        self._types = {path: it for name, dtype in values.items() for path, _, it in types.scalars(dtype, name)}

    def mended(self) -> str:
        source, code = self._text.source, self._text.code
        for operator, left, right in sorted(self._text.comparisons(), key=lambda it: -it.left.start):
            lone = self._as_integer(left), self._as_integer(right)
            if operator not in ("min", "max") and lone[0] and lone[1]:
                left, right = lone[0], lone[1]
            if (exact := self._exact(operator, left, right)) != code[left.start : right.end]:
                source = source[: left.start] + exact + source[right.end :]
        return source

    def _exact(self, operator: str, left: Side, right: Side) -> str:
        """Answers by itself where the signed side is negative, and leaves the other cases to C++."""
        between = self._text.code[left.end : right.start]
        written = self._spelt(left) + between + self._spelt(right)
        signed, unsigned = sorted((left, right), key=lambda side: _strength(self._type_of(side)))
        dtype = self._type_of(unsigned)
        wraps = dtype.kind == "u" and dtype.itemsize >= 4 and self._type_of(signed) != dtype
        if not (wraps and self._has_signed(signed)):
            return written
        if signed.terms[0].name.startswith("-") and not unsigned.terms[0].name.startswith(UNPROMOTED):
            if operator in ("==", "!="):  # Only its bits can be meant, as in the usual sentinel of -1.
                return written
            name = next(it.name for it in unsigned.terms if self._type(it.name) == dtype)
            raise ArgumentError(
                f"{self._text.label} compares {name}, which is {dtype}, with a negative number, which C++ would "
                f"wrap round; cast one of them, or give a Python function instead of {self._text.source!r}"
            )
        if operator == "max":
            return f"{self._spelt(unsigned)}, max({self._spelt(signed)}, 0)"
        if operator == "min":
            return f"wk::i64(min(wk::u64({self._spelt(unsigned)}), wk::u64(LLONG_MAX))), {self._spelt(signed)}"
        is_true = operator == "!=" or operator.startswith("<" if signed is left else ">")
        return f"({self._spelt(signed)} < 0 ? {str(is_true).lower()} : {written})"

    def _spelt(self, side: Side) -> str:
        text, widens = self._text.code[: side.end], self._widens(side)
        for name, start, end in reversed(side.terms):
            if name.startswith(UNPROMOTED):
                text = text[:start] + name + text[end:]
            elif widens and self._is_signed(name):
                text = f"{text[:start]}({name} + 0LL){text[end:]}"
        return text[side.start :]

    def _as_integer(self, side: Side) -> Side | None:
        """The side, if it is one integer, under the name that has kept its type."""
        term = side.terms[0]
        if side.is_lone and UNPROMOTED + term.name in self._types:
            return side._replace(terms=[term._replace(name=UNPROMOTED + term.name)])
        return side if side.is_lone and self._type(term.name).kind in "biu" else None

    def _type_of(self, side: Side) -> Type:
        return types.INT64 if self._widens(side) else self._strongest(side)

    def _widens(self, side: Side) -> bool:
        """uint64 has no wider type, so a signed number is added to it as C++ does, modulo 2^64."""
        return self._strongest(side) == np.uint32 and self._has_signed(side)

    def _strongest(self, side: Side) -> Type:
        return max((self._type(it.name) for it in side.terms), key=_strength)

    def _has_signed(self, side: Side) -> bool:
        return any(self._is_signed(it.name) for it in side.terms)

    def _is_signed(self, name: str) -> bool:
        if name not in self._types:
            return name.startswith("-")
        return self._types[name].kind == "i" and self._may_be_negative(name.removeprefix(UNPROMOTED))

    def _type(self, name: str) -> Type:
        """A name that is not known passes for a float, which wraps nothing round."""
        if name.lstrip("-").isdigit():
            return np.dtype(np.int32) if abs(int(name)) < 1 << 31 else types.INT64
        return self._types.get(name, types.FLOAT64)


def _strength(dtype: Type) -> tuple[bool, int, str]:
    """C++ converts the weaker of two types to the stronger."""
    return dtype.kind not in "biu", dtype.itemsize, dtype.kind
