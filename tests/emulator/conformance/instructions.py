"""The forms of the instructions that work on registers, on a thread's own memory, or across a warp."""

from .forms import batches, forms
from .operands import FLOATS, width
from .ptx import expand, vector

INTEGER = "{u,s}{16,32,64}"
ROUND = "{rn,rz,rm,rp}"
HALF = "{f16,f16x2}"
BRAIN = "{bf16,bf16x2}"
ORDERED = "{eq,ne,lt,le,gt,ge}"
COMPARE = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}"

# x sets the carry, and e shows it. A subtraction's borrow is only ever passed to another.
ADDING = "add.cc.u32 x, x, -1; OP; addc.u32 e, 0, 0;"
SUBTRACTING = "sub.cc.u32 x, 0, x; OP; subc.u32 e, 0, 0;"
CARRIED = "T u32 = T T T few"

INTEGERS = [
    *forms(f"{{add,sub,mul.lo,mul.hi,div,rem,min,max}}.{INTEGER} {{add,sub}}.sat.s32", "T = T T"),
    *forms("{add,min,max}.{u,s}16x2 {min,max}.relu.{s16x2,s32} mul24.{lo,hi}.{u,s}32", "T = T T"),
    *forms(f"{{mad.lo,mad.hi,sad}}.{INTEGER} mad24.{{lo,hi}}.{{u,s}}32 {{mad,mad24}}.hi.sat.s32", "T = T T T"),
    *forms("mul.wide.{u,s}{16,32}", "W = T T"),
    *forms("mad.wide.{u,s}{16,32}", "W = T T W"),
    *forms("{abs,neg}.s{16,32,64}", "T = T"),
    *forms("{dp4a,dp2a.lo,dp2a.hi}.{u,s}32.{u,s}32", "T = T T T"),
    *forms("{add.cc,addc,addc.cc}.{u,s}{32,64}", CARRIED, ADDING.replace("OP", "OP d, a, b")),
    *forms("{sub.cc,subc,subc.cc}.{u,s}{32,64}", CARRIED, SUBTRACTING.replace("OP", "OP d, a, b")),
    *forms("{mad.{lo,hi}.cc,madc.{lo,hi}{,.cc}}.{u,s}{32,64}", CARRIED, ADDING.replace("OP", "OP d, a, b, c")),
    *forms("sub.cc.u32", "T T = T T", "OP d, a, b; addc.u32 e, 0, 0;", "then addc"),
    *forms("add.cc.u32", "T T = T T", "OP d, a, b; subc.u32 e, 0, 0;", "then subc"),
]

BITS = [
    *forms("{and,or,xor}.{pred,b16,b32,b64}", "T = T T"),
    *forms("not.pred {not,cnot}.b{16,32,64} brev.b{32,64}", "T = T"),
    *(forms("lop3.b32", "T = T T T", f"OP d, a, b, c, {it};", str(it))[0] for it in (0, 1, 0x1B, 0x80, 0x96, 0xE8)),
    *forms(f"{{shl,shr}}.b{{16,32,64}} shr.{INTEGER} szext.{{wrap,clamp}}.{{u,s}}32", "T = T amount"),
    *forms("shf.{l,r}.{wrap,clamp}.b32", "T = T T amount"),
    *forms("bmsk.{wrap,clamp}.b32", "T = amount amount"),
    *forms("{popc,clz}.b{32,64} bfind{,.shiftamt}.{u,s}{32,64}", "u32 = T"),
    *forms("fns.b32", "T = T place offset"),
    *forms("bfe.{u,s}{32,64}", "T = T amount amount"),
    *forms("bfi.b{32,64}", "T = T T amount amount"),
    *forms("prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}", "b32 = b32 b32 b32"),
    *forms("mov.{pred,b16,b32,b64,f32,f64}", "T = T"),
    *forms("mov.b32", "T = b16 b16", "OP d, {a, b};", "packing"),
    *forms("mov.b64", "T = b32 b32", "OP d, {a, b};", "packing"),
    *forms("mov.b64", "T = b16 b16 b16 b16", "OP d, {a, b, c, x};", "packing four"),
    *forms("mov.b32", "b16 b16 = T", "OP {d, e}, a;", "unpacking"),
    *forms("mov.b64", "b32 b32 = T", "OP {d, e}, a;", "unpacking"),
    *forms("mov.b64", "b16 b16 = T", "OP {_, d, _, e}, a;", "unpacking four"),
]

