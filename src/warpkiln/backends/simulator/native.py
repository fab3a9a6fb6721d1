"""The structures of `include/simulator/runtime/launch.h`, and the calls that run a launch."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from ctypes import POINTER, Structure, c_char_p, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

from ...errors import SimulationError

MAX_STACKS = 16384
WRITE, ATOMIC = 1, 2


class Fault(IntEnum):
    NONE = 0
    BOUNDS = 1
    LOCAL_BOUNDS = 2
    READ_ONLY = 3
    ALIGNMENT = 4
    RACE = 5
    UNINITIALIZED = 6
    BARRIER = 7
    MASK = 8
    STUCK = 9
    WAITING = 10
    ENDLESS = 11
    STEPS = 12
    ASSERT = 13
    TRAP = 14
    UNSUPPORTED = 15
    DIVERGED = 16
    SHIFT = 17
    CONVERSION = 18
    DIVISION = 19
    UNREACHABLE = 20
    STACK_OVERFLOW = 21
    SIGNAL = 22
    NO_MEMORY = 23
    INTERRUPTED = 24


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names.split()]


class Place(Structure):
    _fields_ = _words("code thread access mask")


class Report(Structure):
    _fields_ = (
        *_words("fault block"),
        ("place", Place),
        ("other", Place),
        *_words("address size"),
        ("text", c_char_p),
        *_words("shared_base output output_size output_lost"),
    )


class Launch(Structure):
    _fields_ = (
        *_words("call kernel"),
        ("arguments", POINTER(c_uint64)),
        ("grid", c_uint64 * 3),
        ("block", c_uint64 * 3),
        *_words("warp_size resident_blocks checks is_seeded seed max_steps"),
        ("regions", POINTER(c_uint64)),
        *_words("region_count"),
        ("shared", POINTER(c_uint64)),
        *_words("shared_count shared_block_size dynamic_shared_offset"),
        ("stacks", c_void_p),
        ("report", Report),
    )


_stacks = (c_uint64 * (1 + MAX_STACKS))()
# Launches share the stacks and the signal handlers. A finalizer or a signal handler may start one inside another.
_turn = threading.RLock()
_running: list[ctypes.CDLL] = []


def _reset_after_fork() -> None:
    global _turn
    _turn = threading.RLock()
    while _running:
        _running.pop().warpkiln_abandon()


os.register_at_fork(after_in_child=_reset_after_fork)


def words(values: list[int]) -> ctypes.Array[c_uint64]:
    return (c_uint64 * len(values))(*values)


def run(library: ctypes.CDLL, launch: Launch) -> None:
    """Runs `launch` to its end or its fault, fills in its report, and prints what the kernel printed."""
    launch.stacks = ctypes.addressof(_stacks)
    with _turn:
        if _running:
            raise SimulationError("cannot launch from a signal handler while the simulator is running another launch")
        try:
            _running.append(library)
            if error := library.warpkiln_start(ctypes.byref(launch)):
                raise SimulationError(f"cannot start a thread for the simulator: {os.strerror(error)}")
            # Each wait is short, so that Python can raise KeyboardInterrupt between two of them.
            while not library.warpkiln_wait():
                pass
            if not _running:
                raise SimulationError("this process was forked during the launch, which goes on only in its parent")
        finally:
            library.warpkiln_stop()
            _running.clear()
            _print(launch.report)


def _print(report: Report) -> None:
    text = ctypes.string_at(report.output, report.output_size).decode(errors="replace") if report.output else ""
    if report.output_lost:
        text += f"[the simulator dropped {report.output_lost} more bytes of this launch's output]\n"
    if text:
        print(text, end="", file=sys.stdout, flush=True)
