"""Packs the `TensorMap` of core/instructions/tensor_maps.h."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence

from ...driver.api import Tiling
from . import native

_MAP = struct.Struct("<Q5Q5Q5HBBB5s14x")
_KINDS = {"UINT": "u", "INT": "s", "FLOAT": "f", "BFLOAT": "bf"}


def encode(it: Tiling) -> bytes:
    element = re.sub("[A-Z]+", lambda kind: _KINDS[kind[0]], it.element).encode()
    axes = *_padded(it.extents), *_padded([0, *it.strides]), *_padded(it.box)
    body = _MAP.pack(it.address, *axes, len(it.extents), it.swizzle, it.fill_nan, element)
    return body + struct.pack("<Q", native.library().wk_seal(body))


def _padded(values: Sequence[int]) -> list[int]:
    return [*values, 0, 0, 0, 0][:5]
