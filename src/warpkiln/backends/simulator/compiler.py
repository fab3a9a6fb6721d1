"""The host's C++ compiler, which builds a module for the simulator.

The source is preprocessed, rewritten, compiled with a call before each access to memory, and linked with the
simulator's runtime into a library that depends only on libc.
"""

from __future__ import annotations

import functools
import logging
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...arch import Target
from ...compilers import crashes, toolkit, wave_size
from ...compilers.request import (
    PACKAGE,
    PORTABLE_HEADERS,
    PROBE_HEADER,
    STAND_IN_HEADERS,
    NameRejected,
    Output,
    Request,
)
from ...errors import CompileError, SimulationError
from ...store import digest, open_store
from . import placeholders, rewriting
from .object_file import DYNAMIC_SHARED, ModuleObject

if TYPE_CHECKING:
    from subprocess import CompletedProcess

log = logging.getLogger("warpkiln")

_HEADERS = rewriting.HEADERS
_SEARCHED = (_HEADERS, os.path.join(PACKAGE, "compilers", "clang", "include", "shared"))
_OURS = os.path.join(PACKAGE, "compilers", ""), os.path.join(_HEADERS, "")
_RUNTIME = os.path.join(_HEADERS, "simulator", "runtime")
_PLACEHOLDERS = "placeholders"
_STEPS = ("compiler.py", "placeholders.py", "rewriting.py", "object_file.py", "../../compilers/wave_size.py")
_MACHINES = ("x86_64", "aarch64")

