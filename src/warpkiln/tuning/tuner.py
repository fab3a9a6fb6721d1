"""Finds the winner for a call, from this process, a bundle, the disk or a search, in that order."""

from __future__ import annotations

import dataclasses
import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..arch import Target
from ..arrays.libraries import describe
from ..binary import Parameter
from ..builds import Build, bundles, recording
from ..builds.headers import Survey
from ..compilers import DEVICE_CODE, Code
from ..compilers.request import PACKAGE
from ..driver import Device, api
from ..driver.stream import handle_of, outer_streams
from ..errors import ArgumentError, BundleError, CompileError, Error, LaunchError
from ..runtime import ConfiguredKernel, Kernel, structs
from ..runtime.loaded import Settings
from ..store import open_store
from . import results, trials, writes
from .candidates import Candidate, Maker, is_compiled, kernel_name, screen
from .progress import Progress
from .results import Result
from .search import Rules, Search
from .space import Space, spell, spell_config
from .trials import Trials

log = logging.getLogger("warpkiln")

_ROWS_IN_ERROR = 12
# Two searches at once would time each other.
_searching = threading.RLock()


class _Case(NamedTuple):
    """The calls that share a winner."""

    device: Device
    key: str
    dtypes: tuple[str, ...]


class _Winner(NamedTuple):
    config: dict[str, Any]
    kernel: Kernel
    result: Result


