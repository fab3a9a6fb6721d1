"""Reads NVIDIA's cubins. The attributes in `.nv.info` give everything, spills too, with no disassembler."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Iterator
from functools import cached_property

from ..arch import Target
from ..errors import BinaryError
from .declared import Interface
from .elf import FUNCTION, Elf
from .model import OUR_KERNELS, Resources

MACHINE = 190
_ENTRY = 0x10
_SIZED = 4
_MAX_THREADS, _REQUIRED_THREADS, _FRAME, _STACK, _REGISTERS = 0x05, 0x10, 0x11, 0x12, 0x2F
_TOOLKIT, _CLUSTER, _BARRIERS, _ANNOTATIONS = 0x37, 0x3D, 0x4C, 0x55
_PARAMETER, _LARGE_PARAMETER, _BLOCKS_ARE_CLUSTERS = 0x17, 0x45, 0x5B
_ARCHITECTURE_SPECIFIC = 0x09
_SPILL = 1
_UNBOUNDED = 0xFFFFFFFF
_MARKS_SPILLS_FROM = 126  # CUDA 12.6
_RESERVED_SHARED_BYTES = 1024
# The lists of .nv.callgraph, each of which starts with a pair of 0 and its number.
_CALLS, _ADDRESS_TAKEN, _CALLS_BY_POINTER = -1, -2, -3
_DRIVERS_OWN = {"vprintf", "malloc", "free", "__assertfail"}

# From sm_70 on an instruction is 16 bytes, of which the low 12 bits are the opcode.
_STORE_LOCAL, _LOAD_LOCAL = 0x387, 0x983
_SHARED_ACCESSES = (0x184, 0x188)  # Since CUDA 13 a kernel may ask to spill there.
_STACK_POINTER, _FRAME_ALIGNMENT = 1, 16
_ACCESS_BYTES = (1, 1, 2, 2, 4, 8, 16, 16)


def read(elf: Elf, target: Target) -> dict[str, Resources]:
    cubin = _Cubin(elf, target.compute_capability or (0, 0))
    return {
        symbol.name: cubin.resources(index)
        for index, symbol in enumerate(elf.symbols)
        if symbol.type == FUNCTION
        and symbol.other & _ENTRY
        and symbol.section
        and not symbol.name.startswith(OUR_KERNELS)
    }


def interface(elf: Elf) -> Interface:
    kernels = {}
    for symbol in elf.symbols:
        if symbol.type == FUNCTION and symbol.other & _ENTRY and symbol.section:
            # The words are 0, the position and the offset, and the size.
            sizes = {
                words[1] & 0xFFFF: words[2] >> 18 if attribute == _PARAMETER else words[2] & 0xFFFF
                for attribute, words in _attributes(elf, f".nv.info.{symbol.name}")
                if attribute in (_PARAMETER, _LARGE_PARAMETER) and len(words) == 3
            }
            kernels[symbol.name] = [size for _, size in sorted(sizes.items())]
    homes = {
        symbol: elf.section_of(symbol).name
        for symbol in elf.symbols
        if symbol.size and 0 < symbol.section < len(elf.sections) and not symbol.name.startswith(("$", ".", "__"))
    }
    variables = {it.name: it.size for it, home in homes.items() if home.startswith((".nv.global", ".nv.constant3"))}
    return Interface(kernels, variables, tuple(it.name for it, home in homes.items() if home.startswith(".nv.global")))


def target_name(elf: Elf) -> str:
    """What the cubin was compiled for."""
    if elf.abi_version < 8:
        return f"sm_{elf.flags & 0xFF}{'a' if elf.flags & 0x800 else ''}"
    name = f"sm_{elf.flags >> 8 & 0xFF}"
    if elf.flags & 0x8 or (_ARCHITECTURE_SPECIFIC, (1,)) in _attributes(elf, ".nv.compat"):
        return name + "a"
    # Only the assembler's command line, which it leaves in a note, tells a family's code from the plain kind.
    note = elf.data(elf.by_name[".note.nv.tkinfo"]) if ".note.nv.tkinfo" in elf.by_name else b""
    return name + "f" if re.search(rb"-arch %bf\b" % name.encode(), note) else name


def cuda_major(elf: Elf) -> int | None:
    """The version of CUDA that assembled it."""
    if elf.abi_version < 8:
        return elf.version // 10 or None
    note = elf.data(elf.by_name[".note.nv.tkinfo"]) if ".note.nv.tkinfo" in elf.by_name else b""
    return max(map(int, re.findall(rb"release (\d\d)\.", note)), default=None)


def other_local_bytes(elf: Elf, kernel: str, spill_offsets: Iterable[int], stack_bytes: int) -> int | None:
    """How much of the stack lies outside the slots that the spills' operands span. None if that cannot be told."""
    if int(target_name(elf).strip("smaf_")) < 70 or f".text.{kernel}" not in elf.by_name:
        return None
    code = elf.data(elf.by_name[f".text.{kernel}"])
    # A function that it calls may move the stack pointer, and then its operands mean other slots.
    end = min([len(code), *(symbol.value for symbol in elf.symbols if symbol.name.startswith(f"${kernel}$"))])
    edges: list[int] = []
    for offset in spill_offsets:
        if not 0 <= offset <= end - 16:
            return None
        word = int.from_bytes(code[offset : offset + 16], "little")
        if word & 0xFFF in (_STORE_LOCAL, _LOAD_LOCAL):
            if word >> 24 & 0xFF != _STACK_POINTER:
                return None
            slot = word >> 40 & 0xFFFFFF
            edges += slot, slot + _ACCESS_BYTES[word >> 73 & 7]
        elif word & 0x1FF not in _SHARED_ACCESSES:
            return None
    if not edges:
        return stack_bytes
    above = stack_bytes - max(edges)
    return None if above < 0 else min(edges) + (above if above >= _FRAME_ALIGNMENT else 0)


