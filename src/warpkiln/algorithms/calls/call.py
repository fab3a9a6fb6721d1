"""One call of an algorithm, laid out before anything runs: its arrays, its workspace and its launches.

Sizes and addresses are traced (runtime/sequences/tape.py), so a layout serves every call that takes its branches.
"""

from __future__ import annotations

import contextlib
import enum
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arch import Target
from ...arrays.description import Description
from ...arrays.libraries import describe, is_array_type
from ...binary import Parameter
from ...driver import Device, api
from ...dtypes import Code
from ...errors import ArgumentError
from ...runtime import Kernel, Module
from ...runtime.sequences import Given, cdiv, plain
from . import types
from .operands import Operand, Scratch
from .overlaps import overlap, overlaps_itself, same_items
from .types import OfOut, Type
from .unit import Unit

CLEAR = "wk::clear<256>"
_ALIGNMENT = 256
_INT32 = np.dtype(np.int32)


class Means(enum.IntEnum):
    """Which kernels a call may use."""

    ALL = 0
    FRUGAL = 1
    """It does without those that only speed up some shapes, and so may need less workspace."""
    OLD_BUNDLE = 2
    """It also keeps to the sources of 0.1, which a bundle of then was built from."""


class Step(NamedTuple):
    kernel: Kernel
    arguments: tuple[Any, ...]
    shape: dict[str, Any]
    """The keywords of its launch."""


class Segments(NamedTuple):
    """How a flat array is divided: not at all, into rows of `length`, or at `offsets`."""

    number: int
    length: int
    offsets: Operand | None
    shape: tuple[int, ...]
    """That of a result with one item for each segment."""

    @classmethod
    def of_rows(cls, x: Operand, axes: int = 1) -> Segments:
        """A row is so many of the last axes."""
        kept = x.shape[: len(x.shape) - axes]
        return cls(math.prod(kept), math.prod(x.shape[len(kept) :]), None, kept)

    @classmethod
    def at(cls, offsets: Operand) -> Segments:
        return cls(offsets.size - 1, 0, offsets, (offsets.size - 1,))


