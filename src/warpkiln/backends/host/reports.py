"""The form of a fault's report."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...binary.demangle import demangle
from ...driver.api import Dim3, Launch
from ...errors import SimulationError
from .settings import Settings

_CACHED_TEXT = re.compile(r".*/files/[0-9a-f]{32}-([^/]+)")


class Line(NamedTuple):
    path: str
    number: int

    @property
    def file(self) -> str:
        """The path, or the name of a source that was given as text."""
        match = _CACHED_TEXT.fullmatch(self.path)
        return match[1] if match else self.path

    def text(self) -> str:
        try:
            with open(self.path, encoding="utf-8-sig", errors="replace") as file:
                return next((text for number, text in enumerate(file, 1) if number == self.number), "").strip()
        except OSError:
            return ""

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def fault(
    kind: str,
    what: str,
    launch: Launch,
    settings: Settings,
    place: tuple[int, int],
    calls: Sequence[Line],
    further: Sequence[str],
) -> SimulationError:
    """`place` has the numbers of the block and the thread, and `calls` its lines from the innermost outwards."""
    block, thread = index_in(launch.grid, place[0]), index_in(launch.block, place[1])
    seed, where = "" if settings.seed is None else f", seed {settings.seed}", f"{calls[0]}: " if calls else ""
    first = f"{where}{launch.name}, block {block}, thread {thread}{seed}: {what}."
    error = SimulationError("\n".join([first, *quoted("at", calls), *further]))
    file, number = (calls[0].file, calls[0].number) if calls else (None, None)
    vars(error).update(kind=kind, kernel=launch.name, block=block, thread=thread, file=file, line=number)
    return error


def refusal(launch: Launch, problem: str) -> SimulationError:
    """For what no one thread is to blame for."""
    error = SimulationError(f"{launch.name}: {problem}")
    vars(error).update(kind="unsupported", kernel=launch.name)
    return error


def quoted(label: str, calls: Sequence[Line]) -> list[str]:
    return [f"  {'called from' if depth else label} {line}: {line.text()}" for depth, line in enumerate(calls)]


def index_in(size: Dim3, number: int) -> Dim3:
    return number % size[0], number // size[0] % size[1], number // size[0] // size[1]


def with_short_names(text: str) -> str:
    """Cuts each mangled symbol in backquotes down to the variable's own name."""
    return re.sub(r"`([\w$.]+)`", lambda match: f"`{demangle(match[1]).rpartition('::')[2]}`", text)
