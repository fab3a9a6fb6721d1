"""Where the algorithms' tests run, and the data that they run on."""

import contextlib

import numpy as np
import pytest
from hypothesis import strategies as st

import warpkiln as wk
from warpkiln import dtypes

ALL_TYPES = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
ALL_TYPES += ("float16", "bfloat16", "float32", "float64")
SIMULATED = {"warp32": "sm_90a", "warp64": "gfx942"}


def places(*cases, gpu=()):
    """Parametrises `place` and one more argument: `cases` at both warp sizes and on the GPU, and `gpu` there alone."""
    simulated = [(place, case) for place in SIMULATED for case in cases]
    real = [pytest.param("gpu", case, marks=pytest.mark.gpu) for case in dict.fromkeys((*cases, *gpu))]
    return simulated + real


everywhere = pytest.mark.parametrize("place", [*SIMULATED, pytest.param("gpu", marks=pytest.mark.gpu)])


def on(place, seed=None):
    return contextlib.nullcontext() if place == "gpu" else wk.simulate(SIMULATED[place], seed=seed)


def sizes(place):
    """Small ones, ones about the ends of warps and tiles, and on the GPU ones of many tiles."""
    edges = [n + d for n in (0, 32, 256, 3072, 4096, 9216, 18432) for d in (-1, 0, 1) if n + d >= 0]
    return st.sampled_from(edges) | st.integers(0, 100) | st.integers(0, 3_000_000 if place == "gpu" else 40_000)


seeds = st.integers(0, 2**32 - 1)


def numpy_type(name):
    return dtypes.resolve(name).numpy()


def is_float(dtype):
    return "float" in np.dtype(dtype).name


def data(seed, shape, dtype):
    """Integers over their whole range, or floats that are small integers, so that every sum of them is exact."""
    random, dtype = np.random.default_rng(seed), numpy_type(dtype)
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return (random.integers(0, 2, shape) if dtype.kind == "b" else random.integers(-3, 4, shape)).astype(dtype)


def offsets_of(seed, size, dtype="int64"):
    """Boundaries of one of several mixes: short, skewed, one long segment, or mostly empty ones."""
    random = np.random.default_rng(seed)
    match seed % 4:
        case 0:
            cuts = random.integers(0, size + 1, size // 8)
        case 1:
            cuts = np.cumsum(random.pareto(0.7, size // 20 + 1)).clip(0, size)
        case 2:
            cuts = random.integers(0, size + 1, seed // 4 % 3)
        case _:
            cuts = np.repeat(random.integers(0, size + 1, 3), random.integers(0, 12_000, 3))
    return np.sort(np.concatenate([[0], cuts, [size]]).astype(dtype))


def shifted(host, by):
    """`host` on the device, as a slice that starts `by` items into an allocation."""
    whole = wk.asarray(np.concatenate([np.zeros(by, host.dtype), host.ravel()]).astype(host.dtype))
    it = whole.__warpkiln_array__()
    part = it._replace(address=it.address + by * host.itemsize, shape=host.shape)
    return wk.Array(part, whole.device, host.dtype)


def assert_same(got, expected):
    got, expected = got.numpy() if isinstance(got, wk.Array) else got, np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if is_float(got.dtype):
        got, expected = got.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(got, expected)


class Viewed:
    """`values` on the device, inside a larger array, with random strides: permuted, stepped and reversed."""

    def __init__(self, random, values, *, may_repeat=False):
        order = random.permutation(values.ndim) if random.random() < 0.5 else np.arange(values.ndim)
        steps = random.choice([1, 1, 1, 1, -1, 2, -3], values.ndim)
        before, after = random.choice([0, 0, 1, 4], (2, values.ndim))
        extents = np.array(values.shape, int) * abs(steps)
        self._host = np.zeros((before + extents + after)[order], values.dtype)
        self._host.reshape(-1).view(np.uint8)[:] = 0x55
        self._cut = lambda whole: whole.transpose(np.argsort(order))[(*map(slice, before, before + extents), ...)][
            (*(slice(None, None, step) for step in steps), ...)
        ]
        view = self._cut(self._host)
        view[...] = values
        if may_repeat and values.size and values.ndim and random.random() < 0.25:
            view = np.broadcast_to(view[(slice(None),) * random.integers(values.ndim) + (slice(1),)], values.shape)
        self.values, self._whole = view.copy(), wk.asarray(self._host.copy())
        it = self._whole.__warpkiln_array__()
        address = it.address + view.ctypes.data - self._host.ctypes.data
        self.array = wk.Array(
            it._replace(address=address, shape=view.shape, strides=view.strides), self._whole.device, values.dtype
        )

    def read(self):
        """The items as they are now. Nothing around them may have changed."""
        whole = self._whole.numpy()
        items = self._cut(whole).copy()
        self._cut(whole)[...] = self._cut(self._host)
        assert whole.tobytes() == self._host.tobytes()
        return items
