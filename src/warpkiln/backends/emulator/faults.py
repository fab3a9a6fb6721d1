"""Adds the user's source lines to a fault that the interpreter has found."""

from __future__ import annotations

import json

from ...binary import Binary
from ...driver.api import Launch
from ...errors import SimulationError
from ..host import reports
from ..host.settings import Settings
from .places import call_lines


def error(answer: bytes, binary: Binary, launch: Launch, settings: Settings) -> SimulationError:
    kind, text, check, (_, block, thread, calls), others = json.loads(answer.decode(errors="replace"))
    if not calls:
        return reports.refusal(launch, text)
    elsewhere = [(label, call_lines(binary, theirs)) for label, _, _, theirs in others]
    further = [reports.with_short_names(it) for label, lines in elsewhere for it in reports.quoted(label, lines)]
    if check:
        further.append(f"If this is meant, pass checks={{{check!r}: False}} to wk.emulate().")
    what = reports.with_short_names(text).replace("{other}", f" at {elsewhere[0][1][0]}" if elsewhere else "")
    return reports.fault(kind, what, launch, settings, (block, thread), call_lines(binary, calls), further)
