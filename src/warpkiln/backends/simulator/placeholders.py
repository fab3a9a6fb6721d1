"""Nearly empty stand-ins for vendors' headers that the simulator lacks, so that an unused #include does no harm."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from pathlib import Path

_MISSING = re.compile(r"(\S+): No such file or directory|'(\S+)' file not found")
_VENDORS = re.compile(
    r"(cub|thrust|cute|cutlass|cuda|nv|crt|cooperative_groups|hip|hipcub|rocprim|rocwmma)(/\w[\w.]*)+"
    r"|(mma|cuComplex|cudaTypedefs|curand(_kernel)?|cublas(_v2|Lt)?|cuda_(fp[46]|profiler_api)|cuda_(pipeline|awbarrier)"
    r"(_primitives|_helpers)?|sm_\d+_(intrinsics|atomic_functions)|(builtin|device|driver|library|surface|texture)_types"
    r"|(common|device_atomic|device_double|driver|math)_functions|host_defines|channel_descriptor)\.h"
)
# What sources rely on without using the header itself: its namespace, and the headers that it includes.
_CONTENTS = {
    r"mma\.h": "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\nnamespace nvcuda { namespace wmma {} }",
    r"cuda_fp[46]\.h": "#include <cuda_fp8.h>",
    r"cooperative_groups/": "#include <cooperative_groups.h>",
    r"cuda/(barrier|pipeline|latch|semaphore)": "#include <stdint.h>\n#include <cuda/atomic>",
    r"cuda/": "#include <stdint.h>\nnamespace cuda { namespace std {} namespace ptx {} }",
    r"(cub|thrust|cute|cutlass|hipcub|rocprim|rocwmma)/": "#include <stdint.h>\nnamespace \\1 {}",
}
_TEST = re.compile(
    rb"^[ \t]*#[ \t]*(?:if|elif).*\b_*(CUB|THRUST|CUTE|CUTLASS|CCCL|LIBCUDACXX|HIPCUB|ROCPRIM|ROCWMMA|CURAND|CUBLAS)_",
    re.MULTILINE,
)
# A word that code which uses the header is likely to contain, where that is not the start of the header's name.
_CLUES = {"mma.h": "wmma", "cuComplex.h": "Complex", "curand_kernel.h": "curand", "cuda_pipeline.h": "__pipeline"}


def missing_header(error: str) -> str | None:
    """The vendor's header that the compiler's `error` says it cannot find."""
    match = _MISSING.match(error)
    return header if match and _VENDORS.fullmatch(header := match[1] or match[2]) else None


def write(folder: Path, header: str) -> None:
    contents = (match.expand(text) for pattern, text in _CONTENTS.items() if (match := re.match(pattern, header)))
    (folder / header).parent.mkdir(parents=True, exist_ok=True)
    (folder / header).write_text(next(contents, "") + "\n")


def tested_for(absent: Collection[str], source: bytes, files: Iterable[str]) -> str | None:
    """One of the `absent` headers, if the source tests a library's macro: it would silently take the wrong branch."""
    if absent:
        for text in (source, *(Path(file).read_bytes() for file in files)):
            if match := _TEST.search(text):
                return likeliest(absent, match[1].decode().lower())
    return None


def likeliest(absent: Collection[str], messages: str) -> str:
    """The header whose absence best explains the compiler's `messages`."""
    return max(absent, key=lambda header: _CLUES.get(header, header.partition("/")[0]) in messages)
