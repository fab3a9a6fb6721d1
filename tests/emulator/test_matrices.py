"""The emulator gives a GPU's recorded answers for the instructions of tensor cores."""

import pytest
from emulator.conformance import answers, checking, errors, matrices


@pytest.mark.parametrize("family", ["mma", "wmma", "wgmma", "ldmatrix", "stmatrix", "movmatrix"])
def test_layouts_and_exact_sums_are_the_gpus(family):
    cases = [it for it in matrices.CASES if it.name.startswith(f"{family}.")]
    assert cases
    assert [name for it in cases for name in answers.differing("matrices", checking.emulated(it))] == []


@pytest.mark.parametrize("case", matrices.SUMS, ids=lambda it: it.rounded.name)
def test_rounded_sums_are_near_the_gpus(case):
    name = case.rounded.name
    ours, magnitudes = (checking.emulated(it)[it.name] for it in (case.rounded, case.magnitudes))
    (limit,) = errors.bound(errors.SUMS, name)
    assert errors.of_sum(case.accumulator, ours, answers.values()[name], magnitudes) <= limit


def test_each_case_has_one_answer():
    checking.assert_one_answer_each("matrices", matrices.CASES)


@pytest.mark.gpu
def test_the_gpu_gives_the_recorded_answers():
    assert checking.differing_on_gpu("matrices", matrices.CASES) == []
