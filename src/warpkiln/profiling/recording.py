"""Runs each launch that the emulator hands over, whole or as a sample, and keeps its counts."""

from __future__ import annotations

import math
import operator
from collections import deque
from collections.abc import Callable

from ..arch import Target
from ..backends.emulator import counting, profiled
from ..backends.emulator.counting import Pending
from ..driver.api import Extent
from ..errors import ArgumentError, SimulationError
from . import lines
from .alignment import shifts
from .kernels import Prepared, prepared
from .model import Launch, Profile, totals

_ARRAYS_KEPT = 32


def profile(launches: Callable[[], object], target: str | Target = "sm_90a", *, blocks: int | None = None) -> Profile:
    """Calls `launches` in the emulator, and counts the memory traffic of every kernel that it launches.

    It needs no GPU, and the arrays are host arrays. With `blocks`, only so many blocks of each grid run, spread across
    it, and the counts are scaled to the whole grid. The kernels' outputs are then incomplete.
    """
    if not callable(launches):
        raise ArgumentError(f"profile takes a function, as in wk.profile(lambda: kernel.launch(...)), got {launches!r}")
    recorder = Recorder(blocks)
    with profiled(target, recorder):
        launches()
    if not recorder.launches:
        raise ArgumentError("the function launched no kernel in the emulator, so there is nothing to profile")
    return recorder.profile()


class Recorder:
    def __init__(self, blocks: int | None) -> None:
        if blocks is not None and (isinstance(blocks, bool) or not hasattr(blocks, "__index__") or blocks < 1):
            raise ArgumentError(f"blocks must be an integer of at least 1, or None for all, got {blocks!r}")
        self.launches: list[Launch] = []
        self._blocks = blocks and operator.index(blocks)
        self._outer = counting.profiler()
        self._unfinished: deque[tuple[str, Extent]] = deque(maxlen=_ARRAYS_KEPT)
        """The latest arrays that sampled launches could write. Holding them keeps their addresses from being reused."""

    def __call__(self, pending: Pending) -> None:
        launch, kernel = pending.launch, prepared(pending)
        all_blocks, in_cluster = math.prod(launch.grid), math.prod(pending.cluster)
        blocks, notes = self._sample(pending, kernel)
        sampled = blocks // in_cluster if blocks < all_blocks else 0
        earlier = next(
            (name for name, it in self._unfinished if any(_overlap(it, own) for own in launch.extents)), None
        )
        if earlier:
            notes.append(f"it shares an array with a sampled launch of {earlier}, whose output is incomplete")
        try:
            counts = pending.run(kernel.lowerings, shifts(launch.extents), sampled)
        except SimulationError as error:
            if sampled or earlier:
                error.args = (f"{error}\nThe blocks that `blocks` left out may be the cause; profile without it.",)
            raise
        if sampled:
            parameters = pending.image.binary.symbols[launch.name].parameters
            written = (it for it in launch.extents if it.writable and not parameters[it.argument].const)
            self._unfinished.extend((launch.name, it) for it in written)
        found = lines.of_launch(
            kernel, counts, blocks * math.prod(launch.block), all_blocks / blocks, is_estimate=bool(sampled or earlier)
        )
        self._keep(
            Launch(
                kernel=launch.name,
                target=pending.target.name,
                grid=launch.grid,
                block=launch.block,
                blocks_run=blocks,
                report=kernel.report(math.prod(launch.block), launch.dynamic_shared_bytes),
                lines=found,
                notes=tuple(f"{launch.name}: {it}." for it in (*notes, *kernel.notes)),
                **totals(found),
            )
        )

    def profile(self) -> Profile:
        notes = dict.fromkeys(note for it in self.launches for note in it.notes)
        found = lines.merged(line for it in self.launches for line in it.lines)
        return Profile(launches=tuple(self.launches), lines=found, notes=tuple(notes), **totals(found))

    def _keep(self, launch: Launch) -> None:
        self.launches.append(launch)
        if isinstance(self._outer, Recorder):
            self._outer._keep(launch)  # noqa: SLF001

    def _sample(self, pending: Pending, kernel: Prepared) -> tuple[int, list[str]]:
        """How many blocks to run, and what to say of that."""
        all_blocks, in_cluster = math.prod(pending.launch.grid), math.prod(pending.cluster)
        blocks = -(-(self._blocks or all_blocks) // in_cluster) * in_cluster
        if blocks >= all_blocks:
            return all_blocks, []
        if pending.launch.cooperative or kernel.outline.blocks_communicate:
            return all_blocks, [f"all {all_blocks:,} blocks ran, since they may wait for one another"]
        return blocks, [f"a sample of {blocks:,} of its {all_blocks:,} blocks ran, and the counts are scaled to all"]


def _overlap(one: Extent, other: Extent) -> bool:
    return one.address < other.address + (other.size or 1) and other.address < one.address + (one.size or 1)
