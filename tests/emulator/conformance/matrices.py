"""The cases for mma, wmma, wgmma, ldmatrix, stmatrix and movmatrix."""

import itertools
import re
from functools import partial
from typing import NamedTuple

from .elements import matrices
from .operands import width
from .programs import Program, keep
from .ptx import expand, vector

PART = 4096
EXACT_STYLES = ["exact", "subnormal", "zeros", "special"]
FLOAT_MMAS = expand("""
    mma.sync.aligned.m16n8k{8,16}.row.col.{f16.f16.f16.f16,f32.f16.f16.f32,f32.bf16.bf16.f32}
    mma.sync.aligned.m16n8k{4,8}.row.col.f32.tf32.tf32.f32
    mma.sync.aligned.m16n8k{16,32}.row.col.{f32.{e4m3,e5m2}.{e4m3,e5m2}.f32,f16.{e4m3,e5m2}.{e4m3,e5m2}.f16}
""")
FLOAT_WGMMAS = expand("{f16,f32}.{f16.f16,{e4m3,e5m2}.{e4m3,e5m2}} f32.{bf16.bf16,tf32.tf32}")


def shape_of(opcode):
    return map(int, re.search(r"m(\d+)n(\d+)k(\d+)", opcode).groups())


def register_bits(kind):
    return 64 if kind == "f64" else 32


def registers(kind, elements):
    """How many each lane needs for its share of a warp's elements."""
    return elements * width(kind) // 32 // register_bits(kind)


def declare(name, kind, count):
    return f".reg .{kind if kind in ('f32', 'f64') else 'b32'} {name}<{count}>;"


def load(name, kind, count, start, threads=32):
    bits = register_bits(kind)
    loads = [f"ld.global.b{bits} {name}{i}, [x0+{start + i * threads * bits // 8}];" for i in range(count)]
    return "\n".join([declare(name, kind, count), f"mad.wide.u32 x0, t, {bits // 8}, global;", *loads])


def keep_all(name, kind, count):
    return keep(*(f"{name}{i}" for i in range(count)), bits=register_bits(kind))


