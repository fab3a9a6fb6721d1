"""Guards the files that a command is told to write."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..errors import AuditError


def refuse_to_overwrite(inputs: Sequence[str | None], flags: str, *outputs: str | None) -> None:
    """`--html a.cu b.cu`, with the page's name forgotten, would otherwise destroy a source."""
    from ..auditing.sites import SOURCE_SUFFIXES

    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken or path.lower().endswith(
            (*SOURCE_SUFFIXES, ".so", ".cubin", ".hsaco", ".whl")
        ):
            raise AuditError(f"{path} would be overwritten; give {flags} the name of a file to write")
        taken.add(os.path.realpath(path))
