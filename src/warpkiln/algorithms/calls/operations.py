"""The caller's operations in one call, C++ expressions or Python functions, as the members of one struct."""

from __future__ import annotations

import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ...errors import ArgumentError
from ...runtime.sequences import Record, Recorded
from . import params as params_module
from . import types
from .call import Call
from .expressions import Expression
from .functions.function import Function
from .params import Parameters, Params
from .slips import Text
from .types import Type
from .unit import Unit

Operation: TypeAlias = str | Callable[..., Any]

NAMES = string.ascii_lowercase[:8]
"""What an expression calls its inputs."""


def is_operation(value: Any) -> bool:
    return isinstance(value, str | Recorded) or callable(value)


class Operations:
    """`items` are the types that Python's numbers adapt to, and `inputs` the names that `params` cannot have.

    `given` are all the operations of the call, and `scalars` the inputs of a transform that are no arrays.
    """

    def __init__(
        self,
        call: Call,
        unit: Unit,
        params: Params,
        items: Sequence[Type],
        inputs: Sequence[str],
        given: Sequence[Any],
        scalars: Mapping[str, Any] | None = None,
    ) -> None:
        self._call, self._unit = call, unit
        values = params_module.checked(params, inputs)
        texts = [Text(it, "", [*inputs, *values]) for it in given if isinstance(it, str)]
        if values and not texts and any(map(is_operation, given)):
            raise ArgumentError("params are for C++ expressions; a Python function simply uses the variables around it")
        self._parameters = Parameters(call, {**values, **(scalars or {})} if texts else values, items, texts)
        self.fields = dict(self._parameters.fields)

    def read(
        self, given: Any, label: str, items: Mapping[str, Type], arguments: Sequence[Any] = ()
    ) -> Expression | Function:
        """A function is called with `arguments`, where None stands for the next item. By default all are items."""
        if isinstance(given, str):
            return Expression(self._call, self._unit, self._parameters, given, label, items)
        if not is_operation(given):
            raise ArgumentError(f"{label} must be a function, or a C++ expression such as 'a + 1', got {given!r}")
        return Function(self._call, self._unit, self.fields, given, label, items, arguments or [None] * len(items))

    def test(self, name: str, given: Any, label: str, *items: Type) -> list[str]:
        """A member function that gives a bool."""
        return self.read(given, label, dict(zip(NAMES, items, strict=False))).members(name, types.BOOL)

    def record(self, name: str, members: Sequence[str]) -> Record:
        return self._unit.record(name, self.fields, members)


def require_fit(natural: Type, out: Type) -> None:
    """An `out` of a lower kind is more often a slip than a wish to truncate."""
    if types.rank(out) < types.rank(natural):
        raise ArgumentError(f"out is {out}, which cannot hold results of {natural}; to convert them give dtype= too")
