"""Adds up instructions' counts by source line."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..auditing.sites import source_lines
from ..backends.emulator.counting import Counts, Form, Tally
from ..backends.host import reports
from . import advice
from .kernels import Prepared
from .model import COUNTS, Example, Line, by_waste, totals

_LANES_IN_SECTOR, _NEARLY_ALL_LANES = 8, 28
_TALLIES = (
    ("global_requests", "global_sectors", "ideal_global_sectors"),
    ("shared_requests", "shared_wavefronts", "ideal_shared_wavefronts"),
    ("local_requests", "local_sectors"),
)


def of_launch(
    kernel: Prepared, counts: Sequence[Counts], threads: int, scale: float, *, is_estimate: bool
) -> tuple[Line, ...]:
    """`threads` is how many ran, and `scale` how many times as many the grid has."""
    by_place: dict[reports.Line, dict[int, Counts]] = defaultdict(dict)
    for instruction, it in enumerate(counts):
        if it.executions:
            by_place[kernel.sources[instruction][0]][instruction] = it
    hoisted = set()
    for instruction, copies in kernel.plan.outside_loops.items():
        if (capped := _capped(counts[instruction], copies * threads)) is not None:
            by_place[kernel.sources[instruction][0]][instruction] = capped
            hoisted.add(kernel.sources[instruction][0])
    return by_waste(
        _line(kernel, place, own, scale, is_estimate or place in hoisted) for place, own in by_place.items()
    )


def _capped(counts: Counts, limit: int) -> Counts | None:
    """If a load had more lanes than its machine instructions can have, the assembler has hoisted it out of a loop."""
    tallies = counts.of_global, counts.of_shared, counts.of_local
    requests = sum(it.requests for it in tallies if it)
    if requests * counts.lanes <= limit * counts.executions:
        return None
    share = limit * counts.executions / (requests * counts.lanes)

    def scaled(it: Tally) -> Tally:
        requests, counted, ideal = (max(round(share * count), 1) for count in (it.requests, it.counted, it.ideal))
        return it._replace(requests=requests, counted=counted, ideal=ideal)

    return Counts(counts.executions, counts.lanes, *(it and scaled(it) for it in tallies))


def merged(lines: Iterable[Line]) -> tuple[Line, ...]:
    """One for each place, from those of several launches."""
    by_place: dict[tuple[str, int], list[Line]] = defaultdict(list)
    for it in lines:
        by_place[it.path, it.line].append(it)
    return by_waste(map(_sum, by_place.values()))


def _sum(lines: Sequence[Line]) -> Line:
    examples = sorted((example for it in lines for example in it.examples), key=lambda example: -example.excess)
    worst = {it.space: it for it in reversed(examples)}
    return dataclasses.replace(
        lines[0],
        is_estimate=any(it.is_estimate for it in lines),
        examples=tuple(it for it in examples if it is worst[it.space]),
        **totals(lines),
    )


def _line(kernel: Prepared, place: reports.Line, counts: dict[int, Counts], scale: float, is_unsure: bool) -> Line:
    total = dict.fromkeys(COUNTS, 0)
    plan, is_estimate = kernel.plan, not kernel.plan.estimates.isdisjoint(counts)
    for instruction, it in counts.items():
        total["instructions"] += it.executions
        total["active_lanes"] += it.lanes
        for tally, names in zip((it.of_global, it.of_shared, it.of_local), _TALLIES, strict=True):
            if tally:
                for name, count in zip(names, (tally.requests, tally.counted, tally.ideal), strict=False):
                    total[name] += count
                is_estimate |= is_unsure
                is_estimate |= instruction in plan.unrolled and it.lanes < _NEARLY_ALL_LANES * it.executions
        is_estimate |= bool(it.of_shared) and plan.lowerings[instruction].form == Form.RETRIES
        for words in plan.spills.get(instruction, ()):
            total["local_requests"] += it.executions
            total["local_sectors"] += words * -(-it.lanes // _LANES_IN_SECTOR)
    examples = (
        _example(kernel, "shared", {number: it.of_shared for number, it in counts.items() if it.of_shared}),
        _example(kernel, "global", {number: it.of_global for number, it in counts.items() if it.of_global}),
    )
    return Line(
        file=place.file,
        line=place.number,
        text=_text(kernel, place),
        path=place.path,
        is_estimate=is_estimate,
        examples=tuple(sorted(filter(None, examples), key=lambda it: -it.excess)),
        **{name: round(total[name] * scale) for name in COUNTS},
    )


def _example(kernel: Prepared, space: str, tallies: dict[int, Tally]) -> Example | None:
    """From the instruction that wastes most."""
    if not tallies:
        return None
    instruction = max(tallies, key=lambda it: (tallies[it].counted - tallies[it].ideal, tallies[it].counted))
    access, form = kernel.accesses[instruction], kernel.plan.lowerings[instruction].form
    callers = kernel.sources[instruction][1:]
    return advice.example(space, tallies.pop(instruction), access, form, callers, list(tallies.values()))


def _text(kernel: Prepared, place: reports.Line) -> str:
    if place.file == "PTX":
        return place.text()
    if place.path not in kernel.texts:
        kernel.texts[place.path] = source_lines(place.path)
    return "".join(kernel.texts[place.path][place.number - 1 : place.number]).strip()
