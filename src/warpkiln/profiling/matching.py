"""Pairs the lines of the emulator's PTX with the machine instructions that the assembler made of them.

The two builds may hold different kernels, so lines are matched by their places within each function.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from ..binary.sass import Instruction, MachineCode

_FUNCTION = re.compile(r"\s*(?:\.\w+\s+)*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)")


class Matches(NamedTuple):
    """These go by lines of the emulator's PTX."""

    made: dict[int, list[Instruction]]
    """Without the spills. A line is missing if its function differs between the builds."""
    spills: dict[int, list[Instruction]]
    in_kernel: Collection[int]
    """Those that are not in a function that it calls."""


def match(
    ptx: str, symbol: str, used: Collection[int], code: MachineCode, own_symbol: str, spill_offsets: Collection[int]
) -> Matches | None:
    """None if the machine code was not made from this PTX. Each of the two has its symbol for the kernel."""
    ours = {name: lines for name, lines in _functions(ptx).items() if not lines.keys().isdisjoint(used)}
    theirs = _functions(code.ptx)
    theirs[symbol] = theirs.get(own_symbol, {})
    alike = [name for name in ours if list(ours[name].values()) == list(theirs.get(name, {}).values())]
    if symbol not in alike:
        return None
    lines = {their: our for name in alike for their, our in zip(theirs[name], ours[name], strict=True)}
    found = Matches({line: [] for line in lines.values()}, {}, ours[symbol].keys())
    for name in alike:
        for it in code.instructions(own_symbol if name == symbol else name):
            if (line := lines.get(it.ptx_line)) is not None:
                is_spill = name == symbol and it.offset in spill_offsets
                (found.spills if is_spill else found.made).setdefault(line, []).append(it)
    return found


def _functions(ptx: str) -> dict[str, dict[int, str]]:
    """For each function, the first word of each line that has an instruction."""
    functions: dict[str, dict[int, str]] = {}
    opcodes: dict[int, str] = {}
    for number, line in enumerate(ptx.split("\n"), 1):
        if start := _FUNCTION.match(line):
            opcodes = functions[start[1]] = {}
        elif "[" in line or ";" in line:
            code = line.partition("//")[0].strip()
            if code and (not code.startswith(".") or "%" in code.partition(";")[2]):
                opcodes[number] = code.split(maxsplit=1)[0].strip(";")
    return functions
