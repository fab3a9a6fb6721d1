"""Links an object file into a library that exports only the calls of its host functions.

The linker drops what those do not reach, so a file's torch wrappers and its `main` need nothing to link with.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence

from ...binary.demangle import demangle
from ...errors import CompileError
from .. import toolkit
from .flags import Flags
from .workshop import Workshop

_EXPORTS = "{ global: warpkiln_*; local: *; };\n"
_OPTIONS = (
    *("-shared", "-Wl,--gc-sections,--version-script=exports,--no-undefined,--no-demangle,--as-needed"),
    "-Wl,--wrap=exit,--wrap=abort,--wrap=__assert_fail,--warn-unresolved-symbols",
)
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|symbol: )([\w$.]+)")
_DRIVER_CALL = re.compile(r"cu[A-Z]\w+")
_NVIDIAS = ("cublasLt", "cublas", "cufft", "curand", "cusolver", "cusparse", "cudnn", "nccl", "nvrtc")
_ALWAYS_THERE = ("cuda", "cudart", "cudart_static", "cudadevrt", "m", "dl", "rt", "pthread", "stdc++")
_NAMES_SHOWN = 5


def has_foreign_libraries(flags: Flags) -> bool:
    """Whether there is one of which we cannot tell if it uses a GPU."""
    return any(library not in (*_NVIDIAS, *_ALWAYS_THERE) for library in flags.libraries)


def link(
    shop: Workshop, objects: Sequence[str], flags: Flags, library_dirs: Sequence[str], cuda: int
) -> tuple[bytes, list[str]]:
    """The library, and the files outside the toolkit that went into it."""
    folders = [*flags.library_dirs, *library_dirs]
    given = [_resolve(library, folders, cuda) for library in flags.libraries if library not in _ALWAYS_THERE]
    shop.write("exports", _EXPORTS.encode())
    command = [
        *("-o", "library.so", *_OPTIONS, *objects, *(f"-L{folder}" for folder in folders), *given),
        *(() if "-g" in flags.command_line else ("-s",)),
        *(argument for folder in flags.library_dirs for argument in ("-Xlinker", "-rpath", "-Xlinker", folder)),
        *("-lcudadevrt", "-lcudart_static", "-lstdc++", "-lm", "-ldl", "-lrt", "-lpthread"),
    ]
    missing = _undefined(shop.run_host_compiler(command))
    if driver_calls := sorted(filter(_DRIVER_CALL.fullmatch, missing)):
        # A machine that builds need have no driver. This stands in for it, and leaves only its name in the library.
        shop.write("driver.c", "".join(f"void {name}(void) {{}}\n" for name in driver_calls).encode())
        shop.run_host_compiler(
            ["-shared", "-fPIC", "-x", "c", "driver.c", "-Wl,-soname,libcuda.so.1", "-o", "driver.so"]
        )
        missing = _undefined(shop.run_host_compiler([*command, "driver.so"]))
    if missing:
        raise CompileError(_advice(missing))
    return shop.read("library.so"), [path for path in given if path.endswith(".a")]


def _undefined(messages: str) -> set[str]:
    return set(_UNDEFINED.findall(messages))


def _resolve(library: str, folders: Sequence[str], cuda: int) -> str:
    """The argument for the linker. NVIDIA's wheels have only names with a version, which -l does not find."""
    if os.path.isabs(library):
        if not os.path.isfile(library):
            raise CompileError(f"the library {library} does not exist")
        return library
    for folder in (*folders, *toolkit.wheel_folders("lib", cuda)):
        stem = glob.escape(os.path.join(folder, f"lib{library}"))
        if found := glob.glob(stem + ".so") or sorted(glob.glob(stem + ".so.*"), key=len) or glob.glob(stem + ".a"):
            return found[0]
    return f"-l{library}"


def _advice(missing: set[str]) -> str:
    names = sorted(map(demangle, missing))
    shown = ", ".join(names[:_NAMES_SHOWN]) + (f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN))
    wanted = sorted({next((it for it in _NVIDIAS if name.startswith(it)), "") for name in names} - {""})
    example = f"libraries={wanted}" if wanted else "libraries=[...], by name or by path,"
    return f"the host code uses what the file does not define: {shown}. Give the module {example} to link with"
