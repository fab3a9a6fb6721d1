"""The algorithms' own PTX, with its bulk copies and its waits between blocks, under every check."""

import numpy as np
import pytest
from backends import assert_same, data, offsets_of

import warpkiln as wk
from warpkiln.algorithms.calls import tiles

X, FLOATS = data(0, 70_001, "int32") >> 8, data(1, (150, 400), "float32")
KEYS, OFFSETS = np.sort(X >> 16), offsets_of(0, X.size)


def counted(*results):
    return results[-2][: results[-1][0]]


CASES = {
    "reduce": (lambda: wk.reduce(X), X.sum()),
    "segments": (lambda: wk.reduce(X, offsets=OFFSETS), np.diff(np.append(0, X.cumsum())[OFFSETS])),
    "columns": (lambda: wk.scan(FLOATS, axis=0), FLOATS.cumsum(0)),
    "argmax": (lambda: wk.argmax(FLOATS, axis=1), FLOATS.argmax(1)),
    "scan": (lambda: wk.scan(X), X.cumsum()),
    "select": (lambda: counted(*wk.select(X, lambda a: a > 0)), X[X > 0]),
    "partition": (lambda: wk.partition(X, "a > 0")[0], np.append(X[X > 0], X[X <= 0])),
    "runs": (lambda: counted(*wk.runs(KEYS)), np.unique(KEYS, return_counts=True)[1]),
    "by key": (lambda: counted(*wk.reduce_by_key(KEYS, X)), np.add.reduceat(X, np.unique(KEYS, True)[1], dtype="i8")),
    "histogram": (lambda: wk.histogram(FLOATS, 5, (-3, 3)), np.histogram(FLOATS, 5, (-3, 3))[0]),
    "bincount": (lambda: wk.bincount(X & 255, 256), np.bincount(X & 255)),
    "sort": (lambda: wk.sort(X), np.sort(X)),
    "argsort": (lambda: wk.argsort(X), np.argsort(X, kind="stable")),
    "sorted rows": (lambda: wk.sort(FLOATS), np.sort(FLOATS)),
    "merge sort": (lambda: wk.sort(X, less=np.less), np.sort(X)),
    "topk": (lambda: wk.topk(X, 40)[0], np.sort(X)[:-41:-1]),
    "transposed": (lambda: wk.transform(lambda a: a.astype("f2") * 3, FLOATS.T), FLOATS.T.astype("f2") * 3),
}


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("name", CASES)
def test_an_algorithm_has_no_fault_on_hopper(name, seed):
    call, expected = CASES[name]
    with wk.emulate("sm_90a", seed=seed):
        assert_same(call(), expected)


@pytest.mark.parametrize("target", ["sm_75", "sm_90a", "sm_120f"])
@pytest.mark.parametrize("name", ["scan", "select", "by key"])
def test_tiles_that_wait_for_each_other(name, target, monkeypatch):
    """A GPU's worth of tiles would take minutes, so few count as many."""
    few = {least: row._replace(few_tiles=1) for least, row in tiles._TUNINGS.items()}
    monkeypatch.setattr(tiles, "_TUNINGS", few)
    algorithm, arguments = {
        "scan": (wk.scan, [X]),
        "select": (wk.select, [X]),
        "by key": (wk.reduce_by_key, [KEYS, X]),
    }[name]
    for seed in None, 2:
        with wk.emulate(target, seed=seed):
            plan = algorithm.plan(*arguments, *["a > 0"] * (name == "select"))  # It remembers no earlier layout.
            found = plan(*arguments)
            assert_same(found if name == "scan" else counted(*found), CASES[name][1])
    ptx = b"".join(kernel.compile(wk.target(target).ptx).image for kernel in plan.kernels(target))
    assert b"ld.relaxed.gpu" in ptx and (b"cp.async.bulk.shared" in ptx) == (target != "sm_75")