EXTREME = "{min,max}"
ARITHMETIC = [
    *forms(f"{{add,sub,mul}}{{,.{ROUND}}}{{{{,.ftz}}{{,.sat}}.f32,.f64}} div.{ROUND}{{{{,.ftz}}.f32,.f64}}", "T = T T"),
    *forms(f"{{add,sub,mul}}{{,.rn}}{{{{,.ftz}}{{,.sat}}.{HALF},.{BRAIN}}} copysign.f{{32,64}}", "T = T T"),
    *forms(f"{{fma,mad}}.{ROUND}{{{{,.ftz}}{{,.sat}}.f32,.f64}}", "T = T T T"),
    *forms(f"fma.rn{{,.ftz}}{{,.sat,.relu}}.{HALF} fma.rn{{,.relu}}.{BRAIN}", "T = T T T"),
    *forms(f"{{rcp,sqrt}}.{ROUND}{{{{,.ftz}}.f32,.f64}}", "T = T"),
    *forms(f"{{abs,neg}}{{{{,.ftz}}.{{f32,{HALF}}},.f64,.{BRAIN}}}", "T = T"),
    *forms(f"{EXTREME}{{,.ftz}}{{,.NaN}}{{,.xorsign.abs}}.{{f32,{HALF}}} {EXTREME}.f64", "T = T T"),
    *forms(f"{EXTREME}{{,.NaN}}{{,.xorsign.abs}}.{BRAIN}", "T = T T"),
    *forms("testp.{finite,infinite,number,notanumber,normal,subnormal}.f{32,64}", "pred = T"),
]

APPROXIMATE = [
    *forms("{rcp,sqrt,rsqrt,sin,cos,lg2,ex2}.approx{,.ftz}.f32 rcp.approx.ftz.f64 rsqrt.approx{,.ftz}.f64", "T = T"),
    *forms(f"tanh.approx.{{f32,{HALF},{BRAIN}}} ex2.approx.{HALF} ex2.approx.ftz.{BRAIN}", "T = T"),
    *forms("div.{approx,full}{,.ftz}.f32", "T = T T"),
]


def sets():
    rows = [
        f"set.{ORDERED}.{{u32,f32}}.{{s16,u32,s64}} set.{COMPARE}{{,.ftz}}.u32.f32",
        f"set.lt.{{u32,s32,f32,f16,bf16}}.{{{INTEGER},f32,f64}} set.ne.{{u32,s32,f32,f16,bf16}}.b{{16,32,64}}",
        "set.neu.{s32,f32}.{f32,f64} set.{lt,neu}.ftz.{s32,f32}.f32",
        "set.{lt,neu}{,.ftz}.{f16.{f16,f32},{u16,s16,u32,s32}.f16,{f16x2,u32,s32}.f16x2}",
        ("set.{lt,neu}.{bf16.{f16,f32},{u16,s16,u32,s32}.bf16,{bf16x2,u32,s32}.bf16x2}"),
    ]
    return [form for it in expand(" ".join(rows)) for form in forms(it, f"{it.split('.')[-2]} = T T")]


