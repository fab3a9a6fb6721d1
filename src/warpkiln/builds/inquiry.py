"""The extra compiles that tell a layout, as requests that can be built here or on a worker.

The first has debugging information and stops before NVIDIA's assembler. The second is needed only for members that are
more than numbers and pointers to them. It instantiates none of the source's kernels, and asks probe.h about each type.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from .. import arch
from ..binary import Binary, Parameter, Symbol, members
from ..binary.demangle import split_parameters
from ..binary.dwarf import Entry
from ..binary.layout import Field, is_struct
from ..compilers import DEVICE_CODE, Request
from ..compilers.nvcc.flags import is_relocatable
from ..compilers.request import HOST, address_of
from ..errors import BinaryError

_DEBUG = ("-G", "--device-debug")
_LINE_TABLES = ("-lineinfo", "--generate-line-info")
_BEFORE_CPP14 = re.compile(r"--?std[= ]c\+\+(03|11)")
_PER_KERNEL = 32  # The probe recurses over a kernel's parameters.
# Inlining copies a function's debugging information too, which for CUTLASS takes minutes and gigabytes.
_NO_INLINING = "#undef __forceinline__\n#define __forceinline__ inline\n#line 1\n"
_PARAMETER_TYPES = """
#line 1 "<layout>"
namespace __wk {
template <class _Tp> struct __held { using __type = typename __element<_Tp>::__type; };
template <class _Tp> struct __decayed : __held<_Tp> {};
template <class _Tp> struct __decayed<_Tp&> : __held<_Tp> {};
template <class _Tp> struct __decayed<_Tp&&> : __held<_Tp> {};
template <int _Np, class _Tp, class... _Rest> struct __nth : __nth<_Np - 1, _Rest...> {};
template <class _Tp, class... _Rest> struct __nth<0, _Tp, _Rest...> : __decayed<_Tp> {};
template <int _Np, class _Result, class... _Args> __nth<_Np, _Args...> __taken(_Result (*)(_Args...));
}
"""
# NVIDIA's compilers may not describe a struct that a kernel does not use.
_USE = '__global__ void {name}({type} __value) {{ asm volatile("" :: "l"(&__value)); }}\n'
# Access is not checked in an explicit instantiation, so one can name a private member. A friend carries its type out.
_MEMBER_TYPES = """
namespace __wk {
template <int _Np> struct __slot { friend auto __content(__slot); };
template <int _Np, class _Tp> struct __fill { friend auto __content(__slot<_Np>) { return __held<_Tp>(); } };
template <int _Np> using __in = typename decltype(__content(__slot<_Np>()))::__type;
template <int _Np> struct __asked {};
template <int _Np> struct __parameter<__asked<_Np>> : __parameter<__in<_Np>> {};
}
"""


class Inquiry:
    """Finds the layouts of `request.names` in `binary`, the real build. Its methods raise `BinaryError`."""

    def __init__(self, request: Request, binary: Binary) -> None:
        source, target = request.source, binary.target
        self._real = {name: binary.symbols[name] for name in request.names}
        is_host = any(name.startswith(HOST) for name in request.names)
        options = [option for option in source.options if option not in _LINE_TABLES]
        self._uses: dict[tuple[str, int], str] = {}
        """A kernel of ours for each struct among the parameters."""
        before = ""
        if request.code != DEVICE_CODE:
            extra = ["-G"]
        elif target.vendor == "amd":
            extra = ["-g", "-gdwarf-4", "-fstandalone-debug"]
        else:
            if is_host:  # A function is found by its address, so it may be neither merged nor split.
                extra = ["-g", "-Xcompiler=-gdwarf-4,-fno-ipa-icf,-fno-reorder-blocks-and-partition"]
            else:  # The source must see the macros that the real build saw.
                extra = [] if any(option in _DEBUG for option in options) else ["-G", "-U__CUDACC_DEBUG__"]
                before = _NO_INLINING
                listed = ((name, *each) for name, it in self._real.items() for each in enumerate(it.parameters))
                structs = [(name, position) for name, position, it in listed if is_struct(it)]
                self._uses = {struct: f"__wk_struct_{number}" for number, struct in enumerate(structs)}
            source = dataclasses.replace(source, compiler=binary.compiler)
            if not (is_host and is_relocatable(source)):
                target = arch.target(target.name.replace("sm_", "compute_"))
        self._plain = Request(source, target, request.names, request.code, line_tables=False, cuda=request.cuda)
        uses = "".join(_USE.format(name=name, type=_parameter_type(*struct)) for struct, name in self._uses.items())
        text = f"{before}{source.text}\n{uses and _PARAMETER_TYPES}{uses}"
        debug = self._with(text=text, options=(*options, *extra))
        self.debug_request = dataclasses.replace(debug, names=(*request.names, *self._uses.values()))
        """To be built first, and given to `read`."""
        self._entries: dict[str, list[tuple[int, Entry | None]]] = {}
        self._structs: dict[tuple[str, int], Entry | None] = {}
        self._slots: dict[str, int] = {}
        self._lines: list[str] = []
        self._asked: list[int] = []

    def read(self, image: bytes, symbols: Mapping[str, Symbol]) -> Request | None:
        """Takes the image, or for host functions the library. Gives the second request, if one is needed."""
        functions = members.Functions(image)
        for name, real in self._real.items():
            sizes = [[it.passed_bytes for it in symbol.parameters] for symbol in (real, symbols[name])]
            if sizes[0] != sizes[1]:
                raise BinaryError(f"its parameters have {sizes[0]} bytes, and {sizes[1]} with debugging on")
            self._entries[name] = functions.parameters(symbols[name])
        self._structs = {struct: functions.parameters(symbols[name])[0][1] for struct, name in self._uses.items()}
        self._layouts(self._ask)
        if not self._asked:
            return None
        kernels = {
            f"__wk_fields_{start}": ", ".join(f"::__wk::__asked<{it}>" for it in self._asked[start:][:_PER_KERNEL])
            for start in range(0, len(self._asked), _PER_KERNEL)
        }
        source = self._plain.source
        lines = [*self._lines, *(f"__global__ void {name}({listed}) {{}}" for name, listed in kernels.items())]
        options = tuple(_BEFORE_CPP14.sub("-std=c++14", option) for option in source.options)
        second = self._with(
            text=f"{source.text}\n{_PARAMETER_TYPES}{_MEMBER_TYPES}" + "\n".join([*lines, ""]), options=options
        )
        return dataclasses.replace(second, names=tuple(kernels))

    def layouts(self, answers: Mapping[str, Symbol]) -> dict[str, tuple[Field, ...]]:
        """Takes the symbols of the second build, or none."""
        kernels = (answers[f"__wk_fields_{start}"] for start in range(0, len(self._asked), _PER_KERNEL))
        told = dict(zip(self._asked, (it for kernel in kernels for it in kernel.parameters), strict=True))
        return self._layouts(lambda struct, member: told.get(self._slots.get(f"{struct}/{member}", -1)))

    def _layouts(self, describe: members.Describe) -> dict[str, tuple[Field, ...]]:
        def field(name: str, position: int, entry: Entry | None, parameter: Parameter) -> Field:
            typed = entry or self._structs.get((name, position))
            if typed is None and is_struct(parameter):
                raise BinaryError(f"the compiler's debugging information leaves out {parameter}")
            fields = members.fields_of(typed, parameter, _parameter_type(name, position), describe) if typed else ()
            return Field(members.name_of(entry), str(parameter), 0, parameter, fields=fields)

        return {
            name: tuple(field(name, *found, it) for found, it in zip(self._entries[name], real.parameters, strict=True))
            for name, real in self._real.items()
        }

    def _ask(self, struct: str, member: str) -> Parameter | None:
        holder = f"::__wk::__in<{self._slots[struct]}>" if struct in self._slots else struct
        slot = self._slots[f"{struct}/{member}"] = len(self._lines)
        self._lines.append(f"template struct __wk::__fill<{slot}, decltype((({holder}*)0)->{member})>;")
        self._asked.append(slot)
        return None

    def _with(self, **changes: Any) -> Request:
        source = dataclasses.replace(self._plain.source, **changes)
        return dataclasses.replace(self._plain, source=source)


def _parameter_type(name: str, position: int) -> str:
    function, parameters = split_parameters(name.removeprefix(HOST))
    address = address_of(function + parameters)
    if name.startswith(HOST) and parameters:
        address = f"::__wk::__overload<{parameters[1:-1]}>::__of(&{function})"
    return f"decltype(::__wk::__taken<{position}>({address}))::__type"
