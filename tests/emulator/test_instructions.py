"""The emulator gives a GPU's recorded answers for arithmetic, conversions, atomics and warp collectives."""

import pytest
from emulator.conformance import answers, checking, errors, instructions
from emulator.conformance.forms import Batch


@pytest.mark.parametrize("batch", instructions.CASES, ids=lambda it: it.name)
def test_exact_instructions_give_the_gpus_bits(batch):
    assert answers.differing("instructions", checking.emulated(batch)) == []


@pytest.mark.parametrize("form", instructions.APPROXIMATE, ids=lambda it: it.name)
def test_approximate_instructions_are_near_the_gpus_results(form):
    ours = answers.sample(form.name, checking.emulated(Batch("", [form]))[form.name])
    limit, _ = errors.bound(errors.APPROXIMATE, form.name)
    assert errors.of_approximation(form, ours, answers.values()[form.name]) <= limit


def test_each_form_has_one_answer():
    checking.assert_one_answer_each("instructions", instructions.CASES)


@pytest.mark.gpu
def test_the_gpu_gives_the_recorded_answers():
    assert checking.differing_on_gpu("instructions", instructions.CASES) == []