COMPARISONS = [
    *forms(f"setp.{ORDERED}.{INTEGER} setp.{{lo,ls,hi,hs}}.u{{16,32,64}} setp.{{eq,ne}}.b{{16,32,64}}", "pred = T T"),
    *forms(f"setp.{COMPARE}{{{{,.ftz}}.{{f32,f16}},.f64,.bf16}}", "pred = T T"),
    *forms(f"setp.{COMPARE}{{{{,.ftz}}.f16x2,.bf16x2}}", "pred pred = T T"),
    *forms("setp.lt.{and,or,xor}.{s32,f32,f16x2}", "pred pred = T T pred"),
    *forms("setp.ge.{and,or,xor}.{u64,f64}", "pred pred = T T pred", "OP d|e, a, b, !c;"),
    *sets(),
    *forms("set.le.{and,or,xor}.u32.{s32,f32,f16x2}", "u32 = T T pred"),
    *forms("selp.{b16,s16,b32,f32,b64,f64}", "T = T T pred"),
    *(
        form
        for kind in ("b16", "u32", "f32", "f64")
        for form in forms(f"slct.{kind}.s32 slct{{,.ftz}}.{kind}.f32", f"{kind} = {kind} {kind} T")
    ),
]


def conversion_modifiers(to, source):
    """The pattern of the modifiers that PTX allows between two types."""
    ftz = "{,.ftz}" if "f32" in (to, source) else ""
    sat = "" if "bf16" in (to, source) else "{,.sat}"
    if to not in FLOATS and source not in FLOATS:
        holds_all = width(to) >= width(source) if to[0] == source[0] else to[0] == "s" and width(to) > width(source)
        return "" if holds_all else sat
    if to not in FLOATS:
        return f".{ROUND}i{ftz}{sat}"
    if to == source:
        return f"{{,.{ROUND}i}}{ftz}{sat}"
    if source in FLOATS and width(to) > width(source):
        return ftz + sat
    return f".{ROUND}{ftz}{sat}"


def conversions():
    kinds = expand("{u,s}{8,16,32,64} f16 bf16 f32 f64")
    for to in kinds:
        for source in kinds:
            if "bf16" not in (to, source) or min(width(to), width(source)) > 8:
                yield from forms(f"cvt{conversion_modifiers(to, source)}.{to}.{source}", f"{to} = T")
    yield from forms("cvt.{f16.bf16,bf16.f16}", "b16 = T")
    yield from forms("cvt.{rn,rz}{.relu,.satfinite,.relu.satfinite}.{f16,bf16}.f32", "b16 = T")
    yield from forms("cvt.{rn,rz}{,.relu}{,.satfinite}.{f16x2,bf16x2}.f32", "b32 = T T")
    yield from forms("cvt.rna{,.satfinite}.tf32.f32 cvt.{rn,rz}{,.relu}.tf32.f32", "b32 = T")
    yield from forms("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32", "b16 = T T")
    yield from forms("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2", "b16 = T")
    yield from forms("cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2}", "b32 = T")
    yield from forms("cvt.pack.sat.{u,s}16.s32", "b32 = T T")
    yield from forms("cvt.pack.sat.{u,s}{2,4,8}.s32.b32", "b32 = s32 s32 T")
    yield from forms("cvt.{u,s}{8,16}.s32 cvt.rzi.{u,s}{8,16}.f32", "b32 = T", note="to a wider register")
    yield from forms("cvt.{s32,u64}.{u,s}{8,16}", "b64 = b32", note="between wider registers")


def in_memory(patterns, signature, access):
    """`access` works on [at], which holds a beforehand and is read into e afterwards."""
    for opcode in expand(patterns):
        named = [it for it in ("global", "shared", "local") if f".{it}" in opcode]
        for space in named or ["global", "shared"]:
            address = f"mov.b64 wide, {space};" if named else f"cvta.{space}.u64 wide, {space};"
            code = f"{address} st.{space}.bBITS [{space}], a; {access} ld.{space}.bBITS e, [{space}];"
            yield from forms(opcode, signature, code.replace("[at]", "[wide]"), "" if named else f"in {space}")


