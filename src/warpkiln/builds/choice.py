"""Which compiler builds a request, and whose error is told when none can.

For NVIDIA, NVRTC builds what it can, since it is many times quicker, and nvcc builds the rest. Only trying tells which
is which, since any header may hold host code. A look at the source decides only which of them tries first.
"""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from .. import arch, compilers
from ..compilers import Compiler, NameRejected, Request, nvrtc
from ..compilers.lexing import tokens
from ..compilers.request import HOST, first_error, located_errors
from ..errors import CompileError, TargetError
from .names import explain

_T = TypeVar("_T")

_MAY_BE_HOST_CODE = re.compile(r"<<<|main|torch|ATen|c10|cub/|thrust|cutlass")
_HOST_HEADER = re.compile(
    r"""\s*\#\s*include\s*[<"](torch/|ATen/|c10/cuda/|cub/cub\.cuh|thrust/(device|host)_vector|cutlass/gemm/device/)"""
)
_WANTS_LINKING = re.compile(r"(-rdc|--relocatable-device-code)[= ]true|(?<!\S)(-dc|--device-c)(?!\S)")
# nvcc's complaints about a source that was written for NVRTC, where everything is device code.
_WRITTEN_FOR_NVRTC = re.compile(r"__host__ function|undefined in device code|host variable|__device__ function.*host")


class _Failure(NamedTuple):
    compiler: Compiler | None
    """None if it is not installed."""
    error: CompileError


def candidates(request: Request) -> list[str]:
    """The compilers that may build it, in the order in which they try."""
    source = request.source
    if request.code.compiler:
        return [request.code.name]
    if any(name.startswith(HOST) for name in request.names):
        if request.target.vendor != "nvidia":
            raise TargetError(f"host functions are built for NVIDIA's targets only, and not for {request.target}")
        if source.compiler == "nvrtc":
            raise CompileError("only nvcc builds host functions; leave out the module's compiler='nvrtc'")
        return ["nvcc"]
    if request.target.vendor == "amd":
        return ["clang"]
    if source.compiler:
        return [source.compiler]
    is_for_nvcc = _WANTS_LINKING.search(" ".join(source.options)) or _shows_host_code(source.text)
    return ["nvcc", "nvrtc"] if is_for_nvcc else ["nvrtc", "nvcc"]


def find(name: str, request: Request) -> Compiler:
    """One of the request's candidates. If it is not installed, the CompileError says how to install it."""
    finder = request.code.compiler or importlib.import_module(f"{compilers.__name__}.{name}").find
    compiler: Compiler = finder(*[request.cuda] if request.cuda else ())
    return compiler


def installed(request: Request, names: Sequence[str]) -> Iterator[tuple[str, Compiler]]:
    for name in names:
        try:
            yield name, find(name, request)
        except CompileError:
            continue


def first_that_can(request: Request, path: str, names: Sequence[str], attempt: Callable[[str, Compiler], _T]) -> _T:
    """What `attempt` gives for the first of these compilers with which it raises no CompileError."""
    failures: dict[str, _Failure] = {}
    for name in names:
        compiler = None
        try:
            compiler = find(name, request)
            return attempt(name, compiler)
        except CompileError as error:
            failures[name] = _Failure(compiler, error)
            if re.search(r"^ptxas ", str(error), re.MULTILINE) and not first_error(str(error)):
                break  # They share the assembler's limits.
    lead, remark = _lead(failures, names[0])
    if isinstance(lead.error, NameRejected) and lead.compiler:
        raise CompileError(explain(lead.compiler, request, path, lead.error))
    raise CompileError(f"{lead.error}\n{remark}") if remark else lead.error


def best_target(compute_capability: tuple[int, int], *, family: bool = False) -> arch.Target:
    """The best target that the installed compiler can build for an NVIDIA GPU of this compute capability.

    With `family=True`, one whose code also runs on the later members of the GPU's family.
    """
    return arch.best_target(compute_capability, family=family, supported=nvrtc.find().architectures)


@functools.lru_cache(maxsize=16)
def _shows_host_code(text: str) -> bool:
    """Whether, outside any #if, it launches a kernel, defines `main` or includes a header that is the host's."""
    depth, recent = 0, ["", ""]
    for token in tokens(text) if _MAY_BE_HOST_CODE.search(text) else ():
        if token.is_directive:
            word = token.text.lstrip("# \t")
            depth += word.startswith("if") - word.startswith("endif")
        is_launch = token.text == "<<<" and recent[1] != "operator"
        is_main = (*recent, token.text) == ("int", "main", "(")
        if not depth and (is_launch or is_main or _HOST_HEADER.match(token.text)):
            return True
        recent = [recent[1], token.text]
    return False


def _lead(failures: dict[str, _Failure], first: str) -> tuple[_Failure, str]:
    """The failure that has the real cause, and what there is to add from the other."""
    if len(failures) == 1:
        return failures[first], ""
    quick, full = failures["nvrtc"], failures["nvcc"]
    if not quick.compiler:
        return (full if full.compiler else quick), ""
    quick_error, full_error = first_error(str(quick.error)), first_error(str(full.error))
    if not full.compiler:
        if first == "nvcc":
            return full._replace(error=CompileError(f"it has host code, which needs nvcc. {full.error}")), ""
        return quick, f"If it has host code or host headers, it needs nvcc. {full.error}" if quick_error else ""
    if isinstance(quick.error, NameRejected):
        return quick, ""
    if first == "nvcc" or isinstance(full.error, NameRejected):
        return full, ""
    places = [{error[:2] for error in located_errors(str(it.error))} for it in (quick, full)]
    if quick_error and places[0] <= places[1]:
        return quick, ""
    if full_error and not (quick_error and _WRITTEN_FOR_NVRTC.search(str(full.error))):
        return full, ""
    # nvcc stopped at an option, or at what only NVRTC allows.
    reason = full_error.message if full_error else str(full.error).partition("\n")[0]
    return quick, "" if reason.startswith("remove the option") else f"nvcc fails too: {reason}"
