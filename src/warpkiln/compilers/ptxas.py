"""NVIDIA's assembler, for PTX that came from elsewhere."""

from __future__ import annotations

import os

from ..arch import Target
from ..binary.ptx import cuda_major
from ..errors import CompileError
from ..store import digest, open_store
from . import toolkit, versions
from .request import may_compile


def assemble(ptx: bytes, target: Target, cuda: int | None = None) -> bytes | None:
    """The cubin, through the cache. None if there is no ptxas that can make it, which leaves it to the driver."""
    if not (program := _find(ptx, cuda)):
        return None
    store, key = open_store(), digest(f"ptxas {toolkit.fingerprint(program)} {target} {digest(ptx)}".encode())
    for name in store.records(key):
        if image := store.file(name):
            return image
    if not may_compile() or not (image := _run(program, ptx, target)):
        return None
    store.put_record(key, store.put_file(image, f"{target}.cubin"))
    return image


def _find(ptx: bytes, cuda: int | None) -> str | None:
    """CUDA 13's would turn PTX that an older driver can compile into a cubin that it cannot load."""
    major = cuda or toolkit.chosen().major
    if (major == 12 or not (cuda or versions.driver_runs(major))) and (cuda_major(ptx) or 0) <= 12:
        return toolkit.in_wheels("bin", "ptxas", wheel="cuda_nvcc")
    return toolkit.program("ptxas")


def _run(program: str, ptx: bytes, target: Target) -> bytes | None:
    import subprocess
    import tempfile
    from pathlib import Path

    try:
        with tempfile.TemporaryDirectory(prefix="warpkiln-") as folder:
            Path(folder, "code.ptx").write_bytes(ptx)
            command = [program, f"-arch={target}", *["-lineinfo"] * (b".loc" in ptx), "code.ptx", "-o", "code.cubin"]
            done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
            if not done.returncode:
                return Path(folder, "code.cubin").read_bytes()
    except OSError as error:
        raise CompileError(f"cannot run {program}: {error}") from None
    messages = os.fsdecode(done.stderr).strip()
    if "Unsupported .version" in messages or "is not defined for option" in messages:
        return None
    raise CompileError(messages or f"ptxas failed with status {done.returncode}")
