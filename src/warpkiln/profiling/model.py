"""What a profile holds. The fields are those of the JSON."""

from __future__ import annotations

import math
import numbers
import operator
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ..auditing import Report
from ..auditing.text import plain, write
from ..errors import ArgumentError, AuditError

_LINES_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class Counts:
    """A request is one machine instruction of one warp. A profile, its launches and their lines all have these."""

    global_requests: int = 0
    """Loads, stores, atomics and `cp.async` copies that reach global memory."""
    global_sectors: int = 0
    """The 32-byte sectors that those requests touch."""
    ideal_global_sectors: int = 0
    """The sectors that they would touch if each request's bytes were contiguous and aligned."""
    shared_requests: int = 0
    """Requests to shared memory, `ldmatrix` and `stmatrix` among them."""
    shared_wavefronts: int = 0
    """The passes through shared memory's 32 banks that those requests take."""
    ideal_shared_wavefronts: int = 0
    """The passes that they would take with no bank conflicts."""
    local_requests: int = 0
    """Requests to local memory, for spills and for arrays that do not stay in registers."""
    local_sectors: int = 0
    """The sectors that those touch."""
    instructions: int = 0
    """The PTX instructions that warps executed."""
    active_lanes: int = 0
    """The lanes that took part, summed over those instructions."""

    @property
    def global_excess(self) -> float:
        """`global_sectors / ideal_global_sectors - 1`, or 0 if there are none."""
        return _excess(self.global_sectors, self.ideal_global_sectors)

    @property
    def shared_excess(self) -> float:
        """`shared_wavefronts / ideal_shared_wavefronts - 1`, or 0 if there are none."""
        return _excess(self.shared_wavefronts, self.ideal_shared_wavefronts)

    @property
    def active_share(self) -> float:
        """The share of a warp's 32 lanes that take part in an average instruction."""
        return self.active_lanes / (32 * self.instructions) if self.instructions else 0.0

    @property
    def waste(self) -> int:
        """The sectors and the wavefronts beyond the ideal, added up."""
        return self.global_sectors + self.shared_wavefronts - self.ideal_global_sectors - self.ideal_shared_wavefronts


COUNTS = tuple(it.name for it in fields(Counts))


@dataclass(frozen=True)
class Example:
    """The request of a line that wasted most in one kind of memory."""

    space: str
    """Either "global" or "shared"."""
    array: str
    width: int
    """The bytes for each lane."""
    offsets: tuple[int | None, ...]
    """Each lane's byte in shared memory, or from the request's first sector. None for a lane that took no part."""
    excess: int
    advice: str
    """The pattern and what to try. Empty if nothing was wasted."""


@dataclass(frozen=True, kw_only=True)
class Line(Counts):
    """One line of the source. Code from the toolkit's headers counts for the line that called it."""

    file: str
    line: int
    text: str
    is_estimate: bool = False
    """Whether the machine code, or the blocks that did not run, may give other counts."""
    examples: tuple[Example, ...] = ()
    path: str = field(default="", repr=False)
    """Where the file can be read. For a source that was given as text, that is in the cache."""

    @property
    def advice(self) -> str:
        """What pattern wastes memory traffic here, and what to try. Empty if none does."""
        return " ".join(it.advice for it in self.examples if it.advice)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, kw_only=True)
class Traffic(Counts):
    """The counts of some launches, by line."""

    lines: tuple[Line, ...] = field(repr=False)
    """Every line that ran, the most wasteful first."""
    notes: tuple[str, ...] = ()
    """What limits the counts, such as that a grid was sampled."""

    def require(self, *, max_shared_excess: float | None = None, max_global_excess: float | None = None) -> None:
        """Raises `AuditError` if the totals are over a limit. An excess is counted / ideal − 1, so 0.25 is 25% more."""
        if found := violations(self, max_shared_excess, max_global_excess):
            raise AuditError("\n".join(found))


@dataclass(frozen=True, kw_only=True)
class Launch(Traffic):
    """One launch of one kernel."""

    kernel: str
    target: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    blocks_run: int
    """If these are fewer than the grid's, the counts are scaled to the whole."""
    report: Report | None = field(repr=False)
    """The audit of its machine code, if there is any."""


@dataclass(frozen=True, kw_only=True)
class Profile(Traffic):
    """What `profile` returns: the totals of all launches, and the same by line and by launch. It prints as a table."""

    launches: tuple[Launch, ...] = field(repr=False)
    """In order. Each has `kernel`, `target`, `grid`, `block`, `blocks_run`, the counts, `lines` and `require`."""

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Writes a page that needs no other file. It shows the source lines that ran, and a few around them."""
        from .renderers import page

        write(path, page.render(self))

    def __str__(self) -> str:
        from .renderers import table

        return table.render(self)


def totals(parts: Iterable[Counts]) -> dict[str, Any]:
    parts = list(parts)
    return {name: sum(getattr(it, name) for it in parts) for name in COUNTS}


def by_waste(lines: Iterable[Line]) -> tuple[Line, ...]:
    def rank(it: Line) -> tuple[int, int, str, int]:
        return -it.waste, -(it.global_sectors + it.shared_wavefronts + it.local_sectors), it.file, it.line

    return tuple(sorted(lines, key=rank))


def check_limit(name: str, limit: float | None) -> None:
    if limit is not None and (isinstance(limit, bool) or not isinstance(limit, numbers.Real) or not limit >= 0):
        raise ArgumentError(
            f"{name} must be a number of at least 0, such as 0.25 for 25% above the ideal, got {limit!r}"
        )


def violations(traffic: Traffic, max_shared_excess: float | None, max_global_excess: float | None) -> list[str]:
    found = []
    for space, unit, limit in ("shared", "wavefronts", max_shared_excess), ("global", "sectors", max_global_excess):
        check_limit(f"max_{space}_excess", limit)
        counted, ideal = amounts(traffic, space)
        excess = _excess(counted, ideal)
        if limit is not None and excess > limit and not math.isclose(excess, limit, rel_tol=1e-12):
            headline = f"{counted:,} {unit} of {space} memory where {ideal:,} would do, an excess of {excess:.3g}"
            found.append("\n".join([f"{headline}; the limit is {limit:g}", *_to_blame(traffic.lines, space)]))
    return found


def amounts(counts: Counts, space: str) -> tuple[int, int]:
    """What was counted, and the ideal."""
    if space == "shared":
        return counts.shared_wavefronts, counts.ideal_shared_wavefronts
    return counts.global_sectors, counts.ideal_global_sectors


def _to_blame(lines: Sequence[Line], space: str) -> list[str]:
    wasteful = [(it, example) for it in lines for example in it.examples if example.space == space and example.excess]
    wasteful.sort(key=lambda pair: operator.sub(*amounts(pair[0], space)), reverse=True)
    return [
        plain(f"  {line}{' (an estimate)' * line.is_estimate}: {example.advice}")
        for line, example in wasteful[:_LINES_NAMED]
    ]


def _excess(counted: int, ideal: int) -> float:
    return (counted - ideal) / ideal if ideal else 0.0
