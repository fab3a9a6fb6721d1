"""Finds the parts of the CUDA toolkit: in NVIDIA's wheels first, and elsewhere only for a part that they lack.

CUDA 13's wheels share the folder `nvidia/cu13`, and each of CUDA 12's has its own, so both can be installed.
Importing cuda-pathfinder takes longer than compiling a small kernel, so the wheels are found without it.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys

from ..store import digest
from . import versions

# For each part of the headers: a file that only it has, the folder to search in CUDA 13, its name in cuda-pathfinder,
# and the folder of its wheel in CUDA 12.
_HEADERS = {
    "cudart": ("cuda_fp16.h", "", "cudart", "cuda_runtime"),
    "cccl": ("cub/version.cuh", "cccl", "cccl", "cuda_cccl"),
    "crt": ("crt/mma.h", "", "cudart", "cuda_nvcc"),  # Last, since its folder may be another version's.
}
_WHEELS_OF_12 = {"nvrtc": "cuda_nvrtc", "cublas": "cublas"}


def in_wheels(*parts: str, wheel: str = "cu13") -> str | None:
    """The path of a file below the folder `wheel` of `nvidia`, in the first entry of `sys.path` that has it."""
    for entry in sys.path:
        path = os.path.join(os.path.abspath(entry), "nvidia", wheel, *parts)
        if os.path.exists(path):
            return path
    return None


def wheel_folders(name: str, cuda: int = 13) -> list[str]:
    """Every folder of this name in NVIDIA's wheels, those of this version of CUDA first."""
    import glob

    patterns = (os.path.join(glob.escape(os.path.abspath(entry)), "nvidia", "*", name) for entry in sys.path)
    folders = dict.fromkeys(folder for pattern in patterns for folder in sorted(glob.glob(pattern)))
    return sorted(folders, key=lambda folder: folder.endswith(f"/cu13/{name}") != (cuda == 13))


def installed() -> list[int]:
    """The versions of CUDA whose wheels can compile. Other packages bring an NVRTC with only some of its headers."""
    has_12 = _library_in_wheels("nvrtc", 12) and all(header_folders(12).values())
    has_13 = _library_in_wheels("nvrtc", 13) and (not has_12 or all(header_folders(13).values()))
    return [major for major, found in ((13, has_13), (12, has_12)) if found]


@functools.cache
def chosen() -> versions.Choice:
    """The version of CUDA that this process compiles with, and why."""
    return versions.choose(installed())


def cupy_conflict() -> str | None:
    """CuPy 14 takes CUDA 13's headers from any wheel, and the NVRTC that torch has loaded, even in the other build."""
    import importlib.metadata

    def has(package: str) -> bool:
        return any(int(it.version.partition(".")[0]) >= 14 for it in importlib.metadata.distributions(name=package))

    if has("cupy-cuda12x") and (in_wheels("include", "cuda_runtime.h") or _library_in_wheels("nvrtc", 13)):
        # pip heeds the pins only of the packages that it is given.
        torch = "".join(f" torch=={it.version}" for it in importlib.metadata.distributions(name="torch"))
        return (
            "cupy-cuda12x takes CUDA 13's wheels for its own, and then may not compile. To keep to CUDA 12: "
            f"pip install 'warpkiln[cu12]' 'cuda-toolkit==12.*'{torch}"
            " && pip uninstall nvidia-cuda-nvrtc nvidia-cuda-runtime"
        )
    if has("cupy-cuda13x") and _library_in_wheels("nvrtc", 12):
        return (
            "torch loads CUDA 12's NVRTC if it is installed, and cupy-cuda13x then cannot compile. To keep to CUDA 13: "
            "pip uninstall nvidia-cuda-nvrtc-cu12"
        )
    return None


def include_dirs() -> list[str]:
    """The folders of the CUDA toolkit's and CCCL's headers that warpkiln compiles with, for a build of your own."""
    return list(dict.fromkeys(filter(None, header_folders().values())))


def library(name: str, cuda: int | None = None) -> str | None:
    """The path of "nvrtc" or "cublas": of that version of CUDA, or else of the chosen one or any that can run."""
    majors = [cuda] if cuda else [chosen().major, *versions.MAJORS]
    for major in majors:
        if (path := _library_in_wheels(name, major)) and (cuda or versions.driver_runs(major)):
            return path
    if cuda == 12:  # A system's toolkit may be older than the wheels that warpkiln is tested with.
        return None
    from cuda import pathfinder

    try:
        found: str | None = pathfinder.load_nvidia_dynamic_lib(name).abs_path
    except pathfinder.DynamicLibNotFoundError:
        return None
    return found


def program(name: str) -> str | None:
    """One of the toolkit's programs: from CUDA 13's wheels, or else from a toolkit on this machine."""
    return in_wheels("bin", name) or next(iter(system_programs(name)), None)


def system_programs(name: str) -> list[str]:
    """Each program of this name outside the wheels, in the order of preference."""
    homes = filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")))
    folders = [*(os.path.join(home, "bin") for home in homes), *os.get_exec_path()]
    paths = (os.path.join(folder, name) for folder in (*folders, "/usr/local/cuda/bin", "/usr/local/cuda-12/bin"))
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path) and os.access(path, os.X_OK)]


def header_folders(cuda: int | None = None) -> dict[str, str | None]:
    """The folder of each part of the headers, or None where it is not installed."""
    folders, major = {}, cuda or chosen().major
    for part, (marker, below, name, wheel) in _HEADERS.items():
        path = in_wheels("include", marker, wheel=wheel) if major == 12 else in_wheels("include", below, marker)
        if not path and part == "crt" and not (_library_in_wheels("nvrtc", 13) and in_wheels("include", "cuda_fp16.h")):
            # A plain install beside cuda-toolkit 12, which offers crt/ only with 40 MB of tools. 13's serves as well.
            path = in_wheels("include", marker)
        if path:
            folder: str | None = path.removesuffix("/" + marker)
        else:
            folder = None if major == 12 else _headers_of_13_elsewhere(marker, below, name)
        folders[part] = folder
    return folders


def fingerprint(path: str) -> str:
    """Tells builds of a program apart without reading all of it. The first page holds the linker's build id."""
    with open(path, "rb") as file:
        head = file.read(1 << 14)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - (1 << 14), 0))
        return digest(b"%d %b %b" % (size, head, file.read()))


def _headers_of_13_elsewhere(marker: str, below: str, name: str) -> str | None:
    """cuda-pathfinder takes no heed of versions, and prefers CUDA 12's wheels to the system's CUDA 13."""
    from cuda import pathfinder

    homes = filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"))
    systems = (os.path.normpath(os.path.join(home, "include", below)) for home in homes)
    for folder in filter(None, (pathfinder.find_nvidia_header_directory(name), *systems)):
        # CCCL has had a folder of its own since CUDA 13, and the runtime states its version.
        with (
            contextlib.suppress(OSError),
            open(os.path.join(folder, ".." if below else "", "cuda_runtime_api.h"), "rb") as file,
        ):
            if re.search(rb"#define CUDART_VERSION +13", file.read()) and os.path.exists(os.path.join(folder, marker)):
                return str(folder)
    return None


def _library_in_wheels(name: str, major: int) -> str | None:
    return in_wheels("lib", f"lib{name}.so.{major}", wheel=_WHEELS_OF_12[name] if major == 12 else "cu13")
