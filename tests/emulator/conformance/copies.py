"""The cases for asynchronous copies, tensor maps, mbarriers, clusters and the other instructions that order threads."""

import itertools
import math

import numpy as np

from . import operands
from .programs import CLUSTER_BARRIER, Program, Tensor, keep, random_bytes, wait
from .ptx import expand

COMPLETE = "mbarrier::complete_tx::bytes"
DRAIN = "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; cp.async.bulk.wait_group 0;"
POLICY = "createpolicy.fractional.L2::evict_first.b64 x7, 1.0;"
# The next block's tile and mbarrier, in a cluster of two.
NEIGHBOUR = "xor.b32 r5, rank, 1; mapa.shared::cluster.u32 r6, shared, r5; mapa.shared::cluster.u32 r7, bar, r5;"
PAIR = {"blocks": 2, "cluster": 2}
DTYPES = {"u32": "uint32", "s32": "int32", "u64": "uint64", "s64": "int64", "f16": "float16", "bf16": "bfloat16"}
DTYPES |= {"f32": "float32", "f64": "float64", "b32": "uint32", "b64": "uint64"}


def expect(size):
    return f"@first mbarrier.arrive.expect_tx.shared::cta.b64 _, [bar], {size};"


def edges(kind):
    """Memory whose two halves hold the two operands of a reduction, with every pair of edges among them."""
    return lambda: np.concatenate([operands.column(kind, it) for it in (0, 1)]).astype(f"u{size_of(kind)}").view("u1")


def size_of(kind):
    return operands.width(kind) // 8


