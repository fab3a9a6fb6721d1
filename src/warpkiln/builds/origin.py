"""The chain of providers that one module's binaries come from."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Sequence

from ..arch import Target
from ..binary.layout import Field, unnamed
from ..compilers import DEVICE_CODE, PTX_CODE, Code, Request, Source
from ..errors import CompileError
from . import cache, layouts
from .batch import Batch
from .bundles import OpenBundles
from .cache import Compile, Disk
from .providers import Build, Identity, Memory, Miss, Provider


class Origin:
    """Asks memory, the open bundles, the disk and the compiler in turn.

    Code whose text is not here has one provider instead, `only`, and its `identity` is given.
    """

    def __init__(self, source: Source, *, only: Provider | None = None, identity: Identity | None = None) -> None:
        self.source, self.batch = source, Batch()
        self.has_source = only is None
        self._identity = identity
        self._lock = threading.RLock()
        self._memory = Memory()
        self._layouts: dict[str, tuple[Field, ...]] = {}
        self._ready: Sequence[Provider] = [only] if only else [OpenBundles(), Disk()]
        if source.is_compiled and not only:
            from .imported import Imported

            self._ready = [OpenBundles(), Imported()]

    @property
    def identity(self) -> Identity:
        if self._identity is None:
            self._identity = Identity.of(self.source)
        return self._identity

    def request(
        self, target: Target, names: Sequence[str], code: Code = DEVICE_CODE, *, exact: bool = False
    ) -> Request:
        if code == PTX_CODE:
            return Request(self.source, target.ptx, tuple(names), exact=exact, needs_ptx=True)
        return Request(self.source, target, tuple(names), code, exact=exact)

    def build(self, request: Request) -> Build:
        with self._lock:
            also = self.batch.companions(request, self._memory.builds(request))
            try:
                built = self._ask([*self._ready, Compile()], dataclasses.replace(request, also=also))
            except CompileError:
                self.batch.reject(request, request.names)
                raise
            assert built, "the compiler answers or raises"
            if not built.binary.cached:
                self.batch.reject(request, set(also).difference(built.binary.symbols))
            return built

    def look_up(self, request: Request) -> Build | None:
        """None if a compiler has to run, and may. For those who run it somewhere else, and then `keep` the build."""
        with self._lock:
            return self._ask(self._ready, request)

    def layout(self, request: Request, built: Build, *, compile: bool) -> tuple[Field, ...] | None:
        """That of the request's one name in `built`. None if a compiler would have to run and `compile` is false."""
        name = request.names[0]
        if name in built.binary.layouts:
            return built.binary.layouts[name]
        parameters = built.binary.symbols[name].parameters
        if not self.has_source or self.source.is_compiled or not parameters:
            return unnamed(parameters)
        if not built.compiler:
            return self._layout_beside_bundle(request, built) if compile else None
        key = layouts.key(request, built)
        if key not in self._layouts or built.inputs.doubt:
            if (found := (layouts.find if compile else layouts.look_up)(request, built)) is None:
                return None
            self._layouts[key] = found
        return self._layouts[key]

    def keep(self, request: Request, built: Build) -> None:
        if built.compiler:  # A bundle is asked each time, since it may have been closed.
            with self._lock:
                self._memory.builds(request).append(built)

    def note_use(self, name: str) -> None:
        """Tells the recording, if there is one, that `name` has been loaded."""
        if self.has_source and os.environ.get("WARPKILN_RECORD"):
            from . import recording

            recording.note_use(self.source, name)

    def _layout_beside_bundle(self, request: Request, bundled: Build) -> tuple[Field, ...] | None:
        """The bundle has none, so the source is built here. That tells only while the bundle still answers for it."""
        name = request.names[0]
        own = cache.build(dataclasses.replace(request, target=bundled.binary.target))
        sizes = [[it.passed_bytes for it in each.binary.symbols[name].parameters] for each in (own, bundled)]
        current = OpenBundles().provide(request)
        if sizes[0] != sizes[1] or isinstance(current, Miss) or current.binary.image != bundled.binary.image:
            raise CompileError(
                f"cannot tell the layout of {cache.describe(request)}: it came from a bundle that has none, and that "
                "is closed or no longer matches the source; build the bundle again"
            )
        return self.layout(request, own, compile=True)

    def _ask(self, providers: Sequence[Provider], request: Request) -> Build | None:
        if isinstance(answer := self._memory.provide(request), Build):
            return answer
        reasons: list[str] = []
        for provider in providers:
            try:
                answer = provider.provide(request)
            except CompileError as error:
                if not reasons:
                    raise
                raise CompileError("\n".join([str(error), *reasons])) from None
            if not isinstance(answer, Miss):
                self.keep(request, answer)
                return answer
            reasons += filter(None, [answer.reason])
        return None
