"""One kernel on one device: its limits, and the rare or wrong launches that the launcher hands over."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Self

from .. import native
from ..arrays import TensorMap, unwrapped
from ..arrays.libraries import describe
from ..binary import Binary, Parameter
from ..driver import Device, api
from ..driver.api import Dim3
from ..errors import LaunchError
from . import arguments
from .bound import Bound
from .structs import Leaf

_FREE_SHARED_BYTES = 48 << 10  # More than this needs opting in.
_MAX_CLUSTER_BLOCKS = 16


class Shape(NamedTuple):
    grid: Dim3
    block: Dim3
    dynamic_shared_bytes: int
    cluster: Dim3
    """Zeros if none was given."""
    cooperative: bool
    pdl: bool


class Settings(NamedTuple):
    """What a configured kernel has fixed."""

    shape: Shape
    stream: Any
    device: int | None

    @classmethod
    def of(cls, configured: native.ConfiguredKernel) -> Settings:
        shape, stream, device = native.settings_of(configured)
        return cls(Shape(*shape), stream, device if device >= 0 else None)


class Reached(tuple[Any, ...]):
    """Takes the place of an argument that is already packed: the arrays that it points into."""


class LoadedKernel(Bound):
    device: Device
    find_machine_code: Callable[[], tuple[Binary, str]] | None = None

    def __init__(
        self, name: str, binary: Binary, image: int, device: Device, leaves: Sequence[Leaf] | None = None
    ) -> None:
        symbol = binary.symbols[name]
        self.binary, self.device, self._image = binary, device, image
        self.backend, self.target = device.backend, device.target
        self.entry = entry = self.backend.entry(device.ordinal, image, symbol.symbol)
        super().__init__(
            name,
            symbol.parameters,
            leaves,
            entry.handle,
            () if entry.run else self.backend.native(device.ordinal),
            min(entry.max_threads, self.target.capability("max_threads_per_block")),
            [self.target.capability(f"max_block_{axis}") for axis in "xyz"],
            [self.target.capability(f"max_grid_{axis}") for axis in "xyz"],
            entry.cluster or (0, 0, 0),
            self.target.has("pdl") and self.backend.allows_pdl(),
        )
        self.shared_allowed = _FREE_SHARED_BYTES - entry.static_shared_bytes
        self.synchronous = os.environ.get("WARPKILN_SYNC", "0") not in ("", "0")
        self._required_block = used.required_block if (used := binary.kernels.get(symbol.symbol)) else None
        self.requires_block = self._required_block is not None
        # For a kernel with CUDA 13's __block_size__, the driver takes the grid in clusters, and ignores the block.
        self.grid_counts_clusters = bool(used and used.fixed_block)

    def admit(self, fields: Any) -> None:
        """Raises if a launch is past a limit, and otherwise opts the kernel in to what it needs."""
        shape = Shape(*fields)
        if problem := self._block_problem(shape) or self._cluster_problem(shape):
            raise LaunchError(f"{self.name}: {problem}")
        if shape.dynamic_shared_bytes > self.shared_allowed:
            # Allowing the most costs nothing, and spares threads that ask for different sizes a race.
            maximum = self.target.capability("max_shared_bytes_per_block") - self.entry.static_shared_bytes
            self.backend.allow(self.device.ordinal, self.entry, dynamic_shared_bytes=maximum)
            self.shared_allowed = maximum
        cluster = shape.cluster if shape.cluster[0] else self.entry.cluster
        if cluster and math.prod(cluster) > self.target.capability("max_portable_cluster_blocks"):
            self.backend.allow(self.device.ordinal, self.entry, large_clusters=True)

    def failed(self, status: int, fields: Any) -> NoReturn:
        shape, error = Shape(*fields), self.backend.failure(status, "cuLaunchKernel")
        advice = ""
        if error.status == "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE":
            threads, shared = math.prod(shape.block), shape.dynamic_shared_bytes
            if each := self.backend.resident_blocks(self.device.ordinal, self.entry, threads, shared):
                limit = each * self.device.sm_count
                advice = f"; a cooperative grid must fit on the device at once, which is a limit of {limit} such blocks"
        elif error.status == "CUDA_ERROR_INVALID_HANDLE":
            advice = f"; the stream has been destroyed, or is not on device {self.device.ordinal}"
        raise LaunchError(f"{self.name} with grid {shape.grid} and block {shape.block}: {error}{advice}") from error

    def run(self, fields: Any, packed: bytes, values: Sequence[Any]) -> None:
        """Hands a checked launch to a backend that runs kernels from Python."""
        shape, extents = Shape(*fields), []
        data = [packed[start : start + it.passed_bytes] for start, it in zip(self.starts, self.parameters, strict=True)]
        for leaf, value in zip(self.leaves, values, strict=True):
            arrays: Sequence[Any] = value if isinstance(value, Reached) else ()
            if not isinstance(value, Reached) and leaf.field.item.pointer and value is not None:
                if (array := unwrapped(value)) is None:
                    extents.append(api.Extent(leaf.argument, value.target, None, True, str(leaf)))
                else:
                    arrays = (array,)
            elif isinstance(value, TensorMap):
                arrays = (value.target,)
            for it in map(describe, arrays):
                layout = None if it.contiguous else api.Layout(it.shape, it.byte_strides, it.dtype.size)
                extents.append(api.Extent(leaf.argument, *it.span, not it.readonly, str(leaf), layout, it.owner))
        cluster = shape.cluster if shape.cluster[0] else None
        assert self.entry.run
        self.entry.run(
            api.Launch(self.name, *shape[:3], cluster, shape.cooperative, data, extents, self.find_machine_code)
        )
        self.captured |= self.backend.is_capturing(self.device.ordinal, 0)

    def _twin(self, leaves: tuple[Leaf, ...]) -> Self:
        twin = type(self)(self.name, self.binary, self._image, self.device, leaves)
        twin.find_machine_code = self.find_machine_code
        return twin

    def _memories(self, parameter: Parameter) -> int:
        return 1 << self.backend.memory

    def _convert(self, parameter: Parameter, value: Any, seen: arguments.Seen | None) -> bytes:
        return arguments.convert(parameter, value, seen, self.device.ordinal)

    def _block_problem(self, shape: Shape) -> str | None:
        limit, where = self.target.capability, f"on {self.target}"
        threads, maximum = math.prod(shape.block), limit("max_threads_per_block")
        is_ignored = self.grid_counts_clusters and shape.block == (1, 1, 1)
        if self._required_block and shape.block != self._required_block and not is_ignored:
            return f"its __block_size__ is {self._required_block} (.reqntid in PTX), got the block {shape.block}"
        if threads > maximum:
            return f"a block of {threads} threads is past the limit of {maximum} {where}"
        if threads > self.entry.max_threads:
            resources = self.binary.kernels.get(self.binary.symbols[self.name].symbol)
            by_registers = resources and resources.registers and resources.max_threads != self.entry.max_threads
            cause = f"its {resources.registers} registers" if resources and by_registers else "its __launch_bounds__"
            return f"a block of {threads} threads is past the limit of {self.entry.max_threads} that {cause} set"
        for what, extents in (("block", shape.block), ("grid", shape.grid)):
            for axis, extent in zip("xyz", extents, strict=True):
                if extent > (maximum := limit(f"max_{what}_{axis}")):
                    return f"the {what}'s {axis} is {extent}, past the limit of {maximum} {where}"
        static, dynamic = self.entry.static_shared_bytes, shape.dynamic_shared_bytes
        if static + dynamic > (maximum := limit("max_shared_bytes_per_block")):
            return (
                f"{static} static and {dynamic} dynamic bytes of shared memory are past the limit of {maximum} {where}"
            )
        return None

    def _cluster_problem(self, shape: Shape) -> str | None:
        fixed = self.entry.cluster
        cluster = shape.cluster if shape.cluster[0] else fixed
        if cluster is None:
            return None
        if not self.target.has("cluster"):
            return f"{self.target} has no clusters, which came with compute capability 9.0"
        if fixed and cluster != fixed:
            return f"its __cluster_dims__ are {fixed}, got the cluster {cluster}"
        if math.prod(cluster) > _MAX_CLUSTER_BLOCKS:
            return f"a cluster of {math.prod(cluster)} blocks is past the limit of {_MAX_CLUSTER_BLOCKS}"
        if any(blocks % side for blocks, side in zip(shape.grid, cluster, strict=True)):
            return f"the grid {shape.grid} counts blocks, and must be a multiple of the cluster {cluster}"
        return None
