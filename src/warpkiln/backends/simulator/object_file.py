"""Reads the object file of a simulated module, prepares it for linking, and describes the linked library.

Each function and variable has a section of its own, so the relocations tell what a kernel can reach.
"""

from __future__ import annotations

import json
import re
import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...binary.elf import FUNCTION, OBJECT, Elf, ElfSymbol

DYNAMIC_SHARED = "__wk_dynamic_shared"
_WRITE, _ALLOCATED, _CODE, _THREAD_LOCAL, _RETAINED = 0x1, 0x2, 0x4, 0x400, 0x200000
_RELA, _NO_BITS = 4, 8
_SECTION_SYMBOL, _THREAD_LOCAL_SYMBOL = 3, 6
_PROTECTED = 3
_BUILT_IN = r"__wk_(thread|block|grid)_(index|size)"
_DATA = re.compile(r"\.(t?bss|t?data|rodata)\.(?!str|cst)")
_MIN_GAP, _MAX_GAP = 4096, 65536


class Variable(NamedTuple):
    symbol: str
    offset: int
    """From the start of the library, or of its thread-local block for shared memory."""
    size: int


class Kernel(NamedTuple):
    offset: int
    caller: int
    """The offset of the function that unpacks the arguments and calls it."""
    max_threads: int | None
    has_dynamic_shared: bool
    shared: Sequence[Variable]


class Manifest(NamedTuple):
    """What the simulator needs to know of a library. It follows the ELF file in an image."""

    kernels: dict[str, Kernel]
    variables: Sequence[Variable]
    """Those that can be written."""
    constants: Sequence[Variable]
    read_only: Sequence[Variable]
    """The sections that hold the constants, literals and tables."""
    built_in: Sequence[Variable]
    """`threadIdx` and the like."""
    shared_block_size: int
    dynamic_shared_offset: int

    def append_to(self, library: bytes) -> bytes:
        text = json.dumps(self).encode()
        return library + text + struct.pack("<Q", len(text))

    @classmethod
    def of(cls, image: bytes) -> Manifest:
        (size,) = struct.unpack("<Q", image[-8:])
        kernels, *lists, block_size, dynamic_offset = json.loads(image[-8 - size : -8])
        kernels = {symbol: Kernel._make([*fields, _variables(shared)]) for symbol, (*fields, shared) in kernels.items()}
        return cls._make([kernels, *map(_variables, lists), block_size, dynamic_offset])


def _variables(rows: Sequence[Sequence[object]]) -> list[Variable]:
    return [Variable._make(row) for row in rows]


