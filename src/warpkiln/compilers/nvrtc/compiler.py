"""NVIDIA's run-time compiler."""

from __future__ import annotations

import dataclasses
import functools
import os
import re

from ...arch import Target
from ...binary import ptx
from ...errors import CompileError, TargetError
from ...store import digest, open_store
from .. import toolkit, versions
from ..includes import UNREPORTED
from ..request import PROBE_HEADER, STAND_IN_HEADERS, NameRejected, Output, Request, address_of, description_of
from . import cute, pool
from .pool import Crash, Job, Result
from .reachable import Reachable

_OPTIONS = (
    "-default-device",  # Functions in ordinary headers carry no __device__.
    "--no-cache",  # With its own cache on, NVRTC initialises the driver.
    "-frandom-seed=1",  # Otherwise an anonymous namespace gets a new name in each process.
    "--device-int128",  # nvcc has __int128 without being asked.
)
_OLDEST = {12: (12, 8), 13: (13, 0)}
_SINCE_12_9 = ("--no-cache", "-frandom-seed=1")  # 12.8 has no cache of its own, and no such seed.
_DROPPED = frozenset((*range(75), 101))  # CUDA 12's architectures that 13 and our data have not.
_REVISION = 4  # Raise it when the same inputs come to give another output.
_REFUSED = {
    "-arch|--gpu-architecture|-gencode": "the target is chosen by the device, or by the argument of compile()",
    "--?(create-|use-)?pch": "NVRTC's precompiled headers return stale code after a header is edited",
    "--?fdevice-time-trace": "it would write files that a cached build does not",
    "-dlto|--dlink-time-opt|--?optix-ir|--?fdevice-syntax-only": "it gives no code that can be launched",
}
_CANNOT_LIST = "unrecognized option -Xcudafe"  # It is not documented, so a later release may drop it.
_NAMES_FILE = "__nv_name_map"
_IMPLICIT_HEADER = os.path.join(STAND_IN_HEADERS, "__implicit.h")
_IMPLICIT_NAME = re.compile(
    rf"\b(?:uint|ushort|offsetof|NULL|NAN|INFINITY|CHAR_BIT|(?:M|FP|HUGE)_\w+|\w+_M(?:AX|IN))\b|{re.escape(STAND_IN_HEADERS)}"
)
_DEFINES_FILE = "__nv_defines"
# NVRTC's built-in header has plain names such as T, which a macro would break. It looks only at macros like these.
_SEEN_BY_BUILTINS = re.compile(r"_|NDEBUG\b|CUDA_|NV_")
# libcu++ defines the macros of the C headers again after our stand-ins, with the same values in other words.
_REDEFINITION = re.compile(
    rf"^.*warning #47-D.* of {re.escape(STAND_IN_HEADERS)}.*\n(?:.+\n)*\n(?:Remark.*\n\n)?", re.MULTILINE
)
# --minimal leaves out textures, surfaces and the device's runtime API, and a third of a small kernel's compile time.
_BEYOND_MINIMAL = re.compile(r"include|minimal|<<<|\b(?:tex|surf|cuda|CU)|_H__")
_MARKED = re.compile(r"^(.*)\(1\): error: unrecognized token\n *\ufeff", re.MULTILINE)
_RUNTIME_HEADER = "cuda_device_runtime_api.h"
_LACKS_RUNTIME = re.compile(r'error: (?:identifier "cuda[A-Z]\w*" is undefined|the global scope has no "cuda[A-Z])')
_ERROR = re.compile(r"^(.*)\(\d+\): (?:catastrophic )?error", re.MULTILINE)


