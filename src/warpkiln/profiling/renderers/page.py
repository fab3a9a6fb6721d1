"""A profile as one HTML file, in the audit's frame. Its script builds the page from JSON, and only as text."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from ...auditing.renderers.page import excerpts, template
from ...auditing.text import plain, shortened
from .table import verdict

if TYPE_CHECKING:
    from ..model import Counts, Launch, Line, Profile

_LONGEST_LINE = 400


def render(profile: Profile) -> str:
    launches = sorted(Counter(profile.launches).items(), key=lambda pair: -pair[0].waste * pair[1])
    data = {
        "launches": [_launch(it, times) for it, times in launches],
        "sources": excerpts((it.path, it.line) for it in profile.lines),
    }
    return template(__package__, "profile.html").render(
        command="profile",
        title=shortened(plain(", ".join(dict.fromkeys(it.kernel for it, _ in launches))), 200),
        verdict=verdict(profile).rstrip("."),
        status="failed" if profile.waste else "passed",
        data=data,
    )


def _launch(it: Launch, times: int) -> dict[str, Any]:
    report = it.report
    return {
        "name": plain(it.kernel),
        "target": it.target,
        "grid": it.grid,
        "block": it.block,
        "times": times,
        "notes": list(map(plain, it.notes)),
        "spills": report and report.spills,
        "registers": report and report.registers,
        "occupancy": report and report.occupancy and report.occupancy.fraction,
        "lines": list(map(_line, it.lines)),
        **_counts(it),
    }


def _line(it: Line) -> dict[str, Any]:
    examples = [vars(each) | {"array": plain(each.array), "advice": plain(each.advice)} for each in it.examples]
    return {
        "file": plain(it.file),
        "path": plain(it.path) if it.file != "PTX" else it.file,
        "line": it.line,
        "text": plain(it.text[:_LONGEST_LINE]),
        "isEstimate": it.is_estimate,
        "examples": examples,
        **_counts(it),
    }


def _counts(it: Counts) -> dict[str, Any]:
    return {
        "global": (it.global_requests, it.global_sectors, it.ideal_global_sectors),
        "shared": (it.shared_requests, it.shared_wavefronts, it.ideal_shared_wavefronts),
        "local": it.local_sectors,
        "active": it.active_share,
        "waste": it.waste,
    }
