"""Registers an operator, and launches its kernel when torch runs it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch

from .. import arch
from ..binary.layout import Field, is_struct, unnamed
from ..compilers import DEVICE_CODE
from ..compilers.request import HOST
from ..driver import Device, api, frameworks, stream
from ..errors import ArgumentError, CompileError
from ..runtime import ConfiguredKernel, Function, Kernel
from ..runtime.hosted import STATUSES
from ..runtime.loaded import Settings
from ..tuning.candidates import is_compiled
from ..tuning.tuned import TunedKernel
from .schema import Key, Schema

Launchable: TypeAlias = Kernel | ConfiguredKernel | Function
_Call: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], object]
"""A function of the operator's arguments and the kernel's."""

_TARGET_WITHOUT_GPU = "sm_90a"


def custom_op(
    name: str,
    kernel: Launchable | TunedKernel | Callable[..., Launchable],
    /,
    *,
    mutates: Sequence[Key] | None = None,
    convert: Mapping[Any, Callable[[Any], Any]] | None = None,
    example: Sequence[Any] | None = None,
    outputs: Mapping[Any, Callable[..., Any]] | None = None,
    **launch: Any,
) -> Any:
    """Registers `kernel` as the torch operator `name`, such as "mylib::axpy", and returns the operator.

    The operator takes the kernel's arguments, with each struct flattened into its fields. It mutates the tensors passed
    for non-const pointers. A kernel that is not configured needs the keywords of `Kernel.launch`, each of which may be
    a function of the operator's arguments. `kernel` may be such a function too, to serve several dtypes. `example`
    gives sample arguments for that function, or for a tuned kernel's `make`, to find the schema.

    The other keywords refer to an argument by its name or by its parameter's position. `outputs` maps each argument
    that the operator should allocate and return to a function of the remaining arguments. `convert` maps an argument to
    a function that makes the kernel's value from a tensor, such as `wk.pointer`. `mutates` lists the arguments that are
    written through a converted value.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ArgumentError(f"an operator's name has a namespace, as in 'mylib::axpy', got {name!r}")
    if not isinstance(outputs or {}, Mapping):
        raise ArgumentError(f"outputs must map names to functions that allocate, got {outputs!r}")
    is_fixed = isinstance(kernel, Launchable | TunedKernel)
    if not is_fixed and (example is None or not callable(kernel)):
        raise ArgumentError(
            "custom_op takes a kernel, a configured or tuned one, a host function, or else a function that returns "
            f"one and example= to call it with, got {kernel!r}"
        )
    if is_fixed and isinstance(kernel, TunedKernel) != (example is not None):
        raise ArgumentError("example= is needed for a tuned kernel or a function that gives the kernel, and no other")
    first: Any = kernel if is_fixed else _chosen(kernel, example or ())
    call, conversions = _caller(first, launch), dict(convert or {})
    layout = _layout(first, example, conversions, wants_names=True)
    schema = Schema(name, layout, mutates, conversions, outputs or {})
    if not is_fixed:
        call = _dispatcher(kernel, launch, schema, conversions)

    def run(*arguments: Any) -> Any:
        made = schema.allocate(arguments)
        converted = schema.kernel_arguments(arguments, made)
        # Inductor captures its graphs in a stream of its own, also inside a `with wk.Stream()`.
        if (inner := stream.innermost()) is None or _is_current_in_torch(inner.stream):
            call(arguments, converted)
        else:
            token = stream.scope.set(None)
            try:
                call(arguments, converted)
            finally:
                stream.scope.reset(token)
        return _returned(made)

    operator = torch.library.custom_op(name, run, mutates_args=schema.mutated, schema=str(schema))
    if outputs:
        operator.register_fake(lambda *arguments: _returned(schema.allocate(arguments)))
    _allow_numbered_keywords(operator, schema.names)
    _allow_numbered_keywords(functools.reduce(getattr, name.split("::"), torch.ops), schema.names)
    return operator


def _returned(outputs: tuple[Any, ...]) -> Any:
    return outputs[0] if len(outputs) == 1 else outputs or None


