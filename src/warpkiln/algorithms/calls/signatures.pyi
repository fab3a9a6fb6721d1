# Results are of the first input's library if that is torch, CuPy or NumPy, and are `wk.Array` otherwise.

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, TypedDict, TypeVar, Unpack, overload

import numpy as np

from ...arrays import Array
from .call import Call
from .operations import Operation
from .params import Params
from .protocol import Algorithm

P = ParamSpec("P")
_Own = TypeVar("_Own", covariant=True)
R = TypeVar("R")
_Host: TypeAlias = np.ndarray[Any, np.dtype[Any]]

class _Tensor(Protocol[_Own]):
    """torch's. A Parameter gives a Tensor."""

    def detach(self) -> _Own: ...

class _CuPyArray(Protocol[_Own]):
    def toDlpack(self) -> Any: ...
    def flatten(self) -> _Own: ...

_Framework: TypeAlias = _Tensor[R] | _CuPyArray[R]

class OneResult(Algorithm[Concatenate[Any, P]]):
    def __init__(self, function: Callable[Concatenate[Call, Any, P], None]) -> None: ...
    @overload
    def __call__(self, x: _Host, /, *others: P.args, **keywords: P.kwargs) -> _Host: ...
    @overload
    def __call__(self, x: _Framework[R], /, *others: P.args, **keywords: P.kwargs) -> R: ...
    @overload
    def __call__(self, x: Array, /, *others: P.args, **keywords: P.kwargs) -> Array: ...
    @overload
    def __call__(self, x: object = None, /, *others: P.args, **keywords: P.kwargs) -> Any: ...

class TwoResults(Algorithm[Concatenate[Any, P]]):
    def __init__(self, function: Callable[Concatenate[Call, Any, P], None]) -> None: ...
    @overload
    def __call__(self, x: _Host, /, *others: P.args, **keywords: P.kwargs) -> tuple[_Host, _Host]: ...
    @overload
    def __call__(self, x: _Framework[R], /, *others: P.args, **keywords: P.kwargs) -> tuple[R, R]: ...
    @overload
    def __call__(self, x: Array, /, *others: P.args, **keywords: P.kwargs) -> tuple[Array, Array]: ...
    @overload
    def __call__(self, x: object = None, /, *others: P.args, **keywords: P.kwargs) -> tuple[Any, Any]: ...

class SeveralResults(Algorithm[Concatenate[Any, P]]):
    def __init__(self, function: Callable[Concatenate[Call, Any, P], None]) -> None: ...
    @overload
    def __call__(self, x: _Host, /, *others: P.args, **keywords: P.kwargs) -> tuple[_Host, ...]: ...
    @overload
    def __call__(self, x: _Framework[R], /, *others: P.args, **keywords: P.kwargs) -> tuple[R, ...]: ...
    @overload
    def __call__(self, x: Array, /, *others: P.args, **keywords: P.kwargs) -> tuple[Array, ...]: ...
    @overload
    def __call__(self, x: object = None, /, *others: P.args, **keywords: P.kwargs) -> tuple[Any, ...]: ...

class Sorting(Algorithm[Concatenate[Any, Any, P]]):
    """One result for keys, and two for keys and values."""

    def __init__(self, function: Callable[Concatenate[Call, Any, Any, P], None]) -> None: ...
    @overload
    def __call__(self, keys: _Host, values: None = None, *none: P.args, **keywords: P.kwargs) -> _Host: ...
    @overload
    def __call__(self, keys: _Framework[R], values: None = None, *none: P.args, **keywords: P.kwargs) -> R: ...
    @overload
    def __call__(self, keys: Array, values: None = None, *none: P.args, **keywords: P.kwargs) -> Array: ...
    @overload
    def __call__(self, keys: _Host, values: object, *none: P.args, **keywords: P.kwargs) -> tuple[_Host, _Host]: ...
    @overload
    def __call__(self, keys: _Framework[R], values: object, *none: P.args, **keywords: P.kwargs) -> tuple[R, R]: ...
    @overload
    def __call__(self, keys: Array, values: object, *none: P.args, **keywords: P.kwargs) -> tuple[Array, Array]: ...
    @overload
    def __call__(self, keys: object, values: object = None, *none: P.args, **keywords: P.kwargs) -> Any: ...

class _Options(TypedDict, total=False):
    params: Params
    dtype: Any
    out: Any
    stream: Any
    workspace: Any

class _JaxArray(Protocol):
    def block_until_ready(self) -> Any: ...

_Other: TypeAlias = _Host | Array | _JaxArray | float | np.generic

class Transforming(Algorithm[P]):
    """One result, or one for each value of a function's tuple. Checkers need the number of inputs to tell."""

    @overload  # type: ignore[override]
    def __call__(self, f: str | np.ufunc, a: _Host, /, *others: object, **keywords: Unpack[_Options]) -> _Host: ...
    @overload
    def __call__(self, f: str | np.ufunc, a: _Framework[R], /, *others: object, **keywords: Unpack[_Options]) -> R: ...
    @overload
    def __call__(self, f: str | np.ufunc, a: Array, /, *others: object, **keywords: Unpack[_Options]) -> Array: ...
    @overload
    def __call__(self, f: Callable[[_Host], _Host], a: _Framework[R], /, **keywords: Unpack[_Options]) -> R: ...
    @overload
    def __call__(
        self, f: Callable[[_Host], tuple[object, ...]], a: _Framework[R], /, **keywords: Unpack[_Options]
    ) -> tuple[R, ...]: ...
    @overload
    def __call__(
        self, f: Callable[[_Host, _Host], _Host], a: _Framework[R], b: object, /, **keywords: Unpack[_Options]
    ) -> R: ...
    @overload
    def __call__(
        self,
        f: Callable[[_Host, _Host], tuple[object, ...]],
        a: _Framework[R],
        b: object,
        /,
        **keywords: Unpack[_Options],
    ) -> tuple[R, ...]: ...
    @overload
    def __call__(
        self,
        f: Callable[[_Host, _Host, _Host], _Host],
        a: _Framework[R],
        b: object,
        c: object,
        /,
        **keywords: Unpack[_Options],
    ) -> R: ...
    @overload
    def __call__(
        self,
        f: Callable[[_Host, _Host, _Host], tuple[object, ...]],
        a: _Framework[R],
        b: object,
        c: object,
        /,
        **keywords: Unpack[_Options],
    ) -> tuple[R, ...]: ...
    @overload
    def __call__(
        self, f: Operation, a: object, b: object, c: object, d: object, /, *others: object, **keywords: Unpack[_Options]
    ) -> Any: ...
    @overload
    def __call__(self, f: Operation, a: _Other, /, *others: object, **keywords: Unpack[_Options]) -> Any: ...