class ModuleObject:
    def __init__(self, image: bytes) -> None:
        self._image = image
        self._elf = elf = Elf(image)
        self._defined: defaultdict[int, list[ElfSymbol]] = defaultdict(list)
        for symbol in elf.symbols:
            if symbol.type in (OBJECT, FUNCTION, _THREAD_LOCAL_SYMBOL) and 0 < symbol.section < len(elf.sections):
                self._defined[symbol.section].append(symbol)
        self._relocations = {
            section.info: elf.relocations(section)
            for section in elf.sections
            if section.type == _RELA and elf.sections[section.info].flags & _ALLOCATED
        }
        self._exports = {symbol.name: symbol for symbol in elf.symbols if symbol.name.startswith("__wk_export_")}
        self.extern_shared = [s.name for s in elf.symbols if s.type == _THREAD_LOCAL_SYMBOL and not s.section]

    def exported(self, index: int) -> list[ElfSymbol]:
        """What the fields of the requested name's `__wk::__export` point to. A variable has no third."""
        export = self._exports[f"__wk_export_{index}"]
        found = []
        for relocation in sorted(self._relocations[export.section]):
            symbol = self._elf.symbols[relocation.symbol]
            if symbol.type == _SECTION_SYMBOL:
                symbol = next(s for s in self._defined[symbol.section] if s.value == relocation.addend)
            found.append(symbol)
        return found

    def state(self) -> list[str]:
        """The `__device__` variables that some code uses."""
        code = [index for index, section in enumerate(self._elf.sections) if section.flags & _CODE]
        return sorted(s.name for s in self._reachable(code) if self._is_variable(s) and s.other & 3 != _PROTECTED)

    def constant_bytes(self) -> int:
        """The size of all `__constant__` variables. Those that no kernel uses count on a GPU too."""
        return sum(
            symbol.size
            for section, symbols in self._defined.items()
            for symbol in symbols
            if symbol.type == OBJECT
            and (symbol.other & 3 == _PROTECTED or self._elf.sections[section].flags & _RETAINED)
        )

    def with_gaps(self, dynamic_shared_bytes: int) -> bytes:
        """The object with unused bytes after each variable that starts as zeros, where an overrun will land.

        Every variable is also aligned for a vector, since kernels cast arrays to `float4*` and a GPU obliges.
        """
        image = bytearray(self._image)
        is_used = bool(self.extern_shared)
        (table,) = struct.unpack_from("<Q", image, 40)
        for index, section in enumerate(self._elf.sections):
            if section.flags & (_ALLOCATED | _CODE) == _ALLOCATED and _DATA.match(section.name):
                (alignment,) = struct.unpack_from("<Q", image, table + 64 * index + 48)
                struct.pack_into("<Q", image, table + 64 * index + 48, max(alignment, 16))
            if section.type == _NO_BITS and section.size:
                size = dynamic_shared_bytes if section.name.endswith(DYNAMIC_SHARED) and is_used else section.size
                gap = min(max(size, _MIN_GAP), _MAX_GAP)
                struct.pack_into("<Q", image, table + 64 * index + 32, size + gap)
        return bytes(image)

    def describe(self, library: bytes, names: int) -> Manifest:
        linked = Elf(library)
        # The module is linked first, so its local symbols come before any of the runtime's with the same name.
        offsets = {symbol.name: symbol.value for symbol in reversed(linked.symbols)}

        def placed(symbols: Sequence[ElfSymbol]) -> list[Variable]:
            return [Variable(s.name, offsets[s.name], s.size) for s in symbols if s.name in offsets]

        kernels = {}
        for function, _, *caller in map(self.exported, range(names)):
            if caller:
                reached = self._reachable([function.section])
                shared = [
                    s for s in reached if s.type == _THREAD_LOCAL_SYMBOL and s.section and s.name != DYNAMIC_SHARED
                ]
                marks = (re.match(r"_ZN4__wk15__launch_boundsILy(\d+)E", symbol.name) for symbol in reached)
                bound = min((int(mark[1]) for mark in marks if mark), default=None)
                is_dynamic = any(symbol.name in self.extern_shared for symbol in reached)
                addresses = offsets[function.name], offsets[caller[0].name]
                kernels[function.name] = Kernel(*addresses, bound, is_dynamic, placed(shared))
        objects = [symbol for symbol in self._elf.symbols if symbol.type == OBJECT and symbol.section in self._defined]
        thread_local = [section for section in linked.sections if section.flags & _THREAD_LOCAL]
        return Manifest(
            kernels,
            placed([symbol for symbol in objects if self._is_variable(symbol)]),
            placed([symbol for symbol in objects if not self._is_variable(symbol) and "__wk" not in symbol.name]),
            [Variable(s.name, s.address, s.size) for s in linked.sections if s.name in (".rodata", ".data.rel.ro")],
            [Variable(s.name, s.value, s.size) for s in linked.symbols if re.fullmatch(_BUILT_IN, s.name)],
            max(s.address + s.size for s in thread_local) - min(s.address for s in thread_local),
            offsets[DYNAMIC_SHARED],
        )

    def _is_variable(self, symbol: ElfSymbol) -> bool:
        section = self._elf.sections[symbol.section]
        is_ours = symbol.name.startswith((".L", "__unnamed_", "__wk_"))
        return symbol.type == OBJECT and bool(section.flags & _WRITE) and ".rel.ro" not in section.name and not is_ours

    def _reachable(self, sections: Sequence[int]) -> list[ElfSymbol]:
        """The symbols that the code and data in `sections` lead to, with those that the module does not define."""
        seen, pending, undefined = set(sections), list(sections), set()
        while pending:
            for relocation in self._relocations.get(pending.pop(), ()):
                symbol = self._elf.symbols[relocation.symbol]
                if not symbol.section:
                    undefined.add(symbol)
                elif symbol.section not in seen:
                    seen.add(symbol.section)
                    pending.append(symbol.section)
        return [*(symbol for section in sorted(seen) for symbol in self._defined.get(section, ())), *undefined]
