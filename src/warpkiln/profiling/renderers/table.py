"""A profile as plain text."""

from __future__ import annotations

import os
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...auditing.text import percent, plain, shortened

if TYPE_CHECKING:
    from ..model import Counts, Launch, Line, Profile

_FINDINGS, _LINES, _LAUNCHES, _WIDTH = 3, 12, 12, 110
_HEADINGS = ("Global sectors", "Ideal", "Shared wavefronts", "Ideal", "Local sectors", "Lanes active")


def render(profile: Profile) -> str:
    wasteful = [it for it in profile.lines if it.waste]
    lines = [
        it for it in profile.lines if it.global_requests or it.shared_requests or it.local_requests or it.is_estimate
    ]
    launches = sorted(Counter(profile.launches).items(), key=lambda pair: -pair[0].waste * pair[1])
    rows = [
        ("Line", *_HEADINGS),
        *((_place(it) + " ~" * it.is_estimate, *_figures(it)) for it in lines[:_LINES]),
        *_more(len(lines) - _LINES, "lines"),
        (),
        ("Launch", *_HEADINGS),
        *((_name(it, times), *_figures(it)) for it, times in launches[:_LAUNCHES]),
        *_more(len(launches) - _LAUNCHES, "launches"),
        *[("All launches", *_figures(profile))] * (len(profile.launches) > 1),
    ]
    notes = ["~ marks an estimate."] * any(it.is_estimate for it in lines[:_LINES]) + list(map(plain, profile.notes))
    parts = [verdict(profile), *map(_finding, wasteful[:_FINDINGS]), _aligned(rows), "\n".join(notes)]
    return "\n\n".join(filter(None, parts))


def verdict(counts: Counts) -> str:
    found = [f"{1 + counts.shared_excess:.2f}× the ideal wavefronts of shared memory"] * (counts.shared_excess > 0)
    found += [f"{1 + counts.global_excess:.2f}× the ideal sectors of global memory"] * (counts.global_excess > 0)
    return f"{', and '.join(found)}." if found else "No bank conflicts and no uncoalesced accesses."


def _finding(line: Line) -> str:
    advice = [
        textwrap.fill(plain(it.advice), _WIDTH, initial_indent="  ", subsequent_indent="  ")
        for it in line.examples
        if it.advice
    ]
    return "\n".join([f"{plain(str(line))}: {shortened(plain(line.text), _WIDTH)}", *advice])


def _place(line: Line) -> str:
    return f"{plain(os.path.basename(line.file))}:{line.line}"


def _name(launch: Launch, times: int) -> str:
    return f"{shortened(plain(launch.kernel), 40)} on {launch.target}" + f", each of {times:,}" * (times > 1)


def _figures(it: Counts) -> tuple[str, ...]:
    counts = it.global_sectors, it.ideal_global_sectors, it.shared_wavefronts, it.ideal_shared_wavefronts
    return *(f"{count:,}" if count else "-" for count in (*counts, it.local_sectors)), percent(it.active_share)


def _more(count: int, what: str) -> list[tuple[str]]:
    return [(f"and {count:,} more {what if count > 1 else ''}".rstrip(),)] if count > 0 else []


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(len(row[column]) for row in rows if len(row) > 1) for column in range(1 + len(_HEADINGS))]
    cells = ([(str.rjust if n else str.ljust)(cell, widths[n]) for n, cell in enumerate(row)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in cells)
