"""Works out which machine instructions the assembler has made of each access in a kernel's PTX.

The assembler merges neighbouring accesses, splits vectors of which a part is unused, drops repeated loads and unrolls
loops. Its table tells the line of PTX for each machine instruction, and those instructions' widths tell the rest.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..backends.emulator.counting import Access, Form, Kind, Lowering, Outline
from ..binary.sass import NO_REGISTER, Instruction
from .matching import Matches

_MAX_PARTS, _WIDEST = 7, 16
_ATOMIC_FORMS = {"load": Form.RETRIES, "swap": Form.SWAPS, "count": Form.COUNTS, "vote": Form.ONE_LANE}


class Plan(NamedTuple):
    """These go by an instruction's number in the PTX."""

    lowerings: dict[int, Lowering]
    estimates: set[int]
    unrolled: set[int]
    """Those in loops that the assembler has unrolled, where lanes with different numbers of rounds part ways."""
    outside_loops: dict[int, int]
    """For each load that a thread reaches at most once in the machine code, how many instructions it has there."""
    spills: dict[int, list[int]]
    """The words for each lane, in each spill or reload there."""


def as_written(outline: Outline) -> Plan:
    """For a kernel whose machine code is not known."""
    lowerings = {it.instruction: _unchanged(it) for it in outline.accesses}
    return Plan(lowerings, set(lowerings), set(), {}, {})


def as_assembled(outline: Outline, matches: Matches) -> Plan:
    plan, made, written = as_written(outline), matches.made, defaultdict(list)
    for access in outline.accesses:
        if (line := outline.ptx_lines[access.instruction]) in made:
            written[line].append(access)
    blocks: dict[int, dict[Access, list[Instruction]]] = defaultdict(dict)
    for line, (access, *others) in written.items():
        if not others:
            blocks[access.block][access] = made[line]
        elif _are_unchanged(written[line], made[line]):  # Inline assembly, which the table cannot tell apart.
            plan.estimates.difference_update(it.instruction for it in written[line])
        if access.kind == Kind.LOAD and line in matches.in_kernel and not any(it.is_in_loop for it in made[line]):
            plan.outside_loops[access.instruction] = len(made[line])
    for block in blocks.values():
        _lower_block(block, plan)
    if any(it.form == Form.ONE_LANE for it in plan.lowerings.values()):
        _share_vote({access: own for block in blocks.values() for access, own in block.items()}, plan)
    for access in list(_unexplained(outline.accesses, plan)):
        if access.kind != Kind.LOAD:
            plan.lowerings[access.instruction] = _unchanged(access)
        plan.estimates.add(access.instruction)
    for line, instruction in {line: number for number, line in enumerate(outline.ptx_lines)}.items():
        if line in matches.spills:
            plan.spills[instruction] = [it.width // 4 for it in matches.spills[line]]
            plan.estimates.add(instruction)
    return plan


def _share_vote(accesses: dict[Access, list[Instruction]], plan: Plan) -> None:
    """One vote chooses the lane for all the atomics that a warp combines, and only the first of them has it."""
    for access, made in accesses.items():
        lowering = plan.lowerings[access.instruction]
        is_uniform = made and all(it.address[0] == NO_REGISTER for it in made)
        if access.kind == Kind.ATOMIC and lowering.form == Form.PLAIN and is_uniform:
            plan.lowerings[access.instruction] = lowering._replace(form=Form.ONE_LANE)


def _unchanged(access: Access) -> Lowering:
    if access.kind < Kind.LOAD_FRAGMENT:
        return Lowering((access.width,))
    return Lowering((4,), Form.TILES if access.space == "shared" and access.kind == Kind.LOAD_FRAGMENT else Form.PLAIN)


def _are_unchanged(accesses: Sequence[Access], made: Sequence[Instruction]) -> bool:
    made = [it for it in made if it.space]
    due = {it.width for it in accesses if it.kind in (Kind.LOAD, Kind.STORE)}
    return bool(made) and len(made) % len(accesses) == 0 and set(_widths(made)) == due


def _lower_block(block: dict[Access, list[Instruction]], plan: Plan) -> None:
    """For accesses that run together, and of which an unrolled loop therefore has the same number of copies."""
    widths = {access: _widths(made) for access, made in block.items() if access.kind in (Kind.LOAD, Kind.STORE)}
    copies = math.gcd(*(count for it in widths.values() for count in it.values()))
    missing = {access.kind for access, it in widths.items() if not it}
    for access, made in block.items():
        parts = _one_copy(widths.get(access, Counter()), copies)
        # The assembler may merge accesses, and then split the result to leave out what none of them reads.
        if access.kind in missing and 1 < len(parts) <= _MAX_PARTS and _are_neighbours(made, len(parts)):
            lowering, is_certain = Lowering(parts), True
        else:
            lowering, is_certain = _lowered(access, made)
        plan.lowerings[access.instruction] = lowering
        if is_certain:
            plan.estimates.remove(access.instruction)
        if copies > 1:
            plan.unrolled.add(access.instruction)


def _widths(made: Sequence[Instruction]) -> Counter[int]:
    return Counter(it.width for it in made if it.operation in ("load", "store"))


def _are_neighbours(made: Sequence[Instruction], count: int) -> bool:
    """Whether so many of them could be the parts of one vector."""
    (register, first), *_, (other, last) = sorted(it.address for it in made)[:count]
    return register == other and 0 < last - first < _WIDEST


def _one_copy(widths: Counter[int], copies: int) -> tuple[int, ...]:
    return tuple(width for width, count in sorted(widths.items(), reverse=True) for _ in range(count // copies))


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
    if not (widths := _widths(made)):
        return _unchanged(access), access.kind in (Kind.COPY, Kind.LOAD_TILES, Kind.STORE_TILES)
    if access.kind >= Kind.LOAD_FRAGMENT or max(widths) >= access.width:
        return Lowering((max(widths),)), len(widths) == 1
    return _split(access, widths)


def _split(access: Access, widths: Counter[int]) -> tuple[Lowering, bool]:
    """An unrolled loop has several copies of the parts, and one copy has to cover the bytes that are used."""
    most, total = math.gcd(*widths.values()), sum(widths.elements())
    covering = (it for it in range(most, 0, -1) if most % it == 0 and access.used <= total // it <= access.width)
    parts = _one_copy(widths, next(covering, most))
    if sum(parts) > access.width or len(parts) > _MAX_PARTS:
        return _unchanged(access), False
    return Lowering(parts), True


def _unexplained(accesses: Sequence[Access], plan: Plan) -> Iterator[Access]:
    """Those with no machine instruction of their own that were neither merged into a wider one nor needless.

    Such a load has most likely been found to repeat another. A store has been joined with its like in another branch.
    """
    room: Counter[tuple[int, Kind]] = Counter()
    near = defaultdict(list)
    for it in accesses:
        if widths := plan.lowerings[it.instruction].widths:
            room[it.block, it.kind] += max(sum(widths) - it.width, 0)
            near[it.base].append((it, sum(widths)))
    for it in accesses:
        if plan.lowerings[it.instruction].widths or not it.used or it.space == "local":
            continue
        # A load may reuse what an earlier access had, even in another block. A store cannot.
        others = ((other, width) for other, width in near[it.base] if it.kind == Kind.LOAD or other.block == it.block)
        if not any(abs(other.offset - it.offset) < width for other, width in others):
            room[it.block, it.kind] -= it.width
            if room[it.block, it.kind] < 0:
                yield it
