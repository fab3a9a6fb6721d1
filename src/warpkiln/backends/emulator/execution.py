"""Runs one launch of a decoded kernel."""

from __future__ import annotations

import ctypes
import math
import os
import sys
import threading
from ctypes import c_char_p, c_uint64
from typing import Any

from ...arch import Target
from ...driver.api import Dim3, Launch, Layout
from ...errors import LaunchError, SimulationError
from ..host import memory
from ..host.attributes import MULTIPROCESSORS
from ..host.settings import Settings
from . import counting, native
from .image import Image, Kernel

MAX_SHADOW_BYTES = 4 << 30
"""What the checks may take in one launch."""

# A kernel's parameters have one place. A finalizer or a signal handler may start a launch inside another.
_turn = threading.RLock()
_running: list[Kernel] = []


def _reset_after_fork() -> None:
    global _turn
    _turn = threading.RLock()
    _running.clear()


os.register_at_fork(after_in_child=_reset_after_fork)


def resident_blocks(target: Target, threads: int, shared_bytes: int) -> int:
    """On one multiprocessor, if registers were no limit."""
    return max(target.occupancy(registers=1, shared_bytes=shared_bytes, block=threads).blocks, 1)


def execute(image: Image, kernel: Kernel, target: Target, launch: Launch, settings: Settings) -> None:
    launch = launch._replace(block=_block_of(image, kernel, launch))
    cluster = launch.cluster or (kernel.cluster if all(kernel.cluster) else None)
    shared_bytes = kernel.static_shared_bytes + launch.dynamic_shared_bytes
    resident = MULTIPROCESSORS * resident_blocks(target, math.prod(launch.block), shared_bytes)
    if launch.cooperative and math.prod(launch.grid) > resident:
        raise LaunchError(
            f"{launch.name}: a cooperative launch needs all {math.prod(launch.grid)} blocks at once, and the emulated "
            f"device holds {resident} of these; size the grid by its sm_count"
        )
    regions = [_region(it) for it in memory.reachable(launch)]
    profiler = counting.profiler()
    described = native.Settings(
        grid=launch.grid,
        block=launch.block,
        cluster=cluster or (1, 1, 1),
        has_clusters=cluster is not None,
        dynamic_shared_bytes=launch.dynamic_shared_bytes,
        is_cooperative=launch.cooperative,
        multiprocessors=MULTIPROCESSORS,
        resident_blocks=resident,
        checks=settings.bits(native.PROFILING_CHECKS if profiler else native.CHECKS),
        is_seeded=settings.seed is not None,
        seed=settings.seed or 0,
        max_steps=settings.max_steps,
        max_shadow_bytes=MAX_SHADOW_BYTES,
        arguments=native.array_of(c_char_p, list(launch.arguments)),
        argument_sizes=native.array_of(c_uint64, list(map(len, launch.arguments))),
        argument_count=len(launch.arguments),
        regions=native.array_of(native.Region, regions),
        region_count=len(regions),
    )

    def start(sampled_clusters: int = 0, profiling: native.Profiling | None = None) -> Any:
        described.sampled_clusters, described.profiling = sampled_clusters, profiling and ctypes.pointer(profiling)
        fault, counts = _run(image, kernel, described)
        if fault:
            from .faults import error

            raise error(fault, image.binary, launch, settings)
        return counts

    if profiler:
        profiler(counting.Pending(launch, cluster or (1, 1, 1), target, image, kernel, start))
    else:
        start()


def _block_of(image: Image, kernel: Kernel, launch: Launch) -> Dim3:
    if not all(kernel.block) or launch.block == kernel.block:
        return launch.block
    if any(it.fixed_block == kernel.block for it in image.binary.kernels.values()):
        return kernel.block  # The driver ignores the block of a kernel with __block_size__.
    raise LaunchError(f"{launch.name}: its .reqntid is {kernel.block}, got the block {launch.block}")


def _run(image: Image, kernel: Kernel, described: native.Settings) -> tuple[bytes, Any]:
    """Gives the fault, which is empty if there was none, and any counts. Prints what the kernel printed."""
    core = native.library()
    with _turn:
        if _running:
            raise SimulationError("cannot launch from a signal handler while the emulator is running another launch")
        if not (handle := core.wk_begin(image.handle, kernel.program, ctypes.byref(described))):
            raise MemoryError
        try:
            _running.append(kernel)
            # Each call is short, so that Python can raise KeyboardInterrupt between two of them.
            while (fault := core.wk_advance(handle)) is None:
                pass
            return bytes(fault), image.ask(core.wk_counts, handle) if described.profiling and not fault else None
        finally:
            _running.clear()
            size, lost = c_uint64(), c_uint64()
            text = ctypes.string_at(core.wk_output(handle, size, lost), size.value).decode(errors="replace")
            core.wk_end(handle)
            if lost.value:
                text += f"[the emulator dropped {lost.value} more bytes of this launch's output]\n"
            if text:
                print(text, end="", file=sys.stdout, flush=True)


def _region(it: memory.Region) -> native.Region:
    axes, run_bytes = _nested_axes(it.layout) if it.layout else ([], 0)
    layout = native.array_of(c_uint64, [word for axis in axes for word in axis])
    written, start = memory.written_bits(it.address) if it.size else (0, 0)
    return native.Region(
        it.address, it.size, it.writable, it.name.encode(), len(axes), layout, run_bytes, written, start
    )


def _nested_axes(layout: Layout) -> tuple[list[tuple[int, int]], int]:
    """The strides and extents of a view with gaps, the largest stride first, and the contiguous bytes within those.

    There are none where its items interleave or overlap, and then all that it spans counts as its own.
    """
    axes: list[tuple[int, int]] = []
    run_bytes = reach = layout.item_bytes
    for stride, extent in sorted(zip(map(abs, layout.strides), layout.shape, strict=True)):
        if extent == 1 or stride == 0:
            continue
        if stride < reach:
            return [], 0
        if stride == run_bytes:
            run_bytes *= extent
        else:
            axes.insert(0, (stride, extent))
        reach += stride * (extent - 1)
    return axes, run_bytes