class Tuner:
    """What stands behind a `TunedKernel`."""

    def __init__(
        self, make: Callable[..., ConfiguredKernel | None], space: Space, key: Callable[..., Any] | None, rules: Rules
    ) -> None:
        self._make, self.space, self._key, self._rules = Maker(make), space, key, rules
        self._known: dict[_Case, list[_Winner]] = {}
        self._audited: dict[str, list[Kernel]] = {}
        self._promised: set[frozenset[int]] = set()
        self.trials = Trials()

    def tune(self, arguments: Sequence[Any]) -> dict[str, Any]:
        return dict(self._winner(arguments)[0].config)

    def audit(self, arguments: Sequence[Any], target: Target) -> Trials:
        candidates = self.candidates(arguments)
        with Progress(f"auditing {_title(candidates)}") as progress:
            for count, _ in enumerate(screen(candidates, target, DEVICE_CODE, exact=True), 1):
                progress.show(f"compiled {count} of {len(candidates)} candidates")
        self._audited.setdefault(target.name, []).extend(it.kernel for it in candidates if it.status == "ready")
        self.trials = Trials(it.trial() for it in candidates).rank()
        return self.trials

    def __repr__(self) -> str:
        return f"<TunedKernel over {', '.join(self.space.spelling())}>"

    def candidates(self, arguments: Sequence[Any]) -> list[Candidate]:
        return self._make.candidates(self.space.configs(), arguments)

    def parameters(self, arguments: Sequence[Any], target: Target, code: Code) -> tuple[Parameter, ...]:
        """The parameters of one candidate: one that is compiled already, or else the first that compiles.

        A framework plans around them, so from now on a winner that writes any other argument is an error.
        """
        candidates = self.candidates(arguments)
        kernels = [it.kernel for it in candidates if it.made]
        failure = next((it.error for it in candidates if it.error), None)
        at_hand = next((it for it in kernels if is_compiled(it, target, code)), None)
        for kernel in [at_hand] if at_hand else kernels:
            try:
                parameters = kernel.module.program.parameters(kernel.name, target, code)
            except (CompileError, BundleError) as error:
                failure = failure or error
            else:
                self._promised.add(writes.writable(parameters))
                return parameters
        assert failure
        raise failure

    def kernels(self, target: Target) -> list[Kernel]:
        winners = [winner.kernel for known in self._known.values() for winner in known]
        if not (kernels := [*winners, *self._audited.get(target.name, ())]):
            raise ArgumentError(
                f"{self!r} has no kernels for {target} yet; call it or its tune() on a GPU first, "
                f"or bundle all its candidates after audit(*arguments, target={target.name!r})"
            )
        return kernels

    def winners(self) -> list[Result]:
        return [winner.result for known in self._known.values() for winner in known]

    def resolve(self, arguments: tuple[Any, ...]) -> tuple[ConfiguredKernel, bool]:
        """The winner's launch, and whether it serves other arguments that look the same."""
        _, configured = self._winner(arguments)
        if self._promised:
            device, kernel = self._case(arguments).device, configured.kernel
            found = writes.writable(kernel.module.program.kernel(kernel.name, device).parameters)
            if not all(found <= promised for promised in self._promised):
                raise ArgumentError(
                    f"{kernel.name} writes an argument that is const in another candidate, whose signature a "
                    "framework was given; make the candidates agree on which pointers are const"
                )
        # Without an array the device is the current one, and a stream that `make` chose may be the current one too.
        return configured, Settings.of(configured).stream is None and bool(_arrays(arguments))

    def _winner(self, arguments: Sequence[Any]) -> tuple[_Winner, ConfiguredKernel]:
        case = self._case(arguments)
        if found := self._recall(case, arguments):
            return found
        with _searching:
            if not (found := self._recall(case, arguments)):
                winner, configured = found = self._find(case, arguments)
                self._known.setdefault(case, []).append(winner)
                configured.kernel.module.program.origin.batch.tentative.discard(configured.kernel.name)
                recording.note_tuning(winner.result.to_json())
        return found

    def _case(self, arguments: Sequence[Any]) -> _Case:
        arrays = list(map(describe, _arrays(arguments)))
        key = self._key(*arguments) if self._key else [array.shape for array in arrays]
        memory = api.active().memory
        if any(array.memory != memory for array in arrays):
            raise ArgumentError(
                "a tuned kernel's arrays must be on the host in the simulator, and on a GPU outside it; "
                "with no GPU, its audit(*arguments, target=...) compiles and audits the candidates"
            )
        device = Device(arrays[0].device) if arrays else Device.current()
        return _Case(device, spell(key, "the key"), tuple(array.dtype.name for array in arrays))

    def _recall(self, case: _Case, arguments: Sequence[Any]) -> tuple[_Winner, ConfiguredKernel] | None:
        """`make` may choose another kernel for another call of the same key, and that one has not been tried."""
        for winner in self._known.get(case, ()):
            configured = self._make(winner.config, arguments)
            if configured and (
                configured.kernel is winner.kernel or kernel_name(configured.kernel) == winner.result.kernel
            ):
                return winner, configured
        return None

    def _find(self, case: _Case, arguments: Sequence[Any]) -> tuple[_Winner, ConfiguredKernel]:
        device, candidates = case.device, self.candidates(arguments)
        made = [it for it in candidates if it.made]
        sources = {(it.kernel.module.program.origin.identity.source, _stem(it.kernel)) for it in made}
        hardware = device.name, device.sm_count
        problem = results.name_of(hardware, case.key, case.dtypes, self.space.spelling(), sorted(sources))

        for result, candidate in _matches(filter(None, map(results.parse, bundles.tunings(problem))), made):
            if self._holds(result, made):
                return _Winner(candidate.config, candidate.kernel, result), candidate.configured
        # The ranks of a job start together. One of them tunes, and all take its winner.
        with open_store().lock(f"tuning-{problem}"):
            earlier = _matches(results.stored(problem), made)
            for result, candidate in earlier:
                if self._holds(result, made) and result.suits(_toolchain(candidate.kernel, device)):
                    log.debug("found %s for %s on disk", trials.describe(candidate.config), _title(made))
                    return _Winner(candidate.config, candidate.kernel, result), candidate.configured
            best = self._search(case, arguments, candidates)
            result = self._result(problem, case, best, made)
            # A winner among those that happened to be at hand must not stand in the way of a full search.
            if all(it.had_a_chance for it in candidates):
                rows = (
                    dataclasses.asdict(dataclasses.replace(it, config=spell_config(it.config))) for it in self.trials
                )
                results.store(result, rows, [old for old, _ in earlier])
        return _Winner(best.config, best.kernel, result), best.configured

    def _holds(self, result: Result, candidates: Sequence[Candidate]) -> bool:
        if self._rules.reference and not result.checked:
            return False
        # A module from a bundle has no text, and no headers that could have changed.
        origins = {it.kernel.module.program.origin for it in candidates}
        pairs = ((result.headers.get(it.identity.source), it.source) for it in origins if it.has_source)
        return all(headers and not headers.change(source) for headers, source in pairs)

    def _search(self, case: _Case, arguments: Sequence[Any], candidates: Sequence[Candidate]) -> Candidate:
        device, title = case.device, _title(candidates)
        streams = (Settings.of(it.configured).stream for it in candidates if it.made)
        chosen = {handle_of(stream) for stream in streams if stream is not None}
        if any(device.backend.is_capturing(device.ordinal, it) for it in (*outer_streams(device), *chosen)):
            raise LaunchError(
                f"{title} has not been tuned for the key {case.key}, and nothing can be timed while a graph is being "
                "captured; call it, or its tune(), with such arguments before the capture"
            )
        log.info("tuning %s over %d candidates for the key %s on %s", title, len(candidates), case.key, device.name)
        began, token = time.perf_counter(), api.in_trial.set(True)
        try:
            with Progress(f"tuning {title}") as progress:
                best = Search(device, arguments, self._rules, progress).run(candidates)
        finally:
            api.in_trial.reset(token)
            self.trials = Trials(it.trial() for it in candidates).rank()
        if best is None:
            raise _no_winner(title, candidates, self.trials)
        log.info("tuned %s in %.1f s: %s", title, time.perf_counter() - began, trials.describe(best.config))
        for status in ("wrong", "failed"):
            if bad := [it for it in candidates if it.status == status and it.had_a_chance]:
                log.warning(
                    "%s: %d of %d candidates %s, as .trials shows. With %s: %s",
                    *(title, len(bad), len(candidates), "are wrong" if status == "wrong" else "failed"),
                    *(trials.describe(bad[0].config), bad[0].error),
                )
        if missed := [it for it in candidates if not it.had_a_chance]:
            log.warning(
                "%s: %d of %d candidates could not be tried, so the winner is not stored. The first: %s",
                *(title, len(missed), len(candidates), missed[0].error),
            )
        return best

    def _result(self, problem: str, case: _Case, best: Candidate, candidates: Sequence[Candidate]) -> Result:
        device = case.device
        surveys: dict[str, Survey] = {}
        for kernel, is_built in {it.kernel: it.binary is not None for it in candidates}.items():
            if (origin := kernel.module.program.origin).has_source:
                if (name := origin.identity.source) not in surveys:
                    surveys[name] = Survey(origin.source)
                if is_built:
                    surveys[name].follow_inputs(_build(kernel, device).inputs)
        return Result(
            problem=problem,
            kernel=kernel_name(best.kernel),
            config=spell_config(best.config),
            checked=self._rules.reference is not None,
            headers={name: survey.headers() for name, survey in surveys.items()},
            toolchain=_toolchain(best.kernel, device) or "",
            about={"device": device.name, "key": case.key, "kernel": best.kernel.name},
        )


