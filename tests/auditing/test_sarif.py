"""A SARIF file that GitHub would reject for its size keeps the most important results, and says what it lacks."""

import collections
import gzip
import json
import random

from auditing.tools import KERNELS, audit

from warpkiln.auditing.budgets import Violation
from warpkiln.auditing.gate import Outcome
from warpkiln.auditing.model import Report, SpillSite
from warpkiln.auditing.renderers import sarif

SITES = tuple(SpillSite("k.cu", line, 10 - line) for line in range(1, 6))


def rendered(names, failing=0):
    """Each kernel spills on five lines, and the first `failing` are over a budget."""
    kernels = [Report(name=name, target="sm_90", spills=35, spill_sites=SITES) for name in names]
    violations = [Violation(it, "spills", "budget", 0, 35, "too many", SITES) for it in kernels[:failing]]
    text, omission = sarif.dumps(Outcome(kernels, violations, [], [], True), "1")
    [run] = json.loads(text)["runs"]
    return text, run, omission


def test_errors_are_kept_first_and_then_each_kernels_worst_lines():
    _, run, omission = rendered([f"k{number}" for number in range(7000)], failing=2000)
    kept = collections.Counter(
        (it["level"], it["locations"][0]["physicalLocation"]["region"]["startLine"]) for it in run["results"]
    )
    assert kept == {("error", line): 2000 for line in range(1, 6)} | {("note", line): 5000 for line in (1, 2, 3)}
    assert "the 25,000 most important results and leaves out 10,000 notes" in omission
    assert run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"] == omission


def test_long_names_do_not_take_the_file_past_10_mb_after_gzip():
    generator = random.Random(0)
    text, run, omission = rendered([generator.randbytes(20_000).hex() for _ in range(110)])
    assert 9_000_000 < len(gzip.compress(text.encode(), 6)) < 10_000_000
    assert f"leaves out {550 - len(run['results'])} notes" in omission


def test_the_command_says_so_only_if_something_is_left_out(tmp_path, monkeypatch):
    path = tmp_path / "k.sarif"
    whole = audit(KERNELS, "-t", "sm_90a", "--sarif", path)
    [run] = json.loads(path.read_text())["runs"]
    assert "leaves out" not in whole.err and "invocations" not in run
    monkeypatch.setattr(sarif, "_MAX_RESULTS", len(run["results"]) - 1)
    assert "leaves out 1 warning, since GitHub" in audit(KERNELS, "-t", "sm_90a", "--sarif", path).err
