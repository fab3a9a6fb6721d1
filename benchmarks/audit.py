"""Times the spill gate on a vendor library, on one ten times its size, and beside cuxray.

    python benchmarks/audit.py [--cuxray PATH] [--library PATH]

It needs the test group and the nvcc extra. cuxray takes minutes; install it in an environment of its own.
"""

import argparse
import json
import os
import re
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import zstandard

from warpkiln.binary import fatbin
from warpkiln.binary.elf import Elf
from warpkiln.binary.window import Window
from warpkiln.compilers import toolkit

RUNS, COPIES = 5, 10
# A child starts with its parent's peak of memory, so it is started by a process that has next to none.
MEASURED = """
import os, sys
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=file)
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def measure(*command: str | Path) -> Run:
    """Runs a gate, which may fail but must do its job."""
    tools = os.path.dirname(toolkit.program("nvdisasm") or "")
    environment = os.environ | {"PATH": tools + os.pathsep + os.environ["PATH"]}
    with tempfile.NamedTemporaryFile("r") as usage:
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", MEASURED, usage.name, *command],
            env=environment,
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - started
        status, cpu_seconds, megabytes = map(float, usage.read().split() or (2, 0, 0))
    if status not in (0, 1):
        sys.exit(done.stderr)
    return Run(seconds, cpu_seconds, megabytes, done.stdout)


def gate(library: Path) -> Run:
    """The median run, once its kernels are known to be those that cuobjdump lists."""
    command = (sys.executable, "-m", "warpkiln", "audit", library, "--max-spills", "0", "--json")
    runs = [measure(*command) for _ in range(RUNS)]
    listed = subprocess.run(
        [toolkit.program("cuobjdump"), "-res-usage", library], capture_output=True, text=True
    ).stdout
    theirs = sorted(re.findall(r"Function (\S+):\n\s+REG:(\d+) STACK:(\d+)", listed))
    kernels = json.loads(runs[0].output)["kernels"]
    if theirs != sorted((each["symbol"], str(each["registers"]), str(each["stack_bytes"])) for each in kernels):
        sys.exit(f"warpkiln and cuobjdump disagree about {library}")
    seconds, cpu_seconds = (statistics.median(run[field] for run in runs) for field in (0, 1))
    return Run(seconds, cpu_seconds, max(run.megabytes for run in runs), runs[0].output)


def enlarged(library: Path, folder: Path) -> Path:
    """A library of copies. Each has other kernel names, so that no cache of names makes the later ones cheap."""
    with open(library, "rb") as file, open(folder / "fatbins", "wb") as packed:
        section = Elf(Window(file)).by_name[".nv_fatbin"]
        for copy in range(COPIES):
            for entries in fatbin.fatbins(Window(file, section.offset, section.size)):
                body = b"".join(repacked(entry, copy) for entry in entries if entry.target.startswith("sm_"))
                packed.write(struct.pack("<4sHHQ", fatbin.MAGIC, 1, 16, len(body)) + body)
    (folder / "large.s").write_text('.section .note.GNU-stack\n.section .nv_fatbin,"a"\n.balign 8\n.incbin "fatbins"\n')
    subprocess.run(["gcc", "-shared", "large.s", "-o", "large.so"], cwd=folder, check=True)
    return folder / "large.so"


def repacked(entry: fatbin.Entry, copy: int) -> bytes:
    image = re.sub(rb"(_ZN?\d+)[A-Za-z]", rb"\1" + bytes([ord("A") + copy]), entry.read())
    payload = zstandard.compress(image)
    padded = payload + bytes(-len(payload) % 8)
    architecture, flags = int(entry.target.strip("smaf_")), entry.flags & ~0x2000 | 0x8000
    fields = (2, 0x101, 64, len(padded), len(payload), 8, 1, architecture, flags, len(image))
    return struct.pack("<HHIQI4xHHI8xQ8xQ", *fields) + padded


def show(name: str, run: Run, kernels: int, flagged: int) -> None:
    print(f"{name:28}{kernels:9,}{flagged:9,}{run.seconds:10.2f}{run.cpu_seconds:10.2f}{run.megabytes:8.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cuxray", help="the peer's program")
    parser.add_argument("--library", type=Path, default=toolkit.in_wheels("lib", "libnvjpeg.so.13"))
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        ours, large = gate(arguments.library), gate(enlarged(arguments.library, Path(folder)))
    print(f"{'':28}{'kernels':>9}{'flagged':>9}{'seconds':>10}{'CPU s':>10}{'MB':>8}")
    for name, run in ((f"warpkiln, {COPIES} times the size", large), ("warpkiln", ours)):
        report = json.loads(run.output)
        show(name, run, len(report["kernels"]), len(report["violations"]))
    if arguments.cuxray:
        peer = measure(arguments.cuxray, "gate", arguments.library, "spill_instrs==0", "--no-cache")
        flagged = re.search(r"(\d+) violation", peer.output)
        show("cuxray", peer, len(report["kernels"]), int(flagged[1]) if flagged else 0)
        speedup, cpu_speedup = peer.seconds / ours.seconds, peer.cpu_seconds / ours.cpu_seconds
        print(f"\nFaster than cuxray: {speedup:.0f}×, and {cpu_speedup:.0f}× in CPU time", end="")
    print(f"\nPeak memory: {ours.megabytes:.0f} MB")
    growth, cpu_growth = large.seconds / ours.seconds, large.cpu_seconds / ours.cpu_seconds
    print(f"{COPIES} times the size: {growth:.1f}× as long, and {cpu_growth:.1f}× in CPU time")


if __name__ == "__main__":
    main()
