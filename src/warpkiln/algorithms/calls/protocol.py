"""What all algorithms have in common: a plain call, and a plan.

An algorithm is a function that lays out a `Call`. Python runs it for the first call of each class, and makes a sequence
of it (runtime/sequences), which C runs for that call and for all like it.
"""

from __future__ import annotations

import contextlib
import inspect
import itertools
import sys
from collections import abc
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar, cast

import numpy as np

from ... import arch, native
from ...arch import Target
from ...arrays.libraries import describe, is_array_type
from ...builds import bundles
from ...driver import Device, api
from ...errors import ArgumentError, CompileError
from ...runtime import Kernel
from ...runtime.sequences import Given, Recorded, Replay, Role, Sequence, Tape
from . import access, drafting
from .call import Call, Means
from .catalog import ALGORITHMS
from .functions.function import item_type
from .functions.items import Op
from .operands import Operand, Outline
from .overlaps import overlap
from .types import OfOut

P = ParamSpec("P")
_T = TypeVar("_T")

_ROLES = {
    **dict.fromkeys(("x", "keys", "values", "sorted", "ids", "weights", "indices", "offsets"), Role.ARRAYS),
    **dict.fromkeys(("out", "workspace"), Role.ARRAYS),
    **dict.fromkeys(("init", "params"), Role.SCALARS),
    **dict.fromkeys(("k", "length"), Role.NUMBERS),
    **dict.fromkeys(("transform", "first", "second"), Role.FUNCTION_OF_ONE),
    **dict.fromkeys(("op", "less"), Role.FUNCTION_OF_TWO),
    "expression": Role.FUNCTION_OF_INPUTS,
    "inputs": Role.ARRAYS | Role.NUMBERS,
    "keep": Role.ARRAYS | Role.FUNCTION_OF_ONE,
    "range": Role.DEVICE_SCALARS,
}


_Stated: TypeAlias = "tuple[Algorithm[...], abc.Sequence[Any], dict[str, Any]]"


def _has_torch() -> bool:
    return bool(sys.modules.get("torch"))


# As torch.compiler.assume_constant_result would. Dynamo fails if it walks sys.modules while something is imported.
vars(_has_torch)["_dynamo_marked_constant"] = True


class _Repeating(Replay):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Only torch.compile reads this. The interpreter calls the C of the base class directly."""
        if _has_torch():
            import torch

            if torch.compiler.is_dynamo_compiling():
                from . import compiled

                if (results := compiled.traced_call(*self._as_algorithm(arguments, keywords))) is not None:
                    return results
        return native.Replay.__call__(self, *arguments, **keywords)

    def _as_algorithm(self, arguments: abc.Sequence[Any], keywords: dict[str, Any]) -> _Stated:
        """The same call, as one of the algorithm itself."""
        raise NotImplementedError

    def _lay_out(self, arguments: abc.Sequence[Any], keywords: dict[str, Any], means: Means) -> Call:
        raise NotImplementedError

    def _restated(self, keywords: dict[str, Any]) -> dict[str, Any] | None:
        return _with_init_read(keywords)

    def _sequence(self, tape: Tape, arguments: list[Any], keywords: dict[str, Any], arrays: list[Given]) -> Sequence:
        return _as_bundles_allow(
            lambda means: drafting.sequence_of(*self._check(arguments, keywords, means), tape, arrays)
        )

    def _check(
        self, arguments: abc.Sequence[Any], keywords: dict[str, Any], means: Means = Means.ALL
    ) -> tuple[Call, Operand | None]:
        options = {name: value for name, value in keywords.items() if name != "workspace"}
        call = self._lay_out(arguments, options, means)
        try:
            return call, drafting.checked_workspace(call, keywords.get("workspace"))
        except ArgumentError:
            if call.is_frugal:
                raise
            return self._check(arguments, keywords, Means.FRUGAL)  # That may need less.

    def _item_type(self, arguments: abc.Sequence[Any], keywords: dict[str, Any], recorded: Recorded, index: int) -> Any:
        call, _ = _as_bundles_allow(lambda means: self._check(arguments, keywords, means))
        items = call.item_types[id(recorded.function), sum(step.op is Op.INPUT for step in recorded.steps)]
        return item_type(call, items, recorded.steps, index)


class Algorithm(_Repeating, Generic[P]):
    """An algorithm. Call it, or make a plan with `.plan(...)`, which takes the same arguments."""

    def __init__(self, function: Callable[Concatenate[Call, P], None]) -> None:
        self._function = function
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        signature = inspect.signature(function)
        self.__signature__ = inspect.Signature(list(signature.parameters.values())[1:])
        parameters = self.__signature__.parameters.values()
        self.positional = [it.name for it in parameters if it.kind != it.KEYWORD_ONLY]
        super().__init__(self.__name__, list(map(self.role_of, self.positional)), _ROLES)
        ALGORITHMS.setdefault(self.name, self)

    if TYPE_CHECKING:

        def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> Any: ...

    def plan(self, *arguments: P.args, **keywords: P.kwargs) -> Plan:
        """Builds every kernel that these arguments need, for arrays of any size up to theirs."""
        try:
            return Plan(self, arguments, keywords)
        except ArgumentError:
            if (restated := _with_init_read(keywords)) is None:
                raise
        return Plan(self, arguments, restated)

    def role_of(self, parameter: int | str) -> Role:
        """How the launcher reads this parameter: as arrays, scalars or a function. Not public."""
        name = parameter if isinstance(parameter, str) else self.positional[min(parameter, len(self.positional) - 1)]
        return _ROLES.get(name, Role.NONE)

    def _lay_out(self, arguments: abc.Sequence[Any], keywords: dict[str, Any], means: Means) -> Call:
        return self.lay_out(Call(None, means), arguments, keywords)

    def _as_algorithm(self, arguments: abc.Sequence[Any], keywords: dict[str, Any]) -> _Stated:
        return self, arguments, keywords

    def lay_out(self, call: Call, arguments: abc.Sequence[Any], keywords: dict[str, Any]) -> Call:
        """Checks the arguments, and adds the algorithm's launches to `call`. Not public."""
        try:
            self.__signature__.bind(*arguments, **keywords)
        except TypeError as error:
            raise ArgumentError(str(error)) from None
        self._function(call, *arguments, **keywords)
        access.write_back(call)
        for result, scalar in itertools.product(call.results, () if call.is_planned else call.scalars):
            if overlap(result, scalar):
                raise ArgumentError(f"{result.name} overlaps {scalar.name}; they must share no memory")
        return call

    def __repr__(self) -> str:
        return f"<algorithm warpkiln.{self.__name__}>"


