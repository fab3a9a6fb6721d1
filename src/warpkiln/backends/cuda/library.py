"""A library of host functions that nvcc built, loaded into this process for good."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from collections.abc import Sequence

from ...binary.elf import Elf
from ...compilers import toolkit
from ...errors import LaunchError
from .status import failure

_NVIDIAS = re.compile(r"lib(cu(?!da\.)\w+|nccl|nv\w+|npp\w+)\.so")


class Library:
    """Each has its own copy of the file's variables, and of CUDA's runtime. `others` are the module's libraries."""

    def __init__(self, image: bytes, others: Sequence[str]) -> None:
        try:
            for path in others:
                if os.path.isabs(path) and not path.endswith(".a"):
                    ctypes.CDLL(path)
            for needed in Elf(image).needed():
                _preload(needed)
            # It needs no disk. The loader tells libraries apart by name, so the descriptor is never closed.
            with open(os.memfd_create("warpkiln"), "wb", closefd=False) as file:
                file.write(image)
            self._library = ctypes.CDLL(f"/proc/self/fd/{file.name}")
        except OSError as error:
            raise LaunchError(f"cannot load the host functions: {error}") from None

    def address(self, symbol: str) -> int:
        return ctypes.cast(self._library[symbol], ctypes.c_void_p).value or 0

    def anchor(self) -> int:
        """Loads its device code into the current context, and gives one of its kernels."""
        kernel = ctypes.c_void_p()
        if status := self._library.warpkiln_anchor(ctypes.byref(kernel)):
            raise failure(status, "loading the kernels of a host function", "runtime")
        return kernel.value or 0


def _preload(needed: str) -> None:
    """The loader takes a copy that the process has, such as torch's, and does not look in NVIDIA's wheels."""
    if match := _NVIDIAS.match(needed):
        with contextlib.suppress(OSError):
            ctypes.CDLL(needed, os.RTLD_NOLOAD)
            return
        for folder in toolkit.wheel_folders("lib"):
            if os.path.exists(path := os.path.join(folder, needed)):
                ctypes.CDLL(path)
                return
        from cuda import pathfinder

        with contextlib.suppress(RuntimeError, ValueError):  # The loader may still find it, or else names it.
            pathfinder.load_nvidia_dynamic_lib(match[1])
