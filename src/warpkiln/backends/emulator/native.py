"""The library that is built from core/emulator.cpp, and its structures."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
from ctypes import POINTER, Structure, c_char_p, c_uint8, c_uint64, c_void_p
from typing import Any

from ...errors import SimulationError

CHECKS = dict.fromkeys(("bounds", "alignment", "race", "uninitialized", "barrier"), True)
CHECKS |= {"same_value": False, "same_barrier": False}
"""In the order of their bits, with their defaults."""
PROFILING_CHECKS = CHECKS | {"race": False, "uninitialized": False}

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "wk_new_image": (c_void_p,),
    "wk_free_image": (None, c_void_p),
    "wk_read": (c_char_p, c_void_p, c_char_p, c_uint64),
    "wk_decode": (c_char_p, c_void_p, c_char_p),
    "wk_outline": (c_char_p, c_void_p, c_void_p),
    "wk_excess_wavefronts": (c_uint64, c_void_p, c_uint8, c_uint8),
    "wk_seal": (c_uint64, c_char_p),
    "wk_begin": (c_void_p, c_void_p, c_void_p, c_void_p),
    "wk_advance": (c_char_p, c_void_p),
    "wk_output": (c_void_p, c_void_p, POINTER(c_uint64), POINTER(c_uint64)),
    "wk_counts": (c_char_p, c_void_p, c_void_p),
    "wk_end": (None, c_void_p),
}


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names.split()]


class Region(Structure):
    _fields_ = (
        *_words("address size is_writable"),
        ("name", c_char_p),
        *_words("axes"),
        ("layout", POINTER(c_uint64)),
        *_words("run_bytes written written_from"),
    )


class Access(Structure):
    _fields_ = (*_words("lanes width"), ("addresses", c_uint64 * 32))


class Lowering(Structure):
    _fields_ = (("form", c_uint8), ("widths", c_uint8 * 7))


class Shift(Structure):
    _fields_ = tuple(_words("address size by"))


class Profiling(Structure):
    _fields_ = (("lowerings", POINTER(Lowering)), ("shifts", POINTER(Shift)), *_words("shift_count"))


class Settings(Structure):
    _fields_ = (
        *((name, c_uint64 * 3) for name in ("grid", "block", "cluster")),
        *_words("has_clusters dynamic_shared_bytes is_cooperative multiprocessors resident_blocks"),
        *_words("checks is_seeded seed max_steps max_shadow_bytes"),
        ("arguments", POINTER(c_char_p)),
        ("argument_sizes", POINTER(c_uint64)),
        *_words("argument_count"),
        ("regions", POINTER(Region)),
        *_words("region_count sampled_clusters"),
        ("profiling", POINTER(Profiling)),
    )


def array_of(kind: Any, values: list[Any]) -> Any:
    return (kind * len(values))(*values)


@functools.cache
def library() -> ctypes.CDLL:
    spec = importlib.util.find_spec(f"{__package__}._core")
    if spec is None or spec.origin is None:
        raise SimulationError("the emulator was not built with this copy of warpkiln; install it again with pip")
    loaded = ctypes.CDLL(spec.origin)
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded
