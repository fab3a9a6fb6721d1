"""The JSON of a profile, format 1. Within a format, fields are only ever added."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..model import Profile

FORMAT = 1
_DERIVED = ("global_excess", "shared_excess", "active_share", "advice")


def dumps(profile: Profile, violations: Sequence[str]) -> str:
    return json.dumps({"format": FORMAT, "violations": violations, **_fields(profile)}, default=_fields)


def _fields(it: Any) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(it) if field.name != "path"]
    return {name: getattr(it, name) for name in (*names, *_DERIVED) if hasattr(it, name)}
