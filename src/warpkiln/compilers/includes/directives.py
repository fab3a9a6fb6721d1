"""The directives of one file.

Every `#` at the start of a line or after a comment counts, even inside a comment or under `#if 0`. That finds too many
and never too few, however a compiler divides the text before it. From the `#` on, it is read as a preprocessor does.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import CompileError
from ..request import Source

MAX_BYTES = 256 << 20
"""The limit for all the headers of one source."""

COMMENT = rb"/\*[^*]*+\*++(?:[^/*][^*]*+\*++)*+/"
STRING = rb'"(?:[^"\\\n]|\\.)*+"'
_GAP = rb"(?:[ \t\f\v\0]++|%b)*+" % COMMENT
_HEADER = rb'"[^"\n\0]++"|<[^>\n\0]++>'
_DIRECTIVE = re.compile(rb"#(?=%b(include_next\b|include\b|import\b|embed\b|define\b|(?:el)?if\b))" % _GAP)
_OPERAND = re.compile(rb"%b(%b)" % (_GAP, _HEADER))
_REST = re.compile(rb"""(?:[^\n"'/<]++|%b|'(?:[^'\\\n]|\\.)'|%b|//.*|<[\w./*+-]++>|.)*+""" % (STRING, COMMENT))
_MACRO = re.compile(rb"%b([\w$\x80-\xff]+)" % _GAP)
_SPLICE = re.compile(rb"\\[ \t]*\n")
_TRIGRAPHS = {b"??=": b"#", b"??/": b"\\"}


class Name(NamedTuple):
    """What stands in an #include or in a `__has_include`."""

    text: str
    quoted: bool
    """If so, the search starts beside the file that has the name."""
    next: bool = False
    """If so, the search goes on after the folder of that file."""

    @classmethod
    def spelt(cls, spelling: bytes, next: bool) -> Name:
        return cls(os.fsdecode(spelling[1:-1]), spelling.startswith(b'"'), next)


class Directives:
    def __init__(self, text: bytes) -> None:
        self.included: list[Name] = []
        self.computed: list[tuple[bytes, bool]] = []
        """The operand of each #include that needs macros, and whether it is an #include_next."""
        self.defines: list[tuple[bytes, bytes]] = []
        """Each macro's name, and the rest of its line."""
        self.conditions: list[bytes] = []
        for reading in _readings(text):
            for match in _DIRECTIVE.finditer(reading):
                if _may_start_line(reading, match.start()):
                    self._add(match[1], reading, match.end(1))

    def _add(self, keyword: bytes, text: bytes, position: int) -> None:
        if keyword == b"define":
            if macro := _MACRO.match(text, position):
                self.defines.append((macro[1], _rest(text, macro.end())))
        elif keyword.endswith(b"if"):
            self.conditions.append(_rest(text, position))
        elif operand := _OPERAND.match(text, position):
            self.included.append(Name.spelt(operand[1], keyword == b"include_next"))
        else:
            self.computed.append((_rest(text, position), keyword == b"include_next"))


def _may_start_line(text: bytes, position: int) -> bool:
    while position and text[position - 1] in b" \t\f\v\0":
        position -= 1
    return not position or text.endswith((b"\n", b"*/", codecs.BOM_UTF8), 0, position)


def _rest(text: bytes, position: int) -> bytes:
    match = _REST.match(text, position)
    return match[0] if match else b""


def _readings(text: bytes) -> Iterator[bytes]:
    """The text with its lines joined. Trigraphs depend on the dialect, and a digraph may be a part of a name."""
    texts = [text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text]
    if any(trigraph in text for trigraph in _TRIGRAPHS):
        texts.append(re.sub(rb"\?\?[=/]", lambda match: _TRIGRAPHS[match[0]], texts[0]))
    for each in texts:
        yield (joined := _SPLICE.sub(b"", each))
        if b"%:" in joined:
            yield joined.replace(b"%:", b"#")


def settings_text(source: Source) -> bytes:
    """The source's defines, and the options that define a macro, as directives."""
    defines = [*source.defines, *_values(source, r"-D|--define-macro")]
    parts = (define.partition("=") for define in defines)
    return os.fsencode("".join(f"#define {name} {value if equals else 1}\n\n" for name, equals, value in parts))


def forced_headers(source: Source) -> list[str]:
    """The names that options include before the source."""
    return _values(source, r"--?include|--pre-include|-imacros")


def extra_folders(source: Source) -> list[str]:
    """The folders that options and the environment put on a host compiler's search path."""
    variables = (os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH"))
    listed = [folder for value in variables for folder in value.split(os.pathsep)]
    given = _values(source, r"-I|-isystem|-iquote|-idirafter|--system-include")
    return [folder for folder in (*given, *listed) if os.path.isabs(folder)]


def _values(source: Source, flag: str) -> list[str]:
    """nvcc splits a value at commas, and passes what follows -Xcompiler on, so each option is also taken in pieces."""
    pieces = [piece for option in source.options for piece in re.split(r"^-X\w+=|^--[\w-]+-options=|[, ]", option)]
    found = []
    for words in source.options, [piece for piece in pieces if piece and not piece.startswith("-X")]:
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if match := re.fullmatch(rf"(?:{flag})[= ]?(.*)", word):
                found.append(match[1] or following)
    return list(dict.fromkeys(filter(None, found)))


def read_header(path: str, bytes_so_far: int = 0) -> bytes:
    """Raises OSError if it cannot be read, and CompileError if it takes a source's headers past the limit."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        size, data = os.fstat(descriptor).st_size, b""
        while bytes_so_far + max(size, len(data)) <= MAX_BYTES:
            if not (part := os.read(descriptor, max(size + 1 - len(data), len(data), 1))):
                return data
            data += part
    finally:
        os.close(descriptor)
    raise CompileError(f"with {path}, the headers pass the limit of {MAX_BYTES >> 20} MiB for one source")
