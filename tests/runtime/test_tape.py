"""The arithmetic that is traced in Python must come out the same in C, for every value that passes its guards."""

import math
import operator
import struct

import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import warpkiln as wk
from warpkiln.runtime import sequences
from warpkiln.runtime.sequences import Draft, Record, Replay, Role

MODULE = wk.Module("struct Box { long long n; }; __global__ void take(Box box) {}")
BOX = np.zeros((), [("n", "i8")])[()]
FUNCTIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    "least": sequences.least,
    "most": sequences.most,
    "divide": lambda a, b: a // sequences.most(b, 1),
    "divide up": lambda a, b: sequences.cdiv(a, sequences.most(b, 1)),
    "remainder": lambda a, b: a % sequences.most(b, 1),
    "left": lambda a, b: a << b % 5,
    "right": lambda a, b: a >> b % 70,
    "bits": lambda a, b: (a * a).bit_length(),
    "min": min,
    "branch": lambda a, b: a + 1 if a >= b or not b else b - 2,
    "equal": lambda a, b: int((a, 1) == (b, 1)) + (a in {3, 4}),
    "escapes": lambda a, b: len(range(a % 4)) + len(f"{b}"),
}
trees = st.recursive(
    st.sampled_from("xyz") | st.integers(-3, 9),
    lambda inner: st.tuples(st.sampled_from(list(FUNCTIONS)), inner, inner),
    max_leaves=6,
)


def value_of(tree, numbers):
    if isinstance(tree, tuple):
        return FUNCTIONS[tree[0]](*(value_of(it, numbers) for it in tree[1:]))
    return numbers.get(tree, tree)


class Calculator(Replay):
    def __init__(self, tree):
        super().__init__("calculator", [Role.ARRAYS], dict.fromkeys("xyz", Role.NUMBERS))
        self.tree, self.traces = tree, 0

    def _sequence(self, tape, arguments, keywords, arrays):
        self.traces += 1
        draft = Draft(tape, wk.Device(0), [arrays[0].slot], 0, arrays[0].value)
        result = value_of(self.tree, {name: it.slot for name, it in keywords.items()})
        draft.add_launch(MODULE.kernel("take"), [Record(BOX, {"n": result})], grid=1, block=1)
        return draft.finish([0], [], None, as_tuple=False)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(trees, st.lists(st.fixed_dictionaries(dict.fromkeys("xyz", st.integers(-40, 40))), min_size=2, max_size=8))
def test_c_gives_what_python_would(recorder, tree, calls):
    calculator, array = Calculator(tree), wk.empty(1)
    assume(all(abs(value_of(tree, numbers)) < 1 << 40 for numbers in calls))
    for numbers in calls:
        assert calculator(array, **numbers) is array
        assert struct.unpack("q", recorder.last.arguments[0]) == (value_of(tree, numbers),)


def test_only_a_branch_makes_another_class(recorder):
    array = wk.empty(1)
    for tree, classes in (("least", "x", 50), 1), (("min", "x", 50), 2):
        calculator = Calculator(tree)
        for x in range(100):
            calculator(array, x=x)
        assert calculator.traces == classes


def test_the_classes_in_use_outlast_any_number_of_others(recorder):
    calculator, array = Calculator(("escapes", 0, "x")), wk.empty(1)
    for x in range(1, 700):
        calculator(array, x=0)
        calculator(array, x=x)
    assert calculator.traces == 700
    calculator(array, x=1)
    assert calculator.traces == 701


def test_arithmetic_on_plain_integers_is_pythons():
    assert [sequences.cdiv(n, 4) for n in range(-5, 6)] == [math.ceil(n / 4) for n in range(-5, 6)]
    assert [sequences.log2_up(n) for n in range(1, 10)] == [math.ceil(math.log2(n)) for n in range(1, 10)]
