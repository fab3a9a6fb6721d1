"""Every shipped kernel builds for every kind of target, with no spills and no stack."""

import numpy as np
import pytest
from backends import numpy_type

import warpkiln as wk

TARGETS = ("sm_80", "sm_89", "sm_90a", "sm_100f", "sm_120f", "gfx942", "gfx1201")


def plans(dtype):
    x, offsets = np.zeros(1 << 20, numpy_type(dtype)), np.zeros(1000, np.int64)
    return [
        wk.reduce.plan(x.reshape(16, -1), axis=-1),
        wk.reduce.plan(x, offsets=offsets),
        wk.reduce.plan(x.reshape(16, -1), "a + b", init=0, axis=-1),
        wk.argmax.plan(x.reshape(16, -1), axis=-1),
        wk.argmax.plan(x, offsets=offsets),
        wk.scan.plan(x),
        wk.scan.plan(x.reshape(16, -1), axis=-1),
        wk.scan.plan(x, "a + b", offsets=offsets),
        wk.select.plan(x, "a > 0"),
        wk.select.plan(x, x.astype(bool)),
        wk.partition.plan(x, "a < 0", "a == 0"),
        wk.runs.plan(x, x),
        wk.transform.plan("a * b + 1", x, x, dtype=dtype),
        wk.histogram.plan(x, 256, (0, 1)),
        wk.histogram.plan(x, 100_000, (0, 1)),
        wk.searchsorted.plan(x, x),
    ]


def plans_with_strides(dtype):
    x, ids = (np.zeros((1024, 2048), it)[:, :1024] for it in (numpy_type(dtype), "int32"))
    return [
        wk.reduce.plan(x, axis=0),
        wk.argmax.plan(x, axis=0),
        wk.scan.plan(x, axis=0),
        wk.scan.plan(x, keys=ids),
        wk.reduce_by_key.plan(ids, x),
        wk.select.plan(x, "a > 0"),
        wk.transform.plan(lambda a, b: a * b + 1, x, x[:, :1]),
        wk.take.plan(x, ids),
        wk.bincount.plan(ids, 256, x),
        wk.searchsorted.plan(x, x),
    ]


CASES = [(plans, target, dtype) for target in TARGETS for dtype in ("int8", "bfloat16", "float32", "int64", "float64")]
CASES += [
    (plans_with_strides, target, dtype)
    for target, dtype in zip(
        TARGETS, ("float32", "int8", "bfloat16", "float64", "float8_e4m3fn", "float32", "int64"), strict=True
    )
]


@pytest.mark.spills
@pytest.mark.parametrize(("make", "target", "dtype"), CASES)
def test_no_kernel_uses_local_memory(make, target, dtype):
    kernels = [kernel for plan in make(dtype) for kernel in plan.kernels(wk.target(target))]
    reports = [kernel.audit(target) for kernel in kernels]
    assert len(reports) > 20
    assert [(it.name, it.spills, it.stack_bytes) for it in reports if (it.spills, it.stack_bytes) != (0, 0)] == []
    assert [kernel.compile(target).log for kernel in kernels] == [""] * len(kernels)
