"""The emulator gives a GPU's recorded answers for asynchronous copies, tensor maps, mbarriers and clusters."""

import numpy as np
import pytest
from emulator.conformance import answers, checking, copies

import warpkiln as wk


@pytest.mark.parametrize("case", copies.CASES, ids=lambda it: it.name)
def test_memory_ends_as_on_the_gpu(case):
    assert answers.differing("copies", checking.emulated(case)) == []


def store_over_the_end_of(array, **options):
    case = copies.tiled("store", "float32", (32,), (16,), (24,))
    ones, unused = np.ones(case.shared // 4, np.float32), np.zeros(4, np.float32)
    with wk.emulate("sm_90a", **options):
        case.kernel().launch(unused, ones, unused, unused, wk.TensorMap(array, (16,)), unused, grid=1, block=32)


def test_a_store_that_the_gpu_would_take_past_the_end_of_a_row_is_reported():
    with pytest.raises(wk.SimulationError, match=r"write of 12 bytes at byte 116 .* whole pieces of 16 bytes"):
        store_over_the_end_of(np.zeros(32, np.float32)[:29])


def test_unchecked_such_a_store_stays_within_the_array():
    whole = np.zeros(32, np.float32)
    store_over_the_end_of(whole[:29], checks={"bounds": False})
    assert whole.tolist() == [0] * 24 + [1] * 5 + [0] * 3


def test_each_case_has_one_answer():
    checking.assert_one_answer_each("copies", copies.CASES)


@pytest.mark.gpu
def test_the_gpu_gives_the_recorded_answers():
    assert checking.differing_on_gpu("copies", copies.CASES) == []
