"""The AMD data against clang: its assembler, and the code that it generates."""

import math
import random
import re

import ml_dtypes
import numpy as np
import pytest

from tools import amd_probes, facts
from warpkiln.arch import target, targets
from warpkiln.errors import ArgumentError, TargetError

PROCESSORS = targets(vendor="amd")
GENERATIONS = list({each.generation: each for each in PROCESSORS}.values())

# rocRoller's names for what the hardware can do.
ROCROLLER = """
HasExplicitScalarCO HasExplicitScalarCOCI HasExplicitVectorCO HasExplicitVectorCOCI HasExplicitVectorRevCO
HasExplicitVectorRevCOCI HasExplicitVectorRevNC HasExplicitNC HasDirectToLds HasWiderDirectToLds HasAddLshl HasLshlOr
HasSMulHi HasMFMA HasMFMA_fp8 HasMFMA_f8f6f4 HasMFMA_scale_f8f6f4 HasMFMA_f64 HasMFMA_bf16_32x32x4
HasMFMA_bf16_32x32x4_1k HasMFMA_bf16_32x32x8_1k HasMFMA_bf16_16x16x8 HasMFMA_bf16_16x16x16_1k HasMFMA_16x16x32_f16
HasMFMA_32x32x16_f16 HasMFMA_16x16x32_bf16 HasMFMA_32x32x16_bf16 HasWMMA HasWMMA_F16_ACC HasWMMA_f32_16x16x16_f16
HasWMMA_f16_16x16x16_f16 HasWMMA_bf16_16x16x16_bf16 HasWMMA_f32_16x16x16_f8 HasAccumOffset HasGlobalOffset v_mac_f16
v_fma_f16 v_fmac_f16 v_pk_fma_f16 v_pk_fmac_f16 v_mad_mix_f32 v_fma_mix_f32 v_dot2_f32_f16 v_dot2c_f32_f16
v_dot4c_i32_i8 v_dot4_i32_i8 v_mac_f32 v_fma_f32 v_fmac_f32 v_mov_b64 v_add3_u32 s_barrier s_barrier_signal
HasAtomicAdd MaxVmcnt MaxLgkmcnt MaxExpcnt HasExpcnt SeparateVscnt HasSplitWaitCounters CMPXWritesSGPR HasWave32
HasWave64 DefaultWavefrontSize HasAccCD ArchAccUnifiedRegs PackedWorkitemIDs HasBlockScaling32 DefaultScaleBlockSize
HasE8M0Scale HasXnack UnalignedVGPRs UnalignedSGPRs MaxLdsSize HasNaNoo HasDSReadTransposeB16 HasDSReadTransposeB8
HasDSReadTransposeB6 HasDSReadTransposeB4 ds_read_b64_tr_b16 ds_read_b64_tr_b8 ds_read_b96_tr_b6 ds_read_b64_tr_b4
DSReadTransposeB6PaddingBytes HasPRNG HasPermLanes16 HasPermLanes32 WorkgroupIdxViaTTMP
HasBufferOutOfBoundsCheckOption HasXCC
"""


def test_rocrollers_names_are_known():
    values = {name: target("gfx950").capability(name) for name in ROCROLLER.split()}
    assert (values["HasMFMA_scale_f8f6f4"], values["HasWMMA"], values["MaxLdsSize"]) == (1, 0, 163_840)


@pytest.mark.parametrize("gpu", PROCESSORS, ids=str)
def test_a_name_takes_the_settings_that_clang_takes(clang, gpu):
    for name in (f"{gpu}:xnack+", f"{gpu}:sramecc-"):
        options = ("-###", "-x", "hip", f"--offload-arch={name}", "--cuda-device-only", "-nogpulib", "-nogpuinc", "-S")
        if "invalid target ID" in clang("", *options).stderr:
            with pytest.raises(TargetError, match="has no setting"):
                target(name)
        else:
            assert target(name).name == name


