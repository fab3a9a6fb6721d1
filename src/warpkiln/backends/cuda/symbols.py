"""The driver's and cuBLAS's functions by their exported names, which mean the same in every release."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os

DRIVER = "libcuda.so.1"
_CUBLAS = ("libcublas.so.13", "libcublas.so.12")


@functools.cache
def driver() -> ctypes.CDLL | None:
    """None on a machine that has no driver. Loading it does not initialise it."""
    try:
        return ctypes.CDLL(DRIVER)
    except OSError:
        return None


def loaded_cublas() -> ctypes.CDLL | None:
    """The cuBLAS that this process has already, such as torch's."""
    for name in _CUBLAS:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name, os.RTLD_NOLOAD)
    return None
