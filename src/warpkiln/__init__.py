"""Compile, cache, audit and launch CUDA and HIP kernels from Python. The names in `__all__` are the public ones."""

import importlib
from typing import TYPE_CHECKING, Any

from .arch import Instruction, Occupancy, Target, target, targets
from .arrays import Array, TensorMap, asarray, empty, pointer, strided
from .backends.cuda import Cublas, check, cublas
from .binary import Binary
from .builds import best_target
from .compilers.toolkit import include_dirs
from .driver import Device, Event, Graph, Stream, capture, current_stream
from .errors import (
    ArgumentError,
    AuditError,
    BundleError,
    CompileError,
    DriverError,
    Error,
    LaunchError,
    SimulationError,
    TargetError,
)
from .runtime import ConfiguredKernel, Function, Kernel, Module, Variable, cdiv, log2_up
from .tuning import Timing, benchmark

if TYPE_CHECKING:
    from .algorithms.calls.protocol import Algorithm, Plan
    from .algorithms.compaction.partition import partition
    from .algorithms.compaction.runs import runs
    from .algorithms.compaction.select import select
    from .algorithms.folds.bincount import bincount
    from .algorithms.folds.by_key import reduce_by_key
    from .algorithms.folds.histogram import histogram
    from .algorithms.folds.reduce import argmax, argmin, reduce
    from .algorithms.folds.scan import scan
    from .algorithms.maps.take import take
    from .algorithms.maps.transform import transform
    from .algorithms.ordering.searchsorted import searchsorted
    from .algorithms.ordering.sort import argsort, sort
    from .algorithms.ordering.topk import topk
    from .auditing import Report
    from .backends.emulator import emulate
    from .backends.simulator import simulate
    from .bundles import Bundle, build, load
    from .profiling import Profile, profile
    from .tuning import Trial, TunedKernel, autotune

__version__ = "0.2.0"

__all__ = [
    "Algorithm",
    "ArgumentError",
    "Array",
    "AuditError",
    "Binary",
    "Bundle",
    "BundleError",
    "CompileError",
    "ConfiguredKernel",
    "Cublas",
    "Device",
    "DriverError",
    "Error",
    "Event",
    "Function",
    "Graph",
    "Instruction",
    "Kernel",
    "LaunchError",
    "Module",
    "Occupancy",
    "Plan",
    "Profile",
    "Report",
    "SimulationError",
    "Stream",
    "Target",
    "TargetError",
    "TensorMap",
    "Timing",
    "Trial",
    "TunedKernel",
    "Variable",
    "argmax",
    "argmin",
    "argsort",
    "asarray",
    "autotune",
    "benchmark",
    "best_target",
    "bincount",
    "build",
    "capture",
    "cdiv",
    "check",
    "cublas",
    "current_stream",
    "empty",
    "emulate",
    "histogram",
    "include_dirs",
    "load",
    "log2_up",
    "partition",
    "pointer",
    "profile",
    "reduce",
    "reduce_by_key",
    "runs",
    "scan",
    "searchsorted",
    "select",
    "simulate",
    "sort",
    "strided",
    "take",
    "target",
    "targets",
    "topk",
    "transform",
]

# What a program that only launches kernels should not have to import.
_ON_FIRST_USE = {
    "algorithms": (
        "Algorithm",
        "Plan",
        "argmax",
        "argmin",
        "argsort",
        "bincount",
        "histogram",
        "partition",
        "reduce",
        "reduce_by_key",
        "runs",
        "scan",
        "searchsorted",
        "select",
        "sort",
        "take",
        "topk",
        "transform",
    ),
    "auditing": ("Report",),
    "bundles": ("Bundle", "build", "load"),
    "backends.emulator": ("emulate",),
    "backends.simulator": ("simulate",),
    "profiling": ("Profile", "profile"),
    "tuning": ("Trial", "TunedKernel", "autotune"),
}


def __getattr__(name: str) -> Any:
    for package, names in _ON_FIRST_USE.items():
        if name in names:
            value = globals()[name] = getattr(importlib.import_module(f".{package}", __name__), name)
            return value
    raise AttributeError(f"module 'warpkiln' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