class Nvrtc:
    def __init__(self, path: str, cuda: int = 13) -> None:
        self.path, self.cuda = path, cuda
        folders = (folder for folder in toolkit.header_folders(cuda).values() if folder)
        self.include_dirs = (STAND_IN_HEADERS, *dict.fromkeys(folders), os.path.dirname(PROBE_HEADER))
        self.identity = f"NVRTC {toolkit.fingerprint(path)} {' '.join(_OPTIONS)} {_REVISION}"

    @functools.cached_property
    def version(self) -> tuple[int, int]:
        return pool.facts(self.path).version

    @functools.cached_property
    def architectures(self) -> frozenset[int]:
        """The compute capabilities that it compiles for, as numbers such as 90."""
        # Choosing a device's target needs this, and loading the library would take longer than a whole cache hit.
        store, key = open_store(), digest(f"architectures of {self.identity}".encode())
        for known in store.records(key):
            if isinstance(known, list) and known and all(type(number) is int for number in known):
                return frozenset(known)
        numbers = [number for number in pool.facts(self.path).architectures if number not in _DROPPED]
        store.put_record(key, numbers)
        return frozenset(numbers)

    def supports(self, target: Target) -> bool:
        major, minor = target.compute_capability or (0, 0)
        # Families came with CUDA 12.9, and so did sm_103. Asking for the version would load the library.
        return 10 * major + minor in self.architectures and (103 in self.architectures or target.name[-1] != "f")

    def compile(self, request: Request, path: str) -> Output:
        pool.prepare(self.path)
        source = request.source
        search_path = (*source.search_path, *self.include_dirs)
        Reachable(source, source.search_path)  # This refuses a header so large that NVRTC would run out of memory.
        repaired = cute.repaired_headers(search_path)
        texts = {name: text for name, (_, text) in repaired.items()}
        self._check(request)
        has_line_breaks = any("\n" in name for name in (*search_path, *source.options))  # The list has a path a line.
        job, result = self._try(self._job(request, path, texts, lists_headers=not has_line_breaks), request)
        if not result.succeeded and _CANNOT_LIST in result.log:
            job, result = self._try(job._replace(lists_headers=False), request)
        if not result.succeeded and _MARKED.search(result.log):
            from . import mirror

            copied = filter(self._is_users, Reachable(source, search_path).files)
            with mirror.without_marks(source, path, copied) as (copy, mirrored):
                request = dataclasses.replace(request, source=copy)
                job, result = self._try(self._job(request, mirrored, texts, lists_headers=False), request)
        log = _REDEFINITION.sub("", result.log).strip()
        if not result.succeeded:
            raise _failure(log)
        if PROBE_HEADER in result.read:
            read = [name for name in result.read if name != _DEFINES_FILE and name != path]
            headers = [repaired[name][0] if name in repaired else name for name in read]
        else:
            forced = [option.partition("=")[2] for option in job.options if option.startswith("--pre-include=/")]
            reachable = Reachable(source, search_path, forced)
            headers = [*sorted(reachable.files), *(() if reachable.is_complete else (UNREPORTED,))]
        image = result.ptx if request.target.is_ptx else result.cubin
        symbols = dict(zip(request.names, zip(result.lowered[::2], result.lowered[1::2], strict=True), strict=True))
        return Output(image, log, symbols, headers, ptx.state(result.ptx))

    def _try(self, job: Job, request: Request) -> tuple[Job, Result]:
        """Compiles with the fewest declarations that may do, and with more if the source turns out to need them."""
        source = request.source
        if not any(map(_BEYOND_MINIMAL.search, (source.text, *source.defines, *source.options, *request.names))):
            result = self._run(job._replace(options=["--minimal", *job.options]))
            if result.succeeded:
                return job, result
        result = self._run(job)
        if not result.succeeded and _LACKS_RUNTIME.search(result.log):
            # nvcc declares the device's runtime API for every source. Here that would slow them all.
            paths = (os.path.join(folder, _RUNTIME_HEADER) for folder in self.include_dirs)
            if header := next(filter(os.path.isfile, paths), None):
                quiet = "-D__CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__"  # Or one of its own includes warns.
                job = job._replace(options=[f"--pre-include={header}", quiet, *job.options])
                result = self._run(job)
        if not result.succeeded and _IMPLICIT_NAME.search(result.log):
            # A source that was written for NVRTC alone may declare such a name for itself.
            bare = job._replace(options=[option for option in job.options if not option.endswith(_IMPLICIT_HEADER)])
            if (retried := self._run(bare)).succeeded:
                return bare, retried
        return job, result

    def _run(self, job: Job) -> Result:
        try:
            return pool.run(self.path, job)
        except Crash as crash:
            if not job.expressions:
                raise
            # NVRTC can crash on the name of a kernel whose declaration has an error, before it reports that error.
            result = pool.run(self.path, job._replace(expressions=()))
            if result.succeeded:
                raise NameRejected(str(crash)) from None
            return result

    def _is_users(self, header: str) -> bool:
        return not header.startswith(tuple(os.path.join(folder, "") for folder in self.include_dirs))

    def _check(self, request: Request) -> None:
        target, have = request.target, "{}.{}".format(*self.version)
        if self.version < (oldest := _OLDEST[self.cuda]):
            need = "{}.{}".format(*oldest)
            raise CompileError(f"{self.path} is NVRTC {have}, and {need} is needed: {versions.INSTALL[self.cuda]}")
        if not self.supports(target):
            if self.version < (12, 9) and target.name.partition("_")[2].rstrip("af") in ("100", "103", "120", "121"):
                raise TargetError(
                    f"{target} needs CUDA 12.9 or later, and this is NVRTC {have}: "
                    "pip install 'nvidia-cuda-nvrtc-cu12>=12.9'"
                )
            if self.version < (13, 0):
                raise TargetError(f"{target} needs CUDA 13, and this is NVRTC {have}: set WARPKILN_CUDA=13")
            if target.min_toolkit is None or target.min_toolkit <= self.version:
                raise TargetError(f"NVRTC {have} cannot compile for {target}")
            need = "{}.{}".format(*target.min_toolkit)
            raise TargetError(
                f"{target} needs CUDA {need} or later, and this is NVRTC {have}: "
                f"pip install 'cuda-toolkit[nvrtc]>={need}'"
            )
        for option in request.source.options:
            for pattern, reason in _REFUSED.items():
                if re.match(pattern, option):
                    raise CompileError(f"remove the option {option}: {reason}")

    def _job(self, request: Request, path: str, headers: dict[str, bytes], *, lists_headers: bool) -> Job:
        source = request.source
        early = [define for define in source.defines if _SEEN_BY_BUILTINS.match(define)]
        late = [define.partition("=") for define in source.defines if define not in early]
        # The empty line ends a value that ends in a backslash.
        macros = "".join(f"#define {name} {value if equals else 1}\n\n" for name, equals, value in late)
        has_lines = {"-G", "--device-debug", "-lineinfo", "--generate-line-info"}.intersection(source.options)
        unknown = _SINCE_12_9 if self.version < (12, 9) else ()
        options = [
            f"--gpu-architecture={request.target}",
            f"--pre-include={PROBE_HEADER}",
            f"--pre-include={_DEFINES_FILE}",
            f"--pre-include={_IMPLICIT_HEADER}",
            *(option for option in _OPTIONS if option not in (*source.options, *unknown)),
            *(("-lineinfo",) if request.line_tables and not has_lines else ()),
            *(f"--include-path={folder}" for folder in (*source.search_path, *self.include_dirs)),
            *(f"--define-macro={define}" for define in early),
            *source.options,
        ]
        expressions = [
            expression
            for name in request.names
            for expression in (address_of(name), f"&::__wk::__probe<{description_of(name)}>")
        ]
        texts = headers | {_DEFINES_FILE: macros.encode(errors="surrogateescape")}
        return Job(source.text + "\n", path, options, texts, expressions, lists_headers)


