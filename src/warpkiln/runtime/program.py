"""What stands behind a `Module`: where its binaries come from, and what it has loaded on each device."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING

from .. import arch, native
from ..arch import Target
from ..binary import Binary, Parameter, Symbol
from ..binary.demangle import kernel_names
from ..binary.layout import Field
from ..binary.signature import UNTYPED
from ..builds import Build, Origin
from ..compilers import DEVICE_CODE, Code
from ..compilers.request import HOST
from ..driver import Device
from ..errors import ArgumentError, BundleError, CompileError
from .budget import Budget
from .hosted import LoadedFunction
from .images import Images
from .libraries import Libraries
from .loaded import LoadedKernel

if TYPE_CHECKING:
    from .function import Function
    from .kernel import Kernel
    from .variable import Variable


_MAX_CHEAP_HEADERS = 1000


class Program:
    def __init__(self, origin: Origin, budget: Budget) -> None:
        self.origin, self.budget = origin, budget
        self.trusts_structs = False
        """Set where the arguments' structs and the source come from one description, so that no layout is needed."""
        self.lock = threading.RLock()
        self.kernels: dict[str, Kernel] = {}
        self.variables: dict[str, Variable] = {}
        self.functions: dict[str, Function] = {}
        self._images: dict[Device, Images] = {}
        self._loadable: dict[int, Build] = {}
        """Each build that was made for loading, by the id of its binary."""
        self._running: dict[tuple[str, Target, Code], Build] = {}
        self._without_gpu = Libraries(None, self._binary_without_gpu, origin.source.libraries)

    def usual_target(self) -> Target:
        """The target for a question that names none: the current device's, or else one that most code builds for."""
        device = Device.current().target if Device.count() else None
        if self.origin.has_source and self.origin.source.is_compiled:
            from ..builds import imported

            held = imported.targets(self.origin.source)
            return next((it for it in held if device and it.runs_on(device)), held[0])
        return device if device and device.vendor == "nvidia" else arch.target("sm_90a")

    def kernel_names(self) -> list[str]:
        binary = self.origin.build(self.origin.request(self.usual_target(), ())).binary
        if not self.origin.has_source:
            return sorted(name for name, symbol in binary.symbols.items() if symbol.is_kernel)
        return sorted(kernel_names(binary.kernels).values())

    def binary(self, name: str, target: Target, code: Code = DEVICE_CODE, *, exact: bool = False) -> Binary:
        """A binary with the kernel `name` that runs on `target`. If not `exact`, it may be built for another."""
        binary = self.origin.build(self.origin.request(target, [name], code, exact=exact)).binary
        require_kernel(name, binary)
        return binary

    def parameters(self, name: str, target: Target, code: Code) -> tuple[Parameter, ...]:
        binary = self.binary(name, target, code)
        _require_types(name, binary)
        return binary.symbols[name].parameters

    def layout(
        self, name: str, target: Target, code: Code = DEVICE_CODE, *, compile: bool = True
    ) -> tuple[Field, ...] | None:
        """A field for each parameter of a kernel or of "host:NAME". Without `compile`, None if a compiler must run.

        It describes the code that is loaded, if any is, since a header may have changed since then.
        """
        request = self.origin.request(target, [name], code)
        built = self._running.get((name, target, code))
        try:
            built = built or (self.origin.build if compile else self.origin.look_up)(request)
        except CompileError:
            if compile:
                raise
        if built and not name.startswith(HOST):
            require_kernel(name, built.binary)
        return self.origin.layout(request, built, compile=compile) if built else None

    def kernel(self, name: str, device: Device) -> LoadedKernel:
        def check(binary: Binary) -> None:
            require_kernel(name, binary)
            _require_types(name, binary)
            self.budget.check(name, binary)

        with self.lock:
            function = self._on(device).kernel(name, check)
            self._note_running(name, device, function.binary)
            function.find_layout = functools.partial(self._loaded_layout, name, device)
            function.find_machine_code = functools.partial(self._machine_code, name, device.target)
        self.budget.check_loaded(name, function.binary, function.entry)
        self.origin.note_use(name)
        return function

    def host_function(self, name: str, device: Device | None) -> LoadedFunction:
        def check(binary: Binary) -> None:
            self.budget.check(name, binary)
            self._note_running(name, device, binary)  # The last to be checked is the one that is called.

        with self.lock:
            function = (
                self._on(device).host_function(name, check) if device else self._without_gpu.function(name, check)
            )
        function.find_layout = functools.partial(self._loaded_layout, name, device)
        self.origin.note_use(name)
        return function

    def variable(self, name: str, device: Device) -> tuple[Symbol, int]:
        """Its description and its address. Hold `lock` while using that, since a new kernel may move it."""
        return self._on(device).variable(name)

    def state(self, device: Device) -> list[tuple[int, int]]:
        """The address and size of each loaded variable that a kernel may write."""
        with self.lock:
            return self._on(device).state()

    def unload(self) -> None:
        with self.lock:
            images, self._images = self._images, {}
            self._without_gpu = Libraries(None, self._binary_without_gpu, self.origin.source.libraries)
            self._loadable, self._running = {}, {}
            self._forget_functions()
            for loaded in images.values():
                loaded.unload()

    def _on(self, device: Device) -> Images:
        if device not in self._images:
            build = functools.partial(self._binary_to_load, device)
            self._images[device] = Images(
                device, build, self.origin.batch.names, self._forget_functions, self.origin.source.libraries
            )
        return self._images[device]

    def _binary_to_load(self, device: Device, names: tuple[str, ...]) -> Binary:
        try:
            binary = self._build_to_load(device.target, names, device.backend.code)
        except BundleError as error:
            raise BundleError(f"cannot run on device {device.ordinal}, {device.name}: {error}") from None
        for name in names:
            if binary.symbols[name].is_variable:
                self.origin.note_use(name)
        return binary

    def _binary_without_gpu(self, names: tuple[str, ...]) -> Binary:
        return self._build_to_load(self.usual_target(), names, DEVICE_CODE)

    def _build_to_load(self, target: Target, names: tuple[str, ...], code: Code) -> Binary:
        built = self.origin.build(self.origin.request(target, names, code))
        self._loadable[id(built.binary)] = built
        return built.binary

    def _note_running(self, name: str, device: Device | None, binary: Binary) -> None:
        self._running[name, *self._place(device)] = self._loadable.get(id(binary)) or Build(binary)

    def _place(self, device: Device | None) -> tuple[Target, Code]:
        return (device.target, device.backend.code) if device else (self.usual_target(), DEVICE_CODE)

    def _loaded_layout(self, name: str, device: Device | None, *, if_cheap: bool) -> tuple[Field, ...] | None:
        """With `if_cheap`, a source that takes long to compile is not compiled again for it."""
        if self.trusts_structs:
            return None
        target, code = self._place(device)
        built = self._running.get((name, target, code))
        is_cheap = built is not None and len(built.inputs.files) < _MAX_CHEAP_HEADERS
        return self.layout(name, target, code, compile=is_cheap or not if_cheap)

    def _machine_code(self, name: str, target: Target) -> tuple[Binary, str]:
        binary = self.binary(name, target)
        return binary, binary.symbols[name].symbol

    def _forget_functions(self) -> None:
        for kernel in list(self.kernels.values()):
            native.forget(kernel)
        for function in list(self.functions.values()):
            native.forget(function)


def require_kernel(name: str, binary: Binary) -> None:
    if not binary.symbols[name].is_kernel:
        raise CompileError(f"{name} is a variable, not a kernel; use module.variable({name!r})")


def _require_types(name: str, binary: Binary) -> None:
    parameters = binary.symbols[name].parameters
    if any(parameter.type == UNTYPED for parameter in parameters):
        raise ArgumentError(
            f"the code does not tell the types of {name}'s {len(parameters)} parameters, only that they have "
            f"{', '.join(str(it.size) for it in parameters)} bytes; "
            f"declare them, as in module.kernel('{name}(float*, int)')"
        )