def plain_copies():
    start = "mad.lo.u32 r0, t, 32, shared; mad.wide.u32 x0, t, 48, global; and.b32 r2, t, 1; setp.eq.u32 p, r2, 0;"
    ends = itertools.cycle(["cp.async.wait_all;", "cp.async.commit_group; cp.async.wait_group 0;"])
    for kind, size in ("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16):
        for hint, last in ("", ""), ("", ", r1"), ("", ", p"), (".L2::cache_hint", ", r1, x7"), (".L2::128B", ""):
            copy = f"cp.async.{kind}.shared.global{hint} [r0+16], [x0+2048], {size}{last};"
            code = f"{POLICY} {start} rem.u32 r1, t, {size + 1}; {copy} {next(ends)}"
            yield Program(copy, code, shared=1024, shows="shared")
    for noinc, count in ("", 32), (".noinc", 64):
        opcode = f"cp.async.mbarrier.arrive{noinc}.shared.b64"
        code = f"""@first mbarrier.init.shared.b64 [bar+8], {count}; bar.sync 0; {start}
        cp.async.ca.shared.global [r0], [x0+2048], 16; {opcode} [bar+8]; mbarrier.arrive.shared.b64 _, [bar+8];
        {wait("[bar+8]")} xor.b32 r0, r0, 32; ld.shared.b32 r1, [r0]; {keep("r1")}"""
        yield Program(opcode, code, shared=1024, kept=4, shows="shared")


def bulk_copies():
    for space, hint in ("cluster", ""), ("cta", ""), ("cluster", ".L2::cache_hint"):
        opcode = f"cp.async.bulk.shared::{space}.global.{COMPLETE}{hint}"
        copy = f"@first {opcode} [shared+32], [global+4112], 528, [bar]{', x7' * bool(hint)};"
        prefetch = "@first cp.async.bulk.prefetch.L2.global [global], 64;"
        yield Program(opcode, f"{POLICY} {prefetch} {expect(528)} {copy} {wait()}", shared=1024, shows="shared")
    opcode = "cp.async.bulk.global.shared::cta.bulk_group"
    yield Program(opcode, f"@first {opcode} [global+4112], [shared+32], 528; {DRAIN}", shared=1024, shows="global")
    opcode = f"cp.async.bulk.shared::cluster.shared::cta.{COMPLETE}"
    code = f"{NEIGHBOUR} {expect(256)} @first {opcode} [r6+512], [shared+16], 256, [r7]; {wait()}"
    yield Program(opcode, code, shared=1024, shows="shared", **PAIR)
    opcode = f"cp.async.bulk.shared::cluster.global.{COMPLETE}.multicast::cluster"
    code = multicast(f"{opcode} [shared+32], [global+4112], 528, [bar], mask;", 528)
    yield Program(opcode, code, shared=1024, shows="shared", blocks=4, cluster=4)


def multicast(copy, size):
    """Block 1 sends to blocks 0, 1 and 3."""
    return f"""mov.b16 mask, 11; setp.eq.u32 p, rank, 2; @p bra LEFT_OUT;
    {expect(size)} setp.eq.and.u32 p, rank, 1, first; @p {copy} {wait()}
    LEFT_OUT:"""


def bulk_reductions():
    integers = "{and,or,xor}.b32 {add,min,max}.{u32,s32} {inc,dec}.u32 add.u64"
    others = "{and,or,xor}.b64 {min,max}.{u64,s64,f16,bf16} add.{f32,f64} add.noftz.{f16,bf16}"
    for it in expand(f"{integers} {others}"):
        kind = it.split(".")[-1]
        opcode, size = f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{it}", operands.COUNT * size_of(kind)
        code = f"@first {opcode} [global+{size}], [shared], {size}; {DRAIN}"
        yield Program(opcode, code, edges(kind), shared=size, shows="global")
    for it in expand(integers):
        opcode = f"cp.reduce.async.bulk.shared::cluster.shared::cta.{COMPLETE}.{it}"
        code = f"{NEIGHBOUR} {expect(2048)} @first {opcode} [r6+4096], [shared], 2048, [r7]; {wait()}"
        yield Program(opcode, code, edges(it.split(".")[-1]), shared=8192, shows="shared", **PAIR)
    for it in expand(f"red:{{{integers.replace(' ', ',')}}} st:{{b32,b64,v2.b32,v4.b32,v2.b64}}"):
        verb, rest = it.split(":")
        count, bits = int(rest[1]) if rest[0] == "v" else 1, int(rest[-2:])
        opcode = f"{verb}.async{'.relaxed.cluster' * (verb == 'red')}.shared::cluster.{COMPLETE}.{rest}"
        values = ", ".join(f"{'r' if bits == 32 else 'x'}{i}" for i in range(count))
        code = f"""{NEIGHBOUR} {expect(4 * count * bits)} mad.lo.u32 r6, t, 16, r6; mad.wide.u32 x2, t, 16, global;
        ld.global.v4.b32 {{r0, r1, r2, r3}}, [x2+4096]; ld.global.v2.b64 {{x0, x1}}, [x2+4096];
        {opcode} [r6], {f"{{{values}}}" if count > 1 else values}, [r7]; {wait()}"""
        yield Program(opcode, code, shared=512, shows="shared", **PAIR)


def tiled(verb, dtype, shape, box, corner, start=0, crop=0, mode=".tile", memory=None, **options):
    """Loads, stores, multicasts or reduces a box. `corner` is in the order of the array's axes."""
    size = math.prod(box) * (2 if dtype == "bfloat16" else np.dtype(dtype).itemsize)
    place, rank = f"[map, {{{', '.join(map(str, corner[::-1]))}}}]", f"{len(shape)}d"
    more = {"shows": "shared", "shared": 4096}
    if verb in ("load", "multicast"):
        opcode = f"cp.async.bulk.tensor.{rank}.shared::cluster.global{mode}.{COMPLETE}"
        code = f"prefetch.tensormap [map]; {expect(size)} @first {opcode} [shared+{start}], {place}, [bar]; {wait()}"
        if verb == "multicast":
            code = multicast(f"{opcode}.multicast::cluster [shared+{start}], {place}, [bar], mask;", size)
            more |= {"blocks": 4, "cluster": 4}
    else:
        kind, operation = ("cp", "") if verb == "store" else ("cp.reduce", f".{verb}")
        opcode = f"{kind}.async.bulk.tensor.{rank}.global.shared::cta{operation}{mode}.bulk_group"
        code, more = (
            f"@first {opcode} {place}, [shared+{start}]; {DRAIN}",
            {"shows": "tensor", "shared": max(size, 4096)},
        )
    details = {"start": start, "crop": crop, "untiled": not mode, **options}
    name = f"tensor {verb} {dtype} {shape} box {box} at {corner}".replace(", ", ",")
    name += "".join(f" {key}={value}" for key, value in details.items() if value)
    tensor = Tensor(dtype, shape, box, options, crop)
    return Program(name, code, memory or (lambda: random_bytes(16384)), tensor=tensor, **more)


def tensor_copies():
    shapes = [(512,), (24, 96), (5, 6, 32), (3, 4, 5, 16), (3, 2, 4, 3, 16)]
    boxes = [(64,), (5, 24), (2, 3, 16), (2, 3, 2, 8), (2, 2, 3, 2, 8)]
    for verb in "load", "store":
        for shape, box in zip(shapes, boxes, strict=True):
            yield tiled(verb, "float16", shape, box, (*[0] * (len(box) - 1), 8), mode="")
            yield tiled(verb, "float32", shape, box, (*(it - 1 for it in shape[:-1]), shape[-1] - 4))
        for swizzle in 32, 64, 128:
            for dtype, size in ("uint8", 1), ("bfloat16", 2), ("float64", 8):
                yield tiled(verb, dtype, (12, 160), (11, swizzle // size), (3, 16), swizzle=swizzle)
            for start in 128, 384:
                yield tiled(verb, "float16", (24, 96), (16, swizzle // 2), (1, 8), start, swizzle=swizzle)
            yield tiled(verb, "float32", (5, 6, 32), (3, 5, swizzle // 4), (1, 2, 4), swizzle=swizzle)
            for narrow in (it for it in (16, 32, 48, 64, 96) if it < swizzle):
                yield tiled(verb, "uint8", (24, 160), (16, narrow), (2, 16), swizzle=swizzle)
        yield tiled(verb, "float32", (8, 32), (4, 16), (20, 64))
        yield tiled(verb, "float32", (32,), (16,), (24,), crop=3)
        for dtype, crop in ("uint8", 5), ("float16", 3), ("float32", 1), ("float64", 1):
            yield tiled(verb, dtype, (8, 32), (4, 32), (2, 16), crop=crop)
    for dtype in "float16", "bfloat16", "float32", "float64":
        yield tiled("load", dtype, (6, 16), (10, 32), (-2, -8), crop=1, fill_nan=True)
    yield tiled("load", "int32", (6, 16), (10, 32), (-2, -8), swizzle=128, l2_promotion=128)
    for mode in "", ".tile":
        yield tiled("multicast", "float16", (24, 96), (16, 32), (12, 8), mode=mode, swizzle=64)
    reductions = "{add,min,max}.{u32,s32,u64,f16,bf16} {min,max}.s64 add.{f32,f64} {inc,dec}.u32 {and,or,xor}.b{32,64}"
    for verb, kind in (it.split(".") for it in expand(reductions)):
        yield tiled(verb, DTYPES[kind], (128, 32), (64, 32), (32, 0), memory=edges(kind))
    yield tiled("add", "int32", (24, 96), (16, 16), (12, 88), mode="", swizzle=64)
    yield tiled("add", "int32", (8, 32), (4, 32), (2, 16), crop=1)


def observed(steps):
    """One thread takes each step on a new mbarrier, and after each keeps which phase is complete."""
    look = f"mbarrier.test_wait.parity.shared.b64 p, [bar+8], 0; selp.b32 r0, 1, 0, p; {keep('r0')}"
    return f"@!first bra DONE; {' '.join(f'{it} {look}' for it in steps)} DONE:"


def mbarriers():
    def step(opcode, operands="", result="x0, "):
        return f"mbarrier.{opcode}.b64 {result}[bar+8]{operands and ', '}{operands};"

    def init(count):
        return step("init.shared", str(count), "")

    def shown(opcode, operand):
        return f"{step(opcode, operand, 'q, ')} selp.b32 r1, 1, 0, q; {keep('r1')}"

    arrive, pending = step("arrive.shared::cta"), f"mbarrier.pending_count.b64 r1, x0; {keep('r1')}"
    expects, completes = (step(f"{it}_tx.relaxed.cta.shared::cta", "48", "") for it in ("expect", "complete"))
    scripts = {
        "phases": [init(2), *[arrive, step("arrive.release.cta.shared::cta")] * 3],
        "counts": [init(5), *(step("arrive.shared", it) for it in "23415")],
        "drops": [init(3), step("arrive_drop.shared"), *[arrive] * 4, step("arrive_drop.shared"), arrive, arrive],
        "bytes": [init(1), expects, arrive, completes, expects, completes, arrive],
        "arrives with bytes": [init(1), step("arrive.expect_tx.release.cta.shared::cta", "96"), completes, completes],
        "drops with bytes": [init(2), step("arrive_drop.expect_tx.shared", "48"), arrive, completes, arrive],
        "pending": [init(9), *(step(f"arrive{it}.noComplete.shared", "2") + pending for it in ("", "_drop", ""))],
        "states": [init(2), *[arrive + shown("test_wait.shared", "x0")] * 4, shown("try_wait.shared", "x0")],
        "parities": [init(1), shown("try_wait.parity.shared", "1"), arrive, shown("try_wait.parity.shared", "0, 100")],
        "again": [init(1), arrive, step("inval.shared", result="") + init(2), arrive, arrive],
    }
    for name, steps in scripts.items():
        code = observed(steps)
        yield Program(f"mbarrier {name}", code, kept=4 * code.count("[out]"))
    code = f"""{NEIGHBOUR} @first st.shared::cluster.b32 [r6+4], rank;
    @first mbarrier.arrive.release.cluster.shared::cluster.b64 _, [r7];
    {wait(opcode="mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64")}
    ld.shared.b32 r0, [shared+4]; {keep("r0")}"""
    yield Program("mbarrier of another block", code, shared=16, kept=4, **PAIR)
    code = f"""{NEIGHBOUR} @first mbarrier.arrive.shared::cluster.b64 _, [r7];
    {wait(opcode="mbarrier.try_wait.parity.acquire.cta.shared::cta.b64")} {keep("r5")}"""
    yield Program("mbarrier of another block, by default", code, kept=4, **PAIR)


def clusters():
    names = expand("%{clusterid,nclusterid,cluster_ctaid,cluster_nctaid}.{x,y} %cluster_{ctarank,nctarank}")
    code = "".join(f"mov.u32 r0, {it}; {keep('r0')}" for it in names)
    code += f"mov.pred p, %is_explicit_cluster; selp.b32 r0, 1, 0, p; {keep('r0')}"
    for cluster in None, 2, 3:
        yield Program(f"registers of clusters of {cluster}", code, kept=4 * len(names) + 4, blocks=6, cluster=cluster)
    generic = "cvt.u64.u32 x0, shared; cvta.shared.u64 x0, x0; mapa.u64 x1, x0, r5;"
    scripts = {
        "ld": "mad.lo.u32 r6, t, 4, r6; ld.shared::cluster.b32 r0, [r6];",
        "st": "mad.lo.u32 r6, t, 4, r6; st.shared::cluster.b32 [r6], t; mov.b32 r0, 0;",
        "atom": "mad.lo.u32 r6, t, 4, r6; atom.shared::cluster.add.u32 r0, [r6], t;",
        "red": "red.shared::cluster.max.u32 [r6], t; red.shared::cluster.add.u32 [r6+4], t; mov.b32 r0, 0;",
        "generic": f"{generic} mad.wide.u32 x1, t, 4, x1; ld.b32 r0, [x1]; st.b32 [x1+128], r0;",
        "getctarank": "getctarank.shared::cluster.u32 r0, r6; getctarank.shared::cluster.u32 r1, shared;"
        "mad.lo.u32 r0, r1, 16, r0;",
        "getctarank of a generic address": f"{generic} getctarank.u64 r0, x1;",
        "isspacep": f"{generic} isspacep.shared p, x1; isspacep.shared::cluster q, x1; selp.b32 r0, 1, 0, p;"
        "@q add.u32 r0, r0, 2;",
        "relaxed barrier": f"barrier.cluster.arrive.relaxed; barrier.cluster.wait; {CLUSTER_BARRIER} mov.b32 r0, r5;",
    }
    for name, code in scripts.items():
        yield Program(f"cluster {name}", f"{NEIGHBOUR} {code} {keep('r0')}", shared=256, kept=4, shows="shared", **PAIR)


def control():
    exchange = "mad.lo.u32 r1, t, 4, shared; st.shared.b32 [r1], t; {} xor.b32 r1, r1, 128; ld.shared.b32 r0, [r1];"
    scripts = {
        "barrier.sync": exchange.format("barrier.sync 2;"),
        "named barriers": exchange.format("shr.u32 r2, t, 6; add.u32 r2, r2, 1; bar.sync r2, 64;"),
        "bar.arrive": """mad.lo.u32 r1, t, 4, shared; setp.lt.u32 p, t, 64; mov.b32 r0, 0;
            @p st.shared.b32 [r1+256], t; @p bar.arrive 1, 128; @!p bar.sync 1, 128; @!p ld.shared.b32 r0, [r1];""",
        "exit": "setp.ge.u32 p, t, 96; @p exit; mov.b32 r0, t;",
        "griddepcontrol": "griddepcontrol.wait; griddepcontrol.launch_dependents; nanosleep.u32 20; mov.b32 r0, t;",
        "clock": "mov.u64 x0, %clock64; mov.u64 x1, %clock64; set.ge.u32.u64 r0, x1, x0;",
        "ld.const": "and.b32 r0, t, 3; mov.u64 x0, table; mad.wide.u32 x0, r0, 4, x0; ld.const.b32 r0, [x0];",
        "call": ".param .b32 a; .param .b32 b; st.param.b32 [a], t; call (b), cube, (a); ld.param.b32 r0, [b];",
    }
    declarations = """.const .align 4 .b32 table[4] = {2, 3, 5, 7};
    .func (.param .b32 result) cube(.param .b32 value) {
    .reg .b32 v, w; ld.param.b32 v, [value]; mul.lo.u32 w, v, v; mul.lo.u32 w, w, v; st.param.b32 [result], w; ret;
    }"""
    for name, code in scripts.items():
        yield Program(name, code + keep("r0"), shared=512, kept=4, block=128, declarations=declarations)
    code = f"setmaxnreg.dec.sync.aligned.u32 40; bar.sync 0; setmaxnreg.inc.sync.aligned.u32 64; {keep('t')}"
    yield Program("setmaxnreg", code, kept=4, block=128, directives=".maxntid 128 .maxnreg 64")
    # As cooperative groups do it: the three blocks' arrivals add up to the top bit of a word that the driver provides.
    code = f"""mad.wide.u32 x1, rank, 4, global; @first st.global.b32 [x1], rank; @!first bra MET;
    mov.u32 r1, %envreg1; mov.u32 r0, %envreg2; mov.b64 x0, {{r0, r1}};
    setp.eq.u32 p, rank, 0; selp.b32 r2, 0x7FFFFFFE, 1, p; atom.add.release.gpu.u32 r2, [x0+4], r2;
    POLL: ld.acquire.gpu.u32 r3, [x0+4]; xor.b32 r3, r3, r2; setp.ge.s32 p, r3, 0; @p bra POLL;
    MET: bar.sync 0; rem.u32 r0, t, 3; mad.wide.u32 x1, r0, 4, global; ld.global.b32 r0, [x1]; {keep("r0")}"""
    yield Program("grid barrier", code, kept=4, blocks=3, cooperative=True)


CASES = [*plain_copies(), *bulk_copies(), *bulk_reductions(), *tensor_copies(), *mbarriers(), *clusters(), *control()]
