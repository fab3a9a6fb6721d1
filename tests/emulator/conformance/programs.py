"""Runs a few lines of PTX in blocks whose global and shared memory start out with known bytes."""

import dataclasses
from collections.abc import Callable

import numpy as np

import warpkiln as wk

from . import operands
from .ptx import HEADER

CLUSTER_BARRIER = "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"


def random_bytes(size, seed="memory"):
    return operands.noise(seed, size // 8).view(np.uint8)


def wait(barrier="[bar]", parity=0, opcode="mbarrier.try_wait.parity.shared::cta.b64"):
    """It gives up after a second, so that a wrong count of bytes cannot hang a GPU."""
    return f"""{{ .reg .b64 since, now; .reg .pred over; mov.u64 since, %globaltimer;
    AGAIN: mov.u64 now, %globaltimer; sub.u64 now, now, since; setp.gt.u64 over, now, 1000000000; @over trap;
    {opcode} over, {barrier}, {parity}; @!over bra AGAIN; }}"""


def keep(*registers, bits=32):
    """Adds registers to the result."""
    return "".join(f"st.global.b{bits} [out], {it}; add.u64 out, out, {bits // 8} * THREADS;\n" for it in registers)


@dataclasses.dataclass
class Tensor:
    """An array with a tensor map over it. With `crop`, the map leaves out the last items of each row."""

    dtype: str
    shape: tuple[int, ...]
    box: tuple[int, ...]
    options: dict
    crop: int = 0

    def map_over(self, array):
        whole = array.__warpkiln_array__()
        shape = (*self.shape[:-1], self.shape[-1] - self.crop)
        part = whole._replace(shape=shape, strides=whole.byte_strides)
        return wk.TensorMap(wk.Array(part, array.device, array.dtype), self.box, **self.options)


@dataclasses.dataclass
class Program:
    """In `code`, `global` and `shared` point to the two memories, and `bar` to an mbarrier that expects one arrival.

    `t` is the thread's number in its block, `first` is true for thread 0, and `rank` is the block's number.
    """

    name: str
    code: str
    memory: Callable[[], np.ndarray] = lambda: random_bytes(8192)
    """The bytes of global memory. Each block's shared memory starts as a copy of its own part of them."""
    shared: int = 0
    kept: int = 0
    """The bytes that each thread passes to `keep`."""
    shows: str = ""
    """Which of "global", "shared" and "tensor" are in the result, after what was kept."""
    block: int = 32
    blocks: int = 1
    cluster: int | None = None
    cooperative: bool = False
    tensor: Tensor | None = None
    declarations: str = ""
    directives: str = ""

    @property
    def names(self):
        return [self.name]

    def each_piece(self, label, move):
        return f"""shl.b32 at, t, 4;
        {label}: setp.ge.u32 p, at, {self.shared}; @p bra {label}_DONE;
        mad.lo.u32 r4, rank, {self.shared}, at; cvt.u64.u32 x0, r4; add.u32 r4, shared, at;
        {move}
        add.u32 at, at, {16 * self.block}; bra {label};
        {label}_DONE:"""

    def source(self):
        four, everyone = "{r0, r1, r2, r3}", CLUSTER_BARRIER if self.cluster else "bar.sync 0;"
        fill = f"add.u64 x0, x0, initial; ld.global.v4.b32 {four}, [x0]; st.shared.v4.b32 [r4], {four};"
        show = f"add.u64 x0, x0, shown; ld.shared.v4.b32 {four}, [r4]; st.global.v4.b32 [x0], {four};"
        threads, each_kept = self.block * self.blocks, 8 if "st.global.b64 [out]" in self.code else 4
        of_tensor = ", .param .align 64 .b8 p4[128], .param .u64 p5" if self.tensor else ""
        return f"""{HEADER}{self.declarations}
        .visible .entry k(.param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u64 p3{of_tensor})
        {self.directives} {{
        .reg .b64 global, initial, out, shown, map, x<8>;
        .reg .b32 t, rank, shared, bar, at, r<8>;
        .reg .b16 mask;
        .reg .pred first, p, q;
        .shared .align 1024 .b8 tile[{self.shared + 64}];
        ld.param.u64 global, [p0]; ld.param.u64 initial, [p1]; ld.param.u64 out, [p2]; ld.param.u64 shown, [p3];
        {"mov.u64 map, p4; cvta.param.u64 map, map;" if self.tensor else ""}
        mov.u32 t, %tid.x; mov.u32 rank, %ctaid.x; setp.eq.u32 first, t, 0;
        mov.u32 shared, tile; add.u32 bar, shared, {self.shared};
        mad.lo.u32 r0, rank, {self.block}, t; mad.wide.u32 out, r0, {each_kept}, out;
        @first mbarrier.init.shared::cta.b64 [bar], 1;
        {self.each_piece("FILL", fill)}
        fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;
        {everyone}
        {{
        {self.code}
        }}
        {everyone}
        {self.each_piece("SHOW", show) if "shared" in self.shows else ""}
        ret;
        }}
        """.replace("8 * THREADS", str(8 * threads)).replace("4 * THREADS", str(4 * threads))

    def kernel(self):
        last = ", CUtensorMap, void*" if self.tensor else ""
        return wk.Module(self.source()).kernel(f"k(void*, const void*, void*, void*{last})")

    def run(self):
        sizes = {"kept": self.kept * self.block * self.blocks, "shared": self.shared * self.blocks}
        arrays = {name: wk.asarray(np.zeros(size or 4, np.uint8)) for name, size in sizes.items()}
        memory, maps = self.memory(), []
        arrays["global"] = wk.asarray(memory.copy())
        if it := self.tensor:
            dtype = wk.empty(1, it.dtype).dtype
            items = memory[::-1].copy().view(dtype) if dtype.itemsize == 1 else memory.view(dtype)[::-1].copy()
            arrays["tensor"] = wk.asarray(items[: np.prod(it.shape)].reshape(it.shape))
            maps = [it.map_over(arrays["tensor"]), arrays["tensor"]]  # What is cropped off may be written to.
        pointers = arrays["global"], wk.asarray(memory.copy()), arrays["kept"], arrays["shared"]
        sizes = {"grid": self.blocks, "block": self.block, "cluster": self.cluster}
        self.kernel().launch(*pointers, *maps, **sizes, cooperative=self.cooperative)
        parts = ["kept"] * bool(self.kept) + self.shows.split()
        return {self.name: np.concatenate([arrays[it].numpy().reshape(-1).view(np.uint8) for it in parts])}
