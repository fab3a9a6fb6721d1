"""A module's PTX, read by the interpreter, with its own copy of the variables."""

from __future__ import annotations

import json
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from ...arch import Target
from ...binary import Binary
from ...driver.api import Dim3
from ...errors import CompileError, DriverError, SimulationError
from . import native


class Kernel(NamedTuple):
    program: int
    static_shared_bytes: int
    stack_bytes: int
    max_block: Dim3
    block: Dim3
    cluster: Dim3
    """These three are zeros where it states none."""


class Image:
    """Freed when nothing refers to it, so a graph or a launch in progress keeps it."""

    def __init__(self, binary: Binary, target: Target) -> None:
        self.binary, self.lock = binary, threading.RLock()
        self.handle: int = native.library().wk_new_image()
        if not self.handle:
            raise MemoryError
        weakref.finalize(self, native.library().wk_free_image, self.handle).atexit = False
        variables = self.ask(native.library().wk_read, binary.image, len(binary.image))["variables"]
        self._variables = {name: (address, size) for name, address, size, _ in variables if address}
        # The assembler has not run, and this is the one limit of its own that PTX states in full.
        constant_bytes, limit = (
            sum(size for *_, size, is_constant in variables if is_constant),
            target.capability("max_constant_bytes"),
        )
        if constant_bytes > limit:
            raise CompileError(f"the module has {constant_bytes} bytes of constant memory, past the limit of {limit}")

    def kernel(self, symbol: str) -> Kernel:
        facts = self.ask(native.library().wk_decode, symbol.encode())
        return Kernel(**{name: tuple(it) if isinstance(it, list) else it for name, it in facts.items()})  # type: ignore[arg-type]

    def variable(self, symbol: str) -> tuple[int, int]:
        """Its address and size."""
        if symbol not in self._variables:
            raise DriverError(f"the emulated module has no variable {symbol}", "CUDA_ERROR_NOT_FOUND")
        return self._variables[symbol]

    def ask(self, function: Callable[..., bytes], *arguments: Any) -> Any:
        """Calls one of the interpreter's functions that take an image and answer in JSON."""
        with self.lock:
            answer = json.loads(function(self.handle, *arguments).decode(errors="replace"))
        if "problem" in answer:
            where = f", at its line {answer['line']}" if answer["line"] else ""
            error = SimulationError(f"the emulator cannot read this module's PTX{where}: {answer['problem']}")
            error.kind = "unsupported"
            raise error
        return answer
