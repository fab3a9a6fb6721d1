"""What is worked out once for each kernel that is profiled."""

from __future__ import annotations

import functools
import re
import weakref
from typing import Any

from ..auditing import Report
from ..auditing.measure import Inspector
from ..backends.emulator import counting
from ..backends.emulator.counting import Pending
from ..backends.host.reports import Line
from ..binary.sass import MachineCode
from ..errors import Error
from . import lowering, matching

# All of a CuTe kernel's copies would otherwise be on one line of its headers.
_LIBRARY = re.compile(r"/(site|dist)-packages/(?!warpkiln/)|/include/(cute|cutlass|cub|thrust)/")

# By the emulator's image, so that they go with their module.
_kernels: weakref.WeakKeyDictionary[object, dict[str, Prepared]] = weakref.WeakKeyDictionary()
_machine_code: weakref.WeakKeyDictionary[object, dict[bytes, MachineCode]] = weakref.WeakKeyDictionary()


def prepared(pending: Pending) -> Prepared:
    known = _kernels.setdefault(pending.image, {})
    if pending.launch.name not in known:
        known[pending.launch.name] = Prepared(pending)
    return known[pending.launch.name]


@functools.lru_cache(maxsize=4096)
def _without_libraries(lines: tuple[Line, ...]) -> tuple[Line, ...]:
    return tuple(it for it in lines if not _LIBRARY.search(it.path)) or lines


class Prepared:
    def __init__(self, pending: Pending) -> None:
        self.outline, self._name = pending.outline(), pending.launch.name
        self.sources = [_without_libraries(it) for it in self.outline.sources]
        self.accesses = {it.instruction: it for it in self.outline.accesses}
        self.notes: list[str] = []
        self.texts: dict[str, list[str]] = {}
        """The lines of its files."""
        self._inspector: Inspector | None = None
        self._reports: dict[tuple[int, int], Report] = {}
        if isinstance(plan := self._assembled(pending), str):
            self.notes.append(f"its counts are estimates from the PTX, since {plan}")
            plan = lowering.as_written(self.outline)
        self.plan = plan
        self.lowerings: Any = counting.packed(plan.lowerings, len(self.outline.ptx_lines))

    def report(self, block: int, dynamic_shared_bytes: int) -> Report | None:
        if self._inspector and (block, dynamic_shared_bytes) not in self._reports:
            self._reports[block, dynamic_shared_bytes] = self._inspector.report(
                self._symbol, name=self._name, block=block, dynamic_shared_bytes=dynamic_shared_bytes
            )
        return self._reports.get((block, dynamic_shared_bytes))

    def _assembled(self, pending: Pending) -> lowering.Plan | str:
        """Or why there is no such plan."""
        assert pending.launch.machine_code
        try:
            binary, self._symbol = pending.launch.machine_code()
        except Error as error:
            return f"its machine code cannot be built: {' '.join(str(error).splitlines()[:2]).rstrip('.')}"
        if binary.target.is_ptx:
            return f"there is no machine code for {pending.target}; imported PTX needs the ptxas of the nvcc extra"
        self._inspector = Inspector(binary)
        known = _machine_code.setdefault(pending.image, {})
        code = known.get(binary.image) or known.setdefault(binary.image, MachineCode(self._inspector.elf))
        if not code.ptx:
            return "its machine code has no line tables"
        ptx, spills = pending.image.binary, set(binary.kernels[self._symbol].spill_offsets or ())
        text, symbol = ptx.image.decode(errors="replace"), ptx.symbols[self._name].symbol
        matches = matching.match(text, symbol, set(self.outline.ptx_lines), code, self._symbol, spills)
        return lowering.as_assembled(self.outline, matches) if matches else "its machine code was made from other PTX"
