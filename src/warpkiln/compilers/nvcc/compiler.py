"""NVIDIA's offline compiler, for whole files: `main`, host headers, `<<<>>>` and all."""

from __future__ import annotations

import functools
import os
import shutil

from ...errors import CompileError
from .. import nvrtc, toolkit, versions
from ..request import PROBE_HEADER, Output, Request
from . import installation

INSTALL = "pip install 'warpkiln[nvcc]', which is the `nvcc` extra, or put the CUDA toolkit's nvcc on the PATH"
_REVISION = 4  # Raise it when the same inputs come to give another output.


class Nvcc:
    def __init__(self, path: str) -> None:
        host_compiler = shutil.which(os.environ.get("NVCC_CCBIN") or "gcc")
        if host_compiler is None:
            raise CompileError("nvcc needs gcc and g++ on the PATH, even for device code; install them")
        self.path, self.host_compiler = path, host_compiler
        self.installation = found = installation.survey(path, host_compiler)
        self.searched = [*found.toolkit_folders, *installation.other_folders(found.major)]
        """The folders that the host compiler has to be told of."""
        ours = installation.OWN_HEADERS, os.path.dirname(PROBE_HEADER)
        self.include_dirs = (*self.searched, *found.host_folders, *ours)
        stages = (path, *found.stages, host_compiler)
        self._stages = " ".join(toolkit.fingerprint(stage) for stage in stages if os.path.isfile(stage))

    @property
    def identity(self) -> str:
        return f"nvcc {self._stages} {[*map(os.environ.get, installation.SETTINGS)]} {_REVISION}"

    def compile(self, request: Request, path: str) -> Output:
        import tempfile

        from .job import Job  # A cache hit needs none of it.
        from .workshop import Workshop

        try:
            with tempfile.TemporaryDirectory(prefix="warpkiln-") as folder:
                shop = Workshop(folder, self.path, self.host_compiler, request)
                return Job(shop, request, path, self.searched, self.installation).run()
        except OSError as error:
            raise CompileError(f"nvcc has no room to work: {error}; free some space there, or set TMPDIR") from None


@functools.cache
def find(cuda: int | None = None) -> Nvcc:
    """One of CUDA 12 if that is wanted and the machine has one. No wheel has, so otherwise a later one stands in."""
    wanted = cuda or toolkit.chosen().major
    if wanted == 12 or not (cuda or versions.setting() or versions.driver_runs(wanted)):
        for other in toolkit.system_programs("nvcc"):
            if (compiler := Nvcc(os.path.abspath(other))).installation.major == 12:
                return compiler
    if wanted == 12:
        nvrtc.find(12)  # Without the `cu12` extra, every kernel would come from the stand-in.
    path = toolkit.program("nvcc")
    if path is None:
        raise CompileError(f"nvcc is not installed: {INSTALL}")
    return Nvcc(os.path.abspath(path))