@pytest.mark.parametrize("gpu", PROCESSORS, ids=str)
def test_the_table_has_exactly_the_mnemonics_that_the_assembler_knows(assemble, gpu):
    # The second half of a dual-issue pair is not an instruction by itself, so the assembler cannot be asked for it.
    every = sorted({name for each in PROCESSORS for name in each.instructions if not name.startswith("v_dual_")})
    absent = re.compile("instruction not supported|invalid instruction")
    wrong = re.compile(facts.NOT_IN_HARDWARE.value.get(gpu.name, ""))
    # An operand too many keeps each line from assembling, and the complaint tells whether the mnemonic was known.
    answers = assemble(gpu.name, [f"{name} ttmp0, {'0, ' * 12}0" for name in every])
    known = {name for name, answer in zip(every, answers, strict=True) if not absent.match(answer)}
    assert {name for name in every if name in gpu.instructions} == {name for name in known if not wrong.fullmatch(name)}


def test_gfx1250_lacks_the_matrix_instructions_that_only_its_assembler_has(compile_hip):
    source = """
    template <class T> using Eight __attribute__((ext_vector_type(8))) = T;
    __attribute__((global)) void k(Eight<_Float16>* a, Eight<float>* c) {
      *c = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a[0], a[1], *c);
    }"""
    for name in ("gfx1201", "gfx1250"):
        assert target(name).has("wmma_f32_16x16x16_f16") == (compile_hip(source, name).returncode == 0)


@pytest.mark.parametrize("gpu", PROCESSORS, ids=str)
def test_features_and_counter_limits_equal_the_assemblers(assemble, gpu):
    expected = {lines: gpu.has(name) for name, lines in amd_probes.LINES.items()}
    for counter in ("vmcnt", "lgkmcnt", "expcnt") if gpu.has("expcnt") else ():
        most = gpu.capability(f"max_{counter}")
        expected |= {(f"s_waitcnt {counter}({most})",): True, (f"s_waitcnt {counter}({most + 1})",): False}
    flat = [line for lines in expected for line in lines]
    taken = {line for line, answer in zip(flat, assemble(gpu.name, flat), strict=True) if isinstance(answer, bytes)}
    assert {lines: not taken.isdisjoint(lines) for lines in expected} == expected


@pytest.mark.parametrize("gpu", PROCESSORS, ids=str)
def test_every_memory_instruction_has_a_queue_that_can_be_waited_for(gpu):
    table = gpu.instructions
    memory = [each for each in table.values() if re.search("_(load|store|atomic|sample|gather4)(_|$)|^ds_", each.name)]
    assert len(memory) > 300
    for each in memory:
        assert each.wait_queues and each.max_offset is not None, each
        for queue in each.wait_queues:
            own = f"s_wait_{queue}" in table or f"s_waitcnt_{queue}" in table
            assert own or (queue in ("vmcnt", "lgkmcnt", "expcnt") and not gpu.has("split_wait_counters")), each


ACCESSES = """
#define KERNEL(name, space, statement) extern "C" __attribute__((global)) void name(unsigned long address) { \\
  auto p = (__attribute__((address_space(space))) int*)(address + __builtin_amdgcn_workitem_id_x()); \\
  auto uniform = (__attribute__((address_space(4))) int*)address; \\
  asm volatile("; begin" : "+v"(p), "+s"(uniform) :: "memory"); \\
  int value = 0; statement; asm volatile("; end" :: "v"(value) : "memory"); }
KERNEL(global_load, 1, value = *p)
KERNEL(global_store, 1, *(volatile __attribute__((address_space(1))) int*)p = 1)
KERNEL(global_atomic, 1, value = __hip_atomic_fetch_xor(p, 1, __ATOMIC_RELAXED, 2))
KERNEL(flat_load, 0, value = *p)
KERNEL(lds_load, 3, value = *p)
KERNEL(lds_permute, 3, value = __builtin_amdgcn_ds_bpermute((int)(long)p, (int)(long)p))
KERNEL(scratch_load, 5, value = *p)
KERNEL(scalar_load, 1, value = *uniform)
"""


@pytest.mark.parametrize("gpu", GENERATIONS, ids=str)
def test_wait_queues_are_those_that_compiled_code_waits_on(compile_hip, gpu):
    result = compile_hip(ACCESSES, gpu, "-w")
    bodies = re.findall(r"; begin(.*?); end", result.stdout, re.S)
    assert len(bodies) == ACCESSES.count("\nKERNEL"), result.stderr
    for body in bodies:
        name, after = re.search(r"\t((?:global|flat|ds|scratch|buffer|s_load)_\w+)(.*)", body, re.S).groups()
        waits = " ".join(re.findall(r"s_wait.*", after)).replace("s_waitcnt", "")
        waited = set(re.findall(r"[a-z]+cnt", waits)) - {"xcnt"}
        queues = set(gpu.instructions[name].wait_queues)
        assert waited == (queues - {"vscnt", "storecnt"} if "atomic" in name else queues), body


