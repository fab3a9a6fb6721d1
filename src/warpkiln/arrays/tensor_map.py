"""Descriptors for the Tensor Memory Accelerator of Hopper and later GPUs."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from .. import native
from ..driver import api
from ..dtypes import Code
from ..errors import ArgumentError
from .description import Description
from .libraries import describe

_FLOATS = {"float16": "FLOAT16", "bfloat16": "BFLOAT16", "float32": "FLOAT32", "float64": "FLOAT64"}
_INTEGERS = {1: "UINT8", 2: "UINT16", 4: "UINT32", 8: "UINT64"}


class TensorMap(native.TensorMap):
    """A `CUtensorMap` for copying tiles of `array`, to pass for a `const __grid_constant__ CUtensorMap` parameter.

    `box` is a tile's shape, in the order of the array's axes; a kernel's coordinates go the other way round.
    `swizzle` and `l2_promotion` are in bytes. Items outside the array read as 0, or as NaN with `fill_nan`.
    The map keeps the array alive, and a launch takes its device and stream from it.
    """

    box: Sequence[int]

    def __init__(
        self, array: Any, box: Sequence[int], *, swizzle: int = 0, l2_promotion: int = 0, fill_nan: bool = False
    ) -> None:
        if self._encode(array, box, swizzle, l2_promotion, fill_nan):
            self.box = box
            return
        it = describe(array)
        try:
            self.box = tuple(map(operator.index, box))
        except TypeError:
            raise ArgumentError(f"box must be a sequence of integers, got {box!r}") from None
        strides = _outer_strides(it)
        if problem := _problem(it, self.box, strides, swizzle, l2_promotion, fill_nan):
            raise ArgumentError(f"cannot make a TensorMap: {problem}")
        if it.memory != api.active().memory:
            raise ArgumentError("a TensorMap needs an array on a real GPU, or a host array inside wk.emulate")
        self._owner = it.owner
        signed = f"INT{8 * it.dtype.size}" if it.dtype.code == Code.INT and it.dtype.size >= 4 else None
        element = _FLOATS.get(it.dtype.name) or signed or _INTEGERS[it.dtype.size]
        layout = it.shape[::-1], strides[::-1], self.box[::-1]
        tiling = api.Tiling(element, it.address, *layout, swizzle, l2_promotion, fill_nan)
        self._set(array, it.address, api.active().encode_tensor_map(it.device, tiling))


def _outer_strides(it: Description) -> list[int]:
    # The stride of an axis of one item is never used, and libraries put anything there.
    return [stride if n > 1 else 16 for n, stride in zip(it.shape[:-1], it.byte_strides, strict=False)]


def _problem(
    it: Description, box: tuple[int, ...], strides: list[int], swizzle: int, l2_promotion: int, fill_nan: bool
) -> str | None:
    """The driver answers each of these with the same CUDA_ERROR_INVALID_VALUE."""
    size = it.dtype.size
    if not 1 <= len(it.shape) <= 5 or not all(1 <= n <= 1 << 32 for n in it.shape):
        return f"the array must have 1 to 5 axes of 1 to 2**32 items, got the shape {it.shape}"
    if size not in _INTEGERS:
        return f"items must have 1, 2, 4 or 8 bytes, got {it.dtype.name}"
    if it.address % 16:
        return f"the array must start at a multiple of 16 bytes, got {it.address:#x}"
    if (it.shape[-1] > 1 and it.byte_strides[-1] != size) or not all(0 <= s < 1 << 40 and s % 16 == 0 for s in strides):
        return f"the last axis must be contiguous and the other strides multiples of 16 bytes, got {it.byte_strides}"
    if len(box) != len(it.shape) or not all(1 <= n <= 256 for n in box):
        return f"box must have 1 to 256 items for each of the array's {len(it.shape)} axes, got {box}"
    if swizzle not in (0, 32, 64, 128):
        return f"swizzle must be 0, 32, 64 or 128 bytes, got {swizzle!r}"
    if box[-1] * size % 16 or (swizzle and box[-1] * size > swizzle):
        maximum = f", at most the swizzle's {swizzle}" if swizzle else ""
        return f"the box's last axis must span a multiple of 16 bytes{maximum}, got {box[-1] * size}"
    if l2_promotion not in (0, 64, 128, 256):
        return f"l2_promotion must be 0, 64, 128 or 256 bytes, got {l2_promotion!r}"
    if fill_nan and it.dtype.name not in _FLOATS:
        return f"fill_nan needs one of {', '.join(_FLOATS)}, got {it.dtype.name}"
    return None
