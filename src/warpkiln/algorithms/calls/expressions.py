"""The caller's C++ expressions: the types in which they compute, and their results' types."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...dtypes import Code
from ...errors import ArgumentError
from . import types
from .call import Call
from .params import Parameters
from .signs import UNPROMOTED, Signs
from .slips import Text
from .types import Type
from .unit import Scalar, Unit

_LOGIC = {*"()abcdefgh&|^!", "&&", "||"}


class Expression:
    """An expression of some items, by name, as they are stored."""

    def __init__(
        self, call: Call, unit: Unit, parameters: Parameters, source: str, label: str, items: Mapping[str, Type]
    ) -> None:
        if not source.strip():
            raise ArgumentError(f"{label} must be a function, or a C++ expression such as 'a + 1', got {source!r}")
        self._call, self._unit, self._parameters = call, unit, parameters
        self._source, self._label, self._items = source, label, items
        values = {**items, **{name: it.value.dtype for name, it in parameters.fields.items()}}
        self._text = Text(source, label, values, [it for name, dtype in values.items() for it in _flags(name, dtype)])
        self._text.check()
        self._inputs = self._input_types(None)
        self._result: Type | None = None

    def result_type(self, wanted: Type | None = None) -> Type:
        """NumPy's, unless one is `wanted`, which then widens the inputs too."""
        self._inputs = self._input_types(wanted)
        self._result = self._natural_type() if wanted is None else wanted
        return self._result

    def require_fit(self) -> None:
        """For a result that keeps its natural type."""
        if self._result is not None and self._result.kind in "iu" and not self._text.names_a_type:
            self._parameters.require_fit(self._text, self._items, self._result)

    def members(self, name: str, to: Type) -> list[str]:
        """A member function `name` that takes the items, and gives the expression's value as `to`."""
        unit, value = self._unit, types.wide(to if self._result is None else self._result)
        stored = {it: it.removeprefix(UNPROMOTED) for it in self._inputs}
        arguments = ", ".join(unit.convert(item, self._items[item], self._inputs[it]) for it, item in stored.items())
        return [
            self.member(f"{name}_expression", value, self._inputs),
            unit.method(name, unit.type(to), self._items, unit.convert(f"{name}_expression({arguments})", value, to)),
        ]

    def member(self, name: str, result: Type, inputs: Mapping[str, Type]) -> str:
        read = {it: field.value.dtype for it, field in self._parameters.fields.items() if field.array}
        return self._unit.users_method(name, self._unit.type(result), inputs, self._mended(inputs), self._label, read)

    def _mended(self, inputs: Mapping[str, Type]) -> str:
        if self._call.is_for_old_bundle:
            return self._source
        fields = {name: it.value.dtype for name, it in self._parameters.fields.items()}

        def may_be_negative(name: str) -> bool:
            if name in fields:
                return self._parameters.may_be_negative(name)
            return name not in self._items or self._items[name].kind == "i"

        return Signs(self._text, {**fields, **inputs}, may_be_negative).mended()

    def _input_types(self, wanted: Type | None) -> dict[str, Type]:
        """Those in which NumPy would compute."""
        numbers = [it for it in self._items.values() if not it.names]
        typed = [] if self._call.is_for_old_bundle else self._parameters.typed.items()
        # An integer parameter stays one, so a float that NumPy would widen for it is widened here.
        widening = [dtype for name, dtype in typed if dtype.kind in "iu" and name in self._text.tokens]
        common = types.promote(*numbers) if numbers else None

        def inside(dtype: Type) -> Type:
            # Integers stay integers beside floats, so that bit operations on them still compile.
            if dtype.names or dtype == types.BOOL:
                return types.wide(dtype)
            peers = [it for it in (*numbers, common, wanted) if it is not None and types.rank(it) == types.rank(dtype)]
            promoted = types.promote(*peers, *(widening if types.kind(dtype) == "f" else []))
            if types.rank(promoted) > types.rank(dtype) and self._text.names_a_type:
                return dtype
            return types.wide(promoted)

        inputs = {name: inside(dtype) for name, dtype in self._items.items()}
        if self._text.compares and not self._call.is_for_old_bundle:
            floated = {name: it for name, it in self._items.items() if types.rank(it) < types.rank(inputs[name])}
            inputs |= {UNPROMOTED + name: dtype for name, dtype in floated.items()}
        return inputs

    def _natural_type(self) -> Type:
        own, items = self._type_in_cpp(), list(self._items.values())
        # Narrowing "(int)a * a" again would undo what the cast is there for.
        if any(it.names for it in (*items, own)) or own == types.BOOL or self._text.names_a_type:
            return own
        common = types.promote(types.promote(*items), *(it for it in self._parameters.typed.values() if not it.names))
        if common == types.BOOL and types.rank(own) == 1:
            return types.BOOL if _LOGIC.issuperset(self._text.tokens) and not self._parameters.fields else types.INT64
        # C++ widens small integers and anything beside a literal such as 0.5, and NumPy does not. Only a literal or a
        # function gives another kind of number, or 64 bits from fewer.
        is_wider = types.rank(own) == 1 and own.itemsize > max(common.itemsize, 4)
        return own if is_wider or types.rank(own) != types.rank(common) else common

    def _type_in_cpp(self) -> Type:
        unit, items = Unit("collectives/warp.cuh"), list(self._items.values())
        # A Python integer must not widen the result, as in NumPy.
        fields = {
            name: Scalar(np.zeros((), np.int32) if name in self._parameters.integers else it.value)
            for name, it in self._parameters.fields.items()
        }
        source = self._mended(self._inputs)
        members = [unit.alias(items[0]), unit.users_method("wk_value", "auto", self._inputs, source, self._label)]
        unit.record("Probe", fields, members)
        arguments = ", ".join(f"*static_cast<{unit.type(dtype)}*>(nullptr)" for dtype in self._inputs.values())
        unit.add(f"using Result = decltype(static_cast<Probe*>(nullptr)->wk_value({arguments}));")
        unit.add("__global__ void result_of(Result*) {}")
        (result,) = self._call.signature(unit, "result_of")
        if (struct := unit.struct_named(result.type)) is not None:
            return next(dtype for dtype in (*items, struct) if types.wide(dtype) == struct)
        if result.dtype is None or result.dtype.code == Code.OPAQUE or result.lanes != 1:
            raise ArgumentError(
                f"{self._label} gives a {result.type}, which no array holds; give a number, or dtype= for a struct"
            )
        return types.item_type(result.dtype, self._label)


def _flags(name: str, dtype: Type) -> list[str]:
    """The names of the bools in a value. A field's starts with a dot."""
    paths = [path for path, _, it in types.scalars(dtype) if it == types.BOOL]
    return [path[path.rfind(".") :] if path else name for path in paths]
