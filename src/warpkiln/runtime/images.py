"""The binaries of one module that are loaded on one device.

A template is compiled when it is first used, so a module may come to have several binaries, each with a copy of the
module's variables. A variable must have one value, so once two binaries would share one, a new name rebuilds the
module with every name so far, and the values move to the new image.

Host functions come in a library, which holds an image of its own. If that has variables, it takes the place of the
other images. The host's own variables cannot be moved, so a function that would need them moved is refused.
"""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ..backends.cuda.library import Library
from ..binary import Binary, Symbol
from ..binary.demangle import demangle
from ..compilers import DEVICE_CODE, versions
from ..compilers.request import HOST
from ..driver import Device
from ..errors import BundleError, CompileError, Error, LaunchError
from .hosted import LoadedFunction
from .libraries import Libraries
from .loaded import LoadedKernel


@dataclass(eq=False)
class _Image:
    binary: Binary
    handle: int
    library: Library | None = None
    functions: dict[str, LoadedKernel | LoadedFunction] = field(default_factory=dict)

    @property
    def host_state(self) -> set[str]:
        """The host's variables that its functions may have written."""
        return {name for it in self.functions.values() if isinstance(it, LoadedFunction) for name in it.facts.state}

    @property
    def captured(self) -> bool:
        """Whether a graph has recorded one of its kernels, and so uses its code and variables for good."""
        return any(function.is_in_a_graph for function in self.functions.values())


