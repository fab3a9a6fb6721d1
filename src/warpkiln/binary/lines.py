"""Reads DWARF line tables, versions 2 to 5: which line of which file an instruction came from.

A cubin's table needs its relocations, since every kernel starts at address 0 of a section of its own, and it has an
opcode of NVIDIA's that names the caller of an inlined function. pyelftools reads neither.
"""

from __future__ import annotations

import bisect
import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import BinaryError
from .elf import Elf, ElfSymbol

_COPY, _ADVANCE_ADDRESS, _ADVANCE_LINE, _SET_FILE, _ADD_CONSTANT, _ADD_FIXED = 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS, _INLINED_AT = 1, 2, 0x90
_COMPRESSED = 0x800
_PATH, _FOLDER = 1, 2
_STRING, _BLOCK, _NUMBER = 0x08, 0x09, 0x0F
_STRING_SECTIONS = {0x0E: ".debug_str", 0x1F: ".debug_line_str"}
_FORM_BYTES = {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16}
_ESCAPE = re.compile(rb"\\([23][0-7][0-7])")
_UNFINISHED_LETTER = re.compile(r"\\3(?:[0-3][0-7]|[45][0-7]\\2[0-7][0-7]|6[0-7](?:\\2[0-7][0-7]){2})\Z")  # Of UTF-8.


class Location(NamedTuple):
    file: str
    line: int
    caller: Location | None = None
    """Where the function that holds this line was inlined, if the table tells."""


class _Sequence(NamedTuple):
    """The rows of one stretch of code. The last address is its end."""

    addresses: list[int]
    locations: list[Location | None]


class LineTable:
    """Addresses are those of `Elf.address_of`."""

    def __init__(self, elf: Elf, name: str = ".debug_line") -> None:
        self._sequences: list[_Sequence] = []
        if section := elf.by_name.get(name):
            # A compressed table is rare, and no table only leaves the lines unknown.
            cursor = _Cursor(b"" if section.flags & _COMPRESSED else elf.data(section))
            relocations = _relocations(elf, name)
            while cursor.position < len(cursor.data):
                self._sequences += _Unit(elf, cursor, relocations).sequences()
        self._sequences.sort(key=_start)

    def history(self, address: int) -> Iterator[Location]:
        """The location of the instruction at `address`, then those of the code before it, nearest first.

        Instructions that the compiler gave no line are passed over.
        """
        found = bisect.bisect_right(self._sequences, address, key=_start)
        if found and address < self._sequences[found - 1].addresses[-1]:
            addresses, locations = self._sequences[found - 1]
            rows = reversed(range(bisect.bisect_right(addresses, address)))
            yield from filter(None, (locations[row] for row in rows))


def _start(sequence: _Sequence) -> int:
    return sequence.addresses[0]


def _relocations(elf: Elf, table: str) -> dict[int, tuple[ElfSymbol, int]]:
    """The symbol and the addend of each relocated field of the table."""
    found = {}
    for name in (f".rel{table}", f".rela{table}"):
        for relocation in elf.relocations(elf.by_name[name]) if name in elf.by_name else ():
            if relocation.symbol >= len(elf.symbols):
                raise _damaged()
            found[relocation.offset] = elf.symbols[relocation.symbol], relocation.addend
    return found


