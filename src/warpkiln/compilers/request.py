"""What every compiler takes and gives."""

from __future__ import annotations

import dataclasses
import io
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from ..arch import Target
from ..binary import elf, fatbin, ptx
from ..binary.demangle import split_parameters
from ..binary.window import MAX_IMAGE_BYTES
from ..errors import ArgumentError, CompileError

StrPath: TypeAlias = str | os.PathLike[str]

PACKAGE = os.path.dirname(os.path.dirname(__file__))
PROBE_HEADER = os.path.join(PACKAGE, "compilers", "include", "warpkiln", "probe.h")
PORTABLE_HEADERS = os.path.join(PACKAGE, "compilers", "include", "portable")
STAND_IN_HEADERS = os.path.join(PACKAGE, "compilers", "nvrtc", "include")
"""NVRTC's stand-ins for the standard library, on which the other compilers build theirs."""
MAX_SOURCE_BYTES = 64 << 20
HOST = "host:"
"""Starts the name of a host function among those of kernels and variables. Only nvcc is given such a name."""
_ERROR = re.compile(r"^(.*?)(?:\((\d+)\)|:(\d+):\d+): (?:catastrophic |fatal )?error[^:\n]*: (.*)", re.MULTILINE)

WarpSize: TypeAlias = Literal[32, "wave"] | None


@dataclass(frozen=True, slots=True)
class Source:
    """A translation unit and the user's settings for it."""

    text: str = field(repr=False)
    name: str
    """The file's name, or a name for text that has no file."""
    folder: str | None
    """The file's folder, as an absolute path; None for text that has no file."""
    include_dirs: tuple[str, ...]
    defines: tuple[str, ...]
    """Each is NAME or NAME=VALUE."""
    options: tuple[str, ...]
    compiler: str | None = None
    """For NVIDIA's targets: "nvrtc", "nvcc", or None to choose."""
    warp_size: WarpSize = None
    """What a 32-bit lane mask means on a wave of 64: half of it, the whole "wave", or None to infer that."""
    libraries: tuple[str, ...] = ()
    """What host functions are linked with: names such as "cublas", and absolute paths."""
    image: bytes = field(default=b"", repr=False)
    """The content of a cubin or a fatbin, which has no text."""

    @classmethod
    def create(
        cls,
        text: str,
        *,
        name: str = "kernel.cu",
        folder: str | None = None,
        include_dirs: Iterable[StrPath] = (),
        defines: Mapping[str, str | None] | None = None,
        options: Iterable[str] = (),
        compiler: str | None = None,
        warp_size: WarpSize = None,
        libraries: Iterable[StrPath] = (),
    ) -> Source:
        """Checks the settings, and moves the `-I` options to `include_dirs`, where the cache can follow them."""
        if not isinstance(text, str):
            raise ArgumentError(f"the source must be a str, got {type(text).__name__}; for a path use Module.from_file")
        if len(text) > MAX_SOURCE_BYTES:
            raise CompileError(f"{name} is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB for a source")
        if text.endswith("\0") and ptx.is_ptx(text):  # As NVRTC and some tools write it.
            text = text.rstrip("\0")
        if "\0" in text:
            raise CompileError(f"{name} holds NUL characters, so it is binary or UTF-16; save it as UTF-8 text")
        folders = [os.fspath(folder) for folder in _listed(include_dirs, "include_dirs", (str, os.PathLike))]
        rest = []
        remaining = iter(_listed(options, "options", (str,)))
        for option in remaining:
            if match := re.fullmatch(r"(?:-I|--include-path|-isystem)[= ]?(.*)", option, re.DOTALL):
                folders.append(match[1] or next(remaining, ""))
            elif match := re.fullmatch(r"(?:--pre-include|-include)(?:[= ](.*))?", option, re.DOTALL):
                # The current folder is searched first, and the cache must notice when that is another one.
                header = match[1] or next(remaining, "")
                rest += ["-include", os.path.abspath(header) if os.path.isfile(header) else header]
            else:
                rest.append(option)
        for macro, value in (defines or {}).items():
            if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", str(macro)) or re.search(r"[\0\n\r]", value or ""):
                raise ArgumentError(f"defines must map macro names to one-line values, got {macro!r}: {value!r}")
        if compiler not in (None, "nvrtc", "nvcc"):
            raise ArgumentError(f"compiler must be 'nvrtc', 'nvcc', or None to choose, got {compiler!r}")
        if warp_size not in (None, 32, "wave"):
            raise ArgumentError(f"warp_size must be 32, 'wave', or None to infer it, got {warp_size!r}")
        linked = _listed(libraries, "libraries", (str, os.PathLike))
        source = cls(
            text.removeprefix("\ufeff").replace("\r\n", "\n"),
            name,
            folder,
            tuple(str(Path(folder).absolute()) for folder in folders),
            tuple(macro if value is None else f"{macro}={value}" for macro, value in sorted((defines or {}).items())),
            tuple(rest),
            compiler,
            32 if warp_size == 32 else warp_size,
            tuple(os.path.abspath(it) if re.search(r"/|\.(a|so[.\d]*)$", it) else it for it in linked),
        )
        require_encodable(source.text, name)
        for setting in (*source.include_dirs, *source.defines, *source.options, *source.libraries):
            require_encodable(setting, f"the setting {setting!a}")
        return source

    @classmethod
    def read(cls, path: StrPath, **settings: Any) -> Source:
        """`settings` are the keywords of `create`."""
        file = Path(path).absolute()
        try:
            with open(file, "rb") as stream:
                if stream.peek(4)[:4] in (elf.MAGIC, fatbin.MAGIC):
                    if len(image := stream.read(MAX_IMAGE_BYTES + 1)) > MAX_IMAGE_BYTES:
                        raise CompileError(f"{file.name} is larger than the limit of {MAX_IMAGE_BYTES >> 30} GiB")
                    empty = cls.create("", name=file.name, folder=str(file.parent), **settings)
                    return dataclasses.replace(empty, image=image)
                text = io.TextIOWrapper(stream, "utf-8", "surrogateescape").read(MAX_SOURCE_BYTES + 1)
        except OSError as error:
            raise CompileError(f"cannot read {os.fspath(path)}: {error.strerror}") from None
        return cls.create(text, name=file.name, folder=str(file.parent), **settings)

    @property
    def data(self) -> bytes:
        return self.image or self.text.encode(errors="surrogateescape")

    @property
    def is_compiled(self) -> bool:
        """Whether it is a cubin, a fatbin or PTX."""
        return bool(self.image) or ptx.is_ptx(self.text)

    @property
    def choices(self) -> dict[str, Any]:
        """Those of `compiler`, `warp_size` and `libraries` that are set. Stored files leave the others out."""
        choices = {"compiler": self.compiler, "warp_size": self.warp_size, "libraries": list(self.libraries)}
        return {name: value for name, value in choices.items() if value}

    @property
    def search_path(self) -> tuple[str, ...]:
        """The user's folders that a compiler must search, in order, before its own."""
        return self.include_dirs if self.folder is None else (self.folder, *self.include_dirs)