def wide_atomics():
    """Vectors and b128. The second halves of the operands are the first ones, the other way round."""
    start = "st.global.v2.b64 [global], {a, b}; .reg .b32 r<4>; .reg .b16 h<8>; .reg .b128 q<3>;"
    end = "ld.global.v2.b64 {d, e}, [global];"
    words = "mov.b64 {r0, r1}, b; mov.b64 {r2, r3}, a;"
    halves = "mov.b64 {h0, h1, h2, h3}, b; mov.b64 {h4, h5, h6, h7}, a;"
    rows = [
        ("add.v{2,4}.f32", "f32x2", words, "r"),
        ("{add,min,max}.noftz.v{2,4}.f16x2", "f16x2x2", words, "r"),
        ("{add,min,max}.noftz.v{2,4}.bf16x2", "bf16x2x2", words, "r"),
        ("{add,min,max}.noftz.v{2,4,8}.f16", "f16x2x2", halves, "h"),
        ("{add,min,max}.noftz.v{2,4,8}.bf16", "bf16x2x2", halves, "h"),
    ]
    for patterns, kind, unpack, name in rows:
        for it in expand(patterns):
            values, signature = vector(name, int(it.split(".v")[1][0])), f"b64 b64 = {kind} {kind}"
            yield from forms(f"red.global.{it}", signature, f"{start} {unpack} OP [global], {values}; {end}")
            yield from forms(f"atom.global.{it}", signature, f"{start} {unpack} OP {values}, [global], {values}; {end}")
    start += "mov.b128 q0, {a, c}; mov.b128 q1, {b, a};"
    yield from forms("atom.global.exch.b128", "b64 b64 = b64 b64 b64", f"{start} OP q2, [global], q1; {end}")
    yield from forms("atom.global.cas.b128", "b64 b64 = b64 b64 b64", f"{start} OP q2, [global], q0, q1; {end}")


REDUCTION = "{{and,or,xor}.b{32,64},add.{u32,s32,u64,f32,f64},{inc,dec}.u32,{min,max}.{u,s}{32,64}}"
HALF_SUM = "add.noftz.{f16,bf16}{,x2}"
ATOMICS = [
    *in_memory(f"atom{{.global,.shared,}}.{{{REDUCTION},{HALF_SUM},exch.b{{32,64}}}}", "T T = T T", "OP d, [at], b;"),
    *in_memory("atom{.global,.shared,}.cas.b{16,32,64}", "T T = T T T", "OP d, [at], b, c;"),
    *in_memory(
        "atom.add.{acquire.cta,relaxed.cta,release.gpu}.u32 atom.or.acq_rel.cta.b32", "T T = T T", "OP d, [at], b;"
    ),
    *in_memory(f"red.{{global,shared}}.{{{REDUCTION},{HALF_SUM}}}", "T T = T T", "OP [at], b; mov.bBITS d, 0;"),
    *in_memory("red.and.release.cta.b32", "T T = T T", "OP [at], b; mov.bBITS d, 0;"),
    *wide_atomics(),
]

ORDERS = "{.volatile,.relaxed.{cta,gpu,sys}}"
MEMORY = [
    *in_memory(
        f"ld{{,.global,.shared,.local}}.b{{16,32,64}} ld{ORDERS}{{,.global,.shared}}.b32", "T T = T", "OP d, [at];"
    ),
    *in_memory("ld.global.{ca,cg,cs,lu,cv}.b32 ld.acquire.{cta,gpu}.b32", "T T = T", "OP d, [at];"),
    *in_memory(
        f"st{{,.global,.shared,.local}}.b{{16,32,64}} st{ORDERS}{{,.global,.shared}}.b32",
        "T T = T T T",
        "OP [at], b; mov.bBITS d, c;",
    ),
    *in_memory("st.global.{wb,cg,cs,wt}.b32 st.release.{cta,gpu}.b32", "T T = T T T", "OP [at], b; mov.bBITS d, c;"),
    *forms("ld.global.{u,s}{8,16,32}", "b64 = b64", "st.global.b64 [global], a; OP d, [global+4];", "extending"),
    *forms(
        "st.global.b{8,16,32}",
        "b64 = b64 b64",
        "st.global.b64 [global], a; OP [global+4], b; ld.global.b64 d, [global];",
        "narrowing",
    ),
    *forms("ld.global.nc.b64", "T =", "OP d, [in];"),
    *forms("ld.shared.v4.b16", "T T = b64", "st.shared.b64 [shared], a; .reg .b16 h<2>; OP {h0, d, h1, e}, [shared];"),
    *(
        form
        for space in ("global", "shared", "local")
        for form in [
            *forms("isspacep.{global,shared,local}", "pred =", f"cvta.{space}.u64 wide, {space}; OP d, wide;", space),
            *forms(f"cvta.to.{space}.u64", "T =", f"cvta.{space}.u64 d, {space}; OP d, d; sub.u64 d, d, {space};"),
        ]
    ),
    *forms("membar.{cta,gl,sys} fence.{sc,acq_rel}.{cta,gpu}", "b32 = b32", "OP; mov.b32 d, a;"),
]

