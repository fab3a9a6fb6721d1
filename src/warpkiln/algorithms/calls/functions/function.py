"""A Python function of some items, as a member function in C++."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .... import native
from ....errors import ArgumentError
from ....runtime.sequences import Recorded, Step, steps_of
from ..call import Call
from ..types import Type
from ..unit import Scalar, Unit
from .translation import Several, Term, Translation


class Function:
    """`given` has been called already if C has read the call. If not it is called here, with `arguments`."""

    def __init__(
        self,
        call: Call,
        unit: Unit,
        fields: dict[str, Scalar],
        given: Any,
        label: str,
        items: Mapping[str, Type],
        arguments: Sequence[Any],
    ) -> None:
        self._unit, self._label, self._items = unit, label, items
        try:
            if not isinstance(given, Recorded):
                call.item_types[id(given), len(items)] = items
                _check_arguments(given, len(arguments))
                steps = native.record(
                    given, tuple(arguments), lambda raw, at: item_type(call, items, steps_of(raw), at)
                )
                given = Recorded(given, steps_of(steps))
            self._translation = Translation(call, unit, fields, items)
            self._translation.run(given.steps)
        except ArgumentError as error:
            raise ArgumentError(f"{label}: {error}") from None
        self._result = self._translation.terms[-1]

    def result_type(self, wanted: Type | None = None) -> Type:
        return self._translation.type_of(self._result) if wanted is None else wanted

    def require_fit(self) -> None:
        """Each Python integer was checked against the type that it met."""

    @property
    def tuple_types(self) -> list[Type] | None:
        """Set if it gives a tuple."""
        return list(map(self._translation.type_of, self._result.terms)) if isinstance(self._result, Several) else None

    def members(self, name: str, to: Type) -> list[str]:
        """A member function `name` that takes the items, and gives the function's value as `to`."""
        result = self._unit.type(to)
        body = [f"{result} wk_result = {{}};", *self._storing({"wk_result": (to, self._result)}), "return wk_result;"]
        return [self._unit.long_method(name, result, [], self._items, body)]

    def filling(self, name: str, results: Sequence[tuple[str, Type]]) -> str:
        """A member function that stores the tuple's values in its first parameters, of these C++ and NumPy types."""
        assert isinstance(self._result, Several)
        places = [f"wk_result{number}" for number in range(len(results))]
        values = zip(places, results, self._result.terms, strict=True)
        body = self._storing({place: (dtype, term) for place, (_, dtype), term in values})
        outputs = [f"{spelt}& {place}" for place, (spelt, _) in zip(places, results, strict=True)]
        return self._unit.long_method(name, "void", outputs, self._items, body)

    def _storing(self, values: Mapping[str, tuple[Type, Term]]) -> list[str]:
        try:
            for place, (dtype, term) in values.items():
                self._translation.assign(place, dtype, term)
        except ArgumentError as error:
            raise ArgumentError(f"{self._label}: {error}") from None
        return self._translation.lines


def item_type(call: Call, items: Mapping[str, Type], steps: Sequence[Step], index: int) -> Type:
    """The answer to `a.dtype`, in a function that has taken these steps so far."""
    translation = Translation(call, Unit(""), {}, items)
    translation.run(steps)
    return translation.type_of(translation.terms[index])


def _check_arguments(function: Any, count: int) -> None:
    if isinstance(function, np.ufunc):
        problem = f"np.{function.__name__} takes {function.nin}" if function.nin != count else ""
    else:
        try:
            inspect.signature(function).bind(*[None] * count)
            problem = ""
        except TypeError as error:
            problem = str(error)
        except ValueError:  # Some built-in functions have no signature.
            problem = ""
    if problem:
        raise ArgumentError(f"the function is called with {count} argument{'s' * (count != 1)}: {problem}")
