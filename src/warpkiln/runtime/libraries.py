"""The libraries of one module's host functions that have no variables on the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..backends.cuda.library import Library
from ..binary import Binary
from ..compilers import versions
from ..compilers.request import HOST
from ..driver import Device
from ..errors import LaunchError
from .hosted import LoadedFunction


class Libraries:
    """`device` is None where there is no GPU. `build` gives a binary with some names."""

    def __init__(
        self, device: Device | None, build: Callable[[tuple[str, ...]], Binary], others: Sequence[str]
    ) -> None:
        self._device, self._build, self._others = device, build, others
        self._loaded: list[tuple[Binary, Library]] = []
        self._functions: dict[str, LoadedFunction] = {}

    def has(self, name: str) -> bool:
        return any(name in binary.symbols for binary, _ in self._loaded)

    def function(self, name: str, check: Callable[[Binary], None]) -> LoadedFunction:
        if name not in self._functions:
            binary, library = next((pair for pair in self._loaded if name in pair[0].symbols), None) or self._load(name)
            check(binary)
            if self._device and (facts := binary.symbols[name].host) and facts.uses_gpu:
                versions.require_runnable(binary)
            self.require_unshared(name, binary)
            address = library.address(binary.symbols[name].symbol)
            self._functions[name] = LoadedFunction(name, binary, address, self._device)
        return self._functions[name]

    def require_unshared(self, name: str, binary: Binary) -> None:
        """Each library has its own copy of the host's variables, and a second copy would go its own way."""
        facts = binary.symbols[name].host
        assert facts
        for earlier, loaded in self._functions.items():
            home = next(it for it, _ in self._loaded if earlier in it.symbols)
            if home is not binary and (shared := sorted(set(facts.state) & set(loaded.facts.state))):
                raise LaunchError(
                    f"{name.removeprefix(HOST)} shares the variable {shared[0]} with {loaded.name}, which has already "
                    "been called: name both with module.function() before calling either"
                )

    def _load(self, name: str) -> tuple[Binary, Library]:
        binary = self._build((name,))
        self.require_unshared(name, binary)
        self._loaded.append((binary, Library(binary.library, self._others)))
        return self._loaded[-1]
