"""A host function of a module, such as the file's own launcher."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from .. import arch
from ..binary import Binary
from ..binary.layout import Field
from ..compilers.request import HOST
from ..driver import api
from ..driver.device import device_of
from ..errors import DriverError
from ..native import HostFunction
from .callee import Callee
from .hosted import LoadedFunction

if TYPE_CHECKING:
    from .module import Module


class Function(Callee, HostFunction):
    """A host function, from `Module.function`. Call it with the C++ function's arguments.

    Leave out a `cudaStream_t` argument: it receives the stream that a launch would use. `stream=` and `device=` work as
    they do for a launch.
    """

    def __init__(self, module: Module, name: str) -> None:
        self.module, self.name = module, name

    def compile(self, target: arch.Target | str | None = None) -> Binary:
        """Compiles the function and its kernels for `target`, which needs no GPU, or for the current device."""
        program = self.module.program
        chosen = program.usual_target() if target is None else arch.target(target)
        binary = program.origin.build(program.origin.request(chosen, [HOST + self.name], exact=bool(target))).binary
        program.budget.check(HOST + self.name, binary)
        return binary

    def parameters(self, target: arch.Target | str | None = None) -> tuple[Field, ...]:
        """The parameters that a call must pass, in the form of `Kernel.parameters`. A `cudaStream_t` is left out."""
        program = self.module.program
        return program.layout(HOST + self.name, program.usual_target() if target is None else arch.target(target)) or ()

    def __repr__(self) -> str:
        return f"<Function {self.name}>"

    # The launcher calls the rest.

    def _load(self, backend: api.Backend, ordinal: int) -> LoadedFunction:
        device, absence = None, "the emulator and the simulator run kernels only, so launch those"
        if backend.memory == api.CUDA_MEMORY:
            try:
                device = device_of(backend, backend.current_device() if ordinal < 0 else ordinal)
            except DriverError as error:
                if ordinal >= 0:
                    raise
                absence = str(error)
        loaded = self.module.program.host_function(HOST + self.name, device)
        if device is None and loaded.facts.uses_gpu:
            self._needs_a_gpu(absence)
        return loaded

    def _needs_a_gpu(self, reason: str) -> NoReturn:
        raise DriverError(f"{self.name} calls CUDA, so it needs a real GPU: {reason}")
