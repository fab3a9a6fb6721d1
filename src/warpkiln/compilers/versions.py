"""Which CUDA builds the kernels, and whether the driver can run what it builds.

A driver runs the machine code of its own major version and of earlier ones, whatever the minor version.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Collection
from typing import NamedTuple

from ..binary import Binary, formats
from ..errors import ArgumentError, DriverError

MAJORS = (13, 12)
"""The versions of CUDA that warpkiln compiles with, the newest first."""
INSTALL = {
    12: "pip install 'warpkiln[cu12]'",
    13: "pip install 'cuda-toolkit[nvrtc,cudart,cccl,crt]>=13,<14'",
}
NVCC_12 = "install the CUDA 12 toolkit (no wheel has its nvcc) and set CUDA_HOME to its folder"


class Choice(NamedTuple):
    major: int
    reason: str


def setting() -> int | None:
    """The version that WARPKILN_CUDA asks for."""
    value = os.environ.get("WARPKILN_CUDA", "").strip()
    if value and value not in map(str, MAJORS):
        raise ArgumentError(f"WARPKILN_CUDA must be 12 or 13, or unset to suit the driver, got {value!r}")
    return int(value) if value else None


@functools.cache
def driver() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, or None without a driver. Asking does not initialise it."""
    import ctypes

    number = ctypes.c_int()
    try:
        status = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except (OSError, AttributeError):
        return None
    # The toolkit's stub of the library answers with an error.
    return None if status or not number.value else (number.value // 1000, number.value % 1000 // 10)


def driver_runs(major: int | None) -> bool:
    """True also for code of an unknown version, and where there is no driver."""
    return major is None or (version := driver()) is None or major <= version[0]


def choose(installed: Collection[int]) -> Choice:
    """Loading the driver's library takes time, so it is asked only if there is a choice."""
    if asked := setting():
        return Choice(asked, f"WARPKILN_CUDA is {asked}")
    if len(installed) < 2:
        return Choice(max(installed, default=MAJORS[0]), "no other is installed")
    if (version := driver()) is None:
        return Choice(max(installed), "it is the newest, and there is no driver to suit")
    usable = max(filter(driver_runs, installed), default=min(installed))
    return Choice(usable, "the driver is for CUDA {}.{}".format(*version))


def require_runnable(binary: Binary) -> None:
    """Raises, with what to do about it, if the code is from a CUDA that is newer than the driver."""
    if (version := driver()) is None or version[0] >= MAJORS[0]:
        return
    if (major := formats.cuda_major(binary.image)) and major > version[0]:
        advice = "" if binary.compiler is None else ". If it is from a bundle, build that with --cuda 12 --cuda 13"
        raise DriverError(f"this code was built by CUDA {major}, and {remedy(version, binary.compiler)}{advice}.")


def remedy(version: tuple[int, int], compiler: str | None) -> str:
    """What to do about a driver that is too old for the code of this compiler, or for imported code."""
    problem, update = "the driver is for CUDA {}.{}".format(*version), "update the driver to 580 or later"
    if version[0] < MAJORS[-1]:
        return f"{problem}: {update}"
    if compiler is None:
        return f"{problem}: build it with CUDA 12, or {update}"
    step = NVCC_12 if compiler == "nvcc" else f"run {INSTALL[12]}"
    unset = " and unset WARPKILN_CUDA" if setting() == 13 else ""
    return f"{problem}: {step}{unset}, or {update}"
