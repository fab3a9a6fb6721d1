"""Works out which machine instructions the assembler has made of each access in a kernel's PTX.

The assembler merges neighbouring accesses, splits vectors of which a part is unused, drops repeated loads and unrolls
loops. Its table tells the line of PTX for each machine instruction, and those instructions' widths tell the rest.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ..backends.emulator.counting import Access, Form, Kind, Lowering, Outline
from ..binary.sass import Instruction, MachineCode

_FUNCTION = re.compile(r"\s*(?:\.\w+\s+)*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)")
_MAX_PARTS = 7
_ATOMIC_FORMS = {"load": Form.RETRIES, "swap": Form.SWAPS, "count": Form.COUNTS, "vote": Form.ONE_LANE}


class Plan(NamedTuple):
    """All three go by an instruction's number in the PTX."""

    lowerings: dict[int, Lowering]
    estimates: set[int]
    spills: dict[int, list[int]]
    """The words for each lane, in each spill or reload there."""


def as_written(outline: Outline) -> Plan:
    """For a kernel whose machine code is not known."""
    lowerings = {it.instruction: _unchanged(it) for it in outline.accesses}
    return Plan(lowerings, set(lowerings), {})


def as_assembled(
    outline: Outline, ptx: str, symbol: str, code: MachineCode, own_symbol: str, spill_offsets: Collection[int]
) -> Plan | None:
    """None if the machine code was not made from this PTX. Each of the two has its symbol for the kernel."""
    ours, theirs = _functions(ptx), _functions(code.ptx)
    theirs[symbol] = theirs.get(own_symbol, {})
    alike = [name for name in ours if list(ours[name].values()) == list(theirs.get(name, {}).values())]
    if symbol not in alike:
        return None
    lines = {their: our for name in alike for their, our in zip(theirs.get(name, ()), ours[name], strict=True)}
    instruction_at = {line: number for number, line in enumerate(outline.ptx_lines)}
    plan, made = as_written(outline), defaultdict(list)
    for it in code.instructions(own_symbol):
        if (line := lines.get(it.ptx_line)) in instruction_at:
            if it.offset in spill_offsets:
                plan.spills.setdefault(instruction_at[line], []).append(it.width // 4)
            else:
                made[line].append(it)

    written, known = defaultdict(list), set(lines.values())
    for access in outline.accesses:
        if (line := outline.ptx_lines[access.instruction]) in known:
            written[line].append(access)
    for line, (access, *others) in written.items():
        if not others:
            plan.lowerings[access.instruction], is_certain = _lowered(access, made[line])
        else:  # Inline assembly, whose instructions the table cannot tell apart.
            is_certain = _are_unchanged([access, *others], made[line])
        if is_certain:
            plan.estimates.difference_update(it.instruction for it in (access, *others))
    for access in list(_unexplained(outline.accesses, plan)):
        if access.kind != Kind.LOAD:
            plan.lowerings[access.instruction] = _unchanged(access)
        plan.estimates.add(access.instruction)
    plan.estimates.update(plan.spills)
    return plan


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


def _unchanged(access: Access) -> Lowering:
    if access.kind < Kind.LOAD_FRAGMENT:
        return Lowering((access.width,))
    return Lowering((4,), Form.TILES if access.space == "shared" and access.kind == Kind.LOAD_FRAGMENT else Form.PLAIN)


def _are_unchanged(accesses: Sequence[Access], made: Sequence[Instruction]) -> bool:
    made = [it for it in made if it.space]
    widths = {it.width for it in made if it.operation in ("load", "store")}
    due = {it.width for it in accesses if it.kind in (Kind.LOAD, Kind.STORE)}
    return bool(made) and len(made) % len(accesses) == 0 and widths == due


def _lowered(access: Access, made: Sequence[Instruction]) -> tuple[Lowering, bool]:
    """And whether that is certain."""
    operations = {it.operation for it in made}
    if not any(it.space for it in made):
        return Lowering(()), True
    if access.kind == Kind.ATOMIC:
        form = next((form for sign, form in _ATOMIC_FORMS.items() if sign in operations), Form.PLAIN)
        return Lowering((access.width,), form), True
    if access.kind >= Kind.LOAD_FRAGMENT and "tiles" in operations:
        return Lowering((16,), Form.TILES), True
    widths = Counter(it.width for it in made if it.operation in ("load", "store"))
    if not widths:
        return _unchanged(access), access.kind in (Kind.COPY, Kind.LOAD_TILES, Kind.STORE_TILES)
    if access.kind >= Kind.LOAD_FRAGMENT or max(widths) >= access.width:
        return Lowering((max(widths),)), len(widths) == 1
    return _split(access, widths)


def _split(access: Access, widths: Counter[int]) -> tuple[Lowering, bool]:
    """An unrolled loop has several copies of the parts, and one copy has to cover the bytes that are used."""
    most, total = math.gcd(*widths.values()), sum(widths.elements())
    covering = (it for it in range(most, 0, -1) if most % it == 0 and access.used <= total // it <= access.width)
    copies = next(covering, most)
    parts = tuple(width for width, count in widths.items() for _ in range(count // copies))
    return (
        (Lowering(parts), True)
        if sum(parts) <= access.width and len(parts) <= _MAX_PARTS
        else (_unchanged(access), False)
    )


def _unexplained(accesses: Sequence[Access], plan: Plan) -> Iterator[Access]:
    """Those with no machine instruction of their own that were neither merged into a wider one nor needless.

    Such a load has most likely been found to repeat another. A store has been joined with its like in another branch.
    """
    room: Counter[tuple[int, Kind]] = Counter()
    near = defaultdict(list)
    for it in accesses:
        if widths := plan.lowerings[it.instruction].widths:
            room[it.block, it.kind] += max(widths[0] - it.width, 0)
            near[it.base].append((it, widths[0]))
    for it in accesses:
        if plan.lowerings[it.instruction].widths or not it.used or it.space == "local":
            continue
        # A load may reuse what an earlier access had, even in another block. A store cannot.
        others = ((other, width) for other, width in near[it.base] if it.kind == Kind.LOAD or other.block == it.block)
        if not any(abs(other.offset - it.offset) < width for other, width in others):
            room[it.block, it.kind] -= it.width
            if room[it.block, it.kind] < 0:
                yield it
