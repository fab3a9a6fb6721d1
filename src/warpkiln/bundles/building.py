"""From kernels, modules, tuners, plans and recordings to a bundle."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

from .. import arch
from ..arch import Target
from ..binary import bundle, formats
from ..builds import Build, Identity, recording
from ..builds.headers import Survey
from ..compilers import Request, Source, nvrtc, toolkit, versions
from ..compilers.request import HOST, StrPath
from ..errors import ArgumentError, BundleError
from ..runtime import ConfiguredKernel, Function, Kernel, Module, Variable
from ..runtime.budget import Budget
from ..tuning import results
from ..tuning.tuned import TunedKernel
from . import layouts
from .matrix import Matrix

log = logging.getLogger("warpkiln")


@dataclass
class _Wanted:
    """What one source must give for one target."""

    names: dict[str, set[Budget]] = field(default_factory=dict)
    whole: set[Budget] = field(default_factory=set)
    """The budgets of the modules that were given whole, and so want every kernel that is no template."""

    def copy(self) -> _Wanted:
        return _Wanted({name: set(budgets) for name, budgets in self.names.items()}, self.whole)


def build(
    items: Iterable[Any],
    *,
    targets: Iterable[Target | str],
    path: StrPath,
    executor: Executor | None = None,
    cuda: Iterable[int] | None = None,
) -> None:
    """Compiles `items` for every target, with no GPU, and writes them to `path` as one bundle.

    An item is a kernel, a host function, a variable, a whole module, a tuned kernel, a plan, or a recording's path.
    The compiles run on `executor`, whose workers need warpkiln and no shared disk, or else on local processes.
    `cuda` lists the major versions of CUDA to build NVIDIA's targets with, by default the one in use. With `[12, 13]`
    the bundle holds both builds, and each machine loads the newest that its driver can run.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise ArgumentError(
            f"executor must be a concurrent.futures.Executor, got {executor!r}; for Dask use client.get_executor()"
        )
    chosen = sorted({arch.target(target) for target in _listed(targets, "targets", "['sm_90a']")}, key=str)
    majors = _majors(cuda)
    destination = _check_destination(path)
    order = _Order(chosen)
    for item in _listed(items, "items", "[kernel]"):
        order.add(item)
    with Matrix(executor) as matrix:
        builds: dict[Source, list[tuple[Request, Build]]] = {}
        for major in majors:
            for request, built in order.build(matrix, major, _share(chosen, major, majors)):
                _check_version(request, built, is_required=cuda is not None)
                builds.setdefault(request.source, []).append((request, built))
        found = layouts.find(matrix, {request: built for pairs in builds.values() for request, built in pairs})
    units = {_sort_key(unit): unit for unit in (_unit(source, built, found) for source, built in builds.items())}
    tunings = [order.tunings[key] for key in sorted(order.tunings)]
    _write(destination, bundle.pack(bundle.Contents([units[key] for key in sorted(units)], tunings)))


