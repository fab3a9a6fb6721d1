"""Turns traced launches into the form that `native/sequence.h` runs. It reads these tuples' fields by position.

The arrays of a run are numbered: first those that it was given, then its new results, and then its scratch memory.
"""

from __future__ import annotations

import array
from collections import abc
from typing import Any, NamedTuple

import numpy as np

from ... import dtypes
from ...arrays import Array
from ...arrays.libraries import describe
from ...driver import Device
from ..kernel import Kernel
from ..loaded import LoadedKernel, Reached
from .supplies import Supply, own_supply, supply_like
from .tape import Tape, is_traced, lies_within, untraced

_BYTE = np.dtype(np.uint8)


class Part(NamedTuple):
    """A pointer argument: a whole array, or with a size some bytes of it."""

    array: int
    offset: int = 0
    size: int | None = None


class Record(NamedTuple):
    """A struct argument, of which some fields are traced."""

    value: np.void
    traced: abc.Mapping[str, Any]
    """The bits of each such field, or the `Part` that it points to."""


class Step(NamedTuple):
    function: LoadedKernel
    packed: bytes
    filling: bytes
    """A `Filling`: the registers that hold the launch's shape, and those that go into the packed arguments."""
    parts: tuple[list[tuple[int, int, int | None]], ...]
    """For each pointer in each argument, its array and the registers of its offset and size."""

    def arguments(self, arrays: tuple[Any, ...], registers: tuple[int, ...]) -> tuple[Any, ...]:
        """Stand-ins from which a backend that runs kernels from Python learns each pointer's bounds."""

        def bounded(number: int, offset: int, size: int | None) -> Any:
            if size is None:
                return arrays[number]
            whole, byte = describe(arrays[number]), dtypes.DTYPES["uint8"]
            start, shape = whole.address + registers[offset], (registers[size],)
            return Array(
                whole._replace(address=start, dtype=byte, shape=shape, strides=None), self.function.device, byte
            )

        return tuple(Reached(bounded(*part) for part in parts) for parts in self.parts)


class New(NamedTuple):
    supply: Supply
    extents: bytes
    """Their registers."""


class Sequence(NamedTuple):
    tape: bytes
    steps: tuple[Step, ...]
    new: tuple[New, ...]
    scratch: New | None
    pool: bytes | Supply | None
    """For scratch memory that the input's library cannot give: the backend's pool, or failing that an array of ours."""
    context: bytes
    like: int
    """The input whose library makes the new arrays."""
    written: int
    """A bit for each array that is written."""
    outcome: int | tuple[int, ...]
    backend: object


class Draft:
    """A sequence in the making. Add every new result before asking for `scratch`."""

    def __init__(self, tape: Tape, device: Device, addresses: abc.Sequence[int], like: int, model: Any) -> None:
        """`addresses` are those of the given arrays, of which `model` has the number `like`."""
        self._tape, self._device, self._addresses, self._like, self._model = tape, device, addresses, like, model
        self._new: list[New] = []
        self._steps: list[Step] = []

    @property
    def scratch(self) -> int:
        return len(self._addresses) + len(self._new)

    def add_result(self, dtype: np.dtype[Any], shape: abc.Sequence[int]) -> int:
        self._new.append(self._like_model(dtype, shape))
        return self.scratch - 1

    def add_launch(
        self,
        kernel: Kernel,
        arguments: abc.Sequence[Any],
        *,
        grid: int | tuple[int, ...],
        block: int,
        dynamic_shared_bytes: int = 0,
        pdl: bool = False,
    ) -> None:
        function, register = kernel.module.program.kernel(kernel.name, self._device), self._tape.register
        if len(arguments) != len(function.parameters):
            function.miscounted(len(arguments))
        extents = (*grid, 1, 1)[:3] if isinstance(grid, tuple) else (grid, 1, 1)
        filling = array.array("i", [pdl, *map(register, (*extents, block, 1, 1, dynamic_shared_bytes))])
        packed = bytearray()
        parts: list[list[tuple[int, int, int | None]]] = []

        def patch(start: int, size: int, value: Any) -> None:
            base = -1
            if isinstance(value, Part):
                if function.entry.run:
                    bounds = register(value.offset), None if value.size is None else register(value.size)
                    parts[-1].append((value.array, *bounds))
                base = value.array - len(self._addresses)
                value = value.offset + (self._addresses[value.array] if base < 0 else 0)
            filling.extend([start, size, register(value), max(base, -1)])

        for index, (parameter, value) in enumerate(zip(function.parameters, arguments, strict=True)):
            start, size = len(packed), parameter.passed_bytes
            parts.append([])
            if parameter.pointer and isinstance(value, Part):
                patch(start, size, value)
            elif isinstance(value, Record):
                fields: Any = value.value.dtype.fields
                for name, bits in value.traced.items():
                    patch(start + fields[name][1], fields[name][0].itemsize, bits)
                packed += function.convert(index, value.value, None)
            elif not (parameter.pointer and value is None):
                packed += function.convert(index, untraced(value), None)
                if is_traced(value):
                    _require_fit(value, np.iinfo(dtypes.resolve(parameter.dtype).numpy()))
                    patch(start, size, value)
            packed += bytes(start + (size + 7) // 8 * 8 - len(packed))
        self._steps.append(Step(function, bytes(packed), filling.tobytes(), tuple(parts)))

    def finish(
        self, results: abc.Sequence[int], written: abc.Iterable[int], scratch_bytes: int | None, as_tuple: bool
    ) -> Sequence:
        backend, ordinal = self._device.backend, self._device.ordinal
        scratch, pool = None, None
        if scratch_bytes is not None:
            scratch, found = self._like_model(_BYTE, [scratch_bytes]), backend.pool(ordinal)
            pool = array.array("Q", found).tobytes() if found else own_supply(_BYTE, self._device)
        return Sequence(
            *(bytes(self._tape), tuple(self._steps), tuple(self._new), scratch, pool),
            context=array.array("Q", backend.native(ordinal)).tobytes(),
            like=self._like,
            written=sum({1 << number for number in written}),
            outcome=tuple(results) if as_tuple else results[0],
            backend=backend,
        )

    def _like_model(self, dtype: np.dtype[Any], shape: abc.Sequence[int]) -> New:
        extents = array.array("i", map(self._tape.register, shape))
        return New(supply_like(self._model, dtype, self._device), extents.tobytes())


def _require_fit(number: int, limits: np.iinfo[Any]) -> None:
    """Leaves a guard. A later value that does not fit is then traced again, and refused as any argument is."""
    if limits.bits < 64:
        fits = lies_within(number, int(limits.min), int(limits.max))
        assert fits
