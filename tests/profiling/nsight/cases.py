"""One launch of each kernel of kernels.cu."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import warpkiln as wk

N, SIDE = 1 << 14, 128


class Case(NamedTuple):
    kernel: str
    arguments: tuple[Any, ...]
    grid: Any = N // 256
    block: Any = 256
    dynamic_shared_bytes: int = 0


def values(count=N, dtype=np.float32):
    return np.random.default_rng(0).uniform(-1, 1, count).astype(dtype)


def ids(limit, count=N):
    return np.random.default_rng(1).integers(0, limit, count, np.int32)


def transposing(kernel, dtype=np.float32):
    return Case(kernel, (values(dtype=dtype), values(dtype=dtype), SIDE), (4, 4), (32, 8))


def multiplying(kernel, rows, columns, block, dtype=np.float32):
    arguments = values(), values(dtype=dtype), values(dtype=dtype), SIDE
    return Case(kernel, arguments, (SIDE // columns, SIDE // rows), block)


def tiling(types, layout, factor, total, held=""):
    arguments = values(dtype=total), values(dtype=factor), values(dtype=factor), SIDE
    return Case(f"tile_by_wmma<{types}, nvcuda::wmma::mem_{layout}_major{held}>", arguments, (8, 8), 32)


Y, X = values(), values()
CASES = {
    "copy": Case("copy", (Y, X, N - 5, 1, 0)),
    "copy with a stride": Case("copy", (Y, values(8 * N), N, 8, 0)),
    "copy at an offset": Case("copy", (Y, X, N - 1, 1, 1)),
    "copy of vectors": Case("copy_vectors", (Y, X, N // 4), 5),
    "copy of a chunk for each thread": Case("copy_chunks", (Y, X), N // 2048),
    "structs of three floats": Case("lengths", (Y, values(3 * N))),
    "two fields of a vector": Case("two_fields", (Y, values(4 * N))),
    "transpose, direct": transposing("transpose_directly"),
    "transpose": transposing("transpose<float, 32>"),
    "transpose, padded": transposing("transpose<float, 33>"),
    "transpose, swizzled": transposing("transpose<float, 32, 31>"),
    "transpose of doubles": transposing("transpose<double, 32>", np.float64),
    "transpose of doubles, padded": transposing("transpose<double, 33>", np.float64),
    "transpose of halves": transposing("transpose<half, 32>", np.float16),
    "transpose of halves, padded": transposing("transpose<half, 34>", np.float16),
    "sum, divergent": Case("sum<DIVERGENT>", (Y, X), dynamic_shared_bytes=1024),
    "sum, strided": Case("sum<STRIDED>", (Y, X), dynamic_shared_bytes=1024),
    "sum, sequential": Case("sum<SEQUENTIAL>", (Y, X), dynamic_shared_bytes=1024),
    "sum by shuffles": Case("sum_by_shuffles", (Y, X, N), 7),
    "row sums by thread": Case("row_sums_by_thread", (Y, X, 64), 1),
    "row sums by warp": Case("row_sums_by_warp", (Y, X, 100), 16),
    "scan": Case("scan_by_tree<0>", (Y, X), N // 512),
    "scan, padded": Case("scan_by_tree<1>", (Y, X), N // 512),
    "4 items a thread": Case("blocked_sums<4>", (Y, X), 16, 128),
    "6 items a thread": Case("blocked_sums<6>", (Y, X), 16, 128),
    "8 items a thread": Case("blocked_sums<8>", (Y, X), 16, 128),
    "bitonic sort": Case("bitonic_sort", (X,), 8),
    "stencil in 1D": Case("stencil_1d", (Y, values(N + 6))),
    "stencil along rows": Case("stencil_2d<true>", (Y, X, SIDE), (4, 16), (32, 8)),
    "stencil along columns": Case("stencil_2d<false>", (Y, X, SIDE), (4, 16), (32, 8)),
    "blur in tiles": Case("blur_in_tiles", (Y, X, SIDE), (8, 8), (16, 16)),
    "gather": Case("gather", (Y, X, ids(N))),
    "gather, sorted": Case("gather", (Y, X, np.sort(ids(N)))),
    "gather of rows": Case("gather_rows", (*[values(dtype=np.float16)] * 2, ids(64), 256), 64, 128),
    "histogram, global": Case("count_globally", (ids(1, 256), ids(256))),
    "histogram, shared": Case("count_in_shared<int>", (ids(1, 256), ids(256), ids(9))),
    "histogram of floats, shared": Case("count_in_shared<float>", (Y, ids(256), X)),
    "one counter": Case("compact", (Y, ids(1, 1), X)),
    "local array": Case("count_privately", (ids(1), ids(256)), 8),
    "n bodies": Case("attract", (Y, X, 512), 4, 128),
    "generic pointers": Case("move_through_shared", (Y, X, 4), 16),
    "sparse product": Case("sparse_product", (Y, X, np.cumsum(ids(9, 1025), dtype=np.int32), ids(N)), 4),
    "two branches": Case("either_side", (Y, X)),
    "a loop over bytes": Case("sum_bytes", (ids(1), ids(256).astype(np.uint8), 77), 4, 64),
    "cp.async": Case("stage_rows<8>", (Y, X, 8), 16),
    "cp.async, padded": Case("stage_rows<9>", (Y, X, 8), 16),
    "cp.async with zeros": Case("stage_rows<8>", (Y, X, 5), 16),
    "GEMM along rows": multiplying("gemm_directly<true>", 8, 32, (32, 8)),
    "GEMM along columns": multiplying("gemm_directly<false>", 8, 32, (32, 8)),
    "GEMM, tiles of 16": multiplying("gemm_in_tiles<16>", 16, 16, (16, 16)),
    "GEMM, tiles of 32": multiplying("gemm_in_tiles<32>", 32, 32, (32, 32)),
    "GEMM, transposed tile": multiplying("gemm_in_tiles<32, 32>", 32, 32, (32, 32)),
    "GEMM, transposed and padded tile": multiplying("gemm_in_tiles<32, 33>", 32, 32, (32, 32)),
    "GEMM in registers": multiplying("gemm_in_registers<false>", 64, 64, 64),
    "GEMM in registers, vectorised": multiplying("gemm_in_registers<true>", 64, 64, 64),
    "wmma from global memory": multiplying("gemm_by_wmma<0, nvcuda::wmma::row_major>", 16, 16, 32, np.float16),
    "wmma": multiplying("gemm_by_wmma<64, nvcuda::wmma::row_major>", 16, 16, 32, np.float16),
    "wmma, padded": multiplying("gemm_by_wmma<24, nvcuda::wmma::col_major>", 16, 16, 32, np.float16),
    "wmma, by columns": tiling("half, float, 16", "col", np.float16, np.float32),
    "wmma into halves": tiling("half, half, 16", "col", np.float16, np.float16),
    "wmma of bytes": tiling("signed char, int, 16", "row", np.int8, np.int32),
    "wmma of tf32": tiling("nvcuda::wmma::precision::tf32, float, 8", "row", np.float32, np.float32, ", float"),
    "mma": multiplying("gemm_by_mma<0>", 64, 64, 128, np.float16),
    "mma, swizzled": multiplying("gemm_by_mma<7>", 64, 64, 128, np.float16),
    "spills": Case("spill", (Y, values(64 * 1024), 3), 2, 1024),
}


@functools.cache
def module():
    """The counts are of nvcc's code. NVRTC 13.0 has 64-bit shared addresses, and so merges fewer accesses."""
    made = wk.Module.from_file(Path(__file__).with_name("kernels.cu"), compiler="nvcc")
    for case in CASES.values():
        made.kernel(case.kernel)  # So that one compile has them all.
    return made


def launch(name):
    kernel, arguments, grid, block, shared = CASES[name]
    arrays = [wk.asarray(it.copy()) if isinstance(it, np.ndarray) else it for it in arguments]
    module().kernel(kernel).launch(*arrays, grid=grid, block=block, dynamic_shared_bytes=shared)
