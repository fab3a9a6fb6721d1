"""The cached build.

A request's key leads to a record, which lists the latest builds of that request. A build's description names its
image and its inputs, and the first build whose inputs still hold is the answer. So two checkouts with different
headers share one cache without evicting each other.
"""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import time
from collections.abc import Sequence
from typing import Any

from .. import binary
from ..binary import signature
from ..binary.model import compiler_name
from ..compilers import toolkit
from ..compilers.request import HOST, Compiler, Output, Request, may_compile
from ..errors import CompileError
from ..store import Store, digest, open_store
from . import choice, descriptions, inputs
from .declarations import plain_kernels
from .inputs import Inputs
from .names import compile_names
from .providers import Build, Miss

log = logging.getLogger("warpkiln")

_BUILDS_KEPT = 8
_ATTEMPTS = 3
_DEVICE_RUNTIME = "_cuda_device_runtime_cu_"  # Linking for child launches brings in kernels of its own.


class Disk:
    """A miss means that a compiler has to run, and may."""

    def provide(self, request: Request) -> Build | Miss:
        jobs = _Jobs(request)
        if found := jobs.look_up():
            return found
        if not may_compile():
            raise CompileError(f"{jobs} needs compiling, since {jobs.why()}, and WARPKILN_NO_COMPILE forbids it")
        return Miss()


class Compile:
    """Runs a compiler, unless another process has just done so. The source's plain kernels go along."""

    def provide(self, request: Request) -> Build:
        jobs = _Jobs(request)
        # Any compile of a source yields all its plain kernels, so they share a lock. Instantiations build side by side.
        with jobs.store.lock(
            jobs.key("lock", sorted(name for name in request.names if "<" in name), request.target.name)
        ):
            return _Jobs(request).look_up() or jobs.compile()


def build(request: Request) -> Build:
    """The binary for `request`, from the cache or the compiler."""
    found = Disk().provide(request)
    return found if isinstance(found, Build) else Compile().provide(request)


def keep(request: Request, compiler: str, output: Output, seen: Inputs) -> Build:
    """Enters what a compiler made somewhere else, from headers that are known to equal `seen`."""
    jobs = _Jobs(request)
    job = jobs.job(compiler, choice.find(compiler, request))
    return jobs.remember(compiler, job.assemble(job.save(output, seen), output.image, output.library, cached=False))


class _Jobs:
    """A request's job for each compiler that may build it, and a record of the one that did if it was not the first."""

    def __init__(self, request: Request) -> None:
        self.request, self.store = request, open_store()
        source = request.source
        self._candidates = choice.candidates(request)
        self._jobs: dict[str, _Job] = {}
        self._digest = digest(source.data)
        # Text without a file gets one in the cache, for profilers and debuggers to show.
        self._copy = self.store.file_name(source.data, source.name) if source.folder is None else None
        self._path = self.store.path(self._copy) if self._copy else os.path.join(source.folder or "", source.name)

    def __str__(self) -> str:
        return describe(self.request)

    def key(self, *purpose: object) -> str:
        source = self.request.source
        settings = source.defines, source.options, source.choices, self.request.line_tables, self._candidates
        # One NVRTC may fail on what the other builds.
        cuda = ["CUDA 12"] * ((self.request.cuda or toolkit.chosen().major) == 12)
        return digest(json.dumps([purpose, source.name, self._digest, settings, *cuda]).encode())

    def job(self, name: str, compiler: Compiler) -> _Job:
        if name not in self._jobs:
            self._jobs[name] = _Job(self.request, self.store, compiler, self._path, self._copy)
        return self._jobs[name]

    def look_up(self) -> Build | None:
        # Finding a compiler takes time, so the second is asked only if it has ever been needed.
        names = self._candidates if self._second_build() else self._candidates[:1]
        for name, compiler in choice.installed(self.request, names):
            if found := self.job(name, compiler).look_up():
                return found
        if not self._jobs and not any(choice.installed(self.request, self._candidates)):
            choice.find(self._candidates[-1] if "nvrtc" not in self._candidates else "nvrtc", self.request)
        return None

    def why(self) -> str:
        jobs = sorted(self._jobs.values(), key=lambda job: job.reason is None)
        return jobs[0].why() if jobs else "it is not in the cache"

    def compile(self) -> Build:
        def attempt(name: str, compiler: Compiler) -> Build:
            job = self.job(name, compiler)
            return self.remember(name, job.look_up() or job.compile())

        try:
            return choice.first_that_can(self.request, self._path, self._order(), attempt)
        except CompileError as error:
            shown = str(error).replace(self._path, self.request.source.name if self._copy else self._path)
            raise CompileError(f"cannot compile {self}:\n{shown}") from None

    def remember(self, name: str, built: Build) -> Build:
        if name != self._candidates[0]:
            self.store.put_record(self.key("choice"), [self._jobs[name].description])
        return built

    def _second_build(self) -> str | None:
        records = self.store.records(self.key("choice")) if len(self._candidates) > 1 else ()
        return next((name for record in records for name in descriptions.names(record)), None)

    def _order(self) -> Sequence[str]:
        """The first compiler is spared a source that it has failed on, so long as the headers are the same."""
        if earlier := self._second_build():
            for name, compiler in choice.installed(self.request, self._candidates[1:]):
                if self.job(name, compiler).has_same_inputs(earlier):
                    return self._candidates[::-1]
        return self._candidates


def describe(request: Request) -> str:
    names = f" ({', '.join(name.removeprefix(HOST) for name in request.names)})" if request.names else ""
    return f"{request.source.name}{names} for {request.target}"


