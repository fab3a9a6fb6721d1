"""`warpkiln profile`."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from ..errors import ArgumentError
from .outputs import refuse_to_overwrite


def profile(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A Python file that launches kernels.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- ARGUMENT...]", help="For the script.", show_default=False)
    ] = None,
    target: Annotated[str, typer.Option("-t", "--target", metavar="TARGET", help="The GPU to emulate.")] = "sm_90a",
    blocks: Annotated[
        int | None, typer.Option(metavar="N", help="Run only so many blocks of each grid, and scale the counts.")
    ] = None,
    html: Annotated[str | None, typer.Option(metavar="FILE", help="Also write a page.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON. The script's output goes to stderr.")] = False,
    max_shared_excess: Annotated[
        float | None, typer.Option(metavar="X", help="Fail if wavefronts / ideal - 1 is above this.")
    ] = None,
    max_global_excess: Annotated[
        float | None, typer.Option(metavar="X", help="Fail if sectors / ideal - 1 is above this.")
    ] = None,
) -> None:
    """Run a script in the emulator, and count bank conflicts and uncoalesced accesses by source line."""
    from ..backends.emulator import profiled
    from ..profiling import model
    from ..profiling.recording import Recorder
    from ..profiling.renderers import document

    model.check_limit("--max-shared-excess", max_shared_excess)
    model.check_limit("--max-global-excess", max_global_excess)
    refuse_to_overwrite([script], "--html", html)
    if not os.path.isfile(script) or script.endswith((".cu", ".cuh")):
        raise ArgumentError(f"{script} is no Python script; give one that makes arrays and launches the kernels")
    html = html and os.path.abspath(html)  # The script may change the folder.
    recorder = Recorder(blocks)
    with profiled(target, recorder, everywhere=True), _output_aside() if as_json else contextlib.nullcontext():
        try:
            _run(script, arguments or ())
        except Exception as error:
            if any(it.blocks_run < math.prod(it.grid) for it in recorder.launches):
                error.add_note("With --blocks the kernels' outputs are incomplete, so a script cannot check them.")
            raise
    if not recorder.launches:
        raise ArgumentError(f"{script} launched no kernel in the emulator, so there is nothing to profile")

    found = recorder.profile()
    violations = model.violations(found, max_shared_excess, max_global_excess)
    if html:
        found.write_html(html)
    print(document.dumps(found, violations) if as_json else found, flush=True)
    if violations:
        print("\nFailed:", "\nFailed: ".join(violations), file=sys.stderr)
        raise typer.Exit(1)


@contextlib.contextmanager
def _output_aside() -> Iterator[None]:
    """Sends stdout to stderr, for the script's own processes too."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def _run(script: str, arguments: Sequence[str]) -> None:
    """As `python SCRIPT` would."""
    import runpy

    sys.argv, sys.path[0] = [script, *arguments], os.path.dirname(os.path.realpath(script))
    try:
        runpy.run_path(os.path.abspath(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise ArgumentError(f"{script} exited with {stop.code!r}, so its profile is incomplete") from None