class _Order:
    def __init__(self, targets: Sequence[Target]) -> None:
        self.targets = targets
        self.wanted: dict[tuple[Source, Target], _Wanted] = {}
        self.tunings: dict[tuple[str, str], Any] = {}

    def add(self, item: Any) -> None:
        if isinstance(item, str | os.PathLike):
            self._add_recording(item)
            return
        for target in self.targets:
            if isinstance(item, Module):
                self._want(item, target, _for(target, item.program.origin.batch.names())).whole.add(item.program.budget)
                continue
            for part in _parts(item, target):
                name = HOST + part.name if isinstance(part, Function) else part.name
                self._want(part.module, target, [name, *part.module.program.variables])
        for result in item.tuner.winners() if isinstance(item, TunedKernel) else ():
            self._add_tuning(result)

    def build(self, matrix: Matrix, cuda: int, targets: Sequence[Target]) -> Iterator[tuple[Request, Build]]:
        def job(source: Source, target: Target, names: Sequence[str]) -> Request:
            major = cuda if target.vendor == "nvidia" else None
            return Request(source, target, tuple(names), line_tables=False, cuda=major)

        # A source may define other kernels under another version.
        asked = {key: wanted.copy() for key, wanted in self.wanted.items() if key[1] in targets}
        # Only a compiler knows which kernels the macros and headers of a source define.
        whole = [key for key, wanted in asked.items() if wanted.whole]
        for request, built in matrix.build([job(*key, ()) for key in whole]).items():
            wanted = asked[request.source, request.target]
            for name in built.binary.kernel_names().values():
                # Of imported code every kernel is there already. A source's host code may instantiate dozens.
                if request.source.is_compiled or not re.match(r"_Z|[^(]*<", name):
                    wanted.names.setdefault(name, set()).update(wanted.whole)
            if not wanted.names:
                raise BundleError(
                    f"{request.source.name} yields no kernel for {request.target}; name a template's instances, "
                    "as in module.kernel('axpy<float, 256>') or -k 'axpy<float, 256>'"
                )

        plan = {key: [job(*key, names) for names in _groups(key[0], it.names)] for key, it in asked.items()}
        done = matrix.build([request for requests in plan.values() for request in requests])
        # A variable has one value, so the kernels of a module that has any must be in one image.
        for key, requests in plan.items():
            binaries = [done[request].binary for request in requests]
            if any(it.state or any(symbol.is_variable for symbol in it.symbols.values()) for it in binaries):
                plan[key] = [job(*key, sorted(asked[key].names))]
        done |= matrix.build([request for requests in plan.values() for request in requests if request not in done])

        for (source, target), requests in plan.items():
            for request in requests:
                binary = done[request].binary
                for name in request.names:
                    for budget in asked[source, target].names[name]:
                        budget.check(name, binary)
                yield request, done[request]

    def _want(self, module: Module, target: Target, names: Iterable[str]) -> _Wanted:
        if not module.program.origin.has_source:
            raise ArgumentError(f"{module!r} has no source to build from; give the kernel of a wk.Module")
        wanted = self.wanted.setdefault((module.program.origin.source, target), _Wanted())
        for name in names:
            wanted.names.setdefault(name, set()).add(module.program.budget)
        return wanted

    def _add_recording(self, path: StrPath) -> None:
        recorded = recording.read(path)
        for source, names in recorded.names.items():
            for target in self.targets:
                for name in _for(target, names):
                    self.wanted.setdefault((source, target), _Wanted()).names.setdefault(name, set())
        for fields in recorded.tunings:
            if (result := results.parse(fields)) is None:
                raise BundleError(f"the recording {path} has a tuning result that is damaged or too new; record again")
            self._add_tuning(result)

    def _add_tuning(self, result: results.Result) -> None:
        self.tunings[result.problem, result.kernel] = result.to_json()


def _parts(item: Any, target: Target) -> Sequence[Kernel | Function | Variable]:
    if isinstance(item, Kernel | Function | Variable):
        return [item]
    if isinstance(item, ConfiguredKernel):
        return [item.kernel]
    if isinstance(item, TunedKernel):
        return item.tuner.kernels(target)
    from ..algorithms import Plan

    if not isinstance(item, Plan):
        raise ArgumentError(
            f"a bundle takes kernels, functions, variables, modules, tuned kernels, plans and recordings, got {item!r}"
        )
    return item.kernels(target)


def _for(target: Target, names: Iterable[str]) -> list[str]:
    """Only NVIDIA's targets have host functions."""
    return [name for name in names if target.vendor == "nvidia" or not name.startswith(HOST)]


def _groups(source: Source, names: Iterable[str]) -> list[Sequence[str]]:
    """Each instance of a template is a job of its own. Any compile yields all the other kernels, so they are one.

    So are the host functions, which may share the host's variables.
    """
    groups: dict[str, list[str]] = {}
    for name in sorted(names):
        group = HOST if name.startswith(HOST) else name if "<" in name and not source.is_compiled else ""
        groups.setdefault(group, []).append(name)
    return list(groups.values())