class Code(NamedTuple):
    """A kind of binary. Each backend says which one it loads."""

    name: str
    compiler: Callable[[], Compiler] | None = None
    """Finds the compiler of a kind that only its own backend can make."""


DEVICE_CODE = Code("device code")
"""A cubin, PTX or an AMD code object, as the target has it."""
PTX_CODE = Code("PTX")
"""The device code of an NVIDIA target's PTX twin."""


@dataclass(frozen=True, slots=True)
class Request:
    """Everything that decides a binary, apart from the headers it turns out to read."""

    source: Source
    target: Target
    names: tuple[str, ...] = ()
    """Kernels and variables to instantiate and describe. Kernels that are no templates are compiled in any case."""
    code: Code = DEVICE_CODE
    line_tables: bool = True
    """They name folders and the times of files, so a bundle goes without."""
    exact: bool = field(default=True, compare=False)
    """If not, a binary that was built for another target and runs on this one will do."""
    needs_ptx: bool = field(default=False, compare=False)
    """If so, machine code will not do, even if it runs on the GPU that the target is the twin of."""
    also: tuple[str, ...] = field(default=(), compare=False)
    """Names to take along if a compiler has to run, so that later requests for them are hits."""
    cuda: int | None = None
    """The major version of CUDA to compile with, if not the one that this process has chosen."""


@dataclass(frozen=True, slots=True)
class Output:
    image: bytes
    log: str
    symbols: Mapping[str, Sequence[Any]]
    """For each requested name, the arguments of `signature.decode`: its symbol and the mangled name of its probe."""
    headers: Sequence[str]
    """Every file that was read, as the compiler spelt it: a folder of the search path, then the name in `#include`."""
    state: Sequence[str] = ()
    """See `Binary.state`. Only a compiler whose binaries can be launched has to tell."""
    library: bytes = b""
    """See `Binary.library`."""


class NameRejected(CompileError):
    """The first error lies in one of the requested names, not in the source."""


class Uncallable(NameRejected):
    """A requested host function cannot be called from Python. The message says all there is to say."""


class Diagnostic(NamedTuple):
    file: str
    line: int
    message: str


class Compiler(Protocol):
    """Creating one must be quick, since every cache hit does it."""

    @property
    def identity(self) -> str:
        """Changes with the compiler and with the options that we give it, but not with where it is installed."""

    @property
    def include_dirs(self) -> Sequence[str]:
        """The compiler's own folders, in the order in which it searches them after the user's."""

    def compile(self, request: Request, path: str) -> Output:
        """Compiles `request.source.text`, under the name `path` in messages and line tables."""


def may_compile() -> bool:
    return os.environ.get("WARPKILN_NO_COMPILE", "0") in ("", "0")


def located_errors(log: str) -> list[Diagnostic]:
    """The errors that name a line, as NVRTC, nvcc and gcc write them."""
    return [Diagnostic(file, int(edg or gcc), message) for file, edg, gcc, message in _ERROR.findall(log)]


def first_error(log: str) -> Diagnostic | None:
    return next(iter(located_errors(log)), None)


def address_of(name: str) -> str:
    """The C++ expression for a kernel's or variable's address. A parameter list picks one of several overloads."""
    function, parameters = split_parameters(name)
    return f"static_cast<void (*){parameters}>(&{function})" if parameters else f"&{name}"


def description_of(name: str) -> str:
    """The C++ type that spells the signature of `name`, given probe.h."""
    return f"::__wk::__describe<decltype({address_of(name)})>::__type"


def require_encodable(text: str, what: str) -> None:
    try:
        text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise CompileError(
            f"{what} has the lone surrogate {text[error.start]!a} in line {line}, which UTF-8 cannot encode; remove it"
        ) from None


def _listed(values: Iterable[StrPath], what: str, types: tuple[type, ...]) -> list[str]:
    listed = None if isinstance(values, str | os.PathLike) or not isinstance(values, Iterable) else list(values)
    if listed is None or not all(isinstance(value, types) and "\0" not in str(value) for value in listed):
        raise ArgumentError(f"{what} must be a list of strings, got {values!r}")
    return [os.fspath(value) for value in listed]
