from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import ModuleType
from typing import Any, SupportsIndex, TypeAlias, final

from ..runtime.kernel import Kernel as _Kernel

Dim3: TypeAlias = tuple[int, int, int]
_Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

class Loaded:
    shared_allowed: int
    synchronous: bool
    captured: bool
    is_flat: bool
    grid_counts_clusters: bool
    requires_block: bool
    uses_gpu: bool
    needs_order: bool
    result_is_status: bool
    result_bytes: int
    def __init__(
        self,
        handle: int,
        native: tuple[int, ...],
        parameters: tuple[tuple[int, ...], ...],
        starts: tuple[int, ...],
        size: int,
        max_threads: int = ...,
        max_block: Sequence[int] = ...,
        max_grid: Sequence[int] = ...,
        cluster: Dim3 = ...,
        has_pdl: bool = ...,
        /,
    ) -> None: ...

@final
class ConfiguredKernel:
    @property
    def kernel(self) -> _Kernel: ...
    def __call__(self, *arguments: Any) -> None: ...

class Item:
    @property
    def dtype(self) -> Any: ...
    def _step(self, op: object, detail: object, /, *operands: object) -> Any: ...

_Steps = list[tuple[Any, Any, tuple[Any, ...], tuple[int, ...]]]

def define_items(item_class: type[Item], ops: tuple[object, ...], /) -> None: ...
def record(function: Any, arguments: tuple[Any, ...], typist: Callable[[_Steps, int], Any], /) -> _Steps: ...

class Replay:
    def __init__(self, positions: bytes, keywords: dict[str, int | None], defaults: dict[str, Any], /) -> None: ...
    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...

class Kernel:
    def launch(
        self,
        *arguments: Any,
        grid: _Shape,
        block: _Shape,
        dynamic_shared_bytes: SupportsIndex = 0,
        stream: Any = None,
        device: Any = None,
        cluster: _Shape | None = None,
        cooperative: bool = False,
        pdl: bool = False,
    ) -> None: ...
    def configure(
        self,
        *,
        grid: _Shape,
        block: _Shape,
        dynamic_shared_bytes: SupportsIndex = 0,
        stream: Any = None,
        device: Any = None,
        cluster: _Shape | None = None,
        cooperative: bool = False,
        pdl: bool = False,
    ) -> ConfiguredKernel: ...

class HostFunction:
    def __call__(self, *arguments: Any, stream: Any = None, device: Any = None) -> Any: ...

@final
class Pointer:
    @property
    def target(self) -> Any: ...

@final
class Strided:
    @property
    def target(self) -> Any: ...

class TensorMap:
    @property
    def target(self) -> Any: ...
    @property
    def address(self) -> int: ...
    def __bytes__(self) -> bytes: ...
    def _set(self, array: Any, address: int, encoded: bytes, /) -> None: ...
    def _encode(self, array: Any, box: Any, swizzle: Any, l2_promotion: Any, fill_nan: Any, /) -> bool: ...

def pointer(array_or_address: Any, /) -> Pointer: ...
def strided(array: Any, /) -> Strided: ...
def connect(
    hooks: ModuleType, backend: ContextVar[Any], scope: ContextVar[Any], in_use: bytearray, stream_type: type, /
) -> None: ...
def settings_of(configured: ConfiguredKernel, /) -> tuple[tuple[Dim3, Dim3, int, Dim3, bool, bool], Any, int]: ...
def forget(kernel: Kernel | HostFunction, /) -> None: ...

class Dispatcher:
    def __call__(self, *arguments: Any) -> None: ...

def dispatch(tuned: Dispatcher, /, *arguments: Any) -> ConfiguredKernel: ...
def read_capsule(
    capsule: object, /
) -> tuple[int, int, int, int, int, tuple[int, ...], tuple[int, ...] | None, bool]: ...
def make_capsule(
    owner: object,
    address: int,
    memory: int,
    device: int,
    code: int,
    bits: int,
    shape: tuple[int, ...],
    readonly: bool,
    versioned: bool,
    /,
) -> object: ...
def exchange_table(capsule: object, /) -> int: ...
