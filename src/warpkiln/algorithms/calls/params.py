"""The `params` of C++ expressions, each in a type in which C++ gives NumPy's answer."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...errors import ArgumentError
from . import types
from .call import Call
from .ranges import Range, never_within
from .scalars import holds, limits, number_in, scalar, slot_of
from .slips import Text
from .types import Type
from .unit import Scalar

Params: TypeAlias = Mapping[str, Any] | None

_UINT64 = np.dtype(np.uint64)


def checked(params: Params, inputs: Sequence[str]) -> dict[str, Any]:
    if not isinstance(params, Mapping | None):
        raise ArgumentError(f"params must be a mapping such as {{'t': 0.5}}, got {params!r}")
    for name in params or {}:
        if not re.fullmatch(r"(?!wk_|T$)[A-Za-z]\w*", str(name), re.ASCII) or name in inputs:
            raise ArgumentError(f"{name!r} cannot name a parameter: it must be a C++ name, and not an input's or T")
    return dict(params or {})


class Parameters:
    def __init__(self, call: Call, values: Mapping[str, Any], items: Sequence[Type], texts: Sequence[Text]) -> None:
        self._call, self._values, self._texts = call, values, texts
        self._numbers = [it for it in items if not it.names]
        self.typed: dict[str, Type] = {}
        """NumPy's scalars and arrays of one item. Unlike Python's numbers, they have a say in the result's type."""
        self.integers: dict[str, int] = {}
        """Python's."""
        self.fields = {name: self._field(name, argument, items) for name, argument in values.items()}

    def require_fit(self, text: Text, items: Mapping[str, Type], result: Type) -> None:
        """Refuses a Python integer that the result cannot hold, if only items of 0 could give a value that it can.

        NumPy refuses more, but `min(a, t)` or `a * t / 1000` is computed in 64 bits and may well fit.
        """
        used = {name: value for name, value in self.integers.items() if name in text.tokens}
        if name := next((name for name, value in used.items() if not holds(result, value)), None):
            names = {it: _without_zero(dtype) for it, dtype in items.items() if dtype.kind in "biu"}
            names |= {it: [_octave(value)] for it, value in used.items()}
            if never_within(text.parts, names, limits(result)):
                raise ArgumentError(
                    f"params[{name!r}] is {used[name]}, which the result's {result} cannot hold; "
                    f"pass numpy.{self.fields[name].value.dtype}({used[name]}) to compute in a wider type"
                )

    def may_be_negative(self, name: str) -> bool:
        if array := self.fields[name].array:
            return array.dtype.kind == "i"
        return self.fields[name].value.dtype.kind == "i" and bool(slot_of(self._values[name]) < 0)

    def _field(self, name: str, argument: Any, items: Sequence[Type]) -> Scalar:
        what, value = f"params[{name!r}]", number_in(argument)
        if array := self._call.device_scalar(argument, what):
            self.typed[name], dtype = array.dtype, self._promoted(name, array.dtype, None)
            return Scalar(np.zeros((), types.wide(dtype)), array=array)
        if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
            raise ArgumentError(f"{what} is {value}, which no integer of 64 bits can hold; pass it as a float")
        if isinstance(value, np.generic):
            self.typed[name] = dtype = types.item_type(value.dtype, what)
            dtype = self._promoted(name, dtype, slot_of(argument))
        elif isinstance(value, float):
            is_narrowed = any(types.kind(it) == "f" for it in items) and len(self._numbers) == len(items)
            dtype = types.promote(*items) if is_narrowed else types.FLOAT64
        elif isinstance(value, bool):
            dtype = types.BOOL
        elif isinstance(value, int):
            self.integers[name], dtype = slot_of(argument), types.INT64 if value < 1 << 63 else _UINT64
            wraps = _UINT64 in items and slot_of(argument) < 0
            if wraps or (value >= 1 << 63 and any(item.kind == "i" for item in items)):
                raise ArgumentError(
                    f"{what} is {value}, which the items' type cannot hold, and C++ would wrap one of them round; "
                    f"if that is meant, pass numpy.{dtype}({value}) and cast it"
                )
        else:
            raise ArgumentError(
                f"{what} must be a Python or NumPy scalar, or an array of one item beside the inputs, "
                f"got {type(value).__name__}"
            )
        return scalar(self._call, argument, dtype, what)

    def _promoted(self, name: str, dtype: Type, value: Any) -> Type:
        """C++ converts an integer to any float, however narrow, and a signed one to an unsigned one as wide."""
        integers = [it for it in self._numbers if it.kind in "iu"]
        if self._call.is_for_old_bundle or not integers or types.rank(dtype) not in (1, 2):
            return dtype
        common = types.promote(dtype, *integers)
        if types.kind(dtype) == "f":
            return common if common == types.FLOAT64 else dtype
        if not types.wraps_in_cpp([dtype, *integers]):
            return dtype
        if common != types.FLOAT64:
            return common
        texts = [it for it in self._texts if name in it.tokens]
        if any(it.names_a_type for it in texts) or not any(it.compares for it in texts):
            return dtype if any(it.names_a_type or it.has_bit_operators for it in texts) else common
        if value is not None and 0 <= value <= (1 << 63) - 1:
            return integers[0] if integers[0] == _UINT64 else types.INT64
        if all(it.only_compares(name) for it in texts):
            return dtype
        raise ArgumentError(
            f"params[{name!r}] is {dtype}, and no type of C++ holds both it and the items; cast one of them, "
            "or give a Python function, which compares exactly"
        )


def _without_zero(dtype: Type) -> list[Range]:
    low, high = limits(dtype)
    return [(low, -1), (1, high)] if low else [(1, high)]


def _octave(value: int) -> Range:
    """The numbers of the same sign and length. One trace serves them all, where the value itself would serve one."""
    if value < 0:
        low, high = _octave(-1 - value)
        return -1 - high, -1 - low
    end = 1 << int(value.bit_length())
    return end // 2, end - 1