class Plan(_Repeating):
    """An algorithm with its kernels built. Running it compiles nothing and never waits for the GPU.

    Call it with the arrays that were given by position, and with `out=`, `workspace=` and `stream=` as needed. Any
    other keyword replaces the planned one, so long as the same kernels serve: new `offsets`, `init` or `params`, or a
    smaller `k`. Given both `out` and `workspace`, it allocates nothing.
    """

    def __init__(self, algorithm: Algorithm[...], arguments: abc.Sequence[Any], keywords: dict[str, Any]) -> None:
        self.__name__ = f"{algorithm.__name__}.plan"
        self._algorithm = algorithm
        if "workspace" in keywords:
            raise ArgumentError(f"{self.__name__}: workspace= goes to the plan's calls; see its workspace_bytes")
        arrays = [describe(value) for value in _arrays(arguments)]
        # Host arrays can stand for a GPU's, so that a plan for a bundle needs none.
        on_device = any(it.memory == api.active().memory for it in arrays)
        try:
            call = None
            if on_device or not arrays:
                call = algorithm.lay_out(Call(None, Means.FRUGAL), arguments, keywords)
        except ArgumentError as error:
            raise ArgumentError(f"{self.__name__}: {error}") from None
        self._arguments = list(map(_outline, _with_scalars_bound(algorithm, arguments)))
        self._options = {name: value for name, value in keywords.items() if name != "out"}
        # A function is called again at each call, so it goes where C finds it.
        named = zip(algorithm.positional, self._arguments, strict=False)
        self._options |= {name: value for name, value in named if callable(value) and name != "inputs"}
        super().__init__(self.__name__, [Role.ARRAYS], _ROLES, self._options)
        self._out_types, self._strided_out = _what_out_says(algorithm, keywords.get("out"))
        self._limits: dict[Target, Call] = {}
        self._device, self._means = call and call.device, Means.ALL
        if self._device:
            _as_bundles_allow(self._build)

    @property
    def workspace_bytes(self) -> int:
        """The size of a `workspace=` that serves every call. It may hold anything, and is of any dtype."""
        return self._largest((self._device or Device.current()).target).planned_bytes

    def kernels(self, target: Target | str) -> list[Kernel]:
        """Every kernel that its calls may launch on `target`, to audit or to bundle."""
        return [module.kernel(name) for module, name in self._largest(arch.target(target)).named]

    def _build(self, means: Means) -> None:
        device, self._means, self._limits = cast(Device, self._device), means, {}
        for kernel in self.kernels(device.target):
            kernel.module.program.kernel(kernel.name, device)

    def _largest(self, target: Target) -> Call:
        if target not in self._limits:
            arrays = [it for it in self._arguments if isinstance(it, Outline)]
            stated = self._merged(arrays, {**self._options, **self._strided_out})
            call = other = self._algorithm.lay_out(Call(target, self._means), *stated)
            if call.met_strides:
                other = self._algorithm.lay_out(Call(target, self._means, plans_contiguous=True), *stated)
            call.named |= other.named
            call.planned_bytes = max(max(it.planned_bytes, it.workspace_bytes) for it in (call, other))
            self._limits[target] = call
        return self._limits[target]

    def _lay_out(self, arguments: abc.Sequence[Any], keywords: dict[str, Any], means: Means) -> Call:
        call = self._algorithm.lay_out(Call(None, max(means, self._means)), *self._merged(arguments, keywords))
        largest = self._largest(call.target)
        for operand, planned in zip(call.inputs, largest.inputs, strict=False):
            if operand.dtype != planned.dtype or operand.size > planned.size:
                raise ArgumentError(
                    f"{operand.name} was planned as up to {planned.size} of {planned.dtype}, "
                    f"got {operand.size} of {operand.dtype}"
                )
        if not call.named.keys() <= largest.named.keys() or call.workspace_bytes > largest.planned_bytes:
            if not call.is_frugal:
                return self._lay_out(arguments, keywords, Means.FRUGAL)
            raise ArgumentError(
                "these options or strides need other kernels or more workspace than were planned; make a new plan, "
                "with views where these are views or broadcast, and with arrays where these scalars are arrays"
            )
        return call

    def _as_algorithm(self, arguments: abc.Sequence[Any], keywords: dict[str, Any]) -> _Stated:
        return self._algorithm, *self._merged(arguments, {**self._options, **keywords})

    def _merged(self, arguments: abc.Sequence[Any], keywords: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The algorithm's arguments for a call of the plan."""
        places = [place for place, value in enumerate(self._arguments) if isinstance(value, Outline)]
        if len(arguments) != len(places):
            plural = "s" * (len(places) != 1)
            raise ArgumentError(f"takes {len(places)} array{plural} by position, got {len(arguments)}")
        merged, rest = list(self._arguments), dict(keywords)
        for place, array in zip(places, arguments, strict=True):
            merged[place] = array
        for place, name in enumerate(self._algorithm.positional[: len(merged)]):
            if place not in places and name in rest:
                merged[place] = rest.pop(name)
        for name, dtype in self._out_types.items():
            if rest.get("out") is None and rest.get(name) is None:
                rest[name] = dtype
        return merged, rest

    def __repr__(self) -> str:
        return f"<plan of warpkiln.{self._algorithm.__name__}>"


def _with_init_read(keywords: dict[str, Any]) -> dict[str, Any] | None:
    """On the CPU, a NumPy `init` with no axes is an array on the device. Where that will not do, it is a number.

    A GPU always takes it as a number. In a capture it may be a result that is not there yet, so it cannot be read.
    """
    init, backend = keywords.get("init"), api.active()
    if type(init) is not np.ndarray or init.ndim or backend.memory != api.HOST_MEMORY or backend.is_capturing(0, 0):
        return None
    return keywords | {"init": init.copy()[()]}


def _as_bundles_allow(attempt: Callable[[Means], _T]) -> _T:
    """Where nothing can be compiled, an earlier release's bundle may still have every kernel that will do."""
    try:
        return attempt(Means.ALL)
    except CompileError:
        if bundles.opened:
            with contextlib.suppress(CompileError):
                return attempt(Means.OLD_BUNDLE)
        raise


def _outline(value: Any) -> Any:
    if not is_array_type(type(value)):
        return value
    # The type of its base tells whether it may be a view of some fields.
    it, whole = describe(value), getattr(getattr(value, "base", None), "dtype", None)
    return Outline(it, getattr(value, "dtype", None), None if whole is None else Outline(it, whole))


def _what_out_says(algorithm: Algorithm[...], out: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that give results its types, and `out` itself if it takes kernels of its own."""
    is_tuple = isinstance(out, tuple | list)
    outs = list(map(_outline, out if is_tuple else [out]))
    arrays = [it for it in outs if isinstance(it, Outline)]
    types = tuple(OfOut(it.dtype) if isinstance(it, Outline) else None for it in outs)
    # Of the results of topk and reduce_by_key, the second is the one whose type can be chosen.
    chosen = types if is_tuple and algorithm.name == "transform" else types[len(types) > 1] if arrays else None
    names = {"dtype", "index_dtype"} & algorithm.__signature__.parameters.keys()
    is_plain = all(describe(it).contiguous and not getattr(it.dtype, "names", None) for it in arrays)
    return dict.fromkeys(names if arrays else (), chosen), {} if is_plain else {
        "out": tuple(outs) if is_tuple else outs[0]
    }


def _with_scalars_bound(algorithm: Algorithm[...], arguments: abc.Sequence[Any]) -> abc.Sequence[Any]:
    """A plan's calls have only the arrays by position, so a function of a transform's inputs is made one of those."""
    if not arguments or not callable(arguments[0]) or algorithm.role_of(0) != Role.FUNCTION_OF_INPUTS:
        return arguments
    function, *inputs = arguments
    scalars = {place: it for place, it in enumerate(inputs) if not is_array_type(type(it))}
    count = len(inputs)

    def bound(*items: Any) -> Any:
        rest = iter(items)
        return function(*(scalars[place] if place in scalars else next(rest) for place in range(count)))

    return [bound if scalars else function, *_arrays(inputs)]


def _arrays(arguments: abc.Sequence[Any]) -> Iterator[Any]:
    return (value for value in arguments if is_array_type(type(value)))
