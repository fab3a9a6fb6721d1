"""Reads PTX, which names its kernels and variables but leaves their resources to the driver."""

from __future__ import annotations

import math
import re

from ..errors import BinaryError
from .declared import Interface
from .model import OUR_KERNELS, Resources

_START = re.compile(r"(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*+\*/)*+\.version\s+\d+\.\d+\s")
_COMMENT = re.compile(rb"//[^\n]*|/\*.*?\*/", re.DOTALL)
_TARGET = re.compile(rb"^\s*\.target\s[^\n]*?\bsm_(\d+[af]?)", re.MULTILINE)
_VERSION = re.compile(rb"^[ \t]*\.version\s+(\d\d?)\.", re.MULTILINE)
_ENTRY = re.compile(rb"^[ \t]*(?:\.\w+\s+)*\.entry\s+([\w$]+)(?:\s*\(([^)]*)\))?", re.MULTILINE)
_VARIABLE = re.compile(
    rb"^(?:\.visible |\.weak )?\.(global|const) ([^=;\n]*? ([\w$]+)(?:\[\d+\])*)(?: =|;)", re.MULTILINE
)
# String literals and the tables of the maths library.
_COMPILERS_OWN = (b"$", b"__cudart_", b"__unnamed_", b"__const_", b"_ZTV", b"__PRETTY_FUNCTION__", b"_$")


def is_ptx(text: str) -> bool:
    return bool(_START.match(text))


def target_name(image: bytes) -> str:
    if not (match := _TARGET.search(image)):
        raise BinaryError("the PTX names no .target")
    return f"compute_{match[1].decode()}"


def cuda_major(image: bytes) -> int | None:
    """The version of CUDA that brought its version of PTX: 8 came with CUDA 12, and 9 with 13."""
    match = _VERSION.search(image)
    return int(match[1]) + 4 if match else None


def read(image: bytes) -> dict[str, Resources]:
    kernels = {}
    for entry in _ENTRY.finditer(image):
        directives = image[entry.end() : image.find(b"{", entry.end())]
        match = re.search(rb"\.reqntid\s+(\d{1,9}(?:\s*,\s*\d{1,9})*)(?![\w,])", _COMMENT.sub(b"", directives))
        x, y, z = [*map(int, match[1].split(b",")), 1, 1][:3] if match else (0, 0, 0)
        required = (x, y, z) if match else None
        fixed = required if b".blocksareclusters" in directives else None
        kernels[entry[1].decode()] = Resources(fixed_block=fixed, required_block=required)
    return {symbol: used for symbol, used in kernels.items() if not symbol.startswith(OUR_KERNELS)}


def variables(image: bytes) -> dict[str, int]:
    """The size of each `__device__` and `__constant__` variable."""
    declared = _VARIABLE.findall(image)
    return {symbol.decode(): _size(text) for _, text, symbol in declared if not symbol.startswith(_COMPILERS_OWN)}


def state(image: bytes, *, constants: bool = False) -> list[str]:
    """The `__device__` variables that the code uses. NVRTC also emits every `constexpr` member, which it does not."""
    declared = [
        symbol
        for space, _, symbol in _VARIABLE.findall(image)
        if (constants or space == b"global") and not symbol.startswith(_COMPILERS_OWN)
    ]
    used = set(re.findall(rb"[\w$]+", _VARIABLE.sub(b"", image))) if declared else set()
    return [symbol.decode() for symbol in declared if symbol in used]


def interface(image: bytes) -> Interface:
    code = _COMMENT.sub(b"", image)
    kernels = {
        symbol.decode(): [_size(part) for part in parameters.split(b",") if part.strip()]
        for symbol, parameters in _ENTRY.findall(code)
    }
    return Interface(kernels, variables(code), tuple(state(code)))


def _size(declaration: bytes) -> int:
    if not (kind := re.search(rb"\.(?:[busf]|bf)(\d+)(x2)?\b", declaration)):
        return 8  # A handle of a texture or a surface.
    counts = map(int, re.findall(rb"(?<=\[)\d+|(?<=\.v)\d", declaration))
    return max(int(kind[1]) // 8, 1) * (2 if kind[2] else 1) * math.prod(counts)
