"""The simulator as a backend."""

from __future__ import annotations

import functools

from ...arch import Target
from ...binary import Binary
from ...compilers import Code, Compiler
from ...driver import api
from ..host.attributes import MULTIPROCESSORS
from ..host.backend import HostBackend
from . import compiler
from .execution import execute, static_shared_bytes
from .library import Library


def _compiler() -> Compiler:
    return compiler.find()


class SimulatedBackend(HostBackend[Library]):
    code = Code("simulated code", _compiler)

    def __init__(self, target: Target) -> None:
        own = {"MULTIPROCESSOR_COUNT": MULTIPROCESSORS, "COOPERATIVE_LAUNCH": 0, "CLUSTER_LAUNCH": 0}
        super().__init__(target, f"simulated {target}", own)

    def entry(self, device: int, image: int, symbol: str) -> api.Entry:
        library = self._loaded[image]
        kernel = library.manifest.kernels[symbol]
        self._check_static_shared(symbol, shared_bytes := static_shared_bytes(kernel))
        return api.Entry(
            handle=library.base + kernel.offset,
            max_threads=kernel.max_threads or self._target.capability("max_threads_per_block"),
            static_shared_bytes=shared_bytes,
            stack_bytes=0,
            run=self._in_order(functools.partial(execute, library, kernel)),
        )

    def variable(self, device: int, image: int, symbol: str) -> tuple[int, int]:
        return self._loaded[image].variable(symbol)

    def _load(self, binary: Binary) -> Library:
        return Library(binary)