class Images:
    """`build` gives a binary with some names, `named` gives every name so far, and `replaced` is told of a rebuild."""

    def __init__(
        self,
        device: Device,
        build: Callable[[tuple[str, ...]], Binary],
        named: Callable[[], Iterable[str]],
        replaced: Callable[[], None],
        libraries: Sequence[str],
    ) -> None:
        self._device, self._build, self._named, self._replaced = device, build, named, replaced
        self._libraries, self._host = libraries, Libraries(device, build, libraries)
        self._can_host = device.backend.code == DEVICE_CODE
        self._in_use: list[_Image] = []
        self._retired: list[_Image] = []
        self._kernels: list[str] = []
        self._variables: dict[str, Symbol] = {}

    def kernel(self, name: str, check: Callable[[Binary], None]) -> LoadedKernel:
        """The kernel `name`, from a binary that `check` has passed."""
        image = next((image for image in self._in_use if name in image.binary.symbols), None)
        if image is None:
            binary = self._build((name,))
            check(binary)
            if image := next((it for it in self._in_use if _is_same_code(it.binary, binary)), None):
                image.binary = dataclasses.replace(binary, symbols={**image.binary.symbols, **binary.symbols})
            elif self._variables or self._shares_state(binary) or any(it.library for it in self._in_use):
                image = self._merge(name)
            else:
                image = self._load(self._build_all([name]) if binary.state and not self._in_use else binary)
                self._in_use.append(image)
        if not isinstance(loaded := image.functions.get(name), LoadedKernel):
            check(image.binary)
            loaded = image.functions[name] = LoadedKernel(name, image.binary, image.handle, self._device)
            self._kernels.append(name)
        return loaded

    def host_function(self, name: str, check: Callable[[Binary], None]) -> LoadedFunction:
        image = next((image for image in self._in_use if name in image.binary.symbols), None)
        if image is None:
            if self._host.has(name) or not (binary := self._build((name,))).state:
                return self._host.function(name, check)
            check(binary)
            image = self._merge(name)
        if not isinstance(loaded := image.functions.get(name), LoadedFunction):
            assert image.library
            check(image.binary)
            self._host.require_unshared(name, image.binary)
            address = image.library.address(image.binary.symbols[name].symbol)
            loaded = image.functions[name] = LoadedFunction(name, image.binary, address, self._device)
            self._kernels.append(name)
        return loaded

    def variable(self, name: str) -> tuple[Symbol, int]:
        """The variable's description and its address."""
        symbol = self._variables.get(name) or self._build((name,)).symbols[name]
        if not symbol.is_variable:
            raise CompileError(f"{name} is a kernel, not a variable; use module.kernel({name!r})")
        place = None
        if len(self._in_use) == 1:
            with contextlib.suppress(Error):  # An instance of a variable template may be new to the image.
                place = self._place(self._in_use[0], name, symbol)
        self._variables[name] = symbol
        try:
            address, size = place or self._place(self._merge(name), name, symbol)
        except Error:
            del self._variables[name]
            raise
        if size < symbol.parameters[0].size:
            raise _resized(name)
        return symbol, address

    def state(self) -> list[tuple[int, int]]:
        """The address and size of each variable that a kernel may write."""
        backend, ordinal = self._device.backend, self._device.ordinal
        return [backend.variable(ordinal, image.handle, name) for image in self._in_use for name in image.binary.state]

    def unload(self) -> None:
        images, self._in_use, self._retired = self._in_use + self._retired, [], []
        for image in images:
            if not image.captured and not image.library:
                self._device.backend.unload(self._device.ordinal, image.handle)

    def _place(self, image: _Image, name: str, symbol: Symbol) -> tuple[int, int]:
        own = image.binary.symbols.get(name, symbol)
        return self._device.backend.variable(self._device.ordinal, image.handle, own.symbol)

    def _shares_state(self, binary: Binary) -> bool:
        loaded = {_identity(symbol) for image in self._in_use for symbol in image.binary.state}
        return any(_identity(symbol) in loaded for symbol in binary.state)

    def _build_all(self, needed: Iterable[str]) -> Binary:
        """Takes every name so far along, to spare a later rebuild, unless one of them does not compile."""
        names = tuple(dict.fromkeys(needed))
        named = (name for name in self._named() if self._can_host or not name.startswith(HOST))
        try:
            return self._build(tuple(dict.fromkeys([*names, *named])))
        except (CompileError, BundleError):
            return self._build(names)

    def _merge(self, name: str) -> _Image:
        if any(image.captured or image.host_state for image in self._in_use):
            user = "a graph" if any(image.captured for image in self._in_use) else "a host function"
            raise LaunchError(
                f"cannot add {name.removeprefix(HOST)} to a module whose variables {user} already uses: "
                "name it with module.kernel(), module.function() or module.variable() before the module's first launch"
            )
        new = self._load(self._build_all([*self._kernels, *self._variables, name]))
        backend, ordinal = self._device.backend, self._device.ordinal
        homes = {_identity(symbol): symbol for symbol in new.binary.state}
        moves = []
        for old in self._in_use:
            # Only the host writes a constant, and only while there is one image.
            for variable, symbol in self._variables.items() if len(self._in_use) == 1 else ():
                if variable != name:
                    moves.append((variable, self._place(new, variable, symbol), self._place(old, variable, symbol)))
            for state in old.binary.state:
                if home := homes.get(_identity(state)):
                    places = backend.variable(ordinal, new.handle, home), backend.variable(ordinal, old.handle, state)
                    moves.append((_identity(state), *places))
        for variable, (to, room), (source, size) in moves:
            if size != room:
                raise _resized(variable)
            backend.copy(ordinal, to, source, size)
        self._retired += self._in_use  # They stay loaded, since a variable may point into them.
        self._in_use = [new]
        self._replaced()
        return new

    def _load(self, binary: Binary) -> _Image:
        backend, ordinal = self._device.backend, self._device.ordinal
        if not binary.library:
            return _Image(binary, backend.load(ordinal, binary))
        versions.require_runnable(binary)
        library = Library(binary.library, self._libraries)
        return _Image(binary, backend.adopt(ordinal, library.anchor), library)


def _is_same_code(loaded: Binary, binary: Binary) -> bool:
    """Imported code gives one image for every name."""
    return loaded.compiler is None and binary.compiler is None and loaded.image == binary.image


def _identity(symbol: str) -> str:
    """A variable's name without the tag that the compiler gives to internal names, which differs between builds."""
    return re.sub(r"_INTERNAL_\w+::", "", demangle(symbol))


def _resized(variable: str) -> LaunchError:
    return LaunchError(f"a header has changed the size of {variable} since its module was loaded; make a new Module")
