"""Runs itself under Nsight Compute, and keeps each kernel's totals and each pattern's own counts."""

import csv
import json
import re
import subprocess
import sys

import warpkiln as wk

from . import COUNTS, METRICS, cases, patterns


def launch_all():
    for name in cases.CASES:
        cases.launch(name)
    for name in patterns.FORMS:
        patterns.prepare(name)()
    wk.Device.current().synchronize()


def source_view():
    """For each launch, its machine instructions with their counts."""
    options = [
        "--clock-control=none",
        f"--metrics={','.join(METRICS.values())}",
        "--page=source",
        "--print-source=sass",
    ]
    command = ["ncu", *options, "--csv", sys.executable, "-m", __package__, "launch"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    launches = []
    for table in output.split('"Kernel Name"')[1:]:
        rows = csv.DictReader(line for line in table.splitlines()[1:] if line.startswith('"'))
        launches.append([(it["Address"], it["Source"], [int(it.get(m) or 0) for m in METRICS.values()]) for it in rows])
    return [it for number, it in enumerate(launches) if not number or it != launches[number - 1]]  # Some come twice.


def record():
    launches = dict(zip([*cases.CASES, *patterns.FORMS], source_view(), strict=True))
    counts = {name: [sum(it) for it in zip(*(row[2] for row in launches[name]), strict=True)] for name in cases.CASES}
    for name, form in patterns.FORMS.items():
        own = [found[:4] for _, text, found in launches[name] if re.search(rf"\b{form.opcode}\b", text)]
        counts[name] = " ".join(",".join(map(str, it)) for it in own[: len(patterns.slots(name))])
    version = subprocess.run(["ncu", "--version"], capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    compiler = cases.module().kernel("copy").compile().compiler
    about = {"recorded with": f"{wk.Device.current().name}, {compiler}, Nsight Compute {version}"}
    lines = (f" {json.dumps(name)}: {json.dumps(it)}" for name, it in (about | counts).items())
    COUNTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    launch_all() if sys.argv[1:] == ["launch"] else record()
