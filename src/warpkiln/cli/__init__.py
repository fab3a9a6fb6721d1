"""The command line. Exit status: 0 done, 1 a gate failed, 2 the job could not be done."""

import sys
from typing import Annotated

import typer

from .. import __version__
from ..errors import Error
from . import cache
from .audit import audit
from .build import build
from .demo import demo
from .doctor import doctor
from .profile import profile
from .targets import targets

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (demo, audit, profile, build, targets, doctor):
    app.command()(command)
app.add_typer(cache.app, name="cache")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"warpkiln {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Compile, cache, audit and launch CUDA and HIP kernels."""


def main() -> None:
    try:
        app(prog_name="warpkiln")
    except (Error, OSError) as error:
        # A message may quote a file's name or text, which must not drive the terminal.
        text = "".join(
            letter if letter.isprintable() or letter in "\n\t" else repr(letter)[1:-1] for letter in str(error)
        )
        print(f"warpkiln: {text}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        # Python's own status for a crash is 1, which would read as a failed gate.
        sys.excepthook(*sys.exc_info())
        sys.exit(2)
