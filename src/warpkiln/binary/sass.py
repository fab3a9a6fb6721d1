"""Finds the memory instructions in a cubin's machine code, and the line of PTX that each was assembled from.

From sm_70 on an instruction is 16 bytes, of which the low 12 bits are the opcode. With line tables, the assembler keeps
the PTX in the cubin, and a second table that leads from the machine code to it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .cubin import target_name
from .elf import Elf
from .lines import LineTable

_PTX_TEXT, _PTX_LINES = ".nv_debug_ptx_txt", ".nv_debug_line_sass"
_WIDTHS = (1, 1, 2, 2, 4, 8, 16, 16)
_OPCODES = {
    ("load", "generic"): (0x980,),
    ("load", "global"): (0x381, 0x981, 0x97E),
    ("load", "local"): (0x983,),
    ("load", "shared"): (0x984,),
    ("store", "generic"): (0x385, 0x985),
    ("store", "global"): (0x386, 0x986, 0x97F),
    ("store", "local"): (0x387, 0x987),
    ("store", "shared"): (0x388, 0x988),
    ("atomic", "generic"): (0x38A, 0x38B, 0x98A, 0x9A2),
    ("atomic", "global"): (0x3A8, 0x3A9, 0x9A3, 0x9A8, 0x98E, 0x9A6),
    ("atomic", "shared"): (0x38C, 0x98C),
    ("swap", "shared"): (0x38D, 0x58D),
    ("count", "shared"): (0xF8C,),  # ATOMS.POPC.INC
    ("copy", "shared"): (0xFAE, 0xDAE),
    ("tiles", "shared"): (0x83B, 0x844),
    ("vote", ""): (0x806, 0x886, 0x3C4),  # VOTE and REDUX, which the assembler adds where it combines a warp's atomics.
}
_MEANINGS = {opcode: meaning for meaning, opcodes in _OPCODES.items() for opcode in opcodes}
_OF_32_BYTES = (0x97E, 0x97F)
_BRANCH, _COMPUTED_BRANCHES = 0x147, (0x949, 0x958)
NO_REGISTER = 255


class Instruction(NamedTuple):
    offset: int
    operation: str
    space: str
    width: int
    """The bytes for each lane. This and the next are those of a load or a store."""
    address: tuple[int, int]
    """A register's number, and the offset from it."""
    ptx_line: int
    is_in_loop: bool


class MachineCode:
    def __init__(self, elf: Elf) -> None:
        self._elf, self._table = elf, LineTable(elf, _PTX_LINES)
        self._symbols = {symbol.name: symbol for symbol in elf.symbols}
        self._has_split_distances = int(target_name(elf).strip("smaf_")) >= 90
        text = elf.data(elf.by_name[_PTX_TEXT]) if _PTX_TEXT in elf.by_name else b""
        self.ptx = text.replace(b"\0", b"\n").decode(errors="replace")
        """Without its comments and line directives, which leave empty lines. Empty if there are no line tables."""

    def instructions(self, function: str) -> Iterator[Instruction]:
        """Those in its section, which a kernel shares with most functions that it calls. None if it has no section."""
        if function not in self._symbols or not self._symbols[function].section:
            return
        section = self._elf.section_of(self._symbols[function])
        code = self._elf.data(section)
        opcodes = [(high & 0xF) << 8 | low for low, high in zip(code[0::16], code[1::16], strict=False)]
        loops = list(self._loops(code, opcodes))
        for offset, opcode in zip(itertools.count(0, 16), opcodes):
            if opcode in _MEANINGS:
                width = 32 if opcode in _OF_32_BYTES else _WIDTHS[code[offset + 9] >> 1 & 7]
                address = code[offset + 3], int.from_bytes(code[offset + 5 : offset + 8], "little", signed=True)
                place, is_in_loop = (
                    next(self._table.history(section.start + offset), None),
                    any(offset in it for it in loops),
                )
                yield Instruction(offset, *_MEANINGS[opcode], width, address, place.line if place else 0, is_in_loop)

    def _loops(self, code: bytes, opcodes: Sequence[int]) -> Iterator[range]:
        """What each backward branch spans. One through a register may span anything."""
        for offset, opcode in zip(itertools.count(0, 16), opcodes):
            if opcode & 0x1FF == _BRANCH:
                word = int.from_bytes(code[offset : offset + 16], "little")
                distance = (word >> 34 & (1 << 47) - 1) - (word >> 34 & 1 << 47)
                distance = distance << 8 | word >> 16 & 0xFF if self._has_split_distances else distance
                yield range(offset + 16 + 4 * distance, offset)
            elif opcode in _COMPUTED_BRANCHES:
                yield range(len(code))
