"""`warpkiln audit`."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from .. import __version__
from ..errors import AuditError
from .outputs import refuse_to_overwrite

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from ..auditing import Report
    from ..auditing.measure import Inspector
    from ..binary import Binary
    from ..compilers import Request


def _option(*names: str, panel: str, metavar: str | None = None, help: str) -> object:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


def audit(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH", help="Sources, compiled files, libraries, wheels or folders.", show_default=False
        ),
    ],
    targets: Annotated[
        list[str] | None,
        _option("-t", "--target", panel="Kernels", metavar="TARGET", help="Compile for it, or pick its code. Repeats."),
    ] = None,
    kernels: Annotated[
        list[str] | None,
        _option(
            "-k", "--kernel", panel="Kernels", metavar="KERNEL", help="A name, a glob or 'gemm<float, 128>'. Repeats."
        ),
    ] = None,
    include_dirs: Annotated[
        list[str] | None, _option("-I", panel="Kernels", metavar="DIR", help="A folder of headers. Repeats.")
    ] = None,
    defines: Annotated[
        list[str] | None, _option("-D", panel="Kernels", metavar="NAME[=VALUE]", help="A macro. Repeats.")
    ] = None,
    options: Annotated[
        list[str] | None,
        _option("--option", panel="Kernels", metavar="OPTION", help="For the compiler, such as -std=c++20. Repeats."),
    ] = None,
    block: Annotated[
        int | None,
        _option("--block", panel="Launch", metavar="N", help="Threads in a block; else the launch bounds, or 256."),
    ] = None,
    dynamic_shared_bytes: Annotated[
        int | None, _option("--dynamic-shared-bytes", panel="Launch", metavar="N", help="Counted in the occupancy.")
    ] = None,
    max_spills: Annotated[
        int | None, _option("--max-spills", panel="Gate", metavar="N", help="Spill stores and reloads.")
    ] = None,
    max_stack_bytes: Annotated[
        int | None, _option("--max-stack-bytes", panel="Gate", metavar="N", help="A thread's local memory.")
    ] = None,
    max_registers: Annotated[
        int | None, _option("--max-registers", panel="Gate", metavar="N", help="A thread's registers.")
    ] = None,
    min_occupancy: Annotated[
        float | None, _option("--min-occupancy", panel="Gate", metavar="FRACTION", help="From 0 to 1.")
    ] = None,
    baseline: Annotated[
        str | None, _option("--baseline", panel="Gate", metavar="FILE", help="Saved --json. Only what got worse fails.")
    ] = None,
    everything: Annotated[
        bool, _option("--all", panel="Output", help="List every kernel, not only the worst.")
    ] = False,
    asm: Annotated[
        bool, _option("--asm", panel="Output", help="Print the disassembly under its source lines.")
    ] = False,
    as_json: Annotated[bool, _option("--json", panel="Output", help="Print JSON. A saved copy is a baseline.")] = False,
    html: Annotated[
        str | None, _option("--html", panel="Output", metavar="FILE", help="Also write a self-contained page.")
    ] = None,
    sarif: Annotated[
        str | None, _option("--sarif", panel="Output", metavar="FILE", help="Also write annotations for code review.")
    ] = None,
) -> None:
    """Report the spills, registers, memory and occupancy of kernels, and gate on them. Needs no GPU.

    Exits with 1 if a budget or the baseline is broken, and with 2 if the audit could not be done.
    """
    from rich.console import Console

    from ..auditing import document, gate, settings, survey
    from ..auditing.patterns import KernelPattern, TargetPattern
    from ..auditing.renderers import terminal
    from ..auditing.text import write

    if asm and as_json:
        raise AuditError("--asm and --json both print to stdout; give one of them")
    flags = {
        "block": block,
        "dynamic_shared_bytes": dynamic_shared_bytes,
        "max_spills": max_spills,
        "max_stack_bytes": max_stack_bytes,
        "max_registers": max_registers,
        "min_occupancy": min_occupancy,
    }
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # A CI job's locale is often ASCII, and its log is not.
    output, messages = Console(), Console(stderr=True)
    listings: dict[int, Text] = {}

    def disassemble(inspector: Inspector, reports: Sequence[Report]) -> None:
        from ..auditing.renderers import listing

        listings.update((id(report), text) for report, text in listing.listings(inspector, reports))

    macros = (define.partition("=") for define in defines or ())
    query = survey.Query(
        paths=paths,
        targets=[TargetPattern(text) for text in targets or ()],
        kernels=[KernelPattern(text) for text in kernels or ()],
        include_dirs=include_dirs or (),
        defines={name: value if equals else None for name, equals, value in macros},
        options=options or (),
    )
    chosen = settings.load(paths, flags)
    saved = None if baseline is None else document.load(baseline)
    refuse_to_overwrite([*paths, baseline], "--html and --sarif each", html, sarif)
    with _Progress(messages) as progress:
        findings = survey.survey(query, chosen, progress, disassemble if asm else None)
    outcome = gate.judge(findings, saved)
    if html is not None:
        from ..auditing.renderers import page

        write(html, page.render(outcome, paths))
    if sarif is not None:
        from ..auditing.renderers.sarif import dumps

        text, omission = dumps(outcome, __version__)
        write(sarif, text)
        if omission:
            messages.print(omission, soft_wrap=True, highlight=False)

    if as_json:
        sys.stdout.write(document.dumps(outcome))
        if outcome.is_gated or outcome.notes:
            terminal.show_verdict(outcome, messages, everything=everything)
    else:
        for kernel in outcome.kernels if asm else ():
            output.print(listings[id(kernel)], soft_wrap=True, end="\n\n")
        terminal.show(outcome, output, everything=everything)
    if outcome.violations:
        raise typer.Exit(1)


class _Progress(contextlib.ExitStack):
    """One line that changes on a terminal. A log gets a line for each compile, and none for a cache hit."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._status = self.enter_context(console.status("auditing")) if console.is_terminal else None

    def compiled(self, done: int, total: int, request: Request, binary: Binary) -> None:
        self._show(f"[{done}/{total}] compiled {request.source.name} for {request.target}", in_log=not binary.cached)

    def reading(self, path: str, kernels: int) -> None:
        self._show(f"reading {path}: {kernels:,} kernels so far", in_log=False)

    def _show(self, message: str, *, in_log: bool) -> None:
        from rich.text import Text

        from ..auditing.text import plain

        if self._status:
            self._status.update(Text(plain(message)))
        elif in_log:
            self._console.print(Text(plain(message)), soft_wrap=True)
