"""Where a GPU's answer is not the one that the host's C library gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import warpkiln as wk

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(("name", "dtype"), [("float", "f4"), ("double", "f8")])
def test_minimum_and_maximum_order_the_zeros_and_ignore_a_nan(backend, name, dtype):
    x, y = np.array([[-0.0, 0.0, NAN, 1, 2], [0.0, -0.0, 1, NAN, 3]], dtype)
    out, *_ = backend.run(f"special.cu:extremes<{name}>", np.zeros((5, 6), dtype), x, y, grid=1, block=5)
    expected = np.array([[-0.0, 0.0], [-0.0, 0.0], [1, 1], [1, 1], [2, 3]], dtype).repeat(3, axis=1)
    assert out.tobytes() == expected.tobytes()


def test_fast_powers_and_quotients_keep_their_special_cases(backend):
    x, y = np.float32([[-2, 0, 1, INF, 0, 2, 1e38, INF], [2, 0, INF, 0, 2, 10, 1e38, -1e38]])
    powers, quotients, *_ = backend.run("special.cu:fast", *np.zeros((2, 8), np.float32), x, y, grid=1, block=8)
    assert_allclose(powers, [NAN, NAN, NAN, NAN, 0, 1024, INF, 0], rtol=1e-5)
    assert_allclose(quotients, [-1, NAN, 0, INF, 0, 0.2, 0, NAN], rtol=1e-5)


def test_the_fast_math_option_makes_powf_and_fdividef_the_intrinsics(each_compiler):
    source = """#include <cmath>
    __global__ void k(float* x) {
      const float a = x[0], b = x[1];
      x[0] = powf(a, 2.0f), x[1] = std::pow(a, 2.0f), x[2] = pow(a, 2), x[3] = fdividef(b, b);
    }"""
    for options, expected in [([], [4, 4, 4, 1]), (["--use_fast_math"], [NAN, NAN, 4, 0])]:
        x = np.float32([-2, 1e38, 0, 0])
        with wk.simulate("sm_90a"):
            wk.Module(source, options=options).kernel("k").launch(x, grid=1, block=1)
        assert_array_equal(x, expected)


def test_rounding_to_a_long_saturates(backend):
    x = np.float32([1e30, -1e30, INF, 2.5])
    out, _ = backend.run("special.cu:wholes", np.zeros((4, 5), np.int64), x, grid=1, block=4)
    assert out.tolist() == [[2**63 - 1] * 5, [-(2**63)] * 5, [2**63 - 1] * 5, [2, 2, 2, 3, 3]]


def test_nvidias_atomic_sums_flush_subnormals_in_global_memory_only(backend):
    x = np.float32([1e-40])
    out, _ = backend.run("special.cu:subnormal_sums", np.zeros(2, np.float32), x, grid=1, block=1)
    assert out.tolist() == [0 if wk.Device.current().target.compute_capability else x[0], x[0]]


def test_a_partition_that_splits_nothing_has_one_group(backend):
    (out,) = backend.run("special.cu:partitions", np.zeros((24, 5), np.int32), 11, grid=1, block=24)
    whole = [[8, 0, 1, 0, 1]] * 8
    assert out.tolist() == whole + [[3, 1, 2, 1, 2]] * 3 + [[5, 0, 2, 0, 2]] * 5 + whole
