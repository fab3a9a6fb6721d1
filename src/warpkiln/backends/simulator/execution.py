"""Runs one launch of a loaded kernel."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence

from ...driver.api import Launch
from ..host import memory, reports
from ..host.attributes import MULTIPROCESSORS
from ..host.memory import Region
from ..host.settings import Settings
from . import native
from .checks import CHECKS
from .library import Library
from .object_file import Kernel, Variable

_ARGUMENT_ALIGNMENT = 128


def static_shared_bytes(kernel: Kernel) -> int:
    return sum(variable.size for variable in kernel.shared if not _is_guard(variable))


def execute(library: Library, kernel: Kernel, launch: Launch, settings: Settings) -> None:
    if launch.cluster and math.prod(launch.cluster) > 1:
        raise reports.refusal(launch, "the simulator cannot run clusters; use wk.emulate, or launch without cluster=")
    manifest = library.manifest
    dynamic = Variable("", manifest.dynamic_shared_offset, launch.dynamic_shared_bytes)
    shared = [*kernel.shared, dynamic] if kernel.has_dynamic_shared else kernel.shared
    storage, addresses = _place(launch.arguments)
    variables = [Region(library.base + it.offset, it.size, True, f"`{it.symbol}`") for it in manifest.variables]
    variables += [
        Region(library.base + it.offset, it.size, False, "") for it in (*manifest.read_only, *manifest.built_in)
    ]
    for extent in launch.extents:
        memory.note_writes(extent.address)
    regions = [*memory.reachable(launch, variables), Region(ctypes.addressof(storage), len(storage), False, "")]
    described = native.Launch(
        call=library.base + kernel.caller,
        kernel=library.base + kernel.offset,
        arguments=native.words(addresses),
        grid=launch.grid,
        block=launch.block,
        warp_size=library.binary.target.warp_size,
        resident_blocks=_resident_blocks(library, kernel, launch),
        checks=settings.bits(CHECKS),
        is_seeded=settings.seed is not None,
        seed=settings.seed or 0,
        max_steps=settings.max_steps,
        regions=native.words([word for region in regions for word in region[:3]]),
        region_count=len(regions),
        shared=native.words([word for it in shared for word in (it.offset, it.size, _is_guard(it))]),
        shared_count=len(shared),
        shared_block_size=manifest.shared_block_size,
        dynamic_shared_offset=manifest.dynamic_shared_offset,
    )
    native.run(library.native, described)
    if (report := described.report).fault:
        from .faults import Diagnosis

        for it in shared:
            name = f"the shared `{it.symbol}`" if it.symbol else "dynamic shared memory"
            regions.append(Region(report.shared_base + it.offset, it.size, True, name))
        raise Diagnosis(report, launch, library, regions, settings).error()


def _is_guard(variable: Variable) -> bool:
    return variable.symbol.startswith(("_ZGV", "__tls_guard"))


def _resident_blocks(library: Library, kernel: Kernel, launch: Launch) -> int:
    """As many as the target would hold if registers were no limit, so that a grid sized to fit does."""
    threads, shared_bytes = math.prod(launch.block), static_shared_bytes(kernel) + launch.dynamic_shared_bytes
    blocks = library.binary.target.occupancy(registers=1, shared_bytes=shared_bytes, block=threads).blocks
    return min(MULTIPROCESSORS * max(blocks, 1), native.MAX_STACKS // threads)


def _place(arguments: Sequence[bytes]) -> tuple[ctypes.Array[ctypes.c_char], list[int]]:
    """Memory that holds the arguments, each aligned for any type, and their addresses."""
    storage = ctypes.create_string_buffer(sum(len(value) + _ARGUMENT_ALIGNMENT for value in arguments) + 1)
    addresses, address = [], ctypes.addressof(storage)
    for value in arguments:
        address += -address % _ARGUMENT_ALIGNMENT
        ctypes.memmove(address, value, len(value))
        addresses.append(address)
        address += len(value)
    return storage, addresses
