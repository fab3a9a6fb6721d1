"""What an audit finds. The fields are those of the JSON, where None is null and stands for "unknown"."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import AuditError
from .budgets import Budget
from .text import percent


@dataclass(frozen=True, slots=True)
class SpillSite:
    """The spill stores and reloads of one source line."""

    file: str | None
    """None, like `line`, where the binary has no line table."""
    line: int | None
    count: int
    text: str | None = None
    """The line itself, by which a baseline finds it again after the lines above it have changed."""

    def __str__(self) -> str:
        return "an unknown line" if self.file is None else f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True)
class Step:
    """The least that a kernel must give up for more of its blocks to be resident."""

    blocks: int
    fraction: float
    fewer_registers: int = 0
    fewer_scalar_registers: int = 0
    fewer_shared_bytes: int = 0

    def __str__(self) -> str:
        savings = {
            "register": self.fewer_registers,
            "scalar register": self.fewer_scalar_registers,
            "shared byte": self.fewer_shared_bytes,
        }
        fewer = " and ".join(f"{count:,} {unit}{'s' * (count > 1)}" for unit, count in savings.items() if count)
        return f"{fewer} fewer gives {self.blocks} block{'s' * (self.blocks > 1)} ({percent(self.fraction)})"


@dataclass(frozen=True, slots=True)
class Residency:
    """How much of one multiprocessor a kernel fills."""

    block: int
    """The threads in a block that the rest assumes."""
    blocks: int
    fraction: float
    limit: str
    """As in `Occupancy.limit`, or "launch_bounds" for a block that the kernel's own bounds forbid."""
    block_from: str = "given"
    """One of "given", "launch_bounds" and "default"."""
    dynamic_shared_bytes: int = 0
    waves_per_simd: int | None = None
    next_step: Step | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """The audit of one kernel, compiled for one target. A figure that the binary does not reveal is None."""

    name: str
    """The kernel's name, as `Module.kernel` takes it."""
    target: str
    """The name of the target."""
    symbol: str = ""
    """The kernel's mangled name."""
    input: str | None = None
    """The file in which the command line found the kernel."""
    member: str | None = None
    """The kernel's file inside `input`, if that is an archive."""
    file: str | None = None
    """The source file of the kernel, if the command line compiled it."""
    line: int | None = None
    """The line of `file` at which the kernel starts."""
    registers: int | None = None
    """A thread's registers. On AMD they are the vector registers, the accumulators among them."""
    scalar_registers: int | None = None
    """On AMD, the scalar registers of a wave."""
    accumulator_registers: int | None = None
    """On AMD, how many of the `registers` are accumulators."""
    static_shared_bytes: int | None = None
    """Static shared memory, without the bytes that the driver reserves."""
    stack_bytes: int | None = None
    """All of a thread's local memory. Recursion and `alloca` make it unknown."""
    other_local_bytes: int | None = None
    """The part of the stack that no spill uses: indexed arrays, and the arguments of calls such as `printf`."""
    spills: int | None = None
    """The compiler's own spill stores and reloads, counted as instructions."""
    spilled_registers: int | None = None
    """On AMD, how many vector registers were spilled. Every code object tells this, even where `spills` is unknown."""
    spilled_scalar_registers: int | None = None
    """On AMD. These go to the lanes of a vector register, not to memory, so they are none of the `spills`."""
    spill_sites: tuple[SpillSite, ...] = ()
    """The `file`, `line`, `count` and `text` of each source line that spills, the worst first."""
    barriers: int | None = None
    """The number of named barriers that it uses."""
    max_threads: int | None = None
    """The largest block that its launch bounds allow."""
    warp_size: int | None = None
    """The threads in a warp or wave."""
    occupancy: Residency | None = None
    """The resident `blocks`, their `fraction` of the warps, the `limit`, and the `next_step` to more blocks."""

    def require(
        self,
        *,
        max_spills: int | None = None,
        max_stack_bytes: int | None = None,
        max_registers: int | None = None,
        min_occupancy: float | None = None,
    ) -> None:
        """Raises `AuditError` unless the kernel is known to be within every limit given."""
        budget = Budget(max_spills, max_stack_bytes, max_registers, min_occupancy)
        if violations := budget.check(self):
            raise AuditError("\n".join(map(str, violations)))
