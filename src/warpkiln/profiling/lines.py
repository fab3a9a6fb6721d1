"""Adds up instructions' counts by source line."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ..auditing.sites import source_lines
from ..backends.emulator.counting import Counts, Form, Tally
from ..backends.host import reports
from . import advice
from .kernels import Prepared
from .model import COUNTS, Example, Line, by_waste, totals

_LANES_IN_SECTOR, _NEARLY_ALL_LANES = 8, 28


def of_launch(kernel: Prepared, counts: Sequence[Counts], scale: float, *, is_estimate: bool) -> tuple[Line, ...]:
    by_place: dict[reports.Line, dict[int, Counts]] = defaultdict(dict)
    for instruction, it in enumerate(counts):
        if it.executions:
            by_place[kernel.outline.sources[instruction][0]][instruction] = it
    return by_waste(_line(kernel, place, own, scale, is_estimate) for place, own in by_place.items())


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


def _line(kernel: Prepared, place: reports.Line, counts: dict[int, Counts], scale: float, is_estimate: bool) -> Line:
    total: Counter[str] = Counter()
    for instruction, it in counts.items():
        total.update(instructions=it.executions, active_lanes=it.lanes)
        is_estimate |= instruction in kernel.plan.unrolled and it.lanes < _NEARLY_ALL_LANES * it.executions
        if tally := it.of_global:
            total.update(global_requests=tally.requests, global_sectors=tally.counted, ideal_global_sectors=tally.ideal)
        if tally := it.of_shared:
            total.update(shared_requests=tally.requests, shared_wavefronts=tally.counted)
            total.update(ideal_shared_wavefronts=tally.ideal)
            is_estimate |= kernel.plan.lowerings[instruction].form == Form.RETRIES
        if tally := it.of_local:
            total.update(local_requests=tally.requests, local_sectors=tally.counted)
        for words in kernel.plan.spills.get(instruction, ()):
            total.update(local_requests=it.executions, local_sectors=words * -(-it.lanes // _LANES_IN_SECTOR))
    examples = (
        _example(kernel, "shared", {number: it.of_shared for number, it in counts.items() if it.of_shared}),
        _example(kernel, "global", {number: it.of_global for number, it in counts.items() if it.of_global}),
    )
    return Line(
        file=place.file,
        line=place.number,
        text=_text(kernel, place),
        path=place.path,
        is_estimate=is_estimate or not kernel.plan.estimates.isdisjoint(counts),
        examples=tuple(sorted(filter(None, examples), key=lambda it: -it.excess)),
        **{name: round(total[name] * scale) for name in COUNTS},
    )


def _example(kernel: Prepared, space: str, tallies: dict[int, Tally]) -> Example | None:
    """From the instruction that wastes most."""
    if not tallies:
        return None
    instruction = max(tallies, key=lambda it: (tallies[it].counted - tallies[it].ideal, tallies[it].counted))
    access, form = kernel.accesses[instruction], kernel.plan.lowerings[instruction].form
    callers = kernel.outline.sources[instruction][1:]
    return advice.example(space, tallies.pop(instruction), access, form, callers, list(tallies.values()))


def _text(kernel: Prepared, place: reports.Line) -> str:
    if place.file == "PTX":
        return place.text()
    if place.path not in kernel.texts:
        kernel.texts[place.path] = source_lines(place.path)
    return "".join(kernel.texts[place.path][place.number - 1 : place.number]).strip()