@pytest.mark.parametrize("gpu", GENERATIONS, ids=str)
def test_the_largest_offset_assembles_and_the_next_does_not(assemble, gpu):
    lines = {
        "global_load_dword": "global_load_dword v0, v[0:1], off offset:{}",
        "flat_store_dword": "flat_store_dword v[0:1], v2 offset:{}",
        "scratch_load_dword": "scratch_load_dword v0, v1, off offset:{}",
        "ds_read_b32": "ds_read_b32 v0, v1 offset:{}",
        "ds_read2_b32": "ds_read2_b32 v[0:1], v2 offset1:{}",
        "s_load_dword": "s_load_dword s0, s[0:1], {}",
    }
    asked = [line.format(gpu.instructions[name].max_offset + more) for name, line in lines.items() for more in (0, 1)]
    assert [isinstance(answer, bytes) for answer in assemble(gpu.name, asked)] == [True, False] * len(lines)


def test_instruction_facts_agree_with_the_manuals():
    table = target("gfx942").instructions
    assert [table[f"s_load_dword{size}"].wait_count for size in ("", "x2", "x16")] == [1, 2, 2]
    assert (table["v_add_f32"].wait_queues, table["v_add_f32"].wait_count) == ((), 0)
    assert table["s_cbranch_scc0"].implicit_reads == ("scc",) and "m0" not in table["ds_read_b32"].implicit_reads
    assert table["s_and_saveexec_b64"].implicit_writes == ("exec", "scc")
    assert {"s_branch", "s_setpc_b64", "s_cbranch_execz"} < {name for name in table if table[name].is_branch}
    assert not table["s_endpgm"].is_branch and not table["s_barrier"].is_branch
    assert table["global_load_dword"].latency > table["ds_read_b32"].latency > table["v_add_f32"].latency
    assert target("gfx950").instructions["v_mfma_f32_16x16x128_f8f6f4"].latency is None  # It depends on the formats.
    assert target("gfx1201").instructions["global_load_dword"].alias_of == "global_load_b32"
    assert not target("sm_90").instructions


# Other instructions than the generator's, where the hardware has a choice.
OPERANDS = {
    "int8": "s_sext_i32_i8 s4, {}",
    "uint8": "v_cvt_f32_ubyte0 v3, {}",
    "int16": "v_cvt_f16_i16 v0, {}",
    "uint16": "v_cvt_f16_u16 v0, {}",
    "int32": "v_max_i32 v0, {}, v1",
    "uint32": "v_and_b32 v0, {}, v1",
    "int64": "s_ashr_i64 s[0:1], {}, s2",
    "uint64": "s_lshr_b64 s[0:1], {}, s2",
    "float16": "v_sqrt_f16 v0, {}",
    "bfloat16": "v_cvt_f32_bf16 v0, {}",
    "float32": "v_add_f32 v0, {}, v1",
    "float64": "v_sqrt_f64 v[0:1], {}",
}


def sample_values(dtype, listed):
    """What the library lists, the bit patterns beside those, and others; all as values of the type."""
    kind = np.dtype(getattr(ml_dtypes, dtype, dtype))
    unsigned, bits = np.dtype(f"u{kind.itemsize}"), 8 * kind.itemsize
    reals = [0.0, -0.0, 0.25, 0.5, 1, 2, 3, 4, -4, 8, 1 / (2 * math.pi), -1 / (2 * math.pi), math.inf]
    centres = [*np.array(listed, kind).view(unsigned), *np.array(reals, f"f{max(kind.itemsize, 2)}").view(unsigned)]
    rng = random.Random(dtype)
    patterns = {int(centre) + step for centre in centres for step in (-1, 0, 1)}
    patterns |= {*range(-20, 70), *(rng.getrandbits(bits) for _ in range(40))}
    values = np.array(sorted({pattern % (1 << bits) for pattern in patterns}), unsigned).view(kind)
    return [
        (value, int(value) if "int" in dtype else hex(value.view(unsigned)))
        for value in values
        if "int" in dtype or not math.isnan(value)
    ]


