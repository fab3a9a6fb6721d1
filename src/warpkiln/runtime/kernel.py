"""One `__global__` function, for any target and device."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import arch, native
from ..binary import Binary
from ..binary.layout import Field
from ..driver import Device, api
from ..driver.device import device_of
from .callee import Callee
from .loaded import LoadedKernel

if TYPE_CHECKING:
    from ..auditing import Report
    from .module import Module


class Kernel(Callee, native.Kernel):
    """A `__global__` function, from `Module.kernel`. It is compiled when it is first launched, compiled or audited."""

    def __init__(self, module: Module, name: str) -> None:
        self.module, self.name = module, name

    def compile(self, target: arch.Target | str | None = None) -> Binary:
        """Compiles for `target`, which needs no GPU, or by default for the current device."""
        binary = self._binary(target)
        self.module.program.budget.check(self.name, binary)
        return binary

    def audit(
        self, target: arch.Target | str | None = None, *, block: int | None = None, dynamic_shared_bytes: int = 0
    ) -> Report:
        """Reports the kernel's registers, memory, spills and occupancy on `target`, or on the current device.

        `block` and `dynamic_shared_bytes` describe the launch for which occupancy is calculated.
        """
        from ..auditing import report

        binary = self._binary(target)
        symbol = binary.symbols[self.name].symbol
        return report(binary, symbol, name=self.name, block=block, dynamic_shared_bytes=dynamic_shared_bytes)

    def parameters(self, target: arch.Target | str | None = None) -> tuple[Field, ...]:
        """The kernel's parameters, each with a `name`, a `type` and, for a struct, its `fields`.

        They are as compiled for `target`, which needs no GPU, or by default for the current device.
        """
        program = self.module.program
        if target is None and Device.count():
            device = Device.current()
            return program.layout(self.name, device.target, device.backend.code) or ()
        return program.layout(self.name, program.usual_target() if target is None else arch.target(target)) or ()

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    def _binary(self, target: arch.Target | str | None) -> Binary:
        if target is None:
            return self.module.program.binary(self.name, Device.current().target)
        return self.module.program.binary(self.name, arch.target(target), exact=True)

    # The launcher calls the rest.

    def _load(self, backend: api.Backend, ordinal: int) -> LoadedKernel:
        return self.module.program.kernel(self.name, device_of(backend, max(ordinal, 0)))
