"""The half of tuning that needs a device: checking the candidates, and racing them."""

from __future__ import annotations

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import native
from ..builds import recording
from ..driver import Device, Stream
from ..errors import ArgumentError, DriverError, Error, LaunchError, SimulationError
from .candidates import Candidate, reconfigure, screen
from .progress import Progress
from .timing import Stopwatch
from .trials import describe
from .writes import Mutates, Snapshot, Written, written

if TYPE_CHECKING:
    from .checking import Expectation

# Everyone starts with one sample, and a stage gives those left some more. Then whoever's best sample is further behind
# the leader's median than the margin leaves: noise only ever adds time, so one good sample is enough to stay.
_STAGES = ((1, 1.25), (3, 1.08), (6, 1.02), (20, 1.0))
_STAGE_SECONDS = 1.0
_EVENT_RESOLUTION = 1e-6


class Rules(NamedTuple):
    reference: Callable[..., Any] | None
    tolerance: float | None
    mutates: Mutates


class Search:
    """Runs on the caller's own arrays, which a tensor map or a struct may point to, and leaves them as they were."""

    def __init__(self, device: Device, arguments: Sequence[Any], rules: Rules, progress: Progress) -> None:
        self._device, self._arguments, self._rules, self._progress = device, arguments, rules, progress
        self._snapshot = Snapshot(device)
        self._expectations: dict[tuple[str, ...], list[Expectation]] = {}
        self._launches: dict[Candidate, Callable[[], None]] = {}
        self._culprit: Candidate | None = None
        self._idle: dict[Candidate, str] = {}
        """Candidates that are right only as long as their outputs were right before."""

    def run(self, candidates: Sequence[Candidate]) -> Candidate | None:
        try:
            with recording.paused(), Stream(device=self._device) as stream:
                try:
                    self._watch = Stopwatch(stream)
                    self._admit_all(candidates)
                    return self._race([it for it in candidates if it.status == "ready"])
                finally:
                    for candidate in self._launches:
                        native.forget(candidate.kernel)  # So that a recording hears of the next launch.
                    self._snapshot.restore()
        except DriverError as error:
            # After a fault every call fails, those that clean up too, so it is reported only here.
            if (culprit := self._culprit) is None:
                raise
            raise LaunchError(
                f"{culprit.kernel.name} with {describe(culprit.config)} faulted during tuning, and CUDA does not "
                f"recover from that within a process ({error.status}). Mend it or have make return None for it; "
                "wk.emulate() finds the line"
            ) from culprit.error

    def _admit_all(self, candidates: Sequence[Candidate]) -> None:
        """Checks each candidate and takes its first sample while the rest compile."""
        device, sharing = self._device, []
        with contextlib.closing(screen(candidates, device.target, device.backend.code, exact=False)) as screened:
            for count, candidate in enumerate(screened, 1):
                self._progress.show(f"compiled {count} of {len(candidates)} candidates")
                if candidate.status != "ready" or candidate.binary is None:
                    continue
                if candidate.binary.state or candidate.kernel.module.program.variables:
                    sharing.append(candidate)
                else:
                    self._admit(candidate)
        # Kernels that share variables go into one image, which is built once if it knows them all beforehand.
        tentative = [it.kernel for it in sharing if it.kernel.name in it.kernel.module.program.origin.batch.tentative]
        for kernel in tentative:
            kernel.module.program.origin.batch.tentative.discard(kernel.name)
        try:
            for candidate in sharing:
                self._admit(candidate)
        finally:
            for kernel in tentative:
                kernel.module.program.origin.batch.tentative.add(kernel.name)
        # If none is right from zeros, the kernel reads its outputs, and nothing can be learnt that way.
        if any(it.status == "ready" and it not in self._idle for it in candidates):
            for candidate, problem in self._idle.items():
                candidate.reject("wrong", LaunchError(problem))

    def _admit(self, candidate: Candidate) -> None:
        kernel, device = candidate.kernel, self._device
        with self._blaming(candidate):
            bound = kernel.module.program.kernel(kernel.name, device)
        if candidate.status != "ready":
            return
        outputs = written(bound, self._arguments, self._rules.mutates)
        for output in outputs:
            if output.array.memory != device.backend.memory or output.array.device != device.ordinal:
                raise ArgumentError(f"{kernel.name}: {output.label} must be on {device!r}, as the launch is")
            if output.array.readonly:
                raise ArgumentError(f"{kernel.name}: {output.label} must be writable, got a read-only array")
        self._snapshot.restore()
        launch = functools.partial(reconfigure(candidate.configured, kernel, None), *self._arguments)
        with self._blaming(candidate):
            self._snapshot.add([*(output.array.span for output in outputs), *kernel.module.program.state(device)])
            self._launches[candidate] = launch
            launch()
            device.synchronize()
        if candidate.status == "ready" and self._rules.reference:
            self._check(candidate, outputs)
        if candidate.status == "ready":
            self._sample(candidate)

    def _sample(self, candidate: Candidate) -> None:
        self._snapshot.restore()  # The time of a kernel that works in place depends on what it finds.
        with self._blaming(candidate):
            candidate.samples.append(self._watch.time(self._launches[candidate]))

    def _check(self, candidate: Candidate, outputs: Sequence[Written]) -> None:
        from .checking import expectations

        reference, tolerance, _ = self._rules
        launch, restore = self._launches[candidate], self._snapshot.restore
        # The reference comes after a launch has passed the arguments, so that a wrong one is reported as such.
        if reference and (labels := tuple(output.label for output in outputs)) not in self._expectations:
            restore()
            self._expectations[labels] = expectations(
                reference, self._arguments, outputs, self._device, tolerance, restore
            )
            launch()
        expected = self._expectations[labels]
        if problem := next(filter(None, (each.problem() for each in expected)), None):
            candidate.reject("wrong", LaunchError(problem))
        elif doubtful := [each for each in expected if each.is_met_already]:
            restore()
            for each in doubtful:
                each.clear()
            try:
                launch()
            except SimulationError:
                self._idle[candidate] = "it faults when its outputs start as zeros"
            else:
                if problem := next(filter(None, (each.problem() for each in doubtful)), None):
                    self._idle[candidate] = f"it leaves items as they were: starting from zeros, {problem}"

    def _race(self, field: list[Candidate]) -> Candidate | None:
        """Takes turns, so that a change in the device's clock touches all alike."""
        for rounds, margin in _STAGES:
            deadline = time.monotonic() + _STAGE_SECONDS
            for done in range(rounds):
                if done >= 2 and time.monotonic() > deadline:
                    break
                for candidate in field:
                    self._progress.show(f"timing {len(field)} candidate{'s' * (len(field) != 1)}")
                    candidate.status = "slower"
                    self._sample(candidate)
                field = [it for it in field if not it.error]
            if not field:
                return None
            leader = min(field, key=lambda it: statistics.median(it.samples))
            bar = margin * statistics.median(leader.samples) + _EVENT_RESOLUTION
            if len(field := [it for it in field if min(it.samples) <= bar]) == 1:
                break
        leader.status = "best"
        return leader

    @contextlib.contextmanager
    def _blaming(self, candidate: Candidate) -> Iterator[None]:
        try:
            yield
        except Error as error:
            lacks_memory = getattr(error.__cause__ or error, "status", None) == "CUDA_ERROR_OUT_OF_MEMORY"
            candidate.reject("failed", error, had_a_chance=not lacks_memory)
            try:
                self._device.synchronize()
            except DriverError:
                self._culprit = candidate
                raise
