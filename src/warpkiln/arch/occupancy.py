"""How many blocks of a kernel fit on one multiprocessor at a time, and what stops there being more."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

# The capabilities that the models divide by, which a target can therefore never lack.
DIVISORS = (
    "warp_size",
    "register_granule",
    "shared_granule_bytes",
    "partitions_per_multiprocessor",
    "max_warps_per_multiprocessor",
)


class Occupancy(NamedTuple):
    """How many blocks of a kernel fit on one multiprocessor at a time, from `Target.occupancy`.

    A multiprocessor is an SM on NVIDIA. On AMD it is a compute unit or, from gfx10 on, a workgroup processor.
    """

    blocks: int
    """Resident blocks on one multiprocessor; 0 if the kernel cannot be launched."""
    fraction: float
    """Resident warps, as a share of the most that a multiprocessor holds."""
    limit: str
    """One of "warps", "blocks", "registers", "scalar_registers", "shared_memory" and "barriers".

    Where several allow the same number of blocks, it is the first of these: one that the kernel's resources
    cannot lift comes before one that they can.
    """
    waves_per_simd: int | None = None
    """On AMD, the figure that clang reports: the waves on the fullest SIMD, as if registers went to single waves."""


class Usage(NamedTuple):
    registers: int
    shared_bytes: int
    block: int
    barriers: int
    scalar_registers: int


def nvidia(limits: Mapping[str, int], usage: Usage) -> Occupancy:
    warps = _divide_up(usage.block, limits["warp_size"])
    shared = _round_up(usage.shared_bytes + limits["reserved_shared_bytes_per_block"], limits["shared_granule_bytes"])
    allowed = _common_limits(limits, usage, warps, shared)
    if allowed.get("registers"):
        # A block gets registers as if its warps filled every partition evenly.
        per_warp = _round_up(usage.registers, limits["register_granule"]) * limits["warp_size"]
        if per_warp * _round_up(warps, limits["partitions_per_multiprocessor"]) > limits["max_registers_per_block"]:
            allowed["registers"] = 0
    if usage.barriers and limits["barriers_per_multiprocessor"]:
        allowed["barriers"] = limits["barriers_per_multiprocessor"] // usage.barriers
    if usage.barriers > limits["max_barriers_per_block"]:
        allowed["barriers"] = 0
    return _tightest(limits, allowed, warps)


def amd(limits: Mapping[str, int], usage: Usage) -> Occupancy:
    waves = _divide_up(usage.block, limits["warp_size"])
    simds = limits["partitions_per_multiprocessor"]
    allowed = _common_limits(limits, usage, waves, usage.shared_bytes)  # By the byte, as clang counts it.
    per_simd = [_warps_per_partition(limits, usage.registers)] if usage.registers else []
    if usage.scalar_registers and limits["scalar_registers_per_simd"]:
        per_simd.append(limits["scalar_registers_per_simd"] // usage.scalar_registers)
        allowed["scalar_registers"] = per_simd[-1] * simds // waves
    if waves > 1:
        # Each block of several waves holds one barrier, whether or not it waits there.
        allowed["barriers"] = limits["barriers_per_multiprocessor"]
    result = _tightest(limits, allowed, waves)
    if not result.blocks:
        return result._replace(waves_per_simd=0)
    blocks = min(allowed[name] for name in ("warps", "shared_memory", "barriers") if name in allowed)
    return result._replace(waves_per_simd=min([_divide_up(blocks * waves, simds), *per_simd]))


def _common_limits(limits: Mapping[str, int], usage: Usage, warps: int, shared: int) -> dict[str, int]:
    """The blocks that each resource allows. A resource that the kernel does not use is left out."""
    allowed = {
        "warps": limits["max_warps_per_multiprocessor"] // warps,
        "blocks": limits["max_blocks_per_multiprocessor"],
    }
    if usage.block > limits["max_threads_per_block"]:
        allowed["warps"] = 0
    if usage.registers > limits["max_registers_per_thread"]:
        allowed["registers"] = 0
    elif usage.registers:
        resident = _warps_per_partition(limits, usage.registers) * limits["partitions_per_multiprocessor"]
        allowed["registers"] = resident // warps
    if usage.shared_bytes > limits["max_shared_bytes_per_block"]:
        allowed["shared_memory"] = 0
    elif shared:
        allowed["shared_memory"] = limits["max_shared_bytes_per_multiprocessor"] // shared
    return allowed


def _warps_per_partition(limits: Mapping[str, int], registers: int) -> int:
    """A warp's registers all come from one partition's file, so what is left over in each is lost."""
    file = limits["max_registers_per_multiprocessor"] // limits["partitions_per_multiprocessor"]
    return file // (_round_up(registers, limits["register_granule"]) * limits["warp_size"])


def _tightest(limits: Mapping[str, int], allowed: dict[str, int], warps: int) -> Occupancy:
    order = ("warps", "blocks", "registers", "scalar_registers", "shared_memory", "barriers")
    limit = min((name for name in order if name in allowed), key=allowed.__getitem__)
    return Occupancy(allowed[limit], allowed[limit] * warps / limits["max_warps_per_multiprocessor"], limit)


def _divide_up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def _round_up(value: int, multiple: int) -> int:
    return _divide_up(value, multiple) * multiple
