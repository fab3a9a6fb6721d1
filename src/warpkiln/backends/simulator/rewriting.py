"""Turns CUDA or HIP into C++ that the host's compiler takes. Every line keeps its file and number."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ...arch import Target
from ...compilers.request import Request, Source, address_of, description_of

HEADERS = os.path.join(os.path.dirname(__file__), "include")

NAMES_FILE = "__wk_names"
_OPTION = re.compile(r"(-D|--define-macro|-U|--undefine-macro|-include|--pre-include)[= ]?(.*)")

_LITERAL = rb"""R"(?P<fence>\w*)\((?s:.*?)\)(?P=fence)"|"(?:\\.|[^"\\\n])*"|\b\d[\w.']*|'(?:\\.|[^'\\\n])*'"""
_NOTABLE = re.compile(
    rb"(?P<pragma>^[ \t]*\#[ \t]*pragma[ \t]+(?:unroll|nounroll|nv_\w+|clang[ \t]+loop)\b.*)|^\#.*|"
    + _LITERAL
    + rb"|\b(?P<word>asm|__asm|__asm__|__wk_launch_bounds|__wk_cluster_dims)\b|\b(?P<alignas>alignas)\b"
    + rb"|\b(?P<complex>struct|class)(?=\s+complex(?:<(?P<part>float|double)>)?\s*\{)",
    re.MULTILINE,
)
_PUNCTUATION = re.compile(rb"^\#.*|" + _LITERAL + rb"|[(){;]", re.MULTILINE)
_LAYOUT = re.compile(rb"^\#.*|\n", re.MULTILINE)
_DIRECTIVE = re.compile(rb"^\#.*", re.MULTILINE)
# `asm volatile("" ::: "memory")` only restrains the compiler.
_EMPTY_ASSEMBLY = re.compile(rb'[\w\s]*\(\s*""\s*[:)]')
# `int f() __asm__("g");` names a symbol. An instruction ends in a semicolon in PTX, and has a prefix on AMD.
_SYMBOL_NAME = re.compile(rb'\s*\(\s*(?:"(?![sv]_|buffer_)\w*"\s*)+\)')
# What `__shared__` and `__constant__` expand to. NVRTC takes `alignas` after them, and host compilers only before.
_MEMORY_SPACE = re.compile(rb"(?:thread_local )?__attribute__\(\(__used__[^;{}\n]*\)\s*\Z")
_LINE_MARKER = re.compile(rb'\# \d+ "(.*)"')
_HOST_COMPLEX = re.compile(rb".*/c\+\+/[^/]+/complex")


def macros(target: Target) -> list[str]:
    """The target's own macros, so that a kernel takes the branches that it takes on the GPU, and the simulator's."""
    defined = ["__WARPKILN_SIMULATOR__=1", f"__WARPKILN_WARP_SIZE__={target.warp_size}"]
    if target.compute_capability:
        number = "{}{}".format(*target.compute_capability)
        defined += ["__CUDACC__=1", "__CUDACC_VER_MAJOR__=13", "__CUDACC_VER_MINOR__=0", f"__CUDA_ARCH__={number}0"]
        if target.name.endswith("a"):
            defined += [f"__CUDA_ARCH_FEAT_SM{number}_ALL=1", f"__CUDA_ARCH_SPECIFIC__={number}0"]
        if target.name.endswith(("a", "f")):
            defined.append(f"__CUDA_ARCH_FAMILY_SPECIFIC__={number}0")
        return defined
    defined += ["__HIPCC__=1", "__HIP_DEVICE_COMPILE__=1", "__HIP_PLATFORM_AMD__=1"]
    defined += [f"__AMDGCN_WAVEFRONT_SIZE{end}={target.warp_size}" for end in ("", "__")]
    major = re.match(r"gfx(9|1\d)", target.processor)
    return [*defined, f"__{target.processor.replace('-', '_')}__=1", *([f"__GFX{major[1]}__=1"] if major else [])]


def unit(request: Request, path: str) -> bytes:
    """The user's settings and source, and then a `__wk::__export` for each requested name."""
    spelt = re.sub(rb'[\\"\n]', lambda match: b"\\%03o" % ord(match[0]), os.fsencode(path))
    exports = [
        f'extern "C" __attribute__((__used__)) const ::__wk::__export __wk_export_{index} = '
        f"{{(const volatile void*){address_of(name)}, &::__wk::__signature<{description_of(name)}>, "
        f"::__wk::__entry<decltype({address_of(name)})>::__call}};"
        for index, name in enumerate(request.names)
    ]
    before = "\n".join(['#line 1 "<command-line>"', *_settings(request.source), ""])
    after = "\n".join(["\n", f'#line 1 "{NAMES_FILE}"', *exports, ""])
    return os.fsencode(before) + b'#line 1 "%b"\n' % spelt + request.source.data + os.fsencode(after)