def _arrays(arguments: Sequence[Any]) -> list[Any]:
    return [array for argument in arguments for array in structs.arrays_in(argument)]


def _matches(found: Iterable[Result], candidates: Sequence[Candidate]) -> list[tuple[Result, Candidate]]:
    """The results whose configuration still makes the kernel that won."""
    pairs = ((result, it) for result in found for it in candidates if spell_config(it.config) == result.config)
    return [(result, it) for result, it in pairs if kernel_name(it.kernel) == result.kernel]


def _build(kernel: Kernel, device: Device) -> Build:
    origin = kernel.module.program.origin
    return origin.build(origin.request(device.target, [kernel.name], device.backend.code))


def _toolchain(kernel: Kernel, device: Device) -> str | None:
    """The compiler and the vendor's headers. None if the binary comes ready-made, whatever this machine has."""
    built = _build(kernel, device)
    if built.compiler is None:
        return None
    users = len(kernel.module.program.origin.source.search_path)
    vendors = {
        root for root, folder in enumerate(built.roots) if root >= users and not folder.startswith(PACKAGE + "/")
    }
    headers = sorted({content for root, _, content, _ in built.inputs.files if root in vendors})
    return results.TOOLCHAIN + results.name_of(built.compiler, headers)


def _stem(kernel: Kernel) -> str:
    return re.split(r"[<(]", kernel.name)[0].strip()


def _title(candidates: Sequence[Candidate]) -> str:
    return next((_stem(it.kernel) for it in candidates if it.made), "the kernel")


def _no_winner(title: str, candidates: Sequence[Candidate], table: Trials) -> Error:
    """The error is of the kind that stopped the candidate that got furthest."""
    furthest = min(candidates, key=lambda it: (it.status != "wrong", it.binary is None, it.status != "failed"))
    assert furthest.error
    more = f"\nand {len(table) - _ROWS_IN_ERROR} more in .trials" if len(table) > _ROWS_IN_ERROR else ""
    advice = "\nIf that is only rounding, give autotune a tolerance=" if furthest.status == "wrong" else ""
    return type(furthest.error)(
        f"none of the {len(candidates)} candidates of {title} can be used.\n{Trials(table[:_ROWS_IN_ERROR])}{more}\n"
        f"With {trials.describe(furthest.config)}: {furthest.error}{advice}"
    )
