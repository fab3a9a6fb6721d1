"""What a reader of the manual does by hand: saving a file, editing it, and typing commands. See test_docs.py."""

import shlex
import subprocess
import sys
from pathlib import Path

PYTHON = shlex.quote(sys.executable)
COMMANDS = f'python() {{ {PYTHON} "$@"; }}; warpkiln() {{ python -m warpkiln "$@"; }}\n'


def file(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def patch(name, diff):
    lines = [line or " " for line in diff.splitlines()]
    before, after = ("".join(f"{line[1:]}\n" for line in lines if line[0] != sign) for sign in "+-")
    text = Path(name).read_text()
    assert text.count(before) == 1, f"{name} must have these lines once:\n{before}"
    Path(name).write_text(text.replace(before, after))


def shell(commands, status=0, printed=()):
    done = subprocess.run(["bash", "-ec", COMMANDS + commands], capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == status, output
    missing = [part for line in printed for part in line.split("...") if part.strip() not in output]
    assert not missing, f"{missing} is not in:\n{output}"
