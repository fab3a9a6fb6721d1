"""The quick path must give each call the kernel that `make` would, and ask `make` only about what is new."""

import ctypes
import gc
import weakref

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

import warpkiln as wk
from warpkiln import native
from warpkiln.tuning import appearance


class Asker(native.Dispatcher):
    _appearance = staticmethod(appearance.appearance)

    def _resolve(self, arguments):
        return lambda *_: None, True


def alike(first, second):
    asker = Asker()
    kernel = native.dispatch(asker, *first)
    native.dispatch(asker, "something else")
    return native.dispatch(asker, *second) is kernel


scalars = st.none() | st.booleans() | st.integers() | st.integers(0, 12) | st.sampled_from([0.0, -0.0, 1.0, 1 << 70])


@hypothesis.settings(max_examples=300)
@hypothesis.given(st.lists(scalars, max_size=3), st.lists(scalars, max_size=3))
def test_scalars_are_alike_only_if_they_are_the_same(first, second):
    assert alike(first, first) and alike(first, second) == (repr(first) == repr(second))


def variants(xp):
    """No two are alike."""
    base = xp.zeros(512, dtype=xp.float32)
    square = base[:16].reshape(4, 4)
    arrays = [base[:16], base[:17], base[1:17], base[:32:2], square, square.T, base[:16].reshape(2, 8)]
    return [*arrays, base.view(xp.int32)[:16], wk.pointer(base[:16])], base[256:272]


def check_arrays(xp):
    different, like_the_first = variants(xp)
    for first in different:
        assert [alike([first], [second]) for second in different] == [first is second for second in different]
    assert alike(different[:1], [like_the_first])


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_arrays_differ_by_type_shape_strides_and_alignment_alone(library):
    check_arrays(__import__(library))


@pytest.mark.gpu
def test_cupys_arrays_do_too(cupy):
    check_arrays(cupy)


def test_own_arrays_differ_by_type_shape_and_device(recorder):
    different = [wk.empty(4), wk.empty(5), wk.empty((4, 1)), wk.empty(4, "int32"), wk.empty(4, device=1)]
    for first in different:
        assert [alike([first], [second]) for second in different] == [first is second for second in different]
    assert alike(different[:1], [wk.empty(4)])


def test_other_values_differ_by_their_bytes():
    class Pair(ctypes.Structure):
        _fields_ = (("a", ctypes.c_int), ("b", ctypes.c_int))

    for make in np.int32, np.float16, lambda n: Pair(1, n), lambda n: (1, n), lambda n: wk.pointer(n):
        assert alike([make(2)], [make(2)]) and not alike([make(2)], [make(3)])


def test_what_cannot_be_described_is_asked_about_every_time():
    for arguments in [object()], [[1, object()]], range(1100):
        assert not alike(arguments, arguments)


def test_each_simulated_target_is_asked_about():
    asker, kernels = Asker(), set()
    for target in "sm_80", "gfx942", "sm_80":
        with wk.simulate(target):
            kernels.add(native.dispatch(asker, 1))
    assert len(kernels) == 2


def test_neither_arguments_nor_endless_kernels_are_kept():
    asker, array = Asker(), np.zeros(4)
    references = [weakref.ref(array), weakref.ref(native.dispatch(asker, array))]
    del array
    for step in range(5000):
        asker(step / 7)
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_call_that_is_in_use_outlasts_any_number_of_others():
    asker = Asker()
    kernel, idle = native.dispatch(asker, "in use"), native.dispatch(asker, "idle")
    for step in range(20_000):
        asker(step)
        assert step % 1000 or native.dispatch(asker, "in use") is kernel
    assert native.dispatch(asker, "idle") is not idle
