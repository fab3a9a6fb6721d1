"""Puts the runtime's report of a fault into words."""

from __future__ import annotations

import signal
from collections.abc import Sequence

from ...driver.api import Launch
from ...errors import SimulationError
from ..host import reports
from ..host.memory import Region
from ..host.reports import Line
from ..host.settings import Settings
from .checks import CHECKS
from .library import Library
from .lines import LineTable
from .native import ATOMIC, WRITE, Fault, Place, Report

_KINDS = {
    "bounds": (Fault.BOUNDS, Fault.LOCAL_BOUNDS, Fault.READ_ONLY),
    "alignment": (Fault.ALIGNMENT,),
    "race": (Fault.RACE,),
    "uninitialized": (Fault.UNINITIALIZED,),
    "barrier": (Fault.BARRIER,),
    "arithmetic": (Fault.SHIFT, Fault.CONVERSION),
    "mask": (Fault.MASK,),
    "deadlock": (Fault.STUCK, Fault.WAITING, Fault.ENDLESS),
    "steps": (Fault.STEPS,),
    "assert": (Fault.ASSERT, Fault.TRAP),
    "unsupported": (Fault.UNSUPPORTED, Fault.DIVERGED),
}
_PLAIN = {
    Fault.TRAP: "the kernel trapped",
    Fault.ENDLESS: (
        "deadlock: this loop can never end. If it waits for another thread, read the variable through a volatile "
        "pointer or an atomic, since a compiler reads a plain one only once"
    ),
    Fault.SHIFT: (
        "a shift by a negative amount, or by the width of its type or more. C++ leaves the result undefined, and "
        "GPUs and CPUs disagree on it; use a wider type, or test the amount"
    ),
    Fault.CONVERSION: (
        "a NaN or a number that is out of range is converted to an integer. C++ leaves the result undefined, and "
        "GPUs and CPUs disagree on it; clamp the number first, or use __float2int_rz, which saturates"
    ),
    Fault.DIVISION: "integer division by zero",
    Fault.UNREACHABLE: "reached __builtin_unreachable(), or the end of a function that must return a value",
    Fault.STACK_OVERFLOW: "stack overflow: a thread has at most 512 KiB of local memory",
    Fault.NO_MEMORY: "the host has no memory left for the simulated threads",
}
_NEAR = 1 << 20


