"""Builds a libcuda.so.1 that has only the entry points of one release, as NVIDIA's cudaTypedefs.h dates them."""

import collections
import os
import re
import subprocess
from pathlib import Path

import warpkiln as wk

SOURCE = Path(__file__).with_suffix(".c")


def entry_points(version):
    """Each function's name, first release and symbol. Later versions' symbols end in _v2, _v3 and so on."""
    header = next(path for folder in wk.include_dirs() if (path := Path(folder, "cudaTypedefs.h")).exists())
    releases = collections.defaultdict(set)
    for name, since in re.findall(r"\*PFN_(cu[^\W_]+)_v(\d+)\)", header.read_text()):
        releases[name].add(int(since))
    return [
        (name, since, name if number == 1 else f"{name}_v{number}")
        for name, dates in releases.items()
        for number, since in enumerate(sorted(dates), 1)
        if since <= version
    ]


def build(folder, version):
    """Gives the setting under which a new process finds it. `version` is as the driver gives it, such as 12040."""
    points, written = entry_points(version), set(re.findall(r"^int (cu\w+)\(", SOURCE.read_text(), re.MULTILINE))
    symbols = [symbol for *_, symbol in points]
    stubs = "".join(f"int {symbol}(void) {{ return 0; }}\n" for symbol in symbols if symbol not in written)
    table = "".join(f'{{"{name}", {since}, {symbol}}},\n' for name, since, symbol in points)
    (folder / "entry_points.h").write_text(f"{stubs}const EntryPoint entry_points[] = {{{table}{{0}}}};\n")
    (folder / "exports").write_text(f"{{ global: {';'.join(symbols)}; *launches; pool_*; load_*; local: *; }};")
    options = ["-shared", "-fPIC", "-I.", f"-DVERSION={version}", "-Wl,-soname,libcuda.so.1,--version-script=exports"]
    subprocess.run(["cc", *options, SOURCE, "-o", "libcuda.so.1"], cwd=folder, check=True)
    return {"LD_LIBRARY_PATH": os.pathsep.join([str(folder), os.environ.get("LD_LIBRARY_PATH", "")]).rstrip(os.pathsep)}