def _failure(log: str) -> CompileError:
    """The error for a failed compile, without the messages that only repeat it for our name expressions."""
    if marked := _MARKED.search(log):
        return CompileError(
            f"{marked[1]} starts with a byte order mark, which NVRTC refuses; include it by a relative name"
        )
    first = _ERROR.search(log)
    messages = log.split("\n\n")
    if first and first[1] == _NAMES_FILE:
        message = next(message for message in messages if _NAMES_FILE in message)
        return NameRejected(message.partition("error: ")[2].partition("\n  #pragma")[0])
    kept = [message for message in messages if not message.startswith(_NAMES_FILE) and "__wk::" not in message]
    text = "\n\n".join(kept if len(kept) == len(messages) else kept[:-1])
    if first and not _ERROR.search(text):
        text = next(message for message in messages if _ERROR.search(message))
    return CompileError(re.sub(rf" at line \d+ of {_NAMES_FILE}", "", text))


@functools.cache
def find(cuda: int | None = None) -> Nvrtc:
    """That of this major version of CUDA, or of the one that the process has chosen."""
    major = cuda or toolkit.chosen().major
    if cuda == toolkit.chosen().major:
        return find()
    if major == 12 and major not in toolkit.installed():
        raise CompileError(f"CUDA 12's NVRTC and headers are not installed: {versions.INSTALL[12]}")
    path = toolkit.library("nvrtc", major)
    if path is None:
        raise CompileError(f"NVRTC is not installed: {versions.INSTALL[major]}")
    return Nvrtc(path, major)
