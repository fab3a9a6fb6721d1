"""Resolves and installs packages with uv, which reads only their metadata to resolve, and installs in seconds."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
TEST_TOOLS = ("hypothesis", "psutil", "pytest")


def run(*command, text=None, **settings):
    """What it printed. It gets neither the caller's packages nor its choice of CUDA."""
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "WARPKILN_CUDA")}
    environment |= {name: str(value) for name, value in settings.items()}
    done = subprocess.run(command, input=text, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def requirements(*extras):
    """What pyproject.toml asks for."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [*project["dependencies"], *(it for extra in extras for it in project["optional-dependencies"][extra])]


def resolve(wanted, *options):
    """Each package's version, for an x86 Linux machine."""
    command = "pip", "compile", "--python", sys.executable, "--python-platform", "x86_64-manylinux_2_28", *options, "-"
    return dict(re.findall(r"^([\w.-]+)==(\S+)", run(find_uv_bin(), *command, text="\n".join(wanted)), re.MULTILINE))


def create(folder, *wanted):
    """Makes an environment with these packages, and gives the folder of its programs."""
    run(find_uv_bin(), "venv", "--python", sys.executable, folder)
    run(find_uv_bin(), "pip", "install", "--python", folder, *wanted)
    return folder / "bin"


def run_tests(programs, *arguments, **settings):
    """Runs the checkout's tests on the warpkiln that is installed there. None may fail or skip."""
    options = "-q", "-p", "no:cacheprovider", "-m", "not gpu", "--only-gpu-skips"
    run(programs / "python", "-m", "pytest", *options, *arguments, **settings)
