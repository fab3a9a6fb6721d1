"""The emulator as a backend."""

from __future__ import annotations

import functools
import math

from ...arch import Target
from ...binary import Binary
from ...compilers import PTX_CODE
from ...driver import api
from ...errors import ArgumentError
from ..host.attributes import MULTIPROCESSORS
from ..host.backend import HostBackend
from . import tensor_maps
from .execution import execute, resident_blocks
from .image import Image


class EmulatedBackend(HostBackend[Image]):
    code = PTX_CODE

    def __init__(self, target: Target) -> None:
        own = {
            "MULTIPROCESSOR_COUNT": MULTIPROCESSORS,
            "COOPERATIVE_LAUNCH": 1,
            "CLUSTER_LAUNCH": int(target.has("cluster")),
        }
        super().__init__(target, f"emulated {target}", own)

    def entry(self, device: int, image: int, symbol: str) -> api.Entry:
        loaded = self._loaded[image]
        kernel = loaded.kernel(symbol)
        self._check_static_shared(symbol, kernel.static_shared_bytes)
        bound = math.prod(kernel.max_block) or math.prod(kernel.block)
        return api.Entry(
            handle=kernel.program,
            max_threads=bound or self._target.capability("max_threads_per_block"),
            static_shared_bytes=kernel.static_shared_bytes,
            stack_bytes=0,  # Only the assembler knows what stays in registers.
            cluster=kernel.cluster if all(kernel.cluster) else None,
            run=self._in_order(functools.partial(execute, loaded, kernel, self._target)),
        )

    def variable(self, device: int, image: int, symbol: str) -> tuple[int, int]:
        return self._loaded[image].variable(symbol)

    def resident_blocks(self, device: int, entry: api.Entry, threads: int, dynamic_shared_bytes: int) -> int:
        return resident_blocks(self._target, threads, entry.static_shared_bytes + dynamic_shared_bytes)

    def encode_tensor_map(self, device: int, tiling: api.Tiling) -> bytes:
        if not self._target.has("tma"):
            raise ArgumentError(f"{self._target} has no tensor maps, which came with compute capability 9.0")
        return tensor_maps.encode(tiling)

    def _load(self, binary: Binary) -> Image:
        return Image(binary, self._target)
