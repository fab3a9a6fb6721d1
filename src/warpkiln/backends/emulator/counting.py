"""What a profiler needs of the emulator: a kernel's accesses, and a launch that counts them. See core/traffic/."""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

from ...arch import Target
from ...driver.api import Dim3, Launch, in_trial
from ..host.reports import Line
from . import native
from .image import Image, Kernel
from .places import source_lines

Kind = enum.IntEnum("Kind", "LOAD STORE ATOMIC COPY LOAD_TILES STORE_TILES LOAD_FRAGMENT STORE_FRAGMENT")
Form = enum.IntEnum("Form", "PLAIN ONE_LANE COUNTS SWAPS RETRIES TILES", start=0)


class Access(NamedTuple):
    """An instruction of the PTX."""

    instruction: int
    kind: Kind
    space: str
    width: int
    """The bytes for each lane."""
    used: int
    """How many of those are ever read."""
    block: int
    """Instructions with the same number run together."""
    base: int
    """Equal for those that add their offsets to the same register."""
    offset: int


class Outline(NamedTuple):
    accesses: list[Access]
    ptx_lines: list[int]
    """For each instruction."""
    sources: list[tuple[Line, ...]]
    """For each instruction, its source line and those that it was inlined at."""
    blocks_communicate: bool


class Lowering(NamedTuple):
    """The machine instructions for one access."""

    widths: tuple[int, ...]
    form: Form = Form.PLAIN


class Tally(NamedTuple):
    """The requests of one instruction to one space. From `excess` on, the fields describe the one that wasted most."""

    requests: int
    counted: int
    ideal: int
    excess: int
    width: int
    addresses: list[int | None]
    """None for a lane that took no part."""
    region: str


class Counts(NamedTuple):
    """Of one instruction."""

    executions: int
    lanes: int
    of_global: Tally | None
    of_shared: Tally | None
    of_local: Tally | None


class Pending(NamedTuple):
    """A launch that is ready to run."""

    launch: Launch
    cluster: Dim3
    target: Target
    image: Image
    kernel: Kernel
    start: Callable[[int, native.Profiling], Any]

    def outline(self) -> Outline:
        answer = self.image.ask(native.library().wk_outline, self.kernel.program)
        accesses = [Access(index, Kind(kind), *rest) for index, kind, *rest in answer["accesses"]]
        sources = source_lines(self.image.binary, answer["origins"], answer["locations"])
        return Outline(accesses, [line for line, _ in answer["origins"]], sources, bool(answer["blocks_communicate"]))

    def run(self, lowerings: Any, shifts: Sequence[tuple[int, int, int]], sampled_clusters: int) -> list[Counts]:
        """`lowerings` is from `packed`. A shift is an array's address and size, and by how much to lower it."""
        profiling = native.Profiling(lowerings, native.array_of(native.Shift, list(shifts)), len(shifts))
        rows = self.start(sampled_clusters, profiling)["counts"]
        return [Counts(executions, lanes, *(it and Tally(*it) for it in rest)) for executions, lanes, *rest in rows]


Profiler: TypeAlias = Callable[[Pending], None]

current: ContextVar[Profiler | None] = ContextVar("warpkiln_profiler", default=None)
"""It is handed each launch, and runs it."""
for_all_threads: list[Profiler] = []
"""The last of these serves where there is no current one."""


def profiler() -> Profiler | None:
    return None if in_trial.get() else current.get() or next(reversed(for_all_threads), None)


def packed(lowerings: dict[int, Lowering], instructions: int) -> Any:
    array = (native.Lowering * instructions)()
    for index, it in lowerings.items():
        array[index] = native.Lowering(it.form, it.widths)
    return array


def excess_wavefronts(addresses: Sequence[int | None], width: int, kind: Kind, form: Form) -> int:
    """Those that one request to shared memory would need beyond the ideal."""
    lanes = sum(1 << lane for lane, address in enumerate(addresses) if address is not None)
    access = native.Access(lanes, width, tuple(address or 0 for address in addresses))
    return int(native.library().wk_excess_wavefronts(ctypes.byref(access), kind, form))
