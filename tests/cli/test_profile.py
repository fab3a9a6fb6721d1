"""`warpkiln profile`, in a process of its own."""

import json
import subprocess
import sys

import pytest
from profiling.transposing import READING_LINE, SOURCE

SCRIPT = """
import os, subprocess, sys, threading
import numpy as np, warpkiln as wk
from beside import kernel

def launch():
    y, x = np.zeros((2, 64, 64), "float32")
    kernel(int(sys.argv[1])).launch(y, x, 64, grid=(2, 2), block=(32, 8))

if __name__ == "__main__":
    print("the script's own output")
    subprocess.run(["echo", "a child's"])
    os.chdir("/")
    with wk.emulate("sm_80"):
        launch()
    thread = threading.Thread(target=launch)
    thread.start(), thread.join()
    sys.exit(0)
"""


@pytest.fixture
def profile(tmp_path):
    (tmp_path / "my scripts").mkdir()
    (tmp_path / "my scripts/é.py").write_text(SCRIPT, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "my scripts/beside.py").write_text(
        f"import warpkiln as wk\nkernel = lambda pitch: wk.Module({SOURCE!r}).kernel('transpose', pitch)"
    )

    def run(*arguments):
        command = [sys.executable, "-m", "warpkiln", "profile", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_a_whole_script_is_profiled_and_gated(profile, tmp_path):
    done = profile("my scripts/é.py", "--max-shared-excess", "0", "--html", "page.html", "--", "32")
    assert done.returncode == 1, done.stderr
    assert "the script's own output" in done.stdout and "pad the row to 33" in done.stdout
    assert f"kernel.cu:{READING_LINE}" in done.stderr and "pad the row to 33" in (tmp_path / "page.html").read_text()
    done = profile("my scripts/é.py", "33", "--max-shared-excess", "0", "--max-global-excess", "0")
    assert done.returncode == 0 and "No bank conflicts" in done.stdout


def test_json_is_all_that_goes_to_the_output(profile):
    done = profile("my scripts/é.py", "32", "--json", "-t", "sm_89", "--blocks", "2")
    found = json.loads(done.stdout)
    assert (done.returncode, found["format"], found["violations"]) == (0, 1, [])
    assert [(it["target"], it["blocks_run"]) for it in found["launches"]] == [("sm_80", 2), ("sm_89", 2)]
    assert (found["shared_wavefronts"], found["ideal_shared_wavefronts"]) == (2 * 128 * 33, 2 * 256)
    assert found["lines"][0]["line"] == READING_LINE and "pad the row" in found["lines"][0]["advice"]


@pytest.mark.parametrize(
    ("script", "options", "words"),
    [
        ("pass", (), "launched no kernel"),
        ("raise SystemExit(1)", (), "exited with 1"),
        ("assert 1 == 2, 'wrong result'", (), "wrong result"),
        (None, (), "is no Python script"),
        ("pass", ("--html", "script.py"), "would be overwritten"),
        ("pass", ("--max-global-excess", "nan"), "--max-global-excess must be a number"),
        ("pass", ("-t", "gfx942"), "NVIDIA"),
    ],
)
def test_a_job_that_cannot_be_done_has_status_2(profile, tmp_path, script, options, words):
    if script:
        (tmp_path / "script.py").write_text(script)
    done = profile("script.py", *options)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr
