"""How each AMD feature is found. The names are rocRoller's in snake case, and a few more."""

# The processor has an instruction, or an alias of one, whose whole name matches the pattern.
MNEMONICS = {
    "explicit_scalar_co": "s_add_co_u32",
    "explicit_scalar_co_ci": "s_add_co_ci_u32",
    "explicit_vector_co": "v_add_co_u32",
    "explicit_vector_co_ci": "v_add_co_ci_u32",
    "explicit_vector_rev_co": "v_subrev_co_u32",
    "explicit_vector_rev_co_ci": "v_subrev_co_ci_u32",
    "explicit_vector_rev_nc": "v_subrev_nc_u32",
    "explicit_nc": "v_add_nc_u32",
    "add_lshl": "v_add_lshl_u32",
    "lshl_or": "v_lshl_or_b32",
    "s_mul_hi": "s_mul_hi_u32",
    "mfma": "v_mfma_.*",
    "mfma_fp8": "v_mfma_.*_fp8_fp8",
    "mfma_f8f6f4": "v_mfma_f32_.*_f8f6f4",
    "mfma_scale_f8f6f4": "v_mfma_scale_.*_f8f6f4",
    "mfma_f64": "v_mfma_f64_.*",
    "mfma_xf32": "v_mfma_.*_xf32",
    "mfma_sparse": "v_smfmac_.*",
    "mfma_16x16x32_f16": "v_mfma_f32_16x16x32_f16",
    "mfma_32x32x16_f16": "v_mfma_f32_32x32x16_f16",
    "mfma_16x16x32_bf16": "v_mfma_f32_16x16x32_bf16",
    "mfma_32x32x16_bf16": "v_mfma_f32_32x32x16_bf16",
    "wmma": "v_wmma_.*",
    "wmma_f16_acc": "v_wmma_f16_.*",
    "wmma_sparse": "v_swmmac_.*",
    "wmma_f32_16x16x16_f16": "v_wmma_f32_16x16x16_f16",
    "wmma_f16_16x16x16_f16": "v_wmma_f16_16x16x16_f16",
    "wmma_bf16_16x16x16_bf16": "v_wmma_bf16_16x16x16_bf16",
    "wmma_f32_16x16x16_f8": "v_wmma_f32_16x16x16_fp8_fp8",
    # Whether any matrix instruction multiplies this type, under the names that NVIDIA's targets use.
    "mma_fp16": r"v_(mfma|wmma)_.*[\d_]f16",
    "mma_bf16": "v_(mfma|wmma)_.*bf16",
    "mma_tf32": "v_(mfma|wmma)_.*xf32",
    "mma_fp64": "v_(mfma|wmma)_f64_.*",
    "mma_int8": "v_(mfma|wmma)_.*iu?8",
    "mma_int4": "v_(mfma|wmma)_.*iu?4",
    "mma_fp8": "v_(mfma|wmma)_.*_fp8_fp8",
    "mma_fp6": "v_(mfma|wmma)_.*_f8f6f4",
    "mma_fp4": "v_(mfma|wmma)_.*_f8f6f4",
    "fma_bf16": "v_pk_fma_bf16",
    "cvt_fp8": "v_cvt_pk_fp8_f32",
    "cvt_fp6": "v_cvt_scalef32_.*_fp6_f16",
    "cvt_fp4": "v_cvt_scalef32_.*_fp4_f32",
    "cvt_stochastic": "v_cvt_sr_.*",
    "acc_vgprs": "v_accvgpr_read_b32",
    "atomic_add": "buffer_atomic_add_f32",
    "atomic_add_bf16": "global_atomic_pk_add_bf16",
    "separate_vscnt": "s_waitcnt_vscnt",
    "split_wait_counters": "s_wait_kmcnt",
    "ds_read_transpose_b16": "ds_read_b64_tr_b16|ds_load_tr16_b128",
    "ds_read_transpose_b8": "ds_read_b64_tr_b8|ds_load_tr8_b64",
    "ds_read_transpose_b6": "ds_read_b96_tr_b6|ds_load_tr6_b96",
    "ds_read_transpose_b4": "ds_read_b64_tr_b4|ds_load_tr4_b64",
    "async_load_to_lds": "global_load_async_to_lds_b32",
    "tensor_load_to_lds": "tensor_load_to_lds",
    "prng": "v_prng_b32",
    "perm_lanes_16": "v_permlane16_swap_b32",
    "perm_lanes_32": "v_permlane32_swap_b32",
    **{
        name: name
        for name in (
            *("v_mac_f16", "v_fma_f16", "v_fmac_f16", "v_pk_fma_f16", "v_pk_fmac_f16"),
            *("v_mac_f32", "v_fma_f32", "v_fmac_f32", "v_mad_mix_f32", "v_fma_mix_f32"),
            *("v_dot2_f32_f16", "v_dot2c_f32_f16", "v_dot4c_i32_i8", "v_dot4_i32_i8"),
            *("v_mov_b64", "v_add3_u32", "s_barrier", "s_barrier_signal"),
            *("ds_read_b64_tr_b16", "ds_read_b64_tr_b8", "ds_read_b96_tr_b6", "ds_read_b64_tr_b4"),
        )
    },
}

_WMMA_SCALE_32 = "v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15], v40, v41"
_WMMA_SCALE_16 = "v_wmma_scale16_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15], v[40:41], v[42:43]"
_E4M3 = "matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E4M3"
_E5M3 = "matrix_a_scale_fmt:MATRIX_SCALE_FMT_E5M3 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E5M3"

# The assembler takes one of these lines. They are for features that depend on operands.
LINES = {
    # The ACC_CD bit chooses between AGPRs and VGPRs for an MFMA's C and D. Without it they are always AGPRs.
    "acc_cd": ("v_mfma_f32_16x16x4f32 v[0:3], v4, v5, v[0:3]",),
    "direct_to_lds": ("buffer_load_dword v0, s[0:3], 0 offen lds",),
    "wider_direct_to_lds": ("buffer_load_dwordx4 v0, s[0:3], 0 offen lds",),
    "global_offset": ("global_load_dword v0, v[0:1], off offset:-8",),
    "mfma_bf16_32x32x4": ("v_mfma_f32_32x32x4bf16 a[0:15], v0, v1, a[0:15]",),
    "mfma_bf16_16x16x8": ("v_mfma_f32_16x16x8bf16 a[0:3], v0, v1, a[0:3]",),
    "mfma_bf16_32x32x4_1k": ("v_mfma_f32_32x32x4bf16_1k a[0:31], v[0:1], v[2:3], a[0:31]",),
    "mfma_bf16_32x32x8_1k": ("v_mfma_f32_32x32x8bf16_1k a[0:15], v[0:1], v[2:3], a[0:15]",),
    "mfma_bf16_16x16x16_1k": ("v_mfma_f32_16x16x16bf16_1k a[0:3], v[0:1], v[2:3], a[0:3]",),
    "expcnt": ("s_waitcnt expcnt(0)", "s_wait_expcnt 0"),
    "xcc": ("s_getreg_b32 s0, hwreg(HW_REG_XCC_ID)",),
    "unaligned_vgprs": ("v_cvt_i32_f64 v0, v[1:2]",),
    "unaligned_sgprs": ("s_mov_b64 s[0:1], s[1:2]",),
    "scale_32_e8m0": (
        "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:11], v[12:19], v[0:3], v20, v21",
        _WMMA_SCALE_32,
    ),
    "scale_32_e4m3": (f"{_WMMA_SCALE_32} {_E4M3}",),
    "scale_32_e5m3": (f"{_WMMA_SCALE_32} {_E5M3}",),
    "scale_16_e8m0": (_WMMA_SCALE_16,),
    "scale_16_e4m3": (f"{_WMMA_SCALE_16} {_E4M3}",),
    "scale_16_e5m3": (f"{_WMMA_SCALE_16} {_E5M3}",),
}

# A probe that passes on no target is believed only if its control passes: the same line on an older processor,
# or one that differs in just the point at issue.
CONTROLS = {
    "unaligned_sgprs": ("gfx942", "s_mov_b64 s[0:1], s[2:3]"),
    "v_mad_mix_f32": ("gfx900", "v_mad_mix_f32 v0, v1, v2, v3"),
}

# LLVM's description of the processor has this feature.
FEATURES = {
    "xnack": "xnack-support",
    "sramecc": "sramecc-support",
    "accum_offset": "gfx90a-insts",
    "arch_acc_unified_regs": "gfx90a-insts",
    "packed_workitem_ids": "packed-tid",
    "workgroup_idx_via_ttmp": "architected-sgprs",
    "buffer_out_of_bounds_check_option": "gfx10-insts",  # The descriptor's OOB_SELECT field came with gfx10.
    "cluster": "clusters",
    "dual_issue": "vopd",
    "fma_f32x2": "packed-fp32-ops",
}
