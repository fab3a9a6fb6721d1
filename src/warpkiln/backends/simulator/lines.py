"""From an address in a simulated module to the lines of the user's source."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from typing import Any

from ...binary import Binary
from ..host.reports import Line

_NOT_THE_USERS = re.compile(
    r"/backends/simulator/include/|/compilers/include/|/include/c\+\+/|^/usr/include/|/lib/(gcc|clang)/"
)


class LineTable:
    def __init__(self, binary: Binary) -> None:
        from elftools.elf.elffile import ELFFile

        self._binary = binary
        self._dwarf = ELFFile(io.BytesIO(binary.image)).get_dwarf_info()

    def calls(self, offset: int) -> list[Line]:
        """The user's line at `offset`, and then the lines that call it, out to the kernel."""
        for unit in self._dwarf.iter_CUs():
            program = self._dwarf.line_program_for_CU(unit)
            if innermost := _row(program, offset):
                places = [innermost, *reversed(list(self._inlined_calls(unit, unit.get_top_DIE(), offset)))]
                lines = [Line(self._path(program, file), number) for file, number in places if file and number]
                return [line for line in lines if not _NOT_THE_USERS.search(line.path)]
        return []

    def _inlined_calls(self, unit: Any, entry: Any, offset: int) -> Iterator[tuple[int, int]]:
        for child in entry.iter_children():
            spans = self._spans(unit, child)
            if any(start <= offset < end for start, end in spans):
                if "DW_AT_call_line" in child.attributes:
                    yield child.attributes["DW_AT_call_file"].value, child.attributes["DW_AT_call_line"].value
            elif spans:
                continue
            yield from self._inlined_calls(unit, child, offset)

    def _spans(self, unit: Any, entry: Any) -> list[tuple[int, int]]:
        attributes = entry.attributes
        if "DW_AT_high_pc" in attributes:
            start = attributes["DW_AT_low_pc"].value
            return [(start, start + attributes["DW_AT_high_pc"].value)]
        spans = []
        if "DW_AT_ranges" in attributes:
            base = unit.get_top_DIE().attributes["DW_AT_low_pc"].value
            for span in self._dwarf.range_lists().get_range_list_at_offset(attributes["DW_AT_ranges"].value, unit):
                if hasattr(span, "base_address"):
                    base = span.base_address
                else:
                    spans.append((base + span.begin_offset, base + span.end_offset))
        return spans

    def _path(self, program: Any, index: int) -> str:
        entry = program["file_entry"][index - 1]
        folder = program["include_directory"][entry.dir_index - 1] if entry.dir_index else b""
        return self._binary.source_path(os.fsdecode(os.path.join(folder, entry.name)))


def _row(program: Any, offset: int) -> tuple[int, int] | None:
    previous = None
    for state in filter(None, (entry.state for entry in program.get_entries())):
        if previous and previous.address <= offset < state.address:
            return previous.file, previous.line
        previous = None if state.end_sequence else state
    return None