def _majors(cuda: Iterable[int] | None) -> list[int]:
    """The newest first: a release that knows of one build only takes the first, and needs CUDA 13."""
    if cuda is None:
        return [toolkit.chosen().major]
    listed = _listed(cuda, "cuda", "[12, 13]")
    if wrong := [major for major in listed if type(major) is not int or major not in versions.MAJORS]:
        raise ArgumentError(f"the versions of CUDA to build with are 12 and 13, got {wrong[0]!r}")
    return sorted(set(listed), reverse=True)


def _share(targets: Sequence[Target], major: int, majors: Sequence[int]) -> Sequence[Target]:
    """The newest version builds every target. An older one adds those of NVIDIA's that it knows."""
    if major == majors[0]:
        return targets
    known = {target: nvrtc.find(major).supports(target) for target in targets if target.vendor == "nvidia"}
    for target in (target for target in known if not known[target]):
        log.warning("the bundle has no CUDA %d build for %s, which that version's NVRTC does not know", major, target)
    return [target for target in known if known[target]]


def _check_version(request: Request, built: Build, *, is_required: bool) -> None:
    """nvcc and imported code can be newer than what was asked for."""
    if request.cuda and (major := formats.cuda_major(built.binary.image) or 0) > request.cuda:
        problem = f"the code of {request.source.name} is CUDA {major}'s, which a CUDA {request.cuda} driver cannot run"
        step = "build that file with CUDA 12" if request.source.is_compiled else f"it needs nvcc, so {versions.NVCC_12}"
        if is_required:
            raise BundleError(f"{problem}: {step}")
        log.warning("%s: %s", problem, step)


def _unit(
    source: Source, builds: Sequence[tuple[Request, Build]], found: Mapping[Request, layouts.Layouts]
) -> bundle.Unit:
    survey, images = Survey(source), []
    for request, built in builds:
        survey.follow_inputs(built.inputs)
        binary = built.binary
        # Imported code keeps its own target, which may serve several of those that were asked for.
        image = bundle.Image(
            binary.target.name, built.compiler or "", binary.symbols, binary.state, binary.image, binary.library
        )._replace(layouts=found[request])
        images += [] if image in images else [image]
    traces = {b".debug_line", *(os.fsencode(folder + "/") for _, built in builds for folder in built.roots)}
    if not source.is_compiled and any(trace in image.data for image in images for trace in traces):
        log.warning(
            "the code of %s names this machine's folders, so another machine will build other bytes", source.name
        )
    headers = survey.headers()
    if not all(built.is_fresh() for _, built in builds):
        raise BundleError(f"a header of {source.name} changed during the build; build again")
    images.sort(key=lambda image: (image.target, sorted(image.symbols)))
    return bundle.Unit(source.name, *Identity.of(source), headers._asdict(), images)


def _sort_key(unit: bundle.Unit) -> str:
    return json.dumps([*unit[:-1], [(image.target, sorted(image.symbols)) for image in unit.images]], sort_keys=True)


def _listed(values: Iterable[Any], what: str, example: str) -> list[Any]:
    listed = [] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
    if not listed:
        raise ArgumentError(f"{what} must be a list with something in it, such as {example}, got {values!r}")
    return listed


def _check_destination(path: StrPath) -> str:
    """A build can take minutes, so what would stop the writing is looked for first."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"path must be a file's path, got {path!r}")
    real = os.path.realpath(path)
    if not os.access(os.path.dirname(real), os.W_OK) or (os.path.exists(real) and not os.path.isfile(real)):
        raise BundleError(f"cannot write {path}: it must be a file in a folder that exists and is writable")
    if os.path.exists(real) and not real.endswith(".wkb"):
        with open(real, "rb") as file:
            if not bundle.MAGIC.startswith(file.read(len(bundle.MAGIC))):
                raise BundleError(f"{path} exists and is no bundle, so it is left alone; choose another path")
    return real


def _write(path: str, data: bytes) -> None:
    if len(data) > bundle.MAX_BYTES:
        raise BundleError(f"the bundle would pass the limit of {bundle.MAX_BYTES >> 30} GiB; split it by target")
    draft = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.draft")
    try:
        with open(draft, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise BundleError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)
