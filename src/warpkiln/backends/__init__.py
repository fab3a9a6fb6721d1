"""What runs kernels: a folder for each backend. Importing this chooses the one that a process starts with."""

import os

from ..driver import api


def _default() -> api.Backend:
    if os.environ.get("WARPKILN_EMULATE"):
        from . import emulator

        if emulated := emulator.from_environment():
            return emulated
    if os.environ.get("WARPKILN_SIMULATE"):
        from .simulator import from_environment

        if simulated := from_environment():
            return simulated
    from .cuda import CudaBackend

    return CudaBackend()


api.set_default(_default)
