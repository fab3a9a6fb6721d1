"""From the interpreter's places in the PTX to the lines of the user's source."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from typing import Any

from ...binary import Binary
from ...compilers import toolkit
from ..host.reports import Line

_NOT_THE_USERS = re.compile(r"/warpkiln/compilers/|^/usr/include/|/include/(c\+\+|crt|cccl)/|^$|(^|/)__nv_")


class _PtxLine(Line):
    """For code with no line table. `path` is the line's own text."""

    @property
    def file(self) -> str:
        return "PTX"

    def text(self) -> str:
        return self.path


class _Reader:
    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        folders = toolkit.header_folders().values()
        self._folders = tuple(os.path.join(os.path.normpath(it), "") for it in folders if it)
        self._paths: dict[str, tuple[str, bool]] = {}

    def lines(self, places: Sequence[Any]) -> list[Line]:
        """Without those in the toolkit's headers, unless there are no others."""
        found = [(*self._path(path), number) for path, number in places if number]
        users = [Line(path, number) for path, is_the_users, number in found if is_the_users]
        return users or [Line(path, number) for path, _, number in found]

    def ptx_line(self, number: int) -> Line:
        return _PtxLine(self._ptx[number - 1].decode(errors="replace").strip(), number)

    @functools.cached_property
    def _ptx(self) -> list[bytes]:
        return self._binary.image.split(b"\n")

    def _path(self, written: str) -> tuple[str, bool]:
        if written not in self._paths:
            path = self._binary.source_path(_unescaped(written))
            # nvcc reaches its headers through bin/../include.
            is_toolkit = os.path.normpath(path).startswith(self._folders) or _NOT_THE_USERS.search(path)
            self._paths[written] = path, not is_toolkit
        return self._paths[written]


def call_lines(binary: Binary, calls: Sequence[Any]) -> list[Line]:
    """For a thread's calls, each a line of the PTX and its source lines. From the innermost outwards."""
    reader = _Reader(binary)
    return reader.lines([place for _, inlined in calls for place in inlined]) or [reader.ptx_line(calls[0][0])]


def source_lines(binary: Binary, origins: Sequence[Any], locations: Sequence[Any]) -> list[tuple[Line, ...]]:
    """For each instruction. One that the compiler gave no line takes that of the one before."""
    reader = _Reader(binary)
    known = [tuple(reader.lines(places)) for places in locations]
    latest = next(filter(None, known), ())
    return [(latest := known[location] or latest) or (reader.ptx_line(number),) for number, location in origins]


def _unescaped(path: str) -> str:
    """PTX spells a file's name as C does."""
    return os.fsdecode(path.encode().decode("unicode_escape").encode("latin-1", errors="replace"))