def _settings(source: Source) -> Iterator[str]:
    """As directives, which come after the prelude and so cannot upset it. Other options are about a GPU's code."""
    settings = [("-D", define) for define in source.defines]
    remaining = iter(source.options)
    for option in remaining:
        if match := _OPTION.fullmatch(option):
            settings.append((match[1], match[2] or next(remaining, "")))
    for option, text in settings:
        name, equals, value = text.partition("=")
        if option in ("-D", "--define-macro"):
            yield f"#define {name} {value if equals else 1}"
        elif option in ("-U", "--undefine-macro"):
            yield f"#undef {name}"
    yield f'#include "{os.path.join(HEADERS, "assert.h")}"'  # It depends on NDEBUG.
    for option, text in settings:
        if option.endswith("include"):
            yield f'#include "{os.path.abspath(text) if os.path.isfile(text) else text}"'


def rewrite(text: bytes, target: Target, *, knows_warp_size: bool) -> bytes:
    """Inline assembly and clusters become faults, so only a kernel that reaches them fails, and at their line."""
    text = text.replace(b"__wk_knows_warp_size", b"true" if knows_warp_size else b"false", 1)
    edits: list[tuple[int, int, bytes]] = []
    file = b""
    for token in _NOTABLE.finditer(text):
        start, word = token.start(), token["word"]
        if token["pragma"]:
            edits.append((start, token.end(), b""))
        elif marker := _LINE_MARKER.match(token[0]):
            file = marker[1]
        elif token["complex"]:
            # Under NVRTC, std::complex is libcu++'s, which is aligned as a vector of two.
            if target.compute_capability and _HOST_COMPLEX.fullmatch(file):
                aligned = b" __attribute__((__aligned__(2 * sizeof(%b))))" % (token["part"] or b"_Tp")
                edits.append((token.end(), token.end(), aligned))
        elif token["alignas"]:
            if before := _MEMORY_SPACE.search(text, max(start - 256, 0), start):
                end = _after_parentheses(text, start)
                edits.append((before.start(), before.start(), _one_line(text[start:end]) + b" "))
                edits.append((start, end, _layout(text[start:end])))
        elif word and word.startswith(b"__wk_"):
            end = _after_parentheses(text, start)
            edits.append((start, end, _layout(text[start:end])))
            arguments = _one_line(text[token.end() : end])
            if (body := _body(text, end)) is not None:
                bound = b'__asm__ __volatile__("" :: "r"(&::__wk::__launch_bounds< ::__wk::__first%b>::__mark));'
                is_bound = word == b"__wk_launch_bounds"
                edits.append((body, body, bound % arguments if is_bound else b'__wk_unsupported("clusters");'))
        elif word:
            end = _after_parentheses(text, start)
            statement = _DIRECTIVE.sub(b"", text[token.end() : end])
            if _EMPTY_ASSEMBLY.match(statement):
                edits.append((start, end, b'__asm__ __volatile__("" ::: "memory")' + _layout(text[start:end])))
            elif not _SYMBOL_NAME.fullmatch(statement):
                edits.append((start, end, b'__wk_unsupported("inline assembly")' + _layout(text[start:end])))
    pieces, position = [], 0
    for start, end, replacement in sorted(edits):
        if start >= position:
            pieces += [text[position:start], replacement]
            position = end
    return b"".join([*pieces, text[position:]])


def _one_line(text: bytes) -> bytes:
    return b" ".join(_DIRECTIVE.sub(b"", text).split())


def _layout(text: bytes) -> bytes:
    """The line ends and line markers of `text`."""
    return b"".join(_LAYOUT.findall(text))


def _after_parentheses(text: bytes, position: int) -> int:
    depth = 0
    for token in _PUNCTUATION.finditer(text, position):
        depth += (token[0] == b"(") - (token[0] == b")")
        if token[0] == b")" and depth <= 0:
            return token.end()
    return len(text)


def _body(text: bytes, position: int) -> int | None:
    """Just inside the body of the function being declared at `position`; None if it has none here."""
    depth = 0
    for token in _PUNCTUATION.finditer(text, position):
        depth += (token[0] == b"(") - (token[0] == b")")
        if depth == 0 and token[0] in b"{;":
            return token.end() if token[0] == b"{" else None
    return None