class Diagnosis:
    def __init__(
        self, report: Report, launch: Launch, library: Library, regions: Sequence[Region], settings: Settings
    ) -> None:
        self._report, self._launch, self._regions, self._settings = report, launch, regions, settings
        self._base, self._lines = library.base, LineTable(library.binary)
        self._fault = Fault(report.fault)
        self._warp_size = library.binary.target.warp_size

    def error(self) -> SimulationError:
        report, launch = self._report, self._launch
        # A signal may arrive in code without lines. The last basic block that began is then the nearest place.
        calls = self._calls(report.place) or self._calls(report.other)
        kind = next((kind for kind, faults in _KINDS.items() if self._fault in faults), "crash")
        further = []
        if self._fault in (Fault.RACE, Fault.BARRIER, Fault.STUCK, Fault.DIVERGED):
            further += reports.quoted("the other thread at", self._calls(report.other))
        if kind in CHECKS and kind not in ("bounds", "alignment"):
            further.append(f"If this is meant, pass checks={{{kind!r}: False}} to wk.simulate().")
        place = report.block, report.place.thread
        return reports.fault(kind, self._what(), launch, self._settings, place, calls, further)

    def _what(self) -> str:
        report = self._report
        access = f"{_access(report.place)} of {_bytes(report.size)}"
        other = f"thread {reports.index_in(self._launch.block, report.other.thread)}"
        text = (report.text or b"").decode(errors="replace")
        match self._fault:
            case Fault.BOUNDS:
                return f"out-of-bounds {access} {self._address()}"
            case Fault.LOCAL_BOUNDS:
                return f"out-of-bounds access {self._address('outside its local array or variable')}"
            case Fault.READ_ONLY:
                return f"{access} to read-only memory {self._address('in a constant')}"
            case Fault.ALIGNMENT:
                where = self._address("in local memory")
                return f"misaligned access {where}: its type needs an address that is a multiple of {report.size}"
            case Fault.RACE:
                same_warp = report.place.thread // self._warp_size == report.other.thread // self._warp_size
                return (
                    f"race {self._address()}: this {_access(report.place)} and the {_access(report.other)} by "
                    f"{other}{self._at(report.other)} have no {'__syncwarp() or ' * same_warp}__syncthreads() "
                    "between them"
                )
            case Fault.UNINITIALIZED:
                return f"uninitialized shared memory, never written by this block: {access} {self._address()}"
            case Fault.BARRIER:
                return (
                    f"not all live threads reach this barrier: {other} waits at another one{self._at(report.other)}. "
                    "A condition around __syncthreads() must be the same for the whole block"
                )
            case Fault.MASK:
                lane = report.place.thread % self._warp_size
                hint = f"; a warp of this target has {self._warp_size} lanes" if lane >= 32 else ""
                return f"lane {lane} is not in the mask {report.place.mask:#x} that it passes{hint}"
            case Fault.STUCK:
                theirs = f"in a call with the mask {report.other.mask:#x}" if report.other.mask else "at a barrier"
                return (
                    f"deadlock: this call waits for the lanes in {report.place.mask:#x}, but {other} waits "
                    f"{theirs}{self._at(report.other)}. Every live lane in a mask must make the same call with it"
                )
            case Fault.WAITING:
                return (
                    f"deadlock: it keeps polling {self._address()}, and no running thread changes anything. "
                    "If it waits for another block, that one must be known to have started, as by a ticket from "
                    "atomicAdd: only some blocks run at once, and a GPU may start them in any order"
                )
            case Fault.STEPS:
                return (
                    f"this block has exhausted its step budget of {self._settings.max_steps:,}. If it is in no "
                    "endless loop or deadlock, pass a larger max_steps to wk.simulate()"
                )
            case Fault.ASSERT:
                return f"assertion `{text}` failed"
            case Fault.UNSUPPORTED:
                what = "inline PTX or other assembly" if text == "inline assembly" else text
                return (
                    f"the simulator cannot run {what}. For NVIDIA's targets use wk.emulate, which runs the PTX; or "
                    "give the kernel a portable branch under `#ifdef __WARPKILN_SIMULATOR__`"
                )
            case Fault.DIVERGED:
                return (
                    f"the simulator cannot tell which lanes take part in this call, since {other} of the same warp is "
                    f"in another call without a mask{self._at(report.other)}. Use the _sync forms, which name the lanes"
                )
            case Fault.SIGNAL:
                return f"the kernel crashed with {signal.Signals(report.size).name} at the address {report.address:#x}"
        return _PLAIN[self._fault]

    def _calls(self, place: Place) -> list[Line]:
        return self._lines.calls(place.code - 1 - self._base) if place.code else []

    def _at(self, place: Place) -> str:
        return next((f" at {line}" for line in self._calls(place)), "")

    def _address(self, otherwise: str | None = None) -> str:
        """The reported address, by the nearest thing that has a name. It reads the same on every run."""
        address = self._report.address

        def distance(region: Region) -> int:
            return max(region.address - address, address - (region.address + region.size - 1), 0)

        named = [region for region in self._regions if region.name and distance(region) < _NEAR]
        nearest = min(named, key=distance, default=None)
        if nearest and (distance(nearest) == 0 or otherwise is None or distance(nearest) < 1 << 16):
            name = reports.with_short_names(nearest.name)
            return f"at byte {address - nearest.address} of {name}, which has {_bytes(nearest.size)}"
        if address < _NEAR:
            return f"at byte {address} from a null pointer"
        return otherwise or (
            "far from every argument. A pointer inside a struct or an array must lead to an argument or a wk.Array"
        )


def _access(place: Place) -> str:
    return "atomic " * bool(place.access & ATOMIC) + ("write" if place.access & WRITE else "read")


def _bytes(count: int) -> str:
    return f"{count} byte{'s' * (count != 1)}"