# The lanes that are left out pass their own operand on.
SOME = "mov.b32 word, 0x5A3C0FF2; shr.u32 word, word, lane; and.b32 word, word, 1; setp.ne.u32 p, word, 0;"
PART = f"{SOME} mov.b32 d, 0; @p OP d, a, 0x5A3C0FF2;"
SHUFFLE = "shfl.sync.{up,down,bfly,idx}.b32"
REDUX = "redux.sync.{{add,min,max}.{u,s}32,{and,or,xor}.b32}"
COLLECTIVES = [
    *forms(SHUFFLE, "T pred = T amount b32", "add.u32 a, a, t; OP d|e, a, b, c, -1;"),
    *(
        form
        for packed in ("0", "0x1F", "0x1800", "0x181F", "0x101F")
        for form in forms(SHUFFLE, "T pred = T place", f"add.u32 a, a, t; OP d|e, a, b, {packed}, -1;", packed)
    ),
    *forms("vote.sync.{all,any,uni}.pred", "T = T", "OP d, a, -1;"),
    *forms("vote.sync.{all,any,uni}.pred", "T = T", f"{SOME} mov.pred d, 0; @p OP d, !a, 0x5A3C0FF2;", "of some"),
    *forms("vote.{sync.ballot,ballot.sync}.b32", "T = pred", "OP d, a, -1;"),
    *forms("vote.sync.ballot.b32", "T = pred", PART, "of some"),
    *forms(f"match.any.sync.b{{32,64}} {REDUX}", "b32 = T", "OP d, a, -1;"),
    *forms("match.any.sync.b32", "T = few", PART, "of some"),
    *forms(REDUX, "T = T", PART, "of some"),
    *forms("match.all.sync.b32", "T pred = few", "OP d|e, a, -1;"),
    *forms("match.all.sync.b64", "b32 pred = few", "cvt.u64.u32 wide, a; shl.b64 wide, wide, 32; OP d|e, wide, -1;"),
    *forms("elect.sync", "b32 pred =", "OP d|e, -1;"),
    *forms("elect.sync", "b32 pred =", f"{SOME} mov.b32 d, 0; mov.pred e, 0; @p OP d|e, 0x5A3C0FF2;", "of some"),
    *forms("activemask.b32", "T =", "bar.warp.sync -1; OP d;"),
    *forms("{bar,barrier}.red.popc.u32", "T = pred", "OP d, 1, a;"),
    *forms(
        "{bar,barrier}.red.{and,or}.pred",
        "T = few",
        "setp.eq.u32 p, a, 0; setp.lt.or.u32 p, t, 256, p; setp.lt.and.u32 p, t, 1024, p; OP d, 1, p;",
    ),
    *forms("%laneid %lanemask_{eq,lt,le,gt,ge} %{tid,ntid,ctaid,nctaid}.{x,y}", "b32 =", "mov.u32 d, OP;"),
]

CASES = [
    *batches("integers", INTEGERS),
    *batches("bits", BITS),
    *batches("arithmetic", ARITHMETIC),
    *batches("approximate", APPROXIMATE),
    *batches("comparisons", COMPARISONS),
    *batches("conversions", list(conversions())),
    *batches("atomics", ATOMICS, 50),
    *batches("memory", MEMORY),
    *batches("collectives", COLLECTIVES),
]