def _allow_numbered_keywords(operator: Any, names: Sequence[str]) -> None:
    """A schema has one name for an argument, and the operator also takes arg0, arg1 and so on."""
    aliases = {f"arg{index}": name for index, name in enumerate(names)}
    base = type(operator)

    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        renamed = {aliases.get(keyword, keyword): value for keyword, value in keywords.items()}
        return base.__call__(self, *arguments, **(renamed if len(renamed) == len(keywords) else keywords))

    operator.__class__ = type(base.__name__, (base,), {"__call__": call})


def _chosen(choose: Any, arguments: Sequence[Any]) -> Launchable:
    if not isinstance(kernel := choose(*arguments), Launchable):
        raise ArgumentError(f"the function must return a kernel, a configured one or a host function, got {kernel!r}")
    return kernel


def _dispatcher(choose: Any, launch: Mapping[str, Any], schema: Schema, convert: Mapping[Key, Any]) -> _Call:
    checked: dict[Kernel | Function, _Call | None] = {}

    def call(arguments: Sequence[Any], converted: Sequence[Any]) -> None:
        kernel = _chosen(choose, arguments)
        plain = kernel.kernel if isinstance(kernel, ConfiguredKernel) else kernel
        if plain not in checked:
            schema.require_fit(plain.name, _layout(plain, None, convert, wants_names=False))
            checked[plain] = None
        if plain is kernel:
            caller = checked[plain] = checked[plain] or _caller(kernel, launch)
        else:  # It may be a new object in each call.
            caller = _caller(kernel, launch)
        caller(arguments, converted)

    return call


def _caller(kernel: Launchable | TunedKernel, launch: Mapping[str, Any]) -> _Call:
    if not isinstance(kernel, Kernel):
        if launch:
            raise ArgumentError(f"{kernel!r} has its launch's shape already; leave out {', '.join(launch)}")
        if isinstance(kernel, ConfiguredKernel) and Settings.of(kernel).stream is not None:
            raise ArgumentError("an operator runs in torch's current stream; configure the kernel without stream=")
        return lambda _, converted: kernel(*converted)
    if "stream" in launch or "device" in launch:
        raise ArgumentError("an operator runs on its tensors' device, in torch's current stream; leave those out")
    fixed = {keyword: value for keyword, value in launch.items() if not callable(value)}
    computed = {keyword: value for keyword, value in launch.items() if callable(value)}
    stand_ins: dict[str, Any] = dict.fromkeys(computed, 1)
    kernel.configure(**fixed, **stand_ins)  # A wrong keyword is reported now.
    return lambda arguments, converted: kernel.launch(
        *converted, **fixed, **{keyword: compute(*arguments) for keyword, compute in computed.items()}
    )


def _layout(
    kernel: Launchable | TunedKernel, example: Sequence[Any] | None, convert: Mapping[Key, Any], *, wants_names: bool
) -> Sequence[Field]:
    """An operator can do without names, but not without the fields of a struct that is not converted."""
    device = Device.current() if Device.count() else None
    target = device.target if device else arch.target(_TARGET_WITHOUT_GPU)
    code = device.backend.code if device else DEVICE_CODE
    plain: Kernel | Function
    if isinstance(kernel, TunedKernel):
        kernel.tuner.parameters(example or (), target, code)
        candidates = (it.kernel for it in kernel.tuner.candidates(example or ()) if it.made)
        plain = next(it for it in candidates if is_compiled(it, target, code))
    else:
        plain = kernel.kernel if isinstance(kernel, ConfiguredKernel) else kernel
    program, name = plain.module.program, plain.name
    if isinstance(plain, Function):
        name, target, code = HOST + name, program.usual_target(), DEVICE_CODE
        symbol = plain.compile().symbols[name]
        if symbol.host and (result := symbol.host.result) and (result.pointer or result.type not in STATUSES):
            raise ArgumentError(f"{plain.name} returns {result}, which an operator would drop; make it return void")
        parameters = symbol.parameters
    else:
        parameters = program.parameters(name, target, code)
    needs_fields = any(is_struct(it) and index not in convert for index, it in enumerate(parameters))
    try:
        return ((wants_names or needs_fields) and program.layout(name, target, code)) or unnamed(parameters)
    except CompileError:
        if needs_fields:
            raise
        return unnamed(parameters)


def _is_current_in_torch(own: stream.Stream) -> bool:
    on_gpu = own.device.backend.memory == api.CUDA_MEMORY
    return not on_gpu or frameworks.torch_stream(own.device.ordinal) == own.handle
