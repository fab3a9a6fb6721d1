"""Names and source lines come from files that anyone may have written, and must stay text wherever they are shown."""

from __future__ import annotations

import os

from ..errors import AuditError


def plain(text: str) -> str:
    """Spells out what a terminal would obey or a reader not see: escapes, line breaks, changes of direction."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text.expandtabs(4))


def percent(fraction: float) -> str:
    """Rounds a half up, as the page's script does."""
    return f"{int(100 * fraction + 0.5)}%"


def shortened(text: str, width: int) -> str:
    """Cuts the middle out, since the instances of a template differ at the end of their names."""
    if len(text) <= width:
        return text
    head = width * 3 // 5
    return f"{text[:head]}…{text[head - width + 1 :]}"


def write(path: str | os.PathLike[str], text: str) -> None:
    try:
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except OSError as error:
        raise AuditError(f"cannot write {path}: {error.strerror}") from None
