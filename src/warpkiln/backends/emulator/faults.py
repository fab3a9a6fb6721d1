"""Adds the user's source lines to a fault that the interpreter has found."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from ...binary import Binary
from ...compilers import toolkit
from ...driver.api import Launch
from ...errors import SimulationError
from ..host import reports
from ..host.reports import Line
from ..host.settings import Settings

_NOT_THE_USERS = re.compile(r"/warpkiln/compilers/|^/usr/include/|/include/(c\+\+|crt|cccl)/|^$|(^|/)__nv_")


class _PtxLine(Line):
    """For code with no line table. `path` is the line's own text."""

    @property
    def file(self) -> str:
        return "PTX"

    def text(self) -> str:
        return self.path


def error(answer: bytes, binary: Binary, launch: Launch, settings: Settings) -> SimulationError:
    kind, text, check, (_, block, thread, calls), others = json.loads(answer.decode(errors="replace"))
    if not calls:
        return reports.refusal(launch, text)
    elsewhere = [(label, _lines(binary, theirs)) for label, _, _, theirs in others]
    further = [reports.with_short_names(it) for label, lines in elsewhere for it in reports.quoted(label, lines)]
    if check:
        further.append(f"If this is meant, pass checks={{{check!r}: False}} to wk.emulate().")
    what = reports.with_short_names(text).replace("{other}", f" at {elsewhere[0][1][0]}" if elsewhere else "")
    return reports.fault(kind, what, launch, settings, (block, thread), _lines(binary, calls), further)


def _lines(binary: Binary, calls: Sequence[Any]) -> list[Line]:
    """From the innermost outwards, without those in the toolkit's headers."""
    folders = tuple(os.path.join(os.path.normpath(it), "") for it in toolkit.header_folders().values() if it)
    lines = [
        Line(binary.source_path(_unescaped(path)), number) for _, inlined in calls for path, number in inlined if number
    ]
    users = [it for it in lines if _is_the_users(it.path, folders)]
    number = calls[0][0]
    return users or lines or [_PtxLine(binary.image.split(b"\n")[number - 1].decode(errors="replace").strip(), number)]


def _is_the_users(path: str, toolkit_folders: tuple[str, ...]) -> bool:
    # nvcc reaches its headers through bin/../include.
    return not os.path.normpath(path).startswith(toolkit_folders) and not _NOT_THE_USERS.search(path)


def _unescaped(path: str) -> str:
    """PTX spells a file's name as C does."""
    return os.fsdecode(path.encode().decode("unicode_escape").encode("latin-1", errors="replace"))