class _Unit:
    """The table of one compilation unit: a header, and a program that gives the rows."""

    def __init__(self, elf: Elf, cursor: _Cursor, relocations: dict[int, tuple[ElfSymbol, int]]) -> None:
        self.elf, self.cursor, self.relocations = elf, cursor, relocations
        length = cursor.fixed(4)
        self.offset_bytes = 8 if length == 0xFFFFFFFF else 4
        length = cursor.fixed(8) if length == 0xFFFFFFFF else length
        self.end = cursor.position + length
        version = cursor.fixed(2)
        if not 2 <= version <= 5 or self.end > len(cursor.data):
            raise _damaged()
        cursor.take(2 if version == 5 else 0)
        program = cursor.fixed(self.offset_bytes) + cursor.position
        self.instruction_bytes = cursor.fixed(1)
        cursor.take(2 if version >= 4 else 1)
        self.line_base = int.from_bytes(cursor.take(1), signed=True)
        self.line_range, self.first_special = cursor.take(2)
        if not self.line_range or not self.first_special or program > self.end:
            raise _damaged()
        self.operand_counts = cursor.take(self.first_special - 1)
        self.files = self._described_files() if version == 5 else self._listed_files()
        cursor.position = program

    def sequences(self) -> Iterator[_Sequence]:
        while self.cursor.position < self.end:
            if (sequence := self._sequence()).addresses:
                yield sequence
        self.cursor.position = self.end

    def _sequence(self) -> _Sequence:
        cursor, rows = self.cursor, _Sequence([], [])
        caller = None
        address, file, line = 0, 1, 1
        while cursor.position < self.end:
            opcode = cursor.fixed(1)
            if opcode >= self.first_special:
                steps, lines = divmod(opcode - self.first_special, self.line_range)
                address += steps * self.instruction_bytes
                line += self.line_base + lines
            elif opcode == _ADVANCE_ADDRESS:
                address += cursor.number() * self.instruction_bytes
            elif opcode == _ADVANCE_LINE:
                line += cursor.number(signed=True)
            elif opcode == _SET_FILE:
                file = cursor.number()
            elif opcode == _ADD_CONSTANT:
                address += (255 - self.first_special) // self.line_range * self.instruction_bytes
            elif opcode == _ADD_FIXED:
                address += cursor.fixed(2)
            elif opcode:
                for _ in range(self.operand_counts[opcode - 1]):
                    cursor.number()
            else:
                extended = _Cursor(cursor.take(cursor.number()))
                kind = extended.fixed(1)
                if kind == _END_SEQUENCE:
                    break
                if kind == _SET_ADDRESS:
                    size = len(extended.data) - 1
                    symbol, addend = self.relocations.get(cursor.position - size, (None, 0))
                    address = extended.fixed(size) + addend + (self.elf.address_of(symbol) if symbol else 0)
                elif kind == _INLINED_AT:
                    row = extended.number()
                    caller = rows.locations[row - 1] if 0 < row <= len(rows.locations) else None
            if opcode == _COPY or opcode >= self.first_special:
                rows.addresses.append(address)
                # The table that leads to the PTX lists no files.
                is_known = line > 0 and (file in self.files or not self.files)
                rows.locations.append(Location(self.files.get(file, ""), line, caller) if is_known else None)
        if rows.addresses:
            rows.addresses.append(address)
        return rows

    def _listed_files(self) -> dict[int, str]:
        folders = dict(enumerate(iter(self.cursor.string, ""), 1))
        files = {}
        for number, name in enumerate(iter(self.cursor.string, ""), 1):
            folder, _time, _size = (self.cursor.number() for _ in range(3))
            files[number] = _joined(folders.get(folder, ""), name)
        return files

    def _described_files(self) -> dict[int, str]:
        folders = [str(entry.get(_PATH, "")) for entry in self._entries()]
        # The first folder is the compiler's working folder, which the others may be relative to.
        by_number: dict[object, str] = {
            number: posixpath.join(folders[0] if number else "", folder) for number, folder in enumerate(folders)
        }
        return {
            number: posixpath.join(by_number.get(entry.get(_FOLDER, 0), ""), str(entry.get(_PATH, "")))
            for number, entry in enumerate(self._entries())
        }

    def _entries(self) -> list[dict[int, str | int]]:
        fields = [(self.cursor.number(), self.cursor.number()) for _ in range(self.cursor.fixed(1))]
        count = self.cursor.number()
        if count and not fields:
            raise _damaged()
        return [{content: self._field(form) for content, form in fields} for _ in range(count)]

    def _field(self, form: int) -> str | int:
        cursor = self.cursor
        if form == _STRING:
            return cursor.string()
        if form == _NUMBER:
            return cursor.number()
        if form == _BLOCK:
            return len(cursor.take(cursor.number()))
        if form in _FORM_BYTES:
            return cursor.fixed(_FORM_BYTES[form])
        if section := self.elf.by_name.get(_STRING_SECTIONS.get(form, "?")):
            addend = self.relocations.get(cursor.position, (None, 0))[1]
            return _Cursor(self.elf.data(section), addend + cursor.fixed(self.offset_bytes)).string()
        raise _damaged()


class _Cursor:
    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data, self.position = data, position

    def take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise _damaged()
        return self.data[start : self.position]

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def number(self, *, signed: bool = False) -> int:
        """A LEB128 number."""
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (128 << shift) if signed and byte & 0x40 else value
        raise _damaged()

    def string(self) -> str:
        end = self.data.find(b"\0", self.position) if 0 <= self.position < len(self.data) else -1
        if end < 0:
            raise _damaged()
        return os.fsdecode(self.take(end + 1 - self.position)[:-1])


def _joined(folder: str, name: str) -> str:
    """ptxas copies a path from the PTX as it stands there, with accents as octal escapes.

    It also takes a backslash for a separator, and so may cut a file's name in the middle of a letter.
    """
    is_cut = _UNFINISHED_LETTER.search(folder) and re.match("2[0-7][0-7]", name)
    path = os.fsencode(f"{folder}\\{name}" if is_cut else posixpath.join(folder, name))
    return os.fsdecode(_ESCAPE.sub(lambda match: bytes([int(match[1], 8)]), path))


def _damaged() -> BinaryError:
    return BinaryError("the line table (.debug_line) is damaged")
