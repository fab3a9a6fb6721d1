"""Mutated PTX is refused, or runs, and the sanitizers see nothing either way."""

import os
import re
import subprocess
from pathlib import Path

from emulator.planted import FAULTS, SOURCE
from emulator.test_scope import SOURCE as CALLS

import warpkiln as wk

CORE = Path(wk.__file__).parent / "backends" / "emulator" / "core"
ROUNDS = os.environ.get("FUZZ_ROUNDS", "1500")


def samples():
    """The PTX of one kernel each."""
    text = SOURCE.read_text()
    for name in FAULTS:
        yield wk.Module(
            re.sub(rf"KERNEL\((?!name|{name}\))(\w+)\)", r"static __device__ void \1(int* out, const int* in)", text),
            defines={"MENDED": 1},
        ).kernel(name)
    yield wk.Module(CALLS).kernel("calls")
    yield wk.Module.from_file(SOURCE.with_name("assorted.cu")).kernel("assorted")


def test_mutated_ptx_never_crashes_the_process(tmp_path):
    for number, kernel in enumerate(samples()):
        (tmp_path / f"{number}.ptx").write_bytes(re.sub(rb"//.*|\0", b"", kernel.compile("compute_90a").image))
    flags = "-std=c++20 -fsanitize=address,undefined -fno-sanitize=alignment -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
    source = Path(__file__).with_name("fuzz.cpp")
    subprocess.run(["g++", *flags.split(), f"-I{CORE}", source, "-o", tmp_path / "fuzz"], check=True)
    command = [tmp_path / "fuzz", "1", ROUNDS, *sorted(tmp_path.glob("*.ptx"))]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, f"{tmp_path / 'last.ptx'}\n{done.stderr}"
    assert min(map(int, done.stdout.split())) > int(ROUNDS) // 50, "some were to be refused, some to fail, some to end"
