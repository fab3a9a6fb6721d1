"""The bundles that are open, as providers of binaries and of tuning results."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..arch import Target
from ..binary import Binary, bundle, formats
from ..binary.containers import stated_target
from ..compilers import DEVICE_CODE, Request, versions
from ..compilers.request import HOST
from ..errors import BundleError
from .headers import Headers
from .providers import Build, Identity, Miss

opened: list[Contents] = []
"""The latest to be opened comes first."""


class BundledUnit:
    """One module of a bundle. As a provider it is the only one, so what it lacks is an error."""

    def __init__(self, unit: bundle.Unit, path: str) -> None:
        self.unit, self.path = unit, path
        self.identity = Identity(unit.source, unit.defines, unit.options)
        self.headers = Headers.from_json(unit.headers)
        self.kernels: dict[str, str] = {}
        """Each name as it was given, by its `plain` form."""
        self.functions: dict[str, str] = {}
        self._holders: dict[str, list[tuple[Target, bundle.Image]]] = {}
        self._symbols = {name: symbol for image in unit.images for name, symbol in image.symbols.items()}
        for image in unit.images:
            for name, symbol in image.symbols.items():
                self._holders.setdefault(plain(name), []).append((stated_target(image.target), image))
                if not symbol.is_variable:
                    (self.functions if symbol.host else self.kernels)[plain(name)] = name

    def provide(self, request: Request) -> Build:
        if request.code != DEVICE_CODE:
            raise BundleError(
                f"the simulator needs the source of {request.names[0]}, and a bundle has none; use a wk.Module"
            )
        if not request.names:
            return Build(Binary(b"", request.target, {}, symbols=self._symbols, cached=True))
        if found := self.best(dataclasses.replace(request, exact=False)):
            return Build(found)
        raise BundleError(f"{self.lack(request)}; build it with that")

    def best(self, request: Request) -> Binary | None:
        target, names = request.target, [plain(name) for name in request.names]
        usable = [
            (built, image)
            for built, image in self._holders.get(names[0], ())
            if (built.name == target.name if request.exact else built.runs_on(target) or _needs_no_gpu(image, names))
            and (built.is_ptx or not request.needs_ptx)
            and set(names) <= set(map(plain, image.symbols))
        ]
        if not usable:
            return None
        built, image = usable[0] if len(usable) == 1 else max(usable, key=lambda pair: _rank(pair[0], pair[1], target))
        symbols = {plain(name): symbol for name, symbol in image.symbols.items()}
        asked = {name: symbols[plain(name)] for name in request.names}
        carried = {plain(name): layout for name, layout in image.layouts.items()}
        layouts = {name: carried[plain(name)] for name in (*image.symbols, *asked) if plain(name) in carried}
        return dataclasses.replace(image.binary(built), symbols={**image.symbols, **asked}, layouts=layouts)

    def lack(self, request: Request) -> str:
        if missing := [name.removeprefix(HOST) for name in request.names if plain(name) not in self._holders]:
            return f"the bundle {self.path} has {self.unit.name} without {', '.join(missing)}"
        names = [name.removeprefix(HOST) for name in request.names]
        targets = ", ".join(sorted({built.name for built, _ in self._holders[plain(request.names[0])]}))
        return f"the bundle {self.path} has {', '.join(names)} for {targets}, and nothing for {request.target}"


class Contents:
    """One bundle. It answers for a source that is the same as one of its own, with the same headers."""

    def __init__(self, path: str, contents: bundle.Contents) -> None:
        self.path = path
        self.units = [BundledUnit(unit, path) for unit in contents.units]
        self._by_identity: dict[Identity, list[BundledUnit]] = {}
        for unit in self.units:
            self._by_identity.setdefault(unit.identity, []).append(unit)
        self.tunings: dict[str, list[Mapping[str, Any]]] = {}
        for result in contents.tunings:
            self.tunings.setdefault(result["problem"], []).append(result)

    def provide(self, request: Request) -> Build | Miss:
        reason = None
        found = {}
        for unit in self._by_identity.get(Identity.of(request.source), ()):
            if change := unit.headers.change(request.source):
                reason = reason or f"the bundle {self.path} is out of date, since {change}"
            elif not (binary := unit.best(request)):
                reason = unit.lack(request)
            elif request.exact or request.needs_ptx or _is_runnable(binary):
                found[unit] = binary
            else:
                reason = f"the bundle {self.path} has no build for this driver; build it with --cuda 12 --cuda 13"
        if differ(found):
            return Miss(
                f"the bundle {self.path} has it built with several sets of headers, and none is here to tell which"
            )
        return Build(next(iter(found.values()))) if found else Miss(reason)


class OpenBundles:
    def provide(self, request: Request) -> Build | Miss:
        reasons = []
        for contents in tuple(opened) if request.code == DEVICE_CODE and request.names else ():
            if isinstance(answer := contents.provide(request), Build):
                return answer
            reasons.append(answer.reason)
        return Miss("\n".join(filter(None, reasons)) or None)


def tunings(problem: str) -> Iterator[Mapping[str, Any]]:
    """The tuning results that the open bundles hold under this name."""
    for contents in tuple(opened):
        yield from contents.tunings.get(problem, ())


def _rank(built: Target, image: bundle.Image, target: Target) -> tuple[object, ...]:
    """Code that GPU and driver run, then the best target, then the CUDA that WARPKILN_CUDA names, or the newest."""
    major = formats.cuda_major(image.data)
    return built.runs_on(target), versions.driver_runs(major), merit(built), major == versions.setting(), major or 0


def _is_runnable(binary: Binary) -> bool:
    return versions.driver_runs(versions.MAJORS[0]) or versions.driver_runs(formats.cuda_major(binary.image))


def _needs_no_gpu(image: bundle.Image, names: Sequence[str]) -> bool:
    asked = (symbol for name, symbol in image.symbols.items() if plain(name) in names)
    return not image.state and all(symbol.host and symbol.host.uses_gpu is False for symbol in asked)


def differ(units: Iterable[BundledUnit]) -> bool:
    """One module may have gone in twice, from two folders."""
    builds: Sequence[object] = [(unit.identity, unit.headers) for unit in units]
    return any(build != builds[0] for build in builds)


def plain(name: str) -> str:
    """Without the spaces that mean nothing in C++."""
    return re.sub(r"(?<![\w'])\s+|\s+(?![\w'])", "", name)


def merit(target: Target) -> tuple[object, ...]:
    """Machine code before PTX, then the newest, then the most specific: sm_90a before sm_90, gfx942:xnack- too."""
    name = target.name
    return not target.is_ptx, target.compute_capability or (), name.endswith("a"), name.endswith("f"), name.count(":")
