"""Times the architecture library's first calls, each in a new process, and the calls after them."""

import json
import statistics
import subprocess
import sys
import tempfile
import timeit

import warpkiln.arch

PROCESSES = 21

# Without `site`, no module that an installed package's .pth file imports is already loaded, so this is the worst case.
FIRST_CALLS = """
import sys, time
sys.path[:] = sys.argv[2:]
marks = [time.perf_counter()]
import warpkiln.arch
marks.append(time.perf_counter())
target = warpkiln.arch.target(sys.argv[1])
marks.append(time.perf_counter())
target.instructions
marks.append(time.perf_counter())
print([1000 * (after - before) for before, after in zip(marks, marks[1:])])
"""


def first_calls(name: str) -> list[float]:
    with tempfile.TemporaryDirectory() as bytecode:  # An installed package has its bytecode; a checkout may not.
        command = [sys.executable, "-ES", "-X", f"pycache_prefix={bytecode}", "-c", FIRST_CALLS, name, *sys.path[1:]]
        runs = [json.loads(subprocess.run(command, capture_output=True, check=True).stdout) for _ in range(PROCESSES)]
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def main() -> None:
    print(f"Milliseconds, median of {PROCESSES} processes.")
    print(f"{'name':10}{'import warpkiln':>16}{'first target()':>16}{'first instructions':>20}")
    for name in ("sm_90a", "gfx942", "MI300X"):
        imported, looked_up, instructions = first_calls(name)
        print(f"{name:10}{imported:16.1f}{looked_up:16.1f}{instructions:20.1f}")

    names = {"target": warpkiln.arch.target, "t": warpkiln.arch.target("sm_90a")}
    print("\nMicroseconds a call after that")
    for call in ('target("sm_90a")', 't.has("wgmma")', 't.has("mfma")', "t.occupancy(registers=64, block=256)"):
        print(f"{call:40}{min(timeit.repeat(call, globals=names, number=1000, repeat=7)) * 1000:6.2f}")


if __name__ == "__main__":
    main()