class _Job:
    def __init__(self, request: Request, store: Store, compiler: Compiler, path: str, copy: str | None) -> None:
        source = request.source
        self.request, self.store, self.compiler, self.path, self.copy = request, store, compiler, path, copy
        self.description: str | None = None
        """The name of the file that describes the build, once there is one."""
        self.roots = [*source.search_path, *self.compiler.include_dirs]
        self.reason: str | None = None
        self.facts = {
            "the source": digest(source.data),
            "the compiler": self.compiler.identity,
            "the target": request.target.name,
            "the defines": list(source.defines),
            "the options": list(source.options),
            "the warp size": source.warp_size,
            "the libraries": list(source.libraries),
            "the line tables": request.line_tables,
            "the include folders": [source.folder is not None, len(source.include_dirs)],
        }

    def __str__(self) -> str:
        return describe(self.request)

    def key(self, names: Sequence[str]) -> str:
        return digest(json.dumps([self.request.source.name, self.facts, sorted(names)]).encode())

    def look_up(self) -> Build | None:
        for record in self.store.records(self.key(self.request.names)):
            for name in descriptions.names(record):
                if found := self._open(name):
                    log.debug("found %s in the cache", self)
                    self._keep_source()
                    return found
        return None

    def has_same_inputs(self, description: str) -> bool:
        found = descriptions.read(self.store.file(description))
        return bool(found and Inputs(*found["inputs"]).edit(self.roots) is None)

    def why(self) -> str:
        if self.reason:
            return self.reason
        for earlier in filter(lambda record: isinstance(record, dict), self.store.records(self._history_key())):
            if changed := [fact for fact, value in self.facts.items() if earlier.get(fact) != value]:
                return f"{' and '.join(changed)} changed"
            return "its cache entry is damaged or was evicted"
        return "it is not in the cache"

    def compile(self) -> Build:
        log.info("compiling %s, since %s", self, self.why())
        self._keep_source()
        names, also = self.request.names, self.request.also
        if not all(name.startswith(HOST) for name in names):
            also = (*also, *plain_kernels(self.request.source.text))
        previous = None
        for _ in range(_ATTEMPTS):
            started = time.time_ns()
            output = compile_names(self.compiler, self.request, also, self.path)
            seen, settled = inputs.observe(self.request.source, self.roots, output.headers, started)
            # Times in the future come from a file server's clock. Seeing the same files twice settles that.
            contents = [file[:3] for file in seen.files], seen.lookups
            if settled or (contents == previous and len(seen.files) >= len(output.headers)):
                return self.assemble(self.save(output, seen), output.image, output.library, cached=False)
            previous = contents
            log.info("compiling %s again, since a header changed while the compiler ran", self)
        raise CompileError("its headers keep changing while the compiler runs")

    def _open(self, name: str) -> Build | None:
        if description := descriptions.read(self.store.file(name)):
            if change := Inputs(*description["inputs"]).change(self.roots):
                self.reason = self.reason or change
                return None
            library = self.store.file(description["library"]) if description.get("library") else b""
            if (image := self.store.file(description["image"])) and library is not None:
                self.description = name
                return self.assemble(description, image, library, cached=True)
        self.reason = self.reason or "its cache entry is damaged or was evicted"
        return None

    def save(self, output: Output, seen: Inputs) -> dict[str, Any]:
        request, store = self.request, self.store
        label = f"{request.source.name}.{request.target}"
        description = {
            "facts": self.facts,
            "path": self.path,
            "image": store.put_file(output.image, f"{label}.bin"),
            "library": store.put_file(output.library, f"{label}.so") if output.library else None,
            "log": output.log,
            "symbols": output.symbols,
            "state": output.state,
            "inputs": seen,
        }
        name = self.description = store.put_file(json.dumps(description).encode(), f"{label}.json")
        # A kernel by itself should not bring a library with it.
        singles = [symbol for symbol in output.symbols if symbol.startswith(HOST) == bool(output.library)]
        for key in {self.key(request.names), *(self.key([symbol]) for symbol in singles)}:
            older = [entry for entry in descriptions.names(next(store.records(key), [])) if entry != name]
            store.put_record(key, [name, *older][:_BUILDS_KEPT])
        store.put_record(self._history_key(), self.facts)
        return description

    def assemble(self, description: dict[str, Any], image: bytes, library: bytes, *, cached: bool) -> Build:
        seen = Inputs(*description["inputs"])
        folders = sorted(zip(seen.roots, self.roots, strict=True), key=lambda pair: -len(pair[0]))
        read = binary.read(image, self.request.target)
        compiled = dataclasses.replace(
            read,
            kernels={symbol: used for symbol, used in read.kernels.items() if _DEVICE_RUNTIME not in symbol},
            symbols={name: signature.decode(*symbols) for name, symbols in description["symbols"].items()},
            state=tuple(description["state"]),
            log=self._shown(description["log"], description["path"]),
            cached=cached,
            moved=((description["path"], self.path), *folders),
            compiler=compiler_name(self.compiler.identity),
            library=library,
        )
        return Build(compiled, seen, self.roots, self.compiler.identity)

    def _shown(self, messages: str, path: str) -> str:
        return messages.replace(path, self.request.source.name if self.copy else self.path)

    def _keep_source(self) -> None:
        if self.copy and self.store.file(self.copy) is None:
            self.store.put_file(self.request.source.data, self.request.source.name)

    def _history_key(self) -> str:
        """Leads to the facts of the last build of the same names, only so that the log can tell what changed."""
        return digest(json.dumps(["history", self.request.source.name, self.request.names]).encode())
