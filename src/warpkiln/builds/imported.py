"""Provides code that something else compiled: a cubin, a fatbin or PTX."""

from __future__ import annotations

import dataclasses
import functools
import io
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import binary
from ..arch import Target
from ..binary import Binary, codeobject, cubin, declared, fatbin, ptx
from ..binary.containers import stated_target
from ..binary.elf import MAGIC, Elf
from ..binary.window import Window
from ..compilers import DEVICE_CODE, Request, Source, ptxas
from ..compilers.request import HOST
from ..errors import BinaryError, CompileError, TargetError
from .bundles import merit
from .providers import Build


class _Image(NamedTuple):
    target: Target
    read: Callable[[], bytes]


def targets(source: Source) -> list[Target]:
    """What it holds code for, the best first."""
    return [image.target for image in _images(source)]


class Imported:
    """With `assembles`, PTX goes through ptxas where that is installed. Otherwise the driver compiles it."""

    def __init__(self, *, assembles: bool = True) -> None:
        self._assembles = assembles

    def provide(self, request: Request) -> Build:
        source, target = request.source, request.target
        if request.code != DEVICE_CODE or any(name.startswith(HOST) for name in request.names):
            missing = "has no host functions" if request.code == DEVICE_CODE else "the simulator needs C++ source"
            raise CompileError(f"{source.name} is compiled device code, and {missing}")
        usable = [image for image in _images(source) if image.target.runs_on(target)]
        if request.needs_ptx and not (usable := [image for image in usable if image.target.is_ptx]):
            raise TargetError(f"the emulator runs PTX, and {source.name} has none that runs on {target}")
        if not usable:
            held = ", ".join(dict.fromkeys(map(str, targets(source))))
            raise TargetError(f"{source.name} has code for {held}, and none that runs on {target}")
        failure = None
        for image in usable:  # Several fatbins may have been joined, each with its own kernels.
            try:
                return Build(self._described(image, request))
            except BinaryError as error:
                raise CompileError(f"cannot read {source.name}: {error}") from None
            except CompileError as error:
                failure = failure or CompileError(f"{source.name}: {error}")
        assert failure
        raise failure

    def _described(self, image: _Image, request: Request) -> Binary:
        code, target = image.read().rstrip(b"\0") if image.target.is_ptx else image.read(), image.target
        interface = ptx.interface(code) if target.is_ptx else cubin.interface(Elf(code))
        symbols = {name: declared.symbol(name, interface) for name in request.names}
        wants_machine_code = self._assembles and target.is_ptx and not request.target.is_ptx
        if wants_machine_code and (assembled := ptxas.assemble(code, request.target, request.cuda)):
            code, target = assembled, request.target
        return dataclasses.replace(binary.read(code, target), symbols=symbols, state=interface.state, cached=True)


@functools.lru_cache(maxsize=8)
def _images(source: Source) -> list[_Image]:
    try:
        found = sorted(_unpacked(source.data), key=lambda image: merit(image.target), reverse=True)
    except BinaryError as error:
        raise CompileError(f"cannot read {source.name}: {error}") from None
    if not found:
        raise CompileError(f"{source.name} holds neither a cubin nor PTX; code for link-time optimisation cannot run")
    return found


def _unpacked(data: bytes) -> Iterator[_Image]:
    if data.startswith(fatbin.MAGIC):
        for entries in fatbin.fatbins(Window(io.BytesIO(data))):
            yield from (_Image(stated_target(it.target), it.read) for it in entries if not it.target.startswith("lto"))
    elif not data.startswith(MAGIC):
        yield _Image(stated_target(ptx.target_name(data)), lambda: data)
    elif (elf := Elf(data)).machine == cubin.MACHINE:
        yield _Image(stated_target(cubin.target_name(elf)), lambda: data)
    else:
        kind = "an AMD code object" if elf.machine == codeobject.MACHINE else "a library, a program or an object file"
        raise BinaryError(f"it is {kind}, and a module takes a cubin, a fatbin or PTX; `warpkiln audit` reads it")
