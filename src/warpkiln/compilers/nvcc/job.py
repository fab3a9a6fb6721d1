"""The steps of one compile by nvcc: to device code alone, or to a library with host functions as well."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from typing import Any

from ...binary import ptx
from ...binary.demangle import demangle, kernel_names
from ...errors import CompileError
from ...store import digest
from ..request import HOST, PACKAGE, NameRejected, Output, Request, Uncallable
from . import dormant, flags, linking, probes
from .host_functions import HostFunctions
from .installation import OWN_HEADERS, Installation
from .reach import ObjectFile
from .workshop import COPY, OPTIONS, Workshop

_NEEDS_CPP20 = re.compile(r"C\+\+ ?20|c\+\+20")
_PRAGMA_ONCE = re.compile(r"^#pragma once$", re.MULTILINE)
_FOR_A_LIBRARY = ("-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-fdata-sections", "-fno-gnu-unique")
_MAX_ENTRIES_BYTES = 100_000  # Linux takes 128 KiB in the one argument that nvcc gives to its shell.


class Job:
    def __init__(
        self, shop: Workshop, request: Request, path: str, searched: Sequence[str], installation: Installation
    ) -> None:
        self._shop, self._request, self._path = shop, request, path
        self._root, self._cuda = installation.root, installation.major
        source, self._flags = request.source, flags.sort(request.source)
        self._is_relocatable = flags.is_relocatable(source)
        lines = ["-lineinfo"] if request.line_tables and not self._flags.is_debug else []
        virtual = request.target.name.replace("sm_", "compute_")
        # The name of an anonymous namespace comes from a random number and from the source's temporary path.
        has_seed = (installation.major, installation.minor) >= (12, 9)
        self._common = [
            f"-gencode=arch={virtual},code={request.target}",
            *[f"--frandom-seed={digest(source.data)}"] * has_seed,
            *("-Xcudafe", f"--orig_src_path_name=/warpkiln/{COPY}"),
            *(it for it in lines if it not in self._flags.command_line),
            *self._flags.command_line,
        ]
        users = set(map(os.path.realpath, source.search_path))
        folders = [
            *(f"-I{folder}" for folder in source.search_path),
            *(f"-isystem{folder}" for folder in searched[1:] if folder not in users and folder != searched[0]),
            f"-ffile-prefix-map={PACKAGE}=warpkiln",
        ]
        shop.write(OPTIONS, os.fsencode("\n".join(map(flags.quoted, [*folders, *self._flags.early_macros]))))

    def run(self) -> Output:
        return self._library() if any(name.startswith(HOST) for name in self._request.names) else self._device_code()

    def _device_code(self) -> Output:
        request, shop = self._request, self._shop
        text = request.source.text
        # A kernel that another one launches is not known by name, so relocatable code is compiled whole.
        is_pruned = bool(request.names) and not self._is_relocatable
        quiet = dormant.without_instantiation(text) if is_pruned else text
        try:
            self._translate(quiet, request.names, ["-ptx", "-o", "code.ptx"])
        except CompileError as error:
            if quiet == text or isinstance(error, NameRejected):
                raise
            self._translate(text, request.names, ["-ptx", "-o", "code.ptx"])
        probed = shop.read("code.ptx")
        symbols = self._device_symbols(request.names, probed)
        image = assembly = probes.removed(probed, is_debug=self._flags.is_debug)
        if not request.target.is_ptx:
            shop.write("code.ptx", assembly)
            entries = _entries(assembly, {symbol for symbol, _ in symbols.values()}) if is_pruned else []
            shop.run_nvcc(["-cubin", "code.ptx", "-o", "code.cubin", *entries, *self._common])
            image = shop.read("code.cubin")
            if self._is_relocatable:
                self._link_device_code(["code.cubin", "-cubin", "-o", "linked.cubin"])
                image = shop.read("linked.cubin")
        return Output(image, shop.log.strip(), symbols, [*self._headers(), *self._archives()], ptx.state(assembly))

    def _library(self) -> Output:
        names = self._request.names
        output, sharers = self._library_with(names)
        # Two libraries would each have a copy of the host's variables, so the functions that share any go in one.
        if others := [HOST + name for name in sharers if HOST + name not in names]:
            with contextlib.suppress(CompileError):
                output, _ = self._library_with((*names, *others))
        return output

    def _library_with(self, names: Sequence[str]) -> tuple[Output, list[str]]:
        shop, is_ptx = self._shop, self._request.target.is_ptx
        host = [option for each in _FOR_A_LIBRARY for option in ("-Xcompiler", each)]
        level = [] if any(re.match(r"-O\d|--optimize", it) for it in self._common) else ["-O2"]
        self._translate(self._request.source.text, names, ["-c", "-o", "code.o", "--keep", *host, *level])
        assembly = shop.read("__wk_source*.ptx")
        answers, variables = probes.answers(assembly), ptx.variables(assembly)
        objects = ObjectFile(shop.read("code.o"), variables)
        foreign = linking.has_foreign_libraries(self._flags)
        functions = HostFunctions(objects, ptx.read(assembly), has_foreign_libraries=foreign)
        symbols: dict[str, Any] = self._device_symbols(names, assembly)
        state: set[str] = set()
        for index, name in enumerate(names):
            if name.startswith(HOST):
                with contextlib.suppress(*([] if name in self._request.names else [Uncallable])):
                    symbols[name] = functions.describe(name, index, answers[index].description)
                    state.update(symbols[name][2]["state"])
        parts, image = ["code.o"], assembly if is_ptx else shop.read("__wk_source*.cubin")
        if self._is_relocatable:
            self._link_device_code(["code.o", "-o", "device.o", "--keep", *host])
            parts, image = ["code.o", "device.o"], image if is_ptx else shop.read("device*.cubin")
        library, archives = linking.link(shop, parts, self._flags, self._library_dirs(), self._cuda)
        # Host code writes constants too.
        on_device = {
            *ptx.state(assembly, constants=True),
            *(it for it in variables if demangle(it) in functions.reached),
        }
        output = Output(image, shop.log.strip(), symbols, [*self._headers(), *archives], sorted(on_device), library)
        return output, objects.sharers(state) if state else []

    def _translate(self, text: str, names: Sequence[str], arguments: Sequence[str]) -> None:
        """Compiles `text` with the probes of `names` after it."""
        header = "host_call.h" if any(name.startswith(HOST) for name in names) else "describe.h"
        # Our header comes before the user's macros, which could break the standard headers that it includes.
        unit = f'#include "{os.path.join(OWN_HEADERS, header)}"\n' * bool(names) + self._flags.prologue
        text = _PRAGMA_ONCE.sub("", text)  # A header may be the source, and gcc would warn.
        unit += f"#line 1 {flags.quoted(self._path)}\n{text}\n\n{probes.lines(names)}"
        self._shop.write(COPY, unit.encode(errors="surrogateescape"))
        self._shop.log = ""
        # For its own list of headers nvcc also preprocesses the host's side, which only a library needs.
        listing = (
            ["-Xcompiler", "-MD,-MF,headers,-MT,x"] if "-ptx" in arguments else ["-MD", "-MF", "headers", "-MT", "x"]
        )
        while True:
            try:
                return self._shop.run_nvcc([COPY, *arguments, "-Xcompiler", f"@{OPTIONS}", *listing, *self._common])
            except CompileError as error:
                if not any("-std" in option for option in self._common) and _NEEDS_CPP20.search(str(error)):
                    self._common.append("-std=c++20")
                elif flags.LAMBDAS not in self._common and not isinstance(error, NameRejected):
                    self._common.append(flags.LAMBDAS)
                else:
                    raise

    def _device_symbols(self, names: Sequence[str], assembly: bytes) -> dict[str, tuple[str, str]]:
        symbols, answers = {}, probes.answers(assembly)
        for index, name in enumerate(names):
            if not name.startswith(HOST):
                symbol, description = answers.get(index, (None, ""))
                if symbol is None:
                    raise NameRejected("it is not in the device code")
                if re.search(rb"\.func\s+(\([^)]*\)\s*)?%b\b" % re.escape(symbol.encode()), assembly):
                    raise NameRejected("it is a __device__ function, and no kernel")
                symbols[name] = symbol, description
        return symbols

    def _archives(self) -> list[str]:
        return [it for it in self._flags.libraries if self._is_relocatable and it.endswith(".a")]

    def _link_device_code(self, arguments: Sequence[str]) -> None:
        links = [f"archive{number}.a" for number, _ in enumerate(self._archives())]
        for link, archive in zip(links, self._archives(), strict=True):
            (self._shop.folder / link).unlink(missing_ok=True)
            (self._shop.folder / link).symlink_to(archive)  # Its own path could upset nvcc's shell.
        self._shop.run_nvcc(
            ["-dlink", *arguments, *links, "-lcudadevrt", f"-L{self._library_dirs()[0]}", self._common[0]]
        )

    def _library_dirs(self) -> list[str]:
        folders = (os.path.join(self._root, name) for name in ("lib64", "lib"))
        return [*filter(os.path.isdir, folders)] or [self._root]

    def _headers(self) -> list[str]:
        """The files of a rule for make. gcc escapes spaces, # and $, and nvcc, which writes "x :", only spaces."""
        rule = os.fsdecode(self._shop.read("headers"))
        names = re.findall(r"(?:\\ |[^ \n])+", rule.partition(":")[2].replace("\\\n", " "))
        escapes = r"\\( )" if rule.startswith("x :") else r"[\\$]((?<=\\)[ #]|(?<=\$)\$)"
        listed = {re.sub(escapes, r"\1", name) for name in names}
        users = tuple(os.path.join(folder, "") for folder in self._request.source.search_path)
        # nvcc reaches its own headers through "bin/..", and ours reach each other through "..".
        return sorted(
            {
                name if name.startswith(users) and "/bin/../" not in name and PACKAGE not in name else _resolved(name)
                for name in listed - {"", self._path, COPY, probes.NAMES_FILE}
                if os.path.isabs(name)  # The others are names that a #line gave.
            }
        )


def _resolved(path: str) -> str:
    return os.path.normpath(path) if path.startswith(PACKAGE + "/") or ".." not in path else os.path.realpath(path)


def _entries(assembly: bytes, requested: set[str]) -> list[str]:
    """Tells the assembler to leave out the instances of templates that nobody has asked for."""
    names = kernel_names(ptx.read(assembly))
    kept = [symbol for symbol, name in names.items() if symbol in requested or not re.match(r"_Z|[^(]*<", name)]
    is_usable = 0 < len(kept) < len(names) and sum(map(len, kept)) < _MAX_ENTRIES_BYTES and "$" not in "".join(kept)
    return [f"--entries={','.join(kept)}"] if is_usable else []
