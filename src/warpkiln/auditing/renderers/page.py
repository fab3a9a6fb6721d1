"""The report as one HTML file that needs nothing else. Its script builds the page from JSON, and only as text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import jinja2

from ...binary.containers import stated_target
from ..gate import Outcome
from ..model import Report
from ..occupancy import Demand, as_run, curve
from ..sites import source_lines
from ..text import plain

_CONTEXT_LINES = 3
_LONGEST_LINE = 400


def render(outcome: Outcome, paths: Sequence[str]) -> str:
    violations = defaultdict(list)
    for violation in outcome.violations:
        violations[id(violation.kernel)].append(plain(violation.message))
    curves: dict[Hashable, int] = {}
    kernels = [_kernel(kernel, violations[id(kernel)], curves) for kernel in outcome.kernels]
    sites = [site for kernel in outcome.kernels for site in kernel.spill_sites]
    data = {
        "kernels": kernels,
        "curves": list(curves),
        "sources": excerpts((it.file, it.line) for it in sites if it.file and it.line),
        "context": _CONTEXT_LINES,
    }
    return template(__package__, "page.html").render(
        command="audit",
        title=plain(", ".join(paths)),
        verdict=outcome.verdict,
        status="failed" if outcome.violations else "passed" if outcome.is_gated else "ungated",
        notes=[plain(note) for note in outcome.notes],
        changes=[plain(str(change)) for change in outcome.changes],
        data=data,
    )


def template(package: str, name: str) -> jinja2.Template:
    """One of a package's templates, which may use the frame and the style of these."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader(__package__)])
    templates = jinja2.Environment(loader=loader, autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template(name)


def _kernel(kernel: Report, violations: list[str], curves: dict[Hashable, int]) -> dict[str, Any]:
    occupancy = kernel.occupancy
    return {
        "name": plain(kernel.name),
        "target": plain(kernel.target),
        "place": plain(
            f"{kernel.file}:{kernel.line}" if kernel.file else "!".join(filter(None, (kernel.input, kernel.member)))
        ),
        "spills": kernel.spills,
        "spilledRegisters": kernel.spilled_registers,
        "stack": kernel.stack_bytes,
        "other": kernel.other_local_bytes,
        "registers": kernel.registers,
        "scalars": kernel.scalar_registers,
        "accumulators": kernel.accumulator_registers,
        "shared": kernel.static_shared_bytes,
        "occupancy": occupancy.fraction if occupancy else None,
        "residency": occupancy
        and {
            "block": occupancy.block,
            "blocks": occupancy.blocks,
            "from": occupancy.block_from,
            "limit": occupancy.limit.replace("_", " "),
            "dynamic": occupancy.dynamic_shared_bytes,
            "step": str(occupancy.next_step or ""),
        },
        # Most kernels of a library share their curves with others.
        "curves": [curves.setdefault(points, len(curves)) for points in _curves(kernel)],
        "sites": [(site.file and plain(site.file), site.line, site.count) for site in kernel.spill_sites],
        "violations": violations,
    }


def _curves(kernel: Report) -> list[tuple[tuple[int, float], ...]]:
    occupancy = kernel.occupancy
    target = as_run(stated_target(kernel.target), kernel.warp_size)
    if target is None or occupancy is None or occupancy.limit == "launch_bounds":
        return []
    shared_bytes = (kernel.static_shared_bytes or 0) + occupancy.dynamic_shared_bytes
    demand = Demand(
        kernel.registers or 0, kernel.scalar_registers or 0, shared_bytes, kernel.barriers or 0, occupancy.block
    )
    registers, shared, blocks = (
        curve(target, demand._replace(**{resource: 0}), resource) for resource in ("registers", "shared_bytes", "block")
    )
    maximum = kernel.max_threads or blocks[-1][0]
    return [registers, shared, tuple((block, fraction if block <= maximum else 0.0) for block, fraction in blocks)]


def excerpts(places: Iterable[tuple[str, int]]) -> dict[str, dict[int, str]]:
    """Only the lines round these, so that a page that is passed on does not take whole files with it."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for file, line in places:
        wanted[file].update(range(max(line - _CONTEXT_LINES, 1), line + _CONTEXT_LINES + 1))
    found = {}
    for file, numbers in wanted.items():
        lines = source_lines(file)
        found[plain(file)] = {n: plain(lines[n - 1][:_LONGEST_LINE]) for n in sorted(numbers) if n <= len(lines)}
    return found
