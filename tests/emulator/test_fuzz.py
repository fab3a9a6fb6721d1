"""Mutated PTX is refused, or runs, and the sanitizers see nothing either way.

With the usual build of the emulator they see leaks and misuse of the heap. With that of `make test-sanitized` they see
every access, and undefined behaviour.
"""

import importlib.util
import os
import re
import subprocess
from pathlib import Path

from emulator.planted import SOURCE, module
from emulator.test_scope import SOURCE as CALLS

import warpkiln as wk

CORE = Path(wk.__file__).parent / "backends" / "emulator" / "core"
ROUNDS = os.environ.get("FUZZ_ROUNDS", "1500")
LIBRARY = importlib.util.find_spec("warpkiln.backends.emulator._core").origin
ENTRY = re.compile(rb"^\.visible \.entry .*?^}\n\n", re.M | re.S)


def samples():
    """The PTX of one kernel each."""
    assorted = wk.Module.from_file(SOURCE.with_name("assorted.cu"))
    for kernel in module(True).kernel("deadlock"), wk.Module(CALLS).kernel("calls"), assorted.kernel("assorted"):
        text = re.sub(rb"//.*|\0", b"", kernel.compile("compute_90a").image) + b"\n"
        for entry in ENTRY.findall(text):
            yield ENTRY.sub(lambda it, kept=entry: it[0] * (it[0] == kept), text)


def test_mutated_ptx_never_crashes_the_process(tmp_path):
    for number, text in enumerate(samples()):
        (tmp_path / f"{number}.ptx").write_bytes(text)
    source = Path(__file__).with_name("fuzz.cpp")
    options = "-std=c++20", "-fsanitize=address", f"-I{CORE}"
    subprocess.run(["g++", *options, source, LIBRARY, "-o", tmp_path / "fuzz"], check=True)
    command = [tmp_path / "fuzz", "1", ROUNDS, *sorted(tmp_path.glob("*.ptx"))]
    done = subprocess.run(command, cwd=tmp_path, env={"ASAN_OPTIONS": "detect_leaks=1"}, capture_output=True, text=True)
    assert done.returncode == 0, f"{tmp_path / 'last.ptx'}\n{done.stderr}"
    assert min(map(int, done.stdout.split())) > int(ROUNDS) // 50, "some were to be refused, some to fail, some to end"
