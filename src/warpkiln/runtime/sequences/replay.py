"""Something to call, which runs the sequence that fits each call. `native/replay.h` finds it, or asks for a new one."""

from __future__ import annotations

import dataclasses
import sys
import warnings
from collections import abc
from enum import IntFlag
from typing import Any, NamedTuple, NoReturn

from ... import native
from ...arrays.libraries import describe
from ...errors import ArgumentError
from ..callee import StreamErrors
from .sequence import Sequence
from .tape import Tape

Places = abc.Sequence[tuple[int | str, tuple[Any, ...], int]]
"""For each array or number: its position or keyword, the indices that lead to it there, and its axes."""
RawSteps = abc.Sequence[tuple[Any, Any, tuple[Any, ...], tuple[int, ...]]]
"""A function's steps, as `native/items.h` gives them."""

_MAX_ITEM_TYPES = 4096
_warned: list[str] = []


class Role(IntFlag):
    """Which of a parameter's values are slots. Any other value makes a class of calls of its own."""

    NONE = 0
    ARRAYS = 1
    NUMBERS = 2
    DEVICE_SCALARS = 4
    """Arrays of one item, if they are where kernels can read them."""
    SCALARS = NUMBERS | DEVICE_SCALARS
    FUNCTION_OF_ONE = 8
    """It is called with stand-ins, and the scalars that it combines them with are slots."""
    FUNCTION_OF_INPUTS = 16
    """Of the arguments that are given by position."""
    FUNCTION_OF_TWO = 32
    FUNCTIONS = FUNCTION_OF_ONE | FUNCTION_OF_INPUTS | FUNCTION_OF_TWO


@dataclasses.dataclass(frozen=True, eq=False)
class Given:
    """Takes the place of an array or a number while a call is traced."""

    value: Any
    slot: int
    """An array's address, an integer, or a real number as the bits of a double."""
    number: int = -1
    """Among the arrays."""
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    """In bytes."""


class Step(NamedTuple):
    """One operation of a Python function."""

    op: Any
    detail: Any
    operands: list[Any]
    sources: tuple[int, ...]
    """For each operand, the index of the step that gave it, or -1 for a value of the function's own."""


class Recorded(NamedTuple):
    """Takes the place of a function while a call is traced."""

    function: Any
    steps: list[Step]


def steps_of(raw: RawSteps) -> list[Step]:
    return [Step(op, detail, list(operands), sources) for op, detail, operands, sources in raw]


def plain(argument: Any) -> Any:
    return argument.value if isinstance(argument, Given) else argument


def with_slots(tape: Tape, everything: dict[Any, Any], numbers: Places, arrays: Places) -> list[Given]:
    """Puts a `Given` at each of those places among the arguments, and gives the arrays' ones."""
    slots, found = iter(tape.slots), []
    for number, (outer, inner, axes) in enumerate([*numbers, *arrays], -len(numbers)):
        holder: Any = everything
        index = outer
        if len(inner) == 2:
            holder, index = everything[outer].steps[inner[0]].operands, inner[1]
        elif inner:
            everything[outer] = dict(it) if isinstance(it := everything[outer], dict) else list(it)
            holder, (index,) = everything[outer], inner
        first, shape, strides = next(slots), *(tuple(next(slots) for _ in range(axes)) for _ in range(2))
        holder[index] = Given(holder[index], first, max(number, -1), shape, strides)
        found += [holder[index]] * (number >= 0)
    return found


def warn_of_gradient(name: str, stacklevel: int = 1) -> None:
    if not _warned and sys.modules["torch"].is_grad_enabled():
        _warned.append(name)
        warnings.warn(
            f"{name} was given a tensor that requires a gradient, and none flows through warpkiln's algorithms; "
            "if that is meant, pass tensor.detach() or use torch.no_grad(). This is said once.",
            stacklevel=stacklevel + 1,
        )


class Replay(StreamErrors, native.Replay):
    def __init__(
        self,
        name: str,
        positions: abc.Sequence[Role],
        roles: abc.Mapping[str, Role],
        defaults: dict[str, Any] | None = None,
    ) -> None:
        """The last of `positions` serves all further ones. The keyword `stream` chooses the stream."""
        super().__init__(bytes(positions), {**roles, "stream": None}, defaults or {})
        self.name = name
        self._item_types: dict[tuple[Any, ...], Any] = {}

    def _sequence(self, tape: Tape, arguments: list[Any], keywords: dict[str, Any], arrays: list[Given]) -> Sequence:
        raise NotImplementedError

    def _check(self, arguments: abc.Sequence[Any], keywords: dict[str, Any]) -> object:
        """Raises what is wrong with a call that cannot be traced."""
        raise NotImplementedError

    def _item_type(self, arguments: abc.Sequence[Any], keywords: dict[str, Any], recorded: Recorded, index: int) -> Any:
        """The NumPy type of one of the steps that a function of this call has taken so far."""
        raise NotImplementedError

    # The launcher calls the rest.

    def _type_of(
        self,
        key: bytes | None,
        arrays: tuple[Any, ...],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any] | None,
        function: Any,
        steps: RawSteps,
        index: int,
    ) -> Any:
        known = key, index, *(getattr(array, "dtype", None) or describe(array).dtype for array in arrays)
        if (dtype := self._item_types.get(known)) is None:
            dtype = self._item_type(arguments, keywords or {}, Recorded(function, steps_of(steps)), index)
            if len(self._item_types) >= _MAX_ITEM_TYPES:
                self._item_types.clear()
            if key is not None:
                self._item_types[known] = dtype
        return dtype

    def _trace(
        self,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any] | None,
        recordings: abc.Sequence[tuple[int | str, RawSteps]],
        numbers: Places,
        arrays: Places,
        slots: tuple[int, ...],
    ) -> Sequence:
        tape = Tape(slots)
        everything: dict[Any, Any] = {**dict(enumerate(arguments)), **(keywords or {})}
        everything |= {place: Recorded(everything[place], steps_of(steps)) for place, steps in recordings}
        given = with_slots(tape, everything, numbers, arrays)
        try:
            return self._sequence(tape, [everything.pop(place) for place in range(len(arguments))], everything, given)
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: {error}") from None

    def _refuse(self, arguments: tuple[Any, ...], keywords: dict[str, Any] | None) -> None:
        try:
            self._check(arguments, keywords or {})
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: {error}") from None

    def _restated(self, keywords: dict[str, Any]) -> dict[str, Any] | None:
        """Other keywords with which a call that was refused is tried once more."""
        return None

    def _warn_of_gradient(self) -> None:
        warn_of_gradient(self.name, stacklevel=2)

    def _bad_array(self, index: int, problem: str) -> NoReturn:
        raise ArgumentError(f"{self.name}: one of the arrays{problem}")

    def _misplaced(self, index: int, memory: int, expected: int) -> NoReturn:
        self._bad_array(index, f" is in memory of DLPack's device type {memory}, and must be in that of {expected}")

    def _too_many_axes(self, limit: int) -> NoReturn:
        self._bad_array(0, f" has more axes than the limit of {limit}")

    def _pair(self, first: int, second: int) -> str:
        return "its arrays"