_COMMON = (
    *("-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-w"),
    *("-U_FORTIFY_SOURCE", "-fno-stack-protector", "-fdiagnostics-color=never"),
)
_KERNEL = (
    *("-O1", "-g1", "-gdwarf-4", "-ffunction-sections", "-fdata-sections", "-fstack-clash-protection"),
    # What kernels get away with on a GPU.
    *("-fwrapv", "-fno-strict-aliasing", "-fno-delete-null-pointer-checks", "-fno-finite-loops", "-Wno-narrowing"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-optimize-sibling-calls"),
    *(f"-fno-builtin-{name}" for name in ("printf", "memcpy", "memmove", "memset", "malloc", "free")),
    *(f"-fno-builtin-{name}" for name in ("strcpy", "strncpy", "lrint", "lrintf", "llrint", "llrintf")),
    "-fsanitize=thread,alignment,object-size,shift-exponent,float-cast-overflow,integer-divide-by-zero,unreachable,return",
)
# A barrier is known by its address, so code may be neither copied nor merged. And an access may not move to where
# the source has none, or it would race.
_GCC = (
    "-fsanitize-coverage=trace-pc",
    *("--param=tsan-distinguish-volatile=1", "--param=tsan-instrument-func-entry-exit=0"),
    *("-fno-thread-jumps", "-fno-tree-dominator-opts", "-fno-tree-ch", "-fno-reorder-blocks", "-fno-shrink-wrap"),
    *("-fno-tree-loop-im", "-fno-tree-sink", "-fno-ipa-reference-addressable", "-fno-aggressive-loop-optimizations"),
    *("-fpermissive", "-fmax-errors=5", "-fno-gnu-unique", "-fno-extern-tls-init", "-fno-diagnostics-show-option"),
)
_CLANG = (
    *("-fsanitize-coverage=trace-pc,bb,no-prune", "-fno-sanitize-thread-func-entry-exit", "-fno-unroll-loops"),
    *(f"-fno-builtin-{name}" for name in ("fmin", "fminf", "fmax", "fmaxf")),
    "-fdebug-compilation-dir=.",  # Otherwise it shortens the paths in the line table.
    *("-mllvm", "-tsan-distinguish-volatile", "-mllvm", "-tsan-instrument-read-before-write"),
    *("-mllvm", "-enable-tail-merge=false", "-mllvm", "-disable-tail-duplicate", "-mllvm", "-tail-dup-placement=false"),
    *("-mllvm", "-simplifycfg-sink-common=false", "-mllvm", "-simplifycfg-hoist-common=false"),
)
# The C library's functions that runtime/libc.h replaces.
_WRAPPED_MATHS = ("frexp", "modf", "remquo", "sincos", "fmin", "fmax", "lrint", "llrint", "lround", "llround")
_WRAPPED = (*_WRAPPED_MATHS, *(f"{name}f" for name in _WRAPPED_MATHS), "strcpy", "strncpy")
_FAST_MATH = re.compile(r"--?use_fast_math")
# These would change what is compiled behind the cache's back.
_IGNORED_SETTINGS = re.compile(
    r"CPATH|(C|CPLUS|OBJC)_INCLUDE_PATH|(LIBRARY|COMPILER|LD_RUN)_PATH|GCC_\w+|CCC_\w+|\w*DEPENDENCIES\w*|LC_\w+|LANG\w*"
)
# NVRTC has these without an #include. Only a source that fails without them gets them, since the first are slow to
# compile, and the second may clash with a source's own names.
_BUILT_INS = {
    r"initializer_list|operator new|'std'|'(move|forward)'": (
        *("-include", "new", "-include", "utility", "-include", "initializer_list"),
    ),
    r"'((y[01n]|jn|remquo|scalbln|erfcx|cyl_bessel_i[01]|r?norm([34]d)?|__(isnan|isinf|finite|signbit))f?|fdivide|ulong"
    r"|cuda(\w+_t|Success)|NV_\w+|[SU]?(CHAR|SHRT|INT|L?LONG)_(MIN|MAX|BIT))'": ("-D__WK_RARE_NAMES",),
}
_UNDECLARED = re.compile(r"declared|does not name a|(unknown|no) (type|template|member) name|not a (member|namespace)")
_ERROR = re.compile(r"^(.*?):(\d+):(?:\d+:)? (?:fatal )?error: (.*)", re.MULTILINE)
_OUT_OF_REACH = {
    r"mma\.h|rocwmma/|__builtin_amdgcn_(mfma|wmma|smfmac)|nvcuda": "tensor cores",
    r"cub/|thrust/|cute/|cutlass/|hipcub/|rocprim/": "libraries that are built on inline PTX",
    r"cuda/(barrier|pipeline|ptx)|cuda_pipeline|cuda_awbarrier|memcpy_async|CUtensorMap": "TMA and asynchronous copies",
    r"__cluster|cluster_group|this_cluster": "clusters",
    r"__builtin_amdgcn_|__nvvm_": "the built-in functions for single instructions",
    r"cuda_fp[46]\.h|hip_fp[468]\.h|e8m0": "types of 8 bits and fewer, other than CUDA's e4m3 and e5m2",
    r"larger than a warp": "tiles that span warps",
    r"cuda/|curand|cuComplex|cooperative_groups/": "code that needs this header",
}


class HostCompiler:
    def __init__(self, path: str) -> None:
        self.path = path
        self.include_dirs = (*_SEARCHED, os.path.dirname(PROBE_HEADER), PORTABLE_HEADERS, STAND_IN_HEADERS)
        # The options, the rewriting and the manifest all shape an image.
        steps = digest(b"".join(Path(__file__).parent.joinpath(name).read_bytes() for name in _STEPS))
        self.identity = f"host {toolkit.fingerprint(path)} {os.uname().machine} {steps}"
        self._runtimes: dict[str, bytes] = {}

    @functools.cached_property
    def version(self) -> tuple[str, int]:
        """Such as ("g++", 12) or ("clang++", 18)."""
        macros = dict(re.findall(r"#define (\w+) (\d+)", self._run(["-x", "c++", "-dM", "-E", os.devnull]).decode()))
        name, macro, minimum = ("clang++", "__clang_major__", 15) if "__clang__" in macros else ("g++", "__GNUC__", 11)
        major = int(macros.get(macro, 0))
        if major < minimum:
            raise CompileError(f"{self.path} is {name} {major}, and the simulator needs g++ 11 or clang++ 15, or later")
        if name == "clang++":
            log.warning("with clang++ the simulator misses misaligned vectors and overruns of local arrays; prefer g++")
        return name, major

    def compile(self, request: Request, path: str) -> Output:
        import tempfile

        absent: dict[str, re.Match[str]] = {}
        try:
            with tempfile.TemporaryDirectory(prefix="warpkiln-") as folder:
                module, headers = self._build(request, path, Path(folder), absent)
                _check_constant_memory(module, request.target)
                library, runtime_files = self._link(module, request.target, Path(folder))
        except crashes.CompilerCrashed:
            raise
        except CompileError as error:
            raise _failure(str(error), path, request, absent) from None
        except OSError as error:
            raise CompileError(f"cannot use a file for {self.path}: {error}; is the temporary folder full?") from None
        exports = {name: module.exported(index) for index, name in enumerate(request.names)}
        return Output(
            module.describe(library, len(request.names)).append_to(library),
            "",
            {name: (symbols[0].name, symbols[1].name) for name, symbols in exports.items()},
            sorted({*headers, *runtime_files}),
            module.state(),
        )

    def _build(
        self, request: Request, path: str, folder: Path, absent: dict[str, re.Match[str]]
    ) -> tuple[ModuleObject, list[str]]:
        """The object file, and the headers that were read. `absent` gets the error of each header that was left out."""
        if not request.target.compute_capability:
            return self._supply(request, path, folder, absent, [])
        try:
            return self._supply(request, path, folder, absent, ["-D__WK_IMPLICIT_NAMES"])
        except crashes.CompilerCrashed:
            raise
        except CompileError as error:
            # The source may have its own `M_PI` or `uint`, or a branch for CUDART_VERSION that cannot be simulated.
            try:
                return self._supply(request, path, folder, absent, [])
            except CompileError:
                raise error from None

    def _supply(
        self, request: Request, path: str, folder: Path, absent: dict[str, re.Match[str]], more: list[str]
    ) -> tuple[ModuleObject, list[str]]:
        """Translates the source again for as long as its errors ask for something that can be supplied."""
        built_ins = dict(_BUILT_INS)
        while True:
            try:
                module, headers = self._translate(request, path, folder, more)
            except crashes.CompilerCrashed:
                raise
            except CompileError as error:
                first = _ERROR.search(str(error))
                if first and (header := placeholders.missing_header(first[3])) and header not in absent:
                    absent[header] = first
                    placeholders.write(folder / _PLACEHOLDERS, header)
                elif wanted := [pattern for pattern in built_ins if re.search(f"error: .*({pattern})", str(error))]:
                    more = [*more, *(option for pattern in wanted for option in built_ins.pop(pattern))]
                else:
                    raise
            else:
                if header := placeholders.tested_for(absent, request.source.data, filter(_is_users, headers)):
                    raise CompileError(absent[header][0])
                return module, headers

    def _translate(
        self, request: Request, path: str, folder: Path, more: Sequence[str]
    ) -> tuple[ModuleObject, list[str]]:
        options = self._options(request)
        unit = [*more, "-idirafter", str(folder / _PLACEHOLDERS), *_preprocessing(request, path, folder)]
        text = self._run([*options, *unit, "-E", "-MD", "-MT", "module", "-MF", str(folder / "module.d")])
        # Our own headers reach each other through `..`, which the cache should not have to follow.
        headers = [
            os.path.normpath(header) if header.startswith(_OURS) else header
            for header in _prerequisites((folder / "module.d").read_bytes())
            if not header.startswith(str(folder / _PLACEHOLDERS))
        ]
        is_clang = self.version[0] == "clang++"

        def watched(watch: Sequence[str]) -> tuple[bytes, bytes]:
            done = self._execute([*(option for option in options if option != "-w"), *unit, *watch])
            return done.stdout, done.stderr

        knows = wave_size.knows_wave_size(request, headers, _is_users, watched, is_clang=is_clang)
        text = rewriting.rewrite(text, request.target, knows_warp_size=knows)
        self._run([*options, "-x", "c++-cpp-output", "-c", "-", "-o", str(folder / "module.o")], text)
        return ModuleObject((folder / "module.o").read_bytes()), headers

    def _link(self, module: ModuleObject, target: Target, folder: Path) -> tuple[bytes, list[str]]:
        """The library, and the files that its runtime is made from."""
        runtime, runtime_files = self._runtime()
        (folder / "runtime.o").write_bytes(runtime)
        (folder / "module.o").write_bytes(module.with_gaps(target.capability("max_shared_bytes_per_block")))
        self._run(
            [
                *("-shared", "-nodefaultlibs", "-Wl,-z,defs,-z,noexecstack,-Bsymbolic"),
                *(f"-Wl,--defsym={symbol}={DYNAMIC_SHARED}" for symbol in module.extern_shared),
                *(f"-Wl,--wrap={name}" for name in _WRAPPED),
                *("module.o", "runtime.o", "-lm", "-lpthread", "-lc", "-lgcc", "-o", "module.so"),
            ],
            folder=str(folder),
        )
        return (folder / "module.so").read_bytes(), runtime_files

    def _options(self, request: Request) -> list[str]:
        name, major = self.version
        standards = re.findall(r"(?:^| )--?std[= ]c\+\+(\w+)", " ".join(request.source.options))
        standard = max([*standards[-1:], "17"])
        # A local variable that is never set holds the same bits on every run.
        pattern = ["-ftrivial-auto-var-init=pattern"] if major >= 12 else []
        types = ["-g2", "-fno-ipa-icf" if name == "g++" else "-fstandalone-debug"] * ("-G" in request.source.options)
        is_fast = request.target.compute_capability and any(map(_FAST_MATH.fullmatch, request.source.options))
        fast = ["-D__WK_FAST_MATH", "-fno-builtin-powf"] if is_fast else []
        own = _GCC if name == "g++" else _CLANG
        return [f"-std=c++{standard}", *_COMMON, *_KERNEL, *own, *pattern, *types, *fast]

    def _runtime(self) -> tuple[bytes, list[str]]:
        """The runtime's object file, which is compiled once for each cache, and the files that it is made from."""
        import tempfile

        files = [*map(str, sorted(Path(_RUNTIME).iterdir())), os.path.join(_HEADERS, "simulator", "calls.h")]
        key = digest(b"\0".join([self.identity.encode(), *(Path(file).read_bytes() for file in files)]))
        store = open_store()
        if key not in self._runtimes:
            with store.lock(key):
                image = next(filter(None, map(store.file, store.records(key))), None)
                if image is None:
                    with tempfile.TemporaryDirectory(prefix="warpkiln-") as folder:
                        main = os.path.join(_RUNTIME, "runtime.cpp")
                        self._run(["-std=c++17", "-O2", *_COMMON, "-c", main, "-o", "runtime.o"], folder=folder)
                        image = Path(folder, "runtime.o").read_bytes()
                    store.put_record(key, store.put_file(image, "simulator.o"))
            self._runtimes[key] = image
        return self._runtimes[key], files

    def _run(self, arguments: Sequence[str], text: bytes = b"", folder: str | None = None) -> bytes:
        done = self._execute(arguments, text, folder)
        if done.returncode:
            raise CompileError(os.fsdecode(done.stderr).strip() or f"{self.path} ended with status {done.returncode}")
        return done.stdout

    def _execute(
        self, arguments: Sequence[str], text: bytes = b"", folder: str | None = None
    ) -> CompletedProcess[bytes]:
        import subprocess

        settings = {name: value for name, value in os.environ.items() if not _IGNORED_SETTINGS.fullmatch(name)}
        try:
            done = subprocess.run(
                [self.path, *arguments], input=text, capture_output=True, cwd=folder, env=settings | {"LC_ALL": "C"}
            )
        except OSError as error:
            raise CompileError(f"cannot run {self.path}: {error.strerror}") from None
        crashes.check(self.path, done.returncode, os.fsdecode(done.stderr))
        return done


def _preprocessing(request: Request, path: str, folder: Path) -> list[str]:
    """Writes the translation unit, and gives the preprocessor's arguments for it."""
    # Alone in its folder, where a quoted #include looks first.
    main = folder / "source" / "__wk_source.cpp"
    main.parent.mkdir(exist_ok=True)
    main.write_bytes(rewriting.unit(request, path))
    return [
        *(f"-I{include}" for include in (*request.source.search_path, *_SEARCHED)),
        *(f"-D{macro}" for macro in rewriting.macros(request.target)),
        *("-include", os.path.join(_HEADERS, "simulator", "prelude.h"), str(main)),
    ]


def _is_users(file: str) -> bool:
    return not file.startswith(_OURS)


def _prerequisites(rule: bytes) -> list[str]:
    """The headers in a rule for make."""
    words = re.findall(r"(?:\\[ #]|\S)+", os.fsdecode(rule).replace("\\\n", " "), re.ASCII)
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words[2:]]


