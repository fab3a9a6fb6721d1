"""Kernels of one warp, in which each line makes one access in a pattern of its own."""

import random
from typing import NamedTuple

import numpy as np

import warpkiln as wk

IDLE = 0xFFFF
SLOTS = 2048  # Of up to 16 bytes.


class Form(NamedTuple):
    """%1 is the shared address, %2 the global one, and {v} a vector of `words` registers."""

    ptx: str
    opcode: str
    size: int
    words: int = 1
    is_warp_wide: bool = False


FORMS = {
    "lds8": Form("ld.shared.u8 {v}, [%1]", "LDS", 1),
    "lds16": Form("ld.shared.u16 {v}, [%1]", "LDS", 2),
    "lds32": Form("ld.shared.u32 {v}, [%1]", "LDS", 4),
    "lds64": Form("ld.shared.v2.u32 {v}, [%1]", "LDS", 8, 2),
    "lds128": Form("ld.shared.v4.u32 {v}, [%1]", "LDS", 16, 4),
    "sts8": Form("st.shared.u8 [%1], {v}", "STS", 1),
    "sts32": Form("st.shared.u32 [%1], {v}", "STS", 4),
    "sts64": Form("st.shared.v2.u32 [%1], {v}", "STS", 8, 2),
    "sts128": Form("st.shared.v4.u32 [%1], {v}", "STS", 16, 4),
    "atoms_add": Form("atom.shared.add.u32 v0, [%1], v0", "ATOMS", 4),
    "atoms_add_one": Form("red.shared.add.u32 [%1], 1", "ATOMS", 4),
    "atoms_max": Form("red.shared.max.u32 [%1], v0", "ATOMS", 4),
    "atoms_exch64": Form("atom.shared.exch.b64 w, [%1], %2; mov.b64 {v}, w", "ATOMS", 8, 2),
    "atoms_cas": Form("atom.shared.cas.b32 v0, [%1], v0, %1", "ATOMS", 4),
    "atoms_cas64": Form("atom.shared.cas.b64 w, [%1], 0, %2; mov.b64 {v}, w", "ATOMS", 8, 2),
    "ldsm1": Form("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{v0}}, [%1]", "LDSM", 16, 1, True),
    "ldsm2": Form("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {v}, [%1]", "LDSM", 16, 2, True),
    "ldsm4": Form("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {v}, [%1]", "LDSM", 16, 4, True),
    "stsm4": Form("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%1], {v}", "STSM", 16, 4, True),
    "ldg8": Form("ld.global.u8 {v}, [%2]", "LDG", 1),
    "ldg16": Form("ld.global.u16 {v}, [%2]", "LDG", 2),
    "ldg32": Form("ld.global.u32 {v}, [%2]", "LDG", 4),
    "ldg64": Form("ld.global.v2.u32 {v}, [%2]", "LDG", 8, 2),
    "ldg128": Form("ld.global.v4.u32 {v}, [%2]", "LDG", 16, 4),
    "stg32": Form("st.global.u32 [%2], {v}", "STG", 4),
    "stg64": Form("st.global.v2.u32 [%2], {v}", "STG", 8, 2),
    "stg128": Form("st.global.v4.u32 [%2], {v}", "STG", 16, 4),
    "atomg": Form("atom.global.add.u32 v0, [%2], v0", "ATOMG", 4),
    "atomg_cas": Form("atom.global.cas.b32 v0, [%2], v0, %1", "ATOMG", 4),
    "redg": Form("red.global.add.f32 [%2], v0", "REDG", 4),
    "redg64": Form("red.global.add.u64 [%2], %2", "REDG", 8),
    "ldgsts32": Form("cp.async.ca.shared.global [%1], [%2], 4", "LDGSTS", 4),
    "ldgsts64": Form("cp.async.ca.shared.global [%1], [%2], 8", "LDGSTS", 8),
    "ldgsts128": Form("cp.async.ca.shared.global [%1], [%2], 16", "LDGSTS", 16),
    # Nsight Compute counts nothing for this one under the predicate P0.
    "ldgsts128_bypass": Form("cp.async.cg.shared.global [%1], [%2], 16", "LDGSTS", 16, 1, True),
}

_LANES = range(32)


