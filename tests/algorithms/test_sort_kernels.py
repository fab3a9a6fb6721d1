"""What the sorts and topk need of a GPU, found with none."""

import numpy as np
import pytest

import warpkiln as wk

TARGETS = ("sm_80", "sm_89", "sm_90a", "sm_100f", "sm_120f", "gfx942", "gfx1201")


def like(dtype, *shape):
    """Its pages are never touched, so it takes no memory."""
    return np.empty(shape, dtype)


PLANS = {
    "keys": lambda: wk.sort.plan(like("f4", 1 << 23)),
    "segments of pairs": lambda: wk.sort.plan(like("i8", 20_000), like("f4", 20_000), offsets=like("i4", 9)),
    "merge": lambda: wk.argsort.plan(like("i4", 2, 1 << 15), less="a < b"),
    "topk": lambda: wk.topk.plan(like("f2", 1 << 15), 8),
    "top 500": lambda: wk.topk.plan(like("f4", 1 << 16), 500),
    "top 2,100": lambda: wk.topk.plan(like("f2", 1 << 16), 2100),
}


@pytest.mark.spills
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", PLANS)
def test_no_kernel_spills_or_needs_a_stack(name, target):
    kernels = PLANS[name]().kernels(wk.target(target))
    assert kernels
    for kernel in kernels:
        kernel.audit(target).require(max_spills=0, max_stack_bytes=0)


@pytest.mark.parametrize("dtypes", [["u1"], ["f2"], ["u4"], ["u8"], ["u4", "u4"], ["u8", "u8"]])
@pytest.mark.parametrize("less", [None, "a < b"])
def test_the_workspace_of_a_large_sort_is_hardly_more_than_its_input(dtypes, less):
    arrays = [like(dtype, 1 << 28) for dtype in dtypes]
    size = wk.sort.plan(*arrays, less=less)._largest(wk.target("sm_90a")).workspace_bytes
    assert size <= 1.1 * sum(array.nbytes for array in arrays)
