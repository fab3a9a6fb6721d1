"""`warpkiln build`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from ..builds.declarations import declared_kernels
from ..errors import BundleError
from ..runtime import Kernel, Module

_RECORDING = ".jsonl"


def _option(*names: str, metavar: str, help: str) -> object:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def build(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="Sources, cubins, fatbins, PTX, and recordings from WARPKILN_RECORD.",
            show_default=False,
        ),
    ],
    targets: Annotated[list[str], _option("-t", "--target", metavar="TARGET", help="Compile for it. Repeats.")],
    output: Annotated[str, _option("-o", "--output", metavar="OUT", help="The bundle to write, such as ops.wkb.")],
    kernels: Annotated[
        list[str] | None,
        _option("-k", "--kernel", metavar="KERNEL", help="Only this kernel or variable: 'gemm<float, 128>'. Repeats."),
    ] = None,
    functions: Annotated[
        list[str] | None, _option("-f", "--function", metavar="FUNCTION", help="Only this host function. Repeats.")
    ] = None,
    libraries: Annotated[
        list[str] | None, _option("-l", metavar="LIBRARY", help="For the host functions, such as cublas. Repeats.")
    ] = None,
    include_dirs: Annotated[
        list[str] | None, _option("-I", metavar="DIR", help="A folder of headers. Repeats.")
    ] = None,
    defines: Annotated[list[str] | None, _option("-D", metavar="NAME[=VALUE]", help="A macro. Repeats.")] = None,
    options: Annotated[
        list[str] | None, _option("--option", metavar="OPTION", help="For the compiler, such as -std=c++20. Repeats.")
    ] = None,
    cuda: Annotated[
        list[int] | None,
        _option("--cuda", metavar="12|13", help="Build with this CUDA, and not the one in use. Repeats, for both."),
    ] = None,
) -> None:
    """Compile kernels for several targets into one bundle, which wk.load opens. Needs no GPU.

    Without -k or -f, a source gives every kernel that is no template.
    """
    from .. import bundles

    if missing := [folder for folder in include_dirs or () if not os.path.isdir(folder)]:
        raise BundleError(f"the include folder {missing[0]} does not exist")
    macros = {name: value if equals else None for name, equals, value in (it.partition("=") for it in defines or ())}
    recordings = [file for file in files if _is_recording(file)]
    modules = [
        Module.from_file(
            file, include_dirs=include_dirs or (), defines=macros, options=options or (), libraries=libraries or ()
        )
        for file in dict.fromkeys(files)
        if file not in recordings
    ]
    if not modules and (kernels or functions or libraries or include_dirs or defines or options):
        raise BundleError(
            "-k, -f, -l, -I, -D and --option are for sources, and a recording brings its own; leave them out"
        )
    if functions and len(modules) > 1:
        raise BundleError("-f takes its functions from one source; build that by itself, or use wk.build")
    picked: list[object] = [*(_picked(modules, kernels) if kernels else [] if functions else modules)]
    picked += [modules[0].function(name) for name in functions or ()]
    bundles.build([*picked, *recordings], targets=targets, path=output, cuda=cuda or None)
    with bundles.load(output) as written:
        names = written.kernels
        hosts = f" and {count} host function{'s' * (count != 1)}" if (count := len(written.functions)) else ""
        summary = f"{len(names)} kernel{'s' * (len(names) != 1)}{hosts} for {', '.join(map(str, written.targets))}"
    for module in () if kernels or functions else modules:
        for template in sorted(
            {it.name for it in declared_kernels(module.program.origin.source.text) if it.is_template}
        ):
            print(f"{template} is a template and was left out; add it with -k '{template}<...>'", file=sys.stderr)
    print(f"wrote {output}: {summary}, {os.path.getsize(output):,} bytes", file=sys.stderr)


def _is_recording(file: str) -> bool:
    try:
        with open(file, "rb") as stream:
            return file.endswith(_RECORDING) or b'{"format"' in stream.read(16)
    except OSError as error:
        raise BundleError(f"cannot read {file}: {error.strerror}") from None


def _picked(modules: Sequence[Module], names: Sequence[str]) -> list[Kernel]:
    """Each name goes to the sources that declare it. With one source, the compiler decides."""
    from ..auditing.patterns import stem

    def bare(name: str) -> str:
        return stem(name).rpartition("::")[2]

    picked = []
    for name in names:
        owners = [
            it
            for it in modules
            if bare(name) in {bare(k.name) for k in declared_kernels(it.program.origin.source.text)}
        ]
        if not owners and len(modules) > 1:
            raise BundleError(f"none of the sources declares {name}; if a header does, build its source by itself")
        picked += [module.kernel(name) for module in owners or modules]
    if idle := [module.program.origin.source.name for module in modules if not module.program.kernels]:
        raise BundleError(f"no -k names a kernel of {idle[0]}; add one, or leave the file out")
    return picked
