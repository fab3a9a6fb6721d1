"""An open bundle: its kernels by name, and its binaries for any module with the same source."""

from __future__ import annotations

import contextlib
import difflib
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..arch import Target
from ..binary import bundle
from ..binary.containers import stated_target
from ..binary.window import Window
from ..builds import Origin
from ..builds.bundles import BundledUnit, Contents, differ, opened, plain
from ..compilers import Source
from ..compilers.request import HOST, StrPath
from ..errors import ArgumentError, BinaryError, BundleError
from ..runtime import Function, Kernel, Module
from ..runtime.module import module_of
from ..runtime.spelling import full_name, macros

_LISTED = 20


class Bundle:
    """An open bundle, from `wk.load`. Until it is closed, modules, tuners and plans take their binaries from it."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._path = contents, contents.path
        self._modules = {unit: _module(unit) for unit in contents.units}

    @property
    def kernels(self) -> list[str]:
        """The names that `kernel` takes."""
        return sorted({name for unit in self._modules for name in unit.kernels.values()})

    @property
    def functions(self) -> list[str]:
        """The names that `function` takes."""
        return sorted({name.removeprefix(HOST) for unit in self._modules for name in unit.functions.values()})

    @property
    def targets(self) -> list[Target]:
        """The targets that it holds binaries for."""
        names = {image.target for it in self._modules for image in it.unit.images}
        return [stated_target(name) for name in sorted(names)]

    def kernel(self, name: str, /, *template_arguments: Any, defines: Mapping[str, Any] | None = None) -> Kernel:
        """The kernel with this name, as `Module.kernel` takes it. `defines` chooses among modules that all have it."""
        module, known = self._holder(full_name(name, template_arguments), defines, "")
        return module.kernel(known)

    def function(self, name: str, /, *template_arguments: Any, defines: Mapping[str, Any] | None = None) -> Function:
        """The host function with this name, as `Module.function` takes it. `defines` is as for `kernel`."""
        module, known = self._holder(full_name(name, template_arguments), defines, HOST)
        return module.function(known)

    def close(self) -> None:
        """Stops modules and tuners from using the bundle. Kernels that came from it keep working."""
        with contextlib.suppress(ValueError):
            opened.remove(self._contents)

    def __enter__(self) -> Bundle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Bundle {self._path}: {len(self.kernels)} kernels for {', '.join(map(str, self.targets))}>"

    def _holder(self, name: str, defines: Mapping[str, Any] | None, prefix: str) -> tuple[Module, str]:
        """The module that has a kernel, or with the prefix of one a host function, and its spelling of the name."""
        key = plain(prefix + name)
        holders = {unit: it for unit in self._modules if (it := (unit.functions if prefix else unit.kernels).get(key))}
        if not holders:
            kind, known = ("host function", self.functions) if prefix else ("kernel", self.kernels)
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise BundleError(f"{self._path} has no {kind} {name!r}.{hint} It has: {_some(known) or 'none'}")
        asked = Source.create("", defines=macros(defines)).defines
        chosen = [unit for unit in holders if set(asked) <= set(unit.identity.defines)]
        if defines is not None:
            chosen = [unit for unit in chosen if unit.identity.defines == asked] or chosen
        if not chosen or differ(chosen):
            raise BundleError(
                f"{self._path} has {name} in {_some([bundle.label(it.unit) for it in holders])}, and "
                f"defines={defines!r} picks {len(chosen)} of them; give defines that pick one, or use the wk.Module"
            )
        return self._modules[chosen[0]], holders[chosen[0]].removeprefix(prefix)


def load(path: StrPath, /) -> Bundle:
    """Opens a bundle until it is closed. This needs no sources, no compiler and no writable disk."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"load takes a bundle's path, got {path!r}")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise BinaryError("it is not a file")
        with open(path, "rb") as file:
            contents = Contents(os.fspath(path), bundle.unpack(Window(file)))
    except OSError as error:
        raise BundleError(f"cannot open {path}: {error.strerror}") from None
    except BinaryError as error:
        raise BundleError(f"cannot open {path}: {error}") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise BundleError(f"cannot open {path}: it is damaged: its manifest lacks something ({error!r})") from None
    opened.insert(0, contents)
    return Bundle(contents)


def _module(bundled: BundledUnit) -> Module:
    unit = bundled.unit
    source = Source("", f"{bundle.label(unit)} in {bundled.path}", None, (), unit.defines, unit.options)
    return module_of(Origin(source, only=bundled, identity=bundled.identity))


def _some(names: Sequence[str]) -> str:
    return "; ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED} more" if len(names) > _LISTED else "")