@pytest.mark.parametrize("gpu", PROCESSORS, ids=str)
def test_inline_constants_are_those_that_assemble_without_a_literal(assemble, gpu):
    templates = dict(OPERANDS)
    if "v_dot2_bf16_bf16" in gpu.instructions:
        templates["bfloat16"] = "v_dot2_bf16_bf16 v0, v1, v2, {}"
    cases = [
        (dtype, value, template.format(spelt))
        for dtype, template in templates.items()
        for value, spelt in sample_values(dtype, target("gfx950").inline_constants(dtype))
    ]
    for (dtype, value, line), answer in zip(cases, assemble(gpu.name, [line for *_, line in cases]), strict=True):
        inline = isinstance(answer, bytes) and len(answer) == (8 if line.startswith("v_dot2") else 4)
        assert gpu.is_inline_constant(value, dtype) == inline, line
        assert inline or value not in gpu.inline_constants(dtype) or math.copysign(1, value) < 0 == value, line


@pytest.mark.parametrize("gpu", GENERATIONS, ids=str)
@pytest.mark.parametrize(("dtype", "suffix"), [("float8_e4m3fn", "fp8"), ("float8_e5m2", "bf8")])
def test_an_8_bit_float_is_inline_where_its_bits_assemble_without_a_literal(assemble, gpu, dtype, suffix):
    values = np.arange(256, dtype="u1").view(getattr(ml_dtypes, dtype)).astype("f4").tolist()
    answers = assemble(gpu.name, [f"v_cvt_f32_{suffix} v1, {bits}" for bits in range(256)])
    inline = [isinstance(it, bytes) and len(it) == 4 and not gpu.has("nan_oo") for it in answers]
    assert [gpu.is_inline_constant(value, dtype) for value in values] == inline
    assert gpu.inline_constants(dtype) == (0.0,) * inline[0]


def test_acc_cd_is_where_the_compiler_can_keep_an_mfmas_result_in_vgprs(compile_hip):
    source = """
    using Four __attribute__((ext_vector_type(4))) = float;
    __attribute__((global)) void k(Four* c) { *c = __builtin_amdgcn_mfma_f32_16x16x4f32(1, 2, *c, 0, 0, 0); }"""
    for gpu in (each for each in PROCESSORS if each.has("mfma")):
        code = compile_hip(source, gpu, "-mllvm", "-amdgpu-mfma-vgpr-form").stdout
        assert gpu.has("acc_vgprs") and gpu.has("HasAccCD") == (re.search(r"v_mfma\w+ ([av])\[", code)[1] == "v"), gpu
    assert not target("gfx908").has("HasAccCD") and target("gfx90a").has("HasAccCD")


def test_the_listed_constants_are_the_documented_ones():
    gpu = target("gfx950")
    assert gpu.inline_constants("int32") == gpu.inline_constants("int8") == tuple(range(-16, 65))
    assert gpu.inline_constants("uint8") == tuple(range(65))
    for dtype in ("float16", "bfloat16", "float32", "float64"):
        assert gpu.inline_constants(dtype) == pytest.approx([-4, -2, -1, -0.5, 0, 0.159, 0.5, 1, 2, 4], abs=1e-3)
    assert target("gfx942").inline_constants("bfloat16") == target("sm_90").inline_constants("float32") == ()


def test_a_value_is_rounded_to_its_type_before_it_is_matched():
    gpu = target("gfx950")
    assert gpu.is_inline_constant(1 / (2 * math.pi), np.float32) and gpu.is_inline_constant(2, "float16")
    assert not gpu.is_inline_constant(1 / (2 * math.pi), "float64")
    # Halfway between two bfloat16 values goes to the even one, and anything above that goes up.
    assert gpu.is_inline_constant(1 + 2**-8, "bfloat16") and not gpu.is_inline_constant(1 + 2**-8 + 2**-40, "bfloat16")
    for value in (-0.0, 1e300, 10**400, math.nan):
        for dtype in ("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"):
            assert not gpu.is_inline_constant(value, dtype)
    assert gpu.is_inline_constant(2.125, "float8_e4m3fn") and not gpu.is_inline_constant(
        2.125 + 2**-40, "float8_e4m3fn"
    )


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(0.5, "int32"), (2**32, "uint32"), (-1, "uint32"), ("1", "float32"), (128, "int8"), (1, "flaot")],
)
def test_a_value_that_its_type_cannot_hold_is_an_error(value, dtype):
    with pytest.raises(ArgumentError):
        target("gfx942").is_inline_constant(value, dtype)