def _regular():
    yield from ([lane * stride for lane in _LANES] for stride in (1, 0, 2, 3, 4, 8, 16, 17, 32, 33, 64))
    yield from ([lane + offset for lane in _LANES] for offset in (1, 2, 4, 8))
    for period in (2, 4, 8, 16):
        yield from ([lane // period * stride for lane in _LANES] for stride in (1, 2, 8, 32))
        yield from ([lane % period * stride for lane in _LANES] for stride in (1, 2, 8, 32))
        yield from ([lane // period * pitch + lane % period for lane in _LANES] for pitch in (period + 1, 32, 36))
    yield from ([lane & ~bit for lane in _LANES] for bit in (1, 2, 3, 4, 5, 8, 16))
    yield [lane & ~(1 if lane < 16 else 2) for lane in _LANES]
    yield [lane // 2 if lane < 16 else lane for lane in _LANES]
    yield [lane // 2 if lane < 8 else lane for lane in _LANES]
    yield [31 - lane for lane in _LANES]


def _masks(draw):
    yield from (set(range(count)) for count in (1, 2, 8, 9, 16, 24))
    yield from ({0, 8}, {0, 16}, {0, 1, 2, 8}, {0, 8, 16, 24}, set(range(8, 24)), set(range(0, 32, 2)))
    yield from ({lane for lane in _LANES if draw.random() < share} for share in (0.2, 0.6))


def _all():
    draw = random.Random(0)
    regular = list(_regular())
    drawn = [[draw.randrange(limit) for _ in _LANES] for limit in (2, 4, 8, 16, 32, 64, 256, SLOTS) for _ in range(3)]
    drawn += [draw.sample(range(limit), 32) for limit in (32, 32, 64, 128)]
    whole = regular + drawn
    pairs = [(it, it) for it in whole]
    for bases in ([regular[0]], [regular[1]], [regular[8]], whole, whole):
        for mask in _masks(draw):
            base = draw.choice(bases)
            masked = [slot if lane in mask else IDLE for lane, slot in enumerate(base)]
            pairs.append((masked, masked))
    mixed = [(it, regular[0]) for it in whole[::2]] + [(regular[0], it) for it in whole[::2]]
    mixed += [(it, rows) for it in _tiles() for rows in (regular[0], [lane // 8 * 64 + lane % 8 for lane in _LANES])]
    return (
        np.array(pairs, np.uint16),
        np.array(mixed, np.uint16),
        np.array([(it, it) for it in _quads(draw)], np.uint16),
    )


def _tiles():
    """Rows of eight items: swizzled, rotated and padded."""
    yield from ([lane ^ (lane // 8 + start) for lane in _LANES] for start in (0, 4))
    yield from ([lane // 8 * 8 + (lane + lane // 8 * step) % 8 for lane in _LANES] for step in (1, 2))
    yield from ([lane // 8 * pitch + lane % 8 for lane in _LANES] for pitch in (9, 10, 12))


def _quads(draw):
    """Whether a wide load takes fewer turns depends on what each four lanes have in common."""
    kinds = ["....", "a...", "aaaa", "aabb", "abab", "abba", "abcd", "abc.", "ab..", "a.b.", "a..b", ".ab.", "aaab"]

    def pattern(quads, pool):
        chosen = [dict(zip("abcd", draw.sample(pool, 4), strict=True)) for _ in quads]
        return [slot.get(letter, IDLE) for quad, slot in zip(quads, chosen, strict=True) for letter in quad]

    for kind in kinds[1:]:
        for rest in ("....", "a...", "aabb", "abab", kind):
            yield pattern([kind, *[rest] * 7], range(8))
        yield pattern([kind] * 8, range(32))
    for count in (2, 3, 4, 5, 6, 8, 9, 12, 16, 17, 24):
        for limit in (1, 2, 4, 8, 8, 16):
            active = draw.sample(_LANES, count)
            yield [draw.randrange(limit) if lane in active else IDLE for lane in _LANES]


_PAIRS, _MIXED, _QUADS = _all()


def slots(name):
    """For each line, the lanes' items in shared memory and in global memory."""
    form = FORMS[name]
    more = [_MIXED] if form.opcode == "LDGSTS" else [_QUADS] if name in ("lds64", "lds128") else []
    found = np.concatenate([_PAIRS, *more])
    return found[(found != IDLE).all(axis=(1, 2))] if form.is_warp_wide else found


def source(name):
    form = FORMS[name]
    registers = [f"v{number}" for number in range(form.words)]
    statement = form.ptx.format(v="{" + ", ".join(registers) + "}" if form.words > 1 else "v0")
    before = "".join(f"add.u32 {it}, %0, {number}; " for number, it in enumerate(registers))
    after = "".join(f"xor.b32 %0, %0, {it}; " for it in registers)
    guard = "" if form.is_warp_wide else "@p "
    lines = "\n".join(f"ACCESS({number})" for number in range(len(slots(name))))
    return f"""
__constant__ unsigned short slots[{len(slots(name))}][2][32];
#define ACCESS(n) \\
  asm volatile("{{ .reg .pred p; .reg .b32 v<4>; .reg .b64 w; mov.b64 w, 0; setp.ne.u32 p, %3, {IDLE}; " \\
               "{before}{guard}{statement}; {after}}}" : "+r"(sum) \\
               : "r"(start + slots[n][0][lane] * {form.size}), "l"(memory + slots[n][1][lane] * {form.size}), \\
                 "r"(unsigned(slots[n][0][lane])) : "memory"); \\
  __syncthreads();
extern "C" __global__ void {name}(unsigned char* memory, unsigned* out) {{
  __shared__ __align__(128) char tile[{(SLOTS + 1) * 16}];
  unsigned lane = threadIdx.x, sum = lane, start = __cvta_generic_to_shared(tile);
{lines}
  if (out) out[lane] = sum + tile[lane];
}}"""


def prepare(name):
    """Gives a function that launches the form's kernel."""
    module = wk.Module(source(name))
    kernel = module.kernel(name)

    def launch():
        module.variable("slots").write(slots(name))
        kernel.launch(wk.asarray(np.zeros((SLOTS + 1) * 16, np.uint8)), None, grid=1, block=32)

    return launch
