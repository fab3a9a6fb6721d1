"""From symbols back to the C++ names that `Module.kernel` takes."""

from __future__ import annotations

import ctypes
import functools
import re
from collections import Counter
from collections.abc import Iterable

_LONGEST = 1024  # libstdc++ refuses longer symbols, to spare the stack. CUTLASS's kernels have them.
# With relocatable code, nvcc puts this and a counted name of the file before the symbol of a static kernel.
_STATIC = re.compile(r"__nv_static_(\d{1,4})_")
# Scopes and tags that no source can spell, and that change from one build to the next.
_UNSPELLABLE = re.compile(r"\(anonymous namespace\)::|\b_INTERNAL_\w+::|\[abi:\w+\]")
_FUNCTION_ARGUMENT = re.compile(r"&\(([\w:]+)\([^()]*\)\)")  # "&(relu(float))" is written "&relu".


def demangle(symbol: str) -> str:
    """The declaration that `symbol` stands for; the symbol itself if it is not mangled or cannot be read."""
    return _declarations([symbol])[symbol]


def split_parameters(declaration: str) -> tuple[str, str]:
    """Splits "f<int>(float*, int)" into "f<int>" and "(float*, int)". The second is empty if there is no list."""
    if declaration.endswith(")"):
        depth = 0
        for position in range(len(declaration) - 1, 0, -1):
            depth += (declaration[position] == ")") - (declaration[position] == "(")
            if depth == 0:
                return declaration[:position].rstrip(), declaration[position:]
    return declaration, ""


def class_name(mangled: str) -> str:
    """The name of a mangled class type without its scopes, such as "Leaf<0, ns::Pair>"."""
    qualified, depth, start = split_parameters(demangle(f"_Z1f{mangled}"))[1][1:-1], 0, 0
    for at, letter in enumerate(qualified):
        depth += (letter in "<(") - (letter in ">)")
        if letter == ":" and not depth:
            start = at + 1
    return qualified[start:] or mangled


def kernel_names(symbols: Iterable[str]) -> dict[str, str]:
    """A name for each symbol. Overloads keep their parameter lists, which is what tells them apart."""
    parts = {symbol: split_parameters(declaration) for symbol, declaration in _declarations(symbols).items()}
    uses = Counter(name for name, _ in parts.values())
    return {symbol: name if uses[name] == 1 else name + parameters for symbol, (name, parameters) in parts.items()}


def _declarations(symbols: Iterable[str]) -> dict[str, str]:
    mangled = {symbol: _without_file(symbol) for symbol in symbols}
    long = _by_cxxfilt([name for name in mangled.values() if len(name) > _LONGEST and re.fullmatch(r"_Z[\w$]+", name)])
    return {symbol: long.get(name) or _by_runtime(name) for symbol, name in mangled.items()}


def _without_file(symbol: str) -> str:
    match = _STATIC.match(symbol)
    return (symbol[match.end() + int(match[1]) + 1 :] or symbol) if match else symbol


@functools.cache
def _runtime() -> ctypes.CDLL:
    library = ctypes.CDLL("libstdc++.so.6")
    getattr(library, "__cxa_demangle").restype = ctypes.c_void_p
    return library


@functools.cache
def _process() -> ctypes.CDLL:
    """Its `free` is the one that goes with `malloc`, which LD_PRELOAD may have replaced."""
    return ctypes.CDLL(None)


@functools.lru_cache(maxsize=4096)  # A library has the same kernels for each of its targets.
def _by_runtime(symbol: str) -> str:
    address = symbol.startswith("_Z") and getattr(_runtime(), "__cxa_demangle")(symbol.encode(), None, None, None)
    if not address:
        return symbol
    text = ctypes.string_at(address).decode(errors="replace")
    _process().free(ctypes.c_void_p(address))
    return _tidy(text)


def _by_cxxfilt(symbols: list[str]) -> dict[str, str]:
    """binutils has the same demangler, and lets its limit be lifted. Without it these symbols stay as they are."""
    if not symbols:
        return {}
    import subprocess

    try:
        command = ["c++filt", "--no-recurse-limit", "--no-verbose"]
        done = subprocess.run(command, input="\n".join(symbols).encode(), capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return {}
    return dict(zip(symbols, map(_tidy, done.stdout.decode(errors="replace").splitlines()), strict=False))


def _tidy(declaration: str) -> str:
    declaration = _FUNCTION_ARGUMENT.sub(r"&\1", _UNSPELLABLE.sub("", declaration))
    name, parameters = split_parameters(declaration)
    if declaration.startswith("void ") or not name.endswith(">"):
        return declaration.removeprefix("void ")
    # A template's symbol has its return type, which for a kernel may be `std::enable_if<...>::type`.
    angles = parentheses = 0
    for position in reversed(range(len(name))):
        letter = name[position]
        parentheses += (letter == ")") - (letter == "(")
        angles += 0 if parentheses else (letter == ">") - (letter == "<")
        if letter == " " and not angles and not parentheses:
            return name[position + 1 :] + parameters
    return declaration
