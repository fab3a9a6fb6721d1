"""Launches the kernels of kernels/planted.cu. As a script it launches one on the GPU, for another checker."""

import functools
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import warpkiln as wk

SOURCE = Path(__file__).parent / "kernels" / "planted.cu"


class Planted(NamedTuple):
    kind: str
    words: str
    """Some of the report's."""
    block: int = 1
    grid: int = 1
    cluster: int | None = None


FAULTS = {
    "global_overrun": Planted("bounds", "write of 4 bytes at byte 1024 of argument 1, which has 1024 bytes", 256),
    "shared_overrun": Planted("bounds", "at byte 128 of the shared `first`", 32),
    "outside_a_view": Planted("bounds", "at byte 32 of argument 2, a strided view", 128),
    "misaligned": Planted("alignment", "a multiple of 16"),
    "unwritten_shared": Planted("uninitialized", "at byte 128 of the shared `tile`", 32),
    "unwritten_array": Planted("uninitialized", "never written since wk.empty", 32),
    "shared_race": Planted("race", "has no __syncthreads()", 64),
    "warp_race": Planted("race", "has no __syncwarp() or __syncthreads()", 32),
    "lost_update": Planted("race", "at byte 0 of argument 1", 32),
    "zeroed_counter": Planted("race", "by thread (0, 0, 0) of block (0, 0, 0)", grid=2),
    "missing_fence": Planted("race", "__threadfence()", grid=2),
    "narrow_scope": Planted("race", "the scope of one leaves out", grid=2),
    "relaxed_flag": Planted("race", "a release and an acquire", grid=2),
    "unawaited_copy": Planted("race", "has not been waited for", 32),
    "changed_source": Planted("race", "the asynchronous read"),
    "wrong_phase": Planted("deadlock", "whose phase 2 lacks 1 of 1 arrival"),
    "early_phase": Planted("race", "a wait for phase 0 of its mbarrier"),
    "too_few_bytes": Planted("race", "the bytes that are expected"),
    "too_many_bytes": Planted("deadlock", "whose phase 0 lacks 0 of 1 arrival and 16 bytes"),
    "unawaited_product": Planted("race", "which no wgmma.wait_group has waited for", 128),
    "changed_factor": Planted("race", "the asynchronous read", 128),
    "exited_neighbour": Planted("race", "exited", grid=2, cluster=2),
    "divergent_barrier": Planted("barrier", "waits at another one", 64),
    "wrong_mask": Planted("mask", "lane 16 is not in the mask 0xffff", 32),
    "deadlock": Planted(
        "deadlock", "warp 1 of block (0, 0, 0) waits at barrier 2, which 1 of 2 warps have reached", 64
    ),
}


@functools.cache
def module(mended):
    return wk.Module.from_file(SOURCE, defines={"MENDED": int(mended)})


def launch(name, *, mended):
    it = FAULTS[name]
    out = wk.empty(256, "int32") if name == "unwritten_array" else wk.asarray(np.zeros(256, "int32"))
    given = whole = wk.asarray(np.arange(256, dtype="int32"))
    if name == "outside_a_view":
        half = whole.__warpkiln_array__()._replace(shape=(16, 8), strides=(64, 4))
        given = wk.strided(wk.Array(half, whole.device, "int32"))
    module(mended).kernel(name).launch(out, given, grid=it.grid, block=it.block, cluster=it.cluster)
    return out.numpy()


if __name__ == "__main__":
    signal.alarm(12)  # Some never end.
    launch(sys.argv[1], mended=False)
