"""What a device on the CPU answers when asked for an attribute."""

from __future__ import annotations

from collections.abc import Mapping

from ...arch import Target
from ...errors import DriverError

MULTIPROCESSORS = 4

_CAPABILITIES = {
    "WARP_SIZE": "warp_size",
    "MAX_THREADS_PER_BLOCK": "max_threads_per_block",
    **{f"MAX_{what.upper()}_DIM_{axis.upper()}": f"max_{what}_{axis}" for what in ("block", "grid") for axis in "xyz"},
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": "max_shared_bytes_per_block",
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": "max_shared_bytes_per_multiprocessor",
    "MAX_REGISTERS_PER_BLOCK": "max_registers_per_block",
    "MAX_REGISTERS_PER_MULTIPROCESSOR": "max_registers_per_multiprocessor",
    "MAX_BLOCKS_PER_MULTIPROCESSOR": "max_blocks_per_multiprocessor",
    "TOTAL_CONSTANT_MEMORY": "max_constant_bytes",
}


def max_static_shared_bytes(target: Target) -> int:
    """The assembler lets a kernel for one architecture alone have all that a block can."""
    is_specific = target.vendor == "nvidia" and target.name.endswith("a")
    return target.capability("max_shared_bytes_per_block") if is_specific else _without_opting_in(target)


def _without_opting_in(target: Target) -> int:
    return target.capability("default_shared_bytes_per_block") or target.capability("max_shared_bytes_per_block")


def attribute(target: Target, name: str, own: Mapping[str, int], device: str) -> int:
    """`own` are the engine's facts, and `device` is its name for an error."""
    known = {key: value for key, capability in _CAPABILITIES.items() if (value := target.capability(capability))}
    known |= {
        **own,
        "L2_CACHE_SIZE": 0,
        "RESERVED_SHARED_MEMORY_PER_BLOCK": target.capability("reserved_shared_bytes_per_block"),
        "MAX_SHARED_MEMORY_PER_BLOCK": _without_opting_in(target),
        "MAX_THREADS_PER_MULTIPROCESSOR": target.capability("max_warps_per_multiprocessor") * target.warp_size,
    }
    if capability := target.compute_capability:
        known["COMPUTE_CAPABILITY_MAJOR"], known["COMPUTE_CAPABILITY_MINOR"] = capability
    if name not in known:
        raise DriverError(
            f"{device} has no attribute {name}; it has {', '.join(sorted(known))}",
            "CUDA_ERROR_INVALID_VALUE",
        )
    return known[name]
