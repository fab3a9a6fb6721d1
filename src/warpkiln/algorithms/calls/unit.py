"""Writes the few lines of C++ that fit an algorithm's kernels to one call's types and expressions."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from ... import dtypes
from ...arch import Target
from ...errors import ArgumentError
from ...runtime import Module
from ...runtime.sequences import Record
from . import types
from .operands import Operand
from .types import Type

_ROOT = os.path.dirname(os.path.dirname(__file__))
_FOLDERS = [_ROOT, *(os.path.join(_ROOT, family) for family in ("folds", "compaction", "ordering", "maps"))]


class Scalar(NamedTuple):
    """A run-time value, in the type that kernels compute with."""

    value: np.ndarray
    bits: int | None = None
    """Set if it is traced."""
    array: Operand | None = None
    """Set if kernels read it from there. Then only the type of `value` counts."""


class Unit:
    """A source that includes one of the `.cuh` files. Equal sources share one `Module`."""

    def __init__(self, header: str) -> None:
        self._headers = {header: None}
        self._structs: dict[Type, str] = {}
        self._lines: list[str] = []

    def type(self, dtype: Type) -> str:
        """The C++ name of `dtype`, which is declared if need be."""
        if types.is_float8(dtype):
            self.include("collectives/items.cuh")
            return types.FLOAT8S[dtype.name]
        if not dtype.names:
            scalar = dtypes.resolve(dtype)
            self._headers.update({scalar.header: None} if scalar.header else {})
            return scalar.cpp
        if dtype not in self._structs:
            # NVRTC miscompiles the misaligned fields of a packed struct, so one is stored as bytes and converted.
            packed = types.is_packed(dtype)
            fields = (
                [f"unsigned char bytes[{dtype.itemsize}];"]
                if packed
                else [self._field(it, dtype[it]) for it in dtype.names]
            )
            wide = self.type(types.wide(dtype)) if packed else None
            name = self._structs[dtype] = f"Item{len(self._structs)}"
            self._lines.append(f"struct {name} {{ {' '.join(fields)} }};")
            if wide:
                self._lines += _conversions(name, wide, dtype)
        return self._structs[dtype]

    def stored(self, dtype: Type) -> str:
        """The same for an array's items."""
        if dtype != types.BOOL:
            return self.type(dtype)
        self.include("collectives/items.cuh")
        return "wk::Bool"

    def alias(self, item: Type) -> str:
        """A member that lets expressions call a type T."""
        return f"  using T = {self.type(types.wide(item))};"

    def include(self, header: str) -> None:
        self._headers[header] = None

    def struct_named(self, name: str) -> Type | None:
        return next((dtype for dtype, known in self._structs.items() if known == name), None)

    def convert(self, value: str, source: Type, to: Type) -> str:
        """C++ that converts `value`. The narrow floats are classes, which convert surely only to and from float."""
        if source == to:
            return value
        if source.names and types.wide(source) == types.wide(to):
            unpacked = f"unpack{self.type(source)}({value})" if types.is_packed(source) else value
            return f"pack{self.type(to)}({unpacked})" if types.is_packed(to) else unpacked
        if source.names or to.names:
            raise ArgumentError(f"cannot convert {source} to {to}; give an expression that does")
        steps = [types.wide(source)] * (source != types.wide(source))
        steps += [types.FLOAT32] * (to != types.wide(to) and source != types.FLOAT64) + [to]
        for step in dict.fromkeys(steps):
            value = f"static_cast<{self.type(step)}>({value})"
        return value

    def method(self, name: str, result: str, parameters: Mapping[str, Type], expression: str) -> str:
        return f"  WK_DEVICE {result} {name}({', '.join(self._declared(parameters))}) const {{ return {expression}; }}"

    def long_method(
        self, name: str, result: str, outputs: Sequence[str], parameters: Mapping[str, Type], lines: Sequence[str]
    ) -> str:
        """`outputs` are the declarations of its first parameters."""
        declared = ", ".join([*outputs, *self._declared(parameters)])
        return "\n".join([f"  WK_DEVICE {result} {name}({declared}) const {{", *lines, "  }"])

    def users_method(
        self,
        name: str,
        result: str,
        parameters: Mapping[str, Type],
        expression: str,
        label: str,
        read: Mapping[str, Type] | None = None,
    ) -> str:
        """The line that an error quotes has the `label`. The fields in `read` are on the device, and are read first."""
        self._declared(parameters)  # A source keeps the order of its headers, by which released bundles know it.
        self.include("collectives/expressions.cuh")
        loads = [f"[[maybe_unused]] const {self.type(dtype)} {it} = this->{it};" for it, dtype in (read or {}).items()]
        return self.long_method(name, result, [], parameters, [*loads, f"return {expression};  // from {label}=\n;"])

    def record(self, name: str, fields: Mapping[str, Scalar], members: Sequence[str]) -> Record:
        """Declares a struct with these fields and members, and gives its value, to pass to a kernel."""
        fields = fields or {"wk_unused": Scalar(np.zeros((), np.uint8))}
        declared = [f"  {self._scalar_field(field, it)}" for field, it in fields.items()]
        self._lines += [f"struct {name} {{", *declared, *members, "};"]
        values = {field: np.zeros((), np.uintp) if it.array else it.value for field, it in fields.items()}
        record = np.zeros((), np.dtype([(field, value.dtype) for field, value in values.items()], align=True))
        for field, value in values.items():
            record[field] = value
        traced = {field: it.array or it.bits for field, it in fields.items() if it.array or it.bits is not None}
        return Record(cast(np.void, record[()]), traced)

    def add(self, line: str) -> None:
        self._lines.append(line)

    def including(self, header: str) -> Unit:
        """The same declarations, with another file's kernels."""
        other = copy.copy(self)
        other._headers = dict.fromkeys([header, *list(self._headers)[1:]])  # noqa: SLF001
        return other

    def module(self, target: Target) -> Module:
        includes = [f'#include "{header}"' for header in reversed(self._headers)]
        text = "\n".join([*includes, *self._lines, ""])
        return _module(text, target.warp_size, target.has("tma"), target.has("pdl"))

    def _declared(self, parameters: Mapping[str, Type]) -> list[str]:
        # Numbers are const, so that "a = 0" is an error and not a test that always fails.
        return [
            f"[[maybe_unused]] {'' if dtype.names else 'const '}{self.type(dtype)} {it}"
            for it, dtype in parameters.items()
        ]

    def _scalar_field(self, name: str, scalar: Scalar) -> str:
        dtype = scalar.value.dtype
        if not scalar.array:
            return self._field(name, dtype)
        stored = scalar.array.dtype
        # No kernel of the call writes it, so the compiler may read it once.
        read = self.convert("wk::read_only(at)", stored, dtype)
        self.include("collectives/items.cuh")
        reading = f"WK_DEVICE operator {self.type(dtype)}() const {{ return {read}; }}"
        return f"struct {{ const {self.stored(stored)}* at; {reading} }} {name};"

    def _field(self, name: str, dtype: Type) -> str:
        return f"{self.type(dtype.base)} {name}{''.join(f'[{extent}]' for extent in dtype.shape)};"


def _conversions(packed: str, wide: str, dtype: Type) -> list[str]:
    places = [
        (f"item{path}", f"*reinterpret_cast<{{}} unsigned char(*)[{scalar.itemsize}]>(stored.bytes + {offset})")
        for path, offset, scalar in types.scalars(dtype)
    ]
    reads = " ".join(f"wk::copy_bytes({field}, {place.format('const')});" for field, place in places)
    writes = " ".join(f"wk::copy_bytes({place.format('')}, {field});" for field, place in places)
    return [
        f"WK_DEVICE {wide} unpack{packed}(const {packed}& stored) {{ {wide} item; {reads} return item; }}",
        f"WK_DEVICE {packed} pack{packed}(const {wide}& item) {{ {packed} stored = {{}}; {writes} return stored; }}",
    ]


@functools.cache
def _module(text: str, warp_size: int, tma: bool, pdl: bool) -> Module:
    defines = {"WK_WARP_SIZE": warp_size, "WK_HAS_TMA": int(tma), "WK_HAS_PDL": int(pdl)}
    module = Module(text, include_dirs=_FOLDERS, defines=defines)
    module.program.trusts_structs = True
    return module
