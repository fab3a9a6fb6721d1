"""Picks the reader for an image."""

from ..arch import Target
from . import codeobject, cubin, ptx
from .elf import MAGIC, Elf
from .model import Binary

_READERS = {cubin.MACHINE: cubin.read, codeobject.MACHINE: codeobject.read}


def read(image: bytes, target: Target) -> Binary:
    """The kernels of an image that was compiled for `target`."""
    if target.is_ptx:
        return Binary(image, target, ptx.read(image))
    elf = Elf(image)
    reader = _READERS.get(elf.machine)
    # The simulator's libraries are for the host's processor, and have no resources to tell.
    return Binary(image, target, reader(elf, target) if reader else {})


def cuda_major(image: bytes) -> int | None:
    """The version of CUDA that a cubin or PTX needs of the driver. None for other code, or if it does not say."""
    if not image.startswith(MAGIC):
        return ptx.cuda_major(image)
    elf = Elf(image)
    return cubin.cuda_major(elf) if elf.machine == cubin.MACHINE else None
