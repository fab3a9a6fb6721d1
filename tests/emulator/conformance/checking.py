"""What the tests of each suite share."""

import pytest

import warpkiln as wk

from . import answers


def emulated(case):
    with wk.emulate("sm_90a"):
        return case.run()


def assert_one_answer_each(suite, cases):
    names = [name for it in cases for name in it.names]
    recorded = [*answers.digests(suite), *(answers.values().keys() & names)]
    assert sorted(names) == sorted(recorded), "record the answers again, as conformance/__init__.py says"


def differing_on_gpu(suite, cases):
    """The names whose recorded answers this GPU does not give. Inexact ones too are the same on every Hopper."""
    if wk.Device.current().target != wk.target("sm_90a"):
        pytest.skip("the answers are a Hopper GPU's")
    results = {name: it for case in cases for name, it in case.run().items()}
    inexact = [name for name in results if name in answers.INEXACT]
    changed = [it for it in inexact if answers.sample(it, results[it]).tobytes() != answers.values()[it].tobytes()]
    return answers.differing(suite, results) + changed
