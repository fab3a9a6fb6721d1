"""Integers that note the arithmetic done on them, for `native/tape.h` to do again with other values.

Code that is traced takes them for ints. A comparison leaves a guard on its outcome, and any other way to learn a value,
such as `range` or formatting, leaves a guard on the value itself. So tracing is never wrong, and careless code only
makes more classes of calls. `least` and `most` leave no guard, where `min` and `max` would.
"""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Sequence
from enum import IntEnum, auto
from typing import Any, cast

_INSTRUCTION = struct.Struct("iiq")


class Op(IntEnum):
    """`native/tape.h` has the same list."""

    CONSTANT = 0
    REQUIRE = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE_DOWN = auto()
    DIVIDE_UP = auto()
    REMAINDER = auto()
    LEAST = auto()
    MOST = auto()
    LESS = auto()
    EQUAL = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    BIT_LENGTH = auto()
    RECIPROCAL = auto()
    TO_REAL = auto()
    """From an integer to the bits of a double."""
    TO_FLOAT = auto()
    """From the bits of a double to those of a float. The next two round it to 16 bits on the way."""
    ROUND_TO_HALF = auto()
    ROUND_TO_BFLOAT = auto()


_FUNCTIONS: dict[Op, Callable[[int, int], int]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE_DOWN: operator.floordiv,
    Op.DIVIDE_UP: lambda a, b: -(-a // b),
    Op.REMAINDER: operator.mod,
    Op.LEAST: min,
    Op.MOST: max,
    Op.LESS: operator.lt,
    Op.EQUAL: operator.eq,
    Op.SHIFT_LEFT: operator.lshift,
    Op.SHIFT_RIGHT: operator.rshift,
    Op.BIT_LENGTH: lambda a, _: a.bit_length(),
    Op.RECIPROCAL: lambda a, _: -(-(1 << 63 + (a - 1).bit_length()) // a) - (1 << 64),
}
_NEUTRAL = {Op.ADD: 0, Op.SUBTRACT: 0, Op.MULTIPLY: 1, Op.DIVIDE_DOWN: 1, Op.DIVIDE_UP: 1}


class Tape:
    """The first registers are the slots, and each instruction has the next one."""

    def __init__(self, values: Sequence[int]) -> None:
        self.slots = [cast(int, _Traced(self, register, value)) for register, value in enumerate(values)]
        self._registers: dict[tuple[Op, int, int], int] = {}

    def register(self, number: int) -> int:
        return number.register if isinstance(number, _Traced) else self.add(Op.CONSTANT, 0, operator.index(number))

    def add(self, op: Op, a: int, b: int) -> int:
        return self._registers.setdefault((op, a, b), len(self.slots) + len(self._registers))

    def evaluate(self, number: int, slots: Sequence[Any]) -> Any:
        """What `number` would be with these slots, which may be another tracer's integers. It ignores the guards."""
        instructions = list(self._registers)

        def value(register: int) -> Any:
            if register < len(slots):
                return slots[register]
            op, a, b = instructions[register - len(slots)]
            return b if op == Op.CONSTANT else _FUNCTIONS[op](value(a), value(b))

        return value(number.register) if isinstance(number, _Traced) else number

    def __bytes__(self) -> bytes:
        return b"".join(_INSTRUCTION.pack(*instruction) for instruction in self._registers)


def untraced(number: int) -> int:
    """Its value in the call that is being traced, with no guard. Nothing that a later call reuses may depend on it."""
    return number.value if isinstance(number, _Traced) else number


def is_traced(value: object) -> bool:
    return isinstance(value, _Traced)


def least(*numbers: int) -> int:
    return functools.reduce(functools.partial(_apply, Op.LEAST), numbers)


def most(*numbers: int) -> int:
    return functools.reduce(functools.partial(_apply, Op.MOST), numbers)


def lies_within(number: int, low: int, high: int) -> bool:
    """With one guard, where two comparisons would leave two."""
    return most(least(number, high), low) == number


def cdiv(a: int, b: int) -> int:
    return cast(int, _apply(Op.DIVIDE_UP, a, b))


def log2_up(n: int) -> int:
    return (n - 1).bit_length()


def reciprocal(n: int) -> int:
    """2^(63 + log2_up(n)) / n, rounded up, as a signed word. A kernel multiplies by it to divide by `n`."""
    return cast(int, _apply(Op.RECIPROCAL, n, n))


def converted(op: Op, number: int) -> int:
    """A traced number's bits after a conversion. They can only be passed on, since their value is not worked out."""
    assert isinstance(number, _Traced)
    return cast(int, _Traced(number.tape, number.tape.add(op, number.register, number.register), None))


def _apply(op: Op, a: Any, b: Any) -> Any:
    if not isinstance(a, _Traced) and not isinstance(b, _Traced):
        return _FUNCTIONS[op](a, b)
    if not hasattr(a, "__index__") or not hasattr(b, "__index__"):
        return NotImplemented
    if isinstance(b, int) and b == _NEUTRAL.get(op):
        return a
    if isinstance(a, int) and op in (Op.ADD, Op.MULTIPLY) and a == _NEUTRAL[op]:
        return b
    tape = a.tape if isinstance(a, _Traced) else cast(_Traced, b).tape
    first, second = cast(int, a), cast(int, b)
    value = _FUNCTIONS[op](untraced(first), untraced(second))
    return _Traced(tape, tape.add(op, tape.register(first), tape.register(second)), value)


def _arithmetic(op: Op) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return lambda a, b: _apply(op, a, b), lambda a, b: _apply(op, b, a)


def _comparison(op: Op, *, is_swapped: bool = False, holds: bool = True) -> Callable[[Any, Any], Any]:
    def compare(a: Any, b: Any) -> Any:
        outcome = _apply(op, b, a) if is_swapped else _apply(op, a, b)
        return outcome if outcome is NotImplemented else bool(operator.index(outcome)) == holds

    return compare


class _Traced:
    """It is no subclass of int, since C code would then read its value and leave no guard."""

    __slots__ = "register", "tape", "value"

    def __init__(self, tape: Tape, register: int, value: Any) -> None:
        self.tape, self.register, self.value = tape, register, value

    __add__, __radd__ = _arithmetic(Op.ADD)
    __sub__, __rsub__ = _arithmetic(Op.SUBTRACT)
    __mul__, __rmul__ = _arithmetic(Op.MULTIPLY)
    __floordiv__, __rfloordiv__ = _arithmetic(Op.DIVIDE_DOWN)
    __mod__, __rmod__ = _arithmetic(Op.REMAINDER)
    __lshift__, __rlshift__ = _arithmetic(Op.SHIFT_LEFT)
    __rshift__, __rrshift__ = _arithmetic(Op.SHIFT_RIGHT)
    __lt__, __gt__ = _comparison(Op.LESS), _comparison(Op.LESS, is_swapped=True)
    __ge__, __le__ = _comparison(Op.LESS, holds=False), _comparison(Op.LESS, is_swapped=True, holds=False)
    __eq__ = _comparison(Op.EQUAL)

    def __neg__(self) -> Any:
        return _apply(Op.SUBTRACT, 0, self)

    def __abs__(self) -> Any:
        return _apply(Op.MOST, self, -self)

    def bit_length(self) -> Any:
        return _apply(Op.BIT_LENGTH, self, self)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self.tape.add(Op.REQUIRE, self.register, int(self.value))
        return int(self.value)

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return repr(int(self))
