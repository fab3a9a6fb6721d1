"""The counts, against those that Nsight Compute gave on a GPU."""

import functools
import json

import pytest
from profiling.nsight import COUNTS, METRICS, cases, patterns

import warpkiln as wk

RECORDED = json.loads(COUNTS.read_text())
# docs/profiler.md says why these differ.
MISSES = {"histogram of floats, shared", "sparse product"}
MISSED_PATTERNS = {"lds128": 13, "ldgsts32": 3, "ldgsts64": 3, "ldgsts128_bypass": 10}


@functools.cache
def profile_of(name):
    return wk.profile(functools.partial(cases.launch, name))


@pytest.mark.parametrize("name", sorted(cases.CASES.keys() - MISSES))
def test_a_kernels_totals_are_within_two_percent(name):
    counted = [getattr(profile_of(name), metric) for metric in METRICS]
    if name == "spills":  # Another release of the assembler may spill more or less.
        assert counted.pop() == pytest.approx(RECORDED[name][4], rel=0.25)
    assert counted == pytest.approx(RECORDED[name][: len(counted)], rel=0.02)


@pytest.mark.parametrize("name", sorted(MISSES))
def test_a_miss_is_marked_as_an_estimate(name):
    assert profile_of(name).lines[0].is_estimate
    assert [getattr(profile_of(name), metric) for metric in METRICS] == pytest.approx(RECORDED[name], rel=0.2)


def test_what_is_clean_is_not_called_wasteful_and_the_rest_is():
    for name in cases.CASES:
        sectors, ideal_sectors, wavefronts, ideal_wavefronts, _ = RECORDED[name]
        wastes = profile_of(name).global_excess > 0, profile_of(name).shared_excess > 0
        assert wastes == (sectors > ideal_sectors, wavefronts > ideal_wavefronts), name


@pytest.mark.parametrize("form", patterns.FORMS)
def test_each_pattern_of_lanes_costs_what_was_recorded(form):
    lines = [it for it in wk.profile(patterns.prepare(form)).lines if it.text.startswith("ACCESS")]
    missed = []
    for line, recorded, slots in zip(
        sorted(lines, key=lambda it: it.line), RECORDED[form].split(), patterns.slots(form), strict=True
    ):
        is_race = form == "ldgsts128_bypass" and len(set(slots[0])) < 32
        if not is_race and ",".join(str(getattr(line, metric)) for metric in list(METRICS)[:4]) != recorded:
            missed.append(slots.tolist())
    assert len(missed) <= MISSED_PATTERNS.get(form, 0), missed