def _check_constant_memory(module: ModuleObject, target: Target) -> None:
    # AMD's GPUs keep constants in global memory.
    if target.compute_capability and module.constant_bytes() > (limit := target.capability("max_constant_bytes")):
        raise CompileError(
            f"the module has {module.constant_bytes()} bytes of constant memory, past the limit of {limit} on "
            f"{target}; use less, or a __device__ array"
        )


def _failure(messages: str, path: str, request: Request, absent: dict[str, re.Match[str]]) -> Exception:
    first = _ERROR.search(messages)
    if first and first[1] == rewriting.NAMES_FILE:
        return NameRejected(first[3])
    if first and absent and _UNDECLARED.search(first[3]) and "__builtin_" not in first[3]:
        include = absent[placeholders.likeliest(absent, messages)]
        return _refusal(
            include, path, request, f"\nWithout that header, {_file(first, path, request)}:{first[2]}: {first[3]}"
        )
    if first and (_lacking(first[3]) or placeholders.missing_header(first[3])):
        return _refusal(first, path, request)
    # What follows the first error in our own lines only repeats the errors before it.
    own = re.search(rf"^{rewriting.NAMES_FILE}:\d+:\d+: error", messages, re.MULTILINE)
    messages = messages[: own.start()].strip() if own else messages
    if first and re.search(r"'__\w+' was not declared|undeclared identifier '__", first[3]):
        messages += f"\nIf it is an intrinsic, the simulator lacks it. {_advice(request.target, 'define it')}"
    return CompileError(messages)