class _Cubin:
    def __init__(self, elf: Elf, compute_capability: tuple[int, int]) -> None:
        self.elf, self.compute_capability = elf, compute_capability
        self.of_function = {
            (attribute, words[0]): words[1] for attribute, words in _attributes(elf, ".nv.info") if len(words) == 2
        }

    def resources(self, index: int) -> Resources:
        elf, symbol = self.elf, self.elf.symbols[index]
        if f".nv.info.{symbol.name}" not in elf.by_name:
            raise BinaryError(f"the cubin is damaged: the kernel {symbol.name} has no attributes")
        attributes = list(_attributes(elf, f".nv.info.{symbol.name}"))
        own = dict(attributes)
        callees = self._callees(index)
        # Until it is linked, a kernel has not taken on the needs of the functions that it calls.
        is_final = elf.is_linked or all(elf.symbols[callee].name in _DRIVERS_OWN for callee in callees)
        stack = self._stack(index) if is_final else None
        if max(own.get(_TOOLKIT, ()), default=elf.version) >= _MARKS_SPILLS_FROM:
            spills = self._spills(index, attributes, callees)
        else:
            spills = () if stack == 0 else None
        threads, cluster = own.get(_REQUIRED_THREADS) or own.get(_MAX_THREADS, ()), own.get(_CLUSTER, ())
        required = (threads[0], threads[1], threads[2]) if _REQUIRED_THREADS in own and len(threads) == 3 else None
        return Resources(
            registers=self._registers(index) if is_final else None,
            static_shared_bytes=self._shared(symbol.name),
            stack_bytes=stack,
            spill_offsets=spills,
            max_threads=threads[0] * threads[1] * threads[2] if len(threads) == 3 else None,
            cluster=(cluster[0], cluster[1], cluster[2]) if len(cluster) == 3 else None,
            fixed_block=required if _BLOCKS_ARE_CLUSTERS in own else None,
            required_block=required,
            # Before it had an attribute, the count was in the flags of the code's section.
            barriers=sum(own.get(_BARRIERS, ())) or elf.section_of(symbol).flags >> 20 & 0x1F,
        )

    def _registers(self, index: int) -> int | None:
        in_section = self.elf.section_of(self.elf.symbols[index]).info >> 24
        return self.of_function.get((_REGISTERS, index), in_section or None)

    def _shared(self, kernel: str) -> int | None:
        section = self.elf.by_name.get(f".nv.shared.{kernel}")
        size = section.size if section else 0
        if not self.elf.is_linked:
            # The linker has yet to hand out the variables of templates and those outside any kernel.
            return None if ".nv_debug.shared" in self.elf.by_name else size
        return max(size - _RESERVED_SHARED_BYTES, 0) if self.compute_capability >= (9, 0) else size

    def _stack(self, index: int) -> int | None:
        stack = self.of_function.get((_STACK if self.elf.is_linked else _FRAME, index))
        # Some releases, 13.0 among them, write 0 where recursion or alloca leaves no bound.
        if stack == _UNBOUNDED or (stack == 0 and self._stores_to_stack(index)):
            return None
        return stack

    def _stores_to_stack(self, index: int) -> bool:
        if self.compute_capability < (7, 0):
            return False
        code = self.elf.data(self.elf.section_of(self.elf.symbols[index]))
        low, high = code[0::16], code[1::16] + b"\0"
        position = low.find(_STORE_LOCAL & 0xFF)
        while position >= 0 and high[position] & 0xF != _STORE_LOCAL >> 8:
            position = low.find(_STORE_LOCAL & 0xFF, position + 1)
        return position >= 0

    def _spills(
        self, index: int, attributes: list[tuple[int, tuple[int, ...]]], callees: set[int]
    ) -> tuple[int, ...] | None:
        """Those of a function in a section of its own are counted from the kernel too, by `Elf.address_of`."""
        elf = self.elf
        offsets = _marked(attributes)
        for callee in (elf.symbols[number] for number in sorted(callees)):
            if callee.section:
                distance = elf.address_of(callee) - elf.address_of(elf.symbols[index])
                offsets += [distance + offset for offset in _marked(_attributes(elf, f".nv.info.{callee.name}"))]
            elif not elf.is_linked and callee.name not in _DRIVERS_OWN:
                return None
        return tuple(offsets)

    def _callees(self, index: int) -> set[int]:
        """Every function that a kernel can reach."""
        found, pending = {index}, [index]
        while pending:
            fresh = self._call_graph.get(pending.pop(), set()) - found
            found |= fresh
            pending += fresh
        return found - {index}

    @cached_property
    def _call_graph(self) -> dict[int, set[int]]:
        section = self.elf.by_name.get(".nv.callgraph")
        data = self.elf.data(section) if section else b""
        graph: dict[int, set[int]] = {}
        by_prototype: dict[int, set[int]] = {}
        kind, count = 0, len(self.elf.symbols)
        for function, other in struct.iter_unpack("<ii", data[: len(data) // 8 * 8]):
            if not function:
                kind = other
            elif not 0 < function < count or (kind == _CALLS and not 0 <= other < count):
                raise BinaryError("the cubin's call graph is damaged")
            elif kind == _CALLS:
                graph.setdefault(function, set()).add(other)
            elif kind == _ADDRESS_TAKEN:
                by_prototype.setdefault(other, set()).add(function)
            elif kind == _CALLS_BY_POINTER:
                # Before linking, the function may be in another file: symbol 0 is the undefined one.
                graph.setdefault(function, set()).update(by_prototype.get(other, ()), () if self.elf.is_linked else [0])
        return graph


def _marked(attributes: Iterable[tuple[int, tuple[int, ...]]]) -> list[int]:
    return [
        offset
        for attribute, words in attributes
        if attribute == _ANNOTATIONS
        for kind, offset in zip(words[::2], words[1::2], strict=False)
        if kind == _SPILL
    ]


def _attributes(elf: Elf, section: str) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each attribute's number and its value, as 32-bit words."""
    data = elf.data(elf.by_name[section]) if section in elf.by_name else b""
    position = 0
    while position + 4 <= len(data):
        form, attribute, value = struct.unpack_from("<BBH", data, position)
        position += 4
        if not 0 < form <= _SIZED or (form == _SIZED and position + value > len(data)):
            raise BinaryError(f"the cubin is damaged: an attribute in {section} cannot be read")
        if form == _SIZED:
            yield attribute, struct.unpack_from(f"<{value // 4}I", data, position)
            position += value
        else:
            yield attribute, (value,)
