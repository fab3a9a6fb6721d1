"""Turns the steps of a Python function into C++ statements, with NumPy's types.

A value is held in the type that it is computed in. A narrow float is rounded after each step, as NumPy's is.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ....errors import ArgumentError
from ....runtime.sequences import Step, plain
from .. import types
from ..call import Call
from ..scalars import holds, number_in, scalar, slot_of
from ..types import Type
from ..unit import Scalar, Unit
from . import ufuncs
from .items import Op


class Value(NamedTuple):
    dtype: Type
    text: str
    is_uniform: bool = False
    """Whether it is a scalar, the same for all items."""


class Weak(NamedTuple):
    """A Python number, which takes its type from what it meets."""

    argument: Any


class Several(NamedTuple):
    terms: list[Term]


Term: TypeAlias = Value | Weak | Several


class Translation:
    """Adds a field to `fields` for each scalar that the steps use."""

    def __init__(self, call: Call, unit: Unit, fields: dict[str, Scalar], items: Mapping[str, Type]) -> None:
        self._call, self._unit, self._fields, self._items = call, unit, fields, iter(items.items())
        self.lines: list[str] = []
        self.terms: list[Term] = []
        unit.include("calls/functions/ufuncs.cuh")

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self.terms.append(self._step(step))

    def type_of(self, term: Term) -> Type:
        """A tuple is a struct with NumPy's default names for its fields."""
        if isinstance(term, Several):
            fields = [(f"f{number}", self.type_of(it)) for number, it in enumerate(term.terms)]
            return types.item_type(np.dtype(fields, align=True), "the function's tuple")
        return self._strong(term).dtype

    def assign(self, place: str, dtype: Type, term: Term) -> None:
        """Stores a value in `place`, which is of `dtype` as that is stored."""
        if dtype.names and types.is_packed(dtype):
            self.lines.append(f"{self._unit.type(types.wide(dtype))} {(wide := f'wk_v{len(self.lines)}')} = {{}};")
            self.assign(wide, types.wide(dtype), term)
            self.lines.append(f"{place} = {self._unit.convert(wide, types.wide(dtype), dtype)};")
        elif dtype.names or dtype.shape:
            places = _parts(Value(dtype, place))
            terms = term.terms if isinstance(term, Several) else self._members(self._strong(term))
            if len(terms) != len(places):
                raise ArgumentError(f"{dtype} needs a tuple of {len(places)} values, got {len(terms) or 'a number'}")
            for part, it in zip(places, terms, strict=True):
                self.assign(part.text, part.dtype, it)
        else:
            self.lines.append(f"{place} = {self._unit.convert(self._cast(term, dtype), types.wide(dtype), dtype)};")

    def _step(self, step: Step) -> Term:
        if step.op is Op.CLIP:
            return self._clip(*(None if it is None else self._term(step, at) for at, it in enumerate(step.operands)))
        terms = [self._term(step, at) for at in range(len(step.operands))]
        match step.op:
            case Op.INPUT:
                name, dtype = next(self._items)
                return self._new(dtype, self._unit.convert(name, dtype, types.wide(dtype)))
            case Op.TUPLE if not terms:
                raise ArgumentError("the function gives an empty tuple")
            case Op.TUPLE:
                return Several(terms)
            case Op.RESULT:
                return terms[0]
            case Op.WHERE:
                return self._where(terms[:-1:2], [*terms[1::2], terms[-1]])
            case Op.FIELD | Op.ELEMENT:
                return self._member(self._strong(terms[0]), step.detail)
            case Op.ASTYPE:
                return self._converted(terms[0], types.item_type(step.detail, "the argument of astype"))
            case Op.LIKE:
                return self._converted(terms[1], self.type_of(terms[0]))
            case Op.IN_PLACE:
                target, value = map(self.type_of, terms)
                if types.rank(value) > types.rank(target):
                    raise ArgumentError(f"an operator such as += cannot store {value} in {target}; write x = x + y")
                self.terms[step.sources[0]] = self._converted(terms[1], target)
                return self.terms[step.sources[0]]
            case Op.VIEW:
                return self._view(self._number(terms[0]), types.item_type(step.detail, "the argument of view"))
            case Op.POWER_OPERATOR:
                base, exponent = terms
                is_of_bools = isinstance(base, Value) and base.dtype == types.BOOL
                if is_of_bools and _weak_type(exponent) is int and slot_of(exponent[0]) == 2:
                    return self._ufunc(np.square, [base])  # NumPy's own short cut, which gives another type.
                return self._ufunc(np.power, terms)
        return self._ufunc(step.op, terms, step.detail)

    def _term(self, step: Step, at: int) -> Term:
        if step.sources[at] >= 0:
            return self.terms[step.sources[at]]
        argument, what = step.operands[at], "an array that the function uses"
        value = number_in(argument)
        if array := self._call.device_scalar(argument, what, "; give a larger one to transform as an input"):
            return self._captured(argument, array.dtype)
        if isinstance(value, np.generic | bool):
            return self._captured(argument, types.item_type(np.asarray(value).dtype, "a scalar that the function uses"))
        if isinstance(value, int | float):
            return Weak(argument)
        if value is None and step.op is Op.RESULT:
            raise ArgumentError("the function returns None")
        raise ArgumentError(
            f"the function uses a {type(value).__name__} as a value; it can use numbers, and arrays of one item beside "
            "the inputs, and it returns one value or a tuple"
        )

    def _captured(self, argument: Any, dtype: Type) -> Value:
        name = f"wk_c{len(self._fields)}"
        self._fields[name] = scalar(self._call, argument, dtype, "a number in the function")
        return self._new(dtype, self._rounded(name, dtype) if types.is_float8(dtype) else name)._replace(
            is_uniform=True
        )

    def _strong(self, term: Term) -> Value:
        """Gives a Python number the type that it has by itself."""
        if isinstance(term, Several):
            raise ArgumentError("the function gives a tuple, where one value is needed")
        if isinstance(term, Value):
            return term
        value = plain(term.argument)
        if isinstance(value, int) and -(1 << 63) <= value < 1 << 64:
            return self._captured(term.argument, types.INT64 if value < 1 << 63 else np.dtype(np.uint64))
        return self._captured(term.argument, types.FLOAT64)

    def _number(self, term: Term) -> Value:
        value = self._strong(term)
        if value.dtype.names or value.dtype.shape:
            example = f"a[{value.dtype.names[0]!r}]" if value.dtype.names else "a['xy'][..., 0]"
            raise ArgumentError(f"the function needs a number where it has {value.dtype}; take a part, as in {example}")
        return value

    def _new(self, dtype: Type, text: str) -> Value:
        name = f"wk_v{len(self.lines)}"
        self.lines.append(f"[[maybe_unused]] const {self._unit.type(types.wide(dtype))} {name} = {text};")
        return Value(dtype, name)

    def _rounded(self, text: str, dtype: Type, source: Type | None = None) -> str:
        stored = self._unit.convert(text, types.wide(dtype if source is None else source), dtype)
        return self._unit.convert(stored, dtype, types.wide(dtype))

    def _cast(self, term: Term, dtype: Type) -> str:
        """The C++ for a number as a `dtype`."""
        if isinstance(term, Weak) and types.rank(dtype) >= (1 if _weak_type(term) is int else 2):
            return self._captured(term.argument, dtype).text
        value = self._number(term)
        if types.kind(value.dtype) == "f" and dtype.kind in "iu":
            return f"wk::np::to_integer<{self._unit.type(dtype)}>({value.text})"
        return value.text if value.dtype == dtype else self._rounded(value.text, dtype, value.dtype)

    def _converted(self, term: Term, dtype: Type) -> Value:
        if not dtype.names:
            return self._new(dtype, self._cast(term, dtype))
        self.lines.append(f"{self._unit.type(types.wide(dtype))} {(name := f'wk_v{len(self.lines)}')} = {{}};")
        self.assign(name, types.wide(dtype), term)
        return Value(dtype, name)

    def _view(self, value: Value, dtype: Type) -> Value:
        if dtype.names or dtype.itemsize != value.dtype.itemsize:
            raise ArgumentError(f"a view of {value.dtype} must be of a number of the same size, got {dtype}")
        stored = self._unit.convert(value.text, types.wide(value.dtype), value.dtype)
        viewed = f"wk::np::view<{self._call.stored(self._unit, dtype)}>({stored})"
        return self._new(dtype, self._unit.convert(viewed, dtype, types.wide(dtype)))

    def _members(self, value: Value) -> list[Term]:
        return [self._loaded(it) for it in _parts(value)]

    def _loaded(self, part: Value) -> Value:
        if part.dtype.names or part.dtype.shape:
            return part
        return self._new(part.dtype, self._unit.convert(part.text, part.dtype, types.wide(part.dtype)))

    def _member(self, value: Value, key: str | int | tuple[int, ...]) -> Value:
        names = value.dtype.names or ()
        if isinstance(key, tuple):
            shape = value.dtype.shape
            if len(key) != len(shape) or not all(-extent <= at < extent for at, extent in zip(key, shape, strict=True)):
                raise ArgumentError(f"the function takes the element {key} of a value of the shape {shape}")
            path = "".join(f"[{at % extent}]" for at, extent in zip(key, shape, strict=True))
            return self._loaded(Value(value.dtype.base, value.text + path))
        if isinstance(key, int) and names and -len(names) <= key < len(names):
            key = names[key]
        if key not in names:
            known = f"its fields are {', '.join(names)}" if names else f"it is {value.dtype}"
            raise ArgumentError(f"the function takes [{key!r}] of an item that has no such field: {known}")
        return self._loaded(Value(value.dtype[str(key)], f"{value.text}.{key}"))

    def _where(self, conditions: Sequence[Term], choices: Sequence[Term]) -> Value:
        strong = [it.dtype for it in choices if isinstance(it, Value)]
        if any(it.names for it in strong) and len(strong) == len(choices) and len(set(strong)) == 1:
            dtype, texts = strong[0], [self._strong(it).text for it in choices]
        else:
            dtype = _numpys_type(np.result_type, *map(self._example, choices))
            texts = [self._cast(it, dtype) for it in choices]
        cases = [f"{self._cast(it, types.BOOL)} ? {text} : " for it, text in zip(conditions, texts, strict=False)]
        return self._new(dtype, "".join(cases) + texts[-1])

    def _clip(self, *terms: Term | None) -> Value:
        value, *bounds = terms
        assert value is not None
        dtype = _numpys_type(lambda *it: np.clip(*it).dtype, *(it and self._example(it) for it in terms))
        text = self._cast(value, dtype)
        for bound, name, side in zip(bounds, ("maximum", "minimum"), (-1, 1), strict=True):
            # As in NumPy, a Python integer past that end of the type's range is no bound.
            is_integer = bound is not None and _weak_type(bound) is int and dtype.kind in "iu"
            if bound is None or (is_integer and not holds(dtype, it := slot_of(bound[0])) and it * side > 0):
                continue
            text = f"wk::np::{name}<{self._unit.type(types.wide(dtype))}>({text}, {self._cast(bound, dtype)})"
        return self._new(dtype, text)

    def _ufunc(self, ufunc: Any, terms: list[Term], detail: Any = None) -> Value:
        """`detail` is the dtype that was asked for, or the number of one of several results."""
        name, number = ufuncs.name_of(ufunc), detail if isinstance(detail, int) else 0
        terms = [it if isinstance(it, Weak) else self._number(it) for it in terms]
        if name in ufuncs.COMPARISONS and any(isinstance(it, Value) and it.dtype.kind in "iu" for it in terms):
            terms = [self._exact(it) if _weak_type(it) is int else it for it in terms]
        given = [_weak_type(it) or self._number(it).dtype for it in terms]
        asked = (
            {}
            if detail is None or isinstance(detail, int)
            else {"signature": (*[None] * ufunc.nin, types.item_type(detail, "dtype"))}
        )
        try:
            loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), **asked)
        except TypeError as error:
            listed = " and ".join(getattr(it, "__name__", str(it)) for it in given)
            advice = "; put each comparison in parentheses, as in (0 < a) & (a < 2)" * name.startswith("bitwise")
            raise ArgumentError(f"NumPy has no {name} of {listed}{advice}: {error}") from None
        operands, result = loop[: ufunc.nin], types.item_type(loop[ufunc.nin + number], f"the result of np.{name}")
        template = ufuncs.template(name, operands, number)
        if name == "power" and (isinstance(exponent := terms[1], Weak) or self._number(exponent).is_uniform):
            if types.kind(result) == "f":
                template = "wk::np::scalar_power({0}, {1})"
            elif isinstance(exponent, Weak) and slot_of(exponent.argument) < 0:
                raise ArgumentError("NumPy has no negative powers of integers; make the base a float first")
        texts = [self._new(dtype, self._cast(it, dtype)).text for it, dtype in zip(terms, operands, strict=True)]
        text = template.format(*texts, T=self._unit.type(types.wide(operands[0])), all=", ".join(texts))
        return self._new(result, self._rounded(f"static_cast<{self._unit.type(types.wide(result))}>({text})", result))

    def _example(self, term: Term) -> Any:
        """Something of the same type, to ask NumPy with."""
        kind = _weak_type(term)
        return kind(1) if kind else np.ones(1, self._number(term).dtype)

    def _exact(self, term: Term) -> Value:
        """NumPy compares integers with a Python integer of any size."""
        value = plain(term[0])
        return self._strong(term if -(1 << 63) <= value < 1 << 64 else Weak(math.inf if value > 0 else -math.inf))


def _weak_type(term: Term) -> type | None:
    return (int if isinstance(plain(term.argument), int) else float) if isinstance(term, Weak) else None


def _numpys_type(ask: Callable[..., Any], *examples: Any) -> Type:
    try:
        dtype = ask(*examples)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"the function mixes types that NumPy does not: {error}") from None
    return types.item_type(dtype, "a value in the function")


def _parts(value: Value) -> list[Value]:
    """A struct's fields or an array's elements, as they are stored. A number has none."""
    dtype = value.dtype
    if dtype.shape:
        inner = np.dtype((dtype.base, dtype.shape[1:]))
        return [Value(inner, f"{value.text}[{at}]") for at in range(dtype.shape[0])]
    return [Value(dtype[name], f"{value.text}.{name}") for name in dtype.names or ()]