def _lacking(error: str) -> str | None:
    return next((what for pattern, what in _OUT_OF_REACH.items() if re.search(pattern, error)), None)


def _file(error: re.Match[str], path: str, request: Request) -> str:
    return request.source.name if error[1] == path and request.source.folder is None else error[1]


def _refusal(error: re.Match[str], path: str, request: Request, more: str = "") -> SimulationError:
    file, what = _file(error, path, request), _lacking(error[3]) or "code that needs this header"
    advice = _advice(request.target, "give it a portable branch")
    refusal = SimulationError(f"{file}:{error[2]}: the simulator cannot run {what} ({error[3]}). {advice}{more}")
    vars(refusal).update(kind="unsupported", kernel=None, block=None, thread=None, file=file, line=int(error[2]))
    return refusal


def _advice(target: Target, remedy: str) -> str:
    where = f'with wk.emulate("{target}"), which runs the real PTX' if target.compute_capability else "on a GPU"
    return f"Run this kernel {where}, or {remedy} under `#ifdef __WARPKILN_SIMULATOR__`."


@functools.cache
def find() -> HostCompiler:
    machine = os.uname().machine if sys.platform == "linux" else sys.platform
    if machine not in _MACHINES:
        raise CompileError(f"the simulator runs on Linux on {' and '.join(_MACHINES)}, and this is {machine}")
    chosen = os.environ.get("WARPKILN_CXX")
    usual = [
        "g++",
        "clang++",
        "c++",
        *(f"{name}-{major}" for name in ("g++", "clang++") for major in range(25, 10, -1)),
    ]
    path = next(filter(None, map(shutil.which, [chosen] if chosen else usual)), None)
    if path is None and chosen:
        raise CompileError(f"WARPKILN_CXX is {chosen!r}, which is no program; set it to a g++ or clang++, or unset it")
    if path is None:
        raise CompileError("the simulator needs a C++ compiler: install g++ or clang++, or name one in WARPKILN_CXX")
    return HostCompiler(os.path.abspath(path))
