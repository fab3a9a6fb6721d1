"""Finds inline constants: the operand values for which the assembler writes no literal."""

from __future__ import annotations

import math
import re
import struct

from . import facts, llvm

# For each operand type, instructions that have it. A processor that has none of them has no such operand.
# An 8-bit value is the low byte of a 32-bit operand.
_INSTRUCTIONS = {
    "int8": ("s_sext_i32_i8 s0, {}",),
    "uint8": ("v_cvt_f32_ubyte0 v0, {}",),
    "float8_e4m3fn": ("v_cvt_f32_fp8 v0, {}",),
    "float8_e5m2": ("v_cvt_f32_bf8 v0, {}",),
    "int16": ("v_cvt_f16_i16 v0, {}",),
    "uint16": ("v_cvt_f16_u16 v0, {}",),
    "int32": ("v_cvt_f32_i32 v0, {}",),
    "uint32": ("v_cvt_f32_u32 v0, {}",),
    "int64": ("v_cmpx_lt_i64 {}, v[0:1]", "v_cmpx_lt_i64 vcc, {}, v[0:1]"),
    "uint64": ("v_cmpx_lt_u64 {}, v[0:1]", "v_cmpx_lt_u64 vcc, {}, v[0:1]"),
    "float16": ("v_cvt_f32_f16 v0, {}",),
    "bfloat16": ("v_cvt_f32_bf16 v0, {}", "v_dot2_bf16_bf16 v0, v0, v0, {}"),
    "float32": ("v_cvt_i32_f32 v0, {}",),
    "float64": ("v_cvt_i32_f64 v0, {}",),
}


def probe(processor: str) -> dict[str, str]:
    """For each type, the bit patterns as hexadecimal ranges: "0-40 3118 3800"."""
    return {dtype: _ranges(_inline_patterns(processor, dtype)) for dtype in _INSTRUCTIONS}


def _inline_patterns(processor: str, dtype: str) -> list[int]:
    bits = int(re.findall(r"\d+", dtype)[0])
    if dtype.startswith("float8") and processor in facts.FNUZ_FP8.value:  # Its instructions read other formats.
        return []
    template = next((line for line in _INSTRUCTIONS[dtype] if llvm.accepts(processor, line.format(0))), None)
    if template is None:
        return []
    patterns = _candidates(bits)
    spelt = [str(p - (p >> bits - 1 << bits)) if dtype.startswith("int") else hex(p) for p in patterns]
    register = "s0" if bits == 8 else "v[0:1]" if bits == 64 else "v0"
    plain, *answers = llvm.assemble(processor, [template.format(operand) for operand in (register, *spelt)])
    return [
        pattern
        for pattern, answer in zip(patterns, answers, strict=True)
        if isinstance(answer, llvm.Assembled) and len(answer.code) == len(plain.code)
    ]


def _candidates(bits: int) -> list[int]:
    """Small integers, and the neighbours of simple fractions and of the constants that graphics hardware favours."""
    if bits == 8:
        return list(range(256))
    reals = [numerator / 16 for numerator in range(257)] + [math.pi, 2 * math.pi, 1 / math.pi, 1 / (2 * math.pi)]
    centres = set()
    for real in [*reals, *(-real for real in reals), math.inf]:
        centres.add(int.from_bytes(struct.pack({16: "<e", 32: "<f", 64: "<d"}[bits], real), "little"))
        if bits == 16:
            centres.add(int.from_bytes(struct.pack("<f", real), "little") >> 16)
    near = {centre + step for centre in centres for step in (-1, 0, 1)}
    return sorted({pattern % (1 << bits) for pattern in (*range(-256, 257), *near)})


def _ranges(patterns: list[int]) -> str:
    spans: list[list[int]] = []
    for pattern in patterns:
        if spans and spans[-1][1] == pattern - 1:
            spans[-1][1] = pattern
        else:
            spans.append([pattern, pattern])
    return " ".join(f"{first:x}" if first == last else f"{first:x}-{last:x}" for first, last in spans)
