"""What became of each candidate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .space import spell_config

Status = Literal["best", "slower", "ready", "wrong", "failed", "dropped"]

_ORDER = ("best", "slower", "ready", "wrong", "failed", "dropped")
_REASON_WIDTH = 120


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One candidate of a tuning search. A field is None if the candidate was eliminated before it was measured."""

    config: Mapping[str, Any]
    """The candidate's value for each name in the space."""
    status: Status
    """After timing, "best" or "slower"; after an audit alone, "ready". Otherwise "wrong" by the reference, "failed"
    to compile or launch, or "dropped" by the audit."""
    seconds: float | None = None
    """The median of its samples."""
    samples: int = 0
    """How many times it was timed."""
    registers: int | None = None
    """The registers of a thread."""
    spills: int | None = None
    """The number of spill instructions."""
    occupancy: float | None = None
    """The resident warps, as a fraction of a multiprocessor's maximum."""
    reason: str | None = None
    """Why it is wrong, failed or dropped."""


class Trials(list[Trial]):
    """A list, the fastest first, that prints as a table."""

    def rank(self) -> Trials:
        self.sort(key=lambda trial: (_ORDER.index(trial.status), trial.seconds or 0))
        return self

    def __repr__(self) -> str:
        if not self:
            return "no trials"
        heading = [*self[0].config, "status", "µs", "samples", "registers", "spills", "occupancy"]
        rows = [heading, *map(_cells, self)]
        widths = [max(len(row[column]) for row in rows) for column in range(len(heading))]
        reasons = ["", *(_gist(trial.reason or "") for trial in self)]
        lines = ("  ".join([*map(str.rjust, row, widths), reason]) for row, reason in zip(rows, reasons, strict=True))
        return "\n".join(line.rstrip() for line in lines)


def describe(config: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in spell_config(config).items())


def _cells(trial: Trial) -> list[str]:
    figures = (
        None if trial.seconds is None else f"{trial.seconds * 1e6:.1f}",
        trial.samples or None,
        trial.registers,
        trial.spills,
        None if trial.occupancy is None else f"{trial.occupancy:.0%}",
    )
    return [*spell_config(trial.config).values(), trial.status, *("" if it is None else str(it) for it in figures)]


def _gist(reason: str) -> str:
    """A compiler's message opens with what was compiled, which the row says already."""
    lines = reason.splitlines() or [""]
    line = next((line[line.index("error") :] for line in lines if "error" in line), lines[0])
    return line if len(line) <= _REASON_WIDTH else line[: _REASON_WIDTH - 3] + "..."
