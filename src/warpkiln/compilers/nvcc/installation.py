"""Where an nvcc has its stages, and which folders of headers it and its host compiler search."""

from __future__ import annotations

import json
import os
import re
import sys
from typing import NamedTuple

from ...errors import CompileError
from ...store import digest, open_store
from .. import toolkit

SETTINGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
OWN_HEADERS = os.path.join(os.path.dirname(__file__), "include")
_SEARCH_LIST = re.compile(r"#include <\.\.\.> search starts here:\n(.*?)End of search list", re.DOTALL)


class Installation(NamedTuple):
    root: str
    """The toolkit's folder. The nvcc on the PATH may be a script that leads there."""
    host_folders: list[str]
    major: int
    minor: int

    @property
    def toolkit_folders(self) -> list[str]:
        return [os.path.realpath(os.path.join(self.root, below)) for below in ("include", "include/cccl")]

    @property
    def stages(self) -> list[str]:
        return [os.path.join(self.root, stage) for stage in ("bin/nvcc", "bin/ptxas", "nvvm/bin/cicc")]


def survey(nvcc: str, host_compiler: str) -> Installation:
    """Asks the two programs. The answer is kept, unless nvcc is a script, which may come to run another."""
    programs = [(os.path.realpath(path), toolkit.fingerprint(path)) for path in (nvcc, host_compiler)]
    store, key = (
        open_store(),
        digest(json.dumps(["survey of nvcc", programs, [*map(os.environ.get, SETTINGS)]]).encode()),
    )
    for known in store.records(key):
        return Installation(*known)
    steps = _ask(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull)
    here, top = (re.search(rf"^#\$ {name}=(.*)", steps, re.MULTILINE) for name in ("_HERE_", "TOP"))
    version = re.search(r"__CUDACC_VER_MAJOR__=(\d+).*__CUDACC_VER_MINOR__=(\d+)", steps)
    listed = _SEARCH_LIST.search(_ask(host_compiler, "-E", "-v", "-x", "c++", os.devnull))
    if not listed:
        raise CompileError(f"nvcc needs gcc and g++, even for device code, and {host_compiler} cannot compile C++")
    folder = os.path.realpath(here[1]) if here else os.path.dirname(programs[0][0])
    host_folders = [os.path.realpath(it.strip()) for it in listed[1].splitlines()]
    root = os.path.realpath(top[1]) if top else os.path.dirname(folder)  # conda's is not the folder above nvcc.
    found = Installation(root, host_folders, *(map(int, version.groups()) if version else (13, 0)))
    if os.path.join(folder, "nvcc") == programs[0][0]:
        store.put_record(key, found)
    return found


def other_folders(cuda: int) -> list[str]:
    """Headers that CUDA files include without more ado: those of NVIDIA's libraries, of torch and of Python.

    One that is not installed is a folder that does not exist, so that every machine has the same number.
    """
    import importlib.util

    cublas = toolkit.in_wheels("include", "cublas_v2.h", wheel="cublas" if cuda == 12 else "cu13")
    system = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    loaded = sys.modules.get("torch")
    spec = None if loaded else importlib.util.find_spec("torch")
    origin = getattr(loaded, "__file__", None) or (spec and spec.origin)
    torch = os.path.join(os.path.dirname(origin), "include") if origin else None
    folders = [
        cublas and os.path.dirname(cublas),
        os.path.join(system, "include"),
        torch,
        torch and os.path.join(torch, "torch", "csrc", "api", "include"),
        os.path.join(sys.base_prefix, "include", "python{}.{}".format(*sys.version_info) + sys.abiflags),
    ]
    return [os.path.realpath(folder or os.path.join(OWN_HEADERS, "absent")) for folder in folders]


def _ask(*command: str) -> str:
    import subprocess

    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | {"LC_ALL": "C"})
    except OSError as error:
        raise CompileError(f"cannot run {command[0]}: {error.strerror}") from None
    return os.fsdecode(done.stderr)
