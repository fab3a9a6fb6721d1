"""Takes a Python function apart for torch.compile, into its code and the values that it reads from around it.

Dynamo cannot trace NumPy's calls on stand-ins. So it only reads those values, and guards them as it does any others,
and the operator puts the function together again when it runs.
"""

from __future__ import annotations

import builtins
import dis
import hashlib
import inspect
import marshal
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.comptime import comptime
from torch._dynamo.variables import ConstantVariable, NestedUserFunctionVariable

Path = tuple[str, ...]
"""A variable's name, and the attributes that are taken of it in turn."""

_codes: dict[str, types.CodeType] = {}


def name_of(code: types.CodeType) -> str:
    """The same in every process, since torch keeps compiled graphs on disk."""
    name = hashlib.sha256(marshal.dumps(code, 2)).hexdigest()[:32]
    _codes[name] = code
    return name


def rebuilt(name: str, variables: Mapping[str, Any], defaults: Sequence[Any]) -> Any:
    code = _codes[name]
    cells = tuple(types.CellType(variables[it]) for it in code.co_freevars)
    return types.FunctionType(code, {"__builtins__": builtins, **variables}, None, tuple(defaults), cells)


def paths_in(code: types.CodeType) -> tuple[Path, ...]:
    return tuple(sorted(set(_paths(code, set(code.co_freevars)))))


torch.compiler.assume_constant_result(paths_in)


def _paths(code: types.CodeType, outer: set[str]) -> Iterator[Path]:
    path: list[str] = []
    for it in dis.get_instructions(code):
        if path and it.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(it.argval)
        elif it.opname != "EXTENDED_ARG":
            yield from [tuple(path)] * bool(path)
            is_outer = it.opname == "LOAD_GLOBAL" or (it.opname == "LOAD_DEREF" and it.argval in outer)
            path = [it.argval] * is_outer
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _paths(inner, outer & set(inner.co_freevars))


def surroundings(function: Any) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """Its variables, without the built-in ones, and its default arguments. Dynamo traces this."""
    reader: Any = None
    defaults: Any = ()
    comptime(_make_reader)
    if reader is not None:
        return reader(), defaults
    code, found = function.__code__, {}
    for path in paths_in(code):
        if path[0] in function.__globals__:
            found[path[0]] = function.__globals__[path[0]]
    for at, name in enumerate(_free_variables(code)):
        found[name] = function.__closure__[at].cell_contents
    return found, function.__defaults__ or ()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _free_variables(code: types.CodeType) -> tuple[str, ...]:
    return code.co_freevars


def _make_reader(context: Any) -> None:
    """A function that is made inside the compiled one does not exist, and shows neither its cells nor its globals.

    But Dynamo can call a twin of it, with the same surroundings and with code that only returns those.
    """
    local = context._i_will_not_complain_if_bc_breaks_InstructionTranslator().symbolic_locals  # noqa: SLF001
    function = local["function"].realize()
    if not isinstance(function, NestedUserFunctionVariable):
        return
    code = function.get_code()
    names = sorted({*code.co_freevars, *(path[0] for path in paths_in(code) if path[0] in function.f_globals)})
    source = f"lambda {', '.join(code.co_freevars)}: lambda: {{{', '.join(f'{it!r}: {it}' for it in names)}}}"
    reading = compile(source, code.co_filename, "eval")
    for _ in range(2):
        reading = next(it for it in reading.co_consts if isinstance(it, types.CodeType))
    local["reader"] = NestedUserFunctionVariable(
        function.fn_name,
        ConstantVariable.create(reading),
        function.f_globals,
        None,
        None,
        closure=function.closure,
        **_unannotated(),
    )
    if function.defaults is not None:
        local["defaults"] = function.defaults


def _unannotated() -> dict[str, None]:
    """Some releases of torch require this argument."""
    return dict.fromkeys({"annotations"} & inspect.signature(NestedUserFunctionVariable.__init__).parameters.keys())
