"""SARIF 2.1.0, from which code-review tools annotate lines. A violation is an error, and any other spill a note."""

from __future__ import annotations

import collections
import gzip
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..gate import Outcome
from ..model import Report, SpillSite
from ..text import plain, shortened

_SITES = 5
# GitHub rejects a whole file that is past either. Its limits on runs, rules, tags and locations are out of our reach.
_MAX_RESULTS = 25_000
_MAX_GZIPPED_BYTES = 9_500_000  # Of 10 MB, since the uploader adds fingerprints and compresses in its own way.
# In a message, square brackets make a link and braces a placeholder.
_ESCAPES = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})
_RULES = {
    "spills": (
        "Registers are spilled to memory",
        "Keep fewer values alive at once, unroll less, or relax the kernel's launch bounds.",
    ),
    "stack_bytes": (
        "A kernel uses too much local memory",
        "Index local arrays by constants so that they stay in registers, or move them to shared memory.",
    ),
    "registers": ("A kernel uses too many registers", "Keep fewer values alive at once, or set launch bounds."),
    "occupancy": (
        "Too few of a kernel's warps are resident",
        "Use less of the resource that limits it, or choose another block size.",
    ),
}


def dumps(outcome: Outcome, version: str) -> tuple[str, str | None]:
    """The file's text, and a sentence on what it leaves out, if anything. The text has that sentence too."""
    findings = list(_findings(outcome))
    # Errors come first. Then every finding gets its worst line before any gets a second, the worst kernels first.
    ranked = sorted(
        (result["level"] != "error", place, number)
        for number, results in enumerate(findings)
        for place, result in enumerate(results)
    )
    count = min(len(ranked), _MAX_RESULTS)
    while True:
        kept = [findings[number][place] for _, place, number in sorted(ranked[:count], key=lambda it: (it[2], it[1]))]
        omission = _omission([findings[number][place] for _, place, number in ranked[count:]], count)
        text = _document(kept, version, omission)
        size = len(gzip.compress(text.encode(), 6))
        if size <= _MAX_GZIPPED_BYTES:
            return text, omission
        count = int(0.99 * count * _MAX_GZIPPED_BYTES / size)


def _omission(results: Sequence[dict[str, Any]], kept: int) -> str | None:
    if not results:
        return None
    levels = collections.Counter(result["level"] for result in results)
    counts = " and ".join(f"{count:,} {level}{'s' * (count > 1)}" for level, count in levels.items())
    return (
        f"The SARIF file has the {kept:,} most important results and leaves out {counts}, since GitHub takes at most "
        f"{_MAX_RESULTS:,} results and 10 MB after gzip. --json has them all, and -k or -t picks fewer kernels."
    )


def _document(results: Sequence[dict[str, Any]], version: str, omission: str | None) -> str:
    rules = [
        {
            "id": rule,
            "shortDescription": {"text": summary},
            "fullDescription": {"text": f"{summary}. {advice}"},
            "help": {"text": advice},
        }
        for rule, (summary, advice) in _RULES.items()
    ]
    backend = {"name": "warpkiln", "version": version, "rules": rules}
    run: dict[str, Any] = {"tool": {"driver": backend}, "results": results}
    if omission:
        notification = {"level": "warning", "message": {"text": omission}}
        run["invocations"] = [{"executionSuccessful": True, "toolExecutionNotifications": [notification]}]
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _findings(outcome: Outcome) -> Iterator[list[dict[str, Any]]]:
    """The results of each violation, and of each other kernel that spills."""
    blamed = set()
    for violation in outcome.violations:
        rule = "spills" if violation.metric.startswith("spill") else violation.metric
        blamed.add((id(violation.kernel), rule))
        yield list(_annotations(violation.kernel, rule, "error", violation.message, violation.sites))
    for kernel in outcome.kernels:
        if kernel.spills and (id(kernel), "spills") not in blamed:
            level = "note" if outcome.is_gated else "warning"
            yield list(_annotations(kernel, "spills", level, f"{kernel.spills:,} spills", kernel.spill_sites))


def _annotations(
    kernel: Report, rule: str, level: str, message: str, sites: Sequence[SpillSite]
) -> Iterator[dict[str, Any]]:
    """One for each of the worst lines, or else one for the kernel."""
    start = SpillSite(kernel.file or kernel.input, kernel.line, 0)
    for site in [site for site in sites if site.file][:_SITES] or [start]:
        here = f"{site.count:,} on this line. " if site.count else ""
        text = plain(f"{here}{shortened(kernel.name, 300)} for {kernel.target}: {message}")
        identity = json.dumps([kernel.name, kernel.target, kernel.member, site.text or (site.count and site.line)])
        place = {"artifactLocation": {"uri": _uri(site.file or "")}, "region": {"startLine": site.line or 1}}
        function = {"fullyQualifiedName": kernel.name, "kind": "function"}
        yield {
            "ruleId": rule,
            "level": level,
            "message": {"text": text.translate(_ESCAPES)},
            "locations": [{"physicalLocation": place, "logicalLocations": [function]}],
            "partialFingerprints": {"kernelAndLine/v1": hashlib.sha256(identity.encode()).hexdigest()[:32]},
        }


def _uri(path: str) -> str:
    return Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))
