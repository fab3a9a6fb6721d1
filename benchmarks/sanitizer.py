"""Prints which of compute-sanitizer's tools report each planted fault of the emulator's tests. It needs a Hopper GPU.

python benchmarks/sanitizer.py
"""

import re
import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import warpkiln as wk

PLANTED = Path(__file__).parent.parent / "tests" / "emulator" / "planted.py"
TOOLS = {
    "memcheck": ["--padding", "1024", "--report-api-errors", "no"],
    "racecheck": [],
    "initcheck": [],
    "synccheck": [],
}


def verdict(name):
    found = []
    for tool in TOOLS:
        command = ["compute-sanitizer", "--tool", tool, *TOOLS[tool], sys.executable, PLANTED, name]
        started = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True)
        print(name, tool, *done.stdout.splitlines()[1:2], file=sys.stderr)
        if re.search(r"SUMMARY: [1-9]", done.stdout) and time.monotonic() - started < 12:
            found.append(tool)
        elif time.monotonic() - started > 12:
            return ", ".join([*found, "hangs"])
        elif "SUMMARY" not in done.stdout:
            sys.exit(done.stdout + done.stderr)
    return ", ".join(found) or "nothing"


def main():
    planted = runpy.run_path(PLANTED)
    faults = planted["FAULTS"]
    for name in faults:
        planted["module"](False).kernel(name).compile(wk.Device.current().target)
    # A kernel that hangs would slow the others past their limit.
    endless = [name for name in faults if faults[name].kind == "deadlock"]
    with ThreadPoolExecutor(8) as pool:
        rows = {}
        for names in [name for name in faults if name not in endless], endless:
            rows |= zip(names, pool.map(verdict, names), strict=True)
    for name in faults:
        print(f"| `{name}` | `{faults[name].kind}` | {rows[name]} |")


if __name__ == "__main__":
    main()