class Call:
    """What an algorithm's function fills in. With `target`, the arrays stand only for their types and layouts."""

    def __init__(
        self, target: Target | None = None, means: Means = Means.ALL, *, plans_contiguous: bool = False
    ) -> None:
        self.is_frugal, self.is_for_old_bundle = means >= Means.FRUGAL, means == Means.OLD_BUNDLE
        self.inputs: list[Operand] = []
        self.scalars: list[Operand] = []
        """The arrays of one item that stand for scalars."""
        self.results: list[Operand] = []
        self.gives_tuple = False
        self.pending: list[tuple[Operand, Operand]] = []
        """Results, each with the part of the workspace that is still to be copied to it."""
        self.steps: list[Step] = []
        self.workspace_bytes = 0
        self.is_planned, self.planned_bytes = target is not None, 0
        self.met_strides, self.plans_contiguous = False, plans_contiguous
        """A plan that has met strides is laid out again, as if every array were contiguous."""
        self.device: Device | None = None
        self.named: dict[tuple[Module, str], None] = {}
        """Every kernel that this call or a smaller one may launch."""
        self.item_types: dict[tuple[int, int], Mapping[str, Type]] = {}
        """Those that each Python function was called with, by its id and their number."""
        self._target, self._is_fenced = target, True

    @property
    def target(self) -> Target:
        if self._target is None:
            assert self.device is not None, "an algorithm takes its inputs first"
            return self.device.target
        return self._target

    @property
    def multiprocessors(self) -> int:
        """It must decide only launches, and neither kernels nor the workspace."""
        return self.device.sm_count if self.device else 1

    def input(self, array: Any, name: str) -> Operand:
        self.inputs.append(operand := self._operand(array, name))
        return operand

    def device_scalar(self, argument: Any, name: str, advice: str = "") -> Operand | None:
        """None unless `argument` is an array that kernels can read. Any other is read by the host."""
        value = plain(argument)
        if not is_array_type(type(value)):
            return None
        # A host array with axes can stand for a GPU's in a plan, as it can for an input.
        it = describe(value)
        if it.memory != api.active().memory and not (self.is_planned and it.shape):
            return None
        operand = self._operand(argument, name)
        if operand.size != 1:
            raise ArgumentError(f"{name} must be one value, got the shape {operand.shape}{advice}")
        self.scalars.append(operand)
        return operand

    def stored(self, unit: Unit, dtype: Type) -> str:
        """The C++ type of an array's items."""
        return unit.type(dtype) if self.is_for_old_bundle else unit.stored(dtype)

    def wanted_type(self, dtype: Any, out: Any) -> tuple[Type | None, bool]:
        """The result's type if `dtype=` or `out=` sets it, and whether that was `dtype=`."""
        if dtype is not None and not isinstance(dtype, OfOut):
            return types.item_type(dtype, "dtype"), True
        if out is not None:
            return self._operand(out, "out").dtype, False
        return None if dtype is None else types.item_type(dtype.dtype, "out"), False

    def index_type(self, index_dtype: Any, out: Any, largest: int) -> Type:
        """int64, unless `index_dtype=` or `out=` says int32."""
        dtype, is_asked = self.wanted_type(index_dtype, out)
        if dtype is None or dtype == types.INT64 or (dtype != _INT32 and not is_asked):
            return types.INT64
        if dtype != _INT32:
            raise ArgumentError(f"index_dtype must be int32 or int64, got {dtype}")
        if largest >= 1 << 31:
            raise ArgumentError(f"the indices go up to {largest}, which int32 cannot hold")
        return dtype

    def result(
        self, out: Any, dtype: Type, shape: tuple[int, ...], *, may_be: Sequence[Operand] = (), name: str = "out"
    ) -> Operand:
        """A result, in `out` if that is not None. It may be exactly an input in `may_be`, and overlap nothing else."""
        result = Operand(name, dtype, shape) if out is None else self.writable(out, name, may_be)
        self.results.append(result)
        if out is None:
            return result
        is_reshaped = result.shape != shape
        is_flat = is_reshaped and len(shape) <= 1 and result.size == math.prod(shape) and self._stands_for_flat(result)
        if result.dtype != dtype or (is_reshaped and not is_flat):
            raise ArgumentError(f"{name} must be {dtype} of the shape {shape}, got {result.dtype} of {result.shape}")
        if result.has_other_fields or (is_reshaped and result.strides is not None):
            return self.written_back(result).viewed(shape)
        return result.viewed(shape) if is_reshaped else result

    def several(self, out: Any, *results: tuple[Type, tuple[int, ...], Sequence[Operand]]) -> list[Operand]:
        """Several results, each a type, a shape and `may_be`, for an `out` that is a tuple or None."""
        if out is not None and (not isinstance(out, tuple | list) or len(out) != len(results)):
            raise ArgumentError(f"out must be a tuple of {len(results)} arrays, one for each result")
        self.gives_tuple = True
        return [
            self.result(out and out[i], dtype, shape, may_be=may_be, name=f"out[{i}]")
            for i, (dtype, shape, may_be) in enumerate(results)
        ]

    def writable(self, array: Any, name: str, may_be: Sequence[Operand] = ()) -> Operand:
        operand = self._operand(array, name)
        if operand.is_readonly:
            raise ArgumentError(f"{name} must be writable, got a read-only array")
        if overlaps_itself(operand):
            raise ArgumentError(
                f"{name} must have its own memory for each item, got the shape {operand.shape} with the strides "
                f"{operand.strides}"
            )
        for other in (*self.inputs, *self.scalars, *self.results) if self._target is None else ():
            if overlap(operand, other) and not (other in may_be and same_items(operand, other)):
                advice = "be the very same items, or share none" if other in may_be else "share no memory"
                raise ArgumentError(f"{name} overlaps {other.name}; they must {advice}")
        return operand

    def temporary(self, dtype: Type, shape: tuple[int, ...]) -> Operand:
        """A contiguous array in the workspace."""
        return Operand("scratch", dtype, shape, within=(self.scratch(math.prod(shape) * dtype.itemsize), 0))

    def written_back(self, result: Operand) -> Operand:
        """A temporary array that is copied to `result` at the end."""
        self.pending.append((result, source := self.temporary(result.dtype, result.shape)))
        return source

    def scratch(self, size: int) -> Scratch:
        """Room in the workspace. For plans, the total must not grow when the input shrinks."""
        part = Scratch(self.workspace_bytes, size)
        self.workspace_bytes += cdiv(size, _ALIGNMENT) * _ALIGNMENT
        return part

    @contextlib.contextmanager
    def instead(self) -> Iterator[None]:
        """For a plan: what the block lays out is another call that it must serve, in the same workspace."""
        assert self.is_planned
        before = self.workspace_bytes
        yield
        self.planned_bytes, self.workspace_bytes = max(self.planned_bytes, self.workspace_bytes), before

    def module(self, unit: Unit, *kernels: str) -> Module:
        """The module of `unit`, from which a plan must build `kernels` to serve every smaller input too."""
        module = unit.module(self.target)
        self.named.update({(module, name): None for name in kernels})
        return module

    def launch(
        self, module: Module, name: str, *arguments: Any, grid: int | tuple[int, int], block: int, **shape: Any
    ) -> None:
        """Adds a launch. Each after the first may start early, so its kernel must call `await_previous()`."""
        assert (module, name) in self.named, name
        if grid:
            # The CLEAR in a bundle of 0.1 does not wait.
            shape = {"grid": grid, "block": block, "pdl": not self._is_fenced and name != CLEAR} | shape
            self.steps.append(Step(module.kernel(name), arguments, shape))
            self._is_fenced = False

    def fence(self) -> None:
        """The next launch starts only once the earlier ones have ended, as a call's first does."""
        self._is_fenced = True

    def signature(self, unit: Unit, name: str) -> tuple[Parameter, ...]:
        """The parameters of a kernel that is compiled only to learn a type."""
        return self.module(unit, name).program.parameters(name, self.target, api.active().code)

    def _stands_for_flat(self, result: Operand) -> bool:
        """A flat result may also have one item on any axes, or the shape of the input that was flattened."""
        return result.size == 1 or result.shape == self.inputs[0].shape

    def _operand(self, argument: Any, name: str) -> Operand:
        array, given = plain(argument), argument if isinstance(argument, Given) else None
        try:
            it = describe(array)
        except ArgumentError as error:
            raise ArgumentError(f"{name}: {error}") from None
        dtype = types.item_type(array.dtype if it.dtype.code == Code.OPAQUE else it.dtype, name)
        address, shape = (given.slot, given.shape) if given else (it.address, it.shape)
        strides = None if it.contiguous else given.strides if given else it.strides
        if self._target is None:
            self._place(it, name)
            steps = (stride for extent, stride in zip(shape, strides or (), strict=False) if extent > 1)
            if sum(start % types.alignment(dtype) for start in (address, *steps)):
                raise ArgumentError(
                    f"{name} must be aligned to its items' {types.alignment(dtype)} bytes, got {it.address:#x}"
                    + f" with the strides {it.strides}" * (strides is not None)
                )
        operand = Operand(name, dtype, shape, given, address, it.readonly, strides)
        if dtype.names and types.field_runs(dtype) != [(0, dtype.itemsize)]:
            # NumPy keeps only the first base of a view of views, which may be plain bytes.
            whole = getattr(getattr(array, "base", None), "dtype", dtype)
            operand.has_other_fields = types.is_packed(dtype) or whole != dtype
        return operand

    def _place(self, it: Description, name: str) -> None:
        if it.memory != api.active().memory:
            if it.memory == api.CUDA_MEMORY:
                raise ArgumentError(
                    f"{name} must be on the host, since the kernels run on the CPU, got an array on a GPU"
                )
            raise ArgumentError(
                f"{name} must be on a GPU, got an array on the host; copy it there with wk.asarray(), "
                "or run on the CPU, inside `with wk.emulate(target):` or `with wk.simulate(target):`"
            )
        self.device = self.device or Device(it.device)
        if it.device != self.device.ordinal:
            raise ArgumentError(f"{name} is on device {it.device}, and {self.inputs[0].name} on {self.device.ordinal}")