def mma(opcode, style):
    m, n, k = shape_of(opcode)
    d, a, b, c = re.findall(r"\.(b?f\d+|tf32|e\dm\d|[sub]\d+)", opcode)
    counts = registers(d, m * n), registers(a, m * k), registers(b, k * n), registers(c, m * n)
    code = f"""{declare("d", d, counts[0])}
    {load("a", a, counts[1], 0)} {load("b", b, counts[2], PART)} {load("c", c, counts[3], 2 * PART)}
    {opcode} {", ".join(map(vector, "dabc", counts))};
    {keep_all("d", d, counts[0])}"""
    memory = matrices((a, b, c), style, [PART] * 3)
    return Program(f"{opcode} {style}", code, memory, kept=counts[0] * register_bits(d) // 8)


def mmas():
    yield from itertools.starmap(mma, itertools.product(FLOAT_MMAS, EXACT_STYLES))
    doubles = "mma.sync.aligned.{m8n8k4,m16n8k{4,8,16}}.row.col{,.rn,.rz,.rm,.rp}.f64.f64.f64.f64"
    yield from itertools.starmap(mma, itertools.product(expand(doubles), [*EXACT_STYLES, "random"]))
    integers = "{m8n8k16,m16n8k{16,32}}.row.col{,.satfinite}.s32.{s,u}8.{s,u}8.s32"
    integers += " {m8n8k32,m16n8k{32,64}}.row.col{,.satfinite}.s32.{s4.s4,u4.s4,u4.u4}.s32"
    integers += " {m8n8k128,m16n8k{128,256}}.row.col.s32.b1.b1.s32.{and,xor}.popc"
    yield from (mma(f"mma.sync.aligned.{it}", "exact") for it in expand(integers))


def wmma(shape, kind, c, d, layouts, space, modifier="", style="exact"):
    """Loads, multiplies and stores. In generic memory the strides are left out, and elsewhere they are padded."""
    m, n, k = shape_of(shape)
    counts = {"a": registers(kind, m * k), "b": registers(kind, k * n), "c": registers(c, m * n)}
    counts |= {"d": registers(d, m * n)} | ({"a": 8, "b": 8} if kind == "f16" else {})
    kinds, sizes = {"a": kind, "b": kind, "c": c, "d": d}, {"a": (m, k), "b": (k, n), "c": (m, n), "d": (m, n)}
    held = {role: vector(role, count) for role, count in counts.items()}
    moves = {}
    for number, (role, layout) in enumerate(zip("abcd", layouts, strict=True)):
        place = f"[{'shared' if space == '.shared' else 'global'}+{min(number, 2) * PART}]"
        stride = f", {sizes[role][layout == 'row'] + 256 // width(kinds[role])}" if space else ""
        rest = f"{role}.sync.aligned.{layout}.{shape}{space}.{kinds[role]}"
        moves[role] = f"wmma.load.{rest} {held[role]}, {place}{stride};"
        if role == "d":
            moves[role] = f"wmma.store.{rest} {place}, {held[role]}{stride};"
    types = f"{d}.{c}" if kind == "f16" else f"{d}.{kind}.{kind}.{c}"
    before, after = (modifier, "") if kind == "b1" else ("", modifier)
    product = f"wmma.mma{before}.sync.aligned.{layouts[0]}.{layouts[1]}.{shape}"
    product += f"{after}.{types}" if kind == "f64" else f".{types}{after}"
    shown = "d" if style != "exact" else "abcd"
    code = f"""{" ".join(declare(role, kinds[role], counts[role]) for role in "abcd")}
    {moves["a"]} {moves["b"]} {moves["c"]}
    {product} {held["d"]}, {held["a"]}, {held["b"]}, {held["c"]};
    bar.warp.sync -1; {moves["d"]}
    {"".join(keep_all(role, kinds[role], counts[role]) for role in shown)}"""
    return Program(
        f"{product} {layouts[2]} {layouts[3]} {space[1:] or 'generic'} {style}",
        code,
        matrices((kind, kind, c), style, [PART] * 3),
        shared=3 * PART * (space == ".shared"),
        kept=sum(counts[role] for role in shown) * register_bits(d) // 8,
        shows=(space[1:] or "global") if style == "exact" else "",
    )


def wmmas():
    usual = "{m16n16k16,m32n8k16,m8n32k16}"
    rows = [
        f"{usual}:f16:{{f16,f32}}:{{f16,f32}}: {usual}:bf16:f32:f32: {usual}:{{s8,u8}}:s32:s32:{{,.satfinite}}",
        "m16n16k8:tf32:f32:f32: m8n8k4:f64:f64:f64:",
    ]
    layouts = [it.split(".") for it in ("row.col.row.row", "col.row.col.col", "row.row.col.row", "col.col.row.col")]
    for row in expand(" ".join(rows)):
        *types, modifier = row.split(":")
        for layout, space in zip(layouts, [".global", ".shared", "", ".shared"], strict=True):
            yield wmma(*types, layout, space, modifier)
    for row in expand("m8n8k32:{s4,u4}:s32:s32:{,.satfinite} m8n8k128:b1:s32:s32:.{and,xor}.popc"):
        *types, modifier = row.split(":")
        yield wmma(*types, layouts[0], ".global", modifier)
    for rounding in expand(".{rn,rz,rm,rp}"):
        yield wmma("m8n8k4", "f64", "f64", "f64", layouts[0], ".global", rounding, "random")


def tiles():
    for shape, space in itertools.product(expand("x{1,2,4}{,.trans}"), (".shared", ".shared::cta", "")):
        count = int(shape[1])
        held, rest = vector("d", count), f"sync.aligned.m8n8.{shape}{space}.b16"
        # The rows are scattered.
        address = "mul.lo.u32 r0, t, 11; and.b32 r0, r0, 63; mad.lo.u32 r0, r0, 16, shared; cvt.u64.u32 x1, r0;"
        address += "" if space else "cvta.shared.u64 x1, x1;"
        code = f"{address} {declare('d', 'b32', count)} ldmatrix.{rest} {held}, [x1+16]; {keep_all('d', 'b32', count)}"
        yield Program(f"ldmatrix.{rest}", code, shared=2048, kept=4 * count)
        code = f"{address} {load('d', 'b32', count, PART)} stmatrix.{rest} [x1+16], {held};"
        yield Program(f"stmatrix.{rest}", code, shared=2048, shows="shared")
    opcode = "movmatrix.sync.aligned.m8n8.trans.b16"
    yield Program(opcode, f"{load('d', 'b32', 1, 0)} {opcode} r0, d0; {keep('r0')}", kept=4)


A_BYTES, B_BYTES = 12 << 10, 35 << 10


def descriptor(name, start, swizzle, leading, stride, base):
    bits = leading >> 4 << 16 | stride >> 4 << 32 | base << 49 | {0: 0, 128: 1, 64: 2, 32: 3}[swizzle] << 62
    address = f"add.u32 r0, shared, {start}; and.b32 r0, r0, 0x3FFFF; shr.u32 r0, r0, 4;"
    return f"{address} cvt.u64.u32 {name}, r0; or.b64 {name}, {name}, {bits:#x};"


def wgmma(types, n=16, style="exact", **options):
    """The options are swizzle, start, leading, stride, base, held, transposed, negated, adds and satfinite."""
    option = options.get
    d, a, b = types.split(".")
    k, count = 256 // width(a), registers(d, 16 * n)
    opcode = f"wgmma.mma_async.sync.aligned.m64n{n}k{k}{'.satfinite' * option('satfinite', 0)}.{types}"
    layout = option("swizzle", 128), option("leading", 2048), option("stride", 1024), option("base", 0)
    last = [-1 if it in option("negated", "") else 1 for it in "ab" if d != "s32"]
    last += [int(it in option("transposed", "")) for it in ("b" if option("held") else "ab") if width(a) == 16]
    product = ", ".join([vector("d", count), vector("a", 4) if option("held") else "x1", "x2", "p", *map(str, last)])
    code = f"""{load("d", d, count, A_BYTES + B_BYTES, 128)} {load("a", a, 4, 0, 128)}
    {descriptor("x1", option("start", 0), *layout)} {descriptor("x2", A_BYTES + option("start", 0), *layout)}
    setp.lt.u32 p, rank, {option("adds", 1)};
    wgmma.fence.sync.aligned;
    {opcode} {product};
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
    {keep_all("d", d, count)}"""
    name = " ".join([opcode, *(f"{key}={value}" for key, value in options.items() if key != "satfinite"), style])
    memory = matrices((a, b, d), style, [A_BYTES, B_BYTES, 512 * count])
    shared = A_BYTES + min(B_BYTES, 4096 + 128 * n + 16384 * bool(option("transposed")))
    return Program(name, code, memory, shared=shared, kept=4 * count, block=128)


def wgmmas():
    for types in FLOAT_WGMMAS:
        yield from (wgmma(types, 8, style) for style in EXACT_STYLES)
        yield wgmma(types, held=1)
        yield wgmma(types, negated="a", adds=0)
    for types, satfinite, held in itertools.product(expand("s32.{s,u}8.{s,u}8"), (0, 1), (0, 1)):
        yield wgmma(types, satfinite=satfinite, held=held)
    for swizzle in 0, 32, 64, 128:
        for types in "f32.bf16.bf16", "f32.tf32.tf32", "f32.e4m3.e4m3", "s32.s8.s8":
            yield wgmma(types, 32, swizzle=swizzle)
        for transposed in "a", "b", "ab":
            yield wgmma("f32.f16.f16", 128, swizzle=swizzle, transposed=transposed)
        yield wgmma("f32.bf16.bf16", 40, swizzle=swizzle, transposed="b", held=1)
        for transposed in "", "ab":
            yield wgmma("f32.f16.f16", swizzle=swizzle, transposed=transposed, leading=128, stride=256)
            for start, base in (16, 0), (32, 0), (96, 0), (128, 0), (384, 0), (128, 1), (384, 3), (0, 5):
                yield wgmma("f32.f16.f16", swizzle=swizzle, transposed=transposed, start=start, base=base)
    yield from (wgmma("f32.bf16.bf16", n) for n in (24, 72, 256))
    yield from (wgmma("f32.f16.f16", negated=it, held=1) for it in ("a", "b", "ab"))
    yield wgmma("f32.f16.f16", style="zeros", adds=0)


class Sum(NamedTuple):
    """A product whose sums have to be rounded, and the same with no signs, by which its errors are measured."""

    accumulator: str
    rounded: Program
    magnitudes: Program


def sums():
    makers = [(it.split(".")[-1], partial(mma, it)) for it in FLOAT_MMAS]
    makers += [(it.split(".")[0], partial(wgmma, it, 8)) for it in FLOAT_WGMMAS]
    for row in expand("{m16n16k16,m8n32k16}:{f16:f16,f16:f32,bf16:f32} m16n16k8:tf32:f32"):
        shape, kind, total = row.split(":")
        makers.append((total, partial(wmma, shape, kind, total, total, ["row"] * 4, ".global", "")))
    return [Sum(accumulator, make("random"), make("magnitudes")) for accumulator, make in makers]


SUMS = sums()
CASES = [*mmas(), *wmmas(), *tiles(), *wgmmas(), *(it.rounded for it in SUMS)]
