"""The stand-in for an item. Its operators and plain ufunc calls are in native/items.h, and the rest is here."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from .... import native
from ....errors import ArgumentError
from .. import types


class Op(enum.Enum):
    """The steps that are no ufunc. Some have a detail."""

    INPUT = enum.auto()
    TUPLE = enum.auto()
    RESULT = enum.auto()
    POWER_OPERATOR = enum.auto()
    WHERE = enum.auto()
    CLIP = enum.auto()
    FIELD = enum.auto()
    """Its name, or its position in a tuple."""
    ELEMENT = enum.auto()
    """The index into a field that is an array."""
    ASTYPE = enum.auto()
    VIEW = enum.auto()
    LIKE = enum.auto()
    """The second operand in the type of the first."""
    IN_PLACE = enum.auto()
    """The same, and the first has that value from then on."""


def _refuse(message: str) -> Callable[..., NoReturn]:
    def method(*arguments: object, **keywords: object) -> NoReturn:
        raise ArgumentError(message)

    return method


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[[Item, Any], Any]:
    def method(self: Item, other: Any) -> Item:
        self.step(Op.IN_PLACE, None, self, function(self, other))
        return self

    return method


class Item(native.Item):
    """Stands for every item of an array at once, as the array itself does in NumPy."""

    __slots__ = ()

    step = native.Item._step  # noqa: SLF001

    __bool__ = _refuse(
        "an item has no one truth value, so Python's if, and, or, not, in, min, max and chained comparisons cannot "
        "take it; write np.where(a > 0, a, 0), (0 < a) & (a < 2), (a < 0) | (a > 2), ~(a > 0) or np.maximum(a, b)"
    )
    __float__ = __int__ = __complex__ = __round__ = __trunc__ = __floor__ = __ceil__ = _refuse(
        "an item is no Python number, so float(), int(), round() and math's functions cannot take it; "
        "write np.exp(a) for math.exp(a), and a.astype(np.float32) for a conversion"
    )
    __array__ = _refuse(
        "an item cannot become a NumPy array, scalar or index; write a.astype(np.float32) for a conversion, "
        "return a tuple for several values, and use wk.take to look items up"
    )
    __setitem__ = _refuse("an item cannot be assigned to; write np.where(a > 0, 0, a), or return a tuple of fields")
    _stray = staticmethod(_refuse("an item was used outside the call of the function that it was given to"))

    __iadd__, __isub__, __imul__ = map(_in_place, (operator.add, operator.sub, operator.mul))
    __itruediv__, __ifloordiv__, __imod__ = map(_in_place, (operator.truediv, operator.floordiv, operator.mod))
    __ipow__, __ilshift__, __irshift__ = map(_in_place, (operator.pow, operator.lshift, operator.rshift))
    __iand__, __ior__, __ixor__ = map(_in_place, (operator.and_, operator.or_, operator.xor))

    def __divmod__(self, other: Any) -> Any:
        return np.divmod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return np.divmod(other, self)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str | int):
            return self.step(Op.FIELD, key, self)
        if not (isinstance(key, tuple) and len(key) > 1 and key[0] is ... and all(type(it) is int for it in key[1:])):
            raise ArgumentError(
                "an item takes only a field's name, as in a['x'], and for a field that is an array a['xy'][..., 0]; "
                "to slice or add axes, do it to the input"
            )
        return self.step(Op.ELEMENT, key[1:], self)

    def __iter__(self) -> Iterator[Any]:
        if not self.dtype.names:
            raise ArgumentError(f"only a struct can be unpacked, and this item is {self.dtype}")
        return (self[name] for name in self.dtype.names)

    def __getattr__(self, name: str) -> NoReturn:
        is_function = isinstance(vars(np).get(name), np.ufunc)
        advice = f"np.{name}(a) for a function" if is_function else "a.astype(np.float32) for a conversion"
        raise AttributeError(f"an item has no attribute {name!r}; write {advice}, and a[{name!r}] for a field")

    def __repr__(self) -> str:
        return "<an item>"

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        return self.step(Op.ASTYPE, dtype, self)

    def view(self, dtype: Any) -> Any:
        return self.step(Op.VIEW, dtype, self)

    def copy(self) -> Any:
        return self.step(Op.LIKE, None, self, self)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return _clip(self, self, min, max)

    def round(self, decimals: int = 0) -> Any:
        return _round(self, self, decimals)

    def _ufunc(self, ufunc: np.ufunc, method: str, *inputs: Any, dtype: Any = None, **others: Any) -> Any:
        if method != "__call__" or others or (dtype is not None and ufunc.nout > 1):
            what = f"np.{ufunc.__name__}" + (
                f".{method}" if method != "__call__" else f" with {[*others, 'dtype'][0]}="
            )
            raise ArgumentError(f"{what} is not available, since a function sees one item at a time")
        if ufunc.nout == 1:
            return self.step(ufunc, dtype, *inputs)
        return tuple(self.step(ufunc, number, *inputs) for number in range(ufunc.nout))

    @classmethod
    def __torch_function__(cls, function: Any, *rest: Any, **keywords: Any) -> Any:
        if function.__qualname__.startswith("Tensor"):
            return NotImplemented  # Then `tensor * a` comes to the item's own operator.
        raise ArgumentError(
            f"torch's {function.__name__} cannot take an item, also where the inputs are tensors; "
            "use NumPy's functions, such as np.exp(a) and np.where(a > 0, a, 0)"
        )

    def __array_function__(
        self, function: Any, kinds: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        if function is _WHERE and len(arguments) == 3:
            return self.step(_WHERE_OP, None, *arguments)
        if (own := _FUNCTIONS.get(function.__name__)) is None or function is not getattr(np, function.__name__):
            raise ArgumentError(
                f"np.{function.__name__} is not available, since a function sees one item at a time; it can use "
                f"NumPy's ufuncs, where with three arguments, {', '.join(_FUNCTIONS)}"
            )
        try:
            return own(self, *arguments, **keywords)
        except ArgumentError:
            raise
        except TypeError as error:
            raise ArgumentError(f"np.{function.__name__} does not take these arguments here: {error}") from None


_WHERE, _WHERE_OP = np.where, Op.WHERE  # It is the commonest, and looking these up takes as long as the step.

# Each of these takes first some item of the recording.


def _clip(item: Item, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return item.step(Op.CLIP, None, a, min if a_min is None else a_min, max if a_max is None else a_max)


def _select(item: Item, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ArgumentError(f"np.select needs a choice for each of {len(condlist)} conditions, got {len(choicelist)}")
    return item.step(Op.WHERE, None, *(it for pair in zip(condlist, choicelist, strict=True) for it in pair), default)


def _round(item: Item, a: Any, decimals: int = 0) -> Any:
    is_float = types.kind(a.dtype) == "f"
    if decimals == 0 or (decimals > 0 and not is_float):
        return np.rint(a) if is_float or a.dtype == types.BOOL else a.copy()
    scale = 10.0 ** abs(decimals)
    return (np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale).astype(a.dtype)


def _full_like(item: Item, a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return item.step(Op.LIKE, None, a, fill_value) if dtype is None else item.step(Op.ASTYPE, dtype, fill_value)


def _nan_to_num(item: Item, x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if types.kind(x.dtype) != "f":
        return x.copy()
    import ml_dtypes  # Unlike NumPy's, its finfo knows bfloat16, whose NaNs np.nan_to_num leaves in.

    limits = ml_dtypes.finfo(x.dtype)  # type: ignore[no-untyped-call]
    high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    cases = x != x, x == math.inf, x == -math.inf
    return _select(item, cases, [_full_like(item, x, it) for it in (nan, high, low)], x)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "astype": lambda item, x, dtype, copy=True: x.astype(dtype),
    "clip": _clip,
    "full_like": _full_like,
    "isneginf": lambda item, x: np.isinf(x) & np.signbit(x),
    "isposinf": lambda item, x: np.isinf(x) & ~np.signbit(x),
    "nan_to_num": _nan_to_num,
    "ones_like": lambda item, a, dtype=None: _full_like(item, a, 1, dtype),
    "round": _round,
    "around": _round,
    "select": _select,
    "zeros_like": lambda item, a, dtype=None: _full_like(item, a, 0, dtype),
}

native.define_items(
    Item,
    (
        *(Op.INPUT, Op.TUPLE, Op.RESULT),
        *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder),
        *(np.left_shift, np.right_shift, np.bitwise_and, np.bitwise_xor, np.bitwise_or),
        *(Op.POWER_OPERATOR, np.negative, np.positive, np.absolute, np.invert),
        *(np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal),
    ),
)
